"""Finds the columns of an attention that a mask hides, so that a strip can leave out those at its end.

No kind of mask is recognised. The logits are evaluated at the two ends of the range that the products can
have, which tells for each row where its last weight may not be zero. Leaving out the rest changes nothing
as long as the operands are tame, since zero times infinity is NaN. The run checks that for each matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Axis, Buffer, Gemm, Nest, Step, Store
from tailrace._src.native.transform.strip_rows import Matrices, Place, Strip, digits, only_store, without_ones

# An operand is tame if no element is larger than this. With a sum of 256, a product is then within 2**28.
_TAME = 2.0**10
# A logit below the first number has no weight beside one that is between the others.
_HIDDEN, _LEAST_SHOWN, _MOST_SHOWN = -(2.0**29), -1.5 * 2.0**28, 2.0**100
# With its other operands fixed, each of these only rises or only falls.
_MONOTONE = {"add", "subtract", "multiply", "fma", "negative", "select", "maximum", "minimum", "tanh", "cast"}


class Mask(NamedTuple):
    """A nest that gives each row the number of its columns that matter, or 0 if none stands out."""

    nest: Nest
    # The loops that the original nest had.
    extents: tuple[Index, ...]
    place: Place
    address: Index


def find_mask(
    matrices: Matrices,
    columns: Index,
    nests: dict[Nest, Place],
    products: Sequence[Gemm],
    totals: Sequence[Nest],
) -> Mask | None:
    """Return the mask, if a hidden column adds exactly nothing to any total or product.

    `nests` make or read the squares, and `totals` work on their totals alone.
    """
    (first, place), *_ = nests.items()
    inner = [axis for axis in range(len(first.extents)) if axis != place.row and axis not in place.batch]
    if any((nest.extents, own) != (first.extents, place) or nest.scan for nest, own in nests.items()):
        return None
    if len(inner) != 1 or first.extents[inner[0]] != columns:
        return None
    (column,) = inner
    for nest in nests:
        accesses = [(x.buffer, x.address) for x in nest.loads] + [store[:2] for store in nest.stores]
        for buffer, address in accesses:
            layout = matrices.layouts.get(buffer) if ex.loops_of(address) >> column & 1 else None
            if layout and matrices.column(nest, place, address, layout) != ex.loop(column):
                return None
    proof = _Proof([*nests, *totals], products)
    summed = [store.value for nest in nests for store in nest.totals if store.combine == "add"]
    summed += [proof.stores[x.a].value for x in products if x.a in proof.stores]
    is_direct = any(x.a in matrices.layouts and x.a not in proof.stores for x in products)
    if is_direct or not all(map(proof.vanishes, summed)) or len(proof.peaks) != 1:
        return None
    (peak,) = proof.peaks
    others = (store for nest in nests for store in nest.totals if store.combine != "add")
    if any(store.buffer is not peak for store in others):
        return None
    return _mask(proof.inlined(proof.stores[peak].value), proof.sources, first.extents, place, column)


class _Proof:
    """Tells which values are zero in a hidden column. All the nests over squares have the same loops."""

    def __init__(self, nests: Sequence[Nest], products: Sequence[Gemm]) -> None:
        self.stores = {(store := only_store(nest)).buffer: store for nest in nests}
        # The squares that products make, with the lengths of their sums.
        made = [x for x in products if x.a not in self.stores]
        self.sources = {x.c: ex.product(axis.extent for axis in x.inner) for x in made}
        # The maxima that the logits are taken from.
        self.peaks: set[Buffer] = set()

    def _stored(self, x: Expr) -> Store | None:
        return self.stores.get(x.buffer) if x.op == "load" else None

    def inlined(self, value: Expr) -> Expr:
        def replace(x: Expr) -> Expr | None:
            store = self._stored(x)
            return visit(store.value) if store and not store.combine and store.address == x.address else None

        visit = ex.rewriter(replace, lambda x: x.buffers)
        return visit(value)  # type: ignore[no-any-return]

    def _is_weight(self, x: Expr) -> bool:
        if x.op != "exp" or x.args[0].op != "subtract":
            return False
        logit, peak = x.args[0].args
        store = self._stored(peak)
        if not store or store.combine != "maximum" or self.inlined(store.value) is not self.inlined(logit):
            return False
        self.peaks.add(store.buffer)
        return True

    def _is_divisor(self, x: Expr) -> bool:
        """A sum of weights is at least 1."""
        if store := self._stored(x):
            return store.combine == "add" and self._is_weight(self.inlined(store.value))
        return x.op == "constant" and 1 / _TAME <= abs(x.number) <= _TAME

    def vanishes(self, x: Expr) -> bool:
        if store := self._stored(x):
            return not store.combine and self.vanishes(store.value)
        match x.op:
            case "constant":
                return bool(x.number == 0)
            case "multiply" | "fma":
                a, b, *added = x.args
                is_zero = (self.vanishes(a) and self.is_tame(b)) or (self.vanishes(b) and self.is_tame(a))
                return is_zero and all(map(self.vanishes, added))
            case "divide":
                return self.vanishes(x.args[0]) and self._is_divisor(x.args[1])
            case "add" | "subtract" | "negative" | "cast":
                return all(map(self.vanishes, x.args))
            case "select":
                return all(map(self.vanishes, x.args[1:]))
        return self._is_weight(x)

    def is_tame(self, x: Expr) -> bool:
        """Whether a value is far from overflowing, in every column."""
        if x.dtype.is_bool:
            return True
        if x.dtype not in (dtypes.float32, dtypes.float64):
            return False
        if store := self._stored(x):
            return store.combine in ("", "add") and self.is_tame(store.value)
        match x.op:
            case "constant":
                return bool(abs(x.number) <= _TAME)
            case "load":
                return x.buffer in self.sources
            case "divide":
                return self.is_tame(x.args[0]) and self._is_divisor(x.args[1])
        return all(map(self.is_tame, x.args)) if x.op in _MONOTONE else self._is_weight(x)


def _source_of(x: Expr, sources: dict[Buffer, Index]) -> Expr | None:
    """Return the one load of a product that a value is a monotone function of."""
    if x.op == "load":
        return x if x.buffer in sources else None
    moving = [arg for arg in x.args if type(arg) is Expr and not arg.buffers.isdisjoint(sources)]
    is_monotone = x.op in _MONOTONE or (x.op == "divide" and moving == [x.args[0]])
    return (
        _source_of(moving[0], sources) if len(moving) == 1 and is_monotone and x.dtype.is_floating else None
    )


def _mask(
    logit: Expr, sources: dict[Buffer, Index], extents: tuple[Index, ...], place: Place, column: int
) -> Mask | None:
    product = _source_of(logit, sources)
    if product is None or type(depth := sources[product.buffer]) is not int or logit.dtype.size < 4:
        return None

    def at(bound: float) -> Expr:
        ends = {product: number(bound, product.dtype)}
        return ex.rewriter(ends.get, lambda x: product.buffer in x.buffers)(logit)  # type: ignore[no-any-return]

    ends = at(-depth * _TAME**2), at(depth * _TAME**2)
    used = [axis for axis in (*place.batch, place.row) if ends[0].loops >> axis & 1]
    # A bias for every logit is seldom a mask, and would take as long to scan as to add.
    is_whole = len(used) > len(place.batch) and any(buffer.dtype.is_floating for buffer in ends[0].buffers)
    if not ends[0].loops >> column & 1 or (is_whole and place.batch):
        return None
    low, high = operate("minimum", *ends), operate("maximum", *ends)
    hidden, least, most = (number(x, logit.dtype) for x in (_HIDDEN, _LEAST_SHOWN, _MOST_SHOWN))
    is_shown = ex.both(operate("less", least, low), operate("less", high, most))
    count = cast(ex.as_expr(ex.loop(column) + 1), dtypes.int32)
    reach = ex.select(is_shown, count, number(dtypes.int32.max, dtypes.int32))
    reach = ex.select(operate("less", high, hidden), number(0, dtypes.int32), reach)
    sizes = [extents[axis] for axis in used]
    address, order = ex.flat(sizes, list(map(ex.loop, used))), [*used, column]
    total = Store(Buffer(dtypes.int32, sizes), address, reach, "maximum")
    indices = [ex.loop(order.index(axis)) if axis in order else 0 for axis in range(len(extents))]
    nest = Nest((*sizes, extents[column]), [], [total], (len(used),)).mapped(ex.reindexer(indices))
    return Mask(nest, extents, place, address)


class Operand(NamedTuple):
    """A batch of matrices in a buffer. The first `depth` axes are those of the batch."""

    buffer: Buffer
    address: Index
    extents: tuple[Index, ...]
    depth: int

    @classmethod
    def of(
        cls, buffer: Buffer, start: Index, batch: list[Axis], own: list[Axis], stride: Callable[[Axis], Index]
    ) -> Operand:
        batch = [axis for axis in batch if axis.extent != 1]
        axes = [*batch, *sorted(own, key=lambda axis: stride(axis) == 1)]
        address = start + sum(ex.loop(i) * stride(axis) for i, axis in enumerate(axes))
        return cls(buffer, address, tuple(axis.extent for axis in axes), len(batch))


def reach_of_strip(mask: Mask, strip: Strip, operands: Sequence[Operand]) -> tuple[list[Step], Nest]:
    """Return the steps to run once, and a nest that bounds the number of columns that a strip needs."""
    steps: list[Step] = []
    tame = []
    for buffer, address, extents, depth in operands:
        size = operate("absolute", cast(ex.load(buffer, address), dtypes.float32))
        largest = Buffer(size.dtype, extents[:depth])
        total = Store(largest, ex.flat(largest.shape), size, "maximum")
        steps.append(without_ones(Nest(extents, [], [total], tuple(range(depth, len(extents))))))
        tame.append(operate("less_equal", ex.load(largest, strip.batch), number(_TAME, size.dtype)))
    place = mask.place
    indices: list[Index] = [0] * len(mask.extents)
    for axis, index in zip(place.batch, digits(strip.batch, [mask.extents[axis] for axis in place.batch])):
        indices[axis] = index
    indices[place.row] = strip.first + ex.loop(0)
    reach = ex.load(mask.nest.totals[0].buffer, ex.reindexer(indices)(mask.address))
    is_known = ex.both(operate("less", number(0, reach.dtype), reach), *tame)
    reach = ex.select(is_known, reach, number(reach.dtype.max, reach.dtype))
    return steps, Nest((strip.height,), [], [Store(Buffer(reach.dtype, ()), 0, reach, "maximum")], (0,))
