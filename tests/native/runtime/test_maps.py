"""The rows of a map run on all threads and in the lanes of vectors, and give what they would in order."""

import signal

import numpy as np
import pytest
from support.plans import assert_same_bits, planned

import tailrace as tf
from tailrace._src.native.codegen.steps import lanes
from tailrace._src.native.ir.maps import ParallelFor

TABLE = tf.constant(np.arange(0, 600, 3, np.int32))
NUMBERS = tf.range(1, 3000)


@pytest.fixture(autouse=True)
def three_threads():
    tf.config.threading.set_intra_op_parallelism_threads(3)
    yield
    tf.config.threading.set_intra_op_parallelism_threads(0)


def in_lanes(function, *arguments):
    return [bool(x.lanes) for x in planned(function, *arguments).walk() if isinstance(x, ParallelFor)]


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def bisect(value):
    """A row that has ended would read past the table, and divide by zero."""
    low, high = 0, 200
    while low < high:
        middle = low + (high - low) * (high - low) // (2 * (high - low))
        if TABLE[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


def shuffle(n):
    state = tf.range(5) * n
    for i in tf.range(n % 7):
        state = tf.tensor_scatter_nd_add(tf.cumsum(state) % 11, [[(n + i) % 5]], [i])
    return tf.reduce_sum(state * tf.range(5))


def wide_rows(n):
    return tf.reduce_sum(tf.sort(tf.range(300) * n % 17)[: n % 5])


@pytest.mark.parametrize(
    ("row", "has_lanes"), [(collatz, True), (bisect, True), (shuffle, True), (wide_rows, False)]
)
def test_each_row_takes_its_own_path(row, has_lanes):
    def mapped(numbers):
        return tf.map_fn(row, numbers)

    spec = tf.TensorSpec([None], tf.int32)
    assert in_lanes(mapped, spec) == [has_lanes]
    compiled, one = tf.function(mapped, input_signature=[spec]), tf.function(row)
    expected = np.array([one(n) for n in NUMBERS])
    for count in (0, 1, 33, len(expected)):
        assert_same_bits(compiled(NUMBERS[:count]), expected[:count])


def test_a_map_in_a_map_and_a_variable_that_both_read():
    offset = tf.Variable(2)

    def mapped(numbers):
        return tf.vectorized_map(lambda some: tf.vectorized_map(lambda n: collatz(n + offset), some), numbers)

    grid = tf.reshape(NUMBERS[:2800], [40, 70])
    assert in_lanes(mapped, grid) == [False, True]
    compiled, flat = tf.function(mapped), tf.function(lambda numbers: tf.map_fn(collatz, numbers))
    for value in (2, 5):
        offset.assign(value)
        assert_same_bits(tf.reshape(compiled(grid), [-1]), flat(NUMBERS[:2800] + value))


@pytest.mark.parametrize("width", [1, 100], ids=["lanes", "rows"])
def test_the_first_row_that_fails_is_reported(width):
    def row(n):
        tf.Assert(n != -5, ["early", n])
        steps = collatz(tf.abs(n))
        return tf.fill([width], TABLE[tf.where(n < 0, 1000 - n, steps % 200)])

    compiled = tf.function(lambda numbers: tf.map_fn(row, numbers))
    for bad, message in [({70: -27, 71: -5, 2000: -2}, "1027"), ({2900: -5, 2901: -3}, r"early\W+-5")]:
        numbers = NUMBERS.numpy().copy()
        numbers[list(bad)] = list(bad.values())
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            compiled(numbers)


@pytest.mark.parametrize("where", ["after", "beside"])
def test_a_row_that_never_ends_hides_no_earlier_failure(where, monkeypatch):
    monkeypatch.setattr(lanes, "_PATIENCE", 1)

    def row(n):
        if where == "beside" and n < 0:
            return TABLE[-1000 * n]
        return TABLE[collatz(n)]

    def mapped(numbers):
        return tf.map_fn(row, numbers)

    # 3711 takes more steps than the table has entries, and zero never ends.
    bad, message = (3711, "237") if where == "after" else (-2, "2000")
    numbers = tf.constant([5, 6, 7, bad, 9, 0, *range(1, 30)])
    assert in_lanes(mapped, numbers) == [True]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.function(mapped)(numbers)


def test_rows_that_outlast_the_patience_of_others_still_end(monkeypatch):
    monkeypatch.setattr(lanes, "_PATIENCE", 0)

    def row(n):
        while n >= 200:
            n -= 7
        return TABLE[n]

    numbers = np.arange(40, dtype=np.int32)
    numbers[[3, 4, 20]] = 7_000_199, 70_000_198, 7_000_197
    expected = 3 * np.where(numbers < 200, numbers, numbers % 1000)
    assert_same_bits(tf.function(lambda numbers: tf.map_fn(row, numbers))(numbers), expected)


def test_loops_that_fill_lists_are_maps_too():
    def filled(numbers, size):
        steps, ranges = tf.TensorArray(tf.int32, size), []
        for i in tf.range(tf.size(numbers)):
            steps = steps.write(i, collatz(numbers[i]))
        for n in numbers:
            ranges.append(tf.range(n % 50))
        return steps.stack(), tf.concat(ranges, 0)

    compiled, numbers = tf.function(filled), NUMBERS[:60]
    assert in_lanes(filled, numbers, tf.constant(0))[:2] == [True, False]
    assert_same_bits(compiled(numbers, tf.constant(62)), filled(numbers, 62))
    with pytest.raises(tf.errors.InvalidArgumentError, match="index 40 of a list of size 40"):
        compiled(numbers, tf.constant(40))


def test_rows_with_effects_stay_in_order():
    total = tf.Variable(0)
    for row in (lambda n: total.assign_add(collatz(n)), lambda n: tf.random.uniform([], 0, n, tf.int32)):
        assert in_lanes(lambda numbers, row=row: tf.map_fn(row, numbers), NUMBERS) == []


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_row_that_never_ends_can_be_interrupted():
    def interrupt(*_):
        raise KeyboardInterrupt

    compiled = tf.function(lambda numbers: tf.map_fn(collatz, numbers))
    expected, previous = compiled(NUMBERS), signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            compiled(tf.where(NUMBERS % 1000 == 0, 0, NUMBERS))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert_same_bits(compiled(NUMBERS), expected)
