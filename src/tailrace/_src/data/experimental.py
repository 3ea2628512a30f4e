"""The functions of `tf.data.experimental`. Most are older spellings of the methods of `Dataset`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tailrace._src.api.examples.parsing import parse_example
from tailrace._src.core import dtypes, types
from tailrace._src.core.tensor import Tensor
from tailrace._src.data import checks, elements
from tailrace._src.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, Dataset
from tailrace._src.data.indexed import Slices
from tailrace._src.data.stages import ENDLESS
from tailrace._src.data.streams import Counted, Given
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import choose
from tailrace._src.values.specs import TensorSpec

# What `Dataset.apply` takes.
Transformation: TypeAlias = Callable[[Dataset], Dataset]


def cardinality(dataset: Dataset) -> Tensor:
    """Return the number of elements of a dataset, or `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
    return dataset.cardinality()


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    """Return a function for `Dataset.apply` that gives a dataset a length, which each pass checks."""
    length = checks.size(expected_cardinality)
    length = choose(length == INFINITE_CARDINALITY, ENDLESS, length)
    return lambda dataset: dataset._then(Counted(dataset._stage, length))


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    """The same as `Dataset.counter`."""
    return Dataset.counter(start, step, dtype)


def choose_from_datasets(datasets: Any, choice_dataset: Any, stop_on_empty_dataset: bool = False) -> Dataset:
    """`Dataset.choose_from_datasets`, which by default goes on when one dataset has ended."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(
    datasets: Any, weights: Any = None, seed: Any = None, stop_on_empty_dataset: bool = False
) -> Dataset:
    """The same as `Dataset.sample_from_datasets`."""
    return Dataset.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def get_single_element(dataset: Dataset) -> Any:
    """The same as `Dataset.get_single_element`."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"`dataset` must be a `tf.data.Dataset`, not {dataset!r:.80}.")
    return dataset.get_single_element()


def bucket_by_sequence_length(
    element_length_func: Any,
    bucket_boundaries: Any,
    bucket_batch_sizes: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> Transformation:
    """`Dataset.bucket_by_sequence_length`, for `Dataset.apply`."""
    padding = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
    return lambda dataset: dataset.bucket_by_sequence_length(
        element_length_func, bucket_boundaries, bucket_batch_sizes, *padding, drop_remainder
    )


def group_by_window(
    key_func: Any, reduce_func: Any, window_size: Any = None, window_size_func: Any = None
) -> Transformation:
    """`Dataset.group_by_window`, for `Dataset.apply`."""
    return lambda dataset: dataset.group_by_window(key_func, reduce_func, window_size, window_size_func)


def ignore_errors(log_warning: bool = False) -> Transformation:
    """`Dataset.ignore_errors`, for `Dataset.apply`."""
    return lambda dataset: dataset.ignore_errors(log_warning)


def unbatch() -> Transformation:
    """`Dataset.unbatch`, for `Dataset.apply`."""
    return lambda dataset: dataset.unbatch()


def unique() -> Transformation:
    """`Dataset.unique`, for `Dataset.apply`."""
    return lambda dataset: dataset.unique()


def scan(initial_state: Any, scan_func: Any) -> Transformation:
    """`Dataset.scan`, for `Dataset.apply`."""
    return lambda dataset: dataset.scan(initial_state, scan_func)


def take_while(predicate: Any) -> Transformation:
    """`Dataset.take_while`, for `Dataset.apply`."""
    return lambda dataset: dataset.take_while(predicate)


def rejection_resample(
    class_func: Any, target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    """`Dataset.rejection_resample`, for `Dataset.apply`."""
    return lambda dataset: dataset.rejection_resample(class_func, target_dist, initial_dist, seed)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    """`Dataset.shuffle` and then `repeat`, for `Dataset.apply`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: bool = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    """`Dataset.map` and then `batch`, for `Dataset.apply`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give either `num_parallel_batches` or `num_parallel_calls`, not both.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


def parallel_interleave(
    map_func: Any,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: bool = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    """`Dataset.interleave` that reads ahead, for `Dataset.apply`."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, AUTOTUNE)


def save(
    dataset: Dataset,
    path: Any,
    compression: str | None = None,
    shard_func: Any = None,
    checkpoint_args: Any = None,
) -> None:
    """The same as `Dataset.save`."""
    dataset.save(path, compression, shard_func, checkpoint_args)


def load(
    path: Any, element_spec: Any = None, compression: str | None = None, reader_func: Any = None
) -> Dataset:
    """The same as `Dataset.load`."""
    return Dataset.load(path, element_spec, compression, reader_func)


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """`Dataset.prefetch`, for `Dataset.apply`. An element moves to a device when a function there uses it."""
    return lambda dataset: dataset.prefetch(buffer_size)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Transformation:
    """Return a function for `Dataset.apply` that parses each batch of records with `tf.io.parse_example`."""
    if features is None:
        raise ValueError("Argument `features` is required, but not specified.")

    def parsed(dataset: Dataset) -> Dataset:
        if not TensorSpec([None], dtypes.string).is_compatible_with(dataset.element_spec):
            raise TypeError(f"The dataset must give vectors of strings, but gives {dataset.element_spec}.")
        return dataset.map(lambda records: parse_example(records, features), num_parallel_calls)

    return parsed


def _from_elements(given: Sequence[Any]) -> Dataset:
    converted = list(map(elements.as_element, given))
    spec = functools.reduce(elements.common_spec, map(elements.spec_of, converted))
    if spec is None:
        raise TypeError("All the elements of `from_list` must have one structure and the same dtypes.")
    rows, layout = list(map(elements.flat, converted)), elements.types_of(spec)
    if all(types.is_static(type_.shape) for type_ in layout):
        return Dataset(Slices([ix.stack(column) for column in zip(*rows)]), spec)
    return Dataset(Given([x for row in rows for x in row], len(layout)), spec)


def from_list(elements: Any, name: str | None = None) -> Dataset:
    """Make a dataset of the items of a list, whose shapes may differ."""
    if not isinstance(elements, list) or not elements:
        raise ValueError(f"`elements` must be a list that is not empty, but is {elements!r:.80}.")
    return _from_elements(elements)


def dense_to_ragged_batch(
    batch_size: Any, drop_remainder: bool = False, row_splits_dtype: Any = dtypes.int64
) -> Transformation:
    """Return `Dataset.ragged_batch` as a function for `Dataset.apply`."""
    return lambda dataset: dataset.ragged_batch(batch_size, drop_remainder, row_splits_dtype)


EXPORTS = {
    "Counter": "data.experimental.Counter",
    "assert_cardinality": "data.experimental.assert_cardinality",
    "bucket_by_sequence_length": "data.experimental.bucket_by_sequence_length",
    "cardinality": "data.experimental.cardinality",
    "choose_from_datasets": "data.experimental.choose_from_datasets",
    "dense_to_ragged_batch": "data.experimental.dense_to_ragged_batch",
    "from_list": "data.experimental.from_list",
    "get_single_element": "data.experimental.get_single_element",
    "group_by_window": "data.experimental.group_by_window",
    "ignore_errors": "data.experimental.ignore_errors",
    "load": "data.experimental.load",
    "map_and_batch": "data.experimental.map_and_batch",
    "parallel_interleave": "data.experimental.parallel_interleave",
    "parse_example_dataset": "data.experimental.parse_example_dataset",
    "prefetch_to_device": "data.experimental.prefetch_to_device",
    "rejection_resample": "data.experimental.rejection_resample",
    "sample_from_datasets": "data.experimental.sample_from_datasets",
    "save": "data.experimental.save",
    "scan": "data.experimental.scan",
    "shuffle_and_repeat": "data.experimental.shuffle_and_repeat",
    "take_while": "data.experimental.take_while",
    "unbatch": "data.experimental.unbatch",
    "unique": "data.experimental.unique",
}
