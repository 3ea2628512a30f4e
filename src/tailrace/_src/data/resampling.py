"""`Dataset.rejection_resample`: leaving out elements so that the classes of the rest have given shares."""

from __future__ import annotations

from typing import Any

from tailrace._src.autograph.conversion import converted
from tailrace._src.core import dtypes
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dim

# While the shares of the source are estimated, each class counts as seen so many times from the start.
_PRIOR_COUNT = 10
# `Dataset.random` gives numbers below this.
_DRAWS = 2.0**32


def _shares(value: Any, name: str) -> Tensor:
    shares = ew.cast(convert(value, None, dtypes.float64), dtypes.float64)
    if shares.shape.rank != 1:
        raise ValueError(f"`{name}` must be a vector, but has shape {shares.shape}.")
    return shares


def resampled(dataset: Any, class_func: Any, target_dist: Any, initial_dist: Any, seed: Any) -> Any:
    """Return the dataset of the class and the element, for each element that is kept."""
    target, is_tuple = _shares(target_dist, "target_dist"), type(dataset.element_spec) is tuple

    def label(*parts: Any) -> tuple[Any, Any]:
        return converted(class_func)(*parts), parts if is_tuple else parts[0]

    def chance(kind: Tensor, found: Tensor) -> Tensor:
        # The class that is rarest beside its target is always kept.
        ratios = ew.select(found > 0, target / found, 0)
        share: Tensor = gather(ratios, [kind]) / reduce(ratios, [0], "maximum")
        return share

    def estimate(counts: Tensor, pair: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        counts += ew.cast(ix.iota(dim(target, 0), pair[0].dtype) == pair[0], dtypes.float64)
        return counts, (chance(pair[0], counts), pair)

    labelled = dataset.map(label)
    if initial_dist is None:
        rated = labelled.scan(ix.full_like(target, _PRIOR_COUNT), estimate)
    else:
        initial = _shares(initial_dist, "initial_dist")
        initial.shape.assert_is_compatible_with(target.shape)
        rated = labelled.map(lambda kind, element: (chance(kind, initial), (kind, element)))
    drawn = dataset.zip(rated, dataset.random(seed, rerandomize_each_iteration=seed is None))
    kept = drawn.filter(lambda rating, draw: ew.cast(draw, dtypes.float64) < rating[0] * _DRAWS)
    return kept.map(lambda rating, _: rating[1])
