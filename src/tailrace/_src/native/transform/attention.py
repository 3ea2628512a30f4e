"""Runs attention, and whatever has its form, by strips of rows. So its memory is linear in the length.

The form is a product with a short sum and a large result, work along the rows of that, and products or
totals that make it small again. The buffers of the large size are the *squares*. No square is ever whole: a
strip of each lives in the cache of the thread that needs it. A gradient computes its strips again.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Block, Buffer, Dense, Gemm, If, Merge, Nest, Step, Store
from tailrace._src.native.ir.routines import Routine
from tailrace._src.native.transform.chains import Chain, Link, Role, as_strips
from tailrace._src.native.transform.masks import Mask, find_mask
from tailrace._src.native.transform.strip_rows import Layout, Matrices, is_runnable, quotient, swapped

# The sum of the first product is at most this long, and no longer than a row.
_MOST_DEPTH = 256
# Matrices with a shorter side are as well off whole. Rows that strips compute twice must be twice as long.
_LEAST_SIDE = 128
# So are squares of fewer bytes than this, and those with too few rows in all for the threads to share.
_LEAST_BYTES, _LEAST_ROWS = 1 << 22, 1024
# Strips are faster if they leave out columns, or if they are computed once and keys of at most this many
# elements stay in the cache. Otherwise they take up to a sixth longer, and are only to save these bytes.
_MOST_NEAR_KEYS, _MOST_WHOLE_BYTES = 1 << 17, 1 << 26
# Shorter rows have too few groups of columns to pay for looking at a mask.
_LEAST_MASKED_SIDE = 256
# What a number of matrices that is not known is taken to be.
_TYPICAL_BATCHES = 64
# Once for the result, and once for the gradients.
_MOST_CHAINS = 2


def strip_attention(block: Block) -> None:
    """Replace the steps of each attention, in a block that is not yet fused and in those inside it."""
    for step in block.steps:
        for inner in step.blocks():
            strip_attention(inner)
    uses = None
    for seed in [step for step in block.steps if isinstance(step, Gemm) and _is_large(step)]:
        uses = uses or _Uses(block)
        squares = _find_squares(seed, uses) if seed in uses.order else None
        if squares and (steps := _Arrangement(squares, uses).steps(block)):
            block.steps, uses = steps, None


def _is_below(size: Index, limit: int) -> bool:
    return type(size) is int and size < limit


def _depth(product: Gemm) -> Index:
    return ex.product(axis.extent for axis in product.inner)


def _is_large(product: Gemm) -> bool:
    depth, columns = _depth(product), product.columns.extent
    if not product.c.dtype.is_floating or type(depth) is not int or depth > _MOST_DEPTH:
        return False
    return not _is_below(columns, max(depth, _LEAST_SIDE)) and not _is_below(product.c.bytes, _LEAST_BYTES)


def _needs(step: Step) -> set[Buffer]:
    return set(step.reads()).union(*(inner.captured() for inner in step.blocks()))


class _Uses:
    """The steps of a block that read and write each buffer."""

    def __init__(self, block: Block) -> None:
        self.order = {step: i for i, step in enumerate(block.steps)}
        self.needs = {step: _needs(step) for step in block.steps}
        self.results = {y.buffer for y in block.results}
        self.readers: dict[Buffer, list[Step]] = collections.defaultdict(list)
        self.writers: dict[Buffer, list[Step]] = collections.defaultdict(list)
        for step, needs in self.needs.items():
            for buffer in needs:
                self.readers[buffer].append(step)
            for buffer in step.writes():
                self.writers[buffer].append(step)


def _find_squares(seed: Gemm, uses: _Uses) -> _Squares | None:
    """Rows are what the softmax runs along, which may be either side of the product."""
    reader = next(iter(uses.readers[seed.c]), None)
    if not isinstance(reader, Nest):
        return None
    width, (*outer, height) = seed.columns.extent, (axis.extent for axis in (*seed.batch, *seed.rows))
    # Heads that share their keys are one run of rows to the product, but not to the nest.
    address = next(x.address for x in reader.loads if x.buffer is seed.c)
    for axis, n in enumerate(reader.extents):
        if (
            ex.stride(address, axis) == width
            and axis not in reader.reduced
            and (heads := quotient(height, n)) is not None
        ):
            outer, height = [*outer, heads], n
    if _is_below(height, _LEAST_SIDE):
        return None
    for rows, layout in ((height, Layout(width)), (width, Layout(height, True))):
        squares = _Squares(Matrices(ex.product(outer), rows, {}), layout.length, uses)
        if squares.add_source(seed, layout) and squares.spread(seed.c):
            return squares
    return None


class _Squares:
    """The squares of one attention, and the steps that make and use them."""

    def __init__(self, matrices: Matrices, columns: Index, uses: _Uses) -> None:
        self.matrices, self.columns, self.uses = matrices, columns, uses
        self.layouts: dict[Buffer, Layout] = {}
        self.makers: dict[Buffer, Step] = {}
        self.links: dict[Step, Link] = {}

    def _add(self, step: Step, link: Link, layout: Layout | None, is_square: bool) -> bool:
        (buffer,) = step.writes()
        if len(self.uses.writers[buffer]) > 1 or (is_square and buffer in self.uses.results):
            return False
        # A copy, as the whole form may change a product.
        self.links[step] = (
            link._replace(step=dataclasses.replace(link.step)) if isinstance(step, Gemm) else link
        )
        if layout:
            self.matrices.layouts[buffer] = layout
        if layout and is_square:
            self.layouts[buffer], self.makers[buffer] = layout, step
        return True

    def add_source(self, step: Step, layout: Layout) -> bool:
        """Take in a step that makes a square from other things."""
        if isinstance(step, Nest):
            place = None if step.totals else self.matrices.place(step, {step.writes()[0]: layout})
            fits = place and self.matrices.layout_written(step, place) == layout
            return bool(fits) and self._add(step, Link(Role.NEST, step, place), layout, True)
        product = None if not isinstance(step, Gemm) else swapped(step) if layout.is_transposed else step
        if product is None or not is_runnable(product) or product.columns.extent != self.columns:
            return False
        is_apart = self.matrices.batch_axes(product) is not None and self.layouts.keys().isdisjoint(
            step.reads()
        )
        return is_apart and self._add(step, Link(Role.ROWS, product), layout, True)

    def spread(self, first: Buffer) -> bool:
        """Take in all that follows from a square, and then the other sources of that. Say if it all fits."""
        waiting = [first]
        for square in waiting:
            for step in (step for step in self.uses.readers[square] if step not in self.links):
                if not self._add_reader(step):
                    return False
                waiting += [buffer for buffer in step.writes() if buffer in self.layouts]
        nests = [link for link in self.links.values() if isinstance(link.step, Nest)]
        if not any(isinstance(link.step, Nest) and link.step.totals for link in nests):
            return False
        for link in nests:
            nests += self._add_other_sources(link)
        # A step was taken in before all the squares that it reads were known.
        return all(self._still_fits(step, link) for step, link in self.links.items())

    def _add_other_sources(self, link: Link) -> list[Link]:
        """Return the nests among them. A gradient's product is such a source, and so is a dropout's mask."""
        nest, place, found = link.step, link.place, []
        assert isinstance(nest, Nest) and place
        size = self.matrices.batches * self.matrices.rows * self.columns
        for x in nest.loads:
            makers, readers = self.uses.writers[x.buffer], self.uses.readers[x.buffer]
            if not makers or makers[0] in self.links or ex.product(x.buffer.shape) != size:
                continue
            if not all(isinstance(step, Nest) and step in self.links for step in readers):
                continue
            for layout in (Layout(self.columns), Layout(self.columns, True)):
                is_aligned = self.matrices.column(nest, place, x.address, layout) is not None
                if is_aligned and self.add_source(makers[0], layout):
                    found += [self.links[makers[0]]] if isinstance(makers[0], Nest) else []
                    break
        return found

    def _still_fits(self, step: Step, link: Link) -> bool:
        if isinstance(link.step, Nest):
            return self.matrices.place(link.step, self.layouts) == link.place
        assert isinstance(link.step, Gemm)
        return link.step.b not in self.layouts and (link.step.a in self.layouts) != (
            link.step.c in self.layouts
        )

    def _add_reader(self, step: Step) -> bool:
        if isinstance(step, Nest):
            place = self.matrices.place(step, self.layouts)
            layout = place and self.matrices.layout_written(step, place)
            if not layout:
                return False
            return self._add(step, Link(Role.NEST, step, place), layout, layout.length == self.columns)
        product = None if not isinstance(step, Gemm) else step if step.a in self.layouts else swapped(step)
        if product is None or len(product.inner) > 1:
            return False
        matrices, (inner,), is_swapped = self.matrices, product.inner, product is not step
        down, along = matrices.steps(self.layouts[product.a])
        if (inner.extent, inner.a, product.rows[-1].a) == (self.columns, along, down):
            axes = matrices.batch_axes(product)
            fits = axes is not None and matrices.reads_in_order(product, axes) and is_runnable(product)
            layout = Layout(product.columns.extent, is_swapped)
            return fits and self._add(step, Link(Role.ROWS, product), layout, False)
        is_across = (inner.extent, inner.a) == (matrices.rows, down) and product.rows == [
            (self.columns, along, 0)
        ]
        fits = is_across and matrices.reads_in_order(product, product.batch)
        return fits and self._add(step, Link(Role.SUM, product, is_swapped=is_swapped), None, False)

    def behind(self, step: Step) -> set[Step]:
        """Return a step, and those that make the squares that it needs."""
        found = [step]
        for each in found:
            makers = (self.makers[buffer] for buffer in each.reads() if buffer in self.makers)
            found += [maker for maker in makers if maker not in found]
        return set(found)


class _Arrangement:
    """Gathers the steps of an attention into as few chains as it can. Steps only ever move down."""

    def __init__(self, squares: _Squares, uses: _Uses) -> None:
        self.squares, self.uses = squares, uses
        self.items: list[Step | dict[Step, Link]] = []
        # The chain that is open, the layouts of the totals that it makes, and the steps that must follow it.
        self.chain: dict[Step, Link] = {}
        self.totals: dict[Buffer, Layout] = {}
        self.later: list[Step] = []
        # What all of those write, and what the last kind use.
        self.pending: set[Buffer] = set()
        self.awaited: set[Buffer] = set()

    def steps(self, block: Block) -> list[Step] | None:
        """Return the block's new steps, unless the old ones are better."""
        for step in block.steps:
            self._take(step)
        self._close()
        chains = [item for item in self.items if isinstance(item, dict)]
        # Each chain may be in a branch of its own, and so scans the mask itself.
        masks = [self._mask(chains) for _ in chains]
        pays = self._pays(is_recomputed=len(chains) > 1, is_masked=any(masks))
        if len(chains) > _MOST_CHAINS or ex.is_constant(pays, False):
            return None
        steps: list[Step] = []
        for item in self.items:
            steps += self._replacement(item, chains, masks.pop(), pays) if isinstance(item, dict) else [item]
        return steps

    def _take(self, step: Step) -> None:
        squares = self.squares
        if step in squares.links:
            if squares.layouts.keys().isdisjoint(step.writes()):
                self._join(squares.behind(step))
                self._note(step)
        elif self.pending.isdisjoint(self.uses.needs[step]) and self.awaited.isdisjoint(step.writes()):
            self.items.append(step)
        elif link := self._over_totals(step):
            self.chain[step] = link
            self._note(step)
        elif isinstance(step, (Nest, Gemm, Routine)):
            self.later.append(step)
            self.pending.update(step.writes())
            self.awaited.update(step.writes(), step.reads())
        else:
            self._close()
            self.items.append(step)

    def _note(self, step: Step) -> None:
        (buffer,) = step.writes()
        self.pending.add(buffer)
        if isinstance(step, Nest):
            self.totals[buffer] = self.squares.matrices.layouts[buffer]

    def _over_totals(self, step: Step) -> Link | None:
        """Return the link for a nest that makes more of the chain's totals, such as their reciprocals."""
        matrices = self.squares.matrices
        waits_for = self.pending & self.uses.needs[step]
        if not isinstance(step, Nest) or not waits_for or not self.totals.keys() >= waits_for:
            return None
        place = matrices.place(step, self.totals)
        layout = place and matrices.layout_written(step, place)
        if not layout or layout.length != 1 or len(self.uses.writers[step.writes()[0]]) > 1:
            return None
        matrices.layouts[step.writes()[0]] = layout
        return Link(Role.NEST, step, place)

    def _join(self, steps: Iterable[Step]) -> None:
        links = {step: self.squares.links[step] for step in steps}
        if not all(map(self._can_join, links.values())):
            self._close()
        self.chain |= links

    def _can_join(self, link: Link) -> bool:
        waits_for = self.pending.intersection(link.step.reads())
        if not waits_for or not isinstance(link.step, Nest):
            return not waits_for
        held = self.squares.layouts | self.totals
        return self.totals.keys() >= waits_for and self.squares.matrices.place(link.step, held) == link.place

    def _close(self) -> None:
        self.items += [self.chain, *self.later] if self.chain else self.later
        self.chain, self.totals, self.later, self.pending, self.awaited = {}, {}, [], set(), set()

    def _mask(self, chains: list[dict[Step, Link]]) -> Mask | None:
        squares = self.squares
        if _is_below(squares.columns, _LEAST_MASKED_SIDE):
            return None
        nests = {x.step: x.place for x in squares.links.values() if isinstance(x.step, Nest) and x.place}
        products = [link.step for link in squares.links.values() if isinstance(link.step, Gemm)]
        totals = [step for chain in chains for step in chain if isinstance(step, Nest) and step not in nests]
        return find_mask(squares.matrices, squares.columns, nests, products, totals)

    def _pays(self, is_recomputed: bool, is_masked: bool) -> Expr:
        """Return the condition for strips to pay. An unknown batch alone is not worth a branch."""
        (batches, rows, _), columns = self.squares.matrices, self.squares.columns
        if type(rows) is type(columns) is int and type(batches) is not int:
            batches = _TYPICAL_BATCHES
        seed = next(iter(self.squares.makers.values()))
        assert isinstance(seed, Gemm)
        size, side = batches * rows * columns * seed.c.dtype.size, _LEAST_SIDE * (1 + is_recomputed)
        is_large = ex.both(*map(ex.nonnegative, (rows - _LEAST_SIDE, columns - side, size - _LEAST_BYTES)))
        is_near = ex.nonnegative(_MOST_NEAR_KEYS - columns * _depth(seed))
        is_faster = ex.truth(is_masked) if is_masked or is_recomputed else is_near
        is_wanted = ex.either(is_faster, ex.nonnegative(size - _MOST_WHOLE_BYTES))
        # Few rows against many columns, as with a vocabulary, would read the keys again for little.
        is_tall = ex.either(is_near, ex.nonnegative(2 * rows - columns))
        return ex.both(is_large, is_wanted, is_tall, ex.nonnegative(batches * rows - _LEAST_ROWS))

    def _replacement(
        self, links: dict[Step, Link], chains: list[dict[Step, Link]], mask: Mask | None, pays: Expr
    ) -> list[Step]:
        squares, uses = self.squares, self.uses
        others = {step for other in chains if other is not links for step in other}
        steps = sorted(links, key=uses.order.__getitem__)
        # Each step that the first chain repeats is one that the whole form does once, and before.
        own = steps if links is chains[0] else [step for step in steps if step not in others]

        def is_wanted(buffer: Buffer) -> bool:
            is_repeated = buffer not in squares.layouts and not others.isdisjoint(uses.readers[buffer])
            return is_repeated or buffer in uses.results or any(x not in links for x in uses.readers[buffer])

        wanted = [buffer for step in own for buffer in step.writes() if is_wanted(buffer)]
        is_sure = pays.op == "constant"
        small = [buffer for buffer in wanted if buffer not in squares.layouts]
        targets = {buffer: buffer if is_sure else Buffer(buffer.dtype, buffer.shape) for buffer in small}
        ordered = [links[step] for step in steps]
        chain = Chain(squares.matrices, squares.columns, set(squares.layouts), ordered, targets, mask)
        by_strips = as_strips(chain, steps)
        if is_sure:
            return by_strips
        # Only the whole form of a later chain reads a square, so the strips hand on an empty one.
        given = [targets.get(buffer) or Buffer(buffer.dtype, [0]) for buffer in wanted]
        names = {buffer: Buffer(buffer.dtype, buffer.shape) for buffer in wanted}
        arms = (by_strips, given), ([_renamed(step, names) for step in own], names.values())
        blocks = [Block(some, [Dense(buffer, buffer.shape) for buffer in results]) for some, results in arms]
        return [If(pays, blocks, [Merge(buffer, {}) for buffer in wanted])]


def _renamed(step: Step, names: dict[Buffer, Buffer]) -> Step:
    """Return a step that uses other buffers. A product is changed in place."""
    if isinstance(step, Gemm):
        step.a, step.b, step.c = (names.get(buffer, buffer) for buffer in (step.a, step.b, step.c))
        return step
    assert isinstance(step, Nest)

    def replace(x: Expr) -> Expr | None:
        return ex.load(names[x.buffer], x.address) if x.op == "load" and x.buffer in names else None

    def moved(stores: list[Store]) -> list[Store]:
        return [store._replace(buffer=names.get(store.buffer, store.buffer)) for store in stores]

    nest = step.mapped(ex.rewriter(replace, lambda x: not x.buffers.isdisjoint(names)))
    return dataclasses.replace(nest, stores=moved(nest.stores), totals=moved(nest.totals))
