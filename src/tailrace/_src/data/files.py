"""The streams that come from outside: the names of files, their lines and records, and generators."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, files
from tailrace._src.core.compression import reading, without_mark
from tailrace._src.core.tensor import Array, EagerTensor
from tailrace._src.data.chunks import Element, Stream, gathered
from tailrace._src.data.parts import boxed
from tailrace._src.primitives.strings.kernels import objects

_READ_BYTES = 2**16


def matching(patterns: Array) -> list[Array]:
    """Return the names that match any of some patterns, sorted for each pattern."""
    names = [os.fsencode(name) for pattern in patterns.flat for name in files.matching_user_pattern(pattern)]
    if not names:
        raise errors.invalid(f"No files matched pattern: {', '.join(map(os.fsdecode, patterns.flat))}")
    return [np.array(names, object)]


def lines(name: bytes, compression: bytes) -> Stream:
    """Give the lines of a file, in chunks.

    As in TensorFlow, every carriage return is dropped, unless the file has no other line ends.
    """
    with reading(name, compression) as file:
        begun: list[bytes] = []
        is_first = True
        # Of damaged data, no more is inflated than reading one line would.
        while block := file.read1(len(file.peek(1)) if compression else _READ_BYTES):
            begun.append(block)
            if b"\n" in block:
                text, _, rest = b"".join(begun).rpartition(b"\n")
                yield _lines_in(without_mark(text, name) if is_first else text)
                begun, is_first = [rest], False
        last = b"".join(begun)
        if last := without_mark(last, name).replace(b"\r", b"\n") if is_first else last:
            yield _lines_in(last.removesuffix(b"\n"))


def _lines_in(text: bytes) -> Element:
    found = text.replace(b"\r", b"").split(b"\n")
    return [EagerTensor(objects(found, [len(found)]), dtypes.string)]


def records(name: bytes, compression: bytes, size: Any, header: Any, footer: Any) -> Stream:
    """Give the records of a file in which all have one size, in chunks."""
    return gathered(_records(name, compression, size, header, footer))


def _records(name: bytes, compression: bytes, size: Any, header: Any, footer: Any) -> Stream:
    with reading(name, compression) as file:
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
