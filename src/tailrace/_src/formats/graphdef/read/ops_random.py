"""Random ops. They draw from tailrace's generator, so they match TensorFlow in distribution only."""

from __future__ import annotations

from tailrace._src.api.array.gathering import where
from tailrace._src.api.nn import sampling
from tailrace._src.api.random import families, samplers
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import dims


def _own_seed(seed: int, seed2: int) -> int | None:
    """An op without seeds follows `tf.random.set_seed`. One with seeds has a stream of its own."""
    return (seed * random.STRIDE + seed2) % 2**63 if seed or seed2 else None


def _next_key(seed: int, seed2: int) -> Tensor:
    return stateful_key(_own_seed(seed, seed2))


def _key_and_counter(seed: Tensor) -> list[Tensor]:
    return [ix.reshape(stateless_key(seed), [1]), ix.zeros([2], dtypes.uint64)]


def _key(key: Tensor, counter: Tensor) -> Tensor:
    """Join a key and a counter. With a counter of zero, a seed draws what it does in `tf.random`."""
    own, low = (ix.take(ix.refine(x, (None,)), 0) for x in (key, counter))
    return ew.select(low == 0, own, random.fold(own, low))


# Each takes a key, the op's inputs other than its seeds, and a dtype.
_DRAWS: dict[str, Converter] = {
    "uniform": lambda key, shape, dtype: samplers.uniform(key, shape, 0, None, dtype),
    "integers": lambda key, shape, low, high, dtype: samplers.uniform(key, shape, low, high, low.dtype),
    "bits": samplers.full_integers,
    "normal": lambda key, shape, dtype: samplers.normal(key, shape, 0, 1, dtype),
    "truncated": lambda key, shape, dtype: samplers.truncated_normal(key, shape, 0, 1, dtype),
    "shuffle": lambda key, x, dtype: samplers.shuffle(key, x),
    "gamma": lambda key, shape, alpha, dtype: families.gamma(
        key, shape, alpha, None, alpha.dtype, whole=False
    ),
    "whole gamma": lambda key, shape, alpha, dtype: families.gamma(
        key, shape, alpha, None, dtype, whole=True
    ),
    "poisson": lambda key, shape, rate, dtype: families.poisson(key, shape, rate, dtype, whole=False),
    "whole poisson": lambda key, shape, rate, dtype: families.poisson(key, shape, rate, dtype, whole=True),
    "binomial": families.binomial,
}


def _stateful(name: str, default: DType | None = None) -> Converter:
    return lambda *inputs, seed=0, seed2=0, dtype=default: _DRAWS[name](
        _next_key(seed, seed2), *inputs, dtype
    )


def _seeded(name: str, default: DType | None = dtypes.float32) -> Converter:
    return lambda first, seed, *rest, dtype=default: _DRAWS[name](stateless_key(seed), first, *rest, dtype)


def _keyed(name: str, default: DType | None = dtypes.float32) -> Converter:
    return lambda first, key, counter, algorithm, *rest, dtype=default: _DRAWS[name](
        _key(key, counter), first, *rest, dtype
    )


def _gamma_gradient(alpha: Tensor, draw: Tensor) -> Tensor:
    rule = (random.moving_with_alpha.gradient or ())[1]
    assert rule is not None
    return rule(ix.full_like(draw, 1), draw, draw, alpha)  # type: ignore[no-any-return]


def _candidates(sampler: Converter) -> Converter:
    return lambda classes, *, num_true, num_sampled, unique, range_max, seed=0, seed2=0: sampler(
        classes, num_true, num_sampled, unique, range_max, _own_seed(seed, seed2)
    )


@op(classes=2, sampled=1)
def _accidental_hits(
    classes: Tensor, sampled: Tensor, *, num_true: int, seed: int = 0, seed2: int = 0
) -> list[Tensor]:
    hits = where(ix.insert_axes(classes, [2]) == sampled)
    rows, lowest = ix.take(hits, 0, 1), convert(dtypes.float32.min, dtypes.float32)
    return [ew.cast(rows, dtypes.int32), ix.take(hits, 2, 1), ix.broadcast(lowest, dims(rows))]


OPS: dict[str, Converter] = {
    "RandomUniform": _stateful("uniform"),
    "RandomUniformInt": _stateful("integers"),
    "RandomStandardNormal": _stateful("normal"),
    "TruncatedNormal": _stateful("truncated"),
    "RandomShuffle": _stateful("shuffle"),
    "RandomGamma": _stateful("gamma"),
    "RandomGammaGrad": _gamma_gradient,
    "RandomPoissonV2": _stateful("poisson", dtypes.int64),
    "Multinomial": lambda logits, count, *, seed=0, seed2=0, output_dtype=dtypes.int64: samplers.categorical(
        _next_key(seed, seed2), logits, count, output_dtype
    ),
    "UniformCandidateSampler": _candidates(sampling.uniform_candidate_sampler),
    "LogUniformCandidateSampler": _candidates(sampling.log_uniform_candidate_sampler),
    "ComputeAccidentalHits": _accidental_hits,
    "StatelessRandomGetKeyCounter": _key_and_counter,
    "StatelessRandomGetAlg": lambda: ix.size_tensor(1, dtypes.int32),
    "StatelessRandomUniform": _seeded("uniform"),
    "StatelessRandomUniformInt": _seeded("integers", None),
    "StatelessRandomUniformFullInt": _seeded("bits", dtypes.uint64),
    "StatelessRandomNormal": _seeded("normal"),
    "StatelessTruncatedNormal": _seeded("truncated"),
    "StatelessRandomGammaV2": _seeded("whole gamma", None),
    "StatelessRandomPoisson": _seeded("whole poisson", None),
    "StatelessRandomBinomial": _seeded("binomial", dtypes.int64),
    "StatelessMultinomial": lambda logits, count, seed, *, output_dtype=dtypes.int64: samplers.categorical(
        stateless_key(seed), logits, count, output_dtype
    ),
    "StatelessRandomUniformV2": _keyed("uniform"),
    "StatelessRandomUniformIntV2": _keyed("integers", None),
    "StatelessRandomUniformFullIntV2": _keyed("bits", dtypes.uint64),
    "StatelessRandomNormalV2": _keyed("normal"),
    "StatelessTruncatedNormalV2": _keyed("truncated"),
    "StatelessRandomGammaV3": _keyed("whole gamma", None),
    "StatelessShuffle": _keyed("shuffle", None),
}
