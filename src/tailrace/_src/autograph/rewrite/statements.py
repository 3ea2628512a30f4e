"""Turns the blocks of `if`, `while`, `for` and `finally` into inner functions for the runtime to call.

The functions assign the variables through `nonlocal`, so the runtime finds them in their closures.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tailrace._src.autograph.rewrite import liveness
from tailrace._src.autograph.rewrite import syntax as s


class _Declared(NamedTuple):
    globals: set[str]
    nonlocals: set[str]
    # The function's own variables that have moved into blocks.
    shared: set[str]


def _can_move(node: ast.stmt) -> bool:
    if isinstance(node, s.LOOPS) and (node.orelse or s.jumps(node.body)):
        return False
    return not s.jumps([node]) and not s.needs_frame([node])


def _assigned(parts: Iterable[ast.AST]) -> set[str]:
    """Return the names that code binds, also by way of the operands that it has had moved out."""
    names: set[str] = set()
    for node in s.walk_scope(parts):
        names.update(getattr(node, "assigns", ()), filter(None, [s.bound_by(node)]))
    return names


def _reading(names: Iterable[str]) -> ast.expr:
    """Make a lambda whose closure has these variables."""
    return s.thunk(ast.Tuple(list(map(s.load, names)), s.LOAD))


class Statements(s.Pass):
    def __init__(self, names: s.Names, is_to_run: bool) -> None:
        super().__init__(names)
        self.is_to_run = is_to_run
        self.scope = _Declared(set(), set(), set())

    def FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if hasattr(node, "assigns"):
            node.body[:0] = [s.at(x, node) for x in self._declarations(node.assigns)]
            return node
        outer, own = self.scope, getattr(node, "own", None) or s.local_names(node)
        own -= self.names.helpers
        globals_, nonlocals = s.declared(node.body, ast.Global), s.declared(node.body, ast.Nonlocal)
        self.scope = scope = _Declared(globals_, nonlocals, set())
        # A variable gets a marker until it is bound: reading an empty cell would raise the wrong error.
        moved = any(isinstance(x, (ast.If, *s.LOOPS, *s.TRIES)) for x in s.statements(node.body))
        inner = [x for x in s.statements(node.body, inner=True) if isinstance(x, ast.Nonlocal)]
        lent = sorted(own & {name for x in inner for name in x.names})
        body = self.block(node.body)
        marked = own | scope.shared if moved else scope.shared
        unbound = sorted(marked - {x.arg for x in s.parameters(node.args)})
        start = self._declarations(scope.globals | scope.nonlocals)
        if unbound:
            start.append(ast.Assign([ast.Name(name, s.STORE) for name in unbound], s.runtime("UNBOUND")))
        if lent and self.is_to_run:
            start.append(ast.Expr(s.call("owning", _reading(lent))))
        if node.args.kwarg and self.is_to_run:
            start.append(ast.Expr(s.call("new", s.load(node.args.kwarg.arg))))
        first = 0 if ast.get_docstring(node, clean=False) is None else 1
        node.body = body[:first] + [s.at(x, node) for x in start] + body[first:]
        self.scope = outer
        return node

    def visit(self, node: Any) -> Any:
        return node if isinstance(node, ast.expr) else super().visit(node)

    def Global(self, node: ast.stmt) -> list[ast.stmt]:
        return []

    Nonlocal = Global

    def AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        return [ast.Assign([node.target], node.value)] if node.value else []

    def _declarations(self, written: set[str]) -> list[ast.stmt]:
        """Return the statements that let a block assign these names."""
        scope = self.scope
        statements: list[ast.stmt] = []
        cells = sorted(written - scope.globals - self.names.helpers)
        scope.shared.update(set(cells) - scope.nonlocals)
        if cells:
            statements.append(ast.Nonlocal(cells))
        if scope.globals:
            statements.append(ast.Global(sorted(scope.globals)))
        if written & scope.globals:
            statements.append(ast.Expr(s.call("rebinding_globals", *sorted(written & scope.globals))))
        if outer := sorted(written & scope.nonlocals):
            statements.append(ast.Expr(s.call("rebinding", _reading(outer))))
        return statements

    def _define(self, stem: str, body: list[ast.stmt], place: ast.AST, names: Sequence[str] = ()) -> ast.expr:
        """Put a function with this body before the current statement, and return its name."""
        assert self.hoisted is not None
        declarations = self._declarations(_assigned(body))
        function = s.define(self.names.helper(stem), names, declarations + self.block(body))
        self.hoisted.append(s.at(function, place))
        return s.load(function.name)

    def _own(self, parts: Iterable[ast.AST]) -> set[str]:
        written = _assigned(parts)
        return written - self.scope.globals - self.scope.nonlocals - self.names.helpers

    def If(self, node: Any) -> Any:
        if not _can_move(node):
            node.test = s.at(s.call("python_test", node.test), node.test)
            return self.descend(node)
        state = tuple(sorted(self._own(node.body + node.orelse) & node.live))
        asks = getattr(node, "asks", ())
        branches = [self._define("if_body", node.body, node)]
        if node.orelse:
            branches.append(self._define("else_body", node.orelse, node))
        return s.at(ast.Expr(s.call("if_", node.test, *branches, state=state, asks=asks)), node.test)

    def While(self, node: Any) -> Any:
        if not _can_move(node):
            node.test = s.at(s.call("python_test", node.test), node.test)
            return self.descend(node)
        options = self._loop_options(node, [node.test, *node.body])
        test = self._define("loop_test", [s.at(ast.Return(node.test), node.test)], node)
        body = self._define("loop_body", node.body, node)
        return s.at(ast.Expr(s.call("while_", test, body, **options)), node.test)

    def For(self, node: Any) -> Any:
        if not _can_move(node):
            node.iter = s.at(s.call("python_items", node.iter), node.iter)
            return self.descend(node)
        options, item = self._loop_options(node, [node.target, *node.body]), self.names.new("item")
        bind = s.at(ast.Assign([node.target], s.load(item)), node.target)
        body = self._define("loop_body", [bind, *node.body], node, [item])
        return s.at(ast.Expr(s.call("for_", node.iter, body, **options)), node.iter)

    def _loop_options(self, node: Any, parts: list[ast.AST]) -> dict[str, Any]:
        written = self._own(parts)
        return {
            "state": tuple(sorted(written & node.entering)),
            "results": tuple(sorted((written & node.live) - node.entering)),
            "exits": liveness.exits(node),
            "maximum_iterations": getattr(node, "maximum_iterations", None),
        }

    def Try(self, node: Any) -> Any:
        final = node.finalbody
        movable = final and not s.jumps(final) and not s.needs_frame(final)
        yields = s.needs_frame([node])
        if movable:
            node.finalbody = []
        self.descend(node)
        # A handler that raises again does not change which error the running graph ends in.
        catching = [h for h in node.handlers if not _raises_again(h)]
        acts = any(_raises_again(h) and h.body[1:] for h in node.handlers)
        if catching or acts:
            kinds = [h.type or s.load("BaseException") for h in catching]
            guard = ast.withitem(s.call("catching", s.thunk(ast.Tuple(kinds, s.LOAD)), acts=acts))
            node.body = [s.at(ast.With([guard], node.body), node)]
        for handler in node.handlers:
            wants_refusal = handler.type and "OperatorNotAllowedInGraphError" in ast.dump(handler.type)
            if isinstance(node, ast.Try) and not wants_refusal:
                handler.body.insert(0, s.at(ast.Expr(s.call("handling")), handler))
        if not movable:
            return node
        body = self._define("finally_body", final, final[0])
        cleanup = ast.withitem(s.call("finally_", body, yields=yields))
        return ast.With([cleanup], [node] if node.handlers else node.body)

    TryStar = Try


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) and last.exc is None
