"""The driver's buffers and symbols: where each is, and how one is allocated, copied and handed on."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.native.codegen.emit import Emitter
from tailrace._src.native.codegen.scalars import storage_type
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Dense
from tailrace._src.native.jit.builder import PTR, IRFunction, Slot, V
from tailrace._src.native.jit.fingerprint import MOST_EMBEDDED
from tailrace._src.native.runtime import heap

# Rough cycles between two polls of the host.
FUEL = 1 << 21
COPIED_PER_CYCLE = 16
# A small value of more elements than this moves as one vector.
_MOST_PIECES = 8


class Storage(Emitter):
    arena: V

    def __init__(self, k: IRFunction, constants: dict[Buffer, int]) -> None:
        super().__init__(k)
        self.words: V = k.parameters[0]
        self.table: V = k.parameters[1]
        self.call = heap.BaseRecord(k.parameters[2])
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

    def take_sizes(self, symbols: dict[int, Expr], words: V, place: int = 0) -> None:
        """Define symbols from a value's words, which are its address, at `place`, and then its sizes."""
        self.symbols.update((symbol, words[place + 1 + axis]) for axis, symbol in symbols.items())

    def on_stack(self, buffer: Buffer) -> V:
        return self.k.alloca(storage_type(buffer.dtype), ex.fixed(ex.product(buffer.shape)), 16)

    def start(self, x: Buffer | V) -> V:
        return self.pointer(x) if isinstance(x, Buffer) else x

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
        # The index of a vector is only that of its first lane.
        position = self.index(index) if is_plain and guard is None and self._step(index) == 0 else None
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
        self.spend(ex.floor_divide(size, COPIED_PER_CYCLE))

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
            heap.retain(heap.Header(self.pointers[buffer]))
        return self.pointers[buffer]

    def release_dying(self) -> None:
        for buffer in self.dying:
            self.k.call("tr_release", None, self.call, self.pointers[buffer])

    def read_small(self, source: Buffer | V, like: Buffer) -> list[V]:
        """Load a small value in pieces that LLVM can keep in registers."""
        t, count = storage_type(like.dtype), ex.fixed(ex.product(like.shape))
        start = self.start(source)
        if count > _MOST_PIECES:
            return [start.load(t.times(count))]
        return [start.at(i, t).load(t) for i in range(count)]

    def write_small(self, target: Buffer | V, pieces: list[V]) -> None:
        start = self.start(target)
        for i, piece in enumerate(pieces):
            start.at(i, piece.t).store(piece)

    def fill(self, target: Buffer, source: Buffer | V) -> None:
        self.make([target])
        if target.is_small:
            self.write_small(target, self.read_small(source, target))
        else:
            self.copy(self.pointer(target), self.start(source), target.bytes)

    def spend(self, cycles: Index) -> None:
        if self.loop_depth and cycles != 0:
            self.fuel.set(self.fuel.get() - (cycles if isinstance(cycles, V) else self.index(cycles)))
