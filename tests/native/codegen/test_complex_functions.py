"""Compiled functions of complex numbers give what NumPy gives, on branch cuts, zeros and infinities too."""

import os

import numpy as np
import pytest
from fuzz.guard_pages import guarded
from support.lanes import processor
from support.plans import assert_same_bits, planned

import tailrace as tf
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.native.codegen import scalars
from tailrace._src.native.ir import plan

NAMES = "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()
DTYPES = [np.complex64, np.complex128]


def grid(values, dtype):
    z = np.empty([len(values), len(values)], dtype)
    z.real, z.imag = np.meshgrid(values, values)
    return z.ravel()


def points(dtype, extreme=True):
    limits = np.finfo(dtype)
    sizes = [0.0, 1e-10, 0.5, 1.0, 2.0, np.inf]
    if extreme:
        edge = np.log(limits.max)
        sizes += [limits.smallest_subnormal, limits.tiny, 0.45 * edge, 0.6 * edge, edge + 0.5, limits.max]
    spread = np.random.default_rng(0).normal(0, 3, [2, 300])
    edges = grid([*sizes, *(-x for x in sizes), np.nan], dtype)
    if os.name == "nt":
        # NumPy is no oracle there for the rest: it takes the root of 1e-45j to be infinite.
        edges = grid([1e-10, 0.5, 1.0, 2.0, -1e-10, -0.5, -1.0, -2.0], dtype)
    return np.concatenate([edges, (spread[0] + 1j * spread[1]).astype(dtype)])


def assert_same(found, expected, z, ulps=8):
    """Infinities, NaN and the signs of zeros must agree. Errors are relative to the larger part."""
    limits = np.finfo(z.dtype)
    parts = [np.stack([x.real, x.imag]) for x in (np.asarray(found), expected)]
    with np.errstate(invalid="ignore", over="ignore"):
        size = np.where(np.isfinite(parts[1]), abs(parts[1]), 0).max(0)
        close = abs(parts[0] - parts[1]) <= ulps * limits.eps * size + limits.tiny
    same = close | (parts[0] == parts[1]) | (np.isnan(parts[0]) & np.isnan(parts[1]))
    # C leaves some signs open if an operand is not finite.
    zeros = (parts[0] == 0) & (parts[1] == 0) & np.isfinite(z)
    same &= ~zeros | (np.signbit(parts[0]) == np.signbit(parts[1]))
    same |= ~np.isfinite(z) & np.isnan(expected) & (abs(parts[0]) == abs(parts[1]))
    wrong = ~same.all(0)
    assert not wrong.any(), list(zip(z[wrong], np.asarray(found)[wrong], expected[wrong]))[:6]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NAMES)
def test_functions(name, dtype):
    assert scalars.supports(name, dtypes.as_dtype(dtype))
    function, z = getattr(tf.math, name), points(dtype)
    assert_same(tf.function(function)(tf.constant(z)), function(z).numpy(), z)


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_with_fixed_and_varying_exponents(dtype):
    z, exponents = points(dtype, extreme=False), [0, 1, 2, 3, 7, -2, 0.5, -1.5 + 2j]
    fixed = tf.function(lambda z: [z**w for w in exponents])(tf.constant(z))
    varying = tf.function(lambda z, w: z**w)
    for w, found in zip(exponents, fixed, strict=True):
        expected = (tf.constant(z) ** w).numpy()
        assert_same(found, expected, z, 128)
        assert_same(varying(tf.constant(z), tf.constant(dtype(w))), expected, z, 128)


@pytest.mark.parametrize("dtype", DTYPES)
def test_quotients(dtype):
    z = points(dtype, extreme=False)[:200]
    x, y = (tf.constant(side.ravel()) for side in np.meshgrid(z, z))
    assert_same(tf.function(tf.divide)(x, y), (x / y).numpy(), y.numpy(), 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [37, None])
def test_vectors_of_complex_numbers_move_in_every_way(dtype, columns):
    def moves(z, places):
        chosen = tf.where(tf.math.real(z) > 0, z, z[:, :1])
        return (
            chosen,
            z[:, ::-1] * z,
            z[:, ::2] + 1,
            tf.gather(z, places, axis=1),
            tf.pad(z, [[1, 0], [2, 3]]),
        )

    rng = np.random.default_rng(0)
    z, places = rng.integers(-9, 9, [5, 37, 2]).dot([1, 1j]).astype(dtype), rng.integers(0, 37, 21)
    specs = [tf.TensorSpec([5, columns], dtype), tf.TensorSpec([21], tf.int64)]
    assert_same_bits(tf.function(moves, input_signature=specs)(z, places), moves(tf.constant(z), places))


def test_a_masked_load_of_two_registers_stays_in_its_buffer():
    z = np.arange(3 * 9).reshape(3, -1) * 1j
    row, mask = EagerTensor(guarded(-z[0]), tf.complex128), np.arange(9) % 3 == 0
    with processor("haswell"):
        np.testing.assert_array_equal(tf.function(tf.where)(mask, z, row), np.where(mask, z, -z[0]))


def test_the_highest_power_that_is_multiplied_out_and_the_next():
    z = np.exp(np.linspace(-0.1 - 3j, 0.1 + 3j, 50))
    for w, found in zip([-99, 100], tf.function(lambda z: [z**-99, z**100])(tf.constant(z)), strict=True):
        np.testing.assert_allclose(found, z**w, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "is_open"), [(np.complex64, True), (np.complex128, False)])
def test_products_along_axes(dtype, is_open):
    def products(z):
        totals = [tf.reduce_prod(z, axis) for axis in (None, 0, 1)]
        return (*totals, tf.math.cumprod(z, 0), tf.math.cumprod(tf.transpose(z), 0, reverse=True))

    # Powers of i multiply exactly in any order.
    z = np.array([1, 1j, -1, -1j], dtype)[np.random.default_rng(0).integers(0, 4, [601, 70])]
    spec = tf.TensorSpec([None, None] if is_open else z.shape, dtype)
    assert not any(isinstance(step, plan.Host) for step in planned(products, spec).walk())
    compiled = tf.function(products, input_signature=[spec])
    for part in (z, z[:0], z[:1, :3]) if is_open else (z,):
        assert_same_bits(compiled(part), products(tf.constant(part)))
