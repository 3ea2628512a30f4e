"""Gives a cell its old value back if a run has failed, at the cost of only the parts that were changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tailrace._src.core.primitive import Rule
from tailrace._src.xla.rules import arrays
from tailrace._src.xla.values import Value, is_known


def _scatter_if(wanted: Value, x: Value, updates: Value, first: Value, *others: Value, **how: Any) -> Value:
    first = jnp.where(wanted, first.astype(np.int64), x.shape[how["axis"]])
    return arrays.scatter(x, updates, first, *others, **how)


def _update_slice_if(
    wanted: Value, x: Value, update: Value, start: Sequence[Value], step: Sequence[Value], add: bool
) -> Value:
    old = arrays.slice_(x, start, update.shape, step)
    return arrays.update_slice(x, jnp.where(wanted, old + update if add else update, old), start, step, False)


# These take a boolean first, and change nothing unless it holds, whatever their indices are.
CONDITIONAL: dict[str, Rule] = {"scatter": _scatter_if, "update_slice": _update_slice_if}


class _Update(NamedTuple):
    # Holding the result keeps its id from being reused.
    result: Value
    rule: Rule
    operands: Sequence[Value]
    attrs: dict[str, Any]


class Updates:
    """The values of one trace that were made by changing a part of another."""

    def __init__(self) -> None:
        self._by_result: dict[int, _Update] = {}

    def note(self, name: str, result: Value, operands: Sequence[Value], attrs: dict[str, Any]) -> None:
        """Hear what a primitive has made."""
        if name in CONDITIONAL and result is not operands[0]:
            self._by_result[id(result)] = _Update(result, CONDITIONAL[name], operands, attrs)

    def undone_unless(self, wanted: Value, new: Value, old: Value) -> Value:
        """Choose between a cell's new and old values."""
        if new is old or (is_known(wanted) and wanted):
            return new
        updates, source = [], new
        while update := self._by_result.get(id(source)):
            updates.append(update)
            source = update.operands[0]
        if source is not old:
            return jnp.where(wanted, new, old)
        for update in reversed(updates):
            source = update.rule(wanted, source, *update.operands[1:], **update.attrs)
        return source
