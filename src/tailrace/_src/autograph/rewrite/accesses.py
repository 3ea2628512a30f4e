"""Shows the runtime each read, write and operator.

That is how it learns of writes to objects in a branch, of names that only one branch bound, of what a
trace captures, and of operands that Python would not know how to handle.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s
from tailrace._src.autograph.rewrite.expressions import COMPARISONS

_OPERATORS = COMPARISONS | {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


class Accesses(s.Pass):
    def __init__(self, names: s.Names, free: Iterable[str], libraries: Container[str]) -> None:
        super().__init__(names)
        self.free = set(free) - {"__class__"}
        # Globals, such as `tf` and `len`, that need no watching.
        self.libraries = libraries
        self.locals: set[str] = {"__class__"}

    def _in_scope(self, node: Any, names: set[str]) -> Any:
        outer, self.locals = self.locals, names
        self.descend(node)
        self.locals = outer
        return node

    def FunctionDef(self, node: ast.FunctionDef) -> Any:
        own = set() if hasattr(node, "assigns") else s.local_names(node)
        # Finding them again, in the larger tree that this pass leaves, would take longer.
        vars(node)["own"] = own
        types = {parameter.name for parameter in getattr(node, "type_params", ())}
        return self._in_scope(node, (self.locals | own | types) - s.declared(node.body, ast.Global))

    def Lambda(self, node: ast.Lambda) -> Any:
        return self._in_scope(node, self.locals | s.local_names(node))

    def GeneratorExp(self, node: Any) -> Any:
        self._in_scope(node, self.locals | s.assigned(clause.target for clause in node.generators))
        return s.at(s.call("new", node), node)

    ListComp = SetComp = DictComp = GeneratorExp

    def ClassDef(self, node: ast.ClassDef) -> Any:  # type: ignore[override]
        return [node, ast.Expr(s.call("new", s.load(node.name)))]

    def ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if node.level or node.module is None:
            return [node]
        return [node, ast.Expr(s.call("imported", node.module, *(alias.name for alias in node.names)))]

    def _is_library(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        if not isinstance(node, ast.Name) or node.id in self.locals or node.id in self.free:
            return False
        return node.id == s.RUNTIME or node.id in self.libraries

    def Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load) or node.id in self.names.helpers or self._is_library(node):
            return node
        if node.id in self.locals:
            return s.at(s.call("local", node, node.id), node)
        if node.id in self.free:
            return s.at(s.call("free", s.thunk(node)), node)
        return s.at(s.call("global_", node, node.id), node)

    def Attribute(self, node: ast.Attribute) -> ast.AST:
        if self._is_library(node):
            return node
        owner = getattr(node.value, "id", None) or getattr(node.value, "attr", "")
        self.descend(node)
        if isinstance(node.ctx, ast.Load):
            return s.at(s.call("attribute", node.value, node.attr, owner), node)
        node.value = s.at(s.call("attributes", node.value), node.value)
        return node

    def Subscript(self, node: ast.Subscript) -> ast.AST:
        self.descend(node)
        node.value = s.at(s.call("items", node.value), node.value)
        return node

    def If(self, node: ast.If) -> ast.AST:
        # What the test asks about, to tell set-up on first use from other writes.
        parts = list(s.walk([node.test]))
        found = [getattr(x, field, None) for x in parts for field in ("attr", "id", "value")]
        asks = {"in" if x in ("in_", "not_in") else x for x in found if isinstance(x, str)}
        if not any(isinstance(x, ast.Compare) for x in parts) and "none_of" not in asks:
            vars(node)["asks"] = tuple(sorted(asks - {s.RUNTIME}))
        return self.descend(node)

    def List(self, node: ast.List) -> ast.AST:
        self.descend(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if not any(isinstance(x, ast.Starred) for x in node.elts):
            return s.at(s.call("new", node), node)
        runs = [x.value if isinstance(x, ast.Starred) else ast.Tuple([x], s.LOAD) for x in node.elts]
        return s.at(s.call("spread", *runs), node)

    def Dict(self, node: ast.Dict) -> ast.AST:
        self.descend(node)
        pairs = zip(node.keys, node.values)
        node.values = [x if key else s.at(s.call("in_order", s.call("whole", x)), x) for key, x in pairs]
        return s.at(s.call("new", node), node)

    def Set(self, node: ast.Set) -> ast.AST:
        return s.at(s.call("new", self.descend(node)), node)

    def UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(self.descend(node).operand, ast.Constant):
            return node
        return s.at(s.call("unary", _UNARY[type(node.op)], node.operand), node)

    def BinOp(self, node: ast.BinOp) -> ast.AST:
        self.descend(node)
        return s.at(s.call("operate", _OPERATORS[type(node.op)], node.left, node.right), node)

    def Compare(self, node: ast.Compare) -> ast.AST:
        self.descend(node)
        if len(node.ops) > 1:
            return node
        return s.at(s.call("operate", _OPERATORS[type(node.ops[0])], node.left, node.comparators[0]), node)

    def AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.descend(node)
        if not isinstance(target := node.target, ast.Name):
            assert isinstance(target, (ast.Attribute, ast.Subscript))
            target.value = s.at(s.call("updating", target.value), target.value)
            return node
        old = self.Name(s.at(s.load(target.id), node))
        return s.assign(target.id, s.call("update", _OPERATORS[type(node.op)], old, node.value))

    def AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        # A function never evaluates these annotations, and `nonlocal` forbids them.
        return [self.Assign(ast.Assign([node.target], node.value))] if node.value else []

    def Assign(self, node: ast.Assign) -> ast.stmt:
        self.descend(node)
        target = node.targets[0]
        if len(node.targets) == 1 and isinstance(target, (ast.Tuple, ast.List)):
            names, value = target.elts, s.call("unpacked", node.value, len(target.elts))
            for i, name in enumerate(names):
                if isinstance(name, ast.Starred):
                    names[i], value = name.value, s.call("starred", node.value, i, len(names) - i - 1)
            node.value = s.at(value, node.value)
        return node

    def For(self, node: ast.For) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            # An assignment of its own, so that what is unpacked is seen.
            name = self.names.new("item")
            node.body.insert(0, s.at(ast.Assign([node.target], s.load(name)), node.target))
            node.target = s.at(ast.Name(name, s.STORE), node.target)
            self.locals.add(name)
        return self.descend(node)

    def Call(self, node: ast.Call) -> ast.AST:
        if s.reads_frame(node) or (s.is_runtime(node.func) and getattr(node.func, "attr", "") == "keep"):
            return node
        called = node.func.args[0] if isinstance(node.func, ast.Call) and node.func.args else None
        self.descend(node)
        is_zip = getattr(called, "id", "") == "zip" and not node.keywords and len(node.args) == 1
        if is_zip and isinstance(rows := node.args[0], ast.Starred):
            return s.at(s.call("unzip", called, rows.value), node)
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = s.at(s.call("whole", keyword.value), keyword)
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                argument.value = s.at(s.call("unpacked", argument.value, None), argument)
        return node

    def withitem(self, node: ast.withitem) -> ast.AST:
        self.descend(node)
        node.context_expr = s.at(s.call("manager", node.context_expr), node.context_expr)
        return node

    def Delete(self, node: ast.Delete) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for target in node.targets:
            if isinstance(target, ast.Name) and target.id in self.locals:
                checked = ast.Expr(self.Name(s.at(s.load(target.id), target)))
                statements += [checked, s.assign(target.id, s.runtime("UNBOUND"))]
            else:
                statements.append(ast.Delete([self.visit(target)]))
        return statements
