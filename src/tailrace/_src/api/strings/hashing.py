"""Hashes of strings and tensors, with the values that TensorFlow gives."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tailrace._src.api.math.casts import bitcast
from tailrace._src.api.strings.text import as_text
from tailrace._src.core import dtypes
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.dispatch import apply, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, product
from tailrace._src.primitives.strings.hashes import FINGERPRINT, HASH_BUCKET


def _buckets(input: Any, num_buckets: int, method: str, key: tuple[int, ...] = ()) -> Tensor:
    name, count = "to_hash_bucket", operator.index(num_buckets)
    if not 1 <= count <= dtypes.int64.max:
        raise rejection(ShapeError(f"`num_buckets` must be a positive int64, got {count}"), name)
    return apply(HASH_BUCKET, as_text(input, name), method=method, buckets=count, key=key)


@uses(Use.TEXT)
@op(result="input")
def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Put each string in one of so many buckets, by MurmurHash64A."""
    return _buckets(input, num_buckets, "plain")


@uses(Use.TEXT)
@op(result="input")
def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Put each string in one of so many buckets, by FarmHash's Fingerprint64."""
    return _buckets(input, num_buckets, "fast")


@uses(Use.TEXT)
@op(result="input")
def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Tensor:
    """Put each string in one of so many buckets, by SipHash-2-4 with a key of two integers."""
    if len(key) != 2:
        raise rejection(ShapeError(f"Key must have 2 elements, got {len(key)}"), "to_hash_bucket_strong")
    return _buckets(input, num_buckets, "strong", tuple(operator.index(word) % 2**64 for word in key))


def fingerprints(strings: Tensor) -> Tensor:
    """Return the uint64 fingerprint of each string."""
    return apply(FINGERPRINT, ix.insert_axes(strings, [rank_of(strings)]))


@op(method=0)
def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Tensor:
    """Return eight bytes of FarmHash's Fingerprint64 for each slice along the first axis."""
    x = convert(data)
    if not rank_of(x):
        raise rejection(ShapeError("`data` should have at least one dimension"), "fingerprint")
    is_known = ew.equal(as_text(method, "fingerprint"), convert("farmhash64"))
    rows = require(
        ix.reshape(x, (dims(x)[0], product(dims(x)[1:]))), is_known, "`method` must be 'farmhash64'"
    )
    return bitcast(apply(FINGERPRINT, rows), dtypes.uint8)


EXPORTS = {
    "fingerprint": "fingerprint",
    "to_hash_bucket": "strings.to_hash_bucket",
    "to_hash_bucket_fast": "strings.to_hash_bucket_fast",
    "to_hash_bucket_strong": "strings.to_hash_bucket_strong",
}
