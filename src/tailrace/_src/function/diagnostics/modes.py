"""`tf.debugging.compare_modes`: run a function eagerly and as a graph, and say where the two part."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.context import context, using
from tailrace._src.core.errors import OpError
from tailrace._src.core.source import LIBRARY, Source, located
from tailrace._src.core.tensor import Array, Cell, EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.core.tree import split
from tailrace._src.core.types import Type
from tailrace._src.function import polymorphic
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.diagnostics import observations
from tailrace._src.function.diagnostics.observations import SavedState, brief, close, describe
from tailrace._src.function.keys import Call, CallKey, CustomKey, Key
from tailrace._src.function.placeholders import fill
from tailrace._src.function.traces import Trace
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values import streams


@dataclasses.dataclass(frozen=True, repr=False)
class ModeComparison:
    """What `compare_modes` found. It is true if the modes agree. If not, `file` and `line` say where."""

    agree: bool
    message: str
    file: str | None = None
    line: int | None = None

    def __bool__(self) -> bool:
        return self.agree

    def __repr__(self) -> str:
        return self.message


class _Outcome(NamedTuple):
    """What one mode did: its result's leaves by their paths, or its error, and the cells that it left."""

    leaves: dict[str, Any]
    error: Exception | None
    arrays: list[Array]


def _outcome(state: SavedState, run: Callable[[], Any]) -> _Outcome:
    with state.restored():
        try:
            leaves, failure = dict(_leaves(run(), "the result")), None
        except Exception as error:
            leaves, failure = {}, error
        return _Outcome(leaves, failure, [cell.get() for cell in state.cells])


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if is_tensor_like(value):
        yield path, convert(value)
    elif found := split(value):
        for name, part in zip(found.form.labels(len(found.parts)), found.parts):
            yield from _leaves(part, f"{path}[{name!r}]")
    else:
        yield path, value


def _eager_arguments(
    key: CallKey, values: Sequence[Any], call: Call
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments with tensors for NumPy arrays and specs, as the graph sees them."""
    tensors = iter(call.tensors)

    def leaf(value: Any, part: Key) -> Any:
        if isinstance(part, Type):
            return next(tensors)
        if type(part) is CustomKey:
            for _ in part.trace_type.to_tensors(value):
                next(tensors)
        return value

    return key.parameters.unflatten([fill(*pair, leaf) for pair in zip(values, key.parts)])


def _difference(what: str, eager: Any, graph: Any) -> str | None:
    if type(graph) is not EagerTensor or eager is None:
        same = not isinstance(eager, Tensor) and not isinstance(graph, Tensor) and eager == graph
        return None if same else f"{what} is {eager} eagerly and {graph} in the graph"
    eager = convert(eager, None, graph.dtype)
    if eager._type != graph._type:
        kinds = [f"{x.dtype.name} of shape {x.shape}" for x in (eager, graph)]
        return f"{what} is {kinds[0]} eagerly and {kinds[1]} in the graph"
    same = close(eager._value, graph._value, graph.dtype)
    if same.all():
        return None
    index = tuple(map(int, np.argwhere(~same)[0])) if same.size > 8 else ()
    where = f" at {list(index)}" if index else ""
    left, right = brief(eager._value[index]), brief(graph._value[index])
    return f"{what}{where} is {left} eagerly and {right} in the graph"


def _final_difference(eager: _Outcome, graph: _Outcome, state: SavedState) -> tuple[str, Cell | None] | None:
    """Describe the first difference in what the modes returned or left, with the cell that has it."""
    if eager.leaves.keys() != graph.leaves.keys():
        path = next(iter(sorted(eager.leaves.keys() ^ graph.leaves.keys())))
        return f"{path} is a value only {'eagerly' if path in eager.leaves else 'in the graph'}", None
    for path, value in eager.leaves.items():
        if text := _difference(path, value, graph.leaves[path]):
            return text, None
    for cell, *arrays in zip(state.cells, eager.arrays, graph.arrays):
        # Each mode has streams of its own for the draws with a seed.
        if arrays[0] is not arrays[1] and not streams.site_of(cell):
            left, right = (EagerTensor(array, cell.dtype) for array in arrays)
            if text := _difference(describe(cell), left, right):
                return text, cell
    return None


def _raised_at(error: Exception) -> Source | None:
    if isinstance(error, OpError) and error._source:
        return error._source
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(LIBRARY)]
    return Source(frames[-1].filename, frames[-1].lineno or 0, frames[-1].name) if frames else None


def _failure(eager: _Outcome, graph: _Outcome) -> tuple[str, Source | None]:
    error = eager.error or graph.error
    assert error is not None
    text = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return f"only {'eager mode' if eager.error else 'the graph'} raises {text}", _raised_at(error)


def _disagreement(name: str, text: str, source: Source | None) -> ModeComparison:
    message = located(f"`{name}` differs between eager mode and its graph: {text}", source)
    return ModeComparison(False, message, *(source[:2] if source else ()))


def _eagerly(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    before = polymorphic.functions_run_eagerly()
    polymorphic.run_functions_eagerly(True)
    try:
        return function(*args, **kwargs)
    finally:
        polymorphic.run_functions_eagerly(before)


def _compare(function: polymorphic.Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModeComparison:
    name, described, call = function.name, Call(), Call()
    arguments = _eager_arguments(*function._describe(described, args, kwargs), described)
    try:
        # Tracing comes first, because it may make variables, which both modes must then start from.
        trace: Trace = function._trace_for(call, args, kwargs)
    except Exception as error:
        eager = _outcome(SavedState(), lambda: _eagerly(function.python_function, *arguments))
        if eager.error:
            raise
        return _disagreement(name, *_failure(eager, _Outcome({}, error, [])))
    state, operands, closure = SavedState(), call.operands(), trace.program.closure
    graph = _outcome(state, lambda: trace.results.pack(trace.program(operands)))
    watch = observations.EagerWatch(closure, operands)
    eager = _outcome(state, lambda: watch.run(lambda: _eagerly(function.python_function, *arguments)))
    if eager.error and graph.error:
        raise graph.error
    if eager.error or graph.error:
        (ending, source), cell = _failure(eager, graph), None
    elif found := _final_difference(eager, graph, state):
        (ending, cell), source = found, None
    else:
        return ModeComparison(True, f"`{name}` agrees in eager mode and as a graph.")
    with state.restored():
        values = observations.GraphValues(closure, operands)
    first = next((seen for seen in watch.observations if not values.has(seen)), None)
    # Once a graph has failed, it lacks all later values.
    if first is not None and not (graph.error and source and not _precedes(first.source, source)):
        text = f"{ending}. The first difference is that {values.explain(first)}:"
        return _disagreement(name, text, first.source)
    if source is None:
        last = watch.observations[-1].source if watch.observations else None
        nodes = closure.graph.nodes
        source = values.last_write.get(id(cell)) or last or (nodes[-1].source if nodes else None)
    return _disagreement(name, ending, source)


def _precedes(a: Source, b: Source) -> bool:
    return (a.file, a.function) == (b.file, b.function) and a.line < b.line


def compare_modes(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ModeComparison:
    """Call a function eagerly and as a graph, from the same variable and random state, and restore that.

    The report is true if results and variables agree to within rounding. Otherwise it names the first line
    whose values differ. An error in both modes is raised. No other thread may write variables meanwhile.
    """
    if context.builder is not None:
        raise RuntimeError("`compare_modes` runs a function eagerly, so call it outside any `tf.function`.")
    if isinstance(fn, ConcreteFunction):
        raise TypeError("A concrete function has no Python to run. Pass the `tf.function` that it came from.")
    try:
        with using(None):
            function = fn if isinstance(fn, polymorphic.Function) else polymorphic.function(fn)
            return _compare(*function._with_instance(args), kwargs)
    except Exception as error:
        hide_library_frames(error)
        raise


EXPORTS = {"compare_modes": "debugging.compare_modes"}
