"""Branches and loops that a tape did not hear of, because they ran before or after its block.

In eager mode `y = a if c else b` is no operation: `y` is one of the two, wherever the tape is. In a graph it
is a node. So a record is made for it that passes a gradient on to the operand that `y` is, and to no other.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence

from tailrace._src.autodiff import origins
from tailrace._src.autodiff.backprop import Origin, Sums
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.match import made_by
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.records import Record, record_of
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import COND, WHILE
from tailrace._src.primitives.control.presence import either, gate, negation


def _backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> list[Tensor | None]:
    (y,), (g,) = record.outputs, gs
    if not any(wanted):
        return []
    origin = origins.origin_alone(*record.attrs["made"])
    flags = [origin.is_alias_of(x) for x in record.operands]
    if id(y) in sums.asked:
        own = gate(g, negation(functools.reduce(either, flags)))
        sums.origins[id(y)] = Origin(own, list(zip(record.operands, flags)))
    return [origins.instead(flag, g, None, x) for x, flag in zip(record.operands, flags)]


# Never applied. Its output is one of its operands, or else a tensor that the tape knows nothing of.
_SAME = Primitive(
    "same", lambda *_, made: (), backward=_backward, takes_absent=True, multiple=True, is_private=True
)
_SAME.aliases = lambda position, *operands, made: frozenset(range(len(operands)))


def other_names(tensors: Sequence[Tensor], builders: Sequence[GraphBuilder]) -> list[Tensor]:
    """Return these tensors, and all others of these open graphs that may be the same in eager mode."""
    found = {id(x): x for x in origins.with_aliases(tensors)}
    for node in [node for builder in builders for node in builder.nodes if node.primitive in (COND, WHILE)]:
        if any(id(x._outer) in found for x in node.operands):
            for y in node.outputs:
                made = origins.maker(y)
                if made and any(id(x) in found for x in origins.possible_aliases(*made)):
                    found[id(y)] = y
    return list(found.values())


def _item_records(y: Tensor, followed: Container[int]) -> list[Record]:
    """Return the records that take an item from a run-time list, if the tape follows the list."""
    assert isinstance(y, SymbolicTensor) and y._node is not None
    item = record_of(y._node)
    if (node := made_by(item.operands[0], lists.GET)) is None:
        return []
    get = record_of(node)
    return [get, item] if id(get.operands[0]) in followed else []


def completed(
    records: list[Record], tensors: Sequence[Tensor], followed: Container[int]
) -> tuple[list[Record], list[Tensor]]:
    """Add records for what gave these tensors. Returns all the records, and the outputs of the new ones."""
    if not any(map(origins.maker, tensors)):
        return records, []
    # For each tensor, the position of the record that gives it. A new record goes right after its operands.
    places = {id(y): i for i, record in enumerate(records) for y in record.outputs}
    ordered, outputs = list(enumerate(records)), list[Tensor]()
    for y in origins.with_aliases(tensors, stops=places):
        if id(y) in places or (made := origins.maker(y)) is None:
            continue
        if made[0].primitive is lists.ITEM:
            added = _item_records(y, followed)
        else:
            aliases = [x for x in origins.possible_aliases(*made) if id(x) in followed or id(x) in places]
            added = [Record(_SAME, aliases, {"made": made}, [y], is_shared=False)] if aliases else []
        if added:
            places[id(y)] = max(places.get(id(x), -1) for x in added[0].operands)
            ordered += [(places[id(y)], record) for record in added]
            outputs.append(y)
    return [record for _, record in sorted(ordered, key=lambda pair: pair[0])], outputs
