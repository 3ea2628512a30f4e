"""Runs a large eager operation as a compiled kernel. This answers `hooks.eager_kernel`.

An operation is a primitive, or a function of tensors that has no effects. It must give the same bits whenever
it gets the same operands. So if a kernel rounds differently from NumPy, the sizes alone decide which one
runs. If both give the same bits, NumPy runs until it has taken about as long as compiling will.

Whatever goes wrong here, the caller goes on with NumPy, which words the error.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import forking
from tailrace._src.core.context import attributed_to, context, using
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.garbage import collecting_seldom
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.shortcuts import GIVING_UP
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.function.eager import profiles
from tailrace._src.function.eager.patterns import Pattern, memory_order, pattern_of, traced
from tailrace._src.function.eager.profiles import PROFILES

Operation = Primitive | Callable[..., Any]
# In nanoseconds of NumPy's time. A call of a kernel takes 5 microseconds more, and may have to wake a thread.
_LEAST_EXACT = 20_000
# A kernel that is compiled at first sight has more to make up for.
_LEAST_INEXACT = 100_000
_COMPILE_TIME = 10_000_000
# An operation's later patterns get no kernel. To drop an earlier one instead could change its results.
_MOST_KERNELS = 128
# So many shapes of an operation may get their own code. ResNet-50 has 23 kinds, each with two gradients.
_MOST_SPECIAL = 64
_MOST_ROUTES = 4096


class _Kernel:
    """The code for one pattern of one operation, which is compiled on demand."""

    def __init__(self, function: Callable[..., Any], pattern: Pattern) -> None:
        self._function, self._pattern = function, pattern
        self.time_in_numpy = 0.0
        self.run: Callable[[list[Tensor]], list[Tensor]] | None = None
        self.is_refused = False
        # Whether the function is known to take shapes of this pattern. Its trace skips checks of free sizes.
        self.is_checked = False

    @functools.cached_property
    def closure(self) -> Closure | None:
        # Some functions need more than the pattern tells, such as the value of an operand.
        with using(None), attributed_to(None), contextlib.suppress(ShapeError, *GIVING_UP):
            return traced(self._function, self._pattern)
        return None

    def compile(self) -> None:
        from tailrace._src.native.executable import Executable
        from tailrace._src.native.jit.linker import LOCK, UnsupportedError
        from tailrace._src.passes.optimize import optimize

        with LOCK, using(None), attributed_to(None), collecting_seldom():
            if self.run or self.is_refused:
                return
            try:
                if self.closure is None or self.closure.captured:
                    raise UnsupportedError
                graph, _ = optimize(self.closure, [x._type for x in self.closure.graph.parameters])
                self.run = Executable(graph)
            except (UnsupportedError, ShapeError, *GIVING_UP):
                self.is_refused = True


class _Route(NamedTuple):
    """How calls with one combination of shapes and strides get to their kernel."""

    kernel: _Kernel
    time: float
    is_exact: bool
    # The operands that are not dense in the order of their axes, each with the order in which it is, if any.
    strided: list[tuple[int, tuple[int, ...] | None]]
    sizes: list[Tensor]


_KERNELS: dict[tuple[Operation, bool], dict[Pattern, _Kernel]] = {}
_ROUTES: dict[Hashable, _Route | None] = {}
_LOCK = forking.lock()
is_enabled = os.environ.get("TAILRACE_EAGER_KERNELS") != "0"


def _kernel(operation: Operation, pattern: Pattern, is_special: bool = False) -> _Kernel | None:
    function = functools.partial(apply_all, operation) if isinstance(operation, Primitive) else operation
    with _LOCK:
        kernels = _KERNELS.setdefault((operation, is_special), {})
        if pattern not in kernels and len(kernels) < (_MOST_SPECIAL if is_special else _MOST_KERNELS):
            kernels[pattern] = _Kernel(function, pattern)
        return kernels.get(pattern)


def _of_primitive(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> _Route | None:
    profile, arrays = PROFILES[primitive.name], [x._value for x in operands]
    types = primitive.infer(*(x._type for x in operands), **attrs)
    time = profile.time((types[0] if primitive.multiple else types).shape, *arrays, **attrs)
    is_exact = profiles.is_exact(primitive, operands, attrs) and all(map(_is_in_order, arrays))
    if not _pays(time, is_exact, arrays):
        return None
    kernel = None
    if profiles.specialises(primitive, operands, time):
        everything = [*range(len(operands)), *primitive.sizes]
        batch_rank = profile.batch_rank(*arrays, **attrs)
        pattern, sizes = pattern_of(operands, attrs, primitive.sizes, fixed=everything, batch_rank=batch_rank)
        kernel = _kernel(primitive, pattern, is_special=True)
    if kernel is None:
        pattern, sizes = pattern_of(operands, attrs, primitive.sizes, profile.aligns, profile.fixed)
        kernel = _kernel(primitive, pattern)
    return None if kernel is None else _Route(kernel, time, is_exact, _strided(arrays), sizes)


def _of_function(
    function: Callable[..., Any], operands: Sequence[Tensor], attrs: dict[str, Any]
) -> _Route | None:
    kernel, arrays = _kernel(function, pattern_of(operands, attrs)[0]), [x._value for x in operands]
    if kernel is None or kernel.closure is None:
        return None
    special, _ = pattern_of(operands, attrs, fixed=range(len(operands)))
    if profiles.leading_node(graph := kernel.closure.graph):
        closure = _Kernel(function, special).closure
        if closure is None or (node := profiles.leading_node(closure.graph)) is None:
            return None
        time, is_exact = profiles.time_of(node), False
        if profiles.specialises(node.primitive, node.operands, time):
            kernel = _kernel(function, special, is_special=True) or kernel
        kernel.is_checked = True
    else:
        each, is_exact = profiles.of_graph(graph)
        time = each * max(x.size for x in arrays)
        # A tape hears of a kernel as one operation, whose gradient may round unlike that of its parts.
        is_exact = is_exact and not context.tapes and all(map(_is_in_order, arrays))
    if not _pays(time, is_exact, arrays):
        return None
    kernel.is_checked = kernel.is_checked or _Kernel(function, special).closure is not None
    return _Route(kernel, time, is_exact, _strided(arrays), []) if kernel.is_checked else None


def _is_in_order(array: Array) -> bool:
    """Whether NumPy lays out what it makes of this array as a kernel does. Later sums depend on that."""
    steps = [abs(step) for n, step in zip(array.shape, array.strides) if n > 1]
    return steps == sorted(steps, reverse=True)


def _strided(arrays: Sequence[Array]) -> list[tuple[int, tuple[int, ...] | None]]:
    return [(i, memory_order(x)) for i, x in enumerate(arrays) if not x.flags.c_contiguous]


def _pays(time: float, is_exact: bool, arrays: Sequence[Array]) -> bool:
    copying = sum(2 * profiles.PASS * arrays[i].size for i, order in _strided(arrays) if order is None)
    return time - copying >= (_LEAST_EXACT if is_exact else _LEAST_INEXACT)


def _route(operation: Operation, operands: Sequence[Tensor], attrs: dict[str, Any]) -> _Route | None:
    kinds = "biuf"
    if isinstance(operation, Primitive) and operation.kind is Kind.MATRIX:
        kinds = "fc"
    elif isinstance(operation, Primitive) and PROFILES[operation.name].takes_complex:
        kinds = "biufc"
    if any(not x._value.size or x.dtype.kind not in kinds for x in operands):
        return None
    if isinstance(operation, Primitive):
        return _of_primitive(operation, operands, attrs)
    return _of_function(operation, operands, attrs)


def run(operation: Operation, operands: Sequence[Tensor], attrs: dict[str, Any]) -> list[Tensor] | None:
    """Return the results of an operation, or None if it is NumPy's to compute. No tape hears of it."""
    if not is_enabled or context.is_numpy_only:
        return None
    if isinstance(operation, Primitive) and operation.name not in PROFILES:
        return None
    key: list[Hashable] = [operation, not context.tapes, *attrs.items()]
    arrays = []
    for x in operands:
        if type(x) is not EagerTensor or type(array := x._value) is not np.ndarray:
            return None
        arrays.append(array)
        key += x.dtype, array.shape, array.strides
    try:
        route = _ROUTES.get(signature := tuple(key), NotImplemented)
        if route is NotImplemented:
            if len(_ROUTES) >= _MOST_ROUTES:
                _ROUTES.clear()
            route = _ROUTES[signature] = _route(operation, operands, attrs)
        if route is None or profiles.has_own_loop(operation, arrays):
            return None
        kernel = route.kernel
        if kernel.run is None:
            kernel.time_in_numpy += route.time
            if kernel.is_refused or (route.is_exact and kernel.time_in_numpy < _COMPILE_TIME):
                return None
            kernel.compile()
        given = [*operands, *route.sizes]
        for i, order in route.strided:
            dense = np.ascontiguousarray(arrays[i]) if order is None else arrays[i].transpose(order)
            given[i] = EagerTensor(dense, given[i].dtype)
        # A kernel may hand an unusual case back to Python, which must not send it here again.
        context.is_numpy_only = True
        return kernel.run and kernel.run(given)
    except (ShapeError, *GIVING_UP):
        return None
    finally:
        context.is_numpy_only = False
