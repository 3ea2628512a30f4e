"""`tf.random.Generator`: a stream of random numbers whose state is a variable."""

from __future__ import annotations

import operator
from typing import Any

from tailrace._src.api.random import families, samplers
from tailrace._src.api.random.seeds import Algorithm, as_algorithm
from tailrace._src.core import dtypes
from tailrace._src.core.context import undistributed, using
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import as_size, dims, larger, product
from tailrace._src.values.streams import entropy, words
from tailrace._src.values.variable import Variable


def _state_size(alg: Any) -> int:
    return 2 if as_algorithm(alg) is Algorithm.THREEFRY else 3


def _as_words(value: Any) -> Tensor:
    """Convert integers to int64, wrapping those that only an unsigned word holds."""
    if isinstance(value, (list, tuple)) and not any(map(is_tensor_like, value)):
        return convert(words(*value))
    tensor = convert(words(value)[0] if isinstance(value, int) else value)
    if not tensor.dtype.is_integer:
        raise TypeError(f"A generator's seed or state must be integers, not {tensor.dtype.name}.")
    return ew.cast(tensor, dtypes.int64)


def _checked_state(state: Any, alg: Any) -> Tensor:
    tensor = _as_words(state)
    tensor.shape.assert_is_compatible_with([_state_size(alg)])
    return ix.refine(tensor, (_state_size(alg),))


def _joined(key: Any, counter: Any) -> Tensor:
    return ix.concat([_as_words(counter), ix.reshape(_as_words(key), [1])], 0)


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """Make a generator's state from an integer of any size, or from a vector of integers."""
    size = _state_size(alg)
    if isinstance(seed, int):
        return convert(words(*(seed >> 64 * i for i in range(size))))
    given = _as_words(seed)
    count = product(dims(given))
    flat = ix.pad(ix.reshape(given, [count]), [larger(size - count, 0)], [0])
    return ix.slice_axis(flat, 0, 0, size)


class Generator:
    """A source of random numbers, independent of the global seed. Use one of the `from_` methods to make it.

    It follows the rules for variables: a function may create one only on its first call.
    """

    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        if (copy_from is None) == (state is None) or (copy_from is None) == (alg is None):
            raise ValueError("Give either `copy_from`, or both `state` and `alg`.")
        if copy_from is not None:
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        self._algorithm = as_algorithm(alg)
        checked = _checked_state(state, alg)
        if not isinstance(state, Variable) or state.dtype is not dtypes.int64:
            state = Variable(checked, trainable=False, name="StateVar")
        self._state_var: Variable = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        """Make a generator with this state. A variable is shared, not copied."""
        return cls(state=state, alg=as_algorithm(alg))

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        """Make a generator from an integer of any size, or from a vector of integers."""
        return cls.from_state(create_rng_state(seed, alg), alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """Make a generator from the operating system's entropy."""
        return cls.from_state(entropy(_state_size(alg)), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        """Make a generator whose state is the vector `counter` followed by the scalar `key`."""
        return cls.from_state(_joined(key, counter), alg)

    def reset(self, state: Any) -> None:
        """Replace the state."""
        self._state_var.assign(_checked_state(state, self._algorithm))

    def reset_from_seed(self, seed: Any) -> None:
        """Go to the state that `from_seed` starts in."""
        self.reset(create_rng_state(seed, self._algorithm))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        """Go to the state that `from_key_counter` starts in."""
        self.reset(_joined(key, counter))

    @property
    def state(self) -> Variable:
        """The variable that holds the state."""
        return self._state_var

    @property
    def algorithm(self) -> int:
        """The number of the `Algorithm`."""
        return self._algorithm.value

    @property
    def key(self) -> Tensor:
        """The last word of the state, which draws do not change."""
        return self._state_var[-1]

    def skip(self, delta: Any) -> Tensor:
        """Move on as if `delta` draws had been made, and return the state from before."""
        old = self._state_var.read_value()
        step = ix.reshape(_as_words(delta) * random.STRIDE, [1])
        self._state_var.assign(old + ix.pad(step, [0], [len(old) - 1]))
        return old

    def _next_key(self) -> Tensor:
        state: Any = self._state_var
        key = random.next_key(state._handle)
        if getattr(state, "_strategy", None) is None:
            return key
        # It was made in a strategy's scope. The copies of its state stay alike, and the draws differ.
        if state._replica is not None:
            return random.fold(key, state._replica._id)
        state.assign(state.read_value())
        return key

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draw from a normal distribution."""
        return samplers.normal(self._next_key(), shape, mean, stddev, dtype)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draw from the part of a normal distribution that is within two deviations of its mean."""
        return samplers.truncated_normal(self._next_key(), shape, mean, stddev, dtype)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        """Draw evenly from [minval, maxval). Integers with both bounds None take any value."""
        return samplers.uniform_or_full(self._next_key(), shape, minval, maxval, dtype)

    def uniform_full_int(self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None) -> Tensor:
        """Draw evenly from all the values of an integer dtype."""
        return samplers.full_integers(self._next_key(), shape, dtype)

    def binomial(
        self, shape: Any, counts: Any, probs: Any, dtype: Any = dtypes.int32, name: str | None = None
    ) -> Tensor:
        """Count the successes in `counts` trials of chance `probs`, which both broadcast to `shape`."""
        return families.binomial(self._next_key(), shape, counts, probs, dtype)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Draw seeds for the stateless functions, as the columns of a matrix [2, count]."""
        return self.uniform_full_int([2, as_size(count)], dtypes.int64)

    def split(self, count: int = 1) -> list[Generator]:
        """Make `count` generators that are independent of this one and of each other."""
        states = self.uniform_full_int([operator.index(count), _state_size(self._algorithm)], dtypes.int64)
        return [Generator.from_state(state, self._algorithm) for state in states]


_global_generator: Generator | None = None


def get_global_generator() -> Generator:
    """Return the shared generator. It is made on first use, from the operating system's entropy."""
    global _global_generator
    if _global_generator is None:
        with using(None), undistributed():
            _global_generator = Generator.from_non_deterministic_state()
    return _global_generator


def set_global_generator(generator: Generator) -> None:
    """Replace the shared generator. Functions traced earlier keep the old one, so prefer to reset that."""
    global _global_generator
    _global_generator = generator


EXPORTS = {
    "Generator": "random.Generator random.experimental.Generator",
    "create_rng_state": "random.create_rng_state random.experimental.create_rng_state",
    "get_global_generator": "random.get_global_generator random.experimental.get_global_generator",
    "set_global_generator": "random.set_global_generator random.experimental.set_global_generator",
}
