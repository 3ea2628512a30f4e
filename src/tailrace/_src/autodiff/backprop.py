"""Reverse-mode differentiation of a list of records. Rules call `apply`, so this serves every mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tailrace._src.core.context import attributed_to, context, current_line, switch
from tailrace._src.core.records import Record
from tailrace._src.core.source import located
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import CellType, TensorType, is_differentiable
from tailrace._src.primitives import lists
from tailrace._src.primitives.effects import READ
from tailrace._src.primitives.indexing import refine
from tailrace._src.primitives.patches import Patch

Gradient: TypeAlias = Tensor | Patch


def _is_trainable(x: Tensor) -> bool:
    return isinstance(x._type, CellType) and x._type.trainable


class Recorder:
    """Keeps the operations that depend on the tensors that it follows."""

    def __init__(self, watch_variables: bool = False) -> None:
        self.records: list[Record] = []
        # Holding the tensors keeps their ids from being reused.
        self.followed: dict[int, Tensor] = {}
        self.watch_variables = watch_variables

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Record later operations on these tensors."""
        for x in tensors:
            if x.dtype.kind in "fc" or is_differentiable(x._type):
                self.followed[id(x)] = x

    def follows(self, operands: Sequence[Tensor]) -> bool:
        """Whether an operation on these operands should be recorded."""
        followed, found = self.followed, False
        for x in operands:
            if id(x) in followed:
                found = True
            elif self.watch_variables and type(x) is not EagerTensor and _is_trainable(x):
                self.follow([x])
                found = found or id(x) in followed
        return found

    def add(self, record: Record) -> None:
        """Keep a record, and follow its outputs."""
        self.records.append(record)
        self.follow(record.outputs)

    def start(self) -> None:
        """Listen to this thread's operations."""
        switch(context.builder, (*context.tapes, self))

    def stop(self) -> None:
        """Stop listening. Tapes need not stop in the order that they started in."""
        switch(context.builder, tuple(tape for tape in context.tapes if tape is not self))

    def release(self) -> None:
        """Let go of every tensor, and record no more."""
        self.records, self.followed, self.watch_variables = [], {}, False


@contextlib.contextmanager
def recording(sources: Sequence[Tensor], watch_variables: bool = False) -> Iterator[Recorder]:
    """Record what a block computes from these tensors. Other tapes go on listening."""
    tape = Recorder(watch_variables)
    tape.follow(sources)
    tape.start()
    try:
        yield tape
    finally:
        tape.stop()


class Sums:
    """The gradient so far of each tensor. Patches wait, in case no dense gradient joins them."""

    def __init__(self) -> None:
        self._dense: dict[int, Tensor] = {}
        self._patches: dict[int, list[Patch]] = {}

    def __contains__(self, x: Tensor) -> bool:
        return id(x) in self._dense or id(x) in self._patches

    def add(self, x: Tensor, g: Gradient) -> None:
        """Add to the gradient for `x`."""
        key = id(x)
        if isinstance(g, Patch):
            if key in self._dense:
                self._dense[key] = g.add_to(self._dense[key])
            else:
                self._patches.setdefault(key, []).append(g)
            return
        if type(x._type) is TensorType and g._type != x._type:
            g = refine(g, x._type.shape)
        for patch in self._patches.pop(key, ()):
            g = patch.add_to(g)
        self._dense[key] = lists.add(self._dense[key], g) if key in self._dense else g

    def only_patches(self, x: Tensor) -> list[Patch]:
        """Return the gradient for `x` as patches, or nothing if it is dense."""
        return self._patches.get(id(x), [])

    def get(self, x: Tensor) -> Tensor | None:
        """Return the gradient for `x` as one tensor."""
        if patches := self._patches.pop(id(x), None):
            self.add(x, patches[0].dense())
            for patch in patches[1:]:
                self.add(x, patch)
        return self._dense.get(id(x))

    def pop(self, x: Tensor) -> Tensor | None:
        """Return the gradient for `x`, and forget it."""
        self.get(x)
        return self._dense.pop(id(x), None)

    def move(self, source: Tensor, target: Tensor, keep: bool) -> None:
        """Add the gradient for `source` to that for `target`, keeping patches as they are."""
        parts: list[Gradient] = [*self._patches.get(id(source), ())]
        for g in parts or [self._dense[id(source)]]:
            self.add(target, g)
        if not keep:
            self._patches.pop(id(source), None)
            self._dense.pop(id(source), None)


def backprop(records: Sequence[Record], sums: Sums, sources: Sequence[Tensor]) -> None:
    """Carry the gradients in `sums` back through the records, leaving those for the sources there."""
    kept = set(map(id, sources))
    reached, relevant = set(kept), []
    for record in records:
        if any(id(x) in reached for x in record.operands):
            reached.update(
                id(y) for y in record.outputs if y.dtype.kind in "fc" or is_differentiable(y._type)
            )
            relevant.append(record)
    for record in reversed(relevant):
        if not any(y in sums for y in record.outputs):
            continue
        if record.primitive is READ:
            sums.move(record.outputs[0], record.operands[0], keep=id(record.outputs[0]) in kept)
            continue
        gs = [sums.get(y) if id(y) in kept else sums.pop(y) for y in record.outputs]
        operands = record.operands
        wanted = [id(x) in reached and is_differentiable(x._type) for x in operands]
        with attributed_to(record.node.source if record.node else context.source):
            for x, want, g in zip(operands, wanted, _gradients(record, gs, wanted, sums)):
                if want and g is not None:
                    sums.add(x, g)


def pull_back(
    records: Sequence[Record],
    targets: Sequence[Tensor],
    seeds: Sequence[Gradient | None],
    sources: Sequence[Tensor],
) -> Sums:
    """Return the gradients for the sources, given those for the targets."""
    sums = Sums()
    for y, g in zip(targets, seeds):
        if g is not None:
            sums.add(y, g)
    backprop(records, sums, sources)
    return sums


def _gradients(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> Sequence[Gradient | None]:
    primitive = record.primitive
    if primitive.backward:
        return primitive.backward(record, gs, wanted, sums)  # type: ignore[no-any-return]
    if primitive.gradient is None:
        raise LookupError(located(f"No gradient is defined for `{primitive.name}`.", current_line()))
    g, y = (gs, record.outputs) if primitive.multiple else (gs[0], record.outputs[0])
    return [
        rule(g, y, *record.operands, **record.attrs) if rule and want else None
        for rule, want in zip(primitive.gradient, wanted)
    ]
