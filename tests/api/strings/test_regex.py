"""Regular expressions. The expected values are TensorFlow's."""

import pytest

import tailrace as tf


def test_nested_repeats_take_linear_time():
    # A backtracking engine would need 2**5000 steps.
    text = "a" * 5000 + "!"
    assert not tf.strings.regex_full_match(text, "(a+)+b")
    assert tf.function(tf.strings.regex_replace)(tf.constant(text), "(a|aa)*b", "-") == text


@pytest.mark.parametrize(
    ("text", "pattern", "rewrite", "expected"),
    [
        ("baaac", "a*", "-", "-b-c-"),
        ("é€", "", "-", "-é-€-"),
        ("aaa", "^a", "-", "-aa"),
        ("a b", r"\b", "|", "|a| |b|"),
        ("ab", "(a)|(b)", r"<\2\\\0>", r"<\a><b\b>"),
        ("aαβ", r"\p{Greek}+", "-", "a-"),  # noqa: RUF001
    ],
)
def test_replacing(text, pattern, rewrite, expected):
    assert tf.strings.regex_replace(text, pattern, rewrite).numpy().decode() == expected


def test_replacing_the_first_match_only():
    assert tf.strings.regex_replace(b"\xffaa", "a", "-", replace_global=False) == b"\xff-a"


@pytest.mark.parametrize(("pattern", "rewrite"), [("(", ""), ("(?=a)", ""), ("a", r"\1"), ("a", "\\")])
def test_bad_patterns_and_rewrites_are_refused_quietly(pattern, rewrite, capfd):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Invalid (pattern|rewrite)"):
        tf.strings.regex_replace("a", pattern, rewrite)
    assert not capfd.readouterr().err
