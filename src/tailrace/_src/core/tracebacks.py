"""Keeps the library's frames out of what users see."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType, TracebackType

from tailrace._src.core.source import KERAS_BACKEND, LIBRARY


def hide_library_frames(error: BaseException) -> None:
    """Leave only the user's frames in a traceback, unless TAILRACE_FULL_TRACEBACK is set."""
    if os.environ.get("TAILRACE_FULL_TRACEBACK"):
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
