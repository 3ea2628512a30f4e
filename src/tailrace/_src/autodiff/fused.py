"""Library functions that are several primitives in a graph, and one kernel on large eager tensors."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from tailrace._src.autodiff.backprop import Sums, apply_rule, pull_back, recording
from tailrace._src.core.context import context
from tailrace._src.core.hooks import eager_kernel
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.records import Record, notify
from tailrace._src.core.shortcuts import MEDIUM
from tailrace._src.core.signatures import signature_of
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.primitives.math import elementwise as ew

P = ParamSpec("P")
_PLAIN = (int, float, bool, str, type(None))
# Later settings of a function's numbers are not fused, as they may be drawn anew for each call.
_MOST_SETTINGS = 8


@dataclasses.dataclass(frozen=True)
class _Arguments:
    """The arguments of a call by position or name, with `...` for each tensor."""

    values: dict[int | str, Any] = dataclasses.field(compare=False)
    # The values themselves would not tell 1 from True, or 0.0 from -0.0.
    text: str


class _Fused:
    """A function and its gradients, as functions of the tensors among its arguments."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self.settings: set[str] = set()

    @functools.cached_property
    def name_keys(self) -> tuple[int | str, ...]:
        """How a call may give the operation's `name`, which makes no difference to a kernel."""
        names = list(signature_of(self._function).parameters)
        return ("name", names.index("name")) if "name" in names else ()

    def forward(self, *operands: Tensor, arguments: _Arguments) -> Tensor:
        remaining = iter(operands)
        values = {key: next(remaining) if x is ... else x for key, x in arguments.values.items()}
        named = {key: x for key, x in values.items() if isinstance(key, str)}
        return self._function(*(x for key, x in values.items() if key not in named), **named)

    def gradient(self, g: Tensor, *operands: Tensor, arguments: _Arguments, position: int) -> Tensor | None:
        """Compute the function again and differentiate it. In a kernel that is cheaper than memory."""
        # A fresh tensor, in case an operand is passed twice.
        source = ew.identity(operands[position])
        with recording([source]) as tape:
            y = self.forward(*operands[:position], source, *operands[position + 1 :], arguments=arguments)
        return pull_back(tape.records, [y], [g], [source]).get(source)


def _backward(record: Record, gs: Sequence[Tensor], wanted: Sequence[bool], sums: Sums) -> list[Any]:
    rule, arguments = record.attrs["function"].gradient, record.attrs["arguments"]
    return [
        apply_rule(rule, [*gs, *record.operands], {"arguments": arguments, "position": i}) if want else None
        for i, want in enumerate(wanted)
    ]


# Never applied: it only stands for a fused call on eager tapes.
_FUSED = Primitive("fused", lambda *_, **attrs: (), backward=_backward, is_private=True)


def _is_setting(x: Any) -> bool:
    return type(x) in _PLAIN or callable(x) or (type(x) is tuple and all(type(n) is int for n in x))


def _as_kernel(function: _Fused, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
    operands, values = [], dict[int | str, Any]()
    given: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
    for key, x in given:
        if type(x) is EagerTensor:
            operands.append(x)
        elif not _is_setting(x):
            return None
        elif key in function.name_keys:
            x = None
        values[key] = ... if type(x) is EagerTensor else x
    arguments = _Arguments(values, repr(values))
    has_numbers = not {int, float}.isdisjoint(map(type, values.values()))
    if has_numbers and arguments.text not in function.settings:
        if len(function.settings) >= _MOST_SETTINGS:
            return None
        function.settings.add(arguments.text)
    outputs = eager_kernel(function.forward, operands, {"arguments": arguments})
    if outputs and context.tapes:
        notify(_FUSED, operands, {"function": function, "arguments": arguments}, outputs)
    return outputs[0] if outputs else None


def fused(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Run a function as one kernel if one of its arguments is a large eager tensor.

    It must have no effects, and need no tensor's value. Each value of another argument gets its own kernel.
    """
    flat = _Fused(function)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        for x in (*args, *kwargs.values()) if kwargs else args:
            if type(x) is EagerTensor and x._value.size >= MEDIUM:
                y = None if context.builder else _as_kernel(flat, args, kwargs)
                return function(*args, **kwargs) if y is None else y
        return function(*args, **kwargs)

    return wrapper
