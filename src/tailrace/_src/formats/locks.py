"""Making the writers of one path take turns, across threads, processes and machines that share a disk.

Readers take no lock, so they neither wait nor need the right to write. They open what they need, and then
check that the file which names the rest is still the one that they read.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.core import files
from tailrace._src.core.paths import file_errors, is_remote
from tailrace._src.core.system import host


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
def sole_writer(path: str) -> Iterator[bool]:
    """Keep other writers of `path` waiting. Gives whether the system could."""
    if is_remote(path):
        yield False
        return
    name = files.hidden_stem(path) + "lock"
    with _handlers_put_off(), file_errors(path):
        files.make_parent(path)
        with host.locked(name) as is_locked:
            yield is_locked
