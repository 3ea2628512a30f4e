"""Strings, printing and assertions."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from tailrace._src.api import debugging, strings
from tailrace._src.api import strings_encodings as encodings
from tailrace._src.api.printing import print_
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.importing.ops_math import binary, unary
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.effects import require
from tailrace._src.primitives.sizes import dim

# Wider numbers than this are not text that anyone meant to write.
_WIDEST = 1 << 16


def _as_string(
    x: Tensor,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Tensor:
    if max(precision, width) > _WIDEST:
        raise ValueError("the width or the precision is too large")
    return strings.as_string(x, precision, scientific, shortest, width, fill)


def _split(text: Tensor, separator: Tensor, *, maxsplit: int = -1) -> list[Tensor]:
    """Return the indices, values and shape of a sparse matrix with a row of words for each string."""
    text = ix.refine(text, (None,))
    text = require(text, dim(text, 0) == 1, "StringSplitV2 is supported for one string only")
    words = strings.split(ix.take(text, 0), separator, maxsplit)
    places = ix.iota(count := dim(words, 0))
    return [ix.stack([ix.full_like(places), places], 1), words, ix.size_tensor((1, count), dtypes.int64)]


def _print(text: Tensor, *, output_stream: str = "stderr", end: str = "\n") -> None:
    print_(ix.refine(text, ()), output_stream=sys.stdout if output_stream == "stdout" else None, end=end)


OPS: dict[str, Callable[..., Any]] = {
    "AsString": _as_string,
    "StringToNumber": lambda x, *, out_type=dtypes.float32: strings.to_number(x, out_type),
    "StringFormat": lambda *inputs, template="%s", placeholder="%s", summarize=3: strings.format_(
        template, inputs, placeholder, summarize
    ),
    "StringJoin": lambda *inputs, separator="": strings.join(inputs, separator),
    "ReduceJoin": lambda x, axes, *, keep_dims=False, separator="": strings.reduce_join(
        x, axes, keep_dims, separator
    ),
    "StringLength": lambda x, *, unit="BYTE": strings.length(x, unit),
    "StringLower": lambda x, *, encoding="": strings.lower(x, encoding),
    "StringUpper": lambda x, *, encoding="": strings.upper(x, encoding),
    "StringStrip": unary(strings.strip),
    "Substr": lambda x, start, count, *, unit="BYTE": strings.substr(x, start, count, unit),
    "StringSplitV2": _split,
    "RegexFullMatch": binary(strings.regex_full_match),
    "StaticRegexFullMatch": lambda x, *, pattern: strings.regex_full_match(x, pattern),
    "RegexReplace": lambda x, pattern, rewrite, *, replace_global=True: strings.regex_replace(
        x, pattern, rewrite, replace_global
    ),
    "StaticRegexReplace": lambda x, *, pattern, rewrite, replace_global=True: strings.regex_replace(
        x, pattern, rewrite, replace_global
    ),
    "DecodeRaw": lambda x, *, out_type, little_endian=True: encodings.decode_raw(x, out_type, little_endian),
    "DecodePaddedRaw": lambda x, length, *, out_type, little_endian=True: encodings.decode_raw(
        x, out_type, little_endian, length
    ),
    "PrintV2": _print,
    "Assert": lambda holds, *data, summarize=3: debugging.Assert(holds, data, summarize),
    "CheckNumerics": lambda x, *, message: debugging.check_numerics(x, message),
    "CheckNumericsV2": lambda x, *, message: debugging.check_numerics(x, message),
}
