"""`tf.audio`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.signal.audio import decode_wav as decode_wav
    from tailrace._src.api.signal.audio import encode_wav as encode_wav

_public.install(globals(), {
    "decode_wav": "api.signal.audio:decode_wav",
    "encode_wav": "api.signal.audio:encode_wav",
})
