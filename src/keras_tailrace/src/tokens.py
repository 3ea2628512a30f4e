"""Rows of unequal length, as far as `TextVectorization` needs them between splitting and padding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tailrace as tf
from tailrace import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.strings import kernels
from tailrace._src.primitives.strings.encodings import pieces_of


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
    function: Callable[..., Sequence[Any]], operands: list[Tensor], dtype: Any, count: int | None
) -> RaggedRows:
    """`function` takes arrays, and returns the values of all rows and their lengths."""

    def run(*arrays: Any) -> list[Any]:
        values, lengths = function(*arrays)
        return [values, np.array(lengths, np.int32)]

    return RaggedRows(*callback(run, operands, [TensorType(dtype, (None,)), TensorType(tf.int32, (count,))]))


def _change_rows(function: Callable[[Any, Any], Sequence[Any]], rows: Any) -> Any:
    if not isinstance(rows, RaggedRows):
        return _change_rows(function, RaggedRows(rows, tf.size(rows)[None])).flat_values
    return _rows_from(function, [rows.flat_values, rows.lengths], rows.dtype, rows.shape[0])


def _split_with(cut: Callable[[Any], Sequence[Any]], texts: Tensor) -> Any:
    flat = tf.reshape(tf.convert_to_tensor(texts, tf.string), [-1])
    rows = _rows_from(cut, [flat], tf.string, flat.shape[0])
    return rows if texts.shape.rank else rows.flat_values


def split(texts: Tensor) -> Any:
    return _split_with(lambda array: kernels.split(array, b""), texts)


def unicode_split(texts: Tensor, encoding: str) -> Any:
    def cut(array: Any) -> tuple[Any, list[int]]:
        decoded = [text.decode(encoding, "replace") for text in array.tolist()]
        return pieces_of("".join(decoded), encoding), list(map(len, decoded))

    return _split_with(cut, texts)


def ngrams(rows: Any, ngram_width: Any, separator: str) -> Any:
    if rows.dtype is not tf.string:
        raise TypeError(f"N-grams are made of strings, but `split` gave {rows.dtype.name}.")
    widths = np.ravel(ngram_width).tolist()
    if isinstance(rows, Tensor) and rows.shape.rank == 2:
        rows = RaggedRows(tf.reshape(rows, [-1]), tf.fill(tf.shape(rows)[:1], tf.shape(rows)[1]))

    def run(words: Any, lengths: Any) -> tuple[Any, Any]:
        counts = np.maximum(lengths[:, None] - np.array(widths) + 1, 0)
        # A row has all those of one width, and then all those of the next.
        firsts = counts.cumsum().reshape(counts.shape) - counts
        starts, grams = lengths.cumsum() - lengths, np.empty(counts.sum(), object)
        for width, count, first in zip(widths, counts.T, firsts.T):
            steps = np.arange(count.sum()) - (count.cumsum() - count).repeat(count)
            parts = words[(starts.repeat(count) + steps)[:, None] + np.arange(width)]
            found = parts[:, 0] if width == 1 else kernels.joined(parts, separator.encode())
            grams[first.repeat(count) + steps] = found
        return grams, counts.sum(1)

    return _change_rows(run, rows)


def map_flat_values(function: Callable[[Tensor], Tensor], rows: RaggedRows) -> RaggedRows:
    return RaggedRows(function(rows.flat_values), rows.lengths)


def map_fn(function: Callable[[Any], Any], elems: Any, **options: Any) -> Any:
    if not isinstance(elems, RaggedRows):
        return tf.map_fn(function, elems, **options)

    def run(values: Any, lengths: Any) -> tuple[Any, list[int]]:
        ends = lengths.cumsum()
        rows = [
            function(tf.constant(values[end - n : end], elems.dtype)).numpy() for n, end in zip(lengths, ends)
        ]
        return np.concatenate([values[:0], *rows]), list(map(len, rows))

    return _change_rows(run, elems)
