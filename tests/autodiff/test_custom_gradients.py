"""custom_gradient, recompute_grad, grad_pass_through and the gradient of py_function."""

import gc
import threading
import weakref

import numpy as np
import pytest
from support.derivatives import close, sample, slope, wide

import tailrace as tf

# Each turns a function into the function for its gradient.
everywhere = pytest.mark.parametrize(
    "differentiate",
    [slope, lambda f: tf.function(slope(f)), lambda f: slope(tf.function(f))],
    ids=["eager", "tape inside", "tape outside"],
)


@tf.custom_gradient
def clip_gradient(x):
    return x, lambda g: tf.clip_by_value(g, -1.0, 1.0)


@everywhere
def test_only_the_path_through_the_function_is_changed(differentiate):
    close(differentiate(lambda x: 5.0 * clip_gradient(x) + 2.0 * x)(tf.constant([1.0, 2.0])), [3.0, 3.0])


@everywhere
def test_it_survives_inlining_loops_and_branches(differentiate):
    inner = tf.function(clip_gradient)

    def program(x):
        for i in tf.range(3):
            x = 4.0 * inner(x) if i < 2 else x * 3.0
        return x

    assert float(differentiate(program)(tf.constant(1.0))) == 1.0


@everywhere
def test_several_arguments_and_results(differentiate):
    @tf.custom_gradient
    def pair(x, others, count, *, offset):
        def gradient(by_first, by_second):
            return 10.0 * by_first + by_second, [100.0 * by_first], None

        return {"first": x + offset, "second": others[0] * count}, gradient

    assert (
        float(differentiate(lambda x: pair(x, [2.0 * x], 3, offset=1.0)["first"])(tf.constant(1.0))) == 210.0
    )


@everywhere
def test_the_next_order_goes_through_the_gradient_function(differentiate):
    @tf.custom_gradient
    def exponential(x):
        return tf.exp(x), lambda g: 2.0 * g * exponential(x)

    close(slope(slope(differentiate(exponential)))(wide(0.5)), 8 * np.exp(0.5))


@everywhere
def test_the_gradient_function_may_branch_on_a_tensor_and_write_a_variable(differentiate):
    seen = tf.Variable(0.0)

    @tf.custom_gradient
    def spy(x):
        def gradient(g):
            seen.assign_add(g)
            return g if g > 0 else tf.zeros_like(g)

        return x, gradient

    assert float(differentiate(lambda x: spy(x) * 3.0 - spy(x))(tf.constant(1.0))) == 3.0
    assert float(seen) == 2.0
    tf.function(spy)(tf.constant(1.0))
    assert float(seen) == 2.0


@pytest.mark.parametrize("outer, inner", [(False, False), (True, False), (False, True)])
def test_variables_that_a_method_reads_are_passed_to_its_gradient(outer, inner):
    class Scale(tf.Module):
        def __init__(self):
            self.weight, self.frozen = tf.Variable(2.0), tf.Variable(1.0, trainable=False)

        @tf.custom_gradient
        def __call__(self, x):
            def gradient(g, variables):
                assert [id(v) for v in variables] == [id(self.weight)]
                return g * 5.0, [g * x * 7.0]

            return x * self.weight * self.frozen, gradient

    scale = Scale()

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = (tf.function(scale.__call__) if inner else scale)(x)
        return tape.gradient(y, [x, scale.weight])

    assert [float(g) for g in (tf.function(gradients) if outer else gradients)(tf.constant(3.0))] == [
        5.0,
        21.0,
    ]


def test_reading_a_variable_needs_the_variables_argument():
    v = tf.Variable(1.0)
    with pytest.raises(TypeError, match="keyword argument 'variables'"):
        tf.custom_gradient(lambda x: (x * v, lambda g: g))(tf.constant(1.0))


@everywhere
def test_a_faulty_gradient_function_fails_only_when_it_is_needed(differentiate):
    @tf.custom_gradient
    def faulty(x):
        return x * 2.0, lambda g: (g, g)

    assert float(tf.function(faulty)(tf.constant(1.0))) == 2.0
    with pytest.raises(ValueError, match="expected to return 1 gradients"):
        differentiate(faulty)(tf.constant(1.0))


@everywhere
def test_a_gradient_function_may_use_a_tape_from_the_forward_pass(differentiate):
    @tf.custom_gradient
    def halved(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            while y < 10.0:
                y *= x
        return y, lambda g: tape.gradient(y, x, g) / 2

    assert float(differentiate(halved)(tf.constant(2.0))) == 16.0


@everywhere
def test_grad_pass_through_treats_a_function_as_the_identity(differentiate):
    v = tf.Variable(0.0)
    assert float(differentiate(lambda x: tf.grad_pass_through(tf.round)(x) ** 2)(tf.constant(2.7))) == 6.0
    assert float(differentiate(lambda x: tf.grad_pass_through(v.assign)(x * x))(tf.constant(3.0))) == 6.0
    assert float(v) == 9.0


@everywhere
def test_recompute_grad_changes_no_derivative(differentiate):
    def block(x, *, scale):
        return tf.sin(x) * x * scale

    def using(function):
        return slope(lambda x: function(x, scale=x * 2.0))

    close(differentiate(using(tf.recompute_grad(block)))(sample(2)), slope(using(block))(sample(2)))


def test_recompute_grad_keeps_nothing_and_repeats_the_same_run():
    v, hidden = tf.Variable([1.0, 2.0]), []

    @tf.recompute_grad
    def block():
        noisy = v * tf.random.uniform([2])
        hidden.append(weakref.ref(noisy))
        return noisy * noisy

    with tf.GradientTape() as tape:
        y = block()
    gc.collect()
    assert hidden[0]() is None
    v.assign([5.0, 5.0])
    close(tape.gradient(y, v) * [0.5, 1.0], y)
    close(v.numpy(), [5.0, 5.0])


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function, tf.recompute_grad])
def test_recompute_grad_leaves_shared_state_to_other_threads(wrap):
    calls, generator, elsewhere = tf.Variable(0), tf.random.Generator.from_seed(1), []

    @wrap
    def noisy(x):
        calls.assign_add(1)
        return x * tf.random.uniform([3]) * generator.uniform([3])

    def draw():
        calls.assign_add(10)
        elsewhere.extend([float(tf.random.uniform([])), float(generator.uniform([]))])

    @tf.recompute_grad
    def block(x):
        y = noisy(x)
        other = threading.Thread(target=draw)
        other.start()
        other.join()
        return noisy(y)

    tf.random.set_seed(0)
    x = tf.ones([3])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = block(x)
    close(tape.gradient(y, x), y)
    draw()
    assert len(set(elsewhere)) == 6 and int(calls) == 32


@everywhere
def test_py_function_is_differentiated_without_running_it_again(differentiate):
    calls = []

    def scaled(x):
        calls.append(None)
        return x * x * float(len(calls))

    def program(x):
        for _ in tf.range(2):
            x = tf.ensure_shape(tf.py_function(scaled, [x], tf.float32), [])
        return x

    assert float(differentiate(program)(tf.constant(3.0))) == 8 * 27.0
    assert len(calls) == 2


@everywhere
def test_py_function_has_a_second_derivative(differentiate):
    def cube(x):
        return tf.py_function(lambda x, n: x ** float(n), [x, 3], tf.float32)

    assert float(slope(differentiate(cube))(tf.constant(2.0))) == 12.0


@everywhere
def test_numpy_function_has_no_gradient(differentiate):
    def program(x):
        return x * tf.numpy_function(np.square, [x], tf.float32)

    assert float(differentiate(program)(tf.constant(3.0))) == 9.0


def counted_exponential(calls):
    @tf.custom_gradient
    def exponential(x):
        def gradient(g):
            calls.append(None)
            return g * (exponential(x) + exponential(x))

        return tf.exp(x), gradient

    return exponential


@pytest.mark.parametrize("order", [0, 1])
def test_inner_gradient_functions_are_not_traced_for_a_first_derivative(order):
    exponential = counted_exponential(calls := [])
    close(tf.function(slope(exponential) if order else exponential)(wide(0.5)), 2**order * np.exp(0.5))
    assert len(calls) == order


def test_inner_gradient_functions_are_traced_once_they_are_needed(tmp_path):
    def called_plainly():
        function = tf.function(counted_exponential([]))
        for _ in range(3):
            function(wide(0.5))
        return function

    module = tf.Module()
    module.function = called_plainly()
    tf.saved_model.save(module, str(tmp_path))
    loaded, concrete = tf.saved_model.load(str(tmp_path)), called_plainly().get_concrete_function(wide(0.5))
    for function in (called_plainly(), concrete, loaded.function):
        close(slope(slope(function))(wide(0.5)), 4 * np.exp(0.5))
    close(tf.function(slope(slope(called_plainly())))(wide(0.5)), 4 * np.exp(0.5))


def test_a_function_of_a_variable_is_saved_with_its_inner_gradient_functions(tmp_path):
    exponential, module, scale = counted_exponential([]), tf.Module(), tf.Variable(wide(3.0))
    module.function = tf.function(lambda x, scale: exponential(x) * scale)
    module.function(wide(0.5), scale)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    close(slope(slope(lambda x: loaded.function(x, scale)))(wide(0.5)), 12 * np.exp(0.5))


def test_a_trace_that_needs_inner_gradient_functions_sets_up_once():
    exponential, state = counted_exponential([]), {}

    @tf.function
    def curvature(x):
        if not state:
            state["calls"] = tf.Variable(0)
        state["calls"].assign_add(1)
        return tf.gradients(tf.gradients(exponential(x), x), x)[0]

    for _ in range(2):
        close(curvature(wide(0.5)), 4 * np.exp(0.5))
    assert int(state["calls"]) == 2


@pytest.mark.parametrize(("order", "deepest"), [(1, 2), (2, 2), (3, 5)])
def test_tf_gradients_traces_few_levels_of_a_gradient_that_calls_itself(order, deepest):
    levels = set()

    def exponential(x, level=0):
        levels.add(level)
        return tf.custom_gradient(lambda x: (tf.exp(x), lambda g: g * exponential(x, level + 1)))(x)

    @tf.function
    def derivative(x):
        y = exponential(x)
        for _ in range(order):
            (y,) = tf.gradients(y, x)
        return y

    assert derivative(tf.constant(1.0)).numpy() == pytest.approx(np.e)
    assert max(levels) == deepest


@pytest.mark.parametrize(("order", "deepest"), [(1, 2), (3, 5)])
def test_an_inner_function_traces_few_levels_of_a_gradient_that_calls_itself(order, deepest):
    levels = set()

    def exponential(x, level=0):
        levels.add(level)
        return tf.custom_gradient(lambda x: (tf.exp(x), lambda g: g * exponential(x, level + 1)))(x)

    inner = tf.function(exponential)
    middle = tf.function(lambda x: inner(x))

    def derivative(function, x, order):
        if not order:
            return function(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = derivative(function, x, order - 1)
        return tape.gradient(y, x)

    x = tf.constant(1.0)
    assert tf.function(lambda x: derivative(middle, x, order))(x).numpy() == pytest.approx(np.e)
    assert max(levels) == deepest
    assert derivative(middle, x, 4).numpy() == pytest.approx(np.e)


@pytest.mark.parametrize("is_taped", [False, True])
def test_a_lone_tape_and_a_variable_argument_need_two_levels(is_taped):
    exponential, scale = counted_exponential(calls := []), tf.Variable(wide(3.0))
    function = tf.function(lambda x, scale: exponential(x) * scale)

    def call(x):
        return function(x, scale)

    close((slope(call) if is_taped else call)(wide(0.5)), (6 if is_taped else 3) * np.exp(0.5))
    assert len(calls) == 3
    close(slope(slope(slope(call)))(wide(0.5)), 24 * np.exp(0.5))
