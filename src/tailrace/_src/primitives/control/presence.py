"""Gradients that are absent on some paths.

Eager mode has no gradient for a value that the path taken passed over. A graph must have a tensor there, so
it holds zeros, and the node that gives the tensor also names the flag which says whether it is present.
Zeros alone would not do: times an infinity they make NaN, and an optimizer would take a step with them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder, inner_builder
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.match import made_by, operand
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching
from tailrace._src.primitives.control.control_flow import bind_cond
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

# A scalar bool tensor, or a Python bool if it is known while tracing.
Flag: TypeAlias = Tensor | bool


def _batch_gate(batch: Batching, x: Tensor, flag: Tensor) -> Any:
    if not batch.flags[1]:
        return apply(batch.primitive, x, flag)
    x, flag = ix.align([x, flag], batch.flags)
    return ew.select(flag, x, 0)


# Its first operand where the flag holds, and zeros elsewhere. Unlike `select`, it gives that operand no
# gradient at all where the flag fails, so higher orders are right too.
GATE: Primitive = Primitive(
    "gate",
    lambda x, flag: x,
    lambda x, flag: x if flag else np.zeros_like(x),
    [lambda g, y, x, flag: gate(g, flag)],
    expand=lambda x, flag: ew.select(flag, x, 0),
    batch=_batch_gate,
)
# The same, for an operand that is zeros already where the flag fails. It costs nothing.
FLAGGED = Primitive(
    "flagged",
    lambda x, flag: x,
    lambda x, flag: x,
    [lambda g, y, x, flag: g],
    expand=lambda x, flag: x,
    batch=_batch_gate,
)


def as_flag(flag: Flag) -> Flag:
    """Return a flag as a Python bool, if its value is known."""
    if isinstance(flag, bool):
        return flag
    known = static_value(flag)
    return flag if known is None else bool(known)


def presence(g: Tensor | None) -> Flag:
    """Return whether a gradient is present. Any other tensor always is."""
    node = made_by(g, GATE, FLAGGED)
    return g is not None if node is None else as_flag(operand(node, 1))


def ungated(g: Tensor) -> Tensor:
    """Return a tensor that equals `g` where that is present, and may hold anything elsewhere."""
    node = made_by(g, GATE, FLAGGED)
    return g if node is None else operand(node)


def unflagged(g: Tensor) -> Tensor:
    """Return `g` as a tensor that is always present, with zeros where `g` is absent."""
    return ew.identity(g) if made_by(g, GATE, FLAGGED) else g


def negation(flag: Flag) -> Flag:
    """Return `not flag`."""
    if isinstance(flag, bool):
        return not flag
    node = made_by(flag, ew.invert)
    return ew.invert(flag) if node is None else operand(node)


def is_same(a: Flag, b: Flag) -> bool:
    """Whether two flags are plainly equal."""
    if a is b or isinstance(a, bool) or isinstance(b, bool):
        return a is b
    node = made_by(a, ew.invert)
    return node is not None and _negates(b, operand(node))


def _negates(a: Tensor, b: Tensor) -> bool:
    node = made_by(a, ew.invert)
    return node is not None and operand(node) is b


def either(a: Flag, b: Flag) -> Flag:
    """Return `a or b`."""
    if isinstance(a, bool):
        return a or b
    if isinstance(b, bool):
        return b or a
    if _negates(a, b) or _negates(b, a):
        return True
    return a if a is b else ew.bitwise_or(a, b)


def both(a: Flag, b: Flag) -> Flag:
    """Return `a and b`."""
    if isinstance(a, bool):
        return a and b
    if isinstance(b, bool):
        return b and a
    return a if a is b else ew.bitwise_and(a, b)


def gate(g: Tensor | None, flag: Flag, zeroed: bool = False) -> Tensor | None:
    """Return `g` as a gradient that is absent unless `flag` holds. `zeroed` says that it is zeros by then.

    A list needs no flag: its entries are missing instead.
    """
    flag = as_flag(flag)
    if g is None or flag is False:
        return None
    own = presence(g)
    if flag is True or flag is own or g.dtype is dtypes.variant:
        return g
    if own is False:
        return None
    primitive = FLAGGED if zeroed and not made_by(g, GATE) else GATE
    return apply(primitive, ungated(g), convert(both(flag, own)))


def flagged(g: Tensor, flag: Flag) -> Tensor:
    """Return a tensor that is zeros unless `flag` holds, as a gradient that is absent there."""
    if flag is True or flag is presence(g) or g.dtype is dtypes.variant:
        return g
    return apply(FLAGGED, g, convert(flag))


def add(a: Tensor, b: Tensor) -> Tensor:
    """Add two gradients that are tensors. The sum is present where either is."""
    first, second = presence(a), presence(b)
    if first is second and made_by(a, GATE) and made_by(b, GATE):
        return apply(GATE, ungated(a) + ungated(b), convert(first))
    return flagged(a + b, either(first, second))


class Join:
    """Finishes two branches that give gradients and flags. `zeros(i)` fills in for a result that is None."""

    def __init__(
        self,
        builders: Sequence[GraphBuilder],
        results: Sequence[Sequence[Tensor | None]],
        zeros: Callable[[int], Tensor],
        flags: Sequence[Sequence[Flag]] = ((), ()),
    ) -> None:
        self._count = len(results[0])
        self._flags = list(zip(*([*map(presence, gs), *more] for gs, more in zip(results, flags))))
        # The positions of the results and the flags that are outputs of the node.
        self._given = [i for i in range(self._count) if any(gs[i] is not None for gs in results)]
        self._computed = {tuple(map(id, pair)): pair for pair in self._flags if not self._is_outer(*pair)}
        self._closures = []
        for side, (builder, gs) in enumerate(zip(builders, results)):
            with builder:
                values = [zeros(i) if (g := gs[i]) is None else g for i in self._given]
                values += [convert(pair[side]) for pair in self._computed.values()]
            self._closures.append(builder.finish(values))

    @staticmethod
    def _is_outer(first: Flag, second: Flag) -> bool:
        return first is second or (isinstance(first, bool) and isinstance(second, bool))

    def bind(self, condition: Tensor) -> tuple[list[Tensor | None], list[Flag]]:
        """Add the node. Return the gradients and the flags of the branch that runs."""
        outputs = bind_cond(condition, *self._closures)
        computed = dict(zip(self._computed, outputs[len(self._given) :]))
        # One tensor for each outcome, so that gradients which are absent together share their flag.
        otherwise = functools.cache(lambda: negation(condition))

        def joined(first: Flag, second: Flag) -> Flag:
            if not self._is_outer(first, second):
                return computed[id(first), id(second)]
            if first is second:
                return first
            return condition if first else otherwise()

        flags = [joined(*pair) for pair in self._flags]
        gs: list[Tensor | None] = [None] * self._count
        for i, value in zip(self._given, outputs):
            gs[i] = flagged(value, as_flag(flags[i]))
        return gs, flags[self._count :]


def choose(
    flag: Flag,
    on_true: Callable[[], Sequence[Tensor | None]],
    on_false: Callable[[], Sequence[Tensor | None]],
    zeros: Callable[[int], Tensor],
) -> list[Tensor | None]:
    """Run one of two functions, which return gradients that may be absent."""
    if isinstance(flag := as_flag(flag), bool):
        return list(on_true() if flag else on_false())
    builders, results = [inner_builder("branch"), inner_builder("branch")], []
    for builder, function in zip(builders, (on_true, on_false)):
        with builder:
            results.append(function())
    return Join(builders, results, zeros).bind(flag)[0]
