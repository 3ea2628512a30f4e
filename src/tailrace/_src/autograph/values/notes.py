"""Carries the notes of tensors, such as Keras's masks, through `tf.cond` and `tf.while_loop`.

Those handle flat tensors. The tensors in the notes follow them as further results or loop variables.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from tailrace._src.autograph.state.tracing import refusal
from tailrace._src.autograph.values import layouts, packing, trees
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Type

T = TypeVar("T")
_MOST_TRACES = 8


class _Widened(BaseException):
    """A loop's body gave notes that its variables had no room for."""


class Notes:
    """The layouts of the notes of some tensors, which cover every path that has been seen."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._layouts = [trees.with_notes(x) for x in tensors]

    def cover(self, tensors: Sequence[Tensor]) -> bool:
        """Widen the layouts to cover those of other tensors. Return whether they did so already."""
        covered = True
        for i, (old, x) in enumerate(zip(self._layouts, tensors)):
            new = layouts.TensorOf(old.type, notes=trees.join_notes(old, trees.with_notes(x)))
            covered &= layouts.is_same(old, new)
            self._layouts[i] = new
        return covered

    @property
    def types(self) -> list[Type]:
        """The types of the tensors in the notes."""
        return [layouts.type_of(leaf) for layout in self._layouts for leaf in layouts.leaves(layout)[1:]]

    def take(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return the tensors in the notes of these."""
        pairs = zip(self._layouts, map(trees.with_notes, tensors))
        return [x for layout, value in pairs if layout.notes for x in packing.pack_full(layout, value)[1:]]

    def following(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Like `take`, for what a loop's body gives. If that does not fit, `settled` starts again."""
        if not self.cover(tensors):
            raise _Widened
        return self.take(tensors)

    def settled(self, trace_loop: Callable[[], T]) -> T:
        """Trace a loop until the layouts cover every iteration."""
        for _ in range(_MOST_TRACES):
            with contextlib.suppress(_Widened):
                return trace_loop()
        raise refusal("Each iteration of this loop gives an attribute of a tensor a value of a new kind.")

    def put(self, flat: Sequence[Tensor]) -> Sequence[Tensor]:
        """Given the tensors and then those of their notes, return the former with their notes on them."""
        tensors, builder = flat[: len(self._layouts)], packing.Builder(flat[len(self._layouts) :])
        return [builder.noted(x, layout) for x, layout in zip(tensors, self._layouts)]
