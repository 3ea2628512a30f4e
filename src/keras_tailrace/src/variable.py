"""Keras's variable, stored in a `tf.Variable`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from keras.src.backend.common.variables import Variable as KerasVariable

import tailrace as tf
from keras_tailrace.src.tensors import tensor
from tailrace._src.autograph.captures import following
from tailrace._src.core.context import context, using
from tailrace._src.core.tensor import Reference
from tailrace._src.primitives.convert import convert


class Variable(KerasVariable):
    """A weight of a layer, optimizer or metric."""

    _value: Any
    # Makes `array * variable` call the variable's operator instead of NumPy's.
    __array_priority__ = 100

    def _initialize(self, value: Any) -> None:
        # Keras makes the global seed's state on first use, which may be in any trace.
        with using(None) if self.name == "seed_generator_state" else contextlib.nullcontext():
            initial = tensor(value, self._dtype)
            self._value = tf.Variable(
                initial,
                trainable=self._trainable,
                name=self.path,
                synchronization=tf.VariableSynchronization[self.synchronization.upper()],
                aggregation=tf.VariableAggregation[self.aggregation.upper()],
            )
        self._value._keras_id = id(self)

    def _initialize_with_initializer(self, initializer: Callable[..., Any]) -> None:
        with using(None):
            value = tensor(initializer(self._shape, dtype=self._dtype), self._dtype)
        self._initialize(value)

    def _direct_assign(self, value: Any) -> None:
        self._value.assign(value)

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> tf.Tensor:
        return tensor(value, dtype)

    def _trackable_variable(self) -> Any:
        """Return what tapes and checkpoints follow in place of this."""
        return self._value

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> tf.Tensor:
        return convert(self.value)

    def __tf_tracing_type__(self, tracing_context: Any) -> _Itself:
        return _Itself(self)

    @property
    def trainable(self) -> bool:
        """Whether training changes this variable."""
        # Whatever trains a variable asks this, and then applies the other two.
        following.depends_on(self, "_trainable", "_regularizer", "_constraint")
        return self._trainable

    @trainable.setter
    def trainable(self, value: Any) -> None:
        self._trainable = bool(value)
        if value and self._value is not None:
            # A layer that was built frozen can be thawed, and tapes must then watch it.
            cell = self._value._cell
            cell._type = cell._type._replace(trainable=True)

    @property
    def handle(self) -> Any:
        """The storage, which is the same object for every name of this variable."""
        return self._value._cell

    def numpy(self) -> Any:
        """Return a copy of the current value."""
        return self.value.numpy()

    def ref(self) -> Reference:
        """Return a hashable reference to this variable."""
        return Reference(self)

    def __iter__(self) -> Iterator[tf.Tensor]:
        return iter(convert(self.value))

    def __repr__(self) -> str:
        with using(None) if context.builder else contextlib.nullcontext():
            return super().__repr__()


class _Itself:
    """The type of a Keras variable as an argument: the traced function gets that very variable."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def is_subtype_of(self, other: object) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Sequence[object]) -> _Itself | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: Any) -> Variable:
        return self.variable

    def to_tensors(self, value: Any) -> list[Any]:
        return []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.variable is other.variable

    def __hash__(self) -> int:
        return id(self.variable)

    def __repr__(self) -> str:
        return f"Variable({self.variable.path})"
