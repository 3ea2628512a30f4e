"""Loops over the rows of tensors: mapping, scanning and folding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.control.control_flow import (
    next_state,
    replacing,
    tensors_of,
    user_function,
    with_tensors,
    without_gradients,
)
from tailrace._src.autograph.values.notes import Notes
from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import at_user_line, context, current_line
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.rank_rules import rank_like
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import Size, as_size, choose, dim, dims, is_known, larger
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec


@op(result=rank_like("stacked"))
def _shaped_if_empty(stacked: Tensor, row: Tensor) -> Tensor:
    """Without any rows, `stacked` cannot know their unknown dimensions, so it takes those of `row`."""
    count, *shape = dims(stacked)
    if all(map(is_known, shape)) or len(shape) != rank_of(row):
        return stacked
    return ix.reshape(stacked, [count, *(choose(count == 0, m, n) for m, n in zip(dims(row), shape))])


@op(first=rank_like("rest", -1), rest=rank_like("first", 1))
def _with_first(first: Tensor, rest: Tensor, reverse: bool) -> Tensor:
    parts = [ix.insert_axes(first, [0]), rest]
    return ix.concat(parts[::-1] if reverse else parts, 0)


def shared_length(tensors: Sequence[Tensor]) -> Size:
    """Return the first dimension of some tensors, which must be the same for all."""
    if not tensors or any(x._type.shape == () for x in tensors):
        message = "Expected tensors of 1 or more dimensions to take rows from, not scalars."
        raise ValueError(at_user_line(message))
    counts = [ix.row_count(x) if x._type.shape is None else dim(x, 0) for x in tensors]
    count, *others = sorted(counts, key=lambda n: not is_known(n))
    for other in others:
        message = "Dimensions {} and {} are not compatible: all tensors must have as many rows."
        if not is_known(other):
            count = require(convert(count, dtypes.int64), count == other, message, count, other)
        elif other != count:
            raise ValueError(at_user_line(message.format(count, other)))
    return count


class _RowsOf:
    """A structure of tensors, taken apart along their first axis."""

    def __init__(self, elems: Any) -> None:
        self.structure = structures.map_structure(convert, elems)
        self.tensors = structures.flatten(self.structure)
        self.count = shared_length(self.tensors)
        self._eager = [lists.rows(x) for x in self.tensors] if context.builder is None else None

    def __getitem__(self, index: Size) -> Any:
        if self._eager is None:
            return structures.pack_sequence_as(self.structure, [ix.take_row(x, index) for x in self.tensors])
        return structures.pack_sequence_as(self.structure, [rows[index] for rows in self._eager])


def map_fn(
    fn: Any,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Apply `fn` to each row of `elems`, and stack the results.

    `fn_output_signature` gives their dtypes or specs, where these differ from those of `elems`.
    """
    function, rows = user_function(fn, "fn"), _RowsOf(elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        signature = structures.map_structure(lambda x: TensorSpec(None, x.dtype), rows.structure)
    specs = [s if isinstance(s, TensorSpec) else TensorSpec(None, s) for s in structures.flatten(signature)]

    def fitted(value: Any, spec: TensorSpec) -> Tensor:
        tensor = convert(value, None, spec.dtype)
        if tensor.dtype is not spec.dtype:
            message = (
                f"map_fn: `fn` returned {tensor.dtype.name} where {spec.dtype.name} was expected."
                " Give its dtypes as `fn_output_signature`."
            )
            raise errors.at(errors.invalid(message), current_line())
        return ix.refine(tensor, spec.shape._dims)

    def step(i: Size, _: Any) -> tuple[tuple[()], list[Tensor]]:
        result = function(rows[i])
        try:
            structures.assert_same_structure(signature, result, check_types=False)
        except ValueError as error:
            advice = "map_fn: give the structure that `fn` returns as `fn_output_signature`."
            raise ValueError(at_user_line(f"{advice} {error}")) from None
        return (), list(map(fitted, structures.flatten(result), specs))

    stacked = scan_loop(rows.count, step)[1]
    stacked = stacked or [ix.zeros([0, *(n or 0 for n in s.shape._dims or ())], s.dtype) for s in specs]
    result = structures.pack_sequence_as(signature, stacked)
    return result if back_prop else without_gradients(result)


def _accumulate(fn: Any, elems: Any, initializer: Any, reverse: bool, keep: bool) -> Any:
    """Fold over rows. Returns every accumulator, stacked, if `keep`, and otherwise the last."""
    function, rows = user_function(fn, "fn"), _RowsOf(elems)
    count, offset = rows.count, 0
    if initializer is None:
        message = "There are no rows to start from. Pass an `initializer`."
        start = require(convert(count - 1 if reverse else 0, dtypes.int64), count > 0, message)
        state = rows[as_size(start)]
        count, offset = larger(count - 1, 0), 0 if reverse else 1
    else:
        state = with_tensors(initializer)
    initial = tensors_of(state)

    def update(i: Size, carries: Sequence[Tensor]) -> list[Tensor]:
        result = function(replacing(state, carries), rows[i + offset if offset else i])
        return next_state(state, result, "The accumulator")

    if context.builder is not None and not keep:
        notes = Notes(initial)

        def fold(i: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            following = update(i, notes.put(carries))
            return following + notes.following(following), []

        last = notes.settled(lambda: scan_loop(count, fold, initial + notes.take(initial), reverse)[0])
        return replacing(state, notes.put(last))

    def step(i: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        following = update(i, carries)
        return following, following if keep else []

    last, stacked = scan_loop(count, step, initial, reverse)
    if not keep:
        return replacing(state, last)
    stacked = stacked or [ix.zeros([0, *x.shape], x.dtype) for x in initial]
    stacked = list(map(_shaped_if_empty, stacked, initial))
    if initializer is None:
        stacked = [_with_first(first, rest, reverse) for first, rest in zip(initial, stacked)]
    return replacing(state, stacked)


def scan(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Update `accumulator = fn(accumulator, row)` for each row, and stack every value that it takes."""
    result = _accumulate(fn, elems, initializer, reverse, keep=True)
    return result if back_prop else without_gradients(result)


def foldl(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Update `accumulator = fn(accumulator, row)` from the first row to the last, and return it."""
    result = _accumulate(fn, elems, initializer, reverse=False, keep=False)
    return result if back_prop else without_gradients(result)


def foldr(
    fn: Any,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Update `accumulator = fn(accumulator, row)` from the last row to the first, and return it."""
    result = _accumulate(fn, elems, initializer, reverse=True, keep=False)
    return result if back_prop else without_gradients(result)


EXPORTS = {"map_fn": "map_fn", "scan": "scan", "foldl": "foldl", "foldr": "foldr"}
