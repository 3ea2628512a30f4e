"""Turns `return`, `break` and `continue` into flags, and puts what follows them under a test.

A loop that may be left early gets the names of its flags as the attribute `exits`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, NamedTuple

from tailrace._src.autograph.rewrite import syntax as s

# Each early exit nests what follows it. Beyond this depth, that would cost too much of Python's stack.
_DEEPEST = 24


class _Flags(NamedTuple):
    """The variable that each kind of jump sets. With None, the jump stays Python's own."""

    returned: str | None = None
    stopped: str | None = None
    skipped: str | None = None


def _is_endless(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.While)
        and isinstance(statement.test, ast.Constant)
        and bool(statement.test.value)
        and ast.Break not in s.jumps(statement.body)
    )


def _never_ends(body: list[ast.stmt]) -> bool:
    """Whether no path reaches the end of these statements."""
    return any(
        isinstance(x, (ast.Return, ast.Break, ast.Continue, ast.Raise))
        or (isinstance(x, ast.If) and _never_ends(x.body) and _never_ends(x.orelse))
        or _is_endless(x)
        for x in body
    )


def _must_keep_jumps(body: list[ast.stmt]) -> bool:
    """A jump out of `finally` cancels an exception or another jump, which a flag cannot do."""
    tries = (x for x in s.statements(body) if isinstance(x, s.TRIES))
    return s.needs_frame(body) or any(s.jumps(x.finalbody) for x in tries)


def _set(flag: str, value: bool) -> ast.stmt:
    return s.assign(flag, ast.Constant(value))


def _unless(flags: Iterable[str], body: list[ast.stmt]) -> list[ast.stmt]:
    tested = [s.load(flag) for flag in sorted(flags)]
    return [s.at(ast.If(s.call("none_of", *tested), body, []), body[0])] if tested and body else body


class _JumpLowering:
    def __init__(self, names: s.Names) -> None:
        self.names = names
        self.result = ""
        self.depth = 0

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        early = body[:-1] if isinstance(body[-1], ast.Return) else body
        if ast.Return not in s.jumps(early) or _must_keep_jumps(body):
            return self.block(body, _Flags())[0]
        self.result, returned = self.names.new("return_value"), self.names.new("returned__")
        ending = [] if _never_ends(body) else [s.at(ast.Return(None), body[-1])]
        start = [s.assign(self.result, s.runtime("NOTHING")), _set(returned, False)]
        return [
            *(s.at(statement, body[0]) for statement in start),
            *self.block(body + ending, _Flags(returned))[0],
            s.at(ast.Return(s.call("result", s.load(self.result))), body[-1]),
        ]

    def block(self, body: list[ast.stmt], flags: _Flags) -> tuple[list[ast.stmt], set[str]]:
        """Return the new statements, and the flags that they may set."""
        self.depth += 1
        try:
            return self._nested(body, flags) if self.depth < _DEEPEST else self._flat(body, flags)
        finally:
            self.depth -= 1

    def _flat(self, body: list[ast.stmt], flags: _Flags) -> tuple[list[ast.stmt], set[str]]:
        done: list[ast.stmt] = []
        raised: set[str] = set()
        for statement in body:
            new, own = self.statement(statement, flags)
            done += _unless(raised, [s.at(x, statement) for x in new])
            raised |= own
        return done, raised

    def _nested(self, body: list[ast.stmt], flags: _Flags) -> tuple[list[ast.stmt], set[str]]:
        done: list[ast.stmt] = []
        for position, statement in enumerate(body, 1):
            rest = body[position:]
            if isinstance(statement, ast.If) and rest and any(flags):
                # What follows `if c: return` can be its `else`, which needs no flag.
                for leaving, other in (statement.body, statement.orelse), (statement.orelse, statement.body):
                    if rest and s.jumps(leaving) and _never_ends(leaving):
                        other += rest
                        body, rest = body[:position], []
            new, raised = self.statement(statement, flags)
            done += [s.at(x, statement) for x in new]
            if raised or not rest:
                following, later = self.block(rest, flags)
                return done + _unless(raised, following), raised | later
        return done, set()

    def statement(self, node: Any, flags: _Flags) -> tuple[list[ast.stmt], set[str]]:
        if isinstance(node, ast.Return) and flags.returned:
            value = s.assign(self.result, node.value or ast.Constant(None))
            return [value, _set(flags.returned, True)], {flags.returned}
        if flag := {ast.Break: flags.stopped, ast.Continue: flags.skipped}.get(type(node)):
            return [_set(flag, True)], {flag}
        if isinstance(node, s.LOOPS):
            return self.loop(node, flags)
        raised: set[str] = set()
        in_first: set[str] | None = None
        for body in s.blocks(node):
            body[:], own = self.block(body, flags)
            raised |= own
            in_first = own if in_first is None else in_first
        if isinstance(node, s.TRIES) and in_first:
            node.orelse = _unless(in_first, node.orelse)
        return [node], raised

    def loop(self, node: ast.For | ast.While, outer: _Flags) -> tuple[list[ast.stmt], set[str]]:
        found = s.jumps(node.body)
        if (ast.Return in found and not outer.returned) or (found and _must_keep_jumps([node])):
            node.body = self.block(node.body, _Flags())[0]
            node.orelse, raised = self.block(node.orelse, outer)
            return [node], raised
        stopped = self.names.new("stopped") if ast.Break in found else None
        skipped = self.names.new("skipped") if ast.Continue in found else None
        node.body, raised = self.block(node.body, _Flags(outer.returned, stopped, skipped))
        if skipped:
            node.body.insert(0, s.at(_set(skipped, False), node))
        exits = raised - {skipped}
        vars(node)["exits"] = tuple(sorted(exits))
        (otherwise, later), node.orelse = self.block(node.orelse, outer), []
        start = [_set(stopped, False)] if stopped else []
        return [*start, node, *_unless(exits, otherwise)], (exits - {stopped}) | later


class Jumps(s.Pass):
    def FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        for inner in [x for x in s.statements(node.body) if isinstance(x, ast.FunctionDef)]:
            self.FunctionDef(inner)
        node.body = _JumpLowering(self.names).function(node.body)
        return node
