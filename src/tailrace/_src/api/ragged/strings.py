"""The functions of `tf.strings` that make or take rows: splitting, Unicode and n-grams."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array.shaping import reshape, shape
from tailrace._src.api.ragged.partition import RowPartition, pick
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, divided, known_rank, lifted, operations
from tailrace._src.api.strings.text import as_text, join, reduce_join, scalar_text
from tailrace._src.core import dtypes
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.dispatch import apply, apply_all, rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims
from tailrace._src.primitives.strings.encodings import (
    CHARACTER_OFFSETS,
    CHARACTER_ROWS,
    CHARACTERS,
    ENCODE_ROWS,
)
from tailrace._src.primitives.strings.string_ops import SPLIT, SPLIT_ROWS

REPLACEMENT = 0xFFFD
_UNICODE_FORMS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")


def _operand(value: Any, dtype: DType) -> Values:
    if isinstance(value, (list, tuple)):
        return operations().creation.as_values(value, dtype)  # type: ignore[no-any-return]
    return value if isinstance(value, RaggedTensor) else convert(value, None, dtype)


def _pieces(input: Any, name: str, of_one: Any, of_vector: Any, *operands: Tensor, **attrs: Any) -> Any:
    """Give each string a new last axis, with the primitive for a scalar or that for a vector."""
    x = _operand(input, dtypes.string)
    if not isinstance(x, RaggedTensor) and not x.ndim:
        # A tensor of unknown rank is taken for one string.
        return apply(of_one, ix.refine(as_text(x, name), ()), *operands, **attrs)
    x = lifted(x, known_rank(x) - 1)
    texts, partitions = (x.flat_values, x._partitions) if isinstance(x, RaggedTensor) else (x, [])
    pieces, lengths = apply_all(of_vector, as_text(texts, name), *operands, **attrs)
    rows = RowPartition.from_lengths(lengths, partitions[0].dtype if partitions else dtypes.int64)
    return divided(pieces, *partitions, rows)


@uses(Use.TEXT)
def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Split strings at a separator, by default at runs of white space. A scalar gives a plain vector."""
    separator = as_text("" if sep is None else sep, "split")
    separator = scalar_text(ix.refine(separator, ()) if separator.ndim is None else separator, "sep", "split")
    return _pieces(input, "split", SPLIT, SPLIT_ROWS, separator, most=maxsplit if maxsplit > 0 else -1)


def _check_policy(on_error: str) -> None:
    if on_error not in ("strict", "replace", "ignore"):
        raise ValueError(f'`errors` must be "strict", "replace" or "ignore", got {on_error!r}.')


def _characters(input: Any, name: str, encoding: str, on_error: str, replacement: int, dtype: DType) -> Any:
    _check_policy(on_error)
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise rejection(ShapeError(f"unknown encoding {encoding!r}"), "characters") from None
    how = {"encoding": encoding, "on_error": on_error, "replacement": replacement, "dtype": dtype}
    return _pieces(input, name, CHARACTERS, CHARACTER_ROWS, **how)


@uses(Use.TEXT)
def bytes_split(input: Any, name: str | None = None) -> Any:
    """Split strings into their bytes, each as a string."""
    return _characters(input, "bytes_split", "latin-1", "strict", REPLACEMENT, dtypes.string)


@uses(Use.TEXT)
def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    name: str | None = None,
) -> Any:
    """Split strings into their characters, each as a string."""
    return _characters(input, "unicode_split", input_encoding, errors, replacement_char, dtypes.string)


@uses(Use.TEXT)
def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """Return the code points of strings."""
    points = _characters(input, "unicode_decode", input_encoding, errors, replacement_char, dtypes.int32)
    if not replace_control_characters:
        return points
    flat = points.flat_values if isinstance(points, RaggedTensor) else points
    flat = ew.select(flat < ord(" "), convert(replacement_char, dtypes.int32), flat)
    return points.with_flat_values(flat) if isinstance(points, RaggedTensor) else flat


def _offsets(input: Any, characters: Values, encoding: str, on_error: str) -> Any:
    """Return where each of the characters of some strings starts."""
    x = _operand(input, dtypes.string)
    texts = reshape(x.flat_values if isinstance(x, RaggedTensor) else x, [-1])
    starts = apply(CHARACTER_OFFSETS, texts, encoding=encoding, on_error=on_error)
    return characters.with_flat_values(starts) if isinstance(characters, RaggedTensor) else starts


@uses(Use.TEXT)
def unicode_split_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Like `unicode_split`, and also return the byte at which each character starts."""
    pieces = unicode_split(input, input_encoding, errors, replacement_char)
    return pieces, _offsets(input, pieces, input_encoding, errors)


@uses(Use.TEXT)
def unicode_decode_with_offsets(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Like `unicode_decode`, and also return the byte at which each character starts."""
    points = unicode_decode(input, input_encoding, errors, replacement_char, replace_control_characters)
    return points, _offsets(input, points, input_encoding, errors)


def _innermost(x: Values) -> tuple[list[RowPartition], RaggedTensor]:
    """Return the outer partitions, and a matrix of the rows along the last axis."""
    if not known_rank(x):
        raise ValueError("The input must have rank 1 or more.")
    whole = lifted(
        ix.insert_axes(x, [0]) if isinstance(x, Tensor) and x.ndim == 1 else x, max(known_rank(x) - 1, 1)
    )
    return whole._partitions[:-1], divided(whole.flat_values, whole._partitions[-1])


def encoded(rows: RaggedTensor, encoding: str, on_error: str, replacement: int) -> Tensor:
    """Make a string of each row of a matrix of code points."""
    points = convert(rows.flat_values, dtypes.int32)
    return apply(
        ENCODE_ROWS, points, rows._rows.lengths, encoding=encoding, on_error=on_error, replacement=replacement
    )


def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    name: str | None = None,
) -> Any:
    """Make a string of each row of code points, in UTF-8, UTF-16-BE or UTF-32-BE."""
    _check_policy(errors)
    if output_encoding not in _UNICODE_FORMS:
        raise rejection(ShapeError(f"the encoding must be one of {_UNICODE_FORMS}"), "unicode_encode")
    x = _operand(input, dtypes.int32)
    outer, rows = _innermost(x)
    texts = encoded(rows, output_encoding, errors, replacement_char)
    return divided(texts, *outer) if isinstance(x, RaggedTensor) else ix.reshape(texts, dims(x)[:-1])


@uses(Use.TEXT)
def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """Change the encoding of strings, to UTF-8, UTF-16-BE or UTF-32-BE."""
    x = _operand(input, dtypes.string)
    texts = x.flat_values if isinstance(x, RaggedTensor) else x
    points = unicode_decode(
        reshape(texts, [-1]), input_encoding, errors, replacement_char, replace_control_characters
    )
    found = reshape(unicode_encode(points, output_encoding, errors, replacement_char), shape(texts))
    return x.with_flat_values(found) if isinstance(x, RaggedTensor) else found


def _padded(words: RaggedTensor, pads: Sequence[Any], width: int) -> Any:
    if not width:
        return words
    left, right = (ix.broadcast(as_text(pad, "ngrams"), [words._rows.nrows, width]) for pad in pads)
    return operations().joining.joined([left, words, right], 1)


def _windows(words: RaggedTensor, width: int, separator: Any) -> Any:
    if width == 1:
        return words
    rows = RowPartition.from_lengths(ew.maximum(words._rows.lengths - (width - 1), 0), words._rows.dtype)
    firsts = rows.ranges(words._rows.starts)
    return divided(join([pick(words.flat_values, firsts + i) for i in range(width)], separator), rows)


@uses(Use.TEXT)
def ngrams(
    data: Any,
    ngram_width: Any,
    separator: Any = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Join each run of `ngram_width` neighbours along the last axis. Several widths follow one another."""
    widths = [ngram_width] if isinstance(ngram_width, int) else list(map(operator.index, ngram_width))
    pads = pad_values if isinstance(pad_values, (list, tuple)) else (pad_values, pad_values)
    if pad_values is not None and (len(pads) != 2 or not all(isinstance(pad, (str, bytes)) for pad in pads)):
        raise TypeError("pad_values must be a string, tuple of strings, or None.")
    if not widths or min(widths) < 1:
        raise ValueError(f"All ngram_widths must be greater than 0. Got {ngram_width}")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError("padding_width must be greater than 0, and needs pad_values.")
    x = _operand(data, dtypes.string)
    outer, words = _innermost(x)
    as_text(words.flat_values, "ngrams")
    most = 0 if pad_values is None else padding_width or max(widths)
    parts = [_windows(_padded(words, pads, min(most, n - 1)), n, separator) for n in widths]
    if preserve_short_sequences:
        is_short = (words._rows.lengths > 0) & (sum(part._rows.lengths for part in parts) == 0)
        whole = reduce_join(_padded(words, pads, most), 1, keepdims=True, separator=separator)
        parts.append(operations().dense.cut_to(whole, ew.cast(is_short, dtypes.int64)))
    grams = parts[0] if len(parts) == 1 else operations().joining.joined(parts, 1)
    if isinstance(x, RaggedTensor):
        return divided(grams, *outer)
    width = grams._rows.longest
    if (length := x.shape[-1]) and not preserve_short_sequences:
        width = sum(max(0, length + 2 * min(most, n - 1) - n + 1) for n in widths)
    return ix.reshape(grams.flat_values, [*dims(x)[:-1], width])


EXPORTS = {
    "bytes_split": "strings.bytes_split",
    "ngrams": "strings.ngrams",
    "split": "strings.split",
    "unicode_decode": "strings.unicode_decode",
    "unicode_decode_with_offsets": "strings.unicode_decode_with_offsets",
    "unicode_split_with_offsets": "strings.unicode_split_with_offsets",
    "unicode_encode": "strings.unicode_encode",
    "unicode_split": "strings.unicode_split",
    "unicode_transcode": "strings.unicode_transcode",
}
