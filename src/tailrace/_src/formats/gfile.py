"""`tf.io.gfile`: files and folders, local or remote, with TensorFlow's errors."""

from __future__ import annotations

import codecs
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Self

from tailrace._src.core import errors, files, paths, storage
from tailrace._src.core.paths import as_path, file_errors

_MODES = ("r", "w", "a", "r+", "w+", "a+")


class GFile:
    """A file, which is opened when it is first used. Text is UTF-8, and positions and sizes count bytes."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        self._reader: BinaryIO | None = None
        self._writer: BinaryIO | None = None
        self._name, self._is_binary, self._mode = name, "b" in mode, mode.replace("b", "")
        self._is_closed = self._has_written = False
        if self._mode not in _MODES:
            raise errors.invalid("mode is not 'r' or 'w' or 'a' or 'r+' or 'w+' or 'a+'")

    @property
    def name(self) -> Any:
        """The path, as it was given."""
        return self._name

    @property
    def mode(self) -> str:
        """The mode, as it was given."""
        return self._mode + "b" * self._is_binary

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._is_closed

    def _for_reading(self) -> BinaryIO:
        if self._reader is None:
            if not self.readable():
                raise errors.PermissionDeniedError(None, None, "File isn't open for reading")
            self.flush()
            self._reader, self._is_closed = files.open_file(as_path(self._name)), False
        return self._reader

    def _for_writing(self) -> BinaryIO:
        if self._writer is None:
            if not self.writable():
                raise errors.PermissionDeniedError(None, None, "File isn't open for writing")
            # Writing after `close` must not empty the file.
            appends = "a" in self._mode or self._has_written
            self._writer = files.open_file(as_path(self._name), "ab" if appends else "wb")
            self._is_closed, self._has_written = False, True
        return self._writer

    def _placed(self) -> BinaryIO:
        return self._for_reading() if self.readable() else self._for_writing()

    def readable(self) -> bool:
        """Whether the mode allows reading."""
        return self._mode not in ("w", "a")

    def writable(self) -> bool:
        """Whether the mode allows writing."""
        return self._mode != "r"

    def seekable(self) -> bool:
        """Return True."""
        return True

    def size(self) -> int:
        """Return the number of bytes."""
        self.flush()
        return stat(self._name).length

    def read(self, n: int | None = -1) -> Any:
        """Return the next `n` bytes, or all that remain. Text goes on to the end of its last character."""
        with file_errors(self._name):
            data = (file := self._for_reading()).read(-1 if n is None else n)
            if self._is_binary:
                return data
            decoder = codecs.getincrementaldecoder("utf-8")()
            text = decoder.decode(data)
            while decoder.getstate()[0]:
                text += decoder.decode(more := file.read(1), final=not more)
            return text

    def readline(self) -> Any:
        """Return the next line with its newline. As in TensorFlow, every carriage return is dropped."""
        with file_errors(self._name):
            line = self._for_reading().readline().replace(b"\r", b"")
        return line if self._is_binary else line.decode()

    def readlines(self) -> list[Any]:
        """Return the lines that remain."""
        return list(self)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> int:
        """Move the place that `tell` gives: from the start (0), from here (1) or from the end (2)."""
        if (offset is None) == (position is None):
            raise TypeError("seek() takes exactly one of `offset` and `position`.")
        if whence not in (0, 1, 2):
            raise errors.invalid(f"Invalid whence argument: {whence}. Valid values are 0, 1, or 2.")
        with file_errors(self._name):
            return self._placed().seek(offset or position or 0, whence)

    def tell(self) -> int:
        """Return the place of reading, or of writing in a file that cannot be read."""
        return self._placed().tell()

    def write(self, file_content: Any) -> int:
        """Add bytes or text, and return their length."""
        with file_errors(self._name):
            is_text = isinstance(file_content, str)
            count = self._for_writing().write(file_content.encode() if is_text else file_content)
        return len(file_content) if is_text else count

    def flush(self) -> None:
        """Let others see what has been written."""
        if self._writer is not None:
            with file_errors(self._name):
                self._writer.flush()

    def close(self) -> None:
        """Flush and close the file. One that is for writing then exists, even if nothing was written."""
        if self._mode[0] in "wa" and not (self._has_written or self._is_closed):
            self._for_writing()
        self._release()

    def _release(self) -> None:
        opened, self._reader, self._writer = (self._reader, self._writer), None, None
        self._is_closed = True
        for file in filter(None, opened):
            with file_errors(self._name):
                file.close()

    def __del__(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


def exists(path: Any) -> bool:
    """Whether there is a file or folder at a path."""
    return files.exists(as_path(path))


def isdir(path: Any) -> bool:
    """Whether there is a folder at a path."""
    return files.is_folder(as_path(path))


def stat(path: Any) -> storage.Status:
    """Return a file's `length`, `mtime_nsec` and `is_directory`."""
    with file_errors(path := as_path(path)):
        return storage.of(path).status(path)


def glob(pattern: Any) -> list[str]:
    """Return the paths that match a pattern, or each of several. It may hold `*`, `?` and `[a-z]`."""
    patterns = [pattern] if isinstance(pattern, (str, bytes, os.PathLike)) else pattern
    return [path for one in patterns for path in files.matching_user_pattern(one)]


def join(path: Any, *names: Any) -> str:
    """Join paths, with `/` after a URL on any system."""
    return paths.join(*map(os.fsdecode, (path, *names)))


def listdir(path: Any) -> list[str]:
    """Return the names in a folder."""
    if not files.is_folder(path := as_path(path)):
        raise errors.NotFoundError(None, None, f"Could not find directory {path}")
    with file_errors(path):
        return storage.of(path).names(path)


def makedirs(path: Any) -> None:
    """Make a folder and those above it, unless they exist."""
    if files.is_file(path := as_path(path)):
        raise errors.FailedPreconditionError(None, None, f"{path} is not a directory")
    with file_errors(path):
        storage.of(path).make_folders(path or ".")


def mkdir(path: Any) -> None:
    """Make a folder, unless it exists. On a local disk its parent must exist."""
    with file_errors(path := as_path(path)):
        if not paths.is_remote(path):
            os.stat(os.path.dirname(path.rstrip(os.sep)) or ".")
        if not files.exists(path):
            makedirs(path)


def remove(path: Any) -> None:
    """Delete a file."""
    with file_errors(path := as_path(path)):
        storage.of(path).remove(path)


def rmtree(path: Any) -> None:
    """Delete a folder with all that is in it."""
    with file_errors(path := as_path(path)):
        storage.of(path).remove_tree(path)


def _check_free(path: str, overwrite: bool) -> None:
    if not overwrite and files.exists(path):
        raise errors.AlreadyExistsError(None, None, f"{path}; file already exists")


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file, also from one storage to another. The copy appears in one step."""
    source, target = as_path(src), as_path(dst)
    _check_free(target, overwrite)
    with files.open_file(source) as original, file_errors(target):
        if not paths.is_remote(target):
            os.stat(os.path.dirname(target) or ".")
        with files.rewriting(target) as file:
            shutil.copyfileobj(original, file)


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or folder within one storage. Remote storage copies, and then deletes."""
    source, target = as_path(src), as_path(dst)
    _check_free(target, overwrite)
    if storage.of(source) is not storage.of(target):
        raise errors.UnimplementedError(None, None, f"Renaming {source} to {target} not implemented")
    with file_errors(source):
        old, new = paths.resolved(source), paths.resolved(target)
        if paths.is_remote(source) and f"{new}/".startswith(f"{old}/"):
            if old == new:
                return
            raise storage.failure(errno.EINVAL)
        storage.of(source).rename(source, target)


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[errors.OpError], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each folder under `top`, with the names of its folders and of its files."""
    top = os.fsdecode(top)
    try:
        names = listdir(top)
    except errors.NotFoundError as error:
        if onerror is not None:
            onerror(error)
        return
    folders: list[str] = []
    others: list[str] = []
    for name in names:
        (folders if isdir(join(top, name)) else others).append(name)
    if topdown:
        yield top, folders, others
    for name in folders:
        yield from walk(join(top, name), topdown, onerror)
    if not topdown:
        yield top, folders, others


def get_registered_schemes() -> list[str]:
    """Return the schemes that can be used. Most of fsspec's also need their driver installed."""
    try:
        import fsspec
    except ImportError:
        return ["", "file"]
    return sorted({"", "file", *fsspec.available_protocols()})


EXPORTS = {
    "GFile": "io.gfile.GFile",
    "copy": "io.gfile.copy",
    "exists": "io.gfile.exists",
    "get_registered_schemes": "io.gfile.get_registered_schemes",
    "glob": "io.gfile.glob",
    "isdir": "io.gfile.isdir",
    "join": "io.gfile.join",
    "listdir": "io.gfile.listdir",
    "makedirs": "io.gfile.makedirs",
    "mkdir": "io.gfile.mkdir",
    "remove": "io.gfile.remove",
    "rename": "io.gfile.rename",
    "rmtree": "io.gfile.rmtree",
    "stat": "io.gfile.stat",
    "walk": "io.gfile.walk",
}
