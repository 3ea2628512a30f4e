"""What this thread is doing: which graph it builds and which tapes listen."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from tailrace._src.core.hooks import detours
from tailrace._src.core.placement import ANYWHERE, HOST, Placement, thread
from tailrace._src.core.source import Source, located, user_line

if TYPE_CHECKING:
    from tailrace._src.core.builder import GraphBuilder
    from tailrace._src.core.graph import Node
    from tailrace._src.core.records import Listener


class _Context(threading.local):
    builder: GraphBuilder | None = None
    tapes: tuple[Listener, ...] = ()
    # Set while nodes are replayed or differentiated, so that the new ones keep their line and placement.
    source: Source | None = None
    placement: Placement = ANYWHERE
    # The `tf.distribute` strategy whose scope is open, and the replica that is running.
    strategy: Any = None
    replica: Any = None
    # The `StateLog` of the innermost `recompute_grad` that is running.
    state_log: Any = None
    # For each open `tf.name_scope`, what goes before the name of a variable.
    name_prefixes: tuple[str, ...] = ("",)
    # The functions of the open `tf.variable_creator_scope`s, outermost first.
    variable_creators: tuple[Any, ...] = ()
    # How many custom gradients are being traced inside each other.
    custom_gradient_depth = 0
    # In a shallow trace, the `Untraced` that stands for the gradient functions that are left out.
    untraced: Any = None
    # Set where eager operations must not run as compiled kernels.
    is_numpy_only = False


context = _Context()


def switch(builder: GraphBuilder | None, tapes: tuple[Listener, ...]) -> None:
    """Set this thread's builder and tapes. Nothing else may write them."""
    was_plain = context.builder is None and not context.tapes
    context.builder, context.tapes = builder, tapes
    if was_plain != (builder is None and not tapes):
        if was_plain:
            detours.begin()
        else:
            detours.end()


@contextlib.contextmanager
def using(builder: GraphBuilder | None, tapes: tuple[Listener, ...] = ()) -> Iterator[None]:
    """Run a block with another builder and other tapes. `using(None)` is plain eager mode."""
    saved = context.builder, context.tapes
    switch(builder, tapes)
    try:
        yield
    finally:
        switch(*saved)


@contextlib.contextmanager
def setting(**values: Any) -> Iterator[None]:
    """Give attributes of `context` other values during a block. For the builder and tapes see `using`."""
    saved = {name: getattr(context, name) for name in values}
    vars(context).update(values)
    try:
        yield
    finally:
        vars(context).update(saved)


def attributed_to(source: Source | None) -> AbstractContextManager[None]:
    """Give the nodes and errors of a block this line. With None they take the stack's again."""
    return setting(source=source, placement=ANYWHERE)


def on_behalf_of(node: Node) -> AbstractContextManager[None]:
    """Give the nodes and errors of a block the line and the placement of this node."""
    return setting(source=node.source, placement=node.placement)


@contextlib.contextmanager
def on_device(device: str | None) -> Iterator[None]:
    """Place the nodes that a block traces, or else the calls that it makes. None undoes outer blocks."""
    holder = context.builder or thread
    is_detour = holder is thread and device not in (None, HOST)
    saved = holder.device
    holder.device = device or (HOST if holder is thread else None)
    if is_detour:
        detours.begin()
    try:
        yield
    finally:
        holder.device = saved
        if is_detour:
            detours.end()


def undistributed() -> AbstractContextManager[None]:
    """Leave any strategy's scope, to make a variable that belongs to this process alone."""
    return setting(strategy=None)


@contextlib.contextmanager
def as_replica(replica: Any) -> Iterator[None]:
    """Run a block as a replica, in its strategy's scope."""
    # A function has other graphs for each replica, which its native entry knows nothing of.
    detours.begin()
    try:
        with setting(strategy=replica.strategy, replica=replica):
            yield
    finally:
        detours.end()


def current_line() -> Source | None:
    """Return the user's line that is being run or traced."""
    return context.source or user_line()


def at_user_line(message: str) -> str:
    """Return an error's message, followed by the user's line that is being run or traced."""
    return located(message, current_line())
