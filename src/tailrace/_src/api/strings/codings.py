"""The functions of `tf.io` that turn each string into another."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.strings.text import as_text
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.compression import WINDOW_BITS, compression_name
from tailrace._src.core.dispatch import apply
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.strings.codings import DECODE_BASE64, ENCODE_BASE64, INFLATE


@uses(Use.TEXT)
def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    """Encode each string as web-safe base64, which has `-` and `_`."""
    return apply(ENCODE_BASE64, as_text(input, "encode_base64"), pad=bool(pad))


@uses(Use.TEXT)
def decode_base64(input: Any, name: str | None = None) -> Tensor:
    """Decode each string from web-safe base64, with or without padding."""
    return apply(DECODE_BASE64, as_text(input, "decode_base64"))


@uses(Use.TEXT)
def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Tensor:
    """Inflate each string from "GZIP" or "ZLIB", to at most 1 GiB."""
    text, kind = as_text(bytes, "decode_compressed"), compression_name(compression_type)
    return apply(INFLATE, text, window_bits=WINDOW_BITS[kind]) if kind else text


EXPORTS = {
    "decode_base64": "io.decode_base64",
    "decode_compressed": "io.decode_compressed",
    "encode_base64": "io.encode_base64",
}
