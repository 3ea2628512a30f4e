"""Applies the changes that this backend makes to Keras itself, and to tensors for its sake.

Keras decides some things by the backend's name, or by looking for TensorFlow. Each function here puts one of
them right, and has a test in tests/keras/test_workarounds.py.
"""

from __future__ import annotations

import functools
import os
import types
from typing import Any

import keras

import tailrace as tf
from keras_tailrace.src import legacy_names, masks, ops, ragged_layers, saving, tracking, user_code
from keras_tailrace.src.settings import follow_helpers, note_settings
from tailrace._src.core import source


def adjust_core() -> None:
    """Make the changes that are possible while Keras is still importing its backend."""
    _keep_wide_types()
    _stay_on_this_backend_in_graphs()
    _be_keras_tensorflow()
    masks.let_tensors_carry_notes()
    _keep_errors_whole()


def adjust_training() -> None:
    """Make the changes to classes that Keras defines after its backend."""
    _let_optimizers_take_tf_values()
    _convert_user_code()
    _join_checkpoints()
    _run_vocabulary_layers_here()
    ragged_layers.install()
    _write_our_summaries()
    _split_our_datasets()
    saving.save_atomically()


def _keep_wide_types() -> None:
    """Keras narrows 64-bit types on backends that it does not know. TensorFlow keeps them."""
    from keras.src.backend import config
    from keras.src.backend.common import dtypes

    config._X64_BACKENDS |= {"tailrace"}
    config.set_x64_mode("explicit_x64")
    dtypes.PYTHON_DTYPES_MAP.update({int: "int64", "int": "int64"})


def _stay_on_this_backend_in_graphs() -> None:
    """While `tensorflow` traces, preprocessing layers would switch to Keras's TensorFlow backend."""
    from keras.src.utils import backend_utils

    backend_utils.in_tf_graph = lambda: False


def _be_keras_tensorflow() -> None:
    """Keras uses `tensorflow` for shapes, dtypes, seeds and datasets. These must be ours."""
    from keras.src.utils.module_utils import tensorflow

    tensorflow.module, tensorflow._available = tf, True
    vars(tensorflow).update(legacy_names.NAMES)


def _keep_errors_whole() -> None:
    """Keras rebuilds a layer's error with its arguments, which loses the type and text of an `OpError`."""
    from keras.src.utils import traceback_utils

    build = traceback_utils._build_augmented_exception

    def rebuild(error: Exception, fn: Any, arguments: str, tf_errors: Any, name: Any) -> Any:
        new = build(error, fn, arguments, tf.errors, name)
        if isinstance(error, tf.errors.OpError):
            new._source = error._source
        return new

    traceback_utils._build_augmented_exception = rebuild
    source.pass_over(os.path.dirname(keras.__file__))
    if tf.debugging.is_traceback_filtering_enabled():
        traceback_utils._EXCLUDED_PATHS += (source.LIBRARY, source.KERAS_BACKEND)


def _let_optimizers_take_tf_values() -> None:
    """Gradients may be `IndexedSlices`, and one variable may arrive under several names."""
    from keras.src.optimizers.optimizer import BackendOptimizer

    apply = BackendOptimizer.apply

    @functools.wraps(apply)
    def apply_dense(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        dense = [tf.convert_to_tensor(g) if isinstance(g, tf.IndexedSlices) else g for g in grads]
        note_settings(self)
        return apply(self, dense, trainable_variables)

    def key(self: Any, variable: Any) -> int:
        # Traced code gets stand-ins for its arguments, and a tape gives the storage of Keras's variables.
        real = variable.ref().deref()
        return getattr(real, "_keras_id", id(real))

    BackendOptimizer.apply, BackendOptimizer._var_key = apply_dense, key


def _join_checkpoints() -> None:
    """Only layers have a base class that a backend can supply."""
    from keras.src.metrics.metric import Metric
    from keras.src.optimizers.optimizer import BackendOptimizer
    from keras.src.random.seed_generator import SeedGenerator

    for kind in (BackendOptimizer, Metric, SeedGenerator):
        kind._trackable_children = tracking.trackable_children


def _run_vocabulary_layers_here() -> None:
    """They import the TensorFlow backend's ops, and keep sparse and ragged results for that backend."""
    from keras.src import backend
    from keras.src.layers.preprocessing import (
        feature_space,
        hashed_crossing,
        integer_lookup,
        string_lookup,
        text_vectorization,
    )

    # By this name Keras counts tokens with `bincount`, instead of summing one-hot rows.
    backend.tensorflow = types.SimpleNamespace(__name__="tensorflow", ops=ops)
    as_on_tensorflow = types.SimpleNamespace(**vars(backend.config) | {"backend": lambda: "tensorflow"})
    for module in (feature_space, hashed_crossing, integer_lookup, string_lookup, text_vectorization):
        module.config = as_on_tensorflow


def _split_our_datasets() -> None:
    """`split_dataset` knows a dataset by the name of its module, and a batched one by a private attribute."""
    from keras.src.utils import dataset_utils

    def batch_size(dataset: Any) -> Any:
        from tailrace._src.data.indexed import Batch

        stage = getattr(dataset, "_stage", None)
        return stage.size if isinstance(stage, Batch) else None

    dataset_utils.is_tf_dataset = lambda dataset: isinstance(dataset, tf.data.Dataset)
    dataset_utils.is_batched = lambda dataset: batch_size(dataset) is not None
    dataset_utils.get_batch_size = batch_size


def _write_our_summaries() -> None:
    """The TensorBoard callback imports `tensorflow.summary`, which may be absent or the real one."""
    from keras.src.callbacks.tensorboard import TensorBoard

    TensorBoard.summary = property(lambda self: tf.summary)


def _convert_user_code() -> None:
    """Let the user's losses, metrics, schedules and the like branch on tensors, as layers may."""
    from keras.src.constraints.constraints import Constraint
    from keras.src.losses.loss import Loss
    from keras.src.losses.losses import LossFunctionWrapper
    from keras.src.metrics.metric import Metric
    from keras.src.metrics.reduction_metrics import MeanMetricWrapper
    from keras.src.optimizers.optimizer import Optimizer
    from keras.src.optimizers.schedules.learning_rate_schedule import LearningRateSchedule
    from keras.src.regularizers.regularizers import Regularizer

    follow_helpers()
    user_code.convert_in_subclasses(Loss, "call")
    user_code.convert_in_subclasses(Metric, "update_state", "result")
    user_code.convert_in_subclasses(Optimizer, "update_step")
    for base in (Constraint, LearningRateSchedule, Regularizer):
        user_code.convert_in_subclasses(base, "__call__")
    user_code.convert_held_function(LossFunctionWrapper, "call", "fn")
    user_code.convert_held_function(MeanMetricWrapper, "update_state", "_fn")
