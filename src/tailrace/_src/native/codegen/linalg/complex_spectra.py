"""Complex eigenvalues, and the spectra of complex matrices, by LAPACK.

A matrix that is not finite could hang it, so it gets none.
"""

from __future__ import annotations

import math

from tailrace._src.native.codegen.linalg import lapack, numbers
from tailrace._src.native.codegen.linalg.lapack import block_room, by_columns, calling, copy
from tailrace._src.native.codegen.linalg.orientation import orient
from tailrace._src.native.codegen.linalg.routines import Matrix, MatrixRecipe, bytes_of, fill, generated
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.jit.builder import BOOL, F64, I32, I64, IRModule, T, V

# Rough cycles for each element of a matrix, in the iterations that find its values.
_ITERATION_CYCLES = 200
# A little beyond this size and its reciprocal `geev` scales a matrix, and SciPy 1.17's forgets to undo that.
_MOST_UNSCALED = 1e137


def eigh(t: T, n: Index, vectors: bool) -> MatrixRecipe:
    """a -> values and maybe vectors. It fails unless the lower triangle is finite."""
    room = (2 * n * n if vectors else 0) + 6 * n + block_room(n)
    sizes, cycles = [n, room, 5 * n + 3], n * n * (n + _ITERATION_CYCLES)
    scratch = [n * n * bytes_of(t), room * bytes_of(t), room * bytes_of(t.scalar), sizes[2] * bytes_of(I32)]
    return lapack.recipe(_eigh(t, vectors), sizes, scratch, cycles, ex.larger(n * n, room))


@generated
def _eigh(module: IRModule, name: str, t: T, vectors: bool) -> None:
    with calling(module, name) as call:
        k, (n, room, integer_room), (a, values, *basis) = call.k, call.sizes(3), call.arrays(2 + vectors)
        memory, work, reals, integers = call.scratch(4)
        x, source, failed = by_columns(memory, t, n), Matrix(a, t, n), k.slot(False, BOOL)
        with k.loop(0, n) as i:
            failed.set(failed.get() | copy(x.corner(i), source.corner(i), 1, i + 1, numbers.is_not_finite))
        with k.when(~failed.get()):
            spaces, job = (work, room, reals, room, integers, integer_room), "V" if vectors else "N"
            failed.set(lapack.call(k, t, "heevd", job, "L", n, memory, n, values, *spaces))
        call.fail_if(failed.get())
        if vectors:
            copy(result := Matrix(basis[0], t, n), x, n, n)
            orient(result, n, n, work)


def svd(t: T, m: Index, n: Index, job: str) -> MatrixRecipe:
    """a -> values, u, v. `job` is LAPACK's: "A" for full bases, "S" for thin ones and "N" for none."""
    short, long = ex.smaller(m, n), ex.larger(m, n)
    # A much longer side is first reduced by QR, which needs no blocks of its length.
    room = 7 * short + long + block_room(short + (long if job == "A" else ex.smaller(long, 2 * short)))
    room += 0 if job == "N" else 4 * short * short
    reals = 7 * short + (0 if job == "N" else 5 * short * short + 2 * long * short)
    left, right = {"A": (m, n), "S": (short, short), "N": (0, 0)}[job]
    scratch = [count * bytes_of(t) for count in (m * n, m * left, n * right, room)]
    scratch += [reals * bytes_of(t.scalar), 8 * short * bytes_of(I32)]
    cycles = short * (long * (short + left + right) + short * _ITERATION_CYCLES)
    largest = ex.larger(long * ex.larger(short, ex.larger(left, right)), ex.larger(room, reals))
    return lapack.recipe(_svd(t, job), [m, n, left, right, room], scratch, cycles, largest)


@generated
def _svd(module: IRModule, name: str, t: T, job: str) -> None:
    with calling(module, name) as call:
        k, (m, n, left, right, room) = call.k, call.sizes(5)
        a, values, *bases = call.arrays(2 if job == "N" else 4)
        memory, u_memory, v_memory, work, reals, integers = call.scratch(6)
        x, u, short = by_columns(memory, t, m), by_columns(u_memory, t, m), k.min(m, n)
        adjoint = by_columns(v_memory, t, right)
        failed = k.slot(copy(x, Matrix(a, t, n), m, n, numbers.is_not_finite))
        with k.when(short.eq(0)) as otherwise:
            lapack.identity(u, m, left)
            lapack.identity(adjoint, right, n)
            otherwise()
            with k.when(~failed.get()):
                spaces = work, room, reals, integers
                results = values, u_memory, m, v_memory, adjoint.across
                failed.set(lapack.call(k, t, "gesdd", job, m, n, memory, m, *results, *spaces))
        if bases:
            lefts, rights = Matrix(bases[0], t, left), Matrix(bases[1], t, right)
            copy(lefts, u, m, left)
            fill(rights, n, right, lambda i, j: numbers.conjugate(adjoint[j, i]))
            orient(rights, n, right, work, partner=(lefts, m, left))
        with k.when(failed.get(), rare=True):
            fill(Matrix(values, t.scalar), short, 1, lambda i, j: math.nan)
            for start, count in zip(bases, (m * left, n * right)):
                fill(Matrix(start, t), count, 1, lambda i, j: numbers.from_real(k, math.nan, t))


def eig(t: T, n: Index, vectors: bool) -> MatrixRecipe:
    """a -> values and maybe vectors, both complex. It fails unless the matrix is finite."""
    room, size = 2 * block_room(n), bytes_of(F64.times(t.lanes))
    scratch = [n * n * size, n * n * size * int(vectors), room * size, *[2 * n * bytes_of(F64)] * 2]
    return lapack.recipe(_eig(t, vectors), [n, room], scratch, n * n * (4 * n + _ITERATION_CYCLES), n * n)


@generated
def _eig(module: IRModule, name: str, t: T, vectors: bool) -> None:
    """It works in double precision, as NumPy does. The order of the values depends on that."""
    wide, result = F64.times(t.lanes), t.times(2)
    with calling(module, name) as call:
        k, (n, room), (a, values_start, *basis) = call.k, call.sizes(2), call.arrays(2 + vectors)
        memory, found_start, work, first, second = call.scratch(5)
        x, found = by_columns(memory, wide, n), by_columns(found_start, wide, n)
        values = Matrix(values_start, result)
        failed = k.slot(False, BOOL)
        with k.loop(0, n) as i, k.loop(0, n) as j:
            x[i, j] = element = Matrix(a, t, n)[i, j].to(F64)
            failed.set(failed.get() | numbers.is_not_finite(element))
        with k.when(~failed.get()):
            unscale = _scale_into_range(Matrix(memory, F64), n * n * t.lanes)
            parts, more = ([first], [second]) if t.lanes == 2 else ([first, second], [])
            rest = found_start, 1, found_start, n, work, room, *more
            failed.set(
                lapack.call(k, wide, "geev", "N", "V" if vectors else "N", n, memory, n, *parts, *rest)
            )
            with k.loop(0, n) as j:
                for part in parts:
                    Matrix(part, wide)[j] *= unscale
        call.fail_if(failed.get())
        with k.when(~failed.get()):
            outputs = [Matrix(start, result, n) for start in basis]
            if t.lanes == 2:
                _sort_by_modulus(Matrix(first, wide), found, n, Matrix(second, t.scalar), values, outputs)
            else:
                _join_pairs(Matrix(first, F64), Matrix(second, F64), found, n, values, outputs)
            for each in outputs:
                orient(each, n, n, first)


def _scale_into_range(x: Matrix, count: V) -> V:
    """Scale some numbers no more than `geev` needs, and return the factor that undoes it."""
    k = count.k
    largest = k.slot(0, F64)
    with k.loop(0, count) as i:
        largest.set(k.max(largest.get(), numbers.magnitude(x[i])))
    allowed = k.min(k.max(largest.get(), 1 / _MOST_UNSCALED), _MOST_UNSCALED)
    scale, unscale = numbers.power_of_two_scales(largest.get() / allowed)
    with k.loop(0, count) as i:
        x[i] *= scale
    return unscale


def _sort_by_modulus(
    found_values: Matrix, found: Matrix, n: V, sizes: Matrix, values: Matrix, outputs: list[Matrix]
) -> None:
    k, t = n.k, values.t.scalar
    with k.loop(0, n) as j:
        sizes[j] = numbers.modulus(found_values[j].to(t))
    with k.loop(0, n) as j:
        place = k.slot(0)
        with k.loop(0, n) as i:
            place.set(place.get() + k.select(i < j, sizes[i] <= sizes[j], sizes[i] < sizes[j]).to(I64))
        values[place.get()] = found_values[j].to(t)
        for basis in outputs:
            with k.loop(0, n) as i:
                basis[i, place.get()] = found[i, j].to(t)


def _join_pairs(
    real: Matrix, imag: Matrix, found: Matrix, n: V, values: Matrix, outputs: list[Matrix]
) -> None:
    """For two conjugate values, LAPACK gives the real and the imaginary part of the first one's vector."""
    k, t = n.k, values.t.scalar
    with k.loop(0, n) as j:
        values[j] = numbers.from_parts(real[j], imag[j]).to(t)
        is_second = imag[j] < 0
        first = j - is_second.to(I64)
        for basis in outputs:
            with k.loop(0, n) as i:
                part = found[i, k.min(first + 1, n - 1)]
                part = k.select(imag[j].eq(0), 0, k.select(is_second, -part, part))
                basis[i, j] = numbers.from_parts(found[i, first], part).to(t)
