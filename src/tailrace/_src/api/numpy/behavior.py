"""Makes tensors behave as NumPy's arrays do: promotion in operators, indexing with arrays, and methods.

The operators are replaced, so that a program which does not ask for this pays nothing for it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.api.numpy import elementwise, indexing, products, promotion, reductions, shaping
from tailrace._src.core.source import KERAS_BACKEND, LIBRARY
from tailrace._src.core.tensor import Operators, Tensor
from tailrace._src.function.cache import forget_traces
from tailrace._src.primitives.convert import is_tensor_like

Operator = Callable[[Any, Any], Any]
_AUTOGRAPH = os.path.join(LIBRARY, "_src", "autograph", "")
_ARRAYS = (int, float, complex, list, tuple, np.ndarray, np.number, np.bool_)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_PROMOTING = (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "lt", "le", "gt", "ge", "eq", "ne")
_STRICT = {name: vars(Operators)[f"__{name}__"] for name in (*_PROMOTING, "matmul", "rmatmul", "getitem")}


def _is_for_user() -> bool:
    """Whether the user's code applies the operator that asks. AutoGraph's runtime does so on its behalf.

    The library's own code counts on a NumPy constant taking the dtype of the tensor beside it.
    """
    path = sys._getframe(2).f_code.co_filename
    return not path.startswith((LIBRARY, KERAS_BACKEND)) or path.startswith(_AUTOGRAPH)


def _is_array(value: Any) -> bool:
    return isinstance(value, _ARRAYS) or is_tensor_like(value)


def _promoting(strict: Operator) -> Operator:
    def method(self: Any, other: Any) -> Any:
        is_alike = isinstance(other, Tensor) and other.dtype is self.dtype
        if is_alike or not _is_array(other) or self.dtype.kind == "s" or not _is_for_user():
            return strict(self, other)
        return strict(*promotion.promote(self, other))

    return method


def _matmul(self: Any, other: Any) -> Any:
    return (products.matmul if _is_array(other) else _STRICT["matmul"])(self, other)


def _rmatmul(self: Any, other: Any) -> Any:
    return products.matmul(other, self) if _is_array(other) else _STRICT["rmatmul"](self, other)


def _getitem(self: Any, key: Any) -> Any:
    return (indexing.getitem if _is_for_user() else _STRICT["getitem"])(self, key)


def _reshape(self: Tensor, *newshape: Any, order: str = "C") -> Tensor:
    """Give the elements another shape: one sequence, or an argument for each size."""
    return shaping.reshape(self, newshape[0] if len(newshape) == 1 else newshape, order)


def _transpose(self: Tensor, *order: Any, axes: Any = None) -> Tensor:
    """Put the axes in another order: one sequence, or an argument for each. The default is the reverse."""
    return shaping.transpose(self, order[0] if len(order) == 1 else order or axes)


def _tolist(self: Tensor) -> Any:
    """Return the value as Python's lists and numbers."""
    return np.asarray(self.numpy()).tolist()


_MEMBERS = {
    "T": property(shaping.transpose),
    "__round__": elementwise.around,
    "astype": promotion.asarray,
    "clip": elementwise.clip,
    "data": property(lambda self: self),
    "flatten": shaping.flatten,
    "max": reductions.amax,
    "mean": reductions.mean,
    "min": reductions.amin,
    "ravel": shaping.ravel,
    "reshape": _reshape,
    "size": property(shaping.size),
    "tolist": _tolist,
    "transpose": _transpose,
}
_PROMOTED = {name: _promoting(_STRICT[name]) for name in _PROMOTING} | {
    "matmul": _matmul,
    "rmatmul": _rmatmul,
}


def experimental_enable_numpy_behavior(
    prefer_float32: bool = False, dtype_conversion_mode: str = "legacy"
) -> None:
    """Give tensors NumPy's methods and indexing and, unless the mode is "off", its promotion in operators.

    With `prefer_float32`, Python's floats count as float32. Functions are traced again when next called.
    """
    if dtype_conversion_mode in ("all", "safe"):
        raise NotImplementedError(
            f'tailrace has no weakly typed tensors, which {dtype_conversion_mode!r} needs. Use "legacy".'
        )
    if dtype_conversion_mode not in ("legacy", "off"):
        raise ValueError(f'`dtype_conversion_mode` must be "legacy" or "off", not {dtype_conversion_mode!r}.')
    operators = (_PROMOTED if dtype_conversion_mode == "legacy" else {}) | {"getitem": _getitem}
    wanted = {f"__{name}__": method for name, method in (_STRICT | operators).items()}
    if wanted.items() <= vars(Operators).items() and promotion.settings.prefer_float32 == prefer_float32:
        return
    promotion.settings.prefer_float32 = bool(prefer_float32)
    for name, method in wanted.items():
        setattr(Operators, name, method)
    for name, member in _MEMBERS.items():
        setattr(Tensor, name, member)
    forget_traces()


EXPORTS = {
    "experimental_enable_numpy_behavior": "experimental.numpy.experimental_enable_numpy_behavior",
}
