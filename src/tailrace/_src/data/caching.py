"""`Dataset.cache`: the elements of the first whole pass, kept in memory or in a file."""

from __future__ import annotations

import atexit
import collections
import dataclasses
import math
import secrets
from typing import Any, TypeAlias

from tailrace._src.core import errors, files, paths, types
from tailrace._src.core.context import using
from tailrace._src.core.paths import as_path
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data import cache_files
from tailrace._src.data.chunks import Element, Stream, concatenated, pulling, stacked
from tailrace._src.data.indexed import Slices
from tailrace._src.data.parts import unboxed
from tailrace._src.data.seeds import Seed, counter, with_seeds
from tailrace._src.data.stages import Following, Listed, Stage

_SUFFIX = ".tailrace-cache"

# An indexed source of up to so many numbers is computed when it is first used, so many at a time.
_MOST_AT_ONCE, _BLOCK = 2**28, 2**18


# The key and the number of the pass, for each seed between a cache and its sources or the caches before it.
Filling: TypeAlias = tuple[int, ...]


class CacheContents:
    """Where a cache and its copies keep the elements, once they have all."""

    stage: Stage | None = None
    filling: Filling | None = None
    # Computing everything at once failed. A pass in order will say at which element.
    has_failed = False


@dataclasses.dataclass(eq=False)
class Cache(Following):
    """A cache in memory. Once it is full, and its elements have one shape, `settled` makes it indexed."""

    store: Tensor
    layout: tuple[TensorType, ...]
    is_indexed = False
    has_cache = True

    def settled(self) -> Stage:
        if self.symbols:
            source = self.source.settled()
            is_fixed = source.is_indexed and not source.is_random and not source.has_effects
            return source if is_fixed else self
        store: CacheContents = unboxed(self.store)
        if store.stage is None and not store.has_failed:
            try:
                with using(None):
                    filling = self._next_filling()
                    if (stage := self._all_at_once()) is not None:
                        store.filling, store.stage = filling, stage
            except errors.OpError:
                store.has_failed = True
        return store.stage or self

    def _next_filling(self) -> Filling:
        numbers: list[int] = []

        def note(seed: Seed) -> Seed:
            numbers.extend([int(seed.key), seed.next_pass()])
            return seed

        with_seeds(self.source, note, stop_at=Cache)
        return tuple(numbers)

    def refill(self, filling: Filling | None) -> None:
        """Empty the cache, and if there is a filling, make a pass with its choices."""
        if filling is not None and len(filling) != len(self._next_filling()):
            raise ValueError(
                "The iterator in the checkpoint was saved over a dataset with other random stages."
            )
        store: CacheContents = unboxed(self.store)
        store.stage = store.filling = None
        if filling is None:
            return
        numbers = iter(filling)

        def as_before(seed: Seed) -> Seed:
            key, passes = next(numbers), counter()
            passes.assign(next(numbers))
            return Seed(key, seed.renews, passes if seed.renews else None)

        again = Cache(with_seeds(self.source, as_before, stop_at=Cache), self.store, self.layout)
        if again.settled() is again:
            collections.deque(again.elements(), maxlen=0)

    @property
    def _has_static_shapes(self) -> bool:
        return all(types.is_static(t.shape) for t in self.layout)

    def _all_at_once(self) -> Stage | None:
        source = self.source.settled()
        if isinstance(source, Slices):
            return source
        if not source.is_indexed or not self._has_static_shapes:
            return None
        count, width = int(source.count() or 0), sum(math.prod(t.shape) for t in self.layout)  # type: ignore[arg-type,misc]
        if not 0 < count * width <= _MOST_AT_ONCE:
            return None
        blocks = source.blocks(max(_BLOCK // width, 1))
        return None if blocks is None else Slices(concatenated(list(blocks)))

    def elements(self) -> Stream:
        filling = self._next_filling()
        source, store = self.source.stream(), unboxed(self.store)
        found: list[Element] = []

        def pull() -> Element | None:
            if (element := next(source, None)) is not None:
                found.append(element)
            elif store.stage is None:
                # Only shapes that the spec fixes are sure to stack.
                is_static = found and self.layout and self._has_static_shapes
                store.stage = Slices(stacked(found)) if is_static else Listed(tuple(found))
                store.filling = filling
            return element

        return pulling(pull)


@dataclasses.dataclass(eq=False)
class FileCache(Following):
    """A cache in a file, which appears only when a pass has ended."""

    prefix: Tensor
    layout: tuple[TensorType, ...]
    is_indexed = False

    def elements(self) -> Stream:
        path = as_path(self.prefix) + _SUFFIX
        if files.exists(path):
            return cache_files.read(path, self.layout)
        return cache_files.write(path, self.layout, self.source.stream())


def passing_prefix(folder: Any) -> str:
    """Name a new cache that is deleted at exit. A later program could not tell which pipeline it is of."""
    prefix = paths.join(paths.absolute(as_path(folder)), secrets.token_hex(8))
    atexit.register(files.remove, prefix + _SUFFIX)
    return prefix
