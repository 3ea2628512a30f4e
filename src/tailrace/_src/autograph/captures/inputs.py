"""Makes inputs of the graph out of captured values, so that one trace serves them as they change.

A number or tensor that has changed before is *promoted*: converted code gets a stand-in for it. If the code
needs the value after all, the trace fails and is made again without.

An array needs no stand-in. When it is converted to a tensor, the graph reads the array's own memory, and so
follows changes in place without a scan.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.autograph.captures.reads import Access, OuterRead
from tailrace._src.autograph.values.numbers import Number
from tailrace._src.autograph.values.staged_arrays import StagedArray, has_tensor_dtype
from tailrace._src.core import dtypes
from tailrace._src.core.arrays import aligned_copy
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.core.dtypes import BY_NUMPY
from tailrace._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.values.slicing import getitem


def can_be_promoted(value: Any) -> bool:
    """Whether a value has a stand-in. A flag has none: it is cheaper to keep a trace for each setting."""
    if isinstance(value, np.number):
        return has_tensor_dtype(value)
    if type(value) is EagerTensor:
        return not vars(value)
    # A longer integer would become another dtype than its stand-in does.
    return type(value) is float or (type(value) is int and abs(value) <= dtypes.int32.max)


def _can_be_live(value: Any) -> bool:
    """Whether a graph can read an array's memory."""
    return type(value) in (np.ndarray, np.memmap) and has_tensor_dtype(value) and value.size > 0


class ArrayPosition(NamedTuple):
    """Where the elements of an array are in a dense one. The default is the whole of it, in order."""

    is_transposed: bool = False
    # The first row and column, if the array is a block of a matrix.
    corner: tuple[int, int] | None = None


def dense_memory(array: Array) -> tuple[Array, ArrayPosition]:
    """Return a dense view of the memory that an array lies in, or the array itself if there is none."""
    array, base = np.asarray(array), array.base
    if array.flags.c_contiguous:
        return array, ArrayPosition()
    if array.flags.f_contiguous:
        return array.T, ArrayPosition(is_transposed=True)
    if isinstance(base, np.ndarray) and base.flags.c_contiguous and base.dtype == array.dtype:
        width, unaligned = divmod(array.strides[0], array.itemsize)
        if width > 0 and not unaligned and not base.size % width and array[:1].flags.c_contiguous:
            row, column = divmod((array.ctypes.data - base.ctypes.data) // array.itemsize, width)
            if column + array[0].size <= width:
                return np.asarray(base).reshape(-1, width), ArrayPosition(corner=(row, column))
    return array, ArrayPosition()


def elements_in(memory: Tensor, array: Array) -> Tensor:
    """Return an array as a tensor, given the tensor for its `dense_memory`."""
    placement = dense_memory(array)[1]
    if placement.is_transposed:
        return ix.transpose(memory, tuple(reversed(range(array.ndim))))
    if placement.corner is None:
        return memory
    row, column = placement.corner
    block = getitem(memory, (slice(row, row + len(array)), slice(column, column + array[0].size)))
    return ix.reshape(block, array.shape)


def as_operand(value: Any) -> EagerTensor:
    """Return the tensor through which a graph gets an input. That of an array shares its memory."""
    if type(value) is EagerTensor:
        return value
    array = dense_memory(value)[0] if isinstance(value, np.ndarray) else np.asarray(value)
    return EagerTensor(array, BY_NUMPY[array.dtype])


class Inputs:
    """The inputs of one function's graph. `changing` has the paths of the places to promote."""

    def __init__(self, builder: GraphBuilder, changing: Collection[Hashable]) -> None:
        self._builder, self.changing = builder, changing
        self.promoted: list[OuterRead] = []

    def _is_in_graph(self) -> bool:
        builder = context.builder
        while builder is not None and builder is not self._builder:
            builder = builder.parent
        return builder is not None

    def _parameter(self, read: OuterRead, array: Array, is_static: bool) -> SymbolicTensor:
        # A tensor of its own, so that this parameter stands for this place and for no other use of the value.
        dtype = read.value.dtype if type(read.value) is EagerTensor else BY_NUMPY[array.dtype]
        read.captured = EagerTensor(array, dtype)
        read.parameter = self._builder.input(read.captured)
        if is_static:
            read.parameter._facts["offered"] = read.captured
        return read.parameter

    def value_for(self, read: OuterRead, value: Any) -> Any:
        """Return what converted code gets for a read."""
        if read.path not in self.changing or value is not read.value or not self._is_in_graph():
            read.is_baked = True
            return value
        if read.stand_in is None and can_be_promoted(value):
            x = self._parameter(read, as_operand(value)._value, is_static=False)
            if isinstance(value, np.number):
                read.stand_in = StagedArray(x, value)
            else:
                read.stand_in = x if type(value) is EagerTensor else Number(x, large=True)
            self.promoted.append(read)
        return value if read.stand_in is None else read.stand_in

    def memory_for(self, read: OuterRead) -> Tensor | None:
        """Return the dense memory of a read's array as a tensor that follows it, if there can be one."""
        array = read.value
        if not _can_be_live(array) or not self._is_in_graph() or _is_copy(read):
            return None
        if read.parameter is None:
            # A small array may be needed as a shape or a list of axes.
            is_static = array.size <= STATIC_LIMIT and read.path not in self.changing
            self._parameter(read, aligned_copy(dense_memory(array)[0]), is_static)
        elif not is_current(read):
            return None
        read.conversions += 1
        return read.parameter


def is_current(read: OuterRead) -> bool:
    """Whether an array still holds what it did when it became an input."""
    assert read.captured is not None
    return bool(dense_memory(read.value)[0].tobytes() == read.captured._value.tobytes())


def _is_copy(read: OuterRead) -> bool:
    """Whether the array was picked out of another by a list of positions or a mask."""
    is_part = read.step is Access.ITEM and isinstance(read.owner, np.ndarray)
    return is_part and not np.may_share_memory(read.value, read.owner)
