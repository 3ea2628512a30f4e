"""`tf.data.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.data.dataset import AUTOTUNE as AUTOTUNE
    from tailrace._src.data.options import AutoShardPolicy as AutoShardPolicy
    from tailrace._src.data.experimental import Counter as Counter
    from tailrace._src.data.csv_datasets import CsvDataset as CsvDataset
    from tailrace._src.data.options import ExternalStatePolicy as ExternalStatePolicy
    from tailrace._src.data.dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.data.options import OptimizationOptions as OptimizationOptions
    from tailrace._src.data.optional import Optional as Optional
    from tailrace._src.formats.record_files import DatasetWriter as _TFRecordWriter; TFRecordWriter = _TFRecordWriter
    from tailrace._src.data.options import ThreadingOptions as ThreadingOptions
    from tailrace._src.data.dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace._src.data.experimental import assert_cardinality as assert_cardinality
    from tailrace._src.data.experimental import bucket_by_sequence_length as bucket_by_sequence_length
    from tailrace._src.data.experimental import cardinality as cardinality
    from tailrace._src.data.experimental import choose_from_datasets as choose_from_datasets
    from tailrace._src.data.experimental import dense_to_ragged_batch as dense_to_ragged_batch
    from tailrace._src.data.options import enable_debug_mode as enable_debug_mode
    from tailrace._src.data.experimental import from_list as from_list
    from tailrace._src.data.experimental import get_single_element as get_single_element
    from tailrace._src.data.experimental import group_by_window as group_by_window
    from tailrace._src.data.experimental import ignore_errors as ignore_errors
    from tailrace._src.data.experimental import load as load
    from tailrace._src.data.feeds import make_batched_features_dataset as make_batched_features_dataset
    from tailrace._src.data.csv_datasets import make_csv_dataset as make_csv_dataset
    from tailrace._src.data.experimental import map_and_batch as map_and_batch
    from tailrace._src.data.experimental import parallel_interleave as parallel_interleave
    from tailrace._src.data.experimental import parse_example_dataset as parse_example_dataset
    from tailrace._src.data.experimental import prefetch_to_device as prefetch_to_device
    from tailrace._src.data.experimental import rejection_resample as rejection_resample
    from tailrace._src.data.experimental import sample_from_datasets as sample_from_datasets
    from tailrace._src.data.experimental import save as save
    from tailrace._src.data.experimental import scan as scan
    from tailrace._src.data.experimental import shuffle_and_repeat as shuffle_and_repeat
    from tailrace._src.data.experimental import take_while as take_while
    from tailrace._src.data.experimental import unbatch as unbatch
    from tailrace._src.data.experimental import unique as unique

_public.install(globals(), {
    "AUTOTUNE": "data.dataset:AUTOTUNE",
    "AutoShardPolicy": "data.options:AutoShardPolicy",
    "Counter": "data.experimental:Counter",
    "CsvDataset": "data.csv_datasets:CsvDataset",
    "ExternalStatePolicy": "data.options:ExternalStatePolicy",
    "INFINITE_CARDINALITY": "data.dataset:INFINITE_CARDINALITY",
    "OptimizationOptions": "data.options:OptimizationOptions",
    "Optional": "data.optional:Optional",
    "TFRecordWriter": "formats.record_files:DatasetWriter",
    "ThreadingOptions": "data.options:ThreadingOptions",
    "UNKNOWN_CARDINALITY": "data.dataset:UNKNOWN_CARDINALITY",
    "assert_cardinality": "data.experimental:assert_cardinality",
    "bucket_by_sequence_length": "data.experimental:bucket_by_sequence_length",
    "cardinality": "data.experimental:cardinality",
    "choose_from_datasets": "data.experimental:choose_from_datasets",
    "dense_to_ragged_batch": "data.experimental:dense_to_ragged_batch",
    "enable_debug_mode": "data.options:enable_debug_mode",
    "from_list": "data.experimental:from_list",
    "get_single_element": "data.experimental:get_single_element",
    "group_by_window": "data.experimental:group_by_window",
    "ignore_errors": "data.experimental:ignore_errors",
    "load": "data.experimental:load",
    "make_batched_features_dataset": "data.feeds:make_batched_features_dataset",
    "make_csv_dataset": "data.csv_datasets:make_csv_dataset",
    "map_and_batch": "data.experimental:map_and_batch",
    "parallel_interleave": "data.experimental:parallel_interleave",
    "parse_example_dataset": "data.experimental:parse_example_dataset",
    "prefetch_to_device": "data.experimental:prefetch_to_device",
    "rejection_resample": "data.experimental:rejection_resample",
    "sample_from_datasets": "data.experimental:sample_from_datasets",
    "save": "data.experimental:save",
    "scan": "data.experimental:scan",
    "shuffle_and_repeat": "data.experimental:shuffle_and_repeat",
    "take_while": "data.experimental:take_while",
    "unbatch": "data.experimental:unbatch",
    "unique": "data.experimental:unique",
})
