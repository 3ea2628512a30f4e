"""Matching a checkpoint's objects with a program's, now and as the program makes more of them.

A value that has no variable yet waits under the place where its variable would be. Modules and lists are
plain Python objects that report no changes, so the places are checked before each use of a variable.
"""

from __future__ import annotations

import functools
import logging
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from tailrace._src.core import errors, forking, hooks, types
from tailrace._src.core.tensor import Array, Cell
from tailrace._src.formats import trackable
from tailrace._src.formats.bundle.bundle import BundleReader
from tailrace._src.values.variable import Variable

Path = tuple[str, ...]

# A message names at most this many values.
_MOST_NAMED = 10


class _Place(NamedTuple):
    """Names that lead from an object to another. A list cannot be held weakly, so its owner is."""

    owner: weakref.ref[Any] | None
    path: Path


class _Wait(NamedTuple):
    restore: Restore
    number: int
    place: _Place


_LOCK = forking.lock()
# By the owner's id and the path, oldest first. A later restore takes over the places of an earlier one.
_WAITING: dict[tuple[int, Path], _Wait] = {}
# The cells that have their values from the latest restore. Using one of them is no reason to look.
_SETTLED: weakref.WeakValueDictionary[int, Cell] = weakref.WeakValueDictionary()


def _at(value: Any, path: Path) -> Any:
    """Follow names through attributes and items, without running any property."""
    for name in path:
        if isinstance(value, Mapping):
            value = value.get(name)
        elif isinstance(value, (list, tuple)):
            value = _item(value, name)
        else:
            value = getattr(value, "__dict__", {}).get(name)
    return value


def _item(items: Any, name: str) -> Any:
    """Return what a field's name or a position stands for in a list or tuple, or None."""
    if name in (fields := getattr(items, "_fields", ())):
        return items[fields.index(name)]
    position = trackable.as_position(name)
    return items[position] if position is not None and position < len(items) else None


def _thoroughly_at(value: Any, path: Path) -> Any:
    for name in path:
        value = trackable.children(value).get(name)
    return value


def settle(thoroughly: bool = False) -> None:
    """Restore the variables that have appeared. `thoroughly` also asks objects for their children."""
    with _LOCK:
        for key, wait in list(_WAITING.items()):
            owner = wait.place.owner() if wait.place.owner else None
            found = (_thoroughly_at if thoroughly else _at)(owner, wait.place.path)
            if found is not None and trackable.is_trackable(found) and _WAITING.pop(key, None) is wait:
                wait.restore.match(found, wait.number, wait.place)
        if not _WAITING:
            hooks.before_variable_use.clear()


def _before_use(cell: Cell) -> None:
    if id(cell) not in _SETTLED:
        settle()


def _forget(address: int, _: object) -> None:
    for key in list(_WAITING):
        if key[0] == address:
            _WAITING.pop(key, None)


def _own_place(value: Any, reached: _Place) -> _Place:
    if isinstance(value, (list, tuple, Mapping)) or not hasattr(type(value), "__weakref__"):
        return reached
    return _Place(weakref.ref(value, functools.partial(_forget, id(value))), ())


def _some(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    return f"{listed} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else listed


def _report(prefix: str, unused: dict[int, str]) -> None:
    if names := [name for name in unused.values() if not name.startswith("save_counter/")]:
        logging.getLogger("tensorflow").warning(
            "No variable took these values of the checkpoint %s: %s. If that is as meant, call"
            " `expect_partial()` on the result of `restore`.",
            prefix,
            _some([name.partition("/.ATTRIBUTES")[0] for name in names]),
        )


class Restore:
    """One reading of a checkpoint. It keeps none of the program's objects alive."""

    def __init__(self, reader: BundleReader) -> None:
        self.reader, prefix = reader, reader.prefix
        if trackable.GRAPH_KEY not in self.reader:
            raise errors.UnimplementedError(
                None,
                None,
                f"{prefix} has no object graph: it is a TensorFlow 1 checkpoint, which goes by names. Read"
                " its values with `tf.train.load_checkpoint`.",
            )
        self._nodes = nodes = trackable.read_graph(self.reader).nodes
        self._keys = {
            i: key for i, node in enumerate(nodes) if (key := trackable.value_key(node)) is not None
        }
        self._table_keys = {
            i: key for i, node in enumerate(nodes) if (key := trackable.value_key(node, trackable.TABLE))
        }
        # Keras 2 stores a layer's configuration beside its variables, and never needs it back.
        self.unused = {
            i: str(attribute.checkpoint_key)
            for i, node in enumerate(nodes)
            for attribute in node.attributes
            if attribute.name != "OBJECT_CONFIG_JSON"
        }
        edges = [[edge.node_id for edge in node.children] for node in nodes]
        self._useful = trackable.with_ancestors(edges, [*self._keys, *self._table_keys])
        self.restored: weakref.WeakValueDictionary[int, Cell] = weakref.WeakValueDictionary()
        self.matched: set[int] = set()
        self.warning = weakref.finalize(self, _report, prefix, self.unused)

    def start(self, root: Any, extra: Mapping[str, Any], place: _Place) -> None:
        """Restore what there is, and wait for the rest."""
        with _LOCK:
            settle(thoroughly=True)
            _SETTLED.clear()
            try:
                self.match(root, 0, place, extra)
            except BaseException:
                self.warning.detach()
                raise

    def match(self, root: Any, first: int, reached: _Place, extra: Mapping[str, Any] | None = None) -> None:
        """Restore an object from a node. Nothing is assigned unless all that is found can be."""
        queue, seen = [(root, first, reached)], {(id(trackable.identity(root)), first)}
        values: dict[int, tuple[Variable, Array]] = {}
        used, waits, tables = [], [], []
        for value, number, place in queue:
            variable = trackable.variable_of(value)
            if variable is not None and number in self._keys:
                used.append(number)
                if id(variable._cell) not in values and id(variable._cell) not in self.restored:
                    values[id(variable._cell)] = variable, self._read(self._keys[number], variable)
            if (table := trackable.table_of(value)) and number in self._table_keys:
                used.append(number)
                if id(table._cell) not in self.restored:
                    tables.append((table, trackable.read_table(self.reader, self._table_keys[number], table)))
            found = trackable.children(value) | dict(extra or {})
            # Only the first object has those.
            extra = None
            place = _own_place(value, place)
            for edge in self._nodes[number].children:
                name, child = edge.local_name, found.get(edge.local_name)
                below = _Place(place.owner, (*place.path, name))
                if child is None:
                    if edge.node_id in self._useful:
                        waits.append(_Wait(self, edge.node_id, below))
                elif (pair := (id(trackable.identity(child)), edge.node_id)) not in seen:
                    seen.add(pair)
                    queue.append((child, edge.node_id, below))
        for address, (restored, array) in values.items():
            restored._restore(array)
            self.restored[address] = _SETTLED[address] = restored._cell
        for table, entries in tables:
            table._hold(*entries)
            self.restored[id(table._cell)] = _SETTLED[id(table._cell)] = table._cell
        for number in used:
            self.unused.pop(number, None)
        self.matched.update(number for _, number, _ in queue)
        self._wait_for(waits, [place for _, _, place in queue[1:]])

    def _wait_for(self, waits: list[_Wait], filled: list[_Place]) -> None:
        for place in filled:
            _WAITING.pop((id(place.owner() if place.owner else None), place.path), None)
        for wait in waits:
            # A second name for an object that was found needs no place. Nor does "root", the root's own.
            if wait.number not in self.matched and wait.place.owner is not None:
                key = id(wait.place.owner()), wait.place.path
                _WAITING.pop(key, None)
                _WAITING[key] = wait
        if _WAITING:
            hooks.before_variable_use.add(_before_use)

    def _read(self, key: str, variable: Variable) -> Array:
        dtype, shape = self.reader.describe(key)
        where = f"Cannot restore variable {variable._name!r} from {key} in {self.reader.prefix}"
        if dtype is not variable.dtype:
            raise errors.invalid(
                f"{where}: the variable is {variable.dtype.name}, and the value {dtype.name}."
            )
        if not types.compatible(shape, variable._cell._type.shape):
            raise ValueError(f"{where}: the variable has shape {variable.shape}, and the value {shape}.")
        return self.reader.read(key)


class LoadStatus:
    """What a restore has matched so far. Each method returns the status, so that calls can be chained."""

    def __init__(self, restore: Restore | None, root: Any, extra: Mapping[str, Any]) -> None:
        self._restore, self._root, self._extra = restore, root, extra

    def _current(self) -> Restore:
        if self._restore is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        settle(thoroughly=True)
        return self._restore

    def assert_existing_objects_matched(self) -> Self:
        """Raise AssertionError if a variable of the program has no value in the checkpoint."""
        restore = self._current()
        nodes = trackable.walk(self._root, extra=self._extra)
        variables = [(node.path, node.variable._cell) for node in nodes if node.variable is not None]
        variables += [(node.path, node.table._cell) for node in nodes if node.table]
        if missing := ["/".join(path) for path, cell in variables if id(cell) not in restore.restored]:
            raise AssertionError(
                f"Found {len(missing)} Python objects that were not bound to checkpointed values in"
                f" {restore.reader.prefix}: {_some(missing)}."
            )
        return self

    def assert_consumed(self) -> Self:
        """Raise AssertionError unless every variable has a value, and every value a variable."""
        restore = self.assert_existing_objects_matched()._current()
        if restore.unused:
            names = _some(list(restore.unused.values()))
            raise AssertionError(f"Unresolved object in checkpoint {restore.reader.prefix}: {names}.")
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError if nothing besides the root was matched."""
        restore = self._current()
        nodes = trackable.walk(self._root, extra=self._extra)
        counters = sum(
            node.path == ("save_counter",) and id(trackable.identity(node.value)) in restore.restored
            for node in nodes
        )
        if len(restore.matched) - counters <= 1 and len(restore.restored) == counters:
            raise AssertionError(
                f"Nothing except the root object matched a value in {restore.reader.prefix}."
            )
        return self

    def expect_partial(self) -> Self:
        """Log no warning about the values that no variable takes."""
        if self._restore is not None:
            self._restore.warning.detach()
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Do nothing more than check that there is a checkpoint: variables are restored without it."""
        self._current()

    def initialize_or_restore(self, session: Any = None) -> None:
        """Do nothing: a variable has its value from the start."""


def restore(reader: BundleReader, holder: Any, root: Any, extra: Mapping[str, Any]) -> LoadStatus:
    """Restore `root` and its `extra` children. `holder` is `root`, or has it as its attribute "root"."""
    reading = Restore(reader)
    reading.start(root, extra, _Place(_own_place(holder, _Place(None, ())).owner, ("root",)))
    return LoadStatus(reading, root, extra)
