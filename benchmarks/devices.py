#!/usr/bin/env python3
"""Time the suite's workloads on one of XLA's devices, beside `jax.jit` on the same device.

Usage: devices.py [--device GPU:0 | XLA_CPU:0] [workload ...]. Both wait for the result of each step.
Needs: pip install ".[gpu]" or ".[gpu-cuda13]", or plain jax for XLA_CPU:0.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from run import agrees, load, measure

import tailrace as tf
from tailrace._src.xla.devices import client_device

SUITE = Path(__file__).parent / "suite"


def waiting(step: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        result = step()
        result._value.buffer.block_until_ready()
        return result

    return run


def beside_jax(name: str, device: str) -> tuple[float, float]:
    """Return the microseconds that a step of one workload takes with tailrace, and with `jax.jit`."""
    import jax

    # This comes first, because it has a setting that must precede JAX's first use of the CPU.
    theirs = load("jax.jit", SUITE)[name]
    with tf.device(device):
        ours = measure(waiting(load("tailrace", SUITE)[name]()))
    # Products get the precision that tailrace always uses.
    with jax.default_device(client_device(device)), jax.default_matmul_precision("highest"):
        peer = measure(theirs())
    if not agrees(ours["sample"], peer["sample"]):
        raise AssertionError(f"the results differ: {ours['sample'][:4]} and JAX's {peer['sample'][:4]}")
    return ours["step"] * 1e6, peer["step"] * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--device", default="GPU:0", choices=["GPU:0", "XLA_CPU:0"])
    options = parser.parse_args()
    kind = options.device.split(":")[0]
    if not tf.config.list_physical_devices(kind):
        print(f"Skipped: there is no {kind}. With JAX installed, `--device XLA_CPU:0` runs anywhere.")
        return
    import jax

    names = load("jax.jit", SUITE)
    if unknown := set(options.workloads) - set(names):
        parser.error(f"there is no workload {min(unknown)}")
    model = client_device(options.device).device_kind
    print(f"{options.device} ({model}), JAX {jax.__version__}, microseconds a step\n")
    print("| Workload | tailrace | jax.jit | jax.jit / tailrace |\n|---|---|---|---|")
    for name in options.workloads or names:
        a, b = beside_jax(name, options.device)
        print(f"| {name} | {a:,.0f} | {b:,.0f} | {b / a:.2f} |", flush=True)


if __name__ == "__main__":
    main()
