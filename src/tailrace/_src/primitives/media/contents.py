"""Reading a whole file in a graph. It is a callback, as a saved model must not choose what to read."""

from __future__ import annotations

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.compression import reading
from tailrace._src.core.tensor import Array


def one_string(array: Array, what: str) -> bytes:
    """Return the value of a string tensor that must be a scalar."""
    if array.shape:
        raise errors.invalid(f"`{what}` must be one string, but has shape {array.shape}.")
    return bytes(array.item())


def read_contents(filename: Array) -> list[Array]:
    """Return the bytes of a file, as one string."""
    with reading(one_string(filename, "filename")) as file:
        return [np.array(file.read(), object)]
