"""Random sparse products and their gradients: any width, any order of entries, and indices out of bounds.

The operands are small integers, so every order of a sum gives the same result.
"""

import functools
import random
from typing import NamedTuple

import numpy as np
import pytest
from fuzz import guard_pages

import tailrace as tf
from tailrace._src.core.tensor import EagerTensor

_SIZES = (0, 1, 1, 2, 5, 40, 300, 1500)
_COUNTS = (0, 1, 2, 7, 100, 3000, 20000)
_WIDTHS = (0, 1, 1, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65, 100, 128, 129, 131, 260)


class Program(NamedTuple):
    shape: tuple
    count: int
    width: int
    order: str
    dtype: str
    adjoint: bool
    is_static: bool
    bad_index: int | None


def show(seed):
    chance = random.Random(seed)
    shape = chance.choice(_SIZES), chance.choice(_SIZES)
    count = chance.choice(_COUNTS) if all(shape) else 0
    bad = (
        chance.choice([-1, -(2**63), 2**63 - 1, 2**32, max(shape)])
        if count and chance.random() < 0.25
        else None
    )
    order = chance.choice(["sorted"] * 3 + ["shuffled", "one stray", "two runs"])
    dtype = chance.choice(["float32", "float32", "float64"])
    return Program(
        shape, count, chance.choice(_WIDTHS), order, dtype, chance.random() < 0.3, chance.random() < 0.05, bad
    )


def _with_gradients(a, b, g, adjoint):
    with tf.GradientTape() as tape:
        tape.watch([a.values, b])
        y = tf.sparse.sparse_dense_matmul(a, b, adjoint)
    return y, *tape.gradient(y, [a.values, b], g)


def _compiled(dtype, adjoint, is_static):
    specs = [tf.SparseTensorSpec([None, None], dtype), *[tf.TensorSpec([None, None], dtype)] * 2]
    call = functools.partial(_with_gradients, adjoint=adjoint)
    return tf.function(
        lambda a, b, g: call(a, b, g), input_signature=None if is_static else specs, autograph=False
    )


_for_any_shape = functools.cache(_compiled)


def check(seed):
    program, rng = show(seed), np.random.default_rng(seed)
    count, dtype = program.count, tf.as_dtype(program.dtype)
    indices = rng.integers(0, np.maximum(program.shape, 1), (count, 2))
    if program.order != "shuffled":
        indices = indices[np.argsort(indices[:, 0])]
    if count and program.order == "one stray":
        indices[rng.integers(count), 0] = rng.integers(program.shape[0])
    if program.order == "two runs":
        indices = np.roll(indices, count // 2, 0)
    if program.bad_index is not None:
        indices[position := rng.choice([0, count - 1, rng.integers(count)]), rng.integers(2)] = (
            program.bad_index
        )
    rows, inner = program.shape[::-1] if program.adjoint else program.shape
    shapes = count, (inner, program.width), (rows, program.width)
    values, b, g = (rng.integers(-2, 3, shape).astype(program.dtype) for shape in shapes)

    def guarded(array, dtype=dtype):
        return EagerTensor(guard_pages.guarded(array, seed % 4 > 0), dtype)

    operands = (
        tf.SparseTensor(guarded(indices, tf.int64), guarded(values), program.shape),
        guarded(b),
        guarded(g),
    )
    compiled = (_compiled if program.is_static else _for_any_shape)(
        program.dtype, program.adjoint, program.is_static
    )
    if program.bad_index is not None:
        with pytest.raises(
            tf.errors.InvalidArgumentError, match=rf"indices\[{position}\] = .* out of bounds"
        ):
            compiled(*operands)
        return
    dense = np.zeros(program.shape, program.dtype)
    np.add.at(dense, tuple(indices.T), values)
    dense, (targets, sources) = (dense.T, indices.T[::-1]) if program.adjoint else (dense, indices.T)
    expected = dense @ b, (g[targets] * b[sources]).sum(1), dense.T @ g
    for y, wanted in zip(compiled(*operands), expected, strict=True):
        np.testing.assert_array_equal(y.numpy(), wanted, str(program), strict=True)
