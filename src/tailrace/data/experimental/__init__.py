"""`tf.data.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.data.dataset import AUTOTUNE as AUTOTUNE
    from tailrace._src.data.options import AutoShardPolicy as AutoShardPolicy
    from tailrace._src.data.csv_datasets import CsvDataset as CsvDataset
    from tailrace._src.data.dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.data.dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace._src.data.readers import assert_cardinality as assert_cardinality
    from tailrace._src.data.readers import cardinality as cardinality
    from tailrace._src.data.csv_datasets import make_csv_dataset as make_csv_dataset

_public.install(globals(), {
    "AUTOTUNE": "data.dataset:AUTOTUNE",
    "AutoShardPolicy": "data.options:AutoShardPolicy",
    "CsvDataset": "data.csv_datasets:CsvDataset",
    "INFINITE_CARDINALITY": "data.dataset:INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY": "data.dataset:UNKNOWN_CARDINALITY",
    "assert_cardinality": "data.readers:assert_cardinality",
    "cardinality": "data.readers:cardinality",
    "make_csv_dataset": "data.csv_datasets:make_csv_dataset",
})
