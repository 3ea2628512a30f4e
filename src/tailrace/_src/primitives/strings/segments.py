"""Joining groups of strings."""

from __future__ import annotations

import itertools
import math

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.strings.kernels import objects


def _infer(x: Type, ids: Type, count: Dims, separator: bytes) -> TensorType:
    return TensorType(dtypes.string, (*ix.check_sizes(count), *ix.known_dims(x)[1:]))


def _join(x: Array, ids: Array, count: tuple[int], separator: bytes) -> Array:
    if len(strays := ids[(ids < 0) | (ids >= count[0])]):
        raise errors.invalid(f"unsorted_segment_join: the segment id {strays[0]} is not in [0, {count[0]})")
    order = np.argsort(ids, kind="stable")
    limits = np.searchsorted(ids[order], np.arange(count[0] + 1)).tolist()
    columns = x[order].reshape(len(x), math.prod(x.shape[1:])).T.tolist()
    joined = [
        separator.join(column[start:end]) for start, end in itertools.pairwise(limits) for column in columns
    ]
    return objects(joined, (*count, *x.shape[1:]))


# Joins the rows that have the same id, in their order. The ids are a vector.
SEGMENT_JOIN = Primitive(
    "segment_join", _infer, _join, (), sizes=("count",), kind=Kind.LIBRARY, checks_values=True
)
