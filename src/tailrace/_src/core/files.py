"""Writing a file so that a crash leaves the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from tailrace._src.core import errors
from tailrace._src.core.paths import file_errors


def damaged(path: str, problem: str) -> errors.DataLossError:
    """Make the error for a file whose contents are wrong."""
    return errors.DataLossError(None, None, f"{path} is damaged: {problem}.")


def open_regular(path: str) -> BinaryIO:
    """Open a file for reading. A pipe or device is refused, because reading it might never end."""
    with file_errors(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise errors.FailedPreconditionError(None, None, f"{path} is not a regular file.")
        return open(path, "rb")


def read_all(file: BinaryIO, limit: int) -> bytes:
    """Return the contents of an open file that has at most `limit` bytes."""
    with file_errors(file.name):
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise damaged(file.name, f"it has {size:,} bytes, and a file of its kind has at most {limit:,}")
        return file.read()


def read_bytes(path: str, limit: int) -> bytes:
    """Return the contents of a regular file that has at most `limit` bytes."""
    with open_regular(path) as file:
        return read_all(file, limit)


def is_still_at(handle: int, path: str) -> bool:
    """Whether an open file has been neither deleted nor replaced."""
    try:
        return os.path.samestat(os.fstat(handle), os.stat(path))
    except OSError as error:
        # NFS says ESTALE of a file that another machine has deleted.
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return False


def make_parent(path: str) -> None:
    """Make the folder that a path is in, if need be."""
    if (folder := os.path.dirname(path)) and not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)


def hidden_stem(path: str) -> str:
    """The start of the names of a file's temporaries. It is short, as its own may be the longest."""
    folder, base = os.path.split(path)
    return os.path.join(folder, f".{base[:40]}.{zlib.crc32(os.fsencode(base)):08x}.")


@contextlib.contextmanager
def temporary(path: str) -> Iterator[str]:
    """Give an unused name beside `path`, whose folder is made if need be. The name is freed afterwards."""
    name = f"{hidden_stem(path)}{secrets.token_hex(6)}.tmp"
    with file_errors(path):
        make_parent(path)
        try:
            yield name
        finally:
            with contextlib.suppress(OSError):
                os.unlink(name)


def remove_leftovers(path: str) -> None:
    """Delete the temporary files that killed writers of `path` have left."""
    for name in glob.glob(glob.escape(hidden_stem(path)) + "[0-9a-f]" * 12 + ".tmp"):
        with contextlib.suppress(OSError):
            os.unlink(name)


@contextlib.contextmanager
def synced(path: str) -> Iterator[BinaryIO]:
    """Create a file, and wait afterwards until it is on the disk."""
    with open(path, "xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def duplicate(source: str, path: str) -> None:
    """Give a file a second name, or copy it where there are no hard links."""
    try:
        os.link(source, path)
    except OSError:
        with open(source, "rb") as original, synced(path) as copy:
            shutil.copyfileobj(original, copy)


def replace(source: str, path: str) -> None:
    """Rename a file, and wait until the new name is on the disk, so that renames keep their order."""
    os.replace(source, path)
    # Not every system can open or sync a folder.
    with contextlib.suppress(OSError):
        folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomically(path: str, data: bytes) -> None:
    """Replace a file's contents in one step."""
    with temporary(path) as name:
        with synced(name) as file:
            file.write(data)
        replace(name, path)
