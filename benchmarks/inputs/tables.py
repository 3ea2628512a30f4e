"""Pipelines that read a CSV file: 100,000 rows of eight numbers, two words and a label."""

import numpy as np
import tensorflow as tf

DEFAULTS = [0.0] * 6 + [0, 0, "", "", 0]


def _write(folder):
    rng, path = np.random.default_rng(0), f"{folder}/table.csv"
    towns = ["Oslo", "Bergen", '"Mo, Rana"', "Trondheim", ""]
    with open(path, "w") as file:
        print(*"abcdefghij", "label", sep=",", file=file)
        for reals, whole in zip(rng.normal(size=[100_000, 6]), rng.integers(0, 1000, [100_000, 4])):
            words = towns[whole[2] % 5], f"kind{whole[3] % 20}"
            print(*reals.round(4), *whole[:2], *words, whole[3] % 2, sep=",", file=file)
    return path


def _columns(*columns):
    return tf.stack(columns[:6], -1), columns[8], columns[-1]


def _total(batches):
    return lambda: sum(x.numpy().sum(0) + y.numpy().sum() for x, _, y in batches)


def csv_dataset(folder):
    rows = tf.data.experimental.CsvDataset(_write(folder), DEFAULTS, header=True)
    return _total(rows.batch(256).map(_columns).prefetch(tf.data.AUTOTUNE))


def csv_by_name(folder):
    batches = tf.data.experimental.make_csv_dataset(_write(folder), 256, num_epochs=1, shuffle_seed=1)
    return _total(batches.map(lambda row: _columns(*row.values())))


def csv_lines(folder):
    lines = tf.data.TextLineDataset(_write(folder)).skip(1).batch(256)
    batches = lines.map(lambda x: _columns(*tf.io.decode_csv(x, DEFAULTS)), tf.data.AUTOTUNE)
    return _total(batches.prefetch(tf.data.AUTOTUNE))
