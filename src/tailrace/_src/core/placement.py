"""Where work runs: a thread's device, for the calls that it makes, and a node's own device and replica."""

from __future__ import annotations

import threading
from typing import NamedTuple

# Native code and NumPy. The other devices, such as "GPU:0" and "XLA_CPU:0", are XLA's.
HOST = "CPU:0"


class Placement(NamedTuple):
    """Where a node runs. Its replays and its gradient run there too."""

    # None means wherever the function is called.
    device: str | None = None
    # Which replica of this process the node belongs to, under a strategy that has several.
    replica: int | None = None


ANYWHERE = Placement()


class _Thread(threading.local):
    device = HOST


thread = _Thread()
