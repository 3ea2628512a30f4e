"""A trace, rearranged as a SavedModel holds it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace._src.autodiff.custom import CUSTOM
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.dispatch import STATIC_LIMIT, apply_all
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Cell, EagerList, EagerTensor, Tensor
from tailrace._src.core.types import ListType, Type
from tailrace._src.formats.graphdef.write.ranks import for_each_rank
from tailrace._src.formats.graphdef.write.writer import UniqueNames
from tailrace._src.formats.saved_model.write.structures import (
    DEFAULT,
    CompositeOutline,
    NamedFields,
    Outliner,
    Refused,
    TensorSlot,
    Unwritable,
    encode,
    is_writable,
    slots,
)
from tailrace._src.function import keys
from tailrace._src.function.keys import LiteralKey
from tailrace._src.function.traces import Trace
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.early_reads import is_loop, undisturbed
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.replay import Run, reapply, replay
from tailrace._src.values.copies import replay_on_first


@dataclasses.dataclass(eq=False)
class Outline:
    """The arguments and the result of a trace, as structures of slots."""

    trace: Trace
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    @property
    def inputs(self) -> list[TensorSlot]:
        """The arguments that are tensors or variables, in order. A variable counts once."""
        return list({slot.position: slot for slot in slots((self.args, self.kwargs))}.values())

    @property
    def keywords(self) -> list[str]:
        """A distinct name for each input."""
        names, given = UniqueNames(fold=str), self.trace.spec_names
        labels = self.trace.key.parameters.names[: len(self.args)]
        owners = {
            slot.position: label
            for label, value in (*zip(labels, self.args), *self.kwargs.items())
            for slot in slots(value)
        }
        # Tensors that the user did not name are numbered after their argument, in TensorFlow's order.
        named = {i: name for i, name in enumerate(given) if name}
        return [names.unique(named.get(slot.position) or owners[slot.position]) for slot in self.inputs]


def outline(trace: Trace, lenient: bool, defaults: Mapping[str, Any] | None = None) -> Outline:
    """Describe a trace. Unless `lenient`, raise Unwritable for a Python argument that no file can hold."""
    graph, name = trace.program.closure.graph, trace.program.name
    parameters, parts = trace.key
    arguments = Outliner([x._facts["name"] for x in graph.parameters[: len(trace.spec_names)]], lenient)
    values = []
    for label, key in zip(parameters.names, parts):
        try:
            if defaults and label in defaults and _is_opaque_default(defaults[label], key):
                values.append(DEFAULT)
            else:
                encode(value := arguments.outline(key))
                values.append(value)
        except Refused as error:
            raise ValueError(f"Cannot save `{name}`: its argument `{label}` is or holds {error}.") from None
        except Unwritable as error:
            if not lenient:
                raise Unwritable(f"its argument `{label}` is or holds {error}") from None
            raise ValueError(
                f"Cannot save `{name}`: its argument `{label}` holds too large an integer."
            ) from None
    try:
        for leaf in keys.leaves(trace.results.key):
            if type(leaf) is LiteralKey and leaf.kind is Cell:
                raise Refused("a variable's handle")
        result = Outliner([""] * len(graph.results), lenient=True, is_result=True).outline(trace.results.key)
    except Refused as error:
        raise ValueError(f"Cannot save `{name}`: it returns {error}.") from None
    args, kwargs = parameters.unflatten(values)
    return Outline(trace, args, kwargs, result)


def _is_opaque_default(default: Any, key: keys.Key) -> bool:
    if is_writable(default):
        return False
    call = keys.Call()
    return bool(call.key(default) == key) and not call.operands()


def as_signature(plain: Outline, key: str) -> Outline:
    """Return a function as a signature has it: tensors by keyword, and a dictionary of tensors as result."""
    where = f"Cannot use `{plain.trace.program.name}` as the signature {key!r}"
    if any(slot.position >= len(plain.trace.spec_names) for slot in plain.inputs):
        raise ValueError(f"{where}: it takes a variable, and a signature takes only tensors.")
    result = plain.result.fields if isinstance(plain.result, NamedFields) else plain.result
    if not isinstance(result, dict):
        parts = result if type(result) in (list, tuple) else [result]
        result = {f"output_{i}": part for i, part in enumerate(parts)}
    for name, part in result.items():
        if not isinstance(part, (TensorSlot, CompositeOutline)):
            raise ValueError(
                f"{where}: its output {name!r} is not a tensor. A signature returns a tensor, or a flat"
                " sequence or dictionary of tensors."
            )
    kwargs = {name: slot._replace(name=name) for name, slot in zip(plain.keywords, plain.inputs)}
    named = {name: x._replace(name=name) if isinstance(x, TensorSlot) else x for name, x in result.items()}
    return Outline(plain.trace, (), kwargs, named)


def _rebuilt(value: Any, type_: Type) -> Tensor:
    """Make anew, in the graph being traced, a list that was made outside it."""
    if not isinstance(type_, ListType):
        return EagerTensor(value, type_.dtype)
    items = lists.new(type_.element, value.length, type_.blank)
    for i in range(value.length):
        if (entry := value.get(i)) is not None:
            items = lists.put(items, i, _rebuilt(entry, type_.element))
    return items


def _with_ranked_gradient(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
    """A step for `replay`, after which no custom gradient waits for the ranks of its parameters."""
    if node.primitive is not CUSTOM or not isinstance(gradient := node.attrs["gradient"], Graph):
        return reapply(node, operands, run)
    with GraphBuilder() as builder:
        parameters = [builder.parameter(x._type) for x in gradient.parameters]
        gradient = builder.finish(replay(prune(gradient), parameters, _with_ranked_gradient)).graph
    return apply_all(CUSTOM, *operands, **node.attrs | {"gradient": for_each_rank(gradient)})


def rearranged(function: Outline, constants: dict[int, EagerTensor]) -> tuple[Graph, list[Tensor]]:
    """Return a graph with inputs and outputs in the outline's order, and the captures that it uses.

    Large constants become captures, so that the file has each once. `constants` has them by array.
    """
    graph, captured = function.trace.program.closure

    def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
        if node.primitive is CUSTOM:
            return _with_ranked_gradient(node, operands, run)
        if node.primitive is not CONSTANT or (value := node.attrs["value"]).size <= STATIC_LIMIT:
            return reapply(node, operands, run)
        return [constants.setdefault(id(value), EagerTensor(value, node.attrs["dtype"]))]

    with GraphBuilder() as builder:
        own = {
            slot.position: builder.parameter(graph.parameters[slot.position]._type)
            for slot in function.inputs
        }
        outer = [_rebuilt(x._value, x._type) if type(x) is EagerList else x for x in captured]
        results = replay_on_first(prune(graph), [*(own[i] for i in range(len(own))), *outer], step)
        graph, captured = builder.finish([results[slot.position] for slot in slots(function.result)])
    return for_each_rank(prune(graph)), captured


def reading_ahead(graph: Graph) -> Graph:
    """Have loops read variables beforehand. TensorFlow loses the gradient of one that an inner loop reads."""
    if not any(is_loop(node) and Effect.READ in node.effect for node in graph.nodes):
        return graph
    with GraphBuilder() as builder:
        parameters = [builder.parameter(x._type) for x in graph.parameters]
        results = replay(graph, parameters, functools.partial(undisturbed, but_switches=True))
        return builder.finish(results).graph
