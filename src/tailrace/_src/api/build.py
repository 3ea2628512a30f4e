"""What scripts ask about how TensorFlow was built."""

from __future__ import annotations

from tailrace._src.public import VERSION
from tailrace._src.xla.devices import has_jax

GIT_VERSION = f"tailrace-{VERSION}"


def is_built_with_cuda() -> bool:
    """Return False: the library has no CUDA code."""
    return False


def is_built_with_rocm() -> bool:
    """Return False: the library has no ROCm code."""
    return False


def is_built_with_gpu_support() -> bool:
    """Return False: the library has no GPU code of its own. `tf.config` lists the GPUs that JAX gives it."""
    return False


def is_built_with_xla() -> bool:
    """Whether graphs can run on XLA's devices, which needs JAX."""
    return has_jax()


def get_build_info() -> dict[str, bool]:
    """Return which of the vendors' GPU libraries were built in. None was."""
    return {"is_cuda_build": False, "is_rocm_build": False, "is_tensorrt_build": False}


EXPORTS = {
    "GIT_VERSION": "version.GIT_VERSION",
    "get_build_info": "sysconfig.get_build_info",
    "is_built_with_cuda": "test.is_built_with_cuda",
    "is_built_with_gpu_support": "test.is_built_with_gpu_support",
    "is_built_with_rocm": "test.is_built_with_rocm",
    "is_built_with_xla": "test.is_built_with_xla",
}
