"""The stand-in's private names give what TensorFlow's do."""

import collections
import functools
import importlib

import numpy as np
import pytest
import tensorflow

import tailrace
from tailrace._src.standin.private import modules

Point = collections.namedtuple("Point", "x y")
RANDOM = np.random.default_rng(0)
IMAGES, (SCALE, OFFSET, MEAN, VARIANCE) = (
    np.float32(RANDOM.random((2, 3, 3, 3))),
    np.float32(RANDOM.random((4, 3))),
)
NORMAL = {"x": IMAGES, "scale": SCALE, "offset": OFFSET, "mean": MEAN, "variance": VARIANCE}
DEEP = {"b": [1, (2, 3)], "a": Point([4], 5)}
SHALLOWS = [
    0,
    {"a": 0, "b": 0},
    {"a": Point(0, 0), "b": [0, 0]},
    {"a": 0, "b": (0, 0)},
]
SHALLOWS += [{"a": 0, "c": 0}, {"a": 0}, [0, 0], {"a": 0, "b": [[0], 0]}]
SHAPES = [([2, 3], [3]), ([1, 3], [1, 3]), ([1, 1, 3], [4, 1]), ([], [1]), ([1], [1, 1]), ([0, 1], [1, 2])]

CALLS = [
    *(("python.util.nest.flatten_up_to", (shallow, DEEP), {}) for shallow in SHALLOWS),
    *(("python.util.nest.map_structure_up_to", (shallow, repr, DEEP), {}) for shallow in SHALLOWS),
    ("python.util.nest.flatten_up_to", ([0, 0], (1, (2,))), {"check_types": False}),
    ("python.util.nest.flatten_with_tuple_paths", (DEEP,), {}),
    ("python.util.nest.map_structure_with_tuple_paths", (lambda *each: repr(each), DEEP, DEEP), {}),
    ("python.util.nest.get_traverse_shallow_structure", (lambda s: not isinstance(s, list), DEEP), {}),
    (
        "python.util.nest.get_traverse_shallow_structure",
        (lambda s: s != [1] and [True, False], [[1], [2]]),
        {},
    ),
    ("python.util.nest.pack_sequence_as", (DEEP, range(5)), {}),
    ("python.util.tf_inspect.getfullargspec", (functools.wraps(lambda a, b=1: 0)(lambda *args: 0),), {}),
    ("python.ops.parallel_for.control_flow_ops.pfor", (lambda i: {"square": i * i}, 3), {}),
    ("compat.v1.where", ([True, False], IMAGES, -IMAGES), {}),
    ("compat.v1.where", (IMAGES > 0.5, IMAGES, -IMAGES), {}),
    ("compat.v1.where", ([True, False, True],), {}),
    ("compat.v1.assert_less", (2, 1, ["too large"]), {}),
    *(("raw_ops.BroadcastGradientArgs", (), {"s0": np.int32(a), "s1": np.int32(b)}) for a, b in SHAPES),
    ("raw_ops.IgammaGradA", (), {"a": SCALE, "x": OFFSET}),
    ("raw_ops.RandomGammaGrad", (), {"alpha": SCALE, "sample": OFFSET}),
    ("raw_ops.MatrixDiagPartV2", (), {"input": IMAGES, "k": (-1, 1), "padding_value": 9.0}),
    *(
        ("raw_ops.UniqueWithCountsV2", (), {"x": IMAGES[0, :, :, 0].round(), "axis": [axis]})
        for axis in (0, -1)
    ),
    ("raw_ops.FusedBatchNormV2", (), NORMAL),
    ("raw_ops.FusedBatchNormV2", (), NORMAL | {"is_training": False, "data_format": "NCHW"}),
    ("raw_ops.FusedBatchNormV2", (), NORMAL | {"exponential_avg_factor": 0.25}),
]


def outcome(function, args, kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__


@pytest.mark.parametrize(("dotted", "args", "kwargs"), CALLS, ids=[call[0] for call in CALLS])
def test_results_agree(dotted, args, kwargs):
    module, _, name = dotted.rpartition(".")
    ours = outcome(modules.find(f"tf.{module}", name), args, kwargs)
    theirs = outcome(getattr(importlib.import_module(f"tensorflow.{module}"), name), args, kwargs)
    if "util" in module or isinstance(theirs, str):
        assert repr(ours) == repr(theirs)
        return
    # The results after the third are a kernel's scratch space.
    for found, expected in zip(
        tailrace.nest.flatten(ours)[:3], tensorflow.nest.flatten(theirs)[:3], strict=True
    ):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-4, atol=1e-6, strict=True)


def test_tensor_protos_cross():
    for value in ([1, 2], 2.5, IMAGES, ["a", "b"]):
        ours, theirs = tailrace.make_tensor_proto(value), tensorflow.make_tensor_proto(value)
        found = tensorflow.make_ndarray(type(theirs).FromString(ours.SerializeToString()))
        np.testing.assert_array_equal(found, tailrace.make_ndarray(theirs), strict=True)
