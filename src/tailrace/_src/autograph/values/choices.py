"""A value that is one of several with no common type: None or a tensor, two strings, two models.

Converted code applies an operation to each option under a branch, so an option that Python would
reject fails only when the graph meets it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.state.tracing import UNBOUND, UNKNOWN, active, new, refusal
from tailrace._src.autograph.values.numbers import Number, insist
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Operators, Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew


class Choice(Operators):
    """The option at the position `_which`."""

    __slots__ = ("_from_loop", "_options", "_which")
    _is_weak = _is_staged = True

    def __init__(self, which: Tensor, options: Sequence[Any], from_loop: bool = False) -> None:
        self._which, self._options, self._from_loop = which, list(options), from_loop

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        value = as_tensors(without_none(self), dtype)
        if type(value) is not Choice:
            return convert(value, None, dtype)
        if len({option.dtype for option in value._options}) > 1:
            raise refusal(
                f"This value is {_listing(value)}, depending on a tensor condition, but a tensor has one"
                " dtype. Use `tf.cast` so that the paths agree."
            )
        return select(value._which, [[option] for option in value._options])[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return each(narrowed(self), lambda option: getattr(option, name))

    def _refuse(self, *_: Any) -> NoReturn:
        raise refusal(
            f"This value is {_listing(self)}, depending on a tensor condition or loop, so only converted"
            " code can use it. Use it inside the branches, or give it the same type on every path."
        )

    __bool__ = __index__ = __int__ = __float__ = __len__ = __iter__ = __hash__ = __array__ = _refuse

    def __copy__(self) -> Choice:
        return self

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<{_listing(self)}, {UNKNOWN}"


def _brief(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor ({value.dtype.name}, shape {value.shape})"
    return f"a Python {value._kind()}" if type(value) is Number else f"{value!r:.40}"


def _listing(choice: Choice) -> str:
    return " or ".join(map(_brief, choice._options))


def select(which: Any, options: Sequence[Sequence[Tensor]], start: int = 0) -> list[Tensor]:
    """Return the tensors at the position `which`."""
    if len(options) == 1:
        return list(options[0])
    first, *others = options
    return control_flow.cond(which == start, lambda: first, lambda: select(which, others, start + 1))


def pick(which: Tensor, count: int, function: Callable[[int], Any], start: int = 0, **scope: Any) -> Any:
    """Return `function(i)` for the valid position `which`, found by halving."""
    if count == 1:
        return function(start)
    half = count // 2
    return upcalls.branch(
        which < start + half,
        lambda: pick(which, half, function, start, **scope),
        lambda: pick(which, count - half, function, start + half, **scope),
        **scope,
    )


def each(value: Any, function: Callable[[Any], Any], **scope: Any) -> Any:
    """Apply a function to whichever option a value is. `scope` names the variables that it assigns."""
    if type(value) is not Choice:
        return function(value)
    result = pick(value._which, len(value._options), lambda i: function(value._options[i]), **scope)
    if type(result) is Choice and value._from_loop:
        result._from_loop = True
    return result


def holds(choice: Choice, test: Callable[[Any], bool]) -> Any:
    """Return whether the option passes a Python test, as a bool or a tensor."""
    passing = [i for i, option in enumerate(choice._options) if test(option)]
    if len(passing) in (0, len(choice._options)):
        return bool(passing)
    return functools.reduce(ew.bitwise_or, [choice._which == i for i in passing])


def without(value: Any, is_bad: Callable[[Any], bool], kind: type[BaseException], message: str) -> Any:
    """Drop some options. The graph raises if it meets one."""
    if type(value) is not Choice:
        return value
    kept = [i for i, option in enumerate(value._options) if not is_bad(option)]
    if len(kept) == len(value._options):
        return value
    insist(holds(value, lambda option: not is_bad(option)), kind, message)
    if len(kept) == 1:
        return value._options[kept[0]]
    which = convert(0, dtypes.int32)
    for position, old in list(enumerate(kept))[1:]:
        which = ew.select(value._which == old, position, which)
    return Choice(which, [value._options[i] for i in kept], value._from_loop)


def bound(value: Any, kind: type[BaseException], message: str) -> Any:
    """Return a value, but raise on the paths where it does not exist."""
    if value is UNBOUND:
        raise kind(message)
    return without(value, lambda option: option is UNBOUND, kind, message)


def without_none(value: Any) -> Any:
    """Return a value that is used as a tensor, and so must not be None."""
    message = (
        "This value is None here, but is used as a tensor. Test it with `is None`, or start from a tensor."
    )
    return without(value, lambda option: option is None or option is UNBOUND, TypeError, message)


def narrowed(value: Any) -> Any:
    """After a loop, drop the start values of another type than the tensor that the body gives.

    Keeping them would put every later operation under a branch.
    """
    if type(value) is not Choice or not value._from_loop or not isinstance(value._options[-1], Tensor):
        return value
    if any(block.role == "loop" for block in active.tracing.blocks):
        return value
    last = value._options[-1]
    message = (
        f"This value is still what it was before a loop, which never made it {_brief(last)}. Start from a"
        " tensor of that type, such as `tf.zeros(shape)`."
    )

    def is_start(option: Any) -> bool:
        return option is not last and (is_tensor_like(option) or type(option) in (int, float, bool))

    return without(value, is_start, ValueError, message)


def as_tensors(value: Any, dtype: DType | None = None) -> Any:
    """Convert each option but None to a tensor, so that as many as possible merge."""
    value = narrowed(value)
    if type(value) is not Choice:
        return value
    dtype = next((x.dtype for x in reversed(value._options) if isinstance(x, Tensor)), dtype)
    return each(value, lambda option: None if option is None else convert(option, None, dtype))


def note_partial(owner: Any, value: Any) -> None:
    """Hear that a dict was given an entry, which may exist on some paths only."""
    if type(value) is Choice and any(option is UNBOUND for option in value._options):
        active.tracing.partial[id(owner)] = owner


def whole(value: Any) -> Any:
    """Return a value that Python is about to look at all of."""
    if type(value) is Choice and all(isinstance(option, dict) for option in value._options):
        return each(value, lambda option: new(dict(whole(option))))
    if id(value) in active.tracing.partial:
        for key, item in value.items():
            if type(item) is Choice and any(option is UNBOUND for option in item._options):
                raise refusal(
                    f"Whether this dict has the key {key!r} depends on a tensor condition or loop, so only"
                    " `in`, `get` and `[]` can read it. Give the key a value before the branch or loop."
                )
    return value


class Returned(Composite):
    """A Choice on its way out of a function. The caller gets the option that the graph chose."""

    def __init__(self, which: Tensor, options: Sequence[Any]) -> None:
        self._parts = [which, *options]

    def _components(self) -> list[Any]:
        return self._parts

    def _with_components(self, components: Sequence[Any]) -> Any:
        which, *options = components
        if not isinstance(which, Tensor):
            return tuple(options)
        known = static_value(which)
        return Choice(which, options) if known is None else options[int(known)]


class ReturnedDict(Composite):
    """A dict with keys that exist on some paths only, on its way out of a function."""

    def __init__(self, entries: dict[Any, Any]) -> None:
        self._keys, self._values = list(entries), list(entries.values())

    def _components(self) -> list[Any]:
        return self._values

    def _with_components(self, components: Sequence[Any]) -> Any:
        entries = {key: value for key, value in zip(self._keys, components) if value is not UNBOUND}
        for value in entries.values():
            note_partial(entries, value)
        return new(entries)
