"""Comparing strings. The call back runs a kernel in place of NumPy's loop over objects."""

from __future__ import annotations

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.native.lower.state import Lowering, Value, rule
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.strings import kernels


@rule("equal", "not_equal")
def _compare(lo: Lowering, x: Value, y: Value) -> Value | None:
    primitive = lo.node.primitive
    if x.dtype is not dtypes.string or not lo.node.outputs:
        return None

    def compare(a: Tensor, b: Tensor) -> list[Tensor]:
        if (same := kernels.equal(a._value, b._value)) is None:
            return [apply(primitive, a, b)]
        return [EagerTensor(same if primitive is ew.equal else ~same, dtypes.bool_)]

    return lo.call_python(compare, [x, y], [lo.node.outputs[0]._type])[0]
