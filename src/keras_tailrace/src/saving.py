"""Keras writes a model over its old file. Here it writes beside that, and then replaces it in one step."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

from tailrace._src.core import errors, files
from tailrace._src.core.paths import as_path, is_remote
from tailrace._src.core.system import host
from tailrace._src.formats import gfile

_SUFFIXES = (".keras", ".h5", ".hdf5", ".weights.json")


def _put_in_place(written: str, path: str) -> None:
    with open(written, "rb+") as file:
        host.sync(file.fileno())
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(path, written)
    files.replace(written, path)


def _reachable(filepath: Any) -> str:
    """Return a local path or a URL that tailrace reaches, or else nothing."""
    with contextlib.suppress(errors.UnimplementedError):
        if isinstance(filepath, (str, os.PathLike)):
            return as_path(filepath)
    return ""


def _written_in(scratch: str) -> list[str]:
    """The index of shards comes last."""
    return sorted(os.listdir(scratch), key=lambda file: file.endswith(".json"))


def _atomic(save: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save)
    def saving(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        path = _reachable(filepath)
        if not path.endswith(_SUFFIXES) or not kwargs.get("zipped", True):
            save(model, filepath, *args, **kwargs)
            return
        folder, name = os.path.split(path)
        if is_remote(path):
            with tempfile.TemporaryDirectory() as scratch:
                save(model, os.path.join(scratch, name), *args, **kwargs)
                for written in _written_in(scratch):
                    gfile.copy(os.path.join(scratch, written), gfile.join(folder, written), overwrite=True)
            return
        if not os.path.isdir(folder or "."):
            # There is nothing to lose, and Keras decides whether to make the folder.
            save(model, path, *args, **kwargs)
            return
        target = os.path.realpath(path)
        beside, stem = os.path.split(files.hidden_stem(target))
        # Keras checks the file's name, and names shards after it.
        with tempfile.TemporaryDirectory(".tmp", stem, beside) as scratch:
            save(model, os.path.join(scratch, name), *args, **kwargs)
            for written in _written_in(scratch):
                place = target if written == name else os.path.join(folder, written)
                _put_in_place(os.path.join(scratch, written), place)

    return saving


def _from_a_copy(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def loading(filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_remote(path := _reachable(filepath)):
            return load(path or filepath, *args, **kwargs)
        with tempfile.TemporaryDirectory() as scratch:
            gfile.copy(path, copy := os.path.join(scratch, "model.h5"))
            return load(copy, *args, **kwargs)

    return loading


def save_atomically() -> None:
    """Make a save that fails or is killed leave the old file whole."""
    from keras.src.legacy.saving import legacy_h5_format
    from keras.src.saving import saving_lib

    saving_lib.save_model = _atomic(saving_lib.save_model)
    saving_lib.save_weights_only = _atomic(saving_lib.save_weights_only)
    legacy_h5_format.save_model_to_hdf5 = _atomic(legacy_h5_format.save_model_to_hdf5)
    # h5py opens only local files.
    legacy_h5_format.load_model_from_hdf5 = _from_a_copy(legacy_h5_format.load_model_from_hdf5)
