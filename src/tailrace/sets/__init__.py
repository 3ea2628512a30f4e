"""`tf.sets`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.sparse.sets import difference as difference
    from tailrace._src.api.sparse.sets import intersection as intersection
    from tailrace._src.api.sparse.sets import size as size
    from tailrace._src.api.sparse.sets import union as union

_public.install(globals(), {
    "difference": "api.sparse.sets:difference",
    "intersection": "api.sparse.sets:intersection",
    "size": "api.sparse.sets:size",
    "union": "api.sparse.sets:union",
})
