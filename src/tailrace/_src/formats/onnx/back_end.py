"""Optimises a graph for ONNX. Composites that it has are kept, and primitives that it lacks expanded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.graph import Node, bind_sizes
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor, rank_of
from tailrace._src.core.types import TensorType, Type
from tailrace._src.formats.export.model import ExportBuilder
from tailrace._src.passes.formulas import formula
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import argsort, gather, scatter
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.linalg.matmul import contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import argreduce, identity_of, reduce
from tailrace._src.primitives.nn.windows import Ints, window_axes
from tailrace._src.primitives.sizes import Size, dim, dims, is_known, larger, product, same_size

# One of ONNX's operators that slide a window, on channels-last tensors. The attributes are ONNX's.
SLIDING = Primitive("sliding", lambda *_, type_, **attrs: type_, checks_values=True, is_private=True)
# An operator whose other inputs are constant vectors. It saves working out the sizes that do not change.
OPERATOR = Primitive("operator", lambda *_, type_, **attrs: type_, checks_values=True, is_private=True)
_EXPANSIONS: dict[str, Callable[..., Tensor | None]] = {}


class OnnxBuilder(ExportBuilder):
    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        name = primitive.name
        operands = [constant(x._value, x.dtype) if type(x) is EagerTensor else x for x in operands]
        if operands and not primitive.restage and all(x.dtype.kind in "biufc" for x in operands):
            dtype = operands[0].dtype
            is_narrow = dtype.is_floating and dtype.size <= 4
            if is_narrow and (found := _sliding(name, operands, attrs)):
                return self._keep(SLIDING, found[0], found[1] | {"type_": types[0]}, types)
            if (
                name in ("softmax", "log_softmax")
                or (name in ("relu", "sigmoid") and dtype.is_floating)
                or (name in ("softplus", "conv_input") and is_narrow and len(attrs.get("space", ())) <= 3)
                or (name == "argreduce" and dtype is not dtypes.uint64)
            ):
                return self._keep(primitive, operands, attrs, types)
            bound, given = bind_sizes(primitive, operands, attrs)
            expanded = _EXPANSIONS[name](*bound, **given) if name in _EXPANSIONS else formula(name, bound)
            if expanded is not None:
                return [expanded]
        return super().append(primitive, operands, attrs, types)

    def _keep(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        outputs: Any = self._pure(primitive, operands, attrs, types)
        if primitive.evaluate is None:
            outputs[0]._facts["value"] = None
        return outputs  # type: ignore[no-any-return]


class FinalBuilder(OnnxBuilder):
    """For a second pass, which rewrites the views that the first had to recognise as parts of a pool."""

    def append(
        self, primitive: Primitive, operands: Sequence[Tensor], attrs: dict[str, Any], types: Sequence[Type]
    ) -> Sequence[Tensor]:
        if primitive is SLIDING or primitive is OPERATOR:
            return self._keep(primitive, operands, attrs, types)
        if primitive.name in _VIEWS and operands[0].dtype.kind != "s":
            bound, given = bind_sizes(primitive, operands, attrs)
            if (result := _VIEWS[primitive.name](*bound, **given)) is not None:
                return [result]
        return super().append(primitive, operands, attrs, types)


def _made_by(x: Tensor, name: str) -> Node | None:
    node = x._node if type(x) is SymbolicTensor else None
    return node if node and node.primitive.name == name else None


def _operand(node: Node, position: int = 0) -> Tensor:
    x = node.operands[position]
    return x if x._origin is None else x._origin


def _sliding(
    name: str, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> tuple[list[Tensor], dict[str, Any]] | None:
    """Return the operands and attributes of a node that is a convolution or a pool, or finishes one."""
    x = operands[0]
    if name == "conv":
        return _slide("Conv", x, attrs, operands[1])
    if name == "max_pool":
        return _slide("MaxPool", x, attrs, kernel_shape=attrs["window"])
    if name != "reduce" or attrs["combine"] != "add":
        return None
    w = None
    if (times := _made_by(x, "multiply")) and (widened := _made_by(_operand(times), "reshape")):
        x, w = _operand(widened), _operand(times, 1)
    node = _made_by(x, "windows")
    if node is None or node.attrs["axis"] != 1 or None in (window := node.attrs["window"]):
        return None
    if rank_of(x) != 2 * len(window) + 2 or attrs["axes"] != tuple(window_axes(window)):
        return None
    if w is None:
        return _slide("AveragePool", _operand(node), node.attrs, kernel_shape=window, count_include_pad=1)
    assert widened is not None
    seen, shape = x._type.shape or (), w._type.shape or ()
    if not types.is_static(shape) or shape[:-1] != seen[len(window) + 1 :] or 0 in shape:
        return None
    if widened.attrs["shape"] != (*seen, 1):
        return None
    filters = ix.reshape(w, [*window, 1, product(shape[-2:])])
    return _slide("Conv", _operand(node), node.attrs, filters, group=shape[-2], depthwise=shape[-2:])


def _slide(
    op: str, x: Tensor, how: dict[str, Any], *filters: Tensor, **more: Any
) -> tuple[list[Tensor], dict[str, Any]] | None:
    if len(how["strides"]) > 3 or (op == "AveragePool" and set(how["dilations"]) != {1}):
        return None
    if (node := _made_by(x, "pad")) and static_value(_operand(node, 1)) == (
        -np.inf if op == "MaxPool" else 0
    ):
        low, high = node.attrs["low"], node.attrs["high"]
        pads = low[1:-1] + high[1:-1]
        if None not in pads and (low[0], low[-1], high[0], high[-1]) == (0, 0, 0, 0):  # noqa: SIM102
            # A pool's margins must be narrower than its window.
            if filters or (set(how["dilations"]) == {1} and all(map(int.__lt__, pads, how["window"] * 2))):
                x, more["pads"] = _operand(node), pads
    return [x, *filters], {"op": op, "strides": how["strides"], "dilations": how["dilations"], **more}


def _expansion(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: _EXPANSIONS.setdefault(name, function)


@_expansion("matmul")
def _matmul(a: Tensor, b: Tensor, batch: int, inner: int) -> Tensor | None:
    if inner == 1 and rank_of(b) == batch + 2 and (rank_of(a) == batch + 2 or (not batch and rank_of(a) > 2)):
        return None
    left, right, cut = dims(a), dims(b), rank_of(a) - inner
    rows, columns, depth = left[batch:cut], right[batch + inner :], product(left[cut:])
    a = ix.reshape(a, [*left[:batch], product(rows), depth])
    b = ix.reshape(b, [*left[:batch], depth, product(columns)])
    return ix.reshape(contract(a, b, batch), left[:batch] + rows + columns)


def _flat_index(x: Tensor, indices: Sequence[Tensor], axis: int) -> tuple[Tensor, Tensor]:
    """Merge the indexed axes into one. Indices that were out of range still are."""
    shape, end = dims(x), axis + len(indices)
    first, *rest = (ew.cast(index, dtypes.int64) for index in indices)
    flat, fits = first, (first >= 0) & (first < shape[axis])
    for index, n in zip(rest, shape[axis + 1 :]):
        flat, fits = flat * n + index, fits & (index >= 0) & (index < n)
    merged = ix.reshape(x, [*shape[:axis], product(shape[axis:end]), *shape[end:]])
    return merged, ew.select(fits, flat, -1) if rest else first


@_expansion("gather")
def _gather(x: Tensor, *indices: Tensor, axis: int) -> Tensor | None:
    if len(indices) < 2:
        return None if indices else x
    merged, index = _flat_index(x, indices, axis)
    return gather(merged, [index], axis)


@_expansion("scatter")
def _scatter(x: Tensor, updates: Tensor, *indices: Tensor, axis: int, combine: str) -> Tensor | None:
    if len(indices) == 1 and rank_of(indices[0]) == 1:
        return None
    if not indices:
        one = scatter(ix.insert_axes(x, [0]), ix.insert_axes(updates, [0]), [ix.iota(1)], 0, combine)
        return ix.take(one, 0)
    merged, index = _flat_index(x, indices, axis)
    count, shape = product(dims(index)), dims(merged)
    updates = ix.reshape(updates, [*shape[:axis], count, *shape[axis + 1 :]])
    return ix.reshape(scatter(merged, updates, [ix.reshape(index, [count])], axis, combine), dims(x))


def _taps(places: Size, window: Size, stride: int, dilation: int) -> Tensor:
    return ix.insert_axes(ix.iota(places) * stride, [1]) + ix.iota(window) * dilation


def _places_first(rank: int, axis: int, count: int) -> list[int]:
    """The permutation from [place, offset, place, offset...] to [places..., offsets...]."""
    end = axis + 2 * count
    return [*range(axis), *range(axis, end, 2), *range(axis + 1, end, 2), *range(end, rank)]


def _windows(x: Tensor, window: Sequence[Size], axis: int, strides: Ints, dilations: Ints) -> Tensor:
    for i, (n, k, s, d) in enumerate(zip(dims(x)[axis:], window, strides, dilations)):
        x = gather(x, [_taps(larger((n - (k - 1) * d - 1) // s + 1, 0), k, s, d)], axis + 2 * i)
    return ix.transpose(x, _places_first(rank_of(x), axis, len(window)))


@_expansion("overlap_add")
def _overlap_add(x: Tensor, space: Sequence[Size], axis: int, strides: Ints, dilations: Ints) -> Tensor:
    perm = _places_first(rank_of(x), axis, len(space))
    x = ix.transpose(x, sorted(range(len(perm)), key=perm.__getitem__))
    for i, (n, s, d) in enumerate(zip(space, strides, dilations), axis):
        shape = dims(x)
        total = ix.zeros([*shape[:i], n, *shape[i + 2 :]], x.dtype)
        x = scatter(total, x, [_taps(shape[i], shape[i + 1], s, d)], i, "add")
    return x


@_expansion("cumulative")
def _cumulative(x: Tensor, axis: int, combine: str) -> Tensor | None:
    """Each round combines an element with the one that is twice as far back as in the last round."""
    if combine == "add":
        return None
    count, start = dim(x, axis), constant(identity_of(combine, x.dtype), x.dtype)
    logical = {"maximum": ew.bitwise_or, "minimum": ew.bitwise_and}
    function = logical[combine] if x.dtype is dtypes.bool_ else getattr(ew, combine)

    def double(_: Tensor, reach: Tensor, y: Tensor) -> list[Tensor]:
        low = [reach if i == axis else 0 for i in range(rank_of(x))]
        earlier = ix.slice_(ix.pad(y, low, [0] * len(low), start), [0] * len(low), dims(x))
        return [reach * 2 < count, reach * 2, function(y, earlier)]

    one = convert(1, dtypes.int64)
    return loop(double, [one < count, one, x])[2]


def _signed(x: Tensor) -> Tensor:
    """Return int64 values in the order of uint64 ones."""
    return ew.cast(x ^ 2**63, dtypes.int64)


@_expansion("reduce")
def _reduce(x: Tensor, axes: Ints, combine: str) -> Tensor | None:
    if (
        combine not in ("maximum", "minimum")
        or x.dtype.is_floating
        or x.dtype in (dtypes.int32, dtypes.int64)
    ):
        return None
    if x.dtype is dtypes.uint64:
        return ew.cast(reduce(_signed(x), axes, combine), x.dtype) ^ 2**63
    # An empty reduction gives the limit of the narrow dtype.
    wide = reduce(ew.cast(x, dtypes.int64 if x.dtype.size == 4 else dtypes.int32), axes, combine)
    return ew.cast(getattr(ew, combine)(wide, int(identity_of(combine, x.dtype))), x.dtype)


@_expansion("argreduce")
def _argreduce(x: Tensor, axis: int, combine: str) -> Tensor:
    return argreduce(_signed(x), axis, combine)


@_expansion("argsort")
def _argsort(x: Tensor, count: tuple[Size], descending: bool) -> Tensor | None:
    return argsort(_signed(x), descending, count[0]) if x.dtype is dtypes.uint64 else None


def _operator(op: str, x: Tensor, shape: Sequence[Size], *constants: Ints) -> Tensor:
    node = _made_by(x, "operator")
    if op == "Squeeze" and node and (node.attrs["op"], node.attrs["constants"]) == ("Unsqueeze", constants):
        return _operand(node)
    type_ = TensorType(x.dtype, tuple(n if is_known(n) else None for n in shape))
    y = apply(OPERATOR, x, op=op, constants=constants, type_=type_)
    assert isinstance(y, SymbolicTensor)
    y._facts.update({("dim", axis): n for axis, n in enumerate(shape) if not is_known(n)})
    return y


def _reshape(x: Tensor, shape: Sequence[Size]) -> Tensor | None:
    old, new = ([n for n in sizes if not is_known(n, 1)] for sizes in (dims(x), shape))
    if all(map(is_known, shape)) or len(old) != len(new) or not all(map(same_size, old, new)):
        return None
    for op, sizes, result in (("Squeeze", dims(x), new), ("Unsqueeze", shape, shape)):
        if ones := tuple(axis for axis, n in enumerate(sizes) if is_known(n, 1)):
            x = _operator(op, x, result, ones)
    return x


def _slice(x: Tensor, start: Sequence[Size], shape: Sequence[Size], step: Sequence[Size]) -> Tensor | None:
    spans = enumerate(zip(dims(x), start, shape, step))
    cut = {i: s for i, s in spans if not (same_size(s[0], s[2]) and is_known(s[1], 0) and is_known(s[3], 1))}
    if len(cut) != 1:
        return None
    ((axis, (n, first, count, stride)),) = cut.items()
    if all(map(is_known, (n, first, count, stride))) and stride > 0:
        return _operator("Slice", x, shape, (first,), (first + count * stride,), (axis,), (stride,))
    if not is_known(count, 1):
        return None
    row = gather(x, [convert(first)], axis)
    return _operator("Unsqueeze", row, shape, (axis,))


_VIEWS: dict[str, Callable[..., Tensor | None]] = {"windows": _windows, "reshape": _reshape, "slice": _slice}
