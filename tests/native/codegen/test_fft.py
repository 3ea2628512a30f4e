"""Generated Fourier transforms agree with NumPy's, on every route that a length and a batch can take."""

import numpy as np
import pytest
from support.plans import planned

import tailrace as tf
from tailrace._src.native.ir import plan

# Each radix, a prime that takes a loop, and one that takes a chirp. The longest are folded.
LENGTHS = [*range(1, 19), 30, 64, 97, 101, 202, 360, 1024, 4100, 10007, 32768]
# In units of the last place of the largest result.
MOST_ERROR = 6


def signals(shape, dtype):
    real, imag = np.random.default_rng(0).normal(size=[2, *shape]).astype(dtype)
    z = real + 1j * imag
    return z, real, z[..., : shape[-1] // 2 + 1]


def transforms(rank):
    suffix = f"{rank}d" if rank > 1 else ""
    fft, ifft, rfft, irfft = (getattr(tf.signal, name + suffix) for name in ("fft", "ifft", "rfft", "irfft"))
    return lambda z, x, half: [fft(z), ifft(z), rfft(x), irfft(half, tf.shape(x)[-rank:])]


def check(function, shape, rank, dtype):
    z, x, half = signals(shape, dtype)
    axes, wide = range(-rank, 0), z.astype(complex)
    expected = [
        np.fft.fftn(wide, axes=axes),
        np.fft.ifftn(wide, axes=axes),
        np.fft.rfftn(wide.real, axes=axes),
    ]
    expected.append(np.fft.irfftn(half.astype(complex), shape[-rank:], axes))
    for found, exact in zip(function(z, x, half), expected, strict=True):
        bound = MOST_ERROR * np.finfo(dtype).eps * abs(exact).max()
        np.testing.assert_allclose(found, exact, 0, bound, err_msg=str(shape))


def of_any_size(rank, dtype):
    specs = [tf.TensorSpec([None] * (rank + 1), x.dtype) for x in signals([1], dtype)]
    return tf.function(transforms(rank), input_signature=specs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lengths_that_come_with_the_call(dtype):
    function = of_any_size(1, dtype)
    for n in LENGTHS:
        for lines in (1, 3, 35) if n < 5000 else (2,):
            check(function, (lines, n), 1, dtype)
    for shape in (0, 4), (3, 0):
        assert all(np.size(y) == 0 for y in function(*signals(shape, dtype)))


def test_planes_that_come_with_the_call():
    function = of_any_size(2, np.float32)
    for shape in (2, 5, 6), (1, 64, 64), (3, 101, 20), (2, 33, 1), (2, 1, 8), (1, 3000, 18):
        check(function, shape, 2, np.float32)


@pytest.mark.parametrize(
    ("shape", "rank", "dtype"),
    [
        ((35, 512), 1, np.float32),
        ((20, 34), 1, np.float64),
        ((2, 101), 1, np.float32),
        ((103, 202), 2, np.float32),
        ((50000,), 1, np.float64),
        ((3, 20, 70), 2, np.float32),
        ((300, 2), 2, np.float32),
        ((11, 7, 13), 3, np.float32),
    ],
)
def test_known_lengths(shape, rank, dtype):
    check(tf.function(transforms(rank)), shape, rank, dtype)


def test_a_line_that_is_not_finite_spoils_no_other():
    z, _, half = signals((20, 12), np.float32)
    z[3, 5], z[17, 0] = np.nan, np.inf
    for y in of_any_size(1, np.float32)(z, z.real, half):
        assert np.flatnonzero(~np.isfinite(y).all(1)).tolist() == [3, 17]


def test_silence_has_no_negative_zeros():
    function = of_any_size(1, np.float32)
    for shape in (35, 16), (1, 101), (1, 1024):
        for y in function(*map(np.zeros_like, signals(shape, np.float32))):
            assert not y.numpy().view(np.int32).any()


def test_features_and_their_gradient_need_no_python():
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.signal.dct(tf.abs(tf.signal.stft(x, 400, 160)))
        return tape.gradient(y, x)

    assert not any(isinstance(step, plan.Host) for step in planned(gradient, tf.TensorSpec([2, 4000])).walk())
