"""Factorisations and solvers. Each rule chooses a routine of `codegen/linalg` for the dtype and the sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.codegen.linalg import (
    complex_spectra,
    lapack,
    lu,
    qr,
    rotations,
    schur,
    small_solvers,
    spectra,
    triangular,
)
from tailrace._src.native.codegen.linalg.groups import UNROLLED_ORDER
from tailrace._src.native.codegen.linalg.routines import MatrixBatch, MatrixRecipe, element_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import is_half
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.ir.routines import LapackRoutine, Routine
from tailrace._src.native.jit.builder import T
from tailrace._src.native.jit.target import processor
from tailrace._src.native.lower.effects import saying, zero
from tailrace._src.native.lower.layouts import lies_across, permuted
from tailrace._src.native.lower.reductions import converted, reduced
from tailrace._src.native.lower.state import Lowering, Shape, Value, rule, stored
from tailrace._src.primitives.linalg.factorizations import NOT_FINITE
from tailrace._src.primitives.linalg.solvers import SINGULAR

# A batch is cut into at most this many units, each of which has scratch memory of its own.
_MOST_UNITS = 64
# So few matrices go one after another if each takes so many cycles, as all threads can then share each.
_FEW_MATRICES, _LONG_WORK = 8, 10**8


class _Small(NamedTuple):
    """The largest order at which a routine for groups wins for one matrix, and what each further one adds."""

    alone: int
    for_each_lane: int
    # Fewer of the tiniest matrices are done before they could be moved into lanes and out again.
    least_group: int


_SMALL_SOLVERS, _SMALL_QR, _SMALL_SPECTRA = _Small(6, 3, 5), _Small(5, 3, 3), _Small(5, 2, 2)
# A batch of unknown size is taken to fill so many lanes. Neither one matrix nor many then lose much.
_TYPICAL_BATCH = 3
# Beyond these, a group leaves the first-level cache, and loses to strips.
_MOST_GROUPED_ORDER, _MOST_GROUPED_ELEMENTS = 24, 576


def _working(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.float32 if is_half(dtype) else dtype


def _type(a: Value) -> T:
    return element_type(_working(a.dtype))


def _group_type(a: Value, small: _Small, *others: Index) -> T | None:
    """Return the type of an element if matrices are small enough to go in groups, with other sides too."""
    *outer, m, n = a.shape
    sizes = [size for size in (m, n, *others) if type(size) is int and size > 0]
    if a.dtype.is_complex or len(sizes) < 2 + len(others):
        return None
    t, count, order = _type(a), ex.product(outer), min(sizes[:2])
    if math.prod(sorted(sizes)[-2:]) > _MOST_GROUPED_ELEMENTS:
        return None
    lanes = processor().vector_bytes * 8 // t.bits
    filled = min(count if type(count) is int else _TYPICAL_BATCH, lanes)
    if order > min(small.alone + small.for_each_lane * (filled - 1), _MOST_GROUPED_ORDER):
        return None
    is_tiny = max(sizes) <= UNROLLED_ORDER
    is_few = type(count) is int and count < (small.least_group if is_tiny else 2)
    return t if is_few else t.times(lanes)


def _order(lo: Lowering, a: Value) -> Index:
    m, n = a.shape[-2:]
    lo.expect([ex.same(m, n)])
    return m if type(m) is int else n


def _share(recipe: MatrixRecipe, groups: Index) -> Index:
    """Return how many matrices, or groups of them, make a unit."""
    share = ex.larger(ex.ceil_divide(groups, _MOST_UNITS), 1)
    if recipe.calls_lapack:
        return share
    are_few, are_long = ex.nonnegative(_FEW_MATRICES - groups), ex.nonnegative(recipe.cycles - _LONG_WORK)
    return ex.choose(ex.both(are_few, are_long), _FEW_MATRICES, share)


def _run(
    lo: Lowering, recipe: MatrixRecipe, operands: Sequence[Value], shapes: Sequence[Shape], failure: str = ""
) -> list[Value]:
    """Apply a routine to each matrix, for results of these shapes after the batch axes."""
    outer, wanted = operands[0].shape[:-2], [y.dtype for y in lo.node.outputs]
    for shape, dtype in zip(shapes, wanted):
        lo.expect_to_fit((*outer, *shape), dtype)
    inputs = [lo.realize(converted(x, _working(x.dtype))).buffer for x in operands]
    outputs = [Buffer(_working(dtype), (*outer, *shape)) for dtype, shape in zip(wanted, shapes)]
    # An empty batch may still have any number of matrices.
    count = ex.product(outer) * ex.smaller(sum(map(ex.product, shapes)), 1)
    if count == 0:
        return [Value(dtype, y.shape, zero(dtype)) for y, dtype in zip(outputs, wanted)]
    if recipe.calls_lapack:
        fits = ex.nonnegative(lapack.MOST_ELEMENTS - recipe.largest_index * ex.smaller(count, 1))
        lo.guard([fits], saying("Matrices of {} by {} are too large for LAPACK."), operands[0].shape[-2:])
    groups = ex.ceil_divide(count, recipe.lanes)
    units = ex.ceil_divide(groups, share := _share(recipe, groups))
    fine, sizes = Buffer(dtypes.bool_, [units]), [*(x.shape[-2:] for x in operands), *shapes]
    strides = [ex.product(shape) * x.dtype.size for x, shape in zip(inputs + outputs, sizes)]
    strides += [ex.ceil_divide(size, CACHE_LINE) * CACHE_LINE for size in recipe.scratch]
    scratch = [Buffer(dtypes.uint8, [units, size]) for size in strides[len(sizes) :]]
    starts = {"arrays": len(recipe.sizes), "scratch": len(recipe.sizes) + 2 * len(sizes)}
    words = MatrixBatch.packed(count=count, share=share * recipe.lanes, fine=fine, **starts) + list(
        recipe.sizes
    )
    words += [word for pair in zip(inputs + outputs + scratch, strides) for word in pair]
    arguments = [x if isinstance(x, Buffer) else ex.as_expr(x) for x in words]
    fields = recipe.name, arguments, inputs, [*outputs, *scratch, fine], units, groups * recipe.cycles
    lo.add(LapackRoutine(*fields, lo.node) if recipe.calls_lapack else Routine(*fields))
    if failure:
        lo.guard([reduced(lo, stored(fine), [0], "minimum").expr], saying(failure))
    return [converted(stored(y), dtype) for y, dtype in zip(outputs, wanted)]


def _solver(a: Value, by_strips: Any, by_lapack: Any, *others: Index) -> tuple[Any, T]:
    """Return the module whose recipe to use, and the type to give it."""
    if t := _group_type(a, _SMALL_SOLVERS, *others):
        return small_solvers, t
    return by_lapack if a.dtype.is_complex else by_strips, _type(a)


@rule("cholesky")
def _cholesky(lo: Lowering, a: Value) -> Value:
    n, (family, t) = _order(lo, a), _solver(a, triangular, lapack)
    return _run(lo, family.cholesky(t, n), [a], [(n, n)])[0]


def _system(lo: Lowering, a: Value, b: Value) -> tuple[Index, Index]:
    """Return the order and the number of right-hand sides."""
    n = _order(lo, a)
    lo.expect(list(map(ex.same, a.shape[:-1], b.shape)))
    return n, b.shape[-1]


@rule("triangular_solve")
def _triangular_solve(lo: Lowering, a: Value, b: Value, lower: bool) -> Value:
    (n, sides), last = _system(lo, a, b), len(a.shape) - 1
    if is_transposed := lies_across(a, last - 1, last):
        a = permuted(a, [*range(last - 1), last, last - 1])
    family, t = _solver(a, triangular, lapack, sides)
    return _run(lo, family.triangular_solve(t, n, sides, lower, is_transposed), [a, b], [(n, sides)])[0]


@rule("solve")
def _solve(lo: Lowering, a: Value, b: Value) -> Value:
    n, sides = _system(lo, a, b)
    family, t = _solver(a, lu, lapack, sides)
    return _run(lo, family.solve(t, n, sides), [a, b], [(n, sides)], SINGULAR)[0]


@rule("inv")
def _inverse(lo: Lowering, a: Value) -> Value:
    n, (family, t) = _order(lo, a), _solver(a, lu, lapack)
    return _run(lo, family.solve(t, n, None), [a], [(n, n)], SINGULAR)[0]


@rule("lu")
def _lu(lo: Lowering, a: Value) -> list[Value]:
    n = _order(lo, a)
    return _run(lo, lu.factors(_type(a), n), [a], [(n, n), (n,)], SINGULAR)


@rule("det")
def _determinant(lo: Lowering, a: Value) -> Value:
    family, t = _solver(a, lu, lu)
    return _run(lo, family.determinant(t, _order(lo, a)), [a], [()])[0]


@rule("slogdet")
def _log_determinant(lo: Lowering, a: Value) -> list[Value]:
    family, t = _solver(a, lu, lu)
    return _run(lo, family.log_determinant(t, _order(lo, a)), [a], [(), ()])


@rule("qr")
def _qr(lo: Lowering, a: Value, full: bool) -> list[Value]:
    m, n = a.shape[-2:]
    inner = m if full else ex.smaller(m, n)
    if t := _group_type(a, _SMALL_QR, inner):
        recipe = rotations.qr(t, *map(ex.fixed, (m, n, inner)))
    else:
        recipe = (lapack if a.dtype.is_complex else qr).qr(_type(a), m, n, inner)
    return _run(lo, recipe, [a], [(m, inner), (inner, n)])


def _spectra(a: Value) -> Any:
    return complex_spectra if a.dtype.is_complex else spectra


@rule("eigh")
def _eigh(lo: Lowering, a: Value, vectors: bool) -> list[Value]:
    n, t = _order(lo, a), _group_type(a, _SMALL_SPECTRA)
    recipe = rotations.eigh(t, ex.fixed(n), vectors) if t else _spectra(a).eigh(_type(a), n, vectors)
    return _run(lo, recipe, [a], [(n,), (n, n)] if vectors else [(n,)], NOT_FINITE)


@rule("eig")
def _eig(lo: Lowering, a: Value, vectors: bool) -> list[Value]:
    n = _order(lo, a)
    return _run(
        lo, complex_spectra.eig(_type(a), n, vectors), [a], [(n,), (n, n)] if vectors else [(n,)], NOT_FINITE
    )


def _decomposed(lo: Lowering, a: Value, job: str) -> list[Value]:
    m, n = a.shape[-2:]
    short = ex.smaller(m, n)
    bases = {"A": [(m, m), (n, n)], "S": [(m, short), (n, short)], "N": []}[job]
    t = _group_type(a, _SMALL_SPECTRA, ex.larger(m, n) if job == "A" else short)
    recipe = rotations.svd(t, ex.fixed(m), ex.fixed(n), job) if t else _spectra(a).svd(_type(a), m, n, job)
    return _run(lo, recipe, [a], [(short,), *bases])


@rule("svd")
def _svd(lo: Lowering, a: Value, full: bool) -> list[Value]:
    return _decomposed(lo, a, "A" if full else "S")


@rule("singular_values")
def _singular_values(lo: Lowering, a: Value) -> Value:
    return _decomposed(lo, a, "N")[0]


@rule("sqrtm")
def _square_root(lo: Lowering, a: Value) -> Value:
    n = _order(lo, a)
    return _run(lo, schur.square_root(_type(a), n), [a], [(n, n)])[0]


@rule("logm")
def _logarithm(lo: Lowering, a: Value) -> Value:
    n = _order(lo, a)
    return _run(lo, schur.logarithm(_type(a), n), [a], [(n, n)])[0]


@rule("sylvester")
def _sylvester(lo: Lowering, a: Value, b: Value, c: Value) -> Value:
    n = _order(lo, a)
    lo.expect([same for x in (b, c) for same in map(ex.same, a.shape, x.shape)])
    return _run(lo, schur.sylvester(_type(a), n), [a, b, c], [(n, n)])[0]
