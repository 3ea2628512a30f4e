"""`if`, and the expressions that choose: `and`, `or`, `not`, `a if c else b` and chained comparisons."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import CellType
from typing import Any

from tailrace._src.autograph.captures import following
from tailrace._src.autograph.runtime import calls, failures, iteration, operators
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import (
    ENTRY,
    SEQUENCE,
    VARIABLE,
    Block,
    Place,
    cells_of,
    may_write,
    variables,
)
from tailrace._src.autograph.state.tracing import NOTHING, UNBOUND, Unreachable, active, new, refusal
from tailrace._src.autograph.values import choices, filtered_lists, packing, runtime_lists, trees
from tailrace._src.autograph.values.numbers import Number, number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes
from tailrace._src.core.context import context, current_line
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Kind
from tailrace._src.core.source import located
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import CONSTANT, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.replay import replay
from tailrace._src.values.variable import Variable

Thunk = Callable[[], Any]
_NO_CELLS: Mapping[str, CellType] = {}
# A test of at most this many operations costs less than a branch around it.
_CHEAP = 12


def condition(value: Any) -> Any:
    """Return the truth of a value: a Python bool, or a scalar tensor while a graph is built."""
    kind = type(value)
    if kind is bool:
        return value
    if kind is Number:
        value = value.tensor
    elif kind is choices.Choice:
        return condition(choices.each(value, truth))
    elif type(value := runtime_lists.seen(value)) is runtime_lists.RunList:
        value = value.store.count > 0
    elif kind is iteration.Steps and not value.iterators:
        value = value.count > 0
    if context.builder is None:
        return bool(value)
    if not isinstance(value, (Tensor, Variable, StagedArray)):
        following.length(value)
        method = calls.user_method(value, "__bool__") or calls.user_method(value, "__len__")
        return condition(method()) if method else bool(choices.whole(value))
    tensor = convert(value)
    shape = tensor._type.shape
    if any(n not in (1, None) for n in shape or ()):
        message = (
            f"The truth value of a tensor of shape {tensor.shape} is ambiguous: a condition must be a scalar."
            " Use `tf.reduce_any` or `tf.reduce_all`, or `tf.where` to choose for each element."
        )
        raise ValueError(located(message, current_line()))
    if shape != ():
        tensor = ix.only_element(tensor)
    return tensor if tensor.dtype is dtypes.bool_ else tensor != ix.zero(tensor.dtype)


def decided(value: Any) -> Any:
    """Like `condition`, but a tensor whose value is known gives a Python bool.

    Not so in a Python loop that it may end: `while True` would be unrolled for as long as it runs.
    """
    test = condition(value)
    if type(test) is bool or active.tracing.unrolling:
        return test
    known = static_value(test)
    return test if known is None else bool(known)


def truth(value: Any) -> Any:
    """Return `bool(value)`."""
    return number(condition(value))


def not_(value: Any) -> Any:
    """Return `not value`."""
    if type(value) is SymbolicTensor and value.dtype is dtypes.bool_ and value._type.shape not in ((), (1,)):
        # TensorFlow's graphs negate each element.
        return ~value
    test = condition(value)
    return not test if type(test) is bool else Number(~test)


def none_of(*flags: Any) -> Any:
    """Return whether no flag of a `return`, `break` or `continue` is set."""
    if any(flag is True for flag in flags):
        return False
    unknown = [condition(flag) for flag in flags if flag is not False]
    return Number(~functools.reduce(ew.bitwise_or, unknown)) if unknown else True


def describe_place(place: Place, block: Block) -> trees.Layout:
    """Return the tree of what a place holds now."""
    if place.kind != SEQUENCE:
        return trees.describe(place.get(), block)
    # The list keeps its identity, so this copy has no origin to stand for.
    layout = trees.describe(new(place.get()), block)
    assert isinstance(layout, (trees.Record, trees.Listed))
    layout.is_outer, layout.origins = False, []
    return layout


def host_of(place: Place) -> Any:
    """Return the list that a place is, if it is one."""
    return place.owner if place.kind == SEQUENCE else None


def store(place: Place, value: Any, is_own: bool) -> None:
    """Write a merged value. A block's own variables need no journal: the code around it knows of them."""
    if not is_own:
        may_write(place.kind, place.owner, place.name)
    if place.kind == SEQUENCE and not isinstance(place.owner, list) and runtime_lists.store_of(value):
        raise refusal(
            f"The length of {place} depends on a tensor condition or loop. Use a list.", place.source
        )
    if place.kind != VARIABLE and isinstance(place.owner, dict):
        choices.note_partial(place.owner, value)
    place.put(value)


class _Side:
    """One branch, traced and undone."""

    def __init__(self, function: Thunk, cells: Mapping[str, CellType], own: list[Place]) -> None:
        self.block = block = Block("branch", cells)
        self.value: trees.Layout = trees.EMPTY
        self.written: list[Place] = []
        self._ends: dict[Any, trees.Layout] = {}
        aliases = block.tracing.aliases
        before, aliases.spoiled = aliases.spoiled, dict(aliases.spoiled)
        with block:
            try:
                self.is_dead, value = failures.attempt(function)
                self.written = block.writes(own, trees.is_symbolic)
                if not self.is_dead:
                    self.value = trees.describe(value, block)
                    self._ends = {x.identity: describe_place(x, block) for x in own + self.written}
                    self._forget_unbound(own)
            finally:
                block.undo()
                self.spoiled, aliases.spoiled = aliases.spoiled, before

    def _forget_unbound(self, own: list[Place]) -> None:
        """What a branch that returned has left unbound is not read, and so needs no check."""
        if any(x.name.startswith(failures.RETURNED) and x.get() is True for x in own):
            self._ends |= {x.identity: trees.EMPTY for x in own if x.get() is UNBOUND}

    def ends(self, places: list[Place]) -> list[trees.Layout]:
        """Return the trees of the result and of what these places hold when the branch ends."""
        if self.is_dead:
            return [trees.EMPTY] * (len(places) + 1)
        aliases = self.block.tracing.aliases
        before, aliases.spoiled = aliases.spoiled, self.spoiled
        found = [self._ends.get(x.identity) or describe_place(x, self.block) for x in places]
        aliases.spoiled = before
        return [self.value, *found]


def branch(
    test: Tensor,
    on_true: Thunk,
    on_false: Thunk,
    cells: Mapping[str, CellType] = _NO_CELLS,
    state: Sequence[str] = (),
) -> Any:
    """Add a branch between two functions, and merge their results, the variables `state` and their writes."""
    own = variables(cells, state)
    sides = [_Side(function, cells, own) for function in (on_true, on_false)]
    places = list({x.identity: x for x in (*own, *sides[0].written, *sides[1].written)}.values())
    ends = [side.ends(places) for side in sides]
    _compare_new_keys(*sides)
    for side in sides:
        active.tracing.aliases.spoiled |= {} if side.is_dead else side.spoiled
    appends: dict[int, filtered_lists.Appended] = {}
    for i, place in enumerate(places):
        if type(host_of(place)) is list and (
            found := filtered_lists.appended(test, *(x[i + 1] for x in ends))
        ):
            appends[i] = found
            ends[0][i + 1], ends[1][i + 1] = found.ends
    merged = list(map(trees.join, *ends))
    packed = []
    for side, values in zip(sides, ends):
        with side.block:
            packed.append([x for pair in zip(merged, values) for x in packing.pack(*pair)])
    builder = packing.Builder(_bind(test, [side.block for side in sides], packed, merged), test)
    if all(side.is_dead for side in sides):
        raise Unreachable
    before = [trees.describe(x.get()) for x in places if x.kind != SEQUENCE]
    builder.dropped = {id(x) for layout in before for x in trees.objects_in(layout)}
    hosts = [None, *map(host_of, places)]
    result, *values = (builder.build(*sides, host=host) for host, *sides in zip(hosts, merged, *ends))
    for i, (place, value) in enumerate(zip(places, values)):
        store(place, appends[i].joined(value) if i in appends else value, i < len(own))
    return result


def _compare_new_keys(*sides: _Side) -> None:
    """Note the dicts to which two branches add the same keys in different orders."""
    added = [[x for x in side.written if x.kind == ENTRY and x.get() is UNBOUND] for side in sides]
    for owner in {id(x.owner): x.owner for x in added[0]}.values():
        if key_order.differ(*([x.key for x in places if x.owner is owner] for places in added)):
            key_order.lose(owner)


def _outside(x: Tensor, block: Block) -> Tensor | None:
    """Return a tensor in a form that needs no branch, if it has one."""
    if type(x) is not SymbolicTensor or x._owner is not block:
        return x
    if x._node and x._node.primitive is CONSTANT:
        return None if x._type.shape else convert(x._node.attrs["value"], x.dtype)
    return None


def _select(test: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not dtypes.bool_:
        chosen = ew.select(test, a, b)
        if type(chosen) is SymbolicTensor:
            # So that `as_graph_def` shows the branch that the user wrote.
            chosen._facts["was branch"] = True
        return chosen
    first = True if a is test else static_value(a)
    second = False if b is test else static_value(b)
    if first is not None and second is not None and first != second:
        return test if first else ~test
    if second is not None and not second:
        return test & a
    return test | b if first else ew.select(test, a, b)


def _is_cheap(closure: Closure) -> bool:
    """Whether a branch may as well run always: it is a short test that cannot fail."""
    nodes = closure.graph.nodes
    return (
        len(nodes) <= _CHEAP
        and all(x._type == (dtypes.bool_, ()) for x in closure.graph.results)
        and all(node.primitive.kind is Kind.ELEMENTWISE or node.primitive is CONSTANT for node in nodes)
        and not any(failures.can_fail(node) or node.outputs[0]._type.shape != () for node in nodes)
    )


def _bind(
    test: Tensor, blocks: list[Block], packed: list[list[Tensor | None]], merged: list[trees.Layout]
) -> list[Tensor]:
    """Return the merged tensors. Only those that a branch computes are outputs of the node."""
    leaves = [leaf for layout in merged for leaf in trees.leaves(layout)]
    direct: dict[int, Tensor] = {}
    results: list[list[Tensor]] = [[], []]
    for i, (leaf, *pair) in enumerate(zip(leaves, *packed)):
        type_ = trees.type_of(leaf)
        outer = [_outside(x, block) for x, block in zip(pair, blocks) if x is not None]
        if not outer:
            direct[i] = packing.filler(type_)
        elif outer[0] is not None and outer[0] is outer[-1]:
            direct[i] = outer[0]
        elif (
            outer[0] is not None and outer[-1] is not None and type_.shape == () and type_.dtype.kind in "biu"
        ):
            direct[i] = _select(test, outer[0], outer[-1])
        else:
            for x, block, flat in zip(pair, blocks, results):
                with block:
                    flat.append(packing.filler(type_) if x is None else x)
    closures = [block.finish(flat) for block, flat in zip(blocks, results)]
    if all(map(_is_cheap, closures)):
        outputs = [_select(test, a, b) for a, b in zip(*(replay(*closure) for closure in closures))]
    else:
        outputs = control_flow.bind_cond(test, *closures)
    computed = iter(outputs)
    return [direct[i] if i in direct else next(computed) for i in range(len(leaves))]


def _nothing() -> Any:
    return None


def if_(
    test: Any, body: Thunk, orelse: Thunk = _nothing, state: Sequence[str] = (), asks: Sequence[str] = ()
) -> None:
    """Run an `if` statement. `state` names the variables that it assigns and that are read later."""
    test = decided(test)
    if type(test) is not bool:
        branch(test, body, orelse, cells_of(body, orelse), state)
    elif asks and active.tracing.blocks:
        _initialise(body if test else orelse, asks)
    else:
        (body if test else orelse)()


def _initialise(body: Thunk, asks: Sequence[str]) -> None:
    """Run a Python branch. If it sets the unset thing that its test asked about, it is set-up on first use.

    Its writes to objects from before the trace are then Python side effects, and stay.
    """
    tracing = active.tracing
    block = tracing.blocks[-1]
    earlier = {change.place.identity for change in block.changes()}
    body()
    fresh = [
        change
        for change in block.changes()
        if change.place.identity not in earlier and tracing.age(change.place.owner) < 0
    ]
    if any(
        (old is UNBOUND or old is None or old is False)
        and (place.key in asks or place.name in asks or (old is UNBOUND and "in" in asks))
        for place, old, _ in fresh
    ):
        for place, _, value in fresh:
            if not trees.is_symbolic(value):
                tracing.keep(place, value)


def if_else(test: Any, body: Thunk, orelse: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `body() if test else orelse()`."""
    test = decided(test)
    if type(test) is bool:
        return body() if test else orelse()
    return branch(test, body, orelse, cells_of(body, orelse) if state else _NO_CELLS, state)


def _short_circuit(stop_on: bool, value: Any, rest: Sequence[Thunk], state: Sequence[str]) -> Any:
    for i, operand in enumerate(rest):
        if type(value) is choices.Choice:
            # In `x or default`, the None that `x` may be must not reach the result.
            go_on = functools.partial(_short_circuit, stop_on, rest=rest[i:], state=state)
            return choices.each(value, go_on, cells=cells_of(*rest) if state else _NO_CELLS, state=state)
        test = decided(value)
        if type(test) is not bool:
            break
        if test is stop_on:
            return value
        value = operand()
    else:
        return value
    sides = [lambda: _short_circuit(stop_on, operand(), rest[i + 1 :], state), lambda: value]
    on_true, on_false = reversed(sides) if stop_on else sides
    return branch(test, on_true, on_false, cells_of(*rest) if state else _NO_CELLS, state)


def and_(first: Any, *rest: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `first and rest[0]() and ...`."""
    return _short_circuit(False, first, rest, state)


def or_(first: Any, *rest: Thunk, state: Sequence[str] = ()) -> Any:
    """Return `first or rest[0]() or ...`."""
    return _short_circuit(True, first, rest, state)


def chain(left: Any, *rest: Thunk, tests: Sequence[str], state: Sequence[str] = ()) -> Any:
    """Return a chained comparison, in which each operand is evaluated at most once."""
    right = rest[0]()
    value = operators.compare(tests[0], left, right)
    if len(rest) == 1 or (test := decided(value)) is False:
        return value

    def remainder() -> Any:
        return chain(right, *rest[1:], tests=tests[1:], state=state)

    if test is True:
        return remainder()
    return branch(test, remainder, lambda: value, cells_of(*rest) if state else _NO_CELLS, state)


def python_test(value: Any) -> bool:
    """Return the truth of a value, for a test that had to stay Python's own."""
    test = condition(value)
    if type(test) is not bool and (test := static_value(test)) is None:
        raise refusal(
            "This condition is a tensor, but the code that it controls cannot be part of a graph: it has a"
            " `yield`, reads `locals()`, leaves a `finally` block, or is a lazy generator expression. Build a"
            " list instead of yielding, or move that code out of the branch or loop."
        )
    return bool(test)


def result(value: Any) -> Any:
    """Return the result of a function that has several `return` statements."""
    if value is NOTHING:
        raise Unreachable
    return value
