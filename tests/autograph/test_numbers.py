"""Python numbers that the graph decides compute exactly as Python's do, or raise."""

import math
import sys

import numpy as np
import pytest
from support.parity import agrees

import tailrace as tf

c = tf.constant
INT32_MAX = 2**31 - 1


def counting(start, step, count):
    def run(n):
        total = start
        for _ in tf.range(n):
            total += step
        return total

    return run, count


def nested_counting(n):
    total = 0
    for _ in tf.range(n):
        for _ in tf.range(n):
            total += 1
    return total


def used_inside(n):
    total, last = 0, c(0)
    for _ in tf.range(n):
        total += 1_000_000
        last = tf.maximum(last, total)
    return last


def last_of_a_range(n):
    last = 0
    for i in range(INT32_MAX - 5, int(n) + 2):
        last = i
    return last


@pytest.mark.parametrize(
    ("program", "n"),
    [
        counting(0, 65536, 40_000),
        counting(0, -1000, 3_000_000),
        counting(INT32_MAX - 2, 1, 3),
        (nested_counting, 46_341),
        (used_inside, 3000),
        (last_of_a_range, INT32_MAX),
        (lambda n: int(n) + 1, INT32_MAX),
        (lambda n: c(1, tf.uint8) + int(n), 256),
    ],
)
def test_an_integer_that_does_not_fit_its_tensor_is_an_error(program, n):
    compiled = tf.function(program)
    assert compiled(c(2)) == program(c(2))
    with pytest.raises(OverflowError, match="does not fit in"):
        compiled(c(n))


def test_a_large_count_can_leave_as_int64():
    run, n = counting(0, 65536, 40_000)
    assert tf.function(lambda n: tf.cast(run(n), tf.int64))(c(n)) == 65536 * 40_000


@pytest.mark.parametrize(
    "step", [lambda k: k + 1, lambda k: -2 - k, lambda k: -(~k), lambda k: abs(~k), lambda k: ~k // -1]
)
def test_a_step_past_64_bits_is_an_error(step):
    compiled = tf.function(lambda k: tf.cast(step(int(k)), tf.int64))
    assert compiled(c(sys.maxsize - 1, tf.int64)) == step(sys.maxsize - 1)
    with pytest.raises(OverflowError, match="beyond 64 bits"):
        compiled(c(sys.maxsize, tf.int64))


EDGES = [0.0, -0.0, 0.1, 1.0, -1.0, -2.5, 3.0, 800.0, -1e-300, 1e300, math.inf, -math.inf, math.nan]


def python_or_error(function, *args):
    try:
        result = function(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)
    return ValueError if isinstance(result, complex) else float(result)


def on_floats(function):
    compiled = tf.function(lambda *xs: function(*map(float, xs)) * c(1.0, tf.float64))
    return lambda *args: compiled(*(c(x, tf.float64) for x in args))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x**y,
        lambda x, y: x // y,
        lambda x, y: x % y,
        lambda x, y: math.pow(x, y),
        lambda x, y: math.exp(x) + math.sin(y),
        lambda x, y: math.log(x, y),
    ],
)
def test_floats_at_the_edges(function):
    compiled = on_floats(function)
    for x in EDGES:
        for y in EDGES:
            got, want = (python_or_error(f, x, y) for f in (compiled, function))
            if type(want) is float:
                assert got == pytest.approx(want, rel=1e-12, abs=0, nan_ok=True), (x, y)
            else:
                # Python may overflow on its way to a complex number.
                assert got is want or (x < 0 and got is ValueError), (x, y)


@pytest.mark.parametrize("digits", [-2, 0, 1, 2, 5, 17])
def test_rounding_to_digits(digits):
    compiled, rng = on_floats(lambda x: round(x, digits)), np.random.default_rng(0)
    ties = [float(f"{k}5e{-digits - 1}") for k in rng.integers(-5000, 5000, 200)]
    for x in [*ties, *np.nextafter(ties, 0).tolist(), 0.15, 2.675, 0.125, *EDGES[:-1]]:
        assert float(compiled(x)) == round(x, digits), x


@agrees(0, 1)
def test_a_number_is_no_tensor(flag):
    x = 0.5 if flag else 1.5
    return np.isscalar(x), tf.is_tensor(x), isinstance(x, float)


def half_steps(n):
    total = 0
    for _ in tf.range(n):
        total += 0.5
    return total


@agrees(0, 3)
def test_a_number_that_is_a_float_on_some_paths(n):
    total = half_steps(n)
    return (
        total * 2,
        isinstance(total, (int, float)),
        isinstance(total / 2, float),
        type(total + 0.5) is float,
    )


@pytest.mark.parametrize(
    "question",
    [
        lambda n: isinstance(half_steps(n) + 1, int),
        lambda n: type(-half_steps(n)) is float,
        lambda n: (True if n else 2) is True,
        lambda n: isinstance([1, 2.5][n], int),
    ],
)
def test_asking_which_type_it_has_is_refused(question):
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="on every path"):
        tf.function(question)(c(0))


def test_an_integer_that_a_float_would_round_is_an_error():
    last_digit = tf.function(lambda flag: (2**53 + 1 if flag else 0.5) % 10)
    assert last_digit(c(False)) == 0.5
    with pytest.raises(OverflowError, match="float on another path"):
        last_digit(c(True))


@agrees(0, 1)
def test_the_floor_of_a_large_integer(flag):
    return math.floor(2**60 + 1 if flag else 2) % 10, np.isscalar(1 if flag else None)
