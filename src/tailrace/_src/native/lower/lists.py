"""Lists. All the lists that one may flow into keep their entries in the same way.

Python holds a list of tensors that it gave without a rank, as it holds those tensors: the code has a handle.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Shape as StaticShape
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import SMALL_BYTES, Buffer, ListLayout, Merge
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.lower.control import branch
from tailrace._src.native.lower.effects import saying, unreached, zero
from tailrace._src.native.lower.state import Lowering, Shape, Value, rule, stored
from tailrace._src.primitives.array.lists import CLEAR, GET, GET_OR_ZEROS, PUT
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import REQUIRE
from tailrace._src.primitives.control.unknown_rank import DEFERRED


class ListFamily:
    """Lists that share a layout."""

    def __init__(self) -> None:
        self.parent = self
        self.inner: ListFamily | None = None  # The family of the entries, if they are lists.
        self.written: list[types.Type] = []
        # The sizes of the first entry that this pass saw written.
        self.sizes: Shape | None = None
        self.in_python = False

    def root(self) -> ListFamily:
        while self.parent is not self:
            self.parent = self.parent.parent
            self = self.parent
        return self

    def join(self, other: ListFamily) -> None:
        a, b = self.root(), other.root()
        if a is not b:
            a, b = (a, b) if len(a.written) >= len(b.written) else (b, a)
            b.parent = a
            a.written += b.written
            if a.inner and b.inner:
                a.inner.join(b.inner)
            a.inner = a.inner or b.inner

    @functools.cached_property
    def common_shape(self) -> StaticShape:
        """What all entries have in common."""
        return functools.reduce(types.join_shapes, [type_.shape for type_ in self.written] or [()])

    @property
    def shape(self) -> StaticShape:
        """The common shape, for a list that native code holds."""
        if (shape := self.common_shape) is None:
            raise UnsupportedError("a list holds tensors whose ranks differ or are not known")
        return shape

    @functools.cached_property
    def layout(self) -> ListLayout:
        shape: Any = self.shape
        if self.inner is None and None not in shape:
            size = math.prod(shape) * max((type_.dtype.size for type_ in self.written), default=0)
            if size <= SMALL_BYTES:
                return ListLayout(size, ())
        return ListLayout(None, tuple(axis for axis, n in enumerate(shape) if n is None))


class Families:
    """The family of each list in a graph."""

    def __init__(self, graph: Graph, has_unranked: bool) -> None:
        self._families: dict[int, ListFamily] = {}
        for node in graph.walk():
            primitive = node.primitive
            if primitive in (COND, WHILE):
                for inner in node.graphs:
                    self._link(node.operands[-len(inner.parameters) :], inner.parameters)
                    self._link(node.outputs, inner.results)
                if primitive is WHILE:
                    self._link(node.outputs, node.operands)
            elif primitive in (PUT, CLEAR, REQUIRE):
                self._link(node.operands[:1], node.outputs)
            if primitive in (PUT, GET, GET_OR_ZEROS):
                item = node.operands[1] if primitive is PUT else node.outputs[0]
                family = self.of(node.operands[0])
                if item.dtype is dtypes.variant:
                    family.inner = family.inner or ListFamily()
                    family.inner.join(self.of(item))
                if primitive is PUT:
                    self.of(node.operands[0]).written.append(item._type)
        self.has_python_lists = False
        if has_unranked:
            self._leave_to_python(graph)

    def _leave_to_python(self, graph: Graph) -> None:
        """Mark the lists whose entries have no one rank, and those that only Python can take or give."""
        used = [*graph.parameters, *graph.results]
        for node in graph.walk():
            if node.primitive is DEFERRED or (node.primitive is GET and node.outputs[0]._type.shape is None):
                used += [*node.operands, *node.outputs]
        found = {self.of(x) for x in used if x.dtype is dtypes.variant}
        families = {family.root() for family in self._families.values()}
        found |= {family for family in families if family.common_shape is None}
        # A list and the lists in it are held by the same side.
        nested = [{family, family.inner.root()} for family in families if family.inner]
        while more := [pair for pair in nested if len(pair - found) == 1 and pair & found]:
            found.update(*more)
        for family in found:
            family.in_python = self.has_python_lists = True

    def in_python(self, x: Tensor) -> bool:
        """Whether a value is a list that Python holds."""
        return x.dtype is dtypes.variant and self.has_python_lists and self.of(x).in_python

    def of(self, items: Tensor) -> ListFamily:
        return self._families.setdefault(id(items), ListFamily()).root()

    def _link(self, these: Sequence[Tensor], those: Sequence[Tensor]) -> None:
        for a, b in zip(these, those):
            if a.dtype is dtypes.variant:
                self.of(a).join(self.of(b))

    def start_pass(self) -> None:
        for family in self._families.values():
            family.root().sizes = None


def _family(lo: Lowering) -> ListFamily:
    return lo.entries.of(lo.node.operands[0])  # type: ignore[no-any-return]


def _query(lo: Lowering, items: Value, index: Index | None) -> Index:
    symbol = lo.symbol()
    lo.add(plan.ListQuery(symbol, lo.realize(items).buffer, index, _family(lo).layout))
    return ex.as_index(symbol)


def _has(lo: Lowering, items: Value, index: Index) -> Expr:
    return ex.same(_query(lo, items, index), 1)


@rule("list_new")
def _new(lo: Lowering, length: Shape, type_: Any) -> Value | None:
    if lo.entries.in_python(lo.node.outputs[0]):
        return None
    lo.expect([ex.nonnegative(length[0])])
    items = Buffer(dtypes.variant, ())
    lo.add(plan.ListNew(items, length[0], lo.entries.of(lo.node.outputs[0]).layout))
    return stored(items)


@rule("list_length")
def _length(lo: Lowering, items: Value) -> Value:
    length = _query(lo, items, None)
    return Value(dtypes.int64, (), ex.as_expr(length), known=length)


@rule("list_has")
def _list_has(lo: Lowering, items: Value, index: Shape) -> Value:
    return Value(dtypes.bool_, (), _has(lo, items, index[0]))


def _write(lo: Lowering, items: Value, index: Index, value: Value | None) -> Value:
    dense, target = None if value is None else lo.realize(value), Buffer(dtypes.variant, ())
    lo.add(plan.ListPut(target, lo.realize(items).buffer, index, dense, _family(lo).layout))
    return stored(target)


@rule("list_clear")
def _clear(lo: Lowering, items: Value, index: Shape) -> Value:
    is_there = _has(lo, items, index[0])
    return branch(lo, is_there, lambda: [_write(lo, items, index[0], None)], lambda: [items])[0]


@rule("list_put")
def _put(lo: Lowering, items: Value, value: Value, index: Shape, grow: bool, fresh: bool) -> Value:
    family, (i,) = _family(lo), index
    # A loop's own counter needs no check. A huge index fails as an allocation, and so does a negative one.
    if not (grow and fresh):
        check_index(lo, i, _query(lo, items, None), grow)
    if not lo.node.outputs:
        return items  # Only its guards are due.
    note_sizes(lo, family, value)
    return _write(lo, items, i, value)


def check_index(lo: Lowering, i: Index, length: Index, grow: bool) -> None:
    conditions = [ex.nonnegative(i)] if grow else [ex.nonnegative(i), ex.nonnegative(length - 1 - i)]
    lo.guard(conditions, saying("Tried to write to index {} of a list of size {}"), [i, length])


def note_sizes(lo: Lowering, family: ListFamily, value: Value) -> None:
    """Find out which sizes of a family's entries vary, as one more is written."""
    family.sizes = value.shape if family.sizes is None else family.sizes
    for axis in family.layout.axes:
        size = value.shape[axis]
        local = any(type(x) is Expr and x.op == "symbol" and x not in lo.stable for x in ex.walk([size]))
        if local or size != family.sizes[axis]:
            lo.found_varying((family, axis))


def _fetch(lo: Lowering, items: Value, index: Index) -> Value:
    family, output = _family(lo), lo.node.outputs[0]
    shape: list[Any] = list(family.shape or ())
    if not family.written or len(shape) != len(output._type.shape or shape):
        lo.guard([ex.truth(False)], saying("A list has an element of another rank than is needed"))
        return unreached(lo, output)
    if output._type.shape is None:
        raise UnsupportedError("a list holds tensors whose rank is not known")
    for axis in family.layout.axes:
        if family.sizes is not None and (family, axis) not in lo.varying:
            shape[axis] = family.sizes[axis]
    landing: Merge = lo.landing(output.dtype, shape)
    lo.add(plan.ListGet(landing, lo.realize(items).buffer, index, family.layout))
    return stored(landing.buffer)


def _of_shape(lo: Lowering, x: Value, shape: Sequence[Index | None]) -> Value:
    wanted = tuple(m if n is None else n for m, n in zip(x.shape, shape))
    rank = len(wanted)
    lo.guard(
        list(map(ex.same, x.shape, wanted)),
        lambda *n: errors.invalid(f"A list has an element of shape {n[:rank]} where {n[rank:]} is needed"),
        [*x.shape, *wanted],
    )
    return x if x.shape == wanted else stored(lo.realize(x).buffer, wanted)


@rule("list_get")
def _get(lo: Lowering, items: Value, index: Shape) -> Value:
    message = "Tried to read index {} of a list of size {}, which is not set"
    lo.guard([_has(lo, items, index[0])], saying(message), [index[0], _query(lo, items, None)])
    return _of_shape(lo, _fetch(lo, items, index[0]), lo.node.outputs[0]._type.shape or ())


@rule("list_get_or_zeros")
def _get_or_zeros(lo: Lowering, items: Value, index: Shape, shape: Shape, dtype: dtypes.DType) -> Value:
    lo.expect([ex.nonnegative(n) for n in shape])
    lo.expect_to_fit(shape, dtype)

    def missing() -> list[Value]:
        if dtype is dtypes.variant:
            return [unreached(lo, lo.node.outputs[0])]
        return [Value(dtype, shape, zero(dtype))]

    if not _family(lo).written:
        return missing()[0]
    is_there = _has(lo, items, index[0])
    return branch(lo, is_there, lambda: [_of_shape(lo, _fetch(lo, items, index[0]), shape)], missing)[0]
