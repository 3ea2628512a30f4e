"""Vocabulary and hashing layers, and the sparse and ragged tensors that they make."""

import numpy as np
import pytest
from support import preprocessing_models

import tailrace as tf

keras = tf.keras
layers, ops = keras.layers, keras.ops
TEXTS = np.array(["good good film", "bad film", "", "dull"], object)


def dense(x):
    return tf.sparse.to_dense(x).numpy()


def test_a_model_that_holds_them_is_exported_with_its_assets(tmp_path):
    model, inputs = preprocessing_models.make(tf, keras, tmp_path), preprocessing_models.inputs(tf)
    model.export(tmp_path / "model", verbose=False)
    assert (tmp_path / "model/assets/fruit.txt").read_text() == "apple\npear\nplum\n"
    for found, expected in zip(
        tf.saved_model.load(tmp_path / "model").serve(inputs), model(inputs), strict=True
    ):
        np.testing.assert_allclose(found, expected)


def test_a_feature_space_is_exported(tmp_path):
    rows = {"size": tf.constant([[1.0], [3.0]]), "town": tf.constant([["a"], ["b"]])}
    space = keras.utils.FeatureSpace(
        {"size": "float_discretized", "town": "string_hashed"}, crosses=[tuple(rows)]
    )
    space.adapt(tf.data.Dataset.from_tensors(rows))
    keras.Model(space.get_inputs(), space.get_encoded_features()).export(tmp_path, verbose=False)
    np.testing.assert_equal(tf.saved_model.load(tmp_path).serve(rows).numpy(), space(rows).numpy())


@pytest.mark.parametrize("mode", ["one_hot", "multi_hot", "count", "tf_idf"])
def test_sparse_results_are_the_dense_ones(mode):
    words = np.array([["a", "b", "a"], ["c", "a", "z"]])
    plain, sparse = (layers.StringLookup(output_mode=mode, sparse=flag) for flag in (False, True))
    for layer in (plain, sparse):
        layer.adapt(words[:, :2])
    np.testing.assert_allclose(dense(sparse(words)), plain(words))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_sparse_encodings(axis):
    x = np.array([[2, -1, 2], [0, 1, 7]])
    np.testing.assert_equal(dense(ops.one_hot(x, 3, axis, sparse=True)), ops.one_hot(x, 3, axis).numpy())
    np.testing.assert_equal(dense(ops.multi_hot(x, 3, sparse=True)), ops.multi_hot(x, 3).numpy())
    np.testing.assert_equal(dense(ops.bincount(x + 1, sparse=True)), ops.bincount(x + 1).numpy())


def test_sparse_batches_train_as_dense_ones_do():
    predictions = []
    for sparse in (False, True):
        counts = layers.TextVectorization(
            vocabulary=["good", "bad", "film"], output_mode="count", sparse=sparse
        )
        model = keras.Sequential(
            [keras.Input([4], sparse=sparse), layers.Dense(1, kernel_initializer="ones")]
        )
        model.compile("sgd", "mse")
        batches = tf.data.Dataset.from_tensor_slices((TEXTS, [1.0, 0, 0, 0])).batch(2)
        model.fit(batches.map(lambda x, y, counts=counts: (counts(x), y)), verbose=0, shuffle=False)
        predictions.append(model(counts(TEXTS)))
    np.testing.assert_allclose(*predictions, rtol=1e-6)


def test_ragged_rows_pass_through_an_embedding():
    ids = layers.TextVectorization(vocabulary=["good", "film"], ragged=True)
    assert ids(TEXTS).to_list() == [[2, 2, 3], [1, 3], [], [1]]
    rows = keras.Input([None], dtype="int64", ragged=True)
    embedded = layers.Embedding(4, 1, weights=[np.arange(4.0)[:, None]])(rows)
    model = keras.Model(rows, [embedded, layers.Lambda(lambda x: ops.sum(x, 1))(embedded)])
    each, totals = model.predict(tf.data.Dataset.from_tensor_slices(TEXTS).batch(2).map(ids), verbose=0)
    assert each.to_list() == [[[2], [2], [3]], [[1], [3]], [], [[1]]]
    assert totals.tolist() == [[7], [4], [0], [1]]
    with pytest.raises(TypeError, match="to_tensor"):
        ops.sort(ids(TEXTS))


def test_whole_sparse_and_ragged_tensors_are_batched_without_padding():
    rows = tf.ragged.constant([[1], [2, 0, 2], [], [1, 2], [2]])
    counts = [[0, 1, 0], [1, 0, 2], [0, 0, 0], [0, 1, 1], [0, 0, 1]]
    for x, kind in ((rows, "ragged"), (rows.to_sparse(), "sparse")):
        given = keras.Input([None], dtype="int32", **{kind: True})
        model = keras.Model(given, layers.CategoryEncoding(3, "count")(given))
        model.compile(loss="mse", run_eagerly=True)
        assert model.predict(x, batch_size=3, verbose=0).tolist() == counts
        assert model.evaluate(x, np.array(counts), batch_size=3, verbose=0) == 0
    assert dense(layers.CategoryEncoding(3, "count", sparse=True)(rows)).tolist() == counts


def test_export_to_onnx(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    codes, sizes = keras.Input([1], dtype="int64", name="code"), keras.Input([2], name="size")
    embedded = layers.Embedding(3, 2)(layers.IntegerLookup(vocabulary=[40, 7])(codes))
    model = keras.Model([codes, sizes], layers.Dense(2)(layers.Dropout(0.5)(embedded[:, 0] + sizes)))
    model.export(path := str(tmp_path / "model.onnx"), format="onnx", verbose=False)
    given = {"code": np.array([[7], [8], [40]]), "size": np.ones((3, 2), "float32")}
    (found,) = runtime.InferenceSession(path).run(None, given)
    np.testing.assert_allclose(found, model(list(given.values())), atol=1e-6)
