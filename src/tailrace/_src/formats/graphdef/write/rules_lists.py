"""Rules for lists.

A TensorList cannot say which entries are missing. So a list is written as several tensors: a TensorList
for each tensor that an entry is written as, and then a boolean vector of the entries that are present.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.formats.graphdef.write.rules import rule, scalar, tf_op, vector
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import Size, choose, dim, larger


def part_types(type_: Type) -> list[TensorType]:
    """Return the types of the TensorFlow tensors that stand for one value."""
    if isinstance(type_, ListType):
        handles = [TensorType(dtypes.variant, ())] * len(part_types(type_.element))
        return [*handles, TensorType(dtypes.bool_, (None,))]
    return [TensorType(dtypes.resource, ()) if isinstance(type_, CellType) else type_]


class ListParts(NamedTuple):
    """A list, as rules see it."""

    type: ListType
    parts: Sequence[Tensor]

    @property
    def length(self) -> Size:
        """The number of entries."""
        return dim(self.parts[-1], 0)


def parts_of(value: ListParts | Tensor) -> Sequence[Tensor]:
    """Return the tensors that stand for a value."""
    return value.parts if isinstance(value, ListParts) else [value]


def _resized(items: ListParts, length: Size) -> list[Tensor]:
    handles = [tf_op("TensorListResize", handle, scalar(length), known=()) for handle in items.parts[:-1]]
    return [*handles, ix.pad(items.parts[-1], [0], [length - items.length])]


def _marked(present: Tensor, index: Size, value: bool) -> Tensor:
    place = ix.reshape(vector([index]), [1, 1])
    return tf_op("TensorScatterUpdate", present, place, convert([value]), known=(None,))


def _inside(items: ListParts, index: Size) -> Size:
    """Return the index, or the length if it is out of bounds."""
    return choose((index >= 0) & (index < items.length), index, items.length)


@rule("list_new")
def new(length: tuple[Size], type_: ListType) -> ListParts:
    """Return a list of missing entries."""
    handles = [
        tf_op("TensorListReserve", scalar(-1), scalar(length[0]), element_dtype=part.dtype, known=())
        for part in part_types(type_.element)
    ]
    return ListParts(type_, [*handles, tf_op("Fill", vector(length), convert(False), known=(None,))])


@rule("list_length")
def _length(items: ListParts) -> Size:
    return items.length


@rule("list_has")
def _has(items: ListParts, index: tuple[Size]) -> Tensor:
    return ix.take(ix.pad(items.parts[-1], [0], [1]), _inside(items, index[0]))


@rule("list_put")
def _put(
    items: ListParts, value: ListParts | Tensor, index: tuple[Size], grow: bool, fresh: bool
) -> ListParts:
    (place,) = index
    message = "Tried to write to index {} of a list of size {}"
    fits = place >= 0 if grow else (place >= 0) & (place < items.length)
    place = require(scalar(place, dtypes.int64), fits, message, place, items.length)
    *handles, present = _resized(items, larger(items.length, place + 1)) if grow else items.parts
    handles = [
        tf_op("TensorListSetItem", h, scalar(place), x, known=()) for h, x in zip(handles, parts_of(value))
    ]
    return ListParts(items.type, [*handles, _marked(present, place, True)])


def _entry(items: ListParts, index: Size) -> list[Tensor]:
    found = []
    for handle, (dtype, shape) in zip(items.parts, part_types(items.type.element)):
        declared = scalar(-1) if shape is None else vector([-1 if n is None else n for n in shape])
        found.append(
            tf_op("TensorListGetItem", handle, scalar(index), declared, element_dtype=dtype, known=shape)
        )
    return found


@rule("list_get")
def _get(items: ListParts, index: tuple[Size]) -> list[Tensor]:
    message = "Tried to read index {} of a list of size {}, which is not set"
    return _entry(
        items, require(scalar(index[0], dtypes.int64), _has(items, index), message, *index, items.length)
    )


@rule("list_get_or_zeros")
def _get_or_zeros(items: ListParts, index: tuple[Size], shape: Sequence[Size], dtype: DType) -> list[Tensor]:
    element = items.type.element

    def zeros() -> Sequence[Tensor]:
        return new((0,), element).parts if isinstance(element, ListType) else [ix.zeros(shape, dtype)]

    found = cond(_has(items, index), lambda: _entry(items, index[0]), zeros)
    return found if isinstance(element, ListType) else [tf_op("Reshape", found[0], vector(shape))]


@rule("list_clear")
def _clear(items: ListParts, index: tuple[Size]) -> list[Tensor]:
    # Only the mark counts, so the entry can stay where it is.
    spare = _marked(ix.pad(items.parts[-1], [0], [1]), _inside(items, index[0]), False)
    return [*items.parts[:-1], ix.slice_(spare, [0], [items.length])]
