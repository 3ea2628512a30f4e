"""Models that TensorFlow saves, loaded and compiled here. Run by `make interop`."""

import collections
import contextlib
import functools
import inspect
import os

import numpy as np
import pytest
from api.ops import checks
from api.ops.rows import all_rows
from api.ops.samples import Sizes, generator

import tailrace
from tailrace._src.formats.graphdef.read import converters

tf = pytest.importorskip("tensorflow")

RNG = np.random.default_rng(0)
Pair = collections.namedtuple("Pair", "low high")
MATRIX, SEQUENCE, COUNT = (
    tf.TensorSpec([None, 3]),
    tf.TensorSpec([None, None, 3]),
    tf.TensorSpec([], tf.int32),
)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_same(ours, theirs):
    ours, theirs = tailrace.nest.flatten(ours), tf.nest.flatten(theirs)
    assert len(ours) == len(theirs)
    for a, b in zip(ours, theirs):
        a, b = tailrace.convert_to_tensor(a).numpy(), tf.convert_to_tensor(b).numpy()
        checks.assert_same([np.asarray(a)], [np.asarray(b)], 2e-4, "")


def gradients(library, call, variables, *arrays):
    inputs = [library.constant(a) for a in arrays]
    watched = [x for x in inputs if x.dtype.is_floating]
    with library.GradientTape() as tape:
        tape.watch(watched)
        results = library.nest.flatten(call(*inputs))
        loss = sum(library.reduce_sum(library.sin(y)) for y in results if y.dtype.is_floating)
    return results, tape.gradient(loss, [*variables, *watched], unconnected_gradients="zero")


def branches(w, x):
    if tf.reduce_sum(x) > 0:
        return tf.tanh(x @ w) * tf.cast(tf.shape(x)[0], tf.float32)
    return tf.exp(x) * tf.reduce_sum(w)


def cases(w, x, n):
    return tf.switch_case(n - 2, [lambda: x @ w, lambda: x * x, lambda: tf.sin(x)], default=lambda: -x)


def recurrence(w, xs):
    rows = tf.TensorArray(tf.float32, size=tf.shape(xs)[0]).unstack(xs)
    states, h = tf.TensorArray(tf.float32, size=tf.shape(xs)[0]), tf.zeros_like(xs[0])
    for t in tf.range(tf.shape(xs)[0]):
        h = tf.tanh(h @ w + rows.read(t))
        states = states.write(t, h)
    return states.stack(), h


def nested(w, x, n):
    for i in tf.range(n):
        for _ in tf.range(i):
            x = tf.tanh(x @ w) if i % 2 == 0 else x * tf.cos(x[:, :1])
    return x


def growing(w, x, n):
    for _ in tf.range(n):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(x, tf.TensorShape([None, 3]))])
        x = tf.concat([x, tf.tanh(x[-1:] @ w)], 0)
    return x


def appended(w, x, n):
    found = tf.TensorArray(tf.float32, size=0, dynamic_size=True, infer_shape=False, element_shape=[None, 3])
    for i in tf.range(n):
        found = found.write(found.size(), x[: i + 1] @ w)
    return found.concat()


def rearranged(w, x):
    rows = tf.TensorArray(tf.float32, size=6, element_shape=[3]).scatter(tf.range(tf.shape(x)[0]) + 1, x @ w)
    parts = tf.TensorArray(tf.float32, size=2, infer_shape=False).split(x, [1, tf.shape(x)[0] - 1])
    return rows.gather([2, 0, 1]), rows.stack(), parts.read(1)


def scanned(w, x):
    return tf.scan(lambda a, row: tf.tanh(tf.linalg.matvec(w, a) + row), x), tf.map_fn(tf.math.cumsum, x)


@tf.custom_gradient
def clipped(x, bound):
    y = x * bound
    return y, lambda g: (tf.clip_by_value(g * y, -0.1, 0.1), None)


def customised(w, x):
    return clipped(x @ w, tf.constant(2.0)), tf.nn.silu(x)


def looked_up(w, x, n):
    return x * tf.gather(w, n % 3) + tf.gather_nd(w, [[0, 1]]) + tf.tensordot(x[None], w, 1)[0]


def normalised(w, x):
    images = tf.reshape(tf.tile(x, [1, 4]), [-1, 2, 2, 3]) ** 2
    fused, legacy = tf.compat.v1.nn.fused_batch_norm, tf.compat.v1.image
    y, mean, variance = fused(images, w[0], w[1], epsilon=0.1)
    frozen = fused(images, w[0], w[1], tf.stop_gradient(mean), tf.stop_gradient(variance), is_training=False)[
        0
    ]
    resized = legacy.resize_bilinear(y, [3, 5], align_corners=True), legacy.resize_nearest_neighbor(y, [5, 3])
    return frozen, *resized, legacy.resize_bilinear(y, [3, 5])


def any_rank(w, x):
    return tf.nn.softmax(tf.reduce_mean(x, 0, keepdims=True) * w[0, 0])[..., 1:]


PROGRAMS = {
    branches: [MATRIX],
    cases: [MATRIX, COUNT],
    recurrence: [SEQUENCE],
    nested: [MATRIX, COUNT],
    growing: [MATRIX, COUNT],
    appended: [MATRIX, COUNT],
    rearranged: [MATRIX],
    scanned: [MATRIX],
    customised: [MATRIX],
    looked_up: [MATRIX, COUNT],
    normalised: [MATRIX],
    any_rank: [tf.TensorSpec(None)],
}


def examples(specs):
    for sign, rows, count in ((1, 4, 4), (-1, 2, 1)):
        shapes = [(rows + 1, rows, 3) if spec is SEQUENCE else (rows, 3) for spec in specs]
        yield [np.int32(count) if s is COUNT else normal(*shape) + sign for s, shape in zip(specs, shapes)]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_programs_and_their_gradients(program, tmp_path):
    model, specs = tf.Module(), PROGRAMS[program]
    model.w = tf.Variable(normal(3, 3))
    model.run = tf.function(lambda *xs: program(model.w, *xs), input_signature=specs)

    @tf.function(input_signature=specs)
    def differentiated(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs[0])
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in tf.nest.flatten(program(model.w, *xs)))
        found = tape.gradient(loss, [model.w, xs[0]], unconnected_gradients="zero")
        return [tf.convert_to_tensor(g) for g in found]

    model.differentiated = differentiated
    tf.saved_model.save(model, str(tmp_path / "first"))
    ours = tailrace.saved_model.load(tmp_path / "first")
    tailrace.saved_model.save(ours, tmp_path / "second")
    again = tailrace.saved_model.load(tmp_path / "second")
    for arrays in examples(specs):
        expected = gradients(tf, lambda *xs: program(model.w, *xs), [model.w], *arrays)
        assert_same(gradients(tailrace, ours.run, ours.variables, *arrays), expected)
        assert_same(ours.differentiated(*arrays), expected[1])
        assert_same(again.run(*arrays), expected[0])


def keras_model(name, keras):
    layers = keras.layers
    if name == "transformer":
        tokens = keras.Input((None,), dtype="int32")
        x = layers.Embedding(50, 16)(tokens)
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
        x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
        model = keras.Model(tokens, layers.Dense(5)(layers.GlobalAveragePooling1D()(x)))
        return model, RNG.integers(0, 50, (3, 7), np.int32)
    shape, stack = {
        "mlp": lambda: ((8,), [layers.Dense(16, activation="relu"), layers.Dropout(0.5)]),
        "cnn": lambda: (
            (12, 12, 3),
            [
                layers.Conv2D(8, 3, padding="same", activation="swish"),
                layers.BatchNormalization(),
                layers.MaxPooling2D(),
                layers.SeparableConv2D(4, 3),
                layers.Conv2DTranspose(2, 2, strides=2),
                layers.UpSampling2D(),
                layers.AveragePooling2D(3),
                layers.Flatten(),
            ],
        ),
        "lstm": lambda: (
            (6, 4),
            [layers.Conv1D(4, 2), layers.LSTM(8, return_sequences=True), layers.LSTM(5)],
        ),
        "masked gru": lambda: ((None, 4), [layers.Masking(), layers.Bidirectional(layers.GRU(5))]),
    }[name]()
    model = keras.Sequential([keras.Input(shape), *stack, layers.Dense(4, activation="softmax")])
    x = normal(3, *(n or 5 for n in shape))
    x[0, -2:] = 0
    return model, x


@pytest.mark.parametrize("name", ["mlp", "cnn", "lstm", "masked gru", "transformer"])
def test_keras_exports(name, tmp_path):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    model, x = keras_model(name, keras)
    model(x)
    model.export(tmp_path, verbose=False)
    ours, theirs = tailrace.saved_model.load(tmp_path), tf.saved_model.load(str(tmp_path))
    assert [v.name for v in ours.variables] == [v.name for v in theirs.variables]
    for batch in (x, x[:1]):
        assert_same(ours.signatures["serving_default"](tailrace.constant(batch))["output_0"], model(batch))
    found = gradients(tailrace, ours.serve, ours.trainable_variables, x)
    assert_same(found, gradients(tf, model, model.trainable_variables, x))


class Stateful(tf.Module):
    def __init__(self):
        self.table = tf.Variable(normal(4, 2))
        self.counts = {"calls": tf.Variable(0, trainable=False), "rest": [tf.Variable([1.0, 2.0]), 3]}
        self.optimizer = tf.compat.v1.train.AdamOptimizer(0.1)
        self.generator = tf.random.Generator.from_seed(1)
        self.fixed = tf.constant(normal(40, 40))

    @tf.function(input_signature=[COUNT])
    def update(self, n):
        before = self.table.read_value()
        tf.debugging.assert_positive(n, "n is too small")
        for i in tf.range(n):
            self.counts["calls"].assign_add(1)
            self.table.scatter_sub(tf.IndexedSlices(tf.ones([1, 2]), [i % 4]))
        self.table[1:3, 0].assign(self.counts["rest"][0] * self.fixed[3, 4])
        self.table.scatter_nd_update([[0, 1]], [7.0])
        tf.print("calls:", self.counts["calls"])
        return before

    @tf.function(input_signature=[])
    def train(self):
        self.optimizer.minimize(lambda: tf.reduce_sum(self.table**3), var_list=[self.table])

    @tf.function(input_signature=[])
    def draw(self):
        return (
            self.generator.normal([2000]),
            tf.random.normal([2000]),
            tf.nn.dropout(tf.ones([2000]), 0.5) - 1,
        )

    @tf.function
    def __call__(self, x, scale=2.0, *, flip=False):
        y = (x["a"] - x["b"] if isinstance(x, dict) else x) * scale
        return {"pair": Pair(-y if flip else y, None), "all": [tf.reduce_sum(y)]}

    @tf.function
    def bump(self, variable, slices):
        variable.scatter_add(slices)


@pytest.fixture(scope="module")
def stateful(tmp_path_factory):
    model, folder = Stateful(), tmp_path_factory.mktemp("stateful")
    model.__call__.get_concrete_function(tf.TensorSpec([None]))
    model.__call__.get_concrete_function(tf.TensorSpec([None]), tf.TensorSpec([]), flip=True)
    model({"b": tf.ones(2), "a": tf.ones(2)}, 3.0)
    model.bump(tf.Variable([1.0, 2.0]), tf.IndexedSlices(tf.ones(1), tf.constant([0])))
    signatures = {"go": model.update, "two": tf.function(lambda a, b: a - b, input_signature=[COUNT, COUNT])}
    tf.saved_model.save(model, str(folder), signatures)
    return folder, model


def test_effects_happen_in_order(stateful, capsys):
    ours, theirs = tailrace.saved_model.load(stateful[0]), stateful[1]
    for n in (3, 2):
        assert_same(ours.update(n), theirs.update(n))
        assert ours.train() is theirs.train() is None
        assert_same([ours.table, ours.counts["calls"]], [theirs.table, theirs.counts["calls"]])
    assert capsys.readouterr().err.endswith("calls: 3\ncalls: 5\n")
    with pytest.raises(tailrace.errors.InvalidArgumentError, match="n is too small"):
        ours.update(0)


def test_random_draws_are_fresh(stateful):
    ours = tailrace.saved_model.load(stateful[0])
    for first, second in zip(ours.draw(), ours.draw()):
        assert abs(np.mean(first)) < 0.1 and abs(np.std(first) - 1) < 0.1
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def test_a_call_finds_its_graph(stateful):
    ours, x = tailrace.saved_model.load(stateful[0]), normal(2)
    found = ours(x)
    assert found["pair"].high is None and np.allclose(found["pair"].low, 2 * x)
    assert np.allclose(ours(normal(0), flip=True, scale=0.5)["all"][0], 0)
    assert np.allclose(ours(x, 5, flip=True)["pair"].low, -5 * x)
    assert np.allclose(ours({"a": x, "b": [1.0, 1.0]}, scale=3.0)["pair"].low, 3 * (x - 1))
    with pytest.raises(ValueError, match="Could not find matching concrete function"):
        ours(x, 5.0)
    variable = tailrace.Variable([5.0, 6.0])
    ours.bump(variable, tailrace.IndexedSlices(tailrace.ones(1), tailrace.constant([1])))
    assert variable.numpy().tolist() == [5, 7]
    assert ours.signatures["two"](b=tailrace.constant(1), a=tailrace.constant(5))["output_0"] == 4


def test_a_keras_training_step(tmp_path):
    keras = pytest.importorskip("keras")
    network, x = keras_model("lstm", keras)
    optimizer, labels = keras.optimizers.Adam(0.01), np.array([0, 3, 1], np.int32)
    optimizer.build(network.trainable_variables)
    model = tf.Module()
    model.state = [v.value for v in (*network.variables, *optimizer.variables)]

    @tf.function(input_signature=[tf.TensorSpec([None, 6, 4]), tf.TensorSpec([None], tf.int32)])
    def step(x, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, network(x)))
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
        return loss

    model.step = step
    tf.saved_model.save(model, str(tmp_path), signatures={})
    ours = tailrace.saved_model.load(tmp_path)
    for _ in range(3):
        assert_same(ours.step(x, labels), step(x, labels))


def test_unsupported_ops_are_named_together(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def read(text):
        tf.print(text, output_stream=f"file://{tmp_path}/log")
        for _ in tf.range(2):
            text = tf.io.read_file(text)
        return tf.io.decode_json_example(text)

    model = tf.Module()
    model.read = read
    tf.saved_model.save(model, str(tmp_path))
    loaded = tailrace.saved_model.load(tmp_path)
    with pytest.raises(tailrace.errors.UnimplementedError, match=r"JSONExample, PrintV2 with .*, ReadFile"):
        loaded.read("text")


def test_what_is_not_supported_blocks_only_its_own_functions(tmp_path):
    (tmp_path / "words.txt").write_text("tail\nrace\n")
    model, text = tf.Module(), tf.TensorSpec([None], tf.string)
    model.w, model.file = tf.Variable(2.0), tf.saved_model.Asset(str(tmp_path / "words.txt"))
    model.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(model.file, tf.string, -2, tf.int64, -1), -1
    )
    model.counts = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, 0, "", "-")
    model.look = tf.function(lambda words: model.table.lookup(words), [text])
    model.count = tf.function(lambda words: model.counts.lookup(words), [text])
    model.rows = tf.function(lambda x: x.flat_values, [tf.RaggedTensorSpec([None, None])])
    model.scale = tf.function(lambda x: x * model.w)
    model.scale(tf.constant(1.0)), model.scale(tf.ragged.constant([[1.0], []]))
    tf.saved_model.save(model, str(tmp_path / "model"), {"count": model.count})
    loaded, words = tailrace.saved_model.load(tmp_path / "model"), tailrace.constant(["tail"])
    assert loaded.scale(tailrace.constant(3.0)) == 6
    assert loaded.look(words).numpy().tolist() == [0]
    assert loaded.rows(tailrace.ragged.constant([[], [1.0]])).numpy().tolist() == [1.0]
    for blocked in (loaded.count, loaded.signatures["count"]):
        with pytest.raises(tailrace.errors.UnimplementedError, match="not support"):
            blocked(words)
    kept = tailrace.train.Checkpoint(file=loaded.file, w=loaded.w)
    tailrace.saved_model.save(kept, tmp_path / "again")
    assert tf.io.read_file(tf.saved_model.load(str(tmp_path / "again")).file.asset_path) == b"tail\nrace\n"


def test_a_model_of_ours_that_tensorflow_rewrote(tmp_path):
    from tensorflow.core.protobuf import saved_model_pb2

    model, file = tailrace.Module(), tmp_path / "saved_model.pb"
    model.w = tailrace.Variable(2.0)
    model.scale = tailrace.function(lambda x: x * model.w, [tailrace.TensorSpec([])])
    tailrace.saved_model.save(model, tmp_path)
    message = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    assert message.saved_model_schema_version == 1
    message.meta_graphs[0].meta_info_def.tags.append("edited")
    theirs = tf.saved_model.load(str(tmp_path))
    file.write_bytes(message.SerializeToString())
    assert tailrace.saved_model.load(tmp_path).scale(3.0) == 6
    theirs.w.assign(5.0)
    tf.saved_model.save(theirs, str(tmp_path))
    assert tailrace.saved_model.load(tmp_path).scale(3.0) == 15


@pytest.mark.parametrize("name", converters.names())
def test_converter_agrees_with_the_op_definition(name):
    from tensorflow.python.framework import op_def_registry

    definition, op = op_def_registry.get(name), converters.find(name)
    outputs = tuple(y.name for y in definition.output_arg)
    assert tuple(y.partition("*")[0] for y in op.outputs) == (outputs if len(outputs) > 1 else ())
    parameters = inspect.signature(op.convert).parameters
    for attribute in definition.attr:
        key, default = attribute.name, attribute.default_value
        if key not in op.attributes and key not in op.limits:
            assert key in converters.HARMLESS or "type" in attribute.type, key
        elif kind := default.WhichOneof("value"):
            ours = op.limits[key].default if key in op.limits else parameters[key].default
            if kind == "list":
                assert list(ours) == list(default.list.i), key
            elif kind == "type":
                assert ours.as_datatype_enum == default.type, key
            else:
                assert ours == (
                    default.s.decode() if kind == "s" else pytest.approx(getattr(default, kind))
                ), key


# This form of `norm` works out its axes in a loop, so they are not known while tracing. For this form of
# `diag`, TensorFlow infers and saves a wrong shape.
UNLOADED = ("linalg:norm:5", "linalg:linalg.diag:2")
ROWS = [row for row in all_rows() if not row.refused and not row.differs and row.id not in UNLOADED]


@pytest.mark.parametrize("share", range(3))
def test_a_share_of_the_op_table(share, tmp_path):
    """Takes every fifteenth row. TAILRACE_OPS=full takes them all."""
    model, saved = tf.Module(), []
    for row in ROWS[share :: 3 if os.environ.get("TAILRACE_OPS") == "full" else 45]:
        rng = generator(row, "loading")
        sizes = Sizes(row, rng)
        arrays = sizes.arrays(row.dtypes[0], rng)
        inputs = checks.tensors(tf, arrays)
        offsets = checks.offsets_for(tf, row, inputs, rng)
        specs = [tf.TensorSpec(sizes.partial_shape(spec), x.dtype) for spec, x in zip(row.inputs, inputs)]
        for order in (1, 0) if row.gradients and checks.varied(row, inputs) else (0,):
            call = functools.partial(derivatives, row, offsets, order)
            function = tf.function(call, input_signature=specs, autograph=False)
            with contextlib.suppress(
                tf.errors.OpError, TypeError, ValueError, LookupError, NotImplementedError
            ):
                saved.append((row, arrays, function(*inputs)))
                setattr(model, row.id, function)
                break
    assert len(saved) > 10
    tf.saved_model.save(model, str(tmp_path))
    ours = tailrace.saved_model.load(tmp_path)
    for row, arrays, expected in saved:
        found = getattr(ours, row.id)(*checks.tensors(tailrace, arrays))
        checks.assert_same_derivatives(row, arrays, found, expected, row.id)


def derivatives(row, offsets, order, *inputs):
    return checks.derivatives(tf, row, inputs, offsets, order)
