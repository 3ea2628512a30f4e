"""Immutable lists of tensors or of lists. They hold TensorArrays and what a loop's gradient needs.

The gradient for a list is a list in which a missing entry stands for an absent gradient.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, NotStaticError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor, rank_of
from tailrace._src.core.types import CellType, Dims, ListType, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.patches import Patch
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.control.control_flow import cond, loop, repeat
from tailrace._src.primitives.control.effects import read, require
from tailrace._src.primitives.control.presence import gate, presence, ungated
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math.elementwise import elementwise, select
from tailrace._src.primitives.sizes import SIZE, Size, as_axis, as_size, dim, dims, expect, is_known


class Items:
    """An eager list. The newest version owns the storage, and an older one is a difference from a newer.

    So writing takes constant time, although every version stays valid.
    """

    __slots__ = ("_state", "length")

    def __init__(self, length: int, entries: dict[int, Any]) -> None:
        self.length = length
        self._state: dict[int, Any] | tuple[int, Any, Items] = entries

    def _entries(self) -> dict[int, Any]:
        path, owner = [], self
        while isinstance(owner._state, tuple):
            path.append((owner, *owner._state))
            owner = owner._state[2]
        entries = owner._state
        for older, index, value, newer in reversed(path):
            newer._state, older._state = (index, entries.get(index), older), entries
            entries[index] = value
        return entries

    def get(self, index: int) -> Any:
        """Return an entry, or None if it is missing."""
        return self._entries().get(index)

    def put(self, index: int, value: Any) -> Items:
        """Return a version with one entry changed."""
        entries = self._entries()
        newer = Items(max(self.length, index + 1), entries)
        self._state, entries[index] = (index, entries.get(index), newer), value
        return newer


def _infer_new(length: Dims, type_: ListType) -> ListType:
    ix.check_sizes(length)
    return type_


NEW = Primitive(
    "list_new",
    _infer_new,
    lambda length, type_: Items(length[0], {}),
    gradient=(),
    sizes=("length",),
    checks_values=True,
    kind=Kind.LIST,
    allocates=True,
)
LENGTH = Primitive(
    "list_length",
    lambda items: SIZE,
    lambda items: items.length,
    gradient=(),
    kind=Kind.LIST,
    batch=leading_axes,
)
HAS = Primitive(
    "list_has",
    lambda items, index: TensorType(dtypes.bool_, ()),
    lambda items, index: items.get(index[0]) is not None,
    gradient=(),
    sizes=("index",),
    kind=Kind.LIST,
    batch=leading_axes,
)
CLEAR = Primitive(
    "list_clear",
    lambda items, index: items,
    lambda items, index: items if items.get(index[0]) is None else items.put(index[0], None),
    [lambda g, y, items, index: clear(g, index[0])],
    sizes=("index",),
    kind=Kind.LIST,
    updates_first_operand=True,
    never_fails=True,
    batch=leading_axes,
)


def new(element: Type, length: Size = 0, blank: bool = True) -> Tensor:
    """Return a list of missing entries. If it is `blank`, what is written decides the element's shape."""
    return apply(NEW, length=(length,), type_=ListType(element, blank))


def length(items: Tensor) -> Size:
    """Return the number of entries, missing ones included."""
    count = apply(LENGTH, items)
    return int(count) if context.builder is None else count


def has(items: Tensor, index: Size) -> Tensor:
    """Whether there is an entry at this index."""
    return apply(HAS, items, index=(index,))


def clear(items: Tensor, index: Size) -> Tensor:
    """Return the list with one entry missing."""
    return apply(CLEAR, items, index=(index,))


def element_type(items: Tensor) -> Type:
    """Return the type of a list's entries."""
    assert isinstance(items._type, ListType)
    return items._type.element


def _infer_put(items: ListType, value: Type, index: Dims, grow: bool, fresh: bool) -> Type:
    if value.dtype is not items.element.dtype:
        raise DTypeError(f"cannot write {value.dtype.name} to a list of {items.element.dtype.name}")
    return types.join(items, ListType(value))


def _put(items: Items, value: Any, index: tuple[int], grow: bool, fresh: bool) -> Items:
    if index[0] < 0 or (index[0] >= items.length and not grow):
        raise errors.invalid(f"Tried to write to index {index[0]} of a list of size {items.length}")
    return items.put(index[0], value)


def _written_gradient(
    g: Tensor, y: Tensor, items: Tensor, value: Tensor, index: tuple[Size], **_: Any
) -> Tensor | None:
    return gate(get_like(g, index[0], value), has(g, index[0]), zeroed=True)


PUT: Primitive = Primitive(
    "list_put",
    _infer_put,
    _put,
    [lambda g, y, items, value, index, grow, fresh: g if fresh else clear(g, index[0]), _written_gradient],
    sizes=("index",),
    checks_values=True,
    kind=Kind.LIST,
    updates_first_operand=True,
    batch=leading_axes,
)


def put(items: Tensor, index: Size, value: Tensor, grow: bool = True, fresh: bool = False) -> Tensor:
    """Return the list with one entry set. `fresh` promises that the entry was missing."""
    return apply(PUT, items, value, index=(index,), grow=grow, fresh=fresh)


def _get(items: Items, index: tuple[int]) -> Any:
    if (value := items.get(index[0])) is None:
        raise errors.invalid(
            f"Tried to read index {index[0]} of a list of size {items.length}, which is not set"
        )
    return value


def _get_gradient(g: Tensor, y: Tensor, items: Tensor, index: tuple[Size], **_: Any) -> Patch:
    present, entry = presence(g), ungated(g)

    def if_present(total: Tensor, write: Callable[[], Tensor]) -> Tensor:
        return write() if present is True else cond(convert(present), lambda: [write()], lambda: [total])[0]

    def add_to(total: Tensor) -> Tensor:
        return if_present(total, lambda: put(total, index[0], add(get_like(total, index[0], entry), entry)))

    def dense() -> Tensor:
        empty = zeros_like(items)
        return if_present(empty, lambda: put(empty, index[0], entry, fresh=True))

    return Patch(add_to, dense)


GET = Primitive(
    "list_get",
    lambda items, index: items.element,
    _get,
    [_get_gradient],
    takes_absent=True,
    sizes=("index",),
    checks_values=True,
    kind=Kind.LIST,
    batch=leading_axes,
)


def get(items: Tensor, index: Size) -> Tensor:
    """Return an entry, which must not be missing."""
    return apply(GET, items, index=(index,))


# Marks an entry that stands for an item of a Python list. In eager mode that is the very tensor which was
# put there, so its gradient would have to count every other use of that tensor.
ITEM = elementwise("list_item", lambda x: x, lambda g, y, x: g, expand=lambda x: x, holomorphic=False)


def get_item(items: Tensor, index: Size) -> Tensor:
    """Like `get`, for a list that stands for a Python one."""
    entry = get(items, index)
    return ITEM(entry) if entry.dtype.kind in "fc" else entry


def _infer_get_or_zeros(items: ListType, index: Dims, shape: Dims, dtype: Any) -> Type:
    if isinstance(items.element, ListType):
        return ListType(items.element.element, items.blank or items.element.blank)
    return TensorType(dtype, ix.check_sizes(shape))


def _get_or_zeros(items: Items, index: tuple[int], shape: tuple[int, ...], dtype: Any) -> Any:
    value = items.get(index[0])
    if dtype is dtypes.variant:
        return Items(0, {}) if value is None else value
    if value is not None and value.shape != shape:
        raise errors.invalid(f"A list has an element of shape {value.shape} where {shape} is needed")
    return np.full(shape, b"" if dtype is dtypes.string else 0, dtype.numpy) if value is None else value


GET_OR_ZEROS = Primitive(
    "list_get_or_zeros",
    _infer_get_or_zeros,
    _get_or_zeros,
    [_get_gradient],
    takes_absent=True,
    sizes=("index", "shape"),
    checks_values=True,
    kind=Kind.LIST,
    batch=lambda batch, items, index, shape, dtype: get_or_zeros(
        items, index[0], shape if dtype is dtypes.variant else [batch.size, *shape]
    ),
)


def get_or_zeros(items: Tensor, index: Size, shape: Sequence[Size]) -> Tensor:
    """Return an entry, which must have this shape, or zeros if it is missing."""
    dtype = element_type(items).dtype
    return apply(GET_OR_ZEROS, items, index=(index,), shape=tuple(shape), dtype=dtype)


@op(result="like")
def get_like(items: Tensor, index: Size, like: Tensor) -> Tensor:
    """Return an entry, or zeros of the shape of `like` if it is missing."""
    return get_or_zeros(items, index, dims(like))


def zeros_like(x: Tensor) -> Tensor:
    """Return the zero gradient for a tensor, a list or a cell."""
    type_ = x._type
    if isinstance(type_, ListType):
        return new(type_.element)
    if isinstance(type_, CellType) and not types.is_static(type_.shape):
        x = read(x)
    return ix.full_like(x)


def add(a: Tensor, b: Tensor) -> Tensor:
    """Add two gradients, which may be lists."""
    if a.dtype is not dtypes.variant:
        return a + b

    def add_entry(i: Size, total: Tensor) -> list[Tensor]:
        def present() -> list[Tensor]:
            entry = get(b, i)
            return [put(total, i, add(get_like(total, i, entry), entry))]

        return cond(has(b, i), present, lambda: [total])

    return a if b._type == ListType(element_type(b), True) else repeat(length(b), add_entry, [a])[0]


def first_present(items: Tensor) -> Size:
    """Return the index of the first entry that is not missing, or the length if all are."""
    count = length(items)
    if context.builder is None:
        return next((i for i in range(count) if items._value.get(i) is not None), count)

    def go_on(i: Tensor) -> list[Tensor]:
        return [(i < count) & ~has(items, i), i]

    return loop(lambda _, i: go_on(i + 1), go_on(convert(0, dtypes.int64)))[1]


def _stays_blank(items: Tensor) -> bool:
    """Whether a list is blank for good. In a loop body, the next iteration may find it written."""
    if not (isinstance(items._type, ListType) and items._type.blank):
        return False
    while isinstance(items, SymbolicTensor) and items._origin is not None:
        items = items._origin
    if not isinstance(items, SymbolicTensor) or (items._node and items._node.primitive is NEW):
        return True
    builder: GraphBuilder | None = items._owner
    while builder is not None and builder.role != "loop":
        builder = builder.parent
    return builder is None


def element_dims(items: Tensor) -> tuple[Size, ...]:
    """Return the dimensions of the first entry that is present. Without one, unknown dimensions are 0."""
    shape = element_type(items).shape
    if _stays_blank(items):
        return tuple(n or 0 for n in shape or ())
    if shape is None:
        if context.builder is None:
            index = first_present(items)
            return dims(get(items, index)) if has(items, index) else ()
        raise NotStaticError("The rank of this list's elements is not known while tracing.")
    unknown = [axis for axis, n in enumerate(shape) if n is None]
    if not unknown:
        return tuple(filter(is_known, shape))
    index = first_present(items)

    def measure() -> list[Tensor]:
        first = get(items, index)
        return [convert(dim(first, axis), dtypes.int64) for axis in unknown]

    found = iter(cond(has(items, index), measure, lambda: [convert(0, dtypes.int64)] * len(unknown)))
    return tuple(as_size(next(found)) if n is None else n for n in shape)


def canvas(shape: Sequence[Size], dtype: DType) -> Tensor:
    """Return a tensor of which every element is to be set once by `paint`."""
    # Adding -0.0 changes nothing, not even the sign of a zero.
    return ix.broadcast(-ix.zero(dtype) if dtype.kind in "fc" else ix.zero(dtype), shape)


def paint(whole: Tensor, part: Tensor, start: Sequence[Size]) -> Tensor:
    """Set a region of a `canvas`. Adding, unlike replacing, passes the gradient on without a copy."""
    return ix.update_slice(whole, part, start, add=whole.dtype.kind in "fc")


def paint_row(whole: Tensor, index: Size, row: Tensor) -> Tensor:
    """Set one row of a `canvas`."""
    return paint(whole, ix.insert_axes(row, [0]), [index] + [0] * rank_of(row))


@op
def stack(items: Tensor, count: Size | None = None) -> Tensor:
    """Stack the entries, with zeros for missing ones. `count` is the length, if the caller knows it."""
    shape, count = element_dims(items), length(items) if count is None else count
    if context.builder is None and count:
        return ix.stack([get_or_zeros(items, i, shape) for i in range(count)])
    whole = canvas([count, *shape], element_type(items).dtype)
    return repeat(count, lambda i, whole: [paint_row(whole, i, get_or_zeros(items, i, shape))], [whole])[0]


@op
def concat(items: Tensor, axis: int = 0, count: Size | None = None, gaps: bool = False) -> Tensor:
    """Join the entries along an axis. `count` is the length, if the caller knows it.

    With `gaps`, an entry may be missing if the others have one shape, and is then zeros.
    """
    shape, dtype = list(element_dims(items)), element_type(items).dtype
    count = length(items) if count is None else count
    if _stays_blank(items):
        shape = shape or [0]
        shape[axis] = 0
        return ix.zeros(shape, dtype)
    if not shape:
        # As in `tf.concat`, a lone tensor is itself whatever its rank.
        message = "cannot join scalars; stack them instead"
        return expect(get_or_zeros(items, 0, ()), count == 1, "concat", message)
    axis = as_axis(axis, len(shape), "concat")
    if context.builder is None and count and all(items._value.get(i) is not None for i in range(count)):
        return ix.concat([get(items, i) for i in range(count)], axis)
    first = convert(first_present(items), dtypes.int64) if gaps else None

    def extent(i: Size) -> Size:
        # Measuring some entry, with no branch, keeps the length known once a call gives the shapes.
        if first is not None:
            first_set = require(
                first, first < count, "concat: no entry was ever written, so none has a shape"
            )
            i = as_size(select(has(items, i), convert(i, dtypes.int64), first_set))
        return dim(get(items, i), axis)

    def entry(i: Size) -> Tensor:
        if not gaps:
            return get(items, i)
        return get_or_zeros(items, i, [*shape[:axis], extent(i), *shape[axis + 1 :]])

    def measure(i: Size, total: Tensor, is_even: Tensor, is_full: Tensor) -> list[Tensor]:
        n = extent(i)
        return [total + n, is_even & (n == shape[axis]), is_full & has(items, i)]

    def place(i: Size, whole: Tensor, offset: Tensor) -> list[Tensor]:
        part = entry(i)
        for other, (m, n) in enumerate(zip(dims(part), shape)):
            if other != axis:
                part = require(part, m == n, f"concat: dimension {other} is {{}} and {{}}", m, n)
        start = [offset if other == axis else 0 for other in range(len(shape))]
        return [paint(whole, part, start), offset + dim(part, axis)]

    start = convert(0, dtypes.int64)
    total, is_even, is_full = repeat(count, measure, [start, convert(True), convert(True)])
    whole = canvas([*shape[:axis], total, *shape[axis + 1 :]], dtype)
    if gaps:
        message = "concat: an entry is not set, and the others differ in length, so its own is not known"
        whole = require(whole, is_even | is_full, message)
    if context.builder is None and count:
        return ix.concat([entry(i) for i in range(count)], axis)
    return repeat(count, place, [whole, start])[0]


def rows(x: Tensor) -> list[Tensor]:
    """Take an eager tensor apart along its first axis. One split keeps the gradient's cost linear."""
    count, *shape = dims(x)
    return [ix.reshape(part, shape) for part in ix.split(x, [1] * count, 0)] if count else []


@op
def unstack(x: Tensor, into: Tensor | None = None, grow: bool = True) -> Tensor:
    """Write the rows of `x` to the start of a list, by default a new one."""
    items = new(TensorType(x.dtype, ix.known_dims(x._type)[1:]), blank=False) if into is None else into
    row = rows(x).__getitem__ if context.builder is None else functools.partial(ix.take, x)
    return repeat(dim(x, 0), lambda i, items: [put(items, i, row(i), grow)], [items])[0]
