"""Notes what traced code reads from outside its arguments, so that a later call can tell if it has changed.

A `OuterRead` is one step: an attribute, an item, a length. Containers, records and arrays are *data*. Data is
known by the path that leads to it, so a dict that was replaced by one with the same items is no change, and
only the parts that the code looked at count. Any other object is known by its identity.

Converted code reports how it uses each piece of data. Data with no reported use is read whole at the end.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import marshal
import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import CellType, SimpleNamespace
from typing import Any

import numpy as np

from tailrace._src.autograph.state.tracing import Tracing
from tailrace._src.core.source import Source, user_line
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor
from tailrace._src.core.tree import READ_ONLY_MAPPINGS, Marker, attributes_of
from tailrace._src.values.module import Module

MISSING = Marker("<missing>")
PLAIN = (int, float, complex, str, bytes, type(None), np.generic, range, Marker)
MAPPINGS = (dict, *READ_ONLY_MAPPINGS)
_CONTAINERS = (list, tuple, *MAPPINGS, set, collections.deque, bytearray, np.ndarray)
_RECORDS = (SimpleNamespace, collections.UserDict, collections.UserList, collections.ChainMap)
# Plain data with more items than this is compared in one step, and not item by item.
_MOST_SEPARATE = 16


class Access(enum.Enum):
    """How a value is got from its owner."""

    ITSELF = enum.auto()
    ATTRIBUTE = enum.auto()
    ITEM = enum.auto()
    # A method of an array that gives a view. The key is its name and its arguments.
    VIEW = enum.auto()
    MEMBERSHIP = enum.auto()
    TRUTH = enum.auto()
    LENGTH = enum.auto()
    KEYS = enum.auto()
    CONTENTS = enum.auto()


def contents_of(owner: Any) -> Any:
    """Return a value that is equal for two arrays or containers of plain data only if they are the same."""
    if isinstance(owner, np.ndarray):
        return owner.tolist() if owner.dtype.kind in "OT" else owner.tobytes()
    if isinstance(owner, set):
        return frozenset(owner)
    if is_table(owner):
        return pickle.dumps(owner)
    # Later versions of the format also write which objects are shared.
    return marshal.dumps(owner, 2)


def item_of(owner: Any, key: Any) -> Any:
    """Return an item, without letting a dict make one up."""
    if isinstance(owner, dict):
        return dict.get(owner, key, MISSING)
    return owner.get(key, MISSING) if isinstance(owner, Mapping) else owner[key]


FETCH: dict[Access, Callable[[Any, Any], Any]] = {
    Access.ITSELF: lambda owner, _: owner,
    Access.ATTRIBUTE: lambda owner, name: getattr(owner, name, MISSING),
    Access.ITEM: item_of,
    Access.MEMBERSHIP: lambda owner, key: key in owner,
    Access.VIEW: lambda owner, call: getattr(owner, call[0])(*call[1:]),
    Access.TRUTH: lambda owner, _: bool(owner),
    Access.LENGTH: lambda owner, _: len(owner),
    Access.KEYS: lambda owner, _: tuple(owner),
    Access.CONTENTS: lambda owner, _: contents_of(owner),
}
# The steps that give a summary of their owner, which is compared by equality.
SUMMARIES = (Access.MEMBERSHIP, Access.TRUTH, Access.LENGTH, Access.KEYS, Access.CONTENTS)


def is_record(value: Any) -> bool:
    """Whether an object is no more than its attributes."""
    is_dataclass = dataclasses.is_dataclass(type(value)) and not isinstance(value, Module)
    return is_dataclass or isinstance(value, _RECORDS)


def is_table(value: Any) -> bool:
    """Whether a value is one of pandas's tables or columns."""
    return type(value).__name__ in ("DataFrame", "Series") and type(value).__module__.startswith("pandas")


def is_data(value: Any) -> bool:
    """Whether a value is known by its path and its parts."""
    return isinstance(value, (*_CONTAINERS, CellType)) or is_record(value) or is_table(value)


def is_plain_data(value: Any) -> bool:
    """Whether a value is made only of Python's own numbers, strings and containers."""
    kind = type(value)
    if kind is dict:
        return all(map(is_plain_data, value.items()))
    if kind is list or kind is tuple:
        return all(map(is_plain_data, value))
    return value is None or kind in (int, float, bool, str, bytes, bytearray)


@dataclasses.dataclass(eq=False, slots=True)
class OuterRead:
    """One step from an object that is older than the trace, and the value that it gave."""

    step: Access
    owner: Any
    key: Any
    value: Any
    # The read that led to the owner, if that is data.
    parent: OuterRead | None
    # Tells this place from others, in later traces too.
    path: Hashable
    name: str
    source: Source | None
    # An earlier read that gave the same data, and through which its parts are read.
    same_as: OuterRead | None = None
    is_used: bool = False
    # Data whose identity matters after all.
    is_pinned: bool = False
    # The code got the value itself, so the trace serves no other.
    is_baked: bool = False
    # Only a scan of unconverted code found it.
    is_suspected: bool = False
    # If the value is an input of the graph: what it is now, and the parameter for it.
    captured: EagerTensor | None = None
    parameter: SymbolicTensor | None = None
    stand_in: Any = None
    # How many times an array was converted to a tensor.
    conversions: int = 0
    # How many times the code got this value for anything but adding a number to it.
    uses: int = 0

    def now(self) -> Any:
        """Take the step again."""
        try:
            return FETCH[self.step](self.owner, self.key)
        except (LookupError, ValueError):
            return MISSING

    def has_changed(self) -> bool:
        """Whether the step now gives something else."""
        now, old = self.now(), self.value
        # A view or a column is a new object each time.
        is_part = isinstance(self.owner, np.ndarray) or is_table(self.owner)
        if now is old or (is_part and is_data(now)):
            return False
        if self.step in SUMMARIES:
            return bool(now != old)
        return not (isinstance(old, PLAIN) and type(now) is type(old) and repr(now) == repr(old))


class Reads:
    """The reads of one trace, in order."""

    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing
        self.found: dict[tuple[int, Access, Hashable], OuterRead] = {}
        # By the id of a piece of data, the first read that gave it.
        self.reached: dict[int, OuterRead] = {}
        self.is_scanning = False
        # By id, the structures among the arguments. The key of the trace covers what they hold.
        self.arguments: dict[int, Any] = {}
        # The ids of the objects among them that the key knows by identity.
        self.argument_objects: set[int] = set()
        self.latest: OuterRead | None = None
        self._namespaces: dict[type, Any] = {}

    def __iter__(self) -> Iterator[OuterRead]:
        return iter(self.found.values())

    def is_outside(self, owner: Any) -> bool:
        """Whether an object may have been there before the trace."""
        return id(owner) not in self._tracing.born

    def note(self, step: Access, owner: Any, key: Any, value: Any, name: str = "") -> OuterRead | None:
        """Note a read, unless its owner or its value belongs to the trace."""
        if not self.is_outside(owner) or is_symbolic(value):
            return None
        if id(owner) in self.arguments and id(owner) not in self.reached:
            is_keyed = isinstance(value, np.ndarray) and id(value) not in self.argument_objects
            if (
                is_data(value)
                and not is_keyed
                and id(value) not in self.arguments
                and id(value) not in self.reached
            ):
                self.note(Access.ITSELF, value, None, value, name)
            return None
        # Slices and lists are keys of arrays, and 1 is not the same key as True there.
        label = (
            pickle.dumps(key) if step in (Access.ITEM, Access.VIEW) and isinstance(owner, np.ndarray) else key
        )
        if (read := self.found.get((id(owner), step, label))) is None:
            read = self.found[id(owner), step, label] = self._new(step, owner, key, value, label, name)
        elif not self.is_scanning:
            read.is_suspected = False
        if value is read.value or step in SUMMARIES:
            read.uses += 1
        self.latest = read
        return read

    def _new(self, step: Access, owner: Any, key: Any, value: Any, label: Hashable, name: str) -> OuterRead:
        parent = self.reached.get(id(owner))
        if parent is not None:
            parent.is_used = True
            name = name if isinstance(owner, CellType) else _spelled(step, parent.name, key)
        path = parent.path if parent else id(owner), step, label
        read = OuterRead(
            step, owner, key, value, parent, path, name, user_line(), is_suspected=self.is_scanning
        )
        if step not in SUMMARIES and is_data(value) and self.is_outside(value):
            first = self.reached.setdefault(id(value), read)
            read.same_as = None if first is read else first
        return read

    def bake(self, step: Access, owner: Any, key: Any = None, name: str = "") -> Any:
        """Take a step, note that the trace depends on its very value, and return that."""
        value = FETCH[step](owner, key)
        if read := self.note(step, owner, key, value, name):
            read.is_baked = True
        return value

    def adopt(self, value: Any, name: str) -> None:
        """Note data that the code got in some way that was not seen."""
        is_container = isinstance(value, (list, dict, set, collections.deque))
        if is_container and id(value) not in self.reached and id(value) not in self.arguments:
            self.note(Access.ITSELF, value, None, value, name)

    def parts(self, owner: Any, take: Callable[[Access, Any, Any], Any]) -> dict[Any, Any] | None:
        """Note the shape of some data, and `take` each part. Return None if one step covers all of it."""
        self.reached[id(owner)].is_used = True
        if (
            is_table(owner)
            or isinstance(owner, (np.ndarray, set, bytearray))
            or (type(owner) in (list, tuple, dict) and len(owner) > _MOST_SEPARATE and is_plain_data(owner))
        ):
            if (id(owner), Access.CONTENTS, None) not in self.found:
                self.bake(Access.CONTENTS, owner)
            return None
        if isinstance(owner, MAPPINGS):
            return {key: take(Access.ITEM, owner, key) for key in self.bake(Access.KEYS, owner)}
        if isinstance(owner, _CONTAINERS):
            return {i: take(Access.ITEM, owner, i) for i in range(self.bake(Access.LENGTH, owner))}
        return {name: take(Access.ATTRIBUTE, owner, name) for name in attributes_of(owner)}

    def bake_whole(self, value: Any, seen: set[int] | None = None) -> None:
        """Note that the trace depends on everything in a value."""
        seen = set() if seen is None else seen
        if not is_data(value) or id(value) in seen:
            return
        seen.add(id(value))
        if id(value) in self.reached:
            self.pin_record(value)
            inner = (self.parts(value, self.bake) or {}).values()
        else:
            inner = own_parts(value)
        for part in inner:
            self.bake_whole(part, seen)

    def pin(self, value: Any) -> None:
        """Note that it matters which object a value is."""
        if read := self.reached.get(id(value)):
            read.is_pinned = read.is_used = True

    def pin_record(self, value: Any) -> None:
        """Code that is not seen may use a record as more than its attributes, as a key for instance."""
        if is_record(value):
            self.pin(value)

    def namespace_of(self, kind: type) -> Any:
        """Return a live view of the attributes that a class defines, the same one each time."""
        return self._namespaces.setdefault(kind, vars(kind))


def own_parts(value: Any) -> Any:
    """Return what a container or record holds."""
    if isinstance(value, dict):
        return dict.values(value)
    if isinstance(value, READ_ONLY_MAPPINGS):
        return value.values()
    if isinstance(value, (list, tuple, collections.deque)):
        return value
    return attributes_of(value).values() if is_record(value) else ()


def is_symbolic(value: Any) -> bool:
    """Whether a value is a tensor of a graph, or stands for a Python value that only a graph knows."""
    return type(value) is SymbolicTensor or getattr(type(value), "_is_staged", False)


def _spelled(step: Access, owner: str, key: Any) -> str:
    if step is Access.ATTRIBUTE:
        return f"{owner}.{key}"
    return f"{owner}[{key!r:.40}]" if step is Access.ITEM else owner
