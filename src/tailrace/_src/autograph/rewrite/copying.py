"""Lifts a function out of its file and class, so that it can be compiled alone."""

from __future__ import annotations

import ast
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s

_IDENTIFIERS = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.ExceptHandler: "name"}


def _mangled(name: str | None, owner: str) -> str | None:
    private = name and owner and name.startswith("__") and not name.endswith("__")
    return f"_{owner}{name}" if private else name


def _copy(node: Any, owner: str, receiver: str | None, used: set[str]) -> Any:
    if type(node) is list:
        return [_copy(item, owner, receiver, used) for item in node]
    if not isinstance(node, ast.AST) or not (node._fields or node._attributes):
        return node
    kind = type(node)
    new = kind.__new__(kind)
    fields = vars(new)
    fields.update(vars(node))
    for field in node._fields:
        # The compiler deals with private names and `super` in a class that comes along.
        inner = ("", None) if kind is ast.ClassDef and field == "body" else (owner, receiver)
        if isinstance(value := fields.get(field), (list, ast.AST)):
            fields[field] = _copy(value, *inner, used)
    if identifier := _IDENTIFIERS.get(kind):
        fields[identifier] = _mangled(fields[identifier], owner)
    if isinstance(new, (ast.Global, ast.Nonlocal)):
        fields["names"] = [_mangled(name, owner) for name in new.names]
    elif isinstance(new, ast.Call) and receiver and not new.args and getattr(new.func, "id", "") == "super":
        new.args = [s.at(s.load(name), new) for name in ("__class__", receiver)]
    if name := fields.get("id") or fields.get("arg") or s.bound_by(new):
        used.add(name)
    return new


def lifted(node: ast.FunctionDef | ast.Lambda, owner: str) -> tuple[ast.FunctionDef, set[str]]:
    """Return a copy of a function of the class `owner`, if any, and all the names in it.

    Decorators, defaults and annotations are dropped, as the function object has what they gave.
    """
    used: set[str] = set()
    owner, positional = owner.lstrip("_"), [*node.args.posonlyargs, *node.args.args]
    receiver = _mangled(positional[0].arg, owner) if owner and positional else None
    body = node.body if isinstance(node.body, list) else [s.at(ast.Return(node.body), node.body)]
    function = s.at(s.define(getattr(node, "name", "lambda_"), (), _copy(body, owner, receiver, used)), node)
    function.args = args = _copy(node.args, owner, None, used)
    args.defaults, args.kw_defaults = [], [None] * len(args.kwonlyargs)
    for parameter in s.parameters(args):
        parameter.annotation = None
    return function, used
