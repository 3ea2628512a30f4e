"""Shapes, graphs and tapes, as TensorFlow's internals present them."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import tailrace as tf
from tailrace._src.core.context import context
from tailrace._src.core.placement import thread
from tailrace._src.core.tensor import Operators, Tensor
from tailrace._src.function.inspection import view_of

ENABLE_CONTROL_FLOW_V2 = True


def dimension_value(dimension: Any) -> Any:
    """Return a size as an integer, or None if it is unknown."""
    return getattr(dimension, "value", dimension)


def as_shape(shape: Any) -> tf.TensorShape:
    """Return a `TensorShape`, converting only if it is not one."""
    return shape if isinstance(shape, tf.TensorShape) else tf.TensorShape(shape)


def constant_value_as_shape(tensor: Any) -> tf.TensorShape:
    """Return what is known, while tracing, of a vector of sizes. A negative size is an unknown one."""
    sizes = tf.get_static_value(tf.convert_to_tensor(tensor), partial=True)
    if sizes is None or (sizes.ndim == 0 and sizes == -1):
        return tf.TensorShape(None)
    if sizes.ndim != 1:
        raise ValueError(f"A shape must be a vector, or -1 if its rank is unknown, but got {sizes}.")
    return tf.TensorShape([None if size is None or size < 0 else int(size) for size in sizes])


@functools.cache
def _outer_graph() -> tf.Graph:
    return tf.Graph()


def get_default_graph() -> tf.Graph:
    """Return the graph that is being traced, or else an empty one."""
    return _outer_graph() if context.builder is None else view_of(context.builder)


class Context:
    """The mode and the device of this thread."""

    executing_eagerly = staticmethod(tf.executing_eagerly)

    @property
    def device_spec(self) -> tf.DeviceSpec:
        """The device that `tf.device` has chosen."""
        return tf.DeviceSpec.from_string(thread.device or "")


class AnyTensor(abc.ABC):  # noqa: B024
    """The base of all that acts as a tensor."""


AnyTensor.register(Operators)


def is_in_xla_context(graph: Any) -> bool:
    """Whether a graph is held to XLA's limits, such as fixed sizes. Native code has none of them."""
    return False


def jit_scope(
    compile_ops: bool = True, separate_compiled_gradients: bool = False
) -> AbstractContextManager[None]:
    """Hint that a block should be compiled, as every graph is."""
    return contextlib.nullcontext()


def should_record_backprop(tensors: Iterable[Any]) -> bool:
    """Whether an open tape would record an operation on these."""
    operands = [x if isinstance(x, Tensor) else tf.convert_to_tensor(x) for x in tensors if tf.is_tensor(x)]
    return any(tape.follows(operands) for tape in context.tapes)


def sticky_attribute_assignment(trackable: Any, name: str, value: Any) -> Any:
    """Return what to store as an attribute. Checkpoints look inside plain containers, so none is wrapped."""
    return value
