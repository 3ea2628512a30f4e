"""Paths with a scheme, in Keras's own file functions."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from keras.src.utils import file_utils

from tailrace._src.core.paths import as_path, has_scheme

# Keras's functions whose first argument is a path. `copy` takes two.
_WITH_ONE_PATH = "File exists getmtime isdir join listdir makedirs remove rmtree walk"


def _reachable(path: Any) -> Any:
    """Keras itself reaches remote storage, if TensorFlow or etils is installed and the URL is whole."""
    if not isinstance(path, (str, os.PathLike)) or not has_scheme(text := os.fsdecode(path)):
        return path
    is_remote = "://" in text and not text.lower().startswith("file:")
    return path if is_remote and (file_utils.gfile.available or file_utils.epath.available) else as_path(text)


def _checking(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_reachable, args[:count]), *args[count:], **kwargs)

    return checked


def check_schemes() -> None:
    """Have `file://` work, and any scheme that Keras cannot reach refused as tailrace refuses it."""
    for name in _WITH_ONE_PATH.split():
        setattr(file_utils, name, _checking(getattr(file_utils, name), 1))
    file_utils.copy = _checking(file_utils.copy, 2)
