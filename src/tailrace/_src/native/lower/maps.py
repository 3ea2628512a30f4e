"""Lowers a loop: to a `ParallelFor` if it is a map, and else as `control.py` does."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.match import made_by
from tailrace._src.core.types import CellType
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.arithmetic import cast, operate
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.maps import NextRow, ParallelFor, Reserve, ReserveList, SetRow
from tailrace._src.native.ir.plan import Branch, Buffer
from tailrace._src.native.lower.control import lower_loop, prepare_captures
from tailrace._src.native.lower.effects import snapshot
from tailrace._src.native.lower.forks import runs_anywhere
from tailrace._src.native.lower.invariants import outer_body
from tailrace._src.native.lower.layouts import restored
from tailrace._src.native.lower.lists import check_index, note_sizes
from tailrace._src.native.lower.nodes import lower_nodes
from tailrace._src.native.lower.state import Lowering, Value, element, index_of, own_copies, rule, stored
from tailrace._src.native.python.callbacks import PythonSite
from tailrace._src.passes.map_loops import Counting, Fill, MapLoop, as_map, elements_computed
from tailrace._src.primitives.array.lists import NEW, PUT
from tailrace._src.primitives.control.effects import CHECK
from tailrace._src.primitives.math import elementwise as ew

# Starting a map takes about 60 ns, in which a plain loop computes this many elements.
_LEAST_ELEMENTS = 512


@rule("while")
def _while(lo: Lowering, *operands: Value, body: Graph, is_resumed: bool = False) -> list[Value]:
    results = None if is_resumed else _lower_map(lo, operands)
    return results or lower_loop(lo, operands, body, is_resumed)


def _lower_map(lo: Lowering, operands: Sequence[Value]) -> list[Value] | None:
    """Lower the current loop and return its results, unless it is no map."""
    node, body = lo.node, lo.node.attrs["body"]
    loop = as_map(body)
    if loop is None or lo.cleanups or lo.entries.has_python_lists or (node, "in order") in lo.varying:
        return None
    if not runs_anywhere(node) or not _counts_rows(loop, operands):
        return None
    count = _row_count(lo, loop.counting, operands)
    if not all(_is_fresh(node, loop, operands, i, count) for i in loop.fills) or _is_slight(body, count):
        return None
    return _add_step(lo, *_after_reads(lo, loop, operands), count)


def _counts_rows(loop: MapLoop, operands: Sequence[Value]) -> bool:
    """Whether every counter goes up by 1 from a number, which is 0 for those that say which row to fill."""
    for counter, step in loop.counting.counters.items():
        start = operands[counter].expr
        if not ex.is_constant(operands[step].expr, 1) or start.op != "constant":
            return False
        if not 0 <= start.number < start.dtype.max:
            return False
    return all(operands[fill.counter].expr.number == 0 for fill in loop.fills.values())


def _starts_with_its_test(node: Node, counting: Counting) -> bool:
    """Whether a loop's first condition is the test that its body makes too."""
    test = made_by(node.operands[0], ew.less)
    compared = [node.operands[counting.leader], node.operands[counting.limit]]
    return test is not None and all(x._outer is y._outer for x, y in zip(test.operands, compared))


def _row_count(lo: Lowering, counting: Counting, operands: Sequence[Value]) -> Index:
    start, end = index_of(operands[counting.leader].expr), lo.size(operands[counting.limit])
    begins, test = operands[0], ex.nonnegative(end - start - 1)
    if test in (begins.known, begins.expr) or _starts_with_its_test(lo.node, counting):
        return end - start if ex.nonnegative(end - start) in lo.facts else ex.larger(end, start) - start
    count = ex.choose(begins.expr, ex.larger(end, start + 1) - start, 0)
    return lo.define(ex.as_expr(count), nonnegative=True)


def _is_fresh(node: Node, loop: MapLoop, operands: Sequence[Value], i: int, count: Index) -> bool:
    """Whether nothing of a carry's first value is left as it is."""
    if loop.fills[i].node.primitive is PUT:
        return made_by(node.operands[i], NEW) is not None
    return operands[i].shape[loop.fills[i].axis] == count


def _is_slight(body: Graph, count: Index) -> bool:
    return type(count) is int and (count < 2 or count * elements_computed(body) < _LEAST_ELEMENTS)


def _after_reads(lo: Lowering, loop: MapLoop, operands: Sequence[Value]) -> tuple[MapLoop, list[Value]]:
    """Read the variables once for all rows, and compute what follows from them alone."""
    node, outer = lo.node, outer_body(lo.node)
    values = [
        snapshot(lo, x) if type(tensor._type) is CellType else x for tensor, x in zip(node.operands, operands)
    ]
    if outer is node.attrs["body"]:
        return loop, values
    *ahead, inner = outer.nodes
    values = lower_nodes(lo, Graph(outer.parameters, ahead, inner.operands), values)
    lo.node, rest = node, as_map(inner.attrs["body"])
    assert rest is not None
    return rest, values


def _counter(start: Value, steps: Index) -> Value:
    value = index_of(start.expr) + steps
    return Value(start.dtype, (), cast(ex.as_expr(value), start.dtype), known=value)


def _reserve_tensor(lo: Lowering, canvas: Value, fill: Fill) -> tuple[Buffer, Value]:
    """Return a buffer whose first axis is the one that is filled, and its view in the canvas's shape."""
    order = sorted(range(len(canvas.shape)), key=lambda axis: axis != fill.axis)
    lo.add(Reserve(target := Buffer(canvas.dtype, [canvas.shape[axis] for axis in order])))
    return target, restored(stored(target), order) if fill.axis else stored(target)


def _reserve_list(lo: Lowering, empty: Value, fill: Fill, count: Index) -> ReserveList:
    layout, symbol = lo.entries.of(fill.node.operands[0]).layout, lo.symbol()
    lo.add(plan.ListQuery(symbol, lo.realize(empty).buffer, None, layout))
    length = ex.larger(ex.as_index(symbol), count) if fill.node.attrs["grow"] else ex.as_index(symbol)
    lo.add(step := ReserveList(Buffer(dtypes.variant, ()), length, ex.smaller(length, count), layout))
    return step


def _set_entry(lo: Lowering, items: ReserveList, x: Value, row: Index, fill: Fill) -> None:
    if not fill.node.attrs["grow"]:
        check_index(lo, row, items.length, grow=False)
    note_sizes(lo, lo.entries.of(fill.node.operands[0]), x)
    lo.add(SetRow(items.target, lo.realize(x), items.layout))


def _add_step(lo: Lowering, loop: MapLoop, operands: list[Value], count: Index) -> list[Value]:
    node, first_site, was_in = lo.node, len(lo.sites), (lo.is_forked, lo.is_mapped)
    results, tensors, lists = dict[int, Value](), dict[int, Buffer](), dict[int, ReserveList]()
    for i, fill in loop.fills.items():
        if fill.node.primitive is PUT:
            lists[i] = _reserve_list(lo, operands[i], fill, count)
            results[i] = stored(lists[i].target)
        else:
            tensors[i], results[i] = _reserve_tensor(lo, operands[i], fill)
    first_capture = 1 + len(loop.counting.counters) + len(loop.fills)
    prepare_captures(lo, loop.rows, operands[first_capture:])
    lo.is_forked = lo.is_mapped = True
    with lo.inner() as block:
        lo.add(NextRow(symbol := lo.symbol()))
        row = ex.as_index(symbol)
        lo.facts[ex.nonnegative(count - 1 - row)] = None
        given = own_copies(operands)
        given[0] = Value(dtypes.bool_, (), ex.truth(True))
        for i in loop.counting.counters:
            given[i] = _counter(operands[i], row)
        for (i, fill), x in zip(loop.fills.items(), own_copies(lower_nodes(lo, loop.rows, given))):
            lo.node = fill.node
            if i in lists:
                _set_entry(lo, lists[i], x, row, fill)
            else:
                lo.add(SetRow(tensors[i], lo.realize(_painted(operands[i], x, row, fill))))
    lo.is_forked, lo.is_mapped = was_in
    # A rule may have left its node to Python or to a C library, which only the calling thread can use.
    asks_host = any(type(x) is PythonSite and x.node.primitive is not CHECK for x in lo.sites[first_site:])
    if asks_host or any(isinstance(step, plan.Extern) for step in block.walk()):
        lo.found_varying((node, "in order"))
    lo.add(ParallelFor([Branch(block, [])], None, count))
    results |= {i: _counter(operands[i], count) for i in loop.counting.counters}
    return [Value(dtypes.bool_, (), ex.truth(False)), *(results[i] for i in sorted(results))]


def _painted(canvas: Value, update: Value, row: Index, fill: Fill) -> Value:
    """Return what a row of a carry holds after its update."""
    place = ex.own_indices(update.shape)
    place[fill.axis] = row
    under = element(canvas, place, update.shape)
    if not fill.node.attrs["add"] or (under.op == "constant" and repr(under.number) == "-0.0"):
        return update
    return Value(update.dtype, update.shape, operate("add", under, update.expr))
