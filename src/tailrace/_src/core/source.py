"""Finding the user's line, so that every node and error can name it."""

from __future__ import annotations

import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

LIBRARY = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
KERAS_BACKEND = os.path.join(os.path.dirname(LIBRARY[:-1]), "keras_tailrace", "")
_passed_over: tuple[str, ...] = (LIBRARY, KERAS_BACKEND)


class Source(NamedTuple):
    """One line of the user's program."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        where = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{where}\n    {text}" if text else where


def pass_over(folder: str) -> None:
    """Let errors name the line that calls the package in this folder, and not one inside it."""
    global _passed_over
    _passed_over += (os.path.join(folder, ""),)


def user_line(libraries: str | tuple[str, ...] = ()) -> Source | None:
    """Return the innermost line on the stack that is outside this library, or outside these folders."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(libraries or _passed_over):
            return Source(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def located(message: str, source: Source | None) -> str:
    """Return `message` followed by the line that it is about."""
    return f"{message}\n{source}" if source else message
