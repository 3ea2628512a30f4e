"""How each primitive takes a batch. A rule gets the operands, which of them are batched, and the size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff.custom import PASS_THROUGH, pass_through
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, apply_all, static_size
from tailrace._src.core.primitive import Kind, Primitive, Rule
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Dims, ListType, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import ARGSORT, GATHER, SCATTER, gather, scatter
from tailrace._src.primitives.control import effects, presence
from tailrace._src.primitives.control.control_flow import cond, repeat
from tailrace._src.primitives.linalg.matmul import MATMUL, contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import reductions
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn import softmax, windows
from tailrace._src.primitives.sizes import DIM, Size, dim, dims

Tensors = Sequence[Tensor]
Flags = Sequence[bool]
Sizes = Sequence[Size]

_RULES: dict[Primitive, Rule] = {}


class Unbatchable(Exception):
    """This operation cannot be done for the whole batch at once."""


def rule_for(primitive: Primitive) -> Rule | None:
    """Return a primitive's batching rule: its own, the one here, or the one for its kind."""
    if rule := primitive.batch or _RULES.get(primitive):
        return rule
    return functools.partial(_broadcasting, primitive) if primitive.kind is Kind.ELEMENTWISE else None


def _rule(primitive: Primitive) -> Callable[[Rule], Rule]:
    return lambda rule: _RULES.setdefault(primitive, rule)


def _shared_rule(*primitives: Primitive) -> Callable[[Rule], Rule]:
    """Register a rule that takes the primitive as its first argument."""

    def register(rule: Rule) -> Rule:
        _RULES.update({primitive: functools.partial(rule, primitive) for primitive in primitives})
        return rule

    return register


def _batched_type(type_: Type, size: Size) -> Type:
    if isinstance(type_, ListType):
        return ListType(_batched_type(type_.element, size), type_.blank)
    return TensorType(type_.dtype, None if type_.shape is None else (static_size(size), *type_.shape))


def lift(x: Tensor, size: Size) -> Tensor:
    """Repeat a tensor or list for every example."""
    if x._type.shape is None:
        raise Unbatchable
    if not isinstance(x._type, ListType):
        return ix.broadcast(x, [size, *dims(x)])

    def copy(i: Size, items: Tensor) -> list[Tensor]:
        def present() -> list[Tensor]:
            return [lists.put(items, i, lift(lists.get(x, i), size), fresh=True)]

        return cond(lists.has(x, i), present, lambda: [items])

    empty = lists.new(_batched_type(x._type.element, size), lists.length(x), x._type.blank)
    return empty if x._type.blank else repeat(lists.length(x), copy, [empty])[0]


def _lift_all(operands: Tensors, flags: Flags, size: Size) -> list[Tensor]:
    return [x if flag else lift(x, size) for x, flag in zip(operands, flags)]


def _widen(x: Tensor, rank: int) -> Tensor:
    """Give each example of a batched tensor this rank, by adding leading dimensions of size 1."""
    return ix.insert_axes(x, range(1, rank + 2 - rank_of(x)))


def _align(operands: Tensors, flags: Flags) -> list[Tensor]:
    """Make operands that broadcast against each other in one example do so in the batch."""
    rank = max(rank_of(x) - flag for x, flag in zip(operands, flags))
    return [_widen(x, rank) if flag else x for x, flag in zip(operands, flags)]


@_shared_rule(softmax.CROSS_ENTROPY)
def _broadcasting(primitive: Primitive, operands: Tensors, flags: Flags, size: Size, **attrs: Any) -> Any:
    return apply(primitive, *_align(operands, flags), **attrs)


@_shared_rule(softmax.SOFTMAX, softmax.LOG_SOFTMAX, ARGSORT, lists.PUT, lists.GET, lists.CLEAR)
@_shared_rule(lists.LENGTH, lists.HAS)
def _leading_axes(primitive: Primitive, operands: Tensors, flags: Flags, size: Size, **attrs: Any) -> Any:
    """The rule for a primitive that takes any number of leading axes, the same for all its operands."""
    results = apply_all(primitive, *_lift_all(operands, flags, size), **attrs)
    return results if primitive.multiple else results[0]


@_shared_rule(ix.CONCAT, ix.SPLIT, reductions.ARGREDUCE, reductions.CUMULATIVE)
@_shared_rule(windows.WINDOWS, windows.OVERLAP_ADD)
def _along_axis(
    primitive: Primitive, operands: Tensors, flags: Flags, size: Size, axis: int, **attrs: Any
) -> Any:
    return _leading_axes(primitive, operands, flags, size, axis=axis + 1, **attrs)


@_shared_rule(windows.CONV, windows.CONV_INPUT, windows.MAX_POOL)
def _more_images(primitive: Primitive, operands: Tensors, flags: Flags, size: Size, **attrs: Any) -> Any:
    if any(flags[1:]):
        return _batched_filters(primitive, operands, flags, size, **attrs)
    _, count, *rest = dims(operands[0])
    y = apply(primitive, ix.reshape(operands[0], [size * count, *rest]), *operands[1:], **attrs)
    return ix.reshape(y, [size, count, *dims(y)[1:]])


def _batched_filters(
    primitive: Primitive, operands: Tensors, flags: Flags, size: Size, space: Sizes = (), **how: Any
) -> Tensor:
    x, w = operands
    if primitive is windows.CONV:
        seen = windows.windows(x, dims(w)[1:-2], 1 + flags[0], **how)
        return _matmul([seen, w], flags, size, 0, rank_of(w) - 2)  # type: ignore[no-any-return]
    return windows.overlap_add(_matmul([x, ix.move_axis(w, -1, 1)], flags, size, 0, 1), space, 2, **how)


@_rule(DIM)
def _dim(operands: Tensors, flags: Flags, size: Size, axis: int) -> Any:
    return apply(DIM, operands[0], axis=axis + 1)


@_rule(ix.RESHAPE)
def _reshape(operands: Tensors, flags: Flags, size: Size, shape: Sizes) -> Tensor:
    return ix.reshape(operands[0], [size, *shape])


@_rule(ix.BROADCAST)
def _broadcast(operands: Tensors, flags: Flags, size: Size, shape: Sizes) -> Tensor:
    return ix.broadcast(_widen(operands[0], len(shape)), [size, *shape])


@_rule(ix.SUM_TO)
def _sum_to(operands: Tensors, flags: Flags, size: Size, shape: Sizes) -> Tensor:
    ones = [1] * (rank_of(operands[0]) - 1 - len(shape))
    return ix.reshape(apply(ix.SUM_TO, operands[0], shape=(size, *ones, *shape)), [size, *shape])


@_rule(ix.TRANSPOSE)
def _transpose(operands: Tensors, flags: Flags, size: Size, perm: Sequence[int]) -> Tensor:
    return ix.transpose(operands[0], [0, *(axis + 1 for axis in perm)])


@_rule(ix.REFINE)
def _refine(operands: Tensors, flags: Flags, size: Size, shape: Dims) -> Tensor:
    return ix.refine(operands[0], (None, *shape))


@_rule(ix.PAD)
def _pad(operands: Tensors, flags: Flags, size: Size, low: Sizes, high: Sizes) -> Tensor:
    if not flags[1]:
        return ix.pad(operands[0], [0, *low], [0, *high], operands[1])
    x, value = _lift_all(operands, flags, size)
    shape = [size, *(a + n + b for a, n, b in zip(low, dims(x)[1:], high))]
    return ix.update_slice(ix.broadcast(_widen(value, len(low)), shape), x, [0, *low])


@_rule(reductions.REDUCE)
def _reduce(operands: Tensors, flags: Flags, size: Size, axes: Sequence[int], combine: str) -> Tensor:
    return reduce(operands[0], [axis + 1 for axis in axes], combine)


@_rule(MATMUL)
def _matmul(operands: Tensors, flags: Flags, size: Size, batch: int, inner: int) -> Tensor:
    a, b = operands
    if all(flags):
        return contract(a, b, batch + 1, inner)
    # The batch becomes more rows or more columns of one product.
    if flags[0]:
        return ix.move_axis(contract(ix.move_axis(a, 0, batch), b, batch, inner), batch, 0)
    return ix.move_axis(contract(a, ix.move_axis(b, 0, -1), batch, inner), -1, 0)


def _indices_with_example(indices: Tensors, flags: Flags, size: Size) -> list[Tensor]:
    """Put the example's own number before aligned indices."""
    aligned = _align(indices, flags)
    return [_widen(ix.iota(size), max(map(rank_of, aligned)) - 1), *aligned]


@_rule(GATHER)
def _gather(operands: Tensors, flags: Flags, size: Size, axis: int) -> Tensor:
    x, *indices = operands
    if not any(flags[1:]):
        return gather(x, indices, axis + 1)
    if flags[0]:
        x, indices = ix.move_axis(x, 0, axis), _indices_with_example(indices, flags[1:], size)
    else:
        indices = _align(indices, flags[1:])
    return ix.move_axis(gather(x, indices, axis), axis, 0)


@_rule(SCATTER)
def _scatter(operands: Tensors, flags: Flags, size: Size, axis: int, combine: str) -> Tensor:
    (x, updates), indices = _lift_all(operands[:2], flags, size), operands[2:]
    if not any(flags[2:]):
        return scatter(x, updates, indices, axis + 1, combine)
    x, updates = ix.move_axis(x, 0, axis), ix.move_axis(updates, 0, axis)
    indices = _indices_with_example(indices, flags[2:], size)
    return ix.move_axis(scatter(x, updates, indices, axis, combine), axis, 0)


def _varies(start: Size) -> bool:
    return isinstance(start, Tensor) and rank_of(start) == 1


def _region_indices(start: Sizes, shape: Sizes, step: Sizes) -> tuple[list[Tensor], list[bool]]:
    """Turn a region whose start differs between examples into one index for each axis."""
    indices = []
    for axis, (first, count, stride) in enumerate(zip(start, shape, step)):
        offsets = ix.insert_axes(ix.iota(count) * stride, [i for i in range(len(shape)) if i != axis])
        indices.append(offsets + (_widen(first, len(shape)) if _varies(first) else first))
    return indices, [_varies(first) for first in start]


@_rule(ix.SLICE)
def _slice(operands: Tensors, flags: Flags, size: Size, start: Sizes, shape: Sizes, step: Sizes) -> Tensor:
    (x,) = operands
    if not any(map(_varies, start)):
        return ix.slice_(x, [0, *start], [size, *shape], [1, *step])
    # Only the axes up to the last start that varies need indices.
    cut = 1 + max(axis for axis, first in enumerate(start) if _varies(first))
    whole = cut + flags[0]
    x = ix.slice_(
        x, [*[0] * whole, *start[cut:]], [*dims(x)[:whole], *shape[cut:]], [*[1] * whole, *step[cut:]]
    )
    indices, varying = _region_indices(start[:cut], shape[:cut], step[:cut])
    return _gather([x, *indices], [*flags, *varying], size, 0)  # type: ignore[no-any-return]


@_rule(ix.UPDATE_SLICE)
def _update_slice(operands: Tensors, flags: Flags, size: Size, start: Sizes, step: Sizes, add: bool) -> Any:
    x, update = _lift_all(operands, flags, size)
    if not any(map(_varies, start)):
        return ix.update_slice(x, update, [0, *start], [1, *step], add)
    indices, varying = _region_indices(start, dims(update)[1:], step)
    return _scatter([x, update, *indices], [True, True, *varying], size, 0, "add" if add else "set")


@_rule(lists.GET_OR_ZEROS)
def _get_or_zeros(operands: Tensors, flags: Flags, size: Size, index: Sizes, shape: Sizes, dtype: Any) -> Any:
    return lists.get_or_zeros(operands[0], index[0], shape if dtype is dtypes.variant else [size, *shape])


@_rule(effects.REQUIRE)
def _require(operands: Tensors, flags: Flags, size: Size, message: str) -> Tensor:
    x, ok, *facts = operands
    if flags[1]:
        # The message is that of the first example that fails.
        examples = ix.iota(dim(ok, 0))
        first = examples == reduce(ew.select(ok, size, examples), [0], "minimum")
        facts = [reduce(ew.select(first, n, 0), [0]) if flag else n for n, flag in zip(facts, flags[2:])]
        ok = reduce(ok, [0], "minimum")
    elif any(flags[2:]):
        raise Unbatchable
    return effects.require(x if flags[0] else lift(x, size), ok, message, *facts)


@_shared_rule(presence.GATE, presence.FLAGGED)
def _gate(primitive: Primitive, operands: Tensors, flags: Flags, size: Size) -> Any:
    if not flags[1]:
        return apply(primitive, *operands)
    x, flag = _align(operands, flags)
    return ew.select(flag, x, 0)


@_rule(PASS_THROUGH)
def _pass_through(operands: Tensors, flags: Flags, size: Size) -> Tensor:
    return pass_through(*_lift_all(operands, flags, size))
