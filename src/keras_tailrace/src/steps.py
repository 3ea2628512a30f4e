"""A model's `train_step`, `test_step` or `predict_step`, compiled for the batches that it meets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tailrace as tf
from keras_tailrace.src.batches import Batch, as_batch
from tailrace._src.autograph.conversion import maybe_converted

# Code for fixed shapes is the fastest, and most data has two: full batches and the last one.
_FIXED_SHAPES = 3


class Step:
    """Calls a step on a batch. Once shapes have varied enough, one graph serves all of them."""

    def __init__(self, step: Callable[[Any], Any], eagerly: bool, prepare: Callable[[Batch], None]) -> None:
        self._step, self._eagerly, self._prepare = step, eagerly, prepare
        # By the nesting, dtypes and shapes of a batch.
        self._exact: dict[Any, Callable[..., Any]] = {}
        # By the nesting, dtypes and ranks: how many graphs there are, and the sizes that never changed.
        self._families: dict[Any, tuple[int, list[Any], Callable[..., Any]]] = {}

    def run(self, batch: Batch) -> Any:
        """Run the step."""
        form, tensors = batch
        if self._eagerly:
            return self._step(batch.nested())
        key = (form, *[(x.dtype, x._value.shape) for x in tensors])
        function = self._exact.get(key)
        if function is None:
            function = self._exact[key] = self._function_for(batch)
        return function(*tensors)

    def __call__(self, iterator: Any) -> Any:
        """Run the step on the next batch, as `model.train_function` does on TensorFlow."""
        return self.run(as_batch(next(iter(iterator))))

    def _function_for(self, batch: Batch) -> Callable[..., Any]:
        form, step = batch.form, self._step
        shapes: list[Any] = [x._value.shape for x in batch.tensors]
        family = (form, *[(x.dtype, x._value.ndim) for x in batch.tensors])
        count, common, general = self._families.get(family, (0, shapes, step))
        if not count:
            self._prepare(batch)
        joined = [tuple(m if m == n else None for m, n in zip(*pair)) for pair in zip(common, shapes)]
        if count > _FIXED_SHAPES and joined == common:
            return general

        def flat_step(*tensors: Any) -> Any:
            return maybe_converted(step)(Batch(form, list(tensors)).nested())

        flat_step.__name__ = getattr(step, "__name__", "step")
        specs = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(joined, batch.tensors)]
        function = tf.function(flat_step, input_signature=specs if count >= _FIXED_SHAPES else None)
        self._families[family] = count + 1, joined, function
        return function
