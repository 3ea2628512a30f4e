"""Runs the passes over one function, and compiles the result."""

from __future__ import annotations
import __future__

import ast
import builtins
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, ModuleType
from typing import Any

from tailrace._src.autograph.libraries import is_library_module
from tailrace._src.autograph.rewrite import liveness
from tailrace._src.autograph.rewrite import syntax as s
from tailrace._src.autograph.rewrite.accesses import Accesses
from tailrace._src.autograph.rewrite.asserts import Asserts
from tailrace._src.autograph.rewrite.comprehensions import Comprehensions, expand_unpacking
from tailrace._src.autograph.rewrite.copying import lifted
from tailrace._src.autograph.rewrite.directives import Directives
from tailrace._src.autograph.rewrite.expressions import Expressions
from tailrace._src.autograph.rewrite.frames import Frames
from tailrace._src.autograph.rewrite.jumps import Jumps
from tailrace._src.autograph.rewrite.matches import Matches
from tailrace._src.autograph.rewrite.sources import Definition
from tailrace._src.autograph.rewrite.statements import Statements

# The last constant of converted code.
_MARK = sys.intern("converted by AutoGraph")


def rewritten(
    definition: Definition, code: CodeType, namespace: Mapping[str, Any], accesses: bool = True
) -> tuple[ast.FunctionDef, s.Names]:
    """Return the converted tree of a function. Without `accesses` it is only for people to read."""
    function, used = lifted(*definition)
    names = s.Names(used | set(code.co_freevars))
    nodes = list(s.walk(function.body))
    kinds = set(map(type, nodes))

    def run(step: s.Pass, *triggers: type) -> None:
        if not triggers or not kinds.isdisjoint(triggers):
            step.visit(function)

    bound = {getattr(x, "arg", None) or s.bound_by(x) or "" for x in [*nodes, *s.parameters(function.args)]}
    shadowed = bound | set(code.co_freevars) | (used & namespace.keys())
    for node in nodes:
        if isinstance(node, s.COMPREHENSIONS):
            expand_unpacking(node, names)
    if any(map(s.reads_frame, nodes)):
        run(Frames(names, code, shadowed))
    run(Directives(names), *s.LOOPS)
    run(Asserts(names), ast.Assert, ast.Raise)
    run(Matches(names), ast.Match)
    run(Comprehensions(names, shadowed), *s.COMPREHENSIONS, ast.NamedExpr)
    run(Jumps(names))
    liveness.annotate(function, names)
    run(Expressions(names))
    if accesses:
        run(Accesses(names, code.co_freevars, {name for name in used if _is_library(name, namespace)}))
    run(Statements(names, accesses))
    return function, names


def _is_library(name: str, namespace: Mapping[str, Any]) -> bool:
    if name not in namespace:
        return hasattr(builtins, name)
    return isinstance(value := namespace[name], ModuleType) and is_library_module(value)


def wrapped(function: ast.FunctionDef, code: CodeType) -> ast.FunctionDef:
    """Put a converted function inside one that has its free variables."""
    return s.at(s.define("wrapper", [s.RUNTIME, *code.co_freevars], [function]), function)


def is_converted(code: CodeType) -> bool:
    """Whether this is converted code, as that of a function defined in a converted one is."""
    return bool(code.co_consts) and code.co_consts[-1] is _MARK


def compiled(definition: Definition, code: CodeType, namespace: Mapping[str, Any]) -> CodeType:
    """Return the converted code of a function. Its free variables are the old ones and the runtime."""
    function, names = rewritten(definition, code, namespace)
    # Under its own name, the function would be a variable of the wrapper instead of a global.
    function.name = names.helper("converted")
    wrapper = wrapped(function, code)
    flags = code.co_flags & __future__.annotations.compiler_flag
    result = compile(ast.Module([wrapper], []), code.co_filename, "exec", flags, dont_inherit=True)
    for _ in ("wrapper", "function"):
        result = next(inner for inner in result.co_consts if isinstance(inner, CodeType))
    return _renamed(result, code.co_name, code.co_qualname, names.helpers)


def _renamed(code: CodeType, name: str, qualname: str, helpers: set[str]) -> CodeType:
    """Name each block after the function that it came from, which is what a traceback should show."""
    if not code.co_flags & inspect.CO_OPTIMIZED:
        # The methods of a class are converted when they are called.
        return code
    if code.co_name not in helpers:
        name, qualname = code.co_name, f"{qualname}.<locals>.{code.co_name}"
    constants = [
        _renamed(x, name, qualname, helpers) if isinstance(x, CodeType) else x for x in code.co_consts
    ]
    return code.replace(co_name=name, co_qualname=qualname, co_consts=(*constants, _MARK))
