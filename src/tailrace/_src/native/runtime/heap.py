"""Counted blocks of memory and the lists built on them, as a library of native functions.

A running call owns a record. It links every block that the call holds, so one sweep cleans up after any
failure, and it keeps freed blocks by size. Records are reused, so a later call touches no new pages.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import BOOL, I64, PTR, U64, Int, IRFunction, IRModule, V
from tailrace._src.native.jit.limits import available_memory
from tailrace._src.native.jit.structs import SELF, Embedded, Field, Struct, fields
from tailrace._src.native.jit.system import system

_HEADER_BYTES = 64
# There are four classes of size for each power of two, and none for blocks of more than this many bytes.
_SIZE_CLASSES, _LEAST_BYTES, _MOST_BYTES = 256, 256, 1 << 46
_LEAST_ENTRIES, _MOST_ENTRIES = 4, 1 << 40
# Freed blocks are kept up to the first size. They are dropped on a miss once they pass the second.
_MOST_KEPT, _STALE = 1 << 29, 1 << 26
# Or they are kept up to one part in this many of the memory that the process may use, which the host puts in
# the word `tr_memory`. Fresh pages for its activations double the time of a large training step.
_KEPT_SHARE = 8


class Header(Struct):
    """A block. The pointer is to its data, and these fields lie before that."""

    count = Field(at=-_HEADER_BYTES // 8)
    size_class, size, is_list = fields(3)
    # The ring of live blocks, or a list of free ones.
    previous, next = fields(2, SELF)
    # The branch's record, if any, that a call has adopted it from.
    home = Field(PTR)


class BaseRecord(Header):
    """What a running call owns. Its header is the head of the ring. A host adds its fields in a subclass."""

    kept = Field()  # The bytes in the free lists.
    # The records for the branches of a call's forks are chained to its own.
    sibling = Field(SELF)
    # Null, or a count and that many addresses: those of the snapshots that share a variable's memory and are
    # still needed. The host adds to `changes` when one of these variables is assigned from outside.
    in_use, changes = Field(PTR), Field()
    # The number that the host will give its next handle, or 0 before the first. See `handles`.
    next_handle = Field()
    # How many branches of a fork run, and whether the host wants them to stop. They get a cache line.
    running, stopping = Field(at=14), Field()
    free_lists = Embedded(_SIZE_CLASSES, at=24)


class ListBlock(Header):
    length, capacity, entry_words, is_counted = fields(4)

    def entry(self, index: Int, words: Int) -> V:
        return self.at(index * words + self.WORDS, I64)


def _link(call: BaseRecord, block: Header) -> None:
    after = call.next
    block.previous, block.next = call, after
    after.previous = call.next = block


def _unlink(block: Header) -> None:
    before, after = block.previous, block.next
    before.next, after.previous = after, before
    block.previous = block.next = block


def keep_only_if(block: Header, condition: V) -> None:
    """Unless the condition holds, have a block go to the system when it is freed, and not to a record."""
    block.size = block.k.select(condition, block.size, _MOST_BYTES)


def hand_out(block: Header) -> None:
    """Let a block outlive its call. Doing so twice is harmless."""
    _unlink(block)
    # A branch's block is not kept: the call's record would gather ever more that it never asks for.
    keep_only_if(block, block.home.eq(0))
    block.home = 0


def retain(block: Header) -> None:
    block.count = block.count + 1


def new_record(k: IRFunction, kind: type[BaseRecord]) -> V:
    """Allocate a call's record, or return null."""
    memory = k.call("calloc", PTR, kind.WORDS + _HEADER_BYTES // 8, 8)
    record = kind(memory.at(_HEADER_BYTES))
    with k.when(memory.ne(0)):
        record.previous = record.next = record
    return k.select(memory.ne(0), record, memory)


@contextlib.contextmanager
def with_branches(k: IRFunction, call: BaseRecord) -> Iterator[BaseRecord]:
    """Loop over a call's record and those of the branches of its forks."""
    record = k.slot(call)
    with k.forever() as done:
        yield (current := BaseRecord(record.get()))
        record.set(current.sibling)
        k.jump_if(record.get().eq(0), done)


@functools.cache
def memory_limit() -> ctypes.c_int64:
    """Return the word that holds how many bytes this process may use."""
    return linker.immortal(ctypes.c_int64(available_memory()))


def _blocks(module: IRModule) -> None:
    with module.function("tr_allocate", PTR, BaseRecord, I64) as k:
        call, size = k.parameters
        k.return_if(size.to(U64) > _MOST_BYTES, 0, rare=True)
        last = k.max(size + (_HEADER_BYTES - 1), _LEAST_BYTES - 1)
        shift = 61 - k.call("llvm.ctlz.i64", I64, last, k.value(0, BOOL))
        kind, rounded = shift * 4 + (last >> shift) - 4, ((last >> shift) + 1) << shift
        found = k.slot(call.free_lists.pointer(kind))
        with k.when(found.get().ne(0)) as otherwise:
            call.free_lists[kind] = Header(found.get()).next
            call.kept = call.kept - rounded
            otherwise()
            with k.when(call.kept > rounded * 2 + _STALE):
                k.call("tr_trim", None, call)
            with k.forever() as granted:
                memory = system().allocate(k, rounded)
                k.jump_if(memory.ne(0), granted)
                k.return_if(call.kept.eq(0), 0)
                k.call("tr_trim", None, call)
            found.set(new := Header(memory.at(_HEADER_BYTES)))
            new.size_class, new.size = kind, rounded
        block = Header(found.get())
        block.count, block.is_list, block.home = 1, 0, 0
        _link(call, block)
        k.ret(block)

    with module.function("tr_trim", None, BaseRecord) as k:
        (call,) = k.parameters
        with k.loop(0, _SIZE_CLASSES) as kind, k.forever() as done:
            block = Header(call.free_lists.pointer(kind))
            k.jump_if(block.eq(0), done)
            call.free_lists[kind] = block.next
            system().free(k, block.at(-_HEADER_BYTES))
        call.kept = 0

    with module.function("tr_discard", None, BaseRecord, Header) as k:
        holder, block = k.parameters
        call = BaseRecord(k.select(block.home.eq(0), holder, block.home))
        _unlink(block)
        kept, kind = call.kept + block.size, block.size_class
        most = k.max(k.external("tr_memory")[0] // _KEPT_SHARE, _MOST_KEPT)
        with k.when(kept > most, rare=True) as otherwise:
            system().free(k, block.at(-_HEADER_BYTES))
            otherwise()
            block.next, call.free_lists[kind] = call.free_lists[kind], block
            call.kept = kept

    with module.function("tr_release", None, BaseRecord, ListBlock) as k:
        call, block = k.parameters
        block.count = left = block.count - 1
        with k.when(left.eq(0)):
            with k.when(block.is_list.ne(0)), _each_counted(k, block) as entry:
                k.call("tr_release", None, call, entry)
            k.call("tr_discard", None, call, block)

    with module.function("tr_sweep", None, BaseRecord) as k:
        (call,) = k.parameters
        with k.forever() as done:
            k.jump_if(call.next.eq(call), done)
            k.call("tr_discard", None, call, call.next)
        # The call may have failed for want of memory, which the rest of the program then needs back.
        kept = k.slot(0)
        with with_branches(k, call) as record:
            kept.set(kept.get() + record.kept)
        with k.when(kept.get() > _STALE), with_branches(k, call) as record:
            k.call("tr_trim", None, record)

    # Gives up a block for one with the same first bytes that nothing else holds.
    with module.function("tr_unshare", PTR, BaseRecord, Header, I64) as k:
        call, block, size = k.parameters
        k.return_if(block.count.eq(1), block)
        copy = k.call("tr_allocate", PTR, call, size)
        with k.when(copy.ne(0)):
            k.copy(copy, block, size)
            block.count = block.count - 1
        k.ret(copy)


def _adoption(module: IRModule) -> None:
    # Takes over the live blocks of a branch's record. They go back to it when they are freed.
    with module.function("tr_adopt", None, BaseRecord, BaseRecord) as k:
        call, other = k.parameters
        with k.forever() as done:
            block = other.next
            k.jump_if(block.eq(other), done)
            _unlink(block)
            _link(call, block)
            block.home = other


@contextlib.contextmanager
def _each_counted(k: IRFunction, items: ListBlock) -> Iterator[Header]:
    """Loop over the blocks that a list's entries point to."""
    with k.loop(0, items.capacity * items.is_counted) as i:
        block = Header(items.entry(i, items.entry_words).pointer())
        with k.when(block.ne(0)):
            yield block


def _lists(module: IRModule) -> None:
    with module.function("tr_list_new", PTR, BaseRecord, I64, I64, I64, I64) as k:
        call, length, capacity, words, counted = k.parameters
        size = (capacity * words + ListBlock.WORDS) * 8
        items = ListBlock(
            k.call("tr_allocate", PTR, call, k.select(capacity.to(U64) > _MOST_ENTRIES, -1, size))
        )
        with k.when(items.ne(0)):
            k.clear(items, size)
            items.is_list, items.length, items.capacity = 1, length, capacity
            items.entry_words, items.is_counted = words, counted
        k.ret(items)

    # Gives up a list for one that nothing else holds, in which this entry is missing and has room.
    with module.function("tr_list_open", PTR, BaseRecord, ListBlock, I64) as k:
        call, old, index = k.parameters
        words, capacity, result = old.entry_words, old.capacity, k.slot(old)
        fits = index.to(U64) < capacity.to(U64)
        with k.when(~fits | old.count.ne(1), rare=True):
            grown = k.max(k.max(index + 1, _LEAST_ENTRIES), capacity * 2)
            wanted = k.select(fits, capacity, k.select(index.to(U64) > _MOST_ENTRIES, -1, grown))
            new = ListBlock(k.call("tr_list_new", PTR, call, old.length, wanted, words, old.is_counted))
            k.return_if(new.eq(0), 0)
            k.copy(new.entry(0, words), old.entry(0, words), capacity * words * 8)
            with k.when(old.count.eq(1)) as otherwise:
                k.call("tr_discard", None, call, old)
                otherwise()
                old.count = old.count - 1
                with _each_counted(k, new) as block:
                    retain(block)
            result.set(new)
        items = ListBlock(result.get())
        entry = items.entry(index, words)
        with k.when((entry[0] * items.is_counted).ne(0)):
            k.call("tr_release", None, call, entry.pointer())
        entry[0], items.length = 0, k.max(items.length, index + 1)
        k.ret(items)


linker.provide_later("tr_memory", lambda: ctypes.addressof(memory_limit()))
linker.library(_blocks, "tr_allocate", "tr_trim", "tr_discard", "tr_release", "tr_sweep", "tr_unshare")
linker.library(_lists, "tr_list_new", "tr_list_open")
linker.library(_adoption, "tr_adopt")


def spans_of_list(address: int) -> Iterator[tuple[int, int]]:
    """Yield the address and the length of each run of words in which a list keeps its elements."""
    first, words = address + 8 * ListBlock.WORDS, ListBlock.entry_words.in_memory(address).value
    length = ListBlock.capacity.in_memory(address).value * words
    if not ListBlock.is_counted.in_memory(address):
        yield first, length
        return
    for entry in filter(None, (ctypes.c_int64 * length).from_address(first)[::words]):
        if Header.is_list.in_memory(entry):
            yield from spans_of_list(entry)
        else:
            yield entry, (Header.size.in_memory(entry).value - _HEADER_BYTES) // 8


@functools.cache
def _allocator() -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(linker.address_of("tr_allocate"))


def allocate(call: int, size: int) -> int:
    """Return a new block of a running call, or 0."""
    return _allocator()(call, size)  # type: ignore[no-any-return]
