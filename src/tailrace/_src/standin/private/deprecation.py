"""Decorators with which a library marks its own functions and arguments as deprecated."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from tailrace._src.core.signatures import signature_of

Decorator: TypeAlias = Callable[[Any], Any]
_is_silenced = contextvars.ContextVar("is_silenced", default=False)


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Run a block without these warnings."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def _warning(instructions: str, subjects: Callable[[Any, Any, Any], list[str]]) -> Decorator:
    """Return a decorator that warns of what `subjects(function, args, kwargs)` finds in a call."""

    def decorate(target: Any) -> Any:
        if isinstance(target, type):
            target.__init__ = decorate(target.__init__)  # type: ignore[misc]
            return target

        @functools.wraps(target)
        def warn_and_call(*args: Any, **kwargs: Any) -> Any:
            if not _is_silenced.get():
                for subject in subjects(target, args, kwargs):
                    warnings.warn(
                        f"{subject} is deprecated. {instructions}", DeprecationWarning, stacklevel=2
                    )
            return target(*args, **kwargs)

        return warn_and_call

    return decorate


def _given(function: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(signature_of(function).parameters, args)) | kwargs


def _is_same(value: Any, plain: Any) -> bool:
    return value is plain or (isinstance(value, (str, int, float)) and value == plain)


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Decorator:
    """Warn when a function is called, or a class is made."""
    return _warning(instructions, lambda function, *_: [function.__qualname__])


def deprecated_args(date: str | None, instructions: str, *names: Any, warn_once: bool = True) -> Decorator:
    """Warn when one of these arguments is given. A pair names one, and its harmless value."""
    fine = dict((name, inspect.Parameter.empty) if isinstance(name, str) else name for name in names)

    def subjects(function: Any, args: Any, kwargs: Any) -> list[str]:
        given = _given(function, args, kwargs)
        used = [name for name in fine if name in given and not _is_same(given[name], fine[name])]
        return [f"The argument `{name}` of {function.__qualname__}" for name in used]

    return _warning(instructions, subjects)


def deprecated_arg_values(
    date: str | None, instructions: str, warn_once: bool = True, **old: Any
) -> Decorator:
    """Warn when an argument is given one of these values."""

    def subjects(function: Any, args: Any, kwargs: Any) -> list[str]:
        given = _given(function, args, kwargs)
        used = [name for name in old if name in given and _is_same(given[name], old[name])]
        return [f"`{name}={old[name]!r}` in {function.__qualname__}" for name in used]

    return _warning(instructions, subjects)


def deprecated_alias(deprecated_name: str, name: str, func_or_class: Any, warn_once: bool = True) -> Any:
    """Return a function or class that warns that it has a new name."""
    if isinstance(func_or_class, type):
        func_or_class = type(func_or_class)(func_or_class.__name__, (func_or_class,), {})
    return _warning(f"Use {name} instead.", lambda *_: [deprecated_name])(func_or_class)
