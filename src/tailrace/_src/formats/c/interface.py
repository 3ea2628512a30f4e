"""The functions that an export offers, and those that its driver expects of a host, in LLVM text."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import Array
from tailrace._src.formats.c.failures import OUT_OF_MEMORY, SiteReport
from tailrace._src.formats.export.model import Model
from tailrace._src.native.jit.builder import F64, I8, I32, I64, PTR, U64, IRFunction, IRModule, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.lower.state import MOST_BYTES
from tailrace._src.native.runtime import heap, threads

MESSAGE_BYTES = 512
FUNCTIONS = ("run", "free", "set_threads", "reset")
_ALIGNMENT = 64
# Equal arrays of up to this many bytes are stored once.
_MOST_MERGED = 4096
# What Linux's `sysconf` calls the size of a page, and their number.
_SC_PAGESIZE, _SC_PHYS_PAGES = 30, 85


class _ExportRecord(heap.BaseRecord):
    next_idle, message, status = Field(PTR), Field(PTR), Field()


class Shared(Struct):
    """What all calls share. Versions count from 1. On Linux a mutex of zeros is ready for use."""

    idle = Field(_ExportRecord)
    version, has_threads, has_state = fields(3)
    idle_mutex, state_mutex = Embedded(8, at=8), Embedded(8)


class Data:
    """Read-only bytes. They are put into the finished object, as LLVM is slow to read them as text."""

    def __init__(self) -> None:
        self.arrays: list[tuple[int, Array]] = []
        self.size = _ALIGNMENT
        self._places: dict[object, int] = {}

    def add(self, array: Array) -> int:
        """Return the offset of an array's elements."""
        key = (
            array.tobytes()
            if array.nbytes <= _MOST_MERGED
            else (array.ctypes.data, array.nbytes, array.strides)
        )
        if key not in self._places:
            self._places[key] = self.size
            self.arrays.append((self.size, array))
            self.size += aligned(array.nbytes)
        return self._places[key]

    def text(self, text: str) -> int:
        return self.add(np.frombuffer(text.encode(errors="replace") + b"\0", np.uint8))


def aligned(size: int) -> int:
    return (size // _ALIGNMENT + 1) * _ALIGNMENT


def _format(k: IRFunction, target: V, format: V, *numbers: V) -> None:
    k.module.declarations["snprintf"] = "declare i32 @snprintf(ptr, i64, ptr, ...)"
    given = ", ".join(map(str, (target, k.value(MESSAGE_BYTES), format, *numbers)))
    k.emit(I32, f"call i32 (ptr, i64, ptr, ...) @snprintf({given})")


def define_host(module: IRModule, reports: Sequence[SiteReport], data: Data) -> None:
    """Give a driver its three functions. Nothing interrupts a call, and every site is a failure."""
    reports = [OUT_OF_MEMORY, *reports]
    most = max(len(report.words) for report in reports)
    rows = [
        [code, data.text(text), len(words), *words, *[0] * (most - len(words))]
        for code, text, words in reports
    ]
    table = data.add(np.array(rows, np.int64))
    with module.function("tr_host", I64, _ExportRecord, I64, PTR, I64) as k:
        call, site, words, _ = k.parameters
        row = k.external("tr_data").at(table).at((site + 1) * (3 + most), I64)
        status, format, count = row[0], row[1], row[2]
        numbers = k.alloca(I64, most + 1)
        k.clear(numbers, 8 * most)
        with k.loop(0, count) as i:
            numbers[i] = words[row[i + 3]]
        call.status = status
        text = k.external("tr_data").at(format)
        _format(k, call.message, text, *(numbers[i] for i in range(most)))
        k.ret(1)
    with module.function("tr_poll", I64, PTR) as k:
        k.ret(0)
    with module.function("tr_busy", None, PTR, I64):
        pass


@contextlib.contextmanager
def _locked(k: IRFunction, mutex: Field) -> Iterator[Shared]:
    shared = Shared(k.external("tr_shared"))
    k.call("pthread_mutex_lock", I32, mutex.address(shared))
    yield shared
    k.call("pthread_mutex_unlock", I32, mutex.address(shared))


def _available_cores(k: IRFunction) -> V:
    mask, count = k.alloca(I64, 16), k.slot(0)
    k.clear(mask, 128)
    k.call("sched_getaffinity", I32, k.value(0, I32), 128, mask)
    with k.loop(0, 16) as i:
        count.set(count.get() + k.intrinsic("ctpop", mask[i]))
    return k.max(count.get(), 1)  # type: ignore[no-any-return]


def _machine_memory(k: IRFunction) -> V:
    size, count = (k.call("sysconf", I64, k.value(x, I32)) for x in (_SC_PAGESIZE, _SC_PHYS_PAGES))
    return size * count  # type: ignore[no-any-return]


def _best_version(k: IRFunction) -> V:
    """Return 1 for x86-64-v3, 2 for v4, and otherwise 0. The system must save the registers too."""

    def ask(instruction: str, leaf: int, register: int) -> V:
        outputs, first = "={ax},={bx},={cx},={dx},{ax},{cx}", k.value(leaf, I32)
        found = k.emit(
            I32, f'call {{i32, i32, i32, i32}} asm sideeffect "{instruction}", "{outputs}"({first}, i32 0)'
        )
        return k.emit(I32, f"extractvalue {{i32, i32, i32, i32}} {found.text}, {register}")

    def has(word: V, *bits: int) -> V:
        mask = sum(1 << bit for bit in bits)
        return (word & mask).eq(mask)

    # SSE3 to 4.2, FMA, MOVBE, POPCNT, OSXSAVE, AVX and F16C; then BMI1, AVX2 and BMI2; then LZCNT.
    result = k.slot(0)
    with k.when((ask("cpuid", 0, 0) >= 7) & has(ask("cpuid", 1, 2), 0, 9, 12, 19, 20, 22, 23, 27, 28, 29)):
        found = has(ask("cpuid", 7, 1), 3, 5, 8) & has(ask("cpuid", 0x80000001, 2), 5)
        found &= has(saved := ask("xgetbv", 0, 0), 1, 2)
        # AVX-512 F, DQ, CD, BW and VL.
        is_wide = found & has(ask("cpuid", 7, 1), 16, 17, 28, 30, 31) & has(saved, 5, 6, 7)
        result.set(found.to(I64) + is_wide.to(I64))
    return result.get()


def _define_records(module: IRModule, versions: int) -> None:
    """Each running call has a record of its own. They are kept, with their memory, for later calls."""
    with module.function("tr_take_record", PTR) as k:
        with _locked(k, Shared.idle_mutex) as shared:
            with k.when(shared.has_threads.eq(0), rare=True):
                threads.limit(k, _available_cores(k))
                shared.has_threads = 1
            with k.when((memory := k.external("tr_memory"))[0].eq(0), rare=True):
                memory[0] = _machine_memory(k)
            if versions > 1:
                with k.when(shared.version.eq(0), rare=True):
                    shared.version = _best_version(k) + 1
            call = shared.idle
            with k.when(call.ne(0)):
                shared.idle = call.next_idle
        with k.when(call.eq(0), rare=True):
            k.ret(heap.new_record(k, _ExportRecord))
        k.ret(call)

    with module.function("tr_keep_record", None, _ExportRecord) as k, _locked(k, Shared.idle_mutex) as shared:
        (call,) = k.parameters
        call.next_idle, shared.idle = shared.idle, call


class Layout(NamedTuple):
    """Where things are in a result, in words, and in the memory of the variables that change, in bytes."""

    outputs: list[int]
    message: int
    state: dict[str, int]
    state_bytes: int

    @classmethod
    def of(cls, model: Model) -> Layout:
        # An output is a pointer and its sizes.
        words = [1 + len(y._type.shape or ()) for y in model.graph.results]
        *outputs, message = itertools.accumulate(words, initial=0)
        sizes = [aligned(model.variables[name].get().nbytes) for name in model.written]
        *state, size = itertools.accumulate(sizes, initial=0)
        return cls(outputs, message, dict(zip(model.written, state)), size)


def define_interface(module: IRModule, name: str, model: Model, versions: int, data: Data) -> None:
    """Define the header's functions. Version `i` of the driver is `run.i`, with `tr_constants.i`."""
    layout = Layout.of(model)
    _define_records(module, versions)
    _define_run(module, name, model, layout, versions, data)

    with module.function(f"{name}_free", None, PTR) as k:
        (result,) = k.parameters
        k.return_if(result.eq(0))
        with k.when((call := k.call("tr_take_record", PTR)).ne(0)):
            for place in layout.outputs:
                with k.when(result[place].ne(0)):
                    k.call("tr_release", None, call, result.pointer(place))
            k.call("tr_keep_record", None, call)
        k.clear(result, 8 * layout.message)

    with module.function(f"{name}_set_threads", None, I32) as k, _locked(k, Shared.idle_mutex) as shared:
        count = k.parameters[0].to(I64)
        threads.limit(k, k.select(count > 0, count, _available_cores(k)))
        shared.has_threads = 1

    with module.function(f"{name}_reset", None) as k, _locked(k, Shared.state_mutex) as shared:
        shared.has_state = 0


def _define_run(module: IRModule, name: str, model: Model, layout: Layout, versions: int, data: Data) -> None:
    inputs = model.graph.parameters[: len(model.inputs)]
    kinds = [kind for x in inputs for kind in (PTR, *[I64] * (x._type.shape or ()).count(None))]
    with module.function(f"{name}_run", I32, *kinds, PTR) as k:
        *given, result = k.parameters
        invalid = errors.InvalidArgumentError.error_code
        k.return_if(result.eq(0), invalid, rare=True)
        k.clear(result, 8 * layout.message + 1)
        message, constants = result.at(layout.message, I64), k.external("tr_data")

        def refuse(condition: V, code: int, text: str, *numbers: V) -> None:
            with k.when(condition, rare=True):
                _format(k, message, constants.at(data.text(text)), *numbers)
                k.ret(code)

        arguments, rest = [], iter(given)
        for label, x in zip(model.inputs, inputs):
            pointer = next(rest)
            span, is_empty = k.value(x.dtype.size, F64), k.value(0, I8).ne(0)
            sizes = [next(rest) if n is None else k.value(n) for n in x._type.shape or ()]
            for axis, n in enumerate(sizes):
                refuse(n.to(U64) > MOST_BYTES, invalid, f"Size {axis} of `{label}` cannot be %lld.", n)
                span, is_empty = span * k.max(n, 1).to(F64), is_empty | n.eq(0)
            refuse(span > float(MOST_BYTES), invalid, f"The sizes of `{label}` are too large.")
            refuse(pointer.eq(0) & ~is_empty, invalid, f"`{label}` is NULL.")
            # Code may read a first element ahead of a loop that never runs.
            arguments += [k.select(is_empty, constants, pointer), *sizes]
        arrays = {label: np.array(cell.get(), order="C") for label, cell in model.variables.items()}
        first = {label: constants.at(data.add(array)) for label, array in arrays.items()}
        held = first | {label: k.external("tr_state").at(place) for label, place in layout.state.items()}
        arguments += [word for label, array in arrays.items() for word in (held[label], *array.shape)]
        words = k.alloca(I64, len(arguments) + layout.message + 1)
        words.store_words(arguments)

        call = _ExportRecord(k.call("tr_take_record", PTR))
        refuse(call.eq(0), OUT_OF_MEMORY.code, OUT_OF_MEMORY.format)
        call.message, call.status = message, errors.InternalError.error_code
        run, table = (_of_version(k, what, versions) for what in ("run", "tr_constants"))
        with _locked(k, Shared.state_mutex) if layout.state else contextlib.nullcontext() as shared:
            if shared is not None:
                with k.when(shared.has_state.eq(0), rare=True):
                    for label in layout.state:
                        k.copy(held[label], first[label], arrays[label].nbytes)
                    shared.has_state = 1
            failed = k.call(run, I64, words, table, call).ne(0)
        status = k.select(failed, call.status, 0).to(I32)
        with k.when(failed, rare=True) as otherwise:
            k.call("tr_sweep", None, call)
            otherwise()
            k.copy(result, words.at(len(arguments), I64), 8 * layout.message)
            message.store(k.value(0, I8))
            for place in layout.outputs:
                heap.hand_out(heap.Header(result.pointer(place)))
        k.call("tr_keep_record", None, call)
        k.ret(status)


def _of_version(k: IRFunction, name: str, versions: int) -> V:
    chosen, *faster = (V(k, PTR, f"@{name}.{i}") for i in range(versions))
    for number, version in enumerate(faster, 2):
        chosen = k.select(Shared(k.external("tr_shared")).version.eq(number), version, chosen)
    return chosen
