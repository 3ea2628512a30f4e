"""Saved datasets, resampling, `IteratorSpec`, and the older names in `tf.data.experimental`."""

import os

import numpy as np
import pytest
from support import older_datasets, records
from support.records import plain

import tailrace as tf
from tailrace._src.data import options
from tailrace._src.formats import protos

Dataset = tf.data.Dataset


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_a_saved_dataset_comes_back(compression, tmp_path):
    dataset = Dataset.range(9).map(lambda i: ({"n": i, "text": tf.strings.as_string(i)}, tf.ones([i % 3])))
    dataset.save(tmp_path, compression)
    loaded = tf.data.Dataset.load(tmp_path, compression=compression)
    assert plain(list(loaded)) == plain(list(dataset))
    assert (len(loaded), loaded.element_spec) == (9, dataset.element_spec)
    loaded.save(tmp_path, compression, shard_func=lambda x, _: x["n"] % 2)
    in_turn = Dataset.load(tmp_path, dataset.element_spec, compression, lambda x: x.flat_map(lambda y: y))
    assert [x["n"] for x, _ in in_turn] == [0, 2, 4, 6, 8, 1, 3, 5, 7]


def test_a_save_that_fails_leaves_the_old_dataset(tmp_path):
    Dataset.range(3).save(tmp_path)
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(tf.errors.InvalidArgumentError):
        Dataset.range(-3, 3).map(lambda n: 6 // n).save(tmp_path)
    assert list(Dataset.load(tmp_path)) == [0, 1, 2] and sorted(os.listdir(tmp_path)) == before
    with pytest.raises(tf.errors.InvalidArgumentError, match="dtypes"):
        Dataset.load(tmp_path, tf.TensorSpec([], tf.float32))
    [shard] = tmp_path.glob("*/*/*.snapshot")
    shard.write_bytes(b"")
    with pytest.raises(tf.errors.FailedPreconditionError, match="3 elements but contained 0"):
        list(Dataset.load(tmp_path))


def test_a_save_that_fails_at_its_last_step_leaves_the_old_spec(tmp_path, monkeypatch):
    def replace_all_but_metadata(source, path, replace=os.replace):
        if path.endswith(".metadata"):
            raise OSError("The disk is full")
        replace(source, path)

    Dataset.from_tensors({"old": 1}).save(tmp_path)
    monkeypatch.setattr(os, "replace", replace_all_but_metadata)
    with pytest.raises(tf.errors.UnknownError, match="full"):
        Dataset.from_tensors({"new": 2}).save(tmp_path)
    assert list(Dataset.load(tmp_path)) == [{"old": 1}]


def test_a_saved_spec_must_describe_tensors(tmp_path):
    Dataset.range(1).save(tmp_path)
    for path in tmp_path.rglob("dataset_spec.pb"):
        path.write_bytes(protos.StructuredValue(int64_value=3).SerializeToString())
    with pytest.raises(tf.errors.DataLossError, match="does not describe tensors"):
        Dataset.load(tmp_path)


@pytest.mark.parametrize("initial", [None, [0.8, 0.2]])
def test_resampling_gives_the_target_shares(initial):
    source = Dataset.range(2000).map(lambda i: (i, tf.cast(i % 5 == 0, tf.int32)))
    kept = source.rejection_resample(lambda _, label: label, [0.5, 0.5], initial, seed=1)
    kinds, (numbers, _) = kept.batch(2000).get_single_element()
    assert abs(np.mean(kinds) - 0.5) < 0.06 and np.array_equal(kinds, numbers % 5 == 0)


def test_one_trace_serves_any_iterator_of_a_spec():
    @tf.function(input_signature=[tf.data.IteratorSpec(tf.TensorSpec([], tf.int64))])
    def two(iterator):
        return next(iterator) + iterator.get_next()

    for dataset in (Dataset.range(1, 6), Dataset.range(6).filter(lambda n: n > 0)):
        iterator = iter(dataset)
        assert [two(iterator), next(iterator), two(iterator)] == [3, 3, 9]
    assert two.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError):
        two(iter(Dataset.from_tensors(1.0)))


def test_debug_mode_runs_functions_eagerly(monkeypatch):
    monkeypatch.setattr(options, "is_debugging", False)
    seen = []

    def double(x):
        if tf.executing_eagerly():
            seen.append(int(x))
        return {"y": 2 * x}

    tf.data.experimental.enable_debug_mode()
    assert next(iter(Dataset.range(1, 4).map(double, 2).prefetch(2))) == {"y": 2} and seen == [1]


def test_older_names():
    numbers = tf.data.experimental.Counter(1).take(4)
    rows = tf.data.experimental.from_list([[1], [2, 3], [4]])
    texts = tf.data.experimental.from_list(records.examples(tf, 2)).batch(2)
    for dataset, expected in [
        (tf.data.experimental.choose_from_datasets([numbers.take(0), numbers], Dataset.range(2)), [1]),
        (
            tf.data.experimental.sample_from_datasets([rows.unbatch(), rows.unbatch()], [1.0, 0.0]),
            [1, 2, 3, 4],
        ),
        (
            rows.apply(tf.data.experimental.bucket_by_sequence_length(tf.size, [2], [2, 2])),
            [[[1], [4]], [[2, 3]]],
        ),
        (
            numbers.apply(tf.data.experimental.group_by_window(lambda n: n % 2, lambda _, x: x, 2)),
            [1, 3, 2, 4],
        ),
        (numbers.map(lambda n: 2 // (n - 2)).apply(tf.data.experimental.ignore_errors()), [-2, 2, 1]),
        (numbers.apply(tf.data.experimental.prefetch_to_device("/cpu:0")), [1, 2, 3, 4]),
    ]:
        assert [x.numpy().tolist() for x in dataset] == expected
    parsed = texts.apply(tf.data.experimental.parse_example_dataset(records.fixed(tf)))
    assert tf.data.experimental.get_single_element(parsed)["pair"].shape == (2, 2) and len(rows) == 3


def test_older_transformations():
    assert older_datasets.transformed(tf) == [0, 0, 1, 2, 4, 6, 9, 12, 12, 13]


def test_sparse_features_from_files(tmp_path):
    ((first, labels), (last, _)), vectors = older_datasets.through_files(tf, tmp_path)
    assert first["x"].indices.numpy().tolist() == [[0, 0, 3], [0, 2, 1]] and labels.numpy().tolist() == [0, 1]
    assert last["x"].shape == [1, 3, 4] and vectors == [[6, 0, 5], [0, 0, 0], [0, 7, 0]]
    uneven = [older_datasets.entries(tf, [0, 1], [], [5], 0), older_datasets.entries(tf, [], [], [6], 0)]
    with pytest.raises(tf.errors.InvalidArgumentError, match="one index for each axis"):
        tf.io.parse_example(uneven, {"x": tf.io.SparseFeature("row", "value", tf.int64, 3)})


def test_a_snapshot_repeats_its_own_first_pass(tmp_path):
    noise = Dataset.range(3).map(lambda _: tf.random.uniform([])).snapshot(tmp_path)
    assert list(noise) == list(noise) and len(os.listdir(tmp_path)) == 1
    assert list(Dataset.range(2).snapshot(tmp_path)) == [0, 1]
    with pytest.raises(NotImplementedError, match="snapshot"):
        tf.function(lambda n: Dataset.range(n).snapshot(tmp_path))(tf.constant(1, tf.int64))


def test_groups_of_options_are_merged():
    first, second = tf.data.Options(), tf.data.Options()
    first.threading, second.experimental_optimization = (
        tf.data.ThreadingOptions(),
        tf.data.experimental.OptimizationOptions(),
    )
    first.threading.private_threadpool_size, second.experimental_optimization.map_fusion = 3, True
    merged = Dataset.range(1).with_options(first).with_options(second).options()
    assert (merged.threading.private_threadpool_size, merged.experimental_optimization.map_fusion) == (
        3,
        True,
    )
