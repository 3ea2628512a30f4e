"""Keras's code is not converted, so a function is told here which settings of its objects it depends on."""

from __future__ import annotations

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
