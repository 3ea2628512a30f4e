"""`tf.experimental.dlpack`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.array.dlpack import from_dlpack as from_dlpack
    from tailrace._src.api.array.dlpack import to_dlpack as to_dlpack

_public.install(globals(), {
    "from_dlpack": "api.array.dlpack:from_dlpack",
    "to_dlpack": "api.array.dlpack:to_dlpack",
})
