"""Pipelines that read TFRecord files: 20,000 examples of numbers, words and ids, or 512 of pictures."""

import numpy as np
import tensorflow as tf

AUTOTUNE = tf.data.AUTOTUNE
FIXED = {
    "vector": tf.io.FixedLenFeature([32], tf.float32),
    "counts": tf.io.FixedLenFeature([8], tf.int64),
    "price": tf.io.FixedLenFeature([], tf.float32, -1.0),
    "town": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def _example(rng):
    values = {
        "vector": {"float_list": {"value": rng.normal(size=32)}},
        "counts": {"int64_list": {"value": rng.integers(0, 1000, 8)}},
        "price": {"float_list": {"value": [rng.random()]}},
        "town": {"bytes_list": {"value": [b"town %d" % rng.integers(100)]}},
        "label": {"int64_list": {"value": [rng.integers(10)]}},
        "ids": {"int64_list": {"value": rng.integers(0, 30_000, rng.integers(5, 60))}},
    }
    if rng.random() < 0.1:
        del values["price"]
    return tf.train.Example(features={"feature": values}).SerializeToString()


def _shards(folder, compression=None):
    rng, paths = np.random.default_rng(0), [f"{folder}/{i}.tfrecord" for i in range(4)]
    for path in paths:
        with tf.io.TFRecordWriter(path, compression) as writer:
            for _ in range(5000):
                writer.write(_example(rng))
    return paths


def _summed(batches, key):
    batches = batches.prefetch(AUTOTUNE)
    return lambda: sum(float(batch[key].numpy().sum(dtype=np.float64)) for batch in batches)


def records_batched_then_parsed(folder):
    batches = tf.data.TFRecordDataset(_shards(folder)).batch(256)
    return _summed(batches.map(lambda x: tf.io.parse_example(x, FIXED), AUTOTUNE), "vector")


def records_parsed_then_batched(folder):
    records = tf.data.TFRecordDataset(_shards(folder))
    return _summed(records.map(lambda x: tf.io.parse_single_example(x, FIXED), AUTOTUNE).batch(256), "vector")


def records_compressed_and_shuffled(folder):
    records = tf.data.TFRecordDataset(_shards(folder, "GZIP"), "GZIP", num_parallel_reads=4).shuffle(2000)
    return _summed(records.batch(64).map(lambda x: tf.io.parse_example(x, FIXED), AUTOTUNE), "counts")


def records_of_varying_length(folder):
    def parse(record):
        found = tf.io.parse_single_example(record, {"ids": tf.io.VarLenFeature(tf.int64), **FIXED})
        return {"ids": tf.cast(tf.sparse.to_dense(found["ids"]), tf.int32), "label": found["label"]}

    return _summed(tf.data.TFRecordDataset(_shards(folder)).map(parse, AUTOTUNE).padded_batch(64), "ids")


def records_of_pictures(folder):
    rng, path = np.random.default_rng(0), f"{folder}/pictures.tfrecord"
    with tf.io.TFRecordWriter(path) as writer:
        for label in range(512):
            pixels = tf.image.resize(rng.uniform(0, 255, [12, 16, 3]), [192, 256]).numpy().astype(np.uint8)
            jpeg = {"bytes_list": {"value": [tf.io.encode_jpeg(pixels).numpy()]}}
            values = {"jpeg": jpeg, "label": {"int64_list": {"value": [label]}}}
            writer.write(tf.train.Example(features={"feature": values}).SerializeToString())

    def parse(record):
        wanted = {"jpeg": tf.io.FixedLenFeature([], tf.string), "label": FIXED["label"]}
        found = tf.io.parse_single_example(record, wanted)
        image = tf.image.resize(tf.io.decode_jpeg(found["jpeg"], 3), [128, 128]) / 255
        return {"image": image, "label": found["label"]}

    return _summed(tf.data.TFRecordDataset(path).map(parse, AUTOTUNE).batch(32), "label")
