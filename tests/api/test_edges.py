"""What the library lacks, it says that it lacks."""

import functools
import importlib.metadata

import numpy as np
import pytest

import tailrace as tf


@pytest.mark.parametrize("name", ["compat.v1.Session", "data.Dataset.fingerprint"])
def test_a_missing_name_points_to_the_compatibility_page(name):
    with pytest.raises(AttributeError, match=rf"does not have tf\.{name}; docs/compatibility\.md"):
        functools.reduce(getattr, name.split("."), tf)


def test_editors_and_prompts_can_complete_names():
    assert {"function", "math", "float32"} <= set(dir(tf)) == set(tf.__all__)
    assert tf.math.exp is tf.exp


def test_the_version_is_the_packages():
    assert tf.__version__.endswith(importlib.metadata.version("tailrace"))


def test_the_only_device_is_the_cpu():
    assert [device.device_type for device in tf.config.list_logical_devices()] == ["CPU"]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda x: np.sin(x), "tf.sin"),
        (lambda x: np.mean(x), "tf.reduce_mean"),
        (lambda x: np.concatenate([x, x]), "tf.concat"),
        (lambda x: np.log1p(x), "tf.math.log1p"),
        (lambda x: np.linalg.inv(x), "tf.linalg.inv"),
        (lambda x: np.unwrap(x), "tf.numpy_function"),
    ],
)
def test_numpy_on_a_symbolic_tensor_names_the_function_to_use(call, advice):
    with pytest.raises(NotImplementedError, match=f"`{advice}`") as caught:
        tf.function(call)(tf.eye(2))
    assert "test_edges.py" in str(caught.value)


def test_hints_are_accepted():
    @tf.function
    def count(n):
        return tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0], parallel_iterations=1, swap_memory=True)

    assert count(tf.constant(3)) == [3]


@pytest.mark.parametrize(
    "call",
    [
        lambda: tf.signal.dct(tf.ones([2, 2]), axis=0),
        lambda: tf.nn.conv2d(tf.ones([2, 2, 2, 1]), tf.ones([1, 1, 1, 1]), [2, 1, 1, 1], "SAME"),
        lambda: tf.Variable(1, experimental_enable_variable_lifting=False),
    ],
)
def test_an_argument_that_is_not_honoured_raises(call):
    with pytest.raises((NotImplementedError, tf.errors.UnimplementedError)):
        call()
