"""Where a user's path becomes the name of a local file, and TensorFlow's errors for files."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.tensor import EagerTensor

# One slash is enough, as `pathlib` and `normpath` turn "gs://b" into "gs:/b". "C:/" is a drive.
_SCHEME = re.compile(r"([A-Za-z][\w+.-]+(?=:/)|[A-Za-z](?=://)):(?://([^/]*))?", re.ASCII)
_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
}


def has_scheme(text: str) -> bool:
    """Whether a path starts as a URL does."""
    return _SCHEME.match(text) is not None


def as_path(path: Any) -> str:
    """Return the local path that a string, bytes, `Path` or string tensor names. A remote one is refused."""
    text = os.fsdecode(path.numpy() if isinstance(path, EagerTensor) else path)
    if "\0" in text:
        raise errors.invalid(f"The path {text!r:.200} has a null character.")
    if (found := _SCHEME.match(text)) is None:
        return text
    scheme, host = found.groups()
    if scheme.lower() != "file":
        problem = f"File system scheme '{scheme}' not implemented (file: {text!r:.200})."
        advice = "Only local files can be reached. Mount the storage, or use a local folder and copy it."
    elif host and host != "localhost":
        problem = f"The path {text!r:.200} is on the host {host!r:.100}, which cannot be reached."
        advice = "A local one has three slashes, as in 'file:///tmp/run'."
    else:
        return text[found.end() :]
    raise errors.UnimplementedError(None, None, f"{problem} {advice}")


@contextlib.contextmanager
def file_errors(path: str) -> Iterator[None]:
    """Turn the operating system's errors into TensorFlow's."""
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno or 0, errors.UnknownError)
        raise kind(None, None, f"{path}; {error.strerror or error}") from None
