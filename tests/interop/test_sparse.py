"""Sparse tensors beside TensorFlow's: small programs, their errors, and SavedModels in both directions."""

import numpy as np
import pytest

import tailrace

tensorflow = pytest.importorskip("tensorflow")

RNG = np.random.default_rng(0)
DENSE = np.float32([[1, 0, 2], [0, 0, 0], [0, -3, 4]])
TABLE, LOGITS = RNG.standard_normal([5, 3], np.float32), RNG.standard_normal([12, 3, 6], np.float32)


def flat(tf, result):
    return [np.asarray(x) for x in tf.nest.flatten(result, expand_composites=True)]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, 1e-4, 1e-5) if a.dtype.kind == "f" else np.testing.assert_equal(a, b)


def averaged(tf, x):
    variable = tf.Variable(DENSE)
    averages = tf.train.ExponentialMovingAverage(0.9, tf.Variable(5))
    for _ in range(3):
        averages.apply([variable])
        variable.assign_add(DENSE)
    return averages.average(variable).numpy()


def batched(tf, x):
    rows = tf.data.Dataset.range(4).map(tf.range)
    return list(rows.sparse_batch(3, [None])), list(tf.data.Dataset.from_tensor_slices(x).batch(2).unbatch())


def ids_of(tf, x):
    return tf.cast(tf.abs(x), tf.int64)


PROGRAMS = {
    "averages": averaged,
    "datasets": batched,
    "dispatch": lambda tf, x: [tf.shape(x), tf.size(x), tf.rank(x), tf.tanh(x), tf.sign(x), tf.identity(x)],
    "operators": lambda tf, x: [tf.constant(DENSE) * x, x * DENSE[0], tf.cast(x, tf.int32) / 2],
    "eye": lambda tf, x: [tf.sparse.eye(2, 3), tf.sparse.to_dense(x, 7.0), tf.sparse.reset_shape(x, [4, 5])],
    "reorder": lambda tf, x: tf.sparse.reorder(tf.SparseTensor(x.indices[::-1], x.values, x.dense_shape)),
    "reductions": lambda tf, x: [
        function(x, axis, keepdims, True)
        for function in (tf.sparse.reduce_sum, tf.sparse.reduce_max)
        for axis, keepdims in ((None, False), (0, False), (1, True))
    ],
    "mask": lambda tf, x: (
        tf.sparse.mask(tf.IndexedSlices(tf.constant(TABLE), tf.constant([7, 1, 4, 2, 9])), [4, 7]).values
    ),
    "counts": lambda tf, x: [
        tf.sparse.bincount([[1, 1], [4, 0]], [[0.5, 1], [2, 3]], minlength=7),
        tf.sparse.bincount(tf.ragged.constant([[1, 1], [], [3]]), axis=-1, binary_output=True),
        tf.math.bincount(ids_of(tf, x), x, axis=-1, maxlength=4),
    ],
    "crosses": lambda tf, x: [
        tf.sparse.cross([tf.constant([["a"], ["b"], ["c"]]), ids_of(tf, x)], separator="-"),
        tf.sparse.cross_hashed([tf.constant([[-1], [2], [3]], tf.int64), ids_of(tf, x)], hash_key=5),
    ],
    "ragged bags": lambda tf, x: [
        tf.nn.embedding_lookup_sparse(TABLE, tf.ragged.constant([[1, 4], [2]]), None, max_norm=1.0),
        tf.nn.safe_embedding_lookup_sparse(TABLE, tf.ragged.constant([[1, -1], [], [2]]), default_id=3),
    ],
    "sparse labels": lambda tf, x: tf.nn.ctc_loss(
        tf.sparse.from_dense([[1, 1], [4, 0], [2, 3]]), LOGITS, None, [12, 5, 9], blank_index=-1
    ),
    # TensorFlow prunes as it goes, so it may drop other prefixes, and the chances differ a little.
    "narrow beam": lambda tf, x: tf.nn.ctc_beam_search_decoder(3 * LOGITS, [12, 5, 9], 8, 2)[0],
    "sampled": lambda tf, x: [
        tf.sparse.sampled_addmm(tf.cast(x.indices, tf.int32), x.values, [3, 3], TABLE.T, TABLE, 0.5, 2.0),
        tf.sparse.sampled_addmm(
            [[[0, 1]], [[1, 0]]], [[1.0], [2.0]], [2, 2], LOGITS[:2, :2, :3], LOGITS[:2, :, :2]
        ),
    ],
    "greedy": lambda tf, x: tf.nn.ctc_greedy_decoder(LOGITS, [12, 0, 9], False, 0),
    "capsule": lambda tf, x: tf.experimental.dlpack.from_dlpack(
        tensorflow.experimental.dlpack.to_dlpack(tensorflow.constant(DENSE))
    ),
}
MISTAKES = {
    "ranks": lambda tf, x: tf.SparseTensor([[0, 1]], [1.0], [3]),
    "lengths": lambda tf, x: tf.SparseTensor([[0, 1]], [1.0, 2.0], [3, 3]),
    "not sparse": lambda tf, x: tf.sparse.to_dense(tf.constant(DENSE)),
    "both dense": lambda tf, x: tf.sparse.add(tf.constant(DENSE), tf.constant(DENSE)),
    "sum": lambda tf, x: x + x,
    "unordered": lambda tf, x: tf.sparse.to_dense(tf.SparseTensor(x.indices[::-1], x.values, x.dense_shape)),
    "outside": lambda tf, x: tf.sparse.sparse_dense_matmul(tf.SparseTensor([[0, 3]], [1.0], [3, 3]), DENSE),
    "inner": lambda tf, x: tf.sparse.sparse_dense_matmul(x, TABLE),
    "reshape": lambda tf, x: tf.sparse.reshape(x, [2, 4]),
    "smaller": lambda tf, x: tf.sparse.reset_shape(x, [2, 4]),
    "float sets": lambda tf, x: tf.sets.union(x, x),
    "combiner": lambda tf, x: tf.nn.embedding_lookup_sparse(TABLE, ids_of(tf, x), None, "max"),
    "conversion": lambda tf, x: tf.convert_to_tensor(x),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_results(name):
    assert_same(*(flat(tf, PROGRAMS[name](tf, tf.sparse.from_dense(DENSE))) for tf in (tailrace, tensorflow)))


@pytest.mark.parametrize("name", MISTAKES)
def test_errors(name):
    found = []
    for tf in tailrace, tensorflow:
        with pytest.raises((ValueError, TypeError, tf.errors.OpError)) as caught:
            MISTAKES[name](tf, tf.sparse.from_dense(DENSE))
        found.append([kind.__name__ for kind in caught.type.__mro__])
    assert found[1][0] in found[0]


def saved_model(tf, path):
    model = tf.Module()
    model.table = tf.Variable(TABLE)

    @tf.function(input_signature=[tf.SparseTensorSpec([None, 3])])
    def call(x):
        ids = ids_of(tf, x)
        bags = tf.nn.safe_embedding_lookup_sparse(model.table, ids)
        words = ids.with_values(tf.strings.as_string(ids.values * 7))
        counts = tf.sparse.bincount(ids.values), tf.sets.union(words, words)
        return bags + tf.sparse.sparse_dense_matmul(x, model.table[:3]), tf.sparse.transpose(x), counts

    model.call = call
    tf.saved_model.save(model, str(path))
    return model


def with_gradients(tf, model, rows):
    x = tf.sparse.from_dense(rows)
    with tf.GradientTape() as tape:
        tape.watch(x.values)
        results = model.call(x)
        loss = tf.reduce_sum(results[0] ** 2)
    return flat(tf, [results, list(map(tf.convert_to_tensor, tape.gradient(loss, [model.table, x.values])))])


@pytest.mark.parametrize(
    ("writer", "reader"), [(tailrace, tensorflow), (tensorflow, tailrace), (tailrace, tailrace)]
)
def test_saved_models(writer, reader, tmp_path):
    model = saved_model(writer, tmp_path)
    loaded = reader.saved_model.load(str(tmp_path))
    for rows in DENSE, DENSE[2:]:
        assert_same(with_gradients(reader, loaded, rows), with_gradients(writer, model, rows))
