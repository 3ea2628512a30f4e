"""Datasets whose elements have a part for each replica."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._src.autograph.runtime.iteration import Steps
from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.tree import Composite
from tailrace._src.data import iterators
from tailrace._src.data.dataset import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from tailrace._src.data.options import AutoShardPolicy
from tailrace._src.data.seeds import Seed, with_seeds
from tailrace._src.data.stages import ENDLESS
from tailrace._src.distribute.values import PerReplica, regroup
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, choose, dim, smaller
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec

if TYPE_CHECKING:
    from tailrace._src.distribute.strategy import Strategy

_UNBATCHED = "Every tensor needs a batch axis to be split between replicas. Call `batch` on the dataset."
_RUN_OUT = "A replica has run out of elements, and cannot be given an empty one unless they are batches."


@dataclasses.dataclass(frozen=True)
class InputContext:
    """What a function that makes one rank's dataset is told."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """Divide a batch size among the replicas. It must leave no remainder."""
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(
                f"The `global_batch_size` {global_batch_size} is not divisible by `num_replicas_in_sync`"
                f" {self.num_replicas_in_sync}."
            )
        return global_batch_size // self.num_replicas_in_sync


def rows_of(count: Size, replica: Size, replicas: int) -> tuple[Size, Size]:
    """Return where a replica's part of a batch starts and ends. The last parts may be short or empty."""
    each = (count + (replicas - 1)) // replicas
    return smaller(each * replica, count), smaller(each * (replica + 1), count)


@op
def _rows(x: Tensor, replica: Size, replicas: int) -> Tensor:
    if not rank_of(x):
        raise ValueError(at_user_line(_UNBATCHED))
    return x[slice(*rows_of(dim(x, 0), replica, replicas))]


@op(result=())
def _has_rows(x: Tensor) -> Tensor:
    return convert(dim(x, 0) > 0)


def part_of(batch: Any, replica: Size, replicas: int) -> Any:
    """Return a replica's rows of each tensor of a batch."""
    if replicas == 1:
        return batch
    return structures.map_structure(lambda x: x if x is None else _rows(x, replica, replicas), batch)


def _checked(dataset: Any, what: str) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"{what} must be a `tf.data.Dataset`, not {type(dataset).__name__}.")
    return dataset


def in_one_order(dataset: Dataset, strategy: Strategy) -> Dataset:
    """Give the dataset rank 0's seeds, so that every rank shuffles alike and no example is used twice."""
    if strategy._ranks is None:
        return dataset
    stage, count = dataset._stage, int(dataset.cardinality()._value)
    seeds = [x for x in stage.below if isinstance(x, Seed)]
    own = [(int(x.key), 0 if x.passes is None else int(x.passes)) for x in seeds]
    facts = strategy._ranks.exchange((count, own))
    if any((other, len(keys)) != (count, len(own)) for other, keys in facts):
        raise ValueError(
            f"Every rank must distribute the same dataset, but theirs have {[n for n, _ in facts]} batches."
            " To give each rank its own data, use `distribute_datasets_from_function`."
        )
    keys = {id(seed): key for seed, (key, _) in zip(seeds, facts[0][1])}
    for seed, (_, passes) in zip(seeds, facts[0][1]):
        # Each pass has its own order, and one rank may have looked at the data before.
        if seed.passes is not None:
            seed.passes.assign(np.int64(passes))

    return dataset._then(with_seeds(stage, lambda seed: dataclasses.replace(seed, key=keys[id(seed)])))


@dataclasses.dataclass(frozen=True)
class _RowsEach:
    """Each element is a global batch, of which every replica takes some rows."""

    strategy: Strategy

    def spread(self, batch: Any) -> Any:
        count = self.strategy.num_replicas_in_sync
        return regroup([part_of(batch, replica._id, count) for replica in self.strategy._replicas])

    def has_next(self, source: iterators.DatasetIterator) -> Tensor:
        return source._has_next()

    def take(self, source: iterators.DatasetIterator) -> Any:
        return self.spread(source.get_next())

    def leading(self, size: int | None) -> int | None:
        count = self.strategy.num_replicas_in_sync
        return None if size is None or size % count else size // count


@dataclasses.dataclass(frozen=True)
class _BatchEach:
    """Each element goes to one replica. Unless they all end together, the first to end get empty batches."""

    strategy: Strategy
    is_even: bool

    def has_next(self, source: iterators.DatasetIterator) -> Tensor:
        is_there, ranks = source._has_next(), self.strategy._ranks
        return is_there if self.is_even or ranks is None else ranks.sum(ew.cast(is_there, dtypes.int32)) > 0

    def take(self, source: iterators.DatasetIterator) -> Any:
        take = source.get_next if self.is_even else lambda: _next_or_empty(source)
        return regroup([take() for _ in self.strategy._replicas])

    def leading(self, size: int | None) -> int | None:
        return size if self.is_even else None


def _specs(source: Any) -> list[Any]:
    return [spec for spec in structures.flatten(source.element_spec) if spec is not None]


def _next_or_empty(source: iterators.DatasetIterator) -> Any:
    specs = _specs(source)

    def empty() -> list[Tensor]:
        check(all(spec._type.shape for spec in specs), lambda: errors.invalid(_RUN_OUT))
        shapes = [[n or 0 if axis else 0 for axis, n in enumerate(spec._type.shape or ())] for spec in specs]
        return [ix.zeros(shape, spec.dtype) for shape, spec in zip(shapes, specs)]

    return source._pack(cond(source._has_next(), source._take, empty))


class _Distributed(Composite):
    """A dataset or an iterator, and the way in which replicas share its elements."""

    def __init__(self, source: Any, sharing: _RowsEach | _BatchEach) -> None:
        self._source, self._sharing = source, sharing

    @property
    def element_spec(self) -> Any:
        """The structure of an element, which can serve in an `input_signature`."""

        def each(spec: Any) -> Any:
            if not isinstance(spec, TensorSpec):
                return spec
            if shape := spec._type.shape:
                spec = TensorSpec([self._sharing.leading(shape[0]), *shape[1:]], spec.dtype)
            count = len(self._sharing.strategy._replicas)
            return spec if count == 1 else PerReplica([spec] * count)

        return structures.map_structure(each, self._source.element_spec)

    def _components(self) -> list[Any]:
        return [self._source]

    def _with_components(self, components: Sequence[Any]) -> Any:
        return type(self)(components[0], self._sharing)

    def _static_key(self) -> Hashable:
        return self._sharing


class _DistributedOptional:
    """The next element of a distributed iterator, or nothing at its end."""

    def __init__(self, is_there: Tensor, value: Callable[[], Any]) -> None:
        self._is_there, self._value = is_there, value

    def has_value(self) -> Tensor:
        """Return whether there is an element."""
        return self._is_there

    def get_value(self) -> Any:
        """Return the element, or raise InvalidArgumentError."""
        check(self._is_there, lambda: errors.invalid("The given optional does not have a value."))
        return self._value()


class DistributedIterator(_Distributed):
    """A position in a distributed dataset. It ends on every rank at the same step."""

    def get_next(self) -> Any:
        """Return the next element, or raise OutOfRangeError."""
        if isinstance(self._sharing, _BatchEach):
            check(self._sharing.has_next(self._source), iterators._end_of_sequence)
        return self._sharing.take(self._source)

    def get_next_as_optional(self) -> _DistributedOptional:
        """Return the next element as an optional, which is empty at the end."""
        sharing, source = self._sharing, self._source
        if isinstance(sharing, _RowsEach):
            batch = source.get_next_as_optional()
            return _DistributedOptional(batch.has_value(), lambda: sharing.spread(batch.get_value()))
        is_there = sharing.has_next(source)
        if sharing.is_even:
            parts = [source.get_next_as_optional() for _ in sharing.strategy._replicas]
            return _DistributedOptional(is_there, lambda: regroup([part.get_value() for part in parts]))
        element = sharing.take(source)
        return _DistributedOptional(is_there, lambda: element)

    def __next__(self) -> Any:
        if context.builder is not None:
            return self.get_next()
        if not self._sharing.has_next(self._source):
            raise StopIteration
        return self._sharing.take(self._source)

    next = __next__

    def __iter__(self) -> DistributedIterator:
        iter(self._source)
        return self

    def _loop_source(self) -> Steps:
        def count() -> Size:
            return choose(self._sharing.has_next(self._source), ENDLESS, 0)

        return Steps(count(), lambda _: self._sharing.take(self._source), recount=count)

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return self._source._trackable_children(save_type)  # type: ignore[no-any-return]


class DistributedDataset(_Distributed):
    """What a strategy makes of a dataset. Its elements are for `strategy.run`."""

    # As an argument of a function it has no known length, so that one graph serves all lengths.
    def __init__(
        self, source: Any, sharing: _RowsEach | _BatchEach, steps: int = UNKNOWN_CARDINALITY
    ) -> None:
        super().__init__(source, sharing)
        self._steps = steps

    def __iter__(self) -> DistributedIterator:
        return DistributedIterator(iter(self._source), self._sharing)

    def _loop_source(self) -> Steps:
        sharing = self._sharing
        if isinstance(sharing, _BatchEach):
            return iter(self)._loop_source()
        own = self._source._loop_source()
        return Steps(own.count, lambda i: sharing.spread(own.item(i)), recount=own.recount, memos=own.memos)

    @property
    def cardinality(self) -> Any:
        """The number of steps, or `tf.data.INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
        return np.int64(self._steps)

    def _global_batches(self) -> Dataset | None:
        """Return the dataset whose batches are split, if they are."""
        return self._source if isinstance(self._sharing, _RowsEach) else None


def is_own(dataset: Dataset, strategy: Strategy) -> bool:
    """Whether each rank is to use the whole of its dataset."""
    policy = dataset.options().experimental_distribute.auto_shard_policy
    return strategy._ranks is not None and policy == AutoShardPolicy.OFF


def _in_parts(dataset: Dataset, count: int) -> Dataset:
    """Cut each batch as it would be for the replicas, and give the parts that have rows one by one."""

    def parts(_: Tensor, batch: Any) -> Dataset:
        return Dataset.range(count).map(lambda i: (i, part_of(batch, as_size(i), count)))

    def has_rows(_: Tensor, part: Any) -> Tensor:
        return _has_rows(next(x for x in structures.flatten(part) if x is not None))

    # The numbers keep an element whole, where a tuple would be spread over the arguments.
    return dataset.enumerate().flat_map(parts).filter(has_rows).map(lambda _, part: part)


def split(dataset: Any, strategy: Strategy) -> DistributedDataset:
    """Distribute a dataset of global batches."""
    specs = _specs(_checked(dataset, "`dataset`"))
    are_batches = all(isinstance(spec, TensorSpec) and spec._type.shape != () for spec in specs)
    if strategy.num_replicas_in_sync > 1 and not are_batches:
        raise ValueError(f"{_UNBATCHED} Its elements are {dataset.element_spec}.")
    if is_own(dataset, strategy):
        return dealt(lambda where: _in_parts(dataset, where.num_replicas_in_sync), strategy)
    return DistributedDataset(
        in_one_order(dataset, strategy), _RowsEach(strategy), int(dataset.cardinality())
    )


def dealt(dataset_fn: Callable[[InputContext], Any], strategy: Strategy) -> DistributedDataset:
    """Distribute a dataset of this rank's own batches."""
    ranks = strategy._ranks
    pipelines, own = (ranks.size, ranks.rank) if ranks else (1, 0)
    where = InputContext(pipelines, own, strategy.num_replicas_in_sync)
    dataset = _checked(dataset_fn(where), "The result of `dataset_fn`")
    count = int(dataset.cardinality()._value)
    counts = set(ranks.exchange(count)) if ranks else {count}
    local = len(strategy._replicas)
    is_even = len(counts) == 1 and (count == INFINITE_CARDINALITY or (count >= 0 and count % local == 0))
    # The longest decides: an endless one, or else one of unknown length.
    steps = next(
        (n for n in (INFINITE_CARDINALITY, UNKNOWN_CARDINALITY) if n in counts), -(-max(counts) // local)
    )
    return DistributedDataset(
        dataset, _BatchEach(strategy, is_even or strategy.num_replicas_in_sync == 1), steps
    )


EXPORTS = {
    "DistributedDataset": "distribute.DistributedDataset",
    "DistributedIterator": "distribute.DistributedIterator",
    "InputContext": "distribute.InputContext",
}
