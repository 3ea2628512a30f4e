"""Ops that make, reshape, join, cut and index tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tailrace._src.api.array import blocks, creation, gathering, joining, shaping
from tailrace._src.api.array.joining import SliceMasks
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Shape
from tailrace._src.formats.graphdef.read.adapters import Converter, binary, ternary, unary
from tailrace._src.formats.graphdef.read.adjoints import transposed
from tailrace._src.formats.graphdef.read.shape_vectors import joined_sizes, sizes_in
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import scatter
from tailrace._src.primitives.control.rank_rules import length_of, sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_axis, as_sizes, dims, minus, total
from tailrace._src.values.slicing import getitem, region

# The most outputs that one op may ask for.
_MOST_PARTS = 1 << 14


def _parts(count: int) -> int:
    if not 0 <= count <= _MOST_PARTS:
        raise ValueError(f"cannot make {count} outputs")
    return count


def _is_first(axis: Tensor) -> bool:
    known = static_value(axis)
    return known is not None and known.ravel().tolist() in ([0], [-1])


def _pack(*parts: Tensor, axis: int = 0) -> Tensor:
    if axis in (0, -1) and (sizes := joined_sizes(parts, 0)):
        return ix.size_tensor(sizes, parts[0].dtype)
    return joining.stack(list(parts), axis)


def _concat(*inputs: Tensor) -> Tensor:
    *parts, axis = inputs
    if _is_first(axis) and (sizes := joined_sizes(parts, 1)):
        return ix.size_tensor(sizes, parts[0].dtype)
    return joining.concat(parts, axis)


def gather(x: Tensor, indices: Tensor, axis: Any = 0, *, batch_dims: int = 0) -> Tensor:
    """Convert GatherV2."""
    is_plain = x.ndim == 1 and not batch_dims and (type(axis) is int or _is_first(axis))
    if is_plain and (sizes := sizes_in(x)) and static_value(indices) is not None:
        picks = sizes_in(indices)
        if picks is not None and all(0 <= i < len(sizes) for i in picks):
            picked = tuple(sizes[i] for i in picks)
            return ix.size_tensor(picked if indices.ndim else picked[0], x.dtype)
    return gathering.gather(x, indices, axis=axis, batch_dims=batch_dims)


def _stitch(*inputs: Tensor) -> Tensor:
    indices, data = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    places = [None if static_value(i) is None else sizes_in(i) for i in indices]
    parts = list(map(sizes_in, data))
    if None not in places + parts and all(i._type.shape == x._type.shape for i, x in zip(indices, data)):
        found = {i: n for where, part in zip(places, parts) for i, n in zip(where or (), part or ())}
        if found.keys() == set(range(len(found))):
            return ix.size_tensor(tuple(found[i] for i in range(len(found))), data[0].dtype)
    return gathering.dynamic_stitch(list(indices), list(data))


def _slice(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    sliced = joining.slice_(x, begin, size)
    start, count = static_value(begin), sliced._type.shape
    if x.ndim == 1 and start is not None and count and count[0] is not None and (sizes := sizes_in(x)):
        return ix.size_tensor(sizes[start.item() :][: count[0]], x.dtype)
    return sliced


@op(result=1)
def _concat_offset(axis: Tensor, *shapes: Tensor) -> list[Tensor]:
    sizes = list(map(as_sizes, shapes))
    rank = len(sizes[0])
    along = as_axis(axis, rank)
    starts = [total([shape[along] for shape in sizes[:i]]) for i in range(len(sizes))]
    return [
        ix.size_tensor(tuple(n if a == along else 0 for a in range(rank)), shapes[0].dtype) for n in starts
    ]


def with_masks(function: Converter) -> Converter:
    """Return a converter that calls a function with its inputs and then a strided slice's five masks."""

    def converter(
        *inputs: Tensor,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Any:
        return function(
            *inputs, SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        )

    return converter


@op(begin=1, end=1, strides=1)
def _strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, masks: SliceMasks) -> Tensor:
    key = masks.key(begin, end, strides)
    # A lone key lets `getitem` look into a shape.
    return getitem(x, key[0] if len(key) == 1 and not isinstance(key[0], Tensor) else key)


def _strided_slice_grad(
    shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, g: Tensor, masks: SliceMasks
) -> Tensor:
    return _slice_update(creation.zeros(shape, g.dtype), begin, end, strides, g, masks)


@op(result="x")
def _slice_update(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, part: Tensor, masks: SliceMasks
) -> Tensor:
    found = region(x, masks.key(begin, end, strides))
    return ix.update_slice(
        x, ix.reshape(ix.broadcast(part, found.shape), found.lengths), found.start, found.step
    )


@op(x="y", y="x")
def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # Here a vector chooses rows.
    if rank_of(condition) == 1:
        condition = ix.insert_axes(condition, range(1, rank_of(x)))
    return ew.select(condition, x, y)


@op(g=length_of("paddings"), paddings=2)
def _mirror_pad_grad(g: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    pairs = joining.as_pairs(paddings, rank_of(g), "MirrorPadGrad")
    shape = ix.size_tensor(
        tuple(minus(n, low + high) for n, (low, high) in zip(dims(g), pairs)), dtypes.int64
    )
    return transposed(lambda x: joining.pad(x, pairs, mode), shape, g)


@op(x=length_of("paddings"), paddings=2, value=0)
def _pad(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    pairs = joining.as_pairs(paddings, rank_of(x), "pad")
    return ix.pad(x, [low for low, _ in pairs], [high for _, high in pairs], value)


@op(result=sizes_of("shape"))
def _sparse_to_dense(indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    indices = ix.insert_axes(indices, range(rank_of(indices), 2))
    whole, updates = ix.broadcast(default, as_sizes(shape)), ix.broadcast(values, dims(indices)[:1])
    return gathering.tensor_scatter_nd_update(whole, indices, updates)


def _tensor_scatter(combine: str) -> Callable[..., Tensor]:
    def converter(x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: str = "") -> Tensor:
        return scatter_nd(x, indices, updates, combine, bad_indices_policy)

    return converter


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: str, policy: str) -> Tensor:
    """Apply one of the `tensor_scatter_nd` functions, by the end of its name."""
    if combine != "Update":
        function = getattr(gathering, f"tensor_scatter_nd_{combine.lower()}")
        return function(x, indices, updates, policy)  # type: ignore[no-any-return]
    if policy == "IGNORE":
        raise NotImplementedError("it ignores bad indices")
    return gathering.tensor_scatter_nd_update(x, indices, updates)


def _ensure_shape(x: Tensor, *, shape: Shape) -> Tensor:
    return ix.refine(x, shape)


OPS: dict[str, Converter] = {
    "Const": lambda *, value: value.tensor(),
    "PlaceholderWithDefault": lambda x, *, shape: x,
    "GuaranteeConst": lambda x: x,
    "DeepCopy": lambda x: x,
    "StopGradient": unary(ew.stop_gradient),
    "PreventGradient": lambda x, *, message="": ew.stop_gradient(x),
    "EnsureShape": _ensure_shape,
    "Shape": lambda x, *, out_type=dtypes.int32: shaping.shape(x, out_type),
    "ShapeN": lambda *xs, out_type=dtypes.int32: shaping.shape_n(xs, out_type),
    "Size": lambda x, *, out_type=dtypes.int32: shaping.size(x, out_type),
    "Rank": unary(shaping.rank),
    "Reshape": binary(shaping.reshape),
    "ExpandDims": binary(shaping.expand_dims),
    "Squeeze": lambda x, *, squeeze_dims=(): shaping.squeeze(x, list(squeeze_dims) or None),
    "Transpose": binary(shaping.transpose),
    "ConjugateTranspose": lambda x, perm: shaping.transpose(x, perm, conjugate=True),
    "BroadcastTo": binary(shaping.broadcast_to),
    "BroadcastArgs": binary(shaping.broadcast_dynamic_shape),
    "Fill": binary(creation.fill),
    "Empty": lambda shape, *, dtype, init=False: creation.zeros(shape, dtype),
    "OnesLike": unary(creation.ones_like),
    "Range": lambda start, limit, delta: creation.range_(start, limit, delta, start.dtype),
    "LinSpace": ternary(creation.linspace),
    "OneHot": lambda x, depth, on, off, *, axis=-1: creation.one_hot(x, depth, on, off, axis),
    "Pack": _pack,
    "Unpack": lambda x, *, num, axis=0: joining.unstack(x, _parts(num), axis),
    "ConcatV2": _concat,
    "Concat": lambda axis, *parts: _concat(*parts, axis),
    "ConcatOffset": _concat_offset,
    "Split": lambda axis, x, *, num_split: joining.split(x, _parts(num_split), axis),
    "SplitV": lambda x, sizes, axis, *, num_split: joining.split(x, sizes, axis, _parts(num_split)),
    "Slice": _slice,
    "StridedSlice": with_masks(_strided_slice),
    "StridedSliceGrad": with_masks(_strided_slice_grad),
    "TensorStridedSliceUpdate": with_masks(_slice_update),
    "InplaceUpdate": lambda x, rows, values: scatter(x, values, [rows]),
    "InplaceAdd": lambda x, rows, values: scatter(x, values, [rows], 0, "add"),
    "Pad": binary(_pad),
    "PadV2": lambda x, paddings, value: _pad(x, paddings, ew.stop_gradient(value)),
    "MirrorPad": lambda x, paddings, *, mode: joining.pad(x, paddings, mode),
    "MirrorPadGrad": _mirror_pad_grad,
    "Tile": binary(joining.tile),
    "Roll": ternary(joining.roll),
    "ReverseV2": binary(joining.reverse),
    "ReverseSequence": lambda x, lengths, *, seq_dim, batch_dim=0: joining.reverse_sequence(
        x, lengths, seq_dim, batch_dim
    ),
    "SpaceToBatchND": ternary(blocks.space_to_batch_nd),
    "BatchToSpaceND": ternary(blocks.batch_to_space),
    "Gather": binary(gather),
    "GatherV2": gather,
    "GatherNd": lambda x, indices, *, bad_indices_policy="": gathering.gather_nd(
        x, indices, bad_indices_policy=bad_indices_policy
    ),
    "ScatterNd": lambda indices, updates, shape, *, bad_indices_policy="": gathering.scatter_nd(
        indices, updates, shape, bad_indices_policy
    ),
    **{f"TensorScatter{kind}": _tensor_scatter(kind) for kind in ("Update", "Add", "Sub", "Min", "Max")},
    "SparseToDense": _sparse_to_dense,
    "Where": unary(gathering.where),
    "Select": _select,
    "SelectV2": ternary(ew.select),
    "UnravelIndex": binary(gathering.unravel_index),
    "DynamicPartition": lambda x, owners, *, num_partitions: gathering.dynamic_partition(
        x, owners, _parts(num_partitions)
    ),
    "DynamicStitch": _stitch,
    "ParallelDynamicStitch": _stitch,
}
