"""Ranges and Python integers near the ends of their types, and ranges as sequences."""

import numpy as np
from support.parity import VECTOR, agrees

import tailrace as tf

c = tf.constant
COUNTS = (0, 1, 5)
VECTORS = ([3.0, -1.0, 2.0, 7.0], [4.0], [-2.0, -2.0])
LOW, HIGH = -(2**63), 2**63 - 1
WIDE_RANGES = [
    tuple(map(np.int64, bounds))
    for bounds in [
        (LOW, HIGH, 2**62),
        (LOW, HIGH, HIGH),
        (HIGH, LOW, -(2**62)),
        (HIGH, LOW, LOW),
        (0, LOW, -(2**62)),
        (-7, 8, 5),
        (-7, 9, 5),
        (8, -7, -5),
        (9, -7, -5),
        (HIGH, HIGH, 3),
    ]
]


@agrees(*WIDE_RANGES, tuple(map(np.int64, (1, 5, 0))), tuple(map(np.int64, (HIGH, LOW, 2))))
def test_the_span_of_a_range_may_overflow(start, limit, delta):
    return tf.range(start, limit, delta)


@agrees(*WIDE_RANGES)
def test_a_loop_over_a_range_whose_span_overflows(start, limit, delta):
    return list(tf.range(start, limit, delta)), [i % 1000 for i in range(start, limit, delta)]


@agrees(*(tuple(map(np.uint64, bounds)) for bounds in [(1, 2**64 - 1, 2**62), (0, 2**64 - 1, 2**63 + 1)]))
def test_an_unsigned_range_may_pass_the_largest_size(start, limit, delta):
    return list(tf.range(start, limit, delta, dtype=tf.uint64))


@agrees(*(tuple(map(np.int64, bounds)) for bounds in [(LOW, HIGH), (HIGH, LOW), (-1, HIGH), (3, 5)]))
def test_a_range_of_too_many_steps_is_left_early(start, stop):
    steps = 0
    for _ in range(start, stop):
        steps += 1
        if steps == 4:
            break
    return steps


@agrees(*COUNTS)
def test_an_integer_outgrows_int32_inside_the_body(n):
    power, before, total = 1, 0, c(0.0, tf.float64)
    for _ in range(n):
        total += tf.cast(power, tf.float64)
        before, power = power, power * 1000
    return total, tf.cast(before, tf.int64)


@agrees(np.int64(2**40))
def test_a_count_starts_beyond_int32(start):
    counted = [tf.cast(i, tf.float64) - 2.0**40 for i in range(start, start + 2)]
    return counted, [tf.cast(i, tf.int64) for i, _ in enumerate("ab", start)]


@agrees(*COUNTS)
def test_a_range_is_a_sequence(n):
    odd = range(1, 2 * n, 2)
    return bool(odd), odd[-1] if odd else 0, list(odd[::-1]), sum(odd), sum(odd)


@agrees(*VECTORS, [], signature=[VECTOR])
def test_next_of_an_iterator_over_a_tensor(x):
    return next(filter(lambda v: v > 3, x), c(0.0)), next(enumerate(x), (-1, c(0.0))), next(reversed(x))
