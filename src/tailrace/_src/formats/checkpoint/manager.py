"""`tf.train.CheckpointManager`: numbers a folder's checkpoints, and deletes the old ones."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from tailrace._src.core import errors, paths
from tailrace._src.core.paths import as_path
from tailrace._src.formats.bundle.bundle import delete_bundle
from tailrace._src.formats.checkpoint import state_file
from tailrace._src.formats.checkpoint.checkpoint import Checkpoint, CheckpointOptions, only_eagerly


class CheckpointManager:
    """Keeps the last `max_to_keep` checkpoints of a folder, or all for None. It takes over from earlier runs.

    One checkpoint in each `keep_checkpoint_every_n_hours` is spared for good. With `checkpoint_interval`,
    `save` does nothing until `step_counter` has grown by that much.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`step_counter` should be passed if `checkpoint_interval` is not None.")
        self._checkpoint, self._directory = checkpoint, as_path(directory)
        self._prefix = paths.join(self._directory, checkpoint_name)
        self._max_to_keep, self._hours, self._init_fn = max_to_keep, keep_checkpoint_every_n_hours, init_fn
        self._step_counter, self._interval = step_counter, checkpoint_interval
        self._last_step = last_checkpoint_step
        self._take_over()

    def _take_over(self) -> None:
        """Go on from the folder's list."""
        state, now = state_file.get_checkpoint_state(self._directory), time.time()
        self._latest: str | None = state and state.model_checkpoint_path
        # A second back, so that a coarse clock does not make the first checkpoint look spared.
        self._preserved: float = now - 1 if state is None else min(state.last_preserved_timestamp, now)
        # The checkpoints that may be deleted, oldest first, and when each was saved.
        self._times: dict[str, float] = {}
        if state is not None:
            listed = zip(state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps)
            self._times = {path: min(saved, now) for path, saved in listed if saved > self._preserved}

    @property
    def checkpoint(self) -> Checkpoint:
        """What is saved."""
        return self._checkpoint

    @property
    def directory(self) -> str:
        """The folder."""
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        """The least number of steps between two saves."""
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest checkpoint, or None."""
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints, oldest first, without those that are spared for good."""
        return list(self._times)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Save a checkpoint and return its prefix, or None if none is due. By default saves are counted."""
        only_eagerly("CheckpointManager.save")
        step = None if self._interval is None else int(self._step_counter)
        if not self._is_due(step, check_interval):
            return None
        count = self._checkpoint._count_save()
        path = f"{self._prefix}-{count if checkpoint_number is None else int(checkpoint_number)}"
        is_noted = False

        # In the folder's turn, so that threads and signal handlers may share a manager.
        def list_it() -> None:
            nonlocal is_noted
            is_noted = True
            self._record(self._note(path, step))

        self._checkpoint._write_listed(path, self._directory, list_it)
        if not is_noted:
            # Another rank did the writing.
            self._note(path, step)
        (options or CheckpointOptions())._after_write(path)
        return path

    def _note(self, path: str, step: int | None) -> list[str]:
        """Take in a new checkpoint, and return those that it makes expire."""
        self._times = {old: saved for old, saved in self._times.items() if not _is_same(old, path)}
        self._times[path], self._latest, self._last_step = time.time(), path, step
        return self._expire()

    def _record(self, expired: list[str]) -> None:
        # The list never names a checkpoint that is gone: it changes before anything is deleted, and it leaves
        # out what another manager has deleted.
        present = {path: saved for path, saved in self._times.items() if state_file.exists(path)}
        state_file.write_state(self._directory, present, self._preserved)
        for old in expired:
            # The names come from a file, and a copied folder's may still point into the original.
            if state_file.is_inside(old, self._directory):
                delete_bundle(old)

    def _is_due(self, step: int | None, check_interval: bool) -> bool:
        if step is None or self._last_step is None or self._interval is None:
            return True
        return step != self._last_step and (not check_interval or step >= self._last_step + self._interval)

    def _expire(self) -> list[str]:
        expired = []
        while self._max_to_keep is not None and len(self._times) > self._max_to_keep:
            path = next(iter(self._times))
            saved = self._times.pop(path)
            if self._hours and saved - self._preserved >= self._hours * 3600:
                self._preserved = saved
            else:
                expired.append(path)
        return expired

    def _restore_latest(self) -> None:
        while True:
            try:
                self._checkpoint.restore(latest := self._latest)
                return
            except errors.NotFoundError:
                # Another manager may have saved a newer one, and deleted this.
                self._take_over()
                if self._latest in (latest, None):
                    raise

    def restore_or_initialize(self) -> str | None:
        """Restore the newest checkpoint and return its prefix. If there is none, call `init_fn`."""
        if self._latest is not None:
            self._restore_latest()
            if self._interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        """Do nothing: a save is done when it returns."""


def _is_same(a: str, b: str) -> bool:
    return os.path.basename(a) == os.path.basename(b) and paths.resolved(a) == paths.resolved(b)


EXPORTS = {"CheckpointManager": "train.CheckpointManager"}
