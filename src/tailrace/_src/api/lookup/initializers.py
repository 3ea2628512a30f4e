"""Where a static table gets its entries."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.compression import reading, without_mark
from tailrace._src.core.context import using
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.strings.kernels import objects
from tailrace._src.primitives.strings.string_ops import TO_NUMBER
from tailrace._src.values.assets import Asset

if TYPE_CHECKING:
    from tailrace._src.api.lookup.tables import Table


class TableInitializer:
    """What a table asks of its initializer: two dtypes, and `initialize(table)`."""

    _key_dtype: DType
    _value_dtype: DType

    @property
    def key_dtype(self) -> DType:
        """The dtype of the keys."""
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        """The dtype of the values."""
        return self._value_dtype

    def initialize(self, table: Table) -> None:
        """Give a table its entries."""
        raise NotImplementedError


class KeyValueTensorInitializer(TableInitializer):
    """Entries from a tensor of keys and one of values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        self._keys = convert(keys, key_dtype and dtypes.as_dtype(key_dtype))
        self._values = convert(values, value_dtype and dtypes.as_dtype(value_dtype))
        self._key_dtype, self._value_dtype = self._keys.dtype, self._values.dtype

    def initialize(self, table: Table) -> None:
        """Give a table its entries."""
        table._fill(self._keys, self._values)


class TextFileIndex:
    """What a `TextFileInitializer` can take from a line, other than a column."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(TableInitializer):
    """An entry for each line of a file. Each index is a column's, or one of `TextFileIndex`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str | bytes = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        if isinstance(filename, (str, bytes, type(None))) and not filename:
            raise ValueError("`filename` argument required for tf.lookup.TextFileInitializer")
        self._key_dtype, self._value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        self._key_index = _checked_index(key_index, self._key_dtype, "key")
        self._value_index = _checked_index(value_index, self._value_dtype, "value")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"`vocab_size` should be > 0, received: {vocab_size}")
        self._delimiter = delimiter.encode() if isinstance(delimiter, str) else delimiter
        if len(self._delimiter) != 1:
            raise errors.invalid(f"delimiter should be only 1 char, got {delimiter!r}")
        self._vocab_size = None if vocab_size is None else int(vocab_size)
        self._offset = operator.index(value_index_offset)
        self._filename = Asset(filename.asset_path if isinstance(filename, Asset) else filename)

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {"_filename": self._filename}

    def initialize(self, table: Table) -> None:
        """Read the file, and give a table its entries."""
        with using(None):
            lines = self._lines()
            keys = self._column(lines, self._key_index, self._key_dtype)
            values = self._column(lines, self._value_index, self._value_dtype)
            try:
                table._fill(keys, values, self)
            except errors.FailedPreconditionError as error:
                raise type(error)(None, None, f"{error.message}, in {self._path}") from None
        # A model then holds what the table does, in a form that TensorFlow reads alike.
        self._filename._contents = b"\n".join([*lines, b""])

    @property
    def _path(self) -> str:
        return str(self._filename.asset_path.numpy(), errors="replace")

    def _invalid(self, line: int, problem: str) -> errors.OpError:
        return errors.invalid(f"Invalid content in {self._path}, line {line + 1}: {problem}.")

    def _lines(self) -> list[bytes]:
        with reading(self._filename.asset_path) as file:
            text = without_mark(file.read(), self._path)
        if not (text := text.rstrip(b"\r\n")):
            raise errors.OutOfRangeError(None, None, f"The vocabulary file {self._path} is empty.")
        # Where lines end with LF, a lone CR is part of an entry.
        lines = text.replace(b"\r\n", b"\n").split(b"\n" if b"\n" in text else b"\r")[: self._vocab_size]
        if b"" in lines:
            raise self._invalid(lines.index(b""), "empty line found, which would shift the later entries")
        if self._vocab_size not in (None, len(lines)):
            problem = f"expected {self._vocab_size} but got {len(lines)}"
            raise errors.invalid(f"Invalid vocab_size in {self._path}: {problem}")
        return lines

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> Tensor:
        if index == TextFileIndex.LINE_NUMBER:
            return EagerTensor(np.arange(len(lines), dtype=np.int64) + self._offset, dtypes.int64)
        fields = lines
        if index != TextFileIndex.WHOLE_LINE:
            rows = [line.split(self._delimiter) for line in lines]
            for i, row in enumerate(rows):
                if len(row) <= index:
                    found = f"{len(row)} in {lines[i]!r:.100}, with the delimiter {self._delimiter!r}"
                    raise self._invalid(i, f"expected at least {index + 1} columns, got {found}")
            fields = [row[index] for row in rows]
        column = EagerTensor(objects(fields, [len(fields)]), dtypes.string)
        return column if dtype is dtypes.string else self._numbers(column, dtype)

    def _numbers(self, fields: Tensor, dtype: DType, first_line: int = 0) -> Tensor:
        """Parse a column. If that fails, its halves are parsed in turn to find the line."""
        try:
            return apply(TO_NUMBER, fields, dtype=dtype)
        except errors.InvalidArgumentError:
            texts = static_value(fields)
        assert texts is not None
        if half := len(texts) // 2:
            self._numbers(fields[:half], dtype, first_line)
            return self._numbers(fields[half:], dtype, first_line + half)
        raise self._invalid(first_line, f"the field {texts[0]!r:.100} is not a valid {dtype.name}")


def _checked_index(index: int, dtype: DType, role: str) -> int:
    if (index := operator.index(index)) < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"`{role}_index` should be >= -2, received: {index}.")
    allowed = [dtypes.int64]
    if index != TextFileIndex.LINE_NUMBER:
        allowed += [dtypes.int32, dtypes.string, *([dtypes.float32, dtypes.float64] if index >= 0 else [])]
    if dtype not in allowed:
        names = " or ".join(x.name for x in allowed)
        raise ValueError(
            f"`{role}_dtype` must be {names} if `{role}_index` is {index}, received: {dtype.name}"
        )
    return index


EXPORTS = {
    "KeyValueTensorInitializer": "lookup.KeyValueTensorInitializer",
    "TextFileIndex": "lookup.TextFileIndex",
    "TextFileInitializer": "lookup.TextFileInitializer",
}
