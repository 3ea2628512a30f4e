"""Ragged inputs for recurrent layers, and for the layers, losses and metrics that work on each step."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.composites import is_ragged

Call = Callable[..., Any]


def _recurrent(call: Call, layer: Any, sequences: Any, initial_state: Any = None, **options: Any) -> Any:
    """Pad the rows and mask the padding, and cut it from the outputs again."""
    if sequences.ragged_rank > 1:
        raise ValueError(f"A recurrent layer needs steps of one shape, not a tensor of {sequences.shape}.")
    lengths, given = sequences.row_lengths(), options.get("mask")
    # The loop needs a step, even if all the rows are empty.
    steps = tf.maximum(sequences.bounding_shape(1), 1)
    mask = tf.sequence_mask(lengths, steps)
    if given is not None:
        mask &= given.to_tensor(shape=[None, steps]) if is_ragged(given) else given
    padded = sequences.to_tensor(shape=[None, steps, *sequences.shape[2:]])
    results = call(layer, padded, initial_state=initial_state, **options | {"mask": mask})
    if not layer.return_sequences:
        return results
    outputs, *states = results if layer.return_state else [results]
    rows = sequences.value_rowids()
    places = tf.ragged.range(lengths).values
    # Backwards, the outputs for the padding come first.
    places += steps - tf.gather(lengths, rows) if layer.go_backwards else 0
    outputs = sequences.with_values(tf.gather_nd(outputs, tf.stack([rows, places], 1)))
    return (outputs, *states) if layer.return_state else outputs


def _distributed(call: Call, layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    options = {"training": training} if layer.layer._call_has_training_arg else {}
    return inputs.with_values(layer.layer(inputs.values, **options))


def _on_steps(call: Call, layer: Any, inputs: Any, **options: Any) -> Any:
    """Call the layer on one row that holds all the steps."""
    axes, rank = tf.nest.flatten(getattr(layer, "axis", -1)), len(inputs.shape)
    if any(axis % rank <= inputs.ragged_rank for axis in axes) and hasattr(layer, "axis"):
        raise ValueError(f"{layer.name} cannot work along a ragged axis, as in shape {inputs.shape}.")
    if getattr(layer, "noise_shape", None) is not None:
        raise ValueError(f"{layer.name} cannot have a `noise_shape` for a ragged tensor.")
    first = (None,) * inputs.ragged_rank
    if is_ragged(options.get("mask")):
        options["mask"] = options["mask"].flat_values[first]
    return inputs.with_flat_values(call(layer, inputs.flat_values[first], **options)[(0,) * len(first)])


def _let_take_ragged(kind: Any, own: Call) -> None:
    call = kind.call

    @functools.wraps(call)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (
            own(call, self, *args, **kwargs) if args and is_ragged(args[0]) else call(self, *args, **kwargs)
        )

    kind.call = wrapper


def _flat(rows: Any, x: Any) -> Any:
    """Return the flat values of a ragged tensor, which must have these rows."""
    return tf.ragged.map_flat_values(lambda _, values: values, rows, x).flat_values


def _let_compare_steps(kind: Any, name: str) -> None:
    """Have a loss or a metric take each step of ragged targets and predictions for an example."""
    from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

    method = getattr(kind, name)

    @functools.wraps(method)
    def wrapper(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if not (is_ragged(y_pred) and is_ragged(y_true) and len(y_pred.flat_values.shape) > 1):
            return method(self, y_true, y_pred, sample_weight)
        if is_ragged(sample_weight):
            sample_weight = _flat(y_pred, sample_weight)
        elif sample_weight is not None and tf.convert_to_tensor(sample_weight).shape.rank:
            sample_weight = tf.ensure_shape(sample_weight, y_pred.shape[:1])
            for rows in y_pred.nested_value_rowids():
                sample_weight = tf.gather(sample_weight, rows)
        steps, mask = tf.identity(y_pred.flat_values), get_keras_mask(y_pred)
        if mask is not None:
            set_keras_mask(steps, _flat(y_pred, mask))
        return method(self, _flat(y_pred, y_true), steps, sample_weight)

    setattr(kind, name, wrapper)


def install() -> None:
    """Change Keras's classes."""
    from keras.src.layers.normalization.batch_normalization import BatchNormalization
    from keras.src.layers.normalization.layer_normalization import LayerNormalization
    from keras.src.layers.regularization.dropout import Dropout
    from keras.src.layers.rnn.rnn import RNN
    from keras.src.layers.rnn.time_distributed import TimeDistributed
    from keras.src.losses.loss import Loss
    from keras.src.metrics.reduction_metrics import MeanMetricWrapper

    _let_take_ragged(RNN, _recurrent)
    _let_take_ragged(TimeDistributed, _distributed)
    for kind in (BatchNormalization, Dropout, LayerNormalization):
        _let_take_ragged(kind, _on_steps)
    _let_compare_steps(Loss, "__call__")
    _let_compare_steps(MeanMetricWrapper, "update_state")
