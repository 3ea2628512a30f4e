"""The backend's own behaviour. tests/interop compares its numbers with TensorFlow's."""

import re
from pathlib import Path

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras
layers, ops = keras.layers, keras.ops


def test_every_op_that_keras_calls_exists_or_has_a_fallback():
    from keras.src import backend

    root, missing = Path(keras.layers.__file__).parents[3] / "src", set()
    sources = [
        path.read_text() for path in root.rglob("*.py") if path.relative_to(root).parts[0] != "backend"
    ]
    for text in sources:
        guarded = set(re.findall(r"(?:has|get)attr\(\s*backend\.ops\.(\w+),\s*\"(\w+)\"", text))
        called = set(re.findall(r"backend\.ops\.(core|image|linalg|math|nn|numpy)\.(\w+)", text))
        missing |= {op for op in called - guarded if not hasattr(getattr(backend.ops, op[0]), op[1])}
    assert len(sources) > 100 and not missing


def test_what_is_lacking_is_refused_by_name():
    from keras.src import backend

    with pytest.raises(NotImplementedError, match=r"`numpy\.new_op`"):
        backend.ops.numpy.new_op(1)
    with pytest.raises(NotImplementedError, match="ctc_decode"):
        ops.ctc_decode(np.ones((1, 2, 3)), [2], "beam_search")


def test_a_variable_works_in_tf_ops():
    v = keras.Variable([1.0, 2.0])
    found = tf.multiply(2, v) + tf.stack([v, [1, 1]])[0] + np.ones(2, "float32") * v + tf.concat([v], 0)
    assert found.numpy().tolist() == [5, 10] and tf.is_tensor(v)


def test_a_layer_made_on_every_call_is_refused():
    with pytest.raises(ValueError, match="singleton"):
        tf.function(lambda x: layers.Dense(1)(x))(tf.ones([1, 1]))


def test_predictions_own_their_memory_and_shapes_stop_retracing():
    traces = []
    model = keras.Sequential([keras.Input([2]), layers.Lambda(lambda x: traces.append(x.shape) or x, (2,))])
    for n in range(1, 8):
        x = np.ones((n, 2), "float32")
        model.predict_on_batch(x)[:] = 0
        assert x.all()
    assert traces == [[1, 2], [2, 2], [3, 2], [None, 2]]


def test_bad_data_is_named():
    model = keras.Sequential([keras.Input([2]), layers.Dense(2)])
    model.compile("sgd", "sparse_categorical_crossentropy")
    dataset = tf.data.Dataset.from_tensors((np.ones((1, 2), "float32"), [5]))
    with pytest.raises(ValueError, match="`y` and `sample_weight` should not be passed"):
        model.fit(dataset, np.ones(1))
    with pytest.raises(ValueError, match="gave no batches"):
        model.predict(dataset.take(0), verbose=0)
    before = model.get_weights()[0]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)label value of 5.*model\.fit\(dataset"):
        model.fit(dataset, verbose=0)
    assert (model.get_weights()[0] == before).all()


def test_loops_of_ops_with_no_steps_or_unknown_length():
    carry, ys = ops.scan(lambda c, x: (c + x, c), 1.0, np.zeros((0,), "float32"))
    assert carry.numpy() == 1 and ys.shape == [0]
    totals = tf.function(lambda x: ops.associative_scan(ops.add, x, True), [tf.TensorSpec([None])])
    assert totals([1.0, 2.0, 3.0]).numpy().tolist() == [6, 5, 3]
    assert (
        ops.vectorize(lambda x, y: x * y)(ops.ones((2, 1)), ops.arange(2.0)).numpy().tolist() == [[0, 1]] * 2
    )


@pytest.mark.parametrize(
    ("name", "arguments", "mean", "deviation"),
    [
        ("normal", (1, 2), 1, 2),
        ("truncated_normal", (), 0, 0.88),
        ("uniform", (1, 3), 2, 0.577),
        ("randint", (0, 2), 0.5, 0.5),
        ("gamma", (4,), 4, 2),
        ("beta", (2, 2), 0.5, 0.224),
        ("binomial", (4, 0.5), 2, 1),
    ],
)
def test_distributions(name, arguments, mean, deviation):
    draws = getattr(keras.random, name)((4000,), *arguments, seed=1).numpy()
    assert [draws.mean(), draws.std()] == pytest.approx([mean, deviation], abs=0.06 * deviation)


def test_dropout_and_shuffle():
    kept = keras.random.dropout(ops.ones((2000, 2)), 0.75, (None, 1), seed=1).numpy()
    assert set(kept.ravel()) == {0, 4} and (kept[:, 0] == kept[:, 1]).all() and abs(kept.mean() - 1) < 0.1
    order = keras.random.shuffle(ops.arange(20), seed=1).numpy().tolist()
    assert order != sorted(order) == list(range(20))
