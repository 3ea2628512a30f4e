"""Files that are saved with a model."""

from __future__ import annotations

import os
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import using
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.primitives.convert import convert


class Asset:
    """A file that `tf.saved_model.save` copies into a model. Once that is loaded, the path is the copy's."""

    def __init__(self, path: Any) -> None:
        if isinstance(path, Tensor) and (path := static_value(path)) is None:
            raise ValueError("The path of a file must be known while tracing, not computed by the graph.")
        with using(None):
            given = convert(os.fspath(path) if isinstance(path, os.PathLike) else path, dtypes.string)
        if given.shape != ():
            raise ValueError(f"An asset has one path, but got a tensor of shape {given.shape}.")
        # Saving knows the path in a graph by this tensor, so nothing else may share it.
        self._path = EagerTensor(given._value, dtypes.string)
        # What to save in place of the file, if that has been read already.
        self._contents: bytes | None = None

    @property
    def asset_path(self) -> Tensor:
        """The path, as a string tensor."""
        return self._path

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self._path

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {}


EXPORTS = {"Asset": "saved_model.Asset"}
