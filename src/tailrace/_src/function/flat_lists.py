"""Lists as arguments and results. Native code takes and gives only tensors, so a list crosses as three:

its length, a row with the index and the sizes of each entry that is present, and all their elements.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import trace
from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.tensor import EagerList, EagerTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import cond, repeat
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import SIZE, Size, dim, dims, product


def is_flattened(type_: Type) -> bool:
    if not isinstance(type_, ListType) or not isinstance(type_.element, TensorType):
        return False
    return type_.blank or type_.element.shape is not None


def _part_types(type_: Any) -> list[Any]:
    rank = len(type_.element.shape or ())
    return [SIZE, TensorType(dtypes.int64, (None, 1 + rank)), TensorType(type_.element.dtype, (None,))]


def with_flat_lists(graph: Graph) -> tuple[Closure, list[Type]]:
    """Return a graph that takes and gives the parts of each list, and the types of its parameters."""
    given = [x._type for x in graph.parameters]
    types = [part for type_ in given for part in (_part_types(type_) if is_flattened(type_) else [type_])]

    def run(*flat: Tensor) -> list[Tensor]:
        rest = iter(flat)
        arguments = [_build(type_, rest) if is_flattened(type_) else next(rest) for type_ in given]
        results: list[Tensor] = []
        for y, old in zip(replay(graph, arguments), graph.results):
            results += _parts(y, old._type) if is_flattened(old._type) else [y]
        return results

    return trace(run, types), types


def _build(type_: Any, parts: Iterator[Tensor]) -> Tensor:
    length, rows, elements = next(parts), next(parts), next(parts)
    items = lists.new(type_.element, length, type_.blank)

    def add(i: Size, items: Tensor, offset: Tensor) -> list[Tensor]:
        row = ix.take(rows, i)
        shape = [ix.take(row, 1 + axis) if n is None else n for axis, n in enumerate(type_.element.shape)]
        entry = ix.reshape(ix.slice_axis(elements, 0, offset, product(shape)), shape)
        return [lists.put(items, ix.take(row, 0), entry), offset + product(shape)]

    return items if type_.blank else repeat(dim(rows, 0), add, [items, convert(0, dtypes.int64)])[0]


def _parts(items: Tensor, type_: Any) -> list[Tensor]:
    _, rows, elements = _part_types(type_)
    length = convert(lists.length(items), dtypes.int64)
    if type_.blank:
        return [length, ix.zeros([0, rows.shape[1]], rows.dtype), ix.zeros([0], elements.dtype)]

    def add(i: Size, rows: Tensor, elements: Tensor) -> list[Tensor]:
        def present() -> list[Tensor]:
            entry, count = lists.get(items, i), lists.length(rows)
            row = ix.size_tensor((i, *dims(entry)), dtypes.int64)
            flat = ix.reshape(entry, [product(dims(entry))])
            return [lists.put(rows, count, row), lists.put(elements, count, flat)]

        return cond(lists.has(items, i), present, lambda: [rows, elements])

    empty = [lists.new(TensorType(rows.dtype, rows.shape[1:]), blank=False), lists.new(elements, blank=False)]
    found = repeat(lists.length(items), add, empty)
    return [length, lists.stack(found[0]), lists.concat(found[1])]


def flatten(operands: Sequence[Tensor], types: Sequence[Type]) -> list[Tensor]:
    flat: list[Tensor] = []
    for x, type_ in zip(operands, types):
        if not is_flattened(type_):
            flat.append(x)
            continue
        _, rows, elements = _part_types(type_)
        entries = {i: entry for i in range(x._value.length) if (entry := x._value.get(i)) is not None}
        table = np.array([(i, *entry.shape) for i, entry in entries.items()], np.int64)
        runs = [np.empty(0, elements.dtype.numpy), *(entry.ravel() for entry in entries.values())]
        arrays = [np.array(x._value.length, np.int64), table.reshape(-1, rows.shape[1]), np.concatenate(runs)]
        flat += map(EagerTensor, arrays, (dtypes.int64, dtypes.int64, elements.dtype))
    return flat


def unflatten(flat: Sequence[Tensor], types: Sequence[Type]) -> list[Tensor]:
    rest = iter(flat)

    def build(type_: Any) -> Tensor:
        length, rows, elements = (next(rest)._value for _ in range(3))
        entries, offset = {}, 0
        for index, *shape in rows.tolist():
            start, offset = offset, offset + math.prod(shape)
            entries[index] = elements[start:offset].reshape(shape)
        return EagerList(lists.Items(int(length), entries), type_)

    return [build(type_) if is_flattened(type_) else next(rest) for type_ in types]
