"""Which devices XLA has. JAX takes a second to import, so that waits until one may really be used."""

from __future__ import annotations

import functools
import importlib.util
import os
from typing import Any

INSTALL = 'Install it with `pip install "tailrace[gpu]"`, or `pip install jax` for XLA_CPU alone.'


def has_jax() -> bool:
    """Whether JAX is installed."""
    return importlib.util.find_spec("jax") is not None


@functools.cache
def gpus() -> tuple[Any, ...]:
    """Return JAX's GPUs. Without one of its plugins there are none."""
    if not has_jax() or importlib.util.find_spec("jax_plugins") is None:
        return ()
    # Otherwise merely listing the devices would take three quarters of their memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    try:
        return tuple(jax.local_devices(backend="gpu"))
    except RuntimeError:
        return ()


@functools.cache
def client_device(name: str) -> Any:
    """Return JAX's device for "XLA_CPU:0", or for a physical GPU such as "GPU:1"."""
    kind, index = name.split(":")
    found = gpus()
    import jax

    return (found if kind == "GPU" else jax.local_devices(backend="cpu"))[int(index)]
