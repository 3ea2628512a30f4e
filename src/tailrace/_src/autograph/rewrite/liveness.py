"""Finds the variables that are still needed after a branch or loop. Only those are merged or carried."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from tailrace._src.autograph.rewrite import syntax as s

Live = frozenset[str]
_NONE: Live = frozenset()
_SCOPES = (*s.FUNCTIONS, ast.ClassDef, ast.GeneratorExp)
# Context managers that swallow an exception, so that any statement of their block may be the last.
_SWALLOWERS = {"suppress", "raises", "assertRaises"}


def _mentioned(nodes: Iterable[ast.AST]) -> Live:
    """Return the names that code may read, also from inner functions."""
    found: set[str] = set()
    stack = list(nodes)
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Store):
                found.add(node.id)
        elif isinstance(node, s.FUNCTIONS):
            found |= _mentioned(s.body_of(node)) - s.local_names(node)
            stack += s.defaults(node)
        else:
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                found.add(node.target.id)
            stack += s.children(node)
    return frozenset(found)


def _overwritten(statement: ast.AST) -> Live:
    """Return the names that a simple statement or target is sure to bind."""
    if isinstance(statement, ast.AnnAssign) and statement.value is None:
        return _NONE
    parts = list(s.walk_scope([statement]))
    maybe = {id(x.target) for x in parts if isinstance(x, ast.NamedExpr)}
    return frozenset(name for x in parts if id(x) not in maybe and (name := s.bound_by(x)))


def exits(loop: ast.AST) -> tuple[str, ...]:
    """Return the flags that end a loop early."""
    return getattr(loop, "exits", ())


class Liveness:
    """The analysis of one function, after its jumps have become flags."""

    def __init__(self, function: ast.FunctionDef, names: s.Names) -> None:
        # For each `if` and loop, by id: what is needed after it, and at the start of a loop's body.
        self.after: dict[int, Live] = {}
        self.entering: dict[int, Live] = {}
        self._effects: dict[int, tuple[Live, Live]] = {}
        nodes = list(s.walk_scope(function.body))
        # A closure may run at any later time. A comprehension's function runs at once.
        self._closures = {
            id(x): _mentioned([x])
            for x in nodes
            if isinstance(x, _SCOPES) and not (getattr(x, "name", "") in names.helpers and _runs_at_once(x))
        }
        # Where Python's own jumps or `locals()` remain, any variable may be read at any time.
        early = function.body[:-1] if isinstance(function.body[-1], ast.Return) else function.body
        opaque = any(isinstance(x, (ast.Break, ast.Continue)) or s.reads_frame(x) for x in nodes)
        always = frozenset(s.local_names(function)) if opaque or s.jumps(early) else _NONE
        self._block(function.body, _NONE, always)

    def _captured(self, loop: ast.AST | None = None) -> Live:
        inside = set(map(id, s.walk_scope([loop]))) if loop and self._closures else set()
        return _NONE.union(*(used for key, used in self._closures.items() if key not in inside))

    def _effect(self, node: ast.AST) -> tuple[Live, Live]:
        if id(node) not in self._effects:
            self._effects[id(node)] = _mentioned([node]), _overwritten(node)
        return self._effects[id(node)]

    def _before(self, node: ast.AST, live: Live) -> Live:
        used, overwritten = self._effect(node)
        return (live - overwritten) | used

    def _block(self, body: list[ast.stmt], live: Live, always: Live) -> Live:
        """Return what is needed before statements. `always` is needed if any of them raises."""
        for statement in reversed(body):
            live = self._statement(statement, live | always, always)
        return live | always

    def _statement(self, node: Any, live: Live, always: Live) -> Live:
        if isinstance(node, ast.If):
            self.after[id(node)] = live | self._captured()
            either = self._block(node.body, live, always) | self._block(node.orelse, live, always)
            return self._before(node.test, either)
        if isinstance(node, s.LOOPS):
            return self._loop(node, self._block(node.orelse, live, always) | live, always)
        if isinstance(node, s.TRIES):
            live = self._block(node.finalbody, live, always)
            always |= _mentioned(node.finalbody)
            handled = _NONE.union(*(self._block(h.body, live, always) for h in node.handlers))
            handled |= _mentioned(h.type for h in node.handlers if h.type)
            return self._block(node.body, self._block(node.orelse, live, always), always | handled)
        if isinstance(node, ast.With):
            if any(getattr(x, "attr", getattr(x, "id", "")) in _SWALLOWERS for x in s.walk(node.items)):
                always |= live
            live = self._block(node.body, live, always)
            for item in reversed(node.items):
                live = self._before(item, live)
            return live
        if isinstance(node, ast.Match):
            return live | self._effect(node)[0]
        return self._before(node, always if isinstance(node, ast.Raise) else live)

    def _loop(self, node: ast.For | ast.While, live: Live, always: Live) -> Live:
        def entering(at_end: Live) -> Live:
            needed = self._block(node.body, at_end, always)
            return self._before(node.target, needed) if isinstance(node, ast.For) else needed

        head = self._effect(node.test)[0] if isinstance(node, ast.While) else _NONE
        live |= self._captured(node)
        at_end = live | head | set(exits(node))
        at_end |= entering(_NONE)
        self.entering[id(node)] = entering(at_end) | self._captured(node)
        # A closure that the body makes may outlive the loop.
        self.after[id(node)] = live | self._captured()
        return at_end | (self._effect(node.iter)[0] if isinstance(node, ast.For) else _NONE)


def _runs_at_once(helper: Any) -> bool:
    is_comprehension = helper.name.startswith("comprehension")
    return is_comprehension and not any(isinstance(x, _SCOPES) for x in s.walk(helper.body))


def annotate(function: ast.FunctionDef, names: s.Names) -> None:
    """Give each `if` and loop the attribute `live`, and each loop `entering` too, in inner functions also."""
    nodes = list(s.statements(function.body))
    statements = [x for x in nodes if isinstance(x, (ast.If, *s.LOOPS))]
    if statements:
        found = Liveness(function, names)
        for node in statements:
            vars(node)["live"] = found.after.get(id(node), _NONE)
            vars(node)["entering"] = found.entering.get(id(node), _NONE)
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            annotate(node, names)
