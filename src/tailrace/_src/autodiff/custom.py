"""Operations whose gradient is given by a function instead of by a primitive's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tailrace._src.autodiff.backprop import Gradient, Sums, or_zeros, whole
from tailrace._src.core.builder import count_open_tapes, trace
from tailrace._src.core.context import context, setting
from tailrace._src.core.dispatch import apply, apply_all, wrap
from tailrace._src.core.graph import Graph
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.records import Record, notify
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import is_differentiable
from tailrace._src.primitives.batching import leading_axes
from tailrace._src.primitives.replay import replay

# From the gradients for the outputs, and which inputs want one, to the gradients for the inputs.
BackwardFunction: TypeAlias = Callable[[Sequence[Tensor | None], Sequence[bool]], Sequence[Gradient | None]]

# A gradient function may call the function that it belongs to, so tracing them has to stop somewhere.
MAX_NESTING = 5
# Enough for second derivatives. Each level of a solver's adjoint takes twice as long to trace.
USUAL_NESTING = 2


class Untraced(Exception):
    """Stands for the gradient functions that a *shallow* trace leaves out, as no tape is open for them.

    One inside another takes two tapes. If one is needed without warning, the function is traced again.
    """

    is_used = is_needed = False
    # So many levels of them are traced with or without tapes.
    levels = 0

    def __str__(self) -> str:
        return (
            "This derivative needs the gradient of a custom gradient's own gradient, which was not traced."
            " Call the function under a persistent tape, or take all the derivatives inside it."
        )


# Never applied: it only stands on eager tapes for something that was computed by other means.
OPAQUE = Primitive(
    "opaque",
    lambda *_, backward: (),
    backward=lambda record, gs, wanted, sums: record.attrs["backward"](gs, wanted),
    multiple=True,
    is_private=True,
)


def _custom_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], _: Sums
) -> list[Tensor | None]:
    gradient, routes = record.attrs["gradient"], record.attrs["routes"]
    found: list[Tensor | None] = [None] * len(record.operands)
    if any(wanted[i] for i in routes):
        if isinstance(gradient, Untraced):
            # If the node was inlined from another function, it is the caller that has to start again.
            (context.untraced or gradient).is_needed = True
        if not isinstance(gradient, Graph):
            raise gradient
        seeds = list(map(or_zeros, gs, record.outputs))
        captured = record.operands[len(record.operands) - len(gradient.parameters) + len(seeds) :]
        for i, g in zip(routes, replay(gradient, [*seeds, *captured])):
            found[i] = g
    return found


# The identity on the first `count` operands. Then come the inputs that they were computed from, and what
# the graph `gradient` captures. That graph maps the outputs' gradients to those for the operands at
# `routes`. If tracing it failed, `gradient` is the exception.
CUSTOM = Primitive(
    "custom_gradient",
    lambda *operands, count, **_: operands[:count],
    lambda *operands, count, **_: operands[:count],
    backward=_custom_backward,
    expand=lambda *operands, count, **_: operands[:count],
    multiple=True,
)


def levels_for_caller() -> int:
    """Return how many levels of custom gradients a call needs, inside a graph or under a tape."""
    if context.builder is not None:
        # A caller whose own trace is shallow starts again if it needs more.
        return USUAL_NESTING if context.untraced else MAX_NESTING
    is_first_order = len(context.tapes) == 1 and getattr(context.tapes[0], "is_used_once", False)
    return USUAL_NESTING if is_first_order else MAX_NESTING


def with_gradient(
    results: Sequence[Tensor], inputs: Sequence[Tensor], backward: BackwardFunction
) -> list[Tensor]:
    """Return the results again, as tensors whose gradients go to the inputs by way of `backward` alone."""
    if context.builder is None:
        outputs = [wrap(y._value, y._type) for y in results]
        notify(OPAQUE, inputs, {"backward": backward}, outputs)
        return outputs
    # Whether a gradient will be asked for is not known yet, and by then this graph may be closed.
    wanted = [is_differentiable(x._type) for x in inputs]
    if not results or not any(wanted):
        return [pass_through(y) for y in results]
    routes = [i for i, want in enumerate(wanted) if want]

    def traced(*gs: Tensor) -> list[Tensor]:
        found = backward(gs, wanted)
        routes[:] = [i for i in routes if found[i] is not None]
        return [whole(g) for i in routes if (g := found[i]) is not None]

    gradient: Graph | Exception
    captured: list[Tensor] = []
    try:
        tapes_needed = 2 if context.custom_gradient_depth else 1
        untraced = context.untraced
        if (
            untraced
            and context.custom_gradient_depth >= untraced.levels
            and count_open_tapes() < tapes_needed
        ):
            untraced.is_used = True
            raise untraced
        if context.custom_gradient_depth >= MAX_NESTING:
            raise NotImplementedError(
                f"In a graph, custom gradients can call custom gradients only {MAX_NESTING} levels deep."
            )
        with setting(custom_gradient_depth=context.custom_gradient_depth + 1):
            gradient, captured = trace(traced, [y._type for y in results], "branch")
    except Exception as error:
        # The frames would keep all that the function was traced with alive.
        gradient = error.with_traceback(None) if isinstance(error, Untraced) else error
    count = len(results)
    attrs: dict[str, Any] = {"count": count, "gradient": gradient, "routes": tuple(count + i for i in routes)}
    return apply_all(CUSTOM, *results, *inputs, *captured, **attrs)


PASS_THROUGH = Primitive(
    "pass_through",
    lambda value, *_: value,
    lambda value, *_: value,
    [None, lambda g, y, value, target: g],
    expand=lambda value, *_: value,
    batch=leading_axes,
)


def pass_through(value: Tensor, *target: Tensor) -> Tensor:
    """Return `value`, whose gradient goes unchanged to `target` instead, or nowhere without one."""
    return apply(PASS_THROUGH, value, *target)
