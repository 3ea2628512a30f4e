"""What batching rules are written with. `passes/vectorize.py` calls them.

A rule is `rule(batch, *operands, **attrs)`. Some operands have one more first axis, which runs over the
examples, and the result must have it too. A composite's rule may return None, and then its decomposition
is batched.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor


class Unbatchable(Exception):
    """This node cannot be done for the whole batch at once."""


class Batching(NamedTuple):
    """One node that is to run for `size` examples. `flags` say which operands are batched."""

    primitive: Primitive
    size: Any
    flags: Sequence[bool]
    # Repeats a tensor or a list for every example.
    lift: Callable[[Tensor], Tensor]

    def lifted(self, *operands: Tensor) -> list[Tensor]:
        """Given the first operands, return them all batched."""
        return [x if flag else self.lift(x) for x, flag in zip(operands, self.flags)]


def leading_axes(batch: Batching, /, *operands: Tensor, **attrs: Any) -> Any:
    """The rule for a primitive that takes any number of leading axes, the same for all its operands."""
    results = apply_all(batch.primitive, *batch.lifted(*operands), **attrs)
    return results if batch.primitive.multiple else results[0]


def along_axis(batch: Batching, /, *operands: Tensor, axis: int, **attrs: Any) -> Any:
    """The rule for a primitive that works from `axis` on."""
    return leading_axes(batch, *operands, axis=axis + 1, **attrs)
