"""Calls from converted code: the user's functions are converted in turn, and libraries' are watched."""

from __future__ import annotations

import collections
import functools
import inspect
import sys
from types import BuiltinMethodType, CellType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.libraries import is_library_class, is_user_function
from tailrace._src.autograph.rewrite import functions
from tailrace._src.autograph.runtime import builtins, containers, identity, library_calls, subscripts
from tailrace._src.autograph.state.journal import cell_value, kind_of
from tailrace._src.autograph.state.tracing import active, is_mutable_class, new, note_parts
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.core.argument_use import Use, use_of
from tailrace._src.core.context import context
from tailrace._src.core.source import LIBRARY
from tailrace._src.core.tree import READ_ONLY_MAPPINGS
from tailrace._src.values.module import Module

_DISPATCHER = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]


def converted(function: Any) -> Any:
    """Return what converted code calls in place of `function`."""
    if context.builder is None or not active.tracing.enabled:
        return _unconverted(function)
    kind = type(function)
    if kind is FunctionType:
        return _function(function)
    if kind is MethodType:
        if type(owner := function.__self__) is runtime_lists.RunList and hasattr(list, function.__name__):
            return functools.partial(containers.call_method, getattr(owner.backing, function.__name__))
        if function.__func__ is collections.Counter.update:
            # It is written in Python, but like a dict's it tells its caller nothing of the contents.
            return functools.partial(containers.call_method, function)
        if is_user_function(function.__func__) and (inner := _converted_function(function.__func__)):
            return MethodType(_generating(inner), owner)
        if is_user_function(getattr(function.__func__, "__wrapped__", None)):
            return MethodType(converted(function.__func__), owner)
    elif kind is choices.Choice:
        return lambda *args, **kwargs: choices.each(function, lambda f: converted(f)(*args, **kwargs))
    elif kind is functools.partial:
        following.calling_partial(function)
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    elif overload := builtins.overloads().get(id(function)):
        return lambda *args, **kwargs: overload(*map(runtime_lists.seen, args), **kwargs)
    elif function is globals:
        return lambda: library_calls.result_in([sys._getframe(1).f_globals])
    elif kind in (BuiltinMethodType, MethodWrapperType):
        if kind_of(function.__self__):
            return functools.partial(containers.call_method, function)
        if type(function.__self__) in READ_ONLY_MAPPINGS and function.__name__ == "get":
            return functools.partial(subscripts.lookup, function.__self__)
        if isinstance(function.__self__, tuple) and function.__name__ in ("count", "index"):
            function = getattr(identity.revealed(function.__self__), function.__name__)
        if isinstance(function.__self__, str):
            return functools.partial(library_calls.call_text, function)
    elif isinstance(function, type):
        return upcalls.user_method(function, "__call__") or _constructor(function)
    elif method := upcalls.user_method(function, "__call__"):
        following.method(kind, "__call__", next(base for base in kind.__mro__ if "__call__" in vars(base)))
        return method
    else:
        return functools.partial(library_calls.call_with_options, library_calls.call_library, function)
    return functools.partial(library_calls.call_library, function)


def _unconverted(function: Any) -> Any:
    """Return what converted code calls under `init_scope`, or where its callees are left as they are."""
    reads_frame = (super, locals, vars, globals)
    if active.tracing.watch is None or function in reads_frame or isinstance(function, type):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        library_calls.note_users_code(function, args, kwargs)
        name = getattr(function, "__name__", "")
        if function not in library_calls.SHOWING and name not in containers.BLIND:
            following.whole(getattr(function, "__self__", None), args, kwargs)
        return function(*args, **kwargs)

    return call


def _converted_function(function: FunctionType) -> FunctionType | None:
    inner = functions.convert(function)
    if inner is not None and inner is not function:
        following.calling(function)
    return inner


def _function(function: FunctionType) -> Any:
    code = function.__code__
    if hasattr(function, "__wrapped__") and not is_user_function(function):
        if code is _DISPATCHER:
            return lambda *args, **kwargs: converted(function.dispatch(type(args[0])))(*args, **kwargs)  # type: ignore[attr-defined]
        function = _rewrapped(function)
    is_own = code.co_filename.startswith(LIBRARY) and not is_user_function(function)
    if is_own and not hasattr(function, "_wraps_converted"):
        if use_of(function) is Use.STRUCTURE:
            return functools.partial(library_calls.call_nest, function)
        return functools.partial(library_calls.call_with_options, library_calls.call_operation, function)
    if is_user_function(function) and (inner := _converted_function(function)):
        return _generating(inner)
    return functools.partial(library_calls.call_library, function)


def _rewrapped(wrapper: FunctionType) -> FunctionType:
    """Return a library's decorator, such as `contextmanager`, around the user's function converted."""
    inner, cells = vars(wrapper)["__wrapped__"], wrapper.__closure__ or ()
    if not is_user_function(inner) or hasattr(wrapper, "_is_unconverted"):
        return wrapper
    closure = tuple(CellType(converted(inner)) if cell_value(cell) is inner else cell for cell in cells)
    made = functions.remade(wrapper, wrapper.__code__, closure)
    vars(made)["_wraps_converted"] = True
    return made


def _generating(function: FunctionType) -> Any:
    if not function.__code__.co_flags & inspect.CO_GENERATOR:
        return function
    return lambda *args, **kwargs: new(function(*args, **kwargs))


def _constructor(kind: Any) -> Any:
    if kind is type:
        return _call_type
    # `super()` looks at its caller's frame, and an exception needs nothing from us.
    if kind is super or issubclass(kind, BaseException):
        return kind
    if is_library_class(kind) and not is_mutable_class(kind) and not issubclass(kind, Module):
        return functools.partial(library_calls.call_library, kind)

    def construct(*args: Any, **kwargs: Any) -> Any:
        is_plain = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
        if is_user_function(kind.__new__):
            # It may give an object that it has made before.
            return library_calls.call_library(kind, *args, **kwargs)
        if not is_plain or not isinstance(kind.__init__, FunctionType):
            return new(library_calls.call_library(kind, *args, **kwargs))
        instance = new(object.__new__(kind))
        # The `__init__` of a dataclass has no source, so it would call this method unconverted.
        later = hasattr(instance, "__dict__") and upcalls.user_method(instance, "__post_init__")
        if later:
            vars(instance)["__post_init__"] = later
        converted(instance.__init__)(*args, **kwargs)
        if later:
            del vars(instance)["__post_init__"]
        note_parts(instance)
        return instance

    return construct


def _call_type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 3:
        return builtins.type_(*args, **kwargs)
    # A class belongs to the module that makes it, which is not this one.
    return type(*args[:2], {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]}, **kwargs)
