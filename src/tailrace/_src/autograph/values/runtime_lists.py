"""Lists whose length is known only when the graph runs.

The Python list stays the same object, so every name for it sees a change. It holds one Store in place of
its items, and converted code that reads it gets a RunList.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

from tailrace._src.autograph.runtime import branches, builtins, iteration, operators
from tailrace._src.autograph.state.journal import SEQUENCE, will_write
from tailrace._src.autograph.state.tracing import UNKNOWN, Unreachable, active, new, refusal
from tailrace._src.autograph.values import filtered_lists, packing, trees
from tailrace._src.autograph.values.numbers import INT, Number, insist, number
from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import repeat
from tailrace._src.primitives.control.scan import sweep
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, is_known
from tailrace._src.values.slicing import region


def _refuse(*_: Any) -> NoReturn:
    raise refusal(
        "The length of this list depends on a tensor condition or loop, so only converted code can use it:"
        " `for`, `len`, indexing, `append`, `tf.stack`, `tf.concat` and the like. Stack it first."
    )


class Store:
    """The items of a list: one list tensor for each leaf of the elements. It never changes."""

    _is_staged = True

    def __init__(self, element: trees.Layout, count: Tensor, columns: Sequence[Tensor]) -> None:
        self.element, self.count, self.columns = element, count, list(columns)

    def get(self, index: Size, within: Any = None) -> Any:
        """Return the item at a valid index."""
        if trees.is_empty(self.element):
            insist(convert(False), IndexError, "list index out of range")
            raise Unreachable
        leaves = [lists.get_item(x, index) for x in self.columns]
        return packing.Builder(leaves, within=within).build(self.element)

    def put(self, index: Size, value: trees.Layout, is_new: bool) -> Store:
        """Return the store with a described value at a valid index, or at the end."""
        store = self.widened(trees.join(self.element, value))
        leaves = packing.pack_full(store.element, value)
        columns = [lists.put(x, index, y, fresh=is_new) for x, y in zip(store.columns, leaves)]
        return Store(store.element, self.count + 1 if is_new else self.count, columns)

    def widened(self, element: trees.Layout) -> Store:
        """Return the same items in a layout that covers theirs."""
        if trees.is_same(self.element, element, shapes=False):
            return Store(element, self.count, self.columns)
        if trees.is_empty(self.element):
            return _empty(element)
        return _collected(self.count, self.plain().get, element)

    def plain(self) -> Store:
        """Return the same items in a store whose tensors are made, as before a loop over them."""
        return self

    __tf_tensor__ = __array__ = _refuse

    def __deepcopy__(self, memo: Any) -> Store:
        return self

    def __repr__(self) -> str:
        return f"<items {UNKNOWN}"


class FilteredStore(Store):
    """The items of a list that `filtered` describes. Its tensors are made only where they are needed.

    It holds the `earlier` entries, which `element` covers, and then those that are `added`.
    """

    def __init__(
        self,
        added: Sequence[filtered_lists.Entry],
        earlier: Sequence[filtered_lists.Entry] = (),
        element: trees.Layout | None = None,
    ) -> None:
        self.entries = [*earlier, *added]
        self.element = functools.reduce(trees.join, [item for _, item in added], element or trees.EMPTY)

    @property
    def count(self) -> Tensor:  # type: ignore[override]
        """The number of items."""
        return functools.reduce(ew.add, [ew.cast(convert(flag), INT) for flag, _ in self.entries])

    @property
    def columns(self) -> list[Tensor]:  # type: ignore[override]
        """One list tensor for each leaf of the elements."""
        columns, count = _empty(self.element).columns, convert(0, INT)
        for flag, item in self.entries:
            # An item that is left out is overwritten by the next.
            columns = [lists.put(x, count, y) for x, y in zip(columns, packing.pack_full(self.element, item))]
            count += ew.cast(convert(flag), INT)
        return [lists.clear(x, count) for x in columns]

    def put(self, index: Size, value: trees.Layout, is_new: bool) -> Store:
        if is_new and not trees.objects_in(value):
            return FilteredStore([filtered_lists.Entry(True, value)], self.entries, self.element)
        return self.plain().put(self.count if is_new else index, value, is_new)

    def plain(self) -> Store:
        return Store(self.element, self.count, self.columns)


def _empty(element: trees.Layout) -> Store:
    columns = [lists.new(trees.type_of(leaf), 0, blank=False) for leaf in trees.leaves(element)]
    return Store(element, convert(0, INT), columns)


def _collected(count: Size, item: Callable[[Size], Any], element: trees.Layout) -> Store:
    def step(i: Size, *columns: Tensor) -> list[Tensor]:
        leaves = packing.pack_full(element, trees.describe(item(i)))
        return [lists.put(x, i, y, fresh=True) for x, y in zip(columns, leaves)]

    columns = _empty(element).columns
    return Store(element, convert(count, INT), repeat(count, step, columns) if columns else [])


def as_store(value: trees.Layout, element: trees.Layout) -> Store:
    """Return the items of a described list of either kind, in a layout that covers them."""
    if isinstance(value, trees.Listed):
        assert value.value is not None
        return value.value.widened(element)
    assert isinstance(value, trees.Record)
    parts = value.parts
    if len(parts) > 8 and all(isinstance(x, trees.Fixed) and x.value is parts[0].value for x in parts):  # type: ignore[union-attr]
        return _collected(len(parts), lambda _: trees.value_of(parts[0]), element)
    columns = _empty(element).columns
    for i, part in enumerate(parts):
        columns = [lists.put(x, i, y, fresh=True) for x, y in zip(columns, packing.pack_full(element, part))]
    return Store(element, convert(len(parts), INT), columns)


def store_of(value: Any) -> Store | None:
    """Return the Store that a Python list holds, if any."""
    return value[0] if value and isinstance(value[0], Store) else None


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
    if isinstance(structure, (RunList, Store)):
        return True
    parts = structure.values() if isinstance(structure, dict) else structure
    return isinstance(structure, (list, tuple, dict)) and any(map(is_within, parts))


def seen(value: Any) -> Any:
    """Return what converted code should get for a value that it has read."""
    if type(value) is RunList:
        value = value.host
    aliases = active.tracing.aliases
    if aliases.forwarded and id(value) in aliases.forwarded:
        return aliases.forwarded[id(value)]
    if aliases.spoiled and id(value) in aliases.spoiled:
        kind = "iterator" if type(value) is iteration.Steps else type(value).__name__
        raise refusal(f"This {kind} {aliases.spoiled[id(value)][1]}\nIt is used at:")
    return RunList(value) if type(value) is list and value and isinstance(value[0], Store) else value


def writable(value: Any) -> Any:
    """Like `seen`, for a value that is about to change."""
    return seen(active.tracing.aliases.target(value.host if type(value) is RunList else value))


@contextlib.contextmanager
def changing(value: Any) -> Iterator[None]:
    """Put an item that was just taken from a run-time list back, once a block has changed it."""
    aliases, item = active.tracing.aliases, value.host if type(value) is RunList else value
    host, position, store = aliases.taken.get(id(item), (None, None, None))
    if store is None or not host or host[0] is not store or aliases.has_shared_items:
        yield
        return
    aliases.release(item, host)
    aliases.has_put_back = True
    yield
    RunList(host)._replace(store.put(position, trees.describe(item), False))
    aliases.note_held(item, host)
    aliases.taken[id(item)] = host, position, host[0]


def _note_shared(element: trees.Layout) -> None:
    """Hear that items like this may be in a run-time list twice, or in two of them."""
    if trees.objects_in(element):
        aliases = active.tracing.aliases
        aliases.has_shared_items = True
        if aliases.has_put_back:
            raise refusal(
                "This puts one list or object in several places of a list whose length depends on a tensor,"
                " and such items are also changed in place, which a graph cannot follow. Add a copy instead."
            )


def staged(items: list[Any]) -> RunList:
    """Turn an ordinary list into one that a tensor may change."""
    if not store_of(items):
        described = trees.describe(list(items))
        will_write(SEQUENCE, items)
        items[:] = [as_store(described, trees.element_of(described) or trees.EMPTY)]
        note_stored(trees.parts_of(described), items)
    return RunList(items)


def note_stored(items: Sequence[trees.Layout], host: list[Any], is_added: bool = False) -> None:
    """Hear that a list has copies of these items, and so would miss a later change to one."""
    met: set[int] = set()
    for item in items:
        if isinstance(item, trees.Listed) or (isinstance(item, trees.Record) and item.is_mutable):
            tracing, value = active.tracing, item.origins[0]
            is_repeated = is_added and any(x.role == "loop" and x.is_older(value) for x in tracing.blocks)
            if is_repeated or (is_added and tracing.aliases.is_held(value)) or id(value) in met:
                _note_shared(item)
            met.add(id(value))
            tracing.aliases.note_held(value, host)
        note_stored(item.options if isinstance(item, trees.Either) else trees.parts_of(item), host, is_added)


def checked_index(index: Any, count: Size, message: str = "list index out of range") -> Size:
    """Return a position for an index, which may be negative, or raise as Python does."""
    index = iteration.as_integer(index)
    if is_known(index):
        insist(count > (index if index >= 0 else -1 - index), IndexError, message)
        return index if index >= 0 else count + index
    insist((index >= -count) & (index < count), IndexError, message)
    return ew.select(index < 0, index + count, index)


class RunList(Composite):
    """Gives a list that holds a Store the methods of a list."""

    def __init__(self, host: list[Any]) -> None:
        self.host = host

    @property
    def store(self) -> Store:
        """The items."""
        store: Store = self.host[0]
        return store

    def _replace(self, store: Store) -> None:
        will_write(SEQUENCE, self.host)
        self.host[:] = [store]

    def _put(self, index: Size, value: Any, is_new: bool) -> None:
        described = trees.describe(value)
        self._replace(self.store.put(index, described, is_new))
        note_stored([described], self.host, True)

    def width(self) -> int:
        """Return how many parts each item has."""
        element = self.store.element
        if not isinstance(element, trees.Record) or element.names is not None:
            _refuse()
        return len(element.parts)

    def at(self, position: Size) -> Any:
        """Return the item at a valid position."""
        item = self.store.get(position, self.host)
        if (aliases := active.tracing.aliases).is_held(item):
            aliases.taken[id(item)] = self.host, position, self.store
        return seen(item)

    def __getitem__(self, key: Any) -> Any:
        store = self.store.plain()
        if not isinstance(key, slice):
            return self.at(checked_index(key, store.count))
        bounds = [None if x is None else iteration.as_integer(x) for x in (key.start, key.stop, key.step)]
        (start,), (count,), (step,), _ = region(ix.iota(store.count), (slice(*bounds),))
        if trees.is_empty(store.element):
            return self.copy()
        _note_shared(store.element)
        return RunList(new([_collected(count, lambda i: store.get(start + i * step), store.element)]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, slice):
            position = checked_index(key, self.store.count, "list assignment index out of range")
            self._put(position, value, False)
            return
        if key.step is not None:
            _refuse()
        head = self[: 0 if key.start is None else key.start]
        replaced = self[key].store.count
        tail = self[Number(head.store.count + replaced) :]
        head.extend(value)
        self._replace((head + tail).store)

    def __delitem__(self, key: Any) -> None:
        self.__setitem__(key, ()) if isinstance(key, slice) else self.pop(key)

    def append(self, value: Any) -> None:
        """Add an item at the end."""
        store = self.store
        self._put(None if isinstance(store, FilteredStore) else store.count, value, True)

    def extend(self, values: Any) -> None:
        """Add items at the end."""
        builtins.extend(self.host, values)

    def insert(self, index: Any, value: Any) -> None:
        """Add an item before a position."""
        head, tail = self[:index], self[index:]
        head.append(value)
        self._replace((head + tail).store)

    def pop(self, index: Any = -1) -> Any:
        """Remove an item and return it."""
        store = self.store.plain()
        position = checked_index(index, store.count, "pop from empty list, or index out of range")
        value = seen(store.get(position))
        if type(index) is int and index == -1:
            self._replace(Store(store.element, position, [lists.clear(x, position) for x in store.columns]))
        else:

            def item(i: Size) -> Any:
                return store.get(ew.select(i < position, i, i + 1))

            self._replace(_collected(store.count - 1, item, store.element))
        return value

    def clear(self) -> None:
        """Remove every item."""
        self._replace(_empty(self.store.element))

    def reverse(self) -> None:
        """Reverse the items in place."""
        self._replace(self[::-1].store)

    def copy(self) -> RunList:
        """Return another list of the same items."""
        _note_shared(self.store.element)
        return RunList(new([self.store]))

    __copy__ = copy

    def count(self, value: Any) -> Any:
        """Return how many items equal a value."""
        return builtins.count(self, value)

    def index(self, value: Any) -> Any:
        """Return the position of the first item that equals a value."""
        return builtins.index(self, value)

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
        return builtins.are_equal(self, other)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else branches.not_(equal)

    def __mul__(self, times: Any) -> Any:
        return builtins.repeated(self, times)

    __rmul__ = __mul__
    sort = __iter__ = __len__ = __bool__ = __hash__ = __array__ = __imul__ = _refuse

    @property
    def _is_weak(self) -> bool:
        return not any(isinstance(leaf, trees.Dense) for leaf in trees.leaves(self.store.element))

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        store = self.store.plain()
        if trees.is_empty(store.element):
            return ix.zeros([0], dtype or dtypes.float32)
        if isinstance(store.element, trees.Dense):
            return lists.stack(store.columns[0], store.count)
        return sweep(store.count, lambda i, _: ((), [convert(seen(store.get(i)), None, dtype)]))[1][0]

    def _concatenated(self, axis: Any) -> Tensor:
        """Return `tf.concat(self, axis)`."""
        store = self.store.plain()
        if trees.is_empty(store.element):
            return convert(self)
        # A copy has no entries that were popped.
        dense = store.element
        if not isinstance(dense, trees.Dense):
            dense = trees.Dense(TensorType(convert(self).dtype, convert(self)[0]._type.shape))
        column = _collected(store.count, lambda i: convert(seen(store.get(i))), dense).columns[0]
        return lists.concat(column, axis)

    def _components(self) -> list[Tensor]:
        return [self.store.count, *self.store.columns]

    def _with_components(self, components: Sequence[Any]) -> Any:
        return rebuilt(self.store.element, components)

    def _static_key(self) -> Hashable:
        return id(self.store.element)

    def __repr__(self) -> str:
        return repr(self.host)


def rebuilt(element: trees.Layout, components: Sequence[Any]) -> Any:
    """Return the list that a function gives its caller: an ordinary one, once the graph has run."""
    count, *columns = components
    if not isinstance(count, Tensor):
        return list(components)
    store = Store(element, count, columns)
    if context.builder is not None:
        return RunList(new([store]))
    assert type(count) is EagerTensor
    return [operators.finished(store.get(i)) for i in range(int(count))]


def length(value: RunList) -> Any:
    """Return `len(value)`."""
    return number(value.store.count)
