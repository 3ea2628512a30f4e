"""Sizes that are not known while JAX traces, but whose value is likely. Each use checks the guess.

They are those that one branch knows and the other leaves at zero: the sizes that a branch keeps for its
gradient, and those of the entries of a list that might be empty.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.errors import OpError
from tailrace._src.core.graph import Node
from tailrace._src.xla.rules.lists import Guess, Same, entry_form
from tailrace._src.xla.values import Value, is_known


class Guesses:
    """The guesses of one trace."""

    def __init__(self) -> None:
        # By the id of a tracer.
        self._likely: dict[int, Guess] = {}
        # By the id of a tensor, the known or likely size that `dim` or a branch gave when it was last traced.
        self.results: dict[int, Any] = {}

    def add(self, value: Value, size: int) -> None:
        """Take this to be the likely size of a value."""
        self._likely[id(value)] = Guess(value, size)

    def of(self, value: Value) -> int | None:
        """Return the likely size of a value, if it has one."""
        guess = self._likely.get(id(value))
        return None if guess is None else guess.size

    def attached(self, value: Value) -> Value:
        """Return a value as a list keeps it."""
        guess = self._likely.get(id(value))
        return guess if guess is not None and value.dtype == np.int64 else value

    def noted(self, node: Node, results: Sequence[Value]) -> Sequence[Value]:
        """Return a node's results, having kept those that are sizes."""
        for y, value in zip(node.outputs, results):
            form = entry_form(self.attached(value)) if y.dtype is dtypes.int64 else None
            self.results.pop(id(y), None)
            if type(form) is Same or type(form) is Guess:
                self.results[id(y)] = np.int64(form.size)
        return results

    def propagate(self, node: Node, operands: Sequence[Value], result: Value) -> None:
        """What is worked out from likely sizes has a likely value too."""
        if all(is_known(x) or id(x) in self._likely for x in operands) and node.primitive.evaluate:
            likely = (x if is_known(x) else np.asarray(self.of(x), x.dtype) for x in operands)
            with contextlib.suppress(OpError), np.errstate(all="ignore"):
                size = np.asarray(node.primitive.evaluate(*likely, **node.attrs)).astype(result.dtype)
                self.add(result, int(size))
