"""The arguments of `Dataset`'s methods, converted and checked."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.api.math.reductions import reduce_all, reduce_any
from tailrace._src.core import dtypes, errors, nest, types
from tailrace._src.core.dispatch import static_size, static_value
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.data import elements
from tailrace._src.data.stages import ENDLESS
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, smaller
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import TypeSpec


def insist(holds: Any, message: str) -> None:
    """Raise InvalidArgumentError unless a condition on sizes holds."""
    if holds is not True:
        check(holds, functools.partial(errors.invalid, message))


def size(value: Any) -> Size:
    """Convert a count. It is a Python integer if it is known while tracing."""
    count = as_size(value)
    return smaller(count if (known := static_size(count)) is None else known, ENDLESS)


def positive(value: Any, what: str) -> Size:
    """Convert a count that must be at least 1."""
    insist((count := size(value)) > 0, f"{what} must be greater than zero.")
    return count


def common_batch_size(sizes: Tensor) -> int | None:
    """Check the sizes for `rebatch`. Return their value if it is known to be the same for all."""
    if sizes.shape.rank != 1 or not sizes.dtype.is_integer:
        raise ValueError(
            f"`batch_size` must be an integer or a vector of them, but is {sizes.dtype.name} of shape"
            f" {sizes.shape}."
        )
    message = "The batch sizes must not be negative, and one must be greater than zero."
    insist(reduce_all(sizes >= 0) & reduce_any(sizes > 0), message)
    known = static_value(sizes)
    return int(known[0]) if known is not None and len(set(known.tolist())) == 1 else None


def flag(value: Any, argument: str) -> bool:
    """Convert a switch, which may be a constant tensor."""
    if isinstance(value, Tensor) and (value := static_value(value)) is None:
        raise TypeError(f"`{argument}` must be known while tracing.")
    return bool(value)


def paths(value: Any, argument: str) -> Tensor:
    """Convert names of files to a tensor."""
    spelled = nest.map_structure(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, value)
    names = convert(spelled, None, dtypes.string)
    if names.dtype is not dtypes.string:
        raise TypeError(f"`{argument}` must be strings, but is {names.dtype.name}.")
    return names


def datasets(values: Any, method: str) -> tuple[list[Any], Any]:
    """Return the stages of several datasets with alike elements, and the spec that covers all."""
    values = list(values)
    if not values:
        raise ValueError(f"`{method}` needs at least one dataset.")
    if not all(isinstance(x, elements.Elements) for x in values):
        raise TypeError(f"`{method}` takes datasets, but got {values!r:.200}.")
    spec = values[0]._spec
    for other in values[1:]:
        if (spec := elements.common_spec(spec, other._spec)) is None:
            raise TypeError(
                f"Incompatible dataset elements in `{method}`: {values[0]._spec} and {other._spec}."
            )
    return [x._stage for x in values], spec


def signature(output_types: Any, output_shapes: Any, output_signature: Any) -> Any:
    """Return the spec of a generator's elements, from either way of giving it."""
    if output_signature is not None:
        if output_types is not None or output_shapes is not None:
            raise TypeError("`output_signature` cannot be given with `output_types` or `output_shapes`.")
        if not all(isinstance(leaf, TypeSpec) for leaf in structures.flatten(output_signature)):
            raise TypeError(
                f"`output_signature` must be made of `TensorSpec`s, but is {output_signature!r:.200}."
            )
        return output_signature
    if output_types is None:
        raise TypeError("`from_generator` needs `output_signature` or `output_types`.")
    kinds = nest.flatten(output_types)
    shapes = [None] * len(kinds) if output_shapes is None else elements.along(output_types, output_shapes)
    return nest.pack_sequence_as(output_types, list(map(TensorSpec, shapes, kinds)))


def _padded_shape(spec: TensorSpec, wanted: Any) -> tuple[Tensor, list[int | None]]:
    if isinstance(wanted, Tensor) and (known := static_value(wanted)) is not None:
        wanted = known
    if isinstance(wanted, Tensor):
        return ew.cast(wanted, dtypes.int64), [None] * len(wanted)
    if isinstance(wanted, TensorShape) and wanted.rank is None:
        raise ValueError("`padded_batch` needs `padded_shapes` when the rank of an element is not known.")
    given = wanted if isinstance(wanted, (list, tuple, TensorShape)) else np.atleast_1d(wanted).tolist()
    sizes = [-1 if n is None else size(n) for n in given]
    shape = [n if type(n) is int and n >= 0 else None for n in sizes]
    own = spec._type.shape
    if own is not None and (
        len(own) != len(shape) or any(m and n is not None and m > n for m, n in zip(own, shape))
    ):
        raise ValueError(
            f"The padded shape {shape} is not compatible with the shape {spec.shape} of an element."
        )
    return ix.size_tensor(tuple(sizes), dtypes.int64), shape


def _fill(spec: TensorSpec, value: Any) -> Tensor:
    fill = ix.zero(spec.dtype) if value is None else convert(value, None, spec.dtype)
    if fill.dtype is not spec.dtype:
        raise TypeError(f"A padding value is {fill.dtype.name}, but the element is {spec.dtype.name}.")
    if not types.compatible(fill._type.shape, ()):
        raise ValueError(f"A padding value must be a scalar, but has shape {fill.shape}.")
    return fill


def padding(spec: Any, shapes: Any, values: Any) -> tuple[list[Tensor], list[Tensor], Sequence[Any]]:
    """Return for each tensor of an element: the sizes to pad to, the value, and the shape that is known."""
    specs = elements.tensor_specs(spec, "padded_batch")
    wanted = [leaf.shape for leaf in specs] if shapes is None else elements.along(spec, shapes)
    fills = elements.along(spec, values) if elements.is_structure(values) else [values] * len(specs)
    padded = list(map(_padded_shape, specs, wanted))
    return [x for x, _ in padded], list(map(_fill, specs, fills)), [shape for _, shape in padded]
