"""`tf.data.Dataset`: its methods check their arguments, work out the spec, and add a stage."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.api.control.rows import RowsOf, shared_length
from tailrace._src.autograph.conversion import converted
from tailrace._src.autograph.runtime.iteration import Steps
from tailrace._src.core import dtypes, hooks, types
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor, static_dims
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import TensorType
from tailrace._src.data import (
    caching,
    checks,
    composites,
    elements,
    files,
    folds,
    indexed,
    iterators,
    streams,
)
from tailrace._src.data import options as settings
from tailrace._src.data.elements import DatasetSpec, as_element, map_specs, scalar_result, traced
from tailrace._src.data.functions import Map
from tailrace._src.data.interleaving import Interleave
from tailrace._src.data.options import Options
from tailrace._src.data.parsing import mapped
from tailrace._src.data.parts import made
from tailrace._src.data.resampling import resampled
from tailrace._src.data.seeds import Random, Seed
from tailrace._src.data.shuffling import Shuffle
from tailrace._src.data.stages import ENDLESS, Opaque, Stage
from tailrace._src.data.threads import Prefetch
from tailrace._src.data.windows import Window
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import SIZE, Size, as_size, choose, dim, is_known, larger, smaller
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2


def _missing(name: str) -> NoReturn:
    raise AttributeError(
        f"tailrace does not have tf.data.Dataset.{name}; docs/compatibility.md lists what it has."
    )


def _reported(count: Size | None) -> Size:
    return UNKNOWN_CARDINALITY if count is None else choose(count >= ENDLESS, INFINITE_CARDINALITY, count)


class _DatasetClass(type):
    def __getattr__(cls, name: str) -> NoReturn:
        _missing(name)


class Dataset(elements.Elements, Composite, metaclass=_DatasetClass):
    """A sequence of elements that have one structure. Start from one of the static methods."""

    def __init__(self, stage: Stage, element_spec: Any, options: Options | None = None) -> None:
        self._stage, self._spec, self._options = stage, element_spec, options

    def _then(self, stage: Stage, *spec: Any) -> Dataset:
        """Return the dataset of a later stage, whose spec is the same unless one is given."""
        return Dataset(stage, spec[0] if spec else self._spec, self._options)

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a `TensorSpec` for each tensor."""
        return self._spec

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """Make a dataset of the rows of a tensor, or of a tuple or dict of tensors."""
        if isinstance(tensors, list) and tensors and isinstance(tensors[0], Dataset):
            stages, spec = checks.datasets(tensors, "from_tensor_slices")
            return Dataset(indexed.Slices([ix.stack([x.handle() for x in stages])]), DatasetSpec(spec))
        structure = as_element(tensors)
        whole = elements.spec_of(structure)
        if not composites.are_stackable(whole, "from_tensor_slices"):
            rows = RowsOf(structure)
            sliced = Dataset.range(rows.count).map(lambda i: rows[as_size(i)])
            return Dataset(sliced._stage, map_specs(lambda s: s._unbatch(), whole))
        flat = elements.flat(structure)
        if not is_known(count := shared_length(flat)) or None in [static_dims(x)[0] for x in flat]:
            for x in flat:
                checks.insist(dim(x, 0) == count, "All tensors of a dataset must have as many rows.")
        return Dataset(indexed.Slices(flat), map_specs(lambda s: s._unbatch(), whole))

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """Make a dataset of one element."""
        structure = as_element(tensors)
        rows = [ix.insert_axes(x, [0]) for x in elements.flat(structure)]
        if not rows:
            raise ValueError(f"An element needs at least one tensor, but is {tensors!r}.")
        return Dataset(indexed.Slices(rows), elements.spec_of(structure))

    @staticmethod
    def from_generator(
        generator: Any,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Make a dataset of what `generator(*args)` yields. It is called anew for each pass."""
        if not callable(generator):
            raise TypeError(f"`generator` must be callable, but is {generator!r:.80}.")
        spec = checks.signature(output_types, output_shapes, output_signature)
        produce = functools.partial(files.generated, generator, elements.conformer(spec))
        return Dataset(streams.Produced(produce, [] if args is None else [convert(x) for x in args]), spec)

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Make a dataset of the integers that Python's `range` gives for these arguments."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`Dataset.range` takes 1 to 3 integers, but got {len(args)}.")
        bounds = [as_size(n) for n in args]
        start, stop = (0, bounds[0]) if len(bounds) == 1 else bounds[:2]
        step = bounds[2] if len(bounds) == 3 else 1
        checks.insist(step != 0, "step must be a non-zero integer.")
        length = smaller(larger(-((start - stop) // step), 0), ENDLESS)
        dtype = dtypes.as_dtype(output_type)
        return Dataset(indexed.Range(start, step, length, dtype), TensorSpec((), dtype))

    @staticmethod
    def counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Make a dataset that counts without end."""
        dtype = dtypes.as_dtype(dtype)
        return Dataset(indexed.Range(as_size(start), as_size(step), ENDLESS, dtype), TensorSpec((), dtype))

    @staticmethod
    def random(
        seed: Any = None, rerandomize_each_iteration: bool | None = None, name: str | None = None
    ) -> Dataset:
        """Make an endless dataset of random int64 below 2**32."""
        return Dataset(Random(Seed.of(seed, bool(rerandomize_each_iteration))), TensorSpec((), dtypes.int64))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
    ) -> Dataset:
        """Make a dataset of the names that match glob patterns. They are shuffled unless `shuffle=False`."""
        patterns = checks.paths(file_pattern, "file_pattern")
        (found,) = callback(files.matching, [patterns], [TensorType(dtypes.string, (None,))])
        names = Dataset.from_tensor_slices(found)
        return names.shuffle(ENDLESS, seed) if shuffle is None or shuffle else names

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Combine a structure of datasets into one whose elements have that structure."""
        if bool(args) == (datasets is not None):
            raise TypeError("Give `Dataset.zip` its datasets either by position or as `datasets`.")
        structure = args[0] if len(args) == 1 else args or datasets
        parts = structures.flatten(structure)
        if isinstance(structure, list) or not parts or not all(isinstance(x, Dataset) for x in parts):
            raise TypeError(f"`Dataset.zip` takes datasets in tuples or dicts, but got {structure!r:.200}.")
        return parts[0]._then(indexed.Zip([x._stage for x in parts]), map_specs(lambda x: x._spec, structure))  # type: ignore[no-any-return]

    @staticmethod
    def sample_from_datasets(
        datasets: Any,
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Take each element from a dataset that is drawn by `weights`: a vector, or a dataset of vectors."""
        stages, spec = checks.datasets(datasets, "sample_from_datasets")
        if not isinstance(weights, Dataset):
            vector = convert([1.0] * len(stages) if weights is None else weights, None, dtypes.float32)
            if not types.compatible(vector._type.shape, (len(stages),)):
                raise ValueError(
                    f"`weights` must have one entry for each dataset, but has shape {vector.shape}."
                )
            if (known := static_value(vector)) is not None and (known >= 0).all() and (known > 0).sum() == 1:
                return Dataset(stages[known.argmax()], spec)
            weights = Dataset.from_tensors(vector).repeat()
        drawing = Seed.of(seed, bool(rerandomize_each_iteration) or seed is None)
        return Dataset(streams.Sample(stages, weights._stage, drawing, bool(stop_on_empty_dataset)), spec)

    @staticmethod
    def choose_from_datasets(
        datasets: Any, choice_dataset: Any, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """Take each element from the dataset whose number `choice_dataset` gives."""
        stages, spec = checks.datasets(datasets, "choose_from_datasets")
        if not DatasetSpec(TensorSpec((), dtypes.int64)).is_compatible_with(choice_dataset):
            raise TypeError(
                f"`choice_dataset` must be a dataset of int64 scalars, not {choice_dataset!r:.100}."
            )
        return Dataset(streams.Choose(stages, choice_dataset._stage, bool(stop_on_empty_dataset)), spec)

    def concatenate(self, dataset: Any, name: str | None = None) -> Dataset:
        """Put the elements of another dataset after these."""
        (head, tail), spec = checks.datasets([self, dataset], "concatenate")
        are_alike = all(t.shape is not None for t in elements.types_of(spec))
        return self._then(indexed.Concatenate(head, tail, are_alike), spec)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stack consecutive elements. The last batch may be short, unless it is dropped."""
        size, drops = checks.positive(batch_size, "Batch size"), checks.flag(drop_remainder, "drop_remainder")
        if not composites.are_stackable(self._spec, "batch"):
            rows = size if drops and is_known(size) else None
            return self._batched(composites.batched(self._stage, self._spec, size, drops, rows), rows)
        if drops and is_known(size):
            return self._batched(indexed.FixedBatch(self._stage, size), size)
        kind = indexed.FullBatch if drops else indexed.Batch
        return self._batched(kind(self._stage, size), None)

    def _batched(self, stage: Stage, rows: int | None) -> Dataset:
        """Return the dataset of a stage that stacks these elements."""
        return self._then(stage, map_specs(lambda s: s._batch(rows), self._spec))

    def ragged_batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        row_splits_dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, but tensors whose shapes are not fully known become ragged tensors."""
        from tailrace._src.data.ragged_batches import as_rows

        return as_rows(self, row_splits_dtype).batch(batch_size, drop_remainder)  # type: ignore[no-any-return]

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Stack consecutive elements after padding each axis to a given size, or else to the longest."""
        size, drops = checks.positive(batch_size, "Batch size"), checks.flag(drop_remainder, "drop_remainder")
        sizes, fills, shapes = checks.padding(self._spec, padded_shapes, padding_values)
        outer = size if drops and is_known(size) else None
        inner = iter(shapes)
        spec = map_specs(lambda s: TensorSpec([outer, *next(inner)], s.dtype), self._spec)
        return self._then(streams.PaddedBatch(self._stage, size, drops, sizes, fills), spec)

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: str | None = None) -> Dataset:
        """Batch dense elements of different shapes as sparse tensors. A size of -1 is the batch's largest."""
        if not isinstance(self._spec, TensorSpec):
            raise TypeError(f"`sparse_batch` needs elements that are single tensors, not {self._spec}.")
        return self.map(composites.as_sparse_row(row_shape), name=name).batch(batch_size)

    def unbatch(self, name: str | None = None) -> Dataset:
        """Split each element into its rows."""
        if not composites.are_stackable(self._spec, "unbatch"):
            return self.flat_map(composites.of_whole(Dataset.from_tensor_slices, self._spec))
        shapes = [s.shape for s in elements.flat_specs(self._spec, "unbatch")]
        if any(shape.rank == 0 for shape in shapes):
            raise ValueError("Cannot unbatch an input with scalar components.")
        rows = {shape[0] for shape in shapes if shape.rank} - {None}
        if len(rows) > 1:
            raise ValueError(f"Cannot unbatch components with different numbers of rows: {sorted(rows)}.")
        spec = map_specs(lambda s: s._unbatch(), self._spec)
        return self._then(streams.Unbatch(self._stage, rows.pop() if rows else None), spec)

    def rebatch(self, batch_size: Any, drop_remainder: bool = False, name: str | None = None) -> Dataset:
        """Regroup the rows of the elements into batches of another size, or of several sizes in turn."""
        if not (sizes := convert(batch_size, None, dtypes.int64)).shape.rank:
            return self.unbatch().batch(batch_size, drop_remainder)
        known = checks.common_batch_size(sizes)
        if not composites.are_stackable(self._spec, "rebatch"):
            raise TypeError(f"`rebatch` takes only one size for elements of {self._spec}.")
        rows = self.unbatch()
        drops = checks.flag(drop_remainder, "drop_remainder")
        return rows._batched(streams.Rebatch(rows._stage, sizes, drops), known if drops else None)

    def window(
        self,
        size: Any,
        shift: Any = None,
        stride: Any = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Make sliding windows. Each has the structure of an element, with a dataset for each tensor."""
        size, stride = checks.positive(size, "Window size"), checks.positive(stride, "Window stride")
        shift = size if shift is None else checks.positive(shift, "Window shift")
        drops = checks.flag(drop_remainder, "drop_remainder")
        stage = Window(self._stage, size, shift, stride, drops)
        if not any(leaf._as_composite() for leaf in elements.leaves(self._spec)):
            return self._then(stage, map_specs(DatasetSpec, self._spec))

        def regrouped(*windows: Dataset) -> Any:
            """Join the windows of each composite tensor's components."""
            rest = iter(windows)

            def window_of(leaf: Any) -> Dataset:
                parts = Dataset.zip(tuple(next(rest) for _ in elements.types_of(leaf)))
                return parts._then(parts._stage, leaf)

            return map_specs(window_of, self._spec)

        components = elements.flat_specs(self._spec, "window")
        return self._then(stage, tuple(map(DatasetSpec, components))).map(regrouped)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool = True,
        name: str | None = None,
    ) -> Dataset:
        """Draw each element at random from a buffer of the next `buffer_size`."""
        size = checks.size(buffer_size)
        checks.insist((size > 0) | (size == UNKNOWN_CARDINALITY), "buffer_size must be greater than zero.")
        renews = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return self._then(Shuffle(self._stage, choose(size > 0, size, ENDLESS), Seed.of(seed, renews)))

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """Compute up to `buffer_size` elements ahead, on another thread."""
        depth = AUTOTUNE if buffer_size is None else checks.size(buffer_size)
        checks.insist(depth >= AUTOTUNE, "buffer_size must be >= 0 or `tf.data.AUTOTUNE`.")
        return self if settings.is_debugging else self._then(Prefetch(self._stage, depth))

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Keep the elements of the first whole pass, in memory or in a file that starts with `filename`."""
        if isinstance(filename, (str, bytes)) and not filename:
            layout = tuple(elements.types_of(self._spec))
            return self._then(caching.Cache(self._stage, made(caching.CacheContents), layout))
        layout = tuple(spec._type for spec in elements.flat_specs(self._spec, "cache"))
        return self._then(caching.FileCache(self._stage, checks.paths(filename, "filename"), layout))

    def snapshot(
        self,
        path: Any,
        compression: str | None = "AUTO",
        reader_func: Any = None,
        shard_func: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Keep the elements of the first whole pass in a folder, until the program ends."""
        if reader_func is not None or shard_func is not None or context.builder is not None:
            raise NotImplementedError(
                "`snapshot` takes no functions, and is not made in one. Use `save` and `load`, or `cache`."
            )
        return self.cache(caching.passing_prefix(path))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """Keep the first `count` elements, or all for -1."""
        return self._then(indexed.Take(self._stage, checks.size(count)))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """Leave out the first `count` elements, or all for -1."""
        return self._then(indexed.Skip(self._stage, checks.size(count)))

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        """Keep the elements whose position leaves `index` when divided by `num_shards`."""
        step, offset = checks.positive(num_shards, "Number of shards"), checks.size(index)
        checks.insist((offset >= 0) & (offset < step), "Index must be between 0 and `num_shards` - 1.")
        return self._then(indexed.Shard(self._stage, step, offset))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """Go through the elements `count` times, or without end for None or -1."""
        return self._then(indexed.Repeat(self._stage, -1 if count is None else checks.size(count)))

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Put an int64 count before each element."""
        numbered = Dataset.zip(Dataset.counter(start), self)
        return self._then(numbered._stage, numbered._spec)

    def map(
        self,
        map_func: Any,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Apply a function, which is traced now, to each element. A tuple's parts are its arguments."""
        function, spec = traced(map_func, "map_func", self._spec)
        if num_parallel_calls is None and function.only_computes and self._stage.may_run_early:
            num_parallel_calls = AUTOTUNE
        calls = 1 if num_parallel_calls is None or synchronous else checks.size(num_parallel_calls)
        checks.insist((calls > 0) | (calls == AUTOTUNE), "num_parallel_calls must be greater than zero.")
        threads = calls if function.suits_threads and is_known(calls) and not settings.is_debugging else 1
        return self._then(mapped(self._stage, function, threads), spec)

    def filter(self, predicate: Any, name: str | None = None) -> Dataset:
        """Keep the elements for which a function, which is traced now, is true."""
        test, _ = traced(predicate, "predicate", self._spec, scalar_result(dtypes.bool_, "predicate"))
        return self._then(streams.Filter(self._stage, test))

    def take_while(self, predicate: Any, name: str | None = None) -> Dataset:
        """Keep the elements before the first for which a function is false."""
        test, _ = traced(predicate, "predicate", self._spec, scalar_result(dtypes.bool_, "predicate"))
        return self._then(streams.TakeWhile(self._stage, test))

    def flat_map(self, map_func: Any, name: str | None = None) -> Dataset:
        """Make a dataset of each element, and go through those in turn."""
        return self.interleave(map_func, 1)

    def interleave(
        self,
        map_func: Any,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Make a dataset of each element, and take `block_length` from each of `cycle_length` in turn."""
        function, spec = traced(map_func, "map_func", self._spec, elements.dataset_result)
        cycle = AUTOTUNE if cycle_length is None else checks.size(cycle_length)
        checks.insist((cycle > 0) | (cycle == AUTOTUNE), "cycle_length must be greater than zero.")
        block = 1 if block_length is None else checks.positive(block_length, "block_length")
        reads_ahead = num_parallel_calls is not None and not settings.is_debugging
        stage = Interleave(Map(self._stage, function), cycle, block, reads_ahead)
        return self._then(stage, spec.element_spec)

    def scan(self, initial_state: Any, scan_func: Any, name: str | None = None) -> Dataset:
        """Apply `state, result = scan_func(state, element)` to each element, and give the results."""
        return self._then(*folds.scanned(self, initial_state, scan_func))

    def unique(self, name: str | None = None) -> Dataset:
        """Keep the first of each value."""
        if getattr(self._spec, "dtype", None) not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError(
                f"`unique` needs elements that are one int32, int64 or string tensor: {self._spec}."
            )
        return self._then(streams.Unique(self._stage))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leave out the elements that fail."""
        return self._then(streams.IgnoreErrors(self._stage, bool(log_warning)))

    def group_by_window(
        self,
        key_func: Any,
        reduce_func: Any,
        window_size: Any = None,
        window_size_func: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Collect elements by an int64 key, and give those of `reduce_func(key, window)` for each window."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Give `group_by_window` either `window_size` or `window_size_func`.")
        number = TensorSpec((), dtypes.int64)
        key, _ = traced(key_func, "key_func", self._spec, scalar_result(dtypes.int64, "key_func"))
        size_of = window_size_func or (lambda _: window_size)
        size, _ = traced(size_of, "window_size_func", number, scalar_result(dtypes.int64, "window_size_func"))
        groups = self._then(streams.Groups(self._stage, key, size), (number, DatasetSpec(self._spec)))
        return groups.flat_map(reduce_func)

    def bucket_by_sequence_length(
        self,
        element_length_func: Any,
        bucket_boundaries: Any,
        bucket_batch_sizes: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Make padded batches of elements whose lengths lie between the same boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("`bucket_batch_sizes` must have one more entry than `bucket_boundaries`.")
        ends, sizes = (convert(np.array(x, np.int64)) for x in (bucket_boundaries, bucket_batch_sizes))

        def bucket(*element: Any) -> Tensor:
            length = ew.cast(convert(converted(element_length_func)(*element)), dtypes.int64)
            return reduce(ew.cast(length >= ends, dtypes.int64), [0])

        def batches(key: Tensor, window: Dataset) -> Dataset:
            if no_padding:
                return window.batch(ix.take(sizes, key), drop_remainder)
            shapes = padded_shapes
            if pad_to_bucket_boundary:
                message = "With `pad_to_bucket_boundary`, lengths must be below the last boundary."
                checks.insist(key < len(bucket_boundaries), message)
                _, _, known_shapes = checks.padding(self._spec, shapes, None)
                known = iter(known_shapes)
                end = ix.take(ends, key) - 1
                shapes = map_specs(lambda _: [end if n is None else n for n in next(known)], self._spec)
            return window.padded_batch(ix.take(sizes, key), shapes, padding_values, drop_remainder)

        return self.group_by_window(bucket, batches, window_size_func=lambda key: ix.take(sizes, key))

    def rejection_resample(
        self,
        class_func: Any,
        target_dist: Any,
        initial_dist: Any = None,
        seed: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Leave out elements at random until the classes have the target's shares. Gives (class, element)."""
        kept: Dataset = resampled(self, class_func, target_dist, initial_dist, seed)
        return kept

    def save(
        self, path: Any, compression: str | None = None, shard_func: Any = None, checkpoint_args: Any = None
    ) -> None:
        """Write the elements to a folder, for `Dataset.load`. `shard_func` gives each one's file a number."""
        if checkpoint_args:
            raise NotImplementedError("`checkpoint_args` is not supported: a save cannot be resumed.")
        hooks.save_dataset(self, path, compression, shard_func)

    @staticmethod
    def load(
        path: Any,
        element_spec: Any = None,
        compression: str | None = None,
        reader_func: Any = None,
        wait: bool = False,
    ) -> Dataset:
        """Read what `save` wrote. `reader_func` makes one dataset of the dataset of the shards."""
        if wait:
            raise NotImplementedError("`wait` is for distributed snapshots, which are not supported.")
        loaded: Dataset = hooks.load_dataset(path, element_spec, compression, reader_func)
        return loaded

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Return `transformation_func(self)`, which must be a dataset."""
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset, not a {type(result).__name__}.")
        return result

    def options(self) -> Options:
        """Return the settings that were given to this dataset and those before it."""
        return Options().merge(self._options or Options())

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """Return this dataset with more settings."""
        return Dataset(self._stage, self._spec, self.options().merge(options))

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        """Update `state = reduce_func(state, element)` for each element, and return the last state."""
        return folds.reduced(self, initial_state, reduce_func)

    def get_single_element(self, name: str | None = None) -> Any:
        """Return the element of a dataset that has just one."""
        iterator = iter(self)
        checks.insist(iterator._has_next(), "Dataset was empty.")
        element = iterator.get_next()
        checks.insist(~iterator._has_next(), "Dataset had more than one element.")
        return element

    def cardinality(self) -> Tensor:
        """Return the number of elements, or `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
        stage = self._stage
        if stage.is_indexed or not stage.symbols:
            return convert(_reported(stage.count()), dtypes.int64)
        counts: list[Tensor] = callback(
            lambda held: [np.array(_reported(held[()].count()), np.int64)], [stage.handle()], [SIZE]
        )
        return counts[0]

    def as_numpy_iterator(self) -> iterators.NumpyIterator:
        """Return an iterator over the elements, with NumPy arrays in place of tensors."""
        return iterators.NumpyIterator(self)

    def __iter__(self) -> iterators.DatasetIterator:
        return iterators.DatasetIterator._over(self._stage, self._spec)

    def _length(self) -> Size:
        """Return what `len` does, which in a graph may be a tensor."""
        count = checks.size(self.cardinality())
        if not is_known(count):
            checks.insist(count >= 0, "The dataset is infinite, or its length is unknown.")
        elif count == INFINITE_CARDINALITY:
            raise TypeError("The dataset is infinite.")
        elif count < 0:
            raise TypeError("The dataset length is unknown.")
        return count

    def __len__(self) -> int:
        if not is_known(count := self._length()):
            raise TypeError("The length of this dataset is not known while tracing. Use `cardinality()`.")
        return int(count)

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: Any) -> Dataset:
        # It never changes, and compiled code cannot be copied.
        return self

    def __getattr__(self, name: str) -> NoReturn:
        _missing(name)

    def __repr__(self) -> str:
        return f"<_{type(self._stage).__name__}Dataset element_spec={self._spec}>"

    def _loop_source(self) -> Steps:
        """Begin a graph's loop over the elements."""
        return iterators.steps_of(self._stage, self._spec)

    def _portable(self) -> Stage:
        """Return the tree that a function takes. All streams are alike to it: one handle."""
        stage = self._stage.settled()
        return stage if stage.is_indexed or stage.symbols else Opaque(stage.handle())

    def _components(self) -> list[Any]:
        return self._portable().leaves()

    def _with_components(self, components: Sequence[Any]) -> Dataset:
        return self._then(self._portable().with_leaves(iter(components)))

    def _static_key(self) -> Hashable:
        return self._portable().form, structures.fingerprint(self._spec)


EXPORTS = {
    "Dataset": "data.Dataset",
    "AUTOTUNE": "data.AUTOTUNE data.experimental.AUTOTUNE",
    "INFINITE_CARDINALITY": "data.INFINITE_CARDINALITY data.experimental.INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY": "data.UNKNOWN_CARDINALITY data.experimental.UNKNOWN_CARDINALITY",
}
