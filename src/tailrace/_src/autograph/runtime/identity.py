"""Answers truly which variable an argument is.

Traced code gets a stand-in for a variable argument, so that one trace can serve many (`variable_arguments`).
Converted code tells us when it asks which one it has. Other code cannot, so it gets the variable itself.
Either way the trace is then kept for these variables only.
"""

from __future__ import annotations

import builtins
import dis
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.libraries import is_library_module, is_own_class
from tailrace._src.autograph.rewrite.syntax import codes_in
from tailrace._src.autograph.state import originals
from tailrace._src.autograph.state.journal import cell_value
from tailrace._src.core import tree
from tailrace._src.core.dtypes import DType
from tailrace._src.core.source import LIBRARY
from tailrace._src.core.tensor import Tensor
from tailrace._src.values import variable_arguments
from tailrace._src.values.type_spec import TypeSpec
from tailrace._src.values.variable import StandIn, Variable, itself

# Built-in functions and methods that look at the identity or the class of a value.
_ASKING = frozenset({"id", "type", "eval", "exec", "vars", "index", "count", "remove", "__class__"})
_INERT = (Tensor, Variable, TypeSpec, DType, int, float, complex, str, bytes, type(None))


def is_same(a: Variable, b: Variable) -> bool:
    """Return `a is b`. Which arguments are one variable is part of a trace's key, so that pins nothing."""
    if type(a) is StandIn and type(b) is StandIn and a._binding is b._binding:
        return a._real is b._real
    return itself(a) is itself(b)


def id_(value: Any) -> int:
    """Return `id(value)`."""
    following.used(value)
    return originals.address(itself(value))


def revealed(value: Any, path: tuple[int, ...] = ()) -> Any:
    """Return a value with variables for the stand-ins in it. A list or dict is changed in place."""
    if not variable_arguments.OPEN or id(value) in path or isinstance(value, tree.Composite):
        return value
    if (found := tree.split(value)) is None:
        return itself(value)
    parts = [revealed(part, (*path, id(value))) for part in found.parts]
    if all(new is old for new, old in zip(parts, found.parts)):
        return value
    if type(value) is list:
        value[:] = parts
    elif type(value) is dict:
        value.update(zip(list(value), parts))
    else:
        return found.join(parts)
    return value


def is_ours(function: Any) -> bool:
    """Whether a callable is one of this library's, which all know about stand-ins."""
    function = getattr(function, "__func__", function)
    if type(function) is FunctionType:
        return function.__code__.co_filename.startswith(LIBRARY)
    return is_own_class(function if isinstance(function, type) else type(function))


def _is_inert(value: Any, path: tuple[int, ...] = ()) -> bool:
    """Whether no code but this library's and Python's can be reached through a value."""
    if type(value) in (list, tuple, dict) and id(value) not in path:
        parts = value.values() if type(value) is dict else value
        return all(_is_inert(part, (*path, id(value))) for part in parts)
    if isinstance(value, ModuleType):
        return is_library_module(value) and value.__name__.partition(".")[0] in ("tailrace", "tensorflow")
    return isinstance(value, _INERT)


def may_ask(function: Any, arguments: Sequence[Any]) -> bool:
    """Whether a function that is not converted may tell a variable from its stand-in. In doubt, it may."""
    if is_ours(function):
        return False
    if type(function) is not FunctionType:
        return True
    reached = [*arguments, *map(cell_value, function.__closure__ or ())]
    last_constant: Any = tree.UNBOUND
    for instruction in (x for code in codes_in(function.__code__) for x in dis.get_instructions(code)):
        name, argument = instruction.opname, instruction.argval
        if name in ("CONTAINS_OP", "IMPORT_NAME") or (name == "IS_OP" and last_constant is not None):
            return True
        if instruction.opcode in dis.hasname and argument in _ASKING:
            return True
        if name == "LOAD_GLOBAL" and (argument in function.__globals__ or not hasattr(builtins, argument)):
            reached.append(function.__globals__.get(argument, tree.UNBOUND))
        last_constant = argument if name in ("LOAD_CONST", "LOAD_COMMON_CONSTANT") else tree.UNBOUND
    return not all(map(_is_inert, reached))


def arguments_for(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Return the arguments for a call of something that is not converted."""
    if not variable_arguments.OPEN or function is print:
        return args, kwargs
    # The constructors of containers and dataclasses only keep what they are given.
    is_keeper = isinstance(function, type) and tree.rule_of(function) is not None
    if getattr(function, "__name__", "") == "__init__":
        is_keeper = tree.family_of(getattr(function, "__self__", None)) is not None
    if is_keeper or not may_ask(function, [*args, *kwargs.values()]):
        return args, kwargs
    return revealed(args), revealed(kwargs)
