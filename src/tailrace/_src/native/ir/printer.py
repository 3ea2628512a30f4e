"""Writes a plan as text for people. Names count from 0 in the order of first use, so the text is stable."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Expr, Poly
from tailrace._src.native.ir.plan import (
    Block,
    Buffer,
    Dense,
    Gemm,
    If,
    Kernel,
    Loop,
    Merge,
    Nest,
    Step,
    leaves,
)
from tailrace._src.native.ir.schedule import Schedule
from tailrace._src.native.ir.strips import Strips

# Operations that are short enough to repeat.
_UNNAMED = ("constant", "loop", "symbol", "index", "load")


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return ("  " + line for line in lines)


class PlanPrinter:
    """Buffers are `b0`, sizes `s0`, loops `i0`, taps `k0` and shared values `t0`. A printer keeps them."""

    def __init__(self) -> None:
        self._buffers: dict[Buffer, int] = {}
        self._symbols: dict[Expr, int] = {}
        self._shared: dict[Expr, int] = {}
        self._declared: set[Buffer] = set()

    def plan(self, arguments: Sequence[Merge], block: Block) -> str:
        self._declared = {x.buffer for x in arguments}
        head = f"plan({', '.join(self._declaration(x.buffer) for x in arguments)}):"
        return "\n".join([head, *_indented(self._block(block))])

    def _declaration(self, buffer: Buffer) -> str:
        where = buffer.storage if buffer.kind == "local" else buffer.kind
        if where == "arena":
            where += f"+{buffer.place}"
        elif buffer.home:
            where = f"in {self._text(buffer.home)}"
        return f"{self._text(buffer)}: {buffer.dtype.name}{self._text(buffer.shape)} {where}".rstrip()

    def _block(self, block: Block) -> Iterator[str]:
        yield from (f"release {self._text(buffer)}" for buffer in block.dying.get(-1, ()))
        for i, step in enumerate(block.steps):
            yield from self._step(step)
            # The branches of an `if` have already let go of what it was the last to use.
            dying = [x for x in block.dying.get(i, ()) if not isinstance(step, If) or x in step.writes()]
            yield from (f"release {self._text(buffer)}" for buffer in dying)
        yield from self._declare(y.buffer for y in block.results)
        yield f"return {', '.join(map(self._text, block.results))}".rstrip()

    def _declare(self, buffers: Iterable[Buffer]) -> Iterator[str]:
        for buffer in buffers:
            if buffer not in self._declared:
                self._declared.add(buffer)
                yield self._declaration(buffer)

    def _step(self, step: Step) -> Iterator[str]:
        carries = [x.buffer for x in step.carries] if isinstance(step, Loop) else []
        yield from self._declare([*step.reads(), *carries, *step.writes()])
        if isinstance(step, Nest):
            loops = ", ".join(f"i{axis} < {self._text(n)}" for axis, n in enumerate(step.extents))
            yield f"nest {loops}:" if loops else "nest:"
            yield from _indented(self._nest(step))
        elif isinstance(step, Kernel):
            yield f"kernel, sharing {', '.join(f'i{axis}' for axis in range(step.depth))}:"
            for buffer, count in step.rows.items():
                self._declared.add(buffer)
                yield f"  {self._text(buffer)}: {buffer.dtype.name}[{count}] row"
            yield from _indented(line for nest in step.nests for line in self._step(nest))
        else:
            yield from self._call(step)

    def _call(self, step: Step) -> Iterator[str]:
        """Write any other kind of step from its fields."""
        hidden = (*step.written_fields, "branches", "body", "epilogue", "weight", "scratch", "replaces")
        fields = {name: x for name, x in vars(step).items() if name not in hidden and x is not None}
        yield from self._share(leaves(fields.values()))
        name = re.sub(r"\B([A-Z])", r"_\1", type(step).__name__).lower()
        call = f"{name}({', '.join(f'{key}={self._text(x)}' for key, x in fields.items() if x is not False)})"
        outcomes = ", ".join(map(self._text, step.outcomes()))
        yield f"{outcomes} = {call}" if outcomes else call
        for part in step.parts() if isinstance(step, Gemm) else ():
            yield from _indented(self._step(part))
        for block in [step.body] if isinstance(step, Strips) else step.blocks():
            yield "  block:"
            yield from _indented(_indented(self._block(block)))

    def _nest(self, nest: Nest) -> Iterator[str]:
        if nest.ordered:
            yield f"in order: {', '.join(f'i{axis}' for axis in nest.ordered)}"
        if nest.schedule:
            yield f"schedule: {_schedule_text(nest.schedule)}"
        yield from self._share(nest.roots())
        over = f"{'scan' if nest.scan else 'reduce'} {' '.join(f'i{axis}' for axis in nest.reduced)}"
        for store in nest.stores + nest.totals:
            how = f"{over} by {store.combine}: " if store.combine else ""
            yield f"{self._text(store.buffer)}[{self._text(store.address)}] = {how}{self._text(store.value)}"

    def _share(self, roots: Iterable[Any]) -> Iterator[str]:
        """Name the values that a step uses more than once. Written out, they could grow exponentially."""
        nodes = ex.walk(roots := list(roots))
        uses = collections.Counter([*roots, *(child for x in nodes for child in ex.children(x))])
        self._shared = {}
        for x in nodes:
            if type(x) is Expr and uses[x] > 1 and x.op not in _UNNAMED:
                yield f"t{len(self._shared)} = {self._text(x)}"
                self._shared[x] = len(self._shared)

    def _text(self, x: Any) -> str:
        match x:
            case Buffer():
                return f"b{self._buffers.setdefault(x, len(self._buffers))}"
            case Dense() | Merge():
                return self._text(x.buffer)
            case Poly():
                terms = ["*".join([str(n), *map(self._text, factors)]) for factors, n in x.terms.items()]
                return re.sub(r"(?<![\w.])1\*", "", " + ".join(terms)).replace("+ -", "- ")
            case Expr():
                return f"t{self._shared[x]}" if x in self._shared else self._expr(x)
            case tuple(_fields=names):  # type: ignore[misc]
                return f"({', '.join(f'{name}={self._text(part)}' for name, part in zip(names, x) if part)})"
            case list() | tuple():
                return f"[{', '.join(map(self._text, x))}]"
        return str(x)

    def _expr(self, x: Expr) -> str:
        match x.op:
            case "constant":
                return str(x.dtype.numpy.type(x.number) if x.dtype.name == "float32" else x.number)
            case "loop":
                return f"i{x.axis}" if x.axis < ex.FIRST_TAP else f"k{x.axis - ex.FIRST_TAP}"
            case "symbol":
                return f"s{self._symbols.setdefault(x, len(self._symbols))}"
            case "index":
                return self._text(ex.as_index(x))
            case "load":
                guard = f" if {self._text(x.guard)}" if x.guard else ""
                return f"{self._text(x.buffer)}[{self._text(x.address)}{guard}]"
        name = f"{x.op}<{x.dtype.name}>" if x.op in ("cast", "bitcast") else x.op
        return f"{name}({', '.join(map(self._text, x.args))})"


def _schedule_text(schedule: Schedule) -> str:
    parts = ["in the driver"] if schedule.is_inline else []
    for axis, mode, step in schedule.levels:
        parts.append(f"{mode} i{axis} by {step}" if step > 1 else f"{mode} i{axis}")
    if schedule.staged:
        parts.append(f"{len(schedule.staged)} staged")
    return ", ".join([*parts, "masked"] if schedule.is_masked else parts) or "once"
