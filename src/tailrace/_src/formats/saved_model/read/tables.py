"""Rebuilding a model's lookup tables, from the functions that TensorFlow would run to make and fill them.

Those functions are read and not run, so the only file that one can name is an asset of its model.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tailrace._src.api.lookup.initializers import TextFileInitializer
from tailrace._src.api.lookup.tables import Table
from tailrace._src.core import errors
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.constants import ConstValue
from tailrace._src.formats.graphdef.read.library import MAX_DEPTH, MalformedError
from tailrace._src.formats.protos.tensors import read_shape
from tailrace._src.formats.saved_model.read.stored import StoredModel, graph_names, read_dtype
from tailrace._src.primitives.lookup.entries import FixedEntries, MutableEntries
from tailrace._src.primitives.lookup.tables import new_table
from tailrace._src.values.assets import Asset

_KINDS = {
    **dict.fromkeys(("HashTableV2", "AnonymousHashTable"), FixedEntries),
    **dict.fromkeys(("MutableHashTableV2", "MutableHashTableOfTensorsV2"), MutableEntries),
    **dict.fromkeys(("AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors"), MutableEntries),
}
_FROM_TENSORS, _FROM_FILE = ("LookupTableImportV2", "InitializeTableV2"), "InitializeTableFromTextFileV2"
_PLUMBING = ("Const", "Identity", "NoOp")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class _Step(NamedTuple):
    """A node. Each input is a constant or an asset, or else None."""

    op: str
    attrs: Any
    inputs: list[Any]


class TableReader:
    """Reads tables. `captured` gives the constant or the asset at a place in the object graph."""

    def __init__(self, model: StoredModel, captured: Callable[[int], Any]) -> None:
        self._model, self._captured = model, captured
        self._functions = {f.signature.name: f for f in model.meta_graph.graph_def.library.function}

    def _work(self, number: int, child: str) -> list[_Step]:
        """Return the nodes that do something in one of a resource's functions."""
        nodes = self._model.nodes
        children = [edge.node_id for edge in nodes[number].children if edge.local_name == child]
        for name in graph_names(nodes[children[0]]) if children else ():
            inputs = list(map(self._captured, self._model.function(name).bound_inputs))
            return self._steps(name, inputs, MAX_DEPTH)
        return []

    def _steps(self, name: str, inputs: list[Any], depth: int) -> list[_Step]:
        if name not in self._functions or not depth:
            raise MalformedError(f"the function {name!r:.200} is missing, or nests too deeply")
        function = self._functions[name]
        known = dict(zip((x.name for x in function.signature.input_arg), inputs))
        known |= {
            x.name: ConstValue(x.attr["value"].tensor).tensor() for x in function.node_def if x.op == "Const"
        }
        steps = [
            _Step(x.op, x.attr, [known.get(y.partition(":")[0]) for y in x.input if not y.startswith("^")])
            for x in function.node_def
            if x.op not in _PLUMBING
        ]
        # A model that was loaded and saved again has its functions inside calls.
        if len(steps) == 1 and steps[0].op in _CALLS:
            return self._steps(steps[0].attrs["f"].func.name, steps[0].inputs, depth - 1)
        return steps

    def read(self, number: int) -> Table | None:
        """Return the table that a resource is, or None if it is something that is not supported."""
        creation = self._work(number, "_create_resource")
        if len(creation) != 1 or creation[0].op not in _KINDS:
            return None
        attrs = creation[0].attrs
        try:
            shape: Any = read_shape(attrs["value_shape"].shape)
            entries = _KINDS[creation[0].op](
                read_dtype(attrs["key_dtype"].type), read_dtype(attrs["value_dtype"].type), shape
            )
            table = Table(new_table(entries))
            if not self._fill(table, self._work(number, "_initialize")):
                return None
            if isinstance(entries, MutableEntries) and (saved := self._model.table_entries(number, table)):
                table._is_checkpointed = True
                table._hold(*saved)
        except errors.UnimplementedError:
            return None
        except (TypeError, ValueError, errors.InvalidArgumentError, errors.FailedPreconditionError) as error:
            problem = str(error).partition("\n")[0]
            raise MalformedError(f"one of its lookup tables is not valid: {problem:.500}") from error
        return table

    def _fill(self, table: Table, steps: list[_Step]) -> bool:
        """Do what an initializer does, if it is one of those known."""
        if len(steps) != 1:
            return not steps
        (step,), attrs = steps, steps[0].attrs
        match step.inputs[1:]:
            case [Tensor() as keys, Tensor() as values] if step.op in _FROM_TENSORS:
                table._fill(keys, values)
            case [Asset() as file] if step.op == _FROM_FILE:
                key, value = (
                    (table.key_dtype, attrs["key_index"].i),
                    (table.value_dtype, attrs["value_index"].i),
                )
                size = attrs["vocab_size"].i if attrs["vocab_size"].i > 0 else None
                delimiter, offset = attrs["delimiter"].s or b"\t", attrs["offset"].i
                TextFileInitializer(file, *key, *value, size, delimiter, None, offset).initialize(table)
            case _:
                return False
        return True
