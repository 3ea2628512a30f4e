"""The gradient of a loop: another loop, which takes the iterations from the last to the first."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from tailrace._src.autodiff.backprop import Origin, Sums, or_zeros
from tailrace._src.autodiff.dependence import dependence, loop_dependence, reached_from
from tailrace._src.autodiff.origins import asked_outputs, earlier_holders, graph_aliases, instead
from tailrace._src.autodiff.residuals import Backward, Forward, distinct, owner_of, replace_node
from tailrace._src.core import dtypes
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.graph import Closure
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import CellType, ListType, TensorType, Type
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.indexing import refine
from tailrace._src.primitives.control.control_flow import bind_while
from tailrace._src.primitives.control.presence import Flag, both, either, gate, negation, presence
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import SIZE

_BOOL = TensorType(dtypes.bool_, ())
# After this many traces with wrong guesses, every flag is carried.
_MOST_GUESSES = 2


def _gradient_type(type_: Type) -> Type:
    if isinstance(type_, ListType):
        return ListType(_gradient_type(type_.element), type_.blank)
    return TensorType(type_.dtype, type_.shape) if isinstance(type_, CellType) else type_


@dataclasses.dataclass
class _Flag:
    """A flag that goes from each iteration of the backward loop to the next.

    In most loops every iteration gives it the same value. The body is traced with a `guess` at that value,
    and if the trace bears it out, nothing is carried and no gradient is gated.
    """

    start: Flag
    guess: bool | None
    # What the last trace of the body gave.
    end: Flag = False

    @property
    def is_carried(self) -> bool:
        return self.guess is None or not isinstance(self.start, bool)

    @property
    def is_misjudged(self) -> bool:
        return not self.is_carried and self.end is not self.guess

    def enter(self, builder: GraphBuilder, is_first: Flag, is_later: Flag) -> Flag:
        """Return the value that an iteration begins with."""
        if self.is_carried:
            return builder.parameter(_BOOL)
        if self.start is self.guess:
            return self.start
        return is_first if self.start else is_later

    def leave(self, outputs: Iterator[Tensor], is_entered: Flag) -> Flag:
        """Return the value after the loop."""
        last = next(outputs) if self.is_carried else None
        if not isinstance(self.end, bool):
            assert last is not None
            return last
        return either(self.start, is_entered) if self.end else both(self.start, negation(is_entered))


class _Carry:
    """A gradient for a tensor such as `like`, which the backward loop carries."""

    def __init__(self, start: Tensor | None, like: Tensor, guess: bool) -> None:
        self.start, self.like, self.is_list = start, like, like.dtype is dtypes.variant
        # A list's entries are missing instead.
        self.flag = _Flag(True, True) if self.is_list else _Flag(presence(start), guess)

    def finish(self, g: Tensor | None, like: Tensor) -> Tensor:
        """Note the gradient that an iteration ends with, and return the tensor to carry."""
        self.flag.end = self.is_list or presence(g)
        return or_zeros(g, like)


class _Search:
    """Looks for the iteration that made one of the loop's results, and takes its gradient from there."""

    def __init__(self, record: Record, position: int) -> None:
        body = record.attrs["body"]
        earlier = earlier_holders(body, position)
        # For each carry or capture, whether it holds the result at the point that the loop has reached.
        self.holds = {i: _Flag(i == position, None if i in earlier else False) for i in earlier | {position}}
        self.carries = sorted(i for i in self.holds if i < len(body.results))
        self.own = _Carry(None, record.outputs[position], not graph_aliases(body)[position])

    def step(
        self, forward: Forward, origins: dict[int, Origin], holds: dict[int, Flag], own: Tensor | None
    ) -> Tensor:
        """Go back over one iteration, and return the gradient so far."""
        for i, flag in self.holds.items():
            flag.end = False if i in self.carries else holds[i]
        for i in self.carries:
            own = instead(holds[i], origins[i].own, own, self.own.like)
            for k in distinct(forward.inputs, list(self.holds)):
                passed = both(holds[i], origins[i].is_alias_of(forward.inputs[k]))
                self.holds[k].end = either(self.holds[k].end, passed)
        return refine(self.own.finish(own, self.own.like), self.own.like._type.shape)


class _Reversal:
    """The backward loop for one record. `carries` and `captures` are positions of its operands."""

    def __init__(
        self,
        record: Record,
        gs: Sequence[Tensor | None],
        sums: Sums,
        carries: list[int],
        captures: list[int],
        asked: list[int],
    ) -> None:
        self.record, self.carries, self.captures = record, carries, captures
        self.operands, self.outputs = operands, outputs = record.operands, record.outputs
        step = dependence(record.attrs["body"])
        is_used = [any(step[k] >> i & 1 for k in carries) for i in carries]
        self.searches = {i: _Search(record, i) for i in asked}
        # A capture's running total is carried, so that a gather adds into it in place.
        self.gradients = [_Carry(sums.pop(operands[i]), operands[i], True) for i in captures]
        self.gradients += [_Carry(gs[i], outputs[i], used) for i, used in zip(carries, is_used)]
        self.gradients += [search.own for search in self.searches.values()]
        self.flags = [carry.flag for carry in self.gradients]
        self.flags += [flag for search in self.searches.values() for flag in search.holds.values()]
        self.trip_count = SymbolicTensor(SIZE, owner_of(record))

    def settle(self) -> Closure:
        """Trace the body until no flag is misjudged."""
        traces = 0
        while True:
            body = self._trace()
            traces += 1
            if not any(flag.is_misjudged for flag in self.flags):
                return body
            for flag in self.flags:
                if flag.is_misjudged or traces >= _MOST_GUESSES:
                    flag.guess = None

    def _trace(self) -> Closure:
        count, active = len(self.outputs), self.captures + self.carries
        asked = sorted({i for search in self.searches.values() for i in search.carries})
        owner, graph = owner_of(self.record), self.record.attrs["body"]
        self.forward = forward = Forward(owner, graph, count, self.operands[count:], active, asked)
        self.kept: list[tuple[SymbolicTensor, SymbolicTensor]] = []

        def keep(x: SymbolicTensor) -> Tensor:
            self.kept.append((x, SymbolicTensor(ListType(x._type), owner)))
            # Index instead of popping: a persistent tape may run this loop twice.
            return lists.get(self.kept[-1][1], iteration)

        with Backward(forward, keep) as builder:
            builder.parameter(_BOOL)
            remaining = builder.parameter(SIZE)
            iteration, is_first = remaining - 1, remaining == self.trip_count
            is_later = negation(is_first)
            values = [builder.parameter(_gradient_type(carry.like._type)) for carry in self.gradients]
            flags = {id(flag): flag.enter(builder, is_first, is_later) for flag in self.flags}
            given = [gate(x, flags[id(carry.flag)], zeroed=True) for x, carry in zip(values, self.gradients)]
            inner = Sums(zip([forward.results[i] if i < count else forward.inputs[i] for i in active], given))
            origins = forward.backprop(inner)
            sources = [forward.inputs[i] for i in active]
            found = [carry.finish(inner.get(x), x) for carry, x in zip(self.gradients, sources)]
            for search, own in zip(self.searches.values(), given[len(active) :]):
                holds = {i: flags[id(flag)] for i, flag in search.holds.items()}
                found.append(search.step(forward, origins, holds, own))
            ends = [convert(flag.end) for flag in self.flags if flag.is_carried]
            return builder.finish([iteration > 0, iteration, *found, *ends])

    def extend_forward(self) -> None:
        """Have the forward loop count its iterations, and keep what the last trace uses."""
        with self.forward.builder as extended:
            index = extended.parameter(SIZE)
            stacks = [lists.put(extended.parameter(y._type), index, x, fresh=True) for x, y in self.kept]
            graph, captured = extended.finish([*self.forward.results, index + 1, *stacks])

        def operands() -> list[Tensor]:
            empty = [lists.new(x._type) for x, _ in self.kept]
            return [*self.operands[: len(self.outputs)], convert(0, dtypes.int64), *empty, *captured]

        replace_node(self.record, operands, {"body": graph}, [self.trip_count, *(y for _, y in self.kept)])

    def bind(self, body: Closure) -> tuple[list[Tensor | None], list[Origin]]:
        """Add the loop. Return the gradients for the captures and the carries, and the origins."""
        goes_on = self.trip_count > 0
        is_entered: Flag = True if static_value(self.operands[0]) else goes_on
        initial = [or_zeros(carry.start, carry.like) for carry in self.gradients]
        initial += [convert(flag.start) for flag in self.flags if flag.is_carried]
        outputs = iter(bind_while([goes_on, self.trip_count, *initial], body)[2:])
        values = [next(outputs) for _ in self.gradients]
        flags = {id(flag): flag.leave(outputs, is_entered) for flag in self.flags}
        found = [gate(x, flags[id(carry.flag)], zeroed=True) for x, carry in zip(values, self.gradients)]
        count = len(self.captures) + len(self.carries)
        origins = [
            Origin(own, [(self.operands[i], flags[id(flag)]) for i, flag in search.holds.items()])
            for search, own in zip(self.searches.values(), found[count:])
        ]
        return found[:count], origins


def while_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> tuple[()]:
    """Add the gradients for a loop's operands to `sums`."""
    operands, outputs, reach = record.operands, record.outputs, loop_dependence(record.attrs["body"])
    count, asked = len(outputs), asked_outputs(record, gs, sums)
    useful, varied = reached_from(reach, gs), sum(1 << i for i, want in enumerate(wanted) if want)
    # Any carry may depend on a source that the loop made.
    carries = [i for i in range(count) if useful >> i & 1 and (asked or reach[i] & varied)]
    captures = distinct(operands, [i for i in range(count, len(operands)) if (useful & varied) >> i & 1])
    if not carries and not asked:
        return ()
    reversal = _Reversal(record, gs, sums, carries, captures, asked)
    body = reversal.settle()
    reversal.extend_forward()
    gradients, origins = reversal.bind(body)
    sums.add_all((operands[i], g) for i, g in zip(captures + carries, gradients) if wanted[i])
    sums.origins.update({id(outputs[i]): origin for i, origin in zip(asked, origins)})
    return ()
