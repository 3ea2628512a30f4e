"""Which devices XLA has. JAX takes a second to import, so that waits until one may really be used."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import os
import re
from typing import Any

from tailrace._src.core import errors
from tailrace._src.core.context import current_line

INSTALL = 'Install it with `pip install "tailrace[gpu]"`, or `pip install jax` for XLA_CPU alone.'
_OUT_OF_MEMORY = re.compile(
    r"RESOURCE_EXHAUSTED|Out of memory|OUT_OF_MEMORY|elements in shape \S+ is too large"
)


@dataclasses.dataclass
class _Settings:
    # A GPU otherwise adds up duplicate indices, and chooses kernels, in ways that vary from run to run.
    is_deterministic: bool = False


settings = _Settings()


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error of JAX's says that memory is short. Only its text tells."""
    if isinstance(error, RuntimeError | ValueError):
        return _OUT_OF_MEMORY.search(str(error)) is not None
    return isinstance(error, MemoryError)


def device_failure(what: str, placement: str, error: Exception) -> Exception:
    """Return TensorFlow's error for one of XLA's."""
    kind = errors.ResourceExhaustedError if is_out_of_memory(error) else errors.InternalError
    return errors.at(kind(None, None, f"{what} failed on {placement}: {error}"), current_line())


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
