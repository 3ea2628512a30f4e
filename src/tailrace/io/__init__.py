"""`tf.io`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.strings_encodings import decode_raw as decode_raw

__all__ = [
    "decode_raw",
]

_public.install(globals(), {
    "decode_raw": "api.strings_encodings:decode_raw",
})
