"""Reads CSV text and files beside TensorFlow."""

import numpy as np
import pytest
import tensorflow as real

import tailrace as tf

LINES = ['7,"a, ""b""",1.5,30000000000', " 8 ,NA,,-1", ',"",-2e-3,NA', "+9, c ,inf,0"]


def assert_same(got, want):
    assert [(x.dtype.name, np.asarray(x.numpy()).tolist()) for x in tf.nest.flatten(got)] == [
        (x.dtype.name, np.asarray(x.numpy()).tolist()) for x in real.nest.flatten(want)
    ]


def decode(lib, lines):
    defaults = [-1, "none", [0.5], lib.constant(3, lib.int64)]
    some = lib.io.decode_csv(lines, [defaults[0], defaults[2]], select_cols=[0, 2])
    return lib.io.decode_csv(lines, defaults, na_value="NA") + some


@pytest.mark.parametrize(("writer", "reader"), [(tf, real), (real, tf)], ids=["ours", "theirs"])
def test_decode_csv_and_its_saved_model(writer, reader, tmp_path):
    assert_same(decode(tf, LINES), decode(real, LINES))
    module, spec = writer.Module(), writer.TensorSpec([None], writer.string)
    module.serve = writer.function(lambda lines: decode(writer, lines), input_signature=[spec])
    writer.saved_model.save(module, str(tmp_path))
    results = {writer: decode(writer, LINES)}
    results[reader] = reader.saved_model.load(str(tmp_path)).serve(reader.constant(LINES))
    assert_same(results[tf], results[real])


@pytest.fixture
def files(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("\n".join(["n,text,x,big", *LINES, ""]).replace("inf", "4"))
    return tmp_path


@pytest.mark.parametrize(
    ("defaults", "options"),
    [([0, "", 0.0, ""], {}), (["", 0.5], {"select_cols": [1, 2]}), ([0, 0.5], {"exclude_cols": [1, 3]})],
)
def test_csv_dataset(defaults, options, files):
    paths = [str(path) for path in files.iterdir()]
    assert_same(
        *(
            list(lib.data.experimental.CsvDataset(paths, defaults, header=True, **options))
            for lib in (tf, real)
        )
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_name": "x", "na_value": "NA", "num_epochs": 2},
        {"select_columns": ["x", "n"], "column_defaults": [5, 0.5]},
        {"column_names": list("abcd"), "num_parallel_reads": 2, "num_epochs": None},
    ],
    ids=str,
)
def test_make_csv_dataset(options, files):
    options = {"num_epochs": 1, "shuffle": False} | options
    ours, theirs = (
        lib.data.experimental.make_csv_dataset(f"{files}/*.csv", 3, **options) for lib in (tf, real)
    )
    assert repr(ours.element_spec) == repr(theirs.element_spec)
    assert_same(list(ours.take(7)), list(theirs.take(7)))
