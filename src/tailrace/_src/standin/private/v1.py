"""The functions of `tf.compat.v1` that take other arguments than TensorFlow 2's, or that it dropped."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import tailrace as tf


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> tf.Tensor:
    """Like `tf.where`, but a vector of conditions chooses whole rows."""
    if x is None or y is None:
        return tf.where(condition, x, y)
    condition = tf.convert_to_tensor(condition)
    rank = tf.convert_to_tensor(x).shape.rank
    if condition.shape.rank is None or rank is None:
        ones = tf.ones([tf.rank(x) - tf.rank(condition)], tf.int32)
        condition = tf.reshape(condition, tf.concat([tf.shape(condition), ones], 0))
    elif condition.shape.rank == 1 and rank > 1:
        condition = tf.reshape(condition, [-1] + [1] * (rank - 1))
    return tf.where(condition, x, y)


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """Return the shapes in an element, with its structure."""
    return tf.nest.map_structure(lambda spec: spec.shape, dataset_or_iterator.element_spec)


def get_output_types(dataset_or_iterator: Any) -> Any:
    """Return the dtypes in an element, with its structure."""
    return tf.nest.map_structure(lambda spec: spec.dtype, dataset_or_iterator.element_spec)


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """Give the records of a file."""
    with tf.init_scope():
        compression = tf.io.TFRecordOptions.get_compression_type_string(options)
        records: Iterator[bytes] = tf.data.TFRecordDataset(path, compression).as_numpy_iterator()
    return records


def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Any:
    """Open a name scope, which is `default_name` if `name` is None."""
    return tf.name_scope(name or default_name or "")


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> tf.Tensor:
    """Return `input`, which must fit `shape`. Nothing can feed another value."""
    return tf.ensure_shape(input, shape)


def scatter_add(
    ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
) -> Any:
    """Add to some rows of a variable."""
    return ref.scatter_add(tf.IndexedSlices(tf.convert_to_tensor(updates), tf.convert_to_tensor(indices)))


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Hint that a block should run on the device of `op`."""
    return contextlib.nullcontext()


def control_flow_v2_enabled() -> bool:
    """Whether branches and loops are functional, as they always are."""
    return True


def enable_control_flow_v2() -> None:
    """Ask for functional branches and loops, which are the only kind."""


def reset_default_graph() -> None:
    """Drop the operations made outside functions. There are none, since those run eagerly."""


class _VariableScope:
    """The outermost scope, which is the only one. Its caching device is a hint."""

    name = ""
    reuse = False
    caching_device: Any = None

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device


def get_variable_scope() -> _VariableScope:
    """Return the outermost variable scope."""
    return _VariableScope()


@contextlib.contextmanager
def variable_scope(name_or_scope: Any, *, use_resource: bool | None = None) -> Iterator[_VariableScope]:
    """Enter the outermost scope again. Named ones serve only `get_variable`, which is refused."""
    if not isinstance(name_or_scope, _VariableScope):
        raise NotImplementedError("tailrace has no named variable scopes. Keep variables in a tf.Module.")
    yield name_or_scope


def _message(data: Any, message: Any) -> Any:
    """`data` is what to report in place of the operands. Its texts become the message."""
    texts = [item for item in data or () if isinstance(item, str)]
    return " ".join(texts) if texts else message


def _unary(assertion: Callable[..., None]) -> Callable[..., None]:
    def check(x: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None) -> None:
        assertion(x, message=_message(data, message), summarize=summarize)

    return check


def _binary(assertion: Callable[..., None]) -> Callable[..., None]:
    def check(
        x: Any, y: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
    ) -> None:
        assertion(x, y, message=_message(data, message), summarize=summarize)

    return check


assert_equal = _binary(tf.debugging.assert_equal)
assert_greater = _binary(tf.debugging.assert_greater)
assert_greater_equal = _binary(tf.debugging.assert_greater_equal)
assert_less = _binary(tf.debugging.assert_less)
assert_less_equal = _binary(tf.debugging.assert_less_equal)
assert_none_equal = _binary(tf.debugging.assert_none_equal)
assert_negative = _unary(tf.debugging.assert_negative)
assert_non_negative = _unary(tf.debugging.assert_non_negative)
assert_non_positive = _unary(tf.debugging.assert_non_positive)
assert_positive = _unary(tf.debugging.assert_positive)
