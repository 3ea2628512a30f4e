"""Shares the rows of a map among threads, as a fork whose branches all claim chunks of them in order.

A branch's record has the number of its current chunk. So the failure that the fork reports is that of the
first row, and only the branches that are past it give up.
"""

from __future__ import annotations

from tailrace._src.core.arrays import CACHE_LINE
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I64, PTR, IRModule
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.runtime import forks, heap, threads

# Rows may differ much in their work. With this many chunks for each, threads end within a few percent.
_CHUNKS_FOR_EACH = 16
_LINE_WORDS = CACHE_LINE // 8


class Rows(Struct):
    """`function(words, constants, record, begin, end)` is a branch's driver for a range of units."""

    function, constants, words = fields(3, PTR)
    # The length of the words, and the most that a site needs.
    word_count, site_word_count = fields(2)
    units, work = fields(2)


class _Shared(Struct):
    rows, chunk = Field(Rows), Field()
    claimed = Field(at=_LINE_WORDS)
    fork = Embedded(at=2 * _LINE_WORDS)


def _define(module: IRModule) -> None:
    with module.function("tr_map_branch", I64, forks.BranchWords, PTR, forks.BranchRecord) as k:
        words, constants, record = k.parameters
        fork, spent = record.fork, k.slot(0)
        shared = _Shared(fork.at(-2 * _LINE_WORDS, I64))
        rows, chunk = shared.rows, shared.chunk
        with k.forever() as done:
            begin = k.atomic("add", _Shared.claimed.address(shared), chunk)
            record.number = number = fork.count + begin
            k.jump_if(
                (begin >= rows.units) | (k.atomic_load(forks.Forked.failed.address(fork)) < number), done
            )
            end = k.min(begin + chunk, rows.units)
            k.return_if(k.call(rows.function, I64, words, constants, record, begin, end).ne(0), 1, rare=True)
            spent.set(spent.get() + words.spent)
        words.spent = spent.get()
        k.ret(0)

    with module.function("tr_map_fork", I64, heap.BaseRecord, forks.Forked) as k, forks.forking(k) as fork:
        forks.run_in_teams(k, fork, fork.count)

    # Returns 0 unless it has failed. The words of `rows` get the cycles that were spent.
    with module.function("tr_map", I64, heap.BaseRecord, Rows) as k:
        call, rows = k.parameters
        count = k.max(
            k.min(k.min(threads.the_pool(k).wanted, rows.units), rows.work // threads.CHUNK_WORK), 1
        )
        # Each branch has cache lines of its own.
        head = (count * forks.BranchTask.WORDS + (_Shared.WORDS + forks.Forked.WORDS) | _LINE_WORDS - 1) + 1
        each = (rows.word_count + rows.site_word_count | _LINE_WORDS - 1) + 1
        shared = _Shared(k.call("tr_allocate", PTR, call, (head + count * each) * 8))
        with k.when(shared.eq(0), rare=True):
            k.call("tr_host", I64, call, forks.OUT_OF_MEMORY, rows, 0)
            k.ret(1)
        chunks = k.select(count > 1, count * _CHUNKS_FOR_EACH, 1)
        shared.rows, shared.chunk, shared.claimed = rows, k.max(rows.units // chunks, 1), 0
        fork, given = forks.Forked(shared.fork), forks.BranchWords(rows.words)
        fork.count, fork.constants, given.spent = count, rows.constants, 0
        with k.loop(0, count) as number:
            words, task = (
                forks.BranchWords(shared.at(head + number * each, I64)),
                forks.branch_of(fork, number),
            )
            k.copy(words, given, rows.word_count * 8)
            words.site_words = words.at(rows.word_count, I64)
            task.function, task.words = k.address("tr_map_branch"), words
        k.call("tr_busy", None, call, rows.work)
        status = k.call("tr_map_fork", I64, call, fork)
        with k.loop(0, count) as number:
            given.spent = given.spent + forks.branch_of(fork, number).words.spent
        k.call("tr_release", None, call, shared)
        k.ret(status)


linker.library(_define, "tr_map", is_cold=True)
