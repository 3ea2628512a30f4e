"""AutoGraph leaves Keras alone, and so would miss the user's code that Keras calls. This converts it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.autograph.libraries import is_user_function
from tailrace._src.core.context import context


def is_users(function: Any) -> bool:
    """Whether a function or method was written outside the libraries."""
    return is_user_function(getattr(function, "__func__", function))


def converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that runs `function`, converted whenever a graph is being traced."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return maybe_converted(function)(*args, **kwargs)

    return run


@contextlib.contextmanager
def converting_attributes(owner: Any, *names: str) -> Iterator[None]:
    """For a block, replace those of an object's attributes that are the user's functions."""
    own = vars(owner)
    chosen = [name for name in names if context.builder and is_users(getattr(owner, name, None))]
    before = {name: own[name] for name in chosen if name in own}
    own.update({name: converting(getattr(owner, name)) for name in chosen})
    try:
        yield
    finally:
        for name in chosen:
            own.pop(name, None)
        own.update(before)


def convert_in_subclasses(base: Any, *names: str) -> None:
    """Convert these methods in every class that the user derives from `base`."""

    def wrap(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        for name in names:
            if is_user_function(vars(cls).get(name)):
                setattr(cls, name, converting(vars(cls)[name]))

    base.__init_subclass__ = classmethod(wrap)


def convert_held_function(kind: type, method: str, attribute: str) -> None:
    """Convert the function that instances of `kind` keep in `attribute` and call from `method`."""
    original = getattr(kind, method)

    @functools.wraps(original)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        with converting_attributes(self, attribute):
            return original(self, *args, **kwargs)

    setattr(kind, method, run)
