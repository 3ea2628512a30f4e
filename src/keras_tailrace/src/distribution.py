"""Keras under a `tf.distribute` strategy: steps split their batch, and optimizers sum their gradients."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tailrace as tf
from keras_tailrace.src import absent_gradients
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core import hooks
from tailrace._src.core.context import context
from tailrace._src.primitives.sizes import dim
from tailrace._src.values.gradients import with_presence_of

# During a step of `fit` or `evaluate`, the fraction of the batch that each replica has.
_SHARES: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Parts(NamedTuple):
    """A step's data when each replica of this process has a batch of its own."""

    batches: tuple[Any, ...]


def current_strategy() -> Any:
    """Return the strategy whose scope is open, if it has several replicas."""
    strategy = context.strategy
    return strategy if strategy is not None and strategy.num_replicas_in_sync > 1 else None


def _strategy_of(variable: Any) -> Any:
    return getattr(getattr(variable, "_value", variable), "_strategy", None)


def _share(dtype: Any) -> Any:
    replica = context.replica
    if replica is None or replica.num_replicas_in_sync == 1:
        return None
    return tf.cast(_SHARES.get(replica, tf.constant(1 / replica.num_replicas_in_sync, tf.float64)), dtype)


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
        _SHARES[replica] = tf.math.divide_no_nan(tf.cast(own, tf.float64), tf.cast(whole, tf.float64))
        before = {id(v): v.read_value() for v in _moving_averages(model)} if is_training else {}
        try:
            with contextlib.nullcontext() if type(own) is int and own else _surviving(model, own):
                logs = maybe_converted(step)(part)
            # The step may have built more layers.
            moved = [(v, before.get(id(v), 0)) for v in _moving_averages(model)] if is_training else []
            return _averaged(logs, moved, replica)
        finally:
            del _SHARES[replica]

    @functools.wraps(step, updated=())
    def distributed(data: Any) -> Any:
        return values.select(strategy.run(on_replica, (data,)), 0)

    return distributed


def _rows(batch: Any) -> Any:
    return dim(next(x for x in tf.nest.flatten(batch) if x is not None), 0)


@contextlib.contextmanager
def _in_unison(replica: Any) -> Iterator[None]:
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
    with _in_unison(context.replica):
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
    signature = inspect.signature(method)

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
    return _adapter_of_parts(data, class_weight)


def _adapter_of_parts(dataset: Any, class_weight: Any) -> Any:
    from keras.src.trainers.data_adapters.data_adapter import DataAdapter

    from keras_tailrace.src.batches import with_class_weight
    from tailrace._src.distribute.values import select

    class Adapter(DataAdapter):
        batch_size = has_partial_batch = partial_batch_size = None
        num_batches = int(dataset.cardinality) if dataset.cardinality >= 0 else None

        def get_numpy_iterator(self) -> Iterator[_Parts]:
            strategy = dataset._sharing.strategy
            for element in dataset:
                parts = [select(element, replica._index) for replica in strategy._replicas]
                yield _Parts(tuple(with_class_weight(x, class_weight) if class_weight else x for x in parts))

    return Adapter()


def adjust() -> None:
    """Make the changes to Keras that it has only for the backend named "tensorflow"."""
    from keras.src.losses import loss

    reduce_values = loss.reduce_values

    def reduce_any(values: Any, sample_weight: Any = None, reduction: Any = "sum_over_batch_size") -> Any:
        # Keras leaves the losses of an empty batch as a vector, which cannot be added to others.
        if context.replica is not None and reduction not in (None, "none") and tuple(values.shape) == (0,):
            return tf.reduce_sum(values)
        return reduce_values(values, sample_weight, reduction)

    loss.reduce_values = reduce_any
    loss.reduce_weighted_values = _over_all_weights(loss.reduce_weighted_values)
    loss.scale_loss_for_distribution, loss.unscale_loss_for_distribution = scaled, unscaled
    _sum_gradients()
    # Its wrappers go around those that sum.
    absent_gradients.adjust()
    _synchronise_statistics()
    _save_on_first_rank()


def _over_all_weights(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """A mean over a mask or over weights must count for the replica's share of those, not of the rows."""
    from keras.src.losses.loss import apply_mask

    @functools.wraps(reduce)
    def reweighted(
        values: Any,
        sample_weight: Any = None,
        mask: Any = None,
        reduction: Any = "sum_over_batch_size",
        dtype: Any = None,
    ) -> Any:
        result, replica = reduce(values, sample_weight, mask, reduction, dtype), context.replica
        if replica is None or replica not in _SHARES or tf.convert_to_tensor(values).shape.rank == 0:
            return result
        if reduction == "mean_with_sample_weight" and (sample_weight is not None or mask is not None):
            weights = tf.convert_to_tensor(apply_mask(sample_weight, mask, result.dtype, reduction))
        elif reduction in ("mean", "sum_over_batch_size") and mask is not None:
            weights = tf.convert_to_tensor(mask)
        else:
            return result
        own = tf.reduce_sum(tf.cast(weights, tf.float32))
        # One weight for the whole batch is the same divisor on every replica.
        share = tf.math.divide_no_nan(own, replica.all_reduce("SUM", own)) if len(weights.shape) else 1
        return unscaled(result) * tf.cast(share, result.dtype)

    return reweighted


def _synchronise_statistics() -> None:
    """Let batch normalisation take `synchronized=True`, and then see the rows of all replicas."""
    from keras.src.layers.normalization.batch_normalization import BatchNormalization

    initialise, own_moments = BatchNormalization.__init__, BatchNormalization._moments
    signature = inspect.signature(initialise)

    @functools.wraps(initialise)
    def accepting(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs)
        synchronized, given.arguments["synchronized"] = given.arguments.get("synchronized", False), False
        initialise(*given.args, **given.kwargs)
        self.synchronized = synchronized

    def moments(self: Any, inputs: Any, mask: Any) -> Any:
        replica, axes = context.replica, list(self._reduction_axes)
        if not self.synchronized or replica is None or replica.num_replicas_in_sync == 1:
            return own_moments(self, inputs, mask)
        x = tf.convert_to_tensor(inputs)
        is_kept = tf.ones_like(x, tf.bool)
        if mask is not None:
            is_kept &= tf.cast(mask, tf.bool)[..., None]

        def total(values: Any) -> Any:
            return tf.reduce_sum(tf.where(is_kept, values, 0), axes, keepdims=True)

        sums, count = replica.all_reduce("SUM", [total(x), total(tf.ones_like(x))])
        mean = tf.math.divide_no_nan(sums, count)
        # A second exchange, as the mean of squares would lose a small variance beside a large mean.
        variance = tf.math.divide_no_nan(replica.all_reduce("SUM", total(tf.square(x - mean))), count)
        return tf.squeeze(mean, axes), tf.squeeze(variance, axes)

    # Keras reads a layer's arguments in a way that does not follow `__wrapped__`.
    vars(accepting)["__signature__"] = signature
    BatchNormalization.__init__, BatchNormalization._moments = accepting, moments


def _summing(apply: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(apply)
    def apply_sum(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        strategy, replica = current_strategy() or _strategy_of(self._iterations), context.replica
        # An optimizer that wraps another has summed them already.
        if strategy is None or (replica is not None and replica._is_in_unison):
            return apply(self, grads, trainable_variables)
        if replica is None:
            raise RuntimeError("Under a strategy, `apply_gradients` must be called inside `strategy.run`.")
        variables = trainable_variables = None if trainable_variables is None else list(trainable_variables)
        for variable in (*(variables or self._trainable_variables), self._iterations):
            if _strategy_of(variable) is not strategy:
                raise ValueError(
                    f"The variable {variable.name!r} was not made in this strategy's scope. Make the model"
                    " and the optimizer inside `with strategy.scope():`."
                )
        if replica in _SHARES:
            # Statistics of an empty part make its gradients NaN.
            is_empty = tf.equal(_SHARES[replica], 0)
            grads = [
                g if g is None else with_presence_of(g, tf.where(is_empty, tf.zeros_like(g), g))
                for g in grads
            ]
        totals = replica.all_reduce("SUM", list(grads))
        with _in_unison(replica):
            return apply(self, totals, trainable_variables)

    return apply_sum


def _sum_gradients() -> None:
    from keras.src.optimizers.loss_scale_optimizer import LossScaleOptimizer
    from keras.src.optimizers.optimizer import BackendOptimizer

    # Loss scaling must look for overflow in the sum, so that all replicas skip the same steps.
    for kind in (BackendOptimizer, LossScaleOptimizer):
        kind.apply = _summing(kind.apply)
    add_variable = BackendOptimizer.add_variable

    @functools.wraps(add_variable)
    def add_in_scope(self: Any, *args: Any, **kwargs: Any) -> Any:
        strategy = _strategy_of(getattr(self, "_iterations", None))
        with contextlib.nullcontext() if strategy is None else strategy.scope():
            return add_variable(self, *args, **kwargs)

    BackendOptimizer.add_variable = add_in_scope


def _save_on_first_rank() -> None:
    from keras.src.callbacks.backup_and_restore import BackupAndRestore
    from keras.src.saving import saving_api

    def on_first(function: Callable[..., Any], model_of: Callable[[Any], Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def once(model: Any, *args: Any, **kwargs: Any) -> Any:
            if not hooks.on_first_rank or getattr(model_of(model), "_distribute_strategy", None) is None:
                return function(model, *args, **kwargs)
            # Rank 0 cannot ask the others for their counts while it saves, so they hand them over first.
            for variable in model_of(model).metrics_variables:
                if variable.aggregation == "sum":
                    variable.assign(variable.value)
            return hooks.once_per_job(lambda: function(model, *args, **kwargs))

        return once

    for name in ("save_model", "save_weights"):
        setattr(saving_api, name, on_first(getattr(saving_api, name), lambda model: model))
    for name in ("_save_model", "on_train_end"):
        setattr(BackupAndRestore, name, on_first(getattr(BackupAndRestore, name), lambda self: self.model))
