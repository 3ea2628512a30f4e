"""Scalar expressions over loop indices: what the body of a loop nest computes.

Expressions are interned, so equal ones are the same object. Extents and addresses are polynomials over
them, which makes equal sizes, strides and bounds easy to prove. A constant polynomial is a plain int.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType

_NOTHING: frozenset[Any] = frozenset()
_INTERNED: dict[tuple[Any, ...], Expr] = {}
_serials = itertools.count()
# Rough cycles for each vector. Whatever is not listed calls a polynomial or the C library.
_CALL_COST = 20
_COSTS = dict.fromkeys(("constant", "loop", "symbol", "index", "bitcast", "real", "imag"), 0)
_COSTS |= dict.fromkeys(("divide", "sqrt", "floordiv", "floormod"), 5)
_CHEAP = "load cast add subtract multiply fma negative absolute sign maximum minimum floor ceil rint select"
_CHEAP += " equal not_equal less less_equal bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"
_COSTS |= dict.fromkeys((*_CHEAP.split(), "make_complex", "nonnegative"), 1)
_COSTS |= dict.fromkeys(("random_gamma", "random_poisson", "random_binomial"), 300)
# These loop until a series converges.
SERIES_COST = 500
_COSTS |= dict.fromkeys("zeta polygamma gammainc gammaincc gammainc_by_shape betainc".split(), SERIES_COST)
# The loops from this one on are not a nest's. They belong to the stencil around them: see `stencils.py`.
FIRST_TAP = 128


class Expr:
    """An operation on expressions, polynomials and plain data. Three operations also name their operands."""

    __slots__ = "op dtype args serial loops buffers cost nonnegative axis number buffer address guard".split()
    axis: int  # Of a loop.
    number: Any  # Of a constant.
    # Of a load.
    buffer: Any
    address: Index
    guard: Expr | None

    def __init__(self, op: str, dtype: DType, args: tuple[Any, ...]) -> None:
        self.op, self.dtype, self.args, self.serial = op, dtype, args, next(_serials)
        self.loops = 0  # A bit for each loop that it depends on.
        self.buffers = _NOTHING
        self.cost = _COSTS.get(op, _CALL_COST)
        self.nonnegative = op == "loop"
        for arg in args:
            if type(arg) is Expr or type(arg) is Poly:
                self.loops |= arg.loops
                self.cost += arg.cost
                if arg.buffers:
                    self.buffers = self.buffers | arg.buffers if self.buffers else arg.buffers
        if op == "loop":
            self.axis = args[0]
            self.loops = 1 << self.axis
        elif op == "constant":
            self.number = args[0]
        elif op == "stencil":
            self.loops &= (1 << FIRST_TAP) - 1
            # Like a call, it has code of its own, and is too dear to repeat.
            self.cost = _CALL_COST
        elif op == "load":
            self.buffer, self.address, self.guard = args
            self.buffers |= {self.buffer}
            # Guards and sizes are worked out once for many elements.
            atoms = (atom for factors in terms_of(self.address) for atom in factors)
            self.cost = 1 + sum(atom.cost for atom in atoms if atom.loops or atom.buffers)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})"


def make(op: str, dtype: DType, *args: Any) -> Expr:
    """Return the one expression with these parts."""
    key = (op, dtype, *args)
    found = _INTERNED.get(key)
    if found is None:
        found = _INTERNED[key] = Expr(op, dtype, args)
    return found


def forget() -> None:
    """Drop the expressions of a finished compilation."""
    _INTERNED.clear()


Terms: TypeAlias = dict[tuple[Expr, ...], int]


class Poly:
    """A sum of products of int64 expressions, with integer coefficients."""

    __slots__ = ("_hash", "buffers", "cost", "loops", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))
        self.loops, self.cost, self.buffers = 0, 0, _NOTHING
        for factors in terms:
            for atom in factors:
                self.loops |= atom.loops
                self.cost += atom.cost
                if atom.buffers:
                    self.buffers = self.buffers | atom.buffers

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Poly and self.terms == other.terms

    def __add__(self, other: Index) -> Index:
        if type(other) is int and not other:
            return self
        total = dict(self.terms)
        for factors, count in terms_of(other).items():
            total[factors] = total.get(factors, 0) + count
        return poly(total)

    def __mul__(self, other: Index) -> Index:
        if isinstance(other, int):
            return self if other == 1 else poly({factors: n * other for factors, n in self.terms.items()})
        total: Terms = {}
        for (a, m), (b, n) in itertools.product(self.terms.items(), other.terms.items()):
            factors = tuple(sorted(a + b, key=lambda atom: atom.serial))
            total[factors] = total.get(factors, 0) + m * n
        return poly(total)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: Index) -> Index:
        return -self + other

    def __repr__(self) -> str:
        return " + ".join("*".join([str(n), *map(repr, factors)]) for factors, n in self.terms.items())


Index: TypeAlias = int | Poly


def fixed(index: Index | None) -> int:
    """Return an index that the caller knows to be a number."""
    assert index is not None and not isinstance(index, Poly)
    return index


def terms_of(index: Index) -> Terms:
    return {(): index} if isinstance(index, int) else index.terms


def poly(terms: Terms) -> Index:
    if 0 in terms.values():
        terms = {factors: n for factors, n in terms.items() if n}
    return Poly(terms) if any(terms) else terms.get((), 0)


def loops_of(index: Index) -> int:
    return 0 if isinstance(index, int) else index.loops


def as_index(expr: Expr) -> Index:
    """View an int64 expression as a polynomial."""
    return expr.args[0] if expr.op in ("index", "constant") else Poly({(expr,): 1})


def as_expr(index: Index) -> Expr:
    if isinstance(index, int):
        return constant(index, dtypes.int64)
    ((factors, count), *rest) = index.terms.items()
    return factors[0] if not rest and count == 1 == len(factors) else make("index", dtypes.int64, index)


def constant(value: Any, dtype: DType) -> Expr:
    """A number. Types that the processor has no arithmetic for are given as their bits."""
    # The text tells -0.0 from 0.0, and makes NaN equal to itself.
    if value != value:
        return make("constant", dtype, math.nan, "")
    return make("constant", dtype, value, repr(value))


def truth(value: bool) -> Expr:
    return constant(value, dtypes.bool_)


def is_constant(expr: Expr, value: Any) -> bool:
    return expr.op == "constant" and bool(expr.number == value)


def loop(axis: int) -> Index:
    return as_index(make("loop", dtypes.int64, axis))


def symbol(nonnegative: bool = True) -> Expr:
    """A new integer that the driver holds, such as an unknown dimension."""
    fresh = Expr("symbol", dtypes.int64, ())
    fresh.nonnegative = nonnegative
    return fresh


def load(buffer: Any, address: Index, guard: Expr | None = None) -> Expr:
    """An element of a buffer. Where `guard` is false nothing is read, and the result is zero."""
    if guard is not None and guard.op == "constant":
        if not guard.number:
            return constant(0, buffer.dtype)
        guard = None
    return make("load", buffer.dtype, buffer, address, guard)


def product(sizes: Iterable[Index]) -> Index:
    total: Index = 1
    for size in sizes:
        total = total * size
    return total


def own_indices(shape: Sequence[Index]) -> list[Index]:
    """Return loop `i` for axis `i`, or 0 for an axis of size 1."""
    return [0 if n == 1 else loop(axis) for axis, n in enumerate(shape)]


def flat(shape: Sequence[Index], indices: Sequence[Index] | None = None) -> Index:
    """Return the row-major offset of an element, by default the one that the loops point at."""
    offset: Index = 0
    for n, index in zip(shape, own_indices(shape) if indices is None else indices):
        offset = offset * n + index
    return offset


def stride(index: Index, axis: int) -> Index | None:
    """Return how much an index grows with each step of a loop, or None if that varies with the loop."""
    found: Terms = {}
    for factors, count in terms_of(index).items():
        moving = [atom for atom in factors if atom.loops >> axis & 1]
        if moving:
            if len(moving) > 1 or moving[0].op != "loop":
                return None
            found[tuple(atom for atom in factors if atom is not moving[0])] = count
    return poly(found)


def part(index: Index, loops: int) -> Index:
    """Return the terms that depend on any of these loops."""
    return poly({fs: n for fs, n in terms_of(index).items() if any(atom.loops & loops for atom in fs)})


def is_nonnegative(index: Index, extents: Sequence[Index] = ()) -> bool:
    """Whether an index can be proved to be at least 0, for all values of the loops within `extents`."""
    for axis, extent in enumerate(extents):
        step = stride(index, axis) if loops_of(index) >> axis & 1 else None
        if step is not None and is_nonnegative(-step):
            index = index + step * (extent - 1 - loop(axis))
    return all(n >= 0 and all(atom.nonnegative for atom in fs) for fs, n in terms_of(index).items())


def nonnegative(index: Index, extents: Sequence[Index] = ()) -> Expr:
    """The condition `index >= 0`."""
    if is_nonnegative(index, extents):
        return truth(True)
    return truth(False) if is_nonnegative(-1 - index, extents) else make("nonnegative", dtypes.bool_, index)


def same(a: Index, b: Index) -> Expr:
    """The condition `a == b`."""
    if a == b or is_nonnegative(a - b - 1) or is_nonnegative(b - a - 1):
        return truth(a == b)
    return make("equal", dtypes.bool_, as_expr(a), as_expr(b))


def both(*conditions: Expr | None) -> Expr:
    result = truth(True)
    for condition in dict.fromkeys(conditions):
        if condition is None or is_constant(condition, True):
            continue
        if condition.op == "constant":
            return condition
        is_first = result.op == "constant"
        result = condition if is_first else make("bitwise_and", dtypes.bool_, result, condition)
    return result


def either(a: Expr, b: Expr) -> Expr:
    if "constant" in (a.op, b.op):
        return a if is_constant(a, True) or is_constant(b, False) else b
    return make("bitwise_or", dtypes.bool_, a, b)


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    if condition.op == "constant" or a is b:
        return b if is_constant(condition, False) else a
    if a.op == "load" and a.guard is condition and b.op == "constant" and repr(b.number) in ("0", "0.0"):
        return a
    return make("select", a.dtype, condition, a, b)


def _atom(op: str, a: Index, b: Index, at_least_zero: bool) -> Index:
    return _noted(make(op, dtypes.int64, as_expr(a), as_expr(b)), at_least_zero)


def _noted(expr: Expr, at_least_zero: bool) -> Index:
    expr.nonnegative = expr.nonnegative or at_least_zero
    return as_index(expr)


def choose(condition: Expr, a: Index, b: Index) -> Index:
    return _noted(select(condition, as_expr(a), as_expr(b)), is_nonnegative(a) and is_nonnegative(b))


def larger(a: Index, b: Index) -> Index:
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return a if is_nonnegative(a - b) else b
    return _atom("maximum", a, b, is_nonnegative(a) or is_nonnegative(b))


def smaller(a: Index, b: Index) -> Index:
    if is_nonnegative(a - b) or is_nonnegative(b - a):
        return b if is_nonnegative(a - b) else a
    return _atom("minimum", a, b, is_nonnegative(a) and is_nonnegative(b))


def floor_divide(a: Index, b: Index) -> Index:
    if type(b) is int and b and all(n % b == 0 for factors, n in terms_of(a).items() if factors):
        return poly({factors: n // b for factors, n in terms_of(a).items()})
    return _atom("floordiv", a, b, is_nonnegative(a) and is_nonnegative(b))


def rewriter(
    replace: Callable[[Expr], Expr | None],
    touches: Callable[[Any], Any],
    extents: Sequence[Index] = (),
    guard: Expr | None = None,
) -> Callable[[Any], Any]:
    """Return a function that rebuilds what `touches` picks out. It adds `guard` to the loads it rebuilds."""
    done: dict[Any, Any] = {}

    def visit(x: Any) -> Any:
        if (type(x) is not Expr and type(x) is not Poly) or not touches(x):
            return x
        if x not in done:
            done[x] = rebuild(x)
        return done[x]

    def rebuild(x: Expr | Poly) -> Any:
        if isinstance(x, Poly):
            return sum(product(as_index(visit(atom)) for atom in fs) * n for fs, n in x.terms.items())
        if (replacement := replace(x)) is not None:
            return replacement
        args = [visit(arg) for arg in x.args]
        if x.op == "load":
            buffer, address, own = args
            return load(buffer, address, own if guard is None else both(own, guard))
        if x.op == "index":
            return as_expr(args[0])
        if x.op == "minimum" and x.dtype is dtypes.int64 and all(arg.op == "constant" for arg in args):
            return min(args, key=lambda arg: arg.number)
        if x.op == "nonnegative":
            return nonnegative(args[0], extents)
        if x.op == "bitwise_and" and x.dtype is dtypes.bool_:
            return both(*args)
        if x.op == "invert" and x.dtype is dtypes.bool_:
            return negation(args[0])
        return select(*args) if x.op == "select" else make(x.op, x.dtype, *args)

    return visit


def reindexer(indices: Sequence[Index], extents: Sequence[Index] = (), guard: Expr | None = None) -> Any:
    """Return a function that puts `indices[i]` in place of loop `i`. The new loops have these extents."""
    moved = sum(1 << axis for axis, index in enumerate(indices) if extents or index != loop(axis))
    return rewriter(
        lambda x: as_expr(indices[x.axis]) if x.op == "loop" else None,
        lambda x: x.loops & moved,
        extents,
        guard,
    )


def children(x: Expr | Poly) -> Iterator[Expr | Poly]:
    if isinstance(x, Poly):
        return (atom for factors in x.terms for atom in factors)
    return (arg for arg in x.args if type(arg) is Expr or type(arg) is Poly)


def walk(roots: Iterable[Any]) -> list[Expr | Poly]:
    """Return every expression and polynomial under the roots, once each, operands first."""
    seen: dict[Expr | Poly, None] = {}

    def visit(x: Expr | Poly) -> None:
        for child in children(x):
            if child not in seen:
                visit(child)
        seen[x] = None

    for root in roots:
        if (type(root) is Expr or type(root) is Poly) and root not in seen:
            visit(root)
    return list(seen)


def is_call_in_loop(x: Expr | Poly) -> bool:
    """Whether it is a costly function, such as `exp`, of a value that differs from step to step."""
    return type(x) is Expr and bool(x.loops) and x.op not in _COSTS


def total_cost(nodes: Iterable[Expr | Poly]) -> int:
    """Add the costs of the operations that `walk` found. Unlike `Expr.cost`, it counts each once."""
    return sum(_COSTS.get(x.op, _CALL_COST) for x in nodes if type(x) is Expr)


def can_merge(nodes: Iterable[Any], outer: int, inner: int, extent: Index) -> bool:
    """Whether these walked nodes use two loops only as `outer * extent + inner`."""
    pair = 1 << outer | 1 << inner
    for x in nodes:
        if not x.loops & pair:
            continue
        if type(x) is Expr:
            if any(type(arg) is Expr and arg.op == "loop" and arg.loops & pair for arg in x.args):
                return False
            continue
        # An atom that is no loop has operands of its own among the nodes.
        direct = poly(
            {fs: n for fs, n in x.terms.items() if any(a.op == "loop" and a.loops & pair for a in fs)}
        )
        big, small = stride(direct, outer), stride(direct, inner)
        if big is None or small is None or big != small * extent or loops_of(small) & pair:
            return False
    return True


def flag(condition: Expr) -> Index:
    """Return 1 where a condition holds, and 0 elsewhere."""
    if condition.op == "constant":
        return int(condition.number)
    return _noted(make("cast", dtypes.int64, condition), True)


def is_flag(index: Index | None) -> bool:
    if type(index) is not Poly:
        return False
    ((factors, count), *rest) = index.terms.items()
    are_flags = all(atom.op == "cast" and atom.args[0].dtype is dtypes.bool_ for atom in factors)
    return not rest and count == 1 and are_flags


def is_unit(step: Index | None) -> bool:
    """Whether a stride is 1, unless a size that is not known turns out to broadcast."""
    return step == 1 or is_flag(step)


def estimate(index: Index, unknown: int) -> int:
    """Return what an index comes to if everything in it that is not known has one value."""
    return sum(count * unknown ** len(factors) for factors, count in terms_of(index).items())


def upper_bound(index: Index) -> int | None:
    """Return a number that an index never exceeds, if it is one or the minimum of one and something else."""
    x = as_expr(index)
    sides = x.args if x.op == "minimum" else [x]
    return next((int(side.number) for side in sides if side.op == "constant"), None)


def negation(condition: Expr) -> Expr:
    if condition.op == "constant":
        return truth(not condition.number)
    return make("invert", dtypes.bool_, condition)


def is_multiple(index: Index, divisor: int) -> bool:
    return all(count % divisor == 0 for count in terms_of(index).values())


def ceil_divide(a: Index, b: Index) -> Index:
    return floor_divide(a + b - 1, b)
