"""`apply`: evaluate a primitive or append a node, then tell the tapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.builder import GraphBuilder, out_of_scope
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.errors import DTypeError, OpError, ShapeError
from tailrace._src.core.hooks import after_operation, detours, eager_kernel
from tailrace._src.core.primitive import Effect, Kind, Primitive
from tailrace._src.core.records import notify
from tailrace._src.core.shortcuts import GIVING_UP, MEDIUM
from tailrace._src.core.tensor import Array, EagerList, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type, is_static

# Larger values are not worked out while tracing.
STATIC_LIMIT = 1024
# Looking up a member of an enum is slow.
_CALLBACK = Effect.CALLBACK


def apply(primitive: Primitive, /, *operands: Tensor, **attrs: Any) -> Tensor:
    """Apply a primitive that has one result."""
    if (shortcut := primitive.shortcut) and not (detours and context.builder):
        try:
            output: Tensor | None = shortcut(*operands, **attrs)
        except GIVING_UP:
            output = None
        if output is not None:
            if detours:
                if context.tapes:
                    notify(primitive, operands, attrs, (output,))
                if after_operation:
                    after_operation(primitive, attrs, (output,))
            return output
    assert not primitive.multiple, "Use `apply_all`."
    return _dispatch(primitive, operands, attrs)[0]


class CallablePrimitive(Primitive):
    """A primitive that is its own function, if it has one result and no attributes."""

    __slots__ = ()

    def __call__(self, *operands: Tensor) -> Tensor:
        return apply(self, *operands)


def apply_all(primitive: Primitive, /, *operands: Tensor, **attrs: Any) -> list[Tensor]:
    """Apply any primitive, and return all of its results."""
    return list(_dispatch(primitive, operands, attrs))


def _dispatch(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> Sequence[Tensor]:
    builder = context.builder
    try:
        if builder is None:
            outputs = evaluate(primitive, operands, attrs, may_compile=True)
        else:
            outputs = _stage(builder, primitive, operands, attrs)
    except (ShapeError, DTypeError) as error:
        raise rejection(error, primitive.name) from None
    except OpError as error:
        errors.at(error, current_line())
        raise
    if context.tapes:
        notify(primitive, operands, attrs, outputs)
    if after_operation:
        after_operation(primitive, attrs, outputs)
    return outputs


def rejection(error: ShapeError | DTypeError, name: str) -> Exception:
    """Return what TensorFlow raises, in the current mode, for operands of the wrong shape or dtype."""
    message = f"{name}: {error}"
    eager = errors.at(errors.invalid(message), current_line())
    if context.builder is None:
        return eager
    traced = (ValueError if isinstance(error, ShapeError) else TypeError)(str(eager))
    traced.__dict__["_when_run"] = eager
    return traced


def when_run(error: BaseException) -> OpError | None:
    """If `error` is a `rejection` made while tracing, return what running the operation would raise."""
    return error.__dict__.get("_when_run")


def wrap(value: Any, type_: Type) -> Tensor:
    """Make a tensor of what an evaluation rule returned."""
    if type(type_) is ListType:
        return EagerList(value, type_)
    dtype = type_.dtype
    if type(value) is not np.ndarray or value.dtype is not dtype.numpy:
        value = QUIET.copy().run(np.asarray, value, dtype.numpy)
    return EagerTensor(value, dtype)


def evaluate(
    primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], may_compile: bool = False
) -> Sequence[Tensor]:
    """Compute a primitive's outputs now. The tapes hear nothing."""
    values, operand_types = [], []
    try:
        for x in operands:
            values.append(x._value)
            operand_types.append(x._type)
    except AttributeError:
        raise out_of_scope(next(x for x in operands if type(x) is SymbolicTensor)) from None
    for name in primitive.sizes:
        for size in attrs[name]:
            if type(size) is not int:
                attrs[name] = tuple(map(int, attrs[name]))
                break
    types = primitive.infer(*operand_types, **attrs)
    if may_compile and _is_medium(values, types) and (found := eager_kernel(primitive, operands, attrs)):
        return found
    if primitive.evaluate is None:
        assert primitive.expand is not None
        with using(None):
            outputs = primitive.expand(*operands, **attrs)
        return outputs if primitive.multiple else (outputs,)
    try:
        if primitive.effect is _CALLBACK:
            result = primitive.evaluate(*values, **attrs)
        else:
            result = QUIET.copy().run(primitive.evaluate, *values, **attrs)
    except (MemoryError, ValueError, OverflowError) as error:
        if primitive.effect is not Effect.NONE or not _is_too_large(error):
            raise
        raise errors.exhausted(f"{primitive.name}: cannot allocate the result: {error}") from None
    if primitive.multiple:
        return [wrap(value, type_) for value, type_ in zip(result, types)]
    return (wrap(result, types),)


def _is_medium(values: Sequence[Any], result: Any) -> bool:
    for value in values:
        if type(value) is np.ndarray and value.size >= MEDIUM:
            return True
    shape: Any = result.shape if type(result) is TensorType else None
    return bool(shape) and None not in shape and math.prod(shape) >= MEDIUM


def _is_too_large(error: Exception) -> bool:
    return not isinstance(error, ValueError) or any(
        s in str(error) for s in ("too big", "too large", "Maxim")
    )


def _stage(
    builder: GraphBuilder, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> Sequence[Tensor]:
    types = [x._type for x in operands]
    if primitive.sizes:
        operands, attrs = list(operands), dict(attrs)
        for name in primitive.sizes:
            sizes = [static_size(size) for size in attrs[name]]
            operands += [size for size, known in zip(attrs[name], sizes) if known is None]
            attrs[name] = tuple(sizes)
    inferred = primitive.infer(*types, **attrs)
    return builder.append(primitive, operands, attrs, inferred if primitive.multiple else (inferred,))


def static_size(size: Any) -> int | None:
    """Return the value of an integer or scalar tensor, if it is known while tracing."""
    if not isinstance(size, Tensor):
        return int(size)
    value = static_value(size)
    return None if value is None else int(value)


def static_value(tensor: Tensor) -> Array | None:
    """Return a tensor's value if it is eager, a constant, or small and computed only from those."""
    if type(tensor) is not SymbolicTensor:
        return tensor._value if type(tensor) is EagerTensor else None
    # An explicit stack, because an unrolled loop makes a chain as long as itself.
    stack = [tensor]
    while stack:
        top = stack[-1]
        if "value" not in top._facts:
            needed = _needed_for_value(top)
            waiting = [x for x in needed or () if type(x) is SymbolicTensor and "value" not in x._facts]
            if waiting:
                stack += waiting
                continue
            top._facts["value"] = None if needed is None else _fold(top, [static_value(x) for x in needed])
        stack.pop()
    value: Array | None = tensor._facts["value"]
    return value


def _needed_for_value(tensor: SymbolicTensor) -> Sequence[Tensor] | None:
    node, type_ = tensor._node, tensor._type
    if node is None:
        # An input may offer its value. Whoever made it looks afterwards to see if the offer was taken.
        known = tensor._facts.get("offered") if tensor._origin is None else tensor._origin
        return None if known is None else [known]
    primitive = node.primitive
    if primitive.effect or primitive.restage or type(type_) is not TensorType or not is_static(type_.shape):
        return None
    if primitive.kind is not Kind.CONSTANT and math.prod(tensor.shape) > STATIC_LIMIT:
        return None
    return node.operands


def _fold(tensor: SymbolicTensor, values: list[Array | None]) -> Array | None:
    node = tensor._node
    if node is None:
        return values[0]
    known = [EagerTensor(v, x.dtype) for v, x in zip(values, node.operands) if v is not None]
    if len(known) < len(values):
        return None
    try:
        outputs = evaluate(node.primitive, *node.bind(known))
    except (OpError, ShapeError):
        # The failure belongs to the run that reaches it.
        return None
    value: Array = next(new._value for old, new in zip(node.outputs, outputs) if old is tensor)
    return value
