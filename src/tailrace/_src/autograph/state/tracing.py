"""What AutoGraph knows during one trace, chiefly how old each mutable object is.

An object that was made inside a branch or loop may change freely there. The changes to an older one are
merged, and those to one that is older than the trace cannot be kept.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import GeneratorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tailrace._src.autograph.libraries import is_library_class
from tailrace._src.autograph.state.aliases import Aliases
from tailrace._src.core.context import at_user_line, current_line
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import Source, located
from tailrace._src.core.tensor import SymbolicTensor
from tailrace._src.core.tree import UNBOUND as UNBOUND
from tailrace._src.core.tree import Marker
from tailrace._src.core.tree import attributes_of as attributes_of

if TYPE_CHECKING:
    from tailrace._src.autograph.state.journal import Place, TracedBlock

T = TypeVar("T")
CONTAINERS = (list, dict, set, collections.deque, bytearray, np.ndarray)


# A value that nothing will read, such as the result of a function that has not returned yet.
NOTHING = Marker("<nothing>")


class Unreachable(BaseException):
    """Stops tracing where every path has ended in an error that the graph raises."""


def refusal(message: str, source: Source | None = None) -> OperatorNotAllowedInGraphError:
    """Make the error for Python that no graph can stand for."""
    error = OperatorNotAllowedInGraphError(located(message, source or current_line()))
    vars(error)["_is_final"] = True
    return error


# What the text for a value ends in, if only the graph knows the value.
UNKNOWN = "known when the graph runs>"


def real_text(value: T) -> T:
    """Return a value that is used as data. Text that was made from an unknown value is fit only to print."""
    if isinstance(value, str) and UNKNOWN in value:
        message = (
            f"The text {value!r:.100} was made from a value that depends on a tensor condition or loop, so it"
            " can only be printed. Use `tf.strings.as_string`, or index a list with the number."
        )
        raise OperatorNotAllowedInGraphError(at_user_line(message))
    return value


class Tracing:
    """The state of one trace."""

    def __init__(self, enabled: bool, recording: bool = True) -> None:
        self.enabled, self.recording = enabled, recording
        # The tensor branches and loops that are being traced, outermost first.
        self.blocks: list[TracedBlock] = []
        # It ticks when a block begins. Holding the objects keeps their ids from being used again.
        self.clock = 0
        self.born: dict[int, tuple[Any, int]] = {}
        # The journal of what a function's trace writes to objects from before it.
        self.outside: TracedBlock | None = None
        # Its `Watch` of what it reads from them, and its `Draws`, or None. Both belong to `captures`.
        self.watch: Any = None
        self.draws: Any = None
        # The attributes in which it has found a number, string or tensor from before the trace.
        self.settings: set[tuple[int, str]] = set()
        # Places in objects from before the trace: those that the trace uses as its own variables, and
        # those whose change is a Python side effect, with the value that stays and its time.
        self.adopted: set[tuple[int, Any]] = set()
        self.kept: dict[tuple[int, Any], tuple[Any, int]] = {}
        self.aliases = Aliases()
        # The dicts that have a key on some paths only.
        self.partial: dict[int, Any] = {}
        # The dicts, and views of them, whose order differs by path.
        self.unordered: dict[int, Any] = {}
        # By the code of a loop's body, the places that it wrote, each with the block that made it.
        self.written: dict[int, list[tuple[Place, TracedBlock | None]]] = {}
        self.is_running = False
        self.cleanups: list[Callable[[], None]] = []
        self.quotes: dict[str, tuple[Any, str]] = {}
        # Whether a Python loop is running that a tensor may yet end.
        self.unrolling = False
        # A `tf.Variable` that meets a tensor at the end of a branch or iteration is read there. These are the
        # cells of those that were, and the ids of those that must stay themselves, as a loop writes them.
        self.read_at_joins: list[Any] = []
        self.kept_apart: set[int] = set()

    def keep(self, place: Place, value: Any) -> None:
        """Let a write stay as a Python side effect. The blocks that are being traced will not undo it."""
        self.kept[place.identity] = value, self.clock

    def age(self, value: object) -> int:
        """Return when an object was made. Before the trace is -1."""
        if type(value) is SymbolicTensor:
            builder: Any = value._owner
            while builder is not None and builder not in self.blocks:
                builder = builder.parent
            return builder.began if builder else 0
        found = self.born.get(id(value))
        return found[1] if found else -1


class _Active(threading.local):
    def __init__(self) -> None:
        # Converted code also runs outside any trace, as the function given to `py_function` does.
        self.tracing = Tracing(enabled=True, recording=False)


active = _Active()


@contextlib.contextmanager
def new_tracing(enabled: bool) -> Iterator[Tracing]:
    """Begin the state of a trace, in which functions are converted or not."""
    outer, active.tracing = active.tracing, Tracing(enabled)
    try:
        yield active.tracing
    finally:
        active.tracing = outer


def new(value: T) -> T:
    """Note that an object has just been made."""
    tracing = active.tracing
    if tracing.recording:
        tracing.born.setdefault(id(value), (value, tracing.clock))
    return value


def is_mutable_class(kind: type) -> bool:
    """Whether converted code could change an instance."""
    if issubclass(kind, (*CONTAINERS, SimpleNamespace, GeneratorType)) or hasattr(kind, "__next__"):
        return True
    return not issubclass(kind, (tuple, type)) and not is_library_class(kind)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(dict.values(value))
    if type(value) in (list, tuple, collections.deque):
        return list(value)
    return list(attributes_of(value).values())


def _holders(values: list[Any], index: int) -> int:
    return sys.getrefcount(values[index])


_PLAIN = {int, float, bool, str, bytes, type(None)}
_ALONE = _holders([object()], 0)


def note_made(box: list[Any], holders: int = 0) -> None:
    """Note as new each object in a list, and its parts, if only `holders` others refer to it."""
    for i in range(len(box)):
        kind = type(box[i])
        if kind in _PLAIN or _holders(box, i) > _ALONE + holders:
            continue
        if kind is tuple or is_mutable_class(kind):
            note_parts(box[i] if kind is tuple else new(box[i]))


def note_parts(value: Any) -> None:
    """Note as new the parts of a new object that nothing else refers to."""
    note_made(_parts(value), 1)
