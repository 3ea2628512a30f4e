"""Rules for linear algebra, Fourier transforms and strings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.debugging.printing import Printer, Template
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.formats.graphdef.write.rules import (
    RULES,
    Inexpressible,
    rule,
    scalar,
    static,
    tf_op,
    tf_ops,
    vector,
)
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.matmul import transposed
from tailrace._src.primitives.linalg.matrices import identity_like
from tailrace._src.primitives.linalg.solvers import solve
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import running
from tailrace._src.primitives.sizes import Size, broadcast_sizes, dims, product

RULES["cholesky"] = lambda a: tf_op("Cholesky", a)
RULES["det"] = lambda a: tf_op("MatrixDeterminant", a)
RULES["slogdet"] = lambda a: tf_ops("LogMatrixDeterminant", a)
RULES["inv"] = lambda a: tf_op("MatrixInverse", a, adjoint=False)
RULES["solve"] = lambda a, b: tf_op("MatrixSolve", a, b, adjoint=False)
RULES["triangular_solve"] = lambda a, b, lower: tf_op(
    "MatrixTriangularSolve", a, b, lower=lower, adjoint=False
)
RULES["tridiagonal_solve"] = lambda bands, b: tf_op("TridiagonalSolve", bands, b, partial_pivoting=True)
RULES["lu"] = lambda a: tf_ops("Lu", a, output_idx_type=dtypes.int64)
RULES["qr"] = lambda a, full: tf_ops("Qr", a, full_matrices=full)
RULES["sqrtm"] = lambda a: tf_op("MatrixSquareRoot", a)
RULES["logm"] = lambda a: tf_op("MatrixLogarithm", a)
RULES["singular_values"] = lambda a: _svd(a, False, vectors=False)[0]


@rule("svd")
def _svd(a: Tensor, full: bool, vectors: bool = True) -> list[Tensor]:
    values, *bases = tf_ops("Svd", a, compute_uv=vectors, full_matrices=full)
    return [ew.cast(values, a.dtype.real_dtype), *bases]


@rule("eigh")
def _eigh(a: Tensor, vectors: bool) -> list[Tensor]:
    values, basis = tf_ops("SelfAdjointEigV2", a, compute_v=vectors)
    values = ew.cast(values, a.dtype.real_dtype)
    return [values, basis] if vectors else [values]


def _complex_for(dtype: DType) -> DType:
    return dtypes.complex128 if dtype.real_dtype is dtypes.float64 else dtypes.complex64


@rule("eig")
def _eig(a: Tensor, vectors: bool) -> list[Tensor]:
    values, basis = tf_ops("Eig", a, compute_v=vectors, Tout=_complex_for(a.dtype))
    return [values, basis] if vectors else [values]


@rule("sylvester")
def _sylvester(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`a @ x + x @ b = c` is one linear system in the elements of `x`."""
    *outer, m, n = dims(c)

    def kronecker(left: Tensor, right: Tensor) -> Tensor:
        left = ix.insert_axes(left, [rank_of(left) - 1, rank_of(left) + 1])
        return left * ix.insert_axes(right, [rank_of(right) - 2, rank_of(right)])

    system = kronecker(a, identity_like(b)) + kronecker(identity_like(a), transposed(b))
    x = solve(ix.reshape(system, (*outer, m * n, m * n)), ix.reshape(c, (*outer, m * n, 1)))
    return ix.reshape(x, dims(c))


def _transform(name: str, rank: int) -> str:
    if not 1 <= rank <= 3:
        raise Inexpressible(f"takes a Fourier transform over {rank} axes, and TensorFlow's take up to 3")
    return name if rank == 1 else f"{name}{rank}D"


def _rescaled(y: Tensor, sizes: Sequence[Size], inverse: bool, scaled: bool) -> Tensor:
    """TensorFlow scales every inverse transform, and no other."""
    if inverse == scaled:
        return y
    points = ew.cast(scalar(product(sizes), dtypes.int64), y.dtype)
    return y / points if scaled else y * points


@rule("fft")
def _fft(x: Tensor, rank: int, inverse: bool, scaled: bool) -> Tensor:
    y = tf_op(_transform("IFFT" if inverse else "FFT", rank), x)
    return _rescaled(y, dims(x)[-rank:], inverse, scaled)


@rule("rfft")
def _rfft(x: Tensor, rank: int, scaled: bool) -> Tensor:
    sizes, dtype = dims(x)[-rank:], _complex_for(x.dtype)
    y = tf_op(
        _transform("RFFT", rank), ew.cast(x, dtype.real_dtype), vector(sizes, dtypes.int32), Tcomplex=dtype
    )
    return _rescaled(y, sizes, False, scaled)


@rule("irfft")
def _irfft(x: Tensor, length: tuple[Size], rank: int, scaled: bool) -> Tensor:
    sizes = (*dims(x)[:-1], *length)[-rank:]
    y = tf_op(_transform("IRFFT", rank), x, vector(sizes, dtypes.int32), Treal=x.dtype.real_dtype)
    return _rescaled(y, sizes, True, scaled)


def _unit(utf8: bool) -> str:
    return "UTF8_CHAR" if utf8 else "BYTE"


RULES["to_number"] = lambda x, dtype: tf_op("StringToNumber", x, out_type=dtype)
RULES["string_length"] = lambda x, utf8: tf_op("StringLength", x, unit=_unit(utf8))
RULES["string_strip"] = lambda x: tf_op("StringStrip", x)
RULES["string_join"] = lambda *parts, separator: tf_op("StringJoin", *parts, separator=separator)
RULES["regex_full_match"] = lambda x, pattern: tf_op("RegexFullMatch", x, pattern)
RULES["regex_replace"] = lambda *xs, everywhere: tf_op("RegexReplace", *xs, replace_global=everywhere)


def _as_row(text: Tensor) -> Tensor:
    return tf_op("Reshape", text, vector([1]))


@rule("string_split")
def _string_split(text: Tensor, separator: Tensor, most: int) -> Tensor:
    _, pieces, _ = tf_ops("StringSplitV2", _as_row(text), separator, maxsplit=most)
    return pieces


@rule("split_rows")
def _split_rows(texts: Tensor, separator: Tensor, most: int) -> list[Tensor]:
    places, pieces, _ = tf_ops("StringSplitV2", texts, separator, maxsplit=most)
    rows = ix.take(ix.refine(places, (None, 2)), 0, 1)
    return [pieces, scatter(ix.zeros(dims(texts), dtypes.int64), ix.full_like(rows, 1), [rows], 0, "add")]


@rule("as_string")
def _as_string(x: Tensor, spec: bytes) -> Tensor:
    parts = re.fullmatch(r"([ +\-0#]?)(\d*)(?:\.(\d+))?(.)", spec.decode())
    assert parts is not None
    fill, width, precision, letter = parts.groups()
    how = {"scientific": letter == "e", "shortest": letter == "g", "fill": fill}
    return tf_op("AsString", x, width=int(width or -1), precision=int(precision or -1), **how)  # type: ignore[arg-type]


@rule("string_case")
def _string_case(x: Tensor, upper: bool, utf8: bool) -> Tensor:
    return tf_op("StringUpper" if upper else "StringLower", x, encoding="utf-8" if utf8 else "")


@rule("substr")
def _substr(text: Tensor, start: Tensor, count: Tensor, utf8: bool) -> Tensor:
    if not rank_of(start):
        return tf_op("Substr", text, start, count, unit=_unit(utf8))
    # TensorFlow's broadcasts up to two axes only.
    shape = broadcast_sizes(dims(text), dims(start))
    flat = (ix.reshape(ix.broadcast(x, shape), [product(shape)]) for x in (text, start, count))
    return tf_op("Reshape", tf_op("Substr", *flat, unit=_unit(utf8)), vector(shape))


@rule("reduce_join")
def _reduce_join(x: Tensor, count: int, separator: bytes) -> Tensor:
    kept = dims(x)[: rank_of(x) - count]
    rows = ix.reshape(x, (*kept, product(dims(x)[len(kept) :])))
    return tf_op("ReduceJoin", rows, vector([len(kept)]), separator=separator, keep_dims=False)


@rule("segment_join")
def _segment_join(x: Tensor, ids: Tensor, count: tuple[Size], separator: bytes) -> Tensor:
    ids = ew.cast(ids, dtypes.int64)
    # TensorFlow's leaves the separator out after empty strings. So each gets one, and the first goes.
    glue = convert(separator)
    joined = tf_op("UnsortedSegmentJoin", glue + x, ids, scalar(count[0], dtypes.int64), separator=b"")
    joined = tf_op("SelectV2", tf_op("Equal", joined, convert(b"")), glue, joined)
    return tf_op("Substr", joined, scalar(len(separator)), scalar(-1), unit="BYTE")


@rule("hash_bucket")
def _hash_bucket(x: Tensor, *wanted: Tensor, method: str, buckets: int, key: tuple[int, ...]) -> Tensor:
    if method == "strong":
        signed = [word - 2**64 if word >= 2**63 else word for word in key]
        return tf_op("StringToHashBucketStrong", x, num_buckets=buckets, key=signed)
    return tf_op(
        "StringToHashBucketFast" if method == "fast" else "StringToHashBucket", x, num_buckets=buckets
    )


@rule("fingerprint")
def _fingerprint(x: Tensor) -> Tensor:
    *kept, width = dims(x)
    eight_bytes = tf_op("Fingerprint", ix.reshape(x, (product(kept), width)), convert("farmhash64"))
    return tf_op("Reshape", tf_op("Bitcast", eight_bytes, type=dtypes.uint64), vector(kept))


@rule("string_ranks")
def _string_ranks(x: Tensor) -> Tensor:
    # TensorFlow cannot order strings, and the ranks only ever tell which are equal.
    count = product(dims(x))
    ranks = tf_ops("Unique", ix.reshape(x, [count]), out_idx=dtypes.int64, known=static([count]))[1]
    return ix.reshape(ranks, dims(x))


@rule("sparse_product")
def _sparse_product(indices: Tensor, values: Tensor, b: Tensor, rows: Any, transposes: bool) -> Tensor | None:
    if not b.dtype.is_floating:
        return None
    inner, width = dims(b)
    shape = ix.size_tensor((inner, *rows) if transposes else (*rows, inner), dtypes.int64)
    known = static([*rows, width])
    return tf_op("SparseTensorDenseMatMul", indices, values, shape, b, adjoint_a=transposes, known=known)


@rule("string_order")
def _string_order(x: Tensor) -> Tensor:
    # Only its operations on sets sort strings.
    row = ix.insert_axes(x, [0])
    ordered = tf_ops("DenseToDenseSetOperation", row, row, set_operation="union", known=(None,))[1]
    return ix.slice_axis(_string_ranks(ix.concat([ordered, x], 0)), 0, dims(ordered)[0], dims(x)[0])


@rule("character_rows")
def _character_rows(
    texts: Tensor, encoding: str, on_error: str, replacement: int, dtype: DType
) -> list[Tensor]:
    how: dict[str, Any] = {"errors": on_error, "replacement_char": replacement, "Tsplits": dtypes.int64}
    splits, codes, _ = tf_ops(
        "UnicodeDecodeWithOffsets", texts, input_encoding=encoding, known=(None,), **how
    )
    (count,) = dims(texts)
    lengths = ix.slice_axis(splits, 0, 1, count) - ix.slice_axis(splits, 0, 0, count)
    if dtype is not dtypes.string:
        return [ew.cast(codes, dtype), lengths]
    if encoding == "latin-1":
        # TensorFlow encodes only Unicode's own forms, and splits bytes at an empty delimiter.
        return [tf_ops("StringSplit", texts, convert(""), skip_empty=False)[1], lengths]
    each = ix.iota(dims(codes)[0] + 1)
    return [tf_op("UnicodeEncode", codes, each, output_encoding=encoding.upper()), lengths]


RULES["characters"] = lambda text, **how: _character_rows(ix.reshape(text, [1]), **how)[0]


@rule("character_offsets")
def _character_offsets(texts: Tensor, encoding: str, on_error: str) -> Tensor:
    how: dict[str, Any] = {"input_encoding": encoding, "errors": on_error, "Tsplits": dtypes.int64}
    return tf_ops("UnicodeDecodeWithOffsets", texts, known=(None,), **how)[2]


@rule("encode_rows")
def _encode_rows(points: Tensor, lengths: Tensor, encoding: str, on_error: str, replacement: int) -> Tensor:
    how: dict[str, Any] = {"errors": on_error, "replacement_char": replacement, "output_encoding": encoding}
    return tf_op("UnicodeEncode", points, ix.pad(running(lengths, 0), [1], [0]), **how)


@rule("decode_raw")
def _decode_raw(text: Tensor, dtype: DType, little_endian: bool, length: int | None) -> Tensor:
    if length is None:
        return tf_op("DecodeRaw", text, out_type=dtype, little_endian=little_endian)
    # DecodePaddedRaw knows fewer dtypes.
    padded = tf_op("Substr", text + convert(b"\0" * length), scalar(0), scalar(length), unit="BYTE")
    return tf_op("DecodeRaw", padded, out_type=dtype, little_endian=little_endian)


@rule("string_format")
def _string_format(*values: Tensor, render: Template) -> Tensor:
    placeholder = "{}"
    while any(placeholder in text for text in render.texts):
        placeholder = f"{{{placeholder}}}"
    template = placeholder.join(render.texts)
    return tf_op(
        "StringFormat", *values, template=template, placeholder=placeholder, summarize=render.summarize
    )


@rule("print")
def _print(*values: Tensor, write: Any) -> list[Tensor]:
    if not isinstance(write, Printer):
        raise Inexpressible("writes through Python, as `tf.io.write_file` does")
    text = values[0] if write.template is None else _string_format(*values, render=write.template)
    return tf_ops("PrintV2", text, output_stream=write.stream, end=write.end)
