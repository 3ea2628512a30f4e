"""Memory, threads and time in generated code, on Linux, macOS and their kin."""

from __future__ import annotations

import time

from tailrace._src.native.jit.builder import I32, I64, PTR, IRFunction, V

# Linux's usual size of a stack. By default a thread gets 512 KiB on macOS, and as little as 1 MiB on Windows.
STACK_BYTES = 8 << 20
_HUGE_PAGE, _MADV_HUGEPAGE = 1 << 21, 14


class Posix:
    """A lock and a condition each fit in 16 words, and a thread's handle in one."""

    # For LLVM's target machine. llvmlite's memory manager keeps code and constants close, as this needs.
    relocation, code_model = "pic", "small"
    # What LLVM may call on its own, and would not find by itself.
    implied_symbols: tuple[str, ...] = ()

    @property
    def _monotonic_clock(self) -> int:
        return time.CLOCK_MONOTONIC

    def allocate(self, k: IRFunction, size: V) -> V:
        """Return memory that starts on a cache line, or null."""
        return self._aligned(k, size, k.value(64))

    def _aligned(self, k: IRFunction, size: V, alignment: V) -> V:
        memory = k.alloca(PTR)
        status = k.call("posix_memalign", I32, memory, alignment, size)
        return k.select(status.eq(0), memory.pointer(), 0)

    def free(self, k: IRFunction, memory: V) -> None:
        k.call("free", None, memory)

    def start_thread(self, k: IRFunction, handle: V, function: V, argument: V) -> V:
        """Have a new thread call `function(argument)`, and store its handle. Return whether it could."""
        status: V = k.call("pthread_create", I32, handle, k.value(0, PTR), function, argument)
        return status.eq(0)

    def join_thread(self, k: IRFunction, handle: V) -> None:
        k.call("pthread_join", I32, handle, k.value(0, PTR))

    def this_thread(self, k: IRFunction) -> V:
        """Return the word that Python's `threading.get_ident` does."""
        return k.call("pthread_self", I64)  # type: ignore[no-any-return]

    def give_way(self, k: IRFunction) -> None:
        """Let another thread have this core."""
        k.call("sched_yield", I32)

    def sleep(self, k: IRFunction, microseconds: int) -> None:
        k.call("usleep", I32, k.value(microseconds, I32))

    def nanoseconds(self, k: IRFunction) -> V:
        """Read a clock that never goes back."""
        now = k.alloca(I64, 2)
        k.call("clock_gettime", I32, k.value(self._monotonic_clock, I32), now)
        return now[0] * 1_000_000_000 + now[1]

    def prepare(self, k: IRFunction, lock: V, condition: V) -> None:
        k.call("pthread_mutex_init", I32, lock, k.value(0, PTR))
        k.call("pthread_cond_init", I32, condition, k.value(0, PTR))

    def acquire(self, k: IRFunction, lock: V) -> None:
        k.call("pthread_mutex_lock", I32, lock)

    def release(self, k: IRFunction, lock: V) -> None:
        k.call("pthread_mutex_unlock", I32, lock)

    def wait(self, k: IRFunction, condition: V, lock: V) -> None:
        """Release a lock until `wake` is called, or for no reason, and then take it again."""
        k.call("pthread_cond_wait", I32, condition, lock)

    def wake(self, k: IRFunction, condition: V) -> None:
        k.call("pthread_cond_signal", I32, condition)


class Linux(Posix):
    _monotonic_clock = 1

    def allocate(self, k: IRFunction, size: V) -> V:
        is_huge = size >= 2 * _HUGE_PAGE
        memory = self._aligned(k, size, k.select(is_huge, _HUGE_PAGE, 64))
        with k.when(is_huge & memory.ne(0)):
            k.call("madvise", I32, memory, size, k.value(_MADV_HUGEPAGE, I32))
        return memory


class MacOS(Posix):
    # LLVM's loader of Mach-O makes no stubs for calls, so each must reach any address by itself.
    code_model = "jitdefault"
    _monotonic_clock = 6

    def start_thread(self, k: IRFunction, handle: V, function: V, argument: V) -> V:
        attributes = k.alloca(I64, 16)
        k.call("pthread_attr_init", I32, attributes)
        k.call("pthread_attr_setstacksize", I32, attributes, STACK_BYTES)
        status: V = k.call("pthread_create", I32, handle, attributes, function, argument)
        k.call("pthread_attr_destroy", I32, attributes)
        return status.eq(0)
