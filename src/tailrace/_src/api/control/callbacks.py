"""Running ordinary Python from a graph."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.autodiff.callbacks import differentiable_callback
from tailrace._src.autograph.captures import following
from tailrace._src.core import errors, nest, types
from tailrace._src.core.context import as_replica, context, using
from tailrace._src.core.dtypes import BY_NUMPY, float64
from tailrace._src.core.errors import OpError
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.specs import TensorSpec, type_spec_from_value
from tailrace._src.values.type_spec import CompositeTensor, TypeSpec

_ERROR_CLASSES: dict[type[Exception], type[OpError]] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
}


class Callback:
    """A user's function as a graph calls it: from arrays to arrays of the promised types."""

    def __init__(self, function: Callable[..., Any], results: Sequence[TensorType], on_tensors: bool) -> None:
        self.function, self.results = function, results
        following.called_back(function)
        # A graph runs outside any replica, but the function must see the variables of the one that traced it.
        self._replica = context.replica
        # From eager tensors to a list of them, for gradients. A function on arrays has none.
        self.python = self._on_tensors if on_tensors else None

    def __call__(self, *arrays: Array) -> list[Array]:
        # Copies, because the function may keep or change what it is given.
        copies = [np.array(array) for array in arrays]
        try:
            with using(None):
                if self.python:
                    tensors = self.python(*(EagerTensor(x, BY_NUMPY[x.dtype]) for x in copies))
                else:
                    tensors = self._checked(self.on_arrays(*copies))
        except OpError:
            raise
        except Exception as error:
            kind = next(
                (to for of, to in _ERROR_CLASSES.items() if isinstance(error, of)), errors.UnknownError
            )
            raise kind(None, None, f"{type(error).__name__}: {error}") from error
        return [x._value for x in tensors]

    def on_arrays(self, *arrays: Array) -> list[Tensor]:
        """Call a function on arrays. NumPy's results keep their dtype, and Python's take the promised one."""
        values = self._run(*(x if x.ndim else x[()] for x in arrays))
        hints = (None if hasattr(x, "dtype") else t.dtype for x, t in zip(values, self.results))
        return [convert(x, None, hint) for x, hint in zip(values, hints)]

    def _on_tensors(self, *tensors: Tensor) -> list[Tensor]:
        values = self._run(*tensors)
        return self._checked([convert(x, None, t.dtype) for x, t in zip(values, self.results)])

    def _run(self, *arguments: Any) -> Sequence[Any]:
        """Call the function, and return one value for each promised result."""
        with contextlib.nullcontext() if self._replica is None else as_replica(self._replica):
            result = self.function(*arguments)
        count = len(self.results)
        if not count:
            return []
        several = isinstance(result, (list, tuple)) and (count > 1 or len(result) == 1)
        values = result if several else [] if result is None else [result]
        if len(values) != count:
            raise ValueError(f"the function returned {len(values)} values, but `Tout` has {count}")
        return values

    def _checked(self, tensors: list[Tensor]) -> list[Tensor]:
        for position, (x, promised) in enumerate(zip(tensors, self.results)):
            if x.dtype is not promised.dtype:
                raise TypeError(f"result {position} is {x.dtype.name}, but `Tout` says {promised.dtype.name}")
            if not types.compatible(x._type.shape, promised.shape):
                raise ValueError(f"result {position} has shape {x.shape}, but `Tout` says {promised.shape}")
        return tensors


def _is_composite(x: Any) -> bool:
    """Whether a value or a spec is that of a composite tensor which does not convert to a plain one."""
    if isinstance(x, TypeSpec):
        return not isinstance(x, TensorSpec)
    return isinstance(x, CompositeTensor) and not is_tensor_like(x)


def _on_components(func: Any, inp: Sequence[Any], declared: Sequence[Any]) -> list[Any]:
    """Call a function that takes or returns composite tensors. The graph sees their components."""
    arguments = [x if _is_composite(x) else convert(x) for x in inp]
    taken = list(map(type_spec_from_value, arguments))
    given = [t if isinstance(t, TypeSpec) else TensorSpec(None, t) for t in declared]

    def on_tensors(*tensors: Tensor) -> list[Any]:
        result = func(*nest.pack_sequence_as(taken, tensors, expand_composites=True))
        values = result if isinstance(result, (list, tuple)) and len(result) == len(given) else [result]
        parts = []
        for spec, value in zip(given, values):
            if _is_composite(spec) and not spec.is_compatible_with(value):
                raise ValueError(f"the function returned {value!r:.200}, but `Tout` says {spec}")
            parts += spec._to_tensor_list(value) if _is_composite(spec) else [value]
        return parts

    flat = nest.flatten(arguments, expand_composites=True)
    results = _call(on_tensors, flat, nest.flatten(given, expand_composites=True), on_tensors=True)
    return nest.pack_sequence_as(given, results, expand_composites=True)  # type: ignore[no-any-return]


def _call(func: Any, inp: Any, declared: Any, on_tensors: bool) -> Any:
    if declared is None:
        raise TypeError("Missing required argument: `Tout`, the dtypes that the function returns.")
    if func is None:
        return lambda function: _call(function, inp, declared, on_tensors)
    if not callable(func):
        raise ValueError(f"Expected `func` to be callable, but got {func!r:.80}.")
    if inp is None:
        return functools.wraps(func)(lambda *args: _call(func, args, declared, on_tensors))
    if not isinstance(inp, (list, tuple)):
        raise TypeError(f"`inp` must be a list of tensors, not a {type(inp).__name__}.")
    several = isinstance(declared, (list, tuple))
    if on_tensors and any(map(_is_composite, [*inp, *(declared if several else [declared])])):
        results = _on_components(func, inp, declared if several else [declared])
        return results if several else results[0]
    specs = [
        t if isinstance(t, TensorSpec) else TensorSpec(None, t) for t in (declared if several else [declared])
    ]
    function = Callback(func, [spec._type for spec in specs], on_tensors)
    if context.builder is None and not on_tensors:
        # As in TensorFlow, this is a plain call: errors and dtypes are the function's own, and None passes.
        results = function.on_arrays(*(np.array(x if x is None else convert(x)._value) for x in inp))
    else:
        results = differentiable_callback(function, list(map(convert, inp)), function.results)
    return results if several else results[0]


def py_function(func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None) -> Any:
    """Call `func(*inp)` on eager tensors every time that the graph runs. Without `inp`, it decorates.

    `Tout` gives the dtype or spec of each result. With a dtype the shape is unknown: see `ensure_shape`.
    """
    return _call(func, inp, Tout, on_tensors=True)


def numpy_function(
    func: Any = None, inp: Any = None, Tout: Any = None, stateful: bool = True, name: str | None = None
) -> Any:
    """Like `py_function`, but `func` takes and returns NumPy arrays, and has no gradient."""
    return _call(func, inp, Tout, on_tensors=False)


def timestamp(name: str | None = None) -> Tensor:
    """Return the seconds since the Unix epoch, as float64, read in program order when the graph runs."""
    now: Tensor = numpy_function(time.time, [], TensorSpec((), float64))
    return now


EXPORTS = {"timestamp": "timestamp", "py_function": "py_function", "numpy_function": "numpy_function"}
