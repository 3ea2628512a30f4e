"""Calls from converted code: the user's functions are converted in turn, and libraries' are watched."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, CellType, FunctionType, GeneratorType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.draws import Draws, Policy
from tailrace._src.autograph.captures.generator_states import generator_of
from tailrace._src.autograph.captures.scanning import callables_in
from tailrace._src.autograph.libraries import is_library_class, is_own_class, is_user_function
from tailrace._src.autograph.rewrite import functions
from tailrace._src.autograph.rewrite.pipeline import is_converted
from tailrace._src.autograph.runtime import builtins, generators, identity, iteration, operators
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import ATTRIBUTE, cell_value, kind_of, may_write, will_write
from tailrace._src.autograph.state.tracing import (
    active,
    is_mutable_class,
    new,
    note_made,
    note_parts,
    real_text,
    refusal,
)
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.autograph.values.numbers import INT, Number
from tailrace._src.autograph.values.staged_arrays import staged_ufunc
from tailrace._src.core.argument_use import Use, use_of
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
# These methods of a container do not look at what it holds.
_BLIND = frozenset(
    "append appendleft extend extendleft insert clear update add discard fill __setitem__".split()
)
# These use their arguments only to show them.
_SHOWING = (print, id, repr, format)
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
    method = user_method(key_order.needed(items), "__iter__")
    iterator: Iterator[Any] = method() if method else iter(following.opened(choices.whole(real_text(items))))
    if iterator is items:
        iteration.check_iterator(iterator)
    return new(runtime_lists.watched(items, iterator))


def converted(function: Any) -> Any:
    """Return what converted code calls in place of `function`."""
    if context.builder is None or not active.tracing.enabled:
        return _unconverted(function)
    kind = type(function)
    if kind is FunctionType:
        return _function(function)
    if kind is MethodType:
        if type(function.__self__) is runtime_lists.RunList and hasattr(list, function.__name__):
            return functools.partial(_call_container, getattr(function.__self__.host, function.__name__))
        if is_user_function(function.__func__) and (inner := _converted_function(function.__func__)):
            return MethodType(_generating(inner), function.__self__)
        if is_user_function(getattr(function.__func__, "__wrapped__", None)):
            return MethodType(converted(function.__func__), function.__self__)
    elif kind is choices.Choice:
        return lambda *args, **kwargs: choices.each(function, lambda f: converted(f)(*args, **kwargs))
    elif kind is functools.partial:
        following.calling_partial(function)
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    elif overload := _overloads().get(id(function)):
        return lambda *args, **kwargs: overload(*map(runtime_lists.seen, args), **kwargs)
    elif function is globals:
        return lambda: _result([sys._getframe(1).f_globals])
    elif kind in (BuiltinMethodType, MethodWrapperType):
        if kind_of(function.__self__):
            return functools.partial(_call_container, function)
        if isinstance(function.__self__, tuple) and function.__name__ in ("count", "index"):
            function = getattr(identity.revealed(function.__self__), function.__name__)
        if isinstance(function.__self__, str):
            return functools.partial(_call_text, function)
    elif isinstance(function, type):
        return user_method(function, "__call__") or _constructor(function)
    elif method := user_method(function, "__call__"):
        following.method(kind, "__call__", next(base for base in kind.__mro__ if "__call__" in vars(base)))
        return method
    else:
        return functools.partial(_call_with_options, _call_library, function)
    return functools.partial(_call_library, function)


def _unconverted(function: Any) -> Any:
    """Return what converted code calls under `init_scope`, or where its callees are left as they are."""
    if (
        active.tracing.watch is None
        or function in (super, locals, vars, globals)
        or isinstance(function, type)
    ):
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        _note_users_code(function, args, kwargs)
        if function not in _SHOWING and getattr(function, "__name__", "") not in _BLIND:
            following.whole(getattr(function, "__self__", None), args, kwargs)
        return function(*args, **kwargs)

    return call


def _is_users(function: Any) -> bool:
    """Whether calling something runs code of the user's that reports nothing of what it reads."""
    found: Any = (*callables_in(function), getattr(type(function), "__call__", None))  # noqa: B004
    return any(is_user_function(x) and not is_converted(x.__code__) for x in found)


def _note_users_code(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if active.tracing.watch is None:
        return
    if _is_users(function):
        following.unconverted(function, args, kwargs)
    else:
        for value in (*args, *kwargs.values()):
            if callable(value) and _is_users(value):
                following.unconverted(value)
            if not (is_library_class(type(value)) or is_own_class(type(function))):
                following.given_to_library(function, value)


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
            return functools.partial(_call_nest, function)
        return functools.partial(_call_with_options, _call_operation, function)
    if is_user_function(function) and (inner := _converted_function(function)):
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
        following.returned(box[0])
    return runtime_lists.seen(box[0])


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
            needs_tensor = call is _call_operation and use_of(function) is not Use.SHOWN
            if needs_tensor and type(value) is choices.Choice and _is_tensor_choice(value):
                value = choices.without_none(value)
            return choices.each(value, again)
    return call(function, *args, **kwargs)


def _call_nest(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of `tf.nest`, which would take a run-time list for a leaf."""
    name, structures = function.__name__, args
    if name == "map_structure" and args:
        args, structures = (converted(args[0]), *args[1:]), args[1:]
    if name != "is_nested" and any(map(runtime_lists.is_within, structures)):
        if name == "map_structure" and all(type(x) is runtime_lists.RunList for x in structures):
            inner = functools.partial(_call_nest, function, args[0], **kwargs)
            return builtins.list_(iteration.map_(inner, *structures))
        if name == "flatten" and type(args[0]) is runtime_lists.RunList:
            return builtins.fold(
                args[0], lambda flat, x: operators.update("add", flat, _call_nest(function, x)), new([])
            )
        raise refusal(
            "`tf.nest` cannot look into a list whose length depends on a tensor condition or loop. Use a"
            " comprehension, or stack the list first."
        )
    with following.passing(args, kwargs, has_stand_ins=True) as (args, kwargs):
        box = [function(*(x.host if type(x) is runtime_lists.RunList else x for x in args), **kwargs)]
    return _result(box)


def _call_operation(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of this library's functions."""
    if use_of(function) is Use.TEXT:
        args = tuple(map(real_text, args))
    if args and type(args[0]) is runtime_lists.RunList and function.__name__ == "add_n":
        return builtins.add_n(args[0])
    elif function.__name__ == "cast" and args and type(args[0]) is Number and args[0].width is INT:
        # Python's integer would become int64 if it had to, so it must not pass through int32.
        dtype = as_dtype(args[1] if args[1:] else kwargs.get("dtype"))
        args = (convert(args[0], None, dtype if dtype.size > 4 or dtype.is_floating else None), *args[1:])
    elif function.__name__ == "concat":
        given = dict(zip(("values", "axis"), args)) | kwargs
        if (
            type(values := runtime_lists.seen(given.get("values"))) is runtime_lists.RunList
            and "axis" in given
        ):
            return values._concatenated(given["axis"])
    with following.passing(args, kwargs, has_stand_ins=True) as (args, kwargs):
        box = [function(*map(runtime_lists.seen, args), **kwargs)]
    return _result(box)


def _call_library(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call what is not converted. It may write to its arguments, or advance them."""
    if args and (function is iter or isinstance(getattr(function, "__self__", None), str)):
        key_order.needed(args[0])
    if function is np.isscalar and args and type(args[0]) is choices.Choice:
        return choices.each(args[0], np.isscalar)
    owner = getattr(function, "__self__", None)
    args, kwargs = identity.arguments_for(function, args, kwargs)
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
        return _result([_called(function, tuple(map(runtime_lists.seen, args)), kwargs)])
    except TypeError as error:
        # NumPy and others replace the error that says why by one of their own.
        given = [x for x in _shallow(args) if type(x) in (Number, choices.Choice, runtime_lists.RunList)]
        if not given or isinstance(error, OperatorNotAllowedInGraphError) or when_run(error):
            raise
        message = (
            f"`{getattr(function, '__name__', function)}` cannot take {given[0]!r}, which depends on a tensor"
            " condition or loop. Use TensorFlow's operations on it, or move this call out of the branch or"
            " loop."
        )
        raise OperatorNotAllowedInGraphError(located(message, current_line())) from error


def _called(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call of code that is not converted, and note what it may read or draw."""
    tracing = active.tracing
    if any(function is x for x in _SHOWING):
        for value in args:
            following.used(value)
        return function(*args, **kwargs)
    draws = tracing.draws = tracing.draws or Draws(Policy.ALL)
    if type(function) is np.ufunc and Number in map(type, args) and not kwargs and draws.has_numbers():
        following.whole(args)
        return staged_ufunc(function, *args)
    owner: Any = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "choice" and args and _is_python_draw(function, draws):
        # Drawing the position takes the same numbers from the generator, and the item may be anything.
        return operators.getitem(args[0], _called(owner.randrange, (builtins.len_(args[0]),), {}))
    _note_users_code(function, args, kwargs)
    following.whole(owner)
    # A `tf.function` takes its arguments apart, and keeps nothing of them.
    with following.passing(args, kwargs, has_stand_ins=is_own_class(type(function))) as (args, kwargs):
        return draws.call(function, args, kwargs)


def _is_python_draw(function: Any, draws: Draws) -> bool:
    generator = generator_of(function)
    return hasattr(generator, "randrange") and not draws.is_real(generator)


def _shallow(args: tuple[Any, ...]) -> list[Any]:
    return [x for value in args for x in (value if type(value) in (list, tuple) else [value])]


def _writes_attributes(function: Any) -> bool:
    """Whether this is the user's own code, left unconverted, or a way round `setattr`."""
    inner = getattr(function, "__func__", function)
    return is_user_function(inner) or getattr(function, "__name__", "") == "__setattr__"


def _call_container(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a list, dict, set or array."""
    with runtime_lists.changing(method.__self__ if method.__name__ in _WRITERS else None):
        return _call_method(method, *args, **kwargs)


def _call_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = method.__name__
    owner = (runtime_lists.writable if name in _WRITERS else runtime_lists.seen)(method.__self__)
    if type(owner) is choices.Choice:
        return choices.each(owner, lambda option: converted(getattr(option, name))(*args, **kwargs))
    if name in _BLIND or name in ("get", "setdefault"):
        following.used(owner)
    elif name in ("items", "values", "copy") and type(owner) in (list, dict):
        method = getattr(following.opened(owner), name)
    elif name == "keys":
        following.keys(owner)
    else:
        following.whole(owner)
    if name not in ("append", "appendleft", "get", "setdefault"):
        following.whole(args, kwargs)
    if type(owner) is list:
        if name in ("count", "index", "remove"):
            owner, args = identity.revealed(owner), identity.revealed(args)
        if name in ("pop", "insert") and args and operators.is_staged(args[0]):
            owner = runtime_lists.staged(owner)
        elif name == "extend":
            return builtins.extend(owner, *args)
        elif name in ("count", "index") and any(map(operators.is_staged, (*owner, *args))):
            return getattr(builtins, name)(owner, *args)
        elif name == "sort":
            will_write(kind_of(owner), owner)
            owner[:] = converted(sorted)(owner, **kwargs)
            return None
    if type(owner) is runtime_lists.RunList:
        return getattr(owner, name)(*args, **kwargs)
    if isinstance(owner, dict):
        if name == "get":
            return operators.lookup(owner, *args)
        if name == "setdefault":
            return operators.set_default(owner, *args)
        if name == "__setitem__" and type(owner) is dict:
            return operators.setitem(owner, *args)
        if name == "popitem":
            key_order.needed(owner)
        elif name in ("keys", "values", "items", "copy") and key_order.is_lost(owner):
            return key_order.lose(_result([getattr(choices.whole(owner), name)()]))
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
