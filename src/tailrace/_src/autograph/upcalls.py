"""The only way from a lower layer of AutoGraph to a higher one. `conversion.py` sets these names.

Python's semantics are recursive. Any operation may run a method of the user's, which is converted in turn.
And a value that a branch or loop has made needs further branches and loops for its own operations.
"""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from tailrace._src.autograph.libraries import is_user_function

# What converted code knows as `ag__`, and what it calls in place of a function.
namespace: ModuleType
converted: Callable[[Any], Any]
# For a Choice, and for a check that must run `finally` blocks when it fails.
branch: Callable[..., Any]
# The operations of a run-time list that loop over its items, by the name of the method.
list_methods: dict[str, Callable[[Any, Any], Any]]


def user_method(value: Any, name: str) -> Callable[..., Any] | None:
    """Return a special method of a value, converted, if the user wrote it."""
    function: Any = getattr(type(value), name, None)
    return converted(MethodType(function, value)) if is_user_function(function) else None  # noqa: F821
