"""Taking strings apart into bytes and characters."""

from __future__ import annotations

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


def _infer_characters(text: Type, encoding: str, on_error: str, replacement: int, dtype: DType) -> TensorType:
    if not types.compatible(text.shape, ()):
        raise ShapeError("only a scalar string can be split, since there are no ragged tensors")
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


def _characters(text: Array, encoding: str, on_error: str, replacement: int, dtype: DType) -> Array:
    rest, decoded = text.item(), ""
    while rest:
        try:
            rest, decoded = b"", decoded + rest.decode(encoding)
        except UnicodeDecodeError as error:
            if on_error == "strict":
                raise errors.invalid(f"Invalid formatting on input string: {error}") from None
            decoded += rest[: error.start].decode(encoding)
            decoded += chr(replacement) if on_error == "replace" else ""
            rest = rest[error.end :]
    return (
        pieces_of(decoded, encoding) if dtype is dtypes.string else _code_points(decoded).astype(dtype.numpy)
    )


# The characters of one string: each as a string in the same encoding, or as its code point.
CHARACTERS = Primitive(
    "characters", _infer_characters, _characters, (), kind=Kind.LIBRARY, checks_values=True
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
    numbers = np.frombuffer(np.array(items, f"S{length}").tobytes() if length else b"", dtype.numpy)
    numbers = numbers.copy() if little_endian == np.little_endian else numbers.byteswap()
    return numbers.reshape(*text.shape, length // dtype.size)


# The bytes of each string as numbers, along a new last axis.
DECODE_RAW = Primitive("decode_raw", _infer_raw, _raw, (), kind=Kind.LIBRARY, checks_values=True)
