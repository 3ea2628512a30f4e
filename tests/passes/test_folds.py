"""A loop that only accumulates becomes a map and a fold, and gives the loop's own bits."""

import numpy as np
import pytest
from support.plans import assert_same_bits, planned

import tailrace as tf
from tailrace._src.native.ir.maps import ParallelFor
from tailrace._src.passes.options import without

TERMS = tf.constant(np.random.default_rng(0).standard_normal(97) * 10.0 ** (np.arange(97) % 9), tf.float32)


def digits(limit):
    count, stride, longest = tf.constant(7), tf.constant(3), tf.constant(False)
    for n in tf.range(2, limit):
        stride += 5
        longest |= n == 9
        while n > 0:
            count -= n % 10 if n % 3 > 0 else 1
            n //= 10
    return count, stride, longest


def floats(limit):
    total, best, zero = tf.zeros([2]), tf.constant(-1.0), tf.constant(-0.0)
    for i in tf.range(limit):
        term = TERMS[i % 97] / tf.sqrt(1 + tf.abs(TERMS[i % 89]))
        if i % 5 > 0:
            total += tf.stack([term, 1 / term])
        if i < 0:
            zero += term
        best = tf.maximum(best, term)
    return total, best, zero


def twice_rounded(limit):
    total = 0.0
    for i in tf.range(limit):
        total = total + TERMS[i % 97] + TERMS[i % 7]
    return total


def looks_at_its_total(limit):
    total = tf.constant(1)
    for i in tf.range(limit):
        total += i % 7 * i // 3 if total % 2 > 0 else 1
    return total


def mixes_two_ways(limit):
    total = tf.constant(1)
    for i in tf.range(limit):
        total = total * 3 if i % 7 * i // 3 > 4 else total + i
    return total


def costs_less_than_its_terms(limit):
    total = tf.zeros([8])
    for i in tf.range(limit):
        total += TERMS[:8] * TERMS[i % 97] + 1
    return total


def seldom_has_a_term(limit):
    total = tf.zeros([4])
    for i in tf.range(limit):
        if i == 9:
            for _ in tf.range(i):
                i *= 3
            total += TERMS[:4] * TERMS[i % 97]
    return total


@pytest.mark.parametrize("function", [costs_less_than_its_terms, seldom_has_a_term])
def test_a_fold_that_would_be_slower_is_not_split(function):
    assert not any(isinstance(x, ParallelFor) for x in planned(function, tf.constant(0)).walk())


@pytest.mark.parametrize(
    ("function", "is_split"),
    [
        (digits, True),
        (floats, True),
        (twice_rounded, False),
        (looks_at_its_total, False),
        (mixes_two_ways, False),
    ],
)
def test_only_true_folds_are_split(function, is_split):
    assert any(isinstance(x, ParallelFor) for x in planned(function, tf.constant(0)).walk()) == is_split
    compiled, whole = tf.function(function), tf.function(function)
    with without(["loop_optimization"]):
        expected = {limit: whole(tf.constant(limit)) for limit in (-5, 2, 3, 70, 40_000)}
    for limit, results in expected.items():
        assert_same_bits(compiled(tf.constant(limit)), results)
