"""The files of one SavedModel, taken together, though another model may be replacing it."""

from __future__ import annotations

import contextlib
import os
from typing import BinaryIO

from tailrace._src.core import errors, files, paths
from tailrace._src.formats.bundle.bundle import BundleReader
from tailrace._src.formats.protos.tensors import MAX_BYTES
from tailrace._src.formats.saved_model import folders

# A writer takes saved_model.pb from one place only when it is in the other. To hide it from this many looks
# at both, it would have to finish a save between each two.
_LOOKS = 8


def _open_model(folder: str) -> BinaryIO | None:
    for place in folders.places(folder) * _LOOKS:
        if files.exists(path := paths.join(place, folders.MODEL)):
            with contextlib.suppress(errors.NotFoundError):
                return files.open_regular(path)
    return None


class Snapshot:
    """The contents of a model's graph files, and its open variables."""

    def __init__(self, model: BinaryIO) -> None:
        self.file: str = model.name
        self.folder = os.path.dirname(self.file)
        self.contents = files.read_all(model, MAX_BYTES)
        self.exact: bytes | None = None
        with contextlib.suppress(errors.NotFoundError):
            self.exact = files.read_bytes(paths.join(self.folder, folders.EXACT), MAX_BYTES)
        self._variables: BundleReader | errors.OpError
        try:
            self._variables = BundleReader(paths.join(self.folder, folders.VARIABLES))
        except errors.OpError as error:
            self._variables = error

    @staticmethod
    def of(folder: str) -> Snapshot | None:
        """Return the model in a folder, or None if it has none."""
        while (model := _open_model(folder)) is not None:
            with model:
                snapshot = Snapshot(model)
                # It is the first file that a writer removes, and the last that it puts in place.
                if files.is_current(model):
                    return snapshot
        return None

    def close(self) -> None:
        if isinstance(self._variables, BundleReader):
            self._variables.close()

    @property
    def variables(self) -> BundleReader:
        """The bundle. Only those who need it hear that it is missing or damaged."""
        if isinstance(self._variables, errors.OpError):
            raise self._variables
        return self._variables
