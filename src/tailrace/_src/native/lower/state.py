"""Values during lowering, and the steps that every rule needs.

A value stays an expression for as long as it can, so whatever uses it computes it in place. That is how
producers fuse into consumers. `realize` gives it a buffer.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Node
from tailrace._src.core.types import TensorType, Type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Merge, Nest, Step, Store
from tailrace._src.native.ir.routines import ThreadCount
from tailrace._src.native.python import callbacks
from tailrace._src.native.python.handles import Handles

Shape: TypeAlias = tuple[Index, ...]
Rule: TypeAlias = Callable[..., Any]
RULES: dict[str, Rule] = {}

# A tensor of more bytes than this counts as impossible to allocate, even if it would never be stored.
MOST_BYTES = 2**40
# The same for an empty tensor, with its zeros taken as ones.
MOST_SPAN = 2**56
# Arithmetic of at most this cost is cheaper to repeat than to store.
FREE_COST = 3


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register `function(lowering, *operands, **attrs)` for primitives. Size attributes are indices."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """A tensor as an expression over one loop for each axis, or a list or a cell in its buffer."""

    dtype: DType
    shape: Shape
    expr: Expr
    buffer: Buffer | None = None
    # For a scalar that follows from sizes alone: an index, or a condition on indices.
    known: Any = None
    # Only Python holds it, as its rank, or that of its entries, is not known. Here it is a scalar handle.
    is_opaque: bool = False
    # Its one use may round it together with a sum.
    is_lone_product: bool = False
    # The least and the greatest element, once some check has needed them.
    bounds: tuple[Expr, Expr] | None = None
    # What a pad made it from, so that a window need not read a padded copy.
    padding: Padding | None = None
    # Given a start and a shape, it may compute only that part, for less than the whole costs.
    part: Callable[[Shape, Shape], Value | None] | None = None


class Padding(NamedTuple):
    """A value with some cells of `fill` before and after each axis."""

    inner: Value
    low: Shape
    high: Shape
    fill: Expr

    @property
    def shape(self) -> Shape:
        return tuple(before + n + after for before, n, after in zip(self.low, self.inner.shape, self.high))


def stored(buffer: Buffer, shape: Sequence[Index] | None = None) -> Value:
    """Return the value that fills a buffer, or its start."""
    shape = buffer.shape if shape is None else tuple(shape)
    if buffer.is_list:
        return Value(buffer.dtype, (), ex.truth(False), buffer)
    return Value(buffer.dtype, shape, ex.load(buffer, ex.flat(shape)), buffer)


def own_copies(values: Sequence[Value]) -> list[Value]:
    """Copy values for an inner block: a buffer or symbol that they get there is gone after it."""
    return [dataclasses.replace(x, is_lone_product=False, padding=None, part=None) for x in values]


def element(x: Value, indices: Sequence[Index], extents: Shape = (), guard: Expr | None = None) -> Expr:
    """Return the element of `x` at indices that depend on other loops, which have these extents."""
    is_same = guard is None and extents == x.shape and list(indices) == ex.own_indices(x.shape)
    if is_same or not x.expr.loops:
        return x.expr
    return ex.reindexer(indices, extents, guard)(x.expr)  # type: ignore[no-any-return]


def index_of(expr: Expr) -> Index:
    """Return an integer expression as an index."""
    if expr.op == "constant":
        return (int(expr.number) + 2**63) % 2**64 - 2**63
    if expr.op == "cast" and expr.dtype is dtypes.int32 and expr.args[0].op == "loop":
        return ex.as_index(expr.args[0])
    return ex.as_index(cast(expr, dtypes.int64))


class Lowering:
    """The plan so far."""

    def __init__(self, varying: set[Any]) -> None:
        self.block = Block()
        self.sites: list[callbacks.Site] = []
        self.handles = Handles()
        # Sizes in loops and lists are taken to stay the same, until a pass finds that one does not.
        self.varying, self.must_repeat = varying, False
        # What holds at this point. It is forgotten at the end of the block that established it.
        self.facts: dict[Any, Any] = {}
        # The symbols that keep their value until the call ends.
        self.stable: set[Expr] = set()
        self.depth, self.is_forked, self.is_mapped = 0, False, False
        self.entries: Any = None
        # Python gives the graph values of unknown rank, so it also runs what needs to know theirs.
        self.has_unranked = False
        # The `Cleanups` that a failure here must run first.
        self.cleanups: Any = None
        self.node: Node
        self.operands: Sequence[Value] = ()
        self.attrs: dict[str, Any] = {}

    def add(self, step: Step) -> None:
        self.block.steps.append(step)

    def lowered(self, operands: Sequence[Value], outputs: Sequence[Value]) -> None:
        """Hear that the current node has these outputs. Only `explain` listens."""

    @contextlib.contextmanager
    def inner(self) -> Iterator[Block]:
        """Collect the steps of a branch or a loop body."""
        saved, count = (self.block, self.node, self.operands, self.attrs), len(self.facts)
        self.block, self.depth = Block(), self.depth + 1
        yield self.block
        while len(self.facts) > count:
            self.facts.popitem()
        (self.block, self.node, self.operands, self.attrs), self.depth = saved, self.depth - 1

    def found_varying(self, key: Any) -> None:
        self.must_repeat |= key not in self.varying
        self.varying.add(key)

    def symbol(self, nonnegative: bool = True) -> Expr:
        fresh = ex.symbol(nonnegative)
        if not self.depth:
            self.stable.add(fresh)
        return fresh

    def landing(self, dtype: DType, shape: Sequence[Index | None]) -> Merge:
        """Make a buffer for a value whose sizes, where they are None, come with it."""
        symbols = {axis: self.symbol() for axis, n in enumerate(shape) if n is None}
        sizes = [ex.as_index(symbols[axis]) if n is None else n for axis, n in enumerate(shape)]
        return Merge(Buffer(dtype, sizes), symbols)

    # Buffers.

    def nest(self, extents: Sequence[Index], stores: list[Store], **more: Any) -> None:
        nest = Nest(tuple(extents), stores, **more)
        if 0 not in nest.extents:
            units = [axis for axis, n in enumerate(extents) if n == 1]
            self.add(nest.without(units) if units else nest)

    def copy(self, x: Value) -> Buffer:
        """Compute a value into a new buffer."""
        buffer = Buffer(x.expr.dtype, x.shape)
        self.nest(x.shape, [Store(buffer, ex.flat(x.shape), x.expr)])
        return buffer

    def realize(self, x: Value, afresh: bool = False) -> Dense:
        """Have a value in a buffer from here on."""
        if x.buffer is None or afresh:
            load = x.expr
            in_order = load.op == "load" and load.guard is None and load.address == ex.flat(x.shape)
            is_whole = in_order and ex.product(load.buffer.shape) == ex.product(x.shape)
            x.buffer = load.buffer if is_whole and not afresh else self.copy(x)
            # Later uses are better off with a constant than with its copy.
            if x.expr.op != "constant":
                x.expr = ex.load(x.buffer, ex.flat(x.shape))
        assert x.buffer is not None
        return Dense(x.buffer, x.shape)

    def to_update(self, x: Value) -> Buffer:
        """Return a buffer that holds `x` and may be changed."""
        if x.buffer is None or x.expr.op == "constant":
            buffer = self.copy(x)
        else:
            buffer = Buffer(x.dtype, x.shape)
            self.add(plan.CopyOnWrite(buffer, x.buffer))
        buffer.is_mutable = True
        return buffer

    def before_reuse(self, x: Value) -> None:
        """Store a value whose elements are about to be read many times each, unless they cost nothing."""
        if x.expr.cost > (1 if x.expr.buffers else FREE_COST):
            self.realize(x)

    def size(self, x: Value) -> Index:
        """Return an integer scalar as an index that does not depend on memory."""
        if x.known is None:
            x.known = self.define(x.expr) if x.expr.op != "constant" else index_of(x.expr)
        size: Index = x.known
        return size

    def define(self, value: Expr, nonnegative: bool = False) -> Index:
        symbol = self.symbol(nonnegative)
        self.add(plan.Define(symbol, cast(value, dtypes.int64)))
        return ex.as_index(symbol)

    def thread_count(self) -> Index:
        if "threads" not in self.facts:
            self.facts["threads"] = symbol = self.symbol()
            self.add(ThreadCount(symbol))
        return ex.as_index(self.facts["threads"])

    # Failures and Python.

    def site(self, site: callbacks.Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def guard(
        self, conditions: Sequence[Expr], explain: Callable[..., Exception], facts: Sequence[Any] = ()
    ) -> None:
        """Unless all the conditions hold, raise `explain(*facts)`. Facts are indices or integer scalars."""
        ok = ex.both(*(c for c in conditions if c not in self.facts))
        if (cleanups := self.cleanups) and not ex.is_constant(ok, True):
            cleanups.lower_unless(self, ok)
            explain = functools.partial(cleanups.explained, explain)
        self.facts.update(dict.fromkeys(c for c in conditions if c.op != "constant"))
        if not ex.is_constant(ok, True):
            given = [index_of(x) if type(x) is Expr else x for x in facts]
            fixed = [x if type(x) is int else None for x in given]
            failure = callbacks.GuardSite(explain, fixed, self.node.source)
            self.add(plan.Guard(ok, self.site(failure), [ex.as_expr(x) for x in given if type(x) is not int]))

    def expect(self, conditions: Sequence[Expr]) -> None:
        """plan.Guard what the node's shape rule demands. On a failure the rule itself says what is wrong."""
        if any(not ex.is_constant(c, True) and c not in self.facts for c in conditions):
            sizes = [n for name in self.node.primitive.sizes for n in self.attrs[name]]
            facts = [*(n for x in self.operands for n in x.shape), *sizes]
            ranks = [len(x.shape) for x in self.operands]
            self.guard(conditions, callbacks.ShapeFailure(self.node, ranks), facts)

    def expect_to_fit(self, shape: Shape, dtype: DType) -> None:
        """Guard against a size that would overflow."""
        fixed = ex.fixed(ex.product(n for n in shape if type(n) is int)) * dtype.size
        unknown = tuple(n for n in shape if type(n) is not int)
        if (not fixed or len(unknown) > 1) and ("span", shape) not in self.facts:
            # The strides of an empty tensor, and sums of its sizes, must not overflow either.
            self.facts["span", shape] = None
            if unknown or ex.fixed(ex.product(n or 1 for n in shape)) * dtype.size > MOST_SPAN:
                ok = _product_fits(dtype.size, [ex.larger(n, 1) for n in shape], MOST_SPAN)
                self.guard([ok], callbacks.too_large(self.node.primitive.name), shape)
        if not fixed or (not unknown and fixed <= MOST_BYTES) or (unknown, fixed) in self.facts:
            return
        self.facts[unknown, fixed] = None
        if len(unknown) > 1:
            ok = _product_fits(fixed, unknown, MOST_BYTES)
        else:
            ok = ex.nonnegative(MOST_BYTES // fixed - ex.product(unknown))
        self.guard([ok], callbacks.too_large(self.node.primitive.name), shape)

    def call_python(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Value],
        types: Sequence[Type],
        uses_variables: bool = False,
    ) -> list[Value]:
        """Call a function from eager tensors to eager tensors of these types."""
        if self.cleanups:
            return self.cleanups.call_python(self, function, inputs, types, uses_variables)  # type: ignore[no-any-return]
        taken = [TensorType(x.dtype, None if x.is_opaque else (None,) * len(x.shape)) for x in inputs]
        site = self.site(callbacks.PythonSite(function, taken, types, self.node))
        arguments = [self.realize(x) for x in inputs]
        outputs = [
            self.landing(dtypes.string, ()) if t.shape is None else self.landing(t.dtype, t.shape)
            for t in types
        ]
        self.add(plan.Host(site, arguments, outputs, uses_variables))
        return [
            as_opaque(y.buffer, t.dtype) if t.shape is None else stored(y.buffer)
            for y, t in zip(outputs, types)
        ]


def _product_fits(first: int, sizes: Sequence[Index], limit: int) -> Expr:
    """The product is taken in floats, where it cannot wrap around."""
    total = number(first, dtypes.float64)
    for n in sizes:
        total = operate("multiply", total, cast(ex.as_expr(n), dtypes.float64))
    return operate("less_equal", total, number(limit, dtypes.float64))


def as_opaque(handle: Buffer, dtype: DType) -> Value:
    return dataclasses.replace(stored(handle), dtype=dtype, is_opaque=True)
