"""What `locals()`, `vars()` and `dir()` give in converted code."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import Any

from tailrace._src.autograph.state.tracing import UNBOUND, new
from tailrace._src.autograph.values import choices


def _own(frame: Mapping[str, Any], names: Sequence[str], code: CodeType) -> dict[str, Any]:
    # What is no variable of the code at all was put there by `exec`.
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    names = [*names, *(name for name in frame if name not in variables)]
    found = {name: frame[name] for name in names if frame.get(name, UNBOUND) is not UNBOUND}
    for value in found.values():
        choices.note_partial(found, value)
    return new(found)


def own_variables(frame: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return those of the caller's variables that the user wrote, and that are bound."""
    return _own(frame, names, sys._getframe(1).f_code)


def own_names(frame: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    """Return `dir()`."""
    return new(sorted(choices.whole(_own(frame, names, sys._getframe(1).f_code))))
