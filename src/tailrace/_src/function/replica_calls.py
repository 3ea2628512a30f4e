"""The calls of a function that only a strategy's replicas made. A saved model has a graph for each."""

from __future__ import annotations

import weakref
from typing import Any, TypeAlias

from tailrace._src.core import nest
from tailrace._src.core.tensor import Tensor
from tailrace._src.function.polymorphic import Function
from tailrace._src.values.specs import TensorSpec

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

# By a function's state. `run` traces the Python function itself, which leaves the state no trace.
_GIVEN_TO_RUN: weakref.WeakKeyDictionary[Any, dict[str, Arguments]] = weakref.WeakKeyDictionary()


def _is_plain(arguments: Arguments) -> bool:
    """Whether a file can hold them. Any other object might also keep its function alive."""
    leaves = nest.flatten(arguments)
    return all(x is None or isinstance(x, (TensorSpec, int, float, str)) for x in leaves)


def note(function: Function, arguments: Arguments) -> None:
    """Hear that `strategy.run` is tracing a function, with these arguments for the first replica."""
    specs = nest.map_structure(
        lambda x: TensorSpec(x.shape, x.dtype) if isinstance(x, Tensor) else x, arguments
    )
    if _is_plain(specs):
        _GIVEN_TO_RUN.setdefault(function._state, {})[repr(specs)] = specs


def calls_of(function: Function) -> list[Arguments]:
    """Return the arguments that replicas have called a function with, with specs for tensors."""
    of_replicas = function._state.of_replicas
    states = list(of_replicas.values()) if of_replicas else []
    traces = [trace for state in states for trace in state.cache.traces.values()]
    calls = [trace.key.parameters.unflatten(trace.specs) for trace in traces]
    return [*filter(_is_plain, calls), *_GIVEN_TO_RUN.get(function._state, {}).values()]
