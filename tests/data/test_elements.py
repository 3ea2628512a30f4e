"""What each method gives: eagerly, to a function as an argument, and when it is used inside one."""

import pytest
from data_pipelines import pipelines, plain, write_files

import tailrace as tf

NAMES = list(pipelines(tf, None))
# Those that make a variable, or have elements that `tf.numpy_function` cannot take.
EAGER_ONLY = {"effects of skipped", "map to none", "window", "window with gaps", "window of pairs"}
INDEXED = [
    "strings",
    "range",
    "batch twice",
    "endless",
    "empty",
    "zip",
    "shard",
    "concatenate",
    "map",
    "cache",
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("data"))
    return pipelines(tf, folder)


def collect(dataset, found):
    def keep(*arrays):
        found.append(plain(tf.nest.pack_sequence_as(dataset.element_spec, arrays)))

    for element in dataset:
        tf.numpy_function(keep, tf.nest.flatten(element), [])


@pytest.mark.parametrize("name", NAMES)
def test_eager(table, name):
    make, expected = table[name]
    dataset = make()
    assert plain(dataset) == expected
    assert int(dataset.cardinality()) in (
        len(expected),
        tf.data.UNKNOWN_CARDINALITY,
        tf.data.INFINITE_CARDINALITY,
    )


@pytest.mark.parametrize("name", [*INDEXED, "generator of structures", "map in python", "lines"])
def test_as_an_argument(table, name):
    (make, expected), found = table[name], []
    tf.function(lambda dataset: collect(dataset, found))(make())
    assert found == expected


@pytest.mark.parametrize("name", [name for name in NAMES if name not in EAGER_ONLY])
def test_made_in_a_function(table, name):
    (make, expected), found = table[name], []
    run = tf.function(lambda: collect(make(), found))
    run()
    run()
    assert found == expected * 2
