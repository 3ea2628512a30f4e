"""Gives eigenvectors and singular vectors the signs, or the phases, of `factorizations.orientation`."""

from __future__ import annotations

from tailrace._src.native.codegen.linalg import numbers
from tailrace._src.native.codegen.linalg.routines import Matrix, fill
from tailrace._src.native.jit.builder import Int, V
from tailrace._src.primitives.linalg.factorizations import LEADING_SHARE


def _turn(basis: Matrix, rows: V, columns: V, factors: Matrix, known: Int) -> None:
    """The factors of the first `known` columns are given."""
    k, t = rows.k, basis.t
    with k.loop(known, columns) as j:
        factors[j], found = numbers.from_real(k, 1, t), k.label()
        with k.loop(0, rows) as i:
            x = basis[i, j]
            with k.when(numbers.squared_modulus(x) * rows.to(t.scalar) > LEADING_SHARE):
                factors[j] = numbers.conjugate(numbers.phase(x))
                k.jump(found)
        k.jump(found, found)
    fill(basis, rows, columns, lambda i, j: numbers.times(basis[i, j], factors[j]))


def orient(basis: Matrix, rows: V, columns: V, spare: V, partner: tuple[Matrix, V, V] | None = None) -> None:
    """Turn the columns in place, and with them those of a partner. `spare` has room for a row of either."""
    factors = Matrix(spare, basis.t)
    _turn(basis, rows, columns, factors, 0)
    if partner:
        _turn(*partner, factors, columns)
