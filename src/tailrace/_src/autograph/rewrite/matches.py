"""Turns `match` into `if`, so that literals and guards can be tested on tensors.

Python still matches the structure. Each literal in a pattern becomes a capture, and is compared afterwards.
"""

from __future__ import annotations

import ast

from tailrace._src.autograph.rewrite import syntax as s


def _is_literal(pattern: ast.pattern) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return all(map(_is_literal, pattern.patterns))
    return isinstance(pattern, (ast.MatchValue, ast.MatchSingleton))


def _comparison(name: str, pattern: ast.pattern) -> ast.expr:
    if isinstance(pattern, ast.MatchOr):
        return ast.BoolOp(ast.Or(), [_comparison(name, option) for option in pattern.patterns])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(s.load(name), [ast.Is()], [ast.Constant(pattern.value)])
    assert isinstance(pattern, ast.MatchValue)
    return s.call("matches", s.load(name), pattern.value)


class Matches(s.Pass):
    def Match(self, node: ast.Match) -> list[ast.stmt]:
        self.descend(node)
        subject = self.names.new("subject")
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            rest = [s.at(statement, case.pattern) for statement in self._case(subject, case, rest)]
        return [s.assign(subject, node.subject), *rest]

    def _case(self, subject: str, case: ast.match_case, otherwise: list[ast.stmt]) -> list[ast.stmt]:
        tests: list[ast.expr] = []
        before: list[ast.stmt] = []
        if _is_literal(case.pattern):
            tests.append(_comparison(subject, case.pattern))
        elif isinstance(case.pattern, ast.MatchAs) and case.pattern.pattern is None:
            before = [s.assign(case.pattern.name, s.load(subject))] if case.pattern.name else []
        else:
            matched = self.names.new("matched")
            tests.append(s.load(matched))
            pattern = self._without_literals(case.pattern, tests)
            attempt = ast.match_case(pattern, None, [s.assign(matched, ast.Constant(True))])
            match = ast.Match(s.call("structure", s.load(subject)), [attempt])
            before = [s.assign(matched, ast.Constant(False)), match]
        tests += [case.guard] if case.guard else []
        if not tests:
            return before + case.body
        test = ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0]
        return [*before, ast.If(test, case.body, otherwise)]

    def _without_literals(self, pattern: ast.pattern, tests: list[ast.expr]) -> ast.pattern:
        if _is_literal(pattern):
            part = self.names.new("part")
            tests.append(_comparison(part, pattern))
            return s.at(ast.MatchAs(None, part), pattern)
        if isinstance(pattern, ast.MatchAs) and pattern.pattern:
            pattern.pattern = self._without_literals(pattern.pattern, tests)
        elif not isinstance(pattern, ast.MatchOr):
            for field in ("patterns", "kwd_patterns"):
                parts = getattr(pattern, field, [])
                parts[:] = [self._without_literals(part, tests) for part in parts]
        return pattern
