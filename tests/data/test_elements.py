"""What each method gives: eagerly, to a function as an argument, and when it is used inside one."""

import pytest
from support.data_pipelines import collect, pipelines, plain, write_files

import tailrace as tf

NAMES = list(pipelines(tf, None))
INDEXED = ["strings", "batch twice", "endless", "empty", "zip", "shard", "concatenate", "map", "cache"]
INDEXED += ["map to one shape", "map short batches"]
STREAMS = ["generator of structures", "map in python", "filter batches", "window batches", "lines by file"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("data"))
    return pipelines(tf, folder)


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


@pytest.mark.parametrize("name", INDEXED + STREAMS)
def test_as_an_argument(table, name):
    (make, expected), found = table[name], []
    tf.function(lambda dataset: collect(tf, dataset, found))(make())
    assert found == expected


@pytest.mark.parametrize("name", ["range", "shuffle of one", "cache a stream", *STREAMS])
def test_made_in_a_function(table, name):
    (make, expected), found = table[name], []
    run = tf.function(lambda: collect(tf, make(), found))
    run()
    run()
    assert found == expected * 2
