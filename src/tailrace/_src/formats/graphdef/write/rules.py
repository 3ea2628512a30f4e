"""What rules are written with.

A rule takes a node's operands and attributes, as a primitive's other rules do, and computes the same
results. It may use `tf_op`, and any primitive that is simpler than its own. A primitive is kept whole where
it has a rule here. If it has none, or the rule returns None, its decomposition is written instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import apply_all, static_size
from tailrace._src.core.dtypes import DType
from tailrace._src.core.primitive import Primitive, Rule
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Shape, TensorType
from tailrace._src.formats.graphdef.write.ops import WIDENED
from tailrace._src.formats.graphdef.write.writer import output_types, type_attributes
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math.elementwise import cast
from tailrace._src.primitives.sizes import Size

# By the name of the primitive.
RULES: dict[str, Rule] = {}

# Stands for one TensorFlow operation. It is only ever written, never run.
FOREIGN = Primitive(
    "tf_op", lambda *_, types, **__: types, restage=lambda *_, **__: None, multiple=True, is_private=True
)


class Inexpressible(Exception):
    """TensorFlow's operations cannot say what a node does. The message completes "it ..."."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register the rule of some primitives."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def tf_ops(op: str, *inputs: Tensor, known: Shape = None, **attrs: Any) -> list[Tensor]:
    """Apply a TensorFlow operation. `known` is the shape of its outputs, for a rule that needs it."""
    missing = WIDENED.get(op, ())
    if narrow := next((x.dtype for x in inputs if x.dtype.name in missing), None):
        wide = dtypes.float32 if narrow.is_floating else dtypes.int64
        outputs = tf_ops(
            op, *(cast(x, wide) if x.dtype is narrow else x for x in inputs), known=known, **attrs
        )
        return [cast(y, narrow) if y.dtype is wide else y for y in outputs]
    inferred, _ = type_attributes(op, [x.dtype for x in inputs])
    types = [TensorType(dtype, known) for _, _, dtype in output_types(op, inferred | attrs)]
    return apply_all(FOREIGN, *inputs, op=op, attrs=attrs, types=types)


def tf_op(op: str, *inputs: Tensor, known: Shape = None, **attrs: Any) -> Tensor:
    """Apply a TensorFlow operation, and return its first output."""
    return tf_ops(op, *inputs, known=known, **attrs)[0]


def scalar(size: Size, dtype: DType = dtypes.int32) -> Tensor:
    """Return a size as a tensor."""
    known = static_size(size)
    return cast(convert(size), dtype) if known is None else convert(known, dtype)


def vectors(*groups: Sequence[Size], dtype: DType | None = None) -> list[Tensor]:
    """Return each group of sizes as a vector. All have one dtype, by default int32 if that surely fits."""
    known = [[static_size(n) for n in group] for group in groups]
    if dtype is None:
        narrow = all(n is not None and abs(n) < 2**31 for group in known for n in group)
        dtype = dtypes.int32 if narrow else dtypes.int64
    return [
        tf_op("Pack", *(scalar(n, dtype) for n in group), axis=0, known=(len(group),))
        if None in values
        else constant(np.array(values, dtype.numpy), dtype)
        for group, values in zip(groups, known)
    ]


def vector(sizes: Sequence[Size], dtype: DType | None = None) -> Tensor:
    """Return sizes as a vector."""
    return vectors(sizes, dtype=dtype)[0]


def static(sizes: Sequence[Size]) -> Shape:
    """Return what is known of a shape."""
    return tuple(map(static_size, sizes))
