"""Rebuilding the objects of a SavedModel."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tailrace._src.api.lookup.tables import Table
from tailrace._src.core import errors, files, paths
from tailrace._src.core.context import using
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.formats import trackable
from tailrace._src.formats.graphdef.read.constants import ConstValue
from tailrace._src.formats.graphdef.read.handles import Value
from tailrace._src.formats.graphdef.read.library import (
    CustomGradient,
    FunctionBody,
    LibraryReader,
    MalformedError,
    unsupported_error,
)
from tailrace._src.formats.protos.tensors import read_shape
from tailrace._src.formats.saved_model import folders
from tailrace._src.formats.saved_model.objects import (
    CallableObject,
    LoadedObject,
    SignatureMap,
    UnsupportedFunction,
)
from tailrace._src.formats.saved_model.read.functions import SavedGraph, revive_concrete, revive_function
from tailrace._src.formats.saved_model.read.stored import StoredModel, edges, graph_names, read_dtype
from tailrace._src.formats.saved_model.read.tables import TableReader
from tailrace._src.primitives.convert import convert
from tailrace._src.values.assets import Asset
from tailrace._src.values.copies import spreading
from tailrace._src.values.variable import Variable

_SEQUENCES = ("trackable_list_wrapper", "trackable_tuple_wrapper")
# Items that could not be saved leave gaps in lists. A few bytes must not ask for endless gaps.
_MOST_GAPS = 1 << 22


def _refuse_resource() -> NoReturn:
    message = "The function uses a kind of lookup table, or another resource, that tailrace does not support."
    raise errors.UnimplementedError(None, None, message)


class _Loader:
    def __init__(self, model: StoredModel) -> None:
        self._model = model
        self._proto = model.meta_graph.graph_def.library
        self._library = LibraryReader(self._proto, self._custom_gradient)
        self._gradient_names = {
            g.registered_op_type: g.gradient_func for g in self._proto.registered_gradients
        }
        self._objects: dict[int, Any] = {}
        self._gaps = 0
        self._tables = TableReader(model, self._initializer_input)
        # Our own files also hold the graphs as they were traced, which compile to better code.
        self._exact = model.exact_functions()

    def load(self) -> Any:
        names, nodes = self._model.reachable(), self._model.nodes
        for number, (_, name) in names.items():
            if number not in self._objects:
                self._objects[number] = self._make(number, name)
        for number in names:
            for name, child in edges(nodes[number]):
                self._attach(self._objects[number], name, self._objects[child])
        root, info = self._objects[0], self._model.meta_graph.meta_info_def
        if isinstance(root, LoadedObject):
            vars(root).setdefault("signatures", SignatureMap())
            vars(root).setdefault("tensorflow_version", info.tensorflow_version)
        return root

    def _make(self, number: int, name: str) -> Any:
        node = self._model.nodes[number]
        match node.WhichOneof("kind"):
            case "variable":
                saved = node.variable
                value = EagerTensor(self._model.value_of(number), read_dtype(saved.dtype))
                shape = TensorShape(read_shape(saved.shape))
                return Variable(value, saved.trainable, name=saved.name or None, shape=shape)
            case "function" | "bare_concrete_function":
                return self._function(node, name)
            case "constant":
                return self._constant(node.constant.operation).tensor()
            case "asset":
                return self._asset(node.asset.asset_file_def_index)
            case "resource" if (table := self._tables.read(number)) is not None:
                return table
            case None | "captured_tensor":
                raise MalformedError(f"the object {name!r:.200} is of no known kind")
        identifier = node.user_object.identifier
        if identifier in _SEQUENCES:
            return []
        if identifier in ("trackable_dict_wrapper", "signature_map"):
            return SignatureMap() if identifier == "signature_map" else {}
        is_callable = any(edge.local_name == "__call__" for edge in node.children)
        return CallableObject() if is_callable else LoadedObject()

    def _function(self, node: Any, name: str) -> Any:
        """Revive a function. What is not supported in it is reported when it is used."""
        graphs, problems = [], []
        for graph_name in graph_names(node):
            try:
                graphs.append(self._graph(graph_name))
            except errors.UnimplementedError as error:
                # Without its types, there is no telling which calls the graph is for.
                problems.append(error.message)
        if problems and not graphs:
            return UnsupportedFunction(problems[0])
        try:
            if node.HasField("function"):
                return revive_function(name, node.function.function_spec, graphs, problems)
            return revive_concrete(name, node.bare_concrete_function, graphs[0])
        except errors.UnimplementedError as error:
            return UnsupportedFunction(error.message)

    def _attach(self, parent: Any, name: str, child: Any) -> None:
        if isinstance(parent, list):
            # A named tuple lists its items by name too.
            if (position := trackable.as_position(name)) is not None:
                missing = max(position + 1 - len(parent), 0)
                self._gaps += missing
                if self._gaps > _MOST_GAPS:
                    raise MalformedError("its lists are too long")
                parent += [None] * missing
                parent[position] = child
        elif isinstance(parent, dict):
            parent[name] = child
        elif isinstance(parent, SignatureMap):
            parent._functions[name] = child
        elif hasattr(parent, "__dict__") and not isinstance(parent, (Table, Asset)):
            # Not `setattr`, which a name such as `__class__` would mislead.
            vars(parent)[name] = child

    @functools.cached_property
    def _constants(self) -> dict[str, ConstValue]:
        nodes = self._model.meta_graph.graph_def.node
        return {node.name: ConstValue(node.attr["value"].tensor) for node in nodes if node.op == "Const"}

    def _constant(self, name: str) -> ConstValue:
        if name not in self._constants:
            raise MalformedError(f"the constant {name!r:.200} is missing")
        return self._constants[name]

    def _asset(self, index: int) -> Asset:
        listed = self._model.meta_graph.asset_file_def
        name = listed[index].filename if 0 <= index < len(listed) else ""
        if name in ("", ".", "..") or any(c in name for c in "/\\:\0"):
            raise MalformedError(f"the asset {name!r:.200} is not a file of the model")
        path = paths.absolute(paths.join(self._model.folder, "assets", name))
        # An archive can hold a link to any file. Caches of models link every file into one store.
        homes = paths.resolved(self._model.folder), os.path.dirname(paths.resolved(self._model.file))
        if not paths.resolved(path).startswith(tuple(paths.join(home, "") for home in homes)):
            raise MalformedError(f"the asset {name!r:.200} is a link to a file outside the model")
        if files.exists(path) and not files.is_file(path):
            raise MalformedError(f"the asset {name!r:.200} is not a regular file")
        return Asset(path)

    def _capture(self, number: int) -> Callable[[], Tensor]:
        """Return a function that gives, while tracing, the input that a graph has for an object."""
        node = self._model.nodes[number]
        if node.HasField("constant"):
            return self._constant(node.constant.operation).tensor
        if node.WhichOneof("kind") not in ("variable", "asset", "resource"):
            raise MalformedError("a function captures an object that is no variable or constant")
        if isinstance(found := self._object(number), (Variable, Table)):
            return lambda: found._handle
        return (lambda: found.asset_path) if isinstance(found, Asset) else _refuse_resource

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            with using(None):
                self._objects[number] = self._make(number, "")
        return self._objects[number]

    def _initializer_input(self, number: int) -> Any:
        is_plain = self._model.nodes[number].WhichOneof("kind") in ("constant", "asset")
        return self._object(number) if is_plain else None

    def _body(self, name: str) -> Callable[..., Sequence[Value]]:
        if name not in self._exact:
            return self._library.body(name)
        return lambda *operands: self._exact[name](operands)

    def _graph(self, name: str) -> SavedGraph:
        saved, body = self._model.function(name), self._body(name)
        captures = list(map(self._capture, saved.bound_inputs))

        def run(operands: Sequence[Value]) -> Sequence[Value]:
            if isinstance(body, FunctionBody):
                # Its ops say more than what it captures for them.
                body.check_support()
            return spreading(lambda: body(*operands, *(get() for get in captures)))

        return SavedGraph.of(saved, run)

    def _custom_gradient(self, op_type: str, user: str) -> CustomGradient | None:
        if (name := self._gradient_names.get(op_type)) is None:
            return None
        saved = self._model.function(name)
        local = {i: self._model.nodes[i].captured_tensor for i in saved.bound_inputs}
        local = {i: proto for i, proto in local.items() if proto.name}

        def backward(gs: Sequence[Tensor], captured: Sequence[Value]) -> list[Tensor | None]:
            # A library of its own, as several threads may differentiate at once.
            body, given = (
                LibraryReader(self._proto, self._custom_gradient).body(name),
                dict(zip(local, captured)),
            )
            if body.unsupported:
                raise unsupported_error("A custom gradient of this model", body.unsupported)
            captures = [given[i] if i in given else self._capture(i)() for i in saved.bound_inputs]
            found = SavedGraph.of(saved, lambda operands: body(*operands, *captures))(gs)
            if not isinstance(found, (list, tuple)) or len(found) != len(gs):
                raise errors.DataLossError(None, None, "A custom gradient of this model is not valid.")
            return [None if g is None else convert(g) for g in found]

        # A tensor of another function has no name here.
        names = [x.name if x.concrete_function == user else "" for x in local.values()]
        return CustomGradient(names, backward)


@dataclasses.dataclass
class LoadOptions:
    """Options for `tf.saved_model.load`. Those about devices change nothing.

    Every variable needs a value, so a checkpoint that lacks one is an error even if it is allowed.
    """

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder has the file that a SavedModel starts from. It may still fail to load."""
    places = folders.places(paths.as_path(export_dir))
    return any(
        files.exists(paths.join(x, name)) for x in places for name in (folders.MODEL, "saved_model.pbtxt")
    )


def load(export_dir: Any, tags: Any = None, options: Any = None) -> Any:
    """Return the object that `saved_model.save` wrote to a folder, here or in TensorFlow.

    It has the saved variables and functions as attributes, and `signatures`. No code in the folder is run.
    """
    for option in "experimental_skip_checkpoint", "experimental_load_function_aliases":
        if getattr(options, option, False):
            raise NotImplementedError(f"`LoadOptions({option}=True)` is not supported.")
    try:
        model = StoredModel(export_dir, tags)
        # Windows cannot move a folder in which a file is open, so that is not left to the collector.
        with contextlib.closing(model), using(None), model.blaming():
            return _Loader(model).load()
    except Exception as error:
        hide_library_frames(error)
        raise


SERVING = "serve"
EXPORTS = {
    "LoadOptions": "saved_model.LoadOptions",
    "SERVING": "saved_model.SERVING",
    "contains_saved_model": "saved_model.contains_saved_model",
    "load": "saved_model.load",
}
