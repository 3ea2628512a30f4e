"""Makes `locals()` and its like see the user's variables, and none that conversion adds."""

from __future__ import annotations

import ast
from collections.abc import Container
from types import CodeType
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s

_LISTING = {"locals": "own_variables", "vars": "own_variables", "dir": "own_names"}


class Frames(s.Pass):
    """It runs first, so the names of a function are those of its original code, in Python's order."""

    def __init__(self, names: s.Names, code: CodeType, shadowed: Container[str]) -> None:
        super().__init__(names)
        self.shadowed, self.code = shadowed, code
        self.is_outermost = True
        self.own: tuple[str, ...] = ()

    def _code_of(self, node: Any) -> list[CodeType]:
        """Return the code objects that a function may have become: a line may have several lambdas."""
        if self.is_outermost:
            return [self.code]
        name, first = getattr(node, "name", "<lambda>"), s.first_line(node)
        return [x for x in s.codes_in(self.code) if x.co_name == name and x.co_firstlineno == first]

    def FunctionDef(self, node: Any) -> Any:
        codes, self.is_outermost = self._code_of(node), False
        # A comprehension has variables of its own.
        inner = [y for x in codes for y in s.codes_in(x) if y is x or y.co_name.startswith("<")]
        own = [name for x in inner for name in (*x.co_varnames, *x.co_cellvars, *x.co_freevars)]
        outer, self.own = self.own, tuple(dict.fromkeys(own))
        self.descend(node)
        self.own = outer
        return node

    Lambda = FunctionDef

    def Call(self, node: Any) -> Any:
        self.descend(node)
        if not s.reads_frame(node) or node.func.id not in _LISTING or node.func.id in self.shadowed:
            return node
        return s.at(s.call(_LISTING[node.func.id], ast.Call(s.load("locals"), [], []), self.own), node)
