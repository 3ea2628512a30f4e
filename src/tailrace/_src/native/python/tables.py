"""What the native entry is told of a compiled graph, and what it keeps for a call that is running."""

from __future__ import annotations

import array
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core.types import CellType, Type, is_open_cell
from tailrace._src.native.jit.builder import I64, PTR, IRFunction, V
from tailrace._src.native.jit.structs import Embedded, Field, Struct, fields
from tailrace._src.native.runtime import heap

# The bits of an operand's mode. A tensor has none. Only Python looks at the array of a hidden cell, and
# an open one may change its shape.
IS_CELL, IS_WRITTEN, IS_HIDDEN, IS_OPEN = 1, 2, 4, 8


class TypeRow(Struct):
    """The type of an operand or a result. An operand's sizes follow, with -1 for any."""

    descr, dtype = fields(2, PTR)
    rank, item_size, mode = fields(3)
    sizes = Embedded()

    def has_mode(self, bits: int) -> Any:
        return (self.mode & bits).ne(0)


class Table(Struct):
    """A row for each operand and result follows, the address of the `Sites`, and those of constants."""

    code = Field(PTR)
    operands, results, words, cells, hidden = fields(5)  # How many there are.
    first_result, constants = fields(2)  # The words at which they start.
    rows = Embedded()


class Borrowed(Struct):
    """The array that a call has borrowed from an operand, and the one that it pins while that is recalled."""

    array, pinned = fields(2, PTR)


class CallRecord(heap.BaseRecord):
    """What Python, as the host, keeps for a call."""

    next_idle, table = Field(PTR), Field(Table)
    handler, arguments, words, borrowed = fields(4, PTR)
    thread = Field(PTR)  # Its thread's state, while that is without the GIL.
    older = Field(PTR)  # It chains all records.
    # `in_python` is the id of the call's thread while that runs Python for it.
    in_python, has_called_python, is_recalled, was_recalled = fields(4)
    outdated = Field(PTR)  # A list of the arrays that were replaced, and are still in use.
    pause_end, pause_length = fields(2)


def table(
    code: int,
    hidden: Sequence[bool],
    operands: Sequence[Type],
    written: frozenset[int],
    results: Sequence[Type],
    sites: int,
    constants: Sequence[int],
    takes_arrays: bool,
) -> bytes:
    """Describe a compiled graph to the entry. Every rank is known. NumPy arrays may stand for tensors.

    Hidden cells come before the graph's own operands, and `hidden` says of each whether it is written.
    """
    rows: list[int] = []
    for is_written in hidden:
        rows += TypeRow.packed(mode=IS_CELL | IS_HIDDEN | (IS_WRITTEN if is_written else 0))
    for i, type_ in enumerate(operands):
        mode = IS_CELL | (IS_WRITTEN if i in written else 0) if isinstance(type_, CellType) else 0
        mode |= IS_OPEN if is_open_cell(type_) else 0
        rows += _row(type_, mode, takes_arrays and not mode)
        rows += [-1 if n is None else n for n in type_.shape or ()]
    first_result = Table.WORDS + len(rows)
    rows += [word for type_ in results for word in _row(type_, 0, True)]
    head = Table.packed(
        code=code,
        operands=len(hidden) + len(operands),
        results=len(results),
        words=len(hidden) + sum(1 + len(type_.shape or ()) for type_ in (*operands, *results)),
        cells=len(hidden) + sum(isinstance(type_, CellType) for type_ in operands),
        hidden=len(hidden),
        first_result=first_result,
        constants=Table.WORDS + len(rows) + 1,
    )
    return array.array("q", [*head, *rows, sites, *constants]).tobytes()


def _row(type_: Type, mode: int, is_array: bool) -> list[int]:
    dtype, rank = type_.dtype, len(type_.shape or ())
    descr = id(dtype.numpy) if is_array else 0
    return TypeRow.packed(descr=descr, dtype=id(dtype), rank=rank, item_size=dtype.size, mode=mode)


@contextlib.contextmanager
def each_operand(k: IRFunction, call: CallRecord) -> Iterator[tuple[V, TypeRow, V, Borrowed]]:
    """Loop over the operands, with the row, the first word and what is borrowed of each."""
    table = call.table
    next_row, word = k.slot(table.rows), k.slot(call.words)
    with k.loop(0, table.operands) as i:
        row = TypeRow(next_row.get())
        yield call.arguments.pointer(i), row, word.get(), Borrowed.nth(call.borrowed, i)
        word.set(word.get().at(row.rank + 1, I64))
        next_row.set(row.sizes.at(row.rank, I64))
