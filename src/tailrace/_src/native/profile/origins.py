"""Finds out which nodes each step of a plan computes. Only `explain` pays for this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tailrace._src.core.graph import Node
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr
from tailrace._src.native.ir.plan import Block, Buffer, Gemm, Nest, Step, nests_of
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.lower.state import Lowering, Value

# Nodes, each with a rough count of its instructions for one element.
Work: TypeAlias = dict[Node, float]
# What a node counts for if it only changes indices.
_LEAST = 0.25
# What a product counts for beside its epilogue, if the length of its sum is not known.
_TYPICAL_DEPTH = 200


class TracedLowering(Lowering):
    """Follows the nodes through expressions into the steps that evaluate them."""

    def __init__(self, varying: set[Any]) -> None:
        super().__init__(varying)
        self._unstored: dict[Expr, Work] = {}
        self._steps: dict[Step, Work] = {}
        # Since the last node: the nests whose operands are not known yet, and what was copied.
        self._open: list[Nest] = []
        self._copied: set[Expr] = set()

    def add(self, step: Step) -> None:
        super().add(step)
        self._steps[step] = {self.node: 1.0} if hasattr(self, "node") else {}
        if isinstance(step, Nest):
            self._open.append(step)

    def copy(self, x: Value) -> Buffer:
        count, buffer = len(self._open), super().copy(x)
        if x.expr in self._unstored and len(self._open) > count:
            self._steps[self._open.pop()] = self._unstored[x.expr]
            self._copied.add(x.expr)
        return buffer

    def lowered(self, operands: Sequence[Value], outputs: Sequence[Value]) -> None:
        inlined: Work = {}
        for x in operands:
            if x.buffer is None and x.expr not in self._copied:
                inlined |= self._unstored.get(x.expr, {})
        for nest in self._open:
            if self.node in self._steps[nest]:
                self._steps[nest] = inlined | self._steps[nest]
        for y in outputs:
            if y.buffer is None and y.expr.op != "constant":
                own = max(y.expr.cost - sum(x.expr.cost for x in operands), _LEAST)
                # An output that reads what the node's own nests have stored does not repeat their work.
                self._unstored.setdefault(y.expr, ({} if self._open else inlined) | {self.node: own})
        self._open, self._copied = [], set()

    def work(self, fused: Block) -> dict[Step, Work]:
        """Return the nodes behind each step of the plan, after fusion has merged its nests."""
        # Fusion makes new nests, but their stores keep their buffers.
        makers: dict[tuple[Buffer, bool], list[Nest]] = {}
        for nest in (step for step in self._steps if isinstance(step, Nest)):
            for buffer in set(nest.writes()):
                makers.setdefault((buffer, nest.updates), []).append(nest)
        steps = list(fused.walk())
        kept = {buffer for step in steps for part in (step, *nests_of(step)) for buffer in part.writes()}
        found: dict[Step, Work] = {}
        for step in steps:
            if isinstance(step, Strips):
                found[step] = {
                    node: n for old in (step, *step.replaces) for node, n in self._steps.get(old, {}).items()
                }
                continue
            if step in self._steps and not isinstance(step, Gemm):
                found[step] = self._steps[step]
                continue
            keys = [(buffer, nest.updates) for nest in nests_of(step) for buffer in nest.writes()]
            parts: dict[Nest, None] = {}
            for key in keys:
                for nest in (nest for nest in makers.get(key, ()) if nest not in parts):
                    parts[nest] = None
                    # A buffer that is gone has had its values moved into the nest that read it.
                    keys += [(buffer, False) for buffer in nest.reads() if buffer not in kept]
            found[step] = {node: cost for nest in parts for node, cost in self._steps[nest].items()}
            if isinstance(step, Gemm):
                depth = ex.product(axis.extent for axis in step.inner)
                found[step] |= dict.fromkeys(
                    self._steps[step], depth if type(depth) is int else _TYPICAL_DEPTH
                )
        return found
