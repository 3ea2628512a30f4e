"""Ctrl-C, on any system."""

import _thread
import contextlib
import signal
import threading

import pytest


@contextlib.contextmanager
def ended_by_ctrl_c(wait):
    """Interrupt a block once `wait()` has returned on another thread."""
    # A job that a shell starts in the background ignores the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=lambda: (wait(), _thread.interrupt_main()), daemon=True).start()
            yield
    finally:
        signal.signal(signal.SIGINT, usual)
