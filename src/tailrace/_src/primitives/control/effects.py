"""Primitives whose order matters, and those that fail on purpose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from tailrace._src.core import dtypes, errors, gil, types
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Effect, Primitive
from tailrace._src.core.records import notify
from tailrace._src.core.reruns import is_repeated_write
from tailrace._src.core.shortcuts import eager_tensor
from tailrace._src.core.tensor import Array, Cell, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.batching import Batching, Unbatchable
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew

S = TypeVar("S", bound=int | Tensor)

# The gradient for a cell is the sum of the gradients for all that was read from it.
READ = Primitive(
    "read",
    lambda cell: TensorType(cell.dtype, cell.shape),
    Cell.get,
    [lambda g, y, cell: g],
    # A cell that is lent holds a thread's id.
    shortcut=gil.atomic(
        lambda cell: None if type(array := cell.array) is int else eager_tensor(array, cell.dtype)
    ),
    effect=Effect.READ,
)


def read(cell: Tensor) -> Tensor:
    """Return a snapshot of a variable."""
    if context.state_log is None or context.builder is not None or type(cell) is not Cell:
        return apply(READ, cell)
    value = eager_tensor(context.state_log.value(cell, cell.get), cell.dtype)
    notify(READ, (cell,), {}, (value,))
    return value


def _infer_assign(cell: Type, value: Type) -> tuple[()]:
    if cell.dtype is not value.dtype:
        raise DTypeError(f"cannot assign {value.dtype.name} to a variable of {cell.dtype.name}")
    if not types.compatible(cell.shape, value.shape):
        raise ShapeError(f"cannot assign shape {value.shape} to a variable of shape {cell.shape}")
    return ()


def _assign(cell: Cell, value: Array) -> tuple[()]:
    cell.set(value)
    return ()


ASSIGN = Primitive("assign", _infer_assign, _assign, gradient=(), effect=Effect.WRITE, multiple=True)


def assign(cell: Tensor, value: Tensor) -> None:
    """Replace the value of a variable."""
    if not is_repeated_write(cell):
        apply_all(ASSIGN, cell, value)


def _infer_check(ok: Type, *data: Type, error: Any) -> tuple[()]:
    if ok.dtype is not dtypes.bool_ or not types.compatible(ok.shape, ()):
        raise ShapeError(f"the condition must be one bool, not {ok.dtype.name} of shape {ok.shape}")
    return ()


def _check(ok: Array, *data: Array, error: Callable[..., BaseException]) -> tuple[()]:
    if not ok:
        raise error(*data)
    return ()


CHECK = Primitive("check", _infer_check, _check, gradient=(), effect=Effect.REPORT, multiple=True)


def check(ok: Any, error: Callable[..., BaseException], *data: Tensor) -> None:
    """Unless a scalar holds, raise `error(*arrays)`, given the values of `data`. It is never dropped."""
    apply_all(CHECK, convert(ok), *data, error=error)


def _require(x: Array, ok: Array, *facts: Array, message: str) -> Array:
    if not ok:
        raise errors.invalid(message.format(*map(int, facts)))
    return x


def _batch_require(batch: Batching, x: Tensor, ok: Tensor, *facts: Tensor, message: str) -> Tensor:
    from tailrace._src.primitives.array.indexing import positions
    from tailrace._src.primitives.math.reductions import reduce

    _, varies, *flags = batch.flags
    if varies:
        # The message is that of the first example that fails.
        examples = positions(ok, 0)
        first = examples == reduce(ew.select(ok, batch.size, examples), [0], "minimum")
        facts = tuple(reduce(ew.select(first, n, 0), [0]) if flag else n for n, flag in zip(facts, flags))
        ok = reduce(ok, [0], "minimum")
    elif any(flags):
        raise Unbatchable
    return require(batch.lifted(x)[0], ok, message, *facts)


REQUIRE = Primitive(
    "require",
    lambda x, *_, message: x,
    _require,
    [lambda g, *_, message: g],
    checks_values=True,
    batch=_batch_require,
)


def require(x: S, ok: Any, message: str, *facts: Any) -> S | Tensor:
    """Return `x`, but fail unless a scalar holds. Unlike `check`, it is dropped if the result is unused.

    `facts` are integers for the `{}` in `message`.
    """
    if ok is True:
        return x
    return apply(REQUIRE, convert(x), convert(ok), *map(convert, facts), message=message)


def _invalid(types: Sequence[Type], message: str) -> NoReturn:
    raise errors.invalid(message)


# Stands for an operation that is known to fail, and raises only if it is reached and its result is used.
INVALID = Primitive(
    "invalid", lambda types, message: types, _invalid, gradient=(), multiple=True, checks_values=True
)


def _emit(*values: Array, write: Callable[..., None]) -> tuple[()]:
    write(*values)
    return ()


PRINT = Primitive("print", lambda *_, write: (), _emit, gradient=(), effect=Effect.REPORT, multiple=True)


def emit(write: Callable[..., None], *values: Tensor) -> None:
    """Call `write(*arrays)` in program order. It must not use variables or keep the arrays."""
    apply_all(PRINT, *values, write=write)


CALLBACK = Primitive(
    "callback",
    lambda *_, function, types: types,
    lambda *values, function, types: function(*values),
    effect=Effect.CALLBACK,
    multiple=True,
    is_private=True,
)


def callback(
    function: Callable[..., Sequence[Array]], operands: Sequence[Tensor], types: Sequence[Type]
) -> Any:
    """Call `function(*arrays)` in program order. It returns one array for each type, and may do anything."""
    return apply_all(CALLBACK, *operands, function=function, types=tuple(types))
