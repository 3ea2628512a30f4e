"""Operations that work on each flat value of ragged tensors, and Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tailrace._src.api import dispatch
from tailrace._src.api.array import creation, gathering
from tailrace._src.api.debugging import assertions
from tailrace._src.api.linalg.products import matmul
from tailrace._src.api.math import arithmetic, casts
from tailrace._src.api.nn import layers
from tailrace._src.api.ragged.broadcasting import aligned
from tailrace._src.api.ragged.creation import as_values
from tailrace._src.api.ragged.indexing import take_rows
from tailrace._src.api.ragged.shaping import coordinates, fully_ragged, with_flat
from tailrace._src.api.ragged.tensor import RaggedTensor, axis_of, divided
from tailrace._src.api.strings import text
from tailrace._src.core import dtypes, nest
from tailrace._src.core.errors import InvalidArgumentError
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import nonzero
from tailrace._src.primitives.convert import is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, expect_same


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `op` on the flat values of the ragged arguments, whose rows must agree, and keep the rows."""
    ragged = [x for x in nest.flatten((args, kwargs)) if isinstance(x, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    first = ragged[0]

    def opened(x: Any) -> Any:
        if not isinstance(x, RaggedTensor):
            return x
        if x.ragged_rank != first.ragged_rank:
            raise ValueError("All ragged inputs must have the same ragged_rank.")
        flat = x.flat_values
        for mine, theirs in zip(first._partitions, x._partitions):
            flat = mine.matching(theirs, flat, "map_flat_values")
        return flat

    args, kwargs = nest.map_structure(opened, (args, kwargs))
    result = op(*args, **kwargs)
    if isinstance(result, Tensor) and result.ndim:
        count = first._partitions[-1].count
        if None not in (result.shape[0], first.flat_values.shape[0]) and result.shape[0] != count:
            raise ValueError(
                f"`op` must keep the number of flat values, {count}, but gave shape {result.shape}."
            )
        result = expect_same(
            result, dims(result)[:1], [count], "map_flat_values", "the numbers of results and values"
        )
    return first.with_flat_values(result)


@dispatch.dispatch_for_unary_elementwise_apis(RaggedTensor)
def _unary(function: Callable[[Any], Any], x: RaggedTensor) -> Any:
    return with_flat(x, function(x.flat_values))


def _is_operand(x: Any) -> bool:
    """Whether a value is not of some other type, whose own overloads may know of ragged tensors."""
    return isinstance(x, RaggedTensor) or not isinstance(x, Composite) or is_tensor_like(x)


def _broadcasting(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(map(_is_operand, operands)):
        return NotImplemented
    partitions, flats = aligned(*operands)
    return divided(function(*flats), *partitions)


def _assertion(function: Callable[..., Any], x: Any, y: Any) -> Any:
    return function(*aligned(x, y)[1]) if _is_operand(x) and _is_operand(y) else NotImplemented


for _kinds in ((RaggedTensor, object), (object, RaggedTensor)):
    dispatch.dispatch_for_binary_elementwise_apis(*_kinds)(_broadcasting)
    dispatch.dispatch_for_binary_elementwise_assert_apis(*_kinds)(_assertion)


@overload(gathering.where, RaggedTensor)
def _where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    if (x is None) != (y is None):
        raise ValueError("`x` and `y` must both be given, or neither.")
    if x is None:
        whole = fully_ragged(condition)
        return take_rows(ix.stack(coordinates(whole), 1), nonzero(ew.cast(whole.flat_values, dtypes.bool_)))
    if isinstance(condition, (list, tuple)) and not any(map(is_tensor_like, condition)):
        condition = as_values(condition)
    hint = next((each.dtype for each in (x, y) if isinstance(each, (Tensor, RaggedTensor))), None)
    choices = [each if type(each) in (int, float, bool) else as_values(each, hint) for each in (x, y)]
    return _broadcasting(gathering.where, condition, *choices)


@overload(arithmetic.add_n, RaggedTensor)
def _add_n(inputs: Any, name: str | None = None) -> Any:
    return map_flat_values(arithmetic.add_n, list(inputs))


@overload(text.join, RaggedTensor)
def _join(inputs: Any, separator: Any = "", name: str | None = None) -> Any:
    return _broadcasting(lambda *parts: text.join(parts, separator), *inputs)


@overload(casts.bitcast, RaggedTensor)
def _bitcast(input: RaggedTensor, type: Any, name: str | None = None) -> Any:
    if dtypes.as_dtype(type).size > input.dtype.size and input.flat_values.ndim == 1:
        raise ValueError("To bitcast to a wider dtype, the last axis must not be ragged.")
    return with_flat(input, casts.bitcast(input.flat_values, type))


@overload(assertions.assert_type, RaggedTensor)
def _assert_type(tensor: RaggedTensor, *args: Any, **kwargs: Any) -> None:
    assertions.assert_type(tensor.flat_values, *args, **kwargs)


@overload(creation.one_hot, RaggedTensor)
def _one_hot(
    indices: RaggedTensor,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    axis = axis_of(indices, -1 if axis is None else axis, extra=1) - indices.ragged_rank
    if axis < 1:
        raise ValueError(f"The axis of one_hot must come after the {indices.ragged_rank} ragged ones.")
    return with_flat(indices, creation.one_hot(indices.flat_values, depth, on_value, off_value, axis, dtype))


def _refuse_noise_shape(noise_shape: Any) -> None:
    if noise_shape is not None:
        raise ValueError("noise_shape is not supported for RaggedTensor x")


@overload(layers.dropout, RaggedTensor)
def _dropout(
    x: RaggedTensor, rate: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Any:
    _refuse_noise_shape(noise_shape)
    return with_flat(x, layers.dropout(x.flat_values, rate, seed=seed))


@overload(layers.stateless_dropout, RaggedTensor)
def _stateless_dropout(
    x: RaggedTensor,
    rate: Any,
    seed: Any,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Any:
    _refuse_noise_shape(noise_shape)
    return with_flat(x, layers.stateless_dropout(x.flat_values, rate, seed, rng_alg))


@overload(layers.embedding_lookup, RaggedTensor)
def _embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Any:
    if not isinstance(ids, RaggedTensor):
        return NotImplemented
    return with_flat(ids, layers.embedding_lookup(params, ids.flat_values, max_norm))


def _comparison(function: Callable[[Any, Any], Any], when_unlike: bool) -> Callable[[Any, Any], Any]:
    """Unlike `tf.equal`, the operators take None, and shapes that do not broadcast."""

    def compare(x: RaggedTensor, y: Any) -> Any:
        try:
            return when_unlike if y is None else _broadcasting(function, x, y)
        except (InvalidArgumentError, ValueError):
            return when_unlike

    return compare


def _method(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: _broadcasting(function, *(operands[::-1] if is_reflected else operands))


_OPERATORS = {"eq": _comparison(ew.equal, False), "ne": _comparison(ew.not_equal, True), "matmul": matmul}
for _name in "add sub mul truediv floordiv mod pow and or xor".split():
    _OPERATORS[_name] = _method(getattr(operator, f"__{_name}__"))
    _OPERATORS[f"r{_name}"] = _method(getattr(operator, f"__{_name}__"), is_reflected=True)
for _name in "lt le gt ge neg abs invert".split():
    _OPERATORS[_name] = _method(getattr(operator, _name))
for _name, _function in _OPERATORS.items():
    setattr(RaggedTensor, f"__{_name}__", _function)

EXPORTS = {"map_flat_values": "ragged.map_flat_values"}
