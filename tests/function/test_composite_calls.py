"""Native code serves repeated calls with ragged and sparse arguments, and only those that fit."""

import pytest

import tailrace as tf


@pytest.mark.filterwarnings("ignore::tailrace.RetracingWarning")
def test_repeated_calls_get_the_trace_of_their_own_spec():
    @tf.function
    def totals(x, *, other):
        return tf.reduce_sum(x, 1), tf.sparse.reduce_sum(other[0]) + other[0].shape[0], x.shape[1] or 0

    rows = [[[1, 2], [3]], [[], [4, 5, 6]], [[1], [2], [3]]]
    operands = [tf.RaggedTensor.from_tensor([[1, 2], [3, 4]]), *map(tf.ragged.constant, rows)]
    for _ in range(4):
        for x in operands:
            for size in (1, 2):
                sums, total, width = totals(x, other=(tf.sparse.eye(size),))
                assert sums.numpy().tolist() == list(map(sum, x.to_list()))
                assert (total, width) == (2 * size, x.shape[1] or 0)
    assert totals.experimental_get_tracing_count() == 6
    assert totals._shortcuts.served.value >= 16


def test_a_tape_and_a_signature_still_count_after_a_shortcut():
    square = tf.function(lambda x: x * x, [tf.RaggedTensorSpec([2, None])])
    x = tf.ragged.constant([[1.0, 2.0], [3.0]])
    for function in (square, square.get_concrete_function()):
        assert [function(x).to_list() for _ in range(4)] == [[[1, 4], [9]]] * 4
        assert function._shortcuts.served.value
        with tf.GradientTape() as tape:
            tape.watch(x.values)
            y = function(x).values
        assert tape.gradient(y, x.values).numpy().tolist() == [2, 4, 6]
        with pytest.raises(TypeError):
            function(x[:1])


def test_the_advice_for_a_changing_number_of_rows_is_about_shapes():
    total = tf.function(lambda x: x.nrows())
    with pytest.warns(tf.RetracingWarning, match="reduce_retracing"):
        for count in range(1, 6):
            total(tf.ragged.range(tf.range(count)))
