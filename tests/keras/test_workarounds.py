"""One test for each change in keras_tailrace/src/workarounds.py."""

import gc
import sys
import weakref

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras
layers, ops = keras.layers, keras.ops


def test_wide_types_stay_wide():
    assert ops.add(np.ones(2), 0.1).numpy()[0] == 1.1
    assert ops.multiply(np.array([2**40]), 2).numpy()[0] == 2**41
    assert ops.add(ops.ones(2), 1).dtype is tf.float32


def test_preprocessing_stays_here_while_tensorflow_traces(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", tf)
    flip = layers.RandomFlip("horizontal")
    graph = tf.function(flip).get_concrete_function(tf.TensorSpec([None, 1, 2, 1]), training=True)
    assert graph.output_shapes == [None, 1, 2, 1]
    assert "keras.src.backend.tensorflow" not in sys.modules


def test_keras_knows_our_shapes_dtypes_and_seed():
    config = keras.utils.serialize_keras_object([tf.TensorShape([None, 2]), tf.int64])
    assert config == [[None, 2], "int64"]
    draws = [(keras.utils.set_random_seed(1), tf.random.normal([]).numpy())[1] for _ in range(2)]
    assert draws[0] == draws[1]


def test_a_tensor_carries_its_mask_for_as_long_as_it_lives():
    y = layers.Embedding(3, 2, mask_zero=True)(tf.constant([[1, 0]]))
    assert y._keras_mask.numpy().tolist() == [[True, False]] and not hasattr(y + 1, "_keras_mask")
    mask = weakref.ref(y._keras_mask)
    del y
    gc.collect()
    assert mask() is None


def test_a_loss_starts_from_the_logits_of_a_softmax():
    probabilities = keras.activations.softmax(tf.constant([[0.0, 200.0]]))
    assert keras.losses.sparse_categorical_crossentropy(tf.constant([0]), probabilities).numpy() == [200]


def test_an_error_names_the_users_line_and_not_keras():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"layers.Embedding\(3, 2\)\(tf.constant"):
        layers.Embedding(3, 2)(tf.constant([7]))


def test_optimizers_take_sparse_gradients_and_any_name_of_a_variable():
    weight, plain, optimizer = keras.Variable([1.0, 1.0]), tf.Variable(1.0), keras.optimizers.SGD(1.0)
    optimizer.build([weight, plain])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.gather(weight, [1, 1]))
    optimizer.apply([tape.gradient(loss, weight)], tape.watched_variables())
    tf.function(lambda v: optimizer.apply([tf.constant(3.0)], [v]))(plain)
    assert weight.numpy().tolist() == [1, -1] and plain.numpy() == -2


def test_the_users_code_may_branch_wherever_keras_calls_it():
    def relu(x):
        if tf.reduce_sum(x) > 0:
            return x
        return 0 * x

    class Schedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1.0 if step > 0 else 0.5

    optimizer = keras.optimizers.SGD(Schedule())
    loss = keras.losses.get("mse")
    model = keras.Sequential([keras.Input([1]), layers.Lambda(relu), layers.Activation(relu)])
    model.compile(optimizer, lambda y, z: relu(loss(y, z)), metrics=[lambda y, z: relu(z)])
    assert model.test_on_batch(np.array([[3.0]]), np.array([[1.0]])) == [4, 3]
    assert tf.function(lambda: optimizer.learning_rate)().numpy() == 0.5


def test_optimizers_metrics_and_seeds_are_in_checkpoints(tmp_path):
    objects = {"a": keras.optimizers.SGD(0.5), "b": keras.metrics.Sum(), "c": keras.random.SeedGenerator(3)}
    variables = [objects["a"].learning_rate, objects["b"].total, objects["c"].state]
    before = [v.numpy().tolist() for v in variables]
    path = tf.train.Checkpoint(**objects).write(tmp_path / "state")
    for v in variables:
        v.assign_add(ops.ones_like(v))
    tf.train.Checkpoint(**objects).read(path)
    assert [v.numpy().tolist() for v in variables] == before


def test_vocabulary_layers():
    words = layers.TextVectorization(standardize=tf.strings.upper, output_mode="count", vocabulary=["A", "B"])
    assert words(["a b a", "c"]).numpy().tolist() == [[0, 2, 1], [1, 0, 0]]
    assert isinstance(layers.TextVectorization(vocabulary=["a"], ragged=True)(["a a", ""]), tf.RaggedTensor)


def test_the_tensorboard_callback_writes_our_summaries(tmp_path):
    board = keras.callbacks.TensorBoard(tmp_path)
    model = keras.Sequential()
    model.compile()
    board.set_model(model)
    board.on_train_begin()
    board.on_epoch_end(0, {"loss": 1.0})
    board.on_train_end()
    assert b"epoch_loss" in next((tmp_path / "train").iterdir()).read_bytes()


def test_a_batched_dataset_is_split_by_its_elements():
    parts = keras.utils.split_dataset(tf.data.Dataset.range(5).batch(2), 3)
    assert [[x.numpy().tolist() for x in part] for part in parts] == [[[0, 1], [2]], [[3, 4]]]


def test_text_layers_refuse_numbers_for_strings():
    numbers = tf.ones([2, 3], tf.int64)
    with pytest.raises((TypeError, ValueError), match="string"):
        layers.StringLookup(vocabulary=["a"]).lookup_table.lookup(numbers)
    with pytest.raises(tf.errors.InvalidArgumentError, match="ngrams: int64 operands"):
        layers.TextVectorization(vocabulary=["a"], ngrams=2, split=lambda _: numbers)(["a", "b"])
