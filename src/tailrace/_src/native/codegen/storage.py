"""The driver's buffers and symbols: where each is, and how one is allocated, copied and handed on."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.native.codegen.emit import Emitter
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Dense
from tailrace._src.native.jit.builder import PTR, Function, Slot, V
from tailrace._src.native.jit.fingerprint import MOST_EMBEDDED
from tailrace._src.native.runtime import heap

# Rough cycles between two polls of the host.
FUEL = 1 << 21


class Storage(Emitter):
    arena: V

    def __init__(self, k: Function, constants: dict[Buffer, int]) -> None:
        super().__init__(k)
        self.words, self.table, self.call = k.parameters
        self.constants = constants
        self.pointers: dict[Buffer, V] = {}
        self.symbols: dict[Expr, V | Slot] = {}
        self.exhausted = k.label()
        self.fuel, self.loop_depth = k.slot(FUEL), 0
        # The heap blocks that the current step is the last to use, and that it has not handed on.
        self.dying: list[Buffer] = []

    def outer(self, x: Expr) -> V | None:
        held = self.symbols.get(x)
        return held.get() if isinstance(held, Slot) else held

    def on_stack(self, buffer: Buffer) -> V:
        return self.k.alloca(storage_type(buffer.dtype), ex.product(buffer.shape), 16)

    def pointer(self, buffer: Buffer) -> V:
        if buffer in self.pointers:
            return self.pointers[buffer]
        if buffer.kind == "constant":
            return self.table.pointer(self.constants.setdefault(buffer, len(self.constants)))
        if buffer.storage == "outside":
            # Read afresh each time: Python may give a variable other memory.
            return self.words.pointer(buffer.place)
        if buffer.storage == "stack":
            return self.pointers.setdefault(buffer, self.on_stack(buffer))
        # A buffer that nothing writes is empty.
        return self.arena.at(buffer.place if buffer.storage else 0)

    def address(self, buffer: Buffer, index: Index) -> V:
        return self.pointer(buffer).at(self.index(index), storage_type(buffer.dtype))

    def _load(self, buffer: Buffer, index: Index, guard: Expr | None) -> V:
        is_plain = buffer.kind == "constant" and buffer.dtype.kind in "biuf" and buffer.dtype.size != 2
        position = self.index(index) if is_plain and guard is None else None
        if type(position) is int and 0 <= position < buffer.values.size <= MOST_EMBEDDED:
            return self.value(ex.constant(buffer.values.flat[position].item(), buffer.dtype))
        return super()._load(buffer, index, guard)

    def allocate(self, size: Index) -> V:
        return self.checked(self.k.call("tr_allocate", PTR, self.call, self.index(size)))

    def checked(self, block: V) -> V:
        self.k.jump_if(block.eq(0), self.exhausted, rare=True)
        return block

    def make(self, buffers: Sequence[Buffer]) -> None:
        """Allocate those that need it. One that shares a variable's memory stays where that is now."""
        for buffer in buffers:
            if buffer.storage == "heap" and buffer not in self.pointers:
                self.pointers[buffer] = self.allocate(buffer.bytes)
            elif buffer.home and buffer not in self.pointers:
                self.pointers[buffer] = self.pointer(buffer.home)

    def copy(self, target: V, source: V, size: Index) -> None:
        self.k.copy(target, source, self.index(size))
        self.spend(ex.floor_divide(size, 16))

    def is_counted(self, buffer: Buffer) -> bool:
        return buffer.storage == "heap"

    def owned(self, value: Dense | Buffer) -> V:
        """Return a heap block with a value, and a count on it that the caller must hand on."""
        buffer, shape = value if isinstance(value, Dense) else (value, value.shape)
        if not self.is_counted(buffer):
            size = ex.product(shape) * buffer.dtype.size
            self.copy(block := self.allocate(size), self.pointer(buffer), size)
            return block
        if buffer in self.dying:
            self.dying.remove(buffer)
        else:
            heap.retain(self.pointers[buffer])
        return self.pointers[buffer]

    def release_dying(self) -> None:
        for buffer in self.dying:
            self.k.call("tr_release", None, self.call, self.pointers[buffer])

    def read_small(self, source: Buffer | V, like: Buffer) -> list[V]:
        """Load a small value in pieces that LLVM can keep in registers."""
        t, count = storage_type(like.dtype), ex.product(like.shape)
        start = self.pointer(source) if isinstance(source, Buffer) else source
        return [start.at(i, t).load(t) for i in range(count)] if count <= 8 else [start.load(t.times(count))]

    def write_small(self, target: Buffer | V, pieces: list[V]) -> None:
        start = self.pointer(target) if isinstance(target, Buffer) else target
        for i, piece in enumerate(pieces):
            start.at(i, piece.t).store(piece)

    def fill(self, target: Buffer, source: Buffer | V) -> None:
        self.make([target])
        if target.is_small:
            self.write_small(target, self.read_small(source, target))
        else:
            self.copy(
                self.pointer(target),
                self.pointer(source) if isinstance(source, Buffer) else source,
                target.bytes,
            )

    def spend(self, cycles: Index) -> None:
        if self.loop_depth and cycles != 0:
            self.fuel.set(self.fuel.get() - (cycles if isinstance(cycles, V) else self.index(cycles)))
