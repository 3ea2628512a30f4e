"""`enable_check_numerics`: finding the first operation that gives a NaN or an infinity."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.api.debugging.assertions import assert_that
from tailrace._src.core.context import context
from tailrace._src.core.hooks import after_operation, detours
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.function.cache import forget_traces
from tailrace._src.function.traces import enclosing_function
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.math import elementwise as ew

# These only pass values on. So a mask of -inf is no error until something is computed from it.
_PASSING_KINDS = (Kind.CONSTANT, Kind.VIEW, Kind.LIST, Kind.BRANCH, Kind.LOOP)
_PASSING = (ew.identity, ew.stop_gradient, ew.SELECT, ix.CONCAT, ix.PAD)


class _Checking(threading.local):
    is_enabled = False


_checking = _Checking()


def _check_result(name: str, y: Tensor) -> None:
    def describe(values: Array) -> str:
        tests: dict[str, Any] = {"-Inf": np.isneginf, "+Inf": np.isposinf, "NaN": np.isnan}
        counts = {word: np.count_nonzero(test(values.astype(np.float64))) for word, test in tests.items()}
        found = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        return (
            f"Detected Infinity or NaN in the result of `{name}`, of dtype {values.dtype.name} and shape"
            f" {values.shape}: it has {found}."
        )

    assert_that(abs(y) < np.inf, None, describe, y)


def _only_passes_values(primitive: Primitive, attrs: dict[str, Any]) -> bool:
    is_picking = attrs.get("combine") in ("maximum", "minimum")
    return is_picking or primitive in _PASSING or primitive.kind in _PASSING_KINDS


def _check_results(primitive: Primitive, attrs: dict[str, Any], outputs: Sequence[Tensor]) -> None:
    if not _checking.is_enabled or primitive.restage or _only_passes_values(primitive, attrs):
        return
    # Graphs are also built while compiling, from operations that already have their checks.
    if context.builder is not None and enclosing_function() is None:
        return
    _checking.is_enabled = False
    try:
        for y in outputs:
            if y.dtype.is_floating and type(y._type) is TensorType:
                _check_result(primitive.name, y)
    finally:
        _checking.is_enabled = True


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Make this thread's operations raise InvalidArgumentError if they compute a NaN or an infinity.

    Functions are traced again, with the checks. The error names one line, so the two limits never apply.
    """
    if not _checking.is_enabled:
        _checking.is_enabled = True
        after_operation.add(_check_results)
        detours.begin()
        forget_traces()


def disable_check_numerics() -> None:
    """Undo `enable_check_numerics`."""
    if _checking.is_enabled:
        _checking.is_enabled = False
        detours.end()
        forget_traces()


EXPORTS = {
    "disable_check_numerics": "debugging.disable_check_numerics",
    "enable_check_numerics": "debugging.enable_check_numerics",
}
