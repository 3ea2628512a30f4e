"""Ragged tensors against nested lists, and compiled against eager. `make interop` adds TensorFlow."""

import numpy as np
import pytest
from support import ragged_programs as programs

import tailrace as tf

ROWS = [[3, 1, 4, 1], [], [5, 9, 2], [6]]
Invalid = tf.errors.InvalidArgumentError


@pytest.mark.parametrize("group", programs.PROGRAMS)
def test_compiled_code_agrees_with_eager_mode(group):
    lines, values = programs.PROGRAMS[group], programs.inputs(tf)
    wanted = [programs.evaluate(tf, line, values) for line in lines]
    # Compiling all of them takes too long for this suite, so `make interop` does that.
    function = tf.function(
        lambda x: [programs.evaluate(tf, line, x) for line in lines[1::6]],
        programs.signature(tf),
        autograph=False,
    )
    programs.assert_same(function(values), wanted[1::6])


def test_slices_agree_with_lists():
    x = tf.ragged.constant(ROWS)
    for key in [
        slice(start, stop, step)
        for start in (None, -5, -1, 2)
        for stop in (None, -2, 0, 9)
        for step in (None, 2, -1)
    ]:
        assert x[key].to_list() == ROWS[key]
        assert x[:, key].to_list() == [row[key] for row in ROWS]


def test_members_and_specs():
    x = tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1)
    assert x.shape.as_list() == x.get_shape().as_list() == [3, None, 2]
    assert [row.shape for row in x.numpy()] == [(1, 2), (0, 2), (2, 2)]
    assert [len(row) for row in x] == [1, 0, 2]
    assert repr(tf.ragged.constant(ROWS)) == "<tf.RaggedTensor [[3, 1, 4, 1], [], [5, 9, 2], [6]]>"
    spec = tf.RaggedTensorSpec.from_value(x)
    assert (spec.dtype, spec.ragged_rank, spec.row_splits_dtype) == (tf.int32, 1, tf.int64)
    assert repr(spec) == "RaggedTensorSpec(TensorShape([3, None, 2]), tf.int32, 1, tf.int64)"
    assert tf.RaggedTensorSpec(None, tf.int32, 1).is_compatible_with(x)
    assert not tf.RaggedTensorSpec([3, None, 2], tf.int32).is_compatible_with(x)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("R.from_row_splits([1, 2], [1, 2])", Invalid, "start with 0"),
        ("R.from_row_splits([1, 2], [0, 3, 2])", Invalid, "sorted"),
        ("R.from_row_lengths([1, 2], [1, 2])", Invalid, "hold 3 values, but 2"),
        ("R.from_row_lengths([1, 2], [3, -1])", Invalid, "nonnegative"),
        ("R.from_value_rowids([1, 2], [0, 2], nrows=2)", Invalid, r"in \[0, 2\)"),
        ("R.from_row_splits([1, 2], [0, 5], validate=False).value_rowids()", Invalid, "do not rise"),
        ("R.from_row_splits([1], [0.0, 1.0])", ValueError, "int32 or int64"),
        ("tf.ragged.constant([[1], 2])", ValueError, "same nesting depth"),
        ("a + b", Invalid, "Unable to broadcast"),
        ("a + d", Invalid, "Unable to broadcast"),
        ("a[4]", IndexError, "out of bounds"),
        ("a[:, 0]", ValueError, "inner ragged dimension"),
        ("tf.gather(a, i, batch_dims=1)", Invalid, "outside its row"),
        ("tf.concat([a, b[:2]], 1)", Invalid, "numbers of rows"),
        ("tf.ragged.map_flat_values(tf.add, a, b)", Invalid, "differ in length"),
        ("tf.sort(a)", TypeError, "to_tensor"),
        ("bool(a)", TypeError, "boolean"),
    ],
)
def test_errors(expression, error, message):
    with pytest.raises(error, match=message):
        programs.evaluate(tf, expression, programs.inputs(tf))


def test_a_graph_checks_rows_when_it_runs():
    add = tf.function(tf.add, [tf.RaggedTensorSpec([None, None], tf.int32)] * 2)
    x = tf.ragged.constant(ROWS)
    assert add(x, x).to_list() == [[2 * n for n in row] for row in ROWS]
    for other in (x[::-1], x[1:]):
        with pytest.raises(Invalid, match="Unable to broadcast"):
            add(x, other)


def test_one_trace_serves_rows_of_any_length():
    @tf.function
    def pool(x):
        return tf.reduce_sum(tf.nn.softmax(x) * x[:, ::-1], 1)

    for rows in ([[1.0, 2.0], []], [[3.0], [1.0, 1.0, 4.0]]):
        wanted = [np.sum(np.exp(row) * row[::-1]) / max(np.exp(row).sum(), 1) for row in rows]
        np.testing.assert_allclose(pool(tf.ragged.constant(rows)), wanted, rtol=1e-5)
    assert pool.experimental_get_tracing_count() == 1


def test_the_rank_of_the_values_may_be_unknown():
    spec = tf.RaggedTensorSpec(None, tf.int32, ragged_rank=1)
    totals = tf.function(lambda x: tf.reduce_sum(tf.gather(x * 2, [2, 0]), 1), [spec])
    assert totals(tf.ragged.constant(ROWS)).numpy().tolist() == [32, 18]


def weighted_total(expression, flats):
    """Return a scalar that depends on every finite float of the results."""
    values = programs.inputs(tf)
    for name, flat in flats.items():
        values[name] = flat if name == "d" else values[name].with_flat_values(flat)
    total = tf.constant(0.0, tf.float64)
    for result in tf.nest.flatten(programs.evaluate(tf, expression, values), expand_composites=True):
        if result.dtype == tf.float32:
            finite = tf.cast(tf.where(tf.abs(result) < 1e6, result, 0.0), tf.float64)
            total += tf.reduce_sum(finite * np.cos(np.arange(np.prod(result.shape))).reshape(result.shape))
    return total


@pytest.mark.parametrize("group", ["subscripts", "gathers", "joins", "reductions", "products"])
def test_gradients_agree_with_finite_differences(group):
    rng, step, values = np.random.default_rng(0), 2e-3, programs.inputs(tf)
    flats = {name: getattr(values[name], "flat_values", values[name]) for name in "abcvd"}
    # The noise breaks ties.
    flats = {name: x + rng.normal(0, 0.1, x.shape) for name, x in flats.items()}
    direction = {name: rng.normal(size=x.shape) for name, x in flats.items()}
    for line in programs.PROGRAMS[group]:
        with tf.GradientTape() as tape:
            tape.watch(flats)
            total = weighted_total(line, flats)
        gradients = tape.gradient(total, flats, unconnected_gradients="zero")
        slope = sum(np.sum(tf.convert_to_tensor(gradients[name]) * direction[name]) for name in flats)
        after, before = (
            weighted_total(line, {name: x + h * direction[name] for name, x in flats.items()})
            for h in (step, -step)
        )
        assert slope == pytest.approx(float(after - before) / (2 * step), rel=0.02, abs=0.02), line


def test_one_long_row_among_many_is_not_padded_to():
    # Padded, these rows would take 360 GB.
    n = 300_000
    ones = tf.RaggedTensor.from_row_lengths(tf.ones(n + 2, tf.int32), [n, *[0] * n, 2])
    assert tf.cumsum(ones, 1).values[-3:].numpy().tolist() == [n, 1, 2]
    assert tf.math.bincount(ones, axis=-1)[:: n + 1].numpy().tolist() == [[0, n], [0, 2]]


def test_a_running_total_is_not_spoiled_by_other_rows():
    x = tf.ragged.constant([[np.inf, 1e30], [1.0, 2.0]])
    assert tf.function(tf.cumsum)(x, 1).to_list() == [[np.inf, np.inf], [1, 3]]


def test_windows_of_ragged_and_sparse_rows():
    x = tf.ragged.constant([[[1], []], [], [[2, 3]]])
    rows = tf.data.Dataset.from_tensor_slices({"r": x, "n": [7, 8, 9], "s": x.to_sparse()})
    found = list(rows.window(2, 1, drop_remainder=True).flat_map(lambda w: tf.data.Dataset.zip(w).batch(2)))
    assert [each["r"].to_list() for each in found] == [x[:2].to_list(), x[1:].to_list()]
    assert [each["n"].numpy().tolist() for each in found] == [[7, 8], [8, 9]]
    assert [each["s"].values.numpy().tolist() for each in found] == [[1], [2, 3]]


def test_a_long_text_in_the_wrong_encoding():
    points, offsets = tf.strings.unicode_decode_with_offsets(
        "é ".encode("latin-1") * 30_000, "UTF-8", "ignore"
    )
    assert set(points.numpy()) == {ord(" ")}
    assert offsets.numpy().tolist() == list(range(1, 60_000, 2))
