"""`tf.train.Checkpoint`: saves the variables that some objects reach, and restores them by that structure."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, hooks
from tailrace._src.core.context import at_user_line, context, using
from tailrace._src.core.paths import as_path
from tailrace._src.core.signatures import signature_of
from tailrace._src.core.tensor import Array
from tailrace._src.formats import trackable
from tailrace._src.formats.bundle.bundle import BundleReader, write_bundle
from tailrace._src.formats.checkpoint import restoring, state_file
from tailrace._src.formats.checkpoint.restoring import LoadStatus
from tailrace._src.formats.file_ops import path_tensor
from tailrace._src.formats.saved_model.snapshot import Snapshot
from tailrace._src.primitives.control.effects import emit
from tailrace._src.primitives.media.contents import one_string
from tailrace._src.values.names import name_scope
from tailrace._src.values.variable import Variable


class CheckpointOptions:
    """Options for saving. Only the write callbacks have an effect: a save is done when it returns."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: Any = None,
    ) -> None:
        self.experimental_io_device = experimental_io_device
        self.enable_async = experimental_enable_async_checkpoint or enable_async
        self.experimental_enable_async_checkpoint = self.enable_async
        self.experimental_write_callbacks = experimental_write_callbacks
        self.experimental_skip_slot_variables = experimental_skip_slot_variables
        self.experimental_sharding_callback = experimental_sharding_callback

    def _after_write(self, path: str) -> None:
        for function in self.experimental_write_callbacks or ():
            if signature_of(function).parameters:
                function(path)
            else:
                function()


def only_eagerly(what: str, advice: str = "Call it outside the `tf.function`.") -> None:
    """Refuse to do while tracing what each run of the graph would have to do."""
    if context.builder is not None:
        raise NotImplementedError(at_user_line(f"`{what}` cannot be part of a graph. {advice}"))


class Checkpoint:
    """Saves and restores the variables under `root` and the keyword arguments, which become attributes.

    Values are matched by the names of the attributes that lead to them, and not by the variables' own names.
    """

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        self._save_counter: Variable | None = None
        self._root = root
        given = kwargs if root is None else {"root": root, **kwargs}
        for name, value in given.items():
            if not trackable.is_trackable(value, trackable.SAVED_MODEL):
                raise ValueError(
                    f"`Checkpoint` was expecting {name} to be a trackable object: a variable, a module, or a"
                    f" list, tuple or dict of those. Got {value!r:.80}. Keep a number in a `tf.Variable`."
                )
            if root is not None and trackable.children(root).get(name, value) is not value:
                raise ValueError(
                    f"Cannot create a Checkpoint with keyword argument {name} if root.{name} exists."
                )
            setattr(self, name, value)

    @property
    def save_counter(self) -> Variable:
        """How often `save` has been called. It is saved too, and numbers the files."""
        if self._save_counter is None:
            self._save_counter = trackable.children(self._root).get("save_counter")
        if self._save_counter is None:
            with using(None), name_scope(""):
                self._save_counter = Variable(0, trainable=False, name="save_counter", dtype=dtypes.int64)
        # Under this name a restore that waits for the counter finds it.
        vars(self)["save_counter"] = self._save_counter
        return self._save_counter

    @save_counter.setter
    def save_counter(self, variable: Variable) -> None:
        self._save_counter = vars(self)["save_counter"] = variable

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        found = trackable.attributes(self, save_type)
        return {name: found[name] for name in sorted(found) if name not in ("_save_counter", "_root")}

    def _graph(self) -> tuple[Any, dict[str, Any]]:
        """Return the root of what is saved, and the children that it has besides its own."""
        return (self, {}) if self._root is None else (self._root, trackable.children(self))

    def _nodes(self) -> list[trackable.TrackedObject]:
        restoring.settle(thoroughly=True)
        root, extra = self._graph()
        return trackable.walk(root, extra=extra)

    def _contents(self) -> list[tuple[str, Array]]:
        return list(trackable.bundle_contents(self._nodes()))

    def _write_listed(self, path: str, folder: str, list_it: Callable[[], None]) -> None:
        """Write a checkpoint, and have `list_it` put it in the folder's list, in one turn."""
        # Not while the folder is locked: reading a metric waits for the other ranks.
        contents = self._contents()

        def update() -> None:
            with state_file.sole_writer(folder):
                write_bundle(path, contents)
                list_it()

        hooks.once_per_job(update)

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Save to the files `file_prefix.*`, and return the prefix. A graph saves each time that it runs."""
        if context.builder is None:
            path, contents = as_path(file_prefix), self._contents()
            hooks.once_per_job(lambda: write_bundle(path, contents))
            (options or CheckpointOptions())._after_write(path)
            return path
        nodes = self._nodes()
        variables = {node.key: node.variable for node in nodes if node.variable is not None}
        keys, graph = list(variables), np.array(trackable.graph_proto(nodes).SerializeToString(), object)

        def write(prefix: Array, *arrays: Array) -> None:
            path = as_path(one_string(prefix, "file_prefix"))
            hooks.once_per_job(lambda: write_bundle(path, [*zip(keys, arrays), (trackable.GRAPH_KEY, graph)]))
            (options or CheckpointOptions())._after_write(path)

        prefix = path_tensor(file_prefix)
        emit(write, prefix, *(variable.read_value() for variable in variables.values()))
        return prefix

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Save to `file_prefix-N.*`, where N counts the saves, and note that for `latest_checkpoint`."""
        only_eagerly("Checkpoint.save", "Use `Checkpoint.write`, which does not number its files.")
        prefix = as_path(file_prefix)
        path, folder = f"{prefix}-{self._count_save()}", os.path.dirname(prefix)
        self._write_listed(path, folder, lambda: state_file.write_state(folder, {path: None}))
        (options or CheckpointOptions())._after_write(path)
        return path

    def _count_save(self) -> int:
        counter = self.save_counter
        restoring.settle(thoroughly=True)
        return int(counter.assign_add(1).numpy())

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restore what `write` saved. A variable that is added later gets its value before its first use."""
        only_eagerly("Checkpoint.read")
        if save_path is None:
            return LoadStatus(None, *self._graph())
        return restoring.restore(BundleReader(as_path(save_path)), self, *self._graph())

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restore what `save` saved, with `save_counter`, or the variables of a SavedModel's folder.

        None, which `latest_checkpoint` gives for an empty folder, restores nothing.
        """
        only_eagerly("Checkpoint.restore")
        if save_path is not None and (model := Snapshot.of(as_path(save_path))) is not None:
            return restoring.restore(model.variables, self, *self._graph()).expect_partial()
        self.save_counter  # noqa: B018 (this makes it)
        return self.read(save_path, options)

    def sync(self) -> None:
        """Do nothing: a save is done when it returns."""


EXPORTS = {"Checkpoint": "train.Checkpoint", "CheckpointOptions": "train.CheckpointOptions"}
