"""`fit` and `evaluate` under a `tf.distribute` strategy: each replica takes its share of a step's batch."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tailrace as tf
from keras_tailrace.src.batches import DatasetAdapter
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core.context import context
from tailrace._src.core.signatures import signature_of
from tailrace._src.primitives.sizes import dim

# During a step of `fit` or `evaluate`, the fraction of the batch that each replica has.
SHARES: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Parts(NamedTuple):
    """A step's data when each replica of this process has a batch of its own."""

    batches: tuple[Any, ...]


def current_strategy() -> Any:
    """Return the strategy whose scope is open, if it has several replicas."""
    strategy = context.strategy
    return strategy if strategy is not None and strategy.num_replicas_in_sync > 1 else None


def _share(dtype: Any) -> Any:
    replica = context.replica
    if replica is None or replica.num_replicas_in_sync == 1:
        return None
    return tf.cast(SHARES.get(replica, tf.constant(1 / replica.num_replicas_in_sync, tf.float64)), dtype)


def scaled(loss: Any) -> Any:
    """Turn the mean over a replica's examples into its part of the mean over all."""
    share = _share(loss.dtype) if context.replica else None
    return loss if share is None else tf.math.multiply_no_nan(loss, share)


def unscaled(loss: Any) -> Any:
    """Undo `scaled`, for a metric."""
    share = _share(loss.dtype) if context.replica else None
    return loss if share is None else tf.math.divide_no_nan(loss, share)


def on_replicas(model: Any, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make a step that takes a global batch or its parts, and returns the same logs on every rank."""
    strategy = model._distribute_strategy
    if strategy is None:
        return step
    from tailrace._src.distribute import datasets, values

    is_training = step == model.train_step
    # A graph of its own would keep the share of the batch that it was traced with.
    step = getattr(step, "python_function", step)

    def on_replica(data: Any) -> Any:
        replica = context.replica
        if isinstance(data, _Parts):
            part = data.batches[replica._index]
            whole = replica.all_reduce("SUM", tf.cast(_rows(part), tf.int64))
        else:
            part, whole = datasets.part_of(data, replica._id, strategy.num_replicas_in_sync), _rows(data)
        own = _rows(part)
        SHARES[replica] = tf.math.divide_no_nan(tf.cast(own, tf.float64), tf.cast(whole, tf.float64))
        before = {id(v): v.read_value() for v in _moving_averages(model)} if is_training else {}
        try:
            with contextlib.nullcontext() if type(own) is int and own else _surviving(model, own):
                logs = maybe_converted(step)(part)
            # The step may have built more layers.
            moved = [(v, before.get(id(v), 0)) for v in _moving_averages(model)] if is_training else []
            return _averaged(logs, moved, replica)
        finally:
            del SHARES[replica]

    @functools.wraps(step, updated=())
    def distributed(data: Any) -> Any:
        return values.select(strategy.run(on_replica, (data,)), 0)

    return distributed


def _rows(batch: Any) -> Any:
    return dim(next(x for x in tf.nest.flatten(batch) if x is not None), 0)


@contextlib.contextmanager
def in_unison(replica: Any) -> Iterator[None]:
    outer, replica._is_in_unison = replica._is_in_unison, True
    try:
        yield
    finally:
        replica._is_in_unison = outer


@contextlib.contextmanager
def _surviving(model: Any, rows: Any) -> Iterator[None]:
    """The mean of no rows is NaN, which must not get into moving averages or metrics."""
    state = [v._value for v in (*model.non_trainable_weights, *model.metrics_variables)]
    before = [(v, v.read_value()) for v in state if v.dtype.is_floating]
    yield
    with in_unison(context.replica):
        for variable, old in before:
            variable.assign(tf.where(tf.equal(rows, 0) & tf.math.is_nan(variable), old, variable))


def _moving_averages(model: Any) -> list[Any]:
    """Return the weights that each replica has just moved towards the statistics of its own rows."""
    from keras.src.layers.normalization.batch_normalization import BatchNormalization

    layers = [x for x in model._flatten_layers() if isinstance(x, BatchNormalization) and x.trainable]
    names = ("moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev")
    found = [getattr(layer, name, None) for layer in layers for name in names]
    return [weight._value for weight in found if weight is not None]


def _averaged(logs: Any, moved: list[tuple[Any, Any]], replica: Any) -> Any:
    """Callbacks decide by the logs, so every rank must see the same. So must `evaluate` and `predict`."""
    leaves = tf.nest.flatten(logs)
    numbers = [i for i, x in enumerate(leaves) if isinstance(x, tf.Tensor) and x.dtype.is_floating]
    numbers = [i for i in numbers if leaves[i].shape.rank == 0]
    # Averaging the changes leaves a weight that did not move exactly as it was.
    own = [leaves[i] for i in numbers], [weight - old for weight, old in moved]
    of_logs, changes = replica.all_reduce("SUM", tf.nest.map_structure(scaled, own))
    for i, mean in zip(numbers, of_logs):
        leaves[i] = mean
    for (weight, old), change in zip(moved, changes):
        weight.assign(old + change)
    return tf.nest.pack_sequence_as(logs, leaves)


def in_scope(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method of a model run in the scope that the model was made in, with data fit for that."""
    signature = signature_of(method)

    @functools.wraps(method)
    def scoped(self: Any, *args: Any, **kwargs: Any) -> Any:
        strategy = self._distribute_strategy
        if strategy is None and current_strategy() is not None:
            raise ValueError("This model was made outside `strategy.scope()`, so it cannot be trained in it.")
        if strategy is None and not any(map(_is_distributed, (*args, *kwargs.values()))):
            return method(self, *args, **kwargs)
        given = signature.bind(self, *args, **kwargs)
        arguments = given.arguments
        if "x" in arguments:
            extras = {name: arguments.get(name) for name in ("y", "sample_weight", "class_weight")}
            arguments["x"] = _batches(arguments["x"], strategy, **extras)
        if "validation_data" in arguments:
            arguments["validation_data"] = _batches(arguments["validation_data"], strategy)
        if "verbose" in signature.parameters and strategy is not None and strategy._replicas[0]._id:
            arguments["verbose"] = 0
        with contextlib.nullcontext() if strategy is None else strategy.scope():
            return method(*given.args, **given.kwargs)

    return scoped


def _is_distributed(data: Any) -> bool:
    return hasattr(type(data), "_global_batches")


def as_read(data: Any) -> Any:
    """Return the batches that this rank reads for a distributed dataset, and any other data as it is."""
    return data._source if _is_distributed(data) else data


def _batches(
    data: Any, strategy: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None
) -> Any:
    """Return what gives each step its data: global batches that are alike on all ranks, or else `_Parts`."""
    from tailrace._src.distribute import datasets

    if strategy is not None and isinstance(data, tf.data.Dataset):
        if not datasets.is_own(data, strategy):
            return datasets.in_one_order(data, strategy)
        data = strategy.experimental_distribute_dataset(data)
    if not _is_distributed(data):
        return data
    if (batches := data._global_batches()) is not None:
        return batches
    owner = data._sharing.strategy
    if strategy is None and owner.num_replicas_in_sync == 1:
        return data._source
    if owner is not strategy:
        raise ValueError("The model must be made in the scope of the strategy that distributes its data.")
    if y is not None or sample_weight is not None:
        raise ValueError("With a distributed dataset, `y` and `sample_weight` must be part of its elements.")
    return _PartsAdapter(data, class_weight)


class _PartsAdapter(DatasetAdapter):
    @property
    def num_batches(self) -> int | None:
        return int(self.dataset.cardinality) if self.dataset.cardinality >= 0 else None

    def get_numpy_iterator(self) -> Iterator[_Parts]:
        from tailrace._src.distribute.values import select

        for element in self.dataset:
            parts = [select(element, replica._index) for replica in self.dataset._sharing.strategy._replicas]
            yield _Parts(tuple(map(self.weighted, parts)))
