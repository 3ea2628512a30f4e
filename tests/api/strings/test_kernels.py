"""The native kernels of the functions of strings. Python and RE2 are their oracle."""

import sys

import numpy as np
import pytest
from fuzz import string_programs
from fuzz.string_programs import using_kernels

import tailrace as tf
from tailrace._src.primitives.strings import kernels, regex


def test_random_calls():
    for seed in range(300):
        string_programs.check(seed)


@pytest.mark.parametrize("pattern", [r"[^ a-z.?!,¿]", "<br />", r"<[^>]+>", r"(\w+)@(\w+)\b", r"^\s+|\s+$"])
def test_the_usual_patterns_leave_nothing_to_re2(pattern):
    texts = kernels.objects([" ¿Qué tal?<br />me@here ".encode(), b""], [2])
    patterns, rewrites = (kernels.objects([x] * 2, [2]) for x in (pattern.encode(), rb"(\0)"))
    with using_kernels(True):
        results, left = regex.replace_all(texts, patterns, rewrites, True)
    assert not left
    assert results.tolist() == [regex.replace(x, patterns[0], rewrites[0], True) for x in texts]


def test_a_string_that_would_take_the_matcher_too_far_is_left_to_re2():
    text = "a" * 5000
    with using_kernels(True):
        assert not tf.strings.regex_full_match(text[:100], "(a+)+b")
        assert tf.strings.regex_full_match(text, "(a|b)*")
        assert tf.strings.regex_replace(text, "a", "-" * 40) == "-" * 200_000


def test_a_range_may_end_in_a_bracket():
    with using_kernels(True):
        assert tf.strings.regex_replace("a A] b", "[.-[:space:]]", "-") == "a - b"


def test_compiled_code_does_no_arithmetic_on_the_addresses_of_strings():
    x = tf.constant(["b", "a", "c"])
    joined = tf.function(lambda x: tf.scatter_nd([[1], [1], [0]], x, [3]))
    assert joined(x).numpy().tolist() == [b"c", b"ba", b""]
    least = tf.function(lambda x: tf.tensor_scatter_nd_min(x, [[0], [1]], x[1:]))
    assert least(x).numpy().tolist() == [b"a", b"a", b"c"]
    with pytest.raises(TypeError, match="string operands"):
        tf.function(lambda x: tf.signal.overlap_and_add([x, x], 1))(x)


def test_kernels_keep_the_counts_of_references():
    text = b"some " + b"words"
    x = tf.constant(np.array([text] * 100, object))
    calls = [tf.strings.lower, tf.strings.strip, lambda x: tf.strings.regex_replace(x, "z", "")]
    calls.append(tf.function(lambda x: tf.strings.lower(x)[::2]))
    with using_kernels(True):
        for call in calls:
            call(x)
            before = sys.getrefcount(text)
            call(x)
            assert sys.getrefcount(text) == before
