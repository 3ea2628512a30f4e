"""Traces the body of a graph loop until the layouts of its variables cover every iteration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import CellType
from typing import Any

import numpy as np

from tailrace._src.autograph.runtime import branches, failures, merging
from tailrace._src.autograph.state.journal import Place, TracedBlock, variables
from tailrace._src.autograph.state.tracing import NOTHING, active, refusal
from tailrace._src.autograph.values import layouts, packing, trees
from tailrace._src.autograph.values.numbers import INT, Number, insist_on_range, is_large, width_of
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.primitive import Effect
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

_MOST_TRACES = 12
# A variable that has had more ranks than this is taken to gain one for ever.
_MOST_RANKS = 4
# One with more options than this, whose number has also more than tripled, is taken never to settle.
_MOST_OPTIONS = 24


class LoopVariables:
    """The variables of a loop."""

    def __init__(
        self,
        cells: Mapping[str, CellType],
        state: Sequence[str],
        results: Sequence[str],
        exits: Sequence[str],
        body: Callable[..., Any],
    ) -> None:
        self.cells, self.state, self.body = cells, state, body
        self.names = tuple(dict.fromkeys((*state, *results, *exits)))
        self.exits = variables(cells, exits)

    def going(self) -> Any:
        """Return whether no `break` or `return` has ended the loop."""
        return branches.none_of(*(flag.get() for flag in self.exits))

    def clear_exits(self) -> None:
        """Note that an iteration has begun, so that nothing has ended the loop."""
        for flag in self.exits:
            flag.put(False)


class _Carried:
    """A place that the loop writes."""

    def __init__(self, place: Place, start: layouts.Layout, is_read: bool, is_own: bool) -> None:
        self.place, self.start, self.is_read, self.is_own = place, start, is_read, is_own
        # What the body is traced with, what it was given, and what it leaves.
        self.layout = _guess(start) if is_own else start
        self.given: Any = None
        self.parameters: list[SymbolicTensor] = []
        self.end: layouts.Layout = layouts.EMPTY
        # The body left the very object that it was given.
        self.is_untouched = False


def _guess(start: layouts.Layout) -> layouts.Layout:
    """Return the likely layout of a variable that the body assigns, so that one trace is enough."""
    if isinstance(start, layouts.Static) and (width := width_of(start.value)):
        return layouts.Weak(width, is_large(start.value))
    if isinstance(start, layouts.StructOf):
        parts = list(map(_guess_part, start.parts))
        return replace(start, parts=parts, is_outer=False, spoiled=None)
    return layouts.ListOf(start.element, start.origins) if isinstance(start, layouts.ListOf) else start


def _guess_part(start: layouts.Layout) -> layouts.Layout:
    # A number inside a structure is as likely to be a setting.
    return start if isinstance(start, layouts.Static) else _guess(start)


def _is_blank(type_: Type) -> bool:
    return isinstance(type_, ListType) and type_.blank


class GraphLoop:
    """One loop. `iterate` maps its counters to whether it goes on and the next counters, as in `start`."""

    def __init__(self, scope: LoopVariables, start: list[Tensor], iterate: Callable[..., list[Any]]) -> None:
        self.scope, self.start, self.iterate = scope, start, iterate
        self.tracing = active.tracing
        self.slots: list[_Carried] = []
        self.is_entered = static_value(start[0])

    def run(self) -> None:
        """Add the loop to the graph, and give its variables their last values."""
        if self.is_entered is not None and not self.is_entered:
            return
        tracing, scope = self.tracing, self.scope
        self.outside = TracedBlock("loop", {})
        exits = {flag.name for flag in scope.exits}
        for place in variables(scope.cells, scope.names):
            is_read = place.name in scope.state and place.name not in exits and place.get() is not NOTHING
            self.slots.append(_Carried(place, trees.describe(place.get(), self.outside), is_read, True))
        unrolling, tracing.unrolling = tracing.unrolling, False
        try:
            self._settle()
        finally:
            tracing.unrolling = unrolling

    def _settle(self) -> None:
        # What an earlier trace of this loop wrote saves one now, or nested loops would double them.
        known = self.tracing.written.setdefault(id(self.scope.body.__code__), [])
        for place, home in known:
            is_carried = any(slot.place.identity == place.identity for slot in self.slots)
            if (home is None or home in self.tracing.blocks) and not is_carried:
                self._add(place, None)
        self.spoiled = dict(self.tracing.aliases.spoiled)
        for turn in range(_MOST_TRACES):
            joins = len(self.tracing.read_at_joins)
            try:
                written = self._trace()
            except failures.REFUSALS as error:
                if turn or hasattr(error, "_is_final") or not self._unguess():
                    raise
                continue
            wider = [self._wider(slot) for slot in self.slots]
            if self._keep_apart(self.tracing.read_at_joins[joins:]):
                self.block.open = False
                continue
            if not written and self._finish(wider):
                return
            pairs = list(zip(self.slots, wider))
            unsettled = [x.place for x, layout in pairs if not layouts.is_same(x.layout, layout)]
            self.block.open = False
            if turn > 1 and any(_multiplies(x.layout, layout) for x, layout in pairs):
                break
            for slot, layout in pairs:
                if slot.is_read:
                    slot.layout = _unranked(layout)
            for place, end in written:
                self._add(place, end)
                known.append((place, self._home(place.owner)))
        names = ", ".join(map(str, unsettled or [place for place, _ in written]))
        raise refusal(
            f"Each iteration of this tensor loop gives {names} a value of a new kind, such as a longer tuple"
            " or another string, so no graph covers them all. Collect values in a list, keep text in a string"
            " tensor, or use a Python loop."
        )

    def _keep_apart(self, cells: Sequence[Tensor]) -> bool:
        """Have those of these variables that the body writes stay themselves. Return whether any are."""
        nodes = self.block.nodes if cells else []
        written = {id(x._origin) for node in nodes for x in node.written()}
        if any(Effect.CALLBACK in node.effect for node in nodes):
            written = set(map(id, cells))
        found = written.intersection(map(id, cells))
        self.tracing.kept_apart |= found
        return bool(found)

    def _home(self, owner: Any) -> TracedBlock | None:
        """Return the innermost block that an object was made in."""
        return next((x for x in reversed(self.tracing.blocks) if not x.is_older(owner)), None)

    def _add(self, place: Place, end: layouts.Layout | None) -> None:
        slot = _Carried(place, merging.describe_place(place, self.outside), True, False)
        slot.layout = _from_loop(trees.join(slot.start, end or layouts.EMPTY))
        self.slots.append(slot)

    def _unguess(self) -> bool:
        """The body needs a number while it is traced, so see whether it leaves its numbers alone."""
        guessed = [x for x in self.slots if x.is_read and isinstance(x.start, layouts.Static)]
        guessed = [x for x in guessed if isinstance(x.layout, layouts.Weak)]
        for slot in guessed:
            slot.layout = slot.start
        return bool(guessed)

    def _trace(self) -> list[tuple[Place, layouts.Layout]]:
        """Trace the body once. Return the written places that have no slot yet, with their values."""
        self.block = block = TracedBlock("loop", self.scope.cells)
        with block:
            try:
                self.counters = [block.parameter(x._type) for x in self.start]
                self._give([slot for slot in self.slots if slot.is_read])
                self.scope.clear_exits()
                is_dead, following = failures.attempt(lambda: self.iterate(*self.counters[1:]))
                self.following = [convert(False), *self.counters[1:]] if is_dead else following
                written = block.writes([slot.place for slot in self.slots], trees.is_symbolic)
                for slot in self.slots:
                    slot.end = layouts.EMPTY if is_dead else merging.describe_place(slot.place, block)
                    left = layouts.unwrapped(slot.place.get()) if slot.is_own else None
                    slot.is_untouched = slot.is_own and slot.is_read and left is slot.given
                return [] if is_dead else [(x, merging.describe_place(x, block)) for x in written]
            finally:
                block.undo()

    def _give(self, slots: list[_Carried]) -> None:
        for slot in slots:
            slot.parameters = [self.block.parameter(layouts.type_of(x)) for x in layouts.leaves(slot.layout)]
        self.given = packing.Builder(x for slot in slots for x in slot.parameters)
        for slot in slots:
            slot.given = self.given.build(slot.layout, slot.start, backing=merging.backing_of(slot.place))
            merging.store(slot.place, slot.given, slot.is_own)

    def _check_aliases(self) -> None:
        """The body was traced as if no two variables shared an object. Later iterations must keep to that."""
        aliases = self.tracing.aliases
        if not self.given.copies:
            return
        carried = [slot for slot in self.slots if slot.is_read]
        ends = [(x, slot) for slot in carried for x in layouts.objects_in(slot.end)]
        changed = {id(slot.place.owner) for slot in self.slots}
        for i, (x, slot) in enumerate(ends):
            given = layouts.objects_in(trees.describe(slot.given))
            is_written = any(id(y) in aliases.written for y in given)
            older = [y for y in (x, *aliases.origins(x)) if self.block.is_older(y)]
            starts = [y for other in carried for y in layouts.objects_in(other.start)]
            known = {id(z) for y in starts for z in (y, *aliases.origins(y))}
            outer = [y for y in older if y is x or id(y) not in known]
            if not any(id(y) == id(made) for y in given for made, _ in self.given.copies):
                continue
            is_shared = any(aliases.may_be_same(x, y) for j, (y, _) in enumerate(ends) if i != j)
            if (is_written and (outer or is_shared)) or any(id(y) in changed for y in outer):
                raise refusal(
                    f"This tensor loop makes {slot.place} the same object as another name has, and also"
                    " changes it, which a graph cannot follow. Assign a copy, such as `list(other)`."
                )

    def _wider(self, slot: _Carried) -> layouts.Layout:
        if not slot.is_read:
            is_replaced = self.is_entered and not layouts.is_empty(slot.end)
            return _from_loop(trees.join(layouts.EMPTY if is_replaced else slot.start, slot.end))
        start = slot.start
        if slot.is_untouched and isinstance(start, (layouts.StructOf, layouts.ListOf)):
            # It is changed in place, as by `+=`, so it must be the object itself and not a copy.
            if start.is_outer and id(slot.given) in self.tracing.aliases.written:
                slot.is_untouched = False
                self.tracing.aliases.spoiled = dict(self.spoiled)
                return layouts.Static(start.origins[0])
            return slot.layout
        return _from_loop(trees.join(slot.layout, slot.end))

    def _finish(self, wider: list[layouts.Layout]) -> bool:
        """Add the loop, if the last trace covers every iteration."""
        read = [(slot, layout) for slot, layout in zip(self.slots, wider) if slot.is_read]
        if not all(layouts.is_alike(slot.layout, layout) for slot, layout in read):
            return False
        # The body made int32 tensors of such an integer without checking that it fits.
        if any(layouts.has_grown(slot.layout, layout) for slot, layout in read):
            return False
        with self.block:
            ends = [packing.pack(layout, slot.end) for slot, layout in zip(self.slots, wider)]
        has_blank = any(_is_blank(x._type) for slot, _ in read for x in slot.parameters)
        for slot, layout in read:
            for x, old, new in zip(slot.parameters, layouts.leaves(slot.layout), layouts.leaves(layout)):
                if not self._covers(x, old, new, has_blank):
                    return False
        self._check_aliases()
        self._bind(wider, ends)
        return True

    def _covers(self, x: Tensor, old: Any, new: Any, has_blank: bool) -> bool:
        before, after = layouts.type_of(old), layouts.type_of(new)
        if isinstance(old, layouts.Weak) and isinstance(new, layouts.TensorOf):
            given = self.given.numbers[id(x)]
            return after.shape == () and not given.is_used_exactly and given.casts.keys() <= {after.dtype}
        # Replaying the body tells a TensorArray its element type, and so what is read from it.
        return before == after or _is_blank(before) or (has_blank and after.shape is None)

    def _parameter(self, x: SymbolicTensor, type_: Type) -> SymbolicTensor:
        """Return a parameter. For a number that has become a tensor, its cast takes its place."""
        if x.dtype is type_.dtype:
            return x
        cast = self.given.numbers[id(x)].casts.get(type_.dtype)
        if not isinstance(cast, SymbolicTensor):
            return SymbolicTensor(type_, self.block)
        self.block.nodes[:] = [node for node in self.block.nodes if node is not cast._node]
        cast._node, cast._facts = None, {}
        return cast

    def _bind(self, wider: list[layouts.Layout], ends: list[list[Tensor | None]]) -> None:
        block, initial = self.block, list(self.start)
        parameters, results = list(self.counters), list(self.following)
        for slot, layout, end in zip(self.slots, wider, ends):
            is_replaced = not slot.is_read and self.is_entered and not layouts.is_empty(slot.end)
            initial += packing.pack_full(layout, layouts.EMPTY if is_replaced else slot.start)
            types = [layouts.type_of(leaf) for leaf in layouts.leaves(layout)]
            if slot.is_read:
                own = list(map(self._parameter, slot.parameters, types))
            else:
                own = [SymbolicTensor(type_, block) for type_ in types]
            parameters += own
            results += [x if y is None else y for x, y in zip(own, end)]
        block.parameters = parameters
        counts = any(x.is_read and not x.is_untouched and _has_small_integer(x.layout) for x in self.slots)
        is_bounded = _compares_int32(self.following[0])
        constants = {i: value for i, y in enumerate(results) if (value := _constant(y)) is not None}
        final = control_flow.bind_while(initial, block.finish(results))
        # What every iteration sets to one value needs no carry.
        for i, value in constants.items():
            last = convert(value, final[i].dtype)
            if initial[i]._type == last._type:
                final[i] = last if self.is_entered else ew.select(initial[0], last, initial[i])
        builder = packing.Builder(final[len(self.start) :])
        for slot, layout in zip(self.slots, wider):
            after = _enlarged(layout) if counts and not slot.is_untouched else layout
            value = builder.build(after, slot.start, slot.end, backing=merging.backing_of(slot.place))
            if not is_bounded and _was_narrowed(slot, layout):
                insist_on_range(value.tensor, dtypes.int32)
            if not slot.is_untouched:
                merging.store(slot.place, value, slot.is_own)


def _has_small_integer(layout: layouts.Layout) -> bool:
    return any(isinstance(x, layouts.Weak) and x.width is INT and not x.large for x in layouts.leaves(layout))


def _enlarged(layout: layouts.Layout) -> layouts.Layout:
    """Return a variable's layout after a loop, whose many steps of one may have taken it beyond int32."""
    if isinstance(layout, layouts.Weak):
        return replace(layout, large=True)
    if isinstance(layout, layouts.StructOf):
        return replace(layout, parts=list(map(_enlarged, layout.parts)))
    if isinstance(layout, layouts.Either):
        return replace(layout, options=list(map(_enlarged, layout.options)))
    return layout


def _was_narrowed(slot: _Carried, layout: layouts.Layout) -> bool:
    """Whether the body made an int32 of a counter unchecked. Its last value then tells if that was safe."""
    if not (slot.is_read and isinstance(layout, layouts.Weak) and _has_small_integer(layout)):
        return False
    numbers = [x for x in (slot.given, getattr(slot.end, "value", None)) if type(x) is Number]
    return not slot.is_untouched and any(dtypes.int32 in x.casts for x in numbers)


def _compares_int32(going: Tensor) -> bool:
    """Whether a loop goes on only while one int32 is below another, which ends it before a counter wraps."""
    node = going._node if type(going) is SymbolicTensor else None
    if node is not None and node.primitive is ew.bitwise_and:
        return any(map(_compares_int32, node.operands))
    return node is not None and node.primitive is ew.less and node.operands[0].dtype is dtypes.int32


def _constant(x: Tensor) -> Any:
    is_flag = type(x._type) is TensorType and x._type.shape == () and x.dtype.kind in "bi"
    return static_value(x) if is_flag else None


def _tensor_types(layout: layouts.Layout) -> list[TensorType]:
    found = [x.type for x in layouts.options_of(layout) if isinstance(x, layouts.TensorOf)]
    return [type_ for type_ in found if type(type_) is TensorType]


def _unranked(layout: layouts.Layout) -> layouts.Layout:
    """Return a layout in which a tensor whose rank keeps changing has an unknown one."""
    if isinstance(layout, layouts.StructOf):
        return replace(layout, parts=list(map(_unranked, layout.parts)))
    if isinstance(layout, layouts.ListOf):
        return replace(layout, element=_unranked(layout.element))
    for dtype, ranks in Counter(type_.dtype for type_ in _tensor_types(layout)).items():
        if ranks > _MOST_RANKS:
            layout = trees.join(layouts.TensorOf(TensorType(dtype, None)), layout)
    return layout


def _multiplies(old: layouts.Layout, new: layouts.Layout) -> bool:
    """Whether a variable's options grow so fast that the next traces would take for ever."""
    return len(layouts.options_of(new)) > max(_MOST_OPTIONS, 3 * len(layouts.options_of(old)))


def _settles(layout: layouts.Either) -> bool:
    """Whether the last option is where the loop is heading, as it is when broadcasting adds axes."""
    ranks = [len(type_.shape or ()) for type_ in _tensor_types(layout)]
    if any(map(trees.is_kept_apart, layout.options)):
        return False
    return len(ranks) < 3 or ranks == sorted(ranks)


def _from_loop(layout: layouts.Layout) -> layouts.Layout:
    if isinstance(layout, layouts.Either):
        last = getattr(layout.options[-1], "value", None)
        if isinstance(last, (np.ndarray, np.generic)) and last.dtype.kind in "biufc":
            # NumPy would give another array in each iteration.
            tensor = layouts.TensorOf(TensorType(as_dtype(last.dtype), last.shape))
            layout = trees.join(tensor, layout)
        if isinstance(layout, layouts.Either):
            layout.from_loop = _settles(layout)
    elif isinstance(layout, layouts.StructOf):
        layout.parts = list(map(_from_loop, layout.parts))
    return layout
