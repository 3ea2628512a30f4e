"""`tf.distribute.cluster_resolver`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.distribute.resolvers import TPUClusterResolver as TPUClusterResolver

_public.install(globals(), {
    "TPUClusterResolver": "distribute.resolvers:TPUClusterResolver",
})
