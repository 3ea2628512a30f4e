"""What libraries take from `tf_keras`, which is Keras 2, when they are imported. It loads no Keras."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tailrace as tf


@functools.cache
def get_custom_objects() -> dict[str, Any]:
    """Return the classes that loading a Keras 2 model would know. None can be loaded."""
    return {}


def register_symbolic_tensor_type(cls: type) -> None:
    """Hint that Keras 2's layers, of which none can be made, may return this type."""


def floatx() -> str:
    """Return the name of Keras's default dtype."""
    return str(tf.keras.backend.floatx())


class Initializer:
    """Makes the first value of a variable."""

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`.")


class _Deferred(Initializer):
    """One of Keras 3's initializers. Libraries make them as default arguments, long before any use."""

    def __init__(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        self._make: Callable[[], Any] = lambda: getattr(tf.keras.initializers, name)(*args, **kwargs)

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
        sizes = [int(size) for size in shape]
        return self._make()(sizes, None if dtype is None else tf.as_dtype(dtype).name, **kwargs)


RandomNormal = functools.partial(_Deferred, "RandomNormal")
constant = functools.partial(_Deferred, "Constant")
glorot_normal = functools.partial(_Deferred, "GlorotNormal")
he_normal = functools.partial(_Deferred, "HeNormal")
he_uniform = functools.partial(_Deferred, "HeUniform")
zeros = functools.partial(_Deferred, "Zeros")
