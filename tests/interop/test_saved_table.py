"""TensorFlow loads each row of the op table from a SavedModel of ours, and gets our values and gradients.

By default one row in four is checked, in its first dtype. `TAILRACE_OPS=full` checks all, in every dtype.
"""

import os

import pytest
from ops import checks
from ops.rows import all_rows
from ops.samples import Sizes, generator

import tailrace

tensorflow = pytest.importorskip("tensorflow")

FULL = os.environ.get("TAILRACE_OPS") == "full"
ROWS = all_rows() if FULL else all_rows()[::4]


class Loaded:
    """A row that calls a loaded function."""

    def __init__(self, row, function):
        self.inputs, self.call = row.inputs, lambda tf, *xs: function(*xs)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_tensorflow_runs_and_differentiates(row, tmp_path):
    rng = generator(row, "saving")
    sizes = Sizes(row, rng)
    root, cases = tailrace.Module(), []
    root.f = tailrace.function(lambda *xs: checks.values(tailrace, row, xs), autograph=False)
    for dtype in row.dtypes if FULL else row.dtypes[:1]:
        arrays = sizes.arrays(dtype, rng)
        inputs = checks.tensors(tailrace, arrays)
        shapes = map(sizes.partial_shape, row.inputs)
        root.f.get_concrete_function(*(tailrace.TensorSpec(s, x.dtype) for s, x in zip(shapes, inputs)))
        cases.append((dtype, arrays, inputs))
    tailrace.saved_model.save(root, tmp_path)
    loaded = Loaded(row, (model := tensorflow.saved_model.load(tmp_path)).f)
    for dtype, arrays, inputs in cases:
        order = int(dtype == row.dtypes[0] and bool(row.gradients and checks.varied(row, inputs)))
        offsets = checks.offsets_for(tailrace, row, inputs, rng)
        ours = checks.derivatives(tailrace, row, inputs, offsets, order)
        theirs = checks.derivatives(tensorflow, loaded, checks.tensors(tensorflow, arrays), offsets, order)
        checks.assert_same_derivatives(row, arrays, theirs, ours, f"{dtype}, {sizes}")
    del model
