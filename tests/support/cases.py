"""Compares what a program's `case_*` functions return with what TensorFlow gave, in its JSON file."""

import functools
import json
from collections.abc import Mapping

import numpy as np

import tailrace as tf


@functools.cache
def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_matches(got, want, rtol, where="result"):
    if isinstance(want, dict) and "$dtype" in want:
        array = np.asarray(got.numpy() if hasattr(got, "numpy") else got)
        assert hasattr(got, "dtype"), f"{where} is not a tensor"
        assert (array.dtype.name, list(array.shape)) == (want["$dtype"], want["shape"]), where
        flat = array.ravel()
        if array.dtype.kind == "c":
            flat = np.stack([flat.real, flat.imag], axis=-1).ravel()
        assert_matches(flat.tolist(), want["values"], rtol, where)
    elif isinstance(want, dict):
        assert isinstance(got, Mapping) and set(map(str, got)) == set(want), where
        for key, item in got.items():
            assert_matches(item, want[str(key)], rtol, f"{where}[{key!r}]")
    elif getattr(got, "dtype", None) is tf.string:
        assert_matches(np.asarray(got.numpy(), object).tolist(), want, rtol, where)
    elif isinstance(want, list):
        assert isinstance(got, (list, tuple)) and len(got) == len(want), where
        for i, pair in enumerate(zip(got, want)):
            assert_matches(*pair, rtol, f"{where}[{i}]")
    elif isinstance(want, float):
        assert isinstance(got, float), where
        assert np.isclose(got, want, rtol=rtol, atol=rtol / 10, equal_nan=True), f"{where}: {got} != {want}"
    else:
        got = got.decode() if isinstance(got, bytes) else str(got) if isinstance(got, np.str_) else got
        assert (type(got), got) == (type(want), want), where
