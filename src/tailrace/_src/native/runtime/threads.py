"""The thread pool. The caller works too, and waits only for chunks that a worker has claimed.

So a worker that the system has put aside delays nobody. Each thread starts on the same share of every
kernel, which keeps data in its cache, and then takes what others have left. Teams of neighbouring threads
can each run kernels of their own.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence

from tailrace._src.core import hooks
from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, Int, IRFunction, IRModule, V
from tailrace._src.native.jit.limits import available_cores, threads_in
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.jit.system import system
from tailrace._src.native.jit.target import processor

_MOST_THREADS = 256
# A worker looks for work this many times, which takes 0.5 to 1.5 milliseconds, before it sleeps. That
# outlasts the Python between two calls of a model. Waking it costs a call 30 to 150 microseconds.
_SPINS, _SPINS_BETWEEN_YIELDS = 32768, 256
# The least work, in cycles, that is worth a thread, and the most chunks that a thread's share is cut into.
CHUNK_WORK, _MOST_CHUNKS = 12_000, 8
# A chunk of a share has at least this many times that work.
_LARGE_CHUNK = 8


# In these structs, the fields that different threads write are on different cache lines.
class Job(Struct):
    kernel, arguments = fields(2, PTR)
    units, chunks = fields(2)
    done, padding = Field(at=8), Embedded(7)


class _Worker(Struct):
    # How many chunks of which job it has left, and where they end.
    left, job, end = Field(), Field(Job), Field()
    arguments = Field(PTR)  # The job's, only to be prefetched.
    asleep, number, handle = Field(at=16), Field(), Embedded(1)
    # Each of these fits in 16 words on every system.
    mutex, condition = Embedded(16, at=32), Embedded(16)


class Pool(Struct):
    wanted, started, side_by_side = fields(3)
    # Once a thread works alone: the function and the key that tell whether the caller is such a one.
    lookup, alone_key = fields(2, PTR)
    busy = Field(at=8)
    workers = Embedded(_MOST_THREADS * _Worker.WORDS, at=16)


_memory = (ctypes.c_int64 * (Pool.WORDS + 8))()
_pool = (ctypes.c_int64 * Pool.WORDS).from_buffer(_memory, -ctypes.addressof(_memory) % 64)
# Workers still read it while Python shuts down, so it is never freed.
linker.immortal(_memory)
_chosen = [0, 0]


def set_threads(intra: int | None = None, inter: int | None = None) -> None:
    """Choose how many threads share a kernel, and how many independent parts run at once. 0 is all."""
    _chosen[:] = [old if new is None else new for old, new in zip(_chosen, (intra, inter))]
    _pool[Pool.wanted.index], _pool[Pool.side_by_side.index] = thread_counts()


def asked_threads() -> tuple[int, int]:
    """Return the two counts that the program chose, or else its environment. 0 means that neither did."""
    intra, inter = _chosen
    return intra or threads_in("TF_NUM_INTRAOP_THREADS"), inter or threads_in("TF_NUM_INTEROP_THREADS")


def thread_counts() -> list[int]:
    """Return the two counts that are in force."""
    return [min(count or available_cores(), _MOST_THREADS) for count in asked_threads()]


def get_threads() -> tuple[int, int]:
    return _chosen[0], _chosen[1]


@functools.cache
def _alone_key() -> ctypes.c_void_p:
    key = ctypes.c_void_p(ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))())
    ctypes.pythonapi.PyThread_tss_create(key)
    return key


def work_alone() -> None:
    """Keep the calling thread's kernels to itself, as others like it already fill the cores."""
    key = _alone_key()
    ctypes.pythonapi.PyThread_tss_set(key, key)
    _pool[Pool.alone_key.index] = key.value or 0
    _pool[Pool.lookup.index] = ctypes.cast(ctypes.pythonapi.PyThread_tss_get, ctypes.c_void_p).value or 0


@hooks.after_fork.add
def _after_fork() -> None:
    # The child has none of the workers. It starts its own when it needs them.
    ctypes.memset(_pool, 0, ctypes.sizeof(_pool))
    set_threads()


def _pool_address() -> int:
    set_threads()
    return ctypes.addressof(_pool)


def the_pool(k: IRFunction) -> Pool:
    return Pool(k.external("tr_pool"))


def limit(k: IRFunction, count: V) -> None:
    """Do in native code what `set_threads` does, for a positive count."""
    pool = the_pool(k)
    pool.wanted = pool.side_by_side = k.min(count, _MOST_THREADS)


def _thread(pool: Pool, number: V) -> _Worker:
    return _Worker.nth(pool.workers, number)


def pause(k: IRFunction, count: V) -> None:
    """Wait a moment. Now and then give way, as the thread that is waited for may need this core."""
    with k.when((count & (_SPINS_BETWEEN_YIELDS - 1)).eq(0), rare=True):
        system().give_way(k)
    if processor().is_x86:
        k.call("llvm.x86.sse2.pause", None)
    else:
        k.call("llvm.aarch64.isb", None, k.value(15, I32))


@contextlib.contextmanager
def _locked(k: IRFunction, thread: _Worker) -> Iterator[None]:
    system().acquire(k, thread.mutex)
    yield
    system().release(k, thread.mutex)


@contextlib.contextmanager
def _holding(k: IRFunction, wanted: V, taken: str) -> Iterator[V]:
    """Have the pool, and yield how many of the wanted threads there are. If it is taken, jump."""
    pool = the_pool(k)
    with k.when(pool.lookup.ne(0), rare=True):
        k.jump_if(k.call(pool.lookup, PTR, pool.alone_key).ne(0), taken)
    k.jump_if(k.atomic("xchg", Pool.busy.address(pool), 1).ne(0), taken)
    with k.when(pool.started + 1 < wanted, rare=True):
        k.call("tr_start", None, wanted)
    yield k.min(wanted, pool.started + 1)
    k.publish(Pool.busy.address(pool), 0)


def new_job(k: IRFunction, kernel: V, arguments: V, units: V) -> Job:
    """Describe a kernel's work, on the stack."""
    job = Job.on_stack(k, align=64)
    job.kernel, job.arguments, job.units, job.done = kernel, arguments, units, 0
    return job


def chunks_done(k: IRFunction, job: Job) -> V:
    return k.atomic_load(Job.done.address(job))


def _post(k: IRFunction, job: Job, first: Int, step: Int, sharers: V, each: Int) -> None:
    """Give `each` chunks of a job to some threads."""
    job.chunks = each * sharers
    with k.loop(0, sharers) as turn:
        number = sharers - 1 - turn
        thread = _thread(the_pool(k), number * step + first)
        thread.job, thread.end, thread.arguments = job, (number + 1) * each, job.arguments
        k.publish(_Worker.left.address(thread), each)
        # A worker that is just falling asleep misses this job, and the others do its share.
        with k.when(k.atomic_load(_Worker.asleep.address(thread)).ne(0), rare=True), _locked(k, thread):
            thread.asleep = 0
            system().wake(k, thread.condition)


@contextlib.contextmanager
def in_teams(k: IRFunction, wanted: V, taken: str) -> Iterator[tuple[V, V]]:
    """Have the pool, and yield how many teams there are, and their size. If it is taken, jump."""
    size = k.max(the_pool(k).wanted // wanted, 1)
    with _holding(k, wanted * size, taken) as count:
        teams = k.min(wanted, count)
        yield teams, count // teams


def lead_teams(k: IRFunction, job: Job, teams: V, size: V) -> None:
    """Start a job whose units are teams, each on its first thread, and do those that nobody has begun."""
    _post(k, job, 0, size, teams, 1)
    k.call("tr_help", None, 0, 0, teams * size)


def share_in_team(k: IRFunction, job: Job, team: V, size: V, launch: Sequence[V]) -> None:
    """Run a kernel for one unit of such a job. The last team that is left gets the threads of all."""
    teams, own = job.units, team * size
    is_last, every = chunks_done(k, job).eq(teams - 1), k.min(teams * size, the_pool(k).wanted)
    threads = k.select(is_last, own, 0), k.select(is_last, 0, own), k.select(is_last, every, size)
    k.call("tr_share", None, *threads, *launch)


@contextlib.contextmanager
def helping(k: IRFunction) -> Iterator[None]:
    """Have the pool's holder do the chunks that a team has given it, if any, and then a block."""
    with k.when(k.atomic_load(_Worker.left.address(_thread(the_pool(k), k.value(0)))) > 0):
        k.call("tr_help", None, 0, 0, the_pool(k).started + 1)
        yield


def _define(module: IRModule) -> None:
    # Runs the chunks that some threads have left. Claiming one is what makes it safe to read their job.
    with module.function("tr_help", None, I64, I64, I64) as k:
        (own, first, count), pool = k.parameters, the_pool(k)
        with k.loop(0, count) as offset:
            thread = _thread(pool, first + (own + offset) % count)
            left, finished, claimed = _Worker.left.address(thread), k.slot(0), k.slot(0, PTR)
            with k.forever() as exhausted:
                k.jump_if(k.atomic_load(left) <= 0, exhausted)
                ticket = k.atomic("sub", left, 1)
                k.jump_if(ticket <= 0, exhausted)
                claimed.set(job := thread.job)
                chunk, units, chunks = thread.end - ticket, job.units, job.chunks
                begin, end = chunk * units // chunks, (chunk + 1) * units // chunks
                k.call(job.kernel, None, job.arguments, begin, end)
                finished.set(finished.get() + 1)
            with k.when(finished.get().ne(0)):
                k.atomic("add", Job.done.address(claimed.get()), finished.get())

    with module.function("tr_worker", PTR, _Worker) as k:
        (thread,) = k.parameters
        idle = k.slot(0)
        with k.forever(), k.when(k.atomic_load(_Worker.left.address(thread)) > 0) as otherwise:
            # Each line comes from the caller's core. Fetched one after another, they take 0.25 µs more.
            for address in thread.job, thread.arguments, thread.arguments.at(CACHE_LINE):
                k.prefetch(address)
            count = k.atomic_load(Pool.started.address(the_pool(k))) + 1
            k.call("tr_help", None, thread.number, 0, count)
            idle.set(0)
            otherwise()
            idle.set(idle.get() + 1)
            pause(k, idle.get())
            with k.when(idle.get() > _SPINS, rare=True), _locked(k, thread):
                k.publish(_Worker.asleep.address(thread), 1)
                with k.forever() as woken:
                    system().wait(k, thread.condition, thread.mutex)
                    k.jump_if(thread.asleep.eq(0), woken)
                idle.set(0)

    with module.function("tr_start", None, I64) as k:
        (wanted,), pool = k.parameters, the_pool(k)
        with k.loop(pool.started + 1, wanted) as number:
            thread = _thread(pool, number)
            thread.number = number
            system().prepare(k, thread.mutex, thread.condition)
            k.publish(Pool.started.address(pool), number)
            with k.when(~system().start_thread(k, thread.handle, k.address("tr_worker"), thread)):
                pool.started, pool.wanted = number - 1, number
                k.ret()

    # Does the work of `tr_parallel` on `size` threads from `first` on. The caller is `own` among them.
    with module.function("tr_share", None, I64, I64, I64, PTR, PTR, I64, I64) as k:
        own, first, size, kernel, arguments, units, work = k.parameters
        sharers = k.min(k.min(size, units), work // CHUNK_WORK)
        with k.when(sharers < 2):
            k.call(kernel, None, arguments, 0, units)
            k.ret()
        each = k.min(units // sharers, work // (sharers * (_LARGE_CHUNK * CHUNK_WORK)))
        each = k.max(1, k.min(each, _MOST_CHUNKS))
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
        wanted = k.min(k.min(the_pool(k).wanted, units), work // CHUNK_WORK)
        k.jump_if(wanted < 2, alone)
        with _holding(k, wanted, alone) as count:
            k.call("tr_share", None, 0, 0, count, *k.parameters)
        k.ret()
        k.jump(alone, alone)
        k.call(kernel, None, arguments, 0, units)


linker.provide_later("tr_pool", _pool_address)
linker.library(_define, "tr_parallel", "tr_share", "tr_help", "tr_start")
