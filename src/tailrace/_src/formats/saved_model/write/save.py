"""`tf.saved_model.save`: finds what an object holds, and writes it as a SavedModel."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from tailrace._src.api.lookup.tables import Table
from tailrace._src.core import errors, files
from tailrace._src.core.context import context, using
from tailrace._src.core.graph import Graph
from tailrace._src.core.paths import as_path
from tailrace._src.core.primitive import Effect
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Cell, EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames, warn
from tailrace._src.core.types import Type
from tailrace._src.formats import protos, trackable
from tailrace._src.formats.bundle.bundle import write_bundle
from tailrace._src.formats.graphdef.write.export import Library, Parts, as_stream
from tailrace._src.formats.graphdef.write.writer import VERSIONS, UniqueNames, identifier
from tailrace._src.formats.protos.tensors import MAX_BYTES, shape_proto
from tailrace._src.formats.saved_model import folders, seal
from tailrace._src.formats.saved_model.exact_graphs import exact_bytes
from tailrace._src.formats.saved_model.objects import UNSUPPORTED, UnsupportedFunction
from tailrace._src.formats.saved_model.write.functions import (
    Outline,
    as_signature,
    outline,
    reading_ahead,
    rearranged,
)
from tailrace._src.formats.saved_model.write.gradients import GradientWriter
from tailrace._src.formats.saved_model.write.serving import OuterGraph
from tailrace._src.formats.saved_model.write.structures import Unwritable, encode, function_spec
from tailrace._src.formats.saved_model.write.tables import TableWriter
from tailrace._src.function import keys, replica_calls
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.polymorphic import Function
from tailrace._src.function.traces import Trace
from tailrace._src.primitives.lookup.entries import MutableEntries
from tailrace._src.primitives.lookup.tables import entries_in
from tailrace._src.public import TENSORFLOW_VERSION
from tailrace._src.values.assets import Asset
from tailrace._src.values.variable import Variable

DEFAULT_SIGNATURE = "serving_default"
# The root's list of the variables and tables that its functions use, but that no attribute leads to.
_CAPTURED = "_captured"


@dataclasses.dataclass
class SaveOptions:
    """Options for `tf.saved_model.save`. Those about devices, sharding and debugging change nothing."""

    namespace_whitelist: Sequence[str] | None = None
    save_debug_info: bool = False
    function_aliases: Mapping[str, Any] | None = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: Sequence[str] | None = None


@dataclasses.dataclass(eq=False)
class _Signature:
    """A node of the object graph for one signature."""

    function: Outline

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return {}


class _Signatures(dict[str, _Signature]):
    """The node that is the root's `signatures`."""


# What a SavedModel calls each kind of object. The first that fits counts.
_IDENTIFIERS = (
    (_Signatures, "signature_map"),
    (Mapping, "trackable_dict_wrapper"),
    (list, "trackable_list_wrapper"),
    (tuple, "trackable_tuple_wrapper"),
    (object, "_generic_user_object"),
)


def _only_graph(function: Any) -> ConcreteFunction | None:
    if isinstance(function, Function) and function.input_signature is not None:
        return function.get_concrete_function()
    return function if isinstance(function, ConcreteFunction) else None


def _refuse_unsupported(node: trackable.TrackedObject) -> None:
    """Leaving out a loaded function that cannot be run here would lose it, if the model is saved in place."""
    if isinstance(node.value, (Function, UnsupportedFunction)) and UNSUPPORTED in vars(node.value):
        message = f"Cannot save `{'.'.join(node.path)}`. {vars(node.value)[UNSUPPORTED]}"
        raise errors.UnimplementedError(None, None, f"{message} Delete the attribute to save the rest.")


def _signature(function: Any, key: str) -> _Signature:
    if not isinstance(key, str):
        raise TypeError(f"The keys of `signatures` must be strings, not {key!r}.")
    if (concrete := _only_graph(function)) is None:
        raise ValueError(
            f"The signature {key!r} must be a concrete function, or a `tf.function` with an"
            f" `input_signature`, not {function!r}. Use `get_concrete_function`."
        )
    return _Signature(as_signature(outline(concrete._trace, lenient=True), key))


def _signatures(root: Any, given: Any) -> _Signatures:
    """Return the signatures that were given, or that a loaded root has, or else the one that is obvious."""
    children = trackable.children(root, trackable.SAVED_MODEL)
    own = children.get("signatures", {})
    if not isinstance(own, Mapping) or not all(isinstance(x, ConcreteFunction) for x in own.values()):
        raise ValueError("The attribute `signatures` is reserved in an object that is saved. Rename it.")
    given = (own or children.get("_default_save_signature")) if given is None else given
    if given is not None:
        named = given if isinstance(given, Mapping) else {DEFAULT_SIGNATURE: given}
        return _Signatures({key: _signature(function, key) for key, function in named.items()})
    found = []
    for concrete in filter(None, map(_only_graph, [root, *children.values()])):
        with contextlib.suppress(ValueError):
            found.append(_signature(concrete, DEFAULT_SIGNATURE))
    return _Signatures({DEFAULT_SIGNATURE: found[0]} if len(found) == 1 else {})


def _traces(function: Function) -> list[Trace]:
    """Return a function's graphs, the most specific first: a loader takes the first that fits."""
    if (concrete := _only_graph(function)) is not None:
        return [concrete._trace]

    def vagueness(trace: Trace) -> tuple[int, int]:
        shapes = [key.shape for key in keys.leaves(trace.key) if isinstance(key, Type)]
        return shapes.count(None), sum(shape.count(None) for shape in shapes if shape)

    return sorted([*function._current_traces(), *_traces_for_replicas(function)], key=vagueness)


def _traces_for_replicas(function: Function) -> list[Trace]:
    """Trace the calls that only replicas made. Their own graphs cannot run without the other replicas."""
    known = {trace.key for trace in function._state.cache.traces.values()}
    twin, found = Function(function.python_function, function._options), []
    for args, kwargs in replica_calls.calls_of(function):
        try:
            trace = twin.get_concrete_function(*args, **kwargs)._trace
        except Exception as error:
            _warn_of_lost_graph(function, f"it fails outside `strategy.run`: {error}")
            continue
        if trace.key in known:
            continue
        known.add(trace.key)
        if Effect.CALLBACK in trace.program.closure.graph.effect:
            _warn_of_lost_graph(function, "it calls back into Python.")
        else:
            found.append(trace)
    return found


def _warn_of_lost_graph(function: Function, reason: str) -> None:
    warn(UserWarning(f"A graph of `{function.name}` is not saved, because {reason}"))


def _outlines(value: Any) -> list[Outline]:
    """Return the graphs that a node of the object graph has."""
    if isinstance(value, _Signature):
        return [value.function]
    if isinstance(value, ConcreteFunction):
        return [outline(value._trace, lenient=True)]
    if not isinstance(value, Function):
        return []
    parameters, found = value.__signature__.parameters.values(), []
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    for trace in _traces(value):
        try:
            found.append(outline(trace, False, defaults))
        except Unwritable as error:
            _warn_of_lost_graph(value, f"{error}, which no file can hold.")
    return found


def _owner_of(cell: Cell) -> Variable | Table:
    """Return the table or variable with this storage, or a copy if there is none, as with an iterator's."""
    if (entries := entries_in(cell)) is not None:
        table = Table(cell)
        table._is_checkpointed = isinstance(entries, MutableEntries)
        return table
    variable: Variable | None = cell.variable() if cell.variable else None
    if variable is None:
        value = EagerTensor(cell.get(), cell.dtype)
        return Variable(value, cell._type.trainable, shape=TensorShape(cell._type.shape))
    return variable


class _Model:
    """A SavedModel that is being put together."""

    def __init__(self, root: Any, signatures: Any, options: SaveOptions) -> None:
        # Tracing may make variables and functions, so it comes before anything is listed.
        for node in trackable.walk(root, trackable.SAVED_MODEL):
            _refuse_unsupported(node)
            _only_graph(node.value)
        extra: dict[str, Any] = {"signatures": _signatures(root, signatures)}
        nodes = trackable.walk(root, trackable.SAVED_MODEL, extra)
        self._outlines = {id(trackable.identity(node.value)): _outlines(node.value) for node in nodes}
        constants: dict[int, EagerTensor] = {}
        self._graphs = {f: rearranged(f, constants) for found in self._outlines.values() for f in found}

        cells = {id(x): x for _, captured in self._graphs.values() for x in captured if type(x) is Cell}
        for node in nodes:
            cells.pop(id(trackable.identity(node.value)), None)
        untracked = {key: _owner_of(cell) for key, cell in cells.items() if as_stream(cell) is None}
        if untracked:
            earlier = trackable.children(root, trackable.SAVED_MODEL).get(_CAPTURED)
            kept = earlier if isinstance(earlier, list) else [earlier]
            extra[_CAPTURED] = [x for x in (*kept, *untracked.values()) if x is not None]
        self.nodes = trackable.walk(root, trackable.SAVED_MODEL, extra)
        self._numbers = {id(trackable.identity(node.value)): i for i, node in enumerate(self.nodes)}
        self._numbers |= {key: self._numbers[id(owner._cell)] for key, owner in untracked.items()}
        self._numbers |= {
            id(n.value._path): i for i, n in enumerate(self.nodes) if isinstance(n.value, Asset)
        }

        self.proto = protos.SavedModel(saved_model_schema_version=seal.SCHEMA_VERSION)
        self._meta_graph = self.proto.meta_graphs.add(graph_def={"versions": VERSIONS})
        self._objects = self._meta_graph.object_graph_def
        gradients = GradientWriter(self._objects) if options.experimental_custom_gradients else None
        self._library = Library(self._meta_graph.graph_def.library, True, True, gradients)
        self._outer = OuterGraph(self._meta_graph, self.nodes)
        self._names: dict[Outline, str] = {}
        # The name in the model of each file to copy, by its path and any contents that stand for it.
        self._assets: dict[tuple[str, bytes | None], str] = {}
        self._asset_names = UniqueNames(fold=str.lower)
        self.exact: dict[str, tuple[Graph, dict[int, int | None]]] = {}
        # Constants are numbered after the objects, as the functions meet them.
        described = list(zip(self.nodes, [self._objects.nodes.add() for _ in self.nodes]))
        self._tables = TableWriter(self._objects, self._library, self._outer, self._number)
        # A table may be filled from an asset.
        for node, proto in sorted(described, key=lambda pair: isinstance(pair[0].value, Table)):
            self._describe(node, proto)
        self._finish(extra["signatures"], options)
        # Not while the folder is locked: reading a metric waits for the other ranks, which may want the lock.
        self._contents = list(trackable.bundle_contents(self.nodes))

    def _number(self, captured: Tensor) -> int:
        if id(captured) not in self._numbers:
            assert type(captured) is EagerTensor
            self._numbers[id(captured)] = number = len(self._objects.nodes)
            self._objects.nodes.add(constant={"operation": self._outer.add_constant(number, captured)})
        return self._numbers[id(captured)]

    def _write(self, function: Outline) -> str:
        """Add a function to the library, and return its name there."""
        (graph, captured), label = self._graphs[function], function.trace.program.name
        body = self._library.begin(f"__inference_{identifier(label)}_{len(self._names)}", is_outermost=True)
        saved, streams = self._objects.concrete_functions[body.name], {}
        saved.canonicalized_input_signature.CopyFrom(encode((function.args, function.kwargs)))
        saved.output_signature.CopyFrom(encode(function.result))
        operands: list[Parts] = [
            body.parameter(name, x._type) for name, x in zip(function.keywords, graph.parameters)
        ]
        for x in captured:
            if (stream := as_stream(x)) is None:
                saved.bound_inputs.append(self._number(x))
            else:
                streams[len(operands)] = stream.seeds[1] if stream.seeds else None
            operands.append(body.parameter("captured", x._type) if stream is None else stream)
        try:
            body.writer.finish(body.write(reading_ahead(graph), operands))
        except ValueError as error:
            raise ValueError(f"Cannot save `{label}`: {error}") from None
        self._names[function], self.exact[body.name] = body.name, (graph, streams)
        return body.name

    def _describe(self, node: trackable.TrackedObject, proto: Any) -> None:
        for name, child in node.children.items():
            proto.children.add(node_id=child, local_name=name)
        value, functions = node.value, self._outlines.get(id(trackable.identity(node.value)), [])
        if (variable := node.variable) is not None:
            type_, saved = variable._cell._type, proto.variable
            saved.dtype, saved.trainable = type_.dtype.as_datatype_enum, type_.trainable
            saved.synchronization = variable.synchronization.value
            saved.aggregation = variable.aggregation.value
            saved.name = variable._name.removesuffix(":0")
            saved.shape.CopyFrom(shape_proto(type_.shape))
        elif isinstance(value, Function):
            proto.function.concrete_functions.extend(map(self._write, functions))
            parameters = list(value.__signature__.parameters.values())
            proto.function.function_spec.CopyFrom(function_spec(parameters, value.input_signature))
        elif isinstance(value, Asset):
            self._describe_asset(value, proto.asset)
        elif isinstance(value, Table):
            self._tables.describe(node, proto)
        elif functions:
            self._describe_graph(functions[0], proto.bare_concrete_function, isinstance(value, _Signature))
        else:
            proto.user_object.identifier = next(
                name for kind, name in _IDENTIFIERS if isinstance(value, kind)
            )
            proto.user_object.version.producer = proto.user_object.version.min_consumer = 1

    def _describe_asset(self, asset: Asset, proto: Any) -> None:
        if (source := (as_path(asset.asset_path), asset._contents)) not in self._assets:
            # A loader refuses a name that is a path on any system.
            self._assets[source] = self._asset_names.unique(
                re.sub(r"[:\\]", "_", os.path.basename(source[0]))
            )
        proto.asset_file_def_index = self._outer.add_asset(
            self._number(asset.asset_path), self._assets[source]
        )

    def _describe_graph(self, function: Outline, proto: Any, is_signature: bool) -> None:
        proto.concrete_function_name = self._write(function)
        proto.argument_keywords.extend(function.keywords)
        count = len(function.inputs)
        proto.allowed_positional_arguments = 0 if is_signature and count > 1 else count
        positional = function.trace.key.parameters.names[: len(function.args)]
        # A keyword may be any string, but then only the flat list of names can say so.
        with contextlib.suppress(ValueError):
            parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in positional]
            parameters += [Parameter(name, Parameter.KEYWORD_ONLY) for name in function.kwargs]
            proto.function_spec.CopyFrom(function_spec(parameters))

    def _finish(self, signatures: _Signatures, options: SaveOptions) -> None:
        for key, signature in signatures.items():
            name = self._names[signature.function]
            bound = self._objects.concrete_functions[name].bound_inputs
            self._outer.add_signature(key, name, signature.function, bound)
        self._outer.add_init_op()
        if not options.experimental_skip_saver:
            self._outer.add_saver()
        info = self._meta_graph.meta_info_def
        info.tags.extend(["serve", *(options.extra_tags or ())])
        info.tensorflow_version, info.tensorflow_git_version = TENSORFLOW_VERSION, "tailrace"
        info.stripped_default_attrs = True
        for alias, target in (options.function_aliases or {}).items():
            targets = target if isinstance(target, (list, tuple)) else [target]
            traces = [t for f in targets for t in (_traces(f) if isinstance(f, Function) else [f._trace])]
            info.function_aliases.update(
                {name: alias for f, name in self._names.items() if f.trace in traces}
            )

    def write(self, folder: str) -> None:
        """Write the model's files into an empty folder."""
        from google.protobuf.message import EncodeError

        try:
            data = seal.sealed(self.proto.SerializeToString(deterministic=True))
        except EncodeError:
            data = None
        if data is None or len(data) >= MAX_BYTES:
            raise ValueError(
                "A SavedModel's constants must fit in 2 GB. Keep large tensors in `tf.Variable`s."
            )
        for (source, contents), name in self._assets.items():
            files.make_parent(target := os.path.join(folder, "assets", name))
            original = files.open_regular(source) if contents is None else io.BytesIO(contents)
            with original, files.synced(target) as copy:
                shutil.copyfileobj(original, copy)
        write_bundle(os.path.join(folder, folders.VARIABLES), self._contents)
        files.write_atomically(os.path.join(folder, folders.EXACT), exact_bytes(data, self.exact))
        files.write_atomically(os.path.join(folder, folders.MODEL), data)


def save(obj: Any, export_dir: Any, signatures: Any = None, options: SaveOptions | None = None) -> None:
    """Write an object's variables, its functions' graphs and those of the objects in it as a SavedModel.

    `signatures` is a concrete function or a `tf.function` with an `input_signature`, or a dictionary of
    them. A model that the folder already has is replaced in one step.
    """
    try:
        if context.builder is not None:
            raise AssertionError("`tf.saved_model.save` cannot be called inside a `tf.function`.")
        if isinstance(obj, (list, tuple, Mapping)) or not trackable.is_trackable(obj, trackable.SAVED_MODEL):
            raise ValueError(
                f"Expected a `tf.Module`, a `tf.train.Checkpoint` or a `tf.function` to save, got {obj!r:.80}"
                f" of type {type(obj).__name__}."
            )
        if options is not None and not isinstance(options, SaveOptions):
            raise TypeError(f"`options` must be a `tf.saved_model.SaveOptions`, not {options!r:.80}.")
        if not (folder := as_path(export_dir)):
            raise ValueError("`export_dir` is empty. Name the folder to save into.")
        with using(None):
            folders.publish(folder, _Model(obj, signatures, options or SaveOptions()).write)
    except Exception as error:
        hide_library_frames(error)
        raise


EXPORTS = {
    "DEFAULT_SIGNATURE": "saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY",
    "SaveOptions": "saved_model.SaveOptions",
    "save": "saved_model.save",
}
