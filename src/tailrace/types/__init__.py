"""`tf.types`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace.types import experimental as experimental

_public.install(globals(), {
    "experimental": "",
})
