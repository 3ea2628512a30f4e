"""An eager shortcut gives what the full function gives, errors included. A tape switches them off."""

import itertools
import operator

import numpy as np
import pytest

import tailrace as tf

TENSORS = [
    tf.constant(value)
    for value in (2.5, ["a", "b"], np.zeros((0, 2), np.float32), [[1.0, 2.0]], np.arange(6).reshape(2, 1, 3))
]
MATRICES = [*TENSORS, *(tf.constant([[0.1, 3e38], [0.7, 3e38]], t) for t in (tf.float32, tf.float64))]
INDICES = [tf.constant(value) for value in (1, [0, 0], [-1], [[1, 0]], [[0], [2]], [True], 0.0)] + [[0]]
SHAPES = [[], [2], (1, 2), [-1], [-2], [2, -1], [0, -1], [1, 0], [-1, 0, 1], [True], [2.0], 2, None]
AXES = [*range(-4, 5), None, True, [0], 1.0]
SCALARS = [0, -1, 3, 2**31, 2**70, 1.5, 1e39, float("nan"), True, "a", [1], None]
DTYPES = [tf.int8, tf.bool, tf.string, tf.bfloat16, "float64", np.int64, None]
LISTS = [[], *([x, y] for x in TENSORS for y in (x, TENSORS[3], 1.0)), [TENSORS[0]], TENSORS[3]]

CALLS = {
    "constant": [[*SCALARS, [], [0.5, 2.0], [0.5, 1], [1e39]]],
    "matmul": [MATRICES, MATRICES, [False, True], [False, True]],
    **{f"reduce_{name}": [MATRICES, AXES, [False, True, None]] for name in ("sum", "mean", "max", "min")},
    **{name: [MATRICES, AXES] for name in ("argmax", "argmin")},
    "nn.relu": [[*MATRICES, tf.constant([-1.0, -0.0, float("nan"), -float("inf")]), -1.0, [-2, 3]]],
    "zeros": [SHAPES, DTYPES],
    "ones": [SHAPES, DTYPES],
    "fill": [SHAPES, SCALARS + TENSORS],
    "zeros_like": [TENSORS],
    "ones_like": [TENSORS],
    "range": [[0, -1, 3, 1.5, True], [None, 0, 5, -3]],
    "one_hot": [INDICES, [0, -1, 3, 1.5]],
    "reshape": [TENSORS, SHAPES],
    "expand_dims": [TENSORS, AXES],
    "squeeze": [TENSORS, AXES],
    "transpose": [TENSORS, SHAPES],
    "concat": [LISTS, AXES],
    "stack": [LISTS, AXES],
    "unstack": [TENSORS, [None], AXES],
    "split": [TENSORS, [0, 1, 2, -1], AXES],
    "tile": [TENSORS, SHAPES],
    "roll": [TENSORS, [0, 1, -5], AXES],
    "gather": [TENSORS, INDICES, [None], AXES],
    "gather_nd": [TENSORS, INDICES],
    "tensor_scatter_nd_update": [TENSORS, INDICES, [*TENSORS, tf.constant(["c"]), tf.constant([7.0])]],
    "where": [INDICES, [*TENSORS, 1.5], [*TENSORS, 1e39]],
}


def outcome(name, arguments):
    try:
        results = tf.nest.flatten(operator.attrgetter(name)(tf)(*arguments))
    except Exception as error:
        return type(error)
    return [(y.dtype, y.shape, repr(y.numpy())) for y in results]


@pytest.mark.parametrize("name", CALLS)
def test_the_shortcut_changes_nothing(name):
    for arguments in itertools.product(*CALLS[name]):
        quick = outcome(name, arguments)
        with tf.GradientTape():
            assert quick == outcome(name, arguments), arguments
