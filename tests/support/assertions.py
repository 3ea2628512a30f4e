"""Calls of `tf.test.TestCase`'s assertions, and whether each passes. TensorFlow is given the same ones."""

import numpy as np

PASSING = [
    lambda t, c: t.assertAllClose({"a": [c([1.0, 2.0]), c([np.nan])]}, {"a": [[1, 2 + 1e-6], [np.nan]]}),
    lambda t, c: t.assertAllClose(c(True), True),
    lambda t, c: t.assertAllCloseAccordingToType(c(1.0, "float16"), 1.001),
    lambda t, c: t.assertAllEqual(c(["a"]), ["a"]),
    lambda t, c: t.assertAllEqual(c([[1, 2]]).shape, [1, 2]),
    lambda t, c: t.assertAllEqual(c(np.nan), np.nan),
    lambda t, c: t.assertNotAllClose(c([1.0]), [1.1]),
    lambda t, c: t.assertNotAllEqual(c([1, 2]), [1, 3]),
    lambda t, c: t.assertAllGreater(c([1, 2]), 0),
    lambda t, c: t.assertAllGreaterEqual(c([1, 2]), 1),
    lambda t, c: t.assertAllLess(c([1, 2]), 3),
    lambda t, c: t.assertAllLessEqual(c([1, 2]), 2),
    lambda t, c: t.assertAllInRange(c([0.0, 1.0]), 0, 1),
    lambda t, c: t.assertAllInSet(c([1, 2]), {1, 2, 3}),
    lambda t, c: t.assertNear(c(1.0), 1.5, 0.5),
    lambda t, c: t.assertArrayNear([1, 2], [1.1, 2], 0.2),
    lambda t, c: t.assertNDArrayNear(np.ones(2), np.zeros(2), 1.5),
    lambda t, c: t.assertShapeEqual(np.ones(1), c([2])),
    lambda t, c: t.assertDTypeEqual(c(1), np.int32),
    lambda t, c: (t.assertLen(c([1]), 1), t.assertEmpty([]), t.assertNotEmpty(c([0]))),
    lambda t, c: (t.assertBetween(1, 1, 2), t.assertStartsWith("ab", "a"), t.assertEndsWith("ab", "b")),
    lambda t, c: (t.assertSameElements([1, 1, 2], [2, 1]), t.assertContainsSubset([1], [1, 2])),
    lambda t, c: t.assertSequenceAlmostEqual([1.0], [1.01], 1),
]
FAILING = [
    lambda t, c: t.assertAllClose(c(1.0), [1.0, 1.0]),
    lambda t, c: t.assertAllClose(c([1.0]), [1.00001]),
    lambda t, c: t.assertAllClose(c([1.0]), [np.nan]),
    lambda t, c: t.assertAllClose({"a": c(1)}, {"b": 1}),
    lambda t, c: t.assertAllClose([c([1, 2]), c([1])], [[1, 2], [2]]),
    lambda t, c: t.assertAllCloseAccordingToType(c(1.0), 1.001),
    lambda t, c: t.assertAllEqual(c(0.1), 0.1),
    lambda t, c: t.assertAllEqual(c(["a"]), ["b"]),
    lambda t, c: t.assertNotAllClose(c([1.0]), [1.0]),
    lambda t, c: t.assertNotAllEqual(c([1]), [1]),
    lambda t, c: t.assertAllGreater(c([1, 2]), 1),
    lambda t, c: t.assertAllLessEqual(c(np.nan), 1),
    lambda t, c: t.assertAllInRange(c([0.0, 1.0]), 0, 1, open_upper_bound=True),
    lambda t, c: t.assertAllInSet(c([1, 4]), [1, 2]),
    lambda t, c: t.assertNear(np.nan, 1, 1),
    lambda t, c: t.assertArrayNear([1], [1, 1], 1),
    lambda t, c: t.assertNDArrayNear(np.ones(2), np.zeros(2), 1.2),
    lambda t, c: t.assertShapeEqual(np.ones(2), c([2])),
    lambda t, c: t.assertDTypeEqual(c(1), np.int64),
    lambda t, c: t.assertEmpty([0]),
    lambda t, c: t.assertNotEmpty([]),
    lambda t, c: t.assertSameElements([1], [1, 2]),
]


def outcomes(tf):
    """Return whether each call passes."""
    found = []
    for call in [*PASSING, *FAILING]:
        try:
            call(tf.test.TestCase("setUp"), tf.constant)
        except AssertionError:
            found.append(False)
        else:
            found.append(True)
    return found


def jacobians(tf):
    """Return `compute_gradient` of a real function and of a complex one."""
    real = tf.test.compute_gradient(lambda x: tf.gather(x, [1, 1, 0]) ** 2, [np.array([1.0, 2.0])])
    return [real[0][0], real[1][0], *tf.test.compute_gradient(lambda z: z * z, [np.array(1 + 2j)])]
