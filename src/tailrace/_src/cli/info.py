"""`tailrace info`: what a bug report should say of the machine, and whether native code works on it."""

from __future__ import annotations

import os
import platform
import sys
import warnings
from collections.abc import Callable
from importlib import metadata

from tailrace._src.public import TENSORFLOW_VERSION, VERSION

_PACKAGES = (
    "numpy scipy llvmlite ml_dtypes protobuf keras jax tensorflow-probability tensorflow tensorflow-cpu"
)
_PREFIXES = ("TAILRACE_", "TF_NUM_", "OMP_NUM_THREADS", "KERAS_BACKEND")


def _packages() -> str:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES.split()}
    return ", ".join(f"{name} {package.version}" for name, package in found.items() if package)


def _processor() -> str:
    import llvmlite.binding as llvm

    from tailrace._src.native.jit.target import processor

    target, version = processor(), ".".join(map(str, llvm.llvm_version_info))
    compiled = f"LLVM {version} compiles for {target.cpu}, with vectors of {8 * target.vector_bytes} bits"
    return f"{llvm.get_host_cpu_name()} ({platform.machine()}). {compiled}."


def _threads() -> str:
    from tailrace._src.native.jit.limits import available_cores
    from tailrace._src.native.runtime.threads import thread_counts

    intra, inter = thread_counts()
    return f"{intra} intra-op, {inter} inter-op, on {available_cores()} of {os.cpu_count()} cores"


def _cache() -> str:
    from tailrace._src.native.jit import cache

    if (folder := cache.private_folder()) is None:
        return "none, as its folder cannot be made or other users can write to it"
    return f"{folder} ({sum(path.stat().st_size for path in folder.iterdir()) / 2**20:.1f} MiB)"


def _native_code() -> str:
    """Compile a loop with a product that is large enough for threads, and compare it with eager mode."""
    import numpy as np

    import tailrace as tf

    def iterate(x: tf.Tensor) -> tf.Tensor:
        for _ in tf.range(3):
            x = tf.tanh(x @ x)
        return x

    x = tf.constant(np.random.default_rng(0).normal(0, 0.1, [128, 128]))
    with warnings.catch_warnings():
        warnings.simplefilter("error", tf.FallbackWarning)
        np.testing.assert_allclose(tf.function(iterate)(x), iterate(x), atol=1e-9)
    return "works"


def info() -> int:
    """Print the facts. Return 1 if one of them could not be had."""
    settings = [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith(_PREFIXES)]
    facts: dict[str, Callable[[], str]] = {
        "tailrace": lambda: f"{VERSION}, with the API of TensorFlow {TENSORFLOW_VERSION}",
        "Python": lambda: " ".join(sys.version.split()),
        "System": platform.platform,
        "Packages": _packages,
        "Settings": lambda: " ".join(settings) or "none",
        "Processor": _processor,
        "Threads": _threads,
        "Cache": _cache,
        "Native code": _native_code,
    }
    status = 0
    for label, find in facts.items():
        try:
            text = find()
        except Exception as error:
            text, status = f"fails with {type(error).__name__}: {error}", 1
        # What came before a crash is still worth reporting.
        print(f"{label + ':':<13}{text}", flush=True)
    return status
