"""The places where compiled code needs Python: to word a failure, or to run a node that it cannot.

The code passes the number of a site and some words. It gets back None, or the exception to raise.
"""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import attributed_to, using
from tailrace._src.core.graph import Node
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.core.types import CellType, TensorType, Type
from tailrace._src.native.python.handles import Collection, Handles
from tailrace._src.native.runtime import heap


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


def from_native(array: Array, type_: Type, handles: Handles) -> Tensor:
    """Make a tensor of an array that may hold handles."""
    if stays_in_python(type_):
        return handles.values[int(array)]  # type: ignore[no-any-return]
    return EagerTensor(handles.strings(array) if type_.dtype is dtypes.string else array, type_.dtype)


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
    inputs: Sequence[Type]
    outputs: Sequence[Type]
    node: Node

    @property
    def source(self) -> Source | None:
        return self.node.source

    def run(self, words: Any, call: int, handles: Handles) -> None:
        place, operands = 0, []
        for type_ in self.inputs:
            rank = len(type_.shape or ())
            shape = words[place + 1 : place + 1 + rank]
            is_handle = type_.shape is None or type_.dtype is dtypes.string
            array = np.empty(shape, np.uint64 if is_handle else type_.dtype.numpy)
            ctypes.memmove(array.ctypes.data, words[place], array.nbytes)
            operands.append(from_native(array, type_, handles))
            place += 1 + rank
        with using(None), attributed_to(self.source):
            results = self.function(*operands)
        for y, type_ in zip(results, self.outputs, strict=True):
            # Native code trusts these sizes.
            if y.dtype is not type_.dtype or not types.compatible(y._type.shape, type_.shape):
                found = f"{y.dtype.name} of shape {y.shape}"
                message = f"Expected {type_.dtype.name} of shape {type_.shape}, got {found}"
                raise errors.at(errors.invalid(message), self.source)
            array = handles.add(y) if type_.shape is None else to_native(y._value, handles)
            if None in (type_.shape or ()):
                words[place] = heap.allocate(call, array.nbytes)
                if not words[place]:
                    raise errors.at(too_large("allocate")(*array.shape), self.source)
            for i, n in enumerate(array.shape):
                words[place + 1 + i] = n
            ctypes.memmove(words[place], array.tobytes(), array.nbytes)
            place += 1 + array.ndim
        heap.BaseRecord.next_handle.in_memory(call).value = handles.next


Site: TypeAlias = GuardSite | PythonSite | Collection
_WORDS = ctypes.POINTER(ctypes.c_int64)


class Handler(NamedTuple):
    """Serves one call, or every call of a graph that makes no handles."""

    sites: Any  # Sites, by number.
    handles: Handles

    def __call__(self, site: int, words: int, call: int) -> BaseException | None:
        try:
            if site < 0:
                return errors.exhausted("There is not enough memory for this graph's tensors.")
            self.sites[site].run(ctypes.cast(words, _WORDS), call, self.handles)
        except BaseException as error:
            hide_library_frames(error)
            return error
        return None


def makes_handles(sites: Sequence[Site]) -> bool:
    outputs = [type_ for site in sites if type(site) is PythonSite for type_ in site.outputs]
    return any(type(t) is TensorType and (t.shape is None or t.dtype is dtypes.string) for t in outputs)
