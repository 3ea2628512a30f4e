"""Functions of strings, which are `bytes` in object arrays. Native code calls back for them."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching, Unbatchable, leading_axes
from tailrace._src.primitives.strings import kernels, regex
from tailrace._src.primitives.strings.kernels import CHECKED_WORK, PLAIN_SHARE, Outcome, objects, pays

_CHARACTER = re.compile(rb"[^\x80-\xbf][\x80-\xbf]*")
_INTEGER = re.compile(rb"\s*[+-]?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[+-]?0[xX][0-9a-fA-F.]+([pP][+-]?\d+)?\s*")
_FIXED_POINT = re.compile(rb"(?:\.(1?[0-9]))?f")
_USUAL_PRECISION = 6


def _each(
    name: str,
    function: Callable[..., Any],
    result: DType | None,
    at_once: Callable[..., Outcome | None],
    checks_values: bool = False,
) -> Primitive:
    """Define a primitive that calls `function` on elements. Without `result`, `dtype` is an attribute.

    `at_once` gets the operands as vectors, and may give the results for some or all of their elements.
    """

    def infer(*operands: Type, **attrs: Any) -> TensorType:
        return TensorType(result or attrs["dtype"], types.broadcast_shapes(*(x.shape for x in operands)))

    def evaluate(*arrays: Array, **attrs: Any) -> Array:
        vectors, shape = kernels.flattened(arrays)
        if not len(vectors[0]) or (done := at_once(*vectors, **attrs)) is None:
            items = map(functools.partial(function, **attrs), *(x.tolist() for x in vectors))
            return objects(list(items), shape)
        for i in done.left:
            done.results[i] = function(*(x.item(i) for x in vectors), **attrs)
        return done.results.reshape(shape)

    return Primitive(
        name, infer, evaluate, (), batch=ix.broadcasting, kind=Kind.LIBRARY, checks_values=checks_values
    )


def _mapped(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Outcome:
    """Call a function that is written in C, which spares each element a frame."""
    return Outcome(np.fromiter(map(function, x.tolist()), dtype, len(x)), [])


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


def _all_as_strings(x: Array, spec: bytes) -> Outcome | None:
    if spec == b"d" and x.dtype.kind in "iu" and x.dtype != np.uint64 and pays(len(x)):
        return kernels.run("from_integer", object, x.astype(np.int64, copy=False))
    if x.dtype.kind == "f" and (fixed := _FIXED_POINT.fullmatch(spec)) and pays(2 * len(x)):
        precision = int(fixed[1] or _USUAL_PRECISION)
        return kernels.run("from_float", object, x.astype(np.float64, copy=False), precision)
    if x.dtype.kind in "iu" or (x.dtype.kind == "f" and not spec.startswith(b"0")):
        return _mapped((b"%" + spec).__mod__, x)
    return None


def _all_to_numbers(x: Array, dtype: DType) -> Outcome | None:
    if not pays(CHECKED_WORK * len(x)):
        # What else `float` takes, it reads as `_to_number` does.
        with contextlib.suppress(ValueError):
            if not dtype.is_integer and b"_" not in b"".join(x.tolist()):
                return _mapped(float, x, np.float64)
        return None
    if not dtype.is_integer:
        return kernels.run("to_float", np.float64, x)
    done = kernels.run("to_integer", np.int64, x, int(dtype.min), int(min(dtype.max, dtypes.int64.max)))
    return done and Outcome(done.results.astype(dtype.numpy, copy=False), done.left)


def _all_lengths(x: Array, utf8: bool) -> Outcome | None:
    if pays(len(x) * CHECKED_WORK if utf8 else len(x) // PLAIN_SHARE):
        return kernels.run("length", np.int64, x, utf8)
    return None if utf8 else _mapped(len, x, np.int64)


def _all_with_case(x: Array, upper: bool, utf8: bool) -> Outcome | None:
    if pays(len(x)):
        return kernels.run("with_case", object, x, upper, utf8)
    return None if utf8 else _mapped(bytes.upper if upper else bytes.lower, x)


def _all_stripped(x: Array) -> Outcome | None:
    return kernels.run("strip", object, x) if pays(len(x) // PLAIN_SHARE) else None


def _all_substrs(x: Array, start: Array, count: Array, utf8: bool) -> Outcome | None:
    if not pays(CHECKED_WORK * len(x)):
        return None
    return kernels.run("substr", object, x, start.astype(np.int64), count.astype(np.int64), utf8)


def _all_joined(*parts: Array, separator: bytes) -> Outcome | None:
    if len(parts[0]) < kernels.LEAST_FOR_KERNEL:
        return None
    return Outcome(kernels.joined(np.stack(parts, 1), separator), [])


AS_STRING = _each("as_string", _as_string, dtypes.string, _all_as_strings)
TO_NUMBER = _each("to_number", _to_number, None, _all_to_numbers, checks_values=True)
LENGTH = _each(
    "string_length",
    lambda text, utf8: len(_CHARACTER.findall(text) if utf8 else text),
    dtypes.int32,
    _all_lengths,
)
WITH_CASE = _each("string_case", _with_case, dtypes.string, _all_with_case)
STRIP = _each("string_strip", bytes.strip, dtypes.string, _all_stripped)
SUBSTR = _each("substr", _substr, dtypes.string, _all_substrs, checks_values=True)
JOIN = _each("string_join", lambda *parts, separator: separator.join(parts), dtypes.string, _all_joined)
FULL_MATCH = _each("regex_full_match", regex.full_match, dtypes.bool_, regex.match_all, checks_values=True)
REPLACE = _each("regex_replace", regex.replace, dtypes.string, regex.replace_all, checks_values=True)


def _reduce_join(x: Array, count: int, separator: bytes) -> Array:
    kept, joined = x.shape[: x.ndim - count], x.shape[x.ndim - count :]
    return kernels.joined(x.reshape(math.prod(kept), math.prod(joined)), separator).reshape(kept)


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
        raise ShapeError("the text and the separator must be scalars")
    return TensorType(dtypes.string, (None,))


def _split(text: Array, separator: Array, most: int) -> Array:
    return kernels.split(text.reshape(1), separator.item(), most)[0]


SPLIT = Primitive("string_split", _infer_split, _split, gradient=(), kind=Kind.LIBRARY)
# Splits a vector of strings. Returns all the pieces, and how many each string has.
SPLIT_ROWS = Primitive(
    "split_rows",
    lambda texts, separator, most: (
        TensorType(dtypes.string, (None,)),
        TensorType(dtypes.int64, texts.shape),
    ),
    lambda texts, separator, most: kernels.split(texts, separator.item(), most),
    gradient=(),
    multiple=True,
    kind=Kind.LIBRARY,
)


class UnevenSplit(Exception):
    """Strings have different numbers of pieces."""

    def __init__(self, counts: Array) -> None:
        self.counts = counts


def _split_evenly(texts: Array, separator: Array, most: int) -> Array:
    pieces, counts = kernels.split(texts.reshape(-1), separator.item(), most)
    if (counts != counts[0]).any():
        raise UnevenSplit(counts)
    return pieces.reshape(*texts.shape, counts[0])


def _batch_even_split(batch: Batching, texts: Tensor, separator: Tensor, most: int) -> Tensor:
    if batch.flags[1]:
        raise Unbatchable
    return apply(batch.primitive, texts, separator, most=most)


# `SPLIT` for a batch that is not empty, along a new last axis. Whoever runs it catches `UnevenSplit`.
EVEN_SPLIT = Primitive(
    "even_split",
    lambda texts, separator, most: TensorType(dtypes.string, (*ix.known_dims(texts), None)),
    _split_evenly,
    gradient=(),
    batch=_batch_even_split,
    kind=Kind.LIBRARY,
    is_private=True,
)

# `render(*arrays)` returns bytes.
FORMAT = Primitive(
    "string_format",
    lambda *_, render: TensorType(dtypes.string, ()),
    lambda *arrays, render: objects([render(*arrays)], ()),
    gradient=(),
    kind=Kind.LIBRARY,
)

# Replaces each string of a vector with the number of distinct ones that sort before it.
ORDER = Primitive(
    "string_order",
    lambda x: TensorType(dtypes.int64, x.shape),
    lambda x: np.unique(x, return_inverse=True)[1].astype(np.int64),
    gradient=(),
    kind=Kind.LIBRARY,
)

# Replaces strings with integers below their count, which are equal where the strings are.
RANKS = Primitive(
    "string_ranks",
    lambda x: TensorType(dtypes.int64, x.shape),
    kernels.first_positions,
    gradient=(),
    kind=Kind.LIBRARY,
)
