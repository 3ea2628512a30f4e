"""Calls, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tailrace._src.autodiff.backprop import or_zeros
from tailrace._src.autodiff.custom import with_gradient
from tailrace._src.core import dtypes, types
from tailrace._src.core.builder import inner_builder
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Shape, TensorType, Type
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.formats.graphdef.read.handles import (
    ListKind,
    Mixed,
    Prefix,
    TensorRows,
    Untyped,
    Value,
    as_prefix,
    is_array,
    is_cell,
    kind_of,
    part_of,
    parts_of,
    settled,
)
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims, product
from tailrace._src.values.streams import Repeated

if TYPE_CHECKING:
    from tailrace._src.formats.graphdef.read.library import CustomGradient, FunctionBody

Arm = Callable[[], Sequence[Value]]
# A position among the values that flow through a branch or loop, and which part of the value there.
Slot = tuple[int, ListKind | None]


@op(result=())
def _truth(x: Tensor) -> Tensor:
    """A scalar is true unless it is zero or the empty string, and any other tensor unless it is empty."""
    if sizes := dims(x):
        return convert(product(sizes) > 0)
    return x if x.dtype is dtypes.bool_ else x != ix.zero(x.dtype)


def _condition(value: Value) -> Tensor:
    if not is_array(value):
        raise TypeError("the condition is not a tensor")
    return _truth(value)


def _type_of(value: Value) -> Type | None:
    value = value.items if isinstance(value, Prefix) else value
    return value._type if isinstance(value, Tensor) else None


def _taken(values: Sequence[Value], slots: Sequence[Slot]) -> list[Value]:
    return [part_of(values[i], kind) for i, kind in slots]


def _replaced(values: Sequence[Value], slots: Sequence[Slot], parts: Sequence[Value]) -> list[Value]:
    found, mixed = list(values), {i: Mixed({}) for i, kind in slots if kind is not None}
    for (i, kind), part in zip(slots, parts, strict=True):
        found[i] = mixed.get(i, part)
        if kind is not None:
            mixed[i].parts[kind] = part
    return found


def _branch(condition: Tensor, on_true: Arm, on_false: Arm) -> Sequence[Value]:
    if (known := static_value(condition)) is not None:
        return on_true() if known else on_false()
    builders, results = [inner_builder("branch"), inner_builder("branch")], []
    for builder, arm in zip(builders, (on_true, on_false)):
        with builder:
            results.append([settled(y) if isinstance(y, (TensorRows, Prefix)) else y for y in arm()])
    slots: list[Slot] = []
    for i, (a, b) in enumerate(zip(*results, strict=True)):
        if a is not b and (is_cell(a) or is_cell(b)):
            raise NotImplementedError("a branch chooses between variables")
        if isinstance(a, Mixed) or isinstance(b, Mixed):
            slots += [(i, kind) for kind in parts_of(a) | parts_of(b)]
        # A variable is known while tracing, and so is a list that neither branch has filled.
        elif not is_cell(a) and not (isinstance(a, Untyped) and isinstance(b, Untyped)):
            slots.append((i, None))
    closures = []
    for builder, own, other in zip(builders, results, results[::-1]):
        with builder:
            pairs = zip(_taken(own, slots), _taken(other, slots))
            closures.append(builder.finish([settled(x, _type_of(y)) for x, y in pairs]))
    return _replaced(results[0], slots, control_flow.bind_cond(condition, *closures))


def _if(
    condition: Value,
    *inputs: Value,
    then_branch: FunctionBody,
    else_branch: FunctionBody,
    output_shapes: Any = (),
) -> Sequence[Value]:
    return _branch(_condition(condition), lambda: then_branch(*inputs), lambda: else_branch(*inputs))


def _case(
    index: Tensor, *inputs: Value, branches: Sequence[FunctionBody], output_shapes: Any = ()
) -> Sequence[Value]:
    index = ix.refine(index, ())
    # An index out of range takes the last branch.
    index = ew.select(index < 0, len(branches), index)

    def among(low: int, high: int) -> Sequence[Value]:
        if high - low <= 1:
            return branches[low](*inputs)
        middle = (low + high) // 2
        return _branch(index < middle, lambda: among(low, middle), lambda: among(middle, high))

    return among(0, len(branches))


def _carried_type(x: Tensor, invariant: Shape) -> Type:
    """The body was written for the shape invariant, and may not fit the narrower first value."""
    if type(x._type) is not TensorType or invariant is None or not types.compatible(x._type.shape, invariant):
        return x._type
    return TensorType(x.dtype, types.join_shapes(x._type.shape, invariant))


def _while(
    *inputs: Value, cond: FunctionBody, body: FunctionBody, output_shapes: Sequence[Shape] = ()
) -> Sequence[Value]:
    if len(body.results) != len(inputs):
        raise ValueError(f"the body has {len(body.results)} results for {len(inputs)} inputs")
    # What does not change stays as it is, so that constants, sizes and variables are known in the body.
    same = body.passes_through("Identity")
    moving = [i for i, x in enumerate(inputs) if not same[i] and not is_cell(x)]
    state = list(inputs)
    if any(isinstance(state[i], (Untyped, Mixed)) for i in moving):
        _learn_types(body, state, moving)
    slots = _slots(state, moving)
    loose = [i for i in moving if isinstance(state[i], (Untyped, Mixed))]
    # Of a list that is only popped, only the length changes.
    popped = body.passes_through("Identity", "TensorListPopBack")
    starts: list[Prefix | Tensor] = [
        as_prefix(x) if popped[i] else settled(x) for (i, _), x in zip(slots, _taken(state, slots))
    ]

    def to_carries(parts: Sequence[Value]) -> list[Tensor]:
        return [
            convert(as_prefix(new).length, dtypes.int64)
            if isinstance(old, Prefix)
            else settled(new, old._type)
            for old, new in zip(starts, parts)
        ]

    def from_carries(carries: Sequence[Tensor]) -> list[Value]:
        parts: list[Value] = [
            Prefix(old.items, new) if isinstance(old, Prefix) else new for old, new in zip(starts, carries)
        ]
        return _replaced(state, slots, parts)

    test = Repeated().each_call(cond)

    def with_condition(carries: Sequence[Tensor]) -> list[Tensor]:
        (go_on,) = test(*from_carries(carries))
        return [_condition(go_on), *carries]

    def step(_: Tensor, *carries: Tensor) -> list[Tensor]:
        results = body(*from_carries(carries))
        if any(is_cell(x) and x is not y for x, y in zip(state, results)):
            raise NotImplementedError("a loop moves from one variable to another")
        if any(not parts_of(results[i]).keys() <= parts_of(state[i]).keys() for i in loose):
            raise NotImplementedError("what a list holds changes from one iteration to the next")
        return with_condition(to_carries(_taken(results, slots)))

    initial = with_condition(to_carries(starts))
    invariants = [None, *(output_shapes[i] if i < len(output_shapes) else None for i, _ in slots)]
    closure, carried = control_flow.settle(step, list(map(_carried_type, initial, invariants)))
    if carried != [x._type for x in closure.graph.parameters[: len(carried)]]:
        # The body saw a list that had no entries yet, and may have relied on that.
        closure, _ = control_flow.settle(step, carried)
    return from_carries(control_flow.bind_while(initial, closure)[1:])


def _slots(values: Sequence[Value], positions: Sequence[int]) -> list[Slot]:
    slots: list[Slot] = []
    for i in positions:
        is_whole = not isinstance(values[i], (Mixed, Untyped))
        slots += [(i, None)] if is_whole else [(i, kind) for kind in parts_of(values[i])]
    return slots


def _learn_types(body: FunctionBody, state: list[Value], moving: Sequence[int]) -> None:
    """Give untyped and mixed lists the types that one iteration shows them to hold."""
    with inner_builder("loop") as trial:
        results = body(*state)
        slots = _slots(results, [i for i in moving if isinstance(state[i], (Untyped, Mixed))])
        found = [_type_of(y) or settled(y)._type for y in _taken(results, slots)]
        trial.finish([])
    slots = [
        (i, kind_of(like) if isinstance(state[i], Mixed) else kind) for (i, kind), like in zip(slots, found)
    ]
    starts = [
        settled(x, like) if isinstance(x, Untyped) else x for x, like in zip(_taken(state, slots), found)
    ]
    state[:] = _replaced(state, slots, starts)


def _identity_n(*inputs: Value, _gradient: CustomGradient | None = None) -> Sequence[Value]:
    """This is also how a custom gradient is written. What it captures then follows the op's own inputs."""
    if _gradient is None:
        return inputs
    own = [settled(x) for x in inputs[: len(inputs) - len(_gradient.captures)]]

    def backward(gs: Sequence[Tensor | None], wanted: Sequence[bool]) -> Any:
        seeds = list(map(or_zeros, gs, own))
        return _gradient.backward(seeds, inputs[len(own) :])

    return with_gradient(own, own, backward)


OPS: dict[str, Converter] = {
    "NoOp": lambda: None,
    "Identity": lambda x: x,
    "IdentityN": _identity_n,
    "Snapshot": lambda x: x,
    "PartitionedCall": lambda *inputs, f: f(*inputs),
    "StatefulPartitionedCall": lambda *inputs, f: f(*inputs),
    "If": _if,
    "StatelessIf": _if,
    "Case": _case,
    "StatelessCase": _case,
    "While": _while,
    "StatelessWhile": _while,
}
