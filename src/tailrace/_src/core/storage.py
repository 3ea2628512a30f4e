"""Where files are kept: on a local disk, or in any storage that fsspec reaches. Both raise OSError."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import glob
import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from tailrace._src.core.paths import is_remote
from tailrace._src.core.system import host

# Each read of remote storage is a request, so it should be worth the wait.
_REQUEST_BYTES = 1 << 22


class Status(NamedTuple):
    """What `tf.io.gfile.stat` returns."""

    length: int
    mtime_nsec: int
    is_directory: bool


def failure(number: int) -> OSError:
    """Make the system's error with this number."""
    return OSError(number, os.strerror(number))


class Disk:
    """The operating system's files."""

    def open(self, path: str, mode: str) -> BinaryIO:
        return host.open_file(path, mode)

    def status(self, path: str) -> Status:
        found = os.stat(path)
        return Status(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def matching(self, pattern: str) -> list[str]:
        return glob.glob(pattern, include_hidden=True)

    def make_folders(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def remove(self, path: str) -> None:
        host.remove(path)

    def remove_tree(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)

    def rename(self, source: str, path: str) -> None:
        host.replace(source, path)


@contextlib.contextmanager
def _reached(url: str) -> Iterator[tuple[Any, str]]:
    """Give a URL's file system and its name there. Each driver has its own errors, which become OSError."""
    import fsspec

    try:
        system, name = fsspec.core.url_to_fs(url)
        # Others write there too, so a remembered listing may be out of date.
        system.invalidate_cache()
        yield system, name
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


class _Ranges(io.RawIOBase):
    """Reads by ranges, because some drivers give all readers of a file one position."""

    def __init__(self, url: str) -> None:
        status = REMOTE.status(url)
        if status.is_directory:
            raise failure(errno.EISDIR)
        self.name, self.version, self.size, self._position = url, REMOTE.version(url), status.length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise failure(errno.EINVAL)
        self._position = position
        return position

    def _next(self, count: int) -> bytes:
        if (end := min(self._position + count, self.size)) <= self._position:
            return b""
        with _reached(self.name) as (system, name):
            data: bytes = system.cat_file(name, start=self._position, end=end)
        if len(data) != end - self._position:
            raise OSError("it changed while it was read, or its storage cannot read a part of a file")
        self._position = end
        return data

    def readall(self) -> bytes:
        return self._next(self.size)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Upload(io.BufferedRandom):
    """Grows on the local disk, as objects in a bucket cannot. `flush` and `close` send the whole of it."""

    def __init__(self, url: str) -> None:
        handle, self._draft = tempfile.mkstemp(".tmp", "tailrace-")
        super().__init__(io.FileIO(handle, "r+"))
        self._url, self._process, self.is_sent = url, os.getpid(), False

    def write(self, data: Any) -> int:
        self.is_sent = False
        return super().write(data)

    def flush(self) -> None:
        super().flush()
        # A forked child must not send its older copy.
        if not self.is_sent and os.getpid() == self._process:
            REMOTE.upload(self._draft, self._url)
            self.is_sent = True

    def close(self) -> None:
        try:
            super().close()
        finally:
            if os.getpid() == self._process:
                with contextlib.suppress(OSError):
                    os.unlink(self._draft)


class Remote:
    """The files that URLs name. In a bucket a folder exists only while there are files in it."""

    def open(self, path: str, mode: str) -> BinaryIO:
        if mode == "rb":
            return io.BufferedReader(_Ranges(path), _REQUEST_BYTES)
        file = _Upload(path)
        try:
            if mode == "ab":
                with contextlib.suppress(FileNotFoundError), self.open(path, "rb") as old:
                    shutil.copyfileobj(old, file)
        except BaseException:
            # A part of the old contents must not replace the whole.
            file.is_sent = True
            file.close()
            raise
        return file

    def upload(self, source: str, path: str) -> None:
        """Copy a local file. Buckets show the old object until the new one is whole."""
        with _reached(path) as (system, name):
            system.put_file(source, name)

    def status(self, path: str) -> Status:
        with _reached(path) as (system, name):
            found, seconds = system.info(name), 0
            if found["type"] == "file":
                with contextlib.suppress(NotImplementedError):
                    seconds = system.modified(name).timestamp()
            elif found["type"] == "directory":
                return Status(0, 0, is_directory=True)
            if found["size"] is None:
                raise OSError("its storage does not give its size")
            return Status(found["size"], int(seconds * 1e9), is_directory=False)

    def version(self, path: str) -> str:
        """Return what changes when a file is replaced."""
        with _reached(path) as (system, name):
            return str(system.ukey(name))

    def names(self, folder: str) -> list[str]:
        if not self.status(folder).is_directory:
            raise failure(errno.ENOTDIR)
        with _reached(folder) as (system, name):
            listed = {entry.rstrip("/") for entry in system.ls(name, detail=False)} - {name.rstrip("/")}
            return sorted(entry.rpartition("/")[2] for entry in listed)

    def matching(self, pattern: str) -> list[str]:
        # fsspec's own patterns have other rules, and its results lack the scheme and the host.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if not glob.has_magic(pattern):
                self.status(pattern)
                return [pattern]
        parent, _, last = pattern.rpartition("/")
        if not glob.has_magic(pattern):
            return []
        found: list[str] = []
        for folder in self.matching(parent) if glob.has_magic(parent) else [parent]:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                names = self.names(f"{folder}/")
                found += (f"{folder}/{name}" for name in names if fnmatch.fnmatchcase(name, last))
        return found

    def make_folders(self, path: str) -> None:
        with _reached(path) as (system, name):
            if system.isfile(name):
                raise failure(errno.EEXIST)
            system.makedirs(name, exist_ok=True)

    def remove(self, path: str) -> None:
        if self.status(path).is_directory:
            raise failure(errno.EISDIR)
        with _reached(path) as (system, name):
            system.rm_file(name)

    def remove_tree(self, path: str) -> None:
        # Name by name, since fsspec's `rm` and `mv` take a name with `*` or `[` in it for a pattern.
        if not self.status(path).is_directory:
            self.remove(path)
            return
        for child in self.names(path):
            self.remove_tree(f"{path.rstrip('/')}/{child}")
        with contextlib.suppress(FileNotFoundError), _reached(path) as (system, name):
            system.rmdir(name)

    def rename(self, source: str, path: str) -> None:
        if self.status(source).is_directory:
            self.make_folders(path)
            for child in self.names(source):
                self.rename(f"{source.rstrip('/')}/{child}", f"{path.rstrip('/')}/{child}")
        else:
            with _reached(source) as (system, old), _reached(path) as (other, new):
                if other is not system:
                    raise failure(errno.EXDEV)
                system.cp_file(old, new)
        with contextlib.suppress(FileNotFoundError):
            self.remove_tree(source)


DISK, REMOTE = Disk(), Remote()


def of(path: str) -> Disk | Remote:
    """Return the storage of a path that `as_path` gave."""
    return REMOTE if is_remote(path) else DISK
