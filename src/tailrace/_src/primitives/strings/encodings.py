"""Taking strings apart into bytes and characters."""

from __future__ import annotations

import codecs
import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.strings.kernels import objects

# Up to this many characters, encoding each is quicker than making a table.
_SHORT_TEXT = 64
# This handler of errors tells the number of bad bytes by a surrogate, which no valid text decodes to.
_MEASURE, _SURROGATES = "tailrace.measure", range(0xD800, 0xE000)


def _infer_characters(text: Type, encoding: str, on_error: str, replacement: int, dtype: DType) -> TensorType:
    if not types.compatible(text.shape, ()):
        raise ShapeError("the text must be a scalar")
    return TensorType(dtype, (None,))


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def pieces_of(text: str, encoding: str) -> Array:
    """Return a vector of the characters of a text, each encoded by itself."""
    points = _code_points(text)
    if len(points) <= _SHORT_TEXT + points.max(initial=0) // _SHORT_TEXT:
        return objects([character.encode(encoding, "replace") for character in text], [len(text)])
    # A long text has few distinct characters.
    counts = np.bincount(points)
    pieces = np.empty(len(counts), object)
    for point in np.flatnonzero(counts).tolist():
        pieces[point] = chr(point).encode(encoding, "replace")
    return pieces[points]


@functools.cache
def _replacing(replacement: int) -> str:
    """Return the name of a handler of errors that puts this character in their place."""
    name = f"tailrace.replace.{replacement}"
    codecs.register_error(name, lambda error: (chr(replacement), error.end))
    return name


def _decoded(text: bytes, encoding: str, on_error: str, replacement: int) -> str:
    try:
        return text.decode(encoding, _replacing(replacement) if on_error == "replace" else on_error)
    except UnicodeDecodeError as error:
        raise errors.invalid(f"Invalid formatting on input string: {error}") from None


def _as_vector(text: str, encoding: str, dtype: DType) -> Array:
    return pieces_of(text, encoding) if dtype is dtypes.string else _code_points(text).astype(dtype.numpy)


def _characters(text: Array, encoding: str, on_error: str, replacement: int, dtype: DType) -> Array:
    return _as_vector(_decoded(text.item(), encoding, on_error, replacement), encoding, dtype)


# The characters of one string: each as a string in the same encoding, or as its code point.
CHARACTERS = Primitive(
    "characters", _infer_characters, _characters, (), kind=Kind.LIBRARY, checks_values=True
)


def _character_rows(
    texts: Array, encoding: str, on_error: str, replacement: int, dtype: DType
) -> tuple[Array, Array]:
    rows = [_decoded(text, encoding, on_error, replacement) for text in texts.tolist()]
    return _as_vector("".join(rows), encoding, dtype), np.fromiter(map(len, rows), np.int64, len(rows))


# The same for a vector of strings. Returns all the characters, and how many each string has.
CHARACTER_ROWS = Primitive(
    "character_rows",
    lambda texts, dtype, **_: (TensorType(dtype, (None,)), TensorType(dtypes.int64, texts.shape)),
    _character_rows,
    (),
    multiple=True,
    kind=Kind.LIBRARY,
    checks_values=True,
)


def _measured(error: Any) -> tuple[str, int]:
    return chr(_SURROGATES.start + error.end - error.start), error.end


codecs.register_error(_MEASURE, _measured)


def _starts(text: bytes, encoding: str, on_error: str) -> Iterator[int]:
    """Return the position at which each character of `_decoded` starts."""
    # Some codecs put a byte order mark before whatever they encode.
    characters, mark = text.decode(encoding, _MEASURE), len("".encode(encoding))
    bad = [ord(character) in _SURROGATES for character in characters]
    sizes = [
        ord(character) - _SURROGATES.start if is_bad else len(character.encode(encoding)) - mark
        for character, is_bad in zip(characters, bad)
    ]
    starts = itertools.accumulate(sizes, initial=len(text) - sum(sizes))
    return (start for start, is_bad in zip(starts, bad) if not is_bad or on_error != "ignore")


def _character_offsets(texts: Array, encoding: str, on_error: str) -> Array:
    return np.array(
        [start for text in texts.tolist() for start in _starts(text, encoding, on_error)], np.int64
    )


# For each character of `CHARACTER_ROWS`, where in its string it starts.
CHARACTER_OFFSETS = Primitive(
    "character_offsets",
    lambda texts, **_: TensorType(dtypes.int64, (None,)),
    _character_offsets,
    (),
    kind=Kind.LIBRARY,
)


def _encode_rows(points: Array, lengths: Array, encoding: str, on_error: str, replacement: int) -> Array:
    ends = lengths.cumsum()
    is_surrogate, is_reserved = (
        (points >= 0xD800) & (points < 0xE000),
        (points >= 0xFDD0) & (points <= 0xFDEF),
    )
    is_bad = (
        (points < 0) | (points > sys.maxunicode) | is_surrogate | is_reserved | (points & 0xFFFE == 0xFFFE)
    )
    if on_error == "strict" and is_bad.any():
        raise errors.invalid(
            f"Code point {points[is_bad][0]} is out of range for Unicode, or a noncharacter."
        )
    if on_error == "ignore":
        points, ends = points[~is_bad], np.concatenate([[0], np.cumsum(~is_bad)])[ends]
    else:
        points = np.where(is_bad, replacement, points)
    text = points.astype("<u4").tobytes().decode("utf-32-le")
    rows = [text[start:end].encode(encoding) for start, end in itertools.pairwise([0, *ends.tolist()])]
    return objects(rows, [len(rows)])


# Makes a string of each row of code points. The rows lie end to end, and have these lengths.
ENCODE_ROWS = Primitive(
    "encode_rows",
    lambda points, lengths, **_: TensorType(dtypes.string, lengths.shape),
    _encode_rows,
    (),
    kind=Kind.LIBRARY,
    checks_values=True,
)


def _infer_raw(text: Type, dtype: DType, little_endian: bool, length: int | None) -> TensorType:
    count = None if length is None else length // dtype.size
    return TensorType(dtype, None if text.shape is None else (*text.shape, count))


def _raw(text: Array, dtype: DType, little_endian: bool, length: int | None) -> Array:
    items = text.ravel().tolist()
    if length is None:
        length = len(items[0]) if items else 0
        if any(len(item) != length for item in items):
            raise errors.invalid("decode_raw: the strings must have the same length. Pass `fixed_length`.")
    if length % dtype.size:
        raise errors.invalid(f"decode_raw: {length} bytes are not a whole number of {dtype.name}")
    # NumPy's own strings are cut or padded with zeros.
    padded = np.array(items, f"S{length}").view(np.uint8) if length else np.empty(0, np.uint8)
    numbers = padded.view(dtype.numpy)
    numbers = numbers if little_endian == np.little_endian else numbers.byteswap()
    return numbers.reshape(*text.shape, length // dtype.size)


# The bytes of each string as numbers, along a new last axis.
DECODE_RAW = Primitive("decode_raw", _infer_raw, _raw, (), kind=Kind.LIBRARY, checks_values=True)
