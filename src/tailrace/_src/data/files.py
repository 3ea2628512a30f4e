"""The streams that come from outside: the names of files, their lines and records, and generators."""

from __future__ import annotations

import contextlib
import glob
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.core.tensor import Array, EagerTensor
from tailrace._src.data.chunks import Element, Stream, gathered
from tailrace._src.data.parts import boxed
from tailrace._src.primitives.strings.kernels import objects

_READ_BYTES = 2**16


def matching(patterns: Array) -> list[Array]:
    """Return the names that match any of some patterns, sorted for each pattern."""
    local = [os.fsencode(as_path(pattern)) for pattern in patterns.flat]
    names = [name for pattern in local for name in sorted(glob.glob(pattern, include_hidden=True))]
    if not names:
        raise errors.invalid(f"No files matched pattern: {', '.join(map(os.fsdecode, patterns.flat))}")
    return [np.array(names, object)]


class _Inflated(io.RawIOBase):
    """A file in zlib's own format, for which Python has no reader."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_READ_BYTES)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError("the compressed data is cut short")
        return 0


@contextlib.contextmanager
def _opened(name: bytes, compression: bytes) -> Iterator[Any]:
    if compression not in (b"", b"GZIP", b"ZLIB"):
        raise errors.invalid(
            f'`compression_type` must be "", "GZIP" or "ZLIB", not {compression.decode()!r}.'
        )
    path = as_path(name)
    with file_errors(path), open(path, "rb") as file:
        try:
            if compression == b"GZIP":
                yield gzip.GzipFile(fileobj=file)
            else:
                yield io.BufferedReader(_Inflated(file)) if compression else file
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise errors.DataLossError(None, None, f"{path}; {error}") from None


def lines(name: bytes, compression: bytes) -> Stream:
    """Give the lines of a file, in chunks. As in TensorFlow, every carriage return is dropped."""
    with _opened(name, compression) as file:
        begun: list[bytes] = []
        # Of damaged data, no more is inflated than reading one line would.
        while block := file.read1(len(file.peek(1)) if compression else _READ_BYTES):
            begun.append(block)
            if b"\n" in block:
                text = b"".join(begun)
                end = text.rindex(b"\n")
                begun = [text[end + 1 :]]
                yield _lines_in(text[:end])
        if last := b"".join(begun):
            yield _lines_in(last)


def _lines_in(text: bytes) -> Element:
    found = text.replace(b"\r", b"").split(b"\n")
    return [EagerTensor(objects(found, [len(found)]), dtypes.string)]


def records(name: bytes, compression: bytes, size: Any, header: Any, footer: Any) -> Stream:
    """Give the records of a file in which all have one size, in chunks."""
    return gathered(_records(name, compression, size, header, footer))


def _records(name: bytes, compression: bytes, size: Any, header: Any, footer: Any) -> Stream:
    with _opened(name, compression) as file:
        margins = file.read(int(header + footer))
        if len(margins) < header + footer:
            raise errors.invalid(f"{os.fsdecode(name)} is shorter than its header and footer together.")
        # The last bytes read are held back, as they may be the footer.
        ahead = margins[header:]
        while more := file.read(int(size)):
            if len(more) < size:
                message = (
                    f"The body of {os.fsdecode(name)} is not an exact multiple of the record length {size}."
                )
                raise errors.invalid(message)
            ahead += more
            record, ahead = ahead[:size], ahead[size:]
            yield [EagerTensor(boxed(record), dtypes.string)]


def generated(generator: Callable[..., Any], flatten: Callable[[Any], Any], *arguments: Any) -> Stream:
    """Give what a user's generator yields, with its errors as a graph would raise them."""
    try:
        for value in generator(*arguments):
            yield flatten(value)
    except errors.OpError:
        raise
    except Exception as error:
        is_invalid = isinstance(error, (TypeError, ValueError))
        kind = errors.InvalidArgumentError if is_invalid else errors.UnknownError
        raise kind(None, None, f"{type(error).__name__}: {error}") from error
