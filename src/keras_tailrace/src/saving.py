"""Keras writes a model over its old file. Here it writes beside that, and then replaces it in one step."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

from tailrace._src.core import files
from tailrace._src.core.paths import has_scheme

_SUFFIXES = (".keras", ".h5", ".hdf5", ".weights.json")


def _put_in_place(written: str, path: str) -> None:
    with open(written, "rb+") as file:
        os.fsync(file.fileno())
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(path, written)
    files.replace(written, path)


def _atomic(save: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save)
    def saving(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        path = os.fsdecode(filepath) if isinstance(filepath, (str, os.PathLike)) else ""
        if not path.endswith(_SUFFIXES) or has_scheme(path) or not kwargs.get("zipped", True):
            save(model, filepath, *args, **kwargs)
            return
        folder, name = os.path.split(path)
        if not os.path.isdir(folder or "."):
            # There is nothing to lose, and Keras decides whether to make the folder.
            save(model, filepath, *args, **kwargs)
            return
        target = os.path.realpath(path)
        beside, stem = os.path.split(files.hidden_stem(target))
        # Keras checks the file's name, and names shards after it.
        with tempfile.TemporaryDirectory(".tmp", stem, beside) as scratch:
            save(model, os.path.join(scratch, name), *args, **kwargs)
            for written in sorted(os.listdir(scratch), key=lambda file: file.endswith(".json")):
                place = target if written == name else os.path.join(folder, written)
                _put_in_place(os.path.join(scratch, written), place)

    return saving


def save_atomically() -> None:
    """Make a save that fails or is killed leave the old file whole."""
    from keras.src.legacy.saving import legacy_h5_format
    from keras.src.saving import saving_lib

    saving_lib.save_model = _atomic(saving_lib.save_model)
    saving_lib.save_weights_only = _atomic(saving_lib.save_weights_only)
    legacy_h5_format.save_model_to_hdf5 = _atomic(legacy_h5_format.save_model_to_hdf5)
