"""Lists whose length is known only when the graph runs.

The Python list stays the same object, so every name for it sees a change. It holds one ListStore in place of
its items, and converted code that reads it gets a RunList.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.state.journal import SEQUENCE, will_write
from tailrace._src.autograph.state.tracing import active, new, refusal
from tailrace._src.autograph.values import choices, layouts, packing, trees
from tailrace._src.autograph.values.filtered_lists import Entry, FilteredStore
from tailrace._src.autograph.values.layouts import ListStore, store_of
from tailrace._src.autograph.values.numbers import INT, Number, insist, width_of
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.scan import scan_loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, is_known
from tailrace._src.values import structures
from tailrace._src.values.slicing import region
from tailrace._src.values.variable import Variable


def watched(items: Any, iterator: Iterator[Any]) -> Iterator[Any]:
    """Return an iterator that fails if it is over a list that turns into a run-time one."""
    if type(items) is not list or context.builder is None:
        return iterator

    def run() -> Iterator[Any]:
        for item in iterator:
            yield item
            if store_of(items):
                raise refusal(
                    "A tensor condition changes the length of a list that Python is iterating over. Use a"
                    " `while` loop with an index."
                )

    return run()


def is_within(structure: Any) -> bool:
    """Whether a nested structure has a run-time list in it."""
    if isinstance(structure, (RunList, ListStore)):
        return True
    parts = structure.values() if isinstance(structure, dict) else structure
    return isinstance(structure, (list, tuple, dict)) and any(map(is_within, parts))


def seen(value: Any) -> Any:
    """Return what converted code should get for a value that it has read."""
    if type(value) is RunList:
        value = value.backing
    aliases = active.tracing.aliases
    if aliases.forwarded and id(value) in aliases.forwarded:
        return aliases.forwarded[id(value)]
    if aliases.spoiled and id(value) in aliases.spoiled:
        raise refusal(f"{aliases.spoiled[id(value)][1]}\nIt is used at:")
    return RunList(value) if type(value) is list and value and isinstance(value[0], ListStore) else value


def writable(value: Any) -> Any:
    """Like `seen`, for a value that is about to change."""
    return seen(active.tracing.aliases.target(layouts.unwrapped(value)))


@contextlib.contextmanager
def changing(value: Any) -> Iterator[None]:
    """Put an item that was just taken from a run-time list back, once a block has changed it."""
    aliases, item = active.tracing.aliases, layouts.unwrapped(value)
    backing, position, store = aliases.taken.get(id(item), (None, None, None))
    if store is None or not backing or backing[0] is not store or aliases.has_shared_items:
        yield
        return
    aliases.release(item, backing)
    aliases.has_put_back = True
    yield
    RunList(backing)._replace(packing.with_item(store.plain(), position, trees.describe(item)))
    aliases.note_held(item, backing)
    aliases.taken[id(item)] = backing, position, backing[0]


def staged(items: list[Any]) -> RunList:
    """Turn an ordinary list into one that a tensor may change."""
    if not store_of(items):
        described = trees.describe(list(items))
        will_write(SEQUENCE, items)
        items[:] = [packing.as_store(described, trees.element_of(described) or layouts.EMPTY)]
        packing.note_stored(layouts.parts_of(described), items)
    return RunList(items)


def checked_index(index: Any, count: Size, message: str = "list index out of range") -> Size:
    """Return a position for an index, which may be negative, or raise as Python does."""
    index = as_integer(index)
    if is_known(index):
        insist(count > (index if index >= 0 else -1 - index), IndexError, message)
        return index if index >= 0 else count + index
    insist((index >= -count) & (index < count), IndexError, message)
    return ew.select(index < 0, index + count, index)


class RunList(layouts.ListView):
    """Gives a list that holds a ListStore the methods of a list."""

    @property
    def store(self) -> ListStore:
        """The items."""
        store: ListStore = self.backing[0]
        return store

    def _replace(self, store: ListStore) -> None:
        will_write(SEQUENCE, self.backing)
        self.backing[:] = [store]

    def _put(self, index: Size | None, value: Any) -> None:
        """Set the item at a valid index. None adds it at the end."""
        store, item = self.store, trees.describe(value)
        if index is None and isinstance(store, FilteredStore) and not layouts.objects_in(item):
            self._replace(FilteredStore([Entry(True, item)], store.entries, store.element))
        else:
            self._replace(packing.with_item(store.plain(), index, item))
        packing.note_stored([item], self.backing, True)

    def width(self) -> int:
        """Return how many parts each item has."""
        element = self.store.element
        if not isinstance(element, layouts.StructOf) or element.names is not None:
            layouts.refuse_python_use()
        return len(element.parts)

    def at(self, position: Size) -> Any:
        """Return the item at a valid position."""
        item = packing.item_of(self.store, position, self.backing)
        if (aliases := active.tracing.aliases).is_held(item):
            aliases.taken[id(item)] = self.backing, position, self.store
        return seen(item)

    def __getitem__(self, key: Any) -> Any:
        store = self.store.plain()
        if not isinstance(key, slice):
            return self.at(checked_index(key, store.count))
        bounds = [None if x is None else as_integer(x) for x in (key.start, key.stop, key.step)]
        (start,), (count,), (step,), _ = region(ix.iota(store.count), (slice(*bounds),))
        if layouts.is_empty(store.element):
            return self.copy()
        packing.note_shared(store.element)
        part = packing.collected(count, lambda i: packing.item_of(store, start + i * step), store.element)
        return RunList(new([part]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, slice):
            position = checked_index(key, self.store.count, "list assignment index out of range")
            self._put(position, value)
            return
        if key.step is not None:
            layouts.refuse_python_use()
        head = self[: 0 if key.start is None else key.start]
        replaced = self[key].store.count
        tail = self[Number(head.store.count + replaced) :]
        head.extend(value)
        self._replace((head + tail).store)

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, slice):
            self[key] = ()
        else:
            self.pop(key)

    def append(self, value: Any) -> None:
        """Add an item at the end."""
        self._put(None, value)

    def extend(self, values: Any) -> None:
        """Add items at the end."""
        upcalls.list_methods["extend"](self.backing, values)

    def insert(self, index: Any, value: Any) -> None:
        """Add an item before a position."""
        head, tail = self[:index], self[index:]
        head.append(value)
        self._replace((head + tail).store)

    def pop(self, index: Any = -1) -> Any:
        """Remove an item and return it."""
        store = self.store.plain()
        position = checked_index(index, store.count, "pop from empty list, or index out of range")
        value = seen(packing.item_of(store, position))
        if type(index) is int and index == -1:
            columns = [lists.clear(x, position) for x in store.columns]
            self._replace(ListStore(store.element, convert(position), columns))
        else:

            def item(i: Size) -> Any:
                return packing.item_of(store, ew.select(i < position, i, i + 1))

            self._replace(packing.collected(store.count - 1, item, store.element))
        return value

    def clear(self) -> None:
        """Remove every item."""
        self._replace(packing.empty_store(self.store.element))

    def reverse(self) -> None:
        """Reverse the items in place."""
        self._replace(self[::-1].store)

    def copy(self) -> RunList:
        """Return another list of the same items."""
        packing.note_shared(self.store.element)
        return RunList(new([self.store]))

    __copy__ = copy

    def count(self, value: Any) -> Any:
        """Return how many items equal a value."""
        return upcalls.list_methods["count"](self, value)

    def index(self, value: Any) -> Any:
        """Return the position of the first item that equals a value."""
        return upcalls.list_methods["index"](self, value)

    def remove(self, value: Any) -> None:
        """Remove the first item that equals a value."""
        self.pop(self.index(value))

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, (list, RunList)):
            return NotImplemented
        joined = self.copy()
        joined.extend(other)
        return joined

    def __radd__(self, other: Any) -> Any:
        return staged(new(list(other))) + self if isinstance(other, list) else NotImplemented

    def __iadd__(self, other: Any) -> RunList:
        self.extend(other)
        return self

    def __eq__(self, other: object) -> Any:
        if isinstance(other, list) and not other:
            return Number(self.store.count == 0)
        if not isinstance(other, (list, RunList)):
            return NotImplemented
        return upcalls.list_methods["__eq__"](self, other)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        if equal is NotImplemented:
            return equal
        return Number(~equal.tensor) if type(equal) is Number else not equal

    def __mul__(self, times: Any) -> Any:
        return upcalls.list_methods["__mul__"](self, times)

    __rmul__ = __mul__
    sort = __iter__ = __len__ = __bool__ = __hash__ = __array__ = __imul__ = layouts.refuse_python_use

    @property
    def _is_weak(self) -> bool:
        return not any(isinstance(leaf, layouts.TensorOf) for leaf in layouts.leaves(self.store.element))

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        store = self.store.plain()
        if layouts.is_empty(store.element):
            return ix.zeros([0], dtype or dtypes.float32)
        if isinstance(store.element, layouts.TensorOf):
            return lists.stack(store.columns[0], store.count)
        _, (stacked,) = scan_loop(store.count, lambda i, _: ((), [_as_tensor(store, i, dtype)]))
        return stacked

    def _concatenated(self, axis: Any) -> Tensor:
        """Return `tf.concat(self, axis)`."""
        store = self.store.plain()
        if layouts.is_empty(store.element):
            return convert(self)
        # A copy has no entries that were popped.
        dense = store.element
        if not isinstance(dense, layouts.TensorOf):
            dense = layouts.TensorOf(TensorType(convert(self).dtype, convert(self)[0]._type.shape))
        fresh = packing.collected(store.count, lambda i: _as_tensor(store, i), dense)
        return lists.concat(fresh.columns[0], axis)

    def _components(self) -> list[Tensor]:
        return [self.store.count, *self.store.columns]

    def _with_components(self, components: Sequence[Any]) -> Any:
        return rebuilt(self.store.element, components)

    def _static_key(self) -> Hashable:
        return id(self.store.element)

    def __repr__(self) -> str:
        return repr(self.backing)


def rebuilt(element: layouts.Layout, components: Sequence[Any]) -> Any:
    """Return the list that a function gives its caller: an ordinary one, once the graph has run."""
    count, *columns = components
    if not isinstance(count, Tensor):
        return list(components)
    store = ListStore(element, count, columns)
    if context.builder is not None:
        return RunList(new([store]))
    assert type(count) is EagerTensor
    return [_finished(packing.item_of(store, i)) for i in range(int(count))]


def _as_tensor(store: ListStore, index: Size, dtype: DType | None = None) -> Tensor:
    return convert(seen(packing.item_of(store, index)), None, dtype)


def as_integer(value: Any) -> Size:
    """Return what Python's `__index__` would, as a size."""
    if type(value) is Number and value.width.kind != "f":
        return ew.cast(value.tensor, INT)
    if not isinstance(value, (Tensor, Variable, choices.Choice, StagedArray)):
        return range(value).stop
    tensor = convert(value)
    if not tensor.dtype.is_integer or tensor._type.shape not in ((), None):
        raise TypeError("only integer scalar tensors can be converted to an index")
    return ew.cast(ix.refine(tensor, ()), INT)


def _finished(value: Any) -> Any:
    """Return an item of a list that a graph has made, in the form that its caller gets."""
    if type(value) is list and (store := store_of(value)):
        return rebuilt(store.element, [store.count, *store.columns])
    if structures.is_nested(value):
        return structures.rebuild(value, list(map(_finished, structures.children(value))))
    return convert(value) if width_of(value) else value
