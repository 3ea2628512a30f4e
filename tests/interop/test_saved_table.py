"""TensorFlow loads each row of the op table from a SavedModel of ours, and gets our values and gradients.

By default one row in six is checked, in its first dtype. `TAILRACE_OPS=full` checks all, in every dtype.
"""

import os
import re

import pytest
from api.ops import checks
from api.ops.rows import all_rows
from api.ops.samples import KINDS, Sizes, generator

import tailrace
from tailrace._src.formats.saved_model.read.stored import StoredModel

tensorflow = pytest.importorskip("tensorflow")

FULL = os.environ.get("TAILRACE_OPS") == "full"
ROWS = all_rows() if FULL else all_rows()[::6]


class Loaded:
    """A row that calls a loaded function."""

    def __init__(self, row, function):
        self.inputs, self.call = row.inputs, lambda tf, *xs: function(*xs)


def in_tensorflow(row, arrays, offsets, order):
    """TensorFlow has no gradient for a few operations, or has one only when it knows their sizes."""
    inputs = checks.tensors(tensorflow, arrays)
    try:
        return checks.derivatives(tensorflow, row, inputs, offsets, order)
    except (NotImplementedError, LookupError) as error:
        assert re.search("unknown inner matrix shape|dynamic shapes|RFFT3D", str(error))
        return checks.derivatives(tensorflow, row, inputs, offsets, 0)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_tensorflow_runs_and_differentiates(row, tmp_path):
    rng, root = generator(row, "saving"), tailrace.Module()
    plain, dtypes = Sizes(row, rng), row.dtypes if FULL else row.dtypes[:1]
    root.f = tailrace.function(lambda *xs: checks.values(tailrace, row, xs), autograph=False)
    for dtype in dtypes:
        inputs, shapes = (
            checks.tensors(tailrace, plain.arrays(dtype, rng)),
            map(plain.partial_shape, row.inputs),
        )
        root.f.get_concrete_function(*(tailrace.TensorSpec(s, x.dtype) for s, x in zip(shapes, inputs)))
    tailrace.saved_model.save(root, tmp_path)
    assert StoredModel(tmp_path).exact_functions()
    model = tensorflow.saved_model.load(tmp_path)
    others = [(Sizes(row, rng, kind, plain), dtypes[0]) for kind in KINDS if kind != "plain"]
    for sizes, dtype in [(plain, dtype) for dtype in dtypes] + others:
        inputs = checks.tensors(tailrace, arrays := sizes.arrays(dtype, rng))
        order = int(
            (sizes, dtype) == (plain, dtypes[0]) and bool(row.gradients and checks.varied(row, inputs))
        )
        if row.differs or ("complex" in dtype and not row.sound_orders):
            order = 0
        offsets = checks.offsets_for(tailrace, row, inputs, rng)
        ours = checks.derivatives(tailrace, row, inputs, offsets, order)
        try:
            theirs = in_tensorflow(Loaded(row, model.f), arrays, offsets, order)
        except ValueError as error:
            # TensorFlow refuses a window that is larger than the image, for which we give no elements.
            assert "Negative dimension size" in str(error) and 0 in ours[0][0].shape
            continue
        checks.assert_same_derivatives(row, arrays, theirs, ours, f"{dtype}, {sizes}")
