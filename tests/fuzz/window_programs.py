"""Random depthwise convolutions and pools, with their gradients, in shapes that reach each kind of stencil.

The operands are small whole numbers, so a sum is the same in any order.
"""

import random
from typing import Any, NamedTuple

import numpy as np
from fuzz import guard_pages

import tailrace as tf

_CHANNELS = [1, 1, 2, 3, 4, 8, 9, 16, 24, 40, 67]
_LENGTHS = [1, 2, 5, 7, 9, 14, 23, 37, 70]


class Case(NamedTuple):
    kind: str  # "conv", "max" or "avg".
    shape: tuple[int, ...]
    window: tuple[int, ...]
    strides: int | tuple[int, ...] = 1
    dilations: int | tuple[int, ...] = 1
    padding: str = "SAME"
    multiplier: int = 1
    # An explicit pad ahead of the window: cells before and after each spatial axis, and their value.
    pad: tuple[int, int, int] | None = None
    dtype: str = "float32"
    # The axes whose sizes the trace does not know.
    unknown: tuple[int, ...] = ()
    channels_first: bool = False
    # Whether the operands hold infinities and NaN.
    is_special: bool = False


def function_of(case: Case) -> Any:
    rank = len(case.window)

    def slide(x, w):
        if case.pad:
            x = tf.pad(x, [[0, 0], *[case.pad[:2]] * rank, [0, 0]], constant_values=case.pad[2])
        if case.kind == "conv":
            return tf.nn.convolution(x, w, case.strides, case.padding, dilations=case.dilations)
        return tf.nn.pool(x, case.window, case.kind.upper(), case.strides, case.padding, None, case.dilations)

    def function(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            image = tf.transpose(x, [0, *range(2, rank + 2), 1]) if case.channels_first else x
            y = slide(image, w)
        seed = tf.cast(tf.reshape(tf.range(tf.size(y)) % 5 - 2, tf.shape(y)), y.dtype)
        z, space = tf.nn.relu6(y + 1), list(range(1, rank + 1))
        gated = z * tf.reduce_max(z, space, keepdims=True)
        return (
            gated + y,
            tf.reduce_sum(gated, [0, *space]),
            *tape.gradient(y, [x, w], seed, unconnected_gradients="zero"),
        )

    return function


def operands_of(case: Case) -> list[Any]:
    source, (batch, *space, channels) = np.random.default_rng(0), case.shape
    image = (batch, channels, *space) if case.channels_first else case.shape
    shapes = image, (*case.window, 1, channels * case.multiplier)
    arrays = [source.integers(-3, 4, shape).astype(np.float64) for shape in shapes]
    if case.is_special:
        for array in filter(np.size, arrays):
            array.flat[source.integers(array.size, size=3)] = np.inf, -np.inf, np.nan
    return [tf.cast(array, case.dtype) for array in arrays]


def compare(case: Case) -> None:
    """Compare compiled code with eager mode."""
    function, (x, w) = function_of(case), operands_of(case)
    shape = [None if axis in case.unknown else n for axis, n in enumerate(x.shape)]
    signature = [tf.TensorSpec(shape, x.dtype), tf.TensorSpec(w.shape, w.dtype)]
    compiled = tf.function(function, input_signature=signature, autograph=False)
    guarded = [guard_pages.guarded(np.asarray(y)) for y in (x, w)]
    # An average is not a whole number, and nor is a large sum in half precision.
    slack = 2e-2 if x.dtype.size == 2 else 1e-5 if case.kind == "avg" else 0
    with np.errstate(invalid="ignore"):
        for got, want in zip(compiled(*guarded), function(x, w), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), case
            got, want = (np.asarray(y).astype(np.float64) for y in (got, want))
            np.testing.assert_allclose(got, want, slack, slack, err_msg=str(case))


def any_case(seed: int) -> Case:
    source = random.Random(seed)
    choice, rank = source.choice, source.choice([1, 2, 2, 2, 3])
    window = tuple(choice([1, 2, 3, 3, 5, 7][: 4 if rank == 3 else 6]) for _ in range(rank))
    strides, dilations = (tuple(choice(some) for _ in window) for some in ([1, 1, 2, 3], [1, 1, 1, 2]))
    padding, lengths = choice(["SAME", "VALID"]), _LENGTHS[: 5 if rank == 3 else None]
    least = [(k - 1) * d + 1 if padding == "VALID" else 0 for k, d in zip(window, dilations)]
    shape = (choice([0, 1, 1, 2, 2, 3]), *(max(choice(lengths), n) for n in least), choice(_CHANNELS))
    return Case(
        choice(["conv", "conv", "conv", "max", "avg"]),
        shape,
        window,
        strides,
        dilations,
        padding,
        choice([1, 1, 1, 2, 3, 8]),
        choice([None, None, (0, 1, 0), (2, 1, 0), (1, 1, 2)]),
        choice(["float32"] * 5 + ["float64", "float16", "bfloat16"]),
        tuple(axis for axis in range(rank + 2) if source.random() < 0.15),
        source.random() < 0.15,
        source.random() < 0.3,
    )


def check(seed: int) -> None:
    compare(any_case(seed))


def show(seed: int) -> str:
    return str(any_case(seed))
