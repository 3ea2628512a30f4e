"""Losses that compare the true classes with a random sample of the others, and the samplers behind them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tailrace._src.api.array.joining import concat
from tailrace._src.api.linalg.products import matmul
from tailrace._src.api.math.reductions import reduce_any, reduce_sum
from tailrace._src.api.nn.layers import embedding_lookup
from tailrace._src.api.nn.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits
from tailrace._src.api.random.seeds import stateful_key
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Dims
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import dim


class Candidates(NamedTuple):
    """Sampled classes, and how often each true class and each sampled one is expected in such a sample."""

    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


class _Classes(NamedTuple):
    """A distribution over [0, size): even, or falling like the frequencies of words sorted by rank."""

    size: int
    logarithmic: bool

    def draw(self, key: Tensor, shape: list[int]) -> Tensor:
        u = random.uniform(key, shape, dtypes.float64)
        place = ew.expm1(u * math.log1p(self.size)) if self.logarithmic else u * self.size
        return ew.minimum(ew.cast(place, dtypes.int64), self.size - 1)

    def chance(self, classes: Tensor) -> Tensor:
        rank = ew.cast(classes, dtypes.float64)
        if self.logarithmic:
            return ew.log1p(1 / (rank + 1)) / math.log1p(self.size)
        return ix.full_like(rank, 1 / self.size)


def _distinct(key: Tensor, classes: _Classes, count: int) -> tuple[Tensor, Tensor]:
    """Draw until there are `count` different classes. Returns them, and the number of draws."""

    def attempt(_: Tensor, tries: Tensor, found: Tensor, chosen: Tensor) -> list[Tensor]:
        candidate = classes.draw(random.fold(key, tries), [])
        is_new = ~reduce_any(chosen == candidate)
        chosen = ew.select(is_new & (ix.iota(count) == found), candidate, chosen)
        found = found + ew.cast(is_new, dtypes.int64)
        return [found < count, tries + 1, found, chosen]

    zero = convert(0, dtypes.int64)
    _, tries, _, chosen = loop(attempt, [convert(True), zero, zero, ix.broadcast(zero - 1, [count])])
    return chosen, tries


def _class_numbers(value: Any, shape: Dims) -> Tensor:
    return ix.refine(ew.cast(convert(value), dtypes.int64), shape)


def _sample(
    key: Tensor, true_classes: Any, num_true: int, count: int, unique: bool, range_max: int, logarithmic: bool
) -> Candidates:
    true = _class_numbers(true_classes, (None, num_true))
    if min(count, range_max) < 1 or (unique and count > range_max):
        problem = f"cannot sample {count} {'different classes' if unique else 'classes'} out of {range_max}"
        raise rejection(ShapeError(problem), "candidate_sampler")
    classes = _Classes(range_max, logarithmic)
    sampled, tries = (
        _distinct(key, classes, count) if unique else (classes.draw(key, [count]), convert(count))
    )
    draws = ew.cast(tries, dtypes.float64)

    def expected(wanted: Tensor) -> Tensor:
        chance = classes.chance(wanted)
        at_least_once = -ew.expm1(draws * ew.log1p(-chance))
        return ew.cast(ew.select(tries == count, chance * count, at_least_once), dtypes.float32)

    return Candidates(sampled, expected(true), expected(sampled))


def uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Sample classes evenly from [0, range_max). With `unique`, none is sampled twice."""
    return _sample(stateful_key(seed), true_classes, num_true, num_sampled, unique, range_max, False)


def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Like `uniform_candidate_sampler`, but by Zipf's law: for classes sorted from common to rare."""
    return _sample(stateful_key(seed), true_classes, num_true, num_sampled, unique, range_max, True)


def _targets_and_logits(
    weights: Any, biases: Any, labels: Any, inputs: Any, num_true: int, candidates: Any, without_hits: bool
) -> tuple[Tensor, Tensor]:
    """Return a column for each true class and then for each sampled one."""
    x, labels = ix.refine(convert(inputs), (None, None)), _class_numbers(labels, (None, num_true))
    sampled = _class_numbers(candidates[0], (None,))
    true_count, sampled_count = (ew.cast(ew.stop_gradient(n), x.dtype) for n in candidates[1:])

    def rows(table: Any, ids: Tensor) -> Tensor:
        return ew.cast(embedding_lookup(table, ids), x.dtype)

    # Taking off the logarithm of a class's expected count undoes the sampler's preference for it.
    own = reduce_sum(ix.insert_axes(x, [1]) * rows(weights, labels), -1) + rows(biases, labels)
    others = matmul(x, rows(weights, sampled), transpose_b=True) + rows(biases, sampled)
    own, others = own - ew.log(true_count), ix.refine(others - ew.log(sampled_count), (None, None))
    if without_hits:
        others = ew.select(reduce_any(ix.insert_axes(labels, [2]) == sampled, 1), x.dtype.min, others)
    shares = ix.broadcast(convert(1 / num_true, x.dtype), [dim(others, 0), num_true])
    return concat([shares, ix.full_like(others)], 1), concat([own, others], 1)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """Return each example's noise-contrastive loss: a logistic loss for its true and the sampled classes."""
    sample = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes)
    pair = _targets_and_logits(weights, biases, labels, inputs, num_true, sample, remove_accidental_hits)
    return reduce_sum(sigmoid_cross_entropy_with_logits(*pair), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """Return each example's cross-entropy for a softmax over only its true and the sampled classes."""
    sample = sampled_values or log_uniform_candidate_sampler(
        labels, num_true, num_sampled, True, num_classes, seed
    )
    pair = _targets_and_logits(weights, biases, labels, inputs, num_true, sample, remove_accidental_hits)
    return softmax_cross_entropy_with_logits(*pair)


EXPORTS = {
    "uniform_candidate_sampler": "random.uniform_candidate_sampler",
    "log_uniform_candidate_sampler": "random.log_uniform_candidate_sampler",
    "nce_loss": "nn.nce_loss",
    "sampled_softmax_loss": "nn.sampled_softmax_loss",
}
