"""Reverse-mode differentiation of a list of records. Rules call `apply`, so this serves every mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tailrace._src.core.context import context, current_line, switch
from tailrace._src.core.records import Record
from tailrace._src.core.source import located
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import CellType, TensorType, is_differentiable
from tailrace._src.primitives import lists
from tailrace._src.primitives.effects import READ, REQUIRE
from tailrace._src.primitives.elementwise import identity
from tailrace._src.primitives.indexing import REFINE, RESHAPE, refine, reshape
from tailrace._src.primitives.patches import Patch
from tailrace._src.primitives.sizes import dims

Gradient: TypeAlias = Tensor | Patch


def _can_have_gradient(x: Tensor) -> bool:
    # Only a list needs its type asked for, which is slow for an eager tensor.
    kind = x.dtype.kind
    return kind in "fc" or (kind == "o" and is_differentiable(x._type))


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
            if _can_have_gradient(x):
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
        switch(context.builder, tuple([tape for tape in context.tapes if tape is not self]))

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
        plainly_fits = type(x) is type(g) is EagerTensor and x._value.shape == g._value.shape
        if not plainly_fits and type(x._type) is TensorType:
            g = refine(g, x._type.shape)
        if self._patches:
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
        if self._patches:
            self.get(x)
        return self._dense.pop(id(x), None)

    def pop_patches(self, x: Tensor) -> list[Patch]:
        """Return the gradient for `x` and forget it, if it is only patches."""
        return self._patches.pop(id(x), [])


def backprop(records: Sequence[Record], sums: Sums, sources: Sequence[Tensor]) -> None:
    """Carry the gradients in `sums` back through the records, leaving those for the sources there."""
    kept = set(map(id, sources))
    reached, relevant = set(map(id, filter(_can_have_gradient, sources))), []
    for record in records:
        if not reached.isdisjoint(map(id, record.operands)):
            reached.update(map(id, filter(_can_have_gradient, record.outputs)))
            relevant.append(record)
    outer_source = context.source
    try:
        for record in reversed(relevant):
            # A gradient's nodes and errors belong to the line of the operation that they come from.
            context.source = record.node.source if record.node else outer_source
            _step_back(record, sums, reached, kept)
    finally:
        context.source = outer_source


def _step_back(record: Record, sums: Sums, reached: set[int], kept: set[int]) -> None:
    primitive, operands, outputs = record.primitive, record.operands, record.outputs
    if primitive in _TRANSPARENT and _pass_patches(record, sums, kept):
        return
    gs, any_found = [], False
    for y in outputs:
        gs.append(sums.get(y) if id(y) in kept else sums.pop(y))
        any_found = any_found or gs[-1] is not None
    if not any_found:
        return
    if primitive.backward:
        wanted = [id(x) in reached for x in operands]
        for x, want, found in zip(operands, wanted, primitive.backward(record, gs, wanted, sums)):
            if want and found is not None:
                sums.add(x, found)
        return
    if (rules := primitive.gradient) is None:
        raise LookupError(located(f"No gradient is defined for `{primitive.name}`.", current_line()))
    arguments = (gs, outputs, *operands) if primitive.multiple else (gs[0], outputs[0], *operands)
    # The first operand comes last, because its rule may update `g` in place once nothing else needs it.
    for i in reversed(range(min(len(rules), len(operands)))):
        rule = rules[i]
        if rule and id(operands[i]) in reached and (found := rule(*arguments, **record.attrs)) is not None:
            sums.add(operands[i], found)


# Their result has the elements of their first operand, in the same order.
_TRANSPARENT = frozenset([READ, REQUIRE, REFINE, RESHAPE, identity])


def _pass_patches(record: Record, sums: Sums, kept: set[int]) -> bool:
    """Hand patches on as they are, so that they cost the part touched. Returns whether there were any."""
    x, (y,) = record.operands[0], record.outputs
    if id(y) in kept or x._type.shape is None:
        return False
    patches = sums.pop_patches(y)
    for patch in patches:
        if record.primitive is RESHAPE:
            sums.add(x, _reshaped(patch, y, x))
        else:
            # Library functions gather from an identity when their gradient should not be rows.
            sums.add(x, patch._replace(rows=None) if record.primitive is identity else patch)
    return bool(patches)


def _reshaped(patch: Patch, old: Tensor, new: Tensor) -> Patch:
    return Patch(
        lambda total: reshape(patch.add_to(reshape(total, dims(old))), dims(new)),
        lambda: reshape(patch.dense(), dims(new)),
    )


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
