"""Writing variables in place. A thread that writes a cell has borrowed it, and the others queue.

While a cell is lent, its `array` is the borrower's thread id. Native code reads the length of `QUEUE`: it
joins the queue instead of borrowing again at once, and a loop gives its cells back between two iterations.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace._src.core import (
    forking,  # noqa: F401 (it must be there before a thread imports the rest)
    gil,
    hooks,
)
from tailrace._src.core.arrays import aligned_copy

if TYPE_CHECKING:
    from tailrace._src.core.tensor import Array, Cell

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
# Every cell, by its id, so that a forked child can take back those that were lent.
CELLS: weakref.WeakValueDictionary[int, Cell] = weakref.WeakValueDictionary()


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
        gil.unlocked(time.sleep, _NAP_SECONDS)


@gil.atomic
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

    @gil.atomic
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


def modify(cell: Cell, write: Callable[[Array], object]) -> None:
    """Let `write` change a cell's array in place. It is copied first if anything else can see it."""
    while not _try_to_modify(cell, write):
        pass


@gil.atomic
def _try_to_modify(cell: Cell, write: Callable[[Array], object]) -> bool:
    """Return False if a signal handler took the cell before the write, which the cell has then missed."""
    thread, taken = threading.get_ident(), []
    # This shows the reference count of what only one local variable refers to.
    unshared = object()

    def recall(borrower: int) -> None:
        if cell.array is thread and threading.get_ident() == borrower == thread:
            taken.append(np.array(cell.lent))
            cell.array, cell.lent = aligned_copy(taken[0]), None

    if QUEUE:
        wait_for([cell], [cell])
    while (array := cell.array).__class__ is int:
        wait_for([cell], [cell])
    try:
        cell.lent, cell.array = array, thread
        # A call would let a signal handler start before it can recall the cell.
        hooks.recall_cells += (recall,)
        if not isinstance(array, np.ndarray):
            array = aligned_copy(np.asarray(array))
        shared = sys.getrefcount(array) > sys.getrefcount(unshared) + (array is cell.lent)
        if (owner := array.base) is not None:
            # An aligned array is a view, of memory that nothing else may refer to either.
            shared |= sys.getrefcount(owner) > sys.getrefcount(unshared) + 1
            shared |= type(owner) is not np.ndarray or owner.base is not None or not owner.flags.writeable
        if shared or not array.flags.writeable:
            array = aligned_copy(array)
        gil.unlocked(write, array)
    finally:
        if cell.array is thread:
            cell.array, cell.lent = array, None
        hooks.recall_cells.remove(recall)
    return not taken or taken[0].tobytes() == array.tobytes()


@hooks.after_fork.add
def _after_fork() -> None:
    for ticket in QUEUE.copy():
        if ticket.thread != threading.get_ident():
            del QUEUE[ticket]
    for cell in list(CELLS.values()):
        if isinstance(cell.array, int) and cell.array != threading.get_ident():
            cell.array, cell.lent = cell.lent, None
