"""What Keras's ops do with ragged and sparse operands.

An op that is not listed here makes a sparse tensor dense, and refuses a ragged one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tailrace as tf
from keras_tailrace.src.composites import is_composite, is_ragged, is_sparse, on_values
from keras_tailrace.src.ops import nn, numpy
from keras_tailrace.src.tensors import as_shape, cast, convert_to_tensor, promote, result_type
from tailrace._src.core.overloads import PLAIN

Op = Callable[..., Any]

# The ops of one operand that give zero for zero, and the others.
_KEEP_ZEROS = """
    abs absolute arcsin arcsinh arctan arctanh ceil expm1 floor log1p negative round sign sin sinh sqrt square
    tan tanh
"""
_OF_ONE = (
    "arccos arccosh clip cos cosh exp isfinite isinf isnan log log2 log10 logical_not nan_to_num reciprocal"
)
_ACTIVATIONS = """
    celu elu gelu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid relu6 selu sigmoid silu
    soft_shrink softplus softsign squareplus tanh_shrink threshold
"""
_BROADCASTING = """
    add arctan2 divide divide_no_nan equal floor_divide greater greater_equal less less_equal logical_and
    logical_or logical_xor maximum minimum mod multiply not_equal power subtract true_divide where
"""


def _on_stored(op: Op, x: Any, *args: Any, **kwargs: Any) -> Any:
    return on_values(lambda values: op(values, *args, **kwargs), x)


def _broadcasting(op: Op, *operands: Any) -> Any:
    from tailrace._src.api.ragged.broadcasting import aligned
    from tailrace._src.api.ragged.tensor import divided

    if len(operands) == 1 or any(x is None for x in operands):
        return NotImplemented
    given = [x if type(x) in (bool, int, float) else convert_to_tensor(x, sparse=False) for x in operands]
    partitions, flats = aligned(*given)
    return divided(op(*flats), *partitions)


def _alike(parts: Any) -> list[Any]:
    parts = [convert_to_tensor(x) for x in parts]
    dtype = result_type(*(x.dtype for x in parts)) if len({x.dtype for x in parts}) > 1 else parts[0].dtype
    return [cast(x, dtype) for x in parts]


def _reduction(name: str) -> Op:
    def run(op: Op, x: Any, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
        if any(value is not None for value in options.values()):
            return NotImplemented
        # The op knows what dtype its result has.
        dtype = op(tf.zeros([1], x.dtype)).dtype
        return getattr(tf.math, f"reduce_{name}")(cast(x, dtype), axis, keepdims)

    return run


def _concatenate(op: Op, xs: Any, axis: Any = 0) -> Any:
    return NotImplemented if axis is None else tf.concat(_alike(xs), axis)


def _flip(op: Op, x: Any, axis: Any = None) -> Any:
    return tf.reverse(x, range(len(x.shape)) if axis is None else [axis] if isinstance(axis, int) else axis)


def _sparse_sum(op: Op, x1: Any, x2: Any) -> Any:
    is_pair = is_sparse(x1) and is_sparse(x2) and x1.shape.is_compatible_with(x2.shape)
    return tf.sparse.add(*_alike([x1, x2])) if is_pair else NotImplemented


def _sparse_multiply(op: Op, x1: Any, x2: Any) -> Any:
    x1, x2 = (x1, x2) if is_sparse(x1) else (x2, x1)
    sizes = tuple(getattr(x2, "shape", ()))
    is_stretched = any(m == 1 != n for m, n in zip(x1.shape[::-1], sizes[::-1]))
    if is_sparse(x2) or len(sizes) > len(x1.shape) or is_stretched:
        return NotImplemented
    values, factors = promote(x1.values, x2)
    return x1.with_values(values) * factors


def _sparse_matmul(op: Op, x1: Any, x2: Any) -> Any:
    x1, x2 = _alike([x1, convert_to_tensor(x2, sparse=not is_sparse(x1))])
    if len(x1.shape) == len(x2.shape) == 2 and x1.dtype.is_floating:
        return tf.sparse.sparse_dense_matmul(x1, x2)
    return NotImplemented


def _sparse_transpose(op: Op, x: Any, axes: Any = None) -> Any:
    return tf.sparse.transpose(x, None if axes is None else [axis % len(x.shape) for axis in axes])


def _sparse_concatenate(op: Op, xs: Any, axis: Any = 0) -> Any:
    return (
        tf.sparse.concat(axis, _alike(xs)) if axis is not None and all(map(is_sparse, xs)) else NotImplemented
    )


_REDUCTIONS = {name: name for name in "all any max mean min prod std sum".split()}
_REDUCTIONS |= {"amax": "max", "amin": "min", "var": "variance"}
_OF_RAGGED: dict[ModuleType, dict[str, Op]] = {
    numpy: {
        **dict.fromkeys((_KEEP_ZEROS + _OF_ONE).split(), _on_stored),
        **dict.fromkeys(_BROADCASTING.split(), _broadcasting),
        **{name: _reduction(own) for name, own in _REDUCTIONS.items()},
        "concatenate": _concatenate,
        "expand_dims": lambda op, x, axis: tf.expand_dims(x, axis),
        "flip": _flip,
        "matmul": lambda op, x1, x2: tf.matmul(*_alike([x1, x2])),
        "squeeze": lambda op, *args, **kwargs: tf.squeeze(*args, **kwargs),
        "stack": lambda op, x, *args, **kwargs: tf.stack(_alike(x), *args, **kwargs),
    },
    nn: {
        **dict.fromkeys([*_ACTIVATIONS.split(), "relu", "tanh"], _on_stored),
        "softmax": lambda op, x, axis=-1: tf.nn.softmax(x, axis),
        "log_softmax": lambda op, x, axis=-1: tf.nn.log_softmax(x, axis),
    },
}
_OF_SPARSE: dict[ModuleType, dict[str, Op]] = {
    numpy: {
        **dict.fromkeys(_KEEP_ZEROS.split(), _on_stored),
        "add": _sparse_sum,
        "concatenate": _sparse_concatenate,
        "matmul": _sparse_matmul,
        "multiply": _sparse_multiply,
        "reshape": lambda op, x, newshape: tf.sparse.reshape(x, as_shape(newshape)),
        "transpose": _sparse_transpose,
    },
    nn: dict.fromkeys(["relu", "tanh"], _on_stored),
}


def _overloaded(op: Op, of_ragged: Op | None, of_sparse: Op | None) -> Op:
    @functools.wraps(op, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if PLAIN.issuperset(map(type, args)):
            return op(*args, **kwargs)
        operands = args[0] if type(args[0]) in (list, tuple) and len(args[0]) else args
        if any(map(is_composite, (*operands, *args))):
            own = of_ragged if any(map(is_ragged, (*operands, *args))) else of_sparse
            if own and (result := own(op, *args, **kwargs)) is not NotImplemented:
                return result
        return op(*args, **kwargs)

    return wrapper


def install() -> None:
    """Put the overloaded ops in the place of the plain ones."""
    for module in (numpy, nn):
        ragged, sparse = _OF_RAGGED[module], _OF_SPARSE[module]
        for name in ragged | sparse:
            setattr(module, name, _overloaded(getattr(module, name), ragged.get(name), sparse.get(name)))
