"""`tf.lookup.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.lookup.tables import MutableHashTable as MutableHashTable

_public.install(globals(), {
    "MutableHashTable": "api.lookup.tables:MutableHashTable",
})
