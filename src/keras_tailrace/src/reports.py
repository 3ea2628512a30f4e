"""What `train_on_batch` and `test_on_batch` do around a step: reset the metrics, and put the logs in order.

Keras visits every layer for each of these, which takes longer than a small compiled step.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.src.trainers.compile_utils import CompileMetrics
from keras.src.utils import python_utils

from keras_tailrace.src.user_code import is_users
from tailrace._src.core.tensor import EagerTensor


def python_logs(logs: Any) -> dict[str, Any]:
    """Return a step's logs as one flat dict, with floats for scalars."""
    if type(logs) is dict and all(map(_is_real_scalar, logs.values())):
        return {name: float(logs[name]._value) for name in sorted(logs)}
    return python_utils.pythonify_logs(logs)


def _is_real_scalar(x: Any) -> bool:
    return type(x) is EagerTensor and x.dtype.is_floating and not x._value.ndim


def _with_inner(metrics: Any) -> Iterator[Any]:
    for metric in metrics:
        yield metric
        yield from _with_inner(metric.metrics if isinstance(metric, CompileMetrics) else metric._metrics)


class MetricsReport:
    """What one compiled step has shown about a model's metrics. It holds until the logs have other names."""

    def __init__(self, model: Any, logs: dict[str, Any]) -> None:
        self.names = list(logs)
        order = model._flatten_metrics_in_order({name: name for name in logs})
        self._order = [order] if len(logs) == 1 else order
        metrics = list(_with_inner(model.metrics))
        # Keras's own metrics start from zeros. The user's may do anything.
        self._is_stock = not any(map(is_users, [model.reset_metrics, *(m.reset_state for m in metrics)]))
        cells = {id(v): v.handle for metric in metrics for v in metric.variables}.values()
        self._zeros = [(cell, np.zeros(cell.get().shape, cell.dtype.numpy)) for cell in cells]

    def reset_metrics(self, model: Any) -> None:
        """Do what the model's method does."""
        if not self._is_stock:
            model.reset_metrics()
            return
        for cell, zeros in self._zeros:
            cell.set(zeros.copy())

    def in_order(self, logs: dict[str, Any]) -> Any:
        """Return the values of the logs in the order of the metrics, or the only one."""
        values = [logs[name] for name in self._order]
        return values[0] if len(values) == 1 else values
