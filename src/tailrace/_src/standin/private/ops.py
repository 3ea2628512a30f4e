"""Operations that TensorFlow has, but does not export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tailrace as tf


def prevent_gradient(input: Any, message: str = "", name: str | None = None) -> tf.Tensor:
    """Return a tensor as it is. Asking for a gradient through it raises LookupError."""

    def refuse(upstream: tf.Tensor) -> NoReturn:
        raise LookupError(f"Gradient explicitly disabled. Reason: {message}")

    guarded: tf.Tensor = tf.custom_gradient(lambda x: (tf.identity(x), refuse))(input)
    return guarded


def slice_variable(var: Any, slice_spec: Any) -> tf.Tensor:
    """Return `var[slice_spec]`, for a class that has `value()`."""
    return tf.convert_to_tensor(var.value())[slice_spec]


def case_helper(
    cond_fn: Any,
    pred_fn_pairs: Sequence[tuple[Any, Callable[[], Any]]],
    default: Callable[[], Any] | None,
    exclusive: bool,
    name: str,
    allow_python_preds: bool = False,
    strict: bool = False,
) -> Any:
    """Do what `tf.case` does, without tracing the branches that Python predicates rule out."""
    pairs = [(pred, branch) for pred, branch in pred_fn_pairs if pred is not False]
    certain = next((position for position, (pred, _) in enumerate(pairs) if pred is True), None)
    if certain is not None and (not exclusive or len(pairs) == 1):
        pairs, default = pairs[:certain], pairs[certain][1]
    if not pairs and default is not None:
        return default()
    return tf.case(pairs or list(pred_fn_pairs), default, exclusive, strict, name)


def pfor(
    loop_fn: Callable[[tf.Tensor], Any], iters: Any, fallback_to_while_loop: bool = True, **hints: Any
) -> Any:
    """Stack the results of `loop_fn` for each index below `iters`, computing them all at once."""
    return tf.vectorized_map(loop_fn, tf.range(iters), fallback_to_while_loop)


def parameterized_truncated_normal(
    shape: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    dtype: Any = tf.float32,
    seed: int | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Draw from normal distributions cut to intervals. A vector of parameters has one for each row."""
    column = tf.concat([[-1], tf.ones([tf.size(shape) - 1], tf.int32)], 0)
    given = means, stddevs, minvals, maxvals
    mean, stddev, low, high = (tf.reshape(tf.convert_to_tensor(x, dtype), column) for x in given)
    key = tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32, seed=seed)
    return tf.random.stateless_parameterized_truncated_normal(shape, key, mean, stddev, low, high)
