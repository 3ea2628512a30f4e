"""Keras's code is not converted, so a function is told here which settings of its objects it depends on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.libraries import is_library_class

_SETTINGS = (int, float, str, type(None), FunctionType)
# Keras keeps these behind properties. Adding a layer to a `Sequential` replaces its `_functional`.
_PRIVATE = ("_trainable", "_functional", "_learning_rate")


def note_settings(owner: Any) -> None:
    """Let the function being traced follow a layer's or optimizer's settings, such as a rate."""
    own = vars(owner)
    names = [name for name in _PRIVATE if name in own]
    # The user's own code reports what it reads, and a model's attributes are the state of `fit`.
    if is_library_class(type(owner)) and not hasattr(owner, "fit"):
        names += [name for name, x in own.items() if not name.startswith("_") and isinstance(x, _SETTINGS)]
    following.depends_on(owner, *names)


def follow_helpers() -> None:
    """Have losses, schedules, regularizers and constraints note their settings when they are called."""
    from keras.src import constraints, losses, regularizers
    from keras.src.optimizers import schedules

    bases = losses.Loss, schedules.learning_rate_schedule.LearningRateSchedule
    waiting = [*bases, regularizers.Regularizer, constraints.Constraint]
    while waiting:
        kind = waiting.pop()
        waiting += kind.__subclasses__()
        if "__call__" in vars(kind) and is_library_class(kind):
            kind.__call__ = _noting(kind.__call__)


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if following.current() is not None:
            note_settings(self)
        return method(self, *args, **kwargs)

    return call
