"""The files of a SavedModel, read and checked. Nothing in them is run."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tailrace._src.api.lookup.tables import Table
from tailrace._src.core import dtypes, errors, files, types
from tailrace._src.core.dtypes import DType
from tailrace._src.core.paths import as_path
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.formats import protos, trackable
from tailrace._src.formats.graphdef.read.library import MalformedError
from tailrace._src.formats.protos.tensors import read_shape
from tailrace._src.formats.saved_model import exact_graphs, folders, seal
from tailrace._src.formats.saved_model.seal import SCHEMA_VERSION
from tailrace._src.formats.saved_model.snapshot import Snapshot

_RESOURCE_FUNCTIONS = ("_create_resource", "_initialize", "_destroy_resource")


def read_dtype(number: int) -> DType:
    """Return the dtype that a DataType stands for."""
    try:
        return dtypes.as_dtype(number)
    except TypeError:
        message = f"The model uses the element type number {number}, which tailrace does not support."
        raise errors.UnimplementedError(None, None, message) from None


def edges(node: Any) -> list[tuple[str, int]]:
    """Return the names and positions of the objects that a SavedObject has as attributes."""
    found = [(edge.local_name, edge.node_id) for edge in node.children]
    if node.WhichOneof("kind") != "user_object" and not node.HasField("resource"):
        # TensorFlow lists a function's graphs again as its children. Only the root has any other.
        return [edge for edge in found if edge[0] == "signatures"]
    if node.HasField("resource"):
        found = [edge for edge in found if edge[0] not in _RESOURCE_FUNCTIONS]
    slots = [(f"_slot_{i}", slot.slot_variable_node_id) for i, slot in enumerate(node.slot_variables)]
    return found + slots


def graph_names(node: Any) -> Sequence[str]:
    """Return the names of the concrete functions of a SavedObject."""
    if node.HasField("bare_concrete_function"):
        return [node.bare_concrete_function.concrete_function_name]
    return list(node.function.concrete_functions)


class StoredModel:
    """One MetaGraphDef, and the bundle with its variables. Every edge of its object graph leads to a node."""

    def __init__(self, path: Any, tags: Any = None) -> None:
        folder = as_path(path)
        if (snapshot := Snapshot.of(folder)) is None:
            file = os.path.join(folder, folders.MODEL)
            hint = " Only the binary format is supported." if files.exists(f"{file}txt") else ""
            raise OSError(f"SavedModel file does not exist at: {file}.{hint}")
        self._snapshot, self.folder, self.file = snapshot, snapshot.folder, snapshot.file
        with self.blaming():
            self.meta_graph = self._choose(self._verified(), tags)
            self.nodes = list(self.meta_graph.object_graph_def.nodes)
            self._functions = self.meta_graph.object_graph_def.concrete_functions
            self._check_edges()

    @contextlib.contextmanager
    def blaming(self) -> Iterator[None]:
        """Report what is wrong with the file's contents as DataLossError."""
        from google.protobuf.message import DecodeError

        try:
            yield
        except DecodeError:
            raise files.damaged(self.file, "it is cut short, or is not a SavedModel") from None
        except MalformedError as error:
            raise files.damaged(self.file, str(error).rstrip(".")) from error

    def _verified(self) -> Any:
        """Return the SavedModel message, unless a checksum says that the model is damaged."""
        contents, graphs = self._snapshot.contents, self._snapshot.exact
        is_sealed, beside = seal.has_seal(contents), os.path.join(self.folder, folders.EXACT)
        if is_sealed and not seal.is_intact(contents):
            raise MalformedError("it is cut short, or its checksum does not match")
        model = protos.SavedModel.FromString(contents)
        if graphs is None or not model.meta_graphs:
            return model
        if is_sealed and exact_graphs.contradicts(graphs, contents):
            raise files.damaged(beside, "its checksum does not match. The model loads if it is deleted")
        # Release 0.1.0 wrote neither a seal nor a git version, but its graphs have a digest of both files.
        is_early = not model.meta_graphs[0].meta_info_def.tensorflow_git_version
        if is_early and exact_graphs.contradicts(graphs, contents):
            raise MalformedError(
                f"it does not match the checksum in {beside}. If it was changed on purpose, delete that file"
            )
        return model

    def exact_functions(self) -> dict[str, Callable[[Sequence[Tensor]], list[Tensor]]]:
        """Return the functions that the model also has in tailrace's primitives."""
        return exact_graphs.read_exact(self._snapshot.exact or b"", self._snapshot.contents)

    def _choose(self, model: Any, tags: Any) -> Any:
        if not model.meta_graphs:
            raise MalformedError("it holds no graph")
        if model.saved_model_schema_version > SCHEMA_VERSION:
            version = model.saved_model_schema_version
            message = f"{self.file} has format version {version}, and this release reads {SCHEMA_VERSION}."
            raise errors.UnimplementedError(None, None, message)
        if len(model.meta_graphs) > 1 or not (graph := model.meta_graphs[0]).object_graph_def.nodes:
            message = (
                f"{self.file} has no object graph, so it is cut short or was written by TensorFlow 1."
                " Load it in TensorFlow 2, and save it again."
            )
            raise errors.UnimplementedError(None, None, message)
        own = set(graph.meta_info_def.tags)
        if tags is not None and own != ({tags} if isinstance(tags, str) else set(tags)):
            raise ValueError(f"The SavedModel at {self.folder} has the tags {sorted(own)}, not {tags!r}.")
        return graph

    def _check_edges(self) -> None:
        targets = [i for function in self._functions.values() for i in function.bound_inputs]
        for node in self.nodes:
            targets += [edge.node_id for edge in node.children]
            for slot in node.slot_variables:
                targets += [slot.original_variable_node_id, slot.slot_variable_node_id]
        if not all(0 <= i < len(self.nodes) for i in targets):
            raise MalformedError("its object graph refers to an object that it does not have")

    def reachable(self) -> dict[int, tuple[int, str]]:
        """Return the objects that a user can reach from the root, breadth first, with a parent and a name."""
        found, queue = {0: (0, "root")}, [0]
        for number in queue:
            for name, child in edges(self.nodes[number]):
                if child not in found:
                    found[child] = number, name
                    queue.append(child)
        return found

    def function(self, name: str) -> Any:
        """Return the SavedConcreteFunction of this name."""
        if name not in self._functions:
            raise MalformedError(f"the function {name!r:.200} is not described")
        return self._functions[name]

    @functools.cached_property
    def _twins(self) -> dict[int, Any]:
        """The TrackableObject of each object. The bundle has a graph of its own, with the same names."""
        saved = trackable.read_graph(self._snapshot.variables).nodes
        twins, queue = {0: 0}, [0]
        for number in queue:
            named = {edge.local_name: edge.node_id for edge in saved[twins[number]].children}
            for edge in self.nodes[number].children:
                if edge.node_id not in twins and edge.local_name in named:
                    twins[edge.node_id] = named[edge.local_name]
                    queue.append(edge.node_id)
        for number in queue:
            slots = {
                (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
                for slot in saved[twins[number]].slot_variables
            }
            for slot in self.nodes[number].slot_variables:
                twin = slots.get((twins.get(slot.original_variable_node_id), slot.slot_name), -1)
                if 0 <= twin < len(saved):
                    twins.setdefault(slot.slot_variable_node_id, twin)
        return {number: saved[twin] for number, twin in twins.items()}

    @functools.cached_property
    def _keys(self) -> dict[int, str]:
        """The key of each variable."""
        found = {i: key for i, twin in self._twins.items() if (key := trackable.value_key(twin))}
        if len(set(found.values())) < len(found):
            raise MalformedError("two of its variables have one entry in the checkpoint")
        return found

    def close(self) -> None:
        """Close the files of the variables."""
        self._snapshot.close()

    def table_entries(self, number: int, table: Table) -> tuple[Array, Array] | None:
        """Return the keys and values of the mutable table at a position, if the checkpoint has them."""
        key = trackable.value_key(self._twins[number], trackable.TABLE) if number in self._twins else None
        return None if key is None else trackable.read_table(self._snapshot.variables, key, table)

    def value_of(self, number: int) -> Array:
        """Return the value of the variable at a position in the object graph."""
        variable = self.nodes[number].variable
        if (key := self._keys.get(number)) is None:
            raise MalformedError(f"its checkpoint has no value for the variable {variable.name!r:.200}")
        dtype, shape = self._snapshot.variables.describe(key)
        if dtype is not read_dtype(variable.dtype) or not types.compatible(shape, read_shape(variable.shape)):
            raise MalformedError(
                f"the variable {variable.name!r:.200} does not fit its value, {dtype.name} of shape {shape}"
            )
        return self._snapshot.variables.read(key)
