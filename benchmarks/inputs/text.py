"""Turning text into ids: 20,000 reviews of about 40 words, drawn by Zipf's law from 30,000."""

import contextlib
import io

import numpy as np
import tensorflow as tf


def _reviews():
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = [
        "".join(row[:n])
        for row, n in zip(rng.choice(letters, [30_000, 9]).tolist(), rng.integers(2, 10, 30_000))
    ]
    words += [word.title() + mark for word, mark in zip(words, ",.!" * 1000)]
    shares = 1 / rng.permutation(np.arange(1, len(words) + 1))
    drawn = rng.choice(np.array(words, object), 800_000, p=shares / shares.sum())
    return [" ".join(review) for review in np.split(drawn, np.sort(rng.integers(0, len(drawn), 19_999)))]


def _lines(folder):
    with open(path := f"{folder}/reviews.txt", "w") as file:
        print(*_reviews(), sep="\n", file=file)
    return tf.data.TextLineDataset(path)


def _adapt(layer, batches):
    with contextlib.redirect_stdout(io.StringIO()):
        layer.adapt(batches)


def _total(batches):
    return lambda: sum(x.numpy().sum(0) for x in batches)


def text_vectorization(folder):
    lines = _lines(folder)
    vectorize = tf.keras.layers.TextVectorization(10_000, output_sequence_length=64)
    _adapt(vectorize, lines.batch(1024))
    return _total(lines.batch(128).map(vectorize, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE))


def text_adapt(folder):
    batches, vectorize = _lines(folder).batch(256), tf.keras.layers.TextVectorization(10_000)

    def adapt():
        _adapt(vectorize, batches)
        return [len(word) for word in vectorize.get_vocabulary()[:100]]

    return adapt


def text_vocabulary_file(folder):
    lines = _lines(folder)
    with open(path := f"{folder}/words.txt", "w") as file:
        print(*sorted(set(" ".join(_reviews()[:2000]).split())), sep="\n", file=file)
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(path, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    table = tf.lookup.StaticVocabularyTable(words, 100)
    batches = lines.batch(128).map(
        lambda x: table[tf.strings.split(x)].to_tensor(shape=[None, 64]), tf.data.AUTOTUNE
    )
    return _total(batches.prefetch(tf.data.AUTOTUNE))
