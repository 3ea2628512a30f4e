"""The thread pool. The caller works too, and waits only for chunks that a worker has claimed.

So a worker that the system has put aside delays nobody. Each thread starts on the same share of every
kernel, which keeps data in its cache, and then takes what others have left. Teams of neighbouring threads
can each run kernels of their own.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator, Sequence

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, Function, Int, Module, V
from tailrace._src.native.jit.target import available_cores, processor

_MOST_THREADS = 256
# The words of the pool, and of a job. Those that different threads write are on different cache lines.
_WANTED, _STARTED, _SIDE_BY_SIDE, _BUSY, _THREADS = 0, 1, 2, 8, 16
_KERNEL, _ARGUMENTS, _UNITS, _CHUNKS, _DONE, _JOB_WORDS = 0, 1, 2, 3, 8, 16
# The words of a thread: how many chunks of which job it has left, and where they end. A mutex and a
# condition variable fit in 16 words on every system.
_LEFT, _JOB, _END = range(3)
_ASLEEP, _NUMBER, _HANDLE, _MUTEX, _CONDITION, _THREAD_WORDS = 16, 17, 18, 32, 48, 64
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


def pause(k: Function, count: V) -> None:
    """Wait a moment. Now and then give way, as the thread that is waited for may need this core."""
    with k.when((count & (_SPINS_BETWEEN_YIELDS - 1)).eq(0), rare=True):
        k.call("sched_yield", I32)
    if processor().is_x86:
        k.call("llvm.x86.sse2.pause", None)
    else:
        k.call("llvm.aarch64.isb", None, k.value(15, I32))


@contextlib.contextmanager
def _locked(k: Function, thread: V) -> Iterator[None]:
    k.call("pthread_mutex_lock", I32, thread.at(_MUTEX, I64))
    yield
    k.call("pthread_mutex_unlock", I32, thread.at(_MUTEX, I64))


@contextlib.contextmanager
def _holding(k: Function, wanted: V, taken: str) -> Iterator[V]:
    """Have the pool, and yield how many of the wanted threads there are. If it is taken, jump."""
    pool = k.external("tr_pool")
    k.jump_if(k.atomic("xchg", pool.at(_BUSY, I64), 1).ne(0), taken)
    with k.when(pool[_STARTED] + 1 < wanted, rare=True):
        k.call("tr_start", None, wanted)
    yield k.min(wanted, pool[_STARTED] + 1)
    k.publish(pool.at(_BUSY, I64), 0)


def new_job(k: Function, kernel: V, arguments: V, units: V) -> V:
    """Describe a kernel's work, on the stack."""
    job = k.alloca(I64, _JOB_WORDS, 64)
    job[_KERNEL], job[_ARGUMENTS], job[_UNITS], job[_DONE] = kernel, arguments, units, 0
    return job


def chunks_done(k: Function, job: V) -> V:
    return k.atomic_load(job.at(_DONE, I64))


def _post(k: Function, job: V, first: Int, step: Int, sharers: V, each: Int) -> None:
    """Give `each` chunks of a job to some threads."""
    job[_CHUNKS] = each * sharers
    with k.loop(0, sharers) as number:
        thread = _thread(k.external("tr_pool"), number * step + first)
        thread[_JOB], thread[_END] = job, (number + 1) * each
        k.publish(thread.at(_LEFT, I64), each)
        # A worker that is just falling asleep misses this job, and the others do its share.
        with k.when(k.atomic_load(thread.at(_ASLEEP, I64)).ne(0), rare=True), _locked(k, thread):
            thread[_ASLEEP] = 0
            k.call("pthread_cond_signal", I32, thread.at(_CONDITION, I64))


@contextlib.contextmanager
def in_teams(k: Function, wanted: V, taken: str) -> Iterator[tuple[V, V]]:
    """Have the pool, and yield how many teams there are, and their size. If it is taken, jump."""
    size = k.max(k.external("tr_pool")[_WANTED] // wanted, 1)
    with _holding(k, wanted * size, taken) as count:
        teams = k.min(wanted, count)
        yield teams, count // teams


def lead_teams(k: Function, job: V, teams: V, size: V) -> None:
    """Start a job whose units are teams, each on its first thread, and do those that nobody has begun."""
    _post(k, job, 0, size, teams, 1)
    k.call("tr_help", None, 0, 0, teams * size)


def share_in_team(k: Function, job: V, team: V, size: V, launch: Sequence[V]) -> None:
    """Run a kernel for one unit of such a job. The last team that is left gets the threads of all."""
    teams, own = job[_UNITS], team * size
    is_last, every = chunks_done(k, job).eq(teams - 1), k.min(teams * size, k.external("tr_pool")[_WANTED])
    k.call(
        "tr_share",
        None,
        k.select(is_last, own, 0),
        k.select(is_last, 0, own),
        k.select(is_last, every, size),
        *launch,
    )


@contextlib.contextmanager
def helping(k: Function) -> Iterator[None]:
    """Have the pool's holder do the chunks that a team has given it, if any, and then a block."""
    with k.when(k.atomic_load(_thread(k.external("tr_pool"), k.value(0)).at(_LEFT, I64)) > 0):
        k.call("tr_help", None, 0, 0, k.external("tr_pool")[_STARTED] + 1)
        yield


def _define(module: Module) -> None:
    # Runs the chunks that some threads have left. Claiming one is what makes it safe to read their job.
    with module.function("tr_help", None, I64, I64, I64) as k:
        (own, first, count), pool = k.parameters, k.external("tr_pool")
        with k.loop(0, count) as offset:
            thread = _thread(pool, first + (own + offset) % count)
            left, finished, claimed = thread.at(_LEFT, I64), k.slot(0), k.slot(0, PTR)
            with k.forever() as exhausted:
                k.jump_if(k.atomic_load(left) <= 0, exhausted)
                ticket = k.atomic("sub", left, 1)
                k.jump_if(ticket <= 0, exhausted)
                claimed.set(job := thread.pointer(_JOB))
                chunk, units, chunks = thread[_END] - ticket, job[_UNITS], job[_CHUNKS]
                begin, end = chunk * units // chunks, (chunk + 1) * units // chunks
                k.call(job.pointer(_KERNEL), None, job.pointer(_ARGUMENTS), begin, end)
                finished.set(finished.get() + 1)
            with k.when(finished.get().ne(0)):
                k.atomic("add", claimed.get().at(_DONE, I64), finished.get())

    with module.function("tr_worker", PTR, PTR) as k:
        (thread,) = k.parameters
        idle = k.slot(0)
        with k.forever(), k.when(k.atomic_load(thread.at(_LEFT, I64)) > 0) as otherwise:
            count = k.atomic_load(k.external("tr_pool").at(_STARTED, I64)) + 1
            k.call("tr_help", None, thread[_NUMBER], 0, count)
            idle.set(0)
            otherwise()
            idle.set(idle.get() + 1)
            pause(k, idle.get())
            with k.when(idle.get() > _SPINS, rare=True), _locked(k, thread):
                k.publish(thread.at(_ASLEEP, I64), 1)
                with k.forever() as woken:
                    k.call("pthread_cond_wait", I32, thread.at(_CONDITION, I64), thread.at(_MUTEX, I64))
                    k.jump_if(thread[_ASLEEP].eq(0), woken)
                idle.set(0)

    with module.function("tr_start", None, I64) as k:
        (wanted,), pool = k.parameters, k.external("tr_pool")
        with k.loop(pool[_STARTED] + 1, wanted) as number:
            thread, null = _thread(pool, number), k.value(0, PTR)
            thread[_NUMBER] = number
            k.call("pthread_mutex_init", I32, thread.at(_MUTEX, I64), null)
            k.call("pthread_cond_init", I32, thread.at(_CONDITION, I64), null)
            k.publish(pool.at(_STARTED, I64), number)
            status = k.call(
                "pthread_create", I32, thread.at(_HANDLE, I64), null, k.address("tr_worker"), thread
            )
            with k.when(status.ne(0)):
                pool[_STARTED], pool[_WANTED] = number - 1, number
                k.ret()

    # Does the work of `tr_parallel` on `size` threads from `first` on. The caller is `own` among them.
    with module.function("tr_share", None, I64, I64, I64, PTR, PTR, I64, I64) as k:
        own, first, size, kernel, arguments, units, work = k.parameters
        sharers = k.min(k.min(size, units), work // CHUNK_WORK)
        with k.when(sharers < 2):
            k.call(kernel, None, arguments, 0, units)
            k.ret()
        each = k.max(1, k.min(k.min(units // sharers, work // (sharers * (8 * CHUNK_WORK))), _MOST_CHUNKS))
        job, waited = new_job(k, kernel, arguments, units), k.slot(0)
        _post(k, job, first, 1, sharers, each)
        k.call("tr_help", None, own, first, sharers)
        with k.forever() as complete:
            k.jump_if(chunks_done(k, job).eq(each * sharers), complete)
            waited.set(waited.get() + 1)
            pause(k, waited.get())

    # Calls `kernel(arguments, begin, end)` on ranges that cover the units.
    with module.function("tr_parallel", None, PTR, PTR, I64, I64) as k:
        (kernel, arguments, units, work), alone = k.parameters, k.label()
        wanted = k.min(k.min(k.external("tr_pool")[_WANTED], units), work // CHUNK_WORK)
        k.jump_if(wanted < 2, alone)
        with _holding(k, wanted, alone) as count:
            k.call("tr_share", None, 0, 0, count, *k.parameters)
        k.ret()
        k.jump(alone, alone)
        k.call(kernel, None, arguments, 0, units)


linker.provide_later("tr_pool", _pool_address)
linker.library(_define, "tr_parallel", "tr_share", "tr_help", "tr_start")
