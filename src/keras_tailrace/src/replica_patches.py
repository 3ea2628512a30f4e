"""Changes to Keras for replicas: losses are scaled, gradients are summed, and one rank saves."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.distribution import SHARES, current_strategy, in_unison, scaled, unscaled
from tailrace._src.core import hooks
from tailrace._src.core.context import context
from tailrace._src.core.signatures import signature_of
from tailrace._src.values.gradients import with_presence_of


def _strategy_of(variable: Any) -> Any:
    return getattr(getattr(variable, "_value", variable), "_strategy", None)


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
        if replica is None or replica not in SHARES or tf.convert_to_tensor(values).shape.rank == 0:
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
    signature = signature_of(initialise)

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
        trainable_variables = None if trainable_variables is None else list(trainable_variables)
        for variable in (*(trainable_variables or self._trainable_variables), self._iterations):
            if _strategy_of(variable) is not strategy:
                raise ValueError(
                    f"The variable {variable.name!r} was not made in this strategy's scope. Make the model"
                    " and the optimizer inside `with strategy.scope():`."
                )
        if replica in SHARES:
            # Statistics of an empty part make its gradients NaN.
            is_empty = tf.equal(SHARES[replica], 0)
            grads = [
                g if g is None else with_presence_of(g, tf.where(is_empty, tf.zeros_like(g), g))
                for g in grads
            ]
        totals = replica.all_reduce("SUM", list(grads))
        with in_unison(replica):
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
