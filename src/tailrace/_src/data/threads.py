"""Computing elements on other threads, ahead of their use."""

from __future__ import annotations

import atexit
import collections
import dataclasses
import itertools
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

from tailrace._src.core import errors
from tailrace._src.data.chunks import Element, Stream, raised
from tailrace._src.data.stages import Following, Stage
from tailrace._src.primitives.sizes import Size

# What `AUTOTUNE` stands for as a number of elements.
_USUAL_DEPTH = 4
# Room is handed out one element at a time, so a larger depth would only delay the start.
_MOST_DEPTH = 2**16
# Handing work to a thread and back takes about 50 microseconds.
_GROUP_SECONDS, _LARGEST_GROUP = 0.002, 16
# Threads go on while the reader stacks a batch.
_GROUPS_AHEAD, _GROUPS_BETWEEN_TIMINGS = 4, 64
# Most of a job this quick is Python, and threads would only pass its lock to and fro.
_QUICK_JOB_SECONDS, _QUICK_SECONDS = 200e-6, 130e-6
# A reader is taken to be slow at first, for so many elements. Its pauses count for so many times its buffer.
_FIRST_AHEAD, _MOST_BUFFERS = 8, 16
Job: TypeAlias = Callable[[], Element] | Exception
Outcomes: TypeAlias = list[Element | Exception]
_RUNNING: weakref.WeakSet[Ahead] = weakref.WeakSet()


def _produce(source: Stream, room: queue.SimpleQueue[bool], ready: Any, stopped: threading.Event) -> None:
    while room.get() and not stopped.is_set():
        try:
            ready.put(next(source))
        except StopIteration:
            break
        except BaseException as error:
            ready.put(error)
    ready.put(None)


class Ahead:
    """A stream that a thread reads ahead. The thread does not hold this object, and ends when it is gone."""

    def __init__(self, source: Stream, depth: int) -> None:
        self._room: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._ready: queue.SimpleQueue[Element | BaseException | None] = queue.SimpleQueue()
        self._stopped, self._process = threading.Event(), os.getpid()
        self._depth = min(depth, _MOST_DEPTH) if depth > 0 else _USUAL_DEPTH
        # How many elements the thread has been asked for that have not been taken.
        self._ordered = 0
        self._order()
        args = source, self._room, self._ready, self._stopped
        self._thread = threading.Thread(target=_produce, args=args, name="tailrace-prefetch", daemon=True)
        self._thread.start()
        _RUNNING.add(self)

    def _order(self) -> None:
        while self._ordered < self._depth:
            self._ordered += 1
            self._room.put(True)

    def __iter__(self) -> Ahead:
        return self

    def __next__(self) -> Element:
        if self.is_orphaned:
            message = (
                "This iterator prefetches on a thread of the parent process. Make a new one after a fork."
            )
            raise errors.FailedPreconditionError(None, None, message)
        item = self._ready.get()
        if item is None:
            self._ready.put(None)
            raise StopIteration
        self._ordered -= 1
        self._order()
        if isinstance(item, BaseException):
            try:
                raise item
            finally:
                # The traceback holds this frame. A cycle would keep the thread until the next collection.
                del item
        return item

    @property
    def is_orphaned(self) -> bool:
        """Whether its thread was left behind by a fork."""
        return os.getpid() != self._process

    def __del__(self) -> None:
        self._stopped.set()
        self._room.put(False)


class AheadIfWorthwhile(Ahead):
    """Reads ahead only while the reader has work of its own to overlap, and else on the reader's thread.

    Passing Python's lock between two cores for each element made a text pipeline 2.5 times slower.
    """

    def __init__(self, source: Stream, depth: int) -> None:
        self._source, self._clock = source, time.thread_time
        self._left_at = self._clock()
        # The reader's recent time between elements, beyond what handing them over takes.
        self._spare = _FIRST_AHEAD * _QUICK_SECONDS
        super().__init__(source, depth)

    def _order(self) -> None:
        if self._spare:
            super()._order()

    def __next__(self) -> Element:
        spare = self._spare + self._clock() - self._left_at - _QUICK_SECONDS
        self._spare = min(max(spare, 0), _MOST_BUFFERS * self._depth * _QUICK_SECONDS)
        self._order()
        try:
            # With nothing ordered, the thread is idle.
            return super().__next__() if self._ordered else next(self._source)
        finally:
            # While the thread works, the reader's waits for Python's lock must not count as its own time.
            self._clock = time.thread_time if self._ordered else time.perf_counter
            self._left_at = self._clock()


@atexit.register
def _stop_all() -> None:
    """A thread must not be inside compiled code when that is unloaded."""
    running = list(_RUNNING)
    for ahead in running:
        ahead.__del__()
    for ahead in running:
        ahead._thread.join(1)


def _outcome(job: Callable[[], Element]) -> Element | Exception:
    try:
        return job()
    except Exception as error:
        return error


def _run_all(jobs: list[Job]) -> Outcomes:
    return [job if isinstance(job, Exception) else _outcome(job) for job in jobs]


def in_parallel(jobs: Iterator[Callable[[], Element]], calls: int, only_computes: bool) -> Stream:
    """Run jobs several at a time, and give their results in order.

    Those that only compute, and never wait, go to threads in groups, or stay on this one if they are quick.
    """
    from tailrace._src.native.jit.limits import available_cores
    from tailrace._src.native.runtime.threads import work_alone

    if calls <= 0:
        calls = available_cores() if only_computes else max(available_cores(), _USUAL_DEPTH)
    # Its threads end when it is collected.
    pool = ThreadPoolExecutor(calls, "tailrace-map", work_alone if calls >= available_cores() else None)

    def take(count: int) -> list[Job]:
        group: list[Job] = []
        try:
            group.extend(itertools.islice(jobs, count))
        except Exception as error:
            group.append(error)
        return group

    def on_threads(size: int, rounds: Iterable[int]) -> Iterator[Outcomes]:
        waiting: collections.deque[Future[Outcomes]] = collections.deque()
        for group in itertools.takewhile(bool, (take(size) for _ in rounds)):
            waiting.append(pool.submit(_run_all, group))
            if len(waiting) == calls * (_GROUPS_AHEAD if only_computes else 1):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def paced() -> Iterator[Outcomes]:
        # Threads that share Python's lock take longer over each job, so the time is measured without them.
        yield from on_threads(1, range(2 * calls))
        size = 1
        while group := take(size):
            start = time.thread_time()
            outcomes = _run_all(group)
            seconds = max((time.thread_time() - start) / len(group), _GROUP_SECONDS / _LARGEST_GROUP)
            yield outcomes
            size = math.ceil(_GROUP_SECONDS / seconds)
            if seconds > _QUICK_JOB_SECONDS:
                yield from on_threads(size, range(_GROUPS_BETWEEN_TIMINGS * calls))

    groups = paced() if only_computes else on_threads(1, itertools.count())
    return map(raised, itertools.chain.from_iterable(groups))


def _runs_anywhere(stage: Stage) -> bool:
    """Whether a stream may change threads on the way. The user's Python may not: it could hold a cursor."""
    if isinstance(stage, Following) and not stage.has_effects:
        return _runs_anywhere(stage.source)
    return stage.may_run_early


@dataclasses.dataclass(eq=False)
class Prefetch(Following):
    """Elements that are computed ahead. For an indexed source, the iterator sees to that."""

    depth: Size
    sizes = ("depth",)

    def elements(self) -> Stream:
        return self._ahead(self.source.stream(), int(self.depth))

    @property
    def may_run_early(self) -> bool:
        return self.source.may_run_early

    @property
    def streams_chunks(self) -> bool:
        # A whole chunk is further ahead than was asked for.
        return self.source.has_chunks and self.source.may_run_early

    def stream_chunks(self) -> Stream:
        return self._ahead(self.source.chunks(), 1)

    def _ahead(self, stream: Stream, depth: int) -> Stream:
        if not self.depth:
            return stream
        return AheadIfWorthwhile(stream, depth) if _runs_anywhere(self.source) else Ahead(stream, depth)
