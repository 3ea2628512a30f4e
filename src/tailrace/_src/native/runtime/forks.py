"""Runs the branches of a fork at the same time: independent loops, or the replicas of a strategy.

For loops, the caller starts on the first. Only if that lasts until its first poll are threads started for
the others, so short loops pay nothing. Replicas divide the pool into teams, whose first threads lead them.

Each branch has a record of its own for its memory. Only the caller may use the host, so a branch that fails
leaves its site and words, and the caller reports the first such branch once all have stopped. While the
host has recalled the variables, each branch stands still: before its start, at a poll, or after its end.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, Function, Module, V
from tailrace._src.native.runtime import heap, threads

OUT_OF_MEMORY = -1
# The words of a fork. Those of each branch follow. `_FAILED` is the first branch that has, or the count.
COUNT, CONSTANTS, _CALL, _CALLER, _FAILED, _CLAIMED, _DONE, _STARTED = range(8)
# For replicas: how many teams there are, their size, and the pool's job if they have the pool.
_TEAMS, _TEAM_SIZE, _JOB, BRANCHES = range(8, 12)
FUNCTION, WORDS, _RECORD, _THREAD, BRANCH_WORDS = range(5)
# The first words that a branch is given: the site where it failed, the address for that site's words, and the
# cycles that it took after its last poll.
SITE, SITE_WORDS, SPENT, FIRST_RESULT = range(4)
# The words of a branch's record.
_FORK, _NUMBER, _TEAM = range(heap.SIBLING + 1, heap.SIBLING + 4)
_INTERRUPTED = -1
# The caller looks this often for the others to end. Then it sleeps this many microseconds between polls.
_SPINS, _NAP = 1 << 16, 100


def _branch(fork: V, number: V) -> V:
    return fork.at(number * BRANCH_WORDS + BRANCHES, I64)


def _is_caller(k: Function, fork: V) -> V:
    return k.call("pthread_self", I64).eq(fork[_CALLER])  # type: ignore[no-any-return]


def _stand_still(k: Function, fork: V) -> None:
    k.atomic("sub", fork.pointer(_CALL).at(heap.RUNNING, I64), 1)


def _go_on(k: Function, fork: V) -> None:
    call = fork.pointer(_CALL)
    with k.forever() as allowed:
        k.atomic("add", call.at(heap.RUNNING, I64), 1)
        k.jump_if(k.atomic_load(call.at(heap.STOPPING, I64)).eq(0), allowed)
        _stand_still(k, fork)
        with k.forever() as resumed:
            k.call("usleep", I32, k.value(_NAP, I32))
            k.jump_if(k.atomic_load(call.at(heap.STOPPING, I64)).eq(0), resumed)


def _poll(k: Function, fork: V) -> None:
    failed = fork.at(_FAILED, I64)
    with (
        k.when(k.atomic_load(failed).ne(_INTERRUPTED)),
        k.when(k.call("tr_poll", I64, fork.pointer(_CALL)).ne(0)),
    ):
        k.atomic("min", failed, _INTERRUPTED)
    # Only now, as after an interrupt the variables may be gone.
    k.publish(fork.pointer(_CALL).at(heap.STOPPING, I64), 0)


@contextlib.contextmanager
def _forking(k: Function) -> Iterator[V]:
    """Write a function of a call and a fork, around the code that has the branches run."""
    call, fork = k.parameters
    fork[_CALL], fork[_CALLER], fork[_FAILED] = call, k.call("pthread_self", I64), fork[COUNT]
    fork[_CLAIMED] = fork[_DONE] = fork[_STARTED] = fork[_JOB] = call[heap.STOPPING] = 0
    last = k.slot(call)
    with k.loop(0, fork[COUNT]) as number:
        # The records stay with the call's, and so keep their memory for the next fork.
        with k.when(last.get()[heap.SIBLING].eq(0), rare=True):
            last.get()[heap.SIBLING] = heap.new_record(k)
        _branch(fork, number)[_RECORD] = record = last.get().pointer(heap.SIBLING)
        with k.when(record.eq(0), rare=True):
            k.call("tr_host", I64, call, OUT_OF_MEMORY, fork, 0)
            k.ret(1)
        record[_FORK], record[_NUMBER] = fork, number
        last.set(record)
    yield fork
    failed = fork[_FAILED]
    with k.when((failed >= 0) & (failed < fork[COUNT]), rare=True):
        words = _branch(fork, failed).pointer(WORDS)
        k.call("tr_host", I64, call, words[SITE], words.pointer(SITE_WORDS), 0)
    with k.loop(0, fork[COUNT]) as number:
        k.call("tr_adopt", None, call, _branch(fork, number).pointer(_RECORD))
    k.ret((failed < fork[COUNT]).to(I64))


def _run(k: Function, fork: V, number: V) -> None:
    branch, failed = _branch(fork, number), fork.at(_FAILED, I64)
    _go_on(k, fork)
    with k.when(number < k.atomic_load(failed)):
        given = branch.pointer(WORDS), fork.pointer(CONSTANTS), branch.pointer(_RECORD)
        with k.when(k.call(branch.pointer(FUNCTION), I64, *given).ne(0), rare=True):
            k.atomic("min", failed, number)
        branch.pointer(_RECORD)[heap.IN_USE] = 0
    _stand_still(k, fork)


def _nap(k: Function, fork: V) -> None:
    _poll(k, fork)
    k.call("usleep", I32, k.value(_NAP, I32))


def _define_loops(module: Module) -> None:
    with module.function("tr_fork_thread", PTR, PTR) as k:
        (fork,) = k.parameters
        with k.forever() as none_left:
            number = k.atomic("add", fork.at(_CLAIMED, I64), 1)
            k.jump_if(number >= fork[COUNT], none_left)
            _run(k, fork, number)
            k.atomic("add", fork.at(_DONE, I64), 1)
        k.ret(0)

    with module.function("tr_fork_loops", I64, PTR, PTR) as k, _forking(k) as fork:
        fork[_STARTED] = -1
        k.call("tr_fork_thread", PTR, fork)
        with k.forever() as ended:
            k.jump_if(k.atomic_load(fork.at(_DONE, I64)).eq(fork[COUNT]), ended)
            _nap(k, fork)
        with k.loop(0, fork[_STARTED]) as number:
            k.call("pthread_join", I32, _branch(fork, number)[_THREAD], k.value(0, PTR))

    # What `tr_poll` is to a driver, for a branch.
    with module.function("tr_fork_poll", I64, PTR) as k:
        (record,) = k.parameters
        fork = record.pointer(_FORK)
        _stand_still(k, fork)
        with k.when(_is_caller(k, fork)):
            with k.when(fork[_STARTED] < 0):
                fork[_STARTED] = 0
                with k.loop(0, k.min(fork[COUNT] - fork[_CLAIMED], threads.side_by_side(k) - 1)):
                    handle, null = _branch(fork, fork[_STARTED]).at(_THREAD, I64), k.value(0, PTR)
                    status = k.call("pthread_create", I32, handle, null, k.address("tr_fork_thread"), fork)
                    fork[_STARTED] = fork[_STARTED] + status.eq(0).to(I64)
            _poll(k, fork)
        _go_on(k, fork)
        k.ret((k.atomic_load(fork.at(_FAILED, I64)) < record[_NUMBER]).to(I64))


def _define_kernels(module: Module) -> None:
    # What `tr_busy` and `tr_parallel` are to a driver, for a branch.
    with module.function("tr_fork_parallel", None, PTR, PTR, PTR, I64, I64) as k:
        record, *launch = k.parameters
        fork = record.pointer(_FORK)
        with k.when(_is_caller(k, fork)):
            k.call("tr_busy", None, fork.pointer(_CALL), launch[-1])
        with k.when(fork[_JOB].eq(0)) as otherwise:
            k.call("tr_parallel", None, *launch)
            otherwise()
            threads.share_in_team(k, fork.pointer(_JOB), record[_TEAM], fork[_TEAM_SIZE], launch)


def _wait_for_teams(k: Function, fork: V, job: V) -> None:
    looks = k.slot(0)
    with k.forever() as ended:
        k.jump_if(threads.chunks_done(k, job).eq(fork[_TEAMS]), ended)
        with threads.helping(k):
            _poll(k, fork)
            looks.set(0)
        looks.set(looks.get() + 1)
        with k.when(looks.get() < _SPINS) as otherwise:
            threads.pause(k, looks.get())
            otherwise()
            _nap(k, fork)


def _define_replicas(module: Module) -> None:
    # A kernel whose units are teams. A replica keeps to one team, where its variables are in the cache.
    with module.function("tr_fork_team", None, PTR, I64, I64) as k:
        fork, team, _ = k.parameters
        with k.loop(team, fork[COUNT], fork[_TEAMS]) as number:
            _branch(fork, number).pointer(_RECORD)[_TEAM] = team
            _run(k, fork, number)

    with module.function("tr_fork_replicas", I64, PTR, PTR) as k, _forking(k) as fork:
        wanted, alone, ended = k.min(fork[COUNT], threads.side_by_side(k)), k.label(), k.label()
        k.jump_if(wanted < 2, alone)
        with threads.in_teams(k, wanted, alone) as (teams, size):
            job = threads.new_job(k, k.address("tr_fork_team"), fork, teams)
            fork[_TEAMS], fork[_TEAM_SIZE], fork[_JOB] = teams, size, job
            threads.lead_teams(k, job, teams, size)
            _wait_for_teams(k, fork, job)
        k.jump(ended, alone)
        fork[_TEAMS] = 1
        k.call("tr_fork_team", None, fork, 0, 1)
        k.jump(ended, ended)


linker.library(_define_loops, "tr_fork_loops", "tr_fork_poll")
linker.library(_define_kernels, "tr_fork_parallel")
linker.library(_define_replicas, "tr_fork_replicas")
