"""Scaled dot-product attention, and its gradient.

The operands are the query [batch, rows, heads, depth], the key [batch, columns, heads, depth], the value
[batch, columns, heads, width], a scale, perhaps a bias, and perhaps a boolean mask. The last three
broadcast to the logits, [batch, heads, rows, columns]. The logits, scale and bias are at least float32.
The gradient takes only these operands, so that no back end has to keep the logits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tailrace._src.core.dispatch import apply, apply_all
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType, Type, broadcast_shapes, compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.linalg.matmul import MATMUL, contract, transposed
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.softmax import softmax
from tailrace._src.primitives.sizes import dim

# Swaps the heads with the rows or columns, either way.
SWAP_HEADS = (0, 2, 1, 3)


def _infer(query: Type, key: Type, value: Type, *terms: Type, **how: Any) -> TensorType:
    dtype = ew.common_dtype([query, key, value], ew.FLOATS)
    shapes = [ix.known_dims(x) for x in (query, key, value)]
    if any(len(shape) != 4 for shape in shapes):
        raise ShapeError(f"expected three tensors of rank 4, not {shapes}")
    q, k, v = (tuple(shape[axis] for axis in SWAP_HEADS) for shape in shapes)
    logits = MATMUL.infer(TensorType(dtype, q), TensorType(dtype, (*k[:2], k[3], k[2])), 2, 1)
    for x in terms:
        if not compatible(broadcast_shapes(logits.shape, x.shape), logits.shape):
            raise ShapeError(
                f"a scale, bias or mask of shape {x.shape} does not fit logits of shape {logits.shape}"
            )
    result = MATMUL.infer(logits, TensorType(dtype, v), 2, 1)
    return TensorType(dtype, tuple(result.shape[axis] for axis in SWAP_HEADS))


def masks(query: Tensor, key: Tensor, terms: Sequence[Tensor], causal: bool) -> list[Tensor]:
    """Return the conditions under which a row may attend to a column."""
    found = [x for x in terms if x.dtype.is_bool]
    if causal:
        found.append(ix.iota(dim(key, 1)) <= ix.insert_axes(ix.iota(dim(query, 1)), [1]))
    return found


def masked(logits: Tensor, conditions: Sequence[Tensor]) -> Tensor:
    """Hide some logits. They stay finite, so that a row with nothing to attend to gives no NaN."""
    for condition in conditions:
        logits = ew.select(condition, logits, logits.dtype.min / 2)
    return logits


class _Scores(NamedTuple):
    products: Tensor
    # The logits as fractions of the cap, if there is one.
    capped: Tensor | None
    masks: list[Tensor]
    weights: Tensor


def _scores(
    query: Tensor, key: Tensor, scale: Tensor, terms: Sequence[Tensor], causal: bool, cap: float | None
) -> _Scores:
    products = ew.widened(contract(ix.transpose(query, SWAP_HEADS), ix.transpose(key, (0, 2, 3, 1)), 2))
    logits, capped = products * scale, None
    if terms and terms[0].dtype.is_floating:
        logits += terms[0]
    if cap is not None:
        capped = ew.tanh(logits / cap)
        logits = capped * cap
    conditions = masks(query, key, terms, causal)
    return _Scores(products, capped, conditions, softmax(masked(logits, conditions)))


def _attend(query: Tensor, key: Tensor, value: Tensor, scale: Tensor, *terms: Tensor, **how: Any) -> Tensor:
    weights = ew.cast(_scores(query, key, scale, terms, **how).weights, value.dtype)
    return ix.transpose(contract(weights, ix.transpose(value, SWAP_HEADS), 2), SWAP_HEADS)


def _gradients(g: Tensor, *operands: Tensor, wanted: Sequence[int], **how: Any) -> list[Tensor]:
    query, key, value, scale, *terms = operands
    scores = _scores(query, key, scale, terms, **how)
    g, q, k, v = (ix.transpose(x, SWAP_HEADS) for x in (g, query, key, value))
    by_weights = ew.widened(contract(g, transposed(v), 2))
    by_logits = (by_weights - reduce(by_weights * scores.weights, [3], keepdims=True)) * scores.weights
    for condition in reversed(scores.masks):
        by_logits = ew.select(condition, by_logits, 0)
    if scores.capped is not None:
        by_logits *= 1 - scores.capped * scores.capped
    by_products = ew.cast(by_logits * scale, g.dtype)
    rules = [
        lambda: ix.transpose(contract(by_products, k, 2), SWAP_HEADS),
        lambda: ix.transpose(contract(transposed(q), by_products, 2), (0, 3, 1, 2)),
        lambda: ix.transpose(contract(transposed(ew.cast(scores.weights, g.dtype)), g, 2), SWAP_HEADS),
        lambda: ix.sum_like(by_logits * scores.products, scale),
        lambda: ix.sum_like(by_logits, terms[0]),
    ]
    return [rules[position]() for position in wanted]


def _infer_gradients(g: Type, *operands: Type, wanted: Sequence[int], **how: Any) -> list[Type]:
    if not compatible(_infer(*operands).shape, g.shape):
        raise ShapeError(f"a gradient of shape {g.shape} does not fit the result")
    return [operands[position] for position in wanted]


def _backward(record: Record, gs: Sequence[Tensor], wanted: Sequence[bool], sums: Any) -> list[Tensor | None]:
    positions = tuple(i for i, is_wanted in enumerate(wanted) if is_wanted)
    found = iter(apply_all(ATTENTION_GRAD, *gs, *record.operands, wanted=positions, **record.attrs))
    return [next(found) if is_wanted else None for is_wanted in wanted]


ATTENTION = Primitive("attention", _infer, backward=_backward, expand=_attend)
# It gives the gradients for the operands at the `wanted` positions.
ATTENTION_GRAD = Primitive("attention_grad", _infer_gradients, expand=_gradients, multiple=True)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    causal: bool = False,
    cap: float | None = None,
) -> Tensor:
    """Return [batch, rows, heads, width]. With `causal`, no row attends to a later column.

    With `cap`, the logits are squashed to within that by a tanh, after the bias is added.
    """
    terms = [x for x in (bias, mask) if x is not None]
    return apply(ATTENTION, query, key, value, scale, *terms, causal=causal, cap=cap)
