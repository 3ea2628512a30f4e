"""The second IR: buffers, and the steps that the driver takes over them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import stencils
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.schedule import MOST_LANE_BYTES, MOST_SHUFFLED_STRIDE, Schedule

# A buffer of at most this many bytes is copied rather than shared, which lets it live in registers.
SMALL_BYTES = 128
# A nest is tiny if it has so few elements, or at most the second number and so few instructions in all.
_FEW_ELEMENTS, _MOST_TINY_ELEMENTS, _MOST_TINY_COST = 4, 32, 96
_serials = itertools.count()


class Buffer:
    """Row-major storage. A string is an 8-byte handle, and a list is a counted block of its own."""

    def __init__(self, dtype: DType, shape: Sequence[Index], kind: str = "local", place: int = 0) -> None:
        self.dtype, self.shape, self.serial = dtype, tuple(shape), next(_serials)
        # "local", "constant", or "argument" or "cell", whose address is at word `place` of the call.
        self.kind, self.place = kind, place
        self.values: Any = None  # A constant's array.
        # Whether a later step may want to update it in place.
        self.is_mutable = False
        # Decided by `memory`: "stack", "arena" (at offset `place`), "heap" (counted), "cell" (the memory
        # of `home`), or "outside" for what is not local.
        self.storage = "" if kind == "local" else "outside"
        self.home: Buffer | None = None
        self.bytes: Index = ex.product(shape) * dtype.size
        self.is_list = dtype is dtypes.variant
        self.is_small = type(self.bytes) is int and self.bytes <= SMALL_BYTES and not self.is_list

    def __repr__(self) -> str:
        return f"b{self.serial}"


class Dense(NamedTuple):
    """A whole value in a buffer, which may be larger or have another shape."""

    buffer: Buffer
    shape: tuple[Index, ...]


class Merge(NamedTuple):
    """Where a value from one of several places lands. An axis that has a symbol gets its size from there."""

    buffer: Buffer
    symbols: dict[int, Expr]


def leaves(values: Iterable[Any]) -> Iterator[Any]:
    """Yield what is in some fields of a step, however they nest it."""
    for x in values:
        if isinstance(x, (list, tuple, dict)):
            yield from leaves(x.values() if isinstance(x, dict) else x)
        else:
            yield x


@dataclass_transform(eq_default=False)
class Step:
    """Something that the driver does. Each kind is a dataclass, and names the fields it reads and writes.

    That is all that the transforms, the printer and the verifier need to know of a new kind.
    """

    read_fields: ClassVar[list[str]]
    written_fields: ClassVar[list[str]]
    # Whether it can fail or define a symbol, so that no loop nest may move up across it.
    barrier: ClassVar[bool]

    def __init_subclass__(cls, reads: str = "", writes: str = "", barrier: bool = True) -> None:
        cls.read_fields, cls.written_fields, cls.barrier = reads.split(), writes.split(), barrier
        dataclasses.dataclass(eq=False)(cls)

    def reads(self) -> Sequence[Buffer]:
        return _used(leaves(getattr(self, name) for name in self.read_fields))

    def outcomes(self) -> Iterator[Any]:
        """Yield the buffers that it writes and the symbols that it defines."""
        return leaves(getattr(self, name) for name in self.written_fields)

    def writes(self) -> Sequence[Buffer]:
        return [x for x in self.outcomes() if type(x) is Buffer]

    def blocks(self) -> Sequence[Block]:
        return ()


def _used(operands: Iterable[Any]) -> list[Buffer]:
    found = {b for x in operands for b in ([x] if type(x) is Buffer else getattr(x, "buffers", ()))}
    # In a fixed order, so that a graph always gives the same text, which is the key of the disk cache.
    return sorted(found, key=lambda buffer: buffer.serial)


@dataclasses.dataclass(eq=False)
class Block:
    steps: list[Step] = dataclasses.field(default_factory=list)
    results: list[Dense] = dataclasses.field(default_factory=list)
    # From `memory`: the heap blocks to let go of after each step, at the start (-1) and at the end.
    dying: dict[int, list[Buffer]] = dataclasses.field(default_factory=dict)
    # From `memory`: the buffers in a variable's memory that outlast a point where Python may run, and the
    # step that uses each last.
    pinned: dict[Buffer, int] = dataclasses.field(default_factory=dict)
    # From `memory`: the bytes of the arena, for the whole plan and for a branch of a fork.
    arena: int = 0

    def captured(self) -> set[Buffer]:
        """Return the buffers that the block reads and does not make."""
        used = {y.buffer for y in self.results}
        for step in reversed(self.steps):
            used.update(step.reads(), *(inner.captured() for inner in step.blocks()))
            used.difference_update(step.writes())
        return used

    def walk(self) -> Iterator[Step]:
        for each in self.steps:
            yield each
            for block in each.blocks():
                yield from block.walk()


class Store(NamedTuple):
    buffer: Buffer
    address: Index
    value: Expr
    # For a total, the operation that combines the values.
    combine: str = ""


class Nest(Step, barrier=False):
    """Loops, one for each extent, around some stores."""

    extents: tuple[Index, ...]
    stores: list[Store]
    # These are combined over the `reduced` loops and stored after them, or at every step for a `scan`.
    totals: list[Store] = dataclasses.field(default_factory=list)
    reduced: tuple[int, ...] = ()
    scan: bool = False
    # Loops in which two iterations may store to one address.
    ordered: tuple[int, ...] = ()
    # Whether it changes a buffer that an earlier step has filled.
    updates: bool = False
    schedule: Schedule | None = None

    def roots(self) -> list[Any]:
        return [x for store in self.stores + self.totals for x in (store.address, store.value)]

    @functools.cached_property
    def nodes(self) -> list[Expr | ex.Poly]:
        """Every expression in the addresses and values, operands first."""
        return ex.walk(self.roots())

    @functools.cached_property
    def loads(self) -> list[Expr]:
        return [x for x in self.nodes if type(x) is Expr and x.op == "load"]

    @functools.cached_property
    def stencils(self) -> list[Expr]:
        return stencils.among(self.nodes)

    @functools.cached_property
    def _reads(self) -> list[Buffer]:
        return _used([*self.roots(), *self.extents])

    def reads(self) -> Sequence[Buffer]:
        return self._reads

    def writes(self) -> Sequence[Buffer]:
        return [store.buffer for store in self.stores + self.totals]

    def mapped(self, visit: Callable[[Any], Any]) -> Nest:
        """Return a copy with every address, value and extent rewritten."""

        def each(stores: list[Store]) -> list[Store]:
            return [s._replace(address=visit(s.address), value=visit(s.value)) for s in stores]

        extents = tuple(map(visit, self.extents))
        return dataclasses.replace(self, extents=extents, stores=each(self.stores), totals=each(self.totals))

    def without(self, dropped: Sequence[int]) -> Nest:
        """Return a copy in which these loops are gone, with 0 in their place."""
        number = {old: new for new, old in enumerate(i for i in range(len(self.extents)) if i not in dropped)}
        indices = [ex.loop(number[i]) if i in number else 0 for i in range(len(self.extents))]
        nest = self.mapped(ex.reindexer(indices))
        nest.extents = tuple(nest.extents[i] for i in number)
        nest.reduced = tuple(number[i] for i in self.reduced if i in number)
        nest.ordered = tuple(number[i] for i in self.ordered if i in number)
        return nest

    def collapsed(self, depth: int = 0) -> Nest:
        """Join neighbouring loops that step through memory as one. The first `depth` stay."""
        nest = self
        for inner in range(len(nest.extents) - 1, depth, -1):
            outer, extent = inner - 1, nest.extents[inner]
            alike = all((outer in some) == (inner in some) for some in (nest.reduced, nest.ordered))
            bounded = any(ex.loops_of(n) >> outer & 0b11 for n in nest.extents)
            bare = any(store.value.op == "loop" for store in nest.stores + nest.totals)
            if alike and not bounded and not bare and ex.can_merge(nest.nodes, outer, inner, extent):
                extents = (*nest.extents[:inner], nest.extents[outer] * extent, *nest.extents[inner + 1 :])
                nest = dataclasses.replace(nest, extents=extents).without([outer])
        return nest

    @functools.cached_property
    def cost(self) -> int:
        """Rough count of the instructions in the body."""
        return ex.total_cost(self.nodes) + len(self.stores) + len(self.totals)

    @property
    def is_tiny(self) -> bool:
        """Whether it is worth unrolling into the driver, where its values can stay in registers."""
        count = ex.product(self.extents)
        if type(count) is not int or count > _MOST_TINY_ELEMENTS or self.stencils:
            return False
        if count > 1 and self.cost >= ex.SERIES_COST:
            # One vector takes no longer than one element does.
            return False
        return count <= _FEW_ELEMENTS or count * self.cost <= _MOST_TINY_COST

    def most_steps(self, axes: Iterable[int]) -> Index:
        """Bound the product of some extents. One that depends on a loop is largest in the first step."""
        at_start = ex.reindexer([0] * len(self.extents))
        return ex.product(at_start(self.extents[axis]) for axis in axes)

    def item_sizes(self) -> set[int]:
        """Return the bytes of a lane, for all the values that would be vectors."""
        values = (x for x in self.nodes if type(x) is Expr and x.op not in ("loop", "index", "nonnegative"))
        sizes = {x.dtype.size for x in values if x.loops} | {buffer.dtype.size for buffer in self.writes()}
        return {min(size, MOST_LANE_BYTES) for size in sizes}

    def can_vectorise(self, axis: int) -> bool:
        is_serial = axis in self.ordered or (self.scan and axis in self.reduced)
        sets_an_extent = any(ex.loops_of(n) >> axis & 1 for n in self.extents)
        sets_an_extent |= any(stencils.shaping_loops(x) >> axis & 1 for x in self.stencils)
        return not is_serial and not sets_an_extent

    def transposed_loops(self) -> tuple[int, int] | None:
        """For a plain copy that reads along one loop and writes along another, return those two."""
        if self.totals or self.updates or len(self.stores) > 1:
            return None
        ((_, address, value, _),) = self.stores
        if value.op != "load" or value.guard or value.dtype.size > MOST_LANE_BYTES:
            return None
        axes = range(len(self.extents))
        reads, writes = ([ex.stride(index, axis) for axis in axes] for index in (value.address, address))
        if any(step is None or ex.loops_of(step) for step in reads + writes):
            return None
        is_transposed = 1 in reads and 1 in writes and reads.index(1) != writes.index(1)
        return (reads.index(1), writes.index(1)) if is_transposed else None

    def can_interleave(self, rows: int, row: int) -> bool:
        """Whether the second loop is a short row, and the first goes through rows that lie together."""
        n = self.extents[row]
        if type(n) is not int or n > MOST_SHUFFLED_STRIDE or self.totals or self.updates or self.stencils:
            return False
        if any(buffer.dtype.size > MOST_LANE_BYTES for buffer in self.writes()):
            return False
        steps = {(ex.stride(store.address, rows), ex.stride(store.address, row)) for store in self.stores}
        return steps == {(n, 1)} and not any(map(ex.loops_of, self.extents))

    def crossing_loads(self, down: int, across: int) -> list[Expr]:
        """Return the loads that lie along the first loop and cross the second, and can be read early."""

        def crosses(x: Expr) -> bool:
            step = ex.stride(x.address, across)
            if step is None or step in (0, -1) or ex.is_unit(step) or ex.loops_of(step):
                return False
            if not ex.is_unit(ex.stride(x.address, down)):
                return False
            return not x.guard and len(x.buffers) == 1 and x.dtype.size <= MOST_LANE_BYTES

        return [] if self.updates or self.stencils else list(filter(crosses, self.loads))

    def streams(self) -> list[Buffer]:
        """Return the buffers that it reads or writes in order, one element for each step."""
        own = ex.flat(self.extents)
        read = [x.buffer for x in self.loads if x.address == own]
        return list(dict.fromkeys(read + [store.buffer for store in self.stores if store.address == own]))

    def strides(self, axis: int) -> list[Index | None]:
        """Return the distinct steps that the loads take along a loop."""
        return list(dict.fromkeys(ex.stride(x.address, axis) for x in self.loads))

    def borders(self, axis: int, around: Iterable[int]) -> list[Expr]:
        """Return the conditions, such as a pad's, that fail only at the ends of a loop within others."""
        known = sum(1 << i for i in {axis, *around})
        tests = (x for x in self.nodes if type(x) is Expr and x.op == "nonnegative" and not x.buffers)
        return [x for x in tests if not x.loops & ~known and type(ex.stride(x.args[0], axis)) is int]


class Kernel(Step, barrier=False):
    """Nests that share their first `depth` loops, compiled as one function."""

    nests: list[Nest]
    depth: int = 0
    # Buffers of which only one row, of this many elements, is ever alive.
    rows: dict[Buffer, int] = dataclasses.field(default_factory=dict)

    def reads(self) -> Sequence[Buffer]:
        return [buffer for nest in self.nests for buffer in nest.reads() if buffer not in self.rows]

    def writes(self) -> Sequence[Buffer]:
        return [buffer for nest in self.nests for buffer in nest.writes() if buffer not in self.rows]


def nests_of(step: Step) -> Sequence[Nest]:
    if isinstance(step, Gemm):
        return [step.epilogue] if step.epilogue else []
    return step.nests if isinstance(step, Kernel) else [step] if isinstance(step, Nest) else []


def may_overwrite(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether a step is done with each element of `old` when it stores the same element of `new`."""
    # A product reads its operands after some strips are finished.
    nests = () if isinstance(step, Gemm) else nests_of(step)
    stores = [(i, store) for i, nest in enumerate(nests) for store in nest.stores if store.buffer is new]
    if len(stores) != 1 or old.dtype.size != new.dtype.size:
        return False
    ((place, store),) = stores
    return all(
        i <= place and nest.extents == nests[place].extents and x.address == store.address
        for i, nest in enumerate(nests)
        for x in nest.loads
        if x.buffer is old
    )


class Axis(NamedTuple):
    """A loop of a matrix product, with its stride in each operand."""

    extent: Index
    a: Index = 0
    b: Index = 0


class Weight(NamedTuple):
    """What a product's `b` follows from, through `steps`. Those run only if its site has no panels for it."""

    buffer: Buffer
    steps: list[Step]
    site: int


class Gemm(Step, reads="a b", writes="c", barrier=False):
    """c[batch, rows, columns] = the sum over `inner` of a * b, which are read in place.

    `b` may have a narrower dtype, and is then converted. If `a` has too, they are a pair that the processor
    multiplies in groups (`codegen/gemm/narrow.py`). Those fill the last axis of the sum, and lie together
    in `a`. The pair's `b_offset` is in the result.
    """

    a: Buffer
    a_start: Index
    b: Buffer
    b_start: Index
    c: Buffer
    batch: list[Axis]
    rows: list[Axis]
    inner: list[Axis]
    columns: Axis
    # Runs on each finished strip of `c`, and reads only the same elements of it. It may overwrite them.
    epilogue: Nest | None = None
    weight: Weight | None = None

    def parts(self) -> list[Step]:
        return [*(self.weight.steps if self.weight else ()), *([self.epilogue] if self.epilogue else ())]

    def reads(self) -> Sequence[Buffer]:
        found = {self.a, self.b, *(buffer for part in self.parts() for buffer in part.reads())}
        return _used(found.difference(self.outcomes()))

    def outcomes(self) -> Iterator[Any]:
        return iter(dict.fromkeys([self.c, *(buffer for part in self.parts() for buffer in part.writes())]))


class Define(Step, reads="value", writes="symbol"):
    symbol: Expr
    value: Expr


class Guard(Step, reads="ok facts"):
    """Unless `ok`, the call fails at `site`, and reports these integers."""

    ok: Expr
    site: int
    facts: Sequence[Expr]


class CopyOnWrite(Step, reads="source", writes="target", barrier=False):
    """`target` starts with the contents of `source`, to be updated.

    If both are heap blocks and nothing else has a count on the source, it is handed on. Else it is copied.
    """

    target: Buffer
    source: Buffer


class Read(Step, writes="target", barrier=False):
    target: Buffer
    cell: Buffer


class Assign(Step, reads="source", barrier=False):
    cell: Buffer
    source: Buffer


class ReadOpen(Step, writes="output"):
    """Copies a variable whose shape may change, and takes its sizes."""

    output: Merge
    cell: Buffer


class AssignOpen(Step, reads="source"):
    """Writes such a variable. If its sizes change, the host gives it other memory."""

    cell: Buffer
    source: Dense


class Host(Step, reads="inputs", writes="outputs"):
    """Calls Python. It fills the outputs, and makes those whose shapes have new symbols."""

    site: int
    inputs: list[Dense]
    outputs: list[Merge]
    uses_variables: bool


class Extern(Step, reads="address arguments", writes="outputs status"):
    """Calls the C function at an address, and keeps the `int` that it returns. It may take long.

    A buffer among the arguments stands for its address. The function fills those that are also outputs.
    """

    address: Expr
    arguments: list[Buffer | Expr]
    outputs: list[Buffer]
    status: Expr

    def reads(self) -> Sequence[Buffer]:
        return [buffer for buffer in super().reads() if buffer not in self.outputs]


class If(Step, reads="condition", writes="outputs"):
    condition: Expr
    branches: list[Block]
    outputs: list[Merge]

    def blocks(self) -> Sequence[Block]:
        return self.branches


class Loop(Step, reads="initial", writes="outputs"):
    """Runs `body` while the first carry is true. The outputs have the sizes that the carries end with."""

    initial: list[Dense]
    body: Block
    carries: list[Merge]
    outputs: list[Buffer]
    # Whether it also ends when a variable that the loop around it has read is assigned from outside.
    is_resumed: bool = False
    # If the body makes handles: the site that frees them, and the carries that may still hold some.
    collection: tuple[int, list[Buffer]] | None = None
    # Whether it ends when a signal handler raises, and leaves that exception to the steps after it.
    defers_interrupts: bool = False

    def blocks(self) -> Sequence[Block]:
        return [self.body]


class Branch(NamedTuple):
    """A block with memory of its own. It borrows what it reads from outside, and hands over its outputs."""

    block: Block
    outputs: list[Merge]

    def borrowed(self) -> set[Buffer]:
        loops = (step for step in self.block.walk() if isinstance(step, Loop))
        return self.block.captured() - {carry.buffer for loop in loops for carry in loop.carries}


class Fork(Step, writes="outputs"):
    """Branches that may run at the same time. None uses a variable that another writes, or needs Python."""

    branches: list[Branch]
    # For replicas, a guess of the cycles that one takes. For independent loops, None.
    work: int | None

    @property
    def outputs(self) -> list[Merge]:
        return [y for branch in self.branches for y in branch.outputs]

    def blocks(self) -> Sequence[Block]:
        return [branch.block for branch in self.branches]


class ListLayout(NamedTuple):
    """How a list keeps an element: 1 and a small value itself, or a pointer and the sizes of `axes`.

    The first word of a missing entry is 0.
    """

    inline_bytes: int | None
    axes: tuple[int, ...]

    @property
    def words(self) -> int:
        return 1 + (len(self.axes) if self.inline_bytes is None else -(-self.inline_bytes // 8))


class ListNew(Step, writes="target", barrier=False):
    target: Buffer
    length: Index
    layout: ListLayout


class ListQuery(Step, reads="items", writes="symbol"):
    """Sets a symbol to the length of a list or, given an index, to whether that entry is there."""

    symbol: Expr
    items: Buffer
    index: Index | None
    layout: ListLayout


class ListPut(Step, reads="items value", writes="target", barrier=False):
    """Sets an entry, or clears it. The list grows if it must."""

    target: Buffer
    items: Buffer
    index: Index
    value: Dense | None
    layout: ListLayout


class ListGet(Step, reads="items", writes="output"):
    """Fetches an entry, which must be there, and its sizes."""

    output: Merge
    items: Buffer
    index: Index
    layout: ListLayout
