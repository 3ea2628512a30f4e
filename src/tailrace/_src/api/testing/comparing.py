"""Turning what a test has into NumPy's arrays, and finding where two values differ."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import nest
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Array
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.sparse import SparseTensor

_MOST_SHOWN = 5


class SparseTensorValue(NamedTuple):
    """The arrays of a sparse tensor."""

    indices: Array
    values: Array
    dense_shape: Array


class IndexedSlicesValue(NamedTuple):
    """The arrays of `IndexedSlices`."""

    values: Array
    indices: Array
    dense_shape: Array | None


def evaluated(value: Any) -> Any:
    """Replace the tensors in a nest by NumPy's values. A ragged tensor stays, as it has its own `to_list`."""

    def leaf(x: Any) -> Any:
        if isinstance(x, SparseTensor):
            return SparseTensorValue(*evaluated([x.indices, x.values, x.dense_shape]))
        if isinstance(x, IndexedSlices):
            return IndexedSlicesValue(*evaluated([x.values, x.indices, x.dense_shape]))
        return convert(x).numpy() if is_tensor_like(x) and not hasattr(x, "to_list") else x

    return nest.map_structure(leaf, value)


def as_array(value: Any) -> Array:
    """Make an array in which text is bytes, as in tensors, and bfloat16 is float32, which NumPy knows."""
    array = np.asarray(value.as_list() if isinstance(value, TensorShape) else evaluated(value))
    if array.dtype.kind in "USO":
        encode = np.frompyfunc(lambda x: x.encode() if isinstance(x, str) else x, 1, 1)
        return np.asarray(encode(array.astype(object)), object)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _plain(value: Any) -> Any:
    if hasattr(value, "to_list"):
        return value.to_list()
    if isinstance(value, SparseTensor):
        value = evaluated(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def _as_arrays(*values: Any) -> list[Array] | None:
    """Return None if a value is a structure that no array of numbers or strings holds."""
    try:
        arrays = [as_array(x) for x in values]
    except ValueError:
        return None
    has_parts = any(
        nest.is_nested(x) or _plain(x) is not x
        for array in arrays
        if array.dtype == object
        for x in array.flat
    )
    return None if has_parts else arrays


def differences(a: Any, b: Any, matches: Callable[[Array, Array], Any], path: str = "") -> Iterator[str]:
    """Describe each place where two nests differ in structure or shape, or where elements do not match."""
    a, b, where = _plain(a), _plain(b), f" at {path}" if path else ""
    if isinstance(a, Mapping) or isinstance(b, Mapping):
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in (a, b))
        if not isinstance(a, Mapping) or not isinstance(b, Mapping) or a.keys() != b.keys():
            yield f"The keys differ{where}: {a!r:.200} and {b!r:.200}."
            return
        for key in a:
            yield from differences(a[key], b[key], matches, f"{path}[{key!r}]")
    elif (arrays := _as_arrays(a, b)) is not None:
        x, y = arrays
        if x.shape != y.shape:
            yield f"The shapes differ{where}: {x.shape} and {y.shape}."
        elif not np.all(holds := matches(x, y)):
            yield f"The values differ{where}: {failures(holds, x, y)}"
    elif not all(isinstance(x, (list, tuple, np.ndarray)) for x in (a, b)) or len(a) != len(b):
        yield f"The structures differ{where}: {a!r:.200} and {b!r:.200}."
    else:
        for i, (x, y) in enumerate(zip(a, b)):
            yield from differences(x, y, matches, f"{path}[{i}]")


def failures(holds: Any, *arrays: Array) -> str:
    """Count the elements for which a test does not hold, and list the first few."""
    places = np.argwhere(~np.asarray(holds, bool))
    lines = [f"  {at.tolist()}: {' and '.join(str(x[*at]) for x in arrays)}" for at in places[:_MOST_SHOWN]]
    return "\n".join([f"{len(places)} of {arrays[0].size} elements fail.", *lines])


def are_equal(x: Array, y: Array) -> Any:
    """Compare elements. One NaN equals another."""
    return (x == y) | ((x != x) & (y != y))


def within(rtol: Any, atol: Any) -> Callable[[Array, Array], Any]:
    """Return the comparison that allows numbers to differ by `atol + rtol * abs(y)`."""

    def are_close(x: Array, y: Array) -> Any:
        if object in (x.dtype, y.dtype):
            return are_equal(x, y)
        wide = np.result_type(x, y, np.float64)
        return np.isclose(x.astype(wide), y.astype(wide), rtol, atol, equal_nan=True)

    return are_close
