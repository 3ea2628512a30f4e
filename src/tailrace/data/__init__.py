"""`tf.data`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.data.dataset import AUTOTUNE as AUTOTUNE
    from tailrace._src.data.dataset import Dataset as Dataset
    from tailrace._src.data.elements import DatasetSpec as DatasetSpec
    from tailrace._src.data.readers import FixedLengthRecordDataset as FixedLengthRecordDataset
    from tailrace._src.data.dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
    from tailrace._src.data.iterators import DatasetIterator as _Iterator; Iterator = _Iterator
    from tailrace._src.data.iterator_spec import IteratorSpec as IteratorSpec
    from tailrace._src.data.iterators import NumpyIterator as NumpyIterator
    from tailrace._src.data.options import Options as Options
    from tailrace._src.data.readers import TFRecordDataset as TFRecordDataset
    from tailrace._src.data.readers import TextLineDataset as TextLineDataset
    from tailrace._src.data.options import ThreadingOptions as ThreadingOptions
    from tailrace._src.data.dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
    from tailrace.data import experimental as experimental

_public.install(globals(), {
    "AUTOTUNE": "data.dataset:AUTOTUNE",
    "Dataset": "data.dataset:Dataset",
    "DatasetSpec": "data.elements:DatasetSpec",
    "FixedLengthRecordDataset": "data.readers:FixedLengthRecordDataset",
    "INFINITE_CARDINALITY": "data.dataset:INFINITE_CARDINALITY",
    "Iterator": "data.iterators:DatasetIterator",
    "IteratorSpec": "data.iterator_spec:IteratorSpec",
    "NumpyIterator": "data.iterators:NumpyIterator",
    "Options": "data.options:Options",
    "TFRecordDataset": "data.readers:TFRecordDataset",
    "TextLineDataset": "data.readers:TextLineDataset",
    "ThreadingOptions": "data.options:ThreadingOptions",
    "UNKNOWN_CARDINALITY": "data.dataset:UNKNOWN_CARDINALITY",
    "experimental": "",
})
