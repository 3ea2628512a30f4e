"""Lists. ONNX's sequences have no gaps and do not nest, so a list is a vector of positions in a sequence."""

from __future__ import annotations

from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.types import ListType, Type
from tailrace._src.formats.onnx.operators import RULES, Sizes, rule
from tailrace._src.formats.onnx.scope import NodeArg, Scope, element_type

_MISSING = -1


class SlotList(NamedTuple):
    """A list. In a list of lists, the first pool holds the inner lists' slots, which point into the next."""

    # For each entry, its position in the first pool.
    slots: NodeArg
    pools: tuple[NodeArg, ...]
    # That of the tensors. No sequence holds bfloat16, so the last pool's may be wider.
    dtype: DType


def _empty_pools(g: Scope, type_: Type) -> tuple[tuple[NodeArg, ...], DType]:
    assert isinstance(type_, ListType)
    if isinstance(type_.element, ListType):
        inner, dtype = _empty_pools(g, type_.element)
        held = dtypes.int64
    else:
        inner, dtype = (), type_.element.dtype.real_dtype
        held = dtypes.float32 if dtype is dtypes.bfloat16 else dtype
    return (g.node("SequenceEmpty", [], held, dtype=element_type(held)), *inner), dtype


@rule("list_new")
def new(g: Scope, length: Sizes, type_: ListType) -> SlotList:
    return SlotList(g("Expand", _MISSING, g.vector(length)), *_empty_pools(g, type_))


RULES["list_length"] = lambda g, items: g("Size", items.slots)


def _position(g: Scope, items: SlotList, index: NodeArg) -> NodeArg:
    """Return where an entry is. One that is out of range is missing."""
    fits = g("And", g("LessOrEqual", 0, index), g("Less", index, g("Size", items.slots)))
    return g("Gather", g("Concat", items.slots, [_MISSING], axis=0), g("Where", fits, index, -1))


@rule("list_has")
def _has(g: Scope, items: SlotList, index: Sizes) -> NodeArg:
    return g("LessOrEqual", 0, _position(g, items, g.size(index[0])))


def _fetch(g: Scope, items: SlotList, position: NodeArg) -> NodeArg | SlotList:
    first, *rest = items.pools
    entry = g.node("SequenceAt", [first, position], first.dtype)
    return SlotList(entry, tuple(rest), items.dtype) if rest else g.cast(entry, items.dtype)


@rule("list_get")
def _get(g: Scope, items: SlotList, index: Sizes) -> NodeArg | SlotList:
    return _fetch(g, items, g.index(g("Gather", items.slots, g.index(g.size(index[0])))))


@rule("list_get_or_zeros")
def _get_or_zeros(g: Scope, items: SlotList, index: Sizes, shape: Sizes, dtype: DType) -> Any:
    first, *rest = items.pools
    zeros = g.constant([]) if rest else g("Expand", g.constant(0, first.dtype), g.vector(shape))
    # The position of a missing entry counts from the end, where the zeros now are. An If would be far slower.
    filled = items._replace(pools=(g("SequenceInsert", first, zeros), *rest))
    entry = _fetch(g, filled, _position(g, items, g.size(index[0])))
    if isinstance(entry, NodeArg):
        same = g("Equal", g("Shape", entry), g.vector(shape))
        g.insist(g.all(same), "A list has an element of another shape")
    return entry


def _store(g: Scope, pools: tuple[NodeArg, ...], value: NodeArg | SlotList) -> tuple[NodeArg, ...]:
    """Append a value to the first pool, and a list's entries to the others. Return its position, and them."""
    first, *rest = pools
    if isinstance(value, SlotList):
        items = value

        def copy(g: Scope, i: NodeArg, go_on: NodeArg, *inner: NodeArg) -> list[NodeArg]:
            old = g("Gather", items.slots, i)
            position, *grown = g.branch(
                g("LessOrEqual", 0, old),
                lambda g: _store(g, inner, _fetch(g, items, old)),
                lambda g: [old, *inner],
            )
            return [go_on, *grown, position._replace(shape=())]

        *rest, value = g.loop(g("Size", items.slots), [g.constant(True, dtypes.bool_), *rest], copy)
    return g("SequenceLength", first), g("SequenceInsert", first, g.cast(value, first.dtype)), *rest


def _with_slot(g: Scope, slots: NodeArg, index: NodeArg, position: int | NodeArg) -> NodeArg:
    return g("ScatterElements", slots, g.vector([g.index(index)]), g.vector([position]))


@rule("list_put")
def _put(
    g: Scope, items: SlotList, value: NodeArg | SlotList, index: Sizes, grow: bool, fresh: bool
) -> SlotList:
    slots, pool = items.slots, items.pools[0]
    place = g.size(index[0])
    if fresh or place.is_counter or not g.is_in_loop or isinstance(value, SlotList):
        position, *pools = _store(g, items.pools, value)
    else:
        # Reusing the position keeps a list that is rewritten many times from growing.
        old, entry = _position(g, items, place), g.cast(value, pool.dtype)
        position, *pools = g.branch(
            g("LessOrEqual", 0, old),
            lambda g: [old, g("SequenceErase", g("SequenceInsert", pool, entry, old), g("Add", old, 1))],
            lambda g: _store(g, items.pools, entry),
        )
    if grow:
        more = g("Max", g("Sub", g("Add", place, 1), g("Size", slots)), 0)
        slots = g("Concat", slots, g("Expand", _MISSING, g.vector([more])), axis=0)
    return SlotList(_with_slot(g, slots, place, position), tuple(pools), items.dtype)


@rule("list_clear")
def _clear(g: Scope, items: SlotList, index: Sizes) -> SlotList:
    chosen = g("Equal", g("Range", 0, g("Size", items.slots), 1), g.size(index[0]))
    return items._replace(slots=g("Where", chosen, _MISSING, items.slots))
