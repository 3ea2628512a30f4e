"""Windows: files, locks, memory, symbols and processes, with the meanings that they have in `posix.py`."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import secrets
import signal
import struct
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any, BinaryIO

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_READ, _WRITE, _DELETE = 0x80000000, 0x40000000, 0x10000
_SHARE_READING, _SHARE_ALL = 1, 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_LINK_ITSELF = 0x00200000
_IN_USE = 32
_RENAME_INFO_EX, _REPLACE_AS_POSIX_DOES = 22, 3
# A job's limits: their class and size, and the flags that end its process with it, but not the children.
_JOB_LIMITS, _JOB_LIMITS_BYTES, _END_WITH_JOB = 9, 144, 0x2000 | 0x1000
# Virus scanners and indexers open new files for a moment. These are the seconds between tries.
_PAUSES = (0.001, 0.004, 0.015, 0.05, 0.1, 0.3, 0.5, 1.0)
# After this many, a file that is still open is moved aside.
_TRIES_IN_ONE_STEP = 3
_LOCK_PAUSE = 0.005
_MOST_MODULES = 4096

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
# Python's own C library first, so that memory and results are the same as NumPy's.
_LIBRARIES = (ctypes.pythonapi, ctypes.CDLL("ucrtbase"), _kernel, ctypes.WinDLL("ntdll"))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.WINFUNCTYPE(result, *parameters, use_last_error=True)((name, _kernel))


_create_file = _function("CreateFileW", ctypes.c_ssize_t, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_close = _function("CloseHandle", BOOL, HANDLE)
_set_file_information = _function("SetFileInformationByHandle", BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_address_in = _function("GetProcAddress", LPVOID, HANDLE, ctypes.c_char_p)


# Files.


def _handle(path: str, access: int, sharing: int, creation: int, flags: int = 0) -> int:
    handle = _create_file(os.fsdecode(path), access, sharing, None, creation, flags, None)
    if handle == -1:
        code = ctypes.get_last_error()
        raise OSError(None, ctypes.FormatError(code), path, code)
    return handle


def _open_shared(path: str, _: int) -> int:
    return msvcrt.open_osfhandle(_handle(path, _READ, _SHARE_ALL, _OPEN_EXISTING), os.O_NOINHERIT)


def open_file(path: str, mode: str) -> BinaryIO:
    """Open a file. If that is to read it, others may still delete or replace it."""
    try:
        return open(path, mode, opener=_open_shared if mode == "rb" else None)
    except PermissionError:
        if os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path) from None
        raise


def is_still_at(handle: int, path: str) -> bool:
    """Whether an open file has been neither deleted nor replaced."""
    # Access is denied to a file that will be deleted when it is closed.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        return os.path.samestat(os.fstat(handle), os.stat(path))
    return False


def sync(handle: int) -> None:
    """Wait until what was written to a file is on the disk."""
    os.fsync(handle)


def sync_folder(path: str) -> None:
    """There is no need: NTFS's journal keeps changes of names in their order."""


def _move_aside(path: str) -> str:
    aside = os.path.join(os.path.dirname(path), f".{secrets.token_hex(6)}.deleted")
    os.rename(path, aside)
    return aside


def remove(path: str) -> None:
    """Delete a file. Those who have it open can still read it."""
    if os.path.isdir(path) and not os.path.islink(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    # Except on NTFS, a deleted file keeps its name until it is closed.
    aside = _move_aside(path)
    try:
        os.unlink(aside)
    except OSError:
        os.rename(aside, path)
        raise


def _replace_open_file(source: str, path: str) -> bool:
    """Replace a file that is open, in one step. Only NTFS can."""
    name = os.path.abspath(path).encode("utf-16-le", "surrogatepass")
    request = struct.pack("IPI", _REPLACE_AS_POSIX_DOES, 0, len(name)) + name + bytes(4)
    with contextlib.suppress(OSError):
        handle = _handle(source, _DELETE, _SHARE_ALL, _OPEN_EXISTING, _LINK_ITSELF)
        try:
            return bool(_set_file_information(handle, _RENAME_INFO_EX, request, len(request)))
        finally:
            _close(handle)
    return False


def _replace_in_two_steps(source: str, path: str) -> None:
    aside = _move_aside(path)
    try:
        os.rename(source, path)
    except OSError:
        os.rename(aside, path)
        raise
    with contextlib.suppress(OSError):
        os.unlink(aside)


def replace(source: str, path: str) -> None:
    """Move a file or a folder. Those who have the file at `path` open can still read it."""
    if os.path.isdir(path) and not os.path.islink(path) and not os.path.samefile(source, path):
        if not os.path.isdir(source):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        # As on other systems, a folder takes the place of an empty one.
        os.rmdir(path)
    for tries, pause in enumerate(_PAUSES):
        with contextlib.suppress(PermissionError):
            return os.replace(source, path)
        if _replace_open_file(source, path):
            return None
        if tries >= _TRIES_IN_ONE_STEP and os.path.isfile(source) and os.path.isfile(path):
            with contextlib.suppress(PermissionError):
                return _replace_in_two_steps(source, path)
        time.sleep(pause)
    return os.replace(source, path)


def exchange(first: str, second: str) -> bool:
    """Windows cannot exchange two names in one step."""
    return False


def cache_folder() -> str:
    """Return where this user's programs keep their caches."""
    return os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def is_private(status: os.stat_result) -> bool:
    """A status says nothing of who may write. By default, no other user may in `cache_folder`."""
    return True


# Locks.


def _open_alone(name: str) -> int:
    # While a holder's file is being deleted, access is denied as it is in a folder that is not ours.
    refusals = iter(_PAUSES)
    while True:
        try:
            return _handle(name, _WRITE, _SHARE_READING, _OPEN_ALWAYS, _LINK_ITSELF)
        except PermissionError as error:
            if (pause := _LOCK_PAUSE if error.winerror == _IN_USE else next(refusals, None)) is None:
                raise
        # A wait inside Windows could not be ended with Ctrl-C.
        time.sleep(pause)


@contextlib.contextmanager
def locked(name: str) -> Iterator[bool]:
    """Wait for a lock file, which the system frees if its holder is killed. Gives whether it has locks."""
    handle = _open_alone(name)
    try:
        yield True
    finally:
        _close(handle)
        # This fails if the next holder has it already.
        with contextlib.suppress(OSError):
            os.unlink(name)


# The process.


def physical_memory() -> int:
    """Return how many bytes of memory the machine has."""
    # MEMORYSTATUSEX begins with its own size. The total is its second word.
    status = (ctypes.c_uint64 * 8)(64)
    if not _kernel.GlobalMemoryStatusEx(status):
        raise ctypes.WinError(ctypes.get_last_error())
    return status[1]


def symbol(name: str) -> int | None:
    """Return the address of a name of Python's C API, of the C library or of the system."""
    # Under its standard name this one is only in a header.
    exported = b"_hypotf" if name == "hypotf" else name.encode()
    return next(filter(None, (_address_in(library._handle, exported) for library in _LIBRARIES)), None)


def symbol_used_by(library: str, name: str) -> int | None:
    """Return the address of a name in what a loaded library depends on. Here, all that is loaded counts."""
    modules, size = (HANDLE * _MOST_MODULES)(), DWORD()
    _kernel.K32EnumProcessModules(HANDLE(-1), modules, ctypes.sizeof(modules), ctypes.byref(size))
    return next(filter(None, (_address_in(module, name.encode()) for module in modules if module)), None)


def _end_with_this_process(process: int) -> None:
    job = HANDLE(_function("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)(None, None))
    limits = struct.pack("qqI", 0, 0, _END_WITH_JOB).ljust(_JOB_LIMITS_BYTES, b"\0")
    _kernel.SetInformationJobObject(job, _JOB_LIMITS, limits, len(limits))
    _kernel.AssignProcessToJobObject(job, HANDLE(process))


def become(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run a program as if in the place of this one, and return its exit status."""
    import subprocess

    # The console sends these to the program too, which may want to finish something first.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    with subprocess.Popen(command, env=environment) as program:
        _end_with_this_process(int(program._handle))
        # `sys.exit` takes a signed number, and the status after Ctrl-C has the top bit set.
        return ctypes.c_int32(program.wait()).value
