"""Sparse tensors and sets. A row makes its sparse operands from dense ones and masks, and returns parts."""

import numpy as np
from api.ops.rows import COMPLEX, INDICES, STRING, WIDE_FLOATS, Index, Row, T

NUMBERS = (*WIDE_FLOATS, *INDICES)


def masked(shape, **how):
    return T(shape, **how), Index(shape, 2)


def sparse(tf, x, mask):
    indices = tf.where(mask > 0)
    return tf.SparseTensor(indices, tf.gather_nd(x, indices), tf.shape(x, tf.int64))


def on_sparse(names, call, *inputs, count=1, **how):
    """The first `count` pairs of inputs become sparse tensors. Their ranks must be known."""

    def run(tf, *xs):
        made = [sparse(tf, *xs[2 * i : 2 * i + 2]) for i in range(count)]
        return tf.nest.flatten(call(tf, *made, *xs[2 * count :]), expand_composites=True)

    return Row(names, run, *inputs, **{"dtypes": NUMBERS, "gradients": 1, "any_rank": False, **how})


def products(tf, a, b, c):
    times, turned = tf.sparse.sparse_dense_matmul, tf.transpose
    # With the sparse matrix on the right, TensorFlow conjugates the result.
    on_the_right = [] if b.dtype.is_complex else [times(turned(c), a), times(b, a, True, True)]
    return times(a, b), times(a, turned(c), True, True), on_the_right


def reshaped(tf, a):
    flat = tf.sparse.reshape(a, [-1, 2])
    return flat, tf.sparse.transpose(a, [2, 0, 1]), tf.sparse.expand_dims(flat, 1), tf.sparse.reset_shape(a)


def cut(tf, a, b):
    whole = tf.sparse.concat(1, [a, b], expand_nonconcat_dims=True)
    return whole, tf.sparse.split(whole, 2, -1), tf.sparse.slice(whole, [0, 1], [2, 99])


def bags(tf, ids, weights, table):
    weights = ids.with_values(tf.cast(weights.values, table.dtype)[: tf.size(ids.values)])
    return [
        tf.nn.embedding_lookup_sparse(table, tf.abs(ids), None),
        tf.nn.embedding_lookup_sparse(table, tf.abs(ids), weights, "sqrtn"),
        tf.nn.safe_embedding_lookup_sparse(table, ids, weights, default_id=1),
        tf.nn.safe_embedding_lookup_sparse(table, tf.sparse.expand_dims(ids, 0), combiner="sum"),
    ]


def segments(tf, x, indices, ids):
    chosen = x, indices, ids
    return (
        tf.sparse.segment_sum(*chosen),
        tf.sparse.segment_mean(*chosen, 5),
        tf.sparse.segment_sqrt_n(*chosen),
    )


def sets(tf, a, b):
    return tf.sets.union(a, a), tf.sets.intersection(b, a), tf.sets.difference(a, b), tf.sets.size(a)


def counted(tf, a):
    return tf.sparse.bincount(a, axis=-1, maxlength=3), tf.math.bincount(a), tf.sparse.to_indicator(a, 5)


def decoded(tf, logits, lengths):
    greedy = tf.nn.ctc_greedy_decoder(logits, lengths)
    searched = tf.nn.ctc_beam_search_decoder(logits, lengths, beam_width=40, top_paths=2)
    return tf.nest.flatten([greedy, searched], expand_composites=True)


def round_trip(tf, x, mask):
    parts = tf.sparse.from_dense(tf.where(mask > 0, x, tf.zeros_like(x)))
    return parts.indices, parts.values, tf.sparse.to_dense(parts)


ROWS = [
    Row(
        "sparse.from_dense sparse.to_dense",
        round_trip,
        *masked("A b"),
        dtypes=NUMBERS + STRING,
        gradients=0,
    ),
    on_sparse(
        "sparse.sparse_dense_matmul",
        products,
        *(*masked("a b"), T("b c"), T("a c")),
        dtypes=(*WIDE_FLOATS, "float16", *COMPLEX),
        gradients=2,
        sound_orders=0,
        tolerance=3,
    ),
    on_sparse(
        "sparse.add",
        lambda tf, a, b, x: (tf.sparse.add(a, b), tf.sparse.add(a, b, 1), tf.sparse.add(x, a)),
        *(*masked("A B"), *masked("A B"), T("A B")),
        count=2,
    ),
    on_sparse(
        "sparse.maximum sparse.minimum sparse.reduce_max",
        lambda tf, a, b: (tf.sparse.maximum(a, b), tf.sparse.minimum(a, b), tf.sparse.reduce_max(a, 0, True)),
        *(*masked("A B"), *masked("A B")),
        count=2,
        gradients=0,
        costly=True,
    ),
    on_sparse(
        "sparse.reduce_sum sparse.softmax",
        lambda tf, a, x: (tf.sparse.reduce_sum(a * x, [0, -1]), tf.sparse.softmax(a / (x * x + 1))),
        *(*masked("A B C"), T("B 1")),
        dtypes=WIDE_FLOATS,
        costly=True,
    ),
    on_sparse(
        "sparse.reshape sparse.transpose sparse.expand_dims sparse.reset_shape", reshaped, *masked("A 2 B")
    ),
    on_sparse(
        "sparse.concat sparse.split sparse.slice",
        cut,
        *masked("A B"),
        *masked("C D"),
        count=2,
        gradients=0,
        costly=True,
    ),
    on_sparse(
        "sparse.fill_empty_rows sparse.retain sparse.map_values",
        lambda tf, a: tf.sparse.fill_empty_rows(
            tf.sparse.map_values(tf.square, tf.sparse.retain(a, a.values > 0)), 7
        ),
        *masked("A B"),
        costly=True,
    ),
    on_sparse(
        "nn.embedding_lookup_sparse nn.safe_embedding_lookup_sparse",
        lambda tf, ids, weights, table: bags(tf, ids, sparse(tf, weights, tf.ones_like(weights)), table),
        *(*masked("A B", low=-1, high=4, dtype="int64"), T("A B", 0.5, 2), T("4 C")),
        dtypes=WIDE_FLOATS,
        costly=True,
    ),
    Row(
        "sparse.segment_sum sparse.segment_mean sparse.segment_sqrt_n",
        segments,
        *(T("N m"), Index("k", "N"), Index("k", 5, then=np.sort)),
        dtypes=WIDE_FLOATS,
        gradients=1,
    ),
    on_sparse(
        "sets.union sets.intersection sets.difference sets.size",
        sets,
        *(*masked("A B C"), T("A B D")),
        dtypes=INDICES + STRING,
        costly=True,
    ),
    on_sparse(
        "sparse.bincount sparse.to_indicator",
        counted,
        *masked("A B", low=0, high=5),
        dtypes=INDICES,
        costly=True,
    ),
    on_sparse(
        "sparse.cross sparse.cross_hashed",
        lambda tf, a, b: (tf.sparse.cross([a, b]), tf.sparse.cross_hashed([b, a, a], 1000)),
        *(*masked("A B"), T("A C", dtype="int64")),
        dtypes=STRING + INDICES,
        costly=True,
    ),
    on_sparse(
        "edit_distance",
        lambda tf, a, b: tf.edit_distance(a, b),
        *(*masked("A B+3", low=0), *masked("A C+3", low=0)),
        count=2,
        dtypes=INDICES + STRING,
        costly=True,
    ),
    Row(
        "nn.ctc_greedy_decoder nn.ctc_beam_search_decoder",
        decoded,
        *(T("4 B 3"), T("B", 1, 5, "int32")),
        dtypes=["float32"],
        gradients=0,
        tolerance=10,
        costly=True,
    ),
]
