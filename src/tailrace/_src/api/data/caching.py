"""`Dataset.cache`: the elements of the first whole pass, kept in memory or in a file."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tailrace._src.api.data.files import reading
from tailrace._src.api.data.indexed import Slices
from tailrace._src.api.data.parts import unboxed
from tailrace._src.api.data.stages import At, Element, Listed, Stage, Stream, concatenated, pulling, stacked
from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import using
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.sizes import Size

# An indexed source of up to so many numbers is computed when it is first used, so many at a time.
_MOST_AT_ONCE, _BLOCK = 2**28, 2**18
_MORE, _END = b"+", b"."


class Store:
    """Where a cache and its copies keep the elements, once they have all."""

    stage: Stage | None = None
    # Computing everything at once failed. A pass in order will say at which element.
    has_failed = False


@dataclasses.dataclass(eq=False)
class Cache(Stage):
    """A cache in memory. Once it is full, and its elements have one shape, it is indexed."""

    source: Stage
    store: Tensor
    layout: tuple[TensorType, ...]
    has_cache = True

    def measure(self) -> Size | None:
        return self.source.count()

    def settled(self) -> Stage:
        if self.symbols:
            source = self.source.settled()
            is_fixed = source.is_indexed and not source.is_random and not source.has_effects
            return source if is_fixed else self
        store: Store = unboxed(self.store)
        if store.stage is None and not store.has_failed:
            try:
                with using(None):
                    store.stage = self._all_at_once()
            except errors.OpError:
                store.has_failed = True
        return store.stage or self

    def _all_at_once(self) -> Stage | None:
        source = self.source.settled()
        if isinstance(source, Slices):
            return source
        if (
            not source.is_indexed
            or source.has_effects
            or not all(types.is_static(t.shape) for t in self.layout)
        ):
            return None
        count, width = source.count() or 0, sum(math.prod(t.shape) for t in self.layout)  # type: ignore[arg-type,misc]
        if not 0 < count * width <= _MOST_AT_ONCE:
            return None
        opened, step = source.opened(), max(_BLOCK // width, 1)
        return Slices(
            concatenated([opened.get(At(i, 0, min(step, count - i), True)) for i in range(0, count, step)])
        )

    def elements(self) -> Stream:
        source, store = self.source.stream(), unboxed(self.store)
        found: list[Element] = []

        def pull() -> Element | None:
            if (element := next(source, None)) is not None:
                found.append(element)
            elif store.stage is None:
                # Only shapes that the spec fixes are sure to stack.
                is_static = found and self.layout and all(types.is_static(t.shape) for t in self.layout)
                store.stage = Slices(stacked(found)) if is_static else Listed(tuple(found))
            return element

        return pulling(pull)


def _write(file: BinaryIO, x: Tensor) -> None:
    array = x._value
    file.write(np.array([array.ndim, *array.shape], "<i8").tobytes())
    if x.dtype is dtypes.string:
        file.write(np.array(list(map(len, array.flat)), "<i8").tobytes() + b"".join(array.flat))
    else:
        file.write(array.tobytes())


def _read(file: BinaryIO, size: int, type_: TensorType) -> Tensor:
    def some(count: int) -> bytes:
        if not 0 <= count <= size - file.tell():
            raise ValueError("it is cut short")
        return file.read(count)

    def numbers(count: int) -> list[int]:
        return list(map(int, np.frombuffer(some(8 * count), "<i8")))

    shape = tuple(numbers(*numbers(1)))
    if not types.compatible(shape, type_.shape):
        raise ValueError(f"it has a tensor of shape {shape}")
    if type_.dtype is dtypes.string:
        array = np.array([some(n) for n in numbers(math.prod(shape))], object)
    else:
        array = np.frombuffer(some(math.prod(shape) * type_.dtype.numpy.itemsize), type_.dtype.numpy).copy()
    return EagerTensor(array.reshape(shape), type_.dtype)


@dataclasses.dataclass(eq=False)
class FileCache(Stage):
    """A cache in a file, which appears only when a pass has ended."""

    source: Stage
    prefix: Tensor
    layout: tuple[TensorType, ...]

    def measure(self) -> Size | None:
        return self.source.count()

    @functools.cached_property
    def _header(self) -> bytes:
        return f"tailrace dataset 1: {' '.join(t.dtype.name for t in self.layout)}\n".encode()

    def elements(self) -> Stream:
        path = Path(os.fsdecode(self.prefix.numpy()) + ".tailrace-cache")
        return self._saved(path) if path.exists() else self._saving(path)

    def _saved(self, path: Path) -> Stream:
        with reading(path), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            try:
                if file.read(len(self._header)) != self._header:
                    raise ValueError("it has elements of other dtypes")
                while (mark := file.read(1)) == _MORE:
                    yield [_read(file, size, type_) for type_ in self.layout]
                if mark != _END:
                    raise ValueError("it is cut short")
            except ValueError as error:
                message = f"Cannot read the cache {path}, because {error}. Delete it."
                raise errors.DataLossError(None, None, message) from None

    def _saving(self, path: Path) -> Stream:
        draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
        with reading(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    file.write(self._header)
                    for element in self.source.stream():
                        self._append(file, element)
                        yield element
                    file.write(_END)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()

    @staticmethod
    def _append(file: BinaryIO, element: Sequence[Tensor]) -> None:
        file.write(_MORE)
        for x in element:
            _write(file, x)
