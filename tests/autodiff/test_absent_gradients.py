"""What the path taken passed over has no gradient: it adds no NaN, and is None to the code that asks."""

import numpy as np
import pytest

import tailrace as tf

YES, NO = tf.constant(True), tf.constant(False)


def slope(function, x, *rest):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x, *rest)
    return tape.gradient(y, x)


def value(function, *args):
    return tf.function(function)(*map(tf.constant, args)).numpy().tolist()


def test_a_nan_that_eager_mode_gives_is_kept():
    def masked(x):
        logarithm = tf.math.log(x)
        return 0 * logarithm if x < 1 else x

    assert np.isnan(value(lambda x: slope(masked, x), 0.0))
    assert np.isnan(value(lambda x: slope(lambda x: tf.where(x > 0, tf.math.log(x), x), x), 0.0))


def test_every_order_and_forward_mode_pass_over_a_value():
    def sinc(x):
        ratio = tf.sin(x) / x
        return ratio if x != 0 else tf.cos(x) / 3 + 2 / 3

    def curvature(x):
        return slope(lambda x: slope(sinc, x), x)

    def forward(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            y = slope(sinc, x)
        return accumulator.jvp(y)

    assert value(curvature, 0.0) == value(forward, 0.0) == pytest.approx(-1 / 3)
    assert value(lambda x: slope(curvature, x), 0.0) == 0


def test_a_rule_that_would_fail_or_call_python_does_not_run():
    calls = []

    def noted(x):
        calls.append(x)
        return x

    @tf.custom_gradient
    def strict(x):
        return x, lambda g: tf.debugging.check_numerics(g / x, "slope")

    def guarded(x):
        other = tf.linalg.slogdet(x)[1] + tf.reduce_sum(strict(x)) + tf.py_function(noted, [x[0, 0]], x.dtype)
        return tf.reduce_sum(other) if x[0, 0] > 0 else tf.reduce_sum(x)

    assert value(lambda x: slope(guarded, x), [[0.0, 0.0], [0.0, 0.0]]) == [[1, 1], [1, 1]]
    assert len(calls) == 1


def test_an_entry_that_is_never_read_adds_nothing():
    def last(x, n):
        array, items = tf.TensorArray(x.dtype, n), []
        for i in tf.range(n):
            array = array.write(i, tf.sqrt(x))
            items.append(tf.math.log(x))
            x += 1
        return array.read(n - 1) + items[-1] + [1 / (x - 2), x][n - 1] + min(x, 1 / (x - 2))

    assert value(lambda x, n: slope(last, x, n), 0.0, 2) == 0.5 + 1 + 1 + 1


def test_values_of_unknown_rank_are_passed_over():
    def scaled(x):
        unit = tf.nn.softmax(x) / tf.reduce_sum(x)
        return unit if tf.reduce_sum(x) > 0 else x

    function = tf.function(lambda x: slope(scaled, x), input_signature=[tf.TensorSpec(None)])
    assert function(tf.zeros(2)).numpy().tolist() == [1, 1]


def test_ordinary_loops_carry_no_flags():
    weight, head = tf.Variable(0.5), tf.Variable(2.0)

    @tf.function
    def gradients(xs):
        with tf.GradientTape() as tape:
            state = output = 0.0
            for x in xs:
                state = tf.tanh(state * weight + x)
                output = state * head
        found = tape.gradient(output, [weight, head])
        assert [g is None for g in found] == [False, False]
        return found

    graph = gradients.get_concrete_function(tf.ones(5)).graph
    assert "Gate" not in {op.type for op in graph.get_operations()}


def unused_unless(flag, weight, **options):
    with tf.GradientTape() as tape:
        loss = tf.gather(weight, [0]) * 3
        loss = loss if flag else tf.zeros(1)
    return tape.gradient(loss, weight, **options)


def through_a_branch(flag, weight):
    gradient = weight * 1
    if weight[0] > 0:
        gradient = unused_unless(flag, weight)
    return gradient


def through_a_loop(flag, weight):
    gradient = weight * 1
    for _ in tf.range(tf.cast(weight[0], tf.int32)):
        gradient = unused_unless(flag, weight)
    return gradient


def jacobian(flag, weight):
    with tf.GradientTape() as tape:
        y = weight * 3 if flag else tf.zeros(2)
    return tape.jacobian(y, weight)


@pytest.mark.parametrize(
    "gradient",
    [
        unused_unless,
        tf.function(unused_unless),
        through_a_branch,
        through_a_loop,
        lambda flag, weight: tf.cond(weight[0] > 0, lambda: unused_unless(flag, weight), lambda: weight * 1),
        jacobian,
        lambda *args: tf.clip_by_global_norm([unused_unless(*args)], 10.0)[0][0],
    ],
)
def test_is_none_answers_for_the_path_taken(gradient):
    weight = tf.Variable([2.0, 2.0])

    @tf.function
    def ask(flag):
        g = gradient(flag, weight)
        return g is None, None in [g], tf.reduce_max(tf.convert_to_tensor(g))

    assert [x.numpy() for x in ask(YES)] == [False, False, 3]
    assert [x.numpy() for x in ask(NO)] == [True, True, 0]


def test_a_loop_over_the_gradients_that_are_present_is_compiled():
    def trained(function):
        weights = [tf.Variable(tf.ones(shape)) for shape in ([], [2], [2, 3])]

        @function
        def step(flag):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(weights[0] * weights[2] if flag else weights[1])
            pairs = [(g, x) for g, x in zip(tape.gradient(loss, weights), weights) if g is not None]
            gradients, variables = zip(*pairs)
            for g, variable in zip(gradients, variables):
                variable.assign(variable / 2 - g)
            sums = [tf.reduce_sum(g) for g in gradients]
            return len(pairs), tf.linalg.global_norm(gradients), sums[-1], tf.add_n(sums), tf.stack(sums)

        results = [x for flag in (YES, NO, YES) for x in step(flag)]
        return np.concatenate([np.ravel(x) for x in results + weights])

    np.testing.assert_allclose(trained(tf.function), trained(lambda f: f), rtol=1e-6)


def test_zeros_that_were_asked_for_are_not_none():
    weight = tf.Variable([2.0, 2.0])
    assert not tf.function(lambda flag: unused_unless(flag, weight, unconnected_gradients="zero") is None)(NO)


def test_a_tape_around_a_call_gives_none():
    weight = tf.Variable(2.0)
    power = tf.function(
        lambda x, n: tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * weight), (0, x))
    )
    found = []
    for n in (0, 2):
        with tf.GradientTape() as tape:
            _, y = power(tf.constant(1.0), tf.constant(n))
        found.append(tape.gradient(y, weight))
    assert found[0] is None and found[1].numpy() == 4
