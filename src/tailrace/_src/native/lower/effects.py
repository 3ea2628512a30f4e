"""Variables, checks, and the nodes that only Python can run."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import dtypes, errors
from tailrace._src.core.arrays import QUIET
from tailrace._src.core.context import current_line
from tailrace._src.core.dispatch import rejection, wrap
from tailrace._src.core.graph import Node
from tailrace._src.core.primitive import Effect, Kind, Primitive
from tailrace._src.core.tensor import Cell, EagerTensor, Tensor
from tailrace._src.core.types import TensorType, Type, is_open_cell
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.arithmetic import number
from tailrace._src.native.ir.plan import Assign, AssignOpen, Block, Buffer, If, ListNew, Read, ReadOpen
from tailrace._src.native.jit.linker import UnsupportedError
from tailrace._src.native.lower.state import Lowering, Value, as_opaque, rule, stored
from tailrace._src.primitives.control.effects import ASSIGN, CALLBACK, READ
from tailrace._src.primitives.control.unknown_rank import DEFERRED
from tailrace._src.primitives.replay import reapply, replay


def _read_borrowed(cell: Cell) -> list[Tensor]:
    return [EagerTensor(cell.get_borrowed(), cell.dtype)]


def _assign_borrowed(cell: Cell, x: Tensor) -> list[Tensor]:
    try:
        ASSIGN.infer(cell._type, x._type)
    except errors.ShapeError as error:
        raise rejection(error, ASSIGN.name) from None
    cell.set_borrowed(x._value)
    return []


# The call keeps a variable that Python holds from its read to its assignment, so no update comes between.
_ON_BORROWED_CELLS: dict[Primitive, Callable[..., list[Tensor]]] = {
    READ: _read_borrowed,
    ASSIGN: _assign_borrowed,
}


def _has_sure_types(node: Node) -> bool:
    """Whether a callback or a function of strings accepts any operands that have the types of the node's."""
    primitive, values = node.primitive, [*node.operands, *node.outputs]
    if not node.outputs or any(type(x._type) is not TensorType or x._type.shape is None for x in values):
        return False
    if primitive is CALLBACK:
        return not hasattr(node.attrs["function"], "reapply")
    has_strings = any(x.dtype is dtypes.string for x in values)
    return (
        has_strings and primitive.kind is Kind.LIBRARY and sum(x._type.shape != () for x in node.operands) < 2
    )


def _evaluator(node: Node) -> Callable[..., Sequence[Tensor]]:
    """Return a function that skips `apply`, which takes longer than the work on a few strings."""
    primitive, types = node.primitive, [y._type for y in node.outputs]
    assert primitive.evaluate is not None
    evaluate = functools.partial(primitive.evaluate, **node.attrs)

    def run(*operands: Tensor) -> Sequence[Tensor]:
        try:
            arrays = [x._value for x in operands]
            results = evaluate(*arrays) if primitive is CALLBACK else QUIET.copy().run(evaluate, *arrays)
        except errors.OpError as error:
            errors.at(error, current_line())
            raise
        except (MemoryError, OverflowError):
            if node.effect:
                raise
            return reapply(node, operands, replay)
        return list(map(wrap, results if primitive.multiple else [results], types))

    return run


def in_python(lo: Lowering, operands: Sequence[Value]) -> list[Value]:
    """Have the interpreter run the current node."""
    node = lo.node
    lists = [x for x in (*node.operands, *node.outputs) if x.dtype is dtypes.variant]
    if not all(map(lo.entries.in_python, lists)):
        raise UnsupportedError("a list holds tensors whose rank is not known")
    uses_variables = Effect.CALLBACK in node.effect
    if node.primitive is DEFERRED:
        # The call finds by itself what it captured, such as the state of a random generator.
        operands, uses_variables = operands[: node.attrs["count"]], bool(node.effect)
    if any(x.buffer is not None and x.buffer.kind == "cell" for x in operands):
        raise UnsupportedError("the rank of a tensor is not known")
    types = [TensorType(y.dtype, None) if y.dtype is dtypes.variant else y._type for y in node.outputs]
    if node.primitive in _ON_BORROWED_CELLS:
        return lo.call_python(_ON_BORROWED_CELLS[node.primitive], operands, types)
    if _has_sure_types(node):
        return lo.call_python(_evaluator(node), operands, types, uses_variables)
    # A node that is there only for its failure has no outputs.
    return lo.call_python(
        lambda *xs: reapply(node, xs, replay)[: len(types)], operands, types, uses_variables
    )


@rule("read")
def _read(lo: Lowering, cell: Value) -> Value:
    assert cell.buffer is not None
    if is_open_cell(type_ := lo.node.operands[0]._type):
        lo.add(ReadOpen(output := lo.landing(cell.dtype, type_.shape or ()), cell.buffer))
        return stored(output.buffer)
    return snapshot(lo, cell)


def snapshot(lo: Lowering, cell: Value) -> Value:
    """Read a variable of fixed shape. In a map, the snapshot from before it stands for the variable."""
    assert cell.buffer is not None
    if cell.buffer.kind != "cell":
        return stored(cell.buffer)
    buffer = Buffer(cell.dtype, cell.shape)
    buffer.is_mutable = cell.buffer.is_mutable
    lo.add(Read(buffer, cell.buffer))
    return stored(buffer)


@rule("assign")
def _assign(lo: Lowering, cell: Value, x: Value) -> list[Value]:
    assert cell.buffer is not None
    type_ = lo.node.operands[0]._type
    lo.expect([ex.same(m, n) for m, n in zip(type_.shape or (), x.shape) if m is not None])
    source = lo.realize(x)
    lo.add(AssignOpen(cell.buffer, source) if is_open_cell(type_) else Assign(cell.buffer, source.buffer))
    return []


@rule("check")
def _check(lo: Lowering, ok: Value, *data: Value, error: Any) -> list[Value]:
    if not ex.is_constant(ok.expr, True):
        with lo.inner() as fails:
            in_python(lo, [Value(dtypes.bool_, (), ex.truth(False)), *map(dataclasses.replace, data)])
        lo.add(If(ok.expr, [Block(), fails], []))
    return []


@rule("require")
def _require(lo: Lowering, x: Value, ok: Value, *facts: Value, message: str) -> Value:
    lo.guard([ok.known or ok.expr], saying(message), [fact.expr for fact in facts])
    return dataclasses.replace(x)


def saying(message: str) -> Callable[..., Exception]:
    return lambda *facts: errors.invalid(message.format(*facts))


@rule("invalid")
def _invalid(lo: Lowering, types: Sequence[Type], message: str) -> list[Value]:
    lo.guard([ex.truth(False)], lambda: errors.invalid(message))
    return [unreached(lo, y) for y in lo.node.outputs]


def unreached(lo: Lowering, tensor: Any) -> Value:
    """Return any value of a tensor's type, for code after a certain failure."""
    dtype, shape = tensor.dtype, tensor._type.shape
    if lo.entries.in_python(tensor):
        shape = None
    elif dtype is dtypes.variant:
        lo.add(ListNew(items := Buffer(dtype, ()), 0, lo.entries.of(tensor).layout))
        return stored(items)
    if shape is None:
        return as_opaque(lo.copy(Value(dtypes.string, (), ex.constant(0, dtypes.string))), dtype)
    return Value(dtype, tuple(n or 0 for n in shape), zero(dtype))


def zero(dtype: dtypes.DType) -> ex.Expr:
    return ex.constant(0, dtype) if dtype is dtypes.string else number(0, dtype)
