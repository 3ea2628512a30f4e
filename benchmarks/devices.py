#!/usr/bin/env python3
"""Time the suite's workloads on one of XLA's devices, beside `jax.jit` on the same device.

Usage: devices.py [--device GPU:0 | XLA_CPU:0] [workload ...]. Both wait for the result of each step.
Needs: pip install ".[gpu]", or plain jax for XLA_CPU:0.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from run import agrees, load, measure

import tailrace as tf


def waiting(step: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        result = step()
        result._value.buffer.block_until_ready()
        return result

    return run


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

    suite = Path(__file__).parent / "suite"
    ours, theirs = load("tailrace", suite), load("jax.jit", suite)
    if unknown := set(options.workloads) - set(ours):
        parser.error(f"there is no workload {min(unknown)}")
    device = jax.local_devices(backend="gpu" if kind == "GPU" else "cpu")[0]
    print(f"{options.device} ({device.device_kind}), JAX {jax.__version__}, microseconds a step\n")
    print("| Workload | tailrace | jax.jit | jax.jit / tailrace |\n|---|---|---|---|")
    for name in options.workloads or ours:
        with tf.device(options.device):
            mine = measure(waiting(ours[name]()))
        # Products get the precision that tailrace always uses.
        with jax.default_device(device), jax.default_matmul_precision("highest"):
            peer = measure(theirs[name]())
        if not agrees(mine["sample"], peer["sample"]):
            raise SystemExit(f"{name}: the results differ")
        a, b = mine["step"] * 1e6, peer["step"] * 1e6
        print(f"| {name} | {a:,.0f} | {b:,.0f} | {b / a:.2f} |", flush=True)


if __name__ == "__main__":
    main()
