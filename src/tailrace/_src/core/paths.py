"""Where a user's path becomes the name of a local file or a URL, and TensorFlow's errors for files."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.tensor import EagerTensor

# One slash is enough, as `pathlib` and `normpath` turn "gs://b" into "gs:/b". "C:/" is a drive, and on
# Windows so is "C://".
_ONE_LETTER = "" if os.name == "nt" else "|[A-Za-z](?=://)"
_SCHEME = re.compile(rf"([A-Za-z][\w+.-]+(?=:/){_ONE_LETTER}):(?://([^/]*))?", re.ASCII)
_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
    errno.EINVAL: errors.InvalidArgumentError,
}
# fsspec's drivers raise these without a number.
_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


def has_scheme(text: str) -> bool:
    """Whether a path starts as a URL does."""
    return _SCHEME.match(text) is not None


def is_remote(path: str) -> bool:
    """Whether a path that `as_path` gave is a URL."""
    return ":" in path and has_scheme(path)


def _check_reachable(scheme: str, text: str) -> None:
    try:
        import fsspec
    except ImportError:
        advice = "Remote storage needs fsspec and its driver: pip install 'tailrace[remote]'"
    else:
        try:
            fsspec.get_filesystem_class(scheme)
            return
        except (ImportError, ValueError) as error:
            advice = f"fsspec says: {error}"
    message = f"File system scheme '{scheme}' not implemented (file: {text!r:.200}). {advice}"
    raise errors.UnimplementedError(None, None, message)


def as_path(path: Any) -> str:
    """Return the local path or the URL that a string, bytes, `Path` or string tensor names.

    Only the functions of `files.py` and `storage.py` can reach a URL. One that they cannot is refused.
    """
    text = os.fsdecode(path.numpy() if isinstance(path, EagerTensor) else path)
    if "\0" in text:
        raise errors.invalid(f"The path {text!r:.200} has a null character.")
    # On Windows, `pathlib` and `os.path.join` put backslashes into URLs.
    if (found := _SCHEME.match(text.replace(os.sep, "/"))) is None:
        return text
    (scheme, host), text = found.groups(), found.string
    if scheme.lower() != "file":
        _check_reachable(scheme, text)
        return text if host is not None else f"{scheme}:/{text[found.end() :]}"
    # A drive comes after two slashes or three.
    if os.path.splitdrive(local := text[len("file:") :].removeprefix("//localhost").lstrip("/"))[0]:
        return local
    if host and host != "localhost":
        problem = f"The path {text!r:.200} is on the host {host!r:.100}, which cannot be reached."
        advice = "A local one has three slashes, as in 'file:///tmp/run'."
        raise errors.UnimplementedError(None, None, f"{problem} {advice}")
    return text[found.end() :]


def local_path(path: Any) -> str:
    """Return `as_path(path)`, for what only a local disk can hold."""
    if is_remote(text := as_path(path)):
        raise errors.UnimplementedError(None, None, f"{text!r:.200} must be a local path here.")
    return text


def absolute(path: str) -> str:
    """Return a path that does not depend on the current folder."""
    return path if is_remote(path) else os.path.abspath(path)


def resolved(path: str) -> str:
    """Return the one name of a file, with links followed."""
    if not is_remote(path):
        return os.path.realpath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"


def join(folder: str, *names: str) -> str:
    """Join paths. As one that is absolute does, a URL drops those before it."""
    for name in names:
        if is_remote(name):
            folder = name
        elif is_remote(folder):
            folder = posixpath.join(folder, name.replace(os.sep, "/"))
        else:
            folder = os.path.join(folder, name)
    return folder


@contextlib.contextmanager
def file_errors(path: str) -> Iterator[None]:
    """Turn the operating system's errors into TensorFlow's."""
    try:
        yield
    except OSError as error:
        number = error.errno or _NUMBERS.get(type(error), 0)
        reason = error.strerror or (os.strerror(number) if number else error)
        raise _ERRORS.get(number, errors.UnknownError)(None, None, f"{path}; {reason}") from None
