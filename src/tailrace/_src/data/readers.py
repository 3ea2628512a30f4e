"""The datasets that read files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.api.array.shaping import reshape
from tailrace._src.core import dtypes
from tailrace._src.data import checks, files, tfrecords
from tailrace._src.data.chunks import Stream
from tailrace._src.data.dataset import Dataset
from tailrace._src.data.interleaving import EachFile, Interleave
from tailrace._src.data.stages import Stage
from tailrace._src.primitives.convert import convert
from tailrace._src.values.specs import TensorSpec

_TEXT = TensorSpec((), dtypes.string)


def contents(
    read: Callable[..., Stream], filenames: Any, compression: Any, parallel: Any, *more: Any
) -> Stage:
    """Return the stage that gives `read(name, compression, *more)` of each file."""
    if not isinstance(filenames, Dataset):
        filenames = Dataset.from_tensor_slices(reshape(checks.paths(filenames, "filenames"), [-1]))
    elif not _TEXT.is_compatible_with(filenames.element_spec):
        raise TypeError(f"`filenames` must give scalar strings, but gives {filenames.element_spec}.")
    settings = [convert("" if compression is None else compression, dtypes.string)]
    settings += [convert(n, dtypes.int64) for n in more]
    readers = EachFile(filenames._stage, read, settings)
    return Interleave(readers, 1 if parallel is None else checks.size(parallel), 1)


class TextLineDataset(Dataset):
    """The lines of files, without their ends. `num_parallel_reads` files take turns, a line each."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(contents(files.lines, filenames, compression_type, num_parallel_reads), _TEXT)


class TFRecordDataset(Dataset):
    """The records of TFRecord files. `num_parallel_reads` files take turns, a record each."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(contents(tfrecords.records, filenames, compression_type, num_parallel_reads), _TEXT)


class FixedLengthRecordDataset(Dataset):
    """The records of binary files, each of `record_bytes`."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        header, footer = (0 if n is None else checks.size(n) for n in (header_bytes, footer_bytes))
        checks.insist((header >= 0) & (footer >= 0), "A header or footer cannot have a negative size.")
        sizes = checks.positive(record_bytes, "`record_bytes`"), header, footer
        stage = contents(files.records, filenames, compression_type, num_parallel_reads, *sizes)
        super().__init__(stage, _TEXT)


EXPORTS = {
    "TFRecordDataset": "data.TFRecordDataset",
    "TextLineDataset": "data.TextLineDataset",
    "FixedLengthRecordDataset": "data.FixedLengthRecordDataset",
}
