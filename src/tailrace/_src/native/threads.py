"""The thread pool. The caller works too, and waits only for chunks that a worker has claimed.

So a worker that the system has put aside delays nobody. Each thread starts on the same share of every
kernel, which keeps data in its cache, and then takes what others have left.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator

from tailrace._src.native import jit
from tailrace._src.native.ir import I32, I64, PTR, Function, Module, V
from tailrace._src.native.target import available_cores, host

_MOST_THREADS = 256
# The words of the pool. Those that different threads write are on different cache lines.
_WANTED, _STARTED, _BUSY, _KERNEL, _ARGUMENTS, _UNITS, _EACH, _SHARERS, _DONE, _THREADS = (
    0,
    1,
    8,
    *range(16, 21),
    32,
    48,
)
_SIDE_BY_SIDE = 2
# The words of a thread. A mutex and a condition variable fit in 16 words on every system.
_LEFT, _ASLEEP, _NUMBER, _HANDLE, _MUTEX, _CONDITION, _THREAD_WORDS = 0, 16, 17, 18, 32, 48, 64
POOL_WORDS = _THREADS + _MOST_THREADS * _THREAD_WORDS
# A worker looks for work this many times, which takes 100 to 400 microseconds, before it sleeps.
_SPINS, _SPINS_BETWEEN_YIELDS = 8192, 256
# The least work, in cycles, that is worth a thread, and the most chunks that a thread's share is cut into.
CHUNK_WORK, _MOST_CHUNKS = 12_000, 8

_memory = (ctypes.c_int64 * (POOL_WORDS + 8))()
_pool = (ctypes.c_int64 * POOL_WORDS).from_buffer(_memory, -ctypes.addressof(_memory) % 64)
_chosen = [0, 0]


def set_threads(intra: int | None = None, inter: int | None = None) -> None:
    """Choose how many threads share a kernel, and how many independent parts run at once. 0 is all."""
    _chosen[:] = [old if new is None else new for old, new in zip(_chosen, (intra, inter))]
    _pool[_WANTED], _pool[_SIDE_BY_SIDE] = (min(n or available_cores(), _MOST_THREADS) for n in _chosen)


def get_threads() -> tuple[int, int]:
    return _chosen[0], _chosen[1]


def _after_fork() -> None:
    # The child has none of the workers. It starts its own when it needs them.
    ctypes.memset(_pool, 0, ctypes.sizeof(_pool))
    set_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _pool_address() -> int:
    set_threads()
    return ctypes.addressof(_pool)


def side_by_side(k: Function) -> V:
    """Return how many independent parts may run at once."""
    return k.external("tr_pool")[_SIDE_BY_SIDE]


def limit(k: Function, count: V) -> None:
    """Do in native code what `set_threads` does, for a positive count."""
    pool = k.external("tr_pool")
    pool[_WANTED] = pool[_SIDE_BY_SIDE] = k.min(count, _MOST_THREADS)


def _thread(pool: V, number: V) -> V:
    return pool.at(number * _THREAD_WORDS + _THREADS, I64)


def _pause(k: Function, count: V) -> None:
    """Wait a moment. Now and then give way, as the thread that is waited for may need this core."""
    with k.when((count & (_SPINS_BETWEEN_YIELDS - 1)).eq(0), rare=True):
        k.call("sched_yield", I32)
    if host().is_x86:
        k.call("llvm.x86.sse2.pause", None)
    else:
        k.call("llvm.aarch64.isb", None, k.value(15, I32))


@contextlib.contextmanager
def _locked(k: Function, thread: V) -> Iterator[None]:
    k.call("pthread_mutex_lock", I32, thread.at(_MUTEX, I64))
    yield
    k.call("pthread_mutex_unlock", I32, thread.at(_MUTEX, I64))


def _define(module: Module) -> None:
    # Runs the chunks that are left. Claiming one is what makes it safe to read the job.
    with module.function("tr_help", None, I64) as k:
        (own,), pool = k.parameters, k.external("tr_pool")
        count, finished = k.atomic_load(pool.at(_STARTED, I64)) + 1, k.slot(0)
        with k.loop(0, count) as offset, k.forever() as exhausted:
            number = (own + offset) % count
            left = _thread(pool, number).at(_LEFT, I64)
            k.jump_if(k.atomic_load(left) <= 0, exhausted)
            ticket = k.atomic("sub", left, 1)
            k.jump_if(ticket <= 0, exhausted)
            chunk, units, chunks = (
                (number + 1) * pool[_EACH] - ticket,
                pool[_UNITS],
                pool[_EACH] * pool[_SHARERS],
            )
            begin, end = chunk * units // chunks, (chunk + 1) * units // chunks
            k.call(pool.pointer(_KERNEL), None, pool.pointer(_ARGUMENTS), begin, end)
            finished.set(finished.get() + 1)
        k.atomic("add", pool.at(_DONE, I64), finished.get())

    with module.function("tr_worker", PTR, PTR) as k:
        (thread,) = k.parameters
        idle = k.slot(0)
        with k.forever(), k.when(k.atomic_load(thread.at(_LEFT, I64)) > 0) as otherwise:
            k.call("tr_help", None, thread[_NUMBER])
            idle.set(0)
            otherwise()
            idle.set(idle.get() + 1)
            _pause(k, idle.get())
            with k.when(idle.get() > _SPINS, rare=True), _locked(k, thread):
                k.publish(thread.at(_ASLEEP, I64), 1)
                with k.forever() as woken:
                    k.call("pthread_cond_wait", I32, thread.at(_CONDITION, I64), thread.at(_MUTEX, I64))
                    k.jump_if(thread[_ASLEEP].eq(0), woken)
                idle.set(0)

    # Calls `kernel(arguments, begin, end)` on ranges that cover the units.
    with module.function("tr_parallel", None, PTR, PTR, I64, I64) as k:
        (kernel, arguments, units, work), pool = k.parameters, k.external("tr_pool")
        wanted = k.min(k.min(pool[_WANTED], units), work // CHUNK_WORK)
        alone = k.label()
        k.jump_if(wanted < 2, alone)
        k.jump_if(k.atomic("xchg", pool.at(_BUSY, I64), 1).ne(0), alone)
        with k.forever() as enough:
            k.jump_if(pool[_STARTED] + 1 >= wanted, enough)
            number = pool[_STARTED] + 1
            thread, null = _thread(pool, number), k.value(0, PTR)
            thread[_NUMBER] = number
            k.call("pthread_mutex_init", I32, thread.at(_MUTEX, I64), null)
            k.call("pthread_cond_init", I32, thread.at(_CONDITION, I64), null)
            k.publish(pool.at(_STARTED, I64), number)
            with k.when(
                k.call(
                    "pthread_create", I32, thread.at(_HANDLE, I64), null, k.address("tr_worker"), thread
                ).ne(0)
            ):
                pool[_STARTED], pool[_WANTED] = number - 1, number
                k.jump(enough)
        sharers = k.min(wanted, pool[_STARTED] + 1)
        each = k.max(1, k.min(k.min(units // sharers, work // (sharers * (8 * CHUNK_WORK))), _MOST_CHUNKS))
        pool[_KERNEL], pool[_ARGUMENTS], pool[_UNITS], pool[_EACH], pool[_SHARERS] = (
            kernel,
            arguments,
            units,
            each,
            sharers,
        )
        pool[_DONE] = 0
        with k.loop(0, sharers) as number:
            thread = _thread(pool, number)
            k.publish(thread.at(_LEFT, I64), each)
            # A worker that is just falling asleep misses this job, and the others do its share.
            with k.when(k.atomic_load(thread.at(_ASLEEP, I64)).ne(0), rare=True), _locked(k, thread):
                thread[_ASLEEP] = 0
                k.call("pthread_cond_signal", I32, thread.at(_CONDITION, I64))
        k.call("tr_help", None, 0)
        waited = k.slot(0)
        with k.forever() as complete:
            k.jump_if(k.atomic_load(pool.at(_DONE, I64)).eq(each * sharers), complete)
            waited.set(waited.get() + 1)
            _pause(k, waited.get())
        k.publish(pool.at(_BUSY, I64), 0)
        k.ret()
        k.jump(alone, alone)
        k.call(kernel, None, arguments, 0, units)


jit.provide_later("tr_pool", _pool_address)
jit.library(_define, "tr_parallel")
