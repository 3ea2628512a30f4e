"""Every row of the op table can be batched, and differentiated forwards."""

import numpy as np
import pytest
from api.ops import checks
from api.ops.rows import all_rows
from api.ops.samples import FULL, Sizes, generator

import tailrace as tf


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


@over([row for row in all_rows() if row.inputs and (FULL or not row.costly)])
def test_a_batch_gives_what_each_example_gives(row):
    rng = generator(row, "batch")
    sizes = Sizes(row, rng)
    first, second = (checks.tensors(tf, sizes.arrays(row.dtypes[0], rng)) for _ in range(2))
    mapped = [i for i in range(len(first)) if rng.random() < 0.6] or [0]
    order = min(row.gradients, 1) if checks.varied(row, first) else 0
    offsets = [[0.5] * len(checks.offsets_for(tf, row, first, rng)[0])]

    @tf.autograph.experimental.do_not_convert
    def example(rows):
        inputs = [rows[mapped.index(i)] if i in mapped else tf.identity(x) for i, x in enumerate(first)]
        return tf.nest.flatten(checks.derivatives(tf, row, inputs, offsets, order))

    each = [example([inputs[i] for i in mapped]) for inputs in (first, second)]
    if any(a.shape != b.shape for a, b in zip(*each)):
        # Results whose shapes depend on the values stack only for equal examples.
        second, each = first, [each[0]] * 2
    actual = tf.vectorized_map(example, [tf.stack([first[i], second[i]]) for i in mapped])
    expected = checks.to_numpy([tf.stack(pair) for pair in zip(*each)])
    error = 5 * row.tolerance * checks.allowed_error(expected)
    checks.assert_same(checks.to_numpy(actual), expected, error, f"{sizes}, mapping inputs {mapped}")


@over([row for row in all_rows() if row.gradients == 2 and "float64" in row.dtypes])
def test_forward_mode_agrees_with_reverse_mode(row):
    rng = generator(row, "forward")
    inputs = checks.tensors(tf, Sizes(row, rng).arrays("float64", rng))
    offsets = checks.offsets_for(tf, row, inputs, rng)[0]
    sources = [inputs[i] for i in checks.varied(row, inputs)]
    directions = [tf.cast(rng.uniform(-1, 1, x.shape), x.dtype) for x in sources]
    with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(sources, directions) as accumulator:
        tape.watch(sources)
        loss = checks.loss(tf, checks.values(tf, row, inputs), offsets)
    gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
    terms = [
        np.real(tf.convert_to_tensor(g).numpy() * d.numpy()).ravel() for g, d in zip(gradients, directions)
    ]
    terms = np.concatenate([[0.0], *terms])
    assert float(accumulator.jvp(loss, "zero")) == pytest.approx(
        terms.sum(), abs=1e-4 * np.abs(terms).sum() + 1e-9
    )
