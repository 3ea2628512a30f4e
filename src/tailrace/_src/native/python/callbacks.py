"""The places where compiled code needs Python: to word a failure, or to run a node that it cannot.

The code passes the number of a site and some words. It gets back None, or the exception to raise.
"""

from __future__ import annotations

import ctypes
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import attributed_to, context, using
from tailrace._src.core.graph import Node
from tailrace._src.core.hooks import detours
from tailrace._src.core.placement import ANYWHERE
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.core.types import CellType, Shape, TensorType, Type
from tailrace._src.native.python.handles import HANDLE, Collection, Handles, object_of, strings_of
from tailrace._src.native.runtime import heap

# One buffer over all addresses but null, as making one for each array takes longer than a small operation.
_FIRST_BYTE = 1
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize // 2)).from_address(_FIRST_BYTE)).cast("B")


def stays_in_python(type_: Type) -> bool:
    """Whether native code gets only a handle to an argument or result."""
    if isinstance(type_, CellType):
        return type_.shape is None or type_.dtype is dtypes.string
    return type_.shape is None or type_.dtype is dtypes.variant


def native_type(type_: Type) -> Type:
    """Return the type that an argument or result has for native code."""
    if stays_in_python(type_):
        return TensorType(dtypes.uint64, ())
    return TensorType(dtypes.uint64, type_.shape) if type_.dtype is dtypes.string else type_


def to_native(array: Array, handles: Handles) -> Array:
    """Replace strings by new handles."""
    return handles.add_strings(array) if array.dtype == object else array


def from_native(array: Array, type_: Type) -> Tensor:
    """Make a tensor of an array that may hold handles. Their `Handles` must be alive."""
    if stays_in_python(type_):
        return object_of(int(array))  # type: ignore[no-any-return]
    return EagerTensor(strings_of(array) if type_.dtype is dtypes.string else array, type_.dtype)


def _array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Return a view of native memory."""
    return np.empty(shape, dtype) if 0 in shape else np.ndarray(shape, dtype, _MEMORY, address - _FIRST_BYTE)


def _has_shape(array: Array, shape: Shape) -> bool:
    return array.shape == shape or types.compatible(array.shape, shape)


class GuardSite(NamedTuple):
    """A guard. The words are those facts that are None here."""

    explain: Callable[..., Exception]
    facts: Sequence[int | None]
    source: Source | None

    def run(self, words: Any, call: int, handles: Handles) -> None:
        found = iter(words)
        error = self.explain(*(next(found) if fact is None else fact for fact in self.facts))
        raise errors.at(error, self.source) if isinstance(error, errors.OpError) else error


@dataclasses.dataclass(frozen=True)
class ShapeFailure:
    """Explains a failure from the sizes of a node's operands, followed by its size attributes."""

    node: Node
    ranks: Sequence[int]

    def unpack(self, facts: Sequence[Any]) -> tuple[list[tuple[Any, ...]], dict[str, tuple[Any, ...]]]:
        sizes, attrs = iter(facts), self.node.attrs
        shapes = [tuple(next(sizes) for _ in range(rank)) for rank in self.ranks]
        return shapes, {name: tuple(next(sizes) for _ in attrs[name]) for name in self.node.primitive.sizes}

    def __call__(self, *facts: int) -> Exception:
        (shapes, given), primitive = self.unpack(facts), self.node.primitive
        known = [x._type for x in self.node.operands]
        operands = [t._replace(shape=shape) if shape else t for t, shape in zip(known, shapes)]  # type: ignore[call-arg]
        try:
            primitive.infer(*operands, **self.node.attrs | given)
        except errors.ShapeError as error:
            return errors.invalid(f"{primitive.name}: {error}")
        return errors.exhausted(f"{primitive.name}: the sizes {list(facts)} overflow")


def too_large(name: str) -> Callable[..., errors.OpError]:
    return lambda *shape: errors.exhausted(f"{name}: cannot allocate a tensor of shape {shape}")


class PythonSite(NamedTuple):
    """A function of eager tensors. The words are each input's address and sizes, then each output's."""

    function: Callable[..., Sequence[Tensor]]
    inputs: Sequence[TensorType]
    outputs: Sequence[Type]
    node: Node

    @property
    def source(self) -> Source | None:
        return self.node.source

    def run(self, words: Any, call: int, handles: Handles) -> None:
        place, operands = 0, []
        for dtype, shape in self.inputs:
            if shape is None:
                operands.append(object_of(_array_at(words[place], (), HANDLE).item()))
                place += 1
                continue
            sizes = words[place + 1 : place + 1 + len(shape)]
            # A lone handle that is not 0 is an array of one object as it stands.
            if dtype is dtypes.string and (sizes or not _WORDS.from_address(words[place])[0]):
                array = handles.strings(_array_at(words[place], sizes, HANDLE))
            else:
                array = _array_at(words[place], sizes, dtype.numpy).copy()
            operands.append(EagerTensor(array, dtype))
            place += 1 + len(shape)
        for y, type_ in zip(self._call(operands), self.outputs, strict=True):
            shape = type_.shape
            # Native code trusts these sizes.
            if y.dtype is not type_.dtype or not (shape is None or _has_shape(y._value, shape)):
                found = f"{y.dtype.name} of shape {y.shape}"
                message = f"Expected {type_.dtype.name} of shape {shape}, got {found}"
                raise errors.at(errors.invalid(message), self.source)
            array = handles.add(y) if shape is None else to_native(y._value, handles)
            if shape and None in shape:
                words[place] = heap.allocate(call, array.nbytes)
                if not words[place]:
                    raise errors.at(too_large("allocate")(*array.shape), self.source)
            for i, n in enumerate(array.shape):
                words[place + 1 + i] = n
            _array_at(words[place], array.shape, array.dtype)[...] = array
            place += 1 + array.ndim
        if handles.has_collections:
            heap.BaseRecord.next_handle.in_memory(call).value = handles.next

    def _call(self, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if detours:
            with using(None), attributed_to(self.source):
                return self.function(*operands)
        # No thread has a tape or a trace. The context managers would take as long as a small operation.
        saved = context.source, context.placement
        context.source, context.placement = self.node.source, ANYWHERE
        try:
            return self.function(*operands)
        finally:
            context.source, context.placement = saved


Site: TypeAlias = GuardSite | PythonSite | Collection
# No site has this many.
_WORDS = ctypes.c_int64 * 2**24


class Handler(NamedTuple):
    """Serves one call, or every call of a graph that makes no handles."""

    sites: Any  # Sites, by number.
    handles: Handles

    def __call__(self, site: int, words: int, call: int) -> BaseException | None:
        try:
            if site < 0:
                return errors.exhausted("There is not enough memory for this graph's tensors.")
            self.sites[site].run(_WORDS.from_address(words), call, self.handles)
        except BaseException as error:
            hide_library_frames(error)
            return error
        return None


def makes_handles(sites: Sequence[Site]) -> bool:
    outputs = [type_ for site in sites if type(site) is PythonSite for type_ in site.outputs]
    return any(type(t) is TensorType and (t.shape is None or t.dtype is dtypes.string) for t in outputs)
