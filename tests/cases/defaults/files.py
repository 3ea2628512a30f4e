"""What is saved can be read back, and what is read is what was stored."""

import copy
import os
import tempfile

import numpy as np
import tensorflow as tf
from PIL import Image


def case_unknown_scheme_is_not_a_local_folder():
    module = tf.Module()
    module.weight = tf.Variable(1.0)
    outcomes = []
    for save in (tf.train.Checkpoint(module).save, lambda path: tf.saved_model.save(module, path)):
        try:
            save("nosuch://bucket/run")
            outcomes.append("saved")
        except tf.errors.UnimplementedError:
            outcomes.append("refused")
    return outcomes, os.path.exists("nosuch:")


def case_copy_of_a_loaded_model_is_whole_or_refused():
    module = tf.Module()
    module.weight = tf.Variable(2.0)
    module.scale = tf.function(lambda x: x * module.weight, input_signature=[tf.TensorSpec([])])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        loaded = tf.saved_model.load(folder)
    try:
        twin = copy.deepcopy(loaded)
    except Exception:
        return True
    twin.weight.assign(5.0)
    return float(twin.scale(1.0)) == 5.0


def case_png_of_sixteen_bits_is_rescaled():
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray((np.arange(64).reshape(8, 8) * 1000).astype("uint16")).save(
            os.path.join(folder, "depth.png")
        )
        images = tf.keras.utils.image_dataset_from_directory(
            folder, None, color_mode="grayscale", image_size=(8, 8), verbose=False
        )
        return next(iter(images))[0, :2, :4]
