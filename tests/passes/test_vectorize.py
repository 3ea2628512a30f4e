"""vectorized_map and Jacobians give what a Python loop gives, without being one."""

import numpy as np
import pytest
from support.derivatives import close, finite_differences, sample, slope, wide
from support.plans import optimized

import tailrace as tf
from tailrace._src.primitives.linalg.matmul import MATMUL

both_modes = pytest.mark.parametrize("mode", [lambda function: function, tf.function], ids=["eager", "graph"])
M, IMAGES, FILTERS = sample(3, 3, seed=1), sample(2, 4, 4, 3, seed=2), sample(2, 2, 3, 2, seed=3)
IDENTITY = tf.eye(3, dtype=tf.float64)


def pooled(x):
    return tf.nn.max_pool2d(tf.nn.conv2d(IMAGES * x[0], FILTERS, 1, "SAME"), 2, 2, "VALID")


def positive(x):
    return x @ tf.transpose(x) + IDENTITY


# Functions of a matrix and an index, both of which differ between examples.
STRAIGHT = {
    "elementwise": lambda x, i: tf.where(x[0] > 0.7, tf.exp(x), M) * tf.cast(i, tf.float64),
    "views": lambda x, i: tf.reshape(tf.transpose(tf.pad(x, [[1, 0], [0, 1]]))[::-1, 1:], [-1]),
    "padding value": lambda x, i: tf.pad(M, [[1, 0], [0, 1]], constant_values=x[0, 0]),
    "joins": lambda x, i: tf.split(tf.concat([M, x, tf.tile(x, [1, 2])], 1), 2, 1)[0],
    "reductions": lambda x, i: tf.reduce_max(x, 0) * tf.reduce_prod(x) + tf.cumsum(x, 1),
    "ranks": lambda x, i: tf.sort(x) * tf.cast(tf.argmax(x, 1), tf.float64),
    "products": lambda x, i: x @ M @ x + M @ x + tf.stack([M, M]) @ x + tf.stack([x, x]) @ tf.stack([M, M]),
    "softmax": lambda x, i: tf.nn.softmax(x) * tf.nn.softmax_cross_entropy_with_logits(IDENTITY, x),
    "gather": lambda x, i: (
        tf.gather(x, [i, 0], axis=1) + tf.gather(M, i)[:, None] + tf.gather(x, [2, 2], axis=1)
    ),
    "slice": lambda x, i: x[i] * M[1:, i][0] + x[-1 - i, i] + tf.slice(x, [0, i], [3, 1]),
    "scatter": lambda x, i: (
        tf.tensor_scatter_nd_update(M, [[i]], x[:1]) * tf.tensor_scatter_nd_add(x, [[1]], M[:1])
    ),
    "convolution": lambda x, i: pooled(x),
    "filters": lambda x, i: tf.nn.conv2d(IMAGES * x[1], FILTERS * x[:, :2], 2, "VALID"),
    "transposed": lambda x, i: tf.nn.conv2d_transpose(
        IMAGES[..., :2], FILTERS * x[:, :2], [2, 5, 5, 3], 1, "VALID"
    ),
    "solvers": lambda x, i: tf.linalg.solve(positive(x), M) + tf.linalg.cholesky(positive(x)),
    "spectra": lambda x, i: tf.linalg.eigvalsh(positive(x)) * tf.linalg.svd(x, compute_uv=False),
    "fft": lambda x, i: tf.abs(tf.signal.rfft(x)),
}


def fixed_loop(x, i):
    y, rows = M, tf.TensorArray(tf.float64, size=3, clear_after_read=False).write(0, M[0])
    for j in tf.range(2):
        y = tf.sin(y) * x if j > 0 else y + 1.0
        rows = rows.write(j + 1, y[j] * rows.read(j))
    return rows.stack()


def own_trip_count(x, i):
    for _ in tf.range(i):
        x = x * tf.cos(x)
    return x


CONTROL = {
    "fixed loop": fixed_loop,
    "own trip count": own_trip_count,
    "own branch": lambda x, i: tf.sqrt(x) if i > 0 else -x,
    "own shape": lambda x, i: tf.reduce_sum(tf.boolean_mask(x, x > 0.6)) + tf.reduce_sum(x[:i]),
    "nested": lambda x, i: tf.vectorized_map(lambda row: row[i] * x, x),
}
XS, INDICES = sample(4, 3, 3), tf.constant([2, 0, 1, 2])


def with_gradient(function):
    return lambda pair: (function(*pair), slope(lambda x: function(x, pair[1]) ** 2)(pair[0]))


def check(function, mode=lambda function: function):
    both = with_gradient(function)
    expected = zip(*(both(pair) for pair in zip(XS, INDICES)))
    for actual, rows in zip(mode(lambda *elems: tf.vectorized_map(both, elems))(XS, INDICES), expected):
        close(actual, tf.stack(rows))


@pytest.mark.parametrize("name", STRAIGHT)
def test_operations_and_their_gradients_are_batched_without_a_loop(name):
    check(STRAIGHT[name])
    mapped = tf.function(lambda *elems: tf.vectorized_map(with_gradient(STRAIGHT[name]), elems))
    operations = mapped.get_concrete_function(XS, INDICES).graph.get_operations()
    assert not [operation for operation in operations if "while" in operation.type.lower()]


@pytest.mark.parametrize("name", [*CONTROL, "gather", "slice", "products"])
def test_control_flow_and_unknown_dimensions(name):
    signature = [tf.TensorSpec([None, 3, None], tf.float64), tf.TensorSpec([None], tf.int32)]
    check((STRAIGHT | CONTROL)[name], tf.function(input_signature=signature))


def test_a_loop_and_a_branch_with_shared_weights_are_batched_under_a_mask():
    weights, table = sample(400, 400, seed=4) / 400, sample(3, 400, seed=5)

    def example(pair):
        # An example that has ended would read past the table, and take the root of zero.
        x, steps = pair
        for i in tf.range(steps):
            x = tf.linalg.matvec(weights, x) * tf.sqrt(tf.cast(steps - i, x.dtype) * x) + table[3 - steps + i]
        return (
            tf.linalg.matvec(weights, tf.sqrt(x * tf.cast(steps - 1, x.dtype)))
            if steps > 1
            else x * table[2 - steps]
        )

    def mapped(xs):
        return tf.vectorized_map(example, (xs, tf.constant([0, 3, 1, 2])))

    def looped(xs):
        return tf.stack([example(pair) for pair in zip(xs, tf.constant([0, 3, 1, 2]))])

    xs = sample(4, 400)
    products = [x.outputs[0].shape for x in optimized(mapped, xs).walk() if x.primitive is MATMUL]
    assert products and all(shape.num_elements() == 4 * 400 for shape in products)
    close(tf.function(mapped)(xs), looped(xs))
    close(tf.function(slope(mapped))(xs), slope(looped)(xs))


def test_an_eager_map_with_a_loop_in_it_can_be_differentiated():
    def mapped(xs):
        return tf.vectorized_map(lambda pair: own_trip_count(*pair), (xs, INDICES))

    close(slope(mapped)(XS), tf.stack([slope(own_trip_count)(*pair) for pair in zip(XS, INDICES)]))


def test_unknown_rank():
    @tf.function(input_signature=[tf.TensorSpec(None, tf.float64)])
    def run(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = tf.vectorized_map(lambda x: tf.reduce_sum(x * x), xs)
        return y, tape.jacobian(y, xs)

    y, jacobian = run(XS)
    close(y, np.sum(XS.numpy() ** 2, (1, 2)))
    close(jacobian, 2 * np.eye(4)[..., None, None] * XS.numpy())


@both_modes
def test_structures_constants_broadcasting_and_empty_batches(mode):
    run = mode(
        lambda elems: tf.vectorized_map(lambda e: {"sum": e["a"] + e["b"], "rest": (1.0, None)}, elems)
    )
    found = run({"a": tf.constant([[1.0, 2.0], [3.0, 4.0]]), "b": tf.constant([10.0])})
    close(found["sum"], [[11.0, 12.0], [13.0, 14.0]])
    close(found["rest"][0], [1.0, 1.0])
    assert found["rest"][1] is None
    assert run({"a": tf.zeros([0, 2]), "b": tf.zeros([0])})["sum"].shape == (0, 2)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="first dimensions"):
        run({"a": tf.zeros([2]), "b": tf.zeros([3])})


@both_modes
def test_effects_happen_for_each_example_in_order(mode):
    total = tf.Variable(0.0)

    def step(x):
        return total.assign_add(x) + 0.0, tf.random.uniform([])

    sums, draws = mode(lambda xs: tf.vectorized_map(step, xs))(tf.constant([1.0, 2.0, 3.0]))
    close(sums, [1.0, 3.0, 6.0])
    assert len(set(draws.numpy())) == 3


def test_a_failure_in_one_example_is_raised():
    def checked(x):
        tf.debugging.assert_positive(x)
        return x

    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.vectorized_map(checked, tf.constant([1.0, -1.0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
        tf.vectorized_map(lambda i: M[i], tf.constant([1, 7, 2]))


@both_modes
def test_a_custom_gradient_is_kept_for_a_tape_outside_the_map(mode):
    @tf.custom_gradient
    def product(x, shared):
        return x * shared, lambda g: (10.0 * g, g * x * x)

    xs = tf.constant([1.0, 2.0])
    close(mode(slope(lambda xs: tf.vectorized_map(lambda x: product(x, xs[0]), xs)))(xs), [15.0, 10.0])


@both_modes
def test_gradients_for_each_example(mode):
    w = tf.Variable(M)

    def gradient(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(x @ w))
        return tape.gradient(loss, w)

    close(mode(lambda xs: tf.vectorized_map(gradient, xs))(XS), tf.stack([gradient(x) for x in XS]))


@both_modes
@pytest.mark.parametrize("use_pfor", [True, False])
def test_jacobians_have_the_shape_of_the_target_and_then_the_source(mode, use_pfor):
    scale, unused = tf.Variable(wide(2.0)), tf.Variable(wide([1.0, 2.0]))

    def layer(x):
        return tf.nn.softmax(x @ M[:, :2] * scale)

    @mode
    def derivatives(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = layer(x)
        return (
            tape.jacobian(y, [x, scale, unused], experimental_use_pfor=use_pfor),
            tape.jacobian(y, unused, "zero"),
            tape.batch_jacobian(y, x, experimental_use_pfor=use_pfor),
        )

    x = sample(4, 3)
    (by_x, by_scale, by_unused), zeros, each = derivatives(x)
    expected = finite_differences(layer, x)
    close(by_x, expected)
    close(by_scale, np.einsum("abcd,cd->ab", expected, x) / 2)
    assert by_unused is None
    close(zeros, np.zeros((4, 2, 2)))
    close(each, np.einsum("abad->abd", expected))


@both_modes
def test_a_hessian_gives_a_newton_step(mode):
    curvature, x = positive(M), tf.Variable(sample(3, 1))

    @mode
    def step():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.transpose(x - 1.0) @ curvature @ (x - 1.0)
            gradient = inner.gradient(loss, x)
        return x - tf.linalg.solve(tf.reshape(outer.jacobian(gradient, x), [3, 3]), gradient)

    close(step(), np.ones((3, 1)))


def test_an_eager_jacobian_works_with_a_gradient_function_that_needs_values():
    @tf.custom_gradient
    def doubled(x):
        return 2.0 * x, lambda g: 2.0 * g.numpy()

    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = doubled(x)
    close(tape.jacobian(y, x), 2 * np.eye(2))


def test_batch_jacobian_checks_its_shapes():
    x = tf.Variable(tf.ones([2, 3]))
    with tf.GradientTape(persistent=True) as tape:
        row, transposed, empty = x[0], tf.transpose(x), x[:, :0]
    assert tape.batch_jacobian(empty, x).shape == (2, 0, 3)
    with pytest.raises(ValueError, match="rank at least 2"):
        tape.batch_jacobian(row, x)
    with pytest.raises(ValueError, match="first dimension"):
        tape.batch_jacobian(transposed, x)
