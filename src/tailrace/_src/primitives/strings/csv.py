"""Comma-separated values: finding the cells of a block of text, and reading them a column at a time."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.batching import Batching, Unbatchable
from tailrace._src.primitives.strings import kernels
from tailrace._src.primitives.strings.string_ops import TO_NUMBER

_NEWLINE, _QUOTE = b'\n"'
STRAY_QUOTE = 'A quote must enclose a whole field, in which others are doubled: "a ""b"" c".'
_OTHER_DELIMITERS = (b",", b";", b"\t", b"|")


class Dialect(NamedTuple):
    """How a table is written."""

    delimiter: bytes
    has_quotes: bool
    # What stands for a missing value, besides nothing.
    missing: bytes

    def hint(self, row: bytes) -> str:
        """Return advice for a row that has too few fields."""
        likely = max(_OTHER_DELIMITERS, key=row.count)
        if row.count(likely) <= row.count(self.delimiter):
            return ""
        return f" If {likely.decode()!r} separates them, pass it as `field_delim`."


class Column(NamedTuple):
    """A field to read. Its default has one element, or none if a value is required."""

    position: int
    default: Array
    dtype: DType


class Rows:
    """The rows at the start of a text that end in a newline and come before any stray quote."""

    def __init__(self, text: bytes, dialect: Dialect) -> None:
        self.text, self.dialect = text, dialect
        self._bytes = data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((data == dialect.delimiter[0]) | (data == _NEWLINE))
        self.has_stray_quote = self._has_doubled_quotes = False
        self._quotes = None
        if dialect.has_quotes and b'"' in text:
            self._quotes = quotes = np.flatnonzero(data == _QUOTE)
            outer = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
            outer = outer[(outer >= 0) & (outer < len(data))]
            beside = data[outer]
            strays = outer[(beside != dialect.delimiter[0]) & (beside != _NEWLINE) & (beside != _QUOTE)]
            self._has_doubled_quotes = bool((beside == _QUOTE).any())
            self.has_stray_quote = bool(len(strays))
            # A delimiter is inside quotes if an odd number of them come before it.
            is_outside = np.zeros(len(quotes) + 1, bool)
            is_outside[::2] = True
            ends = ends[
                is_outside.repeat(np.diff(np.searchsorted(ends, quotes), prepend=0, append=len(ends)))
            ]
            ends = ends[: np.searchsorted(ends, strays.min(initial=len(data)))]
        # Cell `i` lies between marks `i` and `i + 1`.
        self._marks = np.concatenate([[-1], ends])
        bounds = np.concatenate([[0], np.flatnonzero(data[ends] == _NEWLINE) + 1])
        self._firsts, self.widths = bounds[:-1], np.diff(bounds)
        # Where each row starts, and then the rest of the text.
        self.offsets = self._marks[bounds] + 1

    def __len__(self) -> int:
        return len(self.widths)

    def row(self, index: int) -> bytes:
        return self.text[self.offsets[index] : self.offsets[index + 1] - 1]

    def _spans(self, cells: Array) -> tuple[Array, Array]:
        starts, ends = self._marks[cells] + 1, self._marks[cells + 1]
        if self._quotes is None:
            return starts, ends
        is_quoted = self._bytes[starts] == _QUOTE
        return starts + is_quoted, ends - is_quoted

    def _in_kernel(self, name: str, dtype: Any, starts: Array, ends: Array, *more: Any) -> kernels.Outcome:
        done = None
        if kernels.pays(kernels.CHECKED_WORK * len(starts)):
            done = kernels.run(name, dtype, starts, ends, self.text, *more)
        return done or kernels.Outcome(np.empty(len(starts), dtype), list(range(len(starts))))

    def _strings(self, starts: Array, ends: Array) -> Array:
        strings, left = self._in_kernel("span", object, starts, ends)
        if left:
            strings[left] = [self.text[i:j] for i, j in zip(starts[left].tolist(), ends[left].tolist())]
        if self._quotes is not None and self._has_doubled_quotes:
            for i in np.flatnonzero(
                np.searchsorted(self._quotes, starts) < np.searchsorted(self._quotes, ends)
            ):
                strings[i] = strings[i].replace(b'""', b'"')
        return strings

    def cells(self, index: int) -> list[bytes]:
        """Return the fields of one row."""
        return list(self._strings(*self._spans(self._firsts[index] + np.arange(self.widths[index]))))

    def _numbers(
        self, starts: Array, ends: Array, is_missing: Array, dtype: DType
    ) -> tuple[Array, dict[int, bytes]]:
        """Return the numbers, and by position the cells that are none."""
        if dtype.is_integer:
            numbers, left = self._in_kernel(
                "span_integer", np.int64, starts, ends, int(dtype.min), int(dtype.max)
            )
        else:
            numbers, left = self._in_kernel("span_float", np.float64, starts, ends)
        failed = {}
        if left and (left := np.compress(~is_missing[left], left).tolist()):
            assert TO_NUMBER.evaluate is not None
            cells = self._strings(starts[left], ends[left])
            try:
                numbers[left] = TO_NUMBER.evaluate(cells, dtype=dtype)
            except errors.InvalidArgumentError:
                for i, cell in zip(left, cells):
                    try:
                        numbers[i] = TO_NUMBER.evaluate(kernels.objects([cell], ()), dtype=dtype)
                    except errors.InvalidArgumentError:
                        failed[i] = cell
        with np.errstate(over="ignore", invalid="ignore"):
            return numbers.astype(dtype.numpy, copy=False), failed

    def _are_missing(self, starts: Array, ends: Array) -> Array:
        lengths = ends - starts
        found: Array = lengths == 0
        if missing := self.dialect.missing:
            alike = np.flatnonzero(lengths == len(missing))
            texts = self._bytes[starts[alike, None] + np.arange(len(missing))]
            found[alike] = (texts == np.frombuffer(missing, np.uint8)).all(1)
        return found

    def read(self, chosen: Array, columns: Sequence[Column], problems: dict[int, str]) -> list[Array]:
        """Read some rows, which must be wide enough. Note in `problems` those whose values mean nothing."""
        found: dict[int, Array] = {}
        for dtype in dict.fromkeys(column.dtype for column in columns):
            alike = [column for column in columns if column.dtype is dtype]
            found.update(
                zip((column.position for column in alike), self._read_alike(chosen, alike, problems))
            )
        return [found[column.position] for column in columns]

    def _read_alike(self, chosen: Array, columns: Sequence[Column], problems: dict[int, str]) -> Array:
        """Return a row for each of some columns that have one dtype."""
        dtype, shape = columns[0].dtype, (len(columns), len(chosen))
        positions = np.array([column.position for column in columns])
        starts, ends = self._spans((positions[:, None] + self._firsts[chosen]).ravel())
        is_missing = self._are_missing(starts, ends)
        if dtype is dtypes.string:
            values = self._strings(starts, ends)
        else:
            values, failed = self._numbers(starts, ends, is_missing, dtype)
            for i, cell in failed.items():
                problem = f"Field {positions[i // len(chosen)]} is not a valid {dtype.name}: {_shown(cell)}."
                problems.setdefault(int(chosen[i % len(chosen)]), problem)
        values, is_missing = values.reshape(shape), is_missing.reshape(shape)
        for i in np.flatnonzero(is_missing.any(1)).tolist():
            if columns[i].default.size:
                values[i, is_missing[i]] = columns[i].default.reshape(1)
            else:
                for row in chosen[is_missing[i]].tolist():
                    problems.setdefault(row, f"Field {positions[i]} is required but missing.")
        return values

    def wrong_width(self, index: int, expected: int | str) -> str:
        row = self.row(index)
        return (
            f"Expect {expected} fields but have {self.widths[index]}: {_shown(row)}.{self.dialect.hint(row)}"
        )


def _shown(text: bytes) -> str:
    return repr(text[:100].decode(errors="backslashreplace"))


def _infer(records: Type, *defaults: Type, dialect: Any, select: tuple[int, ...]) -> list[TensorType]:
    if any(x.shape not in (None, (), (0,), (1,), (None,)) for x in defaults):
        raise ShapeError("each default must be a scalar, or a vector with at most one element")
    return [TensorType(x.dtype, records.shape) for x in defaults]


def _rows_of(records: list[bytes], dialect: Dialect) -> Rows:
    text = b"\n".join([*records, b""])
    if b"\r" in text or codecs.BOM_UTF8[:1] in text:
        records = [record.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for record in records]
        text = b"\n".join([*records, b""])
    rows = Rows(text, dialect)
    # With no other newlines, each record is a row. Otherwise a quote could join two of them.
    if len(rows) == len(records) == text.count(b"\n"):
        return rows
    for index, record in enumerate(records):
        if index == len(rows):
            raise errors.invalid(f"Record {index} of the CSV text is {_shown(record)}. {STRAY_QUOTE}")
        if (row := rows.row(index)) != record:
            problem = "A line break must be inside quotes." if len(row) < len(record) else STRAY_QUOTE
            raise errors.invalid(f"Record {index} of the CSV text is {_shown(record)}. {problem}")
    return rows


def _decode(records: Array, *defaults: Array, dialect: Any, select: tuple[int, ...]) -> list[Array]:
    rows = _rows_of(records.ravel().tolist(), Dialect(*dialect))
    is_wrong = rows.widths <= select[-1] if select else rows.widths != len(defaults)
    problems = {}
    if is_wrong.any():
        index = int(is_wrong.argmax())
        problems[index] = rows.wrong_width(index, f"at least {select[-1] + 1}" if select else len(defaults))
    positions = select or range(len(defaults))
    columns = [Column(i, x, dtypes.as_dtype(x.dtype)) for i, x in zip(positions, defaults)]
    results = rows.read(np.flatnonzero(~is_wrong), columns, problems)
    if problems:
        raise errors.invalid(f"Record {min(problems)} of the CSV text: {problems[min(problems)]}")
    return [column.reshape(records.shape) for column in results]


def _batch(batch: Batching, /, *operands: Tensor, **attrs: Any) -> list[Tensor]:
    if any(batch.flags[1:]):
        raise Unbatchable
    return apply_all(DECODE_CSV, *operands, **attrs)


# Takes records and a default for each column. `select` holds the columns' positions, unless all are read.
DECODE_CSV = Primitive(
    "decode_csv", _infer, _decode, (), batch=_batch, multiple=True, kind=Kind.LIBRARY, checks_values=True
)
