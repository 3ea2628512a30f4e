"""Remembers the names that a program asked for in vain, since a library may hide our error behind its own."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType

_BYSTANDERS = ("tailrace", "importlib", "_frozen_importlib")
_MOST_SHOWN = 5
# By dotted name, the package that last asked for it. The latest comes last.
_askers: dict[str, str] = {}


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def remember(dotted: str) -> None:
    """Note that the running code wants this name."""
    if dotted.endswith("__"):
        return
    packages = (_package(frame) for frame, _ in traceback.walk_stack(sys._getframe()))
    _askers.pop(dotted, None)
    _askers[dotted] = next((package for package in packages if package not in _BYSTANDERS), "")


def _shown(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the errors that the traceback of this one shows."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def note_for(error: BaseException) -> str | None:
    """Name what the packages that an error came through have lacked, unless the error says so itself."""
    errors = list(_shown(error))
    involved = {_package(frame) for each in errors for frame, _ in traceback.walk_tb(each.__traceback__)}
    names = [name for name, asker in _askers.items() if asker in involved]
    if not names or not isinstance(error, Exception) or names[-1] in str(error):
        return None
    return (
        f"tailrace stands in for TensorFlow here. Before this error, the program asked for"
        f" {', '.join(names[-_MOST_SHOWN:])}, which tailrace does not have. That may be the cause."
    )


def explain_at_exit() -> None:
    """Add that note to an error that ends the program."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        if note := note_for(error):
            error.add_note(note)
        previous(kind, error, frames)

    sys.excepthook = hook
