"""Pipelines that read a folder of JPEG files, resize them and batch them."""

import numpy as np
import tensorflow as tf


def _pipeline(folder, count, stored, wanted):
    rng = np.random.default_rng(0)
    for i in range(count):
        smooth = tf.image.resize(rng.uniform(20, 235, [12, 16, 3]), stored).numpy()
        pixels = (smooth + rng.uniform(-8, 8, smooth.shape)).astype(np.uint8)
        tf.io.write_file(f"{folder}/{i:04}.jpg", tf.io.encode_jpeg(pixels, quality=90))

    def load(path):
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), wanted) / 255

    images = tf.data.Dataset.list_files(f"{folder}/*.jpg", shuffle=False).map(load, tf.data.AUTOTUNE)
    batches = images.batch(32).prefetch(tf.data.AUTOTUNE)
    return lambda: sum(batch[:, 5, 5].numpy().sum(0) for batch in batches)


def jpeg_folder(folder):
    return _pipeline(folder, 256, [375, 500], [224, 224])


def jpeg_thumbnails(folder):
    return _pipeline(folder, 2048, [64, 64], [32, 32])
