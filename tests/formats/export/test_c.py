"""`export.to_c` and `tailrace compile`. tests/interop/test_exports.py runs the op table, also on aarch64."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from formats.export.in_c import Failed, Runner, tools_for
from formats.export.models import MODELS, assert_runs_alike, spec

import tailrace as tf
from tailrace._src.cli.main import main


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    found = Runner(tmp_path_factory.mktemp("exports"), "native")
    yield found
    found.close()


def double():
    return tf.function(lambda x: x * 2).get_concrete_function(spec(None))


@pytest.mark.parametrize("name", ["decoding"])
def test_model(name, runner):
    concrete, inputs = MODELS[name]()
    assert_runs_alike(concrete, runner.export(concrete), inputs)


def test_two_exports_in_one_program_on_several_threads(tmp_path):
    compiler, _ = tools_for("portable")
    ones, count = tf.Variable(tf.ones([128, 128])), tf.Variable(10, dtype=tf.int64)

    # `int` cannot be a parameter's name in C.
    @tf.function(input_signature=[tf.TensorSpec([None, 128], name="int")])
    def product(x):
        return dict.fromkeys(["first", "again"], x @ ones)

    @tf.function(input_signature=[spec(dtype=tf.int32)])
    def counter(step):
        count.assign_add(tf.cast(step, tf.int64))
        tf.debugging.assert_non_negative(step)
        return count.read_value()

    objects = [tf.export.to_c(function, tmp_path)[1] for function in (product, counter)]
    source, options = (
        Path(__file__).with_name("two_models.c"),
        ["-Wall", "-Wextra", "-pedantic", "-Werror", "-I."],
    )
    subprocess.run(
        [compiler, "-std=c99", *options, source, *objects, "-lm", "-pthread"], cwd=tmp_path, check=True
    )
    assert subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, timeout=60).stdout == "fine\n"
    assert int(count) == 10
    if shutil.which("c++"):
        subprocess.run(["c++", "-fsyntax-only", *options, "-xc++", source], cwd=tmp_path, check=True)
    visible = subprocess.run(
        ["nm", "-g", "--defined-only", objects[0]], capture_output=True, text=True
    ).stdout
    assert visible.split()[2::3] == ["product_free", "product_reset", "product_run", "product_set_threads"]


def test_failures_are_statuses_with_messages(runner):
    def risky(x, y, i):
        tf.debugging.assert_less(i, 50, "100% too much %s")
        if i == 7:
            raise KeyError("seven")
        return tf.gather(x + y, i % 10 - 1), tf.zeros([i * i * i * i * i * i * i * i * i])

    run = runner.export(
        tf.function(risky).get_concrete_function(spec(None), spec(None), spec(dtype=tf.int64))
    )
    for sizes, i, status, message in [
        ((3, 2), 1, 3, "add: incompatible shapes: (3,), (2,)"),
        ((3, 3), 0, 3, "gather: index -1 is not in [0, 3)"),
        ((3, 3), 5, 3, "gather: index 4 is not in [0, 3)"),
        ((3, 3), 7, 3, "KeyError: 'seven'"),
        ((3, 3), 50, 3, "100% too much %s\nCondition x < y did not hold."),
        ((3, 3), 41, 8, f"broadcast: cannot allocate a tensor of shape ({41**9},)"),
    ]:
        with pytest.raises(Failed) as caught:
            run(*map(np.ones, sizes), i)
        assert caught.value.args[0] == status
        assert re.fullmatch(rf"(?s){re.escape(message)}.* \(test_c\.py:\d+\)", caught.value.args[1])
    assert [y.tolist() for y in run(np.ones(3), np.ones(1), 1)] == [2, [0]]


def test_random_numbers_go_on_from_the_exported_state(runner):
    generator = tf.random.Generator.from_seed(1)
    draw = tf.function(lambda: generator.uniform([4])).get_concrete_function()
    run = runner.export(draw)
    assert [run()[0].tolist() for _ in range(2)] == [draw().numpy().tolist() for _ in range(2)]


def test_special_functions_need_no_scipy(runner):
    @tf.function
    def special(x):
        bessel = tf.math.special.bessel_i0e(9 * x) + tf.math.special.bessel_y1(9 * x)
        series = tf.math.igamma(x, 2 * x) + tf.math.betainc(x, 3 * x, x) + tf.math.zeta(x + 2, x + 1)
        return tf.math.lgamma(-x) + tf.math.digamma(x) + tf.math.ndtri(x) + bessel + series

    x = np.linspace(0.0001, 0.9, 37, dtype=np.float32)
    run = runner.export(special.get_concrete_function(spec(None)))
    np.testing.assert_allclose(run(x)[0], special.python_function(tf.constant(x)), rtol=1e-5, atol=1e-5)


def test_fourier_transforms_of_any_length(runner):
    function = tf.function(lambda x: tf.signal.irfft(tf.signal.rfft(x) * 2, tf.shape(x)))
    run = runner.export(function.get_concrete_function(spec(None)))
    for n in 12, 101, 1024:
        x = np.linspace(-1, 1, n, dtype=np.float32)
        np.testing.assert_allclose(run(x)[0], 2 * x, atol=1e-5)


def test_maps_sorts_and_shared_scatters(runner):
    def digits(n):
        count = 0
        while n > 0:
            n, count = n // 10, count + 1
        return count

    def function(numbers, rows):
        counts = tf.map_fn(digits, numbers)
        return tf.math.unsorted_segment_sum(rows, counts, 9), tf.sort(numbers), tf.math.top_k(rows[:, 0], 5)

    concrete = tf.function(function).get_concrete_function(spec(None, dtype=tf.int32), spec(None, 16))
    random = np.random.default_rng(0)
    inputs = [
        [random.integers(0, 10**5, n, np.int32), random.random((n, 16), np.float32)] for n in (5, 20_000)
    ]
    assert_runs_alike(concrete, runner.export(concrete), inputs)


def test_refusals_come_together_and_write_nothing(tmp_path):
    def unfit(x):
        tf.print(x)
        y = tf.linalg.sqrtm(x)
        return tf.linalg.logm(tf.complex(y, y))

    with pytest.raises(tf.errors.UnimplementedError) as caught:
        tf.export.to_c(tf.function(unfit).get_concrete_function(spec(None, None)), tmp_path)
    for part in (
        "`print`",
        "tf.print(x)",
        "`sqrtm`",
        "y = tf.linalg",
        "`logm`",
        "return tf.linalg.logm",
    ):
        assert part in str(caught.value)
    with pytest.raises(tf.errors.UnimplementedError, match="`x` holds strings"):
        tf.export.to_c(tf.function(lambda x: x).get_concrete_function(spec(dtype=tf.string)), tmp_path)
    with pytest.raises(ValueError, match="`name` must be"):
        tf.export.to_c(double(), tmp_path, name="../x")
    with pytest.raises(ValueError, match=r"Unknown target 'z80'.*aarch64"):
        tf.export.to_c(double(), tmp_path, target="z80")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("target", "machine"), [("aarch64", 183), ("x86-64-v4", 62)])
def test_without_a_linker_there_is_an_object_and_no_stale_library(target, machine, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    (tmp_path / "libf.so").write_text("old")
    paths = tf.export.to_c(double(), tmp_path, "f", target)
    assert paths == sorted(map(str, tmp_path.iterdir())) == [str(tmp_path / "f.h"), str(tmp_path / "f.o")]
    assert Path(paths[1]).read_bytes()[18] == machine
    assert double()(tf.ones(3)).numpy().tolist() == [2, 2, 2]


def test_a_failing_linker_is_a_warning(tmp_path, monkeypatch):
    tools_for("portable")
    monkeypatch.setenv("CC", "false")
    with pytest.warns(UserWarning, match="could not link libf.so"):
        assert len(tf.export.to_c(double(), tmp_path, "f")) == 2


def test_the_command(tmp_path, capsys):
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    scaled = tf.function(lambda x: {"scaled": x * module.scale}).get_concrete_function(spec(None))
    tf.saved_model.save(module, tmp_path / "my-model", signatures={"a": scaled, "b": double()})
    command = ["compile", str(tmp_path / "my-model"), "-o", str(tmp_path / "out")]
    assert main(command) == 1 and "one of ['a', 'b']" in capsys.readouterr().err
    assert main([*command, "--signature", "a"]) == 0
    header = Path(capsys.readouterr().out.split()[0])
    assert header.name == "my_model.h" and "int64_t shape[1]; } scaled;" in header.read_text()
    assert main(["compile", str(tmp_path / "missing"), "-o", str(tmp_path / "out")]) == 1
    assert "missing" in capsys.readouterr().err
