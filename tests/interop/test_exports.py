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
