"""TensorFlow computes shapes with ordinary ops. Following their elements keeps known sizes known."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.sizes import Size, as_size, is_natural
from tailrace._src.values.slicing import known_sizes

# A longer vector is data, and following its elements would only slow the reader.
_LONGEST = 32


def sizes_in(x: Tensor) -> tuple[Size, ...] | None:
    """Return the elements of a scalar or short vector, if it is made of dimensions and constants."""
    shape = x._type.shape
    if x.dtype not in (dtypes.int32, dtypes.int64) or shape is None or len(shape) > 1:
        return None
    if shape and (shape[0] is None or shape[0] > _LONGEST):
        return None
    if (value := static_value(x)) is not None:
        return tuple(value.ravel().tolist())
    if shape:
        return known_sizes(x)
    return (as_size(x),) if is_natural(x) else None


def joined_sizes(parts: Sequence[Tensor], rank: int) -> tuple[Size, ...] | None:
    """Return the elements of all the parts, if each has this rank and `sizes_in` knows it."""
    joined: list[Size] = []
    for part in parts:
        if part.ndim != rank or part.dtype is not parts[0].dtype or (sizes := sizes_in(part)) is None:
            return None
        joined += sizes
    return tuple(joined)
