"""Compiling for the ranks that callbacks are expected to return, so that Python runs nothing but them.

A guard after each callback checks the ranks. The callback has run by then and must not run again, so a guard
that fails deoptimises: it leaves the native code with every value that is still needed, and the call goes on
in a graph for the rest of the run. Later calls are compiled for the ranks that were seen. A result that has
been seen with two ranks keeps an unknown one.

Guards are slow to compile. So unless a graph has a loop and few callbacks, it starts as general code that
only watches them, and gets its guards once they have run often.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.builder import trace
from tailrace._src.core.context import attributed_to, using
from tailrace._src.core.dispatch import apply_all, wrap
from tailrace._src.core.errors import OpError
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import Array, EagerList, Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.function.remainders import NodePlace, closed, places, remainder
from tailrace._src.passes.optimize import optimize
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.cleanups import FAILING
from tailrace._src.primitives.control.control_flow import WHILE, cond, repeat
from tailrace._src.primitives.control.effects import CALLBACK, INVALID, callback
from tailrace._src.primitives.control.unknown_rank import DEFERRED
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import Run, reapply, replay

Runner: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
# Each guard has code that saves the live values, and takes up to 0.3 s to compile.
_FEW_GUARDS, _MOST_GUARDS = 2, 16
# A callback's results cost about 0.2 ms in Python's operations, so this many runs of it pay for a guard.
_HOT_RUNS = 1000
# Each failure costs about two compilations.
_MOST_FAILURES = 8
# What tracing an operation may raise if it does not take operands of some rank.
_REFUSALS = (ValueError, IndexError, TypeError, OpError)
_FLAG = TensorType(dtypes.bool_, ())
# Native code holds only a handle to a value of this type, so it can carry any Python object.
_BOX = TensorType(dtypes.string, None)


class SeenRanks:
    """The ranks that a program's callbacks have returned."""

    def __init__(self) -> None:
        # By the callback's id and the position of the result. None if the rank varies.
        self.seen: dict[tuple[int, int], int | None] = {}
        self.failures = 0
        # How often general code has run a callback since the last failure.
        self.runs = 0

    def note(self, function: Any, results: Sequence[Any]) -> None:
        for i, result in enumerate(results):
            if self.seen.setdefault((id(function), i), result.ndim) != result.ndim:
                self.seen[id(function), i] = None

    def watching(self, graph: Graph) -> Graph:
        """Return a graph whose callbacks note their ranks, and count their runs."""

        def watched(function: Any, *arrays: Array) -> Any:
            self.note(function, results := function(*arrays))
            self.runs += 1
            return results

        nodes = []
        for node in graph.nodes:
            attrs = {name: self.watching(x) if type(x) is Graph else x for name, x in node.attrs.items()}
            if node.primitive is CALLBACK and any(_is_unranked(y._type) for y in node.outputs):
                attrs["function"] = functools.partial(watched, attrs["function"])
            nodes.append(node.replace(attrs=attrs))
        return Graph(graph.parameters, nodes, graph.results)

    def expected(self, function: Any, position: int, uses: Sequence[Node]) -> int | None:
        """A result that has not been seen is taken for a scalar, unless `set_shape` says otherwise."""
        declared = (len(node.attrs["shape"]) for node in uses if node.primitive is ix.REFINE)
        return self.seen.get((id(function), position), next(declared, 0))


class _GuardFailed(Exception):
    """Carries the rest of the run, and the values of its parameters by id, out of native code."""

    def __init__(self, rest: Graph, values: dict[int, Tensor]) -> None:
        self.rest, self.values = rest, values


def _is_unranked(type_: Type) -> bool:
    if isinstance(type_, ListType):
        return _is_unranked(type_.element)
    return isinstance(type_, TensorType) and type_.shape is None


def _guard_count(graph: Graph) -> int:
    """Count the callbacks that have a result without a rank which the graph computes with."""
    nodes = list(graph.walk())
    used = {id(x) for node in nodes for x in node.operands}
    used |= {id(y) for node in nodes for inner in node.graphs for y in inner.results}
    callbacks = [node.outputs for node in nodes if node.primitive is CALLBACK]
    return sum(any(_is_unranked(y._type) and id(y) in used for y in outputs) for outputs in callbacks)


def can_gain(graph: Graph) -> bool:
    """Whether a graph has callbacks to guard, and can be left after them."""
    if Effect.CALLBACK not in graph.effect or not 0 < _guard_count(graph) <= _MOST_GUARDS:
        return False
    # Leaving would run the cleanups, and would lose the order in which replicas meet.
    return all(node.primitive is not FAILING and node.placement.replica is None for node in graph.walk())


class _Guards:
    """Replays a graph with the expected ranks, and with a way out wherever they may be wrong."""

    def __init__(self, graph: Graph, ranks: SeenRanks) -> None:
        self._graph, self._ranks = graph, ranks
        self._places = {id(place.node): place for place in places(graph)}
        # The new value of each of the graph's, by id.
        self._values: dict[int, Tensor] = {}

    def run(self, graph: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
        self._values.update(zip(map(id, graph.parameters), operands))
        return replay(graph, operands, self._step)

    def _step(self, node: Node, operands: Sequence[Tensor], _: Run) -> Sequence[Tensor]:
        # A deferred operation runs graphs of its own making, which have no place.
        place = self._places.get(id(node))
        if place is not None and node.primitive is CALLBACK:
            outputs = self._callback(place, operands)
        elif place is not None and node.primitive is DEFERRED:
            outputs = self._deferred(place, operands)
        else:
            outputs = reapply(node, operands, self.run)
        self._values.update(zip(map(id, node.outputs), outputs))
        return outputs

    def _callback(self, place: NodePlace, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        node, function, ranks = place.node, place.node.attrs["function"], self._ranks
        if not any(_is_unranked(y._type) for y in node.outputs):
            return reapply(node, operands, replay)
        rest = remainder(place, with_node=False)
        expected = {}
        for i, y in enumerate(node.outputs):
            uses = [user for user in rest.nodes if any(x is y for x in user.operands)]
            if _is_unranked(y._type) and uses and (rank := ranks.expected(function, i, uses)) is not None:
                expected[i] = rank
        if not expected or not self._can_save(rest):
            return reapply(node, operands, replay)
        types, blanks = list(node.attrs["types"]), {}
        for i, rank in expected.items():
            types[i] = TensorType(types[i].dtype, (None,) * rank)
            blanks[i] = np.full(
                (0,) * rank, b"" if types[i].dtype is dtypes.string else 0, types[i].dtype.numpy
            )

        def checked(*arrays: Array) -> list[Any]:
            results = function(*arrays)
            if all(results[i].ndim == rank for i, rank in expected.items()):
                return [True, b"", *results]
            ranks.note(function, results)
            box = _boxed({id(y): wrap(result, y._type) for y, result in zip(node.outputs, results)})
            return [False, box, *(blanks.get(i, result) for i, result in enumerate(results))]

        holds, box, *outputs = callback(checked, operands, [_FLAG, _BOX, *types])
        cond(holds, lambda: [], lambda: self._leave(rest, node.outputs, box))
        return list(outputs)

    def _deferred(self, place: NodePlace, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        node = place.node
        for old, new in zip(node.operands, operands):
            is_list = isinstance(new._type, ListType)
            if is_list and _is_unranked(old._type) and lists.element_type(new).shape:
                # Nothing showed the rank of a list without entries, and stacking one must not use the guess.
                has_entry = lists.has(new, lists.first_present(new))
                cond(has_entry, lambda: [], lambda: self._leave(remainder(place, with_node=True)))
        try:
            return reapply(node, operands, replay)
        except _REFUSALS:
            # That is an error only if the guesses are right, and a run gets here.
            self._leave(remainder(place, with_node=True))
            return apply_all(INVALID, types=tuple(y._type for y in node.outputs), message="unreachable")

    def _can_save(self, rest: Graph) -> bool:
        """Lists of lists cannot leave native code, nor a variable that a branch or loop chose."""
        own = set(map(id, self._graph.parameters))
        for x in rest.parameters:
            if isinstance(x._type, ListType) and isinstance(x._type.element, ListType):
                return False
            if isinstance(x._type, CellType) and id(x) not in own:
                return False
        return True

    def _leave(self, rest: Graph, known: Sequence[Tensor] = (), box: Tensor | None = None) -> list[Tensor]:
        """Hand the live values to Python, and raise `_GuardFailed`. Those of `known` are in the box."""
        if not self._can_save(rest):
            raise ValueError("The values here cannot leave native code.")
        if box is None:
            (box,) = callback(lambda: [_boxed({})], [], [_BOX])
        skipped = set(map(id, known))
        live = [x for x in rest.parameters if not isinstance(x._type, CellType) and id(x) not in skipped]
        saved = [self._values[id(x)] for x in live]
        types = [x._type for x in saved]

        def fail(box: Any, *arrays: Array) -> NoReturn:
            values = box[()]
            for x, type_, array in zip(live, types, arrays):
                if isinstance(type_, ListType):
                    entries = values.get(id(x), {})
                    # Only a guess gave a rank to a list that has no entries.
                    if not entries and _is_unranked(x._type):
                        type_ = ListType(lists.element_type(x), blank=True)
                    values[id(x)] = EagerList(lists.Items(int(array), entries), type_)
                else:
                    values[id(x)] = wrap(array, type_)
            raise _GuardFailed(rest, values)

        operands = [
            _save_list(box, id(x), y) if y.dtype is dtypes.variant else y for x, y in zip(live, saved)
        ]
        return list(callback(fail, [box, *operands], []))


def _boxed(values: dict[int, Any]) -> Array:
    box = np.empty((), object)
    box[()] = values
    return box


def _save_list(box: Tensor, key: int, items: Tensor) -> Tensor:
    """Put a list's entries in a box, one at a time, which takes the least code. Return its length."""

    def keep(box: Any, index: Array, entry: Array) -> list[Array]:
        box[()].setdefault(key, {})[int(index)] = entry
        return []

    def save(i: Tensor) -> list[Tensor]:
        return cond(
            lists.has(items, i), lambda: callback(keep, [box, i, lists.get(items, i)], []), lambda: []
        )

    length = convert(lists.length(items), dtypes.int64)
    if items._type != ListType(lists.element_type(items), blank=True):
        repeat(length, save, [])
    return length


def _has_loop(nodes: Sequence[Node]) -> bool:
    return any(node.primitive is WHILE for node in Graph((), nodes, ()).walk())


def _interpretable(graph: Graph) -> int:
    """Count the first nodes that the interpreter may run. Its loops are slow, and its updates not atomic."""
    for count, node in enumerate(graph.nodes):
        uses_variables = bool(node.effect & (Effect.READ | Effect.WRITE))
        if _has_loop([node]) or (uses_variables and Effect.WRITE in graph.effect):
            return count
    return len(graph.nodes)


class Speculation:
    """Runs an optimised closure, on operands of these types, as code for the expected ranks.

    `native` compiles a closure or raises UnsupportedError, and `general` runs any closure.
    """

    def __init__(
        self,
        closure: Closure,
        types: Sequence[Type],
        ranks: SeenRanks,
        native: Callable[[Closure], Runner],
        general: Callable[[Closure], Runner],
    ) -> None:
        self._closure, self._types, self._ranks = closure, types, ranks
        self._native, self._general = native, general
        self._guards = _guard_count(closure.graph)
        self._starts_guarded = self._guards <= _FEW_GUARDS and _has_loop(closure.graph.nodes)
        # The code, by whether guards were wanted.
        self._runners: dict[bool, Runner] = {}
        self._runner()

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        try:
            return self._runner()(operands)
        except _GuardFailed as failure:
            rest, values = failure.rest, failure.values
        self._runners.pop(True, None)
        self._ranks.failures += 1
        self._ranks.runs = 0
        graph, captured = self._closure
        given = dict(zip(map(id, graph.parameters), [*operands, *captured]))
        with using(None):
            return self._finish(rest, [(given | values)[id(x)] for x in rest.parameters])

    def _runner(self) -> Runner:
        ranks = self._ranks
        pays = self._starts_guarded or ranks.runs >= _HOT_RUNS * max(self._guards, 1)
        is_guarded = pays and ranks.failures < _MOST_FAILURES
        if (runner := self._runners.get(is_guarded)) is None:
            with using(None), attributed_to(None):
                runner = self._runners[is_guarded] = self._compile(is_guarded)
        return runner

    def _compile(self, is_guarded: bool) -> Runner:
        from tailrace._src.native.jit.linker import UnsupportedError

        graph, captured = self._closure
        if is_guarded:
            guards = _Guards(graph, self._ranks)
            with contextlib.suppress(UnsupportedError, *_REFUSALS):
                guarded = trace(lambda *own: guards.run(graph, [*own, *captured]), self._types)
                return self._native(optimize(guarded, self._types))
        return self._general(Closure(self._ranks.watching(graph), captured))

    def _finish(self, rest: Graph, values: Sequence[Tensor]) -> list[Tensor]:
        """Interpret as much as is cheap, which may show the ranks of more callbacks, and compile the rest."""

        def step(node: Node, operands: Sequence[Tensor], run: Run) -> Sequence[Tensor]:
            outputs = reapply(node, operands, run)
            if node.primitive is CALLBACK:
                self._ranks.note(node.attrs["function"], outputs)
            return outputs

        count = _interpretable(rest)
        if count == len(rest.nodes):
            return replay(rest, values, step)
        tail = closed(rest.nodes[count:], rest.results)
        # Variables are captured, because a deferred operation finds those that it uses by itself.
        cells = [x for x in tail.parameters if isinstance(x._type, CellType)]
        own = [x for x in tail.parameters if not isinstance(x._type, CellType)]
        values = replay(Graph(rest.parameters, rest.nodes[:count], [*own, *cells]), values, step)
        operands, declared = values[: len(own)], [x._type for x in own]
        with attributed_to(None):
            closure = optimize(
                Closure(Graph([*own, *cells], tail.nodes, tail.results), values[len(own) :]), declared
            )
        types = [x._type if _is_unranked(type_) else type_ for x, type_ in zip(operands, declared)]
        return Speculation(closure, types, self._ranks, self._native, self._general)(operands)
