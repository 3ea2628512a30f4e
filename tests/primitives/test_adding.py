"""One record and one row are enough. tests/interop/test_new_primitive.py adds XLA and TensorFlow."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
from api.ops import test_table as table
from api.ops.rows import Row, T
from formats.export.in_c import Runner
from formats.export.table import Case
from support.new_primitive import documented_primitive

import tailrace as tf
from tailrace._src.core import registry
from tailrace._src.core.dispatch import apply
from tailrace._src.core.primitive import Primitive
from tailrace._src.primitives.math.reductions import reduce

LOAD = """
import sys, numpy as np, tailrace as tf
from tailrace._src.core import registry
folder, name = sys.argv[1:]
assert name not in registry.primitives()
results = tf.saved_model.load(folder).f([tf.constant(x) for x in np.load(folder + "/inputs.npz").values()])
np.savez(folder + "/outputs.npz", *[y.numpy() for y in results])
"""


@contextlib.contextmanager
def centring():
    """A composite that is not elementwise, with an attribute, and with no NumPy code or batching rule."""
    primitive = Primitive(
        "centre",
        lambda x, axis: x,
        gradient=[lambda g, y, x, axis: apply(primitive, g, axis=axis)],
        expand=lambda x, axis: x - reduce(x, [axis], keepdims=True) / 3,
    )
    try:
        yield Row(
            "centre",
            lambda tf, x: apply(primitive, x, axis=1),
            T("a 3 b"),
            like=lambda x: x - x.mean(1, keepdims=True),
            any_rank=False,
            tolerance=4,
        )
    finally:
        del registry._PRIMITIVES["centre"]


@pytest.fixture(scope="module", params=[documented_primitive, centring])
def row(request):
    with request.param() as found:
        yield found


@pytest.fixture(scope="module")
def case(row):
    """The row and its gradient, with sizes that are unknown."""
    return Case(row, "float32", "rank", ["plain"], 1)


def name_of(row):
    return row.names[0].split(".")[-1]


def primitives_in(concrete):
    return {node.primitive.name for node in concrete._trace.program.closure.graph.walk()}


def run(function, arrays):
    return [y.numpy() for y in function([tf.constant(x) for x in arrays])]


def test_the_row_passes_eagerly_natively_and_differentiated(row):
    table.test_eager_takes_every_dtype(row)
    table.test_compiled_matches_eager(row)
    table.test_gradients_match_finite_differences(row)


def test_it_is_batched_without_a_loop(row):
    x = tf.constant(np.random.default_rng(0).uniform(0.5, 8, (4, 2, 3, 5)).astype(np.float32))
    batched = tf.function(lambda x: tf.vectorized_map(lambda example: row.call(tf, example), x))
    expected = np.stack([row.like(example) for example in x.numpy()])
    np.testing.assert_allclose(batched(x), expected, rtol=1e-5, atol=1e-5)
    assert "while" not in primitives_in(batched.get_concrete_function(x))


def test_it_is_saved_for_processes_with_and_without_it(row, case, tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda xs: case.compute(*xs), input_signature=[case.specs], autograph=False)
    tf.saved_model.save(module, str(tmp_path))

    loaded = tf.saved_model.load(str(tmp_path))
    case.check(lambda arrays: run(loaded.f, arrays))
    assert name_of(row) in primitives_in(
        tf.function(lambda xs: loaded.f(xs)).get_concrete_function(case.specs)
    )

    def elsewhere(arrays):
        np.savez(tmp_path / "inputs.npz", *arrays)
        subprocess.run([sys.executable, "-c", LOAD, tmp_path, name_of(row)], check=True, timeout=120)
        with np.load(tmp_path / "outputs.npz") as outputs:
            return list(outputs.values())

    case.check(elsewhere)


def test_it_exports_to_onnx(case, tmp_path):
    pytest.importorskip("onnxruntime")
    from formats.export.in_onnx import Exported

    model = Exported(case.concrete(), tmp_path)
    case.check(lambda arrays: model(*arrays))


def test_it_exports_to_c_and_so_needs_no_python(case, tmp_path):
    with contextlib.closing(Runner(tmp_path)) as runner:
        library = runner.export(case.concrete())
        case.check(lambda arrays: library(*arrays))
