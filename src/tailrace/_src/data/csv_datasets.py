"""`CsvDataset`, and `make_csv_dataset`, which also finds the names and types of the columns."""

from __future__ import annotations

import collections
import itertools
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.api.strings.csv import as_defaults, as_dialect, as_positions
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.data import csv_files
from tailrace._src.data.csv_files import Block, Table
from tailrace._src.data.dataset import Dataset
from tailrace._src.data.feeds import Passes, paths_of
from tailrace._src.data.readers import contents
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.strings.csv import Column, Dialect
from tailrace._src.values.specs import TensorSpec

_INTEGER = re.compile(rb"\s*[+-]?\d{1,19}\s*")
_FLOAT = re.compile(rb"\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*", re.IGNORECASE)
# Such as 1,5 or 1,234.5, which mean different numbers in different countries.
_LOCAL_NUMBER = re.compile(rb"\s*[+-]?\d[\d.]*(,[\d.]+)+\s*")


def _columns(record_defaults: Any, positions: Sequence[int]) -> list[Column]:
    columns = []
    for position, default in zip(positions, as_defaults(record_defaults), strict=True):
        if (value := static_value(default)) is None or value.size > 1:
            raise ValueError("Each default must be a constant with at most one element, or a dtype.")
        columns.append(Column(position, value, default.dtype))
    return columns


def _rows(table: Table, filenames: Any, compression: Any, parallel: Any = None) -> tuple[Any, Any]:
    specs = tuple(TensorSpec((), column.dtype) for column in table.columns)
    return contents(table.read, filenames, compression, parallel), specs


class CsvDataset(Dataset):
    """The rows of CSV files, as tuples with the dtypes of `record_defaults`."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
    ) -> None:
        count = len(record_defaults)
        selected = as_positions(select_cols, "select_cols", count)
        excluded = as_positions(exclude_cols, "exclude_cols")
        if selected and excluded:
            raise ValueError("Give either `select_cols` or `exclude_cols`, not both.")
        width = count + len(excluded)
        positions = selected or [i for i in range(width) if i not in excluded][:count]
        dialect = as_dialect(field_delim, use_quote_delim, na_value)
        table = Table(
            dialect, _columns(record_defaults, positions), bool(header), None if selected else width
        )
        super().__init__(*_rows(table, filenames, compression_type))


class _Sampler:
    """Reads the first rows of files while a dataset is made."""

    def __init__(self, compression: Any, dialect: Dialect, has_header: bool, encoding: str) -> None:
        self._settings, self._has_header, self._encoding = (
            (compression, dialect, encoding),
            has_header,
            encoding,
        )

    def _rows(self, name: bytes) -> Iterator[tuple[Block, int] | Exception]:
        for block in csv_files.blocks(name, *self._settings):
            if isinstance(block, Exception):
                yield block
            else:
                yield from zip(itertools.repeat(block), csv_files.filled(block.rows, self._has_header))

    def _header(self, name: bytes) -> list[str]:
        first = next(self._rows(name), ValueError(f"{os.fsdecode(name)} is empty, so it has no header."))
        if isinstance(first, Exception):
            raise first
        return [cell.decode(self._encoding) for cell in csv_files.header_of(*first)]

    def header(self, names: Sequence[bytes]) -> list[str]:
        """Return the header that all files share."""
        first = self._header(names[0])
        for name in names[1:]:
            if (found := self._header(name)) != first:
                raise ValueError(f"{os.fsdecode(name)}, line 1: The columns are {found}, and not {first}.")
        return first

    def body(self, names: Sequence[bytes], width: int, ignore_errors: bool) -> Iterator[tuple[Block, int]]:
        """Give the rows after the headers."""
        for name in names:
            for found in itertools.islice(self._rows(name), self._has_header, None):
                if not isinstance(found, Exception) and found[0].rows.widths[found[1]] != width:
                    block, row = found
                    advice = " Is there a title above the header?" if width == 1 and self._has_header else ""
                    found = block.error(row, block.rows.wrong_width(row, width) + advice)
                if not isinstance(found, Exception):
                    yield found
                elif not ignore_errors:
                    raise found


def _narrowest(cells: Sequence[bytes]) -> DType:
    """Return the first dtype that holds all of some values."""
    if not cells or not all(map(_FLOAT.fullmatch, cells)):
        return dtypes.string
    if all(map(_INTEGER.fullmatch, cells)):
        for dtype in (dtypes.int32, dtypes.int64):
            if all(dtype.min <= int(cell) <= dtype.max for cell in cells):
                return dtype
    return (
        dtypes.float64
        if any(float(dtypes.float32.max) < abs(float(x)) < np.inf for x in cells)
        else dtypes.float32
    )


def _check_text(cells: Sequence[bytes], places: Sequence[tuple[Block, int]], position: int) -> None:
    """Object to a column that is about to be read as text, if it was probably meant as numbers."""
    others = [i for i, cell in enumerate(cells) if not _FLOAT.fullmatch(cell)]
    block, row = places[others[0]]
    found = f"Field {position} is {cells[others[0]][:100].decode(errors='replace')!r}"
    if all(_LOCAL_NUMBER.fullmatch(cells[i]) for i in others):
        advice = "Use points, or `column_defaults` to read it as text."
        raise block.error(row, f"{found}, a number with a comma. {advice}")
    # Codes, as on tickets, may be numbers or not. Those that are not then differ.
    if len({cells[i] for i in others}) == 1 and 2 * len(others) <= len(cells):
        advice = "Pass `na_value` if it stands for a missing value, or `column_defaults` to choose the dtype."
        problem = f"{found}, so the numbers in its column are read as text. {advice}"
        warnings.warn(block.error(row, problem).message, stacklevel=4)


def _inferred(sample: Sequence[tuple[Block, int]], positions: Sequence[int], missing: bytes) -> list[Any]:
    rows, defaults = [block.rows.cells(row) for block, row in sample], []
    for position in positions:
        filled = [i for i, row in enumerate(rows) if row[position] not in (b"", missing)]
        cells = [rows[i][position] for i in filled]
        if (dtype := _narrowest(cells)) is dtypes.string and cells:
            _check_text(cells, [sample[i] for i in filled], position)
        defaults.append(convert([b"" if dtype is dtypes.string else 0], dtype))
    return defaults


def _selected(select_columns: Any, names: Sequence[str]) -> list[int]:
    if select_columns is None:
        return list(range(len(names)))
    positions = []
    for column in select_columns:
        if column not in (names if isinstance(column, str) else range(len(names))):
            raise ValueError(f"`select_columns` has {column!r}, but the columns are {names}.")
        positions.append(names.index(column) if isinstance(column, str) else int(column))
    if len(set(positions)) != len(positions):
        raise ValueError(f"`select_columns` has a column twice: {select_columns}.")
    return sorted(positions)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: Any,
    column_names: Any = None,
    column_defaults: Any = None,
    label_name: str | None = None,
    select_columns: Any = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: Any = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    num_parallel_reads: Any = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: Any = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Read CSV files as batches of columns by name, paired with the column `label_name` if there is one."""
    paths, dialect = paths_of(file_pattern), as_dialect(field_delim, use_quote_delim, na_value)
    sampler = _Sampler(compression_type, dialect, bool(header), encoding)
    if column_names is None and not header:
        raise ValueError("Without a `header`, there must be `column_names`.")
    names = sampler.header(list(paths)) if column_names is None else list(column_names)
    positions = _selected(select_columns, names)
    keys = [names[i] for i in positions]
    if column_defaults is None:
        sample = itertools.islice(
            sampler.body(list(paths), len(names), ignore_errors), num_rows_for_inference
        )
        column_defaults = _inferred(list(sample), positions, dialect.missing)
    if len(set(keys)) != len(keys):
        raise ValueError(f"{os.fsdecode(paths[0])}, line 1: Two columns have the same name: {keys}.")
    if len(column_defaults) != len(keys):
        raise ValueError(f"There are {len(column_defaults)} `column_defaults` for the columns {keys}.")
    if label_name not in (None, *keys):
        raise ValueError(f"`label_name` is {label_name!r}, but the columns are {keys}.")

    def by_name(*columns: Any) -> Any:
        features = collections.OrderedDict(zip(keys, columns))
        return features if label_name is None else (features, features.pop(label_name))

    table = Table(dialect, _columns(column_defaults, positions), bool(header), len(names), encoding)
    passes = Passes(num_epochs, shuffle, shuffle_buffer_size, shuffle_seed, prefetch_buffer_size)
    rows = Dataset(*_rows(table, passes.names(paths), compression_type, num_parallel_reads))
    return passes.batches(rows.ignore_errors() if ignore_errors else rows, batch_size, by_name)


EXPORTS = {
    "CsvDataset": "data.experimental.CsvDataset",
    "make_csv_dataset": "data.experimental.make_csv_dataset",
}
