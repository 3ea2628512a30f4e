"""A model with each kind of table, for either library."""

import os

WORDS = ["plum", "kiwi", "apple"]


def make(tf, folder):
    path = os.path.join(folder, "fruit.txt")
    with open(path, "w") as file:
        file.write("apple\npear\nplum\n")
    lookup, index, model = tf.lookup, tf.lookup.TextFileIndex, tf.Module()
    lines = lookup.TextFileInitializer(path, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    model.ids = lookup.StaticVocabularyTable(lines, 5)
    model.prices = lookup.StaticHashTable(
        lookup.KeyValueTensorInitializer(tf.range(3, dtype=tf.int64), [0.5, 1, 2]), -1
    )
    model.colors = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["kiwi"], ["green"]), "?")
    model.seen = lookup.experimental.MutableHashTable(tf.string, tf.float32, [0, 0])
    model.seen.insert(["kiwi"], [[3.0, 4.0]])
    model.notes, model.rate = tf.saved_model.Asset(path), tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(words):
        for word in words:
            model.seen.insert(word, model.seen.lookup(word) + 1)
        return {
            "price": model.prices.lookup(model.ids.lookup(words)) * model.rate,
            "color": model.colors.lookup(words),
            "seen": model.seen.lookup(words),
            "size": model.seen.size() + model.ids.size(),
            "notes": tf.identity(model.notes.asset_path),
        }

    model.serve = serve
    return model


def check(found, folder, calls=1):
    """Check what `serve` gave for WORDS, so many calls after the model was made."""
    found = {name: x.numpy() if hasattr(x, "numpy") else x for name, x in found.items()}
    assert found["price"].tolist() == [4, -2, 1]
    assert found["color"].tolist() == [b"?", b"green", b"?"]
    assert (found["seen"] - calls).tolist() == [[0, 0], [3, 4], [0, 0]]
    assert found["size"] == 3 + 8
    assert os.path.dirname(os.fsdecode(found["notes"])) == os.path.join(folder, "assets")
    with open(found["notes"]) as file:
        assert file.read().split() == ["apple", "pear", "plum"]
