"""Cross-entropies and other measures of error."""

from __future__ import annotations

import math
from typing import Any

from keras.src.backend import config

import tailrace as tf
from keras_tailrace.src.tensors import cast, floating, moved, promote, rank, shape
from tailrace import Tensor


def _scores(output: Any, from_logits: bool) -> tuple[Tensor, bool]:
    """Return the logits if the output is them or remembers them, or else the probabilities."""
    output = floating(output)
    logits = None if from_logits else getattr(output, "_keras_logits", None)
    return (output, from_logits) if logits is None else (logits, True)


def _clipped(probabilities: Tensor) -> Tensor:
    return tf.clip_by_value(probabilities, config.epsilon(), 1 - config.epsilon())


def _check_shapes(target: Tensor, output: Tensor, wanted: Any, rule: str | None = None) -> None:
    if not target.shape.is_compatible_with(wanted):
        rule = rule or ("the same shape" if rank(target) == len(wanted) else "the same rank (ndim)")
        raise ValueError(
            f"Arguments `target` and `output` must have {rule}. Received: target.shape={target.shape},"
            f" output.shape={output.shape}"
        )


def _check_has_classes(output: Tensor) -> None:
    if not rank(output):
        raise ValueError(f"Argument `output` must be at least rank 1. Received: output.shape={output.shape}")


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    output, from_logits = _scores(output, from_logits)
    target = cast(target, output.dtype)
    _check_has_classes(output)
    _check_shapes(target, output, output.shape)
    if from_logits:
        return tf.nn.softmax_cross_entropy_with_logits(target, output, axis)
    return -tf.reduce_sum(target * tf.math.log(_clipped(output / tf.reduce_sum(output, axis, True))), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    output, from_logits = _scores(output, from_logits)
    _check_has_classes(output)
    target, output = cast(target, tf.int64), moved(output, [axis], [-1])
    if rank(target) == rank(output) and target.shape[-1] == 1:
        target = tf.squeeze(target, -1)
    _check_shapes(target, output, output.shape[:-1], "the same shape up until the last dimension")
    logits = output if from_logits else tf.math.log(_clipped(output))
    return tf.nn.sparse_softmax_cross_entropy_with_logits(target, logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    output, from_logits = _scores(output, from_logits)
    target = cast(target, output.dtype)
    _check_shapes(target, output, output.shape)
    if from_logits:
        return tf.nn.sigmoid_cross_entropy_with_logits(target, output)
    output = _clipped(output)
    return -(target * tf.math.log(output) + (1 - target) * tf.math.log(1 - output))


def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    x1, x2 = promote(x1, x2, at_least=float)
    if not x1.shape.is_compatible_with(x2.shape):
        raise ValueError(f"Input shapes {x1.shape} and {x2.shape} must match for PSNR calculation.")
    ratio = tf.square(cast(max_val, x1.dtype)) / tf.reduce_mean(tf.square(x1 - x2))
    return tf.math.log(ratio) * (10 / math.log(10))


def _widened(x: Any) -> Tensor:
    x = floating(x)
    return x if x.dtype is tf.float64 else cast(x, tf.float32)


def ctc_loss(target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0) -> Tensor:
    labels, label_length, logit_length = (cast(x, tf.int32) for x in (target, target_length, output_length))
    options: dict[str, Any] = {"logits_time_major": False, "blank_index": mask_index}
    return tf.nn.ctc_loss(labels, _widened(output), label_length, logit_length, **options)


def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    if strategy == "beam_search":
        raise NotImplementedError('The tailrace backend has `ctc_decode` only with strategy="greedy".')
    if strategy != "greedy":
        raise ValueError(f"Invalid strategy {strategy}. Supported values are 'greedy' and 'beam_search'.")
    x = _widened(inputs)
    _, steps, classes = shape(x)
    best = tf.argmax(x, -1, tf.int32)
    inside = tf.range(steps) < cast(sequence_lengths, tf.int32)[:, None]
    kept = inside & (best != (classes - 1 if mask_index is None else mask_index % classes))
    if merge_repeated:
        kept &= best != tf.pad(best, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    kept_first = tf.argsort(cast(~kept, tf.int32), stable=True)
    labels = tf.gather(tf.where(kept, best, -1), kept_first, batch_dims=1)
    return labels[None], -tf.reduce_sum(tf.where(inside, tf.reduce_max(x, -1), 0), 1, keepdims=True)
