"""Traces both sides of a tensor branch, and merges their results and their writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import CellType
from typing import Any

from tailrace._src.autograph.runtime import failures
from tailrace._src.autograph.state import journal, key_order
from tailrace._src.autograph.state.journal import SEQUENCE, Place, TracedBlock
from tailrace._src.autograph.state.tracing import UNBOUND, Unreachable, active, new, refusal
from tailrace._src.autograph.values import choices, filtered_lists, layouts, packing, trees
from tailrace._src.autograph.values.layouts import store_of
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Kind
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import CONSTANT, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.replay import replay

Thunk = Callable[[], Any]
NO_CELLS: Mapping[str, CellType] = {}
# A test of at most this many operations costs less than a branch around it.
_CHEAP = 12


def describe_place(place: Place, block: TracedBlock) -> layouts.Layout:
    """Return the tree of what a place holds now."""
    if place.kind != SEQUENCE:
        return trees.describe(place.get(), block)
    # The list keeps its identity, so this copy has no origin to stand for.
    layout = trees.describe(new(place.get()), block)
    assert isinstance(layout, (layouts.StructOf, layouts.ListOf))
    layout.is_outer, layout.origins = False, []
    return layout


def backing_of(place: Place) -> Any:
    """Return the list that a place is, if it is one."""
    return place.owner if place.kind == SEQUENCE else None


def store(place: Place, value: Any, is_own: bool) -> None:
    """Write a merged value. A block's own variables need no journal: the code around it knows of them."""
    if not is_own:
        journal.may_write(place.kind, place.owner, place.name)
    if place.kind == SEQUENCE and not isinstance(place.owner, list) and store_of(value):
        raise refusal(
            f"The length of {place} depends on a tensor condition or loop. Use a list.", place.source
        )
    if place.kind != journal.VARIABLE and isinstance(place.owner, dict):
        choices.note_partial(place.owner, value)
    place.put(value)


class _Side:
    """One branch, traced and undone."""

    def __init__(self, function: Thunk, cells: Mapping[str, CellType], own: list[Place]) -> None:
        self.block = block = TracedBlock("branch", cells)
        self.value: layouts.Layout = layouts.EMPTY
        self.written: list[Place] = []
        self._ends: dict[Any, layouts.Layout] = {}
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
            self._ends |= {x.identity: layouts.EMPTY for x in own if x.get() is UNBOUND}

    def ends(self, places: list[Place]) -> list[layouts.Layout]:
        """Return the trees of the result and of what these places hold when the branch ends."""
        if self.is_dead:
            return [layouts.EMPTY] * (len(places) + 1)
        aliases = self.block.tracing.aliases
        before, aliases.spoiled = aliases.spoiled, self.spoiled
        found = [self._ends.get(x.identity) or describe_place(x, self.block) for x in places]
        aliases.spoiled = before
        return [self.value, *found]


def branch(
    test: Tensor,
    on_true: Thunk,
    on_false: Thunk,
    cells: Mapping[str, CellType] = NO_CELLS,
    state: Sequence[str] = (),
) -> Any:
    """Add a branch between two functions, and merge their results, the variables `state` and their writes."""
    own = journal.variables(cells, state)
    sides = [_Side(function, cells, own) for function in (on_true, on_false)]
    places = list({x.identity: x for x in (*own, *sides[0].written, *sides[1].written)}.values())
    ends = [side.ends(places) for side in sides]
    _compare_new_keys(*sides)
    for side in sides:
        if not side.is_dead:
            active.tracing.aliases.spoiled |= side.spoiled
    appends: dict[int, filtered_lists.Appended] = {}
    # The first of each side's ends is its result.
    for i, place in enumerate(places, 1):
        is_list = type(backing_of(place)) is list
        if is_list and (found := filtered_lists.appended(test, ends[0][i], ends[1][i])):
            appends[i - 1] = found
            ends[0][i], ends[1][i] = found.ends
    merged = list(map(trees.join, *ends))
    packed = []
    for side, values in zip(sides, ends):
        with side.block:
            packed.append([x for pair in zip(merged, values) for x in packing.pack(*pair)])
    builder = packing.Builder(_bind(test, [side.block for side in sides], packed, merged), test)
    if all(side.is_dead for side in sides):
        raise Unreachable
    before = [trees.describe(x.get()) for x in places if x.kind != SEQUENCE]
    builder.dropped = {id(x) for layout in before for x in layouts.objects_in(layout)}
    rows = zip([None, *map(backing_of, places)], merged, *ends)
    result, *values = (builder.build(*row, backing=backing) for backing, *row in rows)
    for i, (place, value) in enumerate(zip(places, values)):
        store(place, appends[i].joined(value) if i in appends else value, i < len(own))
    return result


def _compare_new_keys(*sides: _Side) -> None:
    """Note the dicts to which two branches add the same keys in different orders."""
    added = [[x for x in side.written if x.kind == journal.ENTRY and x.get() is UNBOUND] for side in sides]
    for owner in {id(x.owner): x.owner for x in added[0]}.values():
        if key_order.differ(*([x.key for x in places if x.owner is owner] for places in added)):
            key_order.lose(owner)


def _outside(x: Tensor, block: TracedBlock) -> Tensor | None:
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
    test: Tensor, blocks: list[TracedBlock], packed: list[list[Tensor | None]], merged: list[layouts.Layout]
) -> list[Tensor]:
    """Return the merged tensors. Only those that a branch computes are outputs of the node."""
    leaves = [leaf for layout in merged for leaf in layouts.leaves(layout)]
    direct: dict[int, Tensor] = {}
    results: list[list[Tensor]] = [[], []]
    for i, (leaf, *pair) in enumerate(zip(leaves, *packed)):
        type_ = layouts.type_of(leaf)
        outer = [_outside(x, block) for x, block in zip(pair, blocks) if x is not None]
        is_integral_scalar = type_.shape == () and type_.dtype.kind in "biu"
        if not outer:
            direct[i] = packing.filler(type_)
        elif outer[0] is not None and outer[0] is outer[-1]:
            direct[i] = outer[0]
        elif outer[0] is not None and outer[-1] is not None and is_integral_scalar:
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
