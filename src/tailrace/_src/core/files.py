"""Opening the file at any path, and writing one so that a crash leaves the old one or the new one."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import secrets
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from tailrace._src.core import errors, storage
from tailrace._src.core.paths import as_path, file_errors, is_remote, resolved
from tailrace._src.core.system import host

_CHOICE, _ESCAPE = r"\[(?P<negated>\^)?(?P<members>[^/][^]/]*)]", r"\\(?P<escaped>[][*?\\])"


def damaged(path: str, problem: str) -> errors.DataLossError:
    """Make the error for a file whose contents are wrong."""
    return errors.DataLossError(None, None, f"{path} is damaged: {problem}.")


def open_file(path: str, mode: str = "rb") -> BinaryIO:
    """Open a path that `as_path` gave, as "rb", "wb" or "ab". `flush` and `close` send a remote file."""
    with file_errors(path):
        return storage.of(path).open(path, mode)


def _status(path: str) -> storage.Status | None:
    # Storage that cannot be reached must not pass for empty, or a job would start again from nothing.
    with file_errors(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return storage.REMOTE.status(path)
    return None


def exists(path: str) -> bool:
    """Whether there is a file or folder at a path."""
    return _status(path) is not None if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    """Whether there is a folder at a path."""
    if not is_remote(path):
        return os.path.isdir(path)
    return (found := _status(path)) is not None and found.is_directory


def is_file(path: str) -> bool:
    """Whether there is a regular file at a path."""
    if not is_remote(path):
        return os.path.isfile(path)
    return (found := _status(path)) is not None and not found.is_directory


def matching(pattern: str) -> list[str]:
    """Return the paths that match a pattern, sorted."""
    with file_errors(pattern):
        return sorted(storage.of(pattern).matching(pattern))


def matching_user_pattern(pattern: Any) -> list[str]:
    """Return the paths that match a pattern as TensorFlow has them, with `[^a-z]` and `\\[` too."""

    def respelled(found: re.Match[str]) -> str:
        if found["members"] is None:
            return glob.escape(found["escaped"])
        return f"[{'!' if found['negated'] else ''}{found['members']}]"

    # Where a backslash separates folders, it escapes nothing.
    special = f"{_CHOICE}|{_ESCAPE}" if os.sep == "/" else _CHOICE
    return matching(re.sub(special, respelled, as_path(pattern)))


def remove(path: str) -> None:
    """Delete a file, if it is there."""
    with file_errors(path), contextlib.suppress(FileNotFoundError):
        storage.of(path).remove(path)


def open_regular(path: str) -> BinaryIO:
    """Open a file for reading. A pipe or device is refused, because reading it might never end."""
    with file_errors(path):
        if not is_remote(path) and not stat.S_ISREG(os.stat(path).st_mode):
            raise errors.FailedPreconditionError(None, None, f"{path} is not a regular file.")
        return open_file(path)


def size_of(file: BinaryIO) -> int:
    """Return the size of a file that is open for reading."""
    if not is_remote(file.name):
        return os.fstat(file.fileno()).st_size
    return int(file.raw.size)  # type: ignore[attr-defined]


def read_all(file: BinaryIO, limit: int) -> bytes:
    """Return the contents of an open file that has at most `limit` bytes."""
    with file_errors(file.name):
        if (size := size_of(file)) > limit:
            raise damaged(file.name, f"it has {size:,} bytes, and a file of its kind has at most {limit:,}")
        return file.read()


def read_bytes(path: str, limit: int) -> bytes:
    """Return the contents of a regular file that has at most `limit` bytes."""
    with open_regular(path) as file:
        return read_all(file, limit)


def is_current(file: BinaryIO) -> bool:
    """Whether a file that is open for reading is still the one at its path."""
    if not is_remote(file.name):
        return host.is_still_at(file.fileno(), file.name)
    with file_errors(file.name), contextlib.suppress(FileNotFoundError):
        return bool(file.raw.version == storage.REMOTE.version(file.name))  # type: ignore[attr-defined]
    return False


def make_parent(path: str) -> None:
    """Make the folder that a path is in, if need be."""
    if (folder := os.path.dirname(path)) and not exists(folder):
        storage.of(folder).make_folders(folder)


def hidden_stem(path: str) -> str:
    """The start of the names of a file's temporaries. It is short, as its own may be the longest."""
    folder, base = os.path.split(path)
    return os.path.join(folder, f".{base[:40]}.{zlib.crc32(os.fsencode(base)):08x}.")


@contextlib.contextmanager
def temporary(path: str) -> Iterator[str]:
    """Give an unused local name, beside `path` if that is local. It is freed afterwards.

    The folder of `path` is made if need be.
    """
    beside = os.path.join(tempfile.gettempdir(), "tailrace") if is_remote(path) else path
    name = f"{hidden_stem(beside)}{secrets.token_hex(6)}.tmp"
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
        host.sync(file.fileno())


def duplicate(source: str, path: str) -> None:
    """Give a file a second name, or copy it where there are no hard links."""
    try:
        os.link(source, path)
    except OSError:
        with open(source, "rb") as original, synced(path) as copy:
            shutil.copyfileobj(original, copy)


def replace(source: str, path: str) -> None:
    """Move a local file, and wait until the new name is on the disk, so that renames keep their order."""
    if is_remote(path):
        storage.REMOTE.upload(source, path)
        os.unlink(source)
        return
    host.replace(source, path)
    host.sync_folder(os.path.dirname(path) or ".")


def write_atomically(path: str, data: bytes) -> None:
    """Replace a file's contents in one step."""
    with temporary(path) as name:
        with synced(name) as file:
            file.write(data)
        replace(name, path)


@contextlib.contextmanager
def rewriting(path: str) -> Iterator[BinaryIO]:
    """Give a file that takes the place of a user's when the block ends well. Links and the mode stay."""
    with file_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced.
            with open(path, "wb") as file:
                yield file
            return
        with temporary(target := resolved(path)) as name:
            with synced(name) as written:
                yield written
            if os.path.exists(target):
                shutil.copymode(target, name)
            replace(name, target)
