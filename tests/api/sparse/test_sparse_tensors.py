"""What the op table cannot show of sparse tensors: the class, the errors, and their way through programs."""

import numpy as np
import pytest

import tailrace as tf

DENSE = np.float32([[1, 0, 2], [0, 0, 0], [0, -3, 4]])
UNORDERED = [[1, 0], [0, 1]], [5.0, 6.0], [2, 2]


def dense(x):
    return tf.sparse.to_dense(x).numpy().tolist()


def test_the_class_and_its_spec():
    x = tf.sparse.SparseTensor.from_value(tf.sparse.from_dense(DENSE))
    assert (x.dtype, x.shape, x.get_shape(), x.dense_shape.dtype) == (tf.float32, [3, 3], [3, 3], tf.int64)
    spec = tf.SparseTensorSpec.from_value(x)
    assert (spec.shape, spec.dtype, spec) == ([3, 3], tf.float32, tf.type_spec_from_value(x))
    assert dense(x.with_values(-x.values)) == dense(tf.negative(x)) == (-DENSE).tolist()
    assert dense(tf.constant(2.0) * x) == dense(np.float32([2]) * x) == dense(x / 0.5) == (2 * DENSE).tolist()
    assert [tf.shape(x).numpy().tolist(), int(tf.size(x)), int(tf.rank(x))] == [[3, 3], 9, 2]
    assert tf.cast(x, tf.int32).dtype == tf.int32
    assert dense(tf.sparse.reorder(tf.SparseTensor(*UNORDERED))) == [[0, 6], [5, 0]]
    assert dense(tf.sparse.eye(2, 3, tf.int32)) == [[1, 0, 0], [0, 1, 0]]


def test_a_graph_prints_the_parts(capsys):
    x = tf.sparse.from_dense([0, 7])
    assert tf.is_tensor(x)
    tf.function(lambda x: tf.print("x:", x))(x)
    assert capsys.readouterr().err == "x: 'SparseTensor(indices=[[1]], values=[7], shape=[2])'\n"


def test_one_trace_serves_any_number_of_entries_and_checks_a_declared_shape():
    @tf.function(input_signature=[tf.SparseTensorSpec(None)])
    def totals(x):
        x.set_shape([None, 3])
        assert x.shape.as_list() == [None, 3]
        return tf.sparse.reduce_sum(x, 1)

    for rows in DENSE, DENSE[1:2], DENSE[:0]:
        assert totals(tf.sparse.from_dense(rows)).numpy().tolist() == rows.sum(1).tolist()
    with pytest.raises(tf.errors.InvalidArgumentError, match="size of 2 does not have shape"):
        totals(tf.sparse.eye(2))


def test_an_unknown_rank_waits_for_the_call():
    doubled = tf.function(lambda x: tf.sparse.to_dense(x * 2.0), input_signature=[tf.SparseTensorSpec(None)])
    for x in DENSE, DENSE[0]:
        np.testing.assert_array_equal(doubled(tf.sparse.from_dense(x)), 2 * x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.sparse.to_dense(tf.SparseTensor(*UNORDERED)), r"indices\[1\] is out of order"),
        (lambda: tf.sparse.to_dense(tf.SparseTensor([[1], [1]], [1, 2], [2])), r"indices\[1\] is repeated"),
        (lambda: tf.sparse.to_dense(tf.SparseTensor([[0, 2]], [1], [2, 2]), None, False), "out of bounds"),
        (lambda: tf.sparse.to_dense(tf.SparseTensor([[0, 2]], [1], [2**40, 2**40])), r"more than 2\*\*63"),
        (lambda: tf.sparse.add(tf.sparse.eye(2), tf.sparse.eye(3)), "shapes of the operands differ"),
        (lambda: tf.sparse.concat(0, [tf.sparse.eye(2), tf.sparse.eye(3)]), "other axes differ"),
        (lambda: tf.sparse.sparse_dense_matmul(tf.sparse.eye(2), DENSE), "inner dimension"),
        (
            lambda: tf.sparse.sparse_dense_matmul(tf.SparseTensor([[0, 3]], [1.0], [1, 3]), DENSE),
            r"= \[0,3\]",
        ),
        (lambda: tf.sparse.eye(2) * DENSE, "cannot broadcast"),
        (lambda: tf.sparse.split(tf.sparse.eye(2), 3, 0), "num_split"),
        (lambda: tf.sparse.segment_sum(DENSE, [0, 1], [1, 0]), "must be increasing"),
        (lambda: tf.sparse.map_values(tf.add, tf.sparse.eye(2), tf.SparseTensor(*UNORDERED)), "same indices"),
        (lambda: tf.sparse.bincount([-1]), "non-negative"),
        (lambda: tf.sets.union([[1]], [[1], [2]]), "before the last axis"),
    ],
)
def test_bad_operands(call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call()


def test_embeddings_have_sparse_gradients_and_rows_can_be_masked():
    table, ids = tf.Variable(DENSE), tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [2, 0, 2], [2, 2])
    with tf.GradientTape(persistent=True) as tape:
        bags = tf.nn.embedding_lookup_sparse(table, ids, None, "sum")
        sums = [tf.sparse.segment_sum(table, [1], [0], sparse_gradient=flag) for flag in (False, True)]
    kinds = [isinstance(tape.gradient(y, table), tf.IndexedSlices) for y in (bags, *sums)]
    assert kinds == [True, False, True]
    kept = tf.sparse.mask(tape.gradient(bags, table), [0, 7])
    assert tf.convert_to_tensor(kept).numpy().tolist() == [[0] * 3, [0] * 3, [2] * 3]


def test_a_product_is_sampled_at_the_entries():
    x = tf.sparse.from_dense(DENSE)
    _, values, _ = tf.sparse.sampled_addmm(x.indices, x.values, x.dense_shape, DENSE, DENSE.T, 2.0, 3.0)
    np.testing.assert_array_equal(values, (2 * DENSE + 3 * DENSE @ DENSE.T)[DENSE != 0])


def test_datasets_batch_and_unbatch():
    rows = tf.data.Dataset.range(1, 4).map(lambda n: tf.range(n) + 1)
    assert list(map(dense, rows.sparse_batch(2, [None]))) == [[[1, 0], [1, 2]], [[1, 2, 3]]]
    batches = rows.sparse_batch(2, [3])
    assert batches.element_spec == tf.SparseTensorSpec([None, 3], tf.int64)
    assert list(map(dense, batches.unbatch())) == [[1, 0, 0], [1, 2, 0], [1, 2, 3]]
    with pytest.raises(tf.errors.DataLossError, match="larger than the row shape"):
        list(rows.sparse_batch(2, [2]))


def test_sparse_labels_have_the_loss_of_padded_ones():
    logits, labels = np.random.default_rng(0).normal(size=[5, 2, 4]).astype(np.float32), [[1, 3], [2, 0]]
    found = tf.nn.ctc_loss(tf.sparse.from_dense(labels), logits, None, [5, 4], blank_index=0)
    np.testing.assert_allclose(found, tf.nn.ctc_loss(labels, logits, [2, 1], [5, 4]))


def test_a_product_has_the_same_bits_on_any_number_of_threads():
    rng, threading = np.random.default_rng(0), tf.config.threading
    indices, values = rng.integers(0, 300, [30000, 2]), rng.standard_normal(30000, np.float32)
    specs = tf.SparseTensorSpec([300, 300]), tf.TensorSpec([300, None])
    product = tf.function(lambda a, b: tf.sparse.sparse_dense_matmul(a, b), input_signature=specs)
    before, found = threading.get_intra_op_parallelism_threads(), []
    dense_ones = [tf.constant(rng.standard_normal([300, width], np.float32)) for width in (1, 40)]
    try:
        for count in 1, 2, 3:
            threading.set_intra_op_parallelism_threads(count)
            matrices = [tf.SparseTensor(x, values, [300, 300]) for x in (indices, np.sort(indices, 0))]
            found.append([product(a, b).numpy().tobytes() for a in matrices for b in dense_ones])
    finally:
        threading.set_intra_op_parallelism_threads(before)
    assert found[0] == found[1] == found[2]


def test_shapes_too_large_to_hold_or_to_number():
    hashes = tf.SparseTensor([[1, 2**62], [0, 5], [1, 3]], [1.0, 2.0, 3.0], [4, 2**63 - 1])
    assert tf.sparse.reorder(hashes).values.numpy().tolist() == [2, 3, 1]
    turned = tf.function(tf.sparse.transpose)(hashes)
    assert turned.indices.numpy().tolist() == [[3, 1], [5, 0], [2**62, 1]]
    assert tf.sparse.softmax(turned).values.numpy().tolist() == [1, 1, 1]
