"""A model's `train_step`, `test_step` or `predict_step`, compiled for the batches that it meets."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree

import tailrace as tf
from keras_tailrace.src.batches import FlatBatch, as_batch
from keras_tailrace.src.composites import is_ragged, is_sparse
from keras_tailrace.src.reports import MetricsReport
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core.types import join_shapes

# Code for fixed shapes is the fastest, and most data has two: full batches and the last one.
_FIXED_SHAPES = 3


class CompiledStep:
    """Calls a step on a batch. Once shapes have varied enough, one graph serves all of them."""

    def __init__(
        self,
        step: Callable[[Any], Any],
        eagerly: bool,
        prepare: Callable[[FlatBatch], None],
        per_execution: int,
    ) -> None:
        self._step, self._eagerly, self._prepare = step, eagerly, prepare
        self._per_execution = per_execution
        self.report: MetricsReport | None = None
        # By the nesting, dtypes and shapes of a batch.
        self._exact: dict[Any, Callable[..., Any]] = {}
        # By the nesting, dtypes and ranks: how many graphs there are, and the sizes that never changed.
        self._families: dict[Any, tuple[int, list[Any], Callable[..., Any]]] = {}

    def run(self, batch: FlatBatch) -> Any:
        """Run the step."""
        form, tensors = batch
        if self._eagerly:
            return self._step(batch.nested())
        key = (form, *[(x.dtype, x._value.shape) for x in tensors])
        function = self._exact.get(key)
        if function is None:
            function = self._exact[key] = self._function_for(batch)
        return function(*tensors)

    def run_all(self, batches: Sequence[FlatBatch]) -> Any:
        """Run the steps of one execution, and return the logs of the last."""
        for batch in batches:
            logs = self.run(batch)
        return logs

    def __call__(self, iterator: Any) -> Any:
        """Run one execution on the next batches, as `model.train_function` does on TensorFlow."""
        if not (batches := list(map(as_batch, itertools.islice(iterator, self._per_execution)))):
            raise StopIteration
        return self.run_all(batches)

    def _function_for(self, batch: FlatBatch) -> Callable[..., Any]:
        form, step = batch.form, self._step
        shapes: list[Any] = [x._value.shape for x in batch.tensors]
        family = (form, *[(x.dtype, x._value.ndim) for x in batch.tensors])
        count, common, general = self._families.get(family, (0, shapes, step))
        if not count:
            self._prepare(batch)
        widened = list(map(join_shapes, common, shapes))
        if count > _FIXED_SHAPES and widened == common:
            return general

        def flat_step(*tensors: Any) -> Any:
            return maybe_converted(step)(FlatBatch(form, list(tensors)).nested())

        flat_step.__name__ = getattr(step, "__name__", "step")
        specs = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(widened, batch.tensors)]
        function = tf.function(flat_step, input_signature=specs if count >= _FIXED_SHAPES else None)
        self._families[family] = count + 1, widened, function
        return function


class PredictStep(CompiledStep):
    """A step whose results for all batches count."""

    def run_all(self, batches: Sequence[FlatBatch]) -> Any:
        """Run the steps of one execution, and return their outputs as one batch."""
        return self.run(batches[0]) if len(batches) == 1 else joined(list(map(self.run, batches)))


def joined(outputs: Sequence[Any]) -> Any:
    """Make one batch of several outputs of `predict_step`. Scalars become a vector."""

    def join(*parts: Any) -> Any:
        if is_sparse(parts[0]):
            return tf.sparse.concat(0, list(parts))
        if is_ragged(parts[0]):
            return tf.concat(list(parts), 0)
        tensors = [tf.convert_to_tensor(part) for part in parts]
        return tf.concat(tensors, 0) if tensors[0].shape.rank else tf.stack(tensors)

    return outputs[0] if len(outputs) == 1 else tree.map_structure(join, *outputs, none_is_leaf=False)


def execute(function: Any, batches: Sequence[FlatBatch], predicts: bool) -> Any:
    """Give the batches of one execution to a model's function, which may be the user's own."""
    if isinstance(function, CompiledStep):
        return function.run_all(batches)
    data = [batch.nested() for batch in batches]
    return function(data if predicts else iter(data))
