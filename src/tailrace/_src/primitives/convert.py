"""Turning Python values, arrays and tensor-like objects into tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import conversions, dtypes
from tailrace._src.core.arrays import refusal, to_array
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType

CONSTANT = Primitive(
    "constant",
    infer=lambda value, dtype: TensorType(dtype, value.shape),
    evaluate=lambda value, dtype: value,
    gradient=(),
    kind=Kind.CONSTANT,
)

_PLAIN = (int, float, bool, complex, str, bytes)
_HOLD_INT32 = {dtypes.int32, dtypes.int64, dtypes.float64}


def constant(array: Array, dtype: DType) -> Tensor:
    """Wrap an array that nobody will write. While tracing, the result is symbolic."""
    if context.builder is None:
        return EagerTensor(array, dtype)
    return apply(CONSTANT, value=np.asarray(array), dtype=dtype)


def is_tensor_like(value: Any) -> bool:
    """Whether `value` is a tensor, or an object such as a variable that stands for one."""
    if isinstance(value, Tensor) or hasattr(type(value), "__tf_tensor__"):
        return True
    return is_registered(value) and bool(getattr(value, "is_tensor_like", False))


def is_registered(value: Any) -> bool:
    """Whether a function was registered to convert values of this class."""
    return bool(conversions.REGISTERED and conversions.functions_for(type(value)))


def _first_tensor(items: Sequence[Any]) -> Any:
    """Return the first tensor in nested lists. Objects that adapt to any dtype come last."""
    weak = None
    for item in items:
        if type(item) in _PLAIN:
            continue
        found = _first_tensor(item) if isinstance(item, (list, tuple)) else item
        if found is not None and is_tensor_like(found):
            if not getattr(found, "_is_weak", False):
                return found
            weak = found if weak is None else weak
    return weak


def _own_dtype(value: Any) -> DType | None:
    dtype = None if getattr(value, "_is_weak", False) else getattr(value, "dtype", None)
    # A Keras variable gives its dtype's name.
    return dtypes.as_dtype(dtype) if type(dtype) is str else dtype


def _stacked(items: Sequence[Any], first: Any, dtype: DType | None, hint: DType | None) -> Tensor:
    """Convert a list that has tensors in it. Unlike a lone tensor, they are cast to `dtype`."""
    from tailrace._src.primitives.array.indexing import stack
    from tailrace._src.primitives.math.elementwise import cast

    own = _own_dtype(first)
    hint, parts = own or hint, []
    for item in items:
        if is_tensor_like(item):
            part = convert(item, None, dtype or hint)
        else:
            part = convert(item, dtype, hint)
            if part.dtype is not (dtype or own or part.dtype) and type(item) in _PLAIN:
                raise refusal(item, dtype or first.dtype)
        parts.append(part if dtype is None else cast(part, dtype))
    return stack(parts)


def _of_array(array: Array, dtype: DType | None, hint: DType | None) -> Tensor:
    """Convert an array while tracing."""
    from tailrace._src.primitives.math.elementwise import cast

    assert context.builder is not None
    if (live := context.builder.following(array)) is None:
        return constant(*to_array(array, dtype, hint))
    return cast(live, to_array(np.zeros(1, array.dtype), dtype, hint)[1])


def convert(value: Any, dtype: DType | None = None, hint: DType | None = None) -> Tensor:
    """Return `value` as a tensor. It must have `dtype`; a value with no dtype of its own prefers `hint`.

    An object converts itself with `__tf_tensor__(dtype=None, name=None)`. If it sets `_is_weak` it has
    no dtype of its own, like a Python number, and is given the hint as `dtype`.
    """
    kind = type(value)
    if kind is not EagerTensor and kind is not SymbolicTensor:
        if kind is float or kind is int:
            # The common case of `x * 2.0`, without the general rules.
            target = dtype or hint
            if (
                (target is dtypes.float32 and -1e38 < value < 1e38)
                or (target is dtypes.float64 and kind is float)
                or (kind is int and target in _HOLD_INT32 and -(2**31) <= value < 2**31)
            ):
                return constant(np.array(value, target.numpy), target)
        if (
            conversions.REGISTERED
            and conversions.functions_for(kind)
            and (made := conversions.converted(value, dtype, hint)) is not None
        ):
            value = made
        elif kind is list or kind is tuple or not hasattr(kind, "__tf_tensor__"):
            if isinstance(value, (list, tuple)) and (first := _first_tensor(value)) is not None:
                return _stacked(value, first, dtype, hint)
            if isinstance(value, np.ndarray) and context.builder is not None:
                return _of_array(value, dtype, hint)
            if not isinstance(value, Tensor):
                return constant(*to_array(value, dtype, hint))
        else:
            value = value.__tf_tensor__(dtype or (hint if getattr(value, "_is_weak", False) else None))
    if dtype is not None and value.dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for a Tensor with dtype {value.dtype.name}."
            " Use `tf.cast`."
        )
    return value  # type: ignore[no-any-return]


_NUMBERS: dict[tuple[Any, ...], Tensor] = {}
_MOST_NUMBERS = 256


def eager_operand(value: Any, hint: DType) -> Tensor:
    """Convert what stands beside an eager tensor. Nobody can watch a number's tensor, so those are reused."""
    kind = type(value)
    if kind is not float and kind is not int:
        return convert(value, None, hint)
    # The text tells -0.0 from 0.0.
    key = value or str(value), kind, hint.name
    if (found := _NUMBERS.get(key)) is None:
        if len(_NUMBERS) >= _MOST_NUMBERS:
            _NUMBERS.clear()
        found = _NUMBERS[key] = convert(value, None, hint)
    return found


def convert_all(values: Sequence[Any], hint: DType | None = None) -> list[Tensor]:
    """Convert operands that should share a dtype: the first tensor's, or else the first value's."""
    first = values[0] if values and type(values[0]) is EagerTensor else _first_tensor(values)
    if first is not None:
        hint = first.dtype if type(first) is EagerTensor else _own_dtype(first) or hint
    tensors = []
    for value in values:
        tensors.append(convert(value, None, hint))
        hint = hint or tensors[0].dtype
    return tensors
