"""The functions outside `tf.sparse` that take sparse tensors. The first sparse tensor installs them."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from typing import Any

from tailrace._src.api.array import creation, shaping
from tailrace._src.api.math import arithmetic, segments
from tailrace._src.api.sparse import counting
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.values.sparse import SparseTensor

# They work on the values alone. All but the two scaled Bessel functions keep zeros as they are.
_ON_VALUES = {
    "tailrace": "cast",
    "tailrace.math": """
        abs asin asinh atan atanh bessel_i0e bessel_i1e erf negative sign sin sqrt square tan tanh
    """,
}


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    first = next(iter(inspect.signature(function).parameters))

    def run(*args: Any, **kwargs: Any) -> Any:
        x = args[0] if args else kwargs.pop(first)
        if not isinstance(x, SparseTensor):
            return NotImplemented
        return x.with_values(function(x.values, *args[1:], **kwargs))

    return run


def _shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    return ew.cast(input.dense_shape, shaping.index_dtype(out_type or dtypes.int32, "shape"))


def _size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    return reduce(_shape(input, out_type), [0], "multiply")


def _rank(input: Any, name: str | None = None) -> Tensor:
    return shaping.size(input.dense_shape)


def _multiply(x: Any, y: Any, name: str | None = None) -> Any:
    return y * x if isinstance(y, SparseTensor) and not isinstance(x, SparseTensor) else NotImplemented


def install() -> None:
    """Give the functions their overloads."""
    table: dict[Any, Callable[..., Any]] = {
        creation.is_tensor: lambda x: isinstance(x, SparseTensor),
        shaping.shape: _shape,
        shaping.size: _size,
        shaping.rank: _rank,
        arithmetic.multiply: _multiply,
        segments.bincount: counting.dense_bincount,
    }
    for module, names in _ON_VALUES.items():
        functions = [getattr(importlib.import_module(module), name) for name in names.split()]
        table |= {function: _on_values(function) for function in functions}
    for function, run in table.items():
        overload(function, SparseTensor)(run)
