"""Turns a chain of steps over the rows of large matrices into one step that goes by strips."""

from __future__ import annotations

import enum
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import cast, number, operate
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.plan import Axis, Block, Buffer, Define, Dense, Gemm, Nest, Step, Store
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.jit.target import processor
from tailrace._src.native.transform.fuse import fuse
from tailrace._src.native.transform.masks import Mask, Operand, reach_of_strip
from tailrace._src.native.transform.schedule import schedule
from tailrace._src.native.transform.strip_rows import (
    Matrices,
    Place,
    Strip,
    digits,
    moved,
    swapped,
    without_ones,
)

# Each strip packs the other operands of its products again. Half as many rows take up to a tenth longer.
_HEIGHT = 128
# Sums over the rows are cut into pieces until threads have this many units. A piece has some strips.
_LEAST_UNITS, _LEAST_TURNS = 16, 2
# A mask hides columns in groups of this many, which fill the widest vectors and tiles.
_COLUMN_GROUP = 64


class Role(enum.Enum):
    NEST = enum.auto()
    ROWS = enum.auto()  # A product whose rows are those of the matrices.
    SUM = enum.auto()  # A product that sums over those rows.


class Link(NamedTuple):
    """A step of a chain. A product is turned so that any square that it reads is its `a`."""

    role: Role
    step: Nest | Gemm
    place: Place | None = None
    # For a sum: whether it was turned.
    is_swapped: bool = False


class Chain(NamedTuple):
    matrices: Matrices
    columns: Index
    squares: set[Buffer]
    links: list[Link]
    # What later steps need, and where it is to go.
    targets: dict[Buffer, Buffer]
    mask: Mask | None


def _height(rows: Index) -> int:
    """Prefer a height that leaves no shorter strip at the end."""
    return next((n for n in range(_HEIGHT, _HEIGHT // 2, -1) if ex.is_multiple(rows, n)), _HEIGHT)


def as_strips(chain: Chain, replaces: list[Step]) -> list[Step]:
    """Return the steps that do a chain's work. A unit is a piece of a matrix: every so many strips."""
    return _Builder(chain).steps(replaces)


class _Builder:
    def __init__(self, chain: Chain) -> None:
        self.chain, self.matrices, self.most = chain, chain.matrices, _height(chain.matrices.rows)
        self.before: list[Step] = []
        self.after: list[Step] = []
        self.body, self.unit, self.turn = Block(), ex.symbol(), ex.symbol()
        self.scratch: dict[Buffer, Index] = {}
        self.outputs: list[Buffer] = []
        self.has_sums = any(link.role is Role.SUM for link in chain.links)
        self.pieces = self.strips = ex.ceil_divide(self.matrices.rows, self.most)
        if self.has_sums:
            enough = ex.ceil_divide(_LEAST_UNITS, ex.larger(self.matrices.batches, 1))
            self.pieces = ex.larger(ex.smaller(enough, ex.floor_divide(self.strips, _LEAST_TURNS)), 1)

    def steps(self, replaces: list[Step]) -> list[Step]:
        chain, matrices, body = self.chain, self.matrices, self.body
        batch, piece = digits(ex.as_index(self.unit), (matrices.batches, self.pieces))
        strip = self._strip(batch, (piece + ex.as_index(self.turn) * self.pieces) * self.most)
        for link in chain.links:
            if isinstance(link.step, Nest):
                assert link.place
                body.steps.append(matrices.narrowed_nest(link.step, link.place, strip))
            elif link.role is Role.ROWS:
                body.steps.append(matrices.narrowed_product(link.step, strip))
            elif link.step.c in chain.targets:
                self._add_up(link.step, link.is_swapped, strip)
        for buffer, target in chain.targets.items():
            if buffer in strip.parts:
                body.steps.append(matrices.copy_out(buffer, strip, target))
                self.outputs.append(target)
        body.results = [Dense(buffer, buffer.shape) for buffer in self.outputs]
        fuse(body)
        schedule(body)
        reads = dict.fromkeys(buffer for step in body.steps for buffer in step.reads())
        inputs = [buffer for buffer in reads if buffer not in self.scratch]
        made = {buffer for step in body.steps for buffer in step.writes()}
        scratch = [(buffer, size) for buffer, size in self.scratch.items() if buffer in made]
        turns = ex.ceil_divide(self.strips - piece, self.pieces) if self.has_sums else 1
        counts = matrices.batches * self.pieces, self.unit, turns, self.turn
        step = Strips(body, inputs, self.outputs, scratch, *counts, _work(chain), replaces)
        return [*self.before, step, *self.after]

    def _defined(self, index: Index) -> Index:
        self.body.steps.append(Define(symbol := ex.symbol(), ex.as_expr(index)))
        return ex.as_index(symbol)

    def _strip(self, batch: Index, first: Index) -> Strip:
        chain, rows, most = self.chain, self.matrices.rows, self.most
        first = self._defined(first)
        height = most if ex.is_multiple(rows, most) else self._defined(ex.smaller(most, rows - first))
        strip = Strip(self._defined(batch), first, height, None, {})
        if chain.mask:
            strip = strip._replace(width=self._width(chain.mask, strip))
        for link in chain.links:
            if link.role is not Role.SUM:
                (buffer,) = link.step.writes()
                length = self.matrices.layouts[buffer].length
                width = strip.width if buffer in chain.squares and strip.width is not None else length
                part = strip.parts[buffer] = Buffer(buffer.dtype, (height, width))
                self.scratch[part] = most * length * buffer.dtype.size
        return strip

    def _width(self, mask: Mask, strip: Strip) -> Index:
        steps, nest = reach_of_strip(mask, strip, _operands(self.chain))
        self.before += [mask.nest, *steps]
        self.body.steps.append(nest)
        (reach,), columns = nest.writes(), self.chain.columns
        self.scratch[reach] = reach.bytes
        groups = ex.ceil_divide(ex.as_index(cast(ex.load(reach, 0), dtypes.int64)), _COLUMN_GROUP)
        if ex.is_multiple(columns, _COLUMN_GROUP):
            return self._defined(ex.smaller(groups, ex.floor_divide(columns, _COLUMN_GROUP))) * _COLUMN_GROUP
        return self._defined(ex.smaller(groups * _COLUMN_GROUP, columns))

    def _add_up(self, product: Gemm, is_swapped: bool, strip: Strip) -> None:
        """Add what one strip gives to a sum over the rows."""
        whole, held, step = self.chain.targets[product.c], strip.parts[product.a], product.inner[0].b
        width, columns, depth = held.shape[1], self.chain.columns, product.columns.extent
        term = moved(product, product.batch, strip.batch)
        term.a, term.a_start, term.b_start = held, 0, term.b_start + strip.first * step
        term.rows, term.inner = [Axis(width, 1)], [Axis(strip.height, width, step)]
        term.c = part = Buffer(whole.dtype, (depth, width) if is_swapped else (width, depth))
        self.scratch[part] = columns * depth * whole.dtype.size
        shape = self.matrices.batches, self.pieces, columns * depth
        total = whole if self.pieces == 1 else Buffer(whole.dtype, shape)
        line = columns if is_swapped else depth
        address = ex.as_index(self.unit) * columns * depth + ex.loop(0) * line + ex.loop(1)
        added = operate("add", ex.load(total, address), ex.load(part, ex.flat(part.shape)))
        turned = swapped(term) if is_swapped else term
        assert turned is not None
        self.body.steps += [turned, Nest(part.shape, [Store(total, address, added)], updates=True)]
        self.before.append(Nest((ex.product(shape),), [Store(total, ex.loop(0), number(0, total.dtype))]))
        if total is not whole:
            self.after.append(_sum_of_pieces(total, whole))
        self.outputs.append(total)


def _operands(chain: Chain) -> list[Operand]:
    """Return what the products read besides squares."""
    found: list[Operand] = []
    for link in chain.links:
        if not isinstance(product := link.step, Gemm):
            continue
        batch = chain.matrices.batch_axes(product) if link.role is Role.ROWS else product.batch
        assert batch is not None
        if product.c in chain.squares:
            own = [Axis(chain.matrices.rows, product.rows[-1].a), *product.inner]
            found.append(Operand.of(product.a, product.a_start, batch, own, lambda axis: axis.a))
        own = [*product.inner, product.columns]
        found.append(Operand.of(product.b, product.b_start, batch, own, lambda axis: axis.b))
    return list(dict.fromkeys(found))


def _sum_of_pieces(pieces: Buffer, whole: Buffer) -> Nest:
    batch, _, cell = loops = list(map(ex.loop, range(3)))
    total = Store(whole, batch * pieces.shape[2] + cell, ex.load(pieces, ex.flat(pieces.shape, loops)), "add")
    return without_ones(Nest(pieces.shape, [], [total], (1,)))


def _work(chain: Chain) -> Index:
    operations: Index = 0
    for link in chain.links:
        if isinstance(link.step, Nest):
            operations += link.step.cost
        elif link.step.c in chain.squares:
            operations += ex.product(axis.extent for axis in link.step.inner)
        else:
            operations += link.step.columns.extent
    cells = chain.matrices.batches * chain.matrices.rows * chain.columns
    # Two operations a cycle, on vectors of single precision.
    return ex.floor_divide(cells * operations, processor().vector_bytes // 2)
