"""Iterators and caches that earlier releases wrote must open for ever, so never write them again.

To add a release's, run this file with its folder: `python test_released_data.py released/VERSION`.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

import tailrace as tf

RELEASES = sorted((Path(__file__).parent / "released").glob("[0-9]*"))
Dataset = tf.data.Dataset
TAKEN = 5
CACHED = [(i, [0.5] * i, [b"tail", b"r" * i]) for i in range(4)]


def draw(seed=None):
    return tf.random.uniform([], 0, 1000, tf.int64, seed=seed)


def iterators():
    tf.random.set_seed(7)
    numbers = Dataset.range(12)
    stream = numbers.filter(lambda x: x != 3)
    datasets = {
        "plain": numbers,
        "shuffled": numbers.shuffle(12).repeat(2).batch(3),
        "seeded_map": numbers.map(lambda x: x * 1000 + draw(seed=3)),
        "shuffled_map": numbers.shuffle(6, seed=1).map(lambda x: [x, draw(), draw(seed=3), draw(seed=4)]),
        "stream": stream,
        "shuffled_stream": stream.shuffle(6, seed=2).repeat(2),
    }
    return {name: iter(dataset) for name, dataset in datasets.items()}


def rest_of(iterator):
    return [
        tf.stack(element).numpy().tolist() if isinstance(element, tuple) else element.numpy().tolist()
        for element in iterator
    ]


def cached(elements, prefix):
    specs = tf.TensorSpec([], tf.int64), tf.TensorSpec([None]), tf.TensorSpec([2], tf.string)
    dataset = Dataset.from_generator(lambda: elements, output_signature=specs).cache(str(prefix))
    return [tuple(x.tolist() for x in element) for element in dataset.as_numpy_iterator()]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_released_iterators_go_on_with_the_same_elements(release):
    restored = iterators()
    tf.train.Checkpoint(**restored).read(release / "iterators" / "ckpt").assert_consumed()
    expected = json.loads((release / "iterators" / "rest.json").read_text())
    found = {name: rest_of(iterator) for name, iterator in restored.items()}
    if release.name == "0.1.0":
        # There the numbers of a draw with `seed=` depended on the draws before it, so they could not pair.
        for rests in (found, expected):
            rests["shuffled_map"] = [element[:2] for element in rests["shuffled_map"]]
    assert found == expected


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_cache(release, tmp_path):
    folder = shutil.copytree(release / "cache", tmp_path / "cache")
    assert cached([], folder / "elements") == CACHED


if __name__ == "__main__":
    folder, saved = Path(sys.argv[1]), iterators()
    for iterator in saved.values():
        for _ in range(TAKEN):
            next(iterator)
    tf.train.Checkpoint(**saved).write(folder / "iterators" / "ckpt")
    rest = {name: rest_of(iterator) for name, iterator in saved.items()}
    (folder / "iterators" / "rest.json").write_text(json.dumps(rest) + "\n")
    cached(CACHED, folder / "cache" / "elements")
