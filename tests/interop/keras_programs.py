"""Ordinary Keras programs on tailrace. test_keras.py runs them where no TensorFlow has loaded Keras."""

import pickle
import warnings

import numpy as np
import pytest

import tailrace as tf

keras = tf.keras
layers, ops = keras.layers, keras.ops
RNG = np.random.default_rng(0)
X = RNG.standard_normal((64, 5)).astype("float32")
Y = X @ RNG.standard_normal((5, 1)).astype("float32")
LABELS = (Y[:, 0] > 0).astype("int64")
IMAGES = RNG.uniform(0, 255, (16, 12, 12, 3)).astype("float32")


@pytest.fixture(autouse=True)
def seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", tf.StaleCaptureWarning)
        warnings.simplefilter("error", tf.RetracingWarning)
        yield


def regressor(*stack, optimizer=None, **options):
    model = keras.Sequential([keras.Input([5]), *stack, layers.Dense(1)])
    model.compile(optimizer or keras.optimizers.SGD(0.05), "mse", **options)
    return model


def losses_of(model, *data, epochs=3, **options):
    return model.fit(*data, epochs=epochs, verbose=0, **options).history["loss"]


def assert_learns(model, *data, **options):
    losses = losses_of(model, *data, **options)
    assert np.isfinite(losses).all() and losses[-1] < losses[0]


def assert_compiled_equals_eager(make, *data, **options):
    found = []
    for eagerly in (False, True):
        keras.utils.set_random_seed(0)
        model = make()
        model.run_eagerly = eagerly
        found.append(model.fit(*data, epochs=2, verbose=0, **options).history)
    for name, values in found[1].items():
        np.testing.assert_allclose(found[0][name], values, rtol=2e-3, atol=1e-5, err_msg=name)


def test_callbacks(capsys):
    model, callbacks = regressor(metrics=["mae"]), keras.callbacks
    seen = []
    chosen = [
        callbacks.EarlyStopping(min_delta=1e9, patience=2, restore_best_weights=True),
        callbacks.ModelCheckpoint("best.keras", save_best_only=True),
        callbacks.ModelCheckpoint("last.weights.h5", save_weights_only=True, save_freq=2),
        callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        callbacks.ReduceLROnPlateau(),
        callbacks.CSVLogger("log.csv"),
        callbacks.TerminateOnNaN(),
        callbacks.BackupAndRestore("backup"),
        callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: seen.append((batch, type(logs["mae"])))
        ),
    ]
    history = model.fit(X, Y, epochs=9, validation_split=0.25, callbacks=chosen).history
    assert history["learning_rate"] == pytest.approx([0.025, 0.0125, 0.00625])
    assert seen == [(0, float), (1, float)] * 3
    assert model.evaluate(X[48:], Y[48:], verbose=0)[0] == pytest.approx(history["val_loss"][0])
    assert keras.models.load_model("best.keras").optimizer.iterations.numpy() == 6
    assert "2/2" in capsys.readouterr().out


def test_tensorboard(tmp_path):
    board = keras.callbacks.TensorBoard("logs", histogram_freq=1, update_freq="batch")
    losses_of(regressor(), X, Y, validation_data=(X, Y), callbacks=[board])
    for part in ("train", "validation"):
        assert b"epoch_loss" in b"".join(
            path.read_bytes() for path in (tmp_path / "logs" / part).glob("events*")
        )


def test_several_inputs_and_outputs():
    def make():
        inputs = {"a": keras.Input([5], name="a"), "b": keras.Input([], dtype="int64", name="b")}
        hidden = layers.concatenate([inputs["a"] * 2, layers.Embedding(2, 3)(inputs["b"])])
        outputs = {"y": layers.Dense(1, name="y")(hidden), "c": layers.Dense(1, "sigmoid", name="c")(hidden)}
        model = keras.Model(inputs, outputs)
        losses = {"y": "huber", "c": "binary_crossentropy"}
        model.compile("adam", losses, {"y": 1, "c": 0.5}, {"c": ["accuracy", "auc"]}, {"y": ["mae"]})
        return model

    data = {"a": X.astype("float64"), "b": LABELS}, {"y": Y, "c": LABELS}
    assert_compiled_equals_eager(make, *data, sample_weight=np.abs(X[:, 0]))
    assert make().predict(data[0], verbose=0)["c"].shape == (64, 1)


def test_kinds_of_data_train_alike():
    class Batches(keras.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, i):
            return X[32 * i : 32 * i + 32], LABELS[32 * i : 32 * i + 32]

    def forever():
        while True:
            yield from (Batches()[i] for i in range(2))

    def trained(*data, **options):
        keras.utils.set_random_seed(0)
        return losses_of(regressor(), *data, shuffle=False, **options)

    dataset, weights = tf.data.Dataset.from_tensor_slices((X, LABELS)).batch(32), {0: 0.5, 1: 2.0}
    plain, weighted = trained(X, LABELS), trained(X, LABELS, class_weight=weights)
    assert trained(tf.constant(X), tf.constant(LABELS)) == pytest.approx(plain)
    assert trained(forever(), steps_per_epoch=2) == pytest.approx(plain)
    assert trained(dataset.repeat(), steps_per_epoch=2) == pytest.approx(plain)
    assert trained(dataset.filter(lambda x, y: True)) == pytest.approx(plain)
    assert trained(dataset, class_weight=weights) == pytest.approx(weighted)
    assert trained(Batches(), class_weight=weights) == pytest.approx(weighted)


def test_validation_steps_see_the_same_batches_in_every_epoch():
    model, dataset = (
        regressor(optimizer=keras.optimizers.SGD(0.0)),
        tf.data.Dataset.from_tensor_slices((X, Y)),
    )
    history = model.fit(
        X, Y, epochs=3, validation_data=dataset.batch(8), validation_steps=2, verbose=0
    ).history
    assert history["val_loss"] == pytest.approx([model.evaluate(X[:16], Y[:16], verbose=0)] * 3)


def test_feature_space():
    space, rows = (
        keras.utils.FeatureSpace({"a": "float_normalized", "b": "integer_categorical"}),
        {"a": Y[:, 0], "b": LABELS},
    )
    dataset = tf.data.Dataset.from_tensor_slices(rows)
    space.adapt(dataset)
    [features] = dataset.batch(64).map(space)
    np.testing.assert_allclose(features[:, :1], (Y - Y.mean()) / Y.std(), atol=1e-4)
    assert features.shape == [64, 4] and (features.numpy()[:, 1:].sum(1) == 1).all()


def test_batches_of_many_shapes():
    model = keras.Sequential([keras.Input([None], dtype="int32"), layers.Embedding(9, 3), layers.GRU(2)])
    model.compile("sgd", "mse")
    for n in range(1, 12):
        tokens, target = RNG.integers(0, 9, (n, 12 - n)), np.ones((n, 2))
        expected = np.mean((model(tokens).numpy() - 1) ** 2)
        model.reset_metrics()
        assert model.train_on_batch(tokens, target) == pytest.approx(expected, rel=1e-4)


def test_gan():
    class Gan(keras.Model):
        def __init__(self):
            super().__init__()
            self.maker = keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dense(5)])
            self.judge = keras.Sequential([layers.Dense(8, "tanh"), layers.Dropout(0.1), layers.Dense(1)])
            self.tracker, self.seeds = keras.metrics.Mean(name="judge"), keras.random.SeedGenerator(1)
            self.maker.build((None, 3))
            self.judge.build((None, 5))

        def compile(self):
            super().compile()
            self.first, self.second = keras.optimizers.Adam(), keras.optimizers.RMSprop()

        @property
        def metrics(self):
            return [self.tracker]

        def train_step(self, real):
            noise = keras.random.normal((tf.shape(real)[0], 3), seed=self.seeds)
            with tf.GradientTape(persistent=True) as tape:
                fake = self.maker(noise, training=True)
                with tf.GradientTape() as inner:
                    inner.watch(fake)
                    score = self.judge(fake, training=True)
                slope = tf.norm(inner.gradient(score, fake), axis=1)
                fooled = -tf.reduce_mean(score)
                loss = -fooled - tf.reduce_mean(self.judge(real)) + tf.reduce_mean((slope - 1) ** 2)
            self.first.apply_gradients(
                zip(tape.gradient(loss, self.judge.variables[:2]), self.judge.variables)
            )
            if self.first.iterations % 2 == 0:
                weights = self.maker.trainable_weights
                self.second.apply_gradients(zip(tape.gradient(fooled, weights), weights))
            self.tracker.update_state(loss)
            return {"judge": self.tracker.result(), "fooled": fooled}

    def make():
        gan = Gan()
        gan.compile()
        return gan

    assert_compiled_equals_eager(make, X, batch_size=24)


def test_autoencoder_with_added_losses():
    class Sampling(layers.Layer):
        def call(self, inputs, training=None):
            mean, log_variance = inputs
            self.add_loss(-0.05 * tf.reduce_mean(1 + log_variance - tf.square(mean) - tf.exp(log_variance)))
            noise = tf.keras.backend.random_normal(tf.shape(mean))
            return mean + tf.exp(log_variance / 2) * noise if training else mean

    x = keras.Input([5])
    code = Sampling()(
        [layers.Dense(3)(x), layers.Dense(3, kernel_constraint=keras.constraints.MaxNorm(0.5))(x)]
    )
    model = keras.Model(x, layers.Dense(5, kernel_regularizer=keras.regularizers.L1L2(1e-3, 1e-3))(code))
    model.compile(keras.optimizers.Adam(0.03), "mse")
    assert_learns(model, X, X, epochs=10)


def test_transformer():
    class Block(layers.Layer):
        def __init__(self):
            super().__init__()
            self.words, self.places = layers.Embedding(9, 8, mask_zero=True), layers.Embedding(6, 8)
            self.attend, self.norm = layers.MultiHeadAttention(2, 4, dropout=0.1), layers.LayerNormalization()

        def call(self, tokens):
            x = self.words(tokens)
            mask = x._keras_mask
            x = x * tf.math.sqrt(tf.cast(8, tf.float32)) + self.places(tf.range(tf.shape(tokens)[-1]))
            return self.norm(x + self.attend(x, x, attention_mask=mask[:, tf.newaxis], use_causal_mask=True))

    class Warmup(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            step = tf.cast(step, tf.float32)
            if step < 2:
                return 0.01 * step
            return 0.02 * tf.math.rsqrt(step)

    def masked_loss(labels, logits):
        each = keras.losses.SparseCategoricalCrossentropy(True, reduction="none")(labels, logits)
        mask = tf.cast(labels != 0, each.dtype)
        return tf.reduce_sum(each * mask) / tf.reduce_sum(mask)

    def make():
        model = keras.Sequential([keras.Input([6], dtype="int32"), Block(), layers.Dense(9)])
        model.compile(keras.optimizers.Adam(Warmup()), masked_loss, metrics=["accuracy"])
        return model

    tokens = RNG.integers(0, 9, (16, 7))
    assert_compiled_equals_eager(make, tokens[:, :-1], tokens[:, 1:], batch_size=8)


def test_encoder_and_decoder():
    def make():
        source, target = keras.Input([None, 2]), keras.Input([None, 2])
        _, *states = layers.LSTM(3, return_state=True, dropout=0.2)(source)
        decoder = layers.LSTM(3, return_sequences=True, recurrent_dropout=0.2)
        model = keras.Model([source, target], layers.Dense(2)(decoder(target, initial_state=states)))
        model.compile("rmsprop", "mae")
        return model

    series = X[:, :4].reshape(16, 8, 2)
    assert_compiled_equals_eager(make, [series, series[:, :3]], series[:, 1:4])


def test_stateful_layer_with_own_cell():
    class Cell(layers.Layer):
        state_size = 2

        def build(self, shape):
            self.w = self.add_weight(shape=(shape[-1], 2))
            self.drop = layers.Dropout(0.3)

        def call(self, x, states, training=False):
            y = states[0] + self.drop(x, training=training) @ self.w
            if tf.reduce_max(y) > 1:
                y = y / 2
            return y, [y]

    def make():
        model = keras.Sequential([keras.Input(batch_shape=(8, 5, 1)), layers.RNN(Cell(), stateful=True)])
        model.compile("sgd", "mse")
        return model

    assert_compiled_equals_eager(make, X[..., None], X[:, :2], batch_size=8, shuffle=False)


def test_recurrence_over_images_of_unknown_size():
    layer, x = layers.ConvLSTM1D(2, 2, return_sequences=True), tf.constant(IMAGES[:2, :3])
    expected = layer(x)
    found = tf.function(lambda x: layer(x), [tf.TensorSpec([None, None, None, 3])])(x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_subclassed_model_with_loops_and_own_metric():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks, self.head = [layers.Dense(5, "tanh") for _ in range(2)], layers.Dense(1)
            self.gain = self.add_weight(shape=(), initializer="ones")

        def call(self, x, training=False):
            for block in self.blocks:
                x = block(x)
            while tf.reduce_max(tf.abs(x)) > 0.3:
                x = x * 0.5
            return self.gain * self.head(x) if training else tf.multiply(self.gain, self.head(x))

        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                y_pred = self(x, training=True)
                loss = self.compute_loss(y=y, y_pred=y_pred)
            self.optimizer.apply_gradients(
                zip(tape.gradient(loss, self.trainable_variables), self.trainable_variables)
            )
            for metric in self.metrics:
                metric.update_state(loss) if metric.name == "loss" else metric.update_state(y, y_pred)
            return {m.name: m.result() for m in self.metrics}

    class Worst(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="worst")
            self.worst = self.add_weight(shape=(), initializer="zeros")

        def update_state(self, y, y_pred, sample_weight=None):
            error = tf.reduce_max(tf.abs(y - y_pred))
            if error > self.worst:
                self.worst.assign(error)

        def result(self):
            return self.worst

    def make():
        model = Net()
        model.compile("adam", "mse", metrics=[Worst()])
        return model

    assert_compiled_equals_eager(make, X, Y, validation_data=(X, Y))


def test_a_step_in_the_style_of_keras_2():
    class Old(keras.Sequential):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                y_pred = self(data[0], training=True)
                loss = self.compiled_loss(data[1], y_pred, regularization_losses=self.losses)
            self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
            self.compiled_metrics.update_state(data[1], y_pred)
            return self.get_metrics_result()

    found = []
    for kind in (Old, keras.Sequential):
        model = kind([layers.Dense(1, kernel_initializer="ones")])
        model.compile("sgd", "mse", metrics=["mae"])
        found.append(model.fit(X, Y, batch_size=24, verbose=0).history)
    assert all(found[0][name] == pytest.approx(found[1][name]) for name in ("loss", "mae"))


def test_fine_tuning():
    base = layers.Dense(4, trainable=False)
    model = regressor(base, layers.Lambda(lambda x: tf.nn.relu(x)))
    before = base.get_weights()[0]
    assert_learns(model, X, Y)
    assert (base.get_weights()[0] == before).all()
    base.trainable = True
    model.compile("sgd", "mse", steps_per_execution=3)
    assert_learns(model, X, Y, batch_size=16)
    assert (base.get_weights()[0] != before).any()


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_precision(policy):
    keras.mixed_precision.set_global_policy(policy)
    try:
        model = regressor(layers.Dense(4, "relu"), layers.BatchNormalization())
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert_learns(model, X, Y, epochs=8)
    assert model.predict(X, verbose=0).dtype.name == policy.removeprefix("mixed_")


def test_augmentation_in_a_model_and_in_a_dataset():
    augment = keras.Sequential(
        [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1), layers.RandomCrop(8, 8)]
    )
    dataset = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS[:16])).batch(8)
    dataset = dataset.map(lambda x, y: (augment(x, training=True), y)).prefetch(tf.data.AUTOTUNE)
    first, second = (next(iter(dataset))[0].numpy() for _ in range(2))
    assert first.shape == (8, 8, 8, 3) and (first != second).any()
    scale = layers.Normalization()
    scale.adapt(dataset.map(lambda x, y: x))
    assert scale.mean.numpy() == pytest.approx(127, abs=15)
    stack = [layers.RandomContrast(0.1), layers.RandomTranslation(0.1, 0.1), scale, layers.Flatten()]
    model = keras.Sequential([*stack, layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    assert np.isfinite(losses_of(model, dataset)).all()


@pytest.mark.parametrize(
    "text",
    """
    AlphaDropout(0.2) AutoContrast() CutMix() Equalization() GaussianDropout(0.2) MixUp()
    RandomBrightness(0.2) RandomColorDegeneration(0.5) RandomElasticTransform() RandomErasing()
    RandomGaussianBlur() RandomGrayscale() RandomHue(0.2) RandomInvert() RandomPerspective()
    RandomPosterization(4) RandomSaturation(0.2) RandomSharpness(0.2) RandomShear(0.2,0.2) Solarization()
    SpatialDropout2D(0.2)
    """.split(),
)
def test_random_layer_traces_to_what_it_does_eagerly(text):
    found = []
    for wrap in (tf.function, lambda f: f):
        keras.utils.set_random_seed(0)
        found.append(wrap(eval(text, vars(layers).copy()))(tf.constant(IMAGES[:2]), training=True))
    np.testing.assert_allclose(*found, atol=0.05)


def test_text_classifier():
    texts, labels = np.array(["good fun", "bad, dull", "so good", "so very bad"] * 4), np.array([1, 0] * 8)
    words = layers.TextVectorization(output_sequence_length=3)
    words.adapt(texts)
    stack = [words, layers.Embedding(words.vocabulary_size(), 4), layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input([1], dtype="string"), *stack, layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    assert_learns(model, texts.astype(object), labels, epochs=30)
    model.save("text.keras")
    scores = keras.models.load_model("text.keras").predict(tf.constant(["So GOOD!", "bad dull"]), verbose=0)
    assert scores[0] > 0.5 > scores[1]


def test_datasets_from_folders(tmp_path):
    pytest.importorskip("PIL")
    for label, name in enumerate(["cats", "dogs"]):
        (folder := tmp_path / name).mkdir()
        keras.utils.save_img(folder / "a.png", np.full((4, 6, 3), 100 * label), scale=False)
        (folder / "a.txt").write_text(name)
    [(images, labels)] = keras.utils.image_dataset_from_directory(tmp_path, image_size=(2, 2))
    assert images.shape == [2, 2, 2, 3] and (images.numpy()[:, 0, 0, 0] == 100 * labels.numpy()).all()
    [(texts, labels)] = keras.utils.text_dataset_from_directory(tmp_path, shuffle=False)
    assert texts.numpy().tolist() == [b"cats", b"dogs"] and labels.numpy().tolist() == [0, 1]


def test_windows_of_a_series():
    dataset = keras.utils.timeseries_dataset_from_array(X[:-3], Y[3:], 3, batch_size=20, shuffle=True)
    model = keras.Sequential([layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(1)])
    model.compile("sgd", "mse")
    assert_learns(model, dataset, epochs=5)
    assert model.predict(dataset, verbose=0).shape == (59, 1)


def test_copies_and_files():
    model = regressor(layers.Dense(3, "elu"), layers.Dropout(0.5))
    losses_of(model, X, Y)
    model.summary()
    model.save("old.h5")
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    rebuilt = keras.models.model_from_json(model.to_json())
    model.save_weights("a.weights.h5")
    rebuilt.load_weights("a.weights.h5")
    for other in (
        clone,
        rebuilt,
        pickle.loads(pickle.dumps(model)),
        keras.models.load_model("old.h5", compile=False),
    ):
        np.testing.assert_allclose(other(X), model.predict(X, verbose=0), atol=1e-5)


def test_checkpoint_resumes_training():
    def make():
        model = regressor(layers.Dense(3), layers.Dropout(0.2), optimizer=keras.optimizers.Adam(0.1))
        return model, tf.train.Checkpoint(model=model, optimizer=model.optimizer)

    model, checkpoint = make()
    losses_of(model, X, Y)
    path = checkpoint.save("saved")
    resumed, checkpoint = make()
    checkpoint.restore(path)
    assert losses_of(resumed, X, Y) == pytest.approx(losses_of(model, X, Y))


def test_export():
    model = regressor(layers.Dense(3, "relu"), layers.BatchNormalization(), layers.Dropout(0.5))
    losses_of(model, X, Y)
    model.export("exported")
    tf.saved_model.save(model, "saved")
    np.testing.assert_allclose(tf.saved_model.load("exported").serve(X), model(X), atol=1e-5)
    for folder in ("exported", "saved"):
        [output] = tf.saved_model.load(folder).signatures["serving_default"](tf.constant(X)).values()
        np.testing.assert_allclose(output, model(X), atol=1e-5)


def test_q_learning_step_with_a_target_network():
    online, target = (keras.Sequential([layers.Dense(4, "relu"), layers.Dense(2)]) for _ in range(2))
    optimizer, extra = keras.optimizers.Adam(0.05, clipnorm=1.0), tf.Variable(0.0)

    @tf.function
    def follow(slow, fast):
        for a, b in zip(slow, fast):
            a.assign(0.9 * a + b * 0.1)

    @tf.function
    def step(x, actions):
        goal = 1 + 0.5 * tf.reduce_max(target(x), 1)
        with tf.GradientTape() as tape:
            loss = keras.losses.Huber()(goal, tf.gather(online(x), actions, batch_dims=1) + extra)
            loss += 1e-4 * tf.add_n([tf.nn.l2_loss(w) for w in online.trainable_variables])
        variables = [*online.trainable_variables, extra]
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, variables), 5.0)
        optimizer.apply_gradients(zip(gradients, variables))
        return loss

    losses = [float(step(X, LABELS)) for _ in range(20)]
    expected = 0.9 * target.get_weights()[0] + 0.1 * online.get_weights()[0]
    follow(target.variables, online.variables)
    assert losses[-1] < losses[0] / 2 and extra.numpy() != 0
    np.testing.assert_allclose(target.get_weights()[0], expected, atol=1e-6)


def test_quantized_and_low_rank_layers():
    model = regressor(layers.Dense(8))
    model.layers[0].enable_lora(2)
    assert_learns(model, X, Y)
    model = regressor(layers.Dense(8))
    exact = model.predict(X, verbose=0)
    model.quantize("int8")
    np.testing.assert_allclose(model.predict(X, verbose=0), exact, atol=0.1)
