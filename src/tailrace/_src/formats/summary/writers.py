"""Event files: a run of records, each with its length and two checksums."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import platform
import time
import weakref
from typing import Any

from tailrace._src.core import files, forking, paths
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.data.tfrecords import framed
from tailrace._src.formats import protos
from tailrace._src.formats.summary import scopes

_FLUSH_MILLIS = 120_000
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
        """Send a remote file now. A local one has each summary as soon as it is written."""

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
    def __init__(self, folder: str, suffix: str, flush_millis: int) -> None:
        origin = f"{int(time.time())}.{platform.node()}.{os.getpid()}.{next(_serials)}"
        self._path = paths.join(folder, f"events.out.tfevents.{origin}{suffix}")
        self._lock = forking.lock()
        with file_errors(self._path):
            files.make_parent(self._path)
            self._file = files.open_file(self._path, "ab")
        self._close = weakref.finalize(self, self._file.close)
        # Summaries may still be written while the process exits, and none is left in a local file's buffer.
        self._close.atexit = is_remote = paths.is_remote(self._path)
        # Remote storage is sent the whole file each time.
        self._pause, self._due = flush_millis / 1000 if is_remote else 0.0, -math.inf
        self._write(file_version="brain.Event:2", source_metadata={"writer": "tailrace"})

    def close(self) -> None:
        with self._lock, file_errors(self._path):
            self._is_closed = True
            self._close()

    def flush(self) -> None:
        with self._lock, file_errors(self._path):
            if not self._is_closed:
                self._file.flush()

    def _write(self, **fields: Any) -> bool:
        record = framed(protos.Event(wall_time=time.time(), **fields).SerializeToString())
        with self._lock, file_errors(self._path):
            self._check_open()
            self._file.write(record)
            if (now := time.monotonic()) >= self._due:
                self._file.flush()
                self._due = now + self._pause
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
    """Start an event file in a folder, which is made if need be. A remote one waits for `flush_millis`."""
    if logdir is None:
        raise ValueError("Argument `logdir` cannot be None")
    suffix = ".v2" if filename_suffix is None else filename_suffix
    return _FileWriter(as_path(logdir), suffix, _FLUSH_MILLIS if flush_millis is None else flush_millis)


def create_noop_writer() -> SummaryWriter:
    """Return a writer that drops every summary."""
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Flush a writer, or the default one."""
    if writer is not None and not isinstance(writer, SummaryWriter):
        raise ValueError(f"Invalid argument to flush(): {writer!r:.80}")
    if (writer := writer or scopes.settings().get("writer")) is not None:
        writer.flush()


EXPORTS = {
    "SummaryWriter": "summary.SummaryWriter",
    "create_file_writer": "summary.create_file_writer",
    "create_noop_writer": "summary.create_noop_writer",
    "flush": "summary.flush",
}
