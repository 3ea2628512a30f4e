"""Rows of unequal length, as far as `TextVectorization` needs them between splitting and padding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tailrace as tf
from tailrace import Tensor


class RaggedRows:
    """What Keras takes for a `tf.RaggedTensor`. It never leaves the layer."""

    def __init__(self, flat_values: Tensor, lengths: Tensor) -> None:
        self.flat_values, self.lengths = flat_values, lengths
        self.dtype, self.shape = flat_values.dtype, tf.TensorShape([lengths.shape[0], None])

    def nrows(self) -> Tensor:
        return tf.size(self.lengths, tf.int64)

    def to_tensor(self, default_value: Any, shape: Any = (None, None)) -> Tensor:
        width = tf.maximum(tf.reduce_max(self.lengths), 0) if shape[1] is None else shape[1]
        columns, starts = tf.range(width), tf.cumsum(self.lengths, exclusive=True)
        values = tf.concat([self.flat_values, tf.constant([default_value], self.dtype)], 0)
        inside = columns < self.lengths[:, None]
        return tf.gather(values, tf.where(inside, starts[:, None] + columns, tf.size(self.flat_values)))

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        # Only indices are converted, to be counted, and this one is past every bin.
        return self.to_tensor(self.dtype.max)


def _rows_from(
    function: Callable[..., list[list[Any]]], operands: list[Tensor], dtype: Any, count: Any
) -> RaggedRows:
    def run(*arrays: Any) -> tuple[Any, Any]:
        rows = function(*arrays)
        flat = [x for row in rows for x in row]
        return np.array(flat, dtype.numpy), np.array(list(map(len, rows)), "int32")

    values, lengths = tf.numpy_function(run, operands, [dtype, tf.int32], stateful=False)
    return RaggedRows(tf.ensure_shape(values, [None]), tf.ensure_shape(lengths, [count]))


def _each_row(function: Callable[[list[Any]], list[Any]], rows: Any) -> Any:
    if not isinstance(rows, RaggedRows):
        return _each_row(function, RaggedRows(rows, tf.size(rows)[None])).flat_values

    def run(values: Any, lengths: Any) -> list[list[Any]]:
        return [function(values[end - n : end].tolist()) for n, end in zip(lengths, np.cumsum(lengths))]

    return _rows_from(run, [rows.flat_values, rows.lengths], rows.dtype, rows.shape[0])


def _split_with(cut: Callable[[bytes], list[bytes]], texts: Tensor) -> Any:
    flat = tf.reshape(texts, [-1])
    rows = _rows_from(lambda array: list(map(cut, array.tolist())), [flat], tf.string, flat.shape[0])
    return rows if texts.shape.rank else rows.flat_values


def split(texts: Tensor) -> Any:
    return _split_with(bytes.split, texts)


def unicode_split(texts: Tensor, encoding: str) -> Any:
    return _split_with(lambda text: [c.encode(encoding) for c in text.decode(encoding, "replace")], texts)


def ngrams(rows: Any, ngram_width: Any, separator: str) -> Any:
    widths = np.ravel(ngram_width).tolist()
    if isinstance(rows, Tensor) and rows.shape.rank == 2:
        rows = RaggedRows(tf.reshape(rows, [-1]), tf.fill(tf.shape(rows)[:1], tf.shape(rows)[1]))
    glue = separator.encode()
    return _each_row(
        lambda row: [glue.join(row[i : i + n]) for n in widths for i in range(len(row) - n + 1)], rows
    )


def map_flat_values(function: Callable[[Tensor], Tensor], rows: RaggedRows) -> RaggedRows:
    return RaggedRows(function(rows.flat_values), rows.lengths)


def map_fn(function: Callable[[Any], Any], elems: Any, **options: Any) -> Any:
    if not isinstance(elems, RaggedRows):
        return tf.map_fn(function, elems, **options)
    return _each_row(lambda row: function(tf.constant(row, elems.dtype)).numpy().tolist(), elems)
