"""Tables, composite tensors and saved datasets that releases wrote must open for ever.

To add a release's, run this file with its folder: `python test_released_inputs.py released/VERSION`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import tailrace as tf

RELEASES = sorted((Path(__file__).parent / "released").glob("[0-9]*/inputs"))
ROWS = [[1, 2], [], [3]]


class Reader(tf.Module):
    def __init__(self, vocabulary):
        index = tf.lookup.TextFileIndex
        words = tf.lookup.TextFileInitializer(
            vocabulary, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        self.words = tf.lookup.StaticVocabularyTable(words, 1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def lines(self, lines):
        text, weight = tf.io.decode_csv(lines, ["", 1])
        return self.words[tf.strings.split(text)] * tf.cast(weight, tf.int64)[:, None]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def records(self, records):
        found = tf.io.parse_example(records, {"x": tf.io.VarLenFeature(tf.float32)})["x"]
        return found, tf.sparse.sparse_dense_matmul(found, tf.ones([found.dense_shape[1], 1]))


def example(*values):
    return tf.train.Example(
        features={"feature": {"x": {"float_list": {"value": values}}}}
    ).SerializeToString()


def counts():
    return tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)


@pytest.mark.parametrize("from_operations", [False, True])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.parent.name)
def test_a_released_model_with_a_vocabulary(release, from_operations, tmp_path):
    left_out = shutil.ignore_patterns("assets.extra") if from_operations else None
    model = tf.saved_model.load(shutil.copytree(release / "model", tmp_path / "model", ignore=left_out))
    assert model.lines(tf.constant(["race tail mill,10", "race,"])).to_list() == [[10, 0, 20], [1]]
    found, sums = model.records(tf.constant([example(1.0, 2.0), example(4.0)]))
    assert tf.sparse.to_dense(found).numpy().tolist() == [[1, 2], [4, 0]]
    assert sums.numpy().tolist() == [[3], [4]]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.parent.name)
def test_a_released_table_and_dataset(release):
    table = counts()
    tf.train.Checkpoint(table=table).read(release / "table" / "ckpt").assert_consumed()
    assert table[tf.constant(["tail", "mill"])].numpy().tolist() == [7, -1]
    assert [rows.to_list() for rows in tf.data.Dataset.load(release / "dataset")] == [ROWS]


if __name__ == "__main__":
    folder, table = Path(sys.argv[1]) / "inputs", counts()
    with tempfile.TemporaryDirectory() as scratch:
        (vocabulary := Path(scratch, "words.txt")).write_text("tail\nrace\n")
        tf.saved_model.save(Reader(str(vocabulary)), folder / "model")
    table.insert(["tail"], tf.constant([7], tf.int64))
    tf.train.Checkpoint(table=table).write(folder / "table" / "ckpt")
    tf.data.Dataset.from_tensors(tf.ragged.constant(ROWS)).save(folder / "dataset")
