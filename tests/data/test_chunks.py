"""Streams that work on many elements at once, without anyone being able to tell."""

import gzip
import tracemalloc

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


@pytest.mark.parametrize(
    "stream",
    [
        lambda f: Dataset.range(40).filter(lambda x: x >= 0).map(f),
        lambda f: Dataset.range(40).map(f).take(40).filter(lambda x: x >= 0),
        lambda f: Dataset.range(20).flat_map(lambda x: Dataset.range(2 * x, 2 * x + 2).map(f)),
    ],
)
def test_an_exception_of_any_class_comes_in_the_place_of_its_element(stream):
    def checked(x):
        if x == 7:
            raise ValueError("seven")
        return x

    iterator = iter(stream(checked))
    assert [next(iterator) for _ in range(7)] == list(range(7))
    with pytest.raises(ValueError, match="seven"):
        next(iterator)
    assert list(iterator) == list(range(8, 40))


def test_chunks_of_long_strings_and_of_long_datasets_stay_small(tmp_path):
    (path := tmp_path / "lines").write_bytes((b"x" * 100_000 + b"\n") * 120)
    lines, row = tf.data.TextLineDataset([path] * 2, num_parallel_reads=2), tf.zeros(1000)
    copies = Dataset.range(9).flat_map(lambda _: Dataset.from_tensors(row).repeat(2000)).take(9)
    tracemalloc.start()
    try:
        assert [sum(1 for _ in stream) for stream in (lines, copies)] == [240, 9]
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_endless_inner_datasets_and_short_batches_are_not_read_one_at_a_time(monkeypatch):
    cycles = Dataset.range(6).flat_map(lambda n: Dataset.range(n).repeat().skip(1).batch(2).take(2))
    pairs = Dataset.range(40).batch(2).unbatch().filter(lambda x: x % 9 == 0)
    monkeypatch.delattr(functions.Applied, "__call__")
    assert plain(cycles) == [[i % n, (i + 1) % n] for n in range(1, 6) for i in (1, 3)]
    assert plain(pairs) == [0, 9, 18, 27, 36]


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
