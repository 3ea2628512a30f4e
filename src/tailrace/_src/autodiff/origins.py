"""Whole gradients for sources that came out of a branch, a loop or a compiled call.

In eager mode such a result is the very tensor that was made inside, or an operand that was passed through,
and its gradient counts the uses of that tensor under every name. A record's output is a new tensor, so its
rule is *asked* for the output's `Origin`, and the origins are followed back to where the value was made.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence

from tailrace._src.autodiff.backprop import Origin, Sums, backprop
from tailrace._src.core import types
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.graph import Graph, per_graph
from tailrace._src.core.records import Record, record_of
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control import presence
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.presence import Flag

# Among the positions of a value's aliases: it may be an item of a run-time list, whose origin is not kept.
LISTED = -1
_NONE: frozenset[int] = frozenset()


def list_refusal() -> OperatorNotAllowedInGraphError:
    """Make the error for a source that is in a run-time list."""
    message = (
        "This source is in a list whose length or index depends on a tensor, so the graph cannot tell which"
        " other tensors it is the same as, and its gradient would be incomplete. Add watched zeros to each"
        " value where it is made, as in `state += probes[i]`, and differentiate by those."
    )
    return OperatorNotAllowedInGraphError(at_user_line(message))


class Repeats:
    """The times that a compiled call's results were computed again, by its gradient, while tapes listened.

    At the next order, a result's gradient includes those of its repeats.
    """

    def __init__(self) -> None:
        # For each time, a tensor for each result.
        self.results: list[Sequence[Tensor]] = []
        # What the tapes follow that heard of a repeat only as separate operations.
        self.hidden_from: list[Container[int]] = []

    def of(self, position: int, followed: Container[int] | None) -> list[Tensor]:
        """Return the repeats of one result, for the tape that follows these tensors."""
        if any(ids is followed for ids in self.hidden_from):
            message = (
                "This source is a result of a `tf.function`, and this tape has recorded a Jacobian through"
                " that call, so the gradient would be incomplete. Open both tapes inside a `tf.function`, or"
                " give the Jacobian `experimental_use_pfor=False`."
            )
            raise OperatorNotAllowedInGraphError(at_user_line(message))
        return [results[position] for results in self.results]


@per_graph
def graph_aliases(graph: Graph) -> list[frozenset[int]]:
    """For each result, return the positions of the parameters that it may be."""
    found = {id(x): frozenset([i]) for i, x in enumerate(graph.parameters)}
    for node in graph.nodes:
        if rule := node.primitive.aliases:
            incoming = [found.get(id(x), _NONE) for x in node.operands]
            for i, y in enumerate(node.outputs):
                found[id(y)] = _through(rule(i, *node.operands, **node.attrs), incoming)
    return [found.get(id(y), _NONE) for y in graph.results]


def _through(positions: Iterable[int], aliases: Sequence[frozenset[int]]) -> frozenset[int]:
    """Replace each position that `aliases` covers by the positions there."""
    return _NONE.union(*(aliases[i] if 0 <= i < len(aliases) else [i] for i in positions))


def earlier_holders(body: Graph, position: int) -> frozenset[int]:
    """Return the carries and captures that may have held a loop's result one or more iterations before."""
    step = graph_aliases(body)
    found = step[position]
    while (wider := found | _through(found, step)) != found:
        found = wider
    return found


def _cond_aliases(position: int, *operands: Tensor, on_true: Graph, on_false: Graph) -> frozenset[int]:
    inner = graph_aliases(on_true)[position] | graph_aliases(on_false)[position]
    return frozenset(i if i == LISTED else i + 1 for i in inner)


def _while_aliases(position: int, *operands: Tensor, body: Graph) -> frozenset[int]:
    found = earlier_holders(body, position)
    return found if static_value(operands[0]) else found | {position}


COND.aliases, WHILE.aliases = _cond_aliases, _while_aliases
lists.ITEM.aliases = lambda position, x: frozenset([LISTED])


def _alias_positions(record: Record, position: int) -> frozenset[int]:
    assert record.primitive.aliases is not None
    return record.primitive.aliases(position, *record.operands, **record.attrs)


def possible_aliases(record: Record, position: int) -> list[Tensor]:
    """Return the operands that an output may be."""
    operands = [record.operands[i] for i in sorted(_alias_positions(record, position) - {LISTED})]
    return list({id(x): x for x in operands}.values())


def maker(x: Tensor) -> tuple[Record, int] | None:
    """Return the branch, loop or list that gave a tensor, even if no tape heard of it, and its position."""
    node = x._node if type(x) is SymbolicTensor and x.dtype.kind in "fc" else None
    if node is None or not node.primitive.aliases:
        return None
    return record_of(node), next(i for i, y in enumerate(node.outputs) if y is x)


def _in_order(tensors: Sequence[Tensor], earlier: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
    """Return these tensors and all that are `earlier`, each after those that it leads to."""
    seen: set[int] = set()
    done: dict[int, Tensor] = {}
    # An explicit stack, because an unrolled loop makes a chain as long as itself.
    stack = list(tensors)
    while stack:
        x = stack[-1]
        if id(x) in seen:
            done.setdefault(id(stack.pop()), x)
        else:
            seen.add(id(x))
            stack += earlier(x)
    return list(done.values())


def with_aliases(tensors: Sequence[Tensor], stops: Container[int] = ()) -> list[Tensor]:
    """Return these tensors, each after those that a branch or loop may have passed on as it.

    The search ends at the tensors whose ids are among `stops`.
    """

    def earlier(x: Tensor) -> list[Tensor]:
        made = None if id(x) in stops else maker(x)
        return [] if made is None else possible_aliases(*made)

    return _in_order(tensors, earlier)


def asked_outputs(record: Record, gs: Sequence[Tensor | None], sums: Sums) -> list[int]:
    """Return the positions of the outputs whose origins a record's rule must find.

    An output is as good as a new tensor if it is no other source, and no other output has a gradient.
    """
    given = {i for i, g in enumerate(gs) if g is not None}
    return [
        i
        for i, y in enumerate(record.outputs)
        if id(y) in sums.asked
        and (given - {i} or any(id(x) in sums.traced for x in possible_aliases(record, i)))
    ]


def _sum(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    if a is None or b is None:
        return b if a is None else a
    return presence.add(a, b)


def instead(flag: Flag, g: Tensor | None, otherwise: Tensor | None, like: Tensor) -> Tensor | None:
    """Return `g` if a flag holds. `otherwise` is absent then, and both are gradients for `like`."""
    if g is None or flag is False:
        return otherwise
    if types.is_static(g._type.shape) and g._type == like._type:
        return _sum(otherwise, presence.gate(g, flag))
    return presence.choose(flag, lambda: [g], lambda: [otherwise], lambda _: lists.zeros_like(like))[0]


class _Trail:
    """Some tensors, and all that they may be the same as. Only the aliases in `followed` count, if given."""

    def __init__(
        self, records: Sequence[Record], tensors: Sequence[Tensor], followed: Container[int] | None = None
    ) -> None:
        holders = [record for record in records if record.primitive.aliases]
        self.recorded = {id(y): (record, i) for record in holders for i, y in enumerate(record.outputs)}
        self.repeats: dict[int, list[Tensor]] = {}

        def earlier(x: Tensor) -> list[Tensor]:
            self.repeats[id(x)] = self._repeats(x, followed)
            return self._aliases(x, followed) + self.repeats[id(x)]

        self.tensors = {id(x): x for x in _in_order(tensors, earlier)}

    def _repeats(self, x: Tensor, followed: Container[int] | None) -> list[Tensor]:
        record, position = self.recorded.get(id(x), (None, 0))
        if record is None or "repeats" not in record.attrs or x.dtype.kind not in "fc":
            return []
        return [y for y in record.attrs["repeats"].of(position, followed) if id(y) in self.recorded]

    def _aliases(self, x: Tensor, followed: Container[int] | None) -> list[Tensor]:
        made = self.recorded.get(id(x)) if x.dtype.kind in "fc" else None
        # What the tape never heard of would otherwise get None.
        unheard = None if made or followed is None or id(x) in followed else maker(x)
        if (known := made or unheard) and LISTED in _alias_positions(*known):
            raise list_refusal()
        if made is None:
            return []
        # In a graph, watching a tensor follows its aliases too. Nothing does that for a call's arguments.
        if followed is None or type(x) is not SymbolicTensor:
            return possible_aliases(*made)
        return [y for y in possible_aliases(*made) if id(y) in followed]

    def backprop(
        self, records: Sequence[Record], sums: Sums, sources: Sequence[Tensor], inputs: Sequence[Tensor] = ()
    ) -> dict[int, Origin]:
        """Do `backprop`, and return each tensor's origin, in which the only aliases are among `inputs`."""
        outer = set(map(id, inputs))
        inner = [x for key, x in self.tensors.items() if key not in outer]
        sums.traced = set(self.tensors)
        sums.asked = {id(x) for x in inner if id(x) in self.recorded and x.dtype.kind in "fc"}
        backprop(records, sums, [*sources, *inner])
        found: dict[int, Origin] = {}
        for key, x in self.tensors.items():
            found[key] = Origin(None, [(x, True)]) if key in outer else self._resolved(x, sums, found)
        return found

    def _resolved(self, x: Tensor, sums: Sums, earlier: dict[int, Origin]) -> Origin:
        origin = sums.origins.get(id(x)) or Origin(sums.get(x), [])
        own = self._with_repeats(origin.own, x, sums)
        flags: dict[int, Flag] = {}
        inputs = {}
        for operand, flag in origin.aliases:
            if before := earlier.get(id(operand)):
                own = instead(flag, before.own, own, x)
                for y, inner in before.aliases:
                    inputs[id(y)] = y
                    flags[id(y)] = presence.either(flags.get(id(y), False), presence.both(flag, inner))
        return Origin(own, [(y, flags[key]) for key, y in inputs.items()])

    def _with_repeats(self, g: Tensor | None, x: Tensor, sums: Sums) -> Tensor | None:
        for y in self.repeats[id(x)]:
            origin = sums.origins.get(id(y))
            g = self._with_repeats(g if origin is None else _sum(g, origin.own), y, sums)
        return g


def origin_alone(record: Record, position: int) -> Origin:
    """Find which operand an output is, without differentiating."""
    sums, y = Sums(), record.outputs[position]
    sums.asked, sums.traced = {id(y)}, set(map(id, record.operands))
    assert record.primitive.backward is not None
    record.primitive.backward(record, [None] * len(record.outputs), [False] * len(record.operands), sums)
    return sums.origins[id(y)]


def backprop_inside(
    records: Sequence[Record],
    sums: Sums,
    sources: Sequence[Tensor],
    results: Sequence[Tensor],
    inputs: Sequence[Tensor],
) -> list[Origin]:
    """Do `backprop` through a graph with these inputs, and return the origins of some of its results."""
    if not results:
        backprop(records, sums, sources)
        return []
    found = _Trail(records, results).backprop(records, sums, sources, inputs)
    return [found[id(y)] for y in results]


def whole_gradients(
    records: Sequence[Record],
    targets: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    sources: Sequence[Tensor],
    followed: Container[int] | None = None,
) -> Sums:
    """Like `pull_back`, for sources that the user chose. `followed` has the ids that their tape follows."""
    sums = Sums(zip(targets, seeds))
    watched = [x for x in sources if followed is None or id(x) in followed]
    merged: dict[int, Tensor] = {}
    if context.builder is not None or any(record.primitive.aliases for record in records):
        trail = _Trail(records, sources, followed)
        merged = {id(x): x for x in sources if id(x) in trail.recorded}
    if not merged:
        backprop(records, sums, watched)
        return sums
    trail = _Trail(records, list(merged.values()), followed)
    found = trail.backprop(records, sums, watched)
    for key, x in merged.items():
        sums.pop(x)
        sums.add(x, found[key].own)
    return sums
