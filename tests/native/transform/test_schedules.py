"""Any valid schedule computes what the interpreter does. `tools/fuzz.py --schedules` tries many more."""

import random

import numpy as np
import pytest
from fuzz import schedules
from support.plans import assert_same_bits, optimized

import tailrace as tf
from tailrace._src.interpreter import interpret
from tailrace._src.native import executable
from tailrace._src.native.ir.schedule import Level, Mode, Schedule
from tailrace._src.native.transform import schedule

_ROWS = np.array([3, 0, 3, 7, 1, 0, 3], np.int32)
# The operands are small whole numbers, so a sum is the same in any order.
_PROGRAMS = {
    "layouts": lambda x, y: (x + tf.transpose(y, [2, 1, 0]), tf.transpose(y, [2, 0, 1]), x[::-1, ::2] * 2),
    "borders": lambda x, y: (tf.pad(x, [[1, 0], [2, 3], [1, 1]]) + 1, tf.roll(y, 1, 0) * y[:1]),
    "totals": lambda x, y: (tf.reduce_sum(x, [0, 2]), tf.reduce_max(y, 1), tf.reduce_sum(x * x)),
    "rows": lambda x, y: (x - tf.reduce_max(x, 2, keepdims=True), tf.cumsum(y, 1)),
    "updates": lambda x, y: (
        tf.tensor_scatter_nd_update(
            x, _ROWS[:, None], tf.gather(x, _ROWS[::-1]) + np.arange(7, dtype="f").reshape(7, 1, 1)
        ),
        tf.math.unsorted_segment_sum(y[:7], _ROWS, 9),
    ),
}


def _check(function, is_open, monkeypatch, choose):
    shapes = (9, 13, 37), (37, 13, 9)
    arrays = [np.random.default_rng(0).integers(1, 9, shape).astype(np.float32) for shape in shapes]
    graph = optimized(function, *(tf.TensorSpec([None, 13, None] if is_open else shape) for shape in shapes))
    monkeypatch.setattr(schedule, "choose", choose)
    # The key of the disk cache takes a graph to have only one schedule.
    monkeypatch.setattr(executable, "fingerprint", lambda *_: None)
    operands = list(map(tf.constant, arrays))
    assert_same_bits(executable.Executable(graph)(operands), interpret(graph, operands))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", _PROGRAMS)
def test_random_schedules(name, seed, monkeypatch):
    source = random.Random(f"{name} {seed}")
    _check(_PROGRAMS[name], seed == 0, monkeypatch, lambda *nest: schedules.any_valid(source, *nest))


@pytest.mark.parametrize("is_open", [False, True])
def test_two_loops_in_tiles(is_open, monkeypatch):
    tiled = []

    def choose(nest, depth):
        tiled.append(nest)
        tiles = Level(0, Mode.PARALLEL, 4), Level(1, Mode.PARALLEL, 16)
        return Schedule((*tiles, Level(0, Mode.UNROLLED), Level(1, Mode.VECTOR, 8)), work=100_000)

    _check(lambda x, y: x[:, 2] * 2 + tf.transpose(y[:, 5]), is_open, monkeypatch, choose)
    assert len(tiled) == 1


@pytest.mark.parametrize("shape", [(2,), (3,), (4,), (2, 2)])
def test_tiny_nests_of_costly_functions(shape):
    def steps(x):
        total = tf.zeros([], x.dtype)
        for _ in tf.range(3):
            x = 0.5 + x ** tf.reverse(x, [0]) / 4
            total += tf.reduce_sum(tf.exp(x)) + tf.cumsum(tf.tanh(tf.reshape(x, [-1])))[1]
        return x, total

    x = tf.constant(np.random.default_rng(0).uniform(0.5, 2, shape))
    for compiled, eager in zip(tf.function(steps)(x), steps(x)):
        np.testing.assert_allclose(compiled, eager, rtol=1e-13)
