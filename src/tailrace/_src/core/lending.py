"""Turns at variables. A thread that writes a cell in place has borrowed it, and the others queue.

While a cell is lent, its `array` is the borrower's thread id. Native code reads the length of `QUEUE`: it
joins the queue instead of borrowing again at once, and a loop gives its cells back between two iterations.
"""

from __future__ import annotations

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

_NAP_SECONDS = 1e-5
# These count naps, of about 70 microseconds each. After the first, a thread stops giving way to one that does
# not take its turn. After the second, it takes cells from a borrower that is blocked in Python. Either of
# those may be in a signal handler that waits for this very thread.
_COURTESY, _PATIENCE = 2_000, 5_000


@dataclasses.dataclass(eq=False, slots=True)
class _Ticket:
    thread: int
    cells: set[int]


QUEUE: list[_Ticket] = []
# Each takes a thread's id. If that thread has been interrupted by Python code while it has borrowed cells,
# the function returns them, and sees to it that the thread borrows them again before it goes on.
RECALLS: list[Callable[[int], None]] = []


def _is_behind_another(ticket: _Ticket) -> bool:
    for other in QUEUE.copy():
        if other is ticket:
            break
        if other.thread != ticket.thread and not other.cells.isdisjoint(ticket.cells):
            return True
    return False


def wait_for(cells: Sequence[Any]) -> None:
    """Wait until none of these cells is lent, and the threads that asked for one earlier have had it."""
    ticket = _Ticket(threading.get_ident(), set(map(id, cells)))
    naps_while_lent = naps_while_free = 0
    try:
        QUEUE.append(ticket)
        while True:
            borrowers = {array for cell in cells if type(array := cell.array) is int}
            if not borrowers and (naps_while_free > _COURTESY or not _is_behind_another(ticket)):
                return
            for borrower in borrowers:
                # A signal handler cannot wait for the code that it has interrupted.
                if borrower == ticket.thread or naps_while_lent > _PATIENCE:
                    for recall in RECALLS.copy():
                        recall(borrower)
            if borrowers:
                naps_while_lent += 1
            else:
                naps_while_free += 1
            time.sleep(_NAP_SECONDS)
    finally:
        if ticket in QUEUE:
            QUEUE.remove(ticket)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=QUEUE.clear)
