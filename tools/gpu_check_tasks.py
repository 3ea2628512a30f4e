"""What the workers of `gpu_check.py` do. Imports are late, so that the process that keeps time has none."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import os
import platform
import random
import sys
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests" / "cases" / "programs"
SUITE = ROOT / "benchmarks" / "suite"


class Machine(NamedTuple):
    device: str | None
    cores: int = 1
    has_native_code: bool = True


@functools.cache
def prepare(machine: Machine) -> None:
    """Set a worker up."""
    import tailrace as tf
    from tailrace._src.function.program import Program
    from tailrace._src.interpreter import interpret

    # A GPU that a worker cannot open must not pass as the CPU.
    tf.config.set_soft_device_placement(False)
    if not machine.has_native_code:
        Program._compile = lambda _, closure: lambda xs: interpret(closure.graph, [*xs, *closure.captured])


def survey(_: str, machine: Machine) -> tuple[Machine, list[str], dict[str, list[str]]]:
    """Return the machine, sentences about it, and the items of each stage."""
    import jax
    import numpy as np
    from run import load
    from support.cases import recorded
    from support.on_device import PROMISES

    import tailrace as tf
    from tailrace._src.native.jit.limits import available_cores
    from tailrace._src.xla.devices import client_device

    versions = f"tailrace {tf.version.VERSION}, Python {platform.python_version()}, JAX {jax.__version__}"
    facts = [f"{versions}, NumPy {np.__version__}, {platform.platform()}, {available_cores()} cores"]
    if hasattr(os, "getloadavg") and (busy := os.getloadavg()[0]) > available_cores() / 2:
        facts.append(f"The machine is busy (its load is {busy:.1f}), so the times may mean little.")
    if not (device := machine.device):
        try:
            jax.local_devices(backend="gpu")
            device = "GPU:0"
        except RuntimeError as error:
            facts.append(f"There is NO GPU, so this runs on XLA_CPU:0. JAX says: {error}")
            device = "XLA_CPU:0"
    with tf.device(device):
        client = client_device(device)
    facts.append(f"{device} is {client.device_kind} ({' '.join(client.client.platform_version.split())})")
    cases = [[f"{path.stem}:{name}" for name in recorded(path)] for path in sorted(PROGRAMS.glob("*.py"))]
    workloads = list(load("jax.jit", SUITE))
    items = {
        "promises": [promise.__name__ for promise in PROMISES],
        # Every program gets its turn before any has a second.
        "programs": [case for turn in itertools.zip_longest(*cases) for case in turn if case],
        "benchmark": workloads,
        "threads": workloads,
        "ops": random.Random(0).sample(list(_rows()), len(_rows())),
    }
    return Machine(device, available_cores()), facts, items


def native_code(_: str, machine: Machine) -> str:
    """Fail unless the CPU back end works."""
    import llvmlite

    from tailrace._src.cli import info

    return f"Native code {info._native_code()}, with llvmlite {llvmlite.__version__}: {info._processor()}"


def _on_host(reasons: list[str]) -> str:
    return "partly on the host, as documented" if reasons else ""


def promise(name: str, machine: Machine) -> str:
    from support import on_device

    getattr(on_device, name)(machine.device)
    return ""


def program(case: str, machine: Machine) -> str:
    from support.on_device import check_program

    import tailrace as tf

    tf.stand_in_for_tensorflow()
    stem, name = case.split(":")
    spec = importlib.util.spec_from_file_location(stem, PROGRAMS / f"{stem}.py")
    module = sys.modules[stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return _on_host(check_program(module, name, machine.device))


@functools.cache
def _rows() -> dict[str, Any]:
    from api.ops.rows import all_rows

    # Strings never reach a device.
    return {row.id: row for row in all_rows() if not row.id.startswith("strings:")}


def row(name: str, machine: Machine) -> str:
    from support.on_device import check_row

    return _on_host(check_row(_rows()[name], machine.device))


def benchmark(name: str, machine: Machine) -> str:
    from devices import beside_jax

    ours, theirs = beside_jax(name, machine.device)
    return f"tailrace {ours:9,.0f}   jax.jit {theirs:9,.0f}   jax.jit / tailrace {theirs / ours:.2f}"


def threads(name: str, machine: Machine) -> str:
    """Time a workload with 1, 2, 4 and so on up to all threads, which must agree on its result."""
    from run import agrees, load, measure

    import tailrace as tf

    found = {}
    for count in sorted({machine.cores, *(2**i for i in range(machine.cores.bit_length()))}):
        tf.config.threading.set_intra_op_parallelism_threads(count)
        tf.config.threading.set_inter_op_parallelism_threads(count)
        found[count] = measure(load("tailrace", SUITE)[name]())
        assert agrees(found[count]["sample"], found[1]["sample"]), f"{count} threads give another result"
    times = "   ".join(f"{count}: {figures['step'] * 1e6:9,.1f}" for count, figures in found.items())
    return f"{times}   speed-up {found[1]['step'] / found[machine.cores]['step']:.1f}"
