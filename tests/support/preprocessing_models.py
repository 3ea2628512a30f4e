"""A Keras model with every kind of vocabulary and hashing layer, for either library."""

import os

TEXTS = ["Good good film!", "bad film, bad", "dull"]
ROWS = {
    "text": [["a GOOD film, bad"], [""], ["dull"]],
    "word": [["pear"], ["kiwi"], [""]],
    "number": [[4], [7], [-3]],
}


def inputs(tf):
    return {
        name: tf.constant(rows, tf.int64 if name == "number" else tf.string) for name, rows in ROWS.items()
    }


def make(tf, keras, folder):
    with open(path := os.path.join(folder, "fruit.txt"), "w") as file:
        file.write("apple\npear\nplum\n")
    layers = keras.layers
    given = {name: keras.Input((1,), dtype=x.dtype.name, name=name) for name, x in inputs(tf).items()}
    text, word, number = given.values()
    vectorizers = [
        layers.TextVectorization(),
        layers.TextVectorization(output_sequence_length=3),
        layers.TextVectorization(ngrams=2, output_mode="tf_idf"),
        layers.TextVectorization(split="character", output_mode="multi_hot"),
    ]
    for layer in vectorizers:
        layer.adapt(TEXTS)
    outputs = [
        *(layer(text) for layer in vectorizers),
        layers.StringLookup(vocabulary=path, num_oov_indices=3)(word),
        layers.StringLookup(vocabulary=["kiwi"], output_mode="one_hot")(word),
        layers.IntegerLookup(vocabulary=[7, -3, 4], num_oov_indices=0)(number),
        layers.Hashing(7, salt=5, mask_value="")(word),
        layers.Hashing(7, output_mode="count")(number),
        layers.HashedCrossing(11)((word, number)),
    ]
    return keras.Model(given, outputs)
