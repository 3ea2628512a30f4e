"""Work on transposed operands follows their memory, or goes by tiles, and gives the interpreter's results."""

import numpy as np
import pytest
from support.plans import assert_same_bits, optimized

import tailrace as tf
from tailrace._src.interpreter import interpret
from tailrace._src.native import executable, pipeline
from tailrace._src.native.jit.target import processor


def _swapped(x):
    return tf.linalg.matrix_transpose(x)


def _shared(x, y):
    z = tf.square(_swapped(y) * 3 + 1) - 2
    return z, z * x, tf.reduce_max(z, -1)


# The operands are small whole numbers, so a sum is the same in any order.
_MIXED = {
    "sum": lambda x, y: x + _swapped(y),
    "select": lambda x, y: tf.where(_swapped(y) > 2, tf.cast(x, tf.float64), -1),
    "reversed": lambda x, y: x[..., 1:, 2:] * _swapped(y)[..., 1:, :1:-1],
    "total": lambda x, y: tf.reduce_sum(x * _swapped(y)),
    "rows and columns": lambda x, y: [tf.reduce_sum(x * _swapped(y), axis) for axis in (-1, -2)],
    "running": lambda x, y: tf.cumsum(_swapped(y), -1),
    "shared": _shared,
}


def _check(function, shape, dtype, is_open=False):
    shapes = shape, (*shape[:-2], shape[-1], shape[-2])
    source = np.random.default_rng(0)
    operands = [tf.constant(source.integers(1, 5, each).astype(dtype)) for each in shapes]
    specs = [tf.TensorSpec([None] * len(shape) if is_open else x.shape, x.dtype) for x in operands]
    graph = optimized(function, *specs)
    assert_same_bits(executable.Executable(graph)(operands), interpret(graph, operands))


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("name", _MIXED)
def test_mixed_layouts(name, is_open):
    _check(_MIXED[name], (2, 131, 150) if is_open else (259, 133), np.float32, is_open)


def test_unknown_sizes_that_broadcast():
    def mixed(x, y):
        return x + _swapped(y), tf.reduce_sum(x * _swapped(y), 1)

    compiled = tf.function(mixed, input_signature=[tf.TensorSpec([None, None])] * 2)
    source = np.random.default_rng(0)
    for shapes in [((70, 300), (300, 1)), ((70, 300), (1, 70)), ((1, 300), (300, 70)), ((70, 1), (300, 70))]:
        operands = [tf.constant(source.integers(1, 5, shape), tf.float32) for shape in shapes]
        assert_same_bits(compiled(*operands), mixed(*operands))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64, np.complex64, np.complex128])
def test_tiles_of_every_width(dtype):
    _check(_MIXED["sum"], (3, 70, 83), dtype)


_SHORT_ROWS = {
    "a factor for each row and place": lambda x, y: x * x[:, :1] - y[:, 0],
    "a pad": lambda x, y: tf.pad(x * y[:, 0], [[2, 1], [0, 0]]),
    "planes": lambda x, y: _swapped(y) > 2,
}


@pytest.mark.parametrize(("length", "dtype"), [(2, np.float64), (3, np.float32), (5, np.int8)])
@pytest.mark.parametrize("name", _SHORT_ROWS)
def test_short_rows(name, length, dtype):
    _check(_SHORT_ROWS[name], (2101, length), dtype)


def _scheduled(function, *shapes):
    return pipeline.printed(optimized(function, *map(tf.TensorSpec, shapes)))["scheduled"]


@pytest.mark.skipif(not processor().is_x86, reason="only x86 stages tiles")
@pytest.mark.parametrize("name", ["sum", "total", "rows and columns"])
@pytest.mark.parametrize("side", [5000, None])
def test_a_crossing_load_is_staged(name, side):
    assert "1 staged" in _scheduled(_MIXED[name], (side, side), (side, side))


@pytest.mark.parametrize("function", [tf.nn.softmax, tf.nn.log_softmax])
@pytest.mark.parametrize(("shape", "axis"), [((600, 40), 0), ((3, 21, 5, 16), 1)])
def test_softmax_transposes_nothing(function, shape, axis):
    def along(x):
        return function(x, axis)

    text = _scheduled(along, shape)
    assert "transposed" not in text and "staged" not in text
    x = tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)
    np.testing.assert_allclose(tf.function(along)(x), along(x), rtol=1e-5)
