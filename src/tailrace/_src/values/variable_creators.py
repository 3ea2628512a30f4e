"""`tf.variable_creator_scope`, and the metaclass through which it sees each `tf.Variable(...)`."""

from __future__ import annotations

import abc
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.core.context import context, setting
from tailrace._src.core.signatures import signature_of


class VariableMetaclass(abc.ABCMeta):
    """Sends calls of `tf.Variable` itself, and of no subclass, through the open creators."""

    # ABCMeta's own check is ten times slower, and every call of a function asks it.
    __instancecheck__ = type.__instancecheck__

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Make a variable."""
        make: Callable[..., Any] = super().__call__
        if not context.variable_creators or any(isinstance(x, VariableMetaclass) for x in cls.__bases__):
            return make(*args, **kwargs)
        bound = cls.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        for creator in context.variable_creators:
            make = functools.partial(creator, make)
        return make(**bound.arguments)

    @property
    def __signature__(cls) -> inspect.Signature:
        # `inspect` would show that of `__call__`.
        signature = signature_of(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Have `tf.Variable(...)` return `variable_creator(next_creator, **arguments)` during a block.

    The creator may change the arguments and call `next_creator(**arguments)`. The innermost is called first.
    """
    if not callable(variable_creator):
        raise TypeError(f"`variable_creator` must be callable, but is {variable_creator!r:.80}.")
    with setting(variable_creators=(*context.variable_creators, variable_creator)):
        yield


EXPORTS = {"variable_creator_scope": "variable_creator_scope"}
