"""What libraries use to wrap their functions, look through the wrappers, and tidy their modules."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterable
from typing import Any

from tailrace._src.core.signatures import signature_of
from tailrace._src.core.source import LIBRARY


def _shows_itself(wrapper: Any) -> bool:
    if hasattr(wrapper, "__signature__"):
        return True
    if inspect.isfunction(wrapper):
        return not wrapper.__code__.co_filename.startswith(LIBRARY)
    return not type(wrapper).__module__.startswith("tailrace.")


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """Return a function's arguments, looking through our wrappers only. A bound method's include `self`."""
    target = obj.__func__ if inspect.ismethod(obj) else obj
    target = inspect.unwrap(target, stop=_shows_itself)
    try:
        return inspect.getfullargspec(target)
    except TypeError as error:
        if not isinstance(error.__cause__, NameError):
            raise
    # Python has evaluated an annotation, which names something that is not defined.
    if not inspect.isfunction(target) and not isinstance(target, functools.partial):
        target = target.__init__ if isinstance(target, type) else type(target).__call__  # type: ignore[misc]
    shown = functools.partial(target)
    vars(shown)["__signature__"] = signature_of(target, follow_wrapped=False)
    return inspect.getfullargspec(shown)


def make_decorator(target: Any, decorator_func: Any, *_: Any, **__: Any) -> Any:
    """Make a wrapper look like the function that it wraps."""
    decorator_func.__signature__ = signature_of(target)
    return functools.update_wrapper(decorator_func, target, updated=())


def remove_undocumented(
    module_name: str, allowed_exception_list: Iterable[str] | None = None, doc_string_modules: Any = None
) -> None:
    """Delete the public names of a module that are neither listed nor marked with `@@` in a docstring."""
    module = sys.modules[module_name]
    words = [word for each in doc_string_modules or [module] for word in (each.__doc__ or "").split()]
    kept = {word[2:] for word in words if word.startswith("@@")}.union(allowed_exception_list or ())
    for name in [name for name in vars(module) if name not in kept and not name.startswith("_")]:
        delattr(module, name)
