"""Making, shaping, joining, cutting, indexing and sorting tensors."""

import numpy as np
from api.ops.rows import (
    ALL,
    BOOL,
    FLOATS,
    INDICES,
    INEXACT,
    NUMBERS,
    REALS,
    STRING,
    WIDE_FLOATS,
    Index,
    Row,
    T,
)

X, SCALAR, VECTOR, MATRIX, CUBE = T(), T(""), T("a"), T("a b"), T("a b c")
COUNT, SIZES = Index("", 5), Index("2", 4)
FIXED = T("", gradient=False)
ROUNDED = T("a+b", then=lambda x: np.round(x) + 0, gradient=False)
ORDERED = T("a b", then=np.sort, gradient=False)
PLAIN = NUMBERS + BOOL


def integer(low, high):
    return T("", low, high, "int32")


def distinct(shape):
    """Indices that are all different. They lie below their own count."""
    return T(shape, dtype="int32", then=lambda a: np.arange(a.size)[::-1].reshape(a.shape))


def padded(mode):
    return lambda x: np.pad(x, [[1, 2], [0, 1]], mode)


def scattered(combine):
    def like(x, index, updates):
        x = x.copy()
        combine.at(x, tuple(index.T), updates)
        return x

    return like


def first_occurrences(x):
    order = list(dict.fromkeys(x.tolist()))
    index = [order.index(item) for item in x.tolist()]
    return np.array(order, x.dtype), np.array(index), np.bincount(index)


MAKING = [
    Row("identity", X, dtypes=ALL, like=np.copy),
    Row("identity_n", lambda tf, x, y: tf.identity_n([x, y]), X, VECTOR),
    Row("convert_to_tensor", lambda tf, x: tf.convert_to_tensor([[x, 1], [2, x]]), SCALAR, dtypes=REALS),
    Row("constant", lambda tf, x: x + tf.constant(2, x.dtype, [2, 3]), T("2 3"), dtypes=REALS),
    Row("zeros", SIZES, dtypes=["int32"], like=np.zeros),
    Row("zeros", lambda tf, x: tf.zeros(tf.shape(x), x.dtype), X, dtypes=ALL),
    Row("ones", lambda tf, n, x: tf.ones([n, 2], x.dtype), COUNT, FIXED, dtypes=PLAIN),
    Row("fill", SIZES, SCALAR, dtypes=ALL, like=np.full),
    Row("zeros_like", X, dtypes=PLAIN, like=np.zeros_like),
    Row("ones_like", X, dtypes=PLAIN, like=np.ones_like),
    Row("ones_like", X, dtype="int64", dtypes=ALL),
    Row("eye", COUNT, COUNT, dtypes=["int32"], like=np.eye),
    Row("linalg.eye", lambda tf, x: tf.linalg.eye(tf.size(x), None, [2], x.dtype), VECTOR, dtypes=PLAIN),
    Row("range", T("", 0, 20), dtypes=INDICES + WIDE_FLOATS, gradients=0, like=np.arange),
    Row("range", T("", -9, 0), T("", 0, 9), T("", 1, 4), dtypes=WIDE_FLOATS + INDICES, gradients=0),
    Row("range", T("", 0, 9), T("", -9, 0), T("", -3, -0.5), dtypes=INDICES, like=np.arange),
    Row("linspace", SCALAR, SCALAR, integer(1, 9), dtypes=WIDE_FLOATS + INDICES, like=np.linspace),
    Row("linspace", X, T("*"), num=5, axis=-1, dtypes=WIDE_FLOATS),
    Row("meshgrid", VECTOR, T("b"), T("c"), dtypes=NUMBERS, like=np.meshgrid),
    Row("meshgrid", VECTOR, T("b"), indexing="ij"),
    Row("one_hot", T("...", -1, 5), depth=4, dtypes=(*INDICES, "uint8")),
    Row("one_hot", Index("a b", 4), COUNT, FIXED, FIXED, axis=1, dtypes=ALL),
    Row("sequence_mask", T("...", 0, 6), dtypes=INDICES),
    Row("sequence_mask", T("a", -1, 6), COUNT, dtype="float32", dtypes=INDICES),
]

SHAPING = [
    Row("shape", X, dtypes=ALL, like=lambda x: np.array(x.shape)),
    Row("shape_n", lambda tf, x, y: tf.shape_n([x, y], tf.int64), X, MATRIX),
    Row("size", X, like=np.size),
    Row("rank", X, like=np.ndim),
    Row("reshape", X, shape=[-1], dtypes=ALL, like=np.ravel),
    Row("reshape", T("a 2*b"), shape=[-1, 2], like=lambda x: x.reshape(-1, 2)),
    Row("reshape", lambda tf, x: tf.reshape(x, [tf.shape(x)[0], -1]), CUBE),
    Row("reshape", lambda tf, x: tf.reshape(x, tf.shape(x)[::-1]), X),
    Row("reshape", lambda tf, x, n: tf.reshape(x, [n, 3]), T("3 a"), integer(-1, 0)),
    Row("expand_dims", X, axis=-1, dtypes=ALL, like=lambda x: x[..., None]),
    Row("expand_dims", MATRIX, axis=1, like=lambda x: x[:, None]),
    Row("squeeze", T("a 1 b 1"), axis=[1, -1], dtypes=ALL, like=lambda x: x[:, 0, :, 0]),
    Row("squeeze", T("1 3 1 2"), like=np.squeeze),
    Row("transpose", X, dtypes=ALL, like=np.transpose),
    Row("transpose", CUBE, perm=[1, 2, 0], conjugate=True, dtypes=INEXACT),
    Row("broadcast_to", lambda tf, x, y: tf.broadcast_to(y, tf.shape(x)), X, T("*"), dtypes=ALL),
    Row(
        "broadcast_dynamic_shape", lambda tf, x, y: tf.broadcast_dynamic_shape(*tf.shape_n([y, x])), X, T("*")
    ),
    Row("ensure_shape", T("a 3"), shape=[None, 3], dtypes=ALL, like=np.copy),
]

JOINING = [
    Row("concat", lambda tf, x, y: tf.concat([x, y, x], -1), MATRIX, T("a c"), dtypes=ALL),
    Row("concat", lambda tf, x, y: tf.concat([x, y], 0), CUBE, T("d b c"), like=lambda *xs: np.vstack(xs)),
    Row("stack", lambda tf, x, y: tf.stack([x, y], -1), X, X, dtypes=ALL, like=lambda *xs: np.stack(xs, -1)),
    Row("stack", lambda tf, x, y: tf.stack([x, y, x]), X, X),
    Row("unstack", T("a 3 b"), num=3, axis=1, dtypes=ALL, like=lambda x: list(x.swapaxes(0, 1))),
    Row("split", T("a 3*b"), num_or_size_splits=3, axis=1, dtypes=ALL, like=lambda x: np.split(x, 3, 1)),
    Row("split", T("a+3 b"), num_or_size_splits=[1, -1, 2]),
    Row("split", lambda tf, x, n: tf.split(x, [n, -1]), T("N b"), Index("", "N+1")),
    Row("slice", T("a+1 b+3"), begin=[1, 1], size=[-1, 2], dtypes=ALL, like=lambda x: x[1:, 1:3]),
    Row("slice", T("a+4 b+4"), Index("2", 3), T("2", -1, 3, "int32")),
    Row(
        "strided_slice", CUBE, begin=[1, -1], end=[9, -9], strides=[2, -1], like=lambda x: x[1:9:2, -1:-9:-1]
    ),
    Row("strided_slice", MATRIX, T("2", -4, 4, "int32"), T("2", -4, 4, "int32"), end_mask=2),
    Row("strided_slice", lambda tf, x: [x[1:, ::-2], x[..., None, -1], x[:, :-1]], T("a B"), dtypes=ALL),
    Row(
        "strided_slice",
        lambda tf, x, i: [x[i], x[i - 1], x[i : i + 2], x[:i, ::-1]],
        T("N b"),
        Index("", "N"),
    ),
    Row("pad", MATRIX, paddings=[[1, 2], [0, 1]], dtypes=PLAIN, like=padded("constant")),
    Row(
        "pad", lambda tf, x, p, v: tf.pad(x, p, constant_values=v), MATRIX, Index("2 2", 3), FIXED, dtypes=ALL
    ),
    Row("pad", T("a+3 b+2"), paddings=[[1, 2], [0, 1]], mode="REFLECT", dtypes=ALL, like=padded("reflect")),
    Row("pad", T("a+2 B"), paddings=[[1, 2], [0, 1]], mode="SYMMETRIC", like=padded("symmetric")),
    Row("pad", T("a+3 b+3"), Index("2 2", 3), mode="REFLECT", like=lambda x, p: np.pad(x, p, "reflect")),
    Row("tile", CUBE, multiples=[2, 1, 3], dtypes=ALL, like=lambda x: np.tile(x, [2, 1, 3])),
    Row("tile", MATRIX, T("2", 1, 4, "int32"), like=np.tile),
    Row("repeat", X, repeats=2, dtypes=ALL, like=lambda x: np.repeat(x, 2)),
    Row("repeat", MATRIX, Index("b", 4), axis=1, like=lambda x, n: np.repeat(x, n, 1)),
    Row("repeat", MATRIX, COUNT, axis=0, like=lambda x, n: np.repeat(x, n, 0)),
    Row("roll", CUBE, shift=[1, -8], axis=[0, -1], dtypes=ALL, like=lambda x: np.roll(x, [1, -8], [0, -1])),
    Row("roll", MATRIX, integer(-9, 9), axis=1, like=lambda x, n: np.roll(x, n, 1)),
    Row("roll", MATRIX, shift=-4, axis=0, like=lambda x: np.roll(x, -4, 0)),
    Row("reverse", CUBE, axis=[0, -1], dtypes=ALL, like=lambda x: x[::-1, :, ::-1]),
    Row("reverse_sequence", T("a N c"), Index("a", "N+1"), seq_axis=1, dtypes=ALL),
    Row("reverse_sequence", T("N b c"), Index("c", "N+1", "int64"), seq_axis=0, batch_axis=2),
]

PICKING = [
    Row("gather", T("N b"), Index("...", "N"), dtypes=ALL, like=lambda x, i: x[i]),
    Row("gather", T("a N c"), Index("j k", "N", "int64"), axis=-2, like=lambda x, i: x[:, i]),
    Row("gather", T("a N c"), Index("a k", "N"), batch_dims=1),
    Row("gather", T("a b N c"), Index("a j k", "N"), axis=2, batch_dims=1),
    Row("gather", T("a N"), Index("a", "N"), batch_dims=1, like=lambda x, i: x[np.arange(len(i)), i]),
    Row("gather_nd", T("N N c"), Index("j k 2", "N"), dtypes=ALL, like=lambda x, i: x[i[..., 0], i[..., 1]]),
    Row("gather_nd", T("a N c"), Index("a k 1", "N"), batch_dims=1),
    Row("gather_nd", T("N N"), T("k 2", -2, "N+2", "int32"), bad_indices_policy="IGNORE", gradients=0),
    Row("scatter_nd", Index("k 2", 3), T("k 2"), shape=[3, 4, 2], dtypes=PLAIN),
    Row("scatter_nd", T("k 1", -2, 5, "int32"), T("k"), shape=[3], bad_indices_policy="IGNORE", gradients=0),
    Row("tensor_scatter_nd_update", T("k+2 c"), distinct("k 1"), T("k c"), dtypes=ALL),
    Row("tensor_scatter_nd_add", T("N N"), Index("k 2", "N"), T("k"), dtypes=NUMBERS, like=scattered(np.add)),
    Row("tensor_scatter_nd_sub", T("N c"), Index("j k 1", "N"), T("j k c"), dtypes=NUMBERS),
    Row("tensor_scatter_nd_max", T("N"), Index("k 1", "N"), T("k"), dtypes=REALS, like=scattered(np.maximum)),
    Row("tensor_scatter_nd_min", T("N"), Index("k 1", "N"), T("k"), dtypes=REALS, like=scattered(np.minimum)),
    Row("boolean_mask", CUBE, T("a b", dtype="bool"), dtypes=ALL, like=lambda x, mask: x[mask]),
    Row("boolean_mask", CUBE, T("b", dtype="bool"), axis=1, like=lambda x, mask: x[:, mask]),
    Row("where", T("*", dtype="bool"), X, T("*"), dtypes=ALL, like=np.where),
    Row("where", T("a b c", -1, 2), dtypes=BOOL + INDICES, like=np.argwhere),
    Row("unravel_index", Index("K", 24), dims=[2, 3, 4], dtypes=["int32"]),
    Row("dynamic_partition", CUBE, Index("a b", 3), num_partitions=3, dtypes=ALL),
    Row(
        "dynamic_stitch",
        lambda tf, i, x, y: tf.dynamic_stitch([2 * i + 1, 2 * i], [x, y]),
        distinct("a"),
        MATRIX,
        MATRIX,
        dtypes=ALL,
    ),
]

SORTING = [
    Row("sort", MATRIX, dtypes=REALS, like=np.sort),
    Row("sort", CUBE, axis=1, direction="DESCENDING", like=lambda x: -np.sort(-x, 1)),
    Row("argsort", MATRIX, axis=0, stable=True, dtypes=REALS, like=lambda x: np.argsort(x, 0, kind="stable")),
    Row("argsort", ROUNDED, direction="DESCENDING", like=lambda x: np.argsort(-x, kind="stable")),
    Row("searchsorted", T("a", then=np.sort), T("b"), dtypes=REALS, gradients=0, like=np.searchsorted),
    Row("searchsorted", ORDERED, T("a c"), side="right", out_type="int64", dtypes=INDICES + FLOATS),
    Row("unique", ROUNDED, dtypes=REALS, like=lambda x: first_occurrences(x)[:2]),
    Row("unique", VECTOR, out_idx="int64", dtypes=STRING + BOOL),
    Row("unique_with_counts", T("a+b"), dtypes=INDICES + STRING, like=first_occurrences),
]

ROWS = MAKING + SHAPING + JOINING + PICKING + SORTING
