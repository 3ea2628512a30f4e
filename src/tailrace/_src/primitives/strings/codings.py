"""Base64, and inflating compressed strings."""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Callable
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.strings.kernels import objects

# A few kilobytes can stand for any number of bytes.
MOST_INFLATED_BYTES = 2**30
_WEB_SAFE = re.compile(rb"[\w-]*")


def _on_each(name: str, function: Callable[..., bytes]) -> Primitive:
    def evaluate(x: Array, **attrs: Any) -> Array:
        return objects([function(text, **attrs) for text in x.ravel().tolist()], x.shape)

    return Primitive(
        name,
        lambda x, **_: x,
        evaluate,
        gradient=(),
        batch=leading_axes,
        kind=Kind.LIBRARY,
        checks_values=True,
    )


def _encoded(text: bytes, pad: bool) -> bytes:
    encoded = base64.urlsafe_b64encode(text)
    return encoded if pad else encoded.rstrip(b"=")


def _decoded(text: bytes) -> bytes:
    body = text.removesuffix(b"=").removesuffix(b"=") if len(text) % 4 == 0 else text
    if not _WEB_SAFE.fullmatch(body):
        raise errors.invalid("Invalid character found in base64. The web-safe kind has - and _, not + and /.")
    if len(body) % 4 == 1:
        raise errors.invalid("Base64 string length cannot be 1 modulo 4.")
    return base64.urlsafe_b64decode(body + b"=" * (-len(body) % 4))


def _inflated(text: bytes, window_bits: int) -> bytes:
    if not text:
        return text
    inflater = zlib.decompressobj(window_bits)
    try:
        data = inflater.decompress(text, MOST_INFLATED_BYTES + 1)
    except zlib.error as error:
        raise errors.DataLossError(None, None, f"decode_compressed: {error}") from None
    if len(data) > MOST_INFLATED_BYTES:
        raise errors.exhausted(f"decode_compressed: a string inflates to over {MOST_INFLATED_BYTES:,} bytes")
    if not inflater.eof or inflater.unused_data:
        raise errors.DataLossError(None, None, "decode_compressed: the data is cut short, or more follows it")
    return data


ENCODE_BASE64 = _on_each("encode_base64", _encoded)
DECODE_BASE64 = _on_each("decode_base64", _decoded)
INFLATE = _on_each("inflate", _inflated)
