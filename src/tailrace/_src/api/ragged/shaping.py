"""Adding, dropping and merging the axes of ragged tensors."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.array import creation, shaping
from tailrace._src.api.ragged.partition import RowPartition, everywhere, pick
from tailrace._src.api.ragged.tensor import RaggedTensor, Values, axis_of, divided, known_rank, lifted
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.sizes import dims, product, static_ints


def flat_of(x: Values) -> Tensor:
    """Return the flat values of a ragged tensor, or else the tensor itself."""
    return x.flat_values if isinstance(x, RaggedTensor) else x


def partitions_of(x: Values) -> list[RowPartition]:
    """Return the partitions from the outermost on. A dense tensor has none."""
    return x._partitions if isinstance(x, RaggedTensor) else []


def with_flat(x: Values, flat: Values) -> Any:
    """Return other flat values in the rows of `x`, if it has any."""
    return divided(flat, *partitions_of(x))


def merged(x: Values, outer: int, inner: int) -> Any:
    """Flatten the axes from `outer` to `inner` into one."""
    if outer == inner:
        return x
    if not isinstance(x, RaggedTensor):
        sizes = dims(x)
        return ix.reshape(x, [*sizes[:outer], product(sizes[outer : inner + 1]), *sizes[inner + 1 :]])
    if outer == 0:
        return merged(x.values, 0, inner - 1)
    if outer > 1:
        return divided(merged(x.values, outer - 1, inner - 1), x._rows)
    rows, below = x._rows, lifted(x.values, 1, x._rows.dtype)
    height, width = rows.uniform, below._rows.uniform
    uniform = None if height is None or width is None else product([height, width])
    both = RowPartition(pick(below.row_splits, rows.splits), uniform, rows.nrows)
    return merged(divided(below.values, both), 1, inner - 1)


@overload(shaping.expand_dims, RaggedTensor)
def expand_dims(input: Values, axis: Any, name: str | None = None) -> Any:
    axis = axis_of(input, axis, extra=1)
    if not isinstance(input, RaggedTensor):
        return ix.insert_axes(input, [axis])
    if axis > 1:
        return divided(expand_dims(input.values, axis - 1), input._rows)
    count = input._rows.nrows
    nrows, length = (count, 1) if axis else (1, count)
    return divided(input, RowPartition.even(nrows, length, input._rows.dtype))


def _without_axis(x: Values, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return shaping.squeeze(x, [axis])
    if axis > 1:
        return divided(_without_axis(x.values, axis - 1), x._rows)
    is_single = everywhere(x._rows.lengths == 1) if axis else x._rows.nrows == 1
    return with_flat(x.values, require(x.flat_values, is_single, "squeeze: an axis has a size other than 1"))


@overload(shaping.squeeze, RaggedTensor)
def _squeeze(input: RaggedTensor, axis: Any = None, name: str | None = None) -> Any:
    if axis is None:
        raise ValueError("Ragged.squeeze must have an axis argument.")
    axes = sorted({axis_of(input, each) for each in static_ints(axis, "axis")}, reverse=True)
    for each in axes:
        input = _without_axis(input, each)
    return input


@overload(shaping.size, RaggedTensor)
def _size(input: RaggedTensor, out_type: Any = dtypes.int32, name: str | None = None) -> Tensor:
    return shaping.size(input.flat_values, out_type)


@overload(shaping.rank, RaggedTensor)
def _rank(input: RaggedTensor, name: str | None = None) -> Tensor:
    return shaping.rank(input.flat_values) + input.ragged_rank


@overload(creation.is_tensor, RaggedTensor)
def _is_tensor(x: Any) -> bool:
    return isinstance(x, RaggedTensor)


def coordinates(x: RaggedTensor) -> list[Tensor]:
    """Return, for the first axis and each ragged one, the index of every flat value."""
    columns = [x._rows.ids, x._rows.positions]
    for rows in x._partitions[1:]:
        columns = [*map(rows.spread, columns), rows.positions]
    return columns


def fully_ragged(x: Values) -> RaggedTensor:
    """Return `x` with a partition for every axis but the first, so that its flat values are a vector."""
    return lifted(x, known_rank(x) - 1)  # type: ignore[no-any-return]
