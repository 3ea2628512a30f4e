"""`fit`, `evaluate` and `predict`. Steps take `data` and use a tape, as they do on TensorFlow."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from keras.src import callbacks as keras_callbacks
from keras.src import tree
from keras.src.backend import config
from keras.src.trainers.data_adapters import array_slicing
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils import python_utils, traceback_utils

import tailrace as tf
from keras_tailrace.src import (
    absent_gradients,
    distribution,
    generation,
    pipelines,
    replica_patches,
    user_code,
    workarounds,
)
from keras_tailrace.src.batches import Epochs, FlatBatch, as_batch, with_class_weight
from keras_tailrace.src.composites import is_composite
from keras_tailrace.src.reports import MetricsReport, python_logs
from keras_tailrace.src.steps import CompiledStep, PredictStep, execute, joined
from keras_tailrace.src.tensors import convert_to_numpy, shape
from tailrace._src.core.tensor import EagerTensor

workarounds.adjust_training()
replica_patches.adjust()
absent_gradients.adjust()
pipelines.adjust()
# On the base class: Keras does not restore the optimizer of a loaded model whose `compile` is overridden.
BaseTrainer.compile = distribution.in_scope(BaseTrainer.compile)


class Trainer(BaseTrainer):
    """The training methods of `keras.Model`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if make := vars(cls).get("make_generate_function"):
            cls.make_generate_function = generation.compiling(make)

    def __init__(self) -> None:
        super().__init__()
        self.train_function: Any = None
        self.test_function: Any = None
        self.predict_function: Any = None
        self._eval_epoch_iterator: Epochs | None = None
        self._distribute_strategy = distribution.current_strategy()
        # Programs tune TensorFlow's trainer with these. Here they change nothing.
        self.unrolled_steps_per_execution = 1
        self.distribute_reduction_method = "auto"

    @property
    def distribute_strategy(self) -> Any:
        """The strategy that the model was made under, or else the current one."""
        return self._distribute_strategy or tf.distribute.get_strategy()

    def _aggregate_additional_loss(self, loss: Any) -> Any:
        return distribution.scaled(super()._aggregate_additional_loss(loss))

    def _forward(self, x: Any, training: bool) -> Any:
        model: Any = self
        return model(x, training=training) if self._call_has_training_arg else model(x)

    def _tracked_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool) -> Any:
        with user_code.converting_attributes(self, "compute_loss"):
            loss = self._compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, training=training)
        first = next(leaf for leaf in tree.flatten(x) if leaf is not None)
        self._loss_tracker.update_state(distribution.unscaled(loss), sample_weight=shape(first)[0])
        return loss

    def _metrics_of_step(self, x: Any, y: Any, y_pred: Any, sample_weight: Any) -> Any:
        with user_code.converting_attributes(self, "compute_metrics"):
            return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def train_step(self, data: Any) -> Any:
        """Update the weights and the metrics from one batch, and return the logs."""
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            y_pred = self._forward(x, training=True)
            loss = self._tracked_loss(x, y, y_pred, sample_weight, training=True)
            if self.optimizer is not None:
                loss = self.optimizer.scale_loss(loss)
        if weights := self.trainable_weights:
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=2)
        return self._metrics_of_step(x, y, y_pred, sample_weight)

    def test_step(self, data: Any) -> Any:
        """Update the metrics from one batch, and return the logs."""
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self._forward(x, training=False)
        self._tracked_loss(x, y, y_pred, sample_weight, training=False)
        return self._metrics_of_step(x, y, y_pred, sample_weight)

    def predict_step(self, data: Any) -> Any:
        """Return the model's output for one batch."""
        return self._forward(unpack_x_y_sample_weight(data)[0], training=False)

    def _make_function(self, mode: str, force: bool) -> CompiledStep:
        function = getattr(self, f"{mode}_function")
        if function is None or force:
            step = getattr(self, f"{mode}_step")
            step = step if mode == "predict" else distribution.on_replicas(self, step)
            kind = PredictStep if mode == "predict" else CompiledStep
            prepare = functools.partial(self._prepare, mode)
            function = kind(step, self.run_eagerly, prepare, self.steps_per_execution)
            setattr(self, f"{mode}_function", function)
        return function

    def _prepare(self, mode: str, batch: FlatBatch) -> None:
        """Make the optimizer's variables early, because a step that makes variables is traced twice."""
        is_stock = mode == "train" and type(self).train_step is Trainer.train_step
        is_waiting = is_stock and self.optimizer is not None and not self.optimizer.built
        if is_waiting and self.trainable_weights and all(layer.built for layer in self._flatten_layers()):
            self.optimizer.build(self.trainable_weights)

    def make_train_function(self, force: bool = False) -> CompiledStep:
        """Return the compiled `train_step`. With `force` it is traced anew."""
        return self._make_function("train", force)

    def make_test_function(self, force: bool = False) -> CompiledStep:
        """Return the compiled `test_step`. With `force` it is traced anew."""
        return self._make_function("test", force)

    def make_predict_function(self, force: bool = False) -> CompiledStep:
        """Return the compiled `predict_step`. With `force` it is traced anew."""
        return self._make_function("predict", force)

    def _function(self, mode: str) -> Any:
        """Return what runs the steps now. A callback may have replaced it, or compiled the model again."""
        if getattr(self, f"{mode}_function") is None:
            made = getattr(self, f"make_{mode}_function")()
            # An override may keep the function, return it, or both.
            return getattr(self, f"{mode}_function") or made
        return getattr(self, f"{mode}_function")

    def _callback_list(self, callbacks: Any, verbose: Any, **options: Any) -> Any:
        if isinstance(callbacks, keras_callbacks.CallbackList):
            return callbacks
        return keras_callbacks.CallbackList(
            callbacks, add_progbar=verbose != 0, verbose=verbose, model=self, **options
        )

    def _run_epoch(
        self, mode: str, epochs: Epochs, callbacks: Any, keep: Callable[[Any], Any] | None = None
    ) -> Any:
        """Run a step on each batch, between the callbacks. Return what the last one gave."""
        stop = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}[mode]
        begin, end = (getattr(callbacks, f"on_{mode}_batch_{when}") for when in ("begin", "end"))
        is_heard = _hears_batches(callbacks, mode)
        result = {}
        for first, last, batches in epochs:
            if is_heard:
                begin(first)
            result = execute(self._function(mode), batches, predicts=keep is not None)
            if keep:
                keep(result)
            if is_heard:
                end(last, {"outputs": result} if keep else result)
            if getattr(self, stop):
                break
        return result

    @traceback_utils.filter_traceback
    @distribution.in_scope
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and most < epochs:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        self._eval_epoch_iterator = None
        if validation_split and validation_data is None:
            split = array_slicing.train_validation_split((x, y, sample_weight), validation_split)
            (x, y, sample_weight), validation_data = split
        source = self._epochs(
            x, y, sample_weight, batch_size, steps_per_epoch, shuffle=shuffle, class_weight=class_weight
        )
        if validation_data is not None:
            held_out = dict(zip(("x", "y", "sample_weight"), unpack_x_y_sample_weight(validation_data)))
            validation = {"batch_size": validation_batch_size or batch_size, "steps": validation_steps}
        callbacks = self._callback_list(
            callbacks, verbose, add_history=True, epochs=epochs, steps=source.num_batches
        )
        source.reset()
        self.stop_training = False
        self.make_train_function()
        callbacks.on_train_begin()
        logs = None
        of_step: Any = {}
        # `BackupAndRestore` sets `_initial_epoch` when training begins.
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            # An epoch without data still reports the metrics of the others, so that histories line up.
            of_step = self._run_epoch("train", source, callbacks) or of_step
            logs = dict(self._get_metrics_result_or_logs(of_step))
            if validation_data is not None and self._should_eval(epoch, validation_freq):
                if self._eval_epoch_iterator is None:
                    self._eval_epoch_iterator = self._epochs(**held_out, **validation)
                # Through `evaluate`, because a subclass may override it.
                scores = self.evaluate(
                    **held_out,
                    callbacks=callbacks,
                    return_dict=True,
                    _use_cached_eval_dataset=True,
                    **validation,
                )
                logs.update({f"val_{name}": value for name, value in scores.items()})
            callbacks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        if getattr(self.optimizer, "built", False) and epochs > 0:
            self.optimizer.finalize_variable_values(self.trainable_weights)
        self._eval_epoch_iterator = None
        callbacks.on_train_end(logs=logs)
        return self.history

    def _epochs(
        self, x: Any, y: Any, sample_weight: Any, batch_size: Any, steps: Any, **options: Any
    ) -> Epochs:
        options |= {"steps_per_epoch": steps, "steps_per_execution": self.steps_per_execution}
        return Epochs(x, y, sample_weight, batch_size=batch_size, **options)

    @traceback_utils.filter_traceback
    @distribution.in_scope
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        is_validation = kwargs.pop("_use_cached_eval_dataset", False)
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        source = self._eval_epoch_iterator if is_validation else None
        source = source or self._epochs(x, y, sample_weight, batch_size, steps)
        callbacks = self._callback_list(callbacks, verbose, epochs=1, steps=source.num_batches)
        # Validation starts from the first batch in every epoch.
        source.reset()
        self.stop_evaluating = False
        self.make_test_function()
        callbacks.on_test_begin()
        self.reset_metrics()
        logs = self._get_metrics_result_or_logs(self._run_epoch("test", source, callbacks))
        logs = python_utils.pythonify_logs(logs)
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @traceback_utils.filter_traceback
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        source = self._epochs(distribution.as_read(x), None, None, batch_size, steps)
        callbacks = self._callback_list(callbacks, verbose, epochs=1, steps=source.num_batches)
        self.make_predict_function()
        self.stop_predicting = False
        callbacks.on_predict_begin()
        outputs: list[Any] = []
        self._run_epoch("predict", source, callbacks, outputs.append)
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("`predict` got no data: `x` gave no batches.")
        return _as_arrays(joined(outputs))

    @distribution.in_scope
    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        data = (x, y, sample_weight)
        if class_weight is not None:
            data = with_class_weight(data, class_weight)
        return self._on_batch("train", data, return_dict)

    @distribution.in_scope
    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        return self._on_batch("test", (x, y, sample_weight), return_dict)

    def _on_batch(self, mode: str, data: Any, as_dict: bool) -> Any:
        function = self._function(mode)
        is_compiled = (
            type(function) is CompiledStep and not self.run_eagerly and self._distribute_strategy is None
        )
        if is_compiled and function.report:
            function.report.reset_metrics(self)
        else:
            self.reset_metrics()
        logs = execute(function, [as_batch(data)], predicts=False)
        if self._distribute_strategy is not None:
            logs = self._get_metrics_result_or_logs(logs)
        logs = python_logs(logs)
        if not is_compiled:
            return logs if as_dict else self._flatten_metrics_in_order(logs)
        if function.report is None or function.report.names != list(logs):
            function.report = MetricsReport(self, logs)
        return logs if as_dict else function.report.in_order(logs)

    def predict_on_batch(self, x: Any) -> Any:
        function = self.predict_function or self._function("predict")
        return _as_arrays(execute(function, [as_batch((x,))], predicts=True))

    def compiled_loss(
        self, y: Any, y_pred: Any, sample_weight: Any = None, regularization_losses: Any = None
    ) -> Any:
        """Keras 2's way to compute the loss, which also adds it to the `loss` metric."""
        loss = self.compute_loss(x=None, y=y, y_pred=y_pred, sample_weight=sample_weight)
        rows = shape(tree.flatten(y_pred)[0])[0]
        self._loss_tracker.update_state(distribution.unscaled(loss), sample_weight=rows)
        return loss

    @property
    def compiled_metrics(self) -> _CompiledMetrics:
        """Keras 2's way to update the metrics that `compile` was given."""
        return _CompiledMetrics(self)


class _CompiledMetrics:
    def __init__(self, model: Trainer) -> None:
        self._model = model

    def update_state(self, y: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if self._model._compile_metrics is not None:
            self._model._compile_metrics.update_state(y, y_pred, sample_weight)


def _as_arrays(result: Any) -> Any:
    if type(result) is EagerTensor and result._value.ndim:
        return result._value.copy()
    return tree.map_structure(
        lambda x: x if is_composite(x) else convert_to_numpy(x)[()], result, none_is_leaf=False
    )


def _hears_batches(callbacks: Any, mode: str) -> bool:
    """Whether any callback acts on single batches. Telling the others costs as much as a small step."""
    if type(callbacks) is not keras_callbacks.CallbackList:
        return True
    hooks = [f"on_{prefix}batch_{when}" for prefix in (f"{mode}_", "") for when in ("begin", "end")]
    return any(
        getattr(getattr(callback, hook, None), "__func__", None)
        is not getattr(keras_callbacks.Callback, hook)
        for callback in callbacks.callbacks
        for hook in hooks
    )
