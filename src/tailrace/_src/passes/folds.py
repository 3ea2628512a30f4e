"""Splits a counted loop that only accumulates, as `total += f(i)` does, into a map and a fold.

Native code runs the map on all threads and in vector lanes. Floats are still folded one by one and in order,
so the result is the loop's own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes, types
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.passes.map_loops import Counting, as_counting
from tailrace._src.passes.options import enabled
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import GATHER
from tailrace._src.primitives.control.control_flow import COND, WHILE, loop, repeat
from tailrace._src.primitives.control.effects import PRINT
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import identity_of, reduce
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import Size, as_size, dims

# The terms of one block of iterations have this many elements, which stay in the cache.
_BLOCK_ELEMENTS, _MOST_TERM_ELEMENTS = 1 << 15, 64
# An iteration must take this many instructions to gain, and the whole loop the second number.
_LEAST_WORK, _LEAST_IN_ALL = 6, 2048
# It must also pay for each element of its terms, which is stored, and loaded again to be folded.
_FLOAT_TERM_WORK, _INTEGER_TERM_WORK = 4, 2
# A plain loop has vectors too, of about so many elements. A division or a function counts as several.
_VECTOR_ELEMENTS, _COSTLY_WORK = 8, 5
_CHEAP = {ew.add, ew.subtract, ew.multiply, ew.maximum, ew.minimum, ew.negative, ew.SELECT, ew.CAST}
# Terms are folded even if a branch has skipped them. Up to this many elements, that costs as much as a jump.
_FEW_TERMS = 2
_COMBINES: dict[Primitive, str] = {
    ew.add: "add",
    ew.subtract: "add",
    ew.multiply: "multiply",
    ew.maximum: "maximum",
    ew.minimum: "minimum",
}
_LOGICAL: dict[Primitive, str] = {ew.bitwise_or: "maximum", ew.bitwise_and: "minimum"}


class _NoFold(Exception):
    """Something uses a total that is not an update of it."""


class _Total(NamedTuple):
    """A carry, combined with at most this many terms that do not depend on it."""

    combine: str | None
    terms: float


def as_map_and_fold(*operands: Tensor, body: Graph) -> list[Tensor] | None:
    """Restate an outermost loop, or return None. Inner loops stay whole, so that they can run in lanes."""
    if context.builder is None or context.builder.parent is not None or not enabled("loop_optimization"):
        return None
    counting = as_counting(body)
    if counting is None or not counting.others or any(node.primitive is PRINT for node in body.walk()):
        return None
    start, step = (static_value(operands[i]) for i in (counting.leader, counting.counters[counting.leader]))
    if start is None or not 0 <= start < operands[counting.leader].dtype.max or step != 1:
        return None
    body = prune(body)
    try:
        combines = {i: _combine_of(body, i) for i in counting.others}
    except _NoFold:
        return None
    limit = static_value(operands[counting.limit])
    count = math.inf if limit is None else int(limit) - int(start)
    totals = [body.parameters[i] for i in combines]
    terms = int(sum(map(_elements, totals)))
    work = _work(body, max if terms <= _FEW_TERMS else min)
    if count < 2 or count * work < _LEAST_IN_ALL or work - sum(map(_term_work, totals)) < _LEAST_WORK:
        return None
    return _in_blocks(operands, body, counting, combines, int(start), _BLOCK_ELEMENTS // terms)


def _elements(x: Tensor) -> float:
    return math.prod(n or math.inf for n in x._type.shape or ())


def _term_work(total: Tensor) -> float:
    return _elements(total) * (_FLOAT_TERM_WORK if total.dtype.is_floating else _INTEGER_TERM_WORK)


def _work(graph: Graph, choose_arm: Callable[[Iterable[float]], float]) -> float:
    """Guess the instructions that a plain loop takes for a graph. A loop or an unknown size has no bound."""
    work = 0.0
    for node in graph.nodes:
        primitive = node.primitive
        if primitive.kind is Kind.LOOP:
            return math.inf
        if primitive.kind is Kind.BRANCH:
            work += 1 + choose_arm(_work(arm, choose_arm) for arm in node.graphs)
        elif primitive.kind is Kind.ELEMENTWISE:
            (y,) = node.outputs
            is_function = y.dtype.kind in "fc" and primitive not in _CHEAP
            is_costly = is_function or primitive in (ew.floordiv, ew.floormod)
            work += max(1, _elements(y) / _VECTOR_ELEMENTS) * (_COSTLY_WORK if is_costly else 1)
        elif primitive.kind not in (Kind.CONSTANT, Kind.VIEW):
            # A lookup touches only what it gives, and a reduction or a product all that it takes.
            touched = node.outputs if primitive is GATHER else (*node.operands, *node.outputs)
            work += max([1, *(_elements(x) / _VECTOR_ELEMENTS for x in touched)])
    return work


def _combine_of(body: Graph, position: int) -> str:
    """Return the one way in which a carry takes in its terms."""
    carry = body.parameters[position]
    shape: Any = carry._type.shape
    if carry.dtype.kind not in "biuf" or not types.is_static(shape):
        raise _NoFold
    results = _follow(body, {position: _Total(None, 0)})
    if list(results) != [position] or not 0 < math.prod(shape) <= _MOST_TERM_ELEMENTS:
        raise _NoFold
    combine, terms = results[position]
    # Two terms of floats would be rounded together before they met the total.
    if combine is None or (carry.dtype.is_floating and terms > 1):
        raise _NoFold
    return combine


def _follow(graph: Graph, parameters: dict[int, _Total]) -> dict[int, _Total]:
    """Given the parameters that are totals, by position, return the results that are."""
    totals = {id(graph.parameters[i]): total for i, total in parameters.items()}
    for node in graph.nodes:
        if given := {i: totals[id(x)] for i, x in enumerate(node.operands) if id(x) in totals}:
            totals.update((id(node.outputs[i]), total) for i, total in _updated(node, given).items())
    return {i: totals[id(y)] for i, y in enumerate(graph.results) if id(y) in totals}


def _updated(node: Node, given: dict[int, _Total]) -> dict[int, _Total]:
    primitive = node.primitive
    if primitive is COND and 0 not in given:
        first, second = (_follow(graph, {i - 1: x for i, x in given.items()}) for graph in node.graphs)
        if first.keys() == second.keys():
            return {i: _either(first[i], second[i]) for i in first}
    elif primitive is WHILE and 0 not in given:
        after = _follow(node.attrs["body"], given)
        if after.keys() == given.keys():
            return {i: _either(_Total(None, math.inf), *after.values()) for i in after}
    elif len(node.outputs) == 1 and all(node.operands[i]._type == node.outputs[0]._type for i in given):
        dtype, ((position, total), *others) = node.outputs[0].dtype, given.items()
        if primitive is ew.SELECT and list(given) == [1, 2]:
            return {0: _either(*given.values())}
        combine = (_LOGICAL if dtype.is_bool else _COMBINES).get(primitive)
        # The order of the operands decides between two zeros.
        is_ordered = primitive is ew.subtract or (dtype.is_floating and primitive in (ew.maximum, ew.minimum))
        if combine and not others and (position == 0 or not is_ordered):
            return {0: _either(total, _Total(combine, total.terms + 1))}
    raise _NoFold


def _either(*totals: _Total) -> _Total:
    combines = {total.combine for total in totals} - {None}
    if len(combines) > 1:
        raise _NoFold
    return _Total(next(iter(combines), None), max(total.terms for total in totals))


def _identity(like: Tensor, combine: str) -> Tensor:
    # Adding +0 would turn -0 into +0.
    if combine == "add" and like.dtype.is_floating:
        return lists.canvas(dims(like), like.dtype)
    return ix.broadcast(constant(identity_of(combine, like.dtype), like.dtype), dims(like))


def _combined(total: Tensor, term: Tensor, combine: str) -> Tensor:
    functions = _LOGICAL if total.dtype.is_bool else _COMBINES
    function: Any = next(primitive for primitive, name in functions.items() if name == combine)
    return function(total, term)  # type: ignore[no-any-return]


def _in_blocks(
    operands: Sequence[Tensor],
    body: Graph,
    counting: Counting,
    combines: dict[int, str],
    start: int,
    most: Size,
) -> list[Tensor]:
    """Run a loop whose leading counter has this start, at most so many iterations at a time."""
    limit = ew.cast(operands[counting.limit], dtypes.int64)
    count = ew.select(operands[0], ew.maximum(limit, start + 1) - start, 0)
    in_order = [i for i in combines if operands[i].dtype.is_floating]

    def carries_after(steps: Tensor, totals: dict[int, Tensor], goes_on: bool) -> list[Tensor]:
        carries = {0: convert(goes_on), **totals}
        for i, step in counting.counters.items():
            carries[i] = operands[i] + ew.cast(steps, operands[i].dtype) * operands[step]
        return [carries[i] for i in range(len(carries))]

    def block(_: Tensor, first: Tensor, *so_far: Tensor) -> list[Tensor]:
        size, totals = as_size(ew.minimum(count - first, most)), dict(zip(combines, so_far))

        def row(i: Size, _: Sequence[Tensor]) -> tuple[tuple[()], list[Tensor]]:
            empty = {k: _identity(operands[k], combine) for k, combine in combines.items()}
            results = replay(body, [*carries_after(first + i, empty, True), *operands[len(body.results) :]])
            return (), [results[k] for k in combines]

        def fold(i: Size, *floats: Tensor) -> list[Tensor]:
            return [_combined(x, ix.take(terms[k], i), combines[k]) for k, x in zip(in_order, floats)]

        terms = dict(zip(combines, scan_loop(size, row)[1]))
        for k in combines.keys() - in_order:
            totals[k] = _combined(totals[k], reduce(terms[k], [0], combines[k]), combines[k])
        if in_order:
            totals.update(zip(in_order, repeat(size, fold, [totals[k] for k in in_order])))
        return [first + size < count, first + size, *totals.values()]

    final = loop(block, [operands[0], convert(0, dtypes.int64), *(operands[i] for i in combines)])
    return carries_after(count, dict(zip(combines, final[2:])), False)
