"""Calls of code that is not converted, with a note of what it may read, write or draw."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.captures.draws import Draws, Policy
from tailrace._src.autograph.captures.generator_states import generator_of
from tailrace._src.autograph.captures.scanning import callables_in
from tailrace._src.autograph.libraries import is_library_class, is_own_class, is_user_function
from tailrace._src.autograph.rewrite.pipeline import is_converted
from tailrace._src.autograph.runtime import (
    builtins,
    folds,
    generators,
    identity,
    iteration,
    operators,
    subscripts,
)
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import ATTRIBUTE, check_iterator, kind_of, may_write
from tailrace._src.autograph.state.tracing import active, is_mutable_class, new, note_made, real_text, refusal
from tailrace._src.autograph.values import choices, layouts, runtime_lists
from tailrace._src.autograph.values.numbers import INT, Number
from tailrace._src.autograph.values.staged_arrays import on_numbers, takes_numbers
from tailrace._src.core.argument_use import Use, use_of
from tailrace._src.core.context import at_user_line
from tailrace._src.core.dispatch import when_run
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert

# These use their arguments only to show them.
SHOWING = (print, id, repr, format)


def _is_users(function: Any) -> bool:
    """Whether calling something runs code of the user's that reports nothing of what it reads."""
    found: Any = (*callables_in(function), getattr(type(function), "__call__", None))  # noqa: B004
    return any(is_user_function(x) and not is_converted(x.__code__) for x in found)


def note_users_code(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Scan the code of the user's that a call may run without converting it."""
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
        if not is_own_class(type(function)):
            following.held_by_library(function, [*args, *kwargs.values()])


def call_text(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a string. One that was made from an unknown value gives only more such text."""
    result = call_library(method, *args, **kwargs)
    if not isinstance(result, str):
        real_text(method.__self__)
    return result


def result_in(box: list[Any]) -> Any:
    """Return what converted code gets for a result. Its box is all that refers to it, if it is new."""
    if not isinstance(box[0], Tensor) and active.tracing.recording:
        note_made(box)
        following.returned(box[0])
    return runtime_lists.seen(box[0])


def _is_tensor_choice(value: Any) -> bool:
    given = [option for option in value._options if option is not None]
    return len(given) == 1 and isinstance(given[0], Tensor)


def call_with_options(call: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call once for each option of an argument that has several."""
    for key, value in (*enumerate(args), *kwargs.items()):
        if type(value) is choices.Choice:

            def again(option: Any, key: Any = key) -> Any:
                if isinstance(key, str):
                    return call_with_options(call, function, *args, **{**kwargs, key: option})
                return call_with_options(call, function, *args[:key], option, *args[key + 1 :], **kwargs)

            value = choices.narrowed(value)
            needs_tensor = call is call_operation and use_of(function) is not Use.SHOWN
            if needs_tensor and type(value) is choices.Choice and _is_tensor_choice(value):
                value = choices.without_none(value)
            return choices.each(value, again)
    return call(function, *args, **kwargs)


def call_nest(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of `tf.nest`, which would take a run-time list for a leaf."""
    name, structures = function.__name__, args
    if name == "map_structure" and args:
        args, structures = (upcalls.converted(args[0]), *args[1:]), args[1:]
    if name != "is_nested" and any(map(runtime_lists.is_within, structures)):
        if name == "map_structure" and all(type(x) is runtime_lists.RunList for x in structures):
            inner = functools.partial(call_nest, function, args[0], **kwargs)
            return folds.list_(iteration.map_(inner, *structures))
        if name == "flatten" and type(args[0]) is runtime_lists.RunList:
            flatten = functools.partial(call_nest, function)
            return folds.fold(args[0], lambda flat, x: operators.update("add", flat, flatten(x)), new([]))
        raise refusal(
            "`tf.nest` cannot look into a list whose length depends on a tensor condition or loop. Use a"
            " comprehension, or stack the list first."
        )
    with following.passing(args, kwargs, has_stand_ins=True) as (args, kwargs):
        box = [function(*map(layouts.unwrapped, args), **kwargs)]
    return result_in(box)


def call_operation(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of this library's functions."""
    if use_of(function) is Use.TEXT:
        args = tuple(map(real_text, args))
    if args and type(args[0]) is runtime_lists.RunList and function.__name__ == "add_n":
        return folds.add_n(args[0])
    if function.__name__ == "cast" and args and type(args[0]) is Number and args[0].width is INT:
        # Python's integer would become int64 if it had to, so it must not pass through int32.
        dtype = as_dtype(args[1] if args[1:] else kwargs.get("dtype"))
        args = (convert(args[0], None, dtype if dtype.size > 4 or dtype.is_floating else None), *args[1:])
    elif function.__name__ == "concat":
        given = dict(zip(("values", "axis"), args)) | kwargs
        values = runtime_lists.seen(given.get("values"))
        if type(values) is runtime_lists.RunList and "axis" in given:
            return values._concatenated(given["axis"])
    with following.passing(args, kwargs, has_stand_ins=True) as (args, kwargs):
        box = [function(*map(runtime_lists.seen, args), **kwargs)]
    return result_in(box)


def call_library(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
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
            is_iterator = kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")
            if is_iterator or kind is generators.Generated:
                check_iterator(value)
            elif isinstance(value, (list, dict, set, collections.deque)):
                may_write(kind_of(value), value)
            elif _writes_attributes(function) and is_mutable_class(kind):
                may_write(ATTRIBUTE, value)
    if active.tracing.partial and function is not print:
        for value in args:
            choices.whole(value)
    try:
        return key_order.passed_on(
            result_in([_called(function, tuple(map(runtime_lists.seen, args)), kwargs)]), *args
        )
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
        raise OperatorNotAllowedInGraphError(at_user_line(message)) from error


def _called(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call of code that is not converted, and note what it may read or draw."""
    tracing = active.tracing
    if any(function is x for x in SHOWING):
        for value in args:
            following.used(value)
        return function(*args, **kwargs)
    draws = tracing.draws = tracing.draws or Draws(Policy.ALL)
    if (
        Number in map(type, args)
        and not kwargs
        and draws.has_numbers()
        and takes_numbers(function, len(args))
    ):
        following.whole(args)
        return on_numbers(function, *args)
    if function is np.asarray and len(args) == 1 and not kwargs and type(args[0]) is np.ndarray:
        return args[0]
    owner: Any = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "choice" and args and _is_python_draw(function, draws):
        # Drawing the position takes the same numbers from the generator, and the item may be anything.
        return subscripts.getitem(args[0], _called(owner.randrange, (builtins.len_(args[0]),), {}))
    note_users_code(function, args, kwargs)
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
