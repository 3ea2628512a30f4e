"""The stages from an optimised graph to LLVM text."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from tailrace._src.core.context import setting
from tailrace._src.core.graph import Graph
from tailrace._src.core.tensor import Array
from tailrace._src.native.codegen.driver import compile_driver
from tailrace._src.native.codegen.steps import (  # noqa: F401 (rules)
    control,
    effects,
    forks,
    launches,
    lists,
    maps,
    products,
    strips,
)
from tailrace._src.native.ir import expr
from tailrace._src.native.ir.plan import Gemm
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import IRModule
from tailrace._src.native.lower.program import Plan, lower
from tailrace._src.native.transform.attention import strip_attention
from tailrace._src.native.transform.fuse import fuse
from tailrace._src.native.transform.maps import schedule_maps
from tailrace._src.native.transform.memory import plan_memory
from tailrace._src.native.transform.recompute import recompute
from tailrace._src.native.transform.schedule import schedule
from tailrace._src.native.transform.weights import find_weights
from tailrace._src.passes.options import enabled

# Expressions are walked recursively. Fusion bounds their depth.
_EXTRA_FRAMES = 3000


class Emitted(NamedTuple):
    """A module that defines `run`, with the arrays whose addresses it expects."""

    plan: Plan
    module: IRModule
    constants: list[Array]
    # How many sites it expects. See `runtime/panels.py`.
    weights: int


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Every use of expressions belongs inside this."""
    # An eager operation that compiled a kernel in here would forget the expressions of this graph.
    with linker.LOCK, setting(is_numpy_only=True):
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _EXTRA_FRAMES)
        try:
            yield
        finally:
            expr.forget()
            if sys.getrecursionlimit() == limit + _EXTRA_FRAMES:
                sys.setrecursionlimit(limit)


def lowered(graph: Graph) -> Plan:
    with compiling():
        return lower(graph)


def _stages(graph: Graph, probe: Any = None, keeps_panels: bool = True) -> Iterator[tuple[str, Plan]]:
    """Yield the plan after each stage, which changes it in place."""
    plan = lower(graph, probe.lowering) if probe else lower(graph)
    yield "lowered", plan
    if enabled("remapping"):
        strip_attention(plan.block)
    fuse(plan.block, merging=enabled("remapping"))
    if enabled("remapping"):
        recompute(plan.block)
    if probe:
        probe.instrument(plan.block)
    yield "fused", plan
    schedule(plan.block)
    schedule_maps(plan.block)
    yield "scheduled", plan
    if keeps_panels:
        find_weights(plan.block)
    plan_memory(plan.block)
    yield "placed", plan


def printed(graph: Graph) -> dict[str, str]:
    """Return the plan as text, after each stage."""
    from tailrace._src.native.ir.printer import PlanPrinter

    with compiling():
        printer = PlanPrinter()
        return {stage: printer.plan(plan.arguments, plan.block) for stage, plan in _stages(graph)}


def generate(graph: Graph, probe: Any = None, keeps_panels: bool = False) -> Emitted:
    """Raises UnsupportedError if the graph cannot be compiled. See `profile` for `probe`."""
    with compiling():
        for stage, plan in _stages(graph, probe, keeps_panels):
            if os.environ.get("TAILRACE_VERIFY"):
                from tailrace._src.native.ir.verifier import Verifier

                Verifier(stage).plan(plan.arguments, plan.block)
        constants = compile_driver(module := IRModule(), plan.arguments, plan.block)
        weights = sum(1 for step in plan.block.walk() if isinstance(step, Gemm) and step.weight)
        return Emitted(plan, module, [buffer.values for buffer in constants], weights)
