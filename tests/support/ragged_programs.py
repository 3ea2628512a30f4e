"""Expressions over ragged tensors, for comparing eager mode, compiled code, saved models and TensorFlow."""

import numpy as np

# Each is nested lists, a dtype and a ragged rank. With 0 it is a dense tensor.
INPUTS = {
    "a": ([[3.0, 1.0, 4.0, 1.5], [], [5.0, 9.0, 2.0], [6.0]], "float32", 1),
    "b": ([[1.0], [2.0, 7.0], [], [8.0, -1.0]], "float32", 1),
    "c": ([[[1.0, 2.0], [], [3.0]], [[4.0, -5.0, 6.0]], [], [[], [7.0]]], "float32", 2),
    "v": ([[[1.0, 2.0], [3.0, -4.0]], [], [[5.0, 6.0]], [[0.5, 0.0], [1.0, 2.5], [7.0, 8.0]]], "float32", 1),
    "i": ([[0, 3, 3], [1], [], [2, 0]], "int32", 1),
    "e": ([[], [], [], []], "float32", 1),
    "w": ([["a", "bb", "ccc"], [], ["dd"], ["é", "f"]], "string", 1),
    "d": ([[1.0, 2.0, 0.0], [0.0, 0.0, 0.0], [3.0, 0.0, 4.0], [5.0, 0.0, 0.0]], "float32", 0),
    "n": ([2, 0, 3, 1], "int32", 0),
    "s": (["the  naïve cat", "", "雨 が,降る", "x"], "string", 0),
}

GROUPS = {
    "factories": """
        R.from_row_lengths(a.values, [1, 0, 7])
        R.from_row_splits(a.values, tf.constant([0, 8, 8], tf.int32))
        R.from_row_starts(a.values, [0, 2, 2])
        R.from_row_limits(a, [1, 4])
        R.from_value_rowids(d, [0, 0, 2, 2], nrows=5)
        R.from_value_rowids(a.values, a.value_rowids())
        R.from_uniform_row_length(a, 2)
        R.from_nested_row_splits(c.flat_values, c.nested_row_splits)
        R.from_nested_row_lengths(c.flat_values, c.nested_row_lengths())
        R.from_nested_value_rowids(c.flat_values, c.nested_value_rowids())
        R.from_tensor(d)
        R.from_tensor(d, lengths=n * 2 - 1)
        R.from_tensor(d, padding=0.0)
        R.from_tensor(c.to_tensor(), lengths=c.nested_row_lengths())
        R.from_tensor(c.to_tensor(), padding=0.0, ragged_rank=2)
        R.from_tensor(v.to_tensor(), padding=[0.0, 0.0])
        R.from_sparse(a.to_sparse())
        tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1)
        tf.ragged.constant([np.arange(3), np.arange(1)], tf.float32)
        tf.ragged.constant([[], [[]]])
        tf.ragged.constant([[]], inner_shape=(2,), ragged_rank=1)
        tf.ragged.range(n)
        tf.ragged.range(9, n, -2)
        tf.ragged.range(0.5, tf.cast(n, tf.float32), 0.75)
        tf.ragged.row_splits_to_segment_ids(a.row_splits)
        tf.ragged.segment_ids_to_row_splits(a.value_rowids(), 6)
    """,
    "members": """
        (a.row_starts(), a.row_limits(), a.row_lengths(), a.nrows(), a.nrows(tf.int32))
        (c.row_lengths(2), v.row_lengths(2), c.row_lengths(0))
        (c.bounding_shape(), v.bounding_shape(1), v.bounding_shape([0, 2]), e.bounding_shape())
        (c.merge_dims(0, 1), c.merge_dims(1, 2), c.merge_dims(0, -1), v.merge_dims(1, 2))
        (a.with_values(a.values * 2), c.with_flat_values(c.flat_values[:, None]))
        c.with_row_splits_dtype(tf.int32).nested_row_splits
        a[None].uniform_row_length
        (a.to_tensor(), c.to_tensor(-1.0), v.to_tensor([9.0, 8.0]), w.to_tensor("?"), e.to_tensor())
        (a.to_tensor(shape=[None, 2]), c.to_tensor(shape=[6, 2, 4]), v.to_tensor(7.0, shape=[3, None, 2]))
        a.to_tensor(shape=tf.shape(d))
        (tf.sparse.to_dense(c.to_sparse()), v.to_sparse().indices)
        (tf.size(c), tf.rank(v))
    """,
    "shapes": """
        (tf.shape(a)[0], tf.shape(v)[-1], tf.shape(v).inner_shape)
        (tf.zeros(tf.shape(c)), tf.ones(tf.shape(v), tf.int32), tf.fill(tf.shape(a), "x"))
        (tf.reshape(tf.range(8), tf.shape(a)), tf.reshape(v, [-1]))
        tf.broadcast_to(d[:, :1], tf.shape(a))
        tf.ones(tf.experimental.DynamicRaggedShape.from_lengths([2, (1, 2), 3]))
        [tf.ones(tf.shape(c)[:count]) for count in (0, 1, 2, 3)] + [tf.ones(tf.shape(v)[:-1])]
        tf.ones(Shape([Partition.from_row_lengths(n), Partition.from_value_rowids(i.values * 0, 6)], [6, 2]))
        [(p.row_lengths(), p.nvals(), p.offsets_in_rows()) for p in [Partition.from_row_splits(a.row_splits)]]
        tf.ones(Shape(tf.shape(c).row_partitions, tf.shape(c).inner_shape))
        tf.ones(tf.broadcast_dynamic_shape(tf.shape(a[:, :, None]), tf.shape(v[:1, :1].to_tensor())))
    """,
    "subscripts": """
        (a[0], a[-1], a[n[0]], c[0], c[0, 2, 0], v[3, 1], a[2, 1:])
        (a[1:], a[:-1], a[::-1], a[9:], c[1::2], a[n[3] : n[2]])
        (a[:, :2], a[:, -2:], a[:, ::-1], a[:, 1::2], a[:, 2:0:-1], a[:, : n[0]], e[:, 1:])
        (c[:, 1:, :1], c[..., -1:], v[:, :, 0], v[..., ::-1], c[0, :, 1:])
        (a[None], a[:, None], a[:, :, None], v[:, :, None, 1])
    """,
    "gathers": """
        (tf.gather(a, n), tf.gather(c, [[3, 0], [0, 1]]), tf.gather(a, 2), tf.gather(w, n))
        (tf.gather(d, i), tf.gather(a, i))
        (tf.gather(v, [1, 1, 0], axis=2), tf.gather(d, i % 3, axis=1))
        tf.gather(a, tf.zeros_like(a, tf.int32)[:, :2], batch_dims=1)
        tf.gather(d, i % 3, batch_dims=1)
        tf.gather(c, tf.zeros_like(c, tf.int32), batch_dims=2)
        (tf.gather_nd(c, [[0, 2], [1, 0]]), tf.gather_nd(v, [[3, 2, 1]]), tf.gather_nd(a, [[2], [0]]))
        (tf.ragged.boolean_mask(a, a > 2), tf.ragged.boolean_mask(c, c > 1), tf.ragged.boolean_mask(d, d > 0))
        (tf.ragged.boolean_mask(c, n > 1), tf.ragged.boolean_mask(v, v[:, :, 0] > 1))
        (tf.where(a > 2, a, -a), tf.where(c > 2, c, 0.0), tf.where(c > 2), tf.where(n[:, None] > 1, a, 1.0))
        tf.nn.embedding_lookup(d, i, max_norm=2.0)
        tf.dynamic_partition(a, n % 2, 2)
        tf.ragged.stack_dynamic_partitions(d, n % 2, 3)
    """,
    "joins": """
        (tf.concat([a, b], 0), tf.concat([a, b, e], 1), tf.concat([d, a], -1), tf.concat([a, d], 0))
        (tf.concat([c, c], 1), tf.concat([c, c * 2], 2), tf.concat([v, v], 2), tf.concat([v, c], 0))
        tf.concat([tf.fill([4, 1], "#"), w], 1)
        (tf.stack([a, b]), tf.stack([a, b], 1), tf.stack([a, a * 2], 2))
        (tf.ragged.stack([a[0], a[1], b[1]]), tf.ragged.stack([d, d[:2, :1]]))
        tf.ragged.stack([v.to_tensor(), v.to_tensor()[:2, :1]])
        (tf.tile(a, [2, 1]), tf.tile(c, [1, 2, 2]), tf.tile(v, [2, 0, 2]))
        (tf.reverse(a, [1]), tf.reverse(c, [0, -1]))
        (tf.expand_dims(a, 0), tf.expand_dims(c, 1), tf.expand_dims(c, 2), tf.expand_dims(a, -1))
        (tf.squeeze(a[:, None], [1]), tf.squeeze(v[:1, :, :1], [0, 2]))
        tf.split(a, [1, 3])
    """,
    "elementwise": """
        (a + 1, 2 - a, a * a, a / 2, a // 2, a % 2, a**2, -a, abs(c), i / 2, a > 2, (a > 2) & ~(a > 5))
        (a == 4.0, a != a, tf.equal(w, "a"))
        (a + d[:, :1], d[:, :1] * a, d[:, 0, None, None] - c, v * [1.0, 2.0], v + d[:, None, :2])
        (a + a[:, :], a + tf.reverse(a, [1]), v * v[:, :, :1], a[:, :, None] + d[0], a[None] + a)
        tf.ragged.constant([[1.0, 2.0]]) + d[:, :1]
        R.from_tensor(d) + d[0]
        (tf.exp(a), tf.nn.relu(c), tf.cast(a, tf.int32), tf.clip_by_value(v, 0.0, 2.0), tf.zeros_like(c))
        (tf.maximum(a, 3.0), tf.math.squared_difference(2.0, a), tf.add_n([a, a, a]), tf.identity(a))
        (tf.one_hot(i, 4), tf.bitcast(i, tf.float32) * 0, tf.stop_gradient(a))
        tf.ragged.map_flat_values(tf.matmul, v, d[:2])
        tf.ragged.map_flat_values(lambda x, y: x * y, a, y=a + 1)
        tf.nn.dropout(a, 0.0)
    """,
    "reductions": """
        [tf.reduce_sum(a, axis) for axis in (None, 0, 1)]
        [tf.reduce_sum(c, axis) for axis in (0, 1, 2, [1, 2], [0, 2])]
        [tf.reduce_max(v, axis) for axis in (0, 1, -1)]
        (tf.reduce_min(c, 1), tf.reduce_prod(a, 1), tf.reduce_max(i, 1), tf.reduce_sum(e, 1))
        (tf.reduce_any(a > 4, 1), tf.reduce_all(c > 1, 2))
        (tf.reduce_sum(c, 1, keepdims=True), tf.reduce_max(a, 1, keepdims=True))
        [tf.reduce_mean(v, axis) for axis in (None, 0, 1, 2, [1, 2])]
        (tf.reduce_mean(i, 1), tf.reduce_mean(c, 1))
        (tf.math.reduce_variance(a, 1), tf.math.reduce_std(a, 0), tf.math.reduce_variance(c, 1))
        (a - tf.reduce_mean(a, 1, keepdims=True), c / tf.reduce_sum(c, 2, keepdims=True))
        (tf.cumsum(a, 1), tf.cumsum(c, 2, exclusive=True, reverse=True), tf.cumsum(v, 2), tf.cumsum(a, 0))
        (tf.cumsum(c, 0, reverse=True), tf.cumsum(c, 1, exclusive=True), tf.cumsum(i, 1), tf.cumsum(e, 1))
        (tf.reduce_logsumexp(a, 1), tf.reduce_logsumexp(v * 50, 1, keepdims=True), tf.reduce_logsumexp(c))
        (tf.nn.softmax(a), tf.nn.softmax(v, 1), tf.nn.softmax(c), tf.nn.softmax(v))
        (tf.math.unsorted_segment_sum(a, n % 2, 3), tf.math.unsorted_segment_max(c, n % 2, 2))
        tf.math.unsorted_segment_mean(tf.cast(i, tf.float32), i, 4)
        (tf.math.bincount(i), tf.math.bincount(i, axis=-1, minlength=5))
        tf.math.bincount(i, axis=-1, binary_output=True)
        tf.math.bincount(i, i * 2, maxlength=3, axis=-1)
    """,
    "products": """
        tf.matmul(v, tf.tile(d[None, :2], [4, 1, 1]))
        tf.matmul(v, v, transpose_b=True)
        tf.matmul(v, v, transpose_a=True)
        tf.matmul(R.from_tensor(d), d, transpose_b=True)
    """,
    "strings": """
        (tf.strings.split(s), tf.strings.split(s, ","), tf.strings.split(s, " ", 1), tf.strings.split(w, "b"))
        (tf.strings.split(tf.reshape(s, [2, 2])), tf.strings.split(s[0]), tf.strings.split(s[:0]))
        (tf.strings.bytes_split(w), tf.strings.unicode_split(s, "UTF-8"))
        tf.strings.unicode_encode(tf.strings.unicode_decode(w, "UTF-8"), "UTF-16-BE")
        [tf.strings.unicode_encode(n * 30000 - 1, "UTF-8", policy) for policy in ("replace", "ignore")]
        tf.strings.unicode_encode(tf.cast(d, tf.int32) + 65, "UTF-8")
        (tf.strings.ngrams(w, 2), tf.strings.ngrams(w, [1, 3], "|", ("<", ">")), tf.strings.ngrams(s, 2))
        tf.strings.ngrams(w, 4, pad_values="#", padding_width=1, preserve_short_sequences=True)
        (tf.strings.ngrams(w, 3, preserve_short_sequences=True), tf.strings.ngrams(w.to_tensor(), 2))
        [tf.strings.reduce_join(w, axis, separator="-") for axis in (None, 0, 1)]
        (tf.strings.join([w, w, "!"], "_"), w + "s", tf.strings.length(w), tf.strings.as_string(i))
        (tf.strings.format("{} and {}", (i, n)), tf.strings.format("{}", c, summarize=1))
        tf.strings.format("{}", w)
        (tf.ragged.cross([w, i.to_sparse(), s[:, None]]), tf.ragged.cross_hashed([i, w], 100))
        tf.strings.unicode_split_with_offsets(s, "UTF-8")
        tf.strings.unicode_decode_with_offsets(w + bytes([255, 65]), "UTF-8")
        tf.strings.unicode_script(tf.strings.unicode_decode(s, "UTF-8"))
        tf.strings.unicode_script(n[:, None] * [55296, 400000] + [-1, 888])
        tf.strings.unicode_transcode(s + bytes([255, 1]), "UTF-8", "UTF-16-BE", "replace", 63, True)
        tf.strings.unicode_transcode(w, "ISO-8859-1", "UTF-8")
        (tf.strings.upper(w), tf.strings.substr(w, 0, 1), tf.strings.to_hash_bucket_fast(w, 100))
    """,
}
PROGRAMS = {name: [line.strip() for line in text.strip().splitlines()] for name, text in GROUPS.items()}
EXPRESSIONS = [line for lines in PROGRAMS.values() for line in lines]


def inputs(tf):
    """Return the inputs, as values of this library."""
    return {
        name: tf.ragged.constant(lists, tf.as_dtype(dtype), rank) if rank else tf.constant(lists, dtype)
        for name, (lists, dtype, rank) in INPUTS.items()
    }


def signature(tf):
    """Return specs for the inputs that leave the number of rows open."""
    specs = {}
    for name, x in inputs(tf).items():
        shape = [None, *x.shape[1:]]
        is_ragged = isinstance(x, tf.RaggedTensor)
        specs[name] = (
            tf.RaggedTensorSpec(shape, x.dtype, x.ragged_rank) if is_ragged else tf.TensorSpec(shape, x.dtype)
        )
    return [specs]


def evaluate(tf, expression, values):
    classes = {"Shape": tf.experimental.DynamicRaggedShape, "Partition": tf.experimental.RowPartition}
    return eval(expression, {"tf": tf, "R": tf.RaggedTensor, "np": np, **classes, **values})


def assert_same(ours, theirs, label=""):
    """Compare structures of tensors and ragged tensors, which may be of either library."""
    if isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs), label
        for position, pair in enumerate(zip(ours, theirs)):
            assert_same(*pair, f"{label} [{position}]")
        return
    assert getattr(ours, "ragged_rank", 0) == getattr(theirs, "ragged_rank", 0), label
    if hasattr(theirs, "ragged_rank"):
        assert_same(
            [ours.flat_values, ours.nested_row_splits], [theirs.flat_values, theirs.nested_row_splits], label
        )
        return
    found, wanted = np.asarray(ours), np.asarray(theirs)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), label
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, err_msg=label)
    else:
        assert found.tolist() == wanted.tolist(), label
