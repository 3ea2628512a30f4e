"""Building and searching syntax trees, for all the passes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.AST)

# What converted code calls the runtime.
RUNTIME = "ag__"

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While)
TRIES = (ast.Try, ast.TryStar)
LOAD, STORE = ast.Load(), ast.Store()

_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_LEAVES = (ast.expr_context, ast.operator, ast.cmpop, ast.boolop, ast.unaryop)
# These fields describe types. Python may evaluate them long after the trace, or never.
_TYPES = ("annotation", "returns", "type_params")
# With this many arguments, these functions look at the frame of their caller.
_FRAME_READERS = {"locals": 0, "vars": 0, "dir": 0, "eval": 1, "exec": 1}


class Names:
    """Makes names that the function does not use."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        # The functions that the passes add. They are never part of the state of a branch or loop.
        self.helpers: set[str] = set()

    def new(self, stem: str) -> str:
        """Return a name for a variable."""
        name, number = stem, 1
        while name in self.taken:
            number += 1
            name = f"{stem}_{number}"
        self.taken.add(name)
        return name

    def helper(self, stem: str) -> str:
        """Return a name for a function."""
        self.helpers.add(name := self.new(stem))
        return name


def children(node: ast.AST) -> list[Any]:
    """Return the direct parts of a node, less contexts and operators."""
    found = []
    for field in node._fields:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and not isinstance(value, _LEAVES):
            found.append(value)
    return found


def walk(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """Yield nodes and all that is in them."""
    stack = list(nodes)
    while stack:
        yield (node := stack.pop())
        stack += children(node)


def defaults(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.expr]:
    """Return the expressions that defining a function evaluates."""
    given = [*node.args.defaults, *node.args.kw_defaults, *getattr(node, "decorator_list", ())]
    return [value for value in given if value is not None]


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """Like `walk`, but without the bodies of functions and classes, and the targets of comprehensions."""
    stack = list(nodes)
    while stack:
        yield (node := stack.pop())
        if isinstance(node, FUNCTIONS):
            stack += defaults(node)
        elif isinstance(node, ast.ClassDef):
            stack += [*node.decorator_list, *node.bases, *node.keywords]
        elif isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        else:
            stack += children(node)


def bound_by(node: ast.AST) -> str | None:
    """Return the name that this very node binds or deletes."""
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.MatchMapping):
        return node.rest
    if isinstance(node, (ast.stmt, ast.ExceptHandler, ast.pattern)):
        name = getattr(node, "name", None)
        return name if isinstance(name, str) else None
    return None


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that code binds in its own scope."""
    return {name for node in walk_scope(nodes) if (name := bound_by(node))}


def statements(body: Iterable[ast.AST], inner: bool = False) -> Iterator[Any]:
    """Yield statements and those in their blocks, and with `inner` those of functions too. It is quick."""
    for statement in body:
        yield statement
        for block in blocks(statement):
            yield from statements(block, inner)
        if inner and isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            yield from statements(statement.body, inner)


def declared(body: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    """Return the names in a function's `global` or `nonlocal` statements."""
    return {name for node in statements(body) if isinstance(node, kind) for name in node.names}


def parameters(args: ast.arguments) -> list[ast.arg]:
    """Return all the parameters of a function."""
    return [x for x in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if x]


def body_of(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Sequence[ast.AST]:
    """Return the statements of a function, or the expression of a lambda."""
    return node.body if isinstance(node.body, list) else [node.body]


def local_names(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    """Return the variables that belong to a function."""
    names = {parameter.arg for parameter in parameters(node.args)}
    outer: set[str] = set()
    for part in walk_scope(body_of(node)):
        if isinstance(part, (ast.Global, ast.Nonlocal)):
            outer.update(part.names)
        elif name := bound_by(part):
            names.add(name)
    return names - outer


def reads_frame(node: ast.AST) -> bool:
    """Whether this is a call, such as `locals()`, that looks at the frame that it is in."""
    return (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Name)
        and node.func.id in _FRAME_READERS
        and len(node.args) == _FRAME_READERS[node.func.id]
    )


def needs_frame(nodes: Iterable[ast.AST]) -> bool:
    """Whether code would mean something else inside an inner function."""
    return any(
        isinstance(node, (ast.Yield, ast.YieldFrom, ast.Await))
        or reads_frame(node)
        or getattr(node, "is_async", False)
        for node in walk_scope(nodes)
    )


def blocks(statement: ast.AST) -> list[list[ast.stmt]]:
    """Return the lists of statements directly inside a statement, unless it makes a new scope."""
    if isinstance(statement, (ast.If, *LOOPS)):
        return [statement.body, statement.orelse]
    if isinstance(statement, ast.With):
        return [statement.body]
    if isinstance(statement, TRIES):
        return [statement.body, *(h.body for h in statement.handlers), statement.orelse, statement.finalbody]
    return [case.body for case in statement.cases] if isinstance(statement, ast.Match) else []


def jumps(body: Iterable[ast.stmt]) -> set[type]:
    """Return the kinds of `return`, `break` and `continue` that leave these statements."""
    found: set[type] = set()
    for statement in body:
        if isinstance(statement, (ast.Return, ast.Break, ast.Continue)):
            found.add(type(statement))
        elif isinstance(statement, LOOPS):
            found |= (jumps(statement.body) & {ast.Return}) | jumps(statement.orelse)
        else:
            found = found.union(*map(jumps, blocks(statement)))
    return found


def at(new: N, old: ast.AST) -> N:
    """Give a made node, and the made nodes in it, the position of the code that it stands for."""
    position = {key: getattr(old, key) for key in _POSITION}
    stack: list[ast.AST] = [new]
    while stack:
        if not hasattr(node := stack.pop(), "lineno"):
            vars(node).update(position)
            stack += children(node)
    return new


def load(name: str) -> ast.Name:
    """Make `name`."""
    return ast.Name(name, LOAD)


def assign(name: str, value: ast.expr) -> ast.stmt:
    """Make `name = value`."""
    return ast.Assign([ast.Name(name, STORE)], value)


def runtime(name: str) -> ast.expr:
    """Make `ag__.name`."""
    return ast.Attribute(load(RUNTIME), name, LOAD)


def is_runtime(node: ast.AST) -> bool:
    """Whether `runtime` made this node."""
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == RUNTIME


def call(name: str, /, *args: Any, **keywords: Any) -> ast.Call:
    """Make `ag__.name(...)`. Arguments that are not nodes are constants, and empty keywords are left out."""

    def node(value: Any) -> ast.expr:
        return value if isinstance(value, ast.expr) else ast.Constant(value)

    named = [ast.keyword(key, node(value)) for key, value in keywords.items() if value]
    return ast.Call(runtime(name), [node(value) for value in args], named)


def _arguments(names: Sequence[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: ast.expr) -> ast.expr:
    """Make `lambda: value`."""
    return ast.Lambda(_arguments(()), value)


def define(name: str, names: Sequence[str], body: list[ast.stmt]) -> ast.FunctionDef:
    """Make `def name(*names): body`."""
    node = ast.FunctionDef(name, _arguments(names), body or [ast.Pass()], [])
    vars(node)["type_params"] = []
    return node


class Pass:
    """Rewrites a tree in place. A method named after a class of nodes returns what replaces each.

    It leaves classes alone: their methods are converted when they are called.
    """

    def __init__(self, names: Names) -> None:
        self.names = names
        # Definitions to put before the statement being rewritten. None in a scope without statements.
        self.hoisted: list[ast.stmt] | None = None

    def visit(self, node: Any) -> Any:
        """Return the rewritten node. A statement may become a list of them."""
        method: Callable[[Any], Any] = getattr(self, type(node).__name__, self.descend)
        return method(node)

    def descend(self, node: N) -> N:
        """Rewrite the parts of a node."""
        for field in node._fields:
            value = None if field in _TYPES else getattr(node, field, None)
            if type(value) is list:
                if value and isinstance(value[0], ast.stmt):
                    value[:] = self.block(value)
                else:
                    value[:] = [self.visit(x) if isinstance(x, ast.AST) else x for x in value]
            elif isinstance(value, ast.AST) and not isinstance(value, _LEAVES):
                setattr(node, field, self.visit(value))
        return node

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """Rewrite statements."""
        outer = self.hoisted
        result: list[ast.stmt] = []
        for statement in body:
            self.hoisted = result
            new = self.visit(statement)
            result += [at(x, statement) for x in (new if type(new) is list else [new])]
        self.hoisted = outer
        return result or [at(ast.Pass(), old) for old in body[:1]]

    def without_hoisting(self, node: N) -> N:
        """Rewrite the parts of a lambda or comprehension."""
        outer, self.hoisted = self.hoisted, None
        self.descend(node)
        self.hoisted = outer
        return node

    def _keep(self, node: N) -> N:
        return node

    ClassDef = AsyncFunctionDef = Constant = MatchValue = MatchClass = MatchMapping = TypeAlias = _keep


def first_line(node: Any) -> int:
    """Return where a statement starts, with its decorators."""
    return int(min(x.lineno for x in [node, *getattr(node, "decorator_list", ())]))


def codes_in(code: CodeType, skipped: Container[CodeType] = ()) -> Iterator[CodeType]:
    """Yield a code object, and those inside it that are not `skipped`."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant not in skipped:
            yield from codes_in(constant, skipped)
