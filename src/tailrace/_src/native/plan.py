"""The second IR: buffers, and the steps that the driver takes over them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.native import expr as ex
from tailrace._src.native.expr import Expr, Index

# A buffer of at most this many bytes is copied rather than shared, which lets it live in registers.
SMALL_BYTES = 128
step = dataclasses.dataclass(eq=False)


@dataclasses.dataclass(eq=False, repr=False)
class Buffer:
    """Row-major storage. A string is an 8-byte handle, and a list is a counted block of its own."""

    dtype: DType
    shape: tuple[Index, ...]
    # "local", or "argument" for inputs, constants and cells, which are at word `place` of the arguments.
    kind: str = "local"
    place: int = 0
    # A constant's elements, if it is small enough for them to be part of the code.
    values: Any = None
    # Decided by `memory`: "stack", "arena" (at offset `place`), "heap" (counted), or the storage of `home`.
    storage: str = "heap"
    home: Buffer | None = None

    def __post_init__(self) -> None:
        self.bytes: Index = ex.product(self.shape) * self.dtype.size
        self.is_list = self.dtype is dtypes.variant
        self.is_small = type(self.bytes) is int and self.bytes <= SMALL_BYTES and not self.is_list


class Dense(NamedTuple):
    """A whole value in a buffer, which may be larger or have another shape."""

    buffer: Buffer
    shape: tuple[Index, ...]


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
    return [x.args[0] for x in ex.walk(r for r in roots if type(r) is not int and r.buffers) if type(x) is Expr and x.op == "load"]


@step
class Block:
    steps: list[Step] = dataclasses.field(default_factory=list)
    results: list[Dense] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Step]:
        for each in self.steps:
            yield each
            for block in each.blocks():
                yield from block.walk()


class Store(NamedTuple):
    buffer: Buffer
    address: Index
    value: Expr
    # How it is combined with what is there, for a scatter, or with the others, for a reduction.
    combine: str | None = None


@step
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
    barrier = False

    def roots(self) -> list[Any]:
        return [x for store in self.stores + self.totals for x in (store.address, store.value)]

    def reads(self) -> Sequence[Buffer]:
        return _loaded(self.roots())

    def writes(self) -> Sequence[Buffer]:
        return [store.buffer for store in self.stores + self.totals]

    def mapped(self, visit: Callable[[Any], Any]) -> Nest:
        """Return a copy with every address, value and extent rewritten."""

        def each(stores: list[Store]) -> list[Store]:
            return [store._replace(address=visit(store.address), value=visit(store.value)) for store in stores]

        extents = tuple(map(visit, self.extents))
        return dataclasses.replace(self, extents=extents, stores=each(self.stores), totals=each(self.totals))

    @property
    def cost(self) -> int:
        """Rough cycles for each vector of iterations."""
        return sum(store.value.cost + 1 for store in self.stores + self.totals)

    @property
    def is_tiny(self) -> bool:
        """Whether to unroll it into the driver, where its values can stay in registers."""
        count = ex.product(self.extents)
        return type(count) is int and (count <= 4 or (count <= 32 and count * self.cost <= 96))


@step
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


@step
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


@step
class Sort(Step):
    """Fills each row of `order` with the positions of the smallest uint64 keys, ties in order."""

    keys: Dense
    order: Buffer
    scratch: Buffer
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.keys.buffer]

    def writes(self) -> Sequence[Buffer]:
        return [self.order, self.scratch]


@step
class Define(Step):
    symbol: Expr
    value: Expr

    def reads(self) -> Sequence[Buffer]:
        return _loaded([self.value])


@step
class Guard(Step):
    """Unless `ok`, the call fails at `site`, and reports these integers."""

    ok: Expr
    site: int
    facts: Sequence[Expr]

    def reads(self) -> Sequence[Buffer]:
        return _loaded([self.ok, *self.facts])


@step
class Take(Step):
    """`target` starts with the contents of `source`, to be updated. It is the same memory if it can be."""

    target: Buffer
    source: Buffer
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.source]

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@step
class Read(Step):
    target: Buffer
    cell: Buffer
    barrier = False

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@step
class Assign(Step):
    cell: Buffer
    source: Buffer
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.source]


@step
class Host(Step):
    """Calls Python. It fills the outputs, and makes those whose shapes have new symbols."""

    site: int
    inputs: list[Dense]
    outputs: list[Dense]
    uses_variables: bool

    def reads(self) -> Sequence[Buffer]:
        return [x.buffer for x in self.inputs]

    def writes(self) -> Sequence[Buffer]:
        return [y.buffer for y in self.outputs]


class Merge(NamedTuple):
    """Where a value from one of several places lands. An axis that has a symbol gets its size from there."""

    buffer: Buffer
    symbols: dict[int, Expr]


@step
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


@step
class Loop(Step):
    """Runs `body` while the first carry is true. The carries are also the outputs."""

    initial: list[Dense]
    body: Block
    carries: list[Merge]

    def reads(self) -> Sequence[Buffer]:
        return [x.buffer for x in self.initial]

    def writes(self) -> Sequence[Buffer]:
        return [y.buffer for y in self.carries]

    def blocks(self) -> Sequence[Block]:
        return [self.body]


@step
class ListNew(Step):
    target: Buffer
    length: Index
    barrier = False

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@step
class ListQuery(Step):
    """Sets a symbol to the length of a list or, given an index, to whether that entry is there."""

    symbol: Expr
    items: Buffer
    index: Index | None

    def reads(self) -> Sequence[Buffer]:
        return [self.items]


@step
class ListPut(Step):
    """Sets an entry, or clears it. An entry is a small value itself, or a pointer and the sizes of `axes`."""

    target: Buffer
    items: Buffer
    index: Index
    value: Dense | None
    inline_bytes: int | None
    axes: Sequence[int]
    barrier = False

    def reads(self) -> Sequence[Buffer]:
        return [self.items] if self.value is None else [self.items, self.value.buffer]

    def writes(self) -> Sequence[Buffer]:
        return [self.target]


@step
class ListGet(Step):
    """Fetches an entry and its sizes. If it is missing: zeros of shape `default`, or a failure at `site`."""

    output: Merge
    items: Buffer
    index: Index
    inline_bytes: int | None
    default: tuple[Index, ...] | None
    site: int

    def reads(self) -> Sequence[Buffer]:
        return [self.items]

    def writes(self) -> Sequence[Buffer]:
        return [self.output.buffer]
