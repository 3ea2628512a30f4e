"""Tells whether a step works row by row on a batch of matrices, and narrows it to one strip of those rows.

Whatever the layout of a buffer is, its strip lies row after row.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Axis, Buffer, Gemm, Nest, Store


class Layout(NamedTuple):
    """A buffer is [batches, rows, length] or, if it is transposed, [batches, length, rows]."""

    length: Index
    is_transposed: bool = False


class Place(NamedTuple):
    """The loop of a nest that runs over the rows, and those over the batch, outermost first."""

    row: int
    batch: tuple[int, ...]


class Strip(NamedTuple):
    """Some rows of one matrix, and the buffer that holds them for each of some whole buffers."""

    batch: Index
    first: Index
    height: Index
    # How many of the columns it takes, if not all.
    width: Index | None
    parts: dict[Buffer, Buffer]


def quotient(a: Index, b: Index) -> Index | None:
    """Divide exactly, if that is seen to be possible."""
    if a == b or a == 0:
        return int(a == b)
    ((factors, count), *others) = ex.terms_of(b).items()
    if others or not count:
        return None
    terms = {}
    for own, n in ex.terms_of(a).items():
        rest = list(own)
        for atom in factors:
            if atom not in rest:
                return None
            rest.remove(atom)
        if n % count:
            return None
        terms[tuple(rest)] = n // count
    return ex.poly(terms)


def digits(number: Index, extents: Sequence[Index]) -> list[Index]:
    """Return the indices of the element at a row-major position."""
    indices = []
    for extent in reversed(extents[1:]):
        above = ex.floor_divide(number, extent)
        indices.append(number - above * extent)
        number = above
    return [number, *reversed(indices)] if extents else []


def swapped(product: Gemm) -> Gemm | None:
    """Return the product that gives the transpose of each matrix. The kernel may not be able to run it."""
    if len(product.rows) > 1 or product.a.dtype is not product.b.dtype:
        return None
    batch, inner, (columns, rows) = (
        [Axis(n, b, a) for n, a, b in axes]
        for axes in (product.batch, product.inner, [*product.rows, product.columns])
    )
    return Gemm(
        product.b, product.b_start, product.a, product.a_start, product.c, batch, [rows], inner, columns
    )


def is_runnable(product: Gemm) -> bool:
    return 1 in (product.columns.b, product.inner[-1].b)


def moved(product: Gemm, axes: Sequence[Axis], number: Index) -> Gemm:
    """Return the product for one position along some axes, with no batch."""
    pairs = list(zip(digits(number, [axis.extent for axis in axes]), axes))
    a_start = product.a_start + sum(i * axis.a for i, axis in pairs)
    b_start = product.b_start + sum(i * axis.b for i, axis in pairs)
    return dataclasses.replace(product, a_start=a_start, b_start=b_start, batch=[Axis(1)])


def without_ones(nest: Nest) -> Nest:
    ones = [axis for axis, n in enumerate(nest.extents) if n == 1]
    return nest.without(ones) if ones else nest


class Matrices(NamedTuple):
    """A batch of matrices, and the layouts of the buffers that are known to have a part for each row."""

    batches: Index
    rows: Index
    layouts: dict[Buffer, Layout]

    def steps(self, layout: Layout) -> tuple[Index, Index]:
        """Return the strides from row to row, and along a row."""
        return (1, self.rows) if layout.is_transposed else (layout.length, 1)

    def address(self, layout: Layout, batch: Index, row: Index, column: Index) -> Index:
        down, along = self.steps(layout)
        return batch * self.rows * layout.length + row * down + column * along

    # Nests.

    def place(self, nest: Nest, held: Mapping[Buffer, Layout]) -> Place | None:
        """Return a nest's place, if each of its rows needs only the same row of these buffers."""
        loads = [x for x in nest.loads if x.buffer in held]
        if not loads and (buffer := nest.writes()[0]) in held:
            place = self._place_of(nest, only_store(nest).address, held[buffer])
        else:
            place = self._place_of(nest, loads[0].address, held[loads[0].buffer]) if loads else None
        if place is None or nest.updates or nest.ordered or len(nest.writes()) > 1:
            return None
        outer = sum(1 << axis for axis in (place.row, *place.batch))
        if any(outer >> axis & 1 for axis in nest.reduced) or any(
            ex.loops_of(n) & outer for n in nest.extents
        ):
            return None
        fits = all(
            not x.guard and self.column(nest, place, x.address, held[x.buffer]) is not None for x in loads
        )
        return place if fits else None

    def _place_of(self, nest: Nest, address: Index, layout: Layout) -> Place | None:
        free = {axis: ex.stride(address, axis) for axis in range(len(nest.extents))}
        down = self.steps(layout)[0]
        row = next((axis for axis in free if free[axis] == down and nest.extents[axis] == self.rows), None)
        if row is None:
            return None
        del free[row]
        batch: list[int] = []
        while (count := ex.product(nest.extents[axis] for axis in batch)) != self.batches:
            axis = next((axis for axis in free if free[axis] == count * self.rows * layout.length), None)
            if axis is None:
                return None
            del free[axis]
            batch.insert(0, axis)
        return Place(row, tuple(batch))

    def column(self, nest: Nest, place: Place, address: Index, layout: Layout) -> Index | None:
        """Return how far along its row an element is, unless it may be in another row."""
        batch = ex.flat([nest.extents[axis] for axis in place.batch], list(map(ex.loop, place.batch)))
        rest = address - self.address(layout, batch, ex.loop(place.row), 0)
        outer = sum(1 << axis for axis in (place.row, *place.batch))
        if ex.loops_of(rest) & outer or (type(rest) is ex.Poly and rest.buffers):
            return None
        return quotient(rest, self.rows) if layout.is_transposed else rest

    def layout_written(self, nest: Nest, place: Place) -> Layout | None:
        """Return the layout of the buffer that a nest fills, if it fills all of it."""
        store = only_store(nest)
        gone = {place.row, *place.batch, *(() if nest.scan else nest.reduced)}
        length = ex.product(n for axis, n in enumerate(nest.extents) if axis not in gone)
        if ex.loops_of(length) or ex.product(store.buffer.shape) != self.batches * self.rows * length:
            return None
        layouts = Layout(length), Layout(length, True)
        return next((x for x in layouts if self.column(nest, place, store.address, x) is not None), None)

    def narrowed_nest(self, nest: Nest, place: Place, strip: Strip) -> Nest:
        """Return the nest for a strip. Its first loop is over the rows."""

        def within(buffer: Buffer, address: Index) -> Index:
            column = self.column(nest, place, address, self.layouts[buffer])
            assert column is not None
            return (ex.loop(place.row) - strip.first) * strip.parts[buffer].shape[1] + column

        def from_part(x: Expr) -> Expr | None:
            is_held = x.op == "load" and x.buffer in strip.parts
            return ex.load(strip.parts[x.buffer], within(x.buffer, x.address)) if is_held else None

        inner = [axis for axis in range(len(nest.extents)) if axis != place.row and axis not in place.batch]
        indices = dict(zip(place.batch, digits(strip.batch, [nest.extents[axis] for axis in place.batch])))
        indices |= {axis: ex.loop(new) for new, axis in enumerate(inner, 1)}
        indices[place.row] = strip.first + ex.loop(0)
        reindex = ex.reindexer([indices[axis] for axis in range(len(nest.extents))])
        buffer, address, value, combine = only_store(nest)
        value = ex.rewriter(from_part, lambda x: not x.buffers.isdisjoint(strip.parts))(value)
        stores = [Store(strip.parts[buffer], reindex(within(buffer, address)), reindex(value), combine)]
        lengths = (reindex(nest.extents[axis]) if strip.width is None else strip.width for axis in inner)
        extents = strip.height, *lengths
        if not combine:
            return Nest(extents, stores)
        return Nest(extents, [], stores, tuple(inner.index(axis) + 1 for axis in nest.reduced), nest.scan)

    def copy_out(self, buffer: Buffer, strip: Strip, target: Buffer) -> Nest:
        """Return the nest that puts a strip's part of a buffer in a whole one."""
        part = strip.parts[buffer]
        address = self.address(self.layouts[buffer], strip.batch, strip.first + ex.loop(0), ex.loop(1))
        value = ex.load(part, ex.loop(0) * part.shape[1] + ex.loop(1))
        return without_ones(Nest(part.shape, [Store(target, address, value)]))

    # Products.

    def batch_axes(self, product: Gemm) -> list[Axis] | None:
        """Return the axes that number the matrices, if a product's rows are theirs."""
        *axes, last = *product.batch, *product.rows
        if (count := quotient(last.extent, self.rows)) is None:
            return None
        axes = [axis for axis in (*axes, Axis(count, last.a * self.rows)) if axis.extent != 1]
        return axes if ex.product(axis.extent for axis in axes) == self.batches else None

    def reads_in_order(self, product: Gemm, axes: Sequence[Axis]) -> bool:
        """Whether these axes take a product through the matrices of `a` one after another."""
        step = self.rows * self.layouts[product.a].length
        count: Index = 1
        for axis in reversed(axes):
            if axis.extent != 1 and axis.a != step * count:
                return False
            count = count * axis.extent
        return product.a_start == 0 and count == self.batches

    def narrowed_product(self, product: Gemm, strip: Strip) -> Gemm:
        """Return a strip of a product whose rows are those of the matrices."""
        axes, down = self.batch_axes(product), product.rows[-1].a
        assert axes is not None
        part = moved(product, axes, strip.batch)
        part.c = strip.parts[product.c]
        if (held := strip.parts.get(product.a)) is None:
            part.a_start, part.rows = part.a_start + strip.first * down, [Axis(strip.height, down)]
            part.columns = part.columns._replace(extent=part.c.shape[1])
        else:
            part.a, part.a_start, part.rows = held, 0, [Axis(strip.height, held.shape[1])]
            part.inner = [Axis(held.shape[1], 1, product.inner[0].b)]
        return part


def only_store(nest: Nest) -> Store:
    return (nest.stores + nest.totals)[0]
