"""The everyday ways to take part of a tensor and to put data into one, eagerly and in a graph."""

import pytest

import tailrace as tf

DIGITS = list(range(10))
GRID = [[11, 12, 13, 14], [21, 22, 23, 24], [31, 32, 33, 34]]
BLOCK = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]


@pytest.fixture(params=["eager", "graph"])
def run(request):
    def call(function, value):
        function = tf.function(function) if request.param == "graph" else function
        return function(tf.constant(value)).numpy().tolist()

    return call


def test_slice_takes_a_start_and_a_size(run):
    assert run(lambda x: tf.slice(x, begin=[2], size=[3]), DIGITS) == [2, 3, 4]
    assert run(lambda x: tf.slice(x, [1, 0, 1], [1, -1, 1]), BLOCK) == [[[6], [8]]]


def test_python_slices_count_from_either_end(run):
    assert run(lambda x: x[-2:], DIGITS) == [8, 9]
    assert run(lambda x: x[:-1, 1:3], GRID) == [[12, 13], [22, 23]]


def test_strides_skip_elements(run):
    assert run(lambda x: x[::4], DIGITS) == [0, 4, 8]
    assert run(lambda x: tf.strided_slice(x, [0, 3], [3, 0], [2, -2]), GRID) == [[14, 12], [34, 32]]


def test_masks_of_strided_slice_stand_for_python_syntax(run):
    def last_column(x):  # x[None, ..., -1]
        return tf.strided_slice(
            x, [0, 0, -1], [0, 0, 0], new_axis_mask=1, ellipsis_mask=2, shrink_axis_mask=4
        )

    assert run(last_column, GRID) == [[14, 24, 34]]


def test_an_integer_drops_its_axis_and_newaxis_adds_one(run):
    assert run(lambda x: x[1, :, tf.newaxis, 0], BLOCK) == [[5], [7]]


def test_gather_takes_indices_with_no_even_spacing(run):
    assert run(lambda x: tf.gather(x, [1, 0, 3, 3]), list("ware")) == [b"a", b"w", b"e", b"e"]


def test_gather_nd_takes_rows_or_elements(run):
    assert run(lambda x: tf.gather_nd(x, [[2], [0]]), GRID) == [GRID[2], GRID[0]]
    assert run(lambda x: tf.gather_nd(x, [[0, 1, 1], [1, 0, 0]]), BLOCK) == [4, 5]
    assert run(lambda x: tf.gather_nd(x, [[[0, 0], [1, 1]], [[1, 0], [0, 1]]]), BLOCK) == [
        [[1, 2], [7, 8]],
        [[5, 6], [3, 4]],
    ]


def test_scatter_nd_starts_from_zeros_and_adds_duplicates(run):
    assert run(lambda x: tf.scatter_nd([[3], [0], [3]], x, [5]), [1, 2, 4]) == [2, 0, 0, 5, 0]


def test_gather_then_scatter_keeps_only_chosen_elements(run):
    def corners(x):
        where = [[0, 0], [2, 3]]
        return tf.scatter_nd(where, tf.gather_nd(x, where), tf.shape(x))

    assert run(corners, GRID) == [[11, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 34]]


@pytest.mark.parametrize(
    ("scatter", "expected"),
    [
        (tf.tensor_scatter_nd_update, [[5, 3], [7, 5]]),
        (tf.tensor_scatter_nd_add, [[5, 8], [12, 5]]),
        (tf.tensor_scatter_nd_sub, [[5, 2], [-2, 5]]),
        (tf.tensor_scatter_nd_min, [[5, 3], [5, 5]]),
        (tf.tensor_scatter_nd_max, [[5, 5], [7, 5]]),
    ],
)
def test_scatters_combine_with_a_tensor(run, scatter, expected):
    assert run(lambda x: scatter(x, [[0, 1], [1, 0]], [3, 7]), [[5, 5], [5, 5]]) == expected


def test_the_last_of_duplicate_updates_wins(run):
    assert run(lambda x: tf.tensor_scatter_nd_update(x, [[1], [1]], [8, 9]), [0, 0]) == [0, 9]
    assert run(lambda x: tf.dynamic_stitch([[1, 0], [1]], [x, [9]]), [5, 6]) == [6, 9]


def test_bad_indices_can_be_ignored(run):
    where = [[0, 1], [3, 0], [0, -1]]
    assert run(lambda x: tf.gather_nd(x, where, bad_indices_policy="IGNORE"), GRID) == [12, 0, 0]
    assert run(lambda x: tf.scatter_nd(where, x, [1, 2], bad_indices_policy="IGNORE"), [7, 8, 9]) == [[0, 7]]


def test_an_index_with_no_coordinates_stands_for_the_whole_tensor(run):
    assert run(lambda x: tf.gather_nd(x, tf.zeros([2, 0], tf.int32)), [1, 2]) == [[1, 2], [1, 2]]
    assert run(lambda x: tf.tensor_scatter_nd_add(x, tf.zeros([2, 0], tf.int32), [x, x]), [1, 2]) == [3, 6]


def test_partition_and_stitch_undo_each_other(run):
    def negate_odd(x):
        places = tf.dynamic_partition(tf.range(tf.size(x)), x % 2, 2)
        even, odd = tf.dynamic_partition(x, x % 2, 2)
        return tf.dynamic_stitch(places, [even, -odd])

    assert run(negate_odd, [3, 4, 6, 7]) == [-3, 4, 6, -7]
