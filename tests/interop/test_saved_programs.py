"""Every graph that the realistic programs trace is saved, and run by new processes that lack its source."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from cases.test_cases import HERE, load, recorded

import tailrace as tf
from tailrace._src.core.tensor import Cell
from tailrace._src.formats.saved_model.write.functions import outline
from tailrace._src.function.concrete import concrete_function
from tailrace._src.function.inspection import variables_among
from tailrace._src.function.traces import Trace


def traced_by(path):
    """Run a program. Return each graph with the operands of its first call, and its variables."""
    calls, run = {}, Trace.run

    def noting(trace, operands, inputs=None):
        if trace not in calls and not trace.is_transient:
            calls[trace] = list(operands), variables_among([*operands, *trace.program.closure.captured])
        return run(trace, operands, inputs)

    with mock.patch.object(Trace, "run", noting):
        module = load.__wrapped__(path)
        for name in recorded(path):
            getattr(module, name)()
    return calls


def example(x, rng):
    """Return an operand, or one of its type if it belongs to the graph of a caller."""
    if not tf.is_symbolic_tensor(x) or type(x) is Cell:
        return x
    shape = [2 if n is None else n for n in x.shape]
    return tf.cast(tf.constant(rng.uniform(0.5, 1.5, shape)), x.dtype)


def save_and_call(trace, operands, variables, folder):
    """Save a graph with its arguments, and return what `replay_saved.py` should get."""
    root = tf.Module()
    root.f, root.state = concrete_function(trace), list(variables)
    given = [operands[slot.position] for slot in outline(trace, lenient=True).inputs]
    root.arguments = [x.variable() if type(x) is Cell else tf.Variable(x, trainable=False) for x in given]
    tf.saved_model.save(root, folder)
    tf.random.set_seed(1)
    results = tf.nest.flatten(trace.run(operands), expand_composites=True)
    return [np.array(y) for y in (*results, *variables) if y is not None]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, rng, expected, refused = tmp_path_factory.mktemp("programs"), np.random.default_rng(0), {}, {}
    for path in sorted(HERE.glob("programs/*.py")):
        for number, (trace, (operands, variables)) in enumerate(traced_by(path).items()):
            name = f"{path.stem}-{trace.program.name.strip('<>')}-{number}"
            operands = [example(x, rng) for x in operands]
            try:
                tf.saved_model.save(concrete_function(trace), folder.with_name("trial"))
            except ValueError as error:
                refused[trace.program.name] = str(error)
            else:
                expected[name] = save_and_call(trace, operands, variables, folder / name)
    tf.random.set_seed(None)
    return folder, expected, refused


def test_only_callbacks_and_datasets_are_refused(saved):
    _, expected, refused = saved
    assert {name.split("-")[0] for name in expected} == {path.stem for path in HERE.glob("programs/*.py")}
    for name, message in refused.items():
        assert f"`{name}`" in message and ("Dataset" in message or "calls back into Python" in message)


@pytest.mark.parametrize(("library", "tolerance"), [("tailrace", 1e-6), ("tensorflow", 2e-3)])
def test_a_new_process_gets_the_same_numbers(saved, library, tolerance):
    pytest.importorskip(library)
    folder, expected, _ = saved
    script = Path(__file__).with_name("replay_saved.py")
    done = subprocess.run([sys.executable, script, library, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-3000:]
    for name, arrays in expected.items():
        found = list(np.load(folder / f"{name}.{library}.npz").values())
        assert [(y.dtype, y.shape) for y in found] == [(y.dtype, y.shape) for y in arrays], name
        for got, want in zip(found, arrays):
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale, err_msg=name)
