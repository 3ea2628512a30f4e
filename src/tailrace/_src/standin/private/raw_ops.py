"""The few of TensorFlow's kernels that libraries call by name."""

from __future__ import annotations

from typing import Any, NamedTuple

import tailrace as tf
from tailrace._src.primitives.math import random, special


class _Axes(NamedTuple):
    r0: tf.Tensor
    r1: tf.Tensor


def BroadcastGradientArgs(*, s0: Any, s1: Any, name: str | None = None) -> _Axes:
    """Return, for each of two shapes, the axes of their broadcast over which its gradient is summed."""
    s0, s1 = tf.convert_to_tensor(s0), tf.convert_to_tensor(s1)
    rank = tf.maximum(tf.size(s0), tf.size(s1))
    first, second = (tf.concat([tf.ones([rank - tf.size(s)], s.dtype), s], 0) for s in (s0, s1))
    differ = tf.reduce_any(tf.not_equal(first, second)) | tf.not_equal(tf.size(s0), tf.size(s1))
    masks = [tf.equal(sizes, 1) & differ for sizes in (first, second)]
    return _Axes(*(_positions(mask, s0.dtype) for mask in masks))


def _positions(mask: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    known = tf.get_static_value(mask)
    positions: tf.Tensor = tf.cast(tf.where(mask)[:, 0] if known is None else known.nonzero()[0], dtype)
    return positions


def IgammaGradA(*, a: Any, x: Any, name: str | None = None) -> tf.Tensor:
    """Return the derivative of `igamma(a, x)` by `a`."""
    return special.gammainc_by_shape(a, x)


def RandomGammaGrad(*, alpha: Any, sample: Any, name: str | None = None) -> tf.Tensor:
    """Return the derivative of a draw from a gamma distribution by its concentration."""
    return random.gamma_draw_slope(tf.convert_to_tensor(alpha), tf.convert_to_tensor(sample))


def MatrixDiagPartV2(*, input: Any, k: Any, padding_value: Any, name: str | None = None) -> tf.Tensor:
    """Return diagonals of each matrix, padded on the right."""
    return tf.linalg.diag_part(input, k=k, padding_value=padding_value, align="LEFT_LEFT")


def ResourceApplyGradientDescent(
    *, var: Any, alpha: Any, delta: Any, use_locking: bool = False, name: str | None = None
) -> None:
    """Subtract `alpha * delta` from the variable with this handle."""
    var.assign_sub(alpha * delta)


class _Unique(NamedTuple):
    y: tf.Tensor
    idx: tf.Tensor
    count: tf.Tensor  # type: ignore[assignment]


def UniqueWithCountsV2(*, x: Any, axis: Any, out_idx: Any = tf.int32, name: str | None = None) -> _Unique:
    """Return the distinct slices along an axis as they appear, which one each is, and their counts."""
    x, axes = tf.convert_to_tensor(x), tf.get_static_value(tf.convert_to_tensor(axis))
    if axes is None or len(axes) > 1:
        raise ValueError("UniqueWithCountsV2: `axis` must be a constant vector with at most one element.")
    if x.shape.rank == 1 or not len(axes):
        return _Unique(*tf.unique_with_counts(x, out_idx))
    along = int(axes[0]) % x.shape.rank
    others = [each for each in range(x.shape.rank) if each != along]
    count = tf.shape(x, tf.int64)[along]
    columns = tf.reshape(
        tf.transpose(x, [*others, along]), [tf.reduce_prod(tf.gather(tf.shape(x), others)), count]
    )

    def refine(ids: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        """Number the slices so that two agree if they have agreed so far, and do in this element."""
        return tf.unique(ids * count + tf.unique(column, tf.int64).idx, tf.int64).idx

    ids = tf.foldl(refine, columns, tf.zeros([count], tf.int64))
    kinds, idx, counts = tf.unique_with_counts(ids, out_idx)
    firsts = tf.math.unsorted_segment_min(tf.range(count), ids, tf.size(kinds))
    return _Unique(tf.gather(x, firsts, axis=along), idx, counts)


class _Normalized(NamedTuple):
    y: tf.Tensor
    batch_mean: tf.Tensor
    batch_variance: tf.Tensor
    reserve_space_1: tf.Tensor
    reserve_space_2: tf.Tensor


def FusedBatchNormV2(
    *,
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> _Normalized:
    """Normalise each channel of images. In training, the variance that it reports is the unbiased one."""
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"FusedBatchNormV2: `data_format` must be NHWC or NCHW, not {data_format!r}.")
    x, scale = tf.convert_to_tensor(x), tf.convert_to_tensor(scale)
    wide = tf.cast(x, scale.dtype)
    axes, shape = ([0, 1, 2], [-1]) if data_format == "NHWC" else ([0, 2, 3], [-1, 1, 1])
    if is_training:
        used = list(tf.nn.moments(wide, axes))
        count = tf.cast(tf.size(x) // tf.size(scale), scale.dtype)
        reported = [used[0], used[1] * count / tf.maximum(count - 1, 1)]
        if exponential_avg_factor != 1:
            reported = [
                old + (new - old) * exponential_avg_factor for old, new in zip((mean, variance), reported)
            ]
    else:
        used = reported = [tf.convert_to_tensor(mean), tf.convert_to_tensor(variance)]
    centre, spread, shift, gain = (tf.reshape(each, shape) for each in (*used, offset, scale))
    y = tf.nn.batch_normalization(wide, centre, spread, shift, gain, epsilon)
    return _Normalized(tf.cast(y, x.dtype), *reported, *used)


class _Recurrent(NamedTuple):
    output: tf.Tensor
    output_h: tf.Tensor
    output_c: tf.Tensor
    reserve_space: tf.Tensor


def CudnnRNN(
    *, input: Any, input_h: Any, input_c: Any, params: Any, rnn_mode: str = "lstm", name: str | None = None
) -> _Recurrent:
    """Run one LSTM layer over `[time, batch, features]`. `params` has two kernels and two biases, flat."""
    if rnn_mode != "lstm" or input_h.shape[0] != 1:
        raise NotImplementedError("tailrace's CudnnRNN runs only one layer of an LSTM, in one direction.")
    features, units = input.shape[-1], input_h.shape[-1]
    kernel, recurrent, biases = tf.split(params, [4 * units * n for n in (features, units, 2)])
    bias = tf.reduce_sum(tf.reshape(biases, [2, -1]), 0)
    driven = tf.matmul(input, tf.reshape(kernel, [4 * units, -1]), transpose_b=True) + bias

    def step(state: tuple[tf.Tensor, tf.Tensor], drive: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gates = drive + tf.matmul(state[0], tf.reshape(recurrent, [4 * units, -1]), transpose_b=True)
        admit, keep, candidate, emit = tf.split(gates, 4, axis=1)
        cell = tf.sigmoid(keep) * state[1] + tf.sigmoid(admit) * tf.tanh(candidate)
        return tf.sigmoid(emit) * tf.tanh(cell), cell

    hidden, cells = tf.scan(step, driven, (input_h[0], input_c[0]))
    return _Recurrent(hidden, hidden[-1:], cells[-1:], tf.zeros([0], hidden.dtype))
