"""`tf.experimental.extension_type`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.extension_types.classes import as_dict as as_dict

_public.install(globals(), {
    "as_dict": "api.extension_types.classes:as_dict",
})
