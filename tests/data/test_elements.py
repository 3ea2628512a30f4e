"""What each method gives: eagerly, to a function as an argument, and when it is used inside one."""

import os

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


@pytest.mark.skipif(os.name == "nt", reason="Windows says of both that the path is not found.")
@pytest.mark.parametrize(
    ("name", "error"),
    [("file/inside", tf.errors.FailedPreconditionError), ("x" * 400, tf.errors.InvalidArgumentError)],
    ids=["under a file", "too long"],
)
def test_a_dataset_fails_on_a_path_as_read_file_does(tmp_path, name, error):
    (tmp_path / "file").write_bytes(b"abc")
    path = str(tmp_path / name)
    with pytest.raises(error):
        tf.io.read_file(path)
    with pytest.raises(error):
        list(tf.data.TextLineDataset(path))
    with pytest.raises(error):
        list(tf.data.Dataset.range(3).cache(path))


def test_a_file_of_records_must_hold_its_header_and_footer(tmp_path):
    (path := tmp_path / "records").write_bytes(b"abc")
    assert list(tf.data.FixedLengthRecordDataset(path, 1, 1, 1).as_numpy_iterator()) == [b"b"]
    assert not list(tf.data.FixedLengthRecordDataset(path, 1, 2, 1))
    for header, footer in ((2, 2), (4, 0), (0, 4)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="shorter than its header and footer"):
            list(tf.data.FixedLengthRecordDataset(path, 1, header, footer))
