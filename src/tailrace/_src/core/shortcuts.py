"""The eager fast path. Working through sizes and shape rules takes longer than NumPy does on a small array.

A shortcut takes the arguments of what it stands in for, and answers the usual eager calls with NumPy alone.
It gives up, by returning None or raising one of `GIVING_UP`, on whatever is unusual or wrong, and the full
route then takes over. So it needs no error messages, but must never accept a call that the full route
treats differently. Deleting one changes nothing but speed. So where the full route would offer large operands
to `hooks.eager_kernel`, a shortcut does that too, or gives up.

A primitive's is `Primitive.shortcut`, which `apply` tries. A public function's is given with `@shortcut`, and
also skips the conversion of arguments. That one applies no primitive, so it cannot serve under a tape.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tailrace._src.core.arrays import QUIET
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, OpError
from tailrace._src.core.hooks import detours
from tailrace._src.core.tensor import EagerTensor

P = ParamSpec("P")
R = TypeVar("R")
# A symbolic operand has no `_value`, so AttributeError is among these.
GIVING_UP = (
    TypeError,
    ValueError,
    IndexError,
    ArithmeticError,
    AttributeError,
    MemoryError,
    OpError,
    DTypeError,
)

# From this many elements on, a compiled kernel may be quicker than NumPy. See `hooks.eager_kernel`.
MEDIUM = 1 << 13
# The same for one pass over numbers that are not of half precision. Asking would double a shorter one's time.
LARGE = 1 << 16
# The same for the multiplications in a matrix product.
MEDIUM_PRODUCT = 1 << 19

_new, _ndarray = object.__new__, np.ndarray


def eager_tensor(value: Any, dtype: DType) -> EagerTensor:
    """Make a tensor of what NumPy returned, which may be a scalar or have a wider dtype."""
    if type(value) is not _ndarray:
        # NumPy's own strings would lose the zeros at their end.
        value = np.asarray(value, object) if dtype.kind == "s" else np.asarray(value)
    if value.dtype is not dtype.numpy:
        value = QUIET.copy().run(np.asarray, value, dtype.numpy)
    # Calling `__init__` would add a tenth to a small operation.
    tensor = _new(EagerTensor)
    tensor._value, tensor.dtype = value, dtype
    return tensor


def shortcut(quick: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Try `quick` before the decorated function, unless this thread traces a graph or has a tape."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
            if not (detours and detours.own.count):
                try:
                    result: R | None = quick(*args, **kwargs)
                except GIVING_UP:
                    result = None
                if result is not None:
                    return result
            return function(*args, **kwargs)

        return wrapper

    return decorate
