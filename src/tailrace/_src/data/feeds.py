"""`make_batched_features_dataset`, and the steps from files to batches that `make_csv_dataset` shares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tailrace._src.api.examples.parsing import parse_example
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.data import checks, files
from tailrace._src.data.dataset import AUTOTUNE, Dataset
from tailrace._src.data.readers import TFRecordDataset


def paths_of(file_pattern: Any) -> Array:
    """Return the names of the files that match now."""
    if (patterns := static_value(checks.paths(file_pattern, "file_pattern"))) is None:
        raise TypeError("`file_pattern` must be known while tracing, not computed by the graph.")
    return files.matching(patterns)[0]


class Passes(NamedTuple):
    """How often files are read, or None for no end, and in what order."""

    epochs: Any
    shuffles: bool
    buffer_size: Any
    seed: Any
    prefetched: Any

    def names(self, paths: Array) -> Dataset:
        """Return the names of files in the order of reading."""
        names = Dataset.from_tensor_slices(paths)
        return names.shuffle(len(paths), self.seed) if self.shuffles and len(paths) > 1 else names

    def batches(
        self, rows: Dataset, size: Any, arrange: Callable[..., Any], drops_remainder: bool = False
    ) -> Dataset:
        """Return the batches of all passes, as a function arranges them."""
        rows = rows.shuffle(self.buffer_size, self.seed) if self.shuffles else rows
        rows = rows if self.epochs == 1 else rows.repeat(self.epochs)
        batches = rows.batch(size, drop_remainder=drops_remainder or self.epochs is None)
        return batches.map(arrange).prefetch(AUTOTUNE if self.prefetched is None else self.prefetched)


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: Any,
    features: Mapping[str, Any],
    reader: Any = None,
    label_key: str | None = None,
    reader_args: Any = None,
    num_epochs: Any = None,
    shuffle: bool = True,
    shuffle_buffer_size: Any = 10000,
    shuffle_seed: Any = None,
    prefetch_buffer_size: Any = None,
    reader_num_threads: Any = None,
    parser_num_threads: Any = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Read files of `Example`s as batches of features, paired with the one of `label_key` if there is one."""
    if label_key and label_key not in features:
        raise ValueError(f"`label_key` is {label_key!r}, but the features are {list(features)}.")

    def parsed(records: Tensor) -> Any:
        values = parse_example(records, features)
        return (values, values.pop(label_key)) if label_key else values

    passes = Passes(num_epochs, shuffle, shuffle_buffer_size, shuffle_seed, prefetch_buffer_size)
    records = passes.names(paths_of(file_pattern)).interleave(
        lambda name: (reader or TFRecordDataset)(name, *reader_args or ()), reader_num_threads or 1
    )
    return passes.batches(records, batch_size, parsed, drop_final_batch)


EXPORTS = {"make_batched_features_dataset": "data.experimental.make_batched_features_dataset"}
