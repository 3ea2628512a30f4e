"""Turns `assert` into `if` and `raise`, and lets the message of a `raise` quote tensors."""

from __future__ import annotations

import ast

from tailrace._src.autograph.rewrite import syntax as s


class Asserts(s.Pass):
    def Assert(self, node: ast.Assert) -> list[ast.stmt]:
        if not __debug__:
            return []
        fail = ast.Raise(s.call("failed_assertion", *([node.msg] if node.msg else [])))
        return [ast.If(ast.UnaryOp(ast.Not(), node.test), [self.Raise(s.at(fail, node))], [])]

    def Raise(self, node: ast.Raise) -> ast.stmt:
        for part in list(s.walk_scope([node])):
            if isinstance(part, ast.FormattedValue):
                part.value = s.at(s.call("quoted", part.value), part.value)
        return node
