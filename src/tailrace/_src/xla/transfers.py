"""Moves the operands of a part to its device, and lists back to the host."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.array.lists import Items
from tailrace._src.xla.devices import client_device
from tailrace._src.xla.resident import Resident, ResidentList, to_numpy
from tailrace._src.xla.rules.lists import Guess, Loose, Same, Stack
from tailrace._src.xla.values import Value

# A smaller array goes with the call, which is quicker than sending it by itself.
_LEAST_KEPT_BYTES = 1 << 14
# By the id of a tensor on the host: its copies on devices, and the weak reference that removes the entry.
_UPLOADS: dict[int, tuple[Resident, Any]] = {}


def gather(
    operands: Sequence[Any], cells: Sequence[int], others: Sequence[int], placement: str
) -> tuple[list[Any], list[Value]]:
    """Return what each operand holds, and the same as an argument for code on a device."""
    contents: list[Any] = [None] * len(operands)
    arguments = contents.copy()
    for i in others:
        contents[i] = value = operands[i]._value
        if type(value) is Resident:
            arguments[i] = value.buffer if value.placement == placement else _on(value, placement)
        elif type(value) is np.ndarray:
            is_small = value.nbytes < _LEAST_KEPT_BYTES
            arguments[i] = value if is_small else _on(_uploaded(operands[i], placement), placement)
        elif type(value) is ResidentList:
            is_here = value.placement == placement
            arguments[i] = value.parts if is_here else jax.device_put(value.parts, client_device(placement))
        else:
            arguments[i] = _loose(value)
    for i in cells:
        if type(value := operands[i].array) is not Resident:
            value = _moved(operands[i], placement)
        contents[i] = value
        arguments[i] = value.buffer if value.placement == placement else _on(value, placement)
    return contents, arguments


def _sent(array: Array, placement: str) -> Resident:
    return Resident(jax.device_put(array, client_device(placement)), placement, array)


def _moved(cell: Any, placement: str) -> Resident:
    """A variable that is on the host moves to the first device that uses it."""
    if type(value := cell.get()) is Resident:
        return value
    moved = _sent(value, placement)
    cell.replace(value, moved)
    return moved


def _uploaded(x: Tensor, placement: str) -> Resident:
    if (key := id(x)) not in _UPLOADS:
        watch = weakref.ref(x, lambda _, forget=_UPLOADS.pop: forget(key, None))  # type: ignore[misc]
        _UPLOADS[key] = _sent(x._value, placement), watch
    return _UPLOADS[key][0]


def _on(value: Resident, placement: str) -> Value:
    """A value goes straight from one device to another, once."""
    if value.placement == placement:
        return value.buffer
    if placement not in (copies := value.elsewhere or {}):
        copy = jax.device_put(value.buffer, client_device(placement))
        value.elsewhere = copies = copies | {placement: copy}
    return copies[placement]


def _loose(items: Any) -> Value:
    if type(items) is not Items:
        return np.asarray(items)
    entries = {i: _loose(x) for i in range(items.length) if (x := items.get(i)) is not None}
    return Loose(entries, items.length)


def outline(items: Value) -> Any:
    """Return all of a list that its code depends on."""
    leaves, tree = jax.tree.flatten(items)
    return tree, *(x.shape for x in leaves)


def fetch(items: ResidentList) -> Items:
    """Return a list as the host keeps it."""
    fetched: Items = _items(jax.tree.map(to_numpy, items.parts))
    return fetched


def _items(value: Value) -> Any:
    if type(value) is Loose:
        return Items(value.length, {i: _items(x) for i, x in value.entries.items()})
    if type(value) is Stack:
        present = np.flatnonzero(value.has).tolist()
        rows = {i: jax.tree.map(lambda rows, i=i: rows[i], value.rows) for i in present}
        return Items(int(value.length), {i: _items(row) for i, row in rows.items()})
    if type(value) is Guess:
        return np.asarray(value.rows)
    return np.asarray(value.size, np.int64) if type(value) is Same else np.asarray(value)
