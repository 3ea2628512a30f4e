"""`tf.strings`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.debugging.printing import Template
from tailrace._src.core import dtypes
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Shape
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import flat_without_axis, known_shape
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_axes, as_axis, dims, expect_same, static_ints
from tailrace._src.primitives.strings import string_ops

_NUMBER_TYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.uint32, dtypes.uint64)


def as_text(value: Any, name: str) -> Tensor:
    """Convert an operand that must be strings."""
    return ew.operands(name, "s", convert(value, hint=dtypes.string))[0]


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _bad_argument(name: str, problem: str) -> Exception:
    return rejection(ShapeError(problem), name)


def _counts_characters(unit: str, name: str) -> bool:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise _bad_argument(name, f"`unit` must be 'BYTE' or 'UTF8_CHAR', got {unit!r}")
    return unit == "UTF8_CHAR"


@uses(Use.TEXT)
@op
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Write each element as text, as C's `printf` does. `fill` is one of its flags, such as "0"."""
    x = convert(input)
    if x.dtype.kind not in ew.INEXACT and (precision >= 0 or scientific or shortest):
        raise _bad_argument("as_string", f"precision and notation are not supported for {x.dtype.name}")
    if scientific and shortest:
        raise _bad_argument("as_string", "Cannot select both scientific and shortest notation")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise _bad_argument("as_string", f"`fill` must be empty or one of ' +-0#', got {fill!r}")
    if x.dtype.kind in ew.INEXACT:
        ending = f".{precision}" if precision >= 0 else ""
        if scientific:
            ending += "e"
        else:
            ending += "g" if shortest else "f"
    else:
        ending = "s" if x.dtype is dtypes.string else "d"
    return apply(string_ops.AS_STRING, x, spec=f"{fill}{width if width > 0 else ''}{ending}".encode())


@uses(Use.TEXT)
@op
def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Read a number from each string."""
    if (dtype := dtypes.as_dtype(out_type)) not in _NUMBER_TYPES:
        raise rejection(DTypeError(f"`out_type` must be one of {_NUMBER_TYPES}, not {dtype!r}"), "to_number")
    return apply(string_ops.TO_NUMBER, as_text(input, "to_number"), dtype=dtype)


@uses(Use.TEXT)
@op(result=())
def format_(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """Return one string, with each placeholder replaced by a tensor as `tf.print` would show it."""
    tensors = [convert(x) for x in ([inputs] if is_tensor_like(inputs) else inputs)]
    first, *rest = template.split(placeholder)
    if len(rest) != len(tensors):
        raise ValueError(f"format: the template has {len(rest)} placeholders for {len(tensors)} tensors.")
    return apply(string_ops.FORMAT, *tensors, render=Template((first, *rest), summarize))


def _joined_shape(call: Any) -> Shape:
    """The parts that are not scalars have one shape."""
    return next(filter(None, map(known_shape, call.inputs)), None)


@uses(Use.TEXT)
@op(result=_joined_shape)
def join(inputs: Sequence[Any], separator: str | bytes = "", name: str | None = None) -> Tensor:
    """Join corresponding elements of tensors, which are scalars or have one shape."""
    parts = [as_text(x, "join") for x in inputs] or [convert("")]
    shaped = [x for x in parts if rank_of(x)]
    parts = [expect_same(x, dims(x), dims(shaped[0]), "join", "shapes") if rank_of(x) else x for x in parts]
    return apply(string_ops.JOIN, *parts, separator=_bytes(separator))


@uses(Use.TEXT)
@op(inputs=flat_without_axis)
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str | bytes = "",
    name: str | None = None,
) -> Tensor:
    """Join along axes, by default all. The first axis in the list varies fastest."""
    x = as_text(inputs, "reduce_join")
    rank = rank_of(x)
    axes = as_axes(axis, rank, "reduce_join")
    order = axes if axis is None else [as_axis(a, rank) for a in reversed(static_ints(axis, "axis"))]
    x = ix.transpose(x, [*(a for a in range(rank) if a not in axes), *order])
    joined = apply(string_ops.REDUCE_JOIN, x, count=len(axes), separator=_bytes(separator))
    return ix.insert_axes(joined, axes) if keepdims else joined


@uses(Use.TEXT)
@op
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """Count the bytes or the UTF-8 characters of each string."""
    return apply(string_ops.LENGTH, as_text(input, "length"), utf8=_counts_characters(unit, "length"))


@op
def _with_case(value: Any, encoding: str, name: str) -> Tensor:
    if encoding not in ("", "utf-8"):
        raise _bad_argument(name, f"`encoding` must be '' or 'utf-8', got {encoding!r}")
    return apply(string_ops.WITH_CASE, as_text(value, name), upper=name == "upper", utf8=bool(encoding))


@uses(Use.TEXT)
def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Make letters lower case: those of ASCII, or all with `encoding="utf-8"`."""
    return _with_case(input, encoding, "lower")


@uses(Use.TEXT)
def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Make letters upper case: those of ASCII, or all with `encoding="utf-8"`."""
    return _with_case(input, encoding, "upper")


@uses(Use.TEXT)
@op
def strip(input: Any, name: str | None = None) -> Tensor:
    """Remove white space from both ends of each string."""
    return apply(string_ops.STRIP, as_text(input, "strip"))


@uses(Use.TEXT)
@op(pos="len", len="pos")
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """Take up to `len` units of each string from `pos`, which counts from the end if it is negative."""
    start, count = ew.operands("substr", "i", pos, len)
    count = expect_same(count, dims(start), dims(count), "substr", "the shapes of `pos` and `len`")
    return apply(
        string_ops.SUBSTR, as_text(input, "substr"), start, count, utf8=_counts_characters(unit, "substr")
    )


def scalar_text(value: Any, what: str, name: str) -> Tensor:
    """Convert an operand that must be one string."""
    x = as_text(value, name)
    if rank_of(x):
        raise _bad_argument(name, f"`{what}` must be a scalar, but has shape {x.shape}")
    return x


@uses(Use.TEXT)
@op(result="input")
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    """Whether all of each string matches a pattern in RE2's syntax."""
    name = "regex_full_match"
    return apply(string_ops.FULL_MATCH, as_text(input, name), scalar_text(pattern, "pattern", name))


@uses(Use.TEXT)
@op(result="input")
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    r"""Replace the matches of a pattern in RE2's syntax. In `rewrite`, `\1` to `\9` stand for its groups."""
    name = "regex_replace"
    operands = (
        as_text(input, name),
        scalar_text(pattern, "pattern", name),
        scalar_text(rewrite, "rewrite", name),
    )
    return apply(string_ops.REPLACE, *operands, everywhere=bool(replace_global))


EXPORTS = {
    "as_string": "strings.as_string as_string",
    "to_number": "strings.to_number",
    "format_": "strings.format",
    "join": "strings.join",
    "reduce_join": "strings.reduce_join",
    "length": "strings.length",
    "lower": "strings.lower",
    "upper": "strings.upper",
    "strip": "strings.strip",
    "substr": "strings.substr",
    "regex_full_match": "strings.regex_full_match",
    "regex_replace": "strings.regex_replace",
}
