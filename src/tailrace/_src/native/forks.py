"""Runs independent loops at the same time.

The caller starts on the first branch. Only if that lasts until its first poll are threads started for the
others, so short loops pay nothing. A branch has no effects, so one that fails on another thread is simply
run again by the caller, who can raise.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tailrace._src.native import heap, jit, threads
from tailrace._src.native.ir import I32, I64, PTR, Function, Module, V

# The words of a fork. Those of each branch follow: its function, its words, and what became of it.
COUNT, CONSTANTS, _CLAIMED, _STARTED, _CANCELLED, BRANCHES = range(6)
FUNCTION, WORDS, _STATE, _RECORD, _THREAD, BRANCH_WORDS = range(6)
_WAITING, _DONE, _FAILED = range(3)
# While it waits, the caller sleeps this many microseconds between polls.
_NAP = 100


def _branch(fork: V, number: V) -> V:
    return fork.at(number * BRANCH_WORDS + BRANCHES, I64)


def _run(k: Function, fork: V, branch: V, call: V) -> V:
    return k.call(branch.pointer(FUNCTION), I64, branch.pointer(WORDS), fork.pointer(CONSTANTS), call)  # type: ignore[no-any-return]


@contextlib.contextmanager
def _each_claimed(k: Function, fork: V) -> Iterator[V]:
    with k.forever() as none_left:
        number = k.atomic("add", fork.at(_CLAIMED, I64), 1)
        k.jump_if(number >= fork[COUNT], none_left)
        yield _branch(fork, number)


def _define(module: Module) -> None:
    with module.function("tr_fork_thread", PTR, PTR) as k:
        (fork,) = k.parameters
        with _each_claimed(k, fork) as branch:
            branch[_RECORD] = call = heap.new_record(k)
            state = k.slot(_FAILED)
            with k.when(call.ne(0)):
                call[heap.FORK], call[heap.IS_DETACHED] = fork, 1
                state.set(k.select(_run(k, fork, branch, call).eq(0), _DONE, _FAILED))
            k.publish(branch.at(_STATE, I64), state.get())
        k.ret(0)

    # The poll of a loop in a branch.
    with module.function("tr_fork_poll", I64, PTR) as k:
        (call,) = k.parameters
        fork = call.pointer(heap.FORK)
        with k.when(call[heap.IS_DETACHED].ne(0)):
            k.ret(k.atomic_load(fork.at(_CANCELLED, I64)))
        with k.when(fork[_STARTED] < 0):
            fork[_STARTED] = 0
            with k.loop(0, k.min(fork[COUNT] - fork[_CLAIMED], threads.side_by_side(k) - 1)):
                handle, start = _branch(fork, fork[_STARTED]).at(_THREAD, I64), k.address("tr_fork_thread")
                fork[_STARTED] = fork[_STARTED] + k.call(
                    "pthread_create", I32, handle, k.value(0, PTR), start, fork
                ).eq(0).to(I64)
        k.ret(k.call("tr_poll", I64, call))

    with module.function("tr_fork", I64, PTR, PTR) as k:
        call, fork = k.parameters
        call[heap.FORK], fork[_CLAIMED], fork[_STARTED], fork[_CANCELLED] = fork, 0, -1, 0
        with k.loop(0, fork[COUNT]) as number:
            _branch(fork, number)[_STATE], _branch(fork, number)[_RECORD] = _WAITING, 0
        status, stop = k.slot(1), k.label()
        with _each_claimed(k, fork) as branch:
            k.jump_if(_run(k, fork, branch, call).ne(0), stop)
            branch[_STATE] = _DONE
        with k.loop(0, fork[COUNT]) as number:
            branch = _branch(fork, number)
            with k.forever() as ended:
                k.jump_if(k.atomic_load(branch.at(_STATE, I64)).ne(_WAITING), ended)
                k.jump_if(k.call("tr_poll", I64, call).ne(0), stop)
                k.call("usleep", I32, k.value(_NAP, I32))
            with k.when(branch[_STATE].eq(_FAILED)):
                k.jump_if(_run(k, fork, branch, call).ne(0), stop)
        status.set(0)
        k.jump(stop, stop)
        k.publish(fork.at(_CANCELLED, I64), 1)
        with k.loop(0, fork[_STARTED]) as number:
            k.call("pthread_join", I32, _branch(fork, number)[_THREAD], k.value(0, PTR))
        with k.loop(0, fork[COUNT]) as number:
            branch = _branch(fork, number)
            with k.when(branch[_RECORD].ne(0)):
                with k.when(branch[_STATE].eq(_FAILED)):
                    k.call("tr_sweep", None, branch.pointer(_RECORD))
                k.call("tr_adopt", None, call, branch.pointer(_RECORD))
        k.ret(status.get())


jit.library(_define, "tr_fork", "tr_fork_poll")
