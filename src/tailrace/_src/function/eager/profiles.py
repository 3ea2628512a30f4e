"""What decides whether an eager primitive is worth a kernel: how long NumPy takes, and which bits it gives.

The times are rough, in nanoseconds on one core with AVX2. They are constants and never measured, so that an
operation takes the same route on every machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.function.eager.patterns import LONGEST_FIXED
from tailrace._src.passes.prune import prune
from tailrace._src.primitives.math import elementwise as ew

# For each element: one pass of vector code, a branch, a vector function, and a call of SciPy's or libm's.
PASS, _BRANCH, _FUNCTION, _CALL = 0.25, 2.0, 2.0, 10.0
# A function of SciPy's that sums a series, and a Fourier transform along one axis.
_SERIES, _TRANSFORM = 150.0, 5.0
# NumPy converts half-precision numbers one at a time.
_HALF = 5.0
# NumPy starts its inner loop anew for each row, unless the operands lie alike in memory.
_ROW = 20.0
# For each multiplication in a product. It is 4 times too much, so that all that BLAS would share among
# threads of its own runs here. Those spin after a product, and hold up the pool's.
_PRODUCT = 0.1
# For each matrix of a batch, which is copied and handed to LAPACK.
_MATRIX = 200.0
# A kernel takes a fiftieth of this, so code for one shape repays its 30 ms within a few hundred calls.
_LONG = 10_000_000
# A kernel has code for each part that it joins.
_MOST_PARTS = 8

# They only move or compare elements, or work on integers and booleans.
_MOVING = {
    *("negative", "absolute", "floor", "ceil", "rint"),
    *("equal", "not_equal", "less", "less_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"),
}
# IEEE 754 says how each of these rounds. Two together may be fused, and round once.
_ROUNDING = {"add", "subtract", "multiply", "divide", "sqrt"}
_PER_ELEMENT = {
    **dict.fromkeys(_MOVING | _ROUNDING, PASS),
    # These are not exact: which of two zeros NumPy takes depends on the dtype and the processor.
    **dict.fromkeys(["maximum", "minimum", "relu"], 4 * PASS),
    **dict.fromkeys(["rsqrt", "reciprocal", "cast"], 2 * PASS),
    **dict.fromkeys(["select", "sign"], _BRANCH),
    **dict.fromkeys(["exp", "log", "sin", "cos", "tanh", "sigmoid"], _FUNCTION),
    **dict.fromkeys(["expm1", "log1p", "softplus", "power", "tan", "asin", "acos", "atan", "atan2"], _CALL),
    **dict.fromkeys(["sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc", "erfinv", "ndtri"], _CALL),
    **dict.fromkeys(["gammaln", "psi", "i0", "i1", "i0e", "i1e", "j0", "j1", "y0", "y1"], _CALL),
    **dict.fromkeys(["k0", "k1", "k0e", "k1e", "floordiv", "floormod"], _CALL),
    **dict.fromkeys(["random_gamma", "random_poisson", "random_binomial"], 5 * _CALL),
    "dawsn": 3 * _CALL,
    **dict.fromkeys(["zeta", "polygamma", "gammainc", "gammaincc", "gammainc_by_shape", "betainc"], _SERIES),
}


class Profile(NamedTuple):
    """What is known of a primitive that has kernels."""

    # NumPy's time, given the shape of the first result, the operands' arrays and the attributes.
    time: Callable[..., float]
    # See the function of this name.
    is_exact: bool = False
    # Whether sizes that are equal, counting from the last axis, are the same size in the kernel.
    aligns: bool = True
    # The operands, by position, and the attributes, by name, whose sizes are all constants of the kernel.
    fixed: tuple[int | str, ...] = ()
    # From this time on, the first shapes each get code for their sizes, which is 1.3 to 9 times as fast.
    special_from: float = math.inf
    # How many leading axes stay free in that code, given the operands' arrays and the attributes.
    batch_rank: Callable[..., int] = lambda *arrays, **attrs: 0
    # Whether complex operands get a kernel too.
    takes_complex: bool = False


def _is_half(*arrays: Array) -> bool:
    return any(x.itemsize == 2 and x.dtype.kind not in "iu" for x in arrays)


def _is_crossed(x: Array) -> bool:
    return bool(x.shape[-1] > 1 and x.strides[-1] > x.itemsize)


def _row_time(shape: Sequence[int], arrays: Sequence[Array]) -> float:
    """Return what broadcasting and transposed operands add to the time for each element."""
    wide = [x for x in arrays if x.size > 1]
    if len({(x.shape, x.strides) for x in wide}) < 2:
        return 0
    return _BRANCH if any(map(_is_crossed, wide)) else _ROW / shape[-1]


def _elementwise(name: str) -> Profile:
    def time(shape: Sequence[int], /, *arrays: Array, dtype: Any = None) -> float:
        has_halves = _is_half(*arrays) or (dtype is not None and dtype.is_floating and dtype.size == 2)
        return math.prod(shape) * (_PER_ELEMENT[name] + _HALF * has_halves + _row_time(shape, arrays))

    is_exact = name in _MOVING or name in _ROUNDING or name in ("select", "sign", "cast")
    return Profile(time, is_exact, takes_complex=not is_exact and name != "power")


def _of_operand(each: float, position: int = 0) -> Callable[..., float]:
    def time(shape: Sequence[int], /, *arrays: Array, **attrs: Any) -> float:
        return arrays[position].size * (each + _HALF * _is_half(*arrays))

    return time


def _of_result(each: float) -> Callable[..., float]:
    return lambda shape, /, *arrays, **attrs: math.prod(shape) * each


def _reduction(shape: Sequence[int], x: Array, /, **attrs: Any) -> float:
    if math.prod(shape) == x.size:
        return 0
    return x.size * (2 * PASS + _HALF * _is_half(x) + _ROW / int(x.shape[-1]))


def _argreduction(shape: Sequence[int], x: Array, /, axis: int, combine: str) -> float:
    # NumPy first moves the axis to the end, one element at a time.
    return _reduction(shape, x) + x.size * 2 * _BRANCH * (x.strides[axis] != x.itemsize)


def _gather(shape: Sequence[int], x: Array, *indices: Array, axis: int) -> float:
    return math.prod(shape) * (PASS + _CALL / math.prod(x.shape[axis + len(indices) :]))


def _concat(shape: Sequence[int], *parts: Array, axis: int) -> float:
    rows = math.prod(shape[:axis]) * len(parts)
    return math.prod(shape) * PASS + rows * _CALL if len(parts) <= _MOST_PARTS else 0


def _product(shape: Sequence[int], a: Array, b: Array, batch: int, inner: int) -> float:
    terms = math.prod(shape) * math.prod(b.shape[batch : batch + inner])
    # BLAS has no integers.
    each = _PRODUCT if a.dtype.kind not in "iu" else 1
    return terms * each + (a.size + b.size) * _HALF * _is_half(a)


def _sparse_product(shape: Sequence[int], indices: Array, /, *arrays: Array, **attrs: Any) -> float:
    return len(indices) * (3 * _CALL + shape[1] * _CALL)


def _convolution(places: int, filters: int, each: float) -> Callable[..., float]:
    """`places` and `filters` are positions among the result and the operands."""

    def time(shape: Sequence[int], /, *arrays: Array, strides: Sequence[int], **attrs: Any) -> float:
        shapes = [shape, *(x.shape for x in arrays)]
        count, weights = math.prod(shapes[places][: len(strides) + 1]), shapes[filters]
        # The windows are copied first.
        return count * math.prod(weights[:-1]) * (weights[-1] * each + PASS)

    return time


def _pooling(each: float) -> Callable[..., float]:
    def time(shape: Sequence[int], /, *arrays: Array, window: Sequence[int], **attrs: Any) -> float:
        return min(math.prod(shape), arrays[-1].size) * math.prod(window) * each

    return time


def _factoring(each: float, for_each_element: float = _FUNCTION) -> Profile:
    """`each` is for a multiplication, of which an element takes as many as there are steps and sides."""

    def time(shape: Sequence[int], a: Array, /, *sides: Array, **attrs: Any) -> float:
        depth = min(a.shape[-2:]) + sum(b.shape[-1] for b in sides)
        return float(math.prod(a.shape[:-2]) * _MATRIX + a.size * (depth * each + for_each_element))

    return Profile(time, aligns=False)


def _transform() -> Profile:
    def time(shape: Sequence[int], x: Array, /, rank: int, **attrs: Any) -> float:
        return x.size * rank * _TRANSFORM

    return Profile(time, special_from=0, batch_rank=lambda x, rank, **_: x.ndim - rank, takes_complex=True)


PROFILES = {
    **dict.fromkeys(["cholesky", "triangular_solve", "solve", "inv"], _factoring(_PRODUCT)),
    **dict.fromkeys(["lu", "det", "slogdet", "qr", "tridiagonal_solve"], _factoring(_PRODUCT)),
    **dict.fromkeys(["eigh", "eig", "svd", "singular_values"], _factoring(_PRODUCT, 4 * _CALL)),
    **dict.fromkeys(["sqrtm", "logm", "sylvester"], _factoring(_PRODUCT, 4 * _CALL)),
    **{name: _elementwise(name) for name in _PER_ELEMENT},
    "reduce": Profile(_reduction),
    "sum_to": Profile(_reduction),
    "argreduce": Profile(_argreduction, is_exact=True),
    "cumulative": Profile(_of_operand(_FUNCTION)),
    "softmax": Profile(_of_operand(2 * _FUNCTION)),
    "log_softmax": Profile(_of_operand(2 * _FUNCTION)),
    "cross_entropy": Profile(_of_operand(2 * _FUNCTION, 1)),
    "sparse_cross_entropy": Profile(_of_operand(2 * _FUNCTION, 1), aligns=False),
    "argsort": Profile(_of_operand(5 * _CALL), is_exact=True, aligns=False),
    "gather": Profile(_gather, is_exact=True, aligns=False),
    "scatter": Profile(_of_operand(_CALL / 2, 1), aligns=False),
    "concat": Profile(_concat, is_exact=True),
    # In eager mode a transpose is a view. This one is the copy that makes it dense.
    "transpose": Profile(lambda shape, x, perm: x.size * _BRANCH * _is_crossed(x), is_exact=True),
    "pad": Profile(_of_result(2 * PASS), is_exact=True, aligns=False, fixed=("low", "high")),
    "random_bits": Profile(_of_result(_CALL), is_exact=True, aligns=False),
    "random_uniform": Profile(_of_result(_CALL), is_exact=True, aligns=False),
    "random_normal": Profile(_of_result(2 * _CALL), aligns=False),
    **dict.fromkeys(["fft", "rfft", "irfft"], _transform()),
    "matmul": Profile(_product, aligns=False),
    "sparse_product": Profile(_sparse_product, aligns=False),
    "conv": Profile(_convolution(0, 2, _PRODUCT), aligns=False, special_from=_LONG),
    "conv_input": Profile(_convolution(1, 2, _PRODUCT), aligns=False, special_from=0),
    "conv_filter": Profile(_convolution(2, 0, _PRODUCT), aligns=False, fixed=("window",), special_from=0),
    "depthwise_conv": Profile(_convolution(0, 2, 1), aligns=False, special_from=_LONG),
    "depthwise_conv_input": Profile(_convolution(1, 2, 1), aligns=False, special_from=0),
    "depthwise_conv_filter": Profile(_convolution(2, 0, 1), aligns=False, fixed=("window",), special_from=0),
    "max_pool": Profile(_pooling(1), special_from=_LONG),
    "max_pool_grad": Profile(_pooling(_CALL), aligns=False, special_from=0),
    "avg_pool": Profile(_pooling(1), special_from=_LONG),
    "avg_pool_grad": Profile(_pooling(2), aligns=False, special_from=0),
    "attention": Profile(_of_operand(_CALL), aligns=False),
    "attention_grad": Profile(_of_operand(_CALL), aligns=False),
}


def has_own_loop(operation: object, arrays: Sequence[Array]) -> bool:
    """Whether NumPy turns a power into a square, a root or a copy, which a kernel for any power cannot."""
    return operation is ew.power and not arrays[1].ndim and float(arrays[1]) in (-1, 0, 0.5, 1, 2)


def is_exact(primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any]) -> bool:
    """Whether a kernel gives the very bits that NumPy does, those of a NaN aside."""
    if primitive is ew.CAST and operands[0].dtype.is_floating and attrs["dtype"].is_integer:
        # What becomes of a number that is out of range depends on the processor.
        return False
    return primitive.name in PROFILES and PROFILES[primitive.name].is_exact


def of_graph(graph: Graph) -> tuple[float, bool]:
    """Return what fusing a traced function is worth for each element, and whether its kernel is exact."""
    nodes = [
        node
        for node in graph.nodes
        if node.primitive.kind is not Kind.VIEW and any(y._type.shape != () for y in node.outputs)
    ]
    if len(nodes) < 2:
        return 0, False
    time = sum(_PER_ELEMENT.get(node.primitive.name, 2 * PASS) for node in nodes)
    time += _HALF * sum(any(x.dtype.is_floating and x.dtype.size == 2 for x in n.operands) for n in nodes)
    roundings = sum(node.primitive.name in _ROUNDING or node.primitive is ew.CAST for node in nodes)
    return time, roundings < 2 and all(is_exact(node.primitive, node.operands, node.attrs) for node in nodes)


def specialises(primitive: Primitive, operands: Sequence[Tensor], time: float) -> bool:
    """Whether a call is worth code for its own sizes. Filters whose window would be unknown always are."""
    least = PROFILES[primitive.name].special_from
    if least == _LONG and len(operands) == 2 and max(operands[1].shape.as_list()[:-2]) > LONGEST_FIXED:
        return True
    return time >= least


def leading_node(graph: Graph) -> Node | None:
    """Return the convolution or pool of a traced function, beside which the rest of it is nothing."""
    nodes = (node for node in reversed(prune(graph).nodes) if node.primitive.name in PROFILES)
    return next((node for node in nodes if PROFILES[node.primitive.name].special_from < math.inf), None)


def time_of(node: Node) -> float:
    """Return NumPy's time for a node whose sizes are all known."""
    arrays = [np.broadcast_to(np.zeros((), x.dtype.numpy), x.shape.as_list()) for x in node.operands]
    return PROFILES[node.primitive.name].time(node.outputs[0]._type.shape, *arrays, **node.attrs)
