"""TensorList ops, which hold TensorArrays and what a loop's gradient needs, and optionals."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace._src.api.math import arithmetic
from tailrace._src.core import dtypes, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import NotStaticError
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import ListType, Shape, TensorType
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.formats.graphdef.read.handles import (
    Mixed,
    Prefix,
    TensorRows,
    Untyped,
    Value,
    as_list,
    as_prefix,
    is_array,
    is_cell,
    parts_of,
    settled,
    unset_like,
)
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.control_flow import cond, repeat
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    as_sizes,
    choose,
    dim,
    dims,
    is_known,
    is_natural,
    larger,
)
from tailrace._src.values.tensor_array import TensorArray


def _asked_sizes(element_shape: Tensor) -> Sequence[Size] | None:
    """Read a vector in which -1 is an unknown size. The scalar -1 is an unknown rank."""
    shape = element_shape._type.shape
    return as_sizes(element_shape) if shape and types.is_static(shape) else None


def _declared(element_shape: Tensor) -> Shape:
    sizes = _asked_sizes(element_shape)
    return None if sizes is None else tuple(n if is_known(n) and n >= 0 else None for n in sizes)


def _new(element_shape: Tensor, length: Size, dtype: DType) -> Value:
    if dtype.kind == "o":
        return Untyped(length)
    shape = _declared(element_shape)
    return lists.new(TensorType(dtype, shape), length, blank=not types.is_static(shape))


def _length(items: Value) -> Size:
    if isinstance(items, Mixed):
        return functools.reduce(larger, map(_length, items.parts.values()))
    if isinstance(items, TensorRows):
        return dim(items.tensor, 0)
    return items.length if isinstance(items, (Prefix, Untyped)) else lists.length(as_list(items))


def _entry_sizes(items: Tensor, element_shape: Tensor) -> Sequence[Size]:
    """Return the sizes of an entry that was never set: those asked for, or else those of another entry."""
    known, asked = lists.element_type(items).shape, _asked_sizes(element_shape)
    if known is not None and types.is_static(known):
        return as_sizes(known)
    if asked is None:
        if known is None:
            raise NotStaticError("The rank of this list's entries is not known while tracing.")
        return lists.element_dims(items)
    if all(map(is_natural, asked)):
        return asked
    if known is None:
        # Nothing was written yet, or what is written has no known rank.
        return [choose(n < 0, 0, n) for n in asked]
    found = lists.element_dims(items)
    return [m if is_known(k) else choose(n < 0, m, n) for k, m, n in zip(known, found, asked, strict=True)]


@op(index=0)
def _entry(items: Tensor, index: Size, element_shape: Tensor) -> Tensor:
    element, index = lists.element_type(items), as_size(index)
    if isinstance(element, ListType) or types.is_static(element.shape):
        return lists.get_or_zeros(items, index, as_sizes(element.shape or ()))
    shape = types.merge_shapes(element.shape, _declared(element_shape))

    def unset() -> list[Tensor]:
        return [ix.refine(ix.zeros(_entry_sizes(items, element_shape), element.dtype), shape)]

    return cond(lists.has(items, index), lambda: [ix.refine(lists.get(items, index), shape)], unset)[0]


def _holding(items: Value, dtype: DType, shape: Shape) -> Value:
    """Return the parts of a mixed list whose entries fit this description."""
    if not isinstance(items, Mixed):
        return items
    if dtype.kind == "o":
        return _mixed({kind: part for kind, part in items.parts.items() if kind.depth > 1})
    fitting = [
        part
        for (depth, own, rank), part in items.parts.items()
        if depth == 1 and own is dtype and (shape is None or rank in (None, len(shape)))
    ]
    if len(fitting) > 1:
        raise NotImplementedError("the rank of a list's entries depends on a branch")
    return fitting[0] if fitting else lists.new(TensorType(dtype, shape))


def _mixed(parts: Mapping[Any, Value], deeper: int = 0) -> Value:
    typed = {kind._replace(depth=kind.depth + deeper): part for kind, part in parts.items()}
    return Mixed(typed) if typed else Untyped(0)


def _get_item(items: Value, index: Tensor, element_shape: Tensor, *, element_dtype: DType) -> Value:
    items = _holding(items, element_dtype, _declared(element_shape))
    if isinstance(items, Mixed):
        entries = {kind: _entry(as_list(part), index, element_shape) for kind, part in items.parts.items()}
        return _mixed(entries, -1)
    i = as_size(index)
    if isinstance(items, TensorRows):
        return ix.take(items.tensor, i)
    if isinstance(items, Untyped):
        return Untyped(0)
    count, message = _length(items), "Trying to access element {} in a list with {} elements"
    inside = require(convert(i, dtypes.int64), (i >= 0) & (i < count), message, i, count)
    return _entry(as_list(items), inside, element_shape)


def _put(items: Value, index: Size, item: Value, grow: bool, fresh: bool = False) -> Value:
    if isinstance(items, Mixed) or isinstance(item, Mixed):
        entries = parts_of(_mixed(parts_of(item), 1))
        whole = {kind: Untyped(_length(items)) for kind in entries} | parts_of(items)
        return Mixed({k: _put(x, index, entries.get(k, Untyped(0)), grow, fresh) for k, x in whole.items()})
    if isinstance(items, Untyped) and isinstance(item, Untyped):
        return items
    entry = settled(item, None if isinstance(items, Untyped) else lists.element_type(as_list(items)))
    return lists.put(as_list(items, entry._type), index, entry, grow, fresh)


def _set_item(
    items: Value, index: Tensor, item: Value, *, resize_if_index_out_of_bounds: bool = False
) -> Value:
    return _put(items, as_size(index), item, resize_if_index_out_of_bounds)


def _pop_back(items: Value, element_shape: Tensor, *, element_dtype: DType) -> list[Value]:
    items = _holding(items, element_dtype, _declared(element_shape))
    if isinstance(items, Mixed):
        pairs = {k: _pop_back(x, element_shape, element_dtype=element_dtype) for k, x in items.parts.items()}
        rests = _mixed({kind: rest for kind, (rest, _) in pairs.items()})
        return [rests, _mixed({kind: entry for kind, (_, entry) in pairs.items()}, -1)]
    if isinstance(items, Untyped):
        return [items, Untyped(0)]
    stack = as_prefix(items)
    last = require(stack.length - 1, stack.length > 0, "Trying to pop from an empty list")
    return [Prefix(stack.items, last), _entry(stack.items, last, element_shape)]


def _from_tensor(tensor: Tensor, element_shape: Tensor) -> Value:
    if not is_array(tensor):
        raise TypeError("expected a tensor")
    if (shape := _declared(element_shape)) is not None:
        tensor = ix.refine(tensor, (None, *shape))
    return lists.unstack(tensor) if tensor._type.shape is None else TensorRows(tensor)


@op(count=0)
def _stacked(items: Tensor, count: Size, element_shape: Tensor) -> Tensor:
    shape, count = _entry_sizes(items, element_shape), as_size(count)
    whole = lists.canvas([count, *shape], lists.element_type(items).dtype)
    return repeat(
        count, lambda i, whole: [lists.paint_row(whole, i, lists.get_or_zeros(items, i, shape))], [whole]
    )[0]


def _stack(items: Value, element_shape: Tensor, *, num_elements: int = -1) -> Tensor:
    if isinstance(items, TensorRows):
        return items.tensor
    count = _length(items)
    if num_elements < 0:
        return _stacked(as_list(items), count, element_shape)
    stacked = _stacked(as_list(items), num_elements, element_shape)
    message = "Operation expected a list with {} elements but got a list with {} elements"
    return require(stacked, count == num_elements, message, num_elements, count)


def _gather(items: Value, indices: Tensor, element_shape: Tensor, *, element_dtype: DType) -> Tensor:
    if isinstance(items, TensorRows):
        return gather(ew.identity(items.tensor), [indices])
    indices = ix.refine(indices, (None,))

    def pick(i: Size, _: Any) -> tuple[list[Tensor], list[Tensor]]:
        return [], [
            settled(_get_item(items, ix.take(indices, i), element_shape, element_dtype=element_dtype))
        ]

    return scan_loop(dim(indices, 0), pick)[1][0]


def _resize(items: Value, size: Tensor) -> Value:
    if isinstance(items, Mixed):
        return Mixed({kind: _resize(part, size) for kind, part in items.parts.items()})
    if isinstance(items, Untyped):
        return Untyped(as_size(size))
    return settled(Prefix(as_list(items), as_size(size)))


def _as_array(items: Tensor) -> TensorArray:
    return TensorArray(lists.element_type(items).dtype, flow=items, dynamic_size=True, infer_shape=False)


def _scatter_into(items: Value, tensor: Tensor, indices: Tensor) -> Tensor:
    return _as_array(as_list(items)).scatter(indices, tensor).flow


def _scatter(tensor: Tensor, indices: Tensor, element_shape: Tensor, count: Tensor | None = None) -> Tensor:
    length = 0 if count is None else as_size(count)
    return _scatter_into(_new(element_shape, choose(length < 0, 0, length), tensor.dtype), tensor, indices)


def _split(tensor: Tensor, element_shape: Tensor, lengths: Tensor) -> Tensor:
    empty = lists.new(TensorType(tensor.dtype, None))
    return _as_array(empty).split(tensor, ew.cast(lengths, dtypes.int64)).flow


@op
def _joined(items: Tensor, element_shape: Tensor, leading: Tensor) -> list[Tensor]:
    sizes = _entry_sizes(items, element_shape)
    has_leading = leading._type.shape != (0,)

    def fill(i: Size, filled: Tensor) -> list[Tensor]:
        def zeros() -> list[Tensor]:
            first = as_size(ix.take(leading, i)) if has_leading else sizes[0]
            return [lists.put(filled, i, ix.zeros([first, *sizes[1:]], lists.element_type(items).dtype))]

        return cond(lists.has(filled, i), lambda: [filled], zeros)

    count = lists.length(items)
    (whole,) = repeat(count, fill, [items])
    lengths = scan_loop(count, lambda i, _: ((), [convert(dim(lists.get(whole, i), 0), dtypes.int64)]))[1][0]
    return [lists.concat(whole), lengths]


def _element_shape(items: Value, *, shape_type: DType) -> Tensor:
    if isinstance(items, TensorRows):
        return ix.size_tensor(dims(items.tensor)[1:], shape_type)
    items = items.items if isinstance(items, Prefix) else items
    shape = None if isinstance(items, (Untyped, Mixed)) else lists.element_type(as_list(items)).shape
    return ix.size_tensor(-1 if shape is None else tuple(-1 if n is None else n for n in shape), shape_type)


def _zeros_like(x: Value) -> Value:
    if isinstance(x, Untyped):
        return x
    if isinstance(x, Mixed):
        return Mixed({kind: _zeros_like(part) for kind, part in x.parts.items()})
    if isinstance(x, TensorRows):
        return TensorRows(ix.full_like(x.tensor))
    if is_array(x):
        return ix.full_like(x)
    items = as_list(x)

    def clear(i: Size, zeros: Tensor) -> list[Tensor]:
        def present() -> list[Tensor]:
            return [lists.put(zeros, i, settled(_zeros_like(lists.get(items, i))))]

        return cond(lists.has(items, i), present, lambda: [zeros])

    return repeat(count := lists.length(items), clear, [unset_like(items, count)])[0]


def _add_n(*terms: Value) -> Value:
    if all(map(is_array, terms)):
        return arithmetic.add_n(list(map(settled, terms)))
    if any(isinstance(x, Mixed) for x in terms):
        split = list(map(parts_of, terms))
        kinds = dict.fromkeys(kind for parts in split for kind in parts)
        return Mixed({kind: _add_n(*(parts[kind] for parts in split if kind in parts)) for kind in kinds})
    typed = [as_list(x) for x in terms if not isinstance(x, Untyped)]
    return functools.reduce(lists.add, typed) if typed else terms[0]


def _optional(*components: Value) -> Value:
    if len(components) != 1 or is_cell(components[0]):
        raise NotImplementedError("an optional holds a variable, or several tensors")
    return _put(Untyped(0), 0, _mixed(parts_of(components[0])), grow=True)


def _optional_value(
    optional: Value, *, output_types: Sequence[DType], output_shapes: Sequence[Shape]
) -> Value:
    (dtype,), (shape,) = output_types, output_shapes
    held = _holding(optional, dtype, shape)
    if dtype.kind == "o":
        return _mixed({k: lists.get_or_zeros(as_list(x), 0, ()) for k, x in parts_of(held).items()}, -1)
    return lists.get(as_list(held, TensorType(dtype, shape)), 0)


def _has_value(optional: Value) -> Tensor:
    found = [lists.has(as_list(part), 0) for part in parts_of(optional).values()]
    return functools.reduce(operator.or_, found, convert(False))


def _fake(*, dtype: DType, shape: Shape) -> Value:
    """Stands for a result of the other branch, which nothing reads."""
    return Untyped(0) if dtype.kind == "o" else ix.zeros([n or 0 for n in shape or ()], dtype)


def _empty(element_shape: Tensor, limit: Tensor, *, element_dtype: DType) -> Value:
    return _new(element_shape, 0, element_dtype)


OPS: dict[str, Converter] = {
    "AddN": _add_n,
    "ZerosLike": _zeros_like,
    "EmptyTensorList": _empty,
    "TensorListReserve": lambda shape, count, *, element_dtype: _new(shape, as_size(count), element_dtype),
    "TensorListFromTensor": _from_tensor,
    "TensorListLength": lambda items: ix.size_tensor(_length(items), dtypes.int32),
    "TensorListElementShape": _element_shape,
    "TensorListGetItem": _get_item,
    "TensorListSetItem": _set_item,
    "TensorListPushBack": lambda items, item: _put(items, _length(items), item, grow=True, fresh=True),
    "TensorListPopBack": _pop_back,
    "TensorListResize": _resize,
    "TensorListStack": _stack,
    "TensorListGather": _gather,
    "TensorListScatter": _scatter,
    "TensorListScatterV2": _scatter,
    "TensorListScatterIntoExistingList": _scatter_into,
    "TensorListSplit": _split,
    "TensorListConcatV2": lambda items, shape, leading: _joined(as_list(items), shape, leading),
    "OptionalFromValue": _optional,
    "OptionalNone": lambda: Untyped(0),
    "OptionalGetValue": _optional_value,
    "OptionalHasValue": _has_value,
    "FakeParam": _fake,
}
