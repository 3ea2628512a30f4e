"""`vectorized_map`, and the Jacobians that are built the same way."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from tailrace._src.api.control.control_flow import replacing, tensors_of
from tailrace._src.api.control.rows import as_rows, stackable_spec
from tailrace._src.autodiff.origins import whole_gradients
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core import dtypes
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.graph import Closure
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType, is_differentiable
from tailrace._src.function.program import Program
from tailrace._src.function.taped import call_with_tapes, note_inlined
from tailrace._src.passes.prune import prune
from tailrace._src.passes.vectorize import has_ordered_effects, vectorize
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import WHILE
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.presence import Flag, gate, presence
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import SIZE, Size, as_size, broadcast_sizes, dim, dims, is_known, product
from tailrace._src.values import structures


def _run_batched(closure: Closure, elements: Sequence[Tensor], size: Size, in_order: bool) -> list[Tensor]:
    """Run a closure for every example. Its own parameters stand for one row of each element."""
    flags = [True] * len(elements) + [False] * len(closure.captured)
    batched = vectorize(prune(closure.graph), [*elements, *closure.captured], flags, size, in_order)
    # Straight-line code is a few large NumPy calls, which cost less than compiling it would.
    if context.builder is None and any(node.primitive is WHILE for node in batched.graph.walk()):
        return call_with_tapes(Program(batched, "vectorized_map"), [])
    return replay(prune(batched.graph), batched.captured)


def _length(x: Tensor) -> Size:
    if x._type.shape == ():
        raise ValueError("`vectorized_map` needs elements of rank 1 or more, but got a scalar.")
    return dim(x, 0) if x._type.shape is not None else ix.row_count(x)


@op
def _stretch(x: Tensor, size: Size) -> Tensor:
    if is_known(size) and is_known(dim(x, 0)) and dim(x, 0) not in (1, size):
        problem = ShapeError(f"the elements have different first dimensions: {size} and {dim(x, 0)}")
        raise rejection(problem, "vectorized_map")
    return ix.broadcast(x, [size, *dims(x)[1:]])


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """Apply `fn` to each row of `elems` and stack the results, using operations on the whole batch.

    `elems` may be a structure, whose first dimensions broadcast. If `fn` writes variables, draws random
    numbers or prints, the rows are taken in order by a compiled loop.
    """
    elems = structures.map_structure(as_rows, elems)
    elements = tensors_of(elems)
    if not elements:
        raise ValueError("`vectorized_map` needs at least one tensor in `elems`.")
    (size,) = broadcast_sizes(*([_length(x)] for x in elements))
    if len(elements) > 1:
        elements = [_stretch(x, size) for x in elements]
    row_specs = structures.map_structure(lambda x: stackable_spec(x, "vectorized_map")._unbatch(), elems)
    result: Any = None

    def one_example(*rows: Tensor) -> list[Tensor]:
        nonlocal result
        result = maybe_converted(fn)(replacing(row_specs, rows))
        result = structures.map_structure(lambda y: None if y is None else as_rows(y), result)
        return tensors_of(result)

    row_types = [TensorType(x.dtype, x._type.shape and x._type.shape[1:]) for x in elements]
    closure = trace(one_example, row_types, "loop")
    count = size if is_known(size) else None
    specs = structures.map_structure(
        lambda y: None if y is None else stackable_spec(y, "vectorized_map")._batch(count), result
    )
    return replacing(specs, _run_batched(closure, elements, size, has_ordered_effects(closure.graph)))


@op(result=())
def _count(y: Tensor, shared: int) -> Tensor:
    return convert(product(dims(y)[shared:]), dtypes.int64)


@op
def _unit(y: Tensor, index: Tensor, shared: int) -> Tensor:
    """Return a gradient for `y` that picks one element, from each example if an axis is `shared`."""
    shape = dims(y)[shared:]
    return ix.broadcast(ew.cast(ix.reshape(ix.iota(product(shape)) == index, shape), y.dtype), dims(y))


@op
def _arrange(rows: Tensor, y: Tensor, shared: int) -> Tensor:
    """Turn one gradient for each picked element into the shape of `y` followed by that of the source."""
    if shared:
        message = "batch_jacobian: the target and source have different first dimensions: {} and {}"
        rows = ix.move_axis(require(rows, dim(y, 0) == dim(rows, 1), message, dim(y, 0), dim(rows, 1)), 0, 1)
    return ix.reshape(rows, [*dims(y), *dims(rows)[1 + shared :]])


@op
def _zero_rows(zero: Tensor, count: Size) -> Tensor:
    return ix.broadcast(zero, [count, *dims(zero)])


def jacobians(
    records: Sequence[Record],
    y: Tensor,
    sources: Sequence[Tensor],
    followed: Container[int] | None = None,
    *,
    zeros: bool = False,
    per_example: bool = False,
    in_order: bool = False,
) -> list[Tensor | None]:
    """Return the derivative of each element of `y` by each source whose id is in `followed`, if given.

    With `per_example`, both have a batch as their first axis, and the examples are independent.
    """
    shared = 1 if per_example else 0
    count = as_size(_count(y, shared)) if y._type.shape is None else product(dims(y)[shared:])
    connected: list[Tensor] = []
    # The sources that have a gradient on some paths only.
    optional: list[tuple[Tensor, Flag]] = []

    def row(index: Tensor) -> list[Tensor]:
        sums = whole_gradients(records, [y], [_unit(y, index, shared)], sources, followed)
        connected[:] = [x for x in sources if x in sums]
        gs = [g for x in connected if (g := sums.get(x)) is not None]
        if not zeros:
            optional[:] = [(x, flag) for x, g in zip(connected, gs) if (flag := presence(g)) is not True]
        return [*gs, *(convert(flag) for _, flag in optional)]

    rows = _rows(row, count, in_order) if is_differentiable(y._type) else []
    if not in_order:
        note_inlined(records)
    found = dict(zip(map(id, connected), rows))
    flags = {id(x): reduce(each, [0], "maximum") for (x, _), each in zip(optional, rows[len(connected) :])}
    if zeros:
        found |= {id(x): _zero_rows(lists.zeros_like(x), count) for x in sources if id(x) not in found}
    arranged = {key: _arrange(stacked, y, shared) for key, stacked in found.items()}
    return [gate(arranged.get(id(x)), flags.get(id(x), True), zeroed=True) for x in sources]


def _rows(row: Callable[[Tensor], list[Tensor]], count: Size, in_order: bool) -> list[Tensor]:
    """Stack what `row` gives for each index."""
    can_loop = context.builder is None and count > 0
    closure = None
    if not (can_loop and in_order):
        try:
            closure = trace(row, [SIZE])
        except Exception:
            # An eager custom gradient may need real values. A true error comes back in the loop below.
            if not can_loop:
                raise
    if closure:
        return _run_batched(closure, [ix.iota(count)], count, in_order)
    each = [row(convert(i, dtypes.int64)) for i in range(count)]
    return [ix.stack(column) for column in zip(*each)]


EXPORTS = {"vectorized_map": "vectorized_map"}
