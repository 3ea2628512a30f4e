"""The op table's values, dtypes and gradients against TensorFlow's. Run by `make interop`."""

import pytest
from api.ops import checks
from api.ops.rows import all_rows
from api.ops.samples import KINDS, Sizes, generator

import tailrace

tensorflow = pytest.importorskip("tensorflow")

# What TensorFlow raises when it has no kernel or gradient for a dtype, or refuses an empty tensor.
REFUSALS = (tensorflow.errors.OpError, TypeError, ValueError, LookupError, NotImplementedError)


def highest_derivatives(row, arrays, offsets, order):
    """Return as many orders as TensorFlow can compute."""
    for attempt in range(order, 0, -1):
        try:
            return checks.derivatives(tensorflow, row, checks.tensors(tensorflow, arrays), offsets, attempt)
        except REFUSALS:
            continue
    return checks.derivatives(tensorflow, row, checks.tensors(tensorflow, arrays), offsets, 0)


@pytest.mark.parametrize("row", [row for row in all_rows() if row.refused], ids=lambda row: row.id)
def test_tensorflow_refuses(row):
    rng = generator(row, "interop")
    with pytest.raises(REFUSALS):
        highest_derivatives(row, Sizes(row, rng).arrays(row.dtypes[0], rng), [], 0)


@pytest.mark.parametrize("row", [row for row in all_rows() if not row.refused], ids=lambda row: row.id)
def test_matches_tensorflow(row):
    rng = generator(row, "interop")
    for kind in KINDS:
        sizes = Sizes(row, rng, kind)
        for dtype in row.dtypes:
            arrays, where = sizes.arrays(dtype, rng), f"{dtype}, {sizes}"
            inputs = checks.tensors(tailrace, arrays)
            differentiated = checks.varied(row, inputs) and kind == "plain" and not row.differs
            order = row.gradients if differentiated else 0
            if "complex" in dtype:
                order = min(order, row.sound_orders)
            offsets = checks.offsets_for(tailrace, row, inputs, rng)
            ours = checks.derivatives(tailrace, row, inputs, offsets, order)
            try:
                theirs = highest_derivatives(row, arrays, offsets, order)
            except REFUSALS:
                if kind == "plain" and dtype == row.dtypes[0]:
                    raise
                continue
            if row.differs:
                assert [y.dtype.name for y in ours[0]] == [y.dtype.name for y in theirs[0]], where
            else:
                checks.assert_same_derivatives(row, arrays, ours, theirs, where)
