"""Evaluates an optimised graph on JAX's tracers.

XLA has no effects and no errors, so the variables are threaded through branches and loops as values, with
two flags: that no check has failed, and that no list has outgrown its room. Either ends every loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.core import dispatch, dtypes, types
from tailrace._src.core.errors import OpError, ShapeError
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.xla import arrays, elementwise, library, lists
from tailrace._src.xla.lists import Loose, Room, Same, Stack, conform, form_of, is_list, join
from tailrace._src.xla.trips import Counter
from tailrace._src.xla.values import UnsupportedError, Value, both, is_known

_RULES = elementwise.RULES | arrays.RULES | library.RULES
_GUARDS = elementwise.GUARDS | arrays.GUARDS | library.GUARDS
_RESULT_GUARDS = library.RESULT_GUARDS
# The sizes that do not decide a shape, and so may be unknown.
_POSITIONS = ("start", "step", "index")
_MOST_UNROLLED = 256
_DEPENDS_ON_DATA = "has a shape that depends on the values of tensors"
OK, FITS = "ok", "fits"


class CertainFailureError(Exception):
    """Every run that gets this far fails."""


class Evaluator:
    """One trace. A cell is its key in `state`. `slack` multiplies the room of the lists that grow."""

    def __init__(self, contents: dict[int, Value], slack: int = 1) -> None:
        self.state: dict[Any, Value] = {OK: np.True_, FITS: np.True_, **contents}
        # A node that writes to a list whose room is only an estimate.
        self.growing: Node | None = None
        self._slack, self._longest = slack, 0
        # By id, the sizes that one branch knows and the other leaves at zero: those that a branch keeps for
        # its gradient, and those of the entries of a list that might be empty. Each use checks the guess.
        self._likely: dict[int, tuple[Value, int]] = {}

    def run(self, graph: Graph, operands: Sequence[Value]) -> list[Value]:
        """Return the results of a graph."""
        values = dict(zip(map(id, graph.parameters), operands, strict=True))
        for node in graph.nodes:
            try:
                outputs = self._apply(node, [values[id(x)] for x in node.operands])
            except UnsupportedError as error:
                error.node = error.node or node
                raise
            values.update(zip(map(id, node.outputs), outputs, strict=True))
        return [values[id(y)] for y in graph.results]

    def _expect(self, ok: Value) -> None:
        if is_known(ok) and not ok:
            raise CertainFailureError
        self.state[OK] = both(self.state[OK], ok)

    def _apply(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        primitive, name = node.primitive, node.primitive.name
        if name == "constant":
            return [np.asarray(node.attrs["value"])]
        if name == "dim":
            return [np.asarray(operands[0].shape[node.attrs["axis"]], np.int64)]
        if name == "read":
            return [self.state[operands[0]]]
        if name == "assign":
            self._expect(types.compatible(node.operands[0]._type.shape, operands[1].shape))
            self.state[operands[0]] = operands[1]
            return ()
        if name == "cond":
            return self._cond(node, operands[0], operands[1:])
        if name == "while":
            return self._while(node.attrs["body"], operands)
        if primitive.restage:
            raise UnsupportedError("has a rank or an axis that depends on the values of tensors")
        operands, attrs = node.bind(operands)
        attrs = attrs | {key: tuple(self._size(n, key) for n in attrs[key]) for key in primitive.sizes}
        if name.startswith("list_"):
            return [self._on_list(node, *operands, **attrs)]
        return self._compute(node, operands, attrs)

    def _size(self, size: Value, role: str) -> Value:
        if is_known(size):
            return int(size)
        if role in _POSITIONS:
            return size
        if id(size) not in self._likely:
            raise UnsupportedError(_DEPENDS_ON_DATA)
        _, likely = self._likely[id(size)]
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
            raise UnsupportedError(_DEPENDS_ON_DATA)
        if made and all(0 in t.shape for t in made) and name not in _RESULT_GUARDS:
            return [np.zeros(t.shape, t.dtype.numpy) for t in made]
        if name not in _RULES:
            raise UnsupportedError("has no counterpart in XLA")
        result = _RULES[name](*operands, **attrs)
        if name in _RESULT_GUARDS:
            self._expect(_RESULT_GUARDS[name](result))
        pairs = zip(result if primitive.multiple else [result], made, strict=True)
        return [y if y.dtype == t.dtype.numpy else y.astype(t.dtype.numpy) for y, t in pairs]

    def _on_list(self, node: Node, items: Value = None, entry: Value = None, **attrs: Any) -> Value:
        name = node.primitive.name
        if name == "list_new":
            self._expect(attrs["length"][0] >= 0)
            self._longest = max(self._longest, attrs["length"][0])
            return Loose({}, attrs["length"][0])
        if name == "list_length":
            return np.asarray(items.length, np.int64) if is_known(items.length) else items.length
        (index,) = attrs["index"]
        if name == "list_put":
            return self._put(node, items, index, entry)
        if name == "list_clear":
            return lists.clear(items, index)
        is_present = lists.has(items, index)
        if name == "list_has":
            return is_present
        entry = lists.get(items, index)
        if name == "list_get":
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
        self.state[FITS], self.growing = both(self.state[FITS], index < len(stack.has)), node
        larger = np.maximum if is_known(index) and is_known(stack.length) else jnp.maximum
        return stack._replace(length=larger(stack.length, index + 1))

    def _threaded(self, graphs: Sequence[Graph], operands: Sequence[Value]) -> list[Any]:
        """Return the keys of the state that these graphs may change."""
        return [OK, FITS, *sorted({operands[i] for graph in graphs for i in graph.written})]

    def _enclosed(
        self, graph: Graph, operands: Sequence[Value], keys: Sequence[Any], state: Sequence[Value]
    ) -> list[Value] | None:
        """Run an inner graph from a state. Return the new state and the results, or None if it must fail."""
        saved, self.state = self.state, self.state | dict(zip(keys, state))
        try:
            results = self.run(graph, operands)
            return [*(self.state[key] for key in keys), *results]
        except CertainFailureError:
            return None
        finally:
            self.state = saved

    def _cond(self, node: Node, condition: Value, captures: Sequence[Value]) -> Sequence[Value]:
        graphs = node.attrs["on_true"], node.attrs["on_false"]
        if is_known(condition):
            return self.run(graphs[not condition], captures)
        keys = self._threaded(graphs, captures)
        before = [self.state[key] for key in keys]
        traces = [_Traced(lambda g=g: self._enclosed(g, captures, keys, before)) for g in graphs]
        seen = [trace.values for trace in traces if trace.values is not None]
        if not seen:
            raise CertainFailureError
        forms = [join(form_of(a), form_of(b)) for a, b in zip(seen[0], seen[-1])]
        found = lax.cond(condition, *(lambda trace=trace: trace.again(forms) for trace in traces))
        found = [_with_fact(y, _shared_fact(a, b)) for y, a, b in zip(found, seen[0], seen[-1])]
        for y, *pair in zip(found, map(lists.entry_form, seen[0]), map(lists.entry_form, seen[-1])):
            if all(type(form) is Same for form in pair) and min(form.size for form in pair) == 0:
                self._likely[id(y)] = y, max(form.size for form in pair)
        if len(seen) == 1:
            found[0] = both(found[0], condition if traces[1].values is None else ~condition)
        self.state.update(zip(keys, found))
        return found[len(keys) :]

    def _while(self, body: Graph, operands: Sequence[Value]) -> Sequence[Value]:
        count = len(body.results)
        carries, captures = list(operands[:count]), operands[count:]
        if is_known(carries[0]) and not carries[0]:
            return carries
        try:
            return self._rolled(body, carries, captures)
        except UnsupportedError:
            # Shapes may differ from one iteration to the next if each has its own code.
            trips, _ = _count(body, operands)
            if trips is not None and trips > _MOST_UNROLLED:
                raise
            for _ in range(_MOST_UNROLLED + 1):
                if not is_known(carries[0]):
                    break
                if not carries[0]:
                    return carries
                carries = self.run(body, [*carries, *captures])
            raise

    def _rolled(self, body: Graph, carries: Sequence[Value], captures: Sequence[Value]) -> Sequence[Value]:
        keys = self._threaded([body], [*carries, *captures])
        cut, facts, room = len(keys), [None] * len(carries), 0
        if any(map(is_list, carries)):
            trips, facts = _count(body, [*carries, *captures])
            if any(node.primitive.name == "list_put" and node.attrs["grow"] for node in body.walk()):
                room = self._longest if trips is None else trips
                if not room:
                    raise UnsupportedError(
                        "has no bound on its iterations, but keeps values from each, for a gradient or a list"
                    )
                self._longest = max(self._longest, room)
        captures = [lists.stacked(x) if is_list(x) else x for x in captures]
        start = [*(self.state[key] for key in keys), *carries]
        forms = [form_of(x) for x in start]
        for i, x in enumerate(start):
            if is_list(x):
                forms[i] = join(forms[i], Room(max(1, room * self._slack + int(_fact(x) or 0)), None))

        def step(*values: Value) -> list[Value] | None:
            return self._enclosed(body, [*values[cut:], *captures], keys, values[:cut])

        # A list learns the form of its entries from the body, and may pass that on to another.
        for _ in range(len(carries) + 1):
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
            raise UnsupportedError("makes lists of ever greater sizes")
        last = lax.while_loop(lambda xs: xs[0] & xs[1] & xs[cut], lambda xs: trace.again(forms, *xs), first)
        # A flag that the body never lowers stays known, and then no call waits to read it.
        kept = [x if same else y for x, y, same in zip(start, last[:2], trace.unchanged)]
        self.state.update(zip(keys, [*kept, *last[2:]]))
        finals = [_with_fact(y, fact) for y, fact in zip(last[cut:], facts)]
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


def _count(body: Graph, operands: Sequence[Value]) -> tuple[int | None, list[Any]]:
    with np.errstate(all="ignore"):
        return Counter().loop(body, [_fact(x) for x in operands])


def _fact(value: Value) -> Any:
    """Return the value of a scalar or the length of a list, if it is known. A cell has neither."""
    if type(value) is int:
        return None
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
        raise UnsupportedError(_DEPENDS_ON_DATA)
    return jnp.zeros(type_.shape, type_.dtype.numpy)
