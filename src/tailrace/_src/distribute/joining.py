"""Ends a job whose ranks would wait for ever for one that has exited without joining.

MPICH's launcher does not notice that. `tailrace run` watches every rank itself. Without it, a rank that waits
to join has this file, as a script, count the ranks that are left on its machine.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_SECONDS_BETWEEN_LOOKS = 1.0
_CREDENTIALS = struct.Struct("3i")


def _launcher() -> int | None:
    """Return the process that has started this machine's ranks, if nothing else watches them."""
    if "TAILRACE_RANK_WATCHED" in os.environ or not {"PMI_FD", "MPI_LOCALNRANKS"} <= os.environ.keys():
        return None
    if sys.platform != "linux":
        return None
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as connection:
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return _CREDENTIALS.unpack(peer)[0] or None
    return None


def _living_children(parent: int) -> int:
    count = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, its_parent = path.read_bytes().rpartition(b")")[2].split()[:2]
            count += int(its_parent) == parent and state != b"Z"
    return count


def _watch(launcher: int, rank: int) -> None:
    """Look until the rank closes the standard input."""
    while not select.select([sys.stdin], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
        # With none in sight, not even this one, the launcher is not what it seemed.
        if 0 < _living_children(launcher) < int(os.environ["MPI_LOCALNRANKS"]):
            print("tailrace: a rank has exited without making the strategy. Ending the job.", file=sys.stderr)
            # The launcher needs a moment to pass that on, and takes a death by signal as the end of the job.
            time.sleep(0.2)
            os.kill(rank, signal.SIGKILL)
            return


@contextlib.contextmanager
def watching_other_ranks() -> Iterator[None]:
    """End the job if a rank of this machine is gone during a block that waits for all."""
    if (launcher := _launcher()) is None:
        yield
        return
    # MPI keeps the GIL while it waits, so a thread could not look.
    command = [sys.executable, "-I", __file__, str(launcher), str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        yield


if __name__ == "__main__":
    _watch(*map(int, sys.argv[1:]))
