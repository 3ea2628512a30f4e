"""Loops whose length depends on tensors."""

import collections
import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest
from support.parity import INT, MATRIX, VECTOR, agrees

import tailrace as tf

c = tf.constant
COUNTS = (0, 1, 5)
VECTORS = ([3.0, -1.0, 2.0, 7.0], [4.0], [-2.0, -2.0])
State = collections.namedtuple("State", "position steps")


@agrees(1, 6, 27)
def test_python_counter(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@agrees((0, 10, 3), (10, 0, -4), (2, 2, 1), (1, 4, 1))
def test_ranges(start, stop, step):
    total, python = 0, 0
    for i in tf.range(start, stop, step):
        total = total * 10 + i
    for i in range(start, stop, step):
        python = python * 10 + i
    return total, python


@agrees(1.0, 0.0)
def test_float_range(stop):
    total = 0.0
    for t in tf.range(0.0, stop, 0.25):
        total += t
    return total


@agrees(*COUNTS)
def test_break_and_continue(n):
    total = 0
    for i in tf.range(n * 3):
        if i % 2 == 0:
            continue
        if i > 7:
            break
        total += i
    else:
        total -= 100
    return total


@agrees(1, 12, 49, 97)
def test_return_from_nested_loops(n):
    for a in tf.range(2, 10):
        b = a
        while b < 10:
            if a * b == n:
                return a, b
            b += 1
    return -1, -1


@agrees(3, 10, 30)
def test_else_of_an_inner_loop_continues_the_outer(n):
    primes = 0
    for k in tf.range(2, n):
        for d in tf.range(2, k):
            if k % d == 0:
                break
        else:
            primes += 1
            continue
        if k > 20:
            break
    return primes


@agrees(2.0, 100.0)
def test_while_true(x):
    guess, steps = x, 0
    while True:
        better = (guess + x / guess) / 2
        steps += 1
        if abs(better - guess) < 1e-3:
            return better, steps
        guess = better


@agrees(*COUNTS)
def test_a_python_while_gains_a_tensor_exit(n):
    i, total = 0, 0.0
    while i < 4:
        if i > 1 and total > tf.cast(n, tf.float32):
            break
        total += [0.5, 1.5, 2.5, 3.5][i]
        i += 1
    return i, total


@agrees(0, 3, 700, 5000)
def test_a_long_python_range_gains_a_tensor_exit(n):
    for i in range(1000):
        if i >= n:
            break
    else:
        i = -1
    for j in itertools.count(5, 2):
        if j > n:
            break
    return i, j


@agrees(0, 3, 70)
def test_a_long_python_range_whose_body_needs_the_number(n):
    x = c(0)
    for i in range(40):
        if x > n:
            break
        x += int(np.ones(i).sum())
    return x


@agrees(0, 2, 9)
def test_a_python_loop_returns(n):
    for name, limit in {"low": 1, "middle": 5}.items():
        if n < limit:
            return name
    return "high"


@agrees(0, 2, 9)
def test_a_generator_is_left_early(n):
    total = 0
    for k in (k * k for k in range(5)):
        if k > n:
            break
        total += k
    return total


@agrees(*COUNTS)
def test_unbound_after_no_iterations(n):
    for i in tf.range(n):
        last = i
    return last


@agrees(*COUNTS)
def test_bound_by_an_earlier_iteration(n):
    total = 0
    for i in tf.range(n):
        if i > 0:
            total += previous  # noqa: F821
        previous = i * 2  # noqa: F841
    return total


@agrees(*VECTORS, signature=[VECTOR])
def test_best_so_far(xs):
    best, at = None, -1
    for i, x in enumerate(xs):
        if x > 0 and (best is None or x > best):
            best, at = x, i
    return best, at


@agrees(*VECTORS, signature=[VECTOR])
def test_none_until_a_tuple(xs):
    state = None
    for x in xs:
        if state is None:
            state = x, 1
        else:
            total, count = state
            state = total + x, count + 1
    return state[0] / state[1]


@agrees(([[1.0, 2.0], [3.0, 4.0]], 2), ([[1.0, 2.0]], 3), signature=[MATRIX, INT])
def test_a_number_becomes_a_vector_in_nested_loops(rows, n):
    total = 0
    for i in tf.range(n):
        for row in rows[:i]:
            total = tf.add(total * 0.5, row)
    return total / 2


@agrees(1, 3)
def test_a_number_becomes_a_tensor_by_way_of_another(n):
    a, b, d = 0, 1, 0.5
    for _ in tf.range(n + 2):
        a, b, d = b, d * 2, c(1.5, tf.float64) * d
    return a, b, d


@agrees(*COUNTS)
def test_python_floats_keep_their_precision(n):
    t = 1e9
    for _ in tf.range(n):
        t += 0.25
    return t - 1e9


@agrees(*COUNTS)
def test_a_flag_for_the_first_iteration(n):
    first, x = True, c(1.0)
    for _ in tf.range(n):
        x = x + 10 if first else x * 2
        first = False
    return x, first


@agrees(*COUNTS)
def test_a_number_that_the_body_needs_and_leaves(n):
    axis, x, grow = 0, c([[1.0, 2.0]]), False
    for _ in tf.range(n):
        x = x + np.ones([2, 2], np.float32).sum(axis)
        if grow:
            axis += 1
    return x


@agrees(*COUNTS)
def test_strings_as_a_state_machine(n):
    light, waited = "red", 0
    for _ in tf.range(n):
        if light == "red":
            light, waited = "green", waited + 1
        elif light == "green":
            light = "amber"
        else:
            light = "red"
    return light, waited


@dataclasses.dataclass(frozen=True)
class Particle:
    x: object
    v: object

    def moved(self):
        return dataclasses.replace(self, x=self.x + self.v, v=-self.v if self.x > 1 else self.v)


@agrees(*COUNTS)
def test_structures_as_loop_variables(n):
    state, particle, table = State(c(0.0), 0), Particle(0.0, c(1.0)), {"sum": 0, "name": "x"}
    for i in tf.range(n):
        state = state._replace(position=state.position + 1.5, steps=state.steps + 1)
        particle = particle.moved()
        table = {**table, "sum": table["sum"] + i}
    return state, particle.x, table


@agrees(*COUNTS)
def test_a_list_of_weights_is_rebound(n):
    weights = [c([1.0, 2.0]), c(3.0)]
    for _ in tf.range(n):
        weights = [w - 0.1 * g for w, g in zip(weights, [2 * w for w in weights])]
    return weights


@agrees(*COUNTS)
def test_shapes_grow_and_shrink(n):
    grown, shrunk = tf.zeros([0, 2]), tf.range(8)
    for _ in tf.range(n):
        grown, shrunk = tf.concat([grown, tf.ones([1, 2])], 0), shrunk[1:]
    return grown, shrunk


@agrees(1, 4)
def test_a_tensor_array_is_read_and_written(n):
    rows = tf.TensorArray(tf.float32, size=n + 1).write(0, [1.0, 2.0])
    blank, last = tf.TensorArray(tf.float32, size=n), c([0.0, 0.0])
    for i in tf.range(n):
        rows = rows.write(i + 1, rows.read(i) * 2)
        blank = blank.write(i, last + 1)
        if i > 0:
            last = blank.read(i - 1)
    return rows.stack(), blank.stack(), last


@agrees(*VECTORS, signature=[VECTOR])
def test_builtins_over_a_tensor(xs):
    backwards = 0.0
    for x, weight, k in zip(reversed(xs), [1.0, 10.0, 100.0], itertools.count(1)):
        backwards += x * weight * k
    squares = sum(x * x for x in xs if x > 0)
    return backwards, squares, sum(xs), min(xs), max(xs, key=abs), any(x > 5 for x in xs), all(xs > 0)


@agrees(*VECTORS, signature=[VECTOR])
def test_functional_builtins(xs):
    positive = filter(lambda x: x > 0, xs)
    return sum(map(lambda x: x * 2, xs)), functools.reduce(lambda a, b: a - b, xs), max(positive, default=0.0)  # noqa: C417


@agrees(*VECTORS, signature=[VECTOR])
def test_min_of_nothing_fails(xs):
    return min(x for x in xs if x > 0)


@agrees(*VECTORS, signature=[VECTOR])
def test_range_of_len(xs):
    total = 0.0
    for i in reversed(range(1, len(xs))):
        total += (xs[i] - xs[i - 1]) * i
    return total


@agrees(np.arange(50, dtype=np.float32))
def test_enumerate_over_a_long_tensor(xs):
    total = 0.0
    for i, x in enumerate(xs):
        total += x * 0.9**i
    return total


@agrees([[1, 2], [3, 4]])
def test_rows_unpack(pairs):
    total = 0
    for a, b in pairs:
        total += a * b
    return total


@agrees(0, 5, 100)
def test_datasets(limit):
    total = 0
    for i, (x, y) in enumerate(tf.data.Dataset.from_tensor_slices(([1, 2, 3], [4, 5, 6]))):
        if total > limit:
            break
        total += x * y + i
    return total


@agrees(*COUNTS)
def test_an_error_in_a_late_iteration(n):
    total = 0
    for i in tf.range(n):
        if i == 3:
            raise StopIteration
        total += i
    return total


@agrees(*COUNTS)
def test_a_body_that_always_fails(n):
    for _ in tf.range(n):
        raise KeyError("entered")
    return n


@agrees(*COUNTS)
def test_finally_in_a_loop(n):
    cleaned = 0
    for i in tf.range(n):
        try:
            if i == 1:
                continue
            if i == 3:
                break
        finally:
            cleaned += 1
    return cleaned


@agrees(1.0, 40.0)
def test_a_test_that_must_not_run_after_break(x):
    xs, i = c([1.0, 2.0, 3.0]), c(0)
    while xs[i] < x:
        i += 1
        if i == 3:
            break
    return i


@agrees((2.0, 0), (2.0, 3), (0.5, 6))
def test_gradients(x, n):
    with tf.GradientTape() as tape:
        tape.watch(x)
        total, best = 0.0, None
        for i in tf.range(n + 1):
            if i == 5:
                break
            total += x ** tf.cast(i, tf.float32)
            best = total * x if best is None else best + total
    return tape.gradient([total, best], x)


@agrees(1, 3)
def test_closures_made_in_the_body(n):
    total = 0
    for i in tf.range(n):

        def shifted(v):
            return v + i if v > 0 else v + 1  # noqa: B023

        total = shifted(total)
    return total, shifted(1)


@agrees(*COUNTS)
def test_python_loops_inside_tensor_ones(n):
    x = c(1)
    for _ in tf.range(n):
        for k in (1, 2, 3):
            if x % 5 == k:
                break
            if k == 2:
                continue
            x += k
        x += 1
    return x


@agrees(3, 12)
def test_python_integers_beyond_int32(n):
    product = 1
    for k in range(1, n + 8):
        product *= k
    return product % 1000003, c(1.0, tf.float64) * product


@agrees(*COUNTS)
def test_numpy_arrays_as_loop_variables(n):
    a = np.zeros(2, np.float32)
    b = np.ones(2)
    for _ in tf.range(n):
        a = a + c([1.0, 2.0])
        b = b * 2
    return a, b


@agrees(*COUNTS)
def test_a_string_becomes_a_tensor(n):
    s = ""
    for i in tf.range(n):
        s = s + tf.strings.as_string(i)
    return s


@agrees(*VECTORS, signature=[VECTOR])
def test_a_generator_expression_over_a_tensor(xs):
    t = 0.0
    for v in (x * 2 for x in xs if x > 0):
        t += v
    return t


@agrees(*VECTORS, signature=[VECTOR])
def test_next_of_a_generator_expression(xs):
    return next((x for x in xs if x > 2), -1.0)


@agrees(*VECTORS, signature=[VECTOR])
def test_max_with_a_key(xs):
    return max(range(len(xs)), key=lambda i: xs[i]), max(enumerate(xs), key=lambda p: p[1]), min(len(xs), 2)


@agrees(*COUNTS)
def test_a_tape_in_the_body(n):
    w = c(3.0)
    hist = []
    for _ in tf.range(n):
        with tf.GradientTape() as tape:
            tape.watch(w)
            loss = w * w
            if loss < 1:
                break
        w -= 0.2 * tape.gradient(loss, w)
        hist.append(loss)
    return w, hist


@agrees(*COUNTS)
def test_infinity_as_a_start(n):
    best = float("inf")
    bi = -1
    lo = math.inf
    for i in tf.range(n):
        v = tf.cast((i - 2) ** 2, tf.float64)
        if v < best:
            best, bi = v, i
        lo = min(lo, (i - 2) ** 2)
    return best, bi, lo


@agrees(*COUNTS)
def test_jumps_out_of_match(n):
    t = 0
    for i in tf.range(n):
        match i % 3, "a":
            case 0, "a":
                continue
            case 1, _:
                t += 10
            case _:
                break
    return t


@agrees(1, 3)
def test_the_rank_grows(n):
    x = c(1.0)
    for _ in tf.range(n):
        x = tf.stack([x, x])
    return tf.reduce_sum(x)


@agrees(1, 3)
def test_the_dtype_changes(n):
    x = c(8)
    for _ in tf.range(n):
        x = x / 2
    return x


@agrees(*COUNTS)
def test_a_long_python_range_that_makes_keys(n):
    table, total = {f"k{i}": i for i in range(40)}, 0
    for i in range(40):
        if i > n:
            break
        total += table[f"k{i}"]
    return total


@agrees(0, 1, 15)
def test_a_variable_gains_an_axis_in_each_iteration(n):
    x, state = c([1.0, 2.0]), {"total": 0.5}
    for _ in tf.range(n):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(x, tf.TensorShape(None))])
        x = x[None] * 2
        state = {"total": tf.expand_dims(state["total"], -1) + 1}
    return x, tf.reduce_sum(x), tf.shape(state["total"])


@agrees(0, 1, 2, 3)
def test_a_variable_loses_an_axis_in_each_iteration(n):
    x = tf.ones([2, 3, 4])
    for _ in tf.range(n):
        x = tf.reduce_sum(x, 0)
    return x


def starts_from_a_variable(v, n):
    x = v
    for _ in tf.range(n):
        v.assign_add(1.0)
        x = 2 * x
    v.assign_add(10.0)
    return x + 0


def ends_on_a_variable(v, n):
    x, total = c(5.0), 0.0
    for _ in tf.range(n):
        v.assign_add(1.0)
        total += x
        x = v
    return total, x * 1


def leaves_a_variable_late(v, n):
    state = {"x": v, "seen": 0.0}
    for i in tf.range(n):
        x = state["x"] * 3 if i == 2 else state["x"]
        for _ in tf.range(2):
            v.assign(v * 2)
        state = {"x": x, "seen": state["seen"] + tf.square(x)}
    return state["seen"]


def differentiates_from_a_variable(v, n):
    with tf.GradientTape() as tape:
        x = v
        while n > 0:
            v.assign_add(1.0)
            x, n = x * x, n - 1
        y = x * 3
    return y, tape.gradient(y, v)


@pytest.mark.parametrize(
    "loop",
    [starts_from_a_variable, ends_on_a_variable, leaves_a_variable_late, differentiates_from_a_variable],
)
def test_a_name_for_a_variable_sees_what_the_loop_assigns_to_it(loop):
    compiled = tf.function(loop)
    for n in (0, 1, 4):
        np.testing.assert_array_equal(compiled(tf.Variable(1.0), c(n)), loop(tf.Variable(1.0), c(n)))
