"""Calls from converted code: the user's functions are converted in turn, and libraries' are watched."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, CellType, FunctionType, GeneratorType, MethodType, MethodWrapperType
from typing import Any

from tailrace._src.autograph import builtins, choices, functions, generators, iteration, operators, runlists
from tailrace._src.autograph.journal import ATTRIBUTE, cell_value, kind_of, may_write, will_write
from tailrace._src.autograph.libraries import is_library_class, is_user_function
from tailrace._src.autograph.numbers import INT, Number
from tailrace._src.autograph.state import (
    active,
    is_mutable_class,
    new,
    note_made,
    note_parts,
    real_text,
    refusal,
)
from tailrace._src.core.context import context, current_line
from tailrace._src.core.dispatch import when_run
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import LIBRARY, located
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.values.module import Module

_WRITERS = frozenset(
    "append appendleft extend extendleft insert pop popleft popitem remove clear reverse rotate sort update"
    " setdefault add discard fill __setitem__ __delitem__".split()
)
_DISPATCHER = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]
_overloads = functools.cache(lambda: builtins.overloads())


def is_module(value: Any) -> bool:
    """Whether a value is a `tf.Module`."""
    return isinstance(value, Module)


def user_method(value: Any, name: str) -> Callable[..., Any] | None:
    """Return a special method of a value, converted, if the user wrote it."""
    function = getattr(type(value), name, None)
    return converted(MethodType(function, value)) if is_user_function(function) else None  # type: ignore[arg-type]


def iterator_of(items: Any) -> Iterator[Any]:
    """Return `iter(items)`, for Python to advance now."""
    method = user_method(items, "__iter__")
    iterator: Iterator[Any] = method() if method else iter(choices.whole(real_text(items)))
    if iterator is items:
        iteration.check_iterator(iterator)
    return new(runlists.watched(items, iterator))


def converted(function: Any) -> Any:
    """Return what converted code calls in place of `function`."""
    if context.builder is None or not active.tracing.enabled:
        return function
    kind = type(function)
    if kind is FunctionType:
        return _function(function)
    if kind is MethodType:
        if type(function.__self__) is runlists.RunList and hasattr(list, function.__name__):
            return functools.partial(_call_container, getattr(function.__self__.host, function.__name__))
        if is_user_function(function.__func__) and (inner := functions.convert(function.__func__)):
            return MethodType(_generating(inner), function.__self__)
        if is_user_function(getattr(function.__func__, "__wrapped__", None)):
            return MethodType(converted(function.__func__), function.__self__)
    elif kind is choices.Choice:
        return lambda *args, **kwargs: choices.each(function, lambda f: converted(f)(*args, **kwargs))
    elif kind is functools.partial:
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    elif overload := _overloads().get(id(function)):
        return lambda *args, **kwargs: overload(*map(runlists.seen, args), **kwargs)
    elif kind in (BuiltinMethodType, MethodWrapperType):
        if kind_of(function.__self__):
            return functools.partial(_call_container, function)
        if isinstance(function.__self__, str):
            return functools.partial(_call_text, function)
    elif isinstance(function, type):
        return user_method(function, "__call__") or _constructor(function)
    elif method := user_method(function, "__call__"):
        return method
    else:
        return functools.partial(_call_with_options, _call_library, function)
    return functools.partial(_call_library, function)


def _function(function: FunctionType) -> Any:
    code = function.__code__
    if hasattr(function, "__wrapped__") and not is_user_function(function):
        if code is _DISPATCHER:
            return lambda *args, **kwargs: converted(function.dispatch(type(args[0])))(*args, **kwargs)  # type: ignore[attr-defined]
        function = _rewrapped(function)
    is_own = code.co_filename.startswith(LIBRARY) and not is_user_function(function)
    if is_own and not hasattr(function, "_wraps_converted"):
        if function.__module__.endswith(".nest"):
            return functools.partial(_call_nest, function)
        return functools.partial(_call_with_options, _call_operation, function)
    if is_user_function(function) and (inner := functions.convert(function)):
        return _generating(inner)
    return functools.partial(_call_library, function)


def _rewrapped(wrapper: FunctionType) -> FunctionType:
    """Return a library's decorator, such as `contextmanager`, around the user's function converted."""
    inner, cells = vars(wrapper)["__wrapped__"], wrapper.__closure__ or ()
    if not is_user_function(inner) or hasattr(wrapper, "_is_unconverted"):
        return wrapper
    closure = tuple(CellType(converted(inner)) if cell_value(cell) is inner else cell for cell in cells)
    made = FunctionType(
        wrapper.__code__, wrapper.__globals__, wrapper.__name__, wrapper.__defaults__, closure
    )
    made.__kwdefaults__, vars(made)["_wraps_converted"] = wrapper.__kwdefaults__, True
    return made


def _generating(function: FunctionType) -> Any:
    if not function.__code__.co_flags & functions.GENERATOR:
        return function
    return lambda *args, **kwargs: new(function(*args, **kwargs))


def _constructor(kind: Any) -> Any:
    if kind is type:
        return _call_type
    # `super()` looks at its caller's frame, and an exception needs nothing from us.
    if kind is super or issubclass(kind, BaseException):
        return kind
    if is_library_class(kind) and not is_mutable_class(kind) and not issubclass(kind, Module):
        return functools.partial(_call_library, kind)

    def construct(*args: Any, **kwargs: Any) -> Any:
        is_plain = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
        if not is_plain or not isinstance(kind.__init__, FunctionType):
            return new(_call_library(kind, *args, **kwargs))
        instance = new(object.__new__(kind))
        # The `__init__` of a dataclass has no source, so it would call this method unconverted.
        later = hasattr(instance, "__dict__") and user_method(instance, "__post_init__")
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


def _call_text(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a string. One that was made from an unknown value gives only more such text."""
    result = _call_library(method, *args, **kwargs)
    if not isinstance(result, str):
        real_text(method.__self__)
    return result


def _result(box: list[Any]) -> Any:
    if not isinstance(box[0], Tensor) and active.tracing.recording:
        note_made(box)
    return runlists.seen(box[0])


def _is_tensor_choice(value: Any) -> bool:
    return sum(option is not None for option in value._options) == 1 and any(
        isinstance(option, Tensor) for option in value._options
    )


def _call_with_options(call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call once for each option of an argument that has several."""
    for key, value in (*enumerate(args), *kwargs.items()):
        if type(value) is choices.Choice:

            def again(option: Any, key: Any = key) -> Any:
                if isinstance(key, str):
                    return _call_with_options(call, function, *args, **{**kwargs, key: option})
                return _call_with_options(call, function, *args[:key], option, *args[key + 1 :], **kwargs)

            value = choices.narrowed(value)
            needs_tensor = call is _call_operation and not function.__module__.endswith(".printing")
            if needs_tensor and type(value) is choices.Choice and _is_tensor_choice(value):
                value = choices.without_none(value)
            return choices.each(value, again)
    return call(function, *args, **kwargs)


def _call_nest(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of `tf.nest`, which would take a run-time list for a leaf."""
    name, structures = function.__name__, args
    if name == "map_structure" and args:
        args, structures = (converted(args[0]), *args[1:]), args[1:]
    if name != "is_nested" and any(map(runlists.is_within, structures)):
        if name == "map_structure" and all(type(x) is runlists.RunList for x in structures):
            inner = functools.partial(_call_nest, function, args[0], **kwargs)
            return builtins.list_(iteration.map_(inner, *structures))
        if name == "flatten" and type(args[0]) is runlists.RunList:
            return builtins.fold(
                args[0], lambda flat, x: operators.update("add", flat, _call_nest(function, x)), new([])
            )
        raise refusal(
            "`tf.nest` cannot look into a list whose length depends on a tensor condition or loop. Use a"
            " comprehension, or stack the list first."
        )
    return _result([function(*(x.host if type(x) is runlists.RunList else x for x in args), **kwargs)])


def _call_operation(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of this library's functions."""
    if function.__module__.endswith((".creation", ".strings")):
        args = tuple(map(real_text, args))
    if args and type(args[0]) is runlists.RunList and function.__name__ == "add_n":
        return builtins.reduce(functools.partial(operators.operate, "add"), args[0])
    elif function.__name__ == "cast" and args and type(args[0]) is Number and args[0].width is INT:
        # Python's integer would become int64 if it had to, so it must not pass through int32.
        dtype = as_dtype(args[1] if args[1:] else kwargs.get("dtype"))
        args = (convert(args[0], None, dtype if dtype.size > 4 or dtype.is_floating else None), *args[1:])
    elif function.__name__ == "concat":
        given = dict(zip(("values", "axis"), args)) | kwargs
        if type(values := runlists.seen(given.get("values"))) is runlists.RunList and "axis" in given:
            return values._concatenated(given["axis"])
    return _result([function(*map(runlists.seen, args), **kwargs)])


def _call_library(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call what is not converted. It may write to its arguments, or advance them."""
    owner = getattr(function, "__self__", None)
    if active.tracing.blocks and function is not print:
        for value in (owner, *args, *kwargs.values()):
            kind = type(value)
            if kind in (GeneratorType, generators.Generated) or (
                kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")
            ):
                iteration.check_iterator(value)
            elif isinstance(value, (list, dict, set, collections.deque)):
                may_write(kind_of(value), value)
            elif _writes_attributes(function) and is_mutable_class(kind):
                may_write(ATTRIBUTE, value)
    for value in args if active.tracing.partial and function is not print else ():
        choices.whole(value)
    try:
        return _result([function(*map(runlists.seen, args), **kwargs)])
    except TypeError as error:
        # NumPy and others replace the error that says why by one of their own.
        given = [x for x in _shallow(args) if type(x) in (Number, choices.Choice, runlists.RunList)]
        if not given or isinstance(error, OperatorNotAllowedInGraphError) or when_run(error):
            raise
        message = (
            f"`{getattr(function, '__name__', function)}` cannot take {given[0]!r}, which depends on a tensor"
            " condition or loop. Use TensorFlow's operations on it, or move this call out of the branch or"
            " loop."
        )
        raise OperatorNotAllowedInGraphError(located(message, current_line())) from error


def _shallow(args: tuple[Any, ...]) -> list[Any]:
    return [x for value in args for x in (value if type(value) in (list, tuple) else [value])]


def _writes_attributes(function: Any) -> bool:
    """Whether this is the user's own code, left unconverted, or a way round `setattr`."""
    inner = getattr(function, "__func__", function)
    return is_user_function(inner) or getattr(function, "__name__", "") == "__setattr__"


def _call_container(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a list, dict, set or array."""
    with runlists.changing(method.__self__ if method.__name__ in _WRITERS else None):
        return _call_method(method, *args, **kwargs)


def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = method.__name__
    owner = (runlists.writable if name in _WRITERS else runlists.seen)(method.__self__)
    if type(owner) is choices.Choice:
        return choices.each(owner, lambda option: converted(getattr(option, name))(*args, **kwargs))
    if type(owner) is list:
        if name in ("pop", "insert") and args and operators.is_staged(args[0]):
            owner = runlists.staged(owner)
        elif name == "extend":
            return builtins.extend(owner, *args)
        elif name in ("count", "index") and any(map(operators.is_staged, (*owner, *args))):
            return getattr(builtins, name)(owner, *args)
        elif name == "sort":
            will_write(kind_of(owner), owner)
            owner[:] = converted(sorted)(owner, **kwargs)
            return None
    if type(owner) is runlists.RunList:
        return getattr(owner, name)(*args, **kwargs)
    if isinstance(owner, dict):
        if name == "get":
            return operators.lookup(owner, *args)
        if name == "setdefault":
            return operators.set_default(owner, *args)
        if name == "__setitem__" and type(owner) is dict:
            return operators.setitem(owner, *args)
        if name != "update":
            choices.whole(owner)
    if name in _WRITERS:
        will_write(kind_of(owner), owner)
    return _result([method(*args, **kwargs)])


def caller_code() -> Any:
    """Return the code of the innermost frame outside this library."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(LIBRARY):
        frame = frame.f_back
    return frame and frame.f_code
