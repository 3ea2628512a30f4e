"""`tf.data`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.data import AUTOTUNE as AUTOTUNE
    from tailrace._src.api.data import Dataset as Dataset
    from tailrace._src.api.data import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.api.data import DatasetIterator as Iterator
    from tailrace._src.api.data import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace.data import experimental as experimental

__all__ = [
    "AUTOTUNE",
    "Dataset",
    "INFINITE_CARDINALITY",
    "Iterator",
    "UNKNOWN_CARDINALITY",
    "experimental",
]

_public.install(globals(), {
    "AUTOTUNE": "api.data:AUTOTUNE",
    "Dataset": "api.data:Dataset",
    "INFINITE_CARDINALITY": "api.data:INFINITE_CARDINALITY",
    "Iterator": "api.data:DatasetIterator",
    "UNKNOWN_CARDINALITY": "api.data:UNKNOWN_CARDINALITY",
    "experimental": "",
})
