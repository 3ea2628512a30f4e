"""`tf.io.read_file` and `tf.io.write_file`, which a graph does each time that it runs."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, files
from tailrace._src.core.paths import as_path
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.effects import callback, emit
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.media.contents import one_string, read_contents


def path_tensor(path: Any) -> Tensor:
    """Return a string, `Path` or string tensor as a tensor."""
    return convert(os.fsencode(path) if isinstance(path, (str, os.PathLike)) else path, dtypes.string)


def _write(filename: Array, contents: Array) -> None:
    path, data = as_path(one_string(filename, "filename")), one_string(contents, "contents")
    with files.rewriting(path) as file:
        file.write(data)


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """Return the contents of a file as one string."""
    contents: Tensor = callback(read_contents, [path_tensor(filename)], [TensorType(dtypes.string, ())])[0]
    return contents


def write_file(filename: Any, contents: Any, name: str | None = None) -> None:
    """Replace a file by one string, in one step. Missing folders are made."""
    emit(_write, path_tensor(filename), convert(contents, dtypes.string))


def _match(patterns: Array) -> list[Array]:
    if patterns.ndim > 1:
        raise errors.invalid(
            f"Input patterns tensor must be scalar or vector, but had shape: {patterns.shape}"
        )
    names = [os.fsencode(name) for pattern in patterns.flat for name in files.matching_user_pattern(pattern)]
    return [np.array(sorted(names), object)]


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """Return the paths that match a pattern, or any of several, sorted."""
    names: Tensor = callback(_match, [path_tensor(pattern)], [TensorType(dtypes.string, (None,))])[0]
    return names


EXPORTS = {"matching_files": "io.matching_files", "read_file": "io.read_file", "write_file": "io.write_file"}
