"""Damage to a model that tailrace wrote is an error. A deliberate change is not."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.formats import protos
from tailrace._src.formats.saved_model.folders import EXACT, MODEL

RELEASED = Path(__file__).parent / "released" / "0.1.0" / "model"


@pytest.fixture
def folder(tmp_path):
    model = tf.Module()
    model.w = tf.Variable(2.0)
    model.f = tf.function(lambda x: x * model.w + 1.25, [tf.TensorSpec([])])
    tf.saved_model.save(model, tmp_path / "model")
    return tmp_path / "model"


def assert_flips_are_noticed(folder, name, bits):
    whole = (folder / name).read_bytes()
    for bit in bits:
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        (folder / name).write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError, match=re.escape(f"{name} is damaged")):
            tf.saved_model.load(folder)


def some_bits(path, start=0):
    return random.Random(0).sample(range(8 * start, 8 * path.stat().st_size), 150)


@pytest.mark.parametrize("has_graphs", [True, False])
def test_a_flipped_bit_of_the_model_or_of_its_seal(folder, has_graphs):
    if not has_graphs:
        (folder / EXACT).unlink()
    assert_flips_are_noticed(folder, MODEL, [*range(-160, 100), *some_bits(folder / MODEL)])


def test_a_flipped_bit_of_the_graphs(folder):
    assert_flips_are_noticed(folder, EXACT, some_bits(folder / EXACT, len("tailrace graphs 1 ")))
    (folder / EXACT).unlink()
    assert tf.saved_model.load(folder).f(1.0) == 3.25


def test_a_flipped_bit_of_a_released_model(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "model")
    assert_flips_are_noticed(folder, MODEL, some_bits(folder / MODEL))


def test_a_model_that_lost_either_end(folder):
    whole = (folder / MODEL).read_bytes()
    for cut in range(1, 40):
        for damaged in (whole[:-cut], whole[cut:], bytes(cut) + whole[cut:]):
            (folder / MODEL).write_bytes(damaged)
            with pytest.raises(tf.errors.DataLossError):
                tf.saved_model.load(folder)


def test_a_change_made_through_protobuf_is_loaded(folder):
    old, new = (np.float32(x).tobytes() for x in (1.25, 10))
    rewritten = protos.SavedModel.FromString((folder / MODEL).read_bytes()).SerializeToString()
    assert old in rewritten
    (folder / MODEL).write_bytes(rewritten.replace(old, new))
    assert tf.saved_model.load(folder).f(1.0) == 12


def test_graphs_of_another_version_are_passed_over(folder):
    (folder / EXACT).write_bytes(b"tailrace graphs 999 " + b"0" * 64 + b"\nunknown")
    assert tf.saved_model.load(folder).f(1.0) == 3.25
