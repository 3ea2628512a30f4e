"""Event files: a run of records, each with its length and two checksums."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import struct
import time
import weakref
from typing import Any

from tailrace._src.core import forking
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.formats import protos
from tailrace._src.formats.checksums import masked_crc
from tailrace._src.formats.summary import scopes

_serials = itertools.count()


class SummaryWriter:
    """Where summaries go. `create_file_writer` makes one."""

    _is_closed = False

    def as_default(self, step: Any = None) -> contextlib.AbstractContextManager[SummaryWriter]:
        """Send a block's summaries to this writer. `step` is for those that are given none."""
        self._check_open()
        return self._as_default({} if step is None else {"step": step})

    @contextlib.contextmanager
    def _as_default(self, more: dict[str, Any]) -> Any:
        with scopes.scope(writer=self, **more):
            yield self

    def set_as_default(self, step: Any = None) -> None:
        """Send this thread's summaries to this writer from now on."""
        self._check_open()
        scopes.set_default("writer", self)
        if step is not None:
            scopes.set_default("step", step)

    def init(self) -> None:
        """Do nothing: a writer is ready from the start."""
        self._check_open()

    def flush(self) -> None:
        """Do nothing: each summary is in the file as soon as it is written."""

    def close(self) -> None:
        """Close the file. The writer cannot be used afterwards."""
        self._is_closed = True

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("SummaryWriter is already closed.")

    def _write(self, **fields: Any) -> bool:
        """Add an event with these fields, and return whether it was kept."""
        return False


class _FileWriter(SummaryWriter):
    def __init__(self, folder: str, suffix: str) -> None:
        origin = f"{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_serials)}"
        self._path = os.path.join(folder, f"events.out.tfevents.{origin}{suffix}")
        self._lock = forking.lock()
        with file_errors(self._path):
            os.makedirs(folder or ".", exist_ok=True)
            self._file = open(self._path, "ab")  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)
        # Summaries may still be written while the process exits, and none is left in the buffer.
        self._close.atexit = False
        self._write(file_version="brain.Event:2", source_metadata={"writer": "tailrace"})

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._close()

    def _write(self, **fields: Any) -> bool:
        data = protos.Event(wall_time=time.time(), **fields).SerializeToString()
        size = struct.pack("<Q", len(data))
        record = [size, struct.pack("<I", masked_crc(size)), data, struct.pack("<I", masked_crc(data))]
        with self._lock, file_errors(self._path):
            self._check_open()
            self._file.write(b"".join(record))
            self._file.flush()
        return True


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: Any = None,
) -> SummaryWriter:
    """Start an event file in a folder, which is made if need be. Nothing is queued, so nothing is lost."""
    if logdir is None:
        raise ValueError("Argument `logdir` cannot be None")
    return _FileWriter(as_path(logdir), ".v2" if filename_suffix is None else filename_suffix)


def create_noop_writer() -> SummaryWriter:
    """Return a writer that drops every summary."""
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Do nothing: each summary is in the file as soon as it is written."""
    if writer is not None and not isinstance(writer, SummaryWriter):
        raise ValueError(f"Invalid argument to flush(): {writer!r:.80}")


EXPORTS = {
    "SummaryWriter": "summary.SummaryWriter",
    "create_file_writer": "summary.create_file_writer",
    "create_noop_writer": "summary.create_noop_writer",
    "flush": "summary.flush",
}
