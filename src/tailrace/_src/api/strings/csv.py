"""`tf.io.decode_csv`, and the arguments that it shares with the datasets that read CSV files."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import at_user_line
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.strings.csv import DECODE_CSV, Dialect

_COLUMN_TYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string)


def as_dialect(field_delim: Any, use_quote_delim: bool, na_value: Any) -> Dialect:
    """Check the arguments that say how a table is written."""
    given = (x.numpy() if isinstance(x, Tensor) else x for x in (field_delim, na_value))
    delimiter, missing = (x.encode() if isinstance(x, str) else bytes(x) for x in given)
    if len(delimiter) != 1 or delimiter in (b'\r\n"' if use_quote_delim else b"\r\n"):
        problem = f"`field_delim` must be one character, and no quote or line break, got {field_delim!r}."
        raise ValueError(at_user_line(problem))
    return Dialect(delimiter, bool(use_quote_delim), missing)


def as_defaults(record_defaults: Iterable[Any]) -> list[Tensor]:
    """Return a tensor for each column. A dtype, like an empty vector, means that a value is required."""
    defaults = [convert([], x) if isinstance(x, DType) else convert(x) for x in record_defaults]
    if not defaults or any(x.dtype not in _COLUMN_TYPES for x in defaults):
        allowed, given = [x.name for x in _COLUMN_TYPES], [x.dtype.name for x in defaults]
        raise TypeError(at_user_line(f"There must be columns, each one of {allowed}, but got {given}."))
    return defaults


def as_positions(columns: Iterable[Any] | None, name: str, count: int | None = None) -> tuple[int, ...]:
    """Check the positions of some columns."""
    positions = () if columns is None else tuple(map(operator.index, columns))
    if any(a >= b for a, b in zip((-1, *positions), positions)):
        raise ValueError(at_user_line(f"`{name}` must be strictly increasing and not negative: {positions}."))
    if positions and count not in (None, len(positions)):
        raise ValueError(
            at_user_line(f"`{name}` has {len(positions)} columns, but there are {count} defaults.")
        )
    return positions


def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> list[Tensor]:
    """Parse each string as one row, and return a tensor for each column, with the dtype of its default."""
    defaults = as_defaults(record_defaults)
    dialect = tuple(as_dialect(field_delim, use_quote_delim, na_value))
    select = as_positions(select_cols, "select_cols", len(defaults))
    return list(
        apply_all(DECODE_CSV, convert(records, dtypes.string), *defaults, dialect=dialect, select=select)
    )


EXPORTS = {"decode_csv": "io.decode_csv"}
