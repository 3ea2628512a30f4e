"""The op table under XLA_CPU:0 against eager mode: a seeded share, or with TAILRACE_OPS=full every row."""

import numpy as np
import pytest
from api.ops import checks
from api.ops.graphs import Variant
from api.ops.rows import all_rows
from api.ops.samples import FULL, Sizes, generator
from api.ops.test_table import over
from support.on_device import check_row

import tailrace as tf

pytest.importorskip("jax")

ROWS = all_rows()
SHARE = ROWS if FULL else [ROWS[i] for i in sorted(np.random.default_rng(8).permutation(len(ROWS))[:40])]


@over(SHARE)
def test_xla_matches_eager(row, record_property):
    for reason in check_row(row, "XLA_CPU:0"):
        record_property("fallback", reason)


@over(SHARE)
def test_eager_mode_takes_tensors_that_are_on_a_device(row):
    import jax

    from tailrace._src.xla.resident import Resident

    rng = generator(row, "resident")
    variant = Variant(row, Sizes(row, rng, "plain"), row.dtypes[0], 1, rng)
    inputs = checks.tensors(tf, variant.arrays)
    with jax.enable_x64(True):
        for x in inputs:
            if x.dtype != tf.string:
                x._value = Resident(jax.device_put(x._value), "XLA_CPU:0")
    actual = checks.derivatives(tf, row, inputs, variant.arguments[1], variant.order)
    checks.assert_same_derivatives(row, variant.arrays, actual, variant.expected, variant.label)
