"""Strings, printing and assertions."""

from __future__ import annotations

import sys
from typing import Any

from tailrace._src.api.debugging import assertions
from tailrace._src.api.debugging.printing import print_
from tailrace._src.api.strings import encodings, hashing, segments
from tailrace._src.api.strings import text as strings
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, unary
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.effects import INVALID, require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_size, dim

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


def _only_string(text: Tensor, op: str) -> Tensor:
    text = ix.refine(text, (None,))
    return ix.take(require(text, dim(text, 0) == 1, f"{op} is supported for one string only"), 0)


def _split(text: Tensor, separator: Tensor, *, maxsplit: int = -1) -> list[Tensor]:
    """Return the indices, values and shape of a sparse matrix with a row of words for each string."""
    words = strings.split(_only_string(text, "StringSplitV2"), separator, maxsplit)
    places = ix.iota(count := dim(words, 0))
    return [ix.stack([ix.full_like(places), places], 1), words, ix.size_tensor((1, count), dtypes.int64)]


def _decode(
    text: Tensor,
    *,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = encodings.REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> list[Tensor]:
    """Return where the one row of code points starts and ends, the code points, and their offsets."""
    one = _only_string(text, "UnicodeDecode")
    points = encodings.unicode_decode(
        one, input_encoding, errors, replacement_char, replace_control_characters
    )
    message = "The offsets of UnicodeDecodeWithOffsets are not supported"
    offsets = apply_all(INVALID, types=(TensorType(dtypes.int64, (None,)),), message=message)
    return [ix.size_tensor((0, dim(points, 0)), Tsplits), points, *offsets]


def _utf8(points: Tensor) -> list[Tensor]:
    """Return the four bytes that a code point may need, with -1 for each that it does not."""
    extra = sum(ew.cast(points >= limit, dtypes.int32) for limit in (0x80, 0x800, 0x10000))
    lead = gather(convert([0, 0xC0, 0xE0, 0xF0]), [convert(extra)]) | ew.right_shift(points, 6 * extra)
    rest = [0x80 | ew.right_shift(points, 6 * ew.maximum(extra - i, 0)) & 0x3F for i in (1, 2, 3)]
    return [lead, *(ew.select(extra >= i, byte, -1) for i, byte in enumerate(rest, 1))]


def _encode(
    points: Tensor,
    splits: Tensor,
    *,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = encodings.REPLACEMENT,
) -> Tensor:
    is_valid = (points >= 0) & (points <= 0x10FFFF) & ((points < 0xD800) | (points > 0xDFFF))
    if errors == "strict":
        points = require(points, reduce(is_valid, [0], "minimum"), "Invalid Unicode code point")
    points = ew.select(is_valid, points, replacement_char)
    columns = _utf8(points) if output_encoding == "UTF-8" else [points]
    table = convert([b"", *(bytes([byte]) for byte in range(256))])
    kept = is_valid | (errors != "ignore")
    characters = strings.join([gather(table, [ew.select(kept, byte + 1, 0)]) for byte in columns])

    def row(i: Size, _: Any) -> tuple[list[Tensor], list[Tensor]]:
        start, end = as_size(ix.take(splits, i)), as_size(ix.take(splits, i + 1))
        return [], [strings.reduce_join(ix.slice_axis(characters, 0, start, end - start))]

    return scan_loop(dim(splits, 0) - 1, row)[1][0]


def _print(text: Tensor, *, output_stream: str = "stderr", end: str = "\n") -> None:
    print_(ix.refine(text, ()), output_stream=sys.stdout if output_stream == "stdout" else None, end=end)


OPS: dict[str, Converter] = {
    "AsString": _as_string,
    "StringToNumber": lambda x, *, out_type=dtypes.float32: strings.to_number(x, out_type),
    "StringToHashBucket": lambda x, *, num_buckets: hashing.to_hash_bucket(x, num_buckets),
    "StringToHashBucketFast": lambda x, *, num_buckets: hashing.to_hash_bucket_fast(x, num_buckets),
    "StringToHashBucketStrong": lambda x, *, num_buckets, key: hashing.to_hash_bucket_strong(
        x, num_buckets, key
    ),
    "Fingerprint": binary(hashing.fingerprint),
    "UnsortedSegmentJoin": lambda x, ids, count, *, separator="": segments.unsorted_segment_join(
        x, ids, count, separator
    ),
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
    "UnicodeDecode": _decode,
    "UnicodeDecodeWithOffsets": _decode,
    "UnicodeEncode": _encode,
    "PrintV2": _print,
    "Assert": lambda holds, *data, summarize=3: assertions.Assert(holds, data, summarize),
    "CheckNumerics": lambda x, *, message: assertions.check_numerics(x, message),
    "CheckNumericsV2": lambda x, *, message: assertions.check_numerics(x, message),
}
