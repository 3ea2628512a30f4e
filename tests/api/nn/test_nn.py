"""What the op table cannot show about `tf.nn`: conventions at kinks, extreme values, and errors."""

import tracemalloc

import numpy as np
import pytest

import tailrace as tf

Invalid = tf.errors.InvalidArgumentError
IMAGES, FILTERS = tf.ones([1, 4, 4, 3]), tf.ones([2, 2, 3, 2])


def gradient(function, x):
    x = tf.convert_to_tensor(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


def loosely(function, *examples):
    """Trace a function knowing only the ranks of its arguments."""
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in examples]
    return tf.function(function, input_signature=specs)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (tf.nn.relu, 0.0, 0),
        (tf.nn.relu6, 0.0, 0),
        (tf.nn.relu6, 6.0, 0),
        (tf.nn.leaky_relu, 0.0, 0.2),
        (tf.nn.elu, 0.0, 1),
        (tf.nn.elu, 1000.0, 1),
        (tf.nn.selu, 0.0, 1.050701),
        (tf.nn.softsign, 0.0, 1),
        (tf.nn.silu, -1000.0, 0),
        (lambda x: tf.nn.sigmoid_cross_entropy_with_logits(0.25, x), 0.0, 0.25),
        (lambda x: tf.nn.weighted_cross_entropy_with_logits(1.0, x, 3.0), 0.0, -1.5),
    ],
)
def test_gradients_at_kinks_and_extremes(function, at, slope):
    assert gradient(function, at) == pytest.approx(slope)


def test_losses_are_stable_for_large_logits():
    logits = tf.constant([[1000.0, -1000.0], [20.0, -20.0]])
    np.testing.assert_allclose(tf.nn.softmax(logits), [[1, 0], [1, np.exp(-40)]], rtol=1e-5)
    np.testing.assert_allclose(tf.nn.softmax_cross_entropy_with_logits([[0, 1], [0, 1]], logits), [2000, 40])
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.ones([2, 2]), logits)
    np.testing.assert_allclose(losses, [[0, 1000], [np.exp(-20), 20]], rtol=1e-5)


def test_gelu_keeps_its_tail():
    assert float(tf.nn.gelu(-6.0)) == pytest.approx(-5.9195e-9, rel=1e-3)


@pytest.mark.parametrize("mode", [lambda f: f, tf.function])
def test_sparse_cross_entropy_allows_masked_classes(mode):
    def loss(logits):
        return tf.nn.sparse_softmax_cross_entropy_with_logits([0], logits)

    logits = tf.constant([[1.0, -np.inf, 1.0]])
    np.testing.assert_allclose(mode(loss)(logits), [np.log(2)], rtol=1e-6)
    np.testing.assert_allclose(gradient(mode(loss), logits), [[-0.5, 0, 0.5]])


@pytest.mark.parametrize("mode", [lambda f: f, tf.function])
@pytest.mark.parametrize("label", [-1, 3])
def test_sparse_cross_entropy_rejects_labels_out_of_range(mode, label):
    loss = mode(lambda labels, logits: tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    with pytest.raises(Invalid, match=rf"label value of {label} .* \[0, 3\)"):
        loss(tf.constant([0, label]), tf.zeros([2, 3]))


def test_max_pool_gives_the_gradient_to_the_first_of_equals():
    slopes = gradient(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), tf.ones([1, 2, 4, 1]))
    assert slopes[0, :, :, 0].tolist() == [[1, 0, 1, 0], [0, 0, 0, 0]]


def test_same_padding_comes_last_and_does_not_count():
    x = tf.constant([[[-1.0], [-2.0], [-3.0]]])
    assert tf.nn.conv1d(x, tf.ones([2, 1, 1]), 1, "SAME").numpy().ravel().tolist() == [-3, -5, -3]
    assert tf.nn.max_pool1d(x, 2, 1, "SAME").numpy().ravel().tolist() == [-1, -2, -3]
    assert tf.nn.avg_pool1d(x, 2, 1, "SAME").numpy().ravel().tolist() == [-1.5, -2.5, -3]


@pytest.mark.parametrize("shape", [(0, 4, 4, 3), (2, 0, 4, 3)])
def test_convolving_nothing(shape):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(FILTERS)
            y = tf.nn.conv2d(x, FILTERS, 2, "SAME")
        return y, tape.gradient(y, FILTERS), tf.nn.depthwise_conv2d(x, FILTERS, [1, 2, 2, 1], "SAME")

    for run in (step, loosely(step, IMAGES)):
        y, slopes, separate = run(tf.ones(shape))
        assert y.shape == (shape[0], shape[1] // 2, 2, 2)
        assert separate.shape == (shape[0], shape[1] // 2, 2, 6)
        np.testing.assert_array_equal(slopes, np.zeros(FILTERS.shape))


def test_groups_are_separate_convolutions_even_when_the_depth_is_unknown():
    rng = np.random.default_rng(0)
    x, w = tf.constant(rng.normal(size=(2, 5, 5, 4))), tf.constant(rng.normal(size=(3, 3, 2, 6)))
    halves = [tf.nn.conv2d(a, b, 1, "SAME") for a, b in zip(tf.split(x, 2, 3), tf.split(w, 2, 3))]
    convolve = loosely(lambda x: tf.nn.conv2d(x, w, 1, "SAME"), x)
    np.testing.assert_allclose(convolve(x), tf.concat(halves, 3))
    np.testing.assert_allclose(convolve(x[..., :2])[..., :3], halves[0])
    with pytest.raises(Invalid, match="depth, 3, must be a multiple of the filters' depth, 2"):
        convolve(x[..., :3])


def test_transposed_convolution_is_the_adjoint_with_channels_first():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 3, 7, 6)), rng.normal(size=(3, 2, 3, 4))
    how = {"strides": [2, 1], "padding": "SAME", "data_format": "NCHW", "dilations": [1, 2]}
    y = tf.nn.conv2d(x, w, **how).numpy()
    assert np.vdot(x, tf.nn.conv2d_transpose(y, w, x.shape, **how)) == pytest.approx(np.vdot(y, y))


def test_static_shapes_survive_an_unknown_batch():
    def network(x):
        x = tf.nn.max_pool2d(tf.nn.conv2d(x, FILTERS, 1, "SAME"), 2, 2, "SAME")
        x = tf.nn.conv2d_transpose(x, FILTERS, [tf.shape(x)[0], 9, 9, 3], 2)
        return tf.nn.dropout(tf.nn.avg_pool2d(x, 3, 3, "VALID"), 0.5)

    traced = tf.function(network).get_concrete_function(tf.TensorSpec([None, 9, 9, 3]))
    assert traced.structured_outputs.shape.as_list() == [None, 3, 3, 3]


def test_dropout_keeps_the_mean_and_routes_the_gradient():
    tf.random.set_seed(0)
    x = tf.ones([20000])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.dropout(x, 0.2)
    assert set(y.numpy()) == {0, 1.25}
    assert y.numpy().mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(tape.gradient(y, x), y)


def test_dropout_shares_noise_and_takes_a_tensor_rate():
    tf.random.set_seed(0)
    drop = tf.function(lambda rate: tf.nn.dropout(tf.ones([50, 4]), rate, noise_shape=[None, 1]))
    assert {tuple(row) for row in drop(tf.constant(0.5)).numpy()} == {(0,) * 4, (2,) * 4}
    assert drop(tf.constant(0.0)).numpy().all()
    assert not drop(tf.constant(1.0)).numpy().any()


def test_an_eager_embedding_update_does_not_copy_the_table():
    table = tf.Variable(tf.ones([100_000, 8]))
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [[1, 5], [7, 5]]) ** 2)
        table.scatter_sub(tf.clip_by_norm(tape.gradient(loss, table), 100.0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 320_000
    np.testing.assert_array_equal(table[:8, 0], [1, 1, 1, 1, 1, 9, 1, 1])


def test_embedding_gradients_are_the_rows_touched():
    table = tf.Variable(tf.ones([100, 2]))
    with tf.GradientTape() as tape:
        rows = tf.nn.embedding_lookup(table, [7, 3])
    slices = tape.gradient(rows, table)
    assert isinstance(slices, tf.IndexedSlices)
    assert slices.indices.numpy().tolist() == [7, 3]


# Wrong shapes: InvalidArgumentError eagerly, and ValueError while tracing.
BAD_SHAPES = {
    "multiple of the filters' depth": lambda: tf.nn.conv2d(IMAGES, tf.ones([2, 2, 2, 1]), 1, "SAME"),
    "multiple of the number of groups": lambda: tf.nn.conv2d(IMAGES, tf.ones([2, 2, 1, 2]), 1, "SAME"),
    "must have rank 4": lambda: tf.nn.conv2d(IMAGES[0], FILTERS, 1, "SAME"),
    "`padding` must be": lambda: tf.nn.conv2d(IMAGES, FILTERS, 1, "same"),
    "zero for batch and channels": lambda: tf.nn.conv2d(IMAGES, FILTERS, 1, [[1, 1]] * 4),
    "`data_format` must be": lambda: tf.nn.conv2d(IMAGES, FILTERS, 1, "SAME", "HWCN"),
    "`strides` must be positive": lambda: tf.nn.conv2d(IMAGES, FILTERS, 0, "SAME"),
    "window of 5 does not fit in 4": lambda: tf.nn.max_pool2d(IMAGES, 5, 1, "VALID"),
    "same depth": lambda: tf.nn.depthwise_conv2d(IMAGES, tf.ones([2, 2, 1, 2]), [1] * 4, "SAME"),
    "batch size of 2": lambda: tf.nn.conv2d_transpose(IMAGES[..., :2], FILTERS, [2, 4, 4, 3], 1),
    "does not give": lambda: tf.nn.conv2d_transpose(IMAGES[..., :2], FILTERS, [1, 9, 9, 3], 1),
    "1 biases for 3 channels": lambda: tf.nn.bias_add(IMAGES, [1.0]),
    "rank 2 or more": lambda: tf.nn.bias_add([1.0], [1.0]),
    "multiples of the block size": lambda: tf.nn.space_to_depth(IMAGES, 3),
    "square of the block size": lambda: tf.nn.depth_to_space(IMAGES, 2),
    "axis 4 is out of range": lambda: tf.nn.softmax(IMAGES, axis=4),
    "Incompatible shapes": lambda: tf.nn.softmax_cross_entropy_with_logits([[1.0, 0]], [[1.0, 2, 3]]),
}


@pytest.mark.parametrize("message", BAD_SHAPES)
def test_bad_shapes(message):
    with pytest.raises(Invalid, match=message):
        BAD_SHAPES[message]()
    with pytest.raises(ValueError, match=message):
        tf.function(BAD_SHAPES[message], autograph=False)()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "length 1, 2 or 4", lambda: tf.nn.conv2d(IMAGES, FILTERS, [1, 1, 1], "SAME")),
        (tf.errors.UnimplementedError, "batch", lambda: tf.nn.conv2d(IMAGES, FILTERS, [2, 1, 1, 1], "SAME")),
        (tf.errors.UnimplementedError, "batch", lambda: tf.nn.max_pool(IMAGES, [2, 1, 1, 1], 1, "SAME")),
        (ValueError, "pooling_type", lambda: tf.nn.pool(IMAGES, [2, 2], "MIN")),
        (Invalid, "different dtypes", lambda: tf.nn.conv2d(IMAGES, tf.cast(FILTERS, tf.float64), 1, "SAME")),
        (Invalid, "int32", lambda: tf.nn.softmax([1, 2])),
        (ValueError, "floating-point", lambda: tf.nn.gelu([1, 2])),
        (ValueError, "floating-point", lambda: tf.nn.dropout([1, 2], 0.5)),
        (ValueError, r"\[0, 1\)", lambda: tf.nn.dropout(IMAGES, 1.0)),
        (ValueError, "same shape", lambda: tf.nn.sigmoid_cross_entropy_with_logits([1.0], [[1.0]])),
        (ValueError, "must be provided", lambda: tf.nn.sigmoid_cross_entropy_with_logits(logits=[1.0])),
        (
            ValueError,
            "last dimension",
            lambda: tf.nn.sparse_softmax_cross_entropy_with_logits([[0]], [[1.0]]),
        ),
        (Invalid, "integers", lambda: tf.nn.sparse_softmax_cross_entropy_with_logits([0.0], [[1.0]])),
        (Invalid, "index 4", lambda: tf.nn.embedding_lookup(tf.ones([4, 2]), [4])),
        (Invalid, "index -1", lambda: tf.nn.embedding_lookup([tf.ones([2, 2])] * 2, [-1])),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_shapes_that_are_unknown_while_tracing_are_checked_by_the_run():
    pool = loosely(lambda x: tf.nn.avg_pool2d(x, 3, 1, "VALID"), IMAGES)
    with pytest.raises(Invalid, match="window of 3 does not fit in 2"):
        pool(IMAGES[:, :2])
    assert pool(IMAGES).shape == (1, 2, 2, 3)
    labels, logits = tf.constant([0]), tf.zeros([2, 3])
    loss = loosely(lambda z, x: tf.nn.sparse_softmax_cross_entropy_with_logits(z, x), labels, logits)
    with pytest.raises(Invalid, match=r"labels"):
        loss(labels, logits)
