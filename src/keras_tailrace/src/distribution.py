"""Keras under a `tf.distribute` strategy: steps split their batch, and optimizers sum their gradients."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tailrace as tf
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core import job
from tailrace._src.core.context import context
from tailrace._src.primitives.sizes import dim

# During a step of `fit` or `evaluate`, the fraction of the batch that each replica has.
_SHARES: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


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
    """Make a step that takes a global batch, and returns the same logs on every rank."""
    strategy = model._distribute_strategy
    if strategy is None:
        return step
    from tailrace._src.distribute import datasets, values

    # A graph of its own would keep the share of the batch that it was traced with.
    step = getattr(step, "python_function", step)

    def on_replica(data: Any) -> Any:
        replica, replicas = context.replica, strategy.num_replicas_in_sync
        part = datasets.part_of(data, replica._id, replicas)
        whole, own = (dim(next(x for x in tf.nest.flatten(b) if x is not None), 0) for b in (data, part))
        _SHARES[replica] = tf.math.divide_no_nan(tf.cast(own, tf.float64), tf.cast(whole, tf.float64))
        try:
            with contextlib.nullcontext() if type(own) is int and own else _surviving(model, own):
                logs = maybe_converted(step)(part)
            return _averaged(logs, replica)
        finally:
            del _SHARES[replica]

    @functools.wraps(step, updated=())
    def distributed(data: Any) -> Any:
        return values.select(strategy.run(on_replica, (data,)), 0)

    return distributed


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


def _averaged(logs: Any, replica: Any) -> Any:
    """Callbacks decide by the logs, so every rank must see the same."""
    leaves = tf.nest.flatten(logs)
    numbers = [i for i, x in enumerate(leaves) if isinstance(x, tf.Tensor) and x.dtype.is_floating]
    numbers = [i for i in numbers if leaves[i].shape.rank == 0]
    for i, mean in zip(numbers, replica.all_reduce("SUM", [scaled(leaves[i]) for i in numbers])):
        leaves[i] = mean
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
        for name in ("x", "validation_data"):
            if name in given.arguments:
                given.arguments[name] = _global_batches(given.arguments[name], strategy)
        if "verbose" in signature.parameters and strategy is not None and strategy._replicas[0]._id:
            given.arguments["verbose"] = 0
        with contextlib.nullcontext() if strategy is None else strategy.scope():
            return method(*given.args, **given.kwargs)

    return scoped


def _is_distributed(data: Any) -> bool:
    return hasattr(type(data), "_global_batches")


def _global_batches(data: Any, strategy: Any) -> Any:
    if _is_distributed(data):
        if (batches := data._global_batches()) is None:
            raise NotImplementedError(
                "`fit` and `evaluate` split global batches, so they cannot take the result of"
                " `distribute_datasets_from_function`. Pass the dataset itself, or write the training loop."
            )
        return batches
    if strategy is not None and isinstance(data, tf.data.Dataset):
        from tailrace._src.distribute.datasets import in_one_order

        return in_one_order(data, strategy)
    return data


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
    loss.scale_loss_for_distribution, loss.unscale_loss_for_distribution = scaled, unscaled
    _sum_gradients()
    _save_on_first_rank()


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
            grads = [g if g is None else tf.where(is_empty, tf.zeros_like(g), g) for g in grads]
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
            if not job.ON_FIRST_RANK or getattr(model_of(model), "_distribute_strategy", None) is None:
                return function(model, *args, **kwargs)
            # Rank 0 cannot ask the others for their counts while it saves, so they hand them over first.
            for variable in model_of(model).metrics_variables:
                if variable.aggregation == "sum":
                    variable.assign(variable.value)
            return job.once(lambda: function(model, *args, **kwargs))

        return once

    for name in ("save_model", "save_weights"):
        setattr(saving_api, name, on_first(getattr(saving_api, name), lambda model: model))
    for name in ("_save_model", "on_train_end"):
        setattr(BackupAndRestore, name, on_first(getattr(BackupAndRestore, name), lambda self: self.model))
