"""The functions that `tf.register_tensor_conversion_function` was given."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.hooks import methods_run
from tailrace._src.core.tensor import Tensor

_NUMBERS = (int, float, bool, complex)


class _Conversion(NamedTuple):
    kinds: tuple[type, ...]
    function: Callable[..., Any]
    priority: int


REGISTERED: list[_Conversion] = []


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Have `conversion_func(value, dtype=None, name=None, as_ref=False)` make tensors of a class's instances.

    It returns a tensor, or NotImplemented to pass the value on. Smaller priorities are asked first.
    """
    kinds = base_type if isinstance(base_type, tuple) else (base_type,)
    if not all(isinstance(kind, type) for kind in kinds):
        raise TypeError(f"Argument `base_type` must be a type or a tuple of types. Obtained: {base_type}")
    if any(kind in _NUMBERS or issubclass(kind, (np.generic, np.ndarray)) for kind in kinds):
        raise TypeError("Cannot register conversions for Python numeric types and NumPy scalars and arrays.")
    if not callable(conversion_func):
        raise TypeError(f"Argument `conversion_func` must be callable. Received {conversion_func}.")
    REGISTERED.append(_Conversion(kinds, conversion_func, priority))
    REGISTERED.sort(key=lambda conversion: conversion.priority)
    functions_for.cache_clear()


def _functions_for(kind: Any) -> tuple[Callable[..., Any], ...]:
    """Return the functions that apply to a class, in the order in which they are asked."""
    return tuple(x.function for x in REGISTERED if issubclass(kind, x.kinds))


functions_for: Any = functools.lru_cache(maxsize=1024)(_functions_for)


def _asked(value: Any, dtype: DType | None) -> Tensor | None:
    if context.builder is not None:
        methods_run(value, *functions_for(type(value)))
    for function in functions_for(type(value)):
        result = function(value, dtype=dtype, name=None, as_ref=False)
        if result is NotImplemented:
            continue
        if hasattr(type(result), "__tf_tensor__") and result is not value:
            result = result.__tf_tensor__()
        if not isinstance(result, Tensor):
            raise RuntimeError(
                f"Conversion function {function!r} for type {type(value)} returned non-Tensor: {result!r:.80}"
            )
        return result
    return None


def converted(value: Any, dtype: DType | None, hint: DType | None) -> Tensor | None:
    """Return the tensor that a registered function makes of a value, if any does."""
    if dtype is None and hint is not None and not isinstance(getattr(value, "dtype", None), DType):
        try:
            return _asked(value, hint)
        except (TypeError, ValueError):
            pass
    return _asked(value, dtype)


EXPORTS = {"register_tensor_conversion_function": "register_tensor_conversion_function"}
