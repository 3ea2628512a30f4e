"""Memory, threads and time in generated code, on Windows. `posix.py` says what each method means."""

from __future__ import annotations

from tailrace._src.native.jit.builder import F64, I32, I64, PTR, IRFunction, T, V
from tailrace._src.native.jit.system.posix import STACK_BYTES

_DWORD = T("u", 32)
_FOREVER, _STACK_IS_RESERVED = 0xFFFFFFFF, 0x10000
_HIGH_RESOLUTION, _TIMER_ALL_ACCESS = 2, 0x1F0003
_ROUNDING = ("floor", "ceil", "rint", "trunc", "fma", "fmod", "sqrt")


class Windows:
    # There is no table of addresses, so the code holds whole ones. With this model llvmlite also asks for an
    # ELF object, which LLVM loads more reliably than COFF. The calling convention is still that of Windows.
    relocation, code_model = "static", "jitdefault"
    implied_symbols = ("__chkstk", "memcpy", "memmove", "memset", *_ROUNDING, *(f"{x}f" for x in _ROUNDING))

    def allocate(self, k: IRFunction, size: V) -> V:
        return k.call("_aligned_malloc", PTR, size, 64)  # type: ignore[no-any-return]

    def free(self, k: IRFunction, memory: V) -> None:
        k.call("_aligned_free", None, memory)

    def start_thread(self, k: IRFunction, handle: V, function: V, argument: V) -> V:
        null, size, flags = k.value(0, PTR), k.value(STACK_BYTES, I32), k.value(_STACK_IS_RESERVED, I32)
        thread: V = k.call("_beginthreadex", I64, null, size, function, argument, flags, null)
        handle.store(thread)
        return thread.ne(0)

    def join_thread(self, k: IRFunction, handle: V) -> None:
        k.call("WaitForSingleObject", I32, handle, k.value(_FOREVER, I32))
        k.call("CloseHandle", I32, handle)

    def this_thread(self, k: IRFunction) -> V:
        number: V = k.call("GetCurrentThreadId", _DWORD)
        return number.to(I64)

    def give_way(self, k: IRFunction) -> None:
        k.call("SwitchToThread", I32)

    def sleep(self, k: IRFunction, microseconds: int) -> None:
        # `Sleep` waits for the system's next tick, which may be 16 ms away.
        null, no = k.value(0, PTR), k.value(0, I32)
        options = k.value(_HIGH_RESOLUTION, I32), k.value(_TIMER_ALL_ACCESS, I32)
        timer = k.call("CreateWaitableTimerExW", I64, null, null, *options)
        with k.when(timer.ne(0)) as otherwise:
            # A negative time counts from now, in tenths of a microsecond.
            (due := k.alloca(I64)).store(-10 * microseconds)
            with k.when(k.call("SetWaitableTimer", I32, timer, due, no, null, null, no).ne(0)):
                k.call("WaitForSingleObject", I32, timer, k.value(_FOREVER, I32))
            k.call("CloseHandle", I32, timer)
            otherwise()
            k.call("Sleep", None, k.value(1, I32))

    def nanoseconds(self, k: IRFunction) -> V:
        ticks, per_second = k.alloca(I64), k.alloca(I64)
        k.call("QueryPerformanceCounter", I32, ticks)
        k.call("QueryPerformanceFrequency", I32, per_second)
        return (ticks[0].to(F64) * 1e9 / per_second[0].to(F64)).to(I64)

    def prepare(self, k: IRFunction, lock: V, condition: V) -> None:
        k.call("InitializeSRWLock", None, lock)
        k.call("InitializeConditionVariable", None, condition)

    def acquire(self, k: IRFunction, lock: V) -> None:
        k.call("AcquireSRWLockExclusive", None, lock)

    def release(self, k: IRFunction, lock: V) -> None:
        k.call("ReleaseSRWLockExclusive", None, lock)

    def wait(self, k: IRFunction, condition: V, lock: V) -> None:
        k.call("SleepConditionVariableSRW", I32, condition, lock, k.value(_FOREVER, I32), k.value(0, I32))

    def wake(self, k: IRFunction, condition: V) -> None:
        k.call("WakeConditionVariable", None, condition)
