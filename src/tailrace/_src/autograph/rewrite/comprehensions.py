"""Turns comprehensions into functions with loops, which the later passes then convert.

A generator expression is lazy. Unless a builtin uses it up on the spot, it becomes a function of one item.
"""

from __future__ import annotations

import ast
from collections.abc import Container
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s

_CONSUMERS = {"sum", "min", "max", "list", "tuple", "sorted", "any", "all", "next"}
_INERT = (ast.Constant, ast.UnaryOp)


def expand_unpacking(node: Any, names: s.Names) -> None:
    """Write `[*xs for ...]` as `[x for ... for x in xs]`, and `{**entries for ...}` likewise."""
    target: ast.expr
    if isinstance(node, ast.DictComp) and node.value is None:
        key, value, source = names.new("key"), names.new("value"), node.key
        target = ast.Tuple([ast.Name(key, s.STORE), ast.Name(value, s.STORE)], s.STORE)
        items: ast.expr = ast.Call(ast.Attribute(ast.Dict([None], [source]), "items", s.LOAD), [], [])
        node.key, node.value = s.at(s.load(key), source), s.at(s.load(value), source)
    elif isinstance(source := getattr(node, "elt", None), ast.Starred):
        target, items = ast.Name(item := names.new("item"), s.STORE), source.value
        node.elt = s.at(s.load(item), source)
    else:
        return
    node.generators.append(ast.comprehension(s.at(target, source), s.at(items, source), [], 0))


class Comprehensions(s.Pass):
    def __init__(self, names: s.Names, shadowed: Container[str]) -> None:
        super().__init__(names)
        self.shadowed = shadowed
        self.globals: set[str] = set()

    def FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self.globals = self.globals, s.declared(node.body, ast.Global)
        self.descend(node)
        self.globals = outer
        return node

    def Lambda(self, node: ast.Lambda) -> ast.AST:
        needs_statements = any(isinstance(x, (*s.COMPREHENSIONS, ast.NamedExpr)) for x in s.walk([node.body]))
        if self.hoisted is None or not needs_statements or s.defaults(node):
            return self.without_hoisting(node)
        function = s.define(self.names.helper("lambda_"), (), [ast.Return(node.body)])
        function.args = node.args
        self.hoisted.append(self.visit(s.at(function, node)))
        return s.at(s.load(function.name), node)

    def GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        clause, *others = node.generators
        if others or not self._can_lift(node) or s.assigned([node]):
            return self.without_hoisting(node)
        assert self.hoisted is not None
        item, value = self.names.new("item"), node.elt
        for condition in reversed(clause.ifs):
            value = ast.IfExp(condition, value, s.runtime("SKIPPED"))
        body = [ast.Assign([clause.target], s.load(item)), ast.Return(value)]
        function = s.define(self.names.helper("generated"), [item], body)
        self.hoisted.append(self.visit(s.at(function, node)))
        items = self.visit(clause.iter)
        return s.at(s.call("generator", s.load(function.name), items, bool(clause.ifs)), node)

    def ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        return self._collect(node, ast.List([], s.LOAD), "append", node.elt)

    def SetComp(self, node: ast.SetComp) -> ast.AST:
        return self._collect(node, ast.Set([]), "add", node.elt)

    def DictComp(self, node: ast.DictComp) -> ast.AST:
        return self._collect(node, ast.Dict([], []), "__setitem__", node.key, node.value)

    def Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", "")
        if name in _CONSUMERS and name not in self.shadowed and node.args:
            first = node.args[0]
            if isinstance(first, ast.GeneratorExp) and self._can_lift(first):
                if name in ("any", "all"):
                    test = first.elt if name == "any" else ast.UnaryOp(ast.Not(), first.elt)
                    decide = ast.If(test, [ast.Return(ast.Constant(name == "any"))], [])
                    return self._lift(first, [], decide, ast.Constant(name == "all"))
                if name == "next":
                    default = node.args[1] if node.args[1:] else s.call("exhausted")
                    # A default that is evaluated last must not be able to tell.
                    if all(isinstance(x, _INERT) for x in s.walk(node.args[1:])):
                        return self._lift(first, [], ast.Return(first.elt), default)
                    return self.descend(node)
                node.args[0] = s.at(ast.ListComp(first.elt, first.generators), first)
        return self.descend(node)

    def _can_lift(self, node: ast.expr) -> bool:
        return self.hoisted is not None and not s.needs_frame([node])

    def _collect(self, node: ast.expr, empty: ast.expr, method: str, *values: ast.expr) -> ast.AST:
        if not self._can_lift(node):
            return self.without_hoisting(node)
        result = self.names.new("result")
        add = ast.Expr(ast.Call(ast.Attribute(s.load(result), method, s.LOAD), list(values), []))
        return self._lift(node, [s.assign(result, empty)], add, s.load(result))

    def _lift(self, node: Any, start: list[ast.stmt], step: ast.stmt, result: ast.expr) -> ast.expr:
        assert self.hoisted is not None
        items, first = self.names.new("items"), node.generators[0]
        # An assignment expression binds its name in the function around the comprehension.
        outer = s.assigned([node])
        for clause in reversed(node.generators):
            for condition in reversed(clause.ifs):
                step = ast.If(condition, [step], [])
            source = s.load(items) if clause is first else clause.iter
            step = ast.For(clause.target, s.call("unrolled", source), [step], [])
        for name in sorted(outer):
            start.insert(0, ast.Global([name]) if name in self.globals else ast.Nonlocal([name]))
            if name not in self.globals:
                self.hoisted.append(s.at(s.assign(name, s.call("keep", s.thunk(s.load(name)))), node))
        function = s.define(self.names.helper("comprehension"), [items], [*start, step, ast.Return(result)])
        self.hoisted.append(self.visit(s.at(function, node)))
        return s.at(ast.Call(s.load(function.name), [self.visit(first.iter)], []), node)
