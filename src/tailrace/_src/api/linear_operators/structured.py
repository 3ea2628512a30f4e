"""What the library's own operators share: their shapes and fields follow from a table of their arguments."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from tailrace._src.api.array.joining import concat
from tailrace._src.api.array.shaping import broadcast_dynamic_shape, broadcast_static_shape
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import HINTS, Hint, LinearOperator, implied
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield value


class Structured(LinearOperator):
    """An operator whose batch is the broadcast of its arguments' batches."""

    # The arguments with batch axes, and how many other axes they have. Each is kept under "_" and its name.
    _RANKS: ClassVar[Mapping[str, int]] = {}

    def _start(self, dtype: Any, arguments: dict[str, Any], default_name: str = "", **facts: Hint) -> None:
        """Finish a constructor, given its `locals()` on entry and the hints that the structure implies."""
        hints = {name: arguments[name] for name in HINTS}
        for name, fact in facts.items():
            if fact is not None:
                reason = f"`{name}` is always {fact} for this {type(self).__name__}."
                hints[name] = implied(hints[name], fact, reason)
        LinearOperator.__init__(
            self, dtype, name=arguments["name"] or default_name, parameters=arguments, **hints
        )
        # No argument changes its static shape. Working it out now also refuses batches that do not broadcast.
        self._static_shape = self._static_batch().concatenate(self._matrix_shape(mx.static_length))

    @abc.abstractmethod
    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        """Return the numbers of rows and columns, from the lengths that `measure` gives."""

    def _batched(self) -> Iterator[tuple[Any, slice]]:
        """Yield each tensor or operator, and the part of its shape that is batch."""
        for name, rank in self._experimental_parameter_ndims_to_matrix_ndims.items():
            for value in _leaves(self._field(name)):
                yield value, slice(-2 if isinstance(value, LinearOperator) else -rank or None)

    def _static_batch(self) -> TensorShape:
        return functools.reduce(
            broadcast_static_shape, (TensorShape(x.shape)[axes] for x, axes in self._batched())
        )

    def _dynamic_batch(self) -> Tensor:
        return functools.reduce(
            broadcast_dynamic_shape, (mx.shape_tensor(x)[axes] for x, axes in self._batched())
        )

    def _shape(self) -> TensorShape:
        return self._static_shape

    def _shape_tensor(self) -> Tensor:
        return concat([self._dynamic_batch(), mx.sizes_tensor(self._matrix_shape(mx.length))], 0)

    def _spread(self, x: Tensor, rank: int) -> Tensor:
        """Broadcast all but the last `rank` axes of `x` against the operator's batch."""
        return x if self.tensor_rank == 2 else mx.spread(x, self.batch_shape_tensor(), rank)

    @property
    def _composite_tensor_fields(self) -> tuple[str, ...]:
        return (*self._composite_tensor_prefer_static_fields, *self._RANKS)

    @property
    def _experimental_parameter_ndims_to_matrix_ndims(self) -> Mapping[str, Any]:
        return self._RANKS


def all_have(operators: Iterable[LinearOperator], hint: str) -> Hint:
    """Return True if every operator has a property, and else None."""
    return all(getattr(x, hint) for x in operators) or None


def checked(operators: Any) -> list[LinearOperator]:
    """Return one or more operators of one dtype as a list."""
    if not isinstance(operators, Iterable):
        raise TypeError(f"Expected a list of operators, got {type(operators).__name__}.")
    found = list(operators)
    if not found:
        raise ValueError("Expected a list of at least one operator, but it is empty.")
    for x in found:
        if not isinstance(x, LinearOperator):
            raise TypeError(f"Expected a LinearOperator, got {type(x).__name__}.")
    if len({x.dtype for x in found}) > 1:
        raise TypeError(
            f"Expected all operators to have the same dtype, got {[x.dtype.name for x in found]}."
        )
    return found


def joined_names(operators: Sequence[LinearOperator], separator: str) -> str:
    """Return the default name of an operator that is made of others."""
    return separator.join(x.name for x in operators)


def commuting_hints(a: LinearOperator, b: LinearOperator) -> dict[str, Any]:
    """Return the hints of the product of two square operators that commute."""
    is_hermitian = all_have((a, b), "is_self_adjoint")
    return {
        "is_non_singular": all_have((a, b), "is_non_singular"),
        "is_self_adjoint": is_hermitian,
        "is_positive_definite": is_hermitian and all_have((a, b), "is_positive_definite"),
    }
