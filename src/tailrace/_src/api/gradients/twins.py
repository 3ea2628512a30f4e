"""Sources that a graph knows under several names, where eager mode has one tensor.

After `f(x, x)` two parameters are *twins*, and a tape inside `f` counts the uses of both. After `adv = x` a
loop's variable is `x` in the first iteration only, which one trace of the body cannot say: that is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from tailrace._src.autodiff.backprop import Recorder
from tailrace._src.autograph.state import originals
from tailrace._src.core import types
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, current_line
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.primitives.control.control_flow import keep_apart
from tailrace._src.primitives.math.elementwise import identity


def _is_alike(x: Tensor, y: Tensor) -> bool:
    is_plain = type(x._type) is type(y._type) is types.TensorType
    return x is not y and is_plain and x.dtype is y.dtype and types.compatible(x._type.shape, y._type.shape)


def _is_given(x: Tensor) -> bool:
    return type(x) is EagerTensor or (type(x) is SymbolicTensor and x._node is None)


def _is_carry(x: Tensor) -> TypeGuard[SymbolicTensor]:
    return type(x) is SymbolicTensor and x._node is None and x._owner.role == "loop"


class Twins:
    """The names of what one tape watches. It begins with the first `watch`."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self._earlier = builder, len(builder.nodes)
        # By the id of each name, the one that was watched first.
        self._first: dict[int, Tensor] = {}

    def link(self, watched: Sequence[Tensor], recorder: Recorder) -> None:
        """Have the other names of these tensors pass their gradients on."""
        for x in watched:
            if id(x) not in self._first and x.dtype.kind in "fc":
                self._first[id(x)] = x
                for twin in originals.names_of(x):
                    if isinstance(twin, Tensor) and _is_alike(x, twin) and id(twin) not in self._first:
                        self._first[id(twin)] = x
                        recorder.add(Record(identity, [x], {}, [twin], is_shared=False))

    def resolved(self, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Tensor]:
        """Return the name under which each source has its whole gradient."""
        watched = [x for x in sources if id(x) in self._first]
        may_have_twins = self._builder.role == "loop" or any(map(_is_given, watched))
        used = self._inputs_of(targets) if may_have_twins and context.builder is self._builder else []
        pairs = [(x, y) for x in watched for y in (*used, self._first[id(x)]) if _is_alike(x, y)]
        for x, y in pairs:
            if _is_carry(x):
                keep_apart(x, y, current_line())
            elif _is_carry(y):
                keep_apart(y, x, current_line())
            elif _is_given(x) and _is_given(y):
                # Asking keeps the trace for the calls that have the same answer.
                originals.is_same(x, y)
        return [self._first.get(id(x), x) for x in sources]

    def _inputs_of(self, targets: Sequence[Tensor]) -> list[Tensor]:
        """Return the tensors from before the first `watch` through which a gradient would flow."""
        needed = {id(y): y for y in targets}
        for node in reversed(self._builder.nodes[self._earlier :]):
            reached = [needed.pop(id(y)) for y in node.outputs if id(y) in needed]
            if reached and node.primitive.gradient != ():
                outer = [x._outer for x in node.operands]
                needed.update((id(x), x) for x in outer if x.dtype.kind in "fco")
        return list(needed.values())
