"""A primitive's shortcut gives what its shape rule and its evaluation give, errors included."""

import itertools

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.core import registry
from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.primitives.math.elementwise import Elementwise

VALUES = [-2.5, np.float16([0.5, 6e4]), np.zeros((0, 2), np.float32), np.float32([[1, 2], [0, 3e38]])]
OTHERS = [np.int8([127, -3, 0]), [True, False], np.complex64(1j), "a\0", np.ones((2, 1, 2), np.float32)]
TENSORS = [tf.constant(value) for value in VALUES + OTHERS]
SHAPES = [(), (1,), (2,), (-1,), (2, 2), (0, 2), (3, 0), (1, 0), (-1, 0), (2, 0, 1), (tf.constant(4),)]
COMBINERS = ["add", "multiply", "maximum", "minimum"]
# The number of operands, and the values of each attribute.
CALLS = {
    "argreduce": (1, {"axis": [0, 1], "combine": ["maximum", "minimum"]}),
    "broadcast": (1, {"shape": SHAPES}),
    "cast": (1, {"dtype": [tf.bool, tf.int8, tf.bfloat16, tf.float64, tf.complex64, tf.string]}),
    "matmul": (2, {"batch": [0, 1], "inner": [0, 1]}),
    "reduce": (1, {"axes": [(), (0,)], "combine": COMBINERS}),
    "reshape": (1, {"shape": SHAPES}),
    "select": (3, {}),
    "transpose": (1, {"perm": SHAPES[:-1]}),
}
QUICK = {name: primitive for name, primitive in registry.primitives().items() if primitive.shortcut}


def calls(primitive):
    if primitive.name == "read":
        yield from (([tf.Variable(x)._cell], {}) for x in TENSORS)
        return
    assert primitive.name in CALLS or isinstance(primitive, Elementwise)
    count, choices = CALLS.get(primitive.name, (None, {}))
    for n in [count] if count else [1, 2]:
        for operands in itertools.product(TENSORS, repeat=n):
            for values in itertools.product(*choices.values()):
                yield operands, dict(zip(choices, values))


def outcome(compute):
    try:
        y = compute()
    except Exception as error:
        return type(error)
    return y.dtype, y.shape, y._value.dtype, repr(y._value.tolist())


@pytest.mark.parametrize("name", QUICK)
def test_the_shortcut_changes_nothing(name):
    primitive = QUICK[name]
    ufunc_operands = getattr(primitive.evaluate, "nin", None)
    for operands, attrs in calls(primitive):
        # A ufunc would take one operand too many for its output.
        if ufunc_operands in (None, len(operands)):
            quick = outcome(lambda: apply(primitive, *operands, **attrs))  # noqa: B023
            assert quick == outcome(lambda: apply_all(primitive, *operands, **attrs)[0]), (operands, attrs)  # noqa: B023
