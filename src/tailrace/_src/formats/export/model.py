"""What every export starts from: a function's graph, with names for its inputs, outputs and variables."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.autograph.values.choices import Choice
from tailrace._src.core import errors, nest
from tailrace._src.core.context import attributed_to, using
from tailrace._src.core.dispatch import apply_all, static_value
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Cell, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.passes.decompose import BackEnd
from tailrace._src.passes.optimize import optimize
from tailrace._src.primitives.control.early_reads import undisturbed
from tailrace._src.primitives.control.effects import CHECK
from tailrace._src.primitives.control.unknown_rank import DEFERRED

# A refusal lists no more than this.
_MOST_PROBLEMS = 20


class Complaint(NamedTuple):
    """What a failed check reports where there is no Python to word it."""

    code: int
    message: str

    @classmethod
    def of(cls, error: BaseException) -> Complaint:
        if isinstance(error, errors.OpError):
            return cls(error.error_code or errors.UnknownError.error_code, error.message)
        # The source line follows a message, and an export adds its own.
        text = str(error).partition('\n  File "')[0]
        return cls(errors.InvalidArgumentError.error_code, f"{type(error).__name__}: {text}")

    def __call__(self) -> BaseException:
        return errors.invalid(self.message)


def _complaint(error: Any, data: Sequence[Tensor]) -> Complaint:
    """Word a check's error, leaving out the values that are known only in a run."""
    known = [static_value(x) for x in data]
    # Empty arrays of different ranks have no elements to show, and none to compare.
    arrays = [
        np.empty((0,) * (i + 1), x.dtype.numpy) if a is None else a
        for i, (a, x) in enumerate(zip(known, data))
    ]
    try:
        return Complaint.of(error(*arrays))
    except (ValueError, TypeError, IndexError):
        return Complaint(errors.InvalidArgumentError.error_code, "assertion failed")


def _plain_check(ok: Tensor, *data: Tensor, error: Any) -> Any:
    """An exported check takes no data, and its `error` is a `Complaint`."""
    return None if isinstance(error, Complaint) else apply_all(CHECK, ok, error=_complaint(error, data))


class Model(NamedTuple):
    """An optimised graph, whose parameters are the inputs and then the variables."""

    name: str
    graph: Graph
    inputs: list[str]
    outputs: list[str]
    variables: dict[str, Cell]

    @property
    def tensors(self) -> dict[str, SymbolicTensor]:
        """The inputs, the variables and the outputs."""
        names = [*self.inputs, *self.variables, *self.outputs]
        return dict(zip(names, [*self.graph.parameters, *self.graph.results]))

    @property
    def written(self) -> list[str]:
        """The names of the variables that a run may change."""
        return [name for i, name in enumerate(self.variables, len(self.inputs)) if i in self.graph.written]


def model_of(function: Any, back_end: BackEnd, reserved: Iterable[str] = ()) -> Model:
    """Optimise a concrete function for a back end. No name is in `reserved`."""
    concrete = _concrete(function)
    traced, captured = concrete._trace.results.without_notes(concrete._trace.program.closure)
    given = traced.parameters[: len(traced.parameters) - len(captured)]
    if reason := _unfit_signature(concrete, given, traced.results):
        raise ValueError(f"`{concrete.name}` cannot be exported, because {reason}")
    back_end = dataclasses.replace(back_end, rewrites={**back_end.rewrites, "check": _plain_check})
    with using(None), attributed_to(None):
        graph, cells = optimize(Closure(traced, captured), [x._type for x in given], back_end, undisturbed)
    if any(type(cell) is not Cell for cell in cells):
        raise ValueError(f"`{concrete.name}` cannot be exported, because it uses tensors of another graph.")
    used = {id(x) for node in graph.nodes for x in node.operands}
    kept = [(x, cell) for x, cell in zip(graph.parameters[len(given) :], cells) if id(x) in used]
    graph = Graph([*graph.parameters[: len(given)], *(x for x, _ in kept)], graph.nodes, graph.results)
    taken = set(reserved)
    inputs = [unique(x._facts["name"], taken) for x in given]
    paths = dict(_paths(concrete._trace.results.pack(range(len(graph.results))), ()))
    outputs = [unique(paths.get(i, f"output_{i}"), taken) for i in range(len(graph.results))]
    variables: dict[str, Any] = {unique(_name_of(cell), taken): cell for _, cell in kept}
    return Model(concrete.name, graph, inputs, outputs, variables)


def _unfit_signature(concrete: ConcreteFunction, given: Sequence[Any], results: Sequence[Any]) -> str | None:
    if any(type(x._type) is not TensorType for x in given):
        return (
            "it takes a variable or a list as an argument. Export a function that takes only tensors, and"
            " that reaches its variables by itself."
        )
    if unranked := [x._facts["name"] for x in given if x._type.shape is None]:
        return (
            f"the rank of `{unranked[0]}` is unknown. Trace it with a shape such as `[None, 10]`, whose"
            " sizes may be None."
        )
    if any(type(y._type) is not TensorType for y in results):
        return "it returns a TensorArray or a list that grows in a loop. Return it stacked."
    if any(isinstance(y, Choice) for y in nest.flatten(concrete.structured_outputs)):
        return "what it returns, such as None or a tensor, depends on a condition. Always return tensors."
    return None


def _concrete(function: Any) -> ConcreteFunction:
    if isinstance(function, ConcreteFunction):
        return function
    if getattr(function, "input_signature", None) is not None:
        return function.get_concrete_function()  # type: ignore[no-any-return]
    raise TypeError(
        "Expected a concrete function or a `tf.function` with an `input_signature`, but got"
        f" {type(function).__name__}. Use `tf.function(f).get_concrete_function(tf.TensorSpec(...))`."
    )


def _name_of(cell: Any) -> str:
    variable = cell.variable() if cell.variable else None
    return "state" if variable is None else str(variable.name).removesuffix(":0")


def _paths(result: Any, path: tuple[Any, ...]) -> Iterable[tuple[int, str]]:
    """Name the positions in a result after the keys and fields that lead to them."""
    if type(result) is int and any(isinstance(key, str) for key in path):
        yield result, "_".join(map(str, path))
    elif isinstance(result, (Mapping, list, tuple)):
        keys = getattr(result, "_fields", range(len(result)))
        for key, part in result.items() if isinstance(result, Mapping) else zip(keys, result):
            yield from _paths(part, (*path, key))


def unique(name: str, taken: set[str]) -> str:
    """Return an identifier like `name` that is not in `taken`, and add it."""
    base = found = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_"))
    count = 0
    while found in taken:
        count += 1
        found = f"{base}_{count}"
    taken.add(found)
    return found


def brief(source: Source | None) -> str:
    """Return the end of a message in an exported file, which should not show the folders of this machine."""
    return f" ({os.path.basename(source.file)}:{source.line})" if source else ""


def op_name(node: Node) -> str:
    """Return the name under which users know a node."""
    return str(node.attrs["name"]) if node.primitive is DEFERRED else node.primitive.name


def refusal(model: Model, form: str, problems: Iterable[tuple[str, Source | None]]) -> errors.OpError:
    """Make one error for all that stands in the way of an export."""
    found = [f"{reason}\n{source}" if source else reason for reason, source in dict.fromkeys(problems)]
    more = [f"and {len(found) - _MOST_PROBLEMS} more"] if len(found) > _MOST_PROBLEMS else []
    lines = [f"`{model.name}` cannot be exported to {form}:", *found[:_MOST_PROBLEMS], *more]
    return errors.UnimplementedError(None, None, "\n".join(lines))
