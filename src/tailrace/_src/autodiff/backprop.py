"""Reverse-mode differentiation of a list of records. Rules call `apply`, so this serves every mode.

In a graph a gradient may be absent on some paths (see `presence.py`). What a rule makes of such a
gradient is absent on the same paths.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tailrace._src.core.context import at_user_line, context, switch
from tailrace._src.core.hooks import eager_kernel
from tailrace._src.core.primitive import Kind, Rule
from tailrace._src.core.records import Record
from tailrace._src.core.shortcuts import MEDIUM
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import CellType, TensorType, is_differentiable
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import GATHER
from tailrace._src.primitives.array.patches import Patch
from tailrace._src.primitives.control import presence
from tailrace._src.primitives.control.effects import READ, REQUIRE
from tailrace._src.primitives.control.presence import FLAGGED, Flag, either, gate, ungated
from tailrace._src.primitives.math import elementwise as ew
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

    # Whether the records serve only one derivative.
    is_used_once = False

    def __init__(self, watch_variables: bool = False) -> None:
        self.records: list[Record] = []
        # Holding the tensors keeps their ids from being reused.
        self.followed: dict[int, Tensor] = {}
        self.watch_variables = watch_variables

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Record later operations on these tensors."""
        for x in tensors:
            # This runs for every recorded operation, and most have floats.
            if x.dtype.kind == "f" or _can_have_gradient(x):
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


class FullRecorder(Recorder):
    """Keeps every operation, for when the sources are among the values that are yet to be computed."""

    def follows(self, operands: Sequence[Tensor]) -> bool:
        return True


@contextlib.contextmanager
def recording(sources: Sequence[Tensor], everything: bool = False) -> Iterator[Recorder]:
    """Record what a block computes from these tensors, or all it computes. Other tapes go on listening."""
    tape = FullRecorder() if everything else Recorder()
    tape.follow(sources)
    tape.start()
    try:
        yield tape
    finally:
        tape.stop()


class Origin(NamedTuple):
    """Where a result of a branch, loop or call came from. It may have been used there too."""

    # Its gradient over all its uses, on the paths where it was made inside.
    own: Tensor | None
    # The operands that it may be, each with the flag that says whether it is.
    aliases: Sequence[tuple[Tensor, Flag]]

    def is_alias_of(self, x: Tensor) -> Flag:
        """Return whether the result is this very operand."""
        flags = [flag for operand, flag in self.aliases if operand is x]
        return functools.reduce(either, flags) if flags else False


def whole(g: Gradient) -> Tensor:
    """Return a gradient as one tensor."""
    return presence.flagged(g.dense(), g.present) if isinstance(g, Patch) else g


def or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    """Return the gradient for `x`, or zeros if it has none."""
    return lists.zeros_like(x) if g is None else g


def _patched(total: Tensor, patch: Patch) -> Tensor:
    if type(total) is not SymbolicTensor:
        return patch.add_to(total)
    return presence.flagged(patch.add_to(total), either(presence.presence(total), patch.present))


class Sums:
    """The gradient so far of each tensor. Patches wait, in case no dense gradient joins them."""

    def __init__(self, seeds: Iterable[tuple[Tensor, Gradient | None]] = ()) -> None:
        self._dense: dict[int, Tensor] = {}
        self._patches: dict[int, list[Patch]] = {}
        # By id: the tensors that a source may be, those of them whose origins the rules must find, and these.
        self.traced: set[int] = set()
        self.asked: set[int] = set()
        self.origins: dict[int, Origin] = {}
        self.add_all(seeds)

    def __contains__(self, x: Tensor) -> bool:
        return id(x) in self._dense or id(x) in self._patches

    def add(self, x: Tensor, g: Gradient | None) -> None:
        """Add to the gradient for `x`."""
        key = id(x)
        if g is None:
            return
        if isinstance(g, Patch):
            if key in self._dense:
                self._dense[key] = _patched(self._dense[key], g)
            else:
                self._patches.setdefault(key, []).append(g)
            return
        plainly_fits = type(x) is type(g) is EagerTensor and x._value.shape == g._value.shape
        if not plainly_fits and type(x._type) is TensorType:
            refined = ix.refine(g, x._type.shape)
            g = g if refined is g else presence.flagged(refined, presence.presence(g))
        if self._patches:
            for patch in self._patches.pop(key, ()):
                g = _patched(g, patch)
        if (total := self._dense.get(key)) is None:
            self._dense[key] = g
        elif type(g) is SymbolicTensor and type(g._type) is TensorType:
            self._dense[key] = presence.add(total, g)
        else:
            self._dense[key] = lists.add(total, g)

    def add_all(self, gradients: Iterable[tuple[Tensor, Gradient | None]]) -> None:
        """Add to the gradients for several tensors."""
        for x, g in gradients:
            self.add(x, g)

    def only_patches(self, x: Tensor) -> list[Patch]:
        """Return the gradient for `x` as patches, or nothing if it is dense."""
        return self._patches.get(id(x), [])

    def get(self, x: Tensor) -> Tensor | None:
        """Return the gradient for `x` as one tensor."""
        if patches := self._patches.pop(id(x), None):
            self.add(x, whole(patches[0]))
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
    kept, asked = set(map(id, sources)), sums.asked
    reached, relevant = set(map(id, filter(_can_have_gradient, sources))), []
    for record in records:
        if not reached.isdisjoint(map(id, record.operands)) or (asked and _is_asked(record, asked)):
            reached.update(map(id, filter(_can_have_gradient, record.outputs)))
            relevant.append(record)
    outer = context.source, context.placement
    is_attributed = False
    try:
        for record in reversed(relevant):
            # A gradient's nodes and errors belong to the line of the operation that they come from.
            if record.node:
                context.source, context.placement = record.node.source, record.node.placement
            elif is_attributed:
                context.source, context.placement = outer
            is_attributed = record.node is not None
            _step_back(record, sums, reached, kept)
    finally:
        context.source, context.placement = outer


def _is_asked(record: Record, asked: set[int]) -> bool:
    return not asked.isdisjoint(map(id, record.outputs))


def _step_back(record: Record, sums: Sums, reached: set[int], kept: set[int]) -> None:
    primitive = record.primitive
    if primitive in _TRANSPARENT and _pass_patches(record, sums, kept):
        return
    gs, any_found = [], False
    for y in record.outputs:
        gs.append(sums.get(y) if id(y) in kept else sums.pop(y))
        any_found = any_found or gs[-1] is not None
    if not any_found and not (sums.asked and _is_asked(record, sums.asked)):
        return
    present: Flag = True
    if context.builder is not None and not primitive.takes_absent:
        present = functools.reduce(either, map(presence.presence, gs))
    if present is True:
        sums.add_all(_apply_rules(record, gs, sums, reached))
    elif present is not False:
        sums.add_all(_apply_where_present(record, gs, sums, reached, present))


def _apply_rules(
    record: Record, gs: Sequence[Tensor | None], sums: Sums, reached: set[int]
) -> Iterator[tuple[Tensor, Gradient | None]]:
    """Yield the operands that want a gradient, each with what this record adds to it."""
    primitive, operands, outputs = record.primitive, record.operands, record.outputs
    if primitive.backward:
        wanted = [id(x) in reached for x in operands]
        for x, want, found in zip(operands, wanted, primitive.backward(record, gs, wanted, sums)):
            if want:
                yield x, found
        return
    if (rules := primitive.gradient) is None:
        yield from _through_decomposition(record, gs, reached)
        return
    arguments = (gs, outputs, *operands) if primitive.multiple else (gs[0], outputs[0], *operands)
    # The larger of these is a loss's last operand, and the result of an operation that broadcasts.
    last, g, attrs = operands[-1], gs[0], record.attrs
    is_fused = primitive.fuses_gradient and (
        (type(last) is EagerTensor and last._value.size >= MEDIUM)
        or (type(g) is EagerTensor and g._value.size >= MEDIUM)
    )
    # The first operand comes last, because its rule may update `g` in place once nothing else needs it.
    for i in reversed(range(min(len(rules), len(operands)))):
        rule = rules[i]
        if rule and id(operands[i]) in reached:
            yield operands[i], apply_rule(rule, arguments, attrs) if is_fused else rule(*arguments, **attrs)


def apply_rule(rule: Rule, arguments: Sequence[Any], attrs: dict[str, Any]) -> Any:
    """Call a gradient rule on large operands: as one kernel, unless a graph or a tape needs its parts."""
    if context.builder is None and not context.tapes and (found := eager_kernel(rule, arguments, attrs)):
        return found[0]
    return rule(*arguments, **attrs)


def _through_decomposition(
    record: Record, gs: Sequence[Tensor | None], reached: set[int]
) -> Iterator[tuple[Tensor, Gradient | None]]:
    """Differentiate a composite that has no rules of its own, by computing its parts again."""
    primitive = record.primitive
    # Fresh tensors, in case an operand is passed twice.
    operands = [ew.identity(x) if id(x) in reached and primitive.expand else x for x in record.operands]
    wanted = [(x, copy) for x, copy in zip(record.operands, operands) if copy is not x]
    sources = [copy for _, copy in wanted]
    with recording(sources) as tape:
        result = primitive.expand(*operands, **record.attrs) if primitive.expand else None
    if result is None:
        raise LookupError(at_user_line(f"No gradient is defined for `{primitive.name}`."))
    sums = pull_back(tape.records, result if primitive.multiple else [result], gs, sources)
    for x, copy in wanted:
        yield x, sums.get(copy)


def _apply_where_present(
    record: Record, gs: Sequence[Tensor | None], sums: Sums, reached: set[int], present: Tensor
) -> Iterator[tuple[Tensor, Gradient | None]]:
    """Like `_apply_rules`, for gradients that are all absent unless `present` holds."""
    primitive = record.primitive
    if primitive in _LINEAR or primitive.kind is Kind.VIEW:
        for x, found in _apply_rules(record, gs, sums, reached):
            if isinstance(found, Patch):
                yield x, found._replace(present=present)
            else:
                yield x, gate(found, present, zeroed=True)
        return
    # A chain of operations under one flag is then gated only once, at its end.
    gs = [ungated(g) if g is not None and presence.presence(g) is present else g for g in gs]
    is_library = primitive.kind in (Kind.LIBRARY, Kind.MATRIX)
    if not is_library and not (primitive.backward and primitive.multiple):
        for x, found in _apply_rules(record, gs, sums, reached):
            yield x, None if found is None else gate(whole(found), present)
        return
    # These rules may fail, as on a singular matrix, or run the user's code. So they need a real branch.
    operands: list[Tensor] = []

    def rules() -> list[Tensor | None]:
        pairs = [(x, whole(g)) for x, g in _apply_rules(record, gs, sums, reached) if g is not None]
        operands.extend(x for x, _ in pairs)
        return [g for _, g in pairs]

    results = presence.choose(
        present, rules, lambda: [None] * len(operands), lambda i: lists.zeros_like(operands[i])
    )
    yield from zip(operands, results)


# Their result has the elements of their first operand, in the same order.
_TRANSPARENT = frozenset([READ, REQUIRE, ix.REFINE, ix.RESHAPE, FLAGGED, ew.identity])
# Their rules only move or add up the elements of a gradient, and so make zeros of zeros. So do all views.
_LINEAR = _TRANSPARENT | {ew.add, ew.subtract, GATHER, ix.SUM_TO, ix.UPDATE_SLICE, ix.CONCAT, ix.SPLIT}


def _pass_patches(record: Record, sums: Sums, kept: set[int]) -> bool:
    """Hand patches on as they are, so that they cost the part touched. Returns whether there were any."""
    x, (y,) = record.operands[0], record.outputs
    if id(y) in kept or x._type.shape is None:
        return False
    patches = sums.pop_patches(y)
    for patch in patches:
        if record.primitive is ix.RESHAPE:
            sums.add(x, _reshaped(patch, y, x))
        else:
            # Library functions gather from an identity when their gradient should not be rows.
            sums.add(x, patch._replace(rows=None) if record.primitive is ew.identity else patch)
    return bool(patches)


def _reshaped(patch: Patch, old: Tensor, new: Tensor) -> Patch:
    return Patch(
        lambda total: ix.reshape(patch.add_to(ix.reshape(total, dims(old))), dims(new)),
        lambda: ix.reshape(patch.dense(), dims(new)),
        present=patch.present,
    )


def pull_back(
    records: Sequence[Record],
    targets: Sequence[Tensor],
    seeds: Sequence[Gradient | None],
    sources: Sequence[Tensor],
) -> Sums:
    """Return the gradients for the sources, given those for the targets."""
    sums = Sums(zip(targets, seeds))
    backprop(records, sums, sources)
    return sums
