"""Random convolutions and their gradients, in shapes that reach each form that native code has."""

import random
from typing import Any, NamedTuple

import numpy as np
from fuzz import guard_pages

import tailrace as tf


class Case(NamedTuple):
    shape: tuple[int, ...]
    outputs: int
    window: tuple[int, ...] = (3, 3)
    strides: int | tuple[int, ...] = 1
    dilations: int | tuple[int, ...] = 1
    padding: str = "SAME"
    # An explicit pad ahead of the window: cells before and after each spatial axis, and their value.
    pad: tuple[int, int, int] | None = None
    # The results that are wanted: "y", and the gradients for "x" and "w".
    results: str = "yxw"
    dtype: str = "float32"
    # The axes whose sizes the trace does not know.
    unknown: tuple[int, ...] = ()
    # The operand, among "xwg", that holds a wild element, and that element.
    special: tuple[str, float] | None = None
    groups: int = 1


def _convolved(case, x, w):
    if case.pad:
        x = tf.pad(x, [[0, 0], *[case.pad[:2]] * len(case.window), [0, 0]], constant_values=case.pad[2])
    return tf.nn.convolution(x, w, case.strides, case.padding, dilations=case.dilations)


def function_of(case: Case) -> Any:
    def function(x, w, g):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = _convolved(case, x, w)
        found = dict(zip("yxw", [y, *tape.gradient(y, [x, w], g)]))
        return [found[name] + 1 for name in case.results]

    return function


def operands_of(case: Case) -> list[Any]:
    source = np.random.default_rng(0)
    filters = (*case.window, case.shape[-1] // case.groups, case.outputs)
    x, w = (source.standard_normal(shape).astype(case.dtype) for shape in (case.shape, filters))
    arrays = [x, w, source.standard_normal(_convolved(case, x, w).shape).astype(case.dtype)]
    if case.special and (array := arrays["xwg".index(case.special[0])]).size:
        array.flat[[0, source.integers(array.size)]] = case.special[1]
    return arrays


def signature_of(case: Case, arrays: list[Any]) -> list[Any]:
    def spec(array, unknown=case.unknown):
        return tf.TensorSpec([None if i in unknown else n for i, n in enumerate(array.shape)], array.dtype)

    return [spec(arrays[0]), spec(arrays[1], ()), spec(arrays[2])]


def compare(case: Case) -> None:
    """Compare with eager mode. Each place is held to the size of the terms that it sums."""
    function, arrays = function_of(case), operands_of(case)
    compiled = tf.function(function, input_signature=signature_of(case, arrays), autograph=False)
    results = compiled(*map(guard_pages.guarded, arrays))
    with np.errstate(all="ignore"):
        expected = function(*map(tf.constant, arrays))
    sizes = function(*(tf.constant(np.nan_to_num(np.abs(x), posinf=1)) for x in arrays))
    slack = 1e-4 if case.dtype == "float32" else 1e-12
    for name, *values in zip(case.results, results, expected, sizes, strict=True):
        got, want, size = map(np.asarray, values)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), case
        is_finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite], str(case))
        bound = slack * size.max(tuple(range(size.ndim)) if name == "w" else -1, keepdims=True, initial=0)
        with np.errstate(invalid="ignore"):
            assert (np.abs(got - want) <= bound)[is_finite].all(), (name, case)


def any_case(seed: int) -> Case:
    source = random.Random(seed)
    choice, rank, is_plain = source.choice, source.choice([1, 2, 2, 2, 2, 2, 3]), source.random() < 0.5
    window = tuple(3 if is_plain else choice([1, 2, 3, 3, 4, 5]) for _ in range(rank))
    steps = tuple(1 if is_plain else choice([1, 2, 2, 3]) for _ in window)
    strides, dilations = choice([(steps, 1), (steps, 1), (1, steps)])
    lengths = [1, 3, 6, 7] if rank == 3 else [1, 2, 7, 12, 15, 16, 21, 30, 45]
    padding = choice(["SAME", "SAME", "VALID"])
    least = [(k - 1) * s + 1 if padding == "VALID" else 1 for k, s in zip(window, steps)]
    channels = [16, 17, 32, 40, 64, 70, 130] if source.random() < 0.7 else [1, 2, 3, 4, 6, 8, 12, 16, 24]
    groups = choice([1] * 8 + [2, 3])
    space = [max(choice(lengths), n) for n in least]
    return Case(
        (choice([0, 1, 1, 2, 2, 3, 5]), *space, choice(channels) * groups),
        choice([*channels, 3, 5]) * groups,
        window,
        strides,
        dilations,
        padding,
        choice([None, None, None, (0, 1, 0), (4, 3, 0), (1, 1, 2)]),
        choice(["y", "x", "w", "yxw"]),
        choice(["float32"] * 5 + ["float64"]),
        choice([(), (), (), (0,), (1,), tuple(range(rank + 1))]),
        (choice("xwg"), choice([np.inf, np.nan, 1e12])) if source.random() < 0.4 else None,
        groups,
    )


def check(seed: int) -> None:
    compare(any_case(seed))


def show(seed: int) -> str:
    return str(any_case(seed))
