"""`tf.io.read_file` and `tf.io.write_file`, which a graph does each time that it runs."""

from __future__ import annotations

import os
import shutil
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, files
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.effects import callback, emit
from tailrace._src.primitives.convert import convert


def path_tensor(path: Any) -> Tensor:
    """Return a string, `Path` or string tensor as a tensor."""
    return convert(os.fsencode(path) if isinstance(path, (str, os.PathLike)) else path, dtypes.string)


def one_string(array: Array, what: str) -> bytes:
    """Return the value of a string tensor that must be a scalar."""
    if array.shape:
        raise errors.invalid(f"`{what}` must be one string, but has shape {array.shape}.")
    return bytes(array.item())


def _read(filename: Array) -> list[Array]:
    path = as_path(one_string(filename, "filename"))
    with file_errors(path), open(path, "rb") as file:
        return [np.array(file.read(), object)]


def _write(filename: Array, contents: Array) -> None:
    path, data = as_path(one_string(filename, "filename")), one_string(contents, "contents")
    with file_errors(path):
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced.
            with open(path, "wb") as file:
                file.write(data)
            return
        with files.temporary(target := os.path.realpath(path)) as name:
            with files.synced(name) as written:
                written.write(data)
            if os.path.exists(target):
                shutil.copymode(target, name)
            files.replace(name, target)


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """Return the contents of a file as one string."""
    contents: Tensor = callback(_read, [path_tensor(filename)], [TensorType(dtypes.string, ())])[0]
    return contents


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Replace a file by one string, in one step. Missing folders are made."""
    emit(_write, path_tensor(filename), convert(contents, dtypes.string))


EXPORTS = {"read_file": "io.read_file", "write_file": "io.write_file"}
