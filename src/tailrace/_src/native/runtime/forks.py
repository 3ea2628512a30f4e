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
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, IRModule, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.jit.system import system
from tailrace._src.native.runtime import heap, threads

OUT_OF_MEMORY = -1
_INTERRUPTED, _NO_FAILURE = -1, 1 << 62
# The caller looks this often for the others to end. Then it sleeps this many microseconds between polls.
_SPINS, _NAP = 1 << 16, 100


class BranchWords(Struct):
    """What a branch's driver is given. The words of its results follow, and then those of what it needs."""

    # The site where it failed, and the address for that site's words.
    site, site_words = Field(), Field(PTR)
    spent = Field()  # The cycles that it took after its last poll.


class Forked(Struct):
    count, constants = Field(), Field(PTR)
    call, caller = Field(heap.BaseRecord), Field()
    # `failed` is the least number of a record whose branch has.
    failed, claimed, done, started = fields(4)
    # For replicas: how many teams there are, their size, and the pool's job if they have the pool.
    teams, team_size, job = Field(), Field(), Field(threads.Job)
    branches = Embedded()


class BranchRecord(heap.BaseRecord):
    fork, number, team = Field(Forked), Field(), Field()


class BranchTask(Struct):
    function, words, record, thread = Field(PTR), Field(BranchWords), Field(BranchRecord), Field()


def branch_of(fork: Forked, number: V) -> BranchTask:
    return BranchTask.nth(fork.branches, number)


def _is_caller(k: IRFunction, fork: Forked) -> V:
    return system().this_thread(k).eq(fork.caller)


def _stand_still(k: IRFunction, fork: Forked) -> None:
    k.atomic("sub", heap.BaseRecord.running.address(fork.call), 1)


def _go_on(k: IRFunction, fork: Forked) -> None:
    call = fork.call
    with k.forever() as allowed:
        k.atomic("add", heap.BaseRecord.running.address(call), 1)
        k.jump_if(k.atomic_load(heap.BaseRecord.stopping.address(call)).eq(0), allowed)
        _stand_still(k, fork)
        with k.forever() as resumed:
            system().sleep(k, _NAP)
            k.jump_if(k.atomic_load(heap.BaseRecord.stopping.address(call)).eq(0), resumed)


def _poll(k: IRFunction, fork: Forked) -> None:
    failed = Forked.failed.address(fork)
    with k.when(k.atomic_load(failed).ne(_INTERRUPTED)), k.when(k.call("tr_poll", I64, fork.call).ne(0)):
        k.atomic("min", failed, _INTERRUPTED)
    # Only now, as after an interrupt the variables may be gone.
    k.publish(heap.BaseRecord.stopping.address(fork.call), 0)


@contextlib.contextmanager
def forking(k: IRFunction) -> Iterator[Forked]:
    """Write a function of a call and a fork, around the code that has the branches run."""
    call, fork = k.parameters
    fork.call, fork.caller, fork.failed = call, system().this_thread(k), _NO_FAILURE
    fork.claimed = fork.done = fork.started = fork.job = call.stopping = 0
    last = k.slot(call)
    with k.loop(0, fork.count) as number:
        # The records stay with the call's, and so keep their memory for the next fork.
        with k.when((older := heap.BaseRecord(last.get())).sibling.eq(0), rare=True):
            older.sibling = heap.new_record(k, BranchRecord)
        branch_of(fork, number).record = record = BranchRecord(older.sibling)
        with k.when(record.eq(0), rare=True):
            k.call("tr_host", I64, call, OUT_OF_MEMORY, fork, 0)
            k.ret(1)
        record.fork, record.number = fork, number
        last.set(record)
    yield fork
    failed = fork.failed
    with k.when(failed.ne(_NO_FAILURE), rare=True), k.loop(0, fork.count) as number:
        branch = branch_of(fork, number)
        with k.when(branch.record.number.eq(failed)):
            k.call("tr_host", I64, call, branch.words.site, branch.words.site_words, 0)
    with k.loop(0, fork.count) as number:
        k.call("tr_adopt", None, call, branch_of(fork, number).record)
    k.ret(failed.ne(_NO_FAILURE).to(I64))


def _run(k: IRFunction, fork: Forked, number: V) -> None:
    branch, failed = branch_of(fork, number), Forked.failed.address(fork)
    _go_on(k, fork)
    with k.when(number < k.atomic_load(failed)):
        given = branch.words, fork.constants, branch.record
        with k.when(k.call(branch.function, I64, *given).ne(0), rare=True):
            k.atomic("min", failed, branch.record.number)
        branch.record.in_use = 0
    _stand_still(k, fork)


def _nap(k: IRFunction, fork: Forked) -> None:
    _poll(k, fork)
    system().sleep(k, _NAP)


def _define_loops(module: IRModule) -> None:
    with module.function("tr_fork_loops", I64, heap.BaseRecord, Forked) as k, forking(k) as fork:
        fork.started = -1
        k.call("tr_fork_thread", PTR, fork)
        with k.forever() as ended:
            k.jump_if(k.atomic_load(Forked.done.address(fork)).eq(fork.count), ended)
            _nap(k, fork)
        with k.loop(0, fork.started) as number:
            system().join_thread(k, branch_of(fork, number).thread)


def _define_poll(module: IRModule) -> None:
    with module.function("tr_fork_thread", PTR, Forked) as k:
        (fork,) = k.parameters
        with k.forever() as none_left:
            number = k.atomic("add", Forked.claimed.address(fork), 1)
            k.jump_if(number >= fork.count, none_left)
            _run(k, fork, number)
            k.atomic("add", Forked.done.address(fork), 1)
        k.ret(0)

    # What `tr_poll` is to a driver, for a branch.
    with module.function("tr_fork_poll", I64, BranchRecord) as k:
        (record,) = k.parameters
        fork = record.fork
        _stand_still(k, fork)
        with k.when(_is_caller(k, fork)):
            with k.when(fork.started < 0):
                fork.started = 0
                with k.loop(0, k.min(fork.count - fork.claimed, threads.the_pool(k).side_by_side - 1)):
                    handle = BranchTask.thread.address(branch_of(fork, fork.started))
                    has_started = system().start_thread(k, handle, k.address("tr_fork_thread"), fork)
                    fork.started = fork.started + has_started.to(I64)
            _poll(k, fork)
        _go_on(k, fork)
        k.ret((k.atomic_load(Forked.failed.address(fork)) < record.number).to(I64))


def _define_kernels(module: IRModule) -> None:
    # What `tr_busy` and `tr_parallel` are to a driver, for a branch.
    with module.function("tr_fork_parallel", None, BranchRecord, PTR, PTR, I64, I64) as k:
        record, *launch = k.parameters
        fork = record.fork
        with k.when(_is_caller(k, fork)):
            k.call("tr_busy", None, fork.call, launch[-1])
        with k.when(fork.job.eq(0)) as otherwise:
            k.call("tr_parallel", None, *launch)
            otherwise()
            threads.share_in_team(k, fork.job, record.team, fork.team_size, launch)


def _wait_for_teams(k: IRFunction, fork: Forked, job: threads.Job) -> None:
    looks = k.slot(0)
    with k.forever() as ended:
        k.jump_if(threads.chunks_done(k, job).eq(fork.teams), ended)
        with threads.helping(k):
            _poll(k, fork)
            looks.set(0)
        looks.set(looks.get() + 1)
        with k.when(looks.get() < _SPINS) as otherwise:
            threads.pause(k, looks.get())
            otherwise()
            _nap(k, fork)


def run_in_teams(k: IRFunction, fork: Forked, wanted: V) -> None:
    """Run a fork's branches on up to `wanted` teams of the pool's threads."""
    alone, ended = k.label(), k.label()
    k.jump_if(wanted < 2, alone)
    with threads.in_teams(k, wanted, alone) as (teams, size):
        job = threads.new_job(k, k.address("tr_fork_team"), fork, teams)
        fork.teams, fork.team_size, fork.job = teams, size, job
        threads.lead_teams(k, job, teams, size)
        _wait_for_teams(k, fork, job)
    k.jump(ended, alone)
    fork.teams = 1
    k.call("tr_fork_team", None, fork, 0, 1)
    k.jump(ended, ended)


def _define_team(module: IRModule) -> None:
    # A kernel whose units are teams. A replica keeps to one team, where its variables are in the cache.
    with module.function("tr_fork_team", None, Forked, I64, I64) as k:
        fork, team, _ = k.parameters
        with k.loop(team, fork.count, fork.teams) as number:
            branch_of(fork, number).record.team = team
            _run(k, fork, number)


def _define_replicas(module: IRModule) -> None:
    with module.function("tr_fork_replicas", I64, heap.BaseRecord, Forked) as k, forking(k) as fork:
        run_in_teams(k, fork, k.min(fork.count, threads.the_pool(k).side_by_side))


linker.library(_define_loops, "tr_fork_loops", is_cold=True)
linker.library(_define_poll, "tr_fork_poll", "tr_fork_thread", is_cold=True)
linker.library(_define_kernels, "tr_fork_parallel")
linker.library(_define_team, "tr_fork_team", is_cold=True)
linker.library(_define_replicas, "tr_fork_replicas", is_cold=True)
