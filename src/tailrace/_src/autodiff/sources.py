"""Between what users differentiate, such as variables and structures, and the tensors that tapes follow."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

from tailrace._src.autodiff.backprop import Gradient, Sums, or_zeros
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Cell, Tensor, rank_of
from tailrace._src.core.types import is_differentiable, is_open_cell
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.array.patches import Patch
from tailrace._src.primitives.control.effects import read
from tailrace._src.primitives.control.presence import either, flagged, unflagged
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, product
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.structures import SOURCES
from tailrace._src.values.type_spec import CompositeTensor
from tailrace._src.values.variable import Variable, has_storage


class UnconnectedGradients(enum.Enum):
    """What to return for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


def wants_zeros(unconnected_gradients: Any) -> bool:
    """Read an `unconnected_gradients` argument."""
    try:
        return UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    except ValueError:
        raise ValueError(f"Unknown value for unconnected_gradients: {unconnected_gradients!r}") from None


def as_source(value: Any) -> Tensor:
    """Return the tensor that tapes follow for a value. For a variable that is its cell."""
    if has_storage(value):
        return value._handle
    if isinstance(value, Variable) or (isinstance(value, CompositeTensor) and is_tensor_like(value)):
        raise TypeError(
            f"A {type(value).__name__} has no storage. Differentiate by the variables that it reads."
        )
    if hasattr(type(value), "_trackable_variable"):
        return as_source(value._trackable_variable())
    if value is None:
        raise TypeError("Expected a tensor or variable to differentiate by, but got None.")
    if not is_tensor_like(value):
        raise ValueError(
            f"Passed in object {value!r:.80} of type {type(value).__name__!r}, expected tf.Tensor or"
            " tf.Variable."
        )
    return convert(value)


def as_sources(structure: Any) -> list[Tensor]:
    """Apply `as_source` to each leaf."""
    return [as_source(leaf) for leaf in SOURCES.flatten(structure)]


def variables_among(tensors: Sequence[Tensor]) -> list[Variable]:
    """Return the living variables whose cells are among these tensors."""
    found = [x.variable() for x in tensors if isinstance(x, Cell) and x.variable]
    return [variable for variable in found if variable is not None]


def seed(target: Tensor, given: Any = None) -> Tensor | None:
    """Return the gradient that a target starts with: the given one, or ones."""
    if not is_differentiable(target._type):
        return None
    if given is None:
        return ix.full_like(target, 1)
    g = convert(given, None, target.dtype)
    if g.dtype is not target.dtype:
        raise TypeError(f"A gradient of {g.dtype.name} was given for a tensor of {target.dtype.name}.")
    return broadcast_like(unflagged(g), target)


@op(result="like")
def broadcast_like(x: Tensor, like: Tensor) -> Tensor:
    """Broadcast `x` to the shape of `like`."""
    return ix.broadcast(x, dims(like))


def row_patch(indices: Tensor, values: Tensor, like: Tensor) -> Patch:
    """Return the gradient for `like` that is zero except in some rows."""

    def add_to(total: Tensor) -> Tensor:
        return scatter(total, values, [indices], 0, "add")

    return Patch(add_to, lambda: add_to(lists.zeros_like(like)), (indices, values))


def rows_of(sums: Sums, source: Tensor) -> tuple[Tensor, Tensor] | None:
    """If the gradient for a source is only some rows, return a vector of their indices, and the rows."""
    patches = sums.only_patches(source)
    # The patches came last use first.
    parts = [patch.rows for patch in reversed(patches) if patch.rows]
    if not parts or len(parts) < len(patches) or source._type.shape is None:
        return None
    dtype = parts[0][0].dtype if len({indices.dtype for indices, _ in parts}) == 1 else dtypes.int64
    all_indices, all_values = [], []
    for indices, values in parts:
        if rank_of(indices) != 1:
            count = product(dims(indices))
            values = ix.reshape(values, [count, *dims(values)[rank_of(indices) :]])
            indices = ix.reshape(indices, [count])
        all_indices.append(ew.cast(indices, dtype))
        all_values.append(values)
    present = functools.reduce(either, [patch.present for patch in patches])
    if len(parts) == 1:
        return all_indices[0], flagged(all_values[0], present)
    return ix.concat(all_indices, 0), flagged(ix.concat(all_values, 0), present)


def to_user(sums: Sums, source: Tensor, zeros: bool = False) -> Tensor | IndexedSlices | None:
    """Return the gradient for a source in the form that users get."""
    if rows := rows_of(sums, source):
        indices, values = rows
        sizes = dims(read(source) if isinstance(source, Cell) and is_open_cell(source._type) else source)
        return IndexedSlices(
            unflagged(values) if zeros else values, indices, ix.size_tensor(sizes, dtypes.int32)
        )
    g = sums.get(source) if is_differentiable(source._type) else None
    return unflagged(or_zeros(g, source)) if zeros else g


def from_user(g: Any, source: Tensor) -> Gradient | None:
    """Convert a gradient that the user's code returned for a source."""
    if g is None or not is_differentiable(source._type):
        return None
    if isinstance(g, IndexedSlices):
        return row_patch(convert(g.indices), convert(g.values), source)
    tensor = convert(g, None, source.dtype)
    if tensor.dtype is not source.dtype:
        raise TypeError(
            f"A gradient of {tensor.dtype.name} was returned for an input of {source.dtype.name}."
        )
    if tensor._type.shape == () and source._type.shape != ():
        return tensor + lists.zeros_like(source)
    return tensor


EXPORTS = {"UnconnectedGradients": "UnconnectedGradients"}
