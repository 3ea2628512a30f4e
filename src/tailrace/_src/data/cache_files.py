"""The file of a dataset's cache: a header, then a record for each element, then one for the end.

A record is a mark, the element's tensors, and the CRC-32 of the file up to there. Version 1 had no CRC.
"""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Generator, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from tailrace._src.core import dtypes, errors, files, types
from tailrace._src.core.paths import file_errors
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data.chunks import Element, Stream, pulling

_VERSION = 2
_MORE, _END = b"+", b"."
_CRC_BYTES = 4


def _header(version: int, layout: Sequence[TensorType]) -> bytes:
    return f"tailrace dataset {version}: {' '.join(t.dtype.name for t in layout)}\n".encode()


def _encoded(x: Tensor) -> Iterator[bytes]:
    array = x._value
    yield np.array([array.ndim, *array.shape], "<i8").tobytes()
    if x.dtype is dtypes.string:
        yield np.array(list(map(len, array.flat)), "<i8").tobytes() + b"".join(array.flat)
    else:
        yield array.tobytes()


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._crc = file, 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._crc = zlib.crc32(data, self._crc)

    def record(self, mark: bytes, element: Sequence[Tensor] = ()) -> None:
        self.write(b"".join([mark, *(part for x in element for part in _encoded(x))]))
        # It is left out of the next one: a CRC of data and their CRC is the same for all data.
        self._file.write(self._crc.to_bytes(_CRC_BYTES, "little"))


class _Reader:
    """Raises ValueError for damage."""

    def __init__(self, file: BinaryIO, layout: Sequence[TensorType]) -> None:
        self._file, self._layout = file, layout
        self._left, self._crc = files.size_of(file), 0
        header = self._bytes(len(_header(_VERSION, layout)))
        self._has_crcs = header == _header(_VERSION, layout)
        if not self._has_crcs and header != _header(1, layout):
            raise ValueError("it has elements of other dtypes")

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= self._left:
            raise ValueError("it is cut short")
        data = self._file.read(count)
        self._left, self._crc = self._left - count, zlib.crc32(data, self._crc)
        return data

    def _numbers(self, count: int) -> list[int]:
        return list(map(int, np.frombuffer(self._bytes(8 * count), "<i8")))

    def _tensor(self, type_: TensorType) -> Tensor:
        shape, dtype = tuple(self._numbers(*self._numbers(1))), type_.dtype
        if not types.compatible(shape, type_.shape):
            raise ValueError(f"it has a tensor of shape {shape!r:.200}")
        if dtype is dtypes.string:
            array = np.array([self._bytes(n) for n in self._numbers(math.prod(shape))], object)
        else:
            array = np.frombuffer(self._bytes(math.prod(shape) * dtype.numpy.itemsize), dtype.numpy).copy()
        return EagerTensor(array.reshape(shape), dtype)

    def record(self) -> Element | None:
        """Return the next element, or None at the end."""
        if (mark := self._bytes(1)) not in (_MORE, _END):
            raise ValueError("a record is not valid")
        element = [self._tensor(type_) for type_ in self._layout] if mark == _MORE else None
        if self._has_crcs:
            self._left -= _CRC_BYTES
            if self._file.read(_CRC_BYTES) != self._crc.to_bytes(_CRC_BYTES, "little"):
                raise ValueError("a checksum does not match")
        if element is None and self._left:
            raise ValueError("it goes on after its end")
        return element


def read(path: str, layout: Sequence[TensorType]) -> Stream:
    """Give the elements of a file, each once it has been checked."""
    with file_errors(path), files.open_file(path) as file:
        try:
            yield from iter(_Reader(file, layout).record, None)
        except ValueError as error:
            message = f"Cannot read the cache {path}, because {error}. Delete it."
            raise errors.DataLossError(None, None, message) from None


def _saving(path: str, layout: Sequence[TensorType]) -> Generator[None, Element | None, None]:
    """Write each element that is sent. After None, the file appears. If closed, it leaves nothing."""
    # Each writer has its own draft, so they need no lock.
    with files.temporary(path) as draft:
        with files.synced(draft) as file:
            writer = _Writer(file)
            writer.write(_header(_VERSION, layout))
            while (element := (yield)) is not None:
                writer.record(_MORE, element)
            writer.record(_END)
        files.replace(draft, path)


def write(path: str, layout: Sequence[TensorType], source: Stream) -> Stream:
    """Give the source's elements, and keep them. Like the source, this can be read on after an error."""
    saving = _saving(path, layout)
    next(saving)

    def pull() -> Element | None:
        element = next(source, None)
        with contextlib.suppress(StopIteration):
            saving.send(element)
        return element

    return pulling(pull)
