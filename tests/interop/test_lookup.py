"""Lookup tables, in files that each library writes for the other. Run by `make interop`."""

import os

import pytest
from formats.saved_model.table_models import WORDS, check, make

import tailrace

tensorflow = pytest.importorskip("tensorflow")
directions = pytest.mark.parametrize(
    ("writer", "reader"), [(tailrace, tensorflow), (tensorflow, tailrace)], ids=["ours", "theirs"]
)


@directions
def test_models_go_there_and_back(tmp_path, writer, reader):
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    writer.saved_model.save(make(writer, tmp_path), first)
    os.remove(tmp_path / "fruit.txt")
    loaded, twin = reader.saved_model.load(first), reader.saved_model.load(first)
    check(loaded.serve(reader.constant(WORDS)), first)
    check(twin.signatures["serving_default"](words=reader.constant(WORDS)), first)
    reader.saved_model.save(loaded, second)
    again = writer.saved_model.load(second)
    check(again.serve(writer.constant(WORDS)), second, calls=2)


def test_a_session_fills_and_restores_our_tables(tmp_path):
    tailrace.saved_model.save(make(tailrace, tmp_path), folder := str(tmp_path / "model"))
    os.remove(tmp_path / "fruit.txt")
    v1 = tensorflow.compat.v1
    with v1.Session(graph=tensorflow.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        outputs = {name: info.name for name, info in signature.outputs.items()}
        check(session.run(outputs, {signature.inputs["words"].name: WORDS}), folder)


@directions
def test_checkpoints(tmp_path, writer, reader):
    model = make(writer, tmp_path)
    model.seen.insert(["fig"], [[5.0, 6.0]])
    path = writer.train.Checkpoint(model=model).write(str(tmp_path / "ckpt"))
    fresh = make(reader, tmp_path)
    reader.train.Checkpoint(model=fresh).read(path).assert_consumed()
    assert fresh.seen.lookup(reader.constant(["fig", "kiwi"])).numpy().tolist() == [[5, 6], [3, 4]]


def test_tensorflow_trains_through_a_loop_that_looks_words_up(tmp_path):
    tf, model = tailrace, tailrace.Module()
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3.0]), 1.0)
    model.rate = tf.Variable(2.0)

    def total(rows):
        found = 0.0
        for row in rows:
            for word in row:
                found += model.rate * model.table[word]
        return found

    model.total = tf.function(total, input_signature=[tf.TensorSpec([None, None], tf.string)])
    tf.saved_model.save(model, tmp_path)
    loaded = tensorflow.saved_model.load(str(tmp_path))
    with tensorflow.GradientTape() as tape:
        loss = loaded.total([["a", "b"], ["a", "a"]])
    assert tape.gradient(loss, loaded.rate) == 10


def test_tables_give_the_same_results(tmp_path):
    (path := tmp_path / "scores.tsv").write_bytes(b"7\ta\t0.5\r\n-3\tb\t 2e3\r\n9\tc\t1")

    def results(tf):
        lookup = tf.lookup
        scores = lookup.StaticHashTable(lookup.TextFileInitializer(str(path), tf.string, 1, tf.float64, 2), 0)
        numbers = lookup.TextFileInitializer(str(path), tf.int64, 0, tf.int64, -1, vocab_size=2)
        ids = lookup.StaticVocabularyTable(numbers, 100)
        found = scores[tf.constant(["b", "z", "a"])], ids[tf.constant([-3, 9, 12], tf.int64)]
        facts = [x.name for table in (scores, ids) for x in (table.key_dtype, table.value_dtype)]
        return [x.numpy().tolist() for x in (*found, scores.size(), ids.size(), scores.default_value)], facts

    assert results(tailrace) == results(tensorflow)
