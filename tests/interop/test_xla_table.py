"""The op table under XLA_CPU:0 against eager mode: a seeded share, or with TAILRACE_OPS=full every row."""

import re
import warnings

import numpy as np
import pytest
from api.ops import checks
from api.ops.rows import all_rows
from api.ops.samples import FULL, KINDS, Sizes, generator
from api.ops.test_table import Variant, compare_in_one_graph, over

import tailrace as tf

pytest.importorskip("jax")

ROWS = all_rows()
SHARE = ROWS if FULL else [ROWS[i] for i in sorted(np.random.default_rng(8).permutation(len(ROWS))[:40])]
# The only reasons for which a row may leave the device.
WITHOUT_RULE = "j0|j1|k0|k1|k0e|k1e|y0|y1|sqrtm|logm|sylvester"
ALLOWED = re.compile(rf"depends on the values of tensors|has no bound|`({WITHOUT_RULE})` has no counterpart")


@over(SHARE)
def test_xla_matches_eager(row, record_property):
    rng = generator(row, "xla")
    orders = {str(rng.choice(row.dtypes)): 0, row.dtypes[0]: int(rng.choice(3, p=[0.2, 0.7, 0.1]))}
    kinds = [rng.choice(KINDS, p=[0.3, 0.6, 0.1])]
    with warnings.catch_warnings(record=True) as caught, tf.device("XLA_CPU:0"):
        warnings.simplefilter("always", tf.FallbackWarning)
        compare_in_one_graph(row, "rank", orders, kinds, rng)
    for reason in {str(w.message).splitlines()[0] for w in caught if w.category is tf.FallbackWarning}:
        record_property("fallback", reason)
        assert ALLOWED.search(reason)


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
