"""Making the writers of one path take turns, across threads, processes and machines that share a disk.

Readers take no lock, so they neither wait nor need the right to write. They open what they need, and then
check that the file which names the rest is still the one that they read.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.core import files, hooks
from tailrace._src.core.paths import file_errors, is_remote

if sys.platform != "win32":
    import fcntl

# What a file system answers if it is mounted without locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
# The open lock files, and the thread of each.
_OPEN: dict[int, int] = {}


@hooks.after_fork.add
def _close_in_child() -> None:
    """A child shares its parent's open files, and so would keep the locks of a killed parent."""
    for handle, thread in list(_OPEN.items()):
        if thread != threading.get_ident():
            del _OPEN[handle]
            os.close(handle)


@contextlib.contextmanager
def _handlers_put_off() -> Iterator[None]:
    """Run Python's signal handlers after a block. One that saved inside it would wait for its own thread."""
    process = os.getpid()

    def put_off(handler: Callable[..., Any], number: int, frame: Any) -> None:
        if os.getpid() == process:
            due.callback(handler, number, frame)
        else:
            handler(number, frame)

    # Only the main thread runs handlers, and only it may set them.
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    with contextlib.ExitStack() as due, contextlib.ExitStack() as restoring:
        for number in numbers:
            # KeyboardInterrupt need not wait: it leaves what a kill would.
            if callable(handler := signal.getsignal(number)) and handler is not signal.default_int_handler:
                restoring.callback(signal.signal, number, handler)
                signal.signal(number, functools.partial(put_off, handler))
        yield


@contextlib.contextmanager
def _opened(name: str) -> Iterator[int]:
    # A file, not the folder: NFS tells other machines only of locks on files that are open for writing.
    handle = os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    _OPEN[handle] = threading.get_ident()
    try:
        # Others who may write to the folder must be able to wait, whatever this user's umask.
        with contextlib.suppress(OSError):
            os.fchmod(handle, 0o666)
        yield handle
    finally:
        del _OPEN[handle]
        with contextlib.suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_UN)
        os.close(handle)


def _lock(handle: int) -> bool:
    """Wait for a file's lock, which the system frees if its holder is killed. False if there are none."""
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True


@contextlib.contextmanager
def sole_writer(path: str) -> Iterator[bool]:
    """Keep other writers of `path` waiting. Gives whether the system could."""
    if sys.platform == "win32" or is_remote(path):
        yield False
        return
    name = files.hidden_stem(path) + "lock"
    with _handlers_put_off(), file_errors(path):
        files.make_parent(path)
        while True:
            with _opened(name) as handle:
                # Each holder deletes the file, so the one that was waited for may count no longer.
                if (is_locked := _lock(handle)) and not files.is_still_at(handle, name):
                    continue
                try:
                    yield is_locked
                    return
                finally:
                    with contextlib.suppress(OSError):
                        os.unlink(name)
