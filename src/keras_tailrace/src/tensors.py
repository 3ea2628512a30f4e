"""Making tensors of what Keras passes, with Keras's rules for mixing dtypes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend import config
from keras.src.backend.common import dtypes as keras_dtypes

import tailrace as tf
from keras_tailrace.src.composites import as_dense, composite_shape, is_composite, on_values
from tailrace import DType, Tensor
from tailrace._src.api.numpy.axes import along as along
from tailrace._src.api.numpy.axes import as_axes as as_axes
from tailrace._src.api.numpy.axes import as_axis as as_axis
from tailrace._src.api.numpy.axes import moved as moved
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor
from tailrace._src.primitives import sizes
from tailrace._src.primitives.convert import convert, is_tensor_like

_NUMBERS = (bool, int, float, complex)


def as_dtype(dtype: Any) -> DType:
    """Return the dtype that Keras means. None is its default floating-point type."""
    return dtype if isinstance(dtype, DType) else tf.as_dtype(keras_dtypes.standardize_dtype(dtype))


def tensor(x: Any, dtype: Any = None) -> Tensor:
    """Make a dense tensor, casting it if it has another dtype."""
    wanted = None if dtype is None else as_dtype(dtype)
    if type(x) is not EagerTensor and type(x) is not SymbolicTensor:
        if hasattr(x, "toarray"):
            x = x.toarray()
        elif is_composite(x):
            x = as_dense(x)
        if type(x) is float and wanted is None:
            wanted = as_dtype(None)
        # A hint keeps the digits of a Python number that float32 or int32 would lose.
        x = convert(x, None, None if wanted is tf.bool else wanted)
    return x if wanted is None or x.dtype is wanted else tf.cast(x, wanted)


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    """Make a tensor. A sparse or ragged one stays so, unless that option is False."""
    if type(x) is EagerTensor or not is_composite(x):
        return tensor(x, dtype)
    if isinstance(x, tf.RaggedTensor) and ragged is False:
        return tensor(x.to_tensor(), dtype)
    if isinstance(x, tf.SparseTensor) and sparse is False:
        return tensor(x, dtype)
    return x if dtype is None else on_values(lambda values: tensor(values, dtype), x)


def cast(x: Any, dtype: Any) -> Tensor:
    """Convert to a dtype."""
    return convert_to_tensor(x, as_dtype(dtype))


def convert_to_numpy(x: Any) -> Any:
    """Return a copy of the value as an array. Ragged rows are padded."""
    if is_composite(x):
        x = convert_to_tensor(x, sparse=False, ragged=False)
    return np.array(convert(x) if is_tensor_like(x) else x)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor or a variable, as `tf.is_tensor` would say."""
    is_dense = isinstance(x, (Tensor, tf.Variable, tf.IndexedSlices))
    return is_dense or hasattr(type(x), "_trackable_variable") or is_composite(x)


def shape(x: Any) -> tuple[Any, ...]:
    """Return the sizes: integers, with a scalar tensor for each that is not known while tracing."""
    if is_composite(x):
        return composite_shape(x)
    x = tensor(x)
    return tuple(n if isinstance(n, int) else tf.cast(n, tf.int32) for n in sizes.dims(x))


def rank(x: Tensor) -> int:
    """Return the number of axes."""
    return len(x.shape)


def as_shape(value: Any) -> list[Any]:
    """Return a shape as a list of sizes. One number stands for a vector."""
    if not isinstance(value, (list, tuple, tf.TensorShape)) and not len(getattr(value, "shape", ())):
        value = [value]
    return [n if isinstance(n, int) else tf.cast(n, tf.int32) for n in sizes.as_sizes(value)]


@functools.cache
def _result_type(kinds: tuple[Any, ...], settings: tuple[str, str]) -> DType:
    return tf.as_dtype(keras_dtypes.result_type(*(k.name if isinstance(k, DType) else k for k in kinds)))


def result_type(*kinds: Any) -> DType:
    """Return the dtype for a mix of dtypes and Python's number types."""
    return _result_type(kinds, (config.floatx(), config.x64_mode()))


def _float_for(dtype: DType) -> DType:
    """Return the floating-point type for integers or booleans. 64 bits stay 64."""
    return tf.as_dtype(keras_dtypes.promote_to_float_dtype(dtype.name))


def promote(*values: Any, at_least: Any = None) -> list[Tensor]:
    """Make tensors of one dtype. Python numbers yield to tensors; `at_least=float` rules out integers."""
    items = [x if type(x) in _NUMBERS or getattr(x, "_is_weak", False) else tensor(x) for x in values]
    kinds = [_kind(x) for x in items]
    dtype = kinds[0]
    if not isinstance(dtype, DType) or any(kind is not dtype for kind in kinds):
        dtype = tf.string if any(kind is tf.string for kind in kinds) else result_type(*kinds)
    if at_least is not None and dtype.kind in "biu":
        dtype = _float_for(dtype)
    return [tensor(x, dtype) for x in items]


def _kind(x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.dtype
    # What is left stands for a Python number that converted code computes.
    return type(x) if type(x) in _NUMBERS else {"b": bool, "f": float}.get(convert(x).dtype.kind, int)


def floating(x: Any) -> Tensor:
    """Make a tensor that is not of integers."""
    x = tensor(x)
    return tf.cast(x, _float_for(x.dtype)) if x.dtype.kind in "biu" else x


def of_floats(function: Callable[[Tensor], Any]) -> Callable[[Any], Any]:
    """Make an op that takes integers too."""
    return lambda x: function(floating(x))


def of_tensor(function: Any, prepare: Callable[[Any], Tensor] = tensor) -> Callable[..., Any]:
    """Make an op of a function of `tf.experimental.numpy`, whose own rules would give 64 bits."""
    return lambda x, *args, **kwargs: function(prepare(x), *args, **kwargs)


def of_pair(function: Any, at_least: Any = None) -> Callable[..., Any]:
    """Like `of_tensor`, for two operands. Given one dtype, the function has nothing left to promote."""
    return lambda x1, x2, *args, **kwargs: function(*promote(x1, x2, at_least=at_least), *args, **kwargs)


def counting(x: Any) -> Tensor:
    """Make a tensor that is not of booleans."""
    x = tensor(x)
    return tf.cast(x, tf.int32) if x.dtype is tf.bool else x


def as_indices(x: Any) -> Tensor:
    """Make a tensor of int32 or int64."""
    x = tensor(x)
    return x if x.dtype in (tf.int32, tf.int64) else tf.cast(x, tf.int32 if x.dtype.size < 4 else tf.int64)


def device_scope(device_name: Any) -> contextlib.AbstractContextManager[Any]:
    """Return the scope of `tf.device`."""
    return tf.device(device_name)


class MissingOp(NotImplementedError, AttributeError):
    """An op that this backend lacks. It is an AttributeError so that Keras finds its own fallbacks."""


def missing_ops(module: str) -> Callable[[str], Any]:
    """Return the `__getattr__` for a module of ops."""

    def find(name: str) -> Any:
        family = module.rpartition(".")[2]
        raise MissingOp(f"The tailrace backend has no op `{family}.{name}`; docs/keras.md lists its limits.")

    return find
