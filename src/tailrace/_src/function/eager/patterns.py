"""What the calls that share a kernel have in common, and the graph that serves them all.

Only the smallest sizes are constants of a kernel, so a program whose shapes keep changing compiles little.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.dtypes import DType
from tailrace._src.core.graph import Closure
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.sizes import Size, dim, dims

# Code is far better for knowing that an axis is this short, as the colours of a pixel and most windows are.
LONGEST_FIXED = 4


class Free(NamedTuple):
    """A size that a kernel takes when it runs. Those with one number are equal."""

    number: int


Sizes = tuple[int | Free, ...]


class Operand(NamedTuple):
    """An operand's dtype and sizes, and its axes in the order of its memory."""

    dtype: DType
    sizes: Sizes
    order: tuple[int, ...]


class Pattern(NamedTuple):
    """The operands, the attributes that are sizes, and the other attributes."""

    operands: tuple[Operand, ...]
    sizes: tuple[tuple[str, Sizes], ...]
    attrs: tuple[tuple[str, Hashable], ...]


def memory_order(array: Array) -> tuple[int, ...] | None:
    """Return the order of axes in which an array is dense, if there is one."""
    axes = range(array.ndim)
    if array.flags.c_contiguous:
        return tuple(axes)
    order = tuple(sorted(axes, key=lambda axis: -array.strides[axis]))
    return order if array.transpose(order).flags.c_contiguous else None


def pattern_of(
    operands: Sequence[Tensor],
    attrs: dict[str, Any],
    size_names: Sequence[str] = (),
    aligns: bool = True,
    fixed: Container[int | str] = (),
    batch_rank: int = 0,
) -> tuple[Pattern, list[Tensor]]:
    """Return a call's pattern, and an empty tensor as long as each free size that no operand has.

    The compiler knows more of a dimension than of an integer, such as that it is not negative. See `Profile`
    for `aligns`, `fixed` and `batch_rank`.
    """
    numbers: dict[tuple[int | str, int, int], int] = {}

    def abstracted(place: int | str, shape: Sequence[int]) -> Sizes:
        end = len(shape)
        if place in fixed:
            end = 0 if place in size_names else batch_rank
        owner = "" if aligns else place
        leading = (
            n if n <= LONGEST_FIXED else Free(numbers.setdefault((owner, axis, n), len(numbers)))
            for axis, n in enumerate(shape[:end], -len(shape))
        )
        return *leading, *shape[end:]

    described = tuple(
        Operand(x.dtype, abstracted(i, x._value.shape), memory_order(x._value) or tuple(range(x._value.ndim)))
        for i, x in enumerate(operands)
    )
    given = len(numbers)
    sizes = tuple((name, abstracted(name, attrs[name])) for name in size_names)
    others = tuple(item for item in attrs.items() if item[0] not in size_names)
    rulers: list[Tensor] = [EagerTensor(np.empty((n, 0), bool), dtypes.bool_) for _, _, n in numbers]
    return Pattern(described, sizes, others), rulers[given:]


def traced(function: Callable[..., Any], pattern: Pattern) -> Closure | None:
    """Trace a function on dense operands, and then the other free sizes. Return None if it makes nothing."""
    known: dict[int, Size] = {}

    def size_of(size: int | Free) -> Size:
        if not isinstance(size, Free):
            return size
        if size.number not in known:
            known[size.number] = dim(builder.parameter(TensorType(dtypes.bool_, (None, 0))), 0)
        return known[size.number]

    def parameter(operand: Operand) -> Tensor:
        stored = [operand.sizes[axis] for axis in operand.order]
        x: Tensor = builder.parameter(
            TensorType(operand.dtype, tuple(None if isinstance(n, Free) else n for n in stored))
        )
        for axis, size in enumerate(stored):
            if isinstance(size, Free):
                known.setdefault(size.number, dim(x, axis))
        # An unknown size may be 1 and broadcast. This tells the compiler which ones are the same instead.
        shape = [size_of(size) for size in stored]
        if any(m is not n for m, n in zip(shape, dims(x))):
            x = ix.reshape(x, shape)
        return ix.transpose(x, ix.inverse_permutation(operand.order))

    with GraphBuilder() as builder:
        operands = [parameter(operand) for operand in pattern.operands]
        sizes = {name: tuple(map(size_of, shape)) for name, shape in pattern.sizes}
        result = function(*operands, **sizes, **dict(pattern.attrs))
        results = result if type(result) is list else [result]
        # Eager code that returns its operand returns that very tensor.
        if not all(isinstance(y, Tensor) and all(y is not x for x in operands) for y in results):
            return None
        return builder.finish(results)
