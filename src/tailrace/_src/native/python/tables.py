"""What the native entry is told of a compiled graph, and what it keeps for a call that is running."""

from __future__ import annotations

import array
import contextlib
from collections.abc import Iterator, Sequence

from tailrace._src.core.types import CellType, Type, is_open_cell
from tailrace._src.native.jit.builder import I64, PTR, Function, V
from tailrace._src.native.runtime import heap

# The words of a table. A record for each operand and for each result follows, and then the constants.
CODE, OPERANDS, RESULTS, WORDS, CELLS, HIDDEN, FIRST_RESULT, CONSTANTS, RECORDS = range(9)
# The words of a record. An operand's sizes follow, with -1 for any.
DESCR, DTYPE, RANK, ITEM_SIZE, MODE, SIZES = range(6)
# The bits of an operand's mode. A tensor has none. Only Python looks at the array of a hidden cell, and
# an open one may change its shape.
IS_CELL, IS_WRITTEN, IS_HIDDEN, IS_OPEN = 1, 2, 4, 8
# The host's words in a call's record. `BORROWED` points to two words for each operand: the array that the
# call has borrowed, and the one that it pins while its cells are recalled.
NEXT_IDLE, THREAD, HANDLER, TABLE, ARGUMENTS, CALL_WORDS, BORROWED = range(heap.FIRST_FREE_WORD, 8)
# All records are chained by `OLDER`. `IN_PYTHON` is the id of the call's thread while that runs Python for
# it.
OLDER, IN_PYTHON, HAS_CALLED_PYTHON, IS_RECALLED, WAS_RECALLED, OUTDATED, PAUSE_END, PAUSE_LENGTH = range(
    8, 16
)


def table(
    code: int,
    hidden: Sequence[bool],
    operands: Sequence[Type],
    written: frozenset[int],
    results: Sequence[Type],
    constants: Sequence[int],
    takes_arrays: bool,
) -> bytes:
    """Describe a compiled graph to the entry. Every rank is known. NumPy arrays may stand for tensors.

    Hidden cells come before the graph's own operands, and `hidden` says of each whether it is written.
    """
    words: list[int] = [0] * RECORDS
    for is_written in hidden:
        words += [0, 0, 0, 0, IS_CELL | IS_HIDDEN | IS_WRITTEN * is_written]
    for i, type_ in enumerate(operands):
        mode = IS_CELL | IS_WRITTEN * (i in written) if isinstance(type_, CellType) else 0
        mode |= IS_OPEN * is_open_cell(type_)
        sizes = [-1 if n is None else n for n in type_.shape or ()]
        descr = id(type_.dtype.numpy) if takes_arrays and not mode else 0
        words += [descr, id(type_.dtype), len(sizes), type_.dtype.size, mode, *sizes]
    words[FIRST_RESULT] = len(words)
    for type_ in results:
        words += [id(type_.dtype.numpy), id(type_.dtype), len(type_.shape or ()), type_.dtype.size, 0]
    words[CODE], words[CONSTANTS], words[HIDDEN] = code, len(words), len(hidden)
    words[OPERANDS], words[RESULTS] = len(hidden) + len(operands), len(results)
    words[WORDS] = len(hidden) + sum(1 + len(type_.shape or ()) for type_ in (*operands, *results))
    words[CELLS] = len(hidden) + sum(isinstance(type_, CellType) for type_ in operands)
    return array.array("q", [*words, *constants]).tobytes()


def has_mode(record: V, bit: int) -> V:
    return (record[MODE] & bit).ne(0)


@contextlib.contextmanager
def each_operand(k: Function, call: V) -> Iterator[tuple[V, V, V, V]]:
    """Loop over the operands, with the record, the first word and the two borrowed words of each."""
    table = call.pointer(TABLE)
    record, word = k.slot(table.at(RECORDS, I64)), k.slot(call.pointer(CALL_WORDS))
    with k.loop(0, table[OPERANDS]) as i:
        borrowed = call.pointer(BORROWED).at(i * 2, I64)
        yield call.pointer(ARGUMENTS).pointer(i), record.get(), word.get(), borrowed
        word.set(word.get().at(record.get()[RANK] + 1, I64))
        record.set(record.get().at(record.get()[RANK] + SIZES, I64))


@contextlib.contextmanager
def with_branches(k: Function, call: V) -> Iterator[V]:
    """Loop over a call's record and those of the branches of its forks."""
    record = k.slot(call, PTR)
    with k.forever() as done:
        yield record.get()
        record.set(record.get().pointer(heap.SIBLING))
        k.jump_if(record.get().eq(0), done)
