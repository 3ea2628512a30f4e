"""The lock that a thread holds while it traces a function."""

from __future__ import annotations

import threading

# The lock that each blocked thread waits for.
_WAITING: dict[int, TracingLock] = {}


class TracingLock:
    """A re-entrant lock that cannot deadlock with others of its kind.

    Two threads may trace functions that call each other. One of them then goes on without the lock, which
    is safe because its holder cannot run until that thread has finished.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # The thread of each `with` block that is open, and whether it has the lock.
        self._entries: list[tuple[int, bool]] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        held = self._lock.acquire(blocking=False) or self._wait(thread)
        self._entries.append((thread, held))

    def __exit__(self, *exception: object) -> None:
        if self._entries.pop()[1]:
            self._lock.release()

    def _wait(self, thread: int) -> bool:
        _WAITING[thread] = self
        try:
            while not self._lock.acquire(timeout=0.02):
                if self._is_turn_of(thread):
                    return False
            return True
        finally:
            _WAITING.pop(thread, None)

    def _is_turn_of(self, thread: int) -> bool:
        """Whether the thread waits in a circle, and is the one chosen to break it."""
        circle: list[int] = []
        lock: TracingLock | None = self
        while lock is not None and (inside := lock._entries[-1:]) and inside[0][0] not in circle:
            circle.append(inside[0][0])
            lock = _WAITING.get(circle[-1])
        return circle[-1:] == [thread] and thread == min(circle)
