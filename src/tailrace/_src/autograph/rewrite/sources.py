"""Finds the syntax tree of a function, and makes sure that it is the code that is running."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from tailrace._src.autograph.rewrite import syntax as s

# Instructions that differ with what was compiled alongside: a notebook compiles a statement at a time.
_INCIDENTAL = ("JUMP_FORWARD", "JUMP_BACKWARD", "NOP", "PUSH_NULL", "EXTENDED_ARG", "RETURN_", "NOT_TAKEN")
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_CHECK": "LOAD_FAST", "LOAD_FAST_BORROW": "LOAD_FAST"}
# What `%time` and `%%time` call the code that they run, and how IPython spells them in Python.
_MAGIC_FILES = ("<timed exec>", "<timed eval>")
_MAGIC_CALL = re.compile(r"get_ipython\(\)\.run_(?:cell|line)_magic(\('time', .*\))$")


class NoSource(Exception):
    """A function cannot be converted. The message says why, and what to do about it."""


class Definition(NamedTuple):
    """A function's tree, which must not be changed, and the name of the class that it is in, if any."""

    node: ast.FunctionDef | ast.Lambda
    owner: str


class _File:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        with warnings.catch_warnings():
            # The import has shown them already.
            warnings.simplefilter("ignore")
            self.statements = ast.parse(text, path).body
        # A call on an imported name compiles to other instructions.
        self.imports = [x for x in self.statements if isinstance(x, (ast.Import, ast.ImportFrom))]
        self._compiled: dict[int, list[CodeType]] = {}

    def find(self, code: CodeType) -> Definition | None:
        """Return the definition that compiles to `code`."""
        for statement in self.statements:
            if s.first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
                found = _choose(list(_definitions(statement, code, "")), code)
                if found and any(_is_same(code, x, found.node) for x in self._codes(statement, code)):
                    return found
        return None

    def _codes(self, statement: ast.stmt, like: CodeType) -> list[CodeType]:
        if id(statement) not in self._compiled:
            flags = (like.co_flags & __future__.annotations.compiler_flag) | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module = ast.Module([*self.imports, statement], [])
                code = compile(module, self.path, "exec", flags, dont_inherit=True)
            self._compiled[id(statement)] = list(s.codes_in(code))
        codes = self._compiled[id(statement)]
        return [x for x in codes if (x.co_name, x.co_firstlineno) == (like.co_name, like.co_firstlineno)]


_parsed = functools.lru_cache(maxsize=16)(_File)


def _definitions(node: Any, code: CodeType, owner: str) -> Iterator[Definition]:
    line = code.co_firstlineno
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        if s.first_line(node) == line and getattr(node, "name", "<lambda>") == code.co_name:
            yield Definition(node, owner)
    elif isinstance(node, ast.ClassDef):
        owner = node.name
    for child in s.children(node):
        if not hasattr(child, "lineno") or s.first_line(child) <= line <= child.end_lineno:
            yield from _definitions(child, code, owner)


def _choose(found: list[Definition], code: CodeType) -> Definition | None:
    """Of the lambdas on one line, take the innermost whose body has all the instructions of `code`."""
    if len(found) < 2:
        return found[0] if found else None
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if d]

    def covers(body: Any) -> bool:
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        overlapping = [(first, last) for first, last in spans if last > start and first < end]
        inside = [(first, last) for first, last in spans if start <= first and last <= end]
        return bool(inside) and set(overlapping) <= set(inside)

    covering = [x for x in found if isinstance(x.node, ast.Lambda) and covers(x.node.body)]
    return covering[-1] if covering else None


def _instructions(code: CodeType, ignored: set[int]) -> set[Any]:
    """Return what each instruction does and where it comes from, in a form that layout does not change."""
    found: set[Any] = set()
    for inner in s.codes_in(code):
        found.add(inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount])
        for instruction in dis.get_instructions(inner):
            name, value, place = instruction.opname, instruction.argval, instruction.positions
            if place is None or place.lineno is None or place.lineno in ignored:
                continue
            found.add(place)
            if name.startswith(_INCIDENTAL) or (name == "LOAD_CONST" and value is None):
                continue
            if instruction.opcode in dis.hasjrel or isinstance(value, CodeType):
                name, value = name.replace("_FORWARD", "").replace("_BACKWARD", ""), None
            found.add((place, _SYNONYMS.get(name, name), value if type(value) is frozenset else repr(value)))
    return found


def _is_same(running: CodeType, fresh: CodeType, node: ast.AST) -> bool:
    if running == fresh:
        return True
    asserts = []
    if any("@pytest_ar" in code.co_names for code in s.codes_in(running)):
        # pytest compiles its own version of each `assert`, in which we can only find the same constants.
        asserts = [x for x in s.walk([node]) if isinstance(x, ast.Assert)]
        constants = {repr(x.argval) for code in s.codes_in(running) for x in dis.get_instructions(code)}
        tested = [x for x in s.walk(x.test for x in asserts) if isinstance(x, ast.Compare)]
        literals = [x.value for test in tested for x in test.comparators if isinstance(x, ast.Constant)]
        if not constants.issuperset(map(repr, literals)):
            return False
    ignored = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    return _instructions(running, ignored) == _instructions(fresh, ignored)


def _magic_bodies() -> Iterator[str]:
    """Yield the code that was given to IPython's magics, the latest first.

    IPython does not keep it under the name that it is compiled with, but keeps the cell that made the call.
    """
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is None:
        return
    for path in reversed(list(linecache.cache)):
        entry = linecache.cache.get(path, ())
        lines = entry[2] if len(entry) > 1 else ()
        for call in filter(None, (_MAGIC_CALL.search(line) for line in lines)):
            with contextlib.suppress(SyntaxError, ValueError):
                yield shell.transform_cell(ast.literal_eval(call[1])[-1])


def _typed_texts(path: str) -> Iterator[str]:
    """Yield the code that was typed at a prompt under this name, or given to `python -c`.

    From 3.13, Python keeps that by code object. Not every key is known here: a class that converted code
    defines has other qualified names.
    """
    if path.startswith(_MAGIC_FILES):
        yield from _magic_bodies()
    entries = getattr(linecache, "_interactive_cache", {}).copy()
    yield from {"".join(entry[2]) for key, entry in entries.items() if key[0] == path}


def definition_of(function: FunctionType) -> Definition:
    """Return the tree of a function, or raise NoSource."""
    code, path, text = function.__code__, function.__code__.co_filename, ""
    for _ in ("the text that Python has kept", "the file as it is now"):
        # `linecache` knows about encodings, line ends, zipped modules and the cells of notebooks.
        lines = linecache.getlines(path, function.__globals__)
        text = "".join(lines).removeprefix("\ufeff") or text
        try:
            if found := _parsed(path, text).find(code):
                return found
        except (SyntaxError, ValueError):
            pass
        linecache.checkcache(path)
    for body in _typed_texts(path):
        with contextlib.suppress(SyntaxError, ValueError):
            if found := _parsed(path, body).find(code):
                return found
    if text:
        raise NoSource(
            f"its source code in {path} is not the code that is running, so the file must have been edited"
            " since it was imported. Reload the module or restart Python"
        )
    raise NoSource(
        "its source code is not available, as happens with `exec` and at the prompt of Python before 3.13."
        " Define it in a file or a notebook"
    )
