"""Which device the user asked for: a thread's, for the calls that it makes, and a node's own.

A node also knows its replica, under a strategy that has several in this process.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from tailrace._src.core.context import context
from tailrace._src.core.hooks import detours
from tailrace._src.core.source import Source

# Native code and NumPy. The other devices, such as "GPU:0" and "XLA_CPU:0", are XLA's.
HOST = "CPU:0"


class _Thread(threading.local):
    device = HOST


thread = _Thread()


class _Placed(Source):
    """A line inside `tf.device` or a replica. Replays and gradients hand on a node's line, and so these."""

    device: str | None = None
    replica: int | None = None


def _marked(source: Source | None, device: str | None, replica: int | None) -> Source:
    marked = _Placed(*(source or ("<unknown>", 0, "<unknown>")))
    marked.device, marked.replica = device, replica
    return marked


def device_of(source: Source | None) -> str | None:
    """Return the device of the nodes that have this line, or None if they run where they are called."""
    return source.device if type(source) is _Placed else None


def replica_of(source: Source | None) -> int | None:
    """Return which replica of this process the nodes that have this line belong to, if any."""
    return source.replica if type(source) is _Placed else None


def placed(source: Source | None, device: str) -> Source:
    """Return a line that has a device. One that it has already stays."""
    return _marked(source, device_of(source) or device, replica_of(source))


def in_replica(source: Source | None, replica: int | None) -> Source:
    """Return a line that belongs to a replica, or to none."""
    return _marked(source, device_of(source), replica)


@contextlib.contextmanager
def on_device(device: str | None) -> Iterator[None]:
    """Place the nodes that a block traces, or else the calls that it makes. None undoes outer blocks."""
    holder = context.builder or thread
    is_detour = holder is thread and device not in (None, HOST)
    saved, holder.device = holder.device, device or (HOST if holder is thread else None)
    if is_detour:
        detours.begin()
    try:
        yield
    finally:
        holder.device = saved
        if is_detour:
            detours.end()
