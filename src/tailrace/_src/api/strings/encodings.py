"""The bytes of strings, as numbers."""

from __future__ import annotations

import operator
from typing import Any

from tailrace._src.api.strings.text import as_text
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.strings.encodings import DECODE_RAW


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


EXPORTS = {"decode_raw": "io.decode_raw"}
