"""The second IR: buffers, and the steps that the driver takes over them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index

# A buffer of at most this many bytes is copied rather than shared, which lets it live in registers.
SMALL_BYTES = 128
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


class Step:
    """Something that the driver does."""

    # Whether it can fail or define a symbol, so that no loop nest may move up across it.
    barrier = True

    def reads(self) -> Sequence[Buffer]:
        return ()

    def writes(self) -> Sequence[Buffer]:
        return ()

    def blocks(self) -> Sequence[Block]:
        return ()


def _loaded(roots: Sequence[Any]) -> list[Buffer]:
    # In a fixed order, so that a graph always gives the same text, which is the key of the disk cache.
    return sorted(
        {b for root in roots if type(root) is not int for b in root.buffers}, key=lambda b: b.serial
    )


@dataclasses.dataclass(eq=False)
class Block:
    steps: list[Step] = dataclasses.field(default_factory=list)
    results: list[Dense] = dataclasses.field(default_factory=list)
    # From `memory`: the heap blocks to let go of after each step, at the start (-1) and at the end.
    dying: dict[int, list[Buffer]] = dataclasses.field(default_factory=dict)
    # From `memory`: the buffers in a variable's memory that outlast a point where Python may run, and the
    # step that uses each last.
    pinned: dict[Buffer, int] = dataclasses.field(default_factory=dict)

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


@dataclasses.dataclass(eq=False)
class Nest(Step):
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
    barrier = False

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
    def _reads(self) -> list[Buffer]:
        return _loaded(self.roots())

    def reads(self) -> Sequence[Buffer]:
        return self._reads

    def writes(self) -> Sequence[Buffer]:
        return [store.buffer for store in self.stores + self.totals]

    def mapped(self, visit: Callable[[Any], Any]) -> Nest:
        """Return a copy with every address, value and extent rewritten."""

        def each(stores: list[Store]) -> list[Store]:
            return [
                store._replace(address=visit(store.address), value=visit(store.value)) for store in stores
            ]

        extents = tuple(map(visit, self.extents))
        return dataclasses.replace(self, extents=extents, stores=each(self.stores), totals=each(self.totals))

    def without(self, dropped: Sequence[int]) -> Nest:
        """Return a copy in which these loops are gone, with 0 in their place."""
        number = {old: new for new, old in enumerate(i for i in range(len(self.extents)) if i not in dropped)}
        nest = self.mapped(
            ex.reindexer([ex.loop(number[i]) if i in number else 0 for i in range(len(self.extents))])
        )
        nest.extents = tuple(nest.extents[i] for i in number)
        nest.reduced = tuple(number[i] for i in self.reduced if i in number)
        nest.ordered = tuple(number[i] for i in self.ordered if i in number)
        return nest

    @functools.cached_property
    def cost(self) -> int:
        """Rough count of the instructions in the body."""
        return ex.total_cost(self.nodes) + len(self.stores) + len(self.totals)

    @property
    def is_tiny(self) -> bool:
        """Whether to unroll it into the driver, where its values can stay in registers."""
        count = ex.product(self.extents)
        return type(count) is int and (count <= 4 or (count <= 32 and count * self.cost <= 96))


@dataclasses.dataclass(eq=False)
class Kernel(Step):
    """Nests that share their first `depth` loops, compiled as one function."""

    nests: list[Nest]
    depth: int = 0
    # Buffers of which only one row, of this many elements, is ever alive.
    rows: dict[Buffer, int] = dataclasses.field(default_factory=dict)
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [buffer for nest in self.nests for buffer in nest.reads() if buffer not in self.rows]

    def writes(self) -> Sequence[Buffer]:
        return [buffer for nest in self.nests for buffer in nest.writes() if buffer not in self.rows]


class Axis(NamedTuple):
    """A loop of a matrix product, with its stride in each operand."""

    extent: Index
    a: Index = 0
    b: Index = 0


@dataclasses.dataclass(eq=False)
class Gemm(Step):
    """c[batch, rows, columns] = the sum over `inner` of a * b, which are read in place."""

    a: Buffer
    a_start: Index
    b: Buffer
    b_start: Index
    c: Buffer
    batch: list[Axis]
    rows: list[Axis]
    inner: list[Axis]
    columns: Axis
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.a, self.b]

    def writes(self) -> Sequence[Buffer]:
        return [self.c]


@dataclasses.dataclass(eq=False)
class Sort(Step):
    """Fills each row of `order` with the positions of the smallest uint64 keys, ties in order."""

    keys: Dense
    order: Buffer  # Its last axis may be shorter than that of the keys.
    scratch: Buffer
    barrier = False
    # Up to this many positions are found by insertion, which needs no scratch.
    FEW = 16

    def reads(self) -> Sequence[Buffer]:
        return [self.keys.buffer]

    def writes(self) -> Sequence[Buffer]:
        return [self.order, self.scratch]


@dataclasses.dataclass(eq=False)
class Define(Step):
    symbol: Expr
    value: Expr

    def reads(self) -> Sequence[Buffer]:
        return _loaded([self.value])


@dataclasses.dataclass(eq=False)
class Guard(Step):
    """Unless `ok`, the call fails at `site`, and reports these integers."""

    ok: Expr
    site: int
    facts: Sequence[Expr]

    def reads(self) -> Sequence[Buffer]:
        return _loaded([self.ok, *self.facts])


@dataclasses.dataclass(eq=False)
class CopyOnWrite(Step):
    """`target` starts with the contents of `source`, to be updated. It is the same memory if it can be."""

    target: Buffer
    source: Buffer
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.source]

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@dataclasses.dataclass(eq=False)
class Read(Step):
    target: Buffer
    cell: Buffer
    barrier = False

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@dataclasses.dataclass(eq=False)
class Assign(Step):
    cell: Buffer
    source: Buffer
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.source]


@dataclasses.dataclass(eq=False)
class ReadOpen(Step):
    """Copies a variable whose shape may change, and takes its sizes."""

    output: Merge
    cell: Buffer

    def writes(self) -> Sequence[Buffer]:
        return [self.output.buffer]


@dataclasses.dataclass(eq=False)
class AssignOpen(Step):
    """Writes such a variable. If its sizes change, the host gives it other memory."""

    cell: Buffer
    source: Dense

    def reads(self) -> Sequence[Buffer]:
        return [self.source.buffer]


@dataclasses.dataclass(eq=False)
class Host(Step):
    """Calls Python. It fills the outputs, and makes those whose shapes have new symbols."""

    site: int
    inputs: list[Dense]
    outputs: list[Merge]
    uses_variables: bool

    def reads(self) -> Sequence[Buffer]:
        return [x.buffer for x in self.inputs]

    def writes(self) -> Sequence[Buffer]:
        return [y.buffer for y in self.outputs]


@dataclasses.dataclass(eq=False)
class AllReduce(Step):
    """Calls `MPI_Allreduce`, whose address and handles are the words of `handles`, and keeps its status."""

    source: Dense
    handles: Buffer
    target: Buffer
    status: Expr

    def reads(self) -> Sequence[Buffer]:
        return [self.source.buffer, self.handles]

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@dataclasses.dataclass(eq=False)
class If(Step):
    condition: Expr
    branches: list[Block]
    outputs: list[Merge]

    def reads(self) -> Sequence[Buffer]:
        return _loaded([self.condition])

    def writes(self) -> Sequence[Buffer]:
        return [y.buffer for y in self.outputs]

    def blocks(self) -> Sequence[Block]:
        return self.branches


@dataclasses.dataclass(eq=False)
class Loop(Step):
    """Runs `body` while the first carry is true. The outputs have the sizes that the carries end with."""

    initial: list[Dense]
    body: Block
    carries: list[Merge]
    outputs: list[Buffer]
    # Whether it also ends when a variable that the loop around it has read is assigned from outside.
    is_resumed: bool = False
    # If the body makes handles: the site that frees them, and the carries that may still hold some.
    collection: tuple[int, list[Buffer]] | None = None

    def reads(self) -> Sequence[Buffer]:
        return [x.buffer for x in self.initial]

    def writes(self) -> Sequence[Buffer]:
        return self.outputs

    def blocks(self) -> Sequence[Block]:
        return [self.body]


@dataclasses.dataclass(eq=False)
class Branch:
    """A block with memory of its own. It borrows what it reads from outside, and hands over its outputs."""

    block: Block
    outputs: list[Merge]
    arena: int = 0  # From `memory`.

    def borrowed(self) -> set[Buffer]:
        loops = (step for step in self.block.walk() if isinstance(step, Loop))
        return self.block.captured() - {carry.buffer for loop in loops for carry in loop.carries}


@dataclasses.dataclass(eq=False)
class Fork(Step):
    """Branches that may run at the same time. None uses a variable that another writes, or needs Python."""

    branches: list[Branch]
    # For replicas, a guess of the cycles that one takes. For independent loops, None.
    work: int | None

    def writes(self) -> Sequence[Buffer]:
        return [y.buffer for branch in self.branches for y in branch.outputs]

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


@dataclasses.dataclass(eq=False)
class ListNew(Step):
    target: Buffer
    length: Index
    entry: ListLayout
    barrier = False

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@dataclasses.dataclass(eq=False)
class ListQuery(Step):
    """Sets a symbol to the length of a list or, given an index, to whether that entry is there."""

    symbol: Expr
    items: Buffer
    index: Index | None
    entry: ListLayout

    def reads(self) -> Sequence[Buffer]:
        return [self.items]


@dataclasses.dataclass(eq=False)
class ListPut(Step):
    """Sets an entry, or clears it. The list grows if it must."""

    target: Buffer
    items: Buffer
    index: Index
    value: Dense | None
    entry: ListLayout
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.items] if self.value is None else [self.items, self.value.buffer]

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@dataclasses.dataclass(eq=False)
class ListGet(Step):
    """Fetches an entry, which must be there, and its sizes."""

    output: Merge
    items: Buffer
    index: Index
    entry: ListLayout

    def reads(self) -> Sequence[Buffer]:
        return [self.items]

    def writes(self) -> Sequence[Buffer]:
        return [self.output.buffer]
