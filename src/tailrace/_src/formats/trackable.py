"""The graph of objects that a checkpoint or a SavedModel holds.

Edges are the attributes of modules and the items of lists, tuples and dicts. Any other class joins in
by defining either method:

    _trackable_children(self, save_type)  Return a mapping from names to values, such as `vars(self)`.
                                          Values that cannot be tracked are dropped. `save_type` is
                                          "checkpoint" or "savedmodel".
    _trackable_variable(self)             Return the Variable that this object stands for.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.api.lookup.tables import Table
from tailrace._src.api.random.generator import Generator
from tailrace._src.core import errors, files
from tailrace._src.core.tensor import Array
from tailrace._src.formats import protos
from tailrace._src.formats.bundle.bundle import BundleReader
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.polymorphic import Function
from tailrace._src.values.module import Module
from tailrace._src.values.variable import StandIn, Variable, has_storage

CHECKPOINT, SAVED_MODEL = "checkpoint", "savedmodel"
# The bundle's entry for the object graph, and the name of the one attribute that a variable has.
GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "VARIABLE_VALUE"
# The attribute of a mutable table, and the endings of its two entries in the bundle.
TABLE, TABLE_PARTS = "table", ("-keys", "-values")
# So many digits are past the end of any list, and Python refuses to parse thousands.
_POSITION_DIGITS = 18


def variable_of(value: Any) -> Variable | None:
    """Return the variable that an object is, or stands for."""
    if hasattr(type(value), "_trackable_variable"):
        value = value._trackable_variable()
    if isinstance(value, StandIn):
        return value._real
    return value if has_storage(value) else None


def table_of(value: Any) -> Table | None:
    """Return an object if it is a table whose entries checkpoints hold."""
    return value if isinstance(value, Table) and value._is_checkpointed else None


def is_trackable(value: Any, save_type: str = CHECKPOINT) -> bool:
    """Whether a value is a node of the object graph."""
    kind = type(value)
    if isinstance(value, (Variable, Module, Generator, list, Mapping)):
        return True
    if hasattr(kind, "_trackable_children") or hasattr(kind, "_trackable_variable"):
        return True
    if isinstance(value, tuple):
        return any(is_trackable(item, save_type) for item in value)
    return save_type == SAVED_MODEL and isinstance(value, (Function, ConcreteFunction))


def attributes(value: Any, save_type: str) -> dict[str, Any]:
    """Return an object's attributes. A SavedModel also holds the methods that are `tf.function`s."""
    ignored = getattr(value, "_TF_MODULE_IGNORED_PROPERTIES", ())
    found = {name: item for name, item in vars(value).items() if name not in ignored}
    if save_type == SAVED_MODEL:
        members = {name: item for kind in type(value).__mro__[::-1] for name, item in vars(kind).items()}
        for name in sorted(members):
            if isinstance(members[name], Function):
                found.setdefault(name, getattr(value, name))
    return found


def _items(value: Any, save_type: str) -> Iterable[tuple[Any, Any]]:
    if hasattr(type(value), "_trackable_children"):
        return value._trackable_children(save_type).items()  # type: ignore[no-any-return]
    if isinstance(value, (Module, Generator)) or (isinstance(value, Variable) and not has_storage(value)):
        return attributes(value, save_type).items()
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, (list, tuple)):
        return [*zip(getattr(value, "_fields", ()), value), *((str(i), x) for i, x in enumerate(value))]
    return ()


def as_position(name: str) -> int | None:
    """Return the position in a list that a name from a file stands for, if it is a number."""
    return int(name[:_POSITION_DIGITS]) if name.isascii() and name.isdigit() else None


def _holds_variables(value: Any, seen: set[int]) -> bool:
    if variable_of(value) is not None or table_of(value):
        return True
    if id(value) in seen or not is_trackable(value):
        return False
    seen.add(id(value))
    return any(_holds_variables(item, seen) for _, item in _items(value, CHECKPOINT))


def children(value: Any, save_type: str = CHECKPOINT) -> dict[str, Any]:
    """Return the nodes that an object refers to, by name."""
    found = {}
    for name, item in _items(value, save_type):
        if isinstance(name, str):
            if is_trackable(item, save_type):
                found[name] = item
        elif _holds_variables(item, set()):
            raise ValueError(
                f"Cannot save or restore a dictionary that holds variables under the key {name!r:.80}."
                " Its keys must be strings, which name the values in the file. Use those, or a list."
            )
    return found


class TrackedObject(NamedTuple):
    """An object in the graph."""

    value: Any
    # The names along the first of the shortest ways from the root.
    path: tuple[str, ...]
    # Positions in the list that `walk` returns.
    children: dict[str, int]
    variable: Variable | None

    @property
    def table(self) -> Table | None:
        """The object, if it is a table with entries in the bundle."""
        return table_of(self.value)

    @property
    def key(self) -> str:
        """The name of the variable's value in the bundle, or the start of those of the table's."""
        path = "/".join(name.replace(".", "..").replace("/", ".S") for name in self.path)
        return f"{path}/.ATTRIBUTES/{TABLE if self.table else VALUE}"


def identity(value: Any) -> Any:
    """Return the object that makes a node one node. That of a variable or a table is its storage."""
    if (variable := variable_of(value)) is not None:
        return variable._cell
    if isinstance(value, Table):
        return value._cell
    # Each lookup of a method makes a new object.
    return value._state if isinstance(value, Function) else value


def walk(
    root: Any, save_type: str = CHECKPOINT, extra: Mapping[str, Any] | None = None
) -> list[TrackedObject]:
    """List the objects that `root` reaches, breadth first. `extra` are further children of the root."""
    nodes, numbers = [TrackedObject(root, (), {}, variable_of(root))], {id(identity(root)): 0}
    for node in nodes:
        found = children(node.value, save_type)
        if extra and not node.path:
            found.update(extra)
        for name, child in found.items():
            node.children[name] = number = numbers.setdefault(id(identity(child)), len(nodes))
            if number == len(nodes):
                nodes.append(TrackedObject(child, (*node.path, name), {}, variable_of(child)))
    return nodes


def with_ancestors(edges: Sequence[Iterable[int]], marked: Iterable[int]) -> set[int]:
    """Return the marked nodes and all that reach them. `edges` lists each node's children."""
    parents: list[list[int]] = [[] for _ in edges]
    for number, targets in enumerate(edges):
        for target in targets:
            parents[target].append(number)
    found = set(marked)
    queue = list(found)
    for number in queue:
        queue += [parent for parent in set(parents[number]) if parent not in found]
        found.update(parents[number])
    return found


def graph_proto(nodes: list[TrackedObject]) -> Any:
    """Return the TrackableObjectGraph of what `walk` found."""
    graph = protos.TrackableObjectGraph()
    variables = [number for number, node in enumerate(nodes) if node.variable is not None or node.table]
    useful = with_ancestors([node.children.values() for node in nodes], variables)
    for number, node in enumerate(nodes):
        proto = graph.nodes.add(has_checkpoint_values={"value": number in useful})
        for name, child in node.children.items():
            proto.children.add(node_id=child, local_name=name)
        if node.variable is not None:
            name = node.variable._name.removesuffix(":0")
            proto.attributes.add(name=VALUE, full_name=name, checkpoint_key=node.key)
        elif node.table:
            proto.attributes.add(name=TABLE, checkpoint_key=node.key)
    return graph


def bundle_contents(nodes: list[TrackedObject]) -> Iterator[tuple[str, Array]]:
    """Yield what `write_bundle` needs to save the nodes: the variables' values and the object graph."""
    # All are taken at once, so that another thread's training step is unlikely to fall between two.
    yield from [(node.key, node.variable._stored()) for node in nodes if node.variable is not None]
    for node in nodes:
        if table := node.table:
            yield from zip((node.key + part for part in TABLE_PARTS), table._stored())
    yield GRAPH_KEY, np.array(graph_proto(nodes).SerializeToString(), object)


def read_graph(reader: BundleReader) -> Any:
    """Return a bundle's TrackableObjectGraph. It has a root, and every edge leads to a node."""
    from google.protobuf.message import DecodeError

    stored, problem = reader.read(GRAPH_KEY), "its object graph cannot be decoded"
    if stored.shape != () or stored.dtype != object:
        raise files.damaged(reader.prefix, problem)
    try:
        graph = protos.TrackableObjectGraph.FromString(stored.item())
    except DecodeError:
        raise files.damaged(reader.prefix, problem) from None
    count = len(graph.nodes)
    if not count or any(not 0 <= edge.node_id < count for node in graph.nodes for edge in node.children):
        raise files.damaged(reader.prefix, "its object graph refers to an object that it does not have")
    return graph


def read_table(reader: BundleReader, key: str, table: Table) -> tuple[Array, Array]:
    """Return the keys and values that a bundle has for a table, if they fit it."""
    (key_dtype, count), (value_dtype, shape) = (reader.describe(key + part) for part in TABLE_PARTS)
    fits = len(count) == 1 and tuple(shape) == (*count, *table._entries.value_shape)
    if not fits or (key_dtype, value_dtype) != (table.key_dtype, table.value_dtype):
        raise errors.invalid(
            f"Cannot restore a table from {key} in {reader.prefix}: it maps {table.key_dtype.name} to"
            f" {table.value_dtype.name} of shape {table._entries.value_shape}, and the file has keys of"
            f" {key_dtype.name} and values of {value_dtype.name} with the shapes {count} and {shape}."
        )
    keys, values = (reader.read(key + part) for part in TABLE_PARTS)
    return keys, values


def value_key(proto: Any, attribute: str = VALUE) -> str | None:
    """Return the bundle's name for an attribute of a TrackableObject: a variable's, or else `TABLE`."""
    return next((str(a.checkpoint_key) for a in proto.attributes if a.name == attribute), None)
