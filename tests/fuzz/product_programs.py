"""Random matrix products and convolutions, called again and again while their weights change.

The operands are small integers, so every order of a sum gives the same result, but for rounding
in a convolution.
"""

import random
from typing import NamedTuple

import numpy as np
from fuzz import guard_pages

import tailrace as tf
from tailrace._src.core.tensor import EagerTensor

_SIZES = (1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 24, 32, 33, 49, 64, 70, 96, 130, 257, 600, 2100)
_MOST_TERMS = 6e6
# The dtypes of the two operands, and that of their product.
_DTYPES = [("float32",) * 3] * 6 + [
    (name,) * 3 for name in ("float64", "bfloat16", "float16", "int32", "int8")
]
_DTYPES += [
    ("bfloat16", "bfloat16", "float32"),
    ("float32", "bfloat16", "float32"),
    ("float32", "int8", "float32"),
]
_DTYPES += [(a, b, "int32") for a in ("int8", "uint8") for b in ("int8", "uint8")] + [
    ("int16", "int16", "int32")
]
_WEIGHTS = ("w", "w", "w", "tf.maximum(w, 1)", "w[..., ::-1]")
_EPILOGUES = (
    "y",
    "y + bias",
    "tf.maximum(y * 2 - bias, 0)",
    "(y, y + bias)",
    "y + y[..., :1, :]",
    "tf.cast(y + bias, tf.float64)",
    "tf.reshape(y, [-1]) * 2",
    "tf.linalg.matrix_transpose(y + bias)",
    "tf.pad(y + bias, [[1, 2]] * y.shape.rank)",
)
# A weight's panels are kept from the third call on.
_CALLS = 4


class Program(NamedTuple):
    body: str
    dtypes: tuple
    # Those of `x`, one for each round of calls, and of `w`.
    shapes: list
    weight_shape: tuple
    columns: int
    weight_kind: str
    unknown: list


def generate(chance):
    while True:
        batch, (m, k, n) = chance.choice([(), (), (), (3,), (9,)]), (chance.choice(_SIZES) for _ in range(3))
        if m * k * n <= _MOST_TERMS:
            break
    *_, dtype = dtypes = chance.choice(_DTYPES)
    operands = f"tf.cast(x, tf.{dtype}), tf.cast({chance.choice(_WEIGHTS)}, tf.{dtype})"
    if "float" in dtype and k * m < 4000 and chance.random() < 0.25:
        size, stride = chance.choice([1, 2, 3]), chance.choice([1, 2])
        product = f"tf.nn.conv2d({operands}, {stride}, {chance.choice(['SAME', 'VALID'])!r})"
        shape, weight, rows = [2, 4, min(m, 33) + 2, k], (size, size, k, n), 0
    else:
        flip_a, flip_b = chance.random() < 0.25, chance.random() < 0.35
        product = f"tf.matmul({operands}, {flip_a}, {flip_b})"
        shape, rows = [*batch, *((k, m) if flip_a else (m, k))], len(batch) + flip_a
        weight = (*chance.choice([(), batch]), *((n, k) if flip_b else (k, n)))
    unknown = chance.choice([[], [], [rows], list(range(len(shape)))])
    other = [
        chance.choice([0, 1, 2, 4, 9]) if unknown and i == rows else size for i, size in enumerate(shape)
    ]
    body = f"(lambda y: {chance.choice(_EPILOGUES)})({product})"
    kind = chance.choice(["variable", "variable", "constant", "argument", "argument of unknown shape"])
    return Program(body, dtypes, [shape, other], weight, n, kind, unknown)


def show(seed):
    return generate(random.Random(seed))


def _assert_alike(actual, expected, program):
    if "conv2d" not in program.body:
        return np.testing.assert_array_equal(actual, expected, str(program), strict=True)
    # Winograd's algorithm rounds, which may move a result of 16 bits by one place. A wrong term is a whole 1.
    relative = 0.02 if "16" in program.dtypes[2] else 0
    np.testing.assert_allclose(
        *(x.astype(float) for x in (actual, expected)), relative, 0.05, err_msg=str(program)
    )


def check(seed):
    program, rng = show(seed), np.random.default_rng(seed)
    a, b, dtype = map(tf.as_dtype, program.dtypes)

    def tensor(shape, dtype, is_guarded=True):
        # Bytes take their whole range, unless they are to be summed as floats.
        most = 256 if dtype.is_integer and "int" in program.dtypes[2] else 3
        array = rng.integers(1 - most, most, shape).astype(dtype.as_numpy_dtype)
        return EagerTensor(guard_pages.guarded(array, seed % 4 > 0) if is_guarded else array, dtype)

    bias, weight = tensor([program.columns], dtype), tensor(program.weight_shape, b, seed % 2)
    weight = tf.Variable(weight) if program.weight_kind == "variable" else weight
    body = eval(f"lambda x, w: {program.body}", {"tf": tf, "bias": bias})
    x_shape = [None if i in program.unknown else size for i, size in enumerate(program.shapes[0])]
    w_shape = [None if "unknown" in program.weight_kind else size for size in program.weight_shape]
    is_given = "argument" in program.weight_kind
    signature = [tf.TensorSpec(x_shape, a), *[tf.TensorSpec(w_shape, b)] * is_given]
    function = body if is_given else lambda x: body(x, weight)
    # The second has a trace for each shape. All traces may share the panels of a weight.
    versions = [tf.function(function, input_signature=given, autograph=False) for given in (signature, None)]
    for shape in program.shapes:
        x = tensor(shape, a)
        expected = [y.numpy() for y in tf.nest.flatten(body(x, weight))]
        for compiled in versions[: 1 + bool(program.unknown)] * _CALLS:
            for y, wanted in zip(tf.nest.flatten(compiled(x, *[weight] * is_given)), expected, strict=True):
                _assert_alike(y.numpy(), wanted, program)
        if program.weight_kind == "variable":
            weight.assign_add(tensor(program.weight_shape, b))
        elif is_given:
            weight = tensor(program.weight_shape, b, seed % 2)
