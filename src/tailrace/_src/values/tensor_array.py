"""`TensorArray`: a list of tensors that graph loops can build."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import at_user_line, context, current_line
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import NotStaticError, ShapeError
from tailrace._src.core.shapes import TensorShape, shape_of
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import ListType, Shape, TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import cond, repeat
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, as_size, as_sizes, dim, dims, is_known


class TensorArray(Composite):
    """A list of tensors of one dtype. Keep what `write`, `unstack`, `scatter` and `split` return.

    Reading never clears an entry, so `clear_after_read` is only a hint.
    """

    # The line of a traced write whose result nobody has looked at yet.
    _unused_since: Source | None = None

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise ValueError("A TensorArray has no `handle`. Pass another array's `flow` instead.")
        if (size is None) == (flow is None):
            raise ValueError("A TensorArray needs either a `size` or a `flow`, and not both.")
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic, self._infer_shape = bool(dynamic_size), bool(infer_shape)
        self._declared: Shape = TensorShape(element_shape)._dims
        self._static_size: int | None = None
        if flow is None:
            size = _as_index(size)
            self._static_size = size if is_known(size) and not self._dynamic else None
            flow = lists.new(
                TensorType(self._dtype, self._declared), size, not types.is_static(self._declared)
            )
        elif not isinstance(flow, Tensor) or not isinstance(flow._type, ListType):
            raise TypeError(f"`flow` must be the `flow` of a TensorArray, not {flow!r}.")
        self._items = flow

    @property
    def dtype(self) -> DType:
        """The dtype of the entries."""
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        """Whether writing past the end makes the array longer."""
        return self._dynamic

    @property
    def element_shape(self) -> TensorShape:
        """The shape of the entries, as far as it is known."""
        return shape_of(self._required_shape())

    @property
    def flow(self) -> Tensor:
        """The one tensor that holds the entries."""
        self._unused_since = None
        return self._items

    @property
    def handle(self) -> None:
        """None: the entries are in `flow`."""
        return None

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of entries, as an int32 scalar."""
        return ew.cast(convert(self._length(), dtypes.int64), dtypes.int32)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """Return one entry. One that was never written is zeros."""
        return _read(self.flow, self._checked(_as_index(index), "read from"))

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """Return the array with one entry set."""
        index, value = _as_index(index), self._entry(value)
        if context.builder is None and not (self._dynamic and index >= 0):
            self._checked(index, "write to")
        return self._updated(lists.put(self.flow, index, value, self._dynamic))

    def stack(self, name: str | None = None) -> Tensor:
        """Return the entries as the rows of one tensor."""
        return self._whole(lists.stack(self.flow, self._length()), "stack")

    def concat(self, name: str | None = None) -> Tensor:
        """Join the entries along their first axis. One that was never written is zeros."""
        shape = lists.element_type(self.flow).shape
        if shape and types.is_static(shape):
            count, *entry = dims(stacked := self.stack())
            return ix.reshape(stacked, [count * entry[0], *entry[1:]])
        return self._whole(lists.concat(self.flow, 0, self._length(), gaps=True), "concat")

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """Stack the entries at a vector of indices."""
        indices = ix.refine(convert(indices, None, dtypes.int32), (None,))
        count = dim(indices, 0)
        if is_known(count, 0):
            return lists.stack(self.flow, 0)
        return scan_loop(count, lambda i, _: ((), [self.read(ix.take(indices, i))]))[1][0]

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """Return the array with the rows of `value` as its only entries."""
        value = self._rows(value)
        count, size = value.shape[0], self._static_size
        if count is not None and size is not None and count > size:
            message = f"Cannot unstack {count} tensors into a TensorArray of static size {size}."
            raise ValueError(at_user_line(message))
        updated = self._updated(lists.unstack(value))
        updated._static_size = None if self._dynamic else count
        if context.builder is None:
            self._static_size = updated._static_size
        return updated

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        """Return the array with the rows of `value` written at a vector of indices."""
        indices = ix.refine(convert(indices, None, dtypes.int32), (None,))
        if context.builder is None and not self._dynamic:
            for index in indices._value.tolist():
                self._checked(index, "write to")
        return self._updated(_scatter(self.flow, indices, self._rows(value), self._dynamic))

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        """Return the array with `value`, cut into runs of these lengths, as its only entries."""
        lengths = ew.cast(ix.refine(convert(lengths, None, dtypes.int64), (None,)), dtypes.int64)
        if not self._dynamic:
            message = "A TensorArray of static size {} cannot be split into {} parts."
            size, parts = self._length(), dim(lengths, 0)
            lengths = require(lengths, size == parts, message, size, parts)
        return self._updated(_split(self._converted(value), lengths))

    def identity(self) -> TensorArray:
        """Return an array with the same entries."""
        return self._with_components([self.flow])

    def close(self, name: str | None = None) -> None:
        """Do nothing: the entries are freed with the array."""

    def mark_used(self) -> None:
        """Say that dropping this array is intended."""
        self._unused_since = None

    def _length(self) -> Size:
        items = self.flow
        return lists.length(items) if self._static_size is None else self._static_size

    def _whole(self, joined: Tensor, action: str) -> Tensor:
        """Return a tensor that was made of all the entries, or fail if their shape or number is in doubt."""
        items, count = self.flow, self._length()
        if not types.is_static(lists.element_type(items).shape):
            written = (count == 0) | lists.has(items, lists.first_present(items))
            message = f"Cannot {action} a TensorArray that was never written and has no full `element_shape`."
            joined = require(joined, written, message)
        if is_known(count) and context.builder is not None:
            message = "A TensorArray of size {} has come to hold {} entries. Use `dynamic_size=True`."
            joined = require(joined, lists.length(items) == count, message, count, lists.length(items))
        return joined

    def _checked(self, index: Size, action: str) -> Size:
        """Return an index that is below the size, or fail."""
        count = self._length()
        inside = (index >= 0) & (index < count)
        if inside is True:
            return index
        message = f"Tried to {action} index {{}} but array size is: {{}}"
        if context.builder is None:
            raise errors.at(errors.OutOfRangeError(None, None, message.format(index, count)), current_line())
        return require(convert(index, dtypes.int64), inside, message, index, count)

    def _required_shape(self) -> Shape:
        """Return the shape that a new entry must fit."""
        return lists.element_type(self._items).shape if self._infer_shape else self._declared

    def _converted(self, value: Any) -> Tensor:
        self.mark_used()
        tensor = convert(value, None, self._dtype)
        if tensor.dtype is not self._dtype:
            message = f"TensorArray dtype is {self._dtype.name} but the value has dtype {tensor.dtype.name}."
            raise errors.at(errors.invalid(message), current_line())
        return tensor

    def _check_shape(self, shape: Shape) -> None:
        if not types.compatible(shape, required := self._required_shape()):
            message = (
                f"Incompatible shape for value {shape}: this TensorArray holds {required}. For entries of"
                " several shapes, use `infer_shape=False` and None in any `element_shape`."
            )
            raise ValueError(at_user_line(message))

    def _entry(self, value: Any) -> Tensor:
        tensor = self._converted(value)
        self._check_shape(tensor._type.shape)
        return tensor if self._declared is None else ix.refine(tensor, self._declared)

    def _rows(self, value: Any) -> Tensor:
        tensor = self._converted(value)
        if (shape := tensor._type.shape) == ():
            raise rejection(ShapeError("a scalar has no rows"), "TensorArray")
        self._check_shape(shape and shape[1:])
        return tensor if self._declared is None else ix.refine(tensor, (None, *self._declared))

    def _updated(self, items: Tensor) -> TensorArray:
        updated = self._with_components([items])
        if context.builder is None:
            # TensorFlow's eager arrays change in place, and programs rely on it.
            self._items = items
        else:
            updated._unused_since = current_line()
        return updated

    def _components(self) -> list[Tensor]:
        return [self.flow]

    def _with_components(self, components: Sequence[Tensor]) -> TensorArray:
        made = object.__new__(TensorArray)
        vars(made).update(vars(self), _items=components[0], _unused_since=None)
        return made

    def _static_key(self) -> Hashable:
        return self._dtype, self._dynamic, self._infer_shape, self._declared, self._static_size

    def _joined(self, other: TensorArray) -> TensorArray | None:
        """Return this array, knowing only what also holds for the other."""
        if self._dtype is not other._dtype:
            return None
        joined = self.identity()
        joined._declared = types.join_shapes(self._declared, other._declared)
        joined._dynamic = self._dynamic or other._dynamic
        joined._infer_shape = self._infer_shape and other._infer_shape
        if self._static_size != other._static_size:
            joined._static_size = None
        return joined

    def __del__(self) -> None:
        if (line := self._unused_since) is not None:
            message = "A write to a TensorArray is lost, as its result is not used. Use `a = a.write(...)`."
            warnings.warn_explicit(message, UserWarning, line.file, line.line)

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self.element_shape}>"


def _as_index(value: Any) -> Size:
    if isinstance(value, Tensor) and value._type.shape is None:
        value = ix.refine(value, ())
    return as_size(value)


@op
def _read(items: Tensor, index: Size) -> Tensor:
    index, shape = as_size(index), lists.element_type(items).shape
    if shape is not None and types.is_static(shape):
        return lists.get_or_zeros(items, index, as_sizes(shape))
    if shape is None and context.builder is not None:
        raise NotStaticError("The rank of this TensorArray's entries is not known while tracing.")

    def unwritten() -> list[Tensor]:
        first = convert(lists.first_present(items), dtypes.int64)
        message = "Cannot read from a TensorArray that was never written and has no full `element_shape`."
        return [ix.full_like(lists.get(items, require(first, lists.has(items, first), message)))]

    return cond(lists.has(items, index), lambda: [lists.get(items, index)], unwritten)[0]


@op
def _scatter(items: Tensor, indices: Tensor, value: Tensor, grow: bool) -> Tensor:
    count, given = dim(indices, 0), dim(value, 0)
    rows = lists.unstack(require(value, count == given, "scatter: {} indices for {} rows", count, given))

    def write(i: Size, items: Tensor) -> list[Tensor]:
        return [lists.put(items, as_size(ix.take(indices, i)), lists.get(rows, i), grow)]

    return repeat(count, write, [items])[0]


@op
def _split(value: Tensor, lengths: Tensor) -> Tensor:
    if not rank_of(value):
        raise rejection(ShapeError("a scalar has no rows"), "TensorArray")
    total, rows = reduce(lengths, [0]), dim(value, 0)
    value = require(
        value, total == rows, "split: the lengths add up to {} but there are {} rows", total, rows
    )

    def cut(i: Size, items: Tensor, start: Tensor) -> list[Tensor]:
        length = ix.take(lengths, i)
        part = ix.slice_axis(value, 0, as_size(start), as_size(length))
        return [lists.put(items, i, part), start + length]

    empty = lists.new(TensorType(value.dtype, (None, *value.shape[1:])), blank=False)
    return repeat(dim(lengths, 0), cut, [empty, convert(0, dtypes.int64)])[0]


EXPORTS = {"TensorArray": "TensorArray"}
