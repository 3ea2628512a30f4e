"""Reads `set_loop_options` at the start of a loop's body."""

from __future__ import annotations

import ast
import copy

from tailrace._src.autograph.rewrite import syntax as s


class Directives(s.Pass):
    """Gives a loop the attribute `maximum_iterations`: a function that evaluates the bound."""

    def For(self, node: ast.For | ast.While) -> ast.AST:
        first = node.body[0]
        if isinstance(first, ast.Expr) and isinstance(call := first.value, ast.Call):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
            given = call.args[2:3] + [k.value for k in call.keywords if k.arg == "maximum_iterations"]
            if name == "set_loop_options":
                # The other options are hints, and may name variables that have no value yet.
                node.body[0] = s.at(ast.Pass(), first)
                if given:
                    vars(node)["maximum_iterations"] = s.at(s.thunk(copy.copy(given[0])), first)
        return self.descend(node)

    While = For
