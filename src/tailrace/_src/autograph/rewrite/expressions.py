"""Routes calls, and the expressions that test a value, through the runtime."""

from __future__ import annotations

import ast
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s

_TESTS = {ast.Is: "is_", ast.IsNot: "is_not", ast.In: "in_", ast.NotIn: "not_in"}
COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


class Expressions(s.Pass):
    """An operand that may be skipped becomes a lambda, or a function if it assigns a variable."""

    def __init__(self, names: s.Names) -> None:
        super().__init__(names)
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()

    def FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self.globals, self.nonlocals
        self.globals, self.nonlocals = s.declared(node.body, ast.Global), s.declared(node.body, ast.Nonlocal)
        self.descend(node)
        self.globals, self.nonlocals = outer
        return node

    Lambda = ListComp = SetComp = DictComp = GeneratorExp = s.Pass.without_hoisting

    def comprehension(self, node: ast.comprehension) -> ast.AST:
        self.descend(node)
        node.iter = s.at(s.call("python_items", node.iter), node.iter)
        node.ifs = [s.at(s.call("python_test", test), test) for test in node.ifs]
        return node

    def Call(self, node: ast.Call) -> ast.AST:
        if s.reads_frame(node):
            return node
        self.descend(node)
        if not s.is_runtime(node.func) and getattr(node.func, "id", "") not in self.names.helpers:
            node.func = s.at(s.call("converted", node.func), node.func)
        return node

    def If(self, node: ast.If | ast.While) -> ast.AST:
        self._as_test(node.test)
        return self.descend(node)

    While = If

    def _as_test(self, node: ast.expr) -> None:
        """Where only the truth of `a and b` counts, its operands need not have a common type."""
        if isinstance(node, ast.BoolOp):
            for i, value in enumerate(node.values):
                self._as_test(value)
                if not isinstance(value, (ast.BoolOp, ast.Compare)):
                    node.values[i] = s.at(s.call("truth", value), value)

    def UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.descend(node)
        self._as_test(node.operand)
        return s.at(s.call("not_", self.visit(node.operand)), node)

    def BoolOp(self, node: ast.BoolOp) -> ast.AST:
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        return self._lazy(node, name, node.values[0], node.values[1:])

    def IfExp(self, node: ast.IfExp) -> ast.AST:
        self._as_test(node.test)
        return self._lazy(node, "if_else", node.test, [node.body, node.orelse])

    def Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            tests = tuple(_TESTS.get(type(op)) or COMPARISONS[type(op)] for op in node.ops)
            return self._lazy(node, "chain", node.left, node.comparators, tests=tests)
        self.descend(node)
        name = _TESTS.get(type(node.ops[0]))
        return s.at(s.call(name, node.left, node.comparators[0]), node) if name else node

    def _lazy(self, node: ast.expr, name: str, first: ast.expr, rest: list[ast.expr], **more: Any) -> ast.AST:
        written = s.assigned(rest)
        if s.needs_frame(rest) or (written and self.hoisted is None):
            return self.descend(node)
        own = tuple(sorted(written - self.globals - self.nonlocals))
        operands = [self.visit(first), *(self._deferred(self.visit(value), written) for value in rest)]
        result = s.at(s.call(name, *operands, state=own, **more), node)
        vars(result)["assigns"] = written
        return result

    def _deferred(self, value: ast.expr, written: set[str]) -> ast.expr:
        if not written:
            return s.thunk(value)
        assert self.hoisted is not None
        function = s.at(s.define(self.names.helper("operand"), (), [ast.Return(value)]), value)
        # The pass for statements declares these names, as it does for a block.
        vars(function)["assigns"] = written
        self.hoisted.append(function)
        return s.load(function.name)
