"""`tf.data.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.data.dataset import AUTOTUNE as AUTOTUNE
    from tailrace._src.api.data.options import AutoShardPolicy as AutoShardPolicy
    from tailrace._src.api.data.dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.api.data.dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace._src.api.data.readers import assert_cardinality as assert_cardinality
    from tailrace._src.api.data.readers import cardinality as cardinality

__all__ = [
    "AUTOTUNE",
    "AutoShardPolicy",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "assert_cardinality",
    "cardinality",
]

_public.install(globals(), {
    "AUTOTUNE": "api.data.dataset:AUTOTUNE",
    "AutoShardPolicy": "api.data.options:AutoShardPolicy",
    "INFINITE_CARDINALITY": "api.data.dataset:INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY": "api.data.dataset:UNKNOWN_CARDINALITY",
    "assert_cardinality": "api.data.readers:assert_cardinality",
    "cardinality": "api.data.readers:cardinality",
})
