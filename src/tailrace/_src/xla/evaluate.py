"""Evaluates an optimised graph on JAX's tracers.

XLA has no effects and no errors, so the variables are threaded through branches and loops as values, with
two flags: that no check has failed, and that no list or size has outgrown the hints. Either ends every loop.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.core import dispatch, dtypes, types
from tailrace._src.core.errors import OpError, ShapeError
from tailrace._src.core.graph import Closure, Graph, Node
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.passes.decompose import BackEnd, expansion
from tailrace._src.passes.optimize import optimize
from tailrace._src.passes.refusals import Destination, stated_reason
from tailrace._src.primitives.array.indexing import UPDATE_SLICE
from tailrace._src.primitives.array.lists import CLEAR, GET, HAS, LENGTH, NEW, PUT
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.effects import ASSIGN, READ
from tailrace._src.primitives.convert import CONSTANT
from tailrace._src.primitives.sizes import DIM
from tailrace._src.xla import undo
from tailrace._src.xla.rules import arrays, elementwise, library, lists, windows
from tailrace._src.xla.rules.lists import Guess, Loose, Room, Stack, conform, form_of, is_list, join
from tailrace._src.xla.rules.regions import OpenSlice, only_copied
from tailrace._src.xla.shapes.guesses import Guesses
from tailrace._src.xla.shapes.loop_bounds import POSITIONS, Hints, sizes_in
from tailrace._src.xla.shapes.trip_counts import Counter, Survey
from tailrace._src.xla.values import NotInXlaError, Value, both, is_known

_RULES = elementwise.RULES | arrays.RULES | windows.RULES | library.RULES
_GUARDS = elementwise.GUARDS | arrays.GUARDS | library.GUARDS
_RESULT_GUARDS = library.RESULT_GUARDS
# A loop whose shapes vary gets its own code for each iteration, up to this many.
_MOST_UNROLLED = 256
# Each size that is compiled case by case multiplies the code.
_MOST_PINNED = 3
# XLA aborts the process if a count of bytes overflows.
_MOST_BYTES = 1 << 60
_DEPENDS_ON_DATA = "has a shape that depends on the values of tensors"
OK, FITS = "ok", "fits"
Inner = Callable[[], list[Value]]


class CertainFailureError(Exception):
    """Every run that gets this far fails."""


class Evaluator:
    """One trace. A cell is its key in `state`. `slack` multiplies the room of the lists that grow.

    `pinned` has, by id, values that are known although they are not constants. With `counts`, every loop
    adds to the hints.
    """

    def __init__(
        self, contents: dict[int, Value], pinned: dict[int, Value], hints: Hints, slack: int, counts: bool
    ) -> None:
        self.state: dict[Any, Value] = {OK: np.True_, FITS: np.True_, **contents}
        # A node that writes to a list whose room is only an estimate.
        self.growing: Node | None = None
        self.updates = undo.Updates()
        self._guesses = Guesses()
        self._hints, self._slack, self._counts = hints, slack, counts
        self._pinned = dict(pinned)
        self._most_pinned = len(pinned) + _MOST_PINNED
        # The greatest length that a list or a loop has had so far.
        self._longest = 0

    def run(self, graph: Graph, operands: Sequence[Value]) -> list[Value]:
        """Return the results of a graph."""
        before, pinned = dict(self.state), self._pinned
        values = {
            id(x): pinned.get(id(x), value) for x, value in zip(graph.parameters, operands, strict=True)
        }

        def is_open(x: Tensor) -> bool:
            return id(x) in values and not is_known(values[id(x)])

        for node in graph.nodes:
            try:
                outputs = self._apply(node, [values[id(x)] for x in node.operands], graph)
            except NotInXlaError as error:
                error.node = error.node or node
                size = self._hints.size_to_pin(node, is_open)
                if size is None or len(pinned) >= self._most_pinned:
                    raise
                cases, found = sorted(self._hints.cases[id(size)]), values[id(size)]
                fits = self._fitting(jnp.isin(found, np.array(cases, found.dtype)))
                self.state = before | {FITS: fits}
                try:
                    return self._by_cases(graph, operands, size, found, cases)
                except NotInXlaError as other:
                    raise (other if other.node else error) from None
            values.update((id(y), pinned.get(id(y), x)) for y, x in zip(node.outputs, outputs, strict=True))
        return [values[id(y)] for y in graph.results]

    def _by_cases(
        self, graph: Graph, operands: Sequence[Value], size: Tensor, found: Value, cases: Sequence[int]
    ) -> list[Value]:
        """Run a graph anew, with its own code for each value that one of its sizes may have."""

        def first() -> list[Value]:
            self._pinned[id(size)] = np.asarray(cases[0], size.dtype.numpy)
            try:
                return self.run(graph, operands)
            finally:
                del self._pinned[id(size)]

        if len(cases) == 1:
            return first()
        others = functools.partial(self._by_cases, graph, operands, size, found, cases[1:])
        results = self._branch(found == cases[0], self._threaded([graph], operands), first, others)
        # They are those of one case only.
        self._guesses.results.clear()
        return results

    def _fitting(self, fits: Value) -> Value:
        """Return the next flag. After a failure the values mean nothing, and so do not count."""
        return both(self.state[FITS], ~both(self.state[OK], ~fits))

    def _expect(self, ok: Value) -> None:
        if is_known(ok) and not ok:
            raise CertainFailureError
        self.state[OK] = both(self.state[OK], ok)

    def _apply(self, node: Node, operands: Sequence[Value], graph: Graph) -> Sequence[Value]:
        primitive = node.primitive
        if primitive is CONSTANT:
            return [np.asarray(node.attrs["value"])]
        if primitive is DIM:
            return self._guesses.noted(node, [np.asarray(operands[0].shape[node.attrs["axis"]], np.int64)])
        if primitive is READ:
            return [self.state[operands[0]]]
        if primitive is ASSIGN:
            self._expect(types.compatible(node.operands[0]._type.shape, operands[1].shape))
            self.state[operands[0]] = operands[1]
            return ()
        if primitive is COND:
            return self._guesses.noted(node, self._cond(node, operands[0], operands[1:]))
        if primitive is WHILE:
            return self._while(
                node.attrs["body"], operands, not sizes_in(graph).isdisjoint(map(id, node.outputs))
            )
        if primitive.restage:
            raise NotInXlaError("has a rank or an axis that depends on the values of tensors")
        operands, attrs = node.bind(operands)
        if node in only_copied(graph) and not all(map(is_known, attrs["shape"])):
            region = OpenSlice(operands[0], attrs["start"], attrs["shape"])
            self._expect(region.fits())
            return [region]
        if primitive is UPDATE_SLICE and type(operands[1]) is OpenSlice:
            self._expect(OpenSlice(operands[0], attrs["start"], operands[1].shape).fits())
            return [operands[1].copied_into(operands[0], attrs["start"], attrs["add"])]
        attrs = attrs | {key: tuple(self._size(n, key) for n in attrs[key]) for key in primitive.sizes}
        if primitive.kind is Kind.LIST:
            return [self._on_list(node, *operands, **attrs)]
        return self._compute(node, operands, attrs)

    def _size(self, size: Value, role: str) -> Value:
        if is_known(size):
            return int(size)
        if role in POSITIONS:
            return size
        if (likely := self._guesses.of(size)) is None:
            raise NotInXlaError(_DEPENDS_ON_DATA)
        self._expect(size == likely)
        return likely

    def _compute(self, node: Node, operands: Sequence[Value], attrs: dict[str, Any]) -> Sequence[Value]:
        primitive, name = node.primitive, node.primitive.name
        given = [TensorType(x.dtype, value.shape) for x, value in zip(node.operands, operands)]
        sizes = {key: tuple(n if is_known(n) else None for n in attrs[key]) for key in primitive.sizes}
        try:
            inferred = primitive.infer(*given, **attrs | sizes)
        except ShapeError:
            raise CertainFailureError from None
        made = inferred if primitive.multiple else [inferred]
        if name in _GUARDS:
            self._expect(_GUARDS[name](*operands, **attrs))
        is_static = all(types.is_static(t.shape) for t in made)
        is_small = not is_static or all(math.prod(t.shape) <= dispatch.STATIC_LIMIT for t in made)
        if is_small and all(map(is_known, operands)) and all(None not in ns for ns in sizes.values()):
            tensors = [EagerTensor(np.asarray(value), t.dtype) for value, t in zip(operands, given)]
            try:
                return [y._value for y in dispatch.evaluate(primitive, tensors, attrs)]
            except OpError:
                raise CertainFailureError from None
        if not is_static:
            raise NotInXlaError(_DEPENDS_ON_DATA)
        for t in made:
            if math.prod(t.shape) * t.dtype.size > _MOST_BYTES:
                raise MemoryError(f"there is no memory for a tensor of shape {list(t.shape)}")
        if made and all(0 in t.shape for t in made) and name not in _RESULT_GUARDS:
            return [np.zeros(t.shape, t.dtype.numpy) for t in made]
        if name not in _RULES and (graph := expansion(primitive, given, attrs)):
            return self._composite(name, graph, operands)
        if name not in _RULES:
            raise NotInXlaError(stated_reason(Destination.XLA, primitive) or "has no counterpart in XLA")
        result = _RULES[name](*operands, **attrs)
        if name in _RESULT_GUARDS:
            self._expect(_RESULT_GUARDS[name](result))
        pairs = zip(result if primitive.multiple else [result], made, strict=True)
        results = [y if y.dtype == t.dtype.numpy else y.astype(t.dtype.numpy) for y, t in pairs]
        if results:
            self.updates.note(name, results[0], operands, attrs)
        if primitive.kind is Kind.ELEMENTWISE and made[0].shape == () and made[0].dtype.kind in "biu":
            self._guesses.propagate(node, operands, results[0])
        return results

    def _composite(self, name: str, graph: Graph, operands: Sequence[Value]) -> Sequence[Value]:
        """Run a decomposition under its name, so that a compiler may use a kernel of its own instead."""
        graph = optimize(Closure(graph, []), [x._type for x in graph.parameters], BackEnd()).graph
        composite = lax.composite(lambda *xs: self.run(graph, xs), f"tailrace.{name}")
        return composite(*operands)  # type: ignore[no-any-return]

    def _on_list(self, node: Node, items: Value = None, entry: Value = None, **attrs: Any) -> Value:
        primitive = node.primitive
        if primitive is NEW:
            self._expect(attrs["length"][0] >= 0)
            self._longest = max(self._longest, attrs["length"][0])
            return Loose({}, attrs["length"][0])
        if primitive is LENGTH:
            return np.asarray(items.length, np.int64) if is_known(items.length) else items.length
        (index,) = attrs["index"]
        if primitive is PUT:
            return self._put(node, items, index, self._guesses.attached(entry))
        if primitive is CLEAR:
            return lists.clear(items, index)
        is_present = lists.has(items, index)
        if primitive is HAS:
            return is_present
        entry = lists.get(items, index)
        if type(entry) is Guess:
            self._guesses.add(entry.rows, entry.size)
            entry = entry.rows
        if primitive is GET:
            if entry is None and not is_known(is_present):
                # A loop's first trace has yet to see the write.
                entry = _stand_in(node.outputs[0]._type)
            self._expect(is_present)
            return entry
        if attrs["dtype"] is dtypes.variant:
            return Loose({}, 0) if entry is None else lists.or_nothing(entry, is_present)
        self._expect(min(attrs["shape"], default=0) >= 0)
        if entry is None or entry.shape != attrs["shape"]:
            self._expect(~is_present)
            return jnp.zeros(attrs["shape"], attrs["dtype"].numpy)
        return lists.or_nothing(entry, is_present)

    def _put(self, node: Node, items: Value, index: Value, entry: Value) -> Value:
        grows = node.attrs["grow"]
        self._expect(index >= 0 if grows else both(index >= 0, index < items.length))
        if type(items) is Loose and is_known(index):
            return Loose(items.entries | {index: entry}, max(items.length, index + 1))
        room = index + 1 if is_known(index) else 1
        if grows and not is_known(index) and type(items) is Loose:
            room = max(self._longest, items.length + 1) * self._slack
        stack = lists.put(lists.stacked(items, room, lists.entry_form(entry)), index, entry)
        if not grows:
            return stack
        self.state[FITS] = self._fitting(np.bool_(True) & (index < len(stack.has)))
        self.growing = node
        larger = np.maximum if is_known(index) and is_known(stack.length) else jnp.maximum
        return stack._replace(length=larger(stack.length, index + 1))

    def _threaded(self, graphs: Sequence[Graph], operands: Sequence[Value]) -> list[Any]:
        """Return the keys of the state that these graphs may change."""
        return [OK, FITS, *sorted({operands[i] for graph in graphs for i in graph.written})]

    def _enclosed(self, inner: Inner, keys: Sequence[Any], state: Sequence[Value]) -> list[Value] | None:
        """Run an inner graph from a state. Return the new state and the results, or None if it must fail."""
        saved, self.state = self.state, self.state | dict(zip(keys, state))
        try:
            results = inner()
            return [*(self.state[key] for key in keys), *results]
        except CertainFailureError:
            return None
        finally:
            self.state = saved

    def _cond(self, node: Node, condition: Value, captures: Sequence[Value]) -> Sequence[Value]:
        graphs = node.attrs["on_true"], node.attrs["on_false"]
        if is_known(condition):
            return self.run(graphs[0] if condition else graphs[1], captures)
        branches = (functools.partial(self.run, graph, captures) for graph in graphs)
        return self._branch(condition, self._threaded(graphs, captures), *branches)

    def _branch(self, condition: Value, keys: Sequence[Any], *branches: Inner) -> list[Value]:
        before = [self.state[key] for key in keys]
        traces = [_Traced(functools.partial(self._enclosed, branch, keys, before)) for branch in branches]
        seen = [trace.values for trace in traces if trace.values is not None]
        if not seen:
            raise CertainFailureError
        forms = [join(form_of(a), form_of(b)) for a, b in zip(seen[0], seen[-1])]
        found = lax.cond(condition, *(lambda trace=trace: trace.again(forms) for trace in traces))
        found = [_with_fact(y, _shared_fact(a, b)) for y, a, b in zip(found, seen[0], seen[-1])]
        for y, *pair in zip(found, seen[0], seen[-1]):
            form = None if is_list(y) else join(*(lists.entry_form(self._guesses.attached(x)) for x in pair))
            if type(form) is Guess and not is_known(y):
                self._guesses.add(y, form.size)
        if len(seen) == 1:
            found[0] = both(found[0], condition if traces[1].values is None else ~condition)
        self.state.update(zip(keys, found))
        return found[len(keys) :]

    def _while(self, body: Graph, operands: Sequence[Value], gives_sizes: bool) -> Sequence[Value]:
        count = len(body.results)
        carries, captures = list(operands[:count]), operands[count:]
        if is_known(carries[0]) and not carries[0]:
            return carries
        counts, self._counts = self._counts, False
        if counts:
            self._survey(body, operands)
        try:
            try:
                return self._rolled(body, carries, captures, gives_sizes)
            except NotInXlaError:
                if counts or not self._survey(body, operands):
                    raise
                return self._rolled(body, carries, captures, gives_sizes)
        except NotInXlaError:
            # Shapes may differ from one iteration to the next if each has its own code.
            trips, _ = self._count(body, operands)
            if trips is not None and trips > _MOST_UNROLLED:
                raise
            for _ in range(_MOST_UNROLLED + 1):
                if not is_known(carries[0]):
                    break
                if not carries[0]:
                    return carries
                carries = self.run(body, [*carries, *captures])
            raise
        finally:
            self._counts = counts

    def _facts(self, operands: Sequence[Value]) -> tuple[dict[int, Any], list[Any]]:
        """Return the facts about the cells among some operands, and about the operands."""
        cells = {x: fact for x in operands if type(x) is int and (fact := _fact(self.state[x])) is not None}
        return cells, [(x if x in cells else None) if type(x) is int else _fact(x) for x in operands]

    def _count(
        self, body: Graph, operands: Sequence[Value], sizes: dict[int, Any] | None = None
    ) -> tuple[int | None, list[Any]]:
        cells, facts = self._facts(operands)
        with np.errstate(all="ignore"):
            return Counter(cells, sizes or {}).loop(body, facts)

    def _survey(self, body: Graph, operands: Sequence[Value]) -> bool:
        """Add to the hints what counting this loop shows. Return whether anything was new."""
        cells, facts = self._facts(operands)
        with np.errstate(all="ignore"):
            (survey := Survey(cells)).loop(body, facts)
        return self._hints.add(survey.trips, survey.cases)

    def _rolled(
        self, body: Graph, carries: Sequence[Value], captures: Sequence[Value], gives_sizes: bool
    ) -> Sequence[Value]:
        keys = self._threaded([body], [*carries, *captures])
        cut, room = len(keys), 0
        facts = [None] * len(carries)
        if any(map(is_list, carries)):
            trips, facts = self._count(body, [*carries, *captures])
            if any(node.primitive is PUT and node.attrs["grow"] for node in body.walk()):
                room = self._hints.trips.get(body, self._longest) if trips is None else trips
                if not room:
                    raise NotInXlaError(
                        "has no bound on its iterations, but keeps values from each, for a gradient or a list"
                    )
                self._longest = max(self._longest, room)
        captures = [lists.stacked(x) if is_list(x) else x for x in captures]
        start = [*(self.state[key] for key in keys), *carries]
        forms = [form_of(x) for x in start]
        for i, x in enumerate(start):
            if is_list(x):
                forms[i] = join(forms[i], Room(max(1, room * self._slack + int(_fact(x) or 0)), None))

        # The gradient of a loop could not tell by which case an iteration went.
        saves = any(node.primitive is PUT and node.attrs["fresh"] for node in body.nodes)

        def step(*values: Value) -> list[Value] | None:
            most, self._most_pinned = self._most_pinned, 0 if saves else self._most_pinned
            try:
                return self._enclosed(lambda: self.run(body, [*values[cut:], *captures]), keys, values[:cut])
            finally:
                self._most_pinned = most

        # A list learns the form of its entries from the body, and may pass that on to another.
        for _ in range(len(carries) + 3):
            first = [conform(x, form) for x, form in zip(start, forms)]
            trace = _Traced(step, *first)
            if trace.values is None:
                self._expect(~carries[0])
                return carries
            wider = [join(form, form_of(y)) for form, y in zip(forms, trace.values)]
            if wider == forms:
                break
            forms = wider
        else:
            raise NotInXlaError("makes lists of ever greater sizes")
        guesses: list[Any] = []
        if gives_sizes:
            # The trace has shown the sizes in the body, such as those whose sum is the length of a `concat`.
            own = (id(y) for node in body.nodes for y in node.outputs)
            sizes = {key: self._guesses.results[key] for key in own if key in self._guesses.results}
            _, guesses = self._count(body, [*carries, *captures], sizes)

        def goes_on(values: Sequence[Value]) -> Value:
            ok, fits, *_ = values
            return ok & fits & values[cut]

        last = lax.while_loop(goes_on, lambda values: trace.again(forms, *values), first)
        # A flag that the body never lowers stays known, and then no call waits to read it.
        kept = [x if same else y for x, y, same in zip(start, last[:2], trace.unchanged)]
        self.state.update(zip(keys, [*kept, *last[2:]]))
        finals = [_with_fact(y, fact) for y, fact in zip(last[cut:], facts)]
        for y, guess in zip(last[cut:], guesses):
            if guess is not None and not is_list(y) and y.dtype.kind == "i":
                self._guesses.add(y, int(guess))
        # A condition on floats might round differently in the count.
        for y, final in zip(last[cut:], finals):
            if final is not y:
                self._expect(y.length == final.length if is_list(y) else y == final)
        return finals


class _Traced:
    """An inner graph, traced once. The forms of its results are needed before it can be put in place."""

    def __init__(self, function: Callable[..., list[Value] | None], *operands: Value) -> None:
        # Only the forms of these may be used, and those that are known.
        self.values: list[Value] | None = None
        self.unchanged: list[bool] = []

        def noting(*arguments: Value) -> Any:
            self.values = function(*arguments)
            self.unchanged = [x is y for x, y in zip(arguments, self.values or ())]
            return self.values

        self._jaxpr, shapes = jax.make_jaxpr(noting, return_shape=True)(*operands)
        self._tree = jax.tree.structure(shapes)

    def again(self, forms: Sequence[Any], *operands: Value) -> list[Value]:
        """Apply it, and return its results in these forms. One that must fail gives zeros."""
        if self.values is None:
            return [conform(None, form) for form in forms]
        leaves = jax.core.eval_jaxpr(self._jaxpr.jaxpr, self._jaxpr.consts, *jax.tree.leaves(operands))
        return [conform(y, form) for y, form in zip(jax.tree.unflatten(self._tree, leaves), forms)]


def _fact(value: Value) -> Any:
    """Return the value of a scalar or the length of a list, if it is known."""
    known = value.length if is_list(value) else value
    return np.asarray(known)[()] if is_known(known) and not np.ndim(known) else None


def _shared_fact(a: Value, b: Value) -> Any:
    this, that = _fact(a), _fact(b)
    return this if this is not None and that is not None and this.tobytes() == that.tobytes() else None


def _with_fact(value: Value, fact: Any) -> Value:
    if fact is not None and type(value) is Stack:
        return value._replace(length=np.int64(fact))
    # Counting takes -0.0 for 0.0, and its floats need not round as XLA's do.
    return value if fact is None or fact.dtype.kind not in "biu" else np.asarray(fact)


def _stand_in(type_: Type) -> Value:
    if type(type_) is ListType:
        return Loose({}, 0)
    if not types.is_static(type_.shape):
        raise NotInXlaError(_DEPENDS_ON_DATA)
    return jnp.zeros(type_.shape, type_.dtype.numpy)
