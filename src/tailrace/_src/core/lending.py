"""Turns at variables. A thread that writes a cell in place has borrowed it, and the others queue.

While a cell is lent, its `array` is the borrower's thread id. Native code reads the length of `QUEUE`: it
joins the queue instead of borrowing again at once, and a loop gives its cells back between two iterations.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import (
    forking,  # noqa: F401 (it must be there before a thread imports the rest)
    hooks,
)

_NAP_SECONDS = 1e-5
# These count naps, of about 70 microseconds each. After the first, a thread stops giving way to one that does
# not take its turn. After the second, it takes cells from a borrower that is blocked in Python. Either of
# those may be in a signal handler that waits for this very thread.
_COURTESY, _PATIENCE = 2_000, 5_000


@dataclasses.dataclass(eq=False, slots=True)
class _Ticket:
    """The ids of the cells that a thread is about to use, and of those among them that it will write."""

    thread: int
    used: set[int]
    written: set[int]
    # A reservation stays in the queue for as long as it lasts, and nobody loses patience with it.
    is_reservation: bool = False


# In the order of arrival. It is a dict because `del` makes no call, so no thread can run between the end of a
# wait and the use of the cells.
QUEUE: dict[_Ticket, None] = {}


def _ahead_of(ticket: _Ticket) -> list[_Ticket]:
    """Return the tickets that must have their turn first. Merely reading takes nobody's turn."""
    if len(QUEUE) == 1:
        return []
    earlier = list(itertools.takewhile(lambda other: other is not ticket, QUEUE.copy()))
    own = [other for other in earlier if other.thread == ticket.thread]
    # What came after this thread's own ticket may be waiting for that. Only readers never are.
    first_own = earlier.index(own[0]) if own else len(earlier)
    return [
        other
        for i, other in enumerate(earlier)
        if other.thread != ticket.thread
        and (i < first_own or not (other.written or other.is_reservation))
        and (ticket.written & other.used or (ticket.is_reservation and ticket.used & other.written))
    ]


def _wait(ticket: _Ticket, cells: Sequence[Any]) -> None:
    naps_while_lent = naps_while_free = 0
    while True:
        ahead = _ahead_of(ticket)
        if naps_while_free > _COURTESY:
            ahead = [other for other in ahead if other.is_reservation]
        borrowers = {held for held in [cell.array for cell in cells] if type(held) is int}
        if not borrowers and not ahead:
            return
        for borrower in borrowers:
            # A signal handler cannot wait for the code that it has interrupted.
            if borrower == ticket.thread or naps_while_lent > _PATIENCE:
                hooks.recall_cells(borrower)
        if borrowers:
            naps_while_lent += 1
        elif not any(other.is_reservation for other in ahead):
            naps_while_free += 1
        time.sleep(_NAP_SECONDS)


def wait_for(cells: Sequence[Any], written: Sequence[Any] = ()) -> None:
    """Wait until none of these cells is lent, and the threads that asked earlier have had their turn."""
    ticket = _Ticket(threading.get_ident(), set(map(id, cells)), set(map(id, written)))
    QUEUE[ticket] = None
    try:
        _wait(ticket, cells)
    finally:
        del QUEUE[ticket]


class Reservation:
    """During a `with` block, no other thread writes these cells. They may still read them."""

    def __init__(self, cells: Sequence[Any], written: Sequence[Any]) -> None:
        self._cells = cells
        self._ticket = _Ticket(threading.get_ident(), set(map(id, cells)), set(map(id, written)), True)

    def __enter__(self) -> None:
        try:
            QUEUE[self._ticket] = None
            if len(QUEUE) > 1 or int in [cell.array.__class__ for cell in self._cells]:
                _wait(self._ticket, self._cells)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        QUEUE.pop(self._ticket, None)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Let other threads write during a block."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


def _after_fork() -> None:
    for ticket in QUEUE.copy():
        if ticket.thread != threading.get_ident():
            del QUEUE[ticket]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
