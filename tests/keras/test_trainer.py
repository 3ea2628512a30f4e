"""The trainer's methods do what those of Keras's own backends do."""

import numpy as np
import pandas as pd
import pytest

import tailrace as tf

keras = tf.keras
X = np.zeros((6, 1), "float32")


def model_of(kind=keras.Model, **options):
    """Return a model that predicts its input, and learns nothing."""
    inputs = keras.Input([1])
    model = kind(inputs, keras.layers.Dense(1, kernel_initializer="ones")(inputs))
    model.compile(keras.optimizers.SGD(0.0), "mae", **options)
    return model


class Echo(keras.Model):
    """Keeps the data of each step."""

    def __init__(self):
        super().__init__()
        vars(self)["seen"] = []
        self.compile("sgd", run_eagerly=True)

    def train_step(self, data):
        self.seen.append(tf.nest.map_structure(lambda x: x.numpy().tolist(), data))
        return {"steps": len(self.seen)}

    test_step = train_step


def test_a_batch_is_reported_alone_and_as_floats():
    model = model_of(metrics=["mse", keras.metrics.RootMeanSquaredError(name="a")])
    for run in (model.train_on_batch, model.test_on_batch):
        found = [run(X, X + error) for error in (8, 2, 0)]
        assert found == [[8, 64, 8], [2, 4, 2], [0, 0, 0]] and type(found[0][0]) is float
        assert run(X, X + 3, return_dict=True) == {"loss": 3, "mse": 9, "a": 3}


def test_a_batch_resets_the_users_metric_in_its_own_way():
    class Smallest(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="smallest")
            self.value = self.add_variable((), keras.initializers.Constant(99))

        def update_state(self, y, y_pred, sample_weight=None):
            self.value.assign(tf.minimum(self.value, tf.reduce_min(y)))

        def result(self):
            return self.value

        def reset_state(self):
            self.value.assign(99)

    model = model_of(metrics=[Smallest()])
    assert [model.test_on_batch(X, X + n)[1] for n in (2, 5, 3)] == [2, 5, 3]


def test_nested_logs_of_a_batch_are_flattened():
    class Nested(keras.Model):
        def test_step(self, data):
            return {"b": tf.constant(1), "inner": {"a": tf.constant(2.0)}}

    assert model_of(Nested).test_on_batch(X, X) == [2.0, 1.0]


def test_callbacks_get_the_outputs_of_a_whole_execution():
    heard = []
    listener = keras.callbacks.LambdaCallback(
        on_predict_batch_end=lambda last, logs: heard.append((last, len(logs["outputs"])))
    )
    found = model_of(steps_per_execution=2).predict(X + 1, 2, verbose=0, callbacks=[listener])
    assert heard == [(1, 4), (3, 2)] and found.tolist() == (X + 1).tolist()


def test_the_functions_run_one_execution():
    model = model_of(steps_per_execution=2)
    model.make_train_function()
    model.make_predict_function()
    batches = iter([(X, X)] * 3)
    for steps in (2, 3):
        model.train_function(batches)
        assert int(model.optimizer.iterations) == steps
    with pytest.raises(StopIteration):
        model.train_function(batches)
    assert model.predict_function([(X,), (X,)]).shape == (12, 1)


def test_an_override_may_only_set_the_function():
    class Own(keras.Model):
        def make_train_function(self, force=False):
            self.train_function = lambda batches: {"batches": len(list(batches))}

        def make_predict_function(self, force=False):
            self.predict_function = lambda data: data[0][0] + 1

    model = model_of(Own, steps_per_execution=3)
    assert model.fit(X, X, batch_size=2, verbose=0).history == {"batches": [3]}
    assert model.train_on_batch(X, X) == 1
    assert model.predict_on_batch(X).tolist() == (X + 1).tolist()


def test_evaluate_is_told_of_validation_in_the_usual_way():
    class Own(keras.Model):
        def evaluate(self, *args, _use_cached_eval_dataset=False, **options):
            assert _use_cached_eval_dataset
            return super().evaluate(*args, _use_cached_eval_dataset=True, **options)

    history = model_of(Own, run_eagerly=True).fit(X, X, validation_data=(X, X + 2), verbose=0).history
    assert history["val_loss"] == [2]


def test_an_epoch_without_data_keeps_its_place_in_the_history():
    once = iter([(X, X + 1)])
    batches = tf.data.Dataset.from_generator(lambda: once, output_signature=(tf.TensorSpec(X.shape),) * 2)
    assert model_of(run_eagerly=True).fit(batches, epochs=2, verbose=0).history == {"loss": [1, 0]}


def test_a_model_has_the_settings_of_tensorflows_trainer():
    model = model_of()
    assert model.distribute_strategy is tf.distribute.get_strategy()
    assert (model.distribute_reduction_method, model.unrolled_steps_per_execution) == ("auto", 1)


def test_the_optimizer_of_a_frozen_model_serves_when_it_is_thawed():
    model = model_of()
    model.trainable = False
    model.compile(model.optimizer, "mae")
    with pytest.warns(UserWarning, match="trainable weights"):
        model.train_on_batch(X, X)
    model.trainable = True
    model.compile(model.optimizer, "mae")
    assert model.train_on_batch(X, X + 1) == 1


def test_one_scalar_prediction_stays_a_scalar():
    class Total(keras.Model):
        def predict_step(self, data):
            return tf.reduce_sum(data)

    model = model_of(Total, run_eagerly=True)
    assert type(model.predict(X, verbose=0)) is np.float32
    assert model.predict(X + 1, batch_size=4, verbose=0).tolist() == [4, 2]


@pytest.mark.parametrize("labels", [np.array([[[0], [1], [2]]]), np.eye(3)[None]])
def test_class_weights_apply_to_each_place_of_a_datasets_labels(labels):
    model = Echo()
    model.fit(tf.data.Dataset.from_tensors((X[:1], labels)), class_weight={0: 5, 2: 7}, verbose=0)
    assert model.seen[0][2] == [[5, 1, 7]]


@pytest.mark.parametrize("holder", [lambda x: np.array(x, object), np.array, tf.constant, pd.Series])
def test_strings_are_split_and_shuffled_with_their_labels(holder):
    model = Echo()
    model.fit(holder(list("0123")), pd.Series(range(4)), validation_split=0.5, shuffle="batch", verbose=0)
    rows = [(int(x), y) for xs, ys in model.seen for x, y in zip(np.ravel(xs), np.ravel(ys))]
    assert sorted(rows) == [(n, n) for n in range(4)]
