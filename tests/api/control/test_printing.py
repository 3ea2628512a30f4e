import collections
import io
import logging
import sys

import numpy as np
import pytest

import tailrace as tf

c = tf.constant
Point = collections.namedtuple("Point", "x y")


# The texts are what TensorFlow prints, except for the complex number, which it shows as "?".
@pytest.mark.parametrize(
    ("inputs", "options", "text"),
    [
        (
            lambda: [c([1.0, 0.1, 1e-7, 123456789.0, 1 / 3, 1e6, np.nan, -np.inf])],
            {"summarize": -1},
            "[1 0.1 1e-07 123456792 0.333333343 1e+06 nan -inf]",
        ),
        (lambda: [c([0.1, 1 / 3, 1e15], tf.float64)], {}, "[0.1 0.33333333333333331 1e+15]"),
        (
            lambda: [c(0.1, tf.float16), c([0.1], tf.bfloat16), c(1 + 2j)],
            {},
            "0.0999755859 [0.100097656] (1,2)",
        ),
        (lambda: [c([True, False]), c(65, tf.uint8), True, None, 1.5], {}, "[1 0] 65 True None 1.5"),
        (lambda: [c("a\nb")], {}, "a\nb"),
        (lambda: ["{}", c('a\n"é'), [c("b"), "c"]], {}, '{} "a\\n\\"é" ["b", \'c\']'),
        (lambda: [tf.range(6), tf.range(7)], {}, "[0 1 2 3 4 5] [0 1 2 ... 4 5 6]"),
        (lambda: [tf.reshape(tf.range(16), [4, 4])], {"summarize": 1}, "[[0 ... 3]\n ...\n [12 ... 15]]"),
        (lambda: [tf.reshape(tf.range(4), [2, 2, 1])], {}, "[[[0]\n  [1]]\n\n [[2]\n  [3]]]"),
        (lambda: [tf.zeros([0]), tf.zeros([0, 2])], {}, "[] []"),
        (
            lambda: [{"b": c(1), "a": (c([1, 2]),)}, Point(c(1), 2)],
            {"sep": "|"},
            "{'a': ([1 2],), 'b': 1}|Point(x=1, y=2)",
        ),
        (lambda: [collections.OrderedDict(b=c(1), a=c(2))], {}, repr(collections.OrderedDict(b=1, a=2))),
        (lambda: [[c(i) for i in range(14)]], {}, "[" + ",\n ".join(map(str, range(14))) + "]"),
        (lambda: [], {}, ""),
    ],
)
def test_format(capsys, inputs, options, text):
    tf.print(*inputs(), **options)
    assert capsys.readouterr() == ("", text + "\n")


def test_streams(run, capsys, tmp_path):
    path, v = tmp_path / "log.txt", tf.Variable([1, 2])

    def f(x):
        tf.print("out", x, output_stream=sys.stdout, end="!")
        tf.print("err", v, output_stream=logging.WARNING)
        v.assign_add([1, 1])
        tf.print(v, tf.constant("é"), output_stream=f"file://{path}")

    run(f, 1.5), run(f, 2.0)
    assert capsys.readouterr() == ("out 1.5!out 2!", "err [1 2]\nerr [2 3]\n")
    assert path.read_text("utf-8") == '[2 3] "é"\n[3 4] "é"\n'


def test_an_unknown_stream():
    with pytest.raises(ValueError, match="Unsupported output stream"):
        tf.print(1, output_stream="log.txt")


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_letters_that_the_stream_lacks_are_escaped(monkeypatch, wrap):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", newline=""))
    wrap(lambda text: tf.print(text, output_stream=sys.stdout))(c("é数"))
    assert written.getvalue() == b"\xe9\\u6570\n"
