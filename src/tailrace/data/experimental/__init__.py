"""`tf.data.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.data import AUTOTUNE as AUTOTUNE
    from tailrace._src.api.data import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.api.data import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace._src.api.data import cardinality as cardinality

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "cardinality",
]

_public.install(globals(), {
    "AUTOTUNE": "api.data:AUTOTUNE",
    "INFINITE_CARDINALITY": "api.data:INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY": "api.data:UNKNOWN_CARDINALITY",
    "cardinality": "api.data:cardinality",
})
