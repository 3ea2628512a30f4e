"""The bytes and characters of strings."""

from __future__ import annotations

import codecs
import operator
from typing import Any

from tailrace._src.api.strings.text import as_text
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.strings.encodings import CHARACTERS, DECODE_RAW

REPLACEMENT = 0xFFFD


def _characters(text: Tensor, encoding: str, on_error: str, replacement: int, dtype: DType) -> Tensor:
    if on_error not in ("strict", "replace", "ignore"):
        raise ValueError(f'`errors` must be "strict", "replace" or "ignore", got {on_error!r}.')
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise rejection(ShapeError(f"unknown encoding {encoding!r}"), "characters") from None
    return apply(CHARACTERS, text, encoding=encoding, on_error=on_error, replacement=replacement, dtype=dtype)


def bytes_split(input: Any, name: str | None = None) -> Tensor:
    """Split one string into a vector of its bytes, each as a string."""
    return _characters(as_text(input, "bytes_split"), "latin-1", "strict", REPLACEMENT, dtypes.string)


def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    name: str | None = None,
) -> Tensor:
    """Split one string into a vector of its characters, each as a string."""
    return _characters(
        as_text(input, "unicode_split"), input_encoding, errors, replacement_char, dtypes.string
    )


def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the code points of one string."""
    points = _characters(
        as_text(input, "unicode_decode"), input_encoding, errors, replacement_char, dtypes.int32
    )
    if replace_control_characters:
        return ew.select(points < ord(" "), convert(replacement_char, dtypes.int32), points)
    return points


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Read each string's bytes as numbers, along a new last axis. `fixed_length` cuts or pads them first."""
    dtype = dtypes.as_dtype(out_type)
    if dtype.kind not in "biufc":
        raise rejection(DTypeError(f"cannot read bytes as {dtype.name}"), "decode_raw")
    length = None if fixed_length is None else operator.index(fixed_length)
    if length is not None and length <= 0:
        raise rejection(ShapeError(f"`fixed_length` must be positive, got {length}"), "decode_raw")
    text = as_text(input_bytes, "decode_raw")
    return apply(DECODE_RAW, text, dtype=dtype, little_endian=bool(little_endian), length=length)


EXPORTS = {
    "bytes_split": "strings.bytes_split",
    "decode_raw": "io.decode_raw",
    "unicode_decode": "strings.unicode_decode",
    "unicode_split": "strings.unicode_split",
}
