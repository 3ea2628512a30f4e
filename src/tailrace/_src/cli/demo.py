"""`tailrace demo`: small programs, run eagerly and compiled."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# The programs use the public names, as a user's do. Those are built on the packages below this one.
tf: Any = importlib.import_module("tailrace")

# A function, and what to call it with.
Example = tuple[Callable[..., Any], tuple[Any, ...]]
# Each mode is called again and again for this long, and its quickest call counts.
SECONDS = 0.2


def matrix_power() -> Example:
    """Find where a Markov chain stands after 100 steps."""

    def power(matrix: Any, exponent: int) -> Any:
        result = tf.eye(10)
        for _ in range(exponent):
            result = tf.matmul(matrix, result)
        return result

    weights = np.random.default_rng(0).uniform(size=(10, 10))
    return power, (tf.constant(weights / weights.sum(axis=0), tf.float32), 100)


def collatz_loop() -> Example:
    """Count the steps that take a number to 1: both the loop and the branch depend on the data."""

    def steps(n: Any) -> Any:
        count = tf.constant(0)
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        return count

    return steps, (tf.constant(837_799, tf.int64),)


def training_step() -> Example:
    """Take one step of gradient descent for a network with a hidden layer."""
    rng = np.random.default_rng(0)
    weights = [tf.Variable(rng.normal(0, 0.2, shape), dtype=tf.float32) for shape in ((16, 32), (32, 4))]

    def step(inputs: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = tf.tanh(inputs @ weights[0]) @ weights[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights)):
            weight.assign_sub(0.1 * gradient)
        return loss

    inputs = rng.normal(size=(32, 16))
    return step, (tf.constant(inputs, tf.float32), tf.constant(inputs[:, :4].argmax(axis=1)))


def _seconds(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _quickest(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    end, best = time.perf_counter() + SECONDS, _seconds(function, arguments)
    while time.perf_counter() < end:
        best = min(best, _seconds(function, arguments))
    return best


def _show(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def demo() -> int:
    """Print a table of times. Returns 1 if a program's results differ between the modes, or else 0."""
    row = "{:<15}{:>11}{:>11}{:>10}{:>12}  {}".format
    print(row("program", "eager", "compiled", "speed-up", "first call", "results"))
    all_agree = True
    for make in (matrix_power, collatz_loop, training_step):
        # Two copies, so that each mode starts from the same variables.
        (eager, arguments), (twin, _) = make(), make()
        compiled = tf.function(twin, jit_compile=True)
        first = _seconds(compiled, arguments)
        eager(*arguments)
        agree = all(
            np.allclose(eager(*arguments), compiled(*arguments), rtol=1e-4, atol=1e-6) for _ in range(3)
        )
        slow, fast = _quickest(eager, arguments), _quickest(compiled, arguments)
        times = _show(slow), _show(fast), f"{slow / fast:.1f}x", _show(first)
        print(row(make.__name__.replace("_", " "), *times, "agree" if agree else "DIFFER"), flush=True)
        all_agree &= agree
    print("The first call traces and compiles. To run your own TensorFlow program: tailrace run script.py")
    return 0 if all_agree else 1
