"""Compiles the `generate_step` of generative models, such as those of keras-hub.

Their `make_generate_function` compiles the step for the backends that it knows by name, and gives any other
the step as it is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tailrace as tf


def compiling(make: Callable[..., Any]) -> Callable[..., Any]:
    """Return a `make_generate_function` that compiles the step if `make` has not."""

    @functools.wraps(make)
    def make_generate_function(self: Any, *args: Any, **kwargs: Any) -> Any:
        made = make(self, *args, **kwargs)
        if made == getattr(self, "generate_step", None) and not self.run_eagerly:
            made = self.generate_function = tf.function(made)
        return made

    return make_generate_function
