"""Changes to Keras's input pipelines: what it does for TensorFlow's arrays and graphs, it does for ours."""

from __future__ import annotations

import functools
from typing import Any

from keras.src import tree

import tailrace as tf
from keras_tailrace.src.composites import is_composite, is_sparse, sparse_rows


def adjust() -> None:
    """Make the changes."""
    _slice_strings_and_tensors()
    _count_only_stored_categories()
    _let_layers_see_traces()
    _cast_images_in_datasets()


def _slice_strings_and_tensors() -> None:
    """Only on TensorFlow does Keras take arrays of Python strings, and pick a tensor's rows by `gather`."""
    from keras.src.trainers.data_adapters import array_slicing

    is_float = array_slicing.is_float_dtype

    as_array = array_slicing.NativeArraySliceable.convert_to_numpy

    def hold(self: Any, array: Any) -> None:
        self.array = tf.sparse.reorder(array) if is_sparse(array) else array

    def rows(self: Any, key: Any) -> Any:
        if is_sparse(self.array):
            return sparse_rows(self.array, key)
        return self.array[key] if isinstance(key, slice) else tf.gather(self.array, key)

    array_slicing.is_float_dtype = lambda dtype: getattr(dtype, "kind", "f") not in "OSU" and is_float(dtype)
    sliceable = array_slicing.NativeArraySliceable
    sliceable.__init__, sliceable.__getitem__ = hold, rows
    # Padding would add entries to ragged rows.
    sliceable.convert_to_numpy = staticmethod(lambda x: x if is_composite(x) else as_array(x))


def _count_only_stored_categories() -> None:
    """Only on TensorFlow does Keras encode with `bincount`, which takes and gives sparse tensors."""
    from keras.src import backend
    from keras.src.utils import numerical_utils

    encode = numerical_utils.encode_categorical_inputs

    @functools.wraps(encode)
    def encode_composites(inputs: Any, *args: Any, **options: Any) -> Any:
        if options.get("sparse") or is_composite(inputs):
            options["backend_module"] = backend.tensorflow
        return encode(inputs, *args, **options)

    numerical_utils.encode_categorical_inputs = encode_composites


def _let_layers_see_traces() -> None:
    """`AugMix` takes the values of tensors, unless it finds that TensorFlow is tracing."""
    from keras.src.layers.preprocessing.image_preprocessing.aug_mix import AugMix

    AugMix._is_tracing = lambda self, choice: tf.is_symbolic_tensor(choice)


def _cast_images_in_datasets() -> None:
    """In a dataset, an image layer gets its inputs in its own dtype. Several cannot work on `uint8`."""
    from keras.src.layers.preprocessing.image_preprocessing.base_image_preprocessing_layer import (
        BaseImagePreprocessingLayer,
    )

    call = BaseImagePreprocessingLayer.__call__

    @functools.wraps(call)
    def casting(self: Any, inputs: Any, **options: Any) -> Any:
        def cast(x: Any) -> Any:
            is_numeric = isinstance(x, tf.Tensor) and x.dtype is not tf.string
            return tf.cast(x, self.compute_dtype) if is_numeric else x

        if not tf.executing_eagerly():
            from tailrace._src.data.functions import is_tracing_stage

            inputs = tree.map_structure(cast, inputs) if is_tracing_stage() else inputs
        return call(self, inputs, **options)

    BaseImagePreprocessingLayer.__call__ = casting
