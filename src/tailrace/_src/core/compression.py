"""Reading a file of any storage as a stream, which may be compressed."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from tailrace._src.core import errors, files
from tailrace._src.core.paths import as_path, file_errors

_PACKED_BYTES = 2**16
_GZIP_START = b"\x1f\x8b\x08"
# What zlib takes as `wbits` for each format.
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}


def compression_name(compression: str | bytes | None) -> str:
    """Return "", "GZIP" or "ZLIB"."""
    name = os.fsdecode(compression or "")
    if name and name not in WINDOW_BITS:
        raise errors.invalid(f'`compression_type` must be "", "GZIP" or "ZLIB", not {name!r}.')
    return name


class _Inflated(io.RawIOBase):
    """A file in zlib's own format, for which Python has no reader."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_PACKED_BYTES)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError("the compressed data is cut short")
        return 0


def without_mark(start: bytes, name: str | bytes) -> bytes:
    """Drop the byte order mark from the start of a text file, and refuse one that is not lines of bytes."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise errors.invalid(f"{os.fsdecode(name)}, line 1: The file is UTF-16. Save it as UTF-8.")
    if start.startswith(_GZIP_START):
        advice = 'Unpack it, or give a dataset `compression_type="GZIP"`.'
        raise errors.invalid(f"{os.fsdecode(name)}, line 1: The file is compressed. {advice}")
    return start.removeprefix(codecs.BOM_UTF8)


@contextlib.contextmanager
def reading(name: Any, compression: str | bytes | None = None) -> Iterator[Any]:
    """Open a user's path as a buffered binary file. What goes wrong in the block is TensorFlow's error."""
    kind, path = compression_name(compression), as_path(name)
    with file_errors(path), files.open_file(path) as file:
        try:
            if kind == "GZIP":
                yield gzip.GzipFile(fileobj=file)
            else:
                yield io.BufferedReader(_Inflated(file)) if kind else file
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise errors.DataLossError(None, None, f"{path}; {error}") from None
