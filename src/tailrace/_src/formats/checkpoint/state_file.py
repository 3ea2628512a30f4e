"""The text file `checkpoint`, which lists the checkpoints of a folder, and reading those by name."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tailrace._src.core import errors, files, paths
from tailrace._src.core.dtypes import DType
from tailrace._src.core.paths import as_path
from tailrace._src.formats import locks, protos
from tailrace._src.formats.bundle.bundle import BundleReader

_NAME = "checkpoint"
_MOST_BYTES = 1 << 24


@contextlib.contextmanager
def sole_writer(folder: str) -> Iterator[None]:
    """Keep others from changing a folder's list, and so from deleting a checkpoint before it is listed."""
    with locks.sole_writer(path := paths.join(folder, _NAME)) as is_alone:
        if is_alone:
            files.remove_leftovers(path)
        yield


_POLL_SECONDS = 1.0


def exists(prefix: str) -> bool:
    """Whether there is a checkpoint with this prefix."""
    return files.exists(prefix + ".index")


def write_state(folder: str, times: Mapping[str, float | None], preserved: float = 0.0) -> None:
    """List checkpoints, oldest first. Those in the folder go by relative names, so that it can be moved."""
    from google.protobuf import text_format

    names = [os.path.relpath(p, folder or ".") if is_inside(p, folder) else paths.absolute(p) for p in times]
    state = protos.CheckpointState(
        model_checkpoint_path=names[-1],
        all_model_checkpoint_paths=names,
        all_model_checkpoint_timestamps=[time for time in times.values() if time is not None],
        last_preserved_timestamp=preserved,
    )
    files.write_atomically(paths.join(folder, _NAME), text_format.MessageToString(state).encode())


def is_inside(path: str, folder: str) -> bool:
    """Whether a path is in a folder or below it, once links are followed."""
    parent, folder = (paths.join(paths.resolved(p), "") for p in (os.path.dirname(path), folder))
    return parent.startswith(folder)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """Return a folder's list of checkpoints as a CheckpointState message, or None if it has none."""
    from google.protobuf import text_format

    folder = as_path(checkpoint_dir)
    path = paths.join(folder, latest_filename or _NAME)
    if not files.is_file(path):
        return None
    try:
        state = text_format.Parse(files.read_bytes(path, _MOST_BYTES).decode(), protos.CheckpointState())
    except (text_format.ParseError, ValueError) as error:
        raise files.damaged(path, f"{error!s:.200}") from None
    names = [state.model_checkpoint_path, *state.all_model_checkpoint_paths]
    if not all(name and "\0" not in name for name in names):
        raise files.damaged(path, "the name of a checkpoint is missing or impossible")
    state.model_checkpoint_path, *listed = (paths.join(folder, as_path(name)) for name in names)
    state.all_model_checkpoint_paths[:] = listed
    return state


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """Return the prefix of the checkpoint that was last saved in a folder, or None."""
    missing = None
    # A manager deletes a checkpoint only once its list names a newer one.
    while (state := get_checkpoint_state(checkpoint_dir, latest_filename)) and state != missing:
        if exists(state.model_checkpoint_path):
            return str(state.model_checkpoint_path)
        missing = state
    if missing:
        logging.getLogger("tensorflow").error(
            "The latest checkpoint that is listed, %s, is not there.", missing.model_checkpoint_path
        )
    return None


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yield the latest checkpoint of a folder whenever there is a new one, at most once in an interval.

    It ends after `timeout` seconds with no new one, unless `timeout_fn` then returns False.
    """
    last, since = None, time.monotonic()
    while True:
        latest = latest_checkpoint(checkpoint_dir)
        if latest is not None and latest != last:
            last, due = latest, time.monotonic() + min_interval_secs
            yield latest
            time.sleep(max(due - time.monotonic(), 0))
            since = time.monotonic()
        elif timeout is None or (left := since + timeout - time.monotonic()) > 0:
            time.sleep(_POLL_SECONDS if timeout is None else min(left, _POLL_SECONDS))
        elif timeout_fn is None or timeout_fn():
            return
        else:
            since = time.monotonic()


def open_latest(folder: str) -> BundleReader | None:
    """Open the checkpoint that was last saved in a folder, though a manager may be deleting old ones."""
    prefix = latest_checkpoint(folder)
    while prefix is not None:
        try:
            return BundleReader(prefix)
        except errors.NotFoundError:
            missing, prefix = prefix, latest_checkpoint(folder)
            if prefix == missing:
                raise
    return None


class CheckpointReader:
    """Reads a checkpoint's values by their keys, without the objects that they came from."""

    def __init__(self, reader: BundleReader) -> None:
        self._reader = reader

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        """Whether there is a value with this key."""
        return os.fsdecode(tensor_str) in self._reader

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """Return a value as an array, or as a NumPy scalar or bytes for rank 0."""
        array = self._reader.read(os.fsdecode(tensor_str))
        return array if array.ndim else array[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """Return the shape for each key."""
        return {key: list(self._reader.describe(key)[1]) for key in self._reader.keys()}  # noqa: SIM118

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        """Return the dtype for each key."""
        return {key: self._reader.describe(key)[0] for key in self._reader.keys()}  # noqa: SIM118


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """Return a reader for the checkpoint with this prefix, or for the latest one in this folder."""
    path = as_path(ckpt_dir_or_file)
    reader = open_latest(path) if files.is_folder(path) else BundleReader(path)
    if reader is None:
        raise ValueError(f"Couldn't find 'checkpoint' file or checkpoints in given directory {path}")
    return CheckpointReader(reader)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """Return the key and the shape of each value in a checkpoint, sorted."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """Return the value that has this key in a checkpoint."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


EXPORTS = {
    "checkpoints_iterator": "train.checkpoints_iterator",
    "get_checkpoint_state": "train.get_checkpoint_state",
    "latest_checkpoint": "train.latest_checkpoint",
    "list_variables": "train.list_variables",
    "load_checkpoint": "train.load_checkpoint",
    "load_variable": "train.load_variable",
}
