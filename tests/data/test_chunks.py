"""Streams that work on many elements at once, without anyone being able to tell."""

import gzip

import pytest
from fuzz import pipeline_programs
from support.data_pipelines import plain

import tailrace as tf
from tailrace._src.data import files, functions

Dataset = tf.data.Dataset


@pytest.mark.parametrize("seed", range(8))
def test_random_streams(seed):
    pipeline_programs.check(seed)


def test_windows_and_lines_are_not_read_one_at_a_time(monkeypatch, tmp_path):
    (path := tmp_path / "lines").write_text("".join(f"{i},{-i}\n" for i in range(160)))
    rows = tf.data.TextLineDataset(path).map(lambda x: tf.strings.to_number(tf.strings.split(x, ",")))
    windows = rows.window(3, 1, drop_remainder=True).flat_map(lambda w: w.batch(3))
    monkeypatch.delattr(functions.Applied, "__call__")
    batches = plain(windows.map(lambda w: w[:, 1]).batch(100))
    assert batches[0] + batches[1] == [[-i, -i - 1, -i - 2] for i in range(158)]


def test_no_stage_waits_for_an_element_that_nobody_wants():
    few = Dataset.counter().filter(lambda x: x < 5)
    assert plain(few.map(lambda x: -x).take(5)) == [0, -1, -2, -3, -4]
    fewer = Dataset.counter().interleave(lambda n: Dataset.range(2 - n), 2)
    assert plain(fewer.take(3).batch(3)) == [[0, 0, 1]]


def test_a_generator_and_a_variable_are_not_read_early():
    asked, scale = [], tf.Variable(1, dtype=tf.int64)

    def numbers():
        for i in range(99):
            asked.append(i)
            yield [i] * 10

    source = Dataset.from_generator(numbers, output_signature=tf.TensorSpec([10], tf.int64))
    iterator = iter(source.unbatch().map(lambda x: x + 1).map(lambda x: x * scale))
    assert (next(iterator), asked) == (1, [0])
    scale.assign(7)
    assert next(iterator) == 7


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_lines_that_cross_the_blocks_of_a_file(monkeypatch, tmp_path, compression):
    monkeypatch.setattr(files, "_READ_BYTES", 7)
    lines = [b"x" * n for n in (0, 6, 7, 20_000, 0, 0, 3)]
    for ending in (b"", b"\r\n"):
        text = b"\r\n".join(lines) + ending
        (path := tmp_path / "lines").write_bytes(gzip.compress(text) if compression else text)
        assert plain(tf.data.TextLineDataset(path, compression)) == lines
