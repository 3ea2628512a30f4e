"""Makes the converted form of a Python function. Each code object is converted once."""

from __future__ import annotations

import functools
import inspect
import weakref
from types import CellType, CodeType, FunctionType

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.rewrite import pipeline
from tailrace._src.autograph.rewrite import syntax as s
from tailrace._src.autograph.rewrite.sources import NoSource, definition_of

_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# With more frames than this below it, a RecursionError is the fault of the caller and not of the code.
_DEEP_STACK = 500
# By the id of a code object: its converted form, or the reason why it has none.
_known: dict[int, tuple[weakref.ref[CodeType], CodeType | str]] = {}


def _convert_code(function: FunctionType) -> CodeType | str:
    code = function.__code__
    if code.co_flags & _ASYNCHRONOUS:
        return "it is asynchronous. Use an ordinary function"
    try:
        return pipeline.compiled(definition_of(function), code, function.__globals__)
    except NoSource as reason:
        return str(reason)
    except RecursionError:
        if len(inspect.stack(0)) > _DEEP_STACK:
            raise
        return "its code is nested too deeply. Split it into several functions"


def convert(function: FunctionType) -> FunctionType | None:
    """Return a function that shares the variables of this one, or None if it cannot be converted."""
    code, key = function.__code__, id(function.__code__)
    if pipeline.is_converted(code):
        return function
    if key not in _known:
        _known[key] = weakref.ref(code, functools.partial(_known.pop, key)), _convert_code(function)
    new = _known[key][1]
    if isinstance(new, str):
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or ())) | {s.RUNTIME: CellType(upcalls.namespace)}
    return remade(function, new, tuple(cells[name] for name in new.co_freevars))


def remade(function: FunctionType, code: CodeType, closure: tuple[CellType, ...]) -> FunctionType:
    """Return a function with the globals and the defaults of another."""
    made = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def reason_for(code: CodeType) -> str | None:
    """Return why a function could not be converted, if that was tried."""
    found = _known.get(id(code))
    return found[1] if found and isinstance(found[1], str) else None
