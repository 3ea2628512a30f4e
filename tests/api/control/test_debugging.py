import numpy as np
import pytest

import tailrace as tf

Invalid = tf.errors.InvalidArgumentError


@pytest.mark.parametrize(
    ("assertion", "good", "bad", "message"),
    [
        (lambda x: tf.debugging.assert_equal(x, [1, 2]), [1, 2], [1, 3], r"x == y.*\n\[\[1\]\]\n.*\[3\]"),
        (lambda x: tf.debugging.assert_equal(x, "a"), "a", "b", "x == y"),
        (lambda x: tf.debugging.assert_none_equal(x, 1), [0, 2], [0, 1], "x != y"),
        (lambda x: tf.debugging.assert_less(x, 1, "too big"), [0.0], [1.0], "too big\nCondition x < y"),
        (lambda x: tf.debugging.assert_less_equal(x, 1), 1.0, np.nan, "x <= y"),
        (lambda x: tf.debugging.assert_greater(x, 1, summarize=1), [2, 3], [7, 1], r"x:\n\[7\]"),
        (lambda x: tf.debugging.assert_greater_equal(x, 1, tf.constant("low")), 1, 0, "low\n.*x >= y"),
        (tf.debugging.assert_positive, [1], [0], "x > 0"),
        (tf.debugging.assert_negative, [-1], [0], "x < 0"),
        (tf.debugging.assert_non_negative, [0], [-1], "x >= 0"),
        (tf.debugging.assert_non_positive, [0], [1], "x <= 0"),
        (lambda x: tf.debugging.assert_near(x, 1.0), 1.000001, 1.00001, "not equal to tolerance"),
        (lambda x: tf.debugging.assert_near(x, 1.0, rtol=0, atol=0.5), 1.4, 1.6, "atol = 0.5"),
        (
            lambda x: tf.debugging.Assert(x[0] > 0, ["x is", x]),
            [1] * 4,
            [0, 1, 2, 3],
            r"x is.*0, 1, 2, \.\.\.",
        ),
        (
            lambda x: tf.debugging.check_numerics(x, "loss"),
            [1.0, 2.0],
            [np.inf, np.nan],
            "loss : .* Inf and NaN",
        ),
        (lambda x: tf.debugging.assert_all_finite(x, "loss"), 1.0, np.nan, "had NaN values"),
    ],
)
@pytest.mark.parametrize("graph", [False, True])
def test_assertions_on_values(assertion, good, bad, message, graph):
    def f(x):
        assertion(x)

    f = tf.function(f) if graph else f
    with pytest.raises(Invalid, match=rf"(?s){message}.*test_debugging\.py"):
        f(tf.constant(bad))
    assert f(tf.constant(good)) is None


def test_a_false_constant_fails_only_when_reached():
    f = tf.function(lambda p: tf.cond(p, lambda: tf.debugging.assert_equal(1, 2), tf.no_op))
    assert f(tf.constant(False)) is None
    with pytest.raises(Invalid):
        f(tf.constant(True))


def test_check_numerics_returns_its_operand(run):
    assert float(run(lambda x: tf.debugging.check_numerics(x, "x"), 2.0)) == 2


@pytest.mark.parametrize(
    ("assertion", "good", "bad", "message"),
    [
        (lambda x: tf.debugging.assert_rank(x, 1, "hint"), [2], [2, 2], "(?s)hint.*rank 1.  Received rank 2"),
        (lambda x: tf.debugging.assert_rank_at_least(x, 1), [2, 2], [], "at least 1"),
        (lambda x: tf.debugging.assert_rank_in(x, [0, 2]), [], [2], r"in \(0, 2\)"),
        (lambda x: tf.debugging.assert_shapes([(x, ("N", "N"))]), [2, 2], [2, 3], "size 2.  Received size 3"),
        (lambda x: tf.debugging.assert_shapes([(x, (None, 3))]), [2, 3], [3], "must have rank 2"),
        (lambda x: tf.debugging.assert_shapes([(x, ())]), [1], [2], "must have size 1"),
        (
            lambda x: tf.debugging.assert_shapes([(tf.ones([3]), "N"), (x, (..., "N", "."))]),
            [5, 3, 1],
            [2, 1],
            "by tensor 0 dimension 0.* size 3",
        ),
    ],
)
def test_assertions_on_shapes(assertion, good, bad, message):
    later = tf.function(assertion, input_signature=[tf.TensorSpec(None)])
    for f, error in ((assertion, ValueError), (later, Invalid)):
        assert f(tf.ones(good)) is None
        with pytest.raises(error, match=message):
            f(tf.ones(bad))


@pytest.mark.parametrize(
    ("assertion", "good", "error"),
    [
        (lambda x: tf.debugging.assert_type(x, tf.int32), 1, TypeError),
        (tf.debugging.assert_integer, 1, TypeError),
        (tf.debugging.assert_scalar, 1, ValueError),
        (tf.debugging.assert_proper_iterable, [1], TypeError),
    ],
)
def test_static_assertions(assertion, good, error):
    assert assertion(good) is None
    with pytest.raises(error):
        assertion(tf.constant([1.0]))


def test_dtype_queries():
    wide = tf.constant(1.0, tf.float64)
    assert tf.debugging.assert_same_float_dtype([wide, None]) is tf.float64
    with pytest.raises(ValueError, match="same type"):
        tf.debugging.assert_same_float_dtype([wide], tf.float32)
    assert [tf.debugging.is_numeric_tensor(x) for x in (wide, tf.constant("a"), 1)] == [True, False, False]
