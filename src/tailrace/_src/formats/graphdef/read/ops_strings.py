"""Strings, printing and assertions."""

from __future__ import annotations

import sys
from typing import Any

from tailrace._src.api.debugging import assertions
from tailrace._src.api.debugging.printing import print_
from tailrace._src.api.ragged import strings as ragged
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.api.strings import encodings, hashing, scripts, segments
from tailrace._src.api.strings import text as strings
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, unary
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.math import elementwise as ew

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


def _as_sparse(rows: Any) -> list[Tensor]:
    """Return the indices, values and shape of a sparse matrix with a row of pieces for each string."""
    matrix = rows.to_sparse()
    return [matrix.indices, matrix.values, matrix.dense_shape]


def _split(text: Tensor, separator: Tensor, *, maxsplit: int = -1) -> list[Tensor]:
    return _as_sparse(ragged.split(ix.refine(text, (None,)), separator, maxsplit))


def _split_bytes(text: Tensor, delimiter: Tensor, *, skip_empty: bool = True) -> list[Tensor]:
    text = require(
        ix.refine(text, (None,)), delimiter == "", "StringSplit is supported with no delimiter only"
    )
    return _as_sparse(ragged.bytes_split(text))


def _decode(
    text: Tensor,
    *,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = ragged.REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = dtypes.int64,
) -> list[Tensor]:
    """Return where the rows of code points start and end, the code points, and their offsets."""
    text = ix.refine(text, (None,))
    points, offsets = ragged.unicode_decode_with_offsets(
        text, input_encoding, errors, replacement_char, replace_control_characters
    )
    return [ew.cast(points.row_splits, Tsplits), points.values, offsets.values]


def _encode(
    points: Tensor,
    splits: Tensor,
    *,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = ragged.REPLACEMENT,
) -> Tensor:
    rows = RaggedTensor.from_row_splits(ix.refine(points, (None,)), splits)
    return ragged.encoded(rows, output_encoding, errors, replacement_char)


def _transcode(
    text: Tensor,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = ragged.REPLACEMENT,
    replace_control_characters: bool = False,
) -> Any:
    return ragged.unicode_transcode(
        text, input_encoding, output_encoding, errors, replacement_char, replace_control_characters
    )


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
    "StringSplit": _split_bytes,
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
    "UnicodeScript": unary(scripts.unicode_script),
    "UnicodeTranscode": _transcode,
    "PrintV2": _print,
    "Assert": lambda holds, *data, summarize=3: assertions.Assert(holds, data, summarize),
    "CheckNumerics": lambda x, *, message: assertions.check_numerics(x, message),
    "CheckNumericsV2": lambda x, *, message: assertions.check_numerics(x, message),
}
