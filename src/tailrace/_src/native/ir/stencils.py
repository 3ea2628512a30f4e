"""Stencils: expressions that combine a term over the taps of a small window, in loops of their own.

A stencil is an expression like any other, so what follows it, such as a bias, an activation or a slice,
fuses with it. Its operands are the name of the combining operation, the term, and each tap loop's extent.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index

# What the extent of a tap loop is taken to be if it varies, as it does in the adjoint of a stride.
_TYPICAL_TAPS = 2
# A longer row of taps stays a loop, as its weights would not leave registers for the totals.
_MOST_UNROLLED_TAPS = 9


def tap(axis: int) -> Index:
    """Return the index of one of a stencil's loops. The first is outermost."""
    return ex.loop(ex.FIRST_TAP + axis)


def stencil(combine: str, term: Expr, extents: Sequence[Index]) -> Expr:
    """Combine a term over the taps. An extent may depend on a nest's loops, and may be negative."""
    return ex.make("stencil", term.dtype, combine, term, *extents)


def term_of(x: Expr) -> Expr:
    term: Expr = x.args[1]
    return term


def extents_of(x: Expr) -> Sequence[Index]:
    return x.args[2:]


def among(nodes: Iterable[Expr | ex.Poly]) -> list[Expr]:
    """Return the stencils among some walked nodes."""
    return [x for x in nodes if type(x) is Expr and x.op == "stencil"]


def is_per_tap(x: Expr | ex.Poly) -> bool:
    return bool(x.loops >> ex.FIRST_TAP)


def per_tap(terms: Iterable[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Split some terms into the operations of each tap, and their operands that are the same for all."""
    moving, still = dict[Expr | ex.Poly, None](), dict[Expr, None]()

    def visit(x: Expr | ex.Poly) -> None:
        if isinstance(x, Expr) and not is_per_tap(x):
            still[x] = None
        elif x not in moving:
            moving[x] = None
            for child in ex.children(x):
                visit(child)

    for term in terms:
        visit(term)
    return [x for x in moving if isinstance(x, Expr)], list(still)


def typical_taps(x: Expr) -> int:
    return math.prod(n if type(n) is int else _TYPICAL_TAPS for n in extents_of(x))


def shaping_loops(x: Expr) -> int:
    """Return a bit for each loop that a stencil's extents depend on."""
    loops = 0
    for extent in extents_of(x):
        loops |= ex.loops_of(extent)
    return loops


def shifted(x: Expr, axis: int, count: int, extent: Index) -> list[Expr]:
    """Return a stencil at `count` steps of a loop, from the current step on.

    If the loop's extent is known, all those steps must be within it. Otherwise none reads past its end.
    """
    is_known, copies = type(extent) is int, []
    for offset in range(count):
        indices = [*map(ex.loop, range(axis)), ex.loop(axis) + offset]
        guard = None if is_known or not offset else ex.nonnegative(extent - 1 - indices[axis])
        copies.append(ex.reindexer(indices, guard=guard)(x))
    return copies


def slide(x: Expr, axis: int) -> int | None:
    """Return by how many last taps a short window moves with each step of a loop, if it then overlaps."""
    *outer, count = extents_of(x)
    if type(count) is not int or count > _MOST_UNROLLED_TAPS:
        return None
    for load in per_tap([term_of(x)])[0]:
        if load.op == "load":
            by_step, by_tap = (ex.stride(load.address, i) for i in (axis, ex.FIRST_TAP + len(outer)))
            for taps in range(1 - count, count):
                if taps and by_tap and by_step == by_tap * taps:
                    return taps
    return None


def unrolled(copies: Sequence[Expr], taps_apart: int, extents: Sequence[Index]) -> list[tuple[int, Expr]]:
    """Return each copy's number with its term at each last tap. Those that read one cell come together.

    The nest's loops stay within `extents`, which settles most tests for borders.
    """
    *outer, count = extents_of(copies[0])
    last, terms = ex.FIRST_TAP + len(outer), dict[tuple[int, int], Expr]()
    for offset in range(ex.fixed(count)):
        loops = {ex.as_expr(ex.loop(last)): ex.as_expr(offset)}
        visit = ex.rewriter(loops.get, lambda x: x.loops >> last & 1, extents)
        terms |= {(i * taps_apart + offset, i): visit(term_of(x)) for i, x in enumerate(copies)}
    return [(i, terms[cell, i]) for cell, i in sorted(terms)]


def interior(terms: Sequence[Expr], lane: int, lanes: int) -> tuple[list[Index], list[Expr]]:
    """Return some margins, and what the terms come to wherever none of those is negative.

    That is where no lane of a vector along the loop with the bit `lane` meets a border.
    """
    least: dict[Index, int] = {}
    passed: dict[Expr, Expr] = {}
    moving, still = per_tap(terms)
    guards = ex.walk(x for x in still if x.op in ("nonnegative", "bitwise_and"))
    for x in (*moving, *guards):
        if not isinstance(x, Expr) or x.op != "nonnegative" or x.buffers:
            continue
        (distance,) = x.args
        step = ex.stride(distance, lane.bit_length() - 1) if x.loops & lane else 0
        if type(step) is int:
            number = ex.terms_of(distance).get((), 0)
            nearest = number + min(step, 0) * (lanes - 1)
            least[distance - number] = min(nearest, least.get(distance - number, nearest))
            passed[x] = ex.truth(True)
    if not passed:
        return [], list(terms)
    # Addresses stay as they are, and so do the operands that have been worked out ahead of the taps.
    rewritten = {
        *moving,
        *(x for x in guards if isinstance(x, Expr) and x.op in ("nonnegative", "bitwise_and")),
    }
    visit = ex.rewriter(passed.get, lambda x: type(x) is Expr and x in rewritten)
    return [rest + number for rest, number in least.items()], list(map(visit, terms))
