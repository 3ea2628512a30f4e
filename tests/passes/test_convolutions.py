"""An input gradient that runs as a forward convolution gives what eager mode does."""

import numpy as np
import pytest
from support.plans import optimized

import tailrace as tf


def _operands(space, window, outputs):
    source = np.random.default_rng(0)
    shapes = (2, *space, outputs), (*window, 16, outputs)
    return [source.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


def _transposed(space, **how):
    return lambda y, w: tf.nn.conv_transpose(y, w, [2, *space, 16], 1, "SAME", **how)


def _is_forward(function, *arrays):
    graph = optimized(function, *(tf.TensorSpec(x.shape) for x in arrays))
    return any(node.primitive.name == "cond" for node in graph.nodes)


@pytest.mark.parametrize(
    ("space", "window", "dilations"), [((30,), (4,), 1), ((12, 15), (3, 2), 2), ((6, 7, 8), (2, 1, 3), 1)]
)
def test_flipped_filters(space, window, dilations):
    function, (y, w) = _transposed(space, dilations=dilations), _operands(space, window, 3)
    assert _is_forward(function, y, w)
    compiled = tf.function(function)
    np.testing.assert_array_equal(compiled(y, w), function(y, w))
    for bad in (np.inf, np.nan):
        w.flat[0] = bad
        np.testing.assert_array_equal(compiled(y, w), function(y, w))


def test_a_wide_margin_keeps_the_windows():
    assert not _is_forward(_transposed((4, 4)), *_operands((4, 4), (3, 3), 32))
