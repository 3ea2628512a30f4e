"""Extension types and optionals, and ragged tensors in datasets and loops. `make interop` adds TensorFlow."""

import pickle

import pytest
from support import composite_programs as programs
from support.composite_programs import ROWS, plain

import tailrace as tf


def test_fields_are_converted_compared_and_frozen():
    fields, tensors, comparisons, kinds, failures, _ = plain(programs.extension_fields(tf))
    assert fields == [ROWS, [1, 2], {"b": 1, "a": [2.0]}, [None, 2], 6.0, ["rows", "sizes", "named", "shape"]]
    assert tensors[2:] == [[2.0], 1, 6.0]
    assert (comparisons, kinds) == ([True, False, False, False, False], [True, True])
    assert failures == ["AttributeError", "TypeError", "TypeError"]


def test_batches_of_extension_types():
    totals, rows, doubled, failure = plain(programs.extension_batches(tf))
    assert (totals, rows[1], failure) == ([8.0, 0.0], [[3.0, 4.0], "mm"], "ValueError")
    assert (doubled[0][2], doubled[1][0], doubled[2]) == ([10.0, 12.0], [False, True], [None, 2])


def test_dispatch_takes_what_is_like_a_tensor():
    assert plain(programs.extension_dispatch(tf)) == [[2.0], [3.0], [4.0], [5.0]]


def test_optionals():
    totals, (pair, _), failure, is_optional = plain(programs.optionals(tf))
    assert (totals, pair, failure, is_optional) == (
        [6, -1],
        [1, {"rows": ROWS}],
        "InvalidArgumentError",
        True,
    )


class Chain(tf.experimental.ExtensionType):
    value: tf.Tensor
    rest: "Chain | None" = None


def test_a_type_may_hold_itself():
    chain = pickle.loads(pickle.dumps(Chain(1, Chain(2))))
    assert tf.function(lambda x: x.value + x.rest.value)(chain) == 3
    assert chain == Chain(1, Chain(2))
    assert chain != Chain(1)


def test_an_unsupported_annotation_is_refused():
    with pytest.raises(TypeError, match="In field 'items': Unsupported"):

        class Listed(tf.experimental.ExtensionType):
            items: list[int]


def test_ragged_rows_in_datasets():
    slices, batches, unbatched, squares, ranges, generated = (
        x for x, _ in plain(programs.ragged_datasets(tf))
    )
    assert slices == unbatched == ROWS
    assert batches == [ROWS[:3], ROWS[3:]]
    assert squares[0]["square"] == [[], [[1]], [[2, 2], [2, 2]]]
    assert (ranges, generated[1]) == ([[[], [0], [0, 1]]], [[], [10.0, 18.0], [12.0]])


def test_ragged_rows_in_maps_loops_and_gradients():
    compiled, eager = plain(programs.ragged_maps_and_loops(tf))
    assert compiled == eager
    assert eager[:3] == [list(map(sorted, ROWS)), list(map(sum, ROWS)), [[0, 1], [], [0]]]
    eager, compiled = plain(programs.ragged_gradients(tf))
    assert eager == compiled == [[0.0, 5.0, 5.0, 0.0, 21.0, 12.0], [[5.0], [0.0], [9.0], [0.0]]]


def test_a_graph_prints_ragged_rows(capsys):
    tf.function(lambda x: tf.print("rows", x, summarize=1))(tf.ragged.constant(ROWS))
    assert capsys.readouterr().err == "rows <tf.RaggedTensor [[3, ..., 4], ..., [6]]>\n"
