"""A plan's text is stable, and shows what each stage has decided."""

from support.plans import optimized

import tailrace as tf
from tailrace._src.native.jit.target import Target, compiling_for
from tailrace._src.native.pipeline import printed

_AVX2 = Target("haswell", "+fma", 32, 16, False, True)


def _texts(function, *arguments):
    with compiling_for(_AVX2):
        return printed(optimized(function, *arguments))


def _shares(x):
    weights = tf.exp(x)
    return weights / tf.reduce_sum(weights, 1, keepdims=True)


def test_a_plan_after_lowering_and_at_the_end():
    texts = _texts(_shares, tf.TensorSpec([64, 256]))
    assert list(texts) == ["lowered", "fused", "scheduled", "placed"]
    assert texts["lowered"].splitlines() == [
        "plan(b0: float32[64, 256] argument):",
        "  b1: float32[64, 256]",
        "  nest i0 < 64, i1 < 256:",
        "    b1[256*i0 + i1] = exp(b0[256*i0 + i1])",
        "  b2: float32[64]",
        "  nest i0 < 64, i1 < 256:",
        "    b2[i0] = reduce i1 by add: b1[256*i0 + i1]",
        "  b3: float32[64, 256]",
        "  nest i0 < 64, i1 < 256:",
        "    b3[256*i0 + i1] = divide(b1[256*i0 + i1], b2[i0])",
        "  return b3",
    ]
    assert texts["placed"].splitlines() == [
        "plan(b0: float32[64, 256] argument):",
        "  b3: float32[64, 256] heap",
        "  kernel, sharing i0:",
        "    b1: float32[256] row",
        "    b2: float32[1] row",
        "    nest i0 < 64, i1 < 256:",
        "      schedule: parallel i0, vector i1 by 32",
        "      t0 = exp(b0[256*i0 + i1])",
        "      b1[i1] = t0",
        "      b2[0] = reduce i1 by add: t0",
        "    nest i0 < 64, i1 < 256:",
        "      schedule: parallel i0, vector i1 by 8",
        "      b3[256*i0 + i1] = divide(b1[i1], b2[0])",
        "  return b3",
    ]


def test_the_text_does_not_depend_on_what_was_compiled_before():
    total = tf.Variable(tf.ones(100))

    def f(x, n):
        rows = tf.TensorArray(tf.float32, n)
        for i in tf.range(n):
            if i % 2 == 0:
                x = tf.tensor_scatter_nd_update(x, [[i]], [0.1])
            tf.print(total.assign_add(x))
            rows = rows.write(i, tf.sort(x))
        return rows.stack() @ tf.ones([100, 50])

    first, second = (_texts(f, tf.TensorSpec([100]), tf.constant(3)) for _ in range(2))
    assert first == second
    for kind in (
        "loop",
        "if",
        "guard",
        "copy_on_write",
        "read",
        "assign",
        "host",
        "sort",
        "list_put",
        "gemm",
    ):
        assert f" {kind}(" in first["placed"]
