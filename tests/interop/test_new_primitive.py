"""The primitive that docs/architecture.md adds runs on XLA, and TensorFlow loads a model that uses it."""

import pytest
from api.ops.graphs import compare_in_one_graph
from api.ops.samples import generator
from formats.export.table import Case
from support.new_primitive import documented_primitive

import tailrace as tf


@pytest.fixture(scope="module")
def row():
    with documented_primitive() as found:
        yield found


def test_it_runs_on_xla(row):
    pytest.importorskip("jax")
    # Leaving the device would give a FallbackWarning, which is an error here.
    with tf.device("XLA_CPU:0"):
        compare_in_one_graph(row, "rank", {"float32": 2, "float64": 1}, ["plain"], generator(row, "xla"))
    assert "stablehlo.power" in tf.export.to_stablehlo(Case(row, "float32", "shape", ["plain"], 0).concrete())


def test_tensorflow_loads_it(row, tmp_path):
    tensorflow = pytest.importorskip("tensorflow")
    case, module = Case(row, "float32", "rank", ["plain"], 1), tf.Module()
    module.f = tf.function(lambda xs: case.compute(*xs), input_signature=[case.specs], autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tensorflow.saved_model.load(str(tmp_path))
    case.check(lambda arrays: [y.numpy() for y in loaded.f(list(map(tensorflow.constant, arrays)))])
