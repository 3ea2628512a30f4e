"""Counted blocks of memory and the lists built on them, as a library of native functions.

A running call owns a record. It links every block that the call holds, so one sweep cleans up after any
failure, and it keeps freed blocks by size. Records are reused, so a later call touches no new pages.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from typing import Any

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import BOOL, I32, I64, PTR, U64, Function, Int, Module, V

# The words of a block's header, which lies before its data. `_HOME` is the branch's record, if any,
# that a call has adopted it from.
COUNT, _CLASS, _PREVIOUS, _NEXT, _IS_LIST, _SIZE, _HOME = range(-8, -1)
_HEADER = 64
# The words of a call's record. It has a header too, as the head of the ring of live blocks.
_KEPT, FIRST_FREE_WORD, _FREE_LISTS, RECORD_WORDS = 0, 1, 40, 40 + 256
# The records for the branches of a call's forks are chained to its own. `forks` uses the three words after
# it.
SIBLING = 16
# `IN_USE` is null, or points to a count and that many addresses: those of the snapshots that share a
# variable's memory and are still needed. The host adds to `CHANGES` when one of these variables is assigned
# from outside.
IN_USE, CHANGES = 20, 21
# The number that the host will give its next handle, or 0 before the first. See `handles`.
NEXT_HANDLE = 22
# How many branches of a fork are running, and whether the host wants them to stop. They have a cache line.
RUNNING, STOPPING = 30, 31
# The words of a list. Its entries follow.
LENGTH, CAPACITY, _ENTRY_WORDS, _COUNTED, ENTRIES = range(5)

# Freed blocks are kept up to the first size. They are dropped on a miss once they pass the second.
_MOST_KEPT, _STALE = 1 << 29, 1 << 26
_HUGE_PAGE = 1 << 21


def _link(call: V, block: V) -> None:
    after = call.pointer(_NEXT)
    block[_PREVIOUS], block[_NEXT] = call, after
    after[_PREVIOUS] = call[_NEXT] = block


def _unlink(block: V) -> None:
    before, after = block.pointer(_PREVIOUS), block.pointer(_NEXT)
    before[_NEXT], after[_PREVIOUS] = after, before
    block[_PREVIOUS] = block[_NEXT] = block


def hand_out(block: V) -> None:
    """Let a block outlive its call. Doing so twice is harmless."""
    _unlink(block)
    # A branch's block is not kept: the call's record would gather ever more that it never asks for.
    block[_SIZE], block[_HOME] = block.k.select(block[_HOME].eq(0), block[_SIZE], _MOST_KEPT + 1), 0


def retain(block: V) -> None:
    block[COUNT] = block[COUNT] + 1


def new_record(k: Function) -> V:
    """Allocate a call's record, or return null."""
    memory = k.call("calloc", PTR, RECORD_WORDS + 8, 8)
    record = memory.at(_HEADER)
    with k.when(memory.ne(0)):
        record[_PREVIOUS] = record[_NEXT] = record
    return k.select(memory.ne(0), record, memory)


def _blocks(module: Module) -> None:
    with module.function("tr_allocate", PTR, PTR, I64) as k:
        call, size = k.parameters
        with k.when(size.to(U64) > 1 << 46, rare=True):
            k.ret(0)
        # There are four classes of size for each power of two.
        last = k.max(size + (_HEADER - 1), 255)
        shift = 61 - k.call("llvm.ctlz.i64", I64, last, k.value(0, BOOL))
        kind, rounded = shift * 4 + (last >> shift) - 4, ((last >> shift) + 1) << shift
        found = k.slot(call.pointer(kind + _FREE_LISTS))
        with k.when(found.get().ne(0)) as otherwise:
            call[kind + _FREE_LISTS] = found.get()[_NEXT]
            call[_KEPT] = call[_KEPT] - rounded
            otherwise()
            with k.when(call[_KEPT] > rounded * 2 + _STALE):
                k.call("tr_trim", None, call)
            memory, is_huge = k.alloca(PTR), rounded >= 2 * _HUGE_PAGE
            with k.forever() as granted:
                alignment = k.select(is_huge, _HUGE_PAGE, 64)
                k.jump_if(k.call("posix_memalign", I32, memory, alignment, rounded).eq(0), granted)
                with k.when(call[_KEPT].eq(0)):
                    k.ret(0)
                k.call("tr_trim", None, call)
            if sys.platform == "linux":
                with k.when(is_huge):
                    k.call("madvise", I32, memory.pointer(), rounded, k.value(14, I32))  # MADV_HUGEPAGE
            found.set(memory.pointer().at(_HEADER))
            found.get()[_CLASS], found.get()[_SIZE] = kind, rounded
        block = found.get()
        block[COUNT], block[_IS_LIST], block[_HOME] = 1, 0, 0
        _link(call, block)
        k.ret(block)

    with module.function("tr_trim", None, PTR) as k:
        (call,) = k.parameters
        with k.loop(_FREE_LISTS, RECORD_WORDS) as place, k.forever() as done:
            block = call.pointer(place)
            k.jump_if(block.eq(0), done)
            call[place] = block[_NEXT]
            k.call("free", None, block.at(-_HEADER))
        call[_KEPT] = 0

    with module.function("tr_discard", None, PTR, PTR) as k:
        holder, block = k.parameters
        call = k.select(block[_HOME].eq(0), holder, block.pointer(_HOME))
        _unlink(block)
        kept, place = call[_KEPT] + block[_SIZE], block[_CLASS] + _FREE_LISTS
        with k.when(kept > _MOST_KEPT, rare=True) as otherwise:
            k.call("free", None, block.at(-_HEADER))
            otherwise()
            block[_NEXT], call[place], call[_KEPT] = call[place], block, kept

    with module.function("tr_release", None, PTR, PTR) as k:
        call, block = k.parameters
        block[COUNT] = left = block[COUNT] - 1
        with k.when(left.eq(0)):
            with k.when(block[_IS_LIST].ne(0)), _each_counted(k, block) as entry:
                k.call("tr_release", None, call, entry)
            k.call("tr_discard", None, call, block)

    with module.function("tr_sweep", None, PTR) as k:
        (call,) = k.parameters
        with k.forever() as done:
            k.jump_if(call.pointer(_NEXT).eq(call), done)
            k.call("tr_discard", None, call, call.pointer(_NEXT))
        # The call may have failed for want of memory, which the rest of the program then needs back.
        record = k.slot(call)
        with k.forever() as done:
            with k.when(record.get()[_KEPT] > _STALE):
                k.call("tr_trim", None, record.get())
            record.set(record.get().pointer(SIBLING))
            k.jump_if(record.get().eq(0), done)

    # Gives up a block for one with the same first bytes that nothing else holds.
    with module.function("tr_unshare", PTR, PTR, PTR, I64) as k:
        call, block, size = k.parameters
        with k.when(block[COUNT].eq(1)):
            k.ret(block)
        copy = k.call("tr_allocate", PTR, call, size)
        with k.when(copy.ne(0)):
            k.copy(copy, block, size)
            block[COUNT] = block[COUNT] - 1
        k.ret(copy)


def _adoption(module: Module) -> None:
    # Takes over the live blocks of a branch's record. They go back to it when they are freed.
    with module.function("tr_adopt", None, PTR, PTR) as k:
        call, other = k.parameters
        with k.forever() as done:
            block = other.pointer(_NEXT)
            k.jump_if(block.eq(other), done)
            _unlink(block)
            _link(call, block)
            block[_HOME] = other


@contextlib.contextmanager
def _each_counted(k: Function, items: V) -> Iterator[V]:
    """Loop over the blocks that a list's entries point to."""
    with k.loop(0, items[CAPACITY] * items[_COUNTED]) as i:
        block = entry_at(items, i, items[_ENTRY_WORDS]).pointer()
        with k.when(block.ne(0)):
            yield block


def entry_at(items: V, index: Int, words: Int) -> V:
    return items.at(index * words + ENTRIES, I64)


def _lists(module: Module) -> None:
    with module.function("tr_list_new", PTR, PTR, I64, I64, I64, I64) as k:
        call, length, capacity, words, counted = k.parameters
        size = (capacity * words + ENTRIES) * 8
        items = k.call("tr_allocate", PTR, call, k.select(capacity.to(U64) > 1 << 40, -1, size))
        with k.when(items.ne(0)):
            k.clear(items, size)
            items[_IS_LIST], items[LENGTH], items[CAPACITY] = 1, length, capacity
            items[_ENTRY_WORDS], items[_COUNTED] = words, counted
        k.ret(items)

    # Gives up a list for one that nothing else holds, in which this entry is missing and has room.
    with module.function("tr_list_open", PTR, PTR, PTR, I64) as k:
        call, old, index = k.parameters
        words, capacity, result = old[_ENTRY_WORDS], old[CAPACITY], k.slot(old)
        fits = index.to(U64) < capacity.to(U64)
        with k.when(~fits | old[COUNT].ne(1), rare=True):
            wanted = k.select(index.to(U64) > 1 << 40, -1, k.max(k.max(index + 1, 4), capacity * 2))
            new = k.call(
                "tr_list_new", PTR, call, old[LENGTH], k.select(fits, capacity, wanted), words, old[_COUNTED]
            )
            with k.when(new.eq(0)):
                k.ret(0)
            k.copy(entry_at(new, 0, words), entry_at(old, 0, words), capacity * words * 8)
            with k.when(old[COUNT].eq(1)) as otherwise:
                k.call("tr_discard", None, call, old)
                otherwise()
                old[COUNT] = old[COUNT] - 1
                with _each_counted(k, new) as block:
                    retain(block)
            result.set(new)
        items = result.get()
        entry = entry_at(items, index, words)
        with k.when((entry[0] * items[_COUNTED]).ne(0)):
            k.call("tr_release", None, call, entry.pointer())
        entry[0], items[LENGTH] = 0, k.max(items[LENGTH], index + 1)
        k.ret(items)


linker.library(_blocks, "tr_allocate", "tr_trim", "tr_discard", "tr_release", "tr_sweep", "tr_unshare")
linker.library(_lists, "tr_list_new", "tr_list_open")
linker.library(_adoption, "tr_adopt")


def spans_of_list(address: int) -> Iterator[tuple[int, int]]:
    """Yield the address and the length of each run of words in which a list keeps its elements."""
    items = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
    length = items[CAPACITY] * items[_ENTRY_WORDS]
    if not items[_COUNTED]:
        yield address + 8 * ENTRIES, length
        return
    for entry in filter(None, items[ENTRIES : ENTRIES + length : items[_ENTRY_WORDS]]):
        block = ctypes.cast(entry, ctypes.POINTER(ctypes.c_int64))
        if block[_IS_LIST]:
            yield from spans_of_list(entry)
        else:
            yield entry, (block[_SIZE] - _HEADER) // 8


@functools.cache
def _allocator() -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(linker.address_of("tr_allocate"))


def allocate(call: int, size: int) -> int:
    """Return a new block of a running call, or 0."""
    return _allocator()(call, size)  # type: ignore[no-any-return]
