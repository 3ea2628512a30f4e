"""Keeps the library's frames out of what users see."""

from __future__ import annotations

import dataclasses
import os
import sys
import warnings
from types import FrameType, TracebackType

from tailrace._src.core.source import KERAS_BACKEND, LIBRARY


@dataclasses.dataclass
class _Settings:
    # None until the program chooses.
    is_filtering: bool | None = None


_settings = _Settings()


def enable_traceback_filtering() -> None:
    """Leave the library's frames out of the tracebacks of `tf.function`s, as is the default."""
    _settings.is_filtering = True


def disable_traceback_filtering() -> None:
    """Keep the library's frames in tracebacks, as TAILRACE_FULL_TRACEBACK does."""
    _settings.is_filtering = False


def is_traceback_filtering_enabled() -> bool:
    """Whether the library's frames are left out of tracebacks."""
    chosen = _settings.is_filtering
    return not os.environ.get("TAILRACE_FULL_TRACEBACK") if chosen is None else chosen


def hide_library_frames(error: BaseException) -> None:
    """Leave only the user's frames in a traceback, unless filtering is off."""
    if not is_traceback_filtering_enabled():
        return
    kept, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith((LIBRARY, KERAS_BACKEND)):
            kept.append(entry)
        entry = entry.tb_next
    shorter = None
    for entry in reversed(kept):
        shorter = TracebackType(shorter, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = shorter


def warn(warning: Warning) -> None:
    """Issue a warning from the user's innermost line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(LIBRARY):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


EXPORTS = {
    "disable_traceback_filtering": "debugging.disable_traceback_filtering",
    "enable_traceback_filtering": "debugging.enable_traceback_filtering",
    "is_traceback_filtering_enabled": "debugging.is_traceback_filtering_enabled",
}
