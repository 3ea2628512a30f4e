"""Linux and macOS: files, locks, memory, symbols and processes."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, cast

from tailrace._src.core import hooks

# What a file system answers if it is mounted without locks. On macOS the last two differ.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)
# Linux's AT_FDCWD, and its RENAME_EXCHANGE, which has the value of macOS's RENAME_SWAP.
_CURRENT_FOLDER, _EXCHANGE = -100, 2
# The open lock files, and the thread of each.
_OPEN: dict[int, int] = {}


# Files.


def open_file(path: str, mode: str) -> BinaryIO:
    """Open a file, which others may still delete or replace."""
    return cast("BinaryIO", open(path, mode))


def is_still_at(handle: int, path: str) -> bool:
    """Whether an open file has been neither deleted nor replaced."""
    try:
        return os.path.samestat(os.fstat(handle), os.stat(path))
    except OSError as error:
        # NFS says ESTALE of a file that another machine has deleted.
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise
        return False


def sync(handle: int) -> None:
    """Wait until what was written to a file is on the disk."""
    if sys.platform == "darwin":
        # There `fsync` only hands the data to the drive, which writes in any order. Not all disks have this.
        with contextlib.suppress(OSError):
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
            return
    os.fsync(handle)


def sync_folder(path: str) -> None:
    """Wait until the names in a folder are on the disk, if its file system can tell."""
    with contextlib.suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            sync(folder)
        finally:
            os.close(folder)


def remove(path: str) -> None:
    """Delete a file. Those who have it open can still read it."""
    os.unlink(path)


def replace(source: str, path: str) -> None:
    """Move a file or a folder. Those who have the file at `path` open can still read it."""
    os.replace(source, path)


def exchange(first: str, second: str) -> bool:
    """Exchange two names in one step. Return whether the system and the file system could."""
    old, new = os.fsencode(first), os.fsencode(second)
    with contextlib.suppress(AttributeError):
        library = ctypes.CDLL(None)
        if sys.platform == "darwin":
            return bool(library.renamex_np(old, new, _EXCHANGE) == 0)
        return bool(library.renameat2(_CURRENT_FOLDER, old, _CURRENT_FOLDER, new, _EXCHANGE) == 0)
    return False


def cache_folder() -> str:
    """Return where this user's programs keep their caches."""
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default)


def is_private(status: os.stat_result) -> bool:
    """Whether no other user can write to a folder."""
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


# Locks.


@hooks.after_fork.add
def _close_in_child() -> None:
    """A child shares its parent's open files, and so would keep the locks of a killed parent."""
    for handle, thread in list(_OPEN.items()):
        if thread != threading.get_ident():
            del _OPEN[handle]
            os.close(handle)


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
    # The locks of `fcntl` belong to a whole process, and so would not make its threads take turns.
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True


@contextlib.contextmanager
def locked(name: str) -> Iterator[bool]:
    """Wait for a lock file, which the system frees if its holder is killed. Gives whether it has locks."""
    while True:
        with _opened(name) as handle:
            # Each holder deletes the file, so the one that was waited for may count no longer.
            if (is_locked := _lock(handle)) and not is_still_at(handle, name):
                continue
            try:
                yield is_locked
                return
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(name)


# The process.


def physical_memory() -> int:
    """Return how many bytes of memory the machine has."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _address_in(library: ctypes.CDLL, name: str) -> int | None:
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value


def symbol(name: str) -> int | None:
    """Return the address of a name of Python's C API, of the C library or of the system."""
    address = _address_in(ctypes.pythonapi, name)
    if address is None and sys.platform == "linux":
        with contextlib.suppress(OSError):
            return _address_in(ctypes.CDLL("libm.so.6"), name)
    return address


def symbol_used_by(library: str, name: str) -> int | None:
    """Return the address of a name in what a loaded library depends on."""
    return _address_in(ctypes.CDLL(library), name)


def become(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run a program in the place of this one."""
    os.execve(command[0], list(command), environment)
