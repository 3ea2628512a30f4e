"""What ONNX keeps whole, what it lacks, and the nodes that become its operators while they are optimised."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.match import made_by, operand
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, is_static
from tailrace._src.passes.decompose import BackEnd, Condition, always, is_floating
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import identity_of, reduce
from tailrace._src.primitives.nn.attention import SWAP_HEADS, masked, masks
from tailrace._src.primitives.nn.convolution import conv, depthwise_conv
from tailrace._src.primitives.nn.pooling import AVG_POOL, MAX_POOL
from tailrace._src.primitives.nn.windows import Ints
from tailrace._src.primitives.sizes import Size, dim, dims, is_known, same_size

# One of ONNX's operators. Its inputs are the operands and then some constant vectors.
OPERATOR = Primitive("operator", lambda *_, type_, **attrs: type_, checks_values=True, is_private=True)
# onnxruntime slides windows over no more axes than this.
_MOST_AXES = 3


def _operator(
    op: str,
    operands: Sequence[Tensor],
    shape: Sequence[Size | None],
    *constants: Sequence[Size],
    **attrs: Any,
) -> Tensor:
    type_ = TensorType(operands[0].dtype, tuple(n if isinstance(n, int) else None for n in shape))
    y = apply(OPERATOR, *operands, op=op, constants=constants, attrs=tuple(attrs.items()), type_=type_)
    assert isinstance(y, SymbolicTensor)
    # It cannot be evaluated. Its sizes are those that the graph already has.
    y._facts["value"] = None
    y._facts.update({("dim", axis): n for axis, n in enumerate(shape) if isinstance(n, Tensor)})
    return y


def _is_narrow(x: Tensor, *others: Tensor, **attrs: Any) -> bool:
    return x.dtype.is_floating and x.dtype.size <= 4


def _is_float64(x: Tensor, *others: Tensor, **attrs: Any) -> bool:
    return x.dtype is dtypes.float64


def _can_slide(x: Tensor, *others: Tensor, strides: Ints, **attrs: Any) -> bool:
    return _is_narrow(x) and len(strides) <= _MOST_AXES


def _unpadded(x: Tensor, value: float) -> tuple[Tensor, Ints]:
    """Return what `x` was before its space was padded with this value, and the margins as ONNX lists them."""
    if (node := made_by(x, ix.PAD)) and static_value(operand(node, 1)) == value:
        low, high = node.attrs["low"], node.attrs["high"]
        if None not in low + high and low[0] == low[-1] == high[0] == high[-1] == 0:
            return operand(node), low[1:-1] + high[1:-1]
    return x, (0,) * 2 * (rank_of(x) - 2)


def _slide(op: str, x: Tensor, filters: Sequence[Tensor], shape: Dims, **attrs: Any) -> Tensor:
    """Apply an operator whose channels come first. `shape` is that of the result, with its channels last."""
    rank = len(shape) - 2
    inputs = [ix.move_axis(x, -1, 1), *(ix.transpose(w, [rank + 1, rank, *range(rank)]) for w in filters)]
    return ix.move_axis(_operator(op, inputs, (shape[0], shape[-1], *shape[1:-1]), **attrs), 1, -1)


def _conv(x: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    if not _can_slide(x, **how):
        return None
    shape = conv.forward.infer(x._type, w._type, **how).shape
    x, pads = _unpadded(x, 0)
    return _slide("Conv", x, [w], shape, pads=pads, **how)


def _depthwise_conv(x: Tensor, w: Tensor, **how: Any) -> Tensor | None:
    shape: Any = w._type.shape
    if not _can_slide(x, **how) or not is_static(shape) or 0 in shape:
        return None
    *window, groups, multiplier = shape
    *outer, _, _ = depthwise_conv.forward.infer(x._type, w._type, **how).shape
    x, pads = _unpadded(x, 0)
    filters = ix.reshape(w, [*window, 1, groups * multiplier])
    y = _slide("Conv", x, [filters], (*outer, groups * multiplier), group=groups, pads=pads, **how)
    return ix.reshape(y, [*dims(y)[:-1], groups, multiplier])


def _avg_pool(x: Tensor, window: Ints, strides: Ints, dilations: Ints, same: bool) -> Tensor | None:
    # Where a stride is longer than its window, ONNX's "SAME" may crop the input instead of padding it.
    skips_cells = same and any(stride > n for stride, n in zip(strides, window))
    if not _can_slide(x, strides=strides) or set(dilations) != {1} or skips_cells:
        return None
    shape = AVG_POOL.infer(x._type, window, strides, dilations, same).shape
    padding = "SAME_UPPER" if same else "VALID"
    return _slide("AveragePool", x, [], shape, kernel_shape=window, strides=strides, auto_pad=padding)


def _max_pool(x: Tensor, window: Ints, **how: Any) -> Tensor | None:
    if not _can_slide(x, **how):
        return None
    shape = MAX_POOL.infer(x._type, window, **how).shape
    inner, pads = _unpadded(x, -np.inf)
    # A pool's margins must be narrower than its window.
    if set(how["dilations"]) == {1} and all(margin < n for margin, n in zip(pads, window * 2)):
        x, how = inner, how | {"pads": pads}
    # A runtime may pass over a NaN, so a second pool finds the windows that have one.
    largest, has_nan = (
        _slide("MaxPool", y, [], shape, kernel_shape=window, **how) for y in (x, ew.cast(x != x, x.dtype))
    )
    return ew.select(has_nan > 0, np.nan, largest)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, scale: Tensor, *terms: Tensor, causal: bool, cap: float | None
) -> Tensor | None:
    factor = static_value(scale)
    # ONNX takes the root of the scale, and runtimes disagree on whether the cap comes before the bias.
    if factor is None or factor.ndim or not factor > 0 or cap is not None:
        return None
    if query.dtype is not dtypes.float32 or any(0 in ix.known_dims(x._type) for x in (query, key, value)):
        return None
    inputs = [ix.transpose(x, SWAP_HEADS) for x in (query, key, value)]
    (batch, rows, heads, _), columns = dims(query), dim(key, 1)
    if terms:
        # All becomes one bias, as ONNX's own masks give zeros for a row with nothing to attend to.
        bias = terms[0] if terms[0].dtype.is_floating else ix.zero(query.dtype)
        bias = masked(bias, masks(query, key, terms, causal))
        inputs.append(ix.broadcast(bias, (*dims(bias)[:-2], rows, columns)))
    shape = (batch, heads, rows, dim(value, -1))
    y = _operator("Attention", inputs, shape, scale=float(factor), is_causal=int(causal and not terms))
    return ix.transpose(y, SWAP_HEADS)


def _signed(x: Tensor) -> Tensor:
    """Return int64 values in the order of uint64 ones."""
    return ew.cast(x ^ 2**63, dtypes.int64)


def _reduce(x: Tensor, axes: Ints, combine: str) -> Tensor | None:
    """onnxruntime finds the extremes of no integers but int32 and int64."""
    if combine in ("add", "multiply") or x.dtype.kind not in "biu" or x.dtype in (dtypes.int32, dtypes.int64):
        return None
    if x.dtype is dtypes.uint64:
        return ew.cast(reduce(_signed(x), axes, combine), x.dtype) ^ 2**63
    # An empty reduction gives the limit of the narrow dtype.
    wide = reduce(ew.cast(x, dtypes.int64 if x.dtype.size == 4 else dtypes.int32), axes, combine)
    return ew.cast(getattr(ew, combine)(wide, int(identity_of(combine, x.dtype))), x.dtype)


def _argsort(x: Tensor, count: tuple[Size], descending: bool) -> Tensor | None:
    return argsort(_signed(x), descending, count[0]) if x.dtype is dtypes.uint64 else None


def _reshape(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    """Adding and dropping axes of 1 saves working out the sizes that do not change."""
    old, new = ([n for n in sizes if not is_known(n, 1)] for sizes in (dims(x), shape))
    if all(map(is_known, shape)) or len(old) != len(new) or not all(map(same_size, old, new)):
        return None
    dropped, added = (tuple(i for i, n in enumerate(sizes) if is_known(n, 1)) for sizes in (dims(x), shape))
    node = made_by(x, OPERATOR)
    if node and node.attrs["op"] == "Unsqueeze" and node.attrs["constants"] == (dropped,):
        x = operand(node)
    elif dropped:
        x = _operator("Squeeze", [x], new, dropped)
    return _operator("Unsqueeze", [x], shape, added) if added else x


def _slice(x: Tensor, start: Sequence[Size], shape: Sequence[Size], step: Sequence[Size]) -> Tensor | None:
    """A slice along one axis needs no sizes of the others."""
    cut = [
        axis
        for axis, n in enumerate(dims(x))
        if not (same_size(n, shape[axis]) and is_known(start[axis], 0) and is_known(step[axis], 1))
    ]
    if len(cut) != 1:
        return None
    (axis,) = cut
    first, count, stride = start[axis], shape[axis], step[axis]
    if all(map(is_known, (dim(x, axis), first, count, stride))) and stride > 0:
        return _operator("Slice", [x], shape, (first,), (first + count * stride,), (axis,), (stride,))
    if not is_known(count, 1):
        return None
    return _operator("Unsqueeze", [gather(x, [convert(first)], axis)], shape, (axis,))


_KEEPS: dict[str, Condition] = {
    "softplus": _is_narrow,
    "conv_input": _can_slide,
    "argreduce": lambda x, **attrs: x.dtype is not dtypes.uint64,
    **dict.fromkeys(["softmax", "log_softmax", "relu", "sigmoid"], is_floating),
}
_LACKS: dict[str, Condition] = {
    "cumulative": lambda x, axis, combine: combine != "add",
    **dict.fromkeys("matmul gather scatter windows overlap_add expm1 log1p erfc atan2".split(), always),
    **dict.fromkeys("tan asin acos atan sinh cosh asinh acosh atanh".split(), _is_float64),
}
ONNX = BackEnd(
    _KEEPS,
    _LACKS,
    rewrites={
        "conv": _conv,
        "depthwise_conv": _depthwise_conv,
        "avg_pool": _avg_pool,
        "max_pool": _max_pool,
        "reduce": _reduce,
        "argsort": _argsort,
        "reshape": _reshape,
        "slice": _slice,
    },
)
ONNX_WITH_ATTENTION = dataclasses.replace(ONNX, rewrites={**ONNX.rewrites, "attention": _attention})
