"""Paths with a scheme, in Keras's own file functions."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from keras.src.utils import file_utils

from tailrace._src.core import errors
from tailrace._src.core.paths import as_path, has_scheme, is_remote
from tailrace._src.formats import gfile

# Keras's functions whose first argument is a path, and what each does with a URL. `copy` takes two paths.
_WITH_URLS: dict[str, Callable[..., Any]] = {
    "File": gfile.GFile,
    "copy": functools.partial(gfile.copy, overwrite=True),
    "getmtime": lambda path: gfile.stat(path).mtime_nsec / 1e9,
    "walk": lambda top, topdown=True, onerror=None, followlinks=False: gfile.walk(top, topdown, onerror),
    **{name: getattr(gfile, name) for name in ("exists", "isdir", "join", "listdir", "makedirs")},
    **{name: getattr(gfile, name) for name in ("remove", "rmtree")},
}


def _has_scheme(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and has_scheme(os.fsdecode(path))


def _routing(function: Callable[..., Any], with_urls: Callable[..., Any], count: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def routed(*args: Any, **kwargs: Any) -> Any:
        try:
            given = [as_path(path) if _has_scheme(path) else path for path in args[:count]]
        except errors.UnimplementedError:
            # Keras has its own ways to remote storage, if TensorFlow or etils is installed.
            is_whole = any(re.match(r"(?i)(?!file:)[^/]+://", str(path)) for path in args[:count])
            if is_whole and (file_utils.gfile.available or file_utils.epath.available):
                return function(*args, **kwargs)
            raise
        has_url = any(isinstance(path, str) and is_remote(path) for path in given)
        return (with_urls if has_url else function)(*given, *args[count:], **kwargs)

    return routed


def check_schemes() -> None:
    """Have Keras reach what tailrace reaches, and refuse a scheme that neither can as tailrace does."""
    for name, with_urls in _WITH_URLS.items():
        setattr(file_utils, name, _routing(getattr(file_utils, name), with_urls, 2 if name == "copy" else 1))
