"""What a traced function returns: flat tensors, and the structure to put them back in."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.autograph.state import key_order
from tailrace._src.core import tree
from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.tensor import Cell, Reference, Tensor
from tailrace._src.core.types import Type
from tailrace._src.function.keys import Key, LiteralKey, ObjectKey, StructureKey
from tailrace._src.primitives.convert import convert
from tailrace._src.values.type_spec import spec_in, variables_as_tensors
from tailrace._src.values.variable import itself

Packer: TypeAlias = Callable[[Sequence[Any]], Any]


def _python_value(value: Any) -> tuple[Packer, Key]:
    """Return the packer and the key of a leaf that stays as it is."""
    if value is None or isinstance(value, (int, float, str, bytes, Cell)):
        return lambda flat: value, LiteralKey(type(value), value)
    key = ObjectKey(type(value), Reference(value))
    if type(value) in (set, bytearray, np.ndarray):
        # As with a list, each call's result has its own.
        return lambda flat: copy.copy(value), key
    return lambda flat: value, key


class Results:
    """Converts the leaves of a result to tensors, in the graph that is being built.

    Python values stay as they are inside composites, and in attributes that are not fields. The tensors in
    the notes of the others come last, and are no part of the function's type.
    """

    def __init__(self, value: Any, function: str) -> None:
        self._function = function
        self.tensors: list[Tensor] = []
        # The ids of the structures being taken apart, and of those that a part was found to refer back to.
        self._path: list[int] = []
        self._cyclic: set[int] = set()
        # `pack(flat)` returns the structure with other leaves.
        self.pack, self.key = self._take(value, keeps_python=False)
        self.count = len(self.tensors)
        self._notes = self._take_notes()
        if self._notes:
            self.pack = _noting(self.pack, self._notes, len(self.tensors))

    @property
    def is_one_tensor(self) -> bool:
        """Whether the graph's only result is the function's, so that there is nothing to pack."""
        return isinstance(self.key, Type) and not self._notes

    def without_notes(self, closure: Closure) -> Closure:
        """Return the function's graph as its type describes it."""
        graph, captured = closure
        if len(graph.results) == self.count:
            return closure
        return Closure(Graph(graph.parameters, graph.nodes, graph.results[: self.count]), captured)

    def _take_notes(self) -> list[tuple[int, str, Packer]]:
        notes: list[tuple[int, str, Packer]] = []
        seen: set[int] = set()
        # The list grows meanwhile, so the notes of notes are taken too. A cycle of them ends after one turn.
        for position, x in enumerate(self.tensors):
            if position < self.count or id(x) not in seen:
                seen.add(id(x))
                notes += [(position, name, self._take(y, True)[0]) for name, y in tree.notes_of(x).items()]
        return notes

    def _take(self, value: Any, keeps_python: bool) -> tuple[Packer, Key]:
        is_tensor = isinstance(value, Tensor) or getattr(type(value), "_is_weak", False)
        if id(value) in self._path:
            self._cyclic.add(id(value))
            return _python_value(value)
        found = None if is_tensor else tree.split(value)
        if found and spec_in(found.form) is not None and (read := variables_as_tensors(value)) is not value:
            # As for a variable that is returned by itself.
            value, found = read, tree.split(read)
        if found:
            return self._take_structure(value, found, keeps_python or isinstance(value, tree.Composite))
        if value is None or type(value) is Cell or (keeps_python and not is_tensor):
            return _python_value(itself(value))
        try:
            self.tensors.append(convert(value))
        except ValueError as error:
            if hasattr(type(value), "__tf_tensor__"):
                raise
            raise TypeError(
                f"`{self._function}` returned a value of type {type(value).__name__}. A `tf.function` can"
                " return only tensors, what converts to them, None, and structures of these."
            ) from error
        return operator.itemgetter(len(self.tensors) - 1), self.tensors[-1]._type

    def _take_structure(self, value: Any, found: tree.Split, keeps_python: bool) -> tuple[Packer, Key]:
        key_order.needed(value)
        before = len(self.tensors)
        self._path.append(id(value))
        taken = [self._take(part, keeps_python) for part in found.items]
        taken += [self._take(part, True) for part in found.attributes.values()]
        self._path.pop()
        if id(value) in self._cyclic and len(self.tensors) > before:
            raise TypeError(
                f"`{self._function}` returned a {type(value).__name__} that has tensors and that one of its"
                " own parts refers back to. Return it without the cycle."
            )
        packers, join = [pack for pack, _ in taken], found.join
        key = StructureKey(found.form, tuple(key for _, key in taken))
        return lambda flat: join([pack(flat) for pack in packers]), key


def _noting(pack: Packer, notes: list[tuple[int, str, Packer]], count: int) -> Packer:
    """Return a packer that first puts their notes on the tensors, if it is given all `count` of them."""

    def pack_with_notes(flat: Sequence[Any]) -> Any:
        if len(flat) == count and isinstance(flat[0], Tensor):
            for position, name, note in notes:
                tree.with_notes(flat[position], [(name, note(flat))])
        return pack(flat)

    return pack_with_notes
