"""Derivatives through branches and loops agree with eager mode and with finite differences."""

import numpy as np
import pytest
from api.ops.samples import FULL
from support.derivatives import close, finite_differences, sample, slope, wide

import tailrace as tf


def recurrence(x, n):
    y = x
    for _ in tf.range(n):
        y = tf.sin(y) * x + 0.5
    return y


def branch_in_loop(x, n):
    y = x
    for i in tf.range(n):
        if i % 2 == 0:  # noqa: SIM108
            y = tf.tanh(y * x)
        else:
            y = y + tf.reduce_sum(x * y)
    return y


def loop_in_branch(x, n):
    return recurrence(x * x, n) if n > 1 else tf.exp(x)


def until_large(x, n):
    y = x
    while tf.reduce_sum(y) < tf.cast(n, tf.float64) * 4:
        y = y * 1.3 + x * x
    return y


def early_exit(x, n):
    y = x
    for i in tf.range(10):
        if i == n:
            break
        if i == 1:
            continue
        y = y * tf.cos(x)
    return y


def swapped_carries(x, n):
    a, b, c = x, tf.ones_like(x), tf.ones_like(x)
    for _ in tf.range(n):
        a, b, c = c, a * 2.0, b * b
    return c


def growing(x, n):
    for _ in tf.range(n):
        x = tf.concat([x, x[-1:] * x[:1]], 0)
    return tf.sin(x)


def indexed(x, n):
    total = wide(0.0)
    for i in tf.range(n):
        total += x[i] * tf.gather(x, 2 - i) * tf.reduce_sum(x[i:])
    return total


def scattered(x, n):
    y = x
    for i in tf.range(n):
        y = tf.tensor_scatter_nd_update(y, [[i]], [y[2 - i] * x[i]])
    return y * y


def array_read_back(x, n):
    items = tf.TensorArray(tf.float64, size=0, dynamic_size=True, clear_after_read=False).write(0, x)
    for i in tf.range(n):
        items = items.write(i + 1, tf.sin(items.read(i)) * items.read(0))
    return items.stack()


def appended(x, n):
    parts = [x]
    for _ in tf.range(n):
        parts.append(parts[-1] * x)
    return tf.stack(parts)


def scanned(x, n):
    return tf.scan(lambda total, element: tf.sin(total) * element + element, x) * tf.cast(n, tf.float64)


def broadcasting(x, n):
    y = x[:1]
    for _ in tf.range(n):
        y = y * x + y * y
    return tf.reduce_sum(y)


@tf.custom_gradient
def cube(x):
    square = x * x
    return square * x, lambda g: 3.0 * g * square


def custom_in_loop(x, n):
    y = x
    for _ in tf.range(n):
        y = tf.sin(cube(y)) + x
    return y


def descent(x, n):
    # An eager tape that watched `x` itself would also see the factor `x` below.
    y = tf.identity(x)
    for _ in tf.range(n):
        y = y - 0.1 * slope(lambda z: recurrence(z, n) * x)(y)
    return y


PROGRAMS = [
    recurrence,
    branch_in_loop,
    loop_in_branch,
    until_large,
    early_exit,
    swapped_carries,
    growing,
    indexed,
    scattered,
    array_read_back,
    appended,
    scanned,
    broadcasting,
    custom_in_loop,
    descent,
]
each_program = pytest.mark.parametrize("program", PROGRAMS)
X, COUNTS = sample(3), [tf.constant(n) for n in (0, 1, 3)]


def compiled(function, shape=(None,)):
    return tf.function(
        function, input_signature=[tf.TensorSpec(shape, tf.float64), tf.TensorSpec([], tf.int32)]
    )


@each_program
def test_first_and_second_order_inside_a_function(program):
    def orders(x, n):
        return slope(program)(x, n), slope(slope(program))(x, n)

    function = compiled(orders)
    for n in COUNTS:
        first, second = function(X, n)
        close(first, finite_differences(lambda x, n: tf.reduce_sum(program(x, n)), X, n), 1e-5)
        close(second, slope(slope(program))(X, n))


@each_program
def test_a_tape_around_a_function(program):
    function = compiled(program, [3])
    for n in COUNTS:
        close(slope(function)(X, n), slope(program)(X, n))


@pytest.mark.parametrize("program", [branch_in_loop, growing, indexed, array_read_back, custom_in_loop])
def test_jacobian_and_forward_mode(program):
    direction = sample(3, seed=1)

    @compiled
    def both(x, n):
        with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
            tape.watch(x)
            y = program(x, n)
        return tape.jacobian(y, x), accumulator.jvp(y, "zero")

    for n in COUNTS:
        expected = finite_differences(program, X, n)
        jacobian, product = both(X, n)
        close(jacobian, expected, 1e-5)
        close(product, expected @ direction.numpy(), 1e-5)


def stacked(x, n):
    return tf.TensorArray(tf.float64, size=2).write(n % 2, x * x).stack()


@pytest.mark.parametrize("program", [recurrence, branch_in_loop, array_read_back if FULL else stacked])
def test_unknown_rank(program):
    function = compiled(slope(slope(program)), None)
    for x in (X, sample(2, 2)):
        close(function(x, COUNTS[2]), slope(slope(program))(x, COUNTS[2]))


@pytest.mark.parametrize("order", [2, 3] if FULL else [2])
def test_nested_loops_with_an_array_a_write_and_an_assertion(order):
    weight, steps = tf.Variable(wide(0.7)), tf.Variable(0)

    def program(x, n):
        y, squares = x, tf.TensorArray(tf.float64, size=0, dynamic_size=True)
        for i in tf.range(n):
            for _ in tf.range(i + 1):
                steps.assign_add(1)
                y = tf.sin(y) * x * weight if tf.reduce_sum(y) > 1.0 else y * y + x[0]
            tf.debugging.assert_less(i, 3)
            squares = squares.write(i, y * y)
        return tf.reduce_sum(squares.stack(), 0) * y

    x, n = wide([0.3, 0.9, -0.1]), tf.constant(3)
    base = slope(program) if order == 3 else program
    expected = finite_differences(lambda x: tf.reduce_sum(slope(base)(x, n)), x)
    inside = compiled(slope(slope(base)))
    for derivative in (inside, slope(slope(compiled(base)))):
        steps.assign(0)
        close(derivative(x, n), expected, 1e-5)
        assert steps.numpy() == 6
    with pytest.raises(tf.errors.InvalidArgumentError):
        inside(x, tf.constant(5))
    assert steps.numpy() == 16


def test_a_persistent_tape_goes_through_one_loop_many_times():
    def program(x, n):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            a, b = x, x
            for _ in tf.range(n):
                a, b = tf.sin(a) * x, b * a
        return tape.gradient(a, x), tape.gradient(b, x), tape.gradient([a, b], x), tape.jacobian(b, x)

    for actual, expected in zip(compiled(program)(X, COUNTS[2]), program(X, COUNTS[2])):
        close(actual, expected)


@pytest.mark.parametrize("tape_is_inside", [True, False])
def test_a_variable_that_is_written_in_the_loop_gets_the_sum_over_its_reads(tape_is_inside):
    def run(wrap):
        v = tf.Variable(X)

        def program(n):
            y = wide(1.0)
            for _ in tf.range(n):
                y = y * tf.reduce_sum(v * v)
                v.assign(v * 0.5 + 0.1)
            return y

        def orders(n):
            with tf.GradientTape() as outer:
                with tf.GradientTape() as inner:
                    y = program(n) if tape_is_inside else wrap(program)(n)
                first = inner.gradient(y, v)
            return first, outer.gradient(first, v)

        return [*(wrap(orders) if tape_is_inside else orders)(COUNTS[2]), v.numpy()]

    for actual, expected in zip(run(tf.function), run(lambda function: function)):
        close(actual, expected)


@pytest.mark.parametrize("tape_is_inside", [True, False])
def test_the_gradient_sees_the_random_numbers_that_the_loop_drew(tape_is_inside):
    def noisy(x, n):
        for _ in tf.range(n):
            x = x * tf.random.uniform([3], dtype=tf.float64)
        return x

    function = noisy if tape_is_inside else tf.function(noisy)

    def both(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, n)
        return y, tape.gradient(y, x)

    run = tf.function(both) if tape_is_inside else both
    (y, gradient), (other, _) = run(X, COUNTS[2]), run(X, COUNTS[2])
    close(gradient * X, y)
    assert not np.allclose(y, other)


def test_a_source_that_no_branch_or_iteration_uses_gets_none():
    @tf.function
    def gradients(x, other, n):
        with tf.GradientTape() as tape:
            tape.watch([x, other])
            a, b = x, other
            for _ in tf.range(n):
                a, b = (a * a, b + 1.0) if n > 2 else (a, b)
        return tape.gradient(a, [x, other])

    used, unused = gradients(X, X + 1.0, COUNTS[2])
    close(used, 8 * X**7)
    assert unused is None


def test_a_branch_that_is_not_taken_adds_no_nan():
    function = tf.function(slope(lambda x: tf.sqrt(x) if x > 0 else 3.0 * x))
    assert [float(function(tf.constant(x))) for x in (4.0, 0.0, -1.0)] == [0.25, 3.0, 3.0]


def test_a_gradient_may_be_taken_in_a_branch_after_the_tape():
    def program(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = recurrence(x, n)
        return tape.gradient(y, x) if n > 1 else tape.gradient(y * 1.0, x, unconnected_gradients="zero")

    function = compiled(program)
    for n in COUNTS:
        close(function(X, n), program(X, n))


def test_a_gradient_may_be_taken_in_a_branch_while_the_tape_records():
    def program(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
            return tape.gradient(tf.sin(y), x) if n > 1 else x

    close(compiled(program)(X, COUNTS[2]), program(X, COUNTS[2]))


def test_a_tape_that_cannot_see_earlier_iterations_says_so():
    def program(x, n):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = total = x
            for _ in tf.range(n):
                y = y * x
                total += tape.gradient(y, x)
        return total

    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="Open the tape inside"):
        compiled(program)(X, COUNTS[2])


def test_pausing_a_tape_from_inside_a_branch_is_refused():
    def program(x, n):
        with tf.GradientTape() as tape:
            if n > 0:
                with tape.stop_recording():
                    x = x * x
        return x

    with pytest.raises(NotImplementedError, match="stop_gradient"):
        compiled(program)(X, COUNTS[2])
