"""Objects that make the first value of a variable from its shape and dtype."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from tailrace._src.api.array import creation
from tailrace._src.api.random import samplers
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.streams import words


class Initializer:
    """Its attributes are the arguments of its constructor."""

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that would make this initializer again."""
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Make an initializer from what `get_config` returned."""
        return cls(**{key: value for key, value in config.items() if key != "dtype"})


def _part_shape(shape: Any, /, partition_shape: Any = None, partition_offset: Any = None) -> Any:
    return shape if partition_shape is None else partition_shape


def _dtype(dtype: Any, kinds: str, description: str) -> DType:
    found = dtypes.as_dtype(dtype)
    if found.kind not in kinds:
        raise ValueError(f"`dtype` must be {description}, not {found.name}.")
    return found


def _key(seed: int | None) -> Tensor:
    return stateful_key(None) if seed is None else stateless_key(words(seed, 0))


class Zeros(Initializer):
    """Gives zeros."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return creation.zeros(
            _part_shape(shape, **kwargs), _dtype(dtype, ew.NUMBERS + "b", "numeric or bool")
        )


class Ones(Initializer):
    """Gives ones."""

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return creation.ones(_part_shape(shape, **kwargs), _dtype(dtype, ew.NUMBERS + "b", "numeric or bool"))


class Constant(Initializer):
    """Gives one value everywhere, or as many values as the shape has elements."""

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        if not np.isscalar(value) and not isinstance(value, (list, tuple, np.ndarray)):
            raise TypeError(
                f"`value` must be a Python scalar, list or NumPy array, not {type(value).__name__}."
            )
        self.value, self.support_partition = value, support_partition

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        part = _part_shape(shape, **kwargs)
        if kwargs and not self.support_partition:
            raise ValueError("This initializer was made without `support_partition`.")
        return creation.constant(self.value, dtype, part)

    def get_config(self) -> dict[str, Any]:
        """Return the value, as the argument that would make this initializer again."""
        return {"value": self.value}


class RandomNormal(Initializer):
    """Draws from a normal distribution. With a `seed`, every call gives the same numbers."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        shape, dtype = _part_shape(shape, **kwargs), _dtype(dtype, ew.FLOATS, "floating-point")
        return samplers.normal(_key(self.seed), shape, self.mean, self.stddev, dtype)


class RandomUniform(Initializer):
    """Draws evenly from [minval, maxval). With a `seed`, every call gives the same numbers."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        return samplers.uniform(
            _key(self.seed), _part_shape(shape, **kwargs), self.minval, self.maxval, dtype
        )


EXPORTS = {
    "Zeros": "zeros_initializer",
    "Ones": "ones_initializer",
    "Constant": "constant_initializer",
    "RandomNormal": "random_normal_initializer",
    "RandomUniform": "random_uniform_initializer",
}
