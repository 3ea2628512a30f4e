"""Changing part or all of a variable's cell. Eagerly, each change is atomic and costs what it touches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors, types
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, OpError, ShapeError
from tailrace._src.core.reruns import is_repeated_write
from tailrace._src.core.tensor import Array, Cell, EagerTensor, Tensor, rank_of, static_dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import SCATTER, gather, scatter, scatter_into
from tailrace._src.primitives.control.effects import assign, read, require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, same_size
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.slicing import region


def _mismatch(value: Tensor, delta: Tensor) -> Exception:
    problem = f"cannot update a variable of shape {value.shape} with a tensor of shape {delta.shape}"
    return rejection(ShapeError(problem), "assign")


@op(result="value")
def _combined(value: Tensor, delta: Tensor, primitive: ew.Elementwise) -> Tensor:
    if not types.compatible(value._type.shape, delta._type.shape):
        raise _mismatch(value, delta)
    for m, n in zip(dims(value), dims(delta)):
        message = "assign: a dimension of the variable is {}, but that of the update is {}"
        delta = require(delta, same_size(m, n) or m == n, message, m, n)
    return primitive(value, ix.refine(delta, value._type.shape))


def accumulate(cell: Cell, delta: Tensor, primitive: ew.Elementwise) -> None:
    """Add or subtract a tensor of the same shape."""
    if context.builder is not None:
        with using(context.builder):
            if delta._type.shape is None:
                # Python gives it a rank. A signal handler may start there, so that comes before the read.
                delta = ix.refine(delta, cell._type.shape)
            assign(cell, _combined(read(cell), delta, primitive))
        return
    if is_repeated_write(cell):
        return
    old = cell.get()
    if not cell.replace(old, _updated(old, delta, primitive)):
        # Another thread has written it meanwhile, and a training loop would do so every time.
        del old
        cell.modify(lambda array: np.copyto(array, _updated(array, delta, primitive)))


def _updated(array: Array, delta: Tensor, primitive: ew.Elementwise) -> Any:
    old = EagerTensor(array, delta.dtype)
    if array.shape != delta._type.shape:
        raise _mismatch(old, delta)
    if not context.tapes:
        return primitive(old, delta)._value
    with using(None):
        return primitive(old, delta)._value


@op(result="value")
def _scattered(value: Tensor, updates: Tensor, indices: Tensor, by_rows: bool, combine: str) -> Tensor:
    return scatter(value, *_scatter_operands(value, updates, indices, by_rows), 0, combine)


def _scatter_operands(
    value: Tensor, updates: Tensor, indices: Tensor, by_rows: bool
) -> tuple[Tensor, Sequence[Tensor]]:
    if by_rows:
        if not rank_of(updates):
            updates = ix.broadcast(updates, [*dims(indices), *dims(value)[1:]])
        return updates, [indices]
    return updates, index_columns(indices)


def index_columns(indices: Tensor) -> list[Tensor]:
    """Split indices along their last axis."""
    if not rank_of(indices):
        raise rejection(ShapeError("indices must have at least one dimension"), "scatter")
    depth = static_dims(indices)[-1]
    if depth is None:
        raise errors.NotStaticError("The last dimension of `indices` must be known while tracing.")
    return [ix.take(indices, i, rank_of(indices) - 1) for i in range(depth)]


def quotients(cell: Cell, divisors: Tensor, indices: Tensor) -> IndexedSlices:
    """Return some rows, each divided by all the divisors that have its index."""
    value = read(cell)
    products = _scattered(ix.full_like(value, 1), divisors, indices, True, "multiply")
    rows, by = gather(value, [indices]), gather(products, [indices])
    if not cell.dtype.is_integer:
        return IndexedSlices(rows / by, indices)
    floor = rows // by
    return IndexedSlices(floor + ew.cast((floor < 0) & (floor * by != rows), cell.dtype), indices)


def scatter_cell(cell: Cell, updates: Tensor, indices: Tensor, by_rows: bool, combine: str) -> None:
    """Combine updates with some rows, or with the parts that the last axis of `indices` picks."""
    if is_repeated_write(cell):
        return
    with using(context.builder):
        if context.builder is not None:
            assign(cell, _scattered(read(cell), updates, indices, by_rows, combine))
            return

        def write(array: Array) -> None:
            value = EagerTensor(array, cell.dtype)
            parts, picks = _scatter_operands(value, updates, indices, by_rows)
            SCATTER.infer(value._type, parts._type, *(x._type for x in picks), axis=0, combine=combine)
            arrays = [x._value for x in (parts, *picks)]
            QUIET.copy().run(scatter_into, array, *arrays, axis=0, combine=combine)

        try:
            cell.modify(write)
        except (ShapeError, DTypeError) as error:
            raise rejection(error, "scatter") from None
        except OpError as error:
            raise errors.at(error, current_line()) from None


def _fitted(value: Tensor, part: Tensor, key: Sequence[Any]) -> tuple[Tensor, list[Any], list[Any]]:
    """Return `part` with the rank of `value`, and the start and step of the region that it replaces."""
    found = region(value, tuple(key))
    if rank_of(part) > len(found.shape):
        raise rejection(ShapeError(f"cannot assign shape {part.shape} to a slice of lower rank"), "assign")
    return ix.reshape(ix.broadcast(part, found.shape), found.lengths), found.start, found.step


@op(result="value")
def _with_region(value: Tensor, part: Tensor, key: list[Any]) -> Tensor:
    return ix.update_slice(value, *_fitted(value, part, [slice(*p) if type(p) is list else p for p in key]))


def assign_region(cell: Cell, key: Any, part: Tensor) -> None:
    """Replace what a key of integers, slices, `...` and `None` selects."""
    if is_repeated_write(cell):
        return
    keys = key if isinstance(key, (tuple, list)) else (key,)
    with using(context.builder):
        if context.builder is not None:
            # Slices travel as lists, so that `op` finds the tensors in them.
            listed = [[p.start, p.stop, p.step] if isinstance(p, slice) else p for p in keys]
            assign(cell, _with_region(read(cell), part, listed))
            return
        fitted, start, step = _fitted(read(cell), part, keys)

        spans = zip(start, fitted._value.shape, step)
        picks: list[Any] = [slice(a, None if a + n * d < 0 else a + n * d, d) for a, n, d in spans]
        if fitted._value.size:
            where: Any = (*picks, ...)
            cell.modify(lambda array: array.__setitem__(where, fitted._value))
