"""Functions of strings, which are `bytes` in object arrays. Native code leaves them to Python."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.strings import regex

_CHARACTER = re.compile(rb"[^\x80-\xbf][\x80-\xbf]*")
_INTEGER = re.compile(rb"\s*[+-]?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[+-]?0[xX][0-9a-fA-F.]+([pP][+-]?\d+)?\s*")


def objects(items: Sequence[Any], shape: Sequence[int]) -> Array:
    """Make an object array. NumPy's own string types would drop trailing zero bytes."""
    return np.fromiter(items, object, len(items)).reshape(shape)


def _each(
    name: str, function: Callable[..., Any], result: DType | None, checks_values: bool = False
) -> Primitive:
    """Define a primitive that calls `function` on elements. Without `result`, `dtype` is an attribute."""

    def infer(*operands: Type, **attrs: Any) -> TensorType:
        return TensorType(result or attrs["dtype"], types.broadcast_shapes(*(x.shape for x in operands)))

    def evaluate(*arrays: Array, **attrs: Any) -> Array:
        spread = np.broadcast_arrays(*arrays)
        items = map(functools.partial(function, **attrs), *(x.ravel().tolist() for x in spread))
        return objects(list(items), spread[0].shape)

    return Primitive(
        name, infer, evaluate, (), batch=ix.broadcasting, kind=Kind.LIBRARY, checks_values=checks_values
    )


def _as_string(value: Any, spec: bytes) -> bytes:
    """`spec` is the flags, width, precision and letter of C's `printf`."""
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, complex):
        return b"(%s,%s)" % (_as_string(value.real, spec), _as_string(value.imag, spec))
    if isinstance(value, float) and not math.isfinite(value):
        spec = spec.removeprefix(b"0")
    return (b"%" + spec) % value  # type: ignore[no-any-return]


def _to_number(text: bytes, dtype: DType) -> float:
    try:
        if dtype.is_integer:
            if _INTEGER.fullmatch(text) and dtype.min <= int(text) <= dtype.max:
                return int(text)
        elif b"_" not in text:
            return float.fromhex(text.decode()) if _HEXADECIMAL.fullmatch(text) else float(text)
    except (ValueError, OverflowError):
        pass
    raise errors.invalid(f"to_number: could not correctly convert string to {dtype.name}: {text!r:.100}")


def _with_case(text: bytes, upper: bool, utf8: bool) -> bytes:
    if not utf8:
        return text.upper() if upper else text.lower()
    decoded = text.decode(errors="replace")
    return (decoded.upper() if upper else decoded.lower()).encode()


def _substr(text: bytes, start: int, count: int, utf8: bool) -> bytes:
    units = _CHARACTER.findall(text) if utf8 else text
    if not -len(units) <= start <= len(units):
        raise errors.invalid(f"substr: pos {start} out of range for string {text!r:.100}")
    part = units[start:] if count < 0 else units[start:][:count]
    return part if isinstance(part, bytes) else b"".join(part)


AS_STRING = _each("as_string", _as_string, dtypes.string)
TO_NUMBER = _each("to_number", _to_number, None, checks_values=True)
LENGTH = _each(
    "string_length", lambda text, utf8: len(_CHARACTER.findall(text) if utf8 else text), dtypes.int32
)
WITH_CASE = _each("string_case", _with_case, dtypes.string)
STRIP = _each("string_strip", bytes.strip, dtypes.string)
SUBSTR = _each("substr", _substr, dtypes.string, checks_values=True)
JOIN = _each("string_join", lambda *parts, separator: separator.join(parts), dtypes.string)
FULL_MATCH = _each("regex_full_match", regex.full_match, dtypes.bool_, checks_values=True)
REPLACE = _each("regex_replace", regex.replace, dtypes.string, checks_values=True)


def _reduce_join(x: Array, count: int, separator: bytes) -> Array:
    kept, joined = x.shape[: x.ndim - count], x.shape[x.ndim - count :]
    return objects([separator.join(row) for row in x.reshape(math.prod(kept), math.prod(joined))], kept)


# Joins over the last `count` axes.
REDUCE_JOIN = Primitive(
    "reduce_join",
    lambda x, count, separator: TensorType(x.dtype, ix.known_dims(x)[: len(ix.known_dims(x)) - count]),
    _reduce_join,
    gradient=(),
    batch=leading_axes,
    kind=Kind.LIBRARY,
)


def _infer_split(text: Type, separator: Type, most: int) -> TensorType:
    if not types.compatible(text.shape, ()) or not types.compatible(separator.shape, ()):
        raise ShapeError("only a scalar string can be split, since there are no ragged tensors")
    return TensorType(dtypes.string, (None,))


def _split(text: Array, separator: Array, most: int) -> Array:
    parts = text.item().split(separator.item() or None, most)
    return objects(parts, [len(parts)])


SPLIT = Primitive("string_split", _infer_split, _split, gradient=(), kind=Kind.LIBRARY)

# `render(*arrays)` returns bytes.
FORMAT = Primitive(
    "string_format",
    lambda *_, render: TensorType(dtypes.string, ()),
    lambda *arrays, render: objects([render(*arrays)], ()),
    gradient=(),
    kind=Kind.LIBRARY,
)
