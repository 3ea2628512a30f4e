"""Embeddings of bags of ids: the rows of a sparse or ragged tensor."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.math.reductions import safe_sqrt
from tailrace._src.api.math.segments import unsorted_segment_sum
from tailrace._src.api.nn.layers import embedding_lookup
from tailrace._src.api.sparse.entries import Entries, as_sparse, bound_of, sparse_if_ragged, sparse_op
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather, nonzero
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_sizes, dims, expect_same, product
from tailrace._src.values.sparse import SparseTensor


def _weights(ids: SparseTensor, weights: Any) -> Tensor | None:
    if weights is None:
        return None
    values, what = as_sparse(sparse_if_ragged(weights)).values, "the numbers of ids and of weights"
    return expect_same(values, dims(ids.values), dims(values), "embedding_lookup_sparse", what)


def _against(x: Tensor, rows: Tensor) -> Tensor:
    return ix.insert_axes(x, range(1, rank_of(rows)))


@op
def _pooled(rows: Tensor, weights: Tensor | None, bags: Tensor, count: Any, combiner: str | None) -> Tensor:
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f"combiner must be one of 'mean', 'sqrtn' or 'sum', got {combiner}")
    wide = ew.widened(rows)
    each = ew.cast(ix.full_like(bags, 1) if weights is None else weights, wide.dtype)
    totals = unsorted_segment_sum(wide if weights is None else wide * _against(each, rows), bags, count)
    if combiner != "sum":
        sizes = unsorted_segment_sum(each * each if combiner == "sqrtn" else each, bags, count)
        sizes = _against(safe_sqrt(sizes) if combiner == "sqrtn" else sizes, rows)
        totals = ew.select(sizes == 0, 0, totals / ew.select(sizes == 0, 1, sizes))
    return ew.cast(totals, rows.dtype)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Combine the embeddings of each row's ids by "mean", the default, "sum" or "sqrtn".

    The result ends at the last row that has an id. `allow_fast_lookup` is a hint that is not needed.
    """
    ids = as_sparse(sparse_if_ragged(sp_ids))
    bags, rows = ix.take(ids.indices, 0, 1), embedding_lookup(params, ids.values, max_norm)
    return _pooled(rows, _weights(ids, sp_weights), bags, bound_of(bags), combiner)


@sparse_op
def _bags(ids: SparseTensor) -> tuple[Tensor, Tensor]:
    """Number the bags, which lie along the last axis. Return each id's bag, and how many there are."""
    entries = Entries.of(ids, "safe_embedding_lookup_sparse")
    outer = entries.along(range(entries.rank - 1))
    return outer.keys("safe_embedding_lookup_sparse"), convert(product(outer.sizes), ids.indices.dtype)


@op
def _in_shape(pooled: Tensor, default: Tensor | None, bags: Tensor, dense_shape: Tensor) -> Tensor:
    if default is not None:
        is_empty = unsorted_segment_sum(ix.full_like(bags, 1), bags, dims(pooled)[0]) == 0
        pooled = ew.select(_against(is_empty, pooled), default, pooled)
    return ix.reshape(pooled, [*as_sizes(dense_shape)[:-1], *dims(pooled)[1:]])


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Like `embedding_lookup_sparse`, along the last axis. An empty bag is 0, or `default_id`'s embedding.

    Negative ids are left out, and unless `combiner` is "sum", so are those whose weight is not positive.
    """
    ids = as_sparse(sparse_if_ragged(sparse_ids))
    (bags, count), weights = _bags(ids), _weights(ids, sparse_weights)
    kept = [
        nonzero(
            ids.values >= 0 if weights is None or combiner == "sum" else (ids.values >= 0) & (weights > 0)
        )
    ]
    bags, weights = gather(bags, kept), None if weights is None else gather(ew.identity(weights), kept)
    rows = embedding_lookup(embedding_weights, gather(ids.values, kept), max_norm)
    default = None if default_id is None else embedding_lookup(embedding_weights, [default_id], max_norm)
    return _in_shape(_pooled(rows, weights, bags, count, combiner), default, bags, ids.dense_shape)


EXPORTS = {
    "embedding_lookup_sparse": "nn.embedding_lookup_sparse",
    "safe_embedding_lookup_sparse": "nn.safe_embedding_lookup_sparse",
}
