"""Overloads of public functions, and the signatures that libraries inspect."""

import inspect
from typing import List, Union  # noqa: UP035

import pytest

import tailrace as tf


class Boxed:
    def __init__(self, value):
        self.value = tf.convert_to_tensor(value)


def unboxed(x):
    return x.value if isinstance(x, Boxed) else x


def test_getfullargspec_sees_through_wrappers():
    spec = inspect.getfullargspec(tf.concat)
    assert (spec.args, spec.defaults, spec.varargs) == (["values", "axis", "name"], ("concat",), None)
    assert not inspect.getfullargspec(tf.size).annotations


def test_an_overload_takes_only_its_types_and_can_be_removed():
    stack, before = tf.stack, inspect.getfullargspec(tf.stack)

    @tf.experimental.dispatch_for_api(tf.stack)
    def stack_boxes(values: List[Union[Boxed, tf.Tensor]], axis=0):  # noqa: UP006, UP007
        return Boxed(tf.stack([unboxed(x) for x in values], axis))

    assert stack([Boxed(1), tf.constant(2)], name="s").value.numpy().tolist() == [1, 2]
    assert stack(axis=1, values=[Boxed([1]), Boxed([2])]).value.shape == (1, 2)
    assert tf.function(lambda x: tf.stack([Boxed(x), x]).value)(tf.constant(3)).numpy().tolist() == [3, 3]
    assert isinstance(stack([tf.constant(1), tf.constant(2)]), tf.Tensor)
    assert inspect.getfullargspec(tf.stack) == before
    tf.experimental.unregister_dispatch_for(stack_boxes)
    with pytest.raises(ValueError, match="Boxed"):
        stack([Boxed(1), Boxed(2)])
    with pytest.raises(ValueError, match="not registered"):
        tf.experimental.unregister_dispatch_for(stack_boxes)


def test_elementwise_handlers_serve_functions_and_operators():
    @tf.experimental.dispatch_for_unary_elementwise_apis(Boxed)
    def unary(function, x):
        return Boxed(function(x.value))

    @tf.experimental.dispatch_for_binary_elementwise_apis(Boxed | tf.Tensor, Boxed)
    def binary(function, x, y):
        return Boxed(function(unboxed(x), y.value))

    try:
        assert tf.abs(Boxed(-2)).value == 2
        assert tf.cast(x=Boxed(2.5), dtype=tf.int32).value == 2
        assert tf.clip_by_value(Boxed(9), 0, 3).value == 3
        assert tf.maximum(Boxed(1), y=Boxed(4)).value == 4
        assert (tf.constant(5) - Boxed(3)).value == 2
        assert (tf.constant(5) > Boxed(3)).value
        assert (tf.constant(6) & Boxed(3)).value == 2
        assert not (tf.constant(True) & Boxed(False)).value
    finally:
        tf.experimental.unregister_dispatch_for(unary)
        tf.experimental.unregister_dispatch_for(binary)


def test_bad_targets_are_refused():
    with pytest.raises(ValueError, match="does not match"):
        tf.experimental.dispatch_for_api(tf.add, {"x": Boxed})(lambda a, b: a)
    with pytest.raises(ValueError, match="unknown parameter"):
        tf.experimental.dispatch_for_api(tf.add, {"z": Boxed})
    with pytest.raises(ValueError, match="at least one signature"):
        tf.experimental.dispatch_for_api(tf.add)(lambda x, y: x)
