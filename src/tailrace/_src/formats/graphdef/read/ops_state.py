"""Ops on variables, and optimiser steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.array import gathering, shaping
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor, static_dims
from tailrace._src.formats.graphdef.read import ops_arrays
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.formats.graphdef.read.handles import Value, as_cell, is_array
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import assign, read
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values import updates

# How far TensorFlow moves a generator's counter for each draw.
_COUNTS_PER_DRAW = 256


def _checked(inputs: Sequence[Value], variables: int = 1) -> list[Any]:
    if not all(map(is_array, inputs[variables:])):
        raise TypeError("expected a tensor")
    return [*map(as_cell, inputs[:variables]), *inputs[variables:]]


def _on_variables(function: Converter, count: int = 1) -> Converter:
    return lambda *inputs: function(*_checked(inputs, count))


def _assign(cell: Tensor, value: Tensor) -> None:
    assign(cell, ix.refine(value, cell._type.shape))


def _gather(*inputs: Value, batch_dims: int = 0) -> Tensor:
    cell, indices = _checked(inputs)
    return gathering.gather(read(cell), indices, axis=batch_dims, batch_dims=batch_dims)


def _scatter(combine: str) -> Converter:
    def converter(cell: Any, indices: Tensor, values: Tensor) -> None:
        if combine == "divide":
            values, how = updates.quotients(cell, values, indices).values, "set"
        else:
            values, how = (-values, "add") if combine == "subtract" else (values, combine)
        updates.scatter_cell(cell, values, indices, True, how)

    return _on_variables(converter)


def _scatter_nd(combine: str) -> Converter:
    def converter(*inputs: Value, bad_indices_policy: str = "") -> None:
        cell, indices, values = _checked(inputs)
        assign(cell, ops_arrays.scatter_nd(read(cell), indices, values, combine, bad_indices_policy))

    return converter


def _assign_slice(*inputs: Any) -> None:
    *operands, masks = inputs
    cell, begin, end, strides, value = _checked(operands)
    updates.assign_region(cell, masks.key(begin, end, strides), value)


def _read_and_skip(cell: Tensor, algorithm: Tensor, count: Tensor) -> Tensor:
    """Return a generator's state, as three words, and move its counter past `count` draws."""
    state = read(cell)
    (length,) = static_dims(state)
    assert length is not None
    step = ix.reshape(ew.cast(count, state.dtype) * _COUNTS_PER_DRAW, [1])
    assign(cell, state + ix.pad(step, [0], [length - 1]))
    return ix.pad(state, [0], [3 - length])


def _descend(variable: Tensor, rate: Tensor, g: Tensor) -> None:
    _assign(variable, read(variable) - rate * g)


def _momentum(*inputs: Value, use_nesterov: bool = False) -> None:
    variable, velocity, rate, g, momentum = _checked(inputs, 2)
    _assign(velocity, moved := read(velocity) * momentum + g)
    _descend(variable, rate, g + moved * momentum if use_nesterov else moved)


def _keras_momentum(*inputs: Value, use_nesterov: bool = False) -> None:
    variable, velocity, rate, g, momentum = _checked(inputs, 2)
    _assign(velocity, moved := read(velocity) * momentum - rate * g)
    _assign(variable, read(variable) + (moved * momentum - rate * g if use_nesterov else moved))


def _adam(*inputs: Value, use_nesterov: bool = False) -> None:
    variable, first, second, power1, power2, rate, beta1, beta2, epsilon, g = _checked(inputs, 3)
    _assign(first, m := read(first) + (g - read(first)) * (1 - beta1))
    _assign(second, v := read(second) + (g * g - read(second)) * (1 - beta2))
    direction = m * beta1 + g * (1 - beta1) if use_nesterov else m
    _descend(variable, rate * ew.sqrt(1 - power2) / (1 - power1), direction / (ew.sqrt(v) + epsilon))


_COMBINERS = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Min": "minimum",
    "Max": "maximum",
}

OPS: dict[str, Converter] = {
    "ReadVariableOp": _on_variables(read),
    "AssignVariableOp": _on_variables(_assign),
    "AssignAddVariableOp": _on_variables(lambda cell, x: updates.accumulate(cell, x, ew.add)),
    "AssignSubVariableOp": _on_variables(lambda cell, x: updates.accumulate(cell, x, ew.subtract)),
    "VarIsInitializedOp": _on_variables(lambda cell: convert(True)),
    "DisableCopyOnRead": _on_variables(lambda cell: None),
    "VariableShape": lambda cell, *, out_type=dtypes.int32: shaping.shape(read(as_cell(cell)), out_type),
    "ResourceGather": _gather,
    "ResourceGatherNd": _on_variables(lambda cell, indices: gathering.gather_nd(read(cell), indices)),
    **{f"ResourceScatter{name}": _scatter(combine) for name, combine in _COMBINERS.items()},
    **{f"ResourceScatterNd{name}": _scatter_nd(name) for name in ("Update", "Add", "Sub", "Min", "Max")},
    "ResourceStridedSliceAssign": ops_arrays.with_masks(_assign_slice),
    "RngReadAndSkip": _on_variables(_read_and_skip),
    "ResourceApplyGradientDescent": _on_variables(_descend),
    "ResourceApplyMomentum": _momentum,
    "ResourceApplyKerasMomentum": _keras_momentum,
    "ResourceApplyAdam": _adam,
}
