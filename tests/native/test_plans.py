"""Fusion and updates in place happen, and change no result."""

import numpy as np
import pytest
from support.plans import assert_same_bits, passes_over_memory, planned

import tailrace as tf
from tailrace._src.native.ir import plan

_MATRIX = tf.TensorSpec([64, 256])


def _layer_norm(x):
    mean, variance = tf.nn.moments(x, [1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


@pytest.mark.parametrize("spec", [_MATRIX, tf.TensorSpec([None, 256])])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.tanh(x * 2 + 1) * x - tf.abs(x),
        lambda x: tf.pad(tf.transpose(x)[::2], [[1, 1], [0, 0]]) + 1,
        lambda x: tf.reduce_sum(tf.exp(x) * x, 1),
        lambda x: (x + 1, x * x),
        tf.nn.softmax,
        _layer_norm,
    ],
)
def test_it_takes_one_kernel(function, spec):
    assert len(passes_over_memory(planned(function, spec))) == 1


def test_a_scalar_loop_calls_no_kernel_and_allocates_nothing():
    def steps(n):
        count = 0
        while n != 1:
            n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
        return count

    (loop,) = [step for step in planned(steps, tf.constant(27)).walk() if isinstance(step, plan.Loop)]
    assert not passes_over_memory(loop.body)
    assert {buffer.storage for step in loop.body.walk() for buffer in step.writes()} == {"stack"}


def test_an_optimizer_step_is_computed_in_the_memory_of_its_variables():
    w, m = tf.Variable(tf.ones([64, 256])), tf.Variable(tf.ones([64, 256]))

    def step(g):
        m.assign(0.9 * m + g)
        w.assign_sub(0.1 * m)

    block = planned(step, _MATRIX)
    assert len(passes_over_memory(block)) == 1
    assert {buffer.storage for step in block.walk() for buffer in step.writes()} == {"cell"}


def test_a_scatter_touches_only_its_rows_of_a_variable():
    table = tf.Variable(tf.ones([1000, 256]))

    def step(rows, at):
        table.scatter_add(tf.IndexedSlices(rows * tf.gather(table, at), at))

    block = planned(step, _MATRIX, tf.TensorSpec([64], tf.int32))
    written = [buffer for step in block.walk() for buffer in step.writes()]
    assert {buffer.storage for buffer in written if buffer.bytes == 1000 * 256 * 4} == {"cell"}


def test_a_loop_lets_go_of_a_carry_at_its_update_even_if_the_old_value_is_read_later():
    def f(x, n):
        total = 0.0
        for i in tf.range(n):
            new = tf.tensor_scatter_nd_update(x, [[i]], [total])
            tf.debugging.assert_less(total, 1e9)
            total, x = total + x[i + 1], new
        return x, total

    block = planned(f, tf.ones([1000]), tf.constant(5))
    (body,) = [step.body for step in block.walk() if isinstance(step, plan.Loop)]
    ((i, take),) = [(i, step) for i, step in enumerate(body.steps) if isinstance(step, plan.CopyOnWrite)]
    assert take.source in body.dying[i]


@pytest.mark.parametrize("n", [4, 70])
def test_an_update_that_reads_other_elements_of_its_variable_sees_the_old_ones(n):
    def run(wrap):
        a, b = (tf.Variable(np.arange(n * n, dtype=np.float32).reshape(n, n) % k) for k in (5, 7))

        def f():
            old = a.read_value()
            a.assign(tf.transpose(a) + b)
            b.assign(old[::-1] - b[:1])
            a.assign(a @ a % 3)
            a[1].assign(a[0] + b[2])
            b.assign(b - tf.reduce_max(b, 1, keepdims=True))
            return old

        step = wrap(f)
        return [step(), step(), a, b]

    assert_same_bits(run(tf.function), run(lambda f: f))


def test_a_failed_check_keeps_earlier_writes_and_makes_no_later_one():
    before, after = tf.Variable(tf.zeros(1000)), tf.Variable(tf.zeros(1000))

    @tf.function
    def f(x):
        new = after + x
        before.assign_add(x)
        tf.debugging.assert_positive(new)
        after.assign(new)

    with pytest.raises(tf.errors.InvalidArgumentError):
        f(-tf.ones(1000))
    assert (set(before.numpy()), set(after.numpy())) == ({-1}, {0})


@pytest.mark.parametrize(
    "update",
    [
        lambda x, i: tf.tensor_scatter_nd_update(x, [[i]], [1.0]),
        lambda x, i: tf.TensorArray(tf.float32, 1000).unstack(x).write(i, 1.0),
    ],
)
def test_an_update_that_is_put_off_still_fails_before_later_writes(update):
    count = tf.Variable(0)

    @tf.function
    def f(x, i):
        new = update(x, i)
        count.assign_add(1)
        return new.stack() if isinstance(new, tf.TensorArray) else new

    assert f(tf.zeros(1000), tf.constant(7))[7] == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.zeros(1000), tf.constant(1000))
    assert count == 1


def test_a_vector_times_a_matrix_is_not_run_row_by_row():
    def layer(x, w):
        return tf.nn.relu(x @ w + 1)

    block = planned(layer, tf.ones([1, 256]), tf.ones([256, 512]))
    assert [type(step) for step in passes_over_memory(block)] == [plan.Nest, plan.Nest]
