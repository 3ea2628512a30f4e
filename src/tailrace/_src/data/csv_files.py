"""Reading a CSV file a block at a time. A file that may have been misunderstood is refused."""

from __future__ import annotations

import dataclasses
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.compression import reading, without_mark
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.data.chunks import Element, Stream, raised
from tailrace._src.primitives.strings.csv import STRAY_QUOTE, Column, Dialect, Rows

_BLOCK_BYTES = 2**18
# What follows a fault in a block is scanned again, so blocks are short where faults are many.
_BYTES_AFTER_FAULT = 2**12
# A quote that is never closed would otherwise take the rest of the file into memory.
LONGEST_ROW = 2**26


class Block(NamedTuple):
    """Some rows of a file, and the number of the line that they start on."""

    name: bytes
    rows: Rows
    line: int

    def error(self, row: int, problem: str) -> errors.OpError:
        return _error(self.name, self.line + self.rows.text.count(b"\n", 0, self.rows.offsets[row]), problem)


def _error(name: bytes, line: int, problem: str) -> errors.OpError:
    return errors.invalid(f"{os.fsdecode(name)}, line {line}: {problem}")


def _encoding_problem(text: bytes, encoding: str) -> tuple[int, str] | None:
    before, null, _ = text.partition(b"\0")
    try:
        before.decode(encoding)
    except UnicodeDecodeError as error:
        advice = "Save the file as UTF-8, or give `make_csv_dataset` its `encoding`."
        return error.start, f"The byte {text[error.start]:#x} is not valid {encoding}. {advice}"
    if null:
        return len(before), "It has a null byte, as UTF-16 and Excel's own files do. Save it as CSV in UTF-8."
    return None


def _texts(file: Any, name: bytes) -> Iterator[bytes]:
    """Give a file's text in pieces, with no byte order mark, and with a newline at the end of each line."""
    # Latin-1 keeps each byte as it is.
    with io.TextIOWrapper(file, "latin-1") as text:
        piece, last = without_mark(text.read(_BLOCK_BYTES).encode("latin-1"), name), b"\n"
        while piece:
            yield (last := piece)
            piece = text.read(_BLOCK_BYTES).encode("latin-1")
    if not last.endswith(b"\n"):
        yield b"\n"


def blocks(name: bytes, compression: bytes, dialect: Dialect, encoding: str) -> Iterator[Block | Exception]:
    """Give the rows of a file, and in its place the error for a line that is not a row."""
    with reading(name, compression) as file:
        pieces, text, line, has_ended, size = _texts(file, name), b"", 1, False, _BLOCK_BYTES
        while text or not has_ended:
            while len(text) < size and not has_ended:
                piece = next(pieces, b"")
                text, has_ended = text + piece, not piece
            lines, is_last = text[: text.rfind(b"\n", 0, size) + 1], has_ended and len(text) <= size
            problem = _encoding_problem(lines, encoding)
            rows = Rows(lines if problem is None else lines[: problem[0]], dialect)
            if len(rows):
                yield Block(name, rows, line)
            end = int(rows.offsets[-1])
            text, line = text[end:], line + text.count(b"\n", 0, end)
            if problem or rows.has_stray_quote or (is_last and text):
                yield _error(name, line, problem[1] if problem and not rows.has_stray_quote else STRAY_QUOTE)
                text, line, size = text.partition(b"\n")[2], line + 1, min(size, _BYTES_AFTER_FAULT)
            elif not end and size >= LONGEST_ROW:
                raise _error(
                    name, line, f"The row is longer than {LONGEST_ROW:,} bytes. Is a quote not closed?"
                )
            else:
                # By doubling, a long row is not scanned many times.
                size = min(2 * size, _BLOCK_BYTES if end else LONGEST_ROW)


def filled(rows: Rows, has_header: bool) -> Any:
    """Return the indices of the rows that are not blank. A spreadsheet's blank row has only delimiters."""
    lengths = np.diff(rows.offsets)
    return np.flatnonzero(lengths > (rows.widths if has_header else 1))


def header_of(block: Block, row: int) -> list[bytes]:
    """Return the names in a header, unless it looks like something else."""
    names = block.rows.cells(row)
    shown = names[0][:100].decode(errors="replace")
    if len(names) > 1 and not any(names[1:]):
        raise block.error(row, f"{shown!r} looks like a title. The header must be the first row.")
    if (
        len(names) == 1
        and (hint := block.rows.dialect.hint(block.rows.row(row)))
        and names[0] == block.rows.row(row)
    ):
        raise block.error(row, f"The header {shown!r} names only one column.{hint}")
    return names


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """What the files of a dataset look like, and which of their columns are read."""

    dialect: Dialect
    columns: Sequence[Column]
    has_header: bool
    # The number of fields in a row. Without it, the first row of each file sets that.
    width: int | None
    encoding: str = "utf-8"

    def read(self, name: bytes, compression: bytes) -> Stream:
        """Give chunks of rows. The stream goes on after a row that fails."""
        return map(raised, self._outcomes(name, compression))

    def _outcomes(self, name: bytes, compression: bytes) -> Iterator[Element | Exception]:
        width = None
        for block in blocks(name, compression, self.dialect, self.encoding):
            if isinstance(block, Exception):
                if width is None and self.has_header:
                    raise block
                yield block
                continue
            chosen = filled(block.rows, self.has_header)
            if width is None and len(chosen):
                width = self._width(block, chosen[0])
                chosen = chosen[1:] if self.has_header else chosen
            if width is not None:
                yield from self._chunks(block, chosen, width)
        if width is None and self.has_header:
            raise _error(name, 1, "The file is empty, so it has no header.")

    def _width(self, block: Block, first: int) -> int:
        found, least = int(block.rows.widths[first]), self.columns[-1].position + 1
        if self.has_header:
            header_of(block, first)
            if found < least or self.width not in (None, found):
                problem = block.rows.wrong_width(first, self.width or f"at least {least}")
                raise block.error(first, f"{problem} This should be the header, with nothing above it.")
        return self.width or max(found, least)

    def _chunks(self, block: Block, chosen: Any, width: int) -> Iterator[Element | Exception]:
        rows = block.rows
        fits = rows.widths[chosen] == width
        problems = {row: rows.wrong_width(row, width) for row in chosen[~fits].tolist()}
        chosen, start = chosen[fits], 0
        values = rows.read(chosen, self.columns, problems)
        for row in [*sorted(problems), len(rows)]:
            if start < (end := np.searchsorted(chosen, row)):
                yield [EagerTensor(x[start:end], dtypes.as_dtype(x.dtype)) for x in values]
            if row in problems:
                yield block.error(row, problems[row])
            start = int(np.searchsorted(chosen, row, "right"))
