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
from tailrace._src.core.builder import trace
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
from tailrace._src.values.specs import TensorSpec, type_spec_from_value
from tailrace._src.values.type_spec import BatchableTypeSpec, CompositeTensor, TypeSpec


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
    return same_length([ix.row_count(x) if x._type.shape is None else dim(x, 0) for x in tensors])


def same_length(counts: Sequence[Size]) -> Size:
    """Return a number of rows, which must be the same for all."""
    count, *others = sorted(counts, key=lambda n: not is_known(n))
    for other in others:
        message = "Dimensions {} and {} are not compatible: all tensors must have as many rows."
        if not is_known(other):
            count = require(convert(count, dtypes.int64), count == other, message, count, other)
        elif other != count:
            raise ValueError(at_user_line(message.format(count, other)))
    return count


def batchable_spec(value: Any) -> Any:
    """Return the spec of a tensor, or of a composite that has rows."""
    spec = value if isinstance(value, TypeSpec) else type_spec_from_value(value)
    if not isinstance(spec, BatchableTypeSpec):
        raise TypeError(at_user_line(f"The values of {spec!r:.200} have no rows, and cannot be stacked."))
    return spec


def stackable_spec(value: Any, function: str) -> Any:
    """Return the spec of a tensor, or of a composite whose batches are the stacks of its components."""
    if not (spec := batchable_spec(value))._is_stackable:
        raise TypeError(at_user_line(f"`{function}` cannot stack a {type(value).__name__}. Use `tf.map_fn`."))
    return spec


def as_rows(value: Any) -> Any:
    """Convert a value to a tensor, unless it is a composite tensor."""
    return with_tensors(value) if isinstance(value, CompositeTensor) else convert(value)


class RowsOf:
    """A structure of tensors and composites, taken apart along their first axis."""

    def __init__(self, structure: Any) -> None:
        self.structure = structure
        self._leaves = [(batchable_spec(x), x) for x in structures.flatten(structure) if x is not None]
        tensors = [x for spec, value in self._leaves if spec._is_stackable for x in tensors_of(value)]
        counts = [spec._row_count(value) for spec, value in self._leaves if not spec._is_stackable]
        self.count = same_length([*counts, shared_length(tensors)] if tensors or not counts else counts)
        is_plain = context.builder is None and all(
            isinstance(x, Tensor) for x in structures.flatten(structure)
        )
        self._eager = [lists.rows(x) for x in tensors] if is_plain else None

    def __getitem__(self, index: Size) -> Any:
        if self._eager is not None and context.builder is None:
            return structures.pack_sequence_as(self.structure, [rows[index] for rows in self._eager])
        rows = (spec._row(value, index) for spec, value in self._leaves)
        return structures.map_structure(lambda x: None if x is None else next(rows), self.structure)


def _no_rows(specs: Sequence[Any], joins: bool) -> list[Tensor]:
    """Return what a loop of no steps gives for results with these specs."""
    flat = [x._type for spec in specs for x in spec._flat_tensor_specs]
    if not joins:
        return [ix.zeros([0, *(n or 0 for n in t.shape or ())], t.dtype) for t in flat]

    def pieces(*tensors: Tensor) -> list[Tensor]:
        return [x for spec, value in zip(specs, replacing(specs, tensors)) for x in spec._to_pieces(value)]

    found = trace(pieces, flat).graph.results
    return [ix.zeros([0, *(n or 0 for n in (y._type.shape or ())[1:])], y.dtype) for y in found]


def _covering(spec: Any, value: Any) -> Any:
    if isinstance(spec, TensorSpec):
        return spec
    return (
        spec.most_specific_common_supertype([type_spec_from_value(value)]) or spec._with_tensor_ranks_only()
    )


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
    function, rows = user_function(fn, "fn"), RowsOf(structures.map_structure(as_rows, elems))
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        signature = structures.map_structure(
            lambda x: TensorSpec(None, x.dtype) if isinstance(x, Tensor) else x._type_spec._unbatch(),
            rows.structure,
        )
    specs = [
        batchable_spec(s) if isinstance(s, TypeSpec) else TensorSpec(None, s)
        for s in structures.flatten(signature)
    ]
    joins = not all(spec._is_stackable for spec in specs)
    is_plain = all(isinstance(spec, TensorSpec) for spec in specs)

    def fitted(value: Any, spec: Any) -> Any:
        if not isinstance(spec, TensorSpec):
            value = as_rows(spec.cast(value, None))
            if not spec._with_tensor_ranks_only().is_compatible_with(value):
                message = f"map_fn: `fn` returned {type_spec_from_value(value)} where {spec} was expected."
                raise ValueError(at_user_line(f"{message} Give its spec as `fn_output_signature`."))
            return value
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
        values = list(map(fitted, structures.flatten(result), specs))
        if is_plain:
            return (), values
        if fn_output_signature is None:
            # The shapes of the results need not be those of the rows.
            specs[:] = [_covering(spec, value) for spec, value in zip(specs, values)]
        if joins:
            return (), [piece for spec, value in zip(specs, values) for piece in spec._to_pieces(value)]
        return (), tensors_of(values)

    stacked = scan_loop(rows.count, step, joins=joins)[1] or _no_rows(specs, joins)
    count, remaining = rows.count if is_known(rows.count) else None, iter(stacked)
    if joins:
        leaves = [spec._from_pieces(remaining, count) for spec in specs]
    else:
        leaves = replacing([spec._batch(count) for spec in specs], stacked)
    result = structures.pack_sequence_as(signature, leaves)
    return result if back_prop else without_gradients(result)


def _accumulate(fn: Any, elems: Any, initializer: Any, reverse: bool, keep: bool) -> Any:
    """Fold over rows. Returns every accumulator, stacked, if `keep`, and otherwise the last."""
    function, rows = user_function(fn, "fn"), RowsOf(structures.map_structure(as_rows, elems))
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
    return replacing(structures.map_structure(_stacked_spec, state), stacked)


def _stacked_spec(leaf: Any) -> Any:
    return stackable_spec(leaf, "scan")._batch(None) if isinstance(leaf, CompositeTensor) else leaf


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
