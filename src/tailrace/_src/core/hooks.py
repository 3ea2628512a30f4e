"""The ways in which a higher layer steps into the work of a lower one, which may not import it.

A hook is a list, so that one which nobody uses costs a hot path a single test, in Python or in native code.
"""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from tailrace._src.core.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")


class Hook(list[Callable[P, None]]):
    """Functions that are all called when the hook is. They serve every thread."""

    def add(self, function: Callable[P, None]) -> Callable[P, None]:
        """Add a function, unless it is there. This also serves as a decorator."""
        if function not in self:
            self.append(function)
        return function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        # A function may remove itself.
        for function in self.copy():
            function(*args, **kwargs)


class Service(Generic[P, R]):
    """One function of a higher layer, which is imported when it is first called."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    @functools.cached_property
    def _function(self) -> Callable[P, R]:
        return getattr(importlib.import_module(self._module), self._name)  # type: ignore[no-any-return]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)


# Gets a primitive or a function, eager operands of which one is large, and attributes. Returns the results
# of a compiled kernel, or None if NumPy is to compute them.
eager_kernel: Service[[Any, Sequence[Any], dict[str, Any]], list[Tensor] | None] = Service(
    "tailrace._src.function.eager.kernels", "run"
)
# Gets the name of a native loop over strings and its number of operands. Returns the loop, or None if this
# build of Python cannot have one.
string_kernel: Service[[str, int], Callable[..., None] | None] = Service(
    "tailrace._src.native.python.string_kernels", "compiled"
)
# `Dataset.save` and `Dataset.load`.
save_dataset: Service[..., None] = Service("tailrace._src.formats.saved_datasets", "save")
load_dataset: Service[..., Any] = Service("tailrace._src.formats.saved_datasets", "load")
# Gets an object, and functions that take it. They and its overriding methods are about to run unconverted.
methods_run: Service[..., None] = Service("tailrace._src.autograph.captures.following", "methods_run")
# Gets a variable's cell before an operation uses it. A checkpoint may have a value waiting for it.
before_variable_use: Hook[[Any]] = Hook()
# Gets an applied primitive, its attributes and its results. Only a detoured thread is sure to reach it.
after_operation: Hook[[Any, dict[str, Any], Sequence[Tensor]]] = Hook()
# Gets each trace that is about to run, for `tf.summary.trace_on`. Only a detoured call reaches it.
before_trace_run: Hook[[Any]] = Hook()
# Gets a thread's id. If Python code has interrupted that thread while it has borrowed cells, the function
# returns them, and sees to it that the thread borrows them again before it goes on. See `lending`.
recall_cells: Hook[[int]] = Hook()
# Gets an action, has rank 0 do it, and waits for that. It is empty unless this process is one of several.
on_first_rank: Hook[[Callable[[], Any]]] = Hook()
# Called in the child after `os.fork`, where no other thread exists any more. See `forking`.
after_fork: Hook[[]] = Hook()


def once_per_job(action: Callable[[], Any]) -> None:
    """Do something once for the whole job. Every rank calls this, and goes on when rank 0 has done it."""
    if on_first_rank:
        on_first_rank(action)
    else:
        action()


class _OwnDetours(threading.local):
    count = 0


class _Detours(list[None]):
    """Reasons why a call cannot go straight to native code or to NumPy, such as a tape or a trace.

    The list has an entry for each reason of any thread. Its length is far cheaper to read than
    thread-local state, so a caller asks whose the reasons are only if there are some.
    """

    __slots__ = ("own", "shared")

    def __init__(self) -> None:
        self.own = _OwnDetours()
        # The names of the reasons that hold for every thread.
        self.shared: list[str] = []

    def begin(self) -> None:
        """Add a reason for this thread."""
        self.append(None)
        self.own.count += 1

    def end(self) -> None:
        """Undo `begin`."""
        self.own.count -= 1
        self.pop()

    def set_shared(self, reason: str, holds: bool) -> None:
        """Add or remove a reason for every thread."""
        if holds and reason not in self.shared:
            self.append(None)
            self.shared.append(reason)
        elif not holds and reason in self.shared:
            self.shared.remove(reason)
            self.pop()

    def hold_here(self) -> bool:
        """Whether this thread's calls are detoured."""
        return bool(self and (self.own.count or self.shared))


detours = _Detours()
