"""The op table and whole models as ONNX and as C, here and on aarch64. Run by `make interop`.

A usual run gives each form its own share of the rows. TAILRACE_OPS=full gives each all, in every dtype.
"""

import contextlib
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from api.ops.rows import all_rows
from api.ops.samples import FULL, KINDS, generator
from formats.export.in_c import Runner, tools_for
from formats.export.models import MODELS, assert_runs_alike
from formats.export.table import Case

import tailrace as tf
from tailrace._src.cli.main import main

pytest.importorskip("onnxruntime")
from formats.export.in_onnx import Exported, through_pairs

EXAMPLES = Path(__file__).parents[2] / "examples" / "deploy"
# What docs/exporting.md says that both forms refuse.
LIBRARY = """
    cholesky det eig eigh inv logm lu qr
    singular_values slogdet solve sqrtm svd sylvester triangular_solve tridiagonal_solve
""".split()
NOT_IN_ONNX = "bitcast erfinv gammaln i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e ndtri psi y0 y1".split()
NOT_IN_ONNX += "betainc dawsn gammainc gammainc_by_shape gammaincc polygamma zeta".split()


def rows(share):
    # Dropout changes the random state, which test_c.py and test_onnx.py cover.
    usable = [row for row in all_rows() if not row.id.startswith("strings") and row.names[0] != "nn.dropout"]
    chosen = [row for row in usable if FULL or generator(row, f"share {share}").random() < share]
    return pytest.mark.parametrize("row", chosen, ids=lambda row: row.id)


def compare(row, form, export, kinds, refused=()):
    rng = generator(row, form)
    dtypes = [dtype for dtype in row.dtypes if dtype != "string"]
    for dtype in (
        dtypes if FULL or not dtypes else [dtypes[0] if rng.random() < 0.6 else str(rng.choice(dtypes))]
    ):
        known = "rank" if rng.random() < 0.7 else "shape"
        case = Case(row, dtype, known, kinds, order=int(rng.integers(2)))
        try:
            run = export(case.concrete())
        except tf.errors.UnimplementedError as error:
            reasons = re.findall(r"^`(\w+)` (?!cannot be exported)(.*)", str(error), re.MULTILINE)
            is_complex = any(x.dtype.is_complex for x in case.concrete().graph.inputs) or "linalg" in row.id
            for name, reason in reasons:
                assert (
                    is_complex
                    or name in (*LIBRARY, *refused)
                    or re.search("string|64 version|complex", reason)
                )
            assert reasons
            continue
        case.check(lambda arrays, run=run: run(*arrays))


@pytest.fixture(scope="module")
def runners(tmp_path_factory):
    found = {}
    yield (
        lambda target: (
            found.get(target) or found.setdefault(target, Runner(tmp_path_factory.mktemp("c"), target))
        )
    )
    for runner in found.values():
        runner.close()


@rows(0.3)
def test_row_in_onnx(row, tmp_path):
    # onnxruntime's pools refuse to have no channels.
    kinds = KINDS[:2] if "pool" in row.id or "signal" in row.id else KINDS
    compare(row, "onnx", lambda concrete: through_pairs(concrete, tmp_path), kinds, NOT_IN_ONNX)


@rows(0.15)
def test_row_on_aarch64(row, runners):
    compare(row, "aarch64", runners("aarch64").export, KINDS)


@rows(0.03)
def test_row_on_the_oldest_processor(row, runners):
    target = "x86-64" if platform.machine() == "x86_64" else "portable"
    compare(row, "oldest", runners(target).export, KINDS)


@pytest.mark.parametrize("form", ["onnx", "native", "aarch64"])
@pytest.mark.parametrize("name", MODELS)
def test_model(name, form, runners, tmp_path):
    concrete, inputs = MODELS[name]()
    run = Exported(concrete, tmp_path) if form == "onnx" else runners(form).export(concrete)
    assert_runs_alike(concrete, run, inputs)


def _causal_attention(q, k):
    logits = tf.matmul(q, k, transpose_b=True) / 4
    is_past = tf.range(q.shape[1])[:, None] >= tf.range(q.shape[1])
    return tf.nn.softmax(tf.where(is_past, logits, -1e9)) @ k


def _halvings(x):
    steps = 0
    while tf.abs(x) > 0.01:
        x, steps = x / 2, steps + 1
    return steps


def _definite(a):
    return tf.matmul(a, a, transpose_b=True) / a.shape[-1] + tf.eye(a.shape[-1])


def _factorisations(a):
    b, (q, r) = _definite(a), tf.linalg.qr(a)
    spectra = tf.linalg.eigvalsh(b), tf.linalg.svd(a, compute_uv=False)
    return tf.linalg.cholesky(b), tf.linalg.solve(b, a), q @ r, *spectra


def _with_gradients(function):
    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return y, *tape.gradient(y, inputs, tf.sin(y))

    return both


def _segment_sums(x):
    return tf.math.unsorted_segment_sum(x, tf.range(x.shape[0]) * 7 % 301, 301)


# The rows of the table are too small for these kernels. Each entry is a function and its inputs' shapes.
LARGE = {
    "products": (_with_gradients(lambda x, w: tf.tanh(x @ w / 16 + 1)), [70, 300], [300, 90]),
    "few rows": (lambda x, w: tf.matmul(x, w, transpose_b=True), [3, 700], [300, 700]),
    "winograd": (
        _with_gradients(lambda x, w: tf.nn.conv2d(x, w / 16, 1, "SAME")),
        [2, 22, 22, 32],
        [3, 3, 32, 32],
    ),
    "phases": (
        _with_gradients(lambda x, w: tf.nn.conv2d(x, w / 9, 2, "SAME")),
        [2, 17, 18, 16],
        [3, 3, 16, 8],
    ),
    "stencils": (
        _with_gradients(
            lambda x, w: tf.nn.avg_pool2d(tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"), 3, 2, "SAME")
        ),
        [2, 15, 19, 22],
        [3, 3, 22, 1],
    ),
    "attention": (_causal_attention, [2, 800, 16], [2, 800, 16]),
    "small matrices": (_factorisations, [37, 3, 3]),
    "large matrices": (_factorisations, [70, 70]),
    "transforms": (lambda x, y: [tf.abs(tf.signal.rfft(z)) for z in (x, y)], [9, 360], [1, 4099]),
    "sorts": (lambda x: (tf.sort(x), tf.argsort(x), *tf.math.top_k(x, 5)), [3, 5000]),
    "maps": (lambda x: tf.map_fn(_halvings, x, fn_output_signature=tf.int32), [1001]),
    "scatters": (_segment_sums, [20000, 16]),
    "layouts": (lambda x, y: (x + tf.transpose(x), y * y[0] - y[:, :1]), [130, 130], [1001, 3]),
}


@pytest.mark.parametrize("name", LARGE)
def test_kernel_on_aarch64(name, runners):
    function, *shapes = LARGE[name]
    arrays = [np.random.default_rng(i).standard_normal(shape, np.float32) for i, shape in enumerate(shapes)]
    concrete = tf.function(function).get_concrete_function(*map(tf.TensorSpec, shapes))
    expected = tf.nest.flatten(function(*map(tf.constant, arrays)))
    for found, wanted in zip(runners("aarch64").export(concrete)(*arrays), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


def test_a_keras_model_that_tensorflow_saved(runners, tmp_path):
    pytest.importorskip("tensorflow")
    keras = pytest.importorskip("keras")
    layers, x = keras.layers, np.random.default_rng(0).normal(size=(3, 12, 4)).astype(np.float32)
    stack = [layers.Conv1D(8, 3, activation="relu"), layers.BatchNormalization(), layers.MaxPool1D()]
    model = keras.Sequential([keras.Input([12, 4]), *stack, layers.LSTM(6), layers.Dense(3, "softmax")])
    model.export(tmp_path / "saved", verbose=False)
    serve = tf.saved_model.load(tmp_path / "saved").signatures["serving_default"]
    for run in (Exported(serve, tmp_path), runners("portable").export(serve)):
        np.testing.assert_allclose(run(x)[0], model(x), atol=1e-5)
    assert main(["compile", str(tmp_path / "saved"), "-o", str(tmp_path), "--target", "aarch64"]) == 0
    assert "int saved_run(" in (tmp_path / "saved.h").read_text()


@pytest.mark.parametrize("cpu", ["qemu64", "SandyBridge", "Haswell"])
def test_a_portable_export_runs_on_older_processors(cpu, tmp_path):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs an x86-64 machine with qemu-x86_64")
    concrete, inputs = MODELS["mlp"]()
    with contextlib.closing(Runner(tmp_path, prefix=["qemu-x86_64", "-cpu", cpu])) as runner:
        assert_runs_alike(concrete, runner.export(concrete), inputs[:3])


@pytest.mark.parametrize("target", ["portable", "aarch64"])
def test_the_example(target, tmp_path):
    compiler, prefix = tools_for(target)
    subprocess.run([sys.executable, EXAMPLES / "export_spiral.py", tmp_path, "--target", target], check=True)
    build = [compiler, "-Wall", "-Werror", EXAMPLES / "classify.c", "spiral.o", "-I.", "-lm", "-pthread"]
    subprocess.run(build, cwd=tmp_path, check=True)

    def classify(numbers):
        return subprocess.run([*prefix, tmp_path / "a.out", *numbers.split()], capture_output=True, text=True)

    assert re.findall(r"arm (\d)", classify("-0.21 0.45  -0.29 -0.41  0.5 -0.05").stdout) == ["0", "1", "2"]
    assert classify("3 3").stderr.startswith("status 3: A point is outside the unit circle.")
