"""Lookup tables and assets in SavedModels and checkpoints."""

import codecs
import os

import pytest
from formats.saved_model.table_models import WORDS, check, make

import tailrace as tf
from tailrace._src.formats import protos

Mutable = tf.lookup.experimental.MutableHashTable


@pytest.mark.parametrize("exact", [True, False])
def test_tables_and_assets_survive_loading_and_saving_again(tmp_path, exact):
    tf.saved_model.save(make(tf, tmp_path), first := tmp_path / "first")
    os.remove(tmp_path / "fruit.txt")
    if not exact:
        os.remove(first / "assets.extra/tailrace_graphs.json")
    loaded = tf.saved_model.load(first)
    check(loaded.serve(WORDS), first)
    tf.saved_model.save(loaded, second := tmp_path / "second")
    check(
        tf.saved_model.load(second).signatures["serving_default"](words=tf.constant(WORDS)), second, calls=2
    )


def vocabulary_model(path):
    index, model = tf.lookup.TextFileIndex, tf.Module()
    lines = tf.lookup.TextFileInitializer(path, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    table = tf.lookup.StaticHashTable(lines, -1)
    model.ids = tf.function(lambda x: table[x], input_signature=[tf.TensorSpec(None, tf.string)])
    return model


def test_a_table_that_no_attribute_reaches_is_saved_with_the_file_as_it_was_read(tmp_path):
    (path := tmp_path / "words.txt").write_bytes(codecs.BOM_UTF8 + b"a\r\nb\r\n\r\n")
    model = vocabulary_model(path)
    path.write_text("changed")
    tf.saved_model.save(model, tmp_path / "model")
    assert (tmp_path / "model/assets/words.txt").read_bytes() == b"a\nb\n"
    assert tf.saved_model.load(tmp_path / "model").ids([["b", "a", "c"]]).numpy().tolist() == [[1, 0, -1]]


def test_a_model_cannot_fill_a_table_from_a_file_outside_it(tmp_path):
    (path := tmp_path / "words.txt").write_text("a")
    tf.saved_model.save(vocabulary_model(path), folder := tmp_path / "model")
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (fill,) = (f for f in model.meta_graphs[0].graph_def.library.function if "initialize" in f.signature.name)
    fill.node_def[0].input[1] = "path:output:0"
    constant = fill.node_def.add(name="path", op="Const").attr["value"].tensor
    constant.dtype, constant.string_val[:] = tf.string.as_datatype_enum, [bytes(path)]
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.UnimplementedError, match="kind of lookup table"):
        tf.saved_model.load(folder).ids("a")


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege.")
def test_an_asset_may_be_a_link_only_to_where_the_model_is(tmp_path):
    (path := tmp_path / "words.txt").write_text("a")
    tf.saved_model.save(vocabulary_model(path), folder := tmp_path / "model")
    (store := tmp_path / "store").mkdir()
    (asset := folder / "assets/words.txt").rename(store / "1")
    asset.symlink_to(store / "1")
    with pytest.raises(tf.errors.DataLossError, match="a link to a file outside the model"):
        tf.saved_model.load(folder)
    (folder / "saved_model.pb").rename(store / "2")
    (folder / "saved_model.pb").symlink_to(store / "2")
    assert tf.saved_model.load(folder).ids("a") == 0
    (store / "1").unlink()
    os.mkfifo(store / "1")
    with pytest.raises(tf.errors.DataLossError, match="not a regular file"):
        tf.saved_model.load(folder)


def test_checkpoints_hold_mutable_tables(tmp_path):
    table, scratch = Mutable(tf.string, tf.int32, 0), Mutable(tf.string, tf.int32, 0, checkpoint=False)
    table.insert(["a", "b"], [1, 2])
    path = tf.train.Checkpoint(table=table, scratch=scratch).write(tmp_path / "ckpt")
    names = [name for name, _ in tf.train.list_variables(path)]
    assert names[1:] == ["table/.ATTRIBUTES/table-keys", "table/.ATTRIBUTES/table-values"]
    find = tf.function(lambda: table[["a", "b", "c"]])
    table.insert(["a", "c"], [5, 6])
    assert find().numpy().tolist() == [5, 2, 6]
    tf.train.Checkpoint(table=table).read(path).assert_consumed()
    assert find().numpy().tolist() == [1, 2, 0]

    later = tf.train.Checkpoint()
    status = later.read(path)
    later.table = Mutable(tf.string, tf.int32, 0)
    assert later.table["b"] == 2
    status.assert_consumed()
    with pytest.raises(tf.errors.InvalidArgumentError, match="maps string to float32"):
        tf.train.Checkpoint(table=Mutable(tf.string, tf.float32, 0)).read(path)
