"""`tf.data.IteratorSpec`, with which one trace of a function serves any iterator over like elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import context, using
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.data.chunks import Element
from tailrace._src.data.elements import DatasetSpec, common_spec
from tailrace._src.data.iterators import DatasetIterator
from tailrace._src.data.parts import HANDLE, boxed
from tailrace._src.values.type_spec import TypeSpec


class _AsCursor:
    """Lets a graph read an eager iterator over an indexed dataset as it reads a stream."""

    def __init__(self, iterator: DatasetIterator) -> None:
        self._iterator = iterator

    def has_next(self) -> bool:
        with using(None):
            return bool(self._iterator._has_next())

    def take(self) -> Element | None:
        with using(None):
            return self._iterator._take_eagerly()


class _Described:
    """An iterator as the argument for an `IteratorSpec`. Only a cursor's handle goes into the graph."""

    def __init__(self, spec: IteratorSpec, iterator: DatasetIterator | None) -> None:
        self.spec, self._iterator = spec, iterator

    def __tf_tracing_type__(self, context: Any) -> IteratorSpec:
        return self.spec

    def handle(self) -> Tensor:
        if (iterator := self._iterator) is not None and iterator._opened is None:
            state: Tensor = iterator._state
            return state
        if iterator is not None and context.builder is not None and not iterator._is_eager:
            raise TypeError(
                "An iterator that a `tf.function` has over data in memory cannot be given for an"
                " `IteratorSpec`. Leave out the `input_signature` of the inner function."
            )
        return EagerTensor(boxed(iterator and _AsCursor(iterator)), dtypes.string)


class IteratorSpec(TypeSpec):
    """Describes iterators by the structure of their elements."""

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return DatasetIterator

    @staticmethod
    def from_value(value: DatasetIterator) -> IteratorSpec:
        """Describe an iterator."""
        return IteratorSpec(value.element_spec)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every iterator that fits this spec also fits the other."""
        return bool(self.most_specific_common_supertype([other]) == other)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return the narrowest spec that covers this one and the others, or None."""
        spec = self._element_spec
        for other in others:
            if (
                not isinstance(other, IteratorSpec)
                or (spec := common_spec(spec, other._element_spec)) is None
            ):
                return None
        return IteratorSpec(spec)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the given spec or iterator fits this spec."""
        other = (
            self.from_value(spec_or_value) if isinstance(spec_or_value, DatasetIterator) else spec_or_value
        )
        return isinstance(other, IteratorSpec) and other.is_subtype_of(self)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return an iterator that is a new parameter of the function that is being traced."""
        if placeholder_context is None:
            return _Described(self, None)
        return DatasetIterator(None, placeholder_context.parameter(HANDLE), self._element_spec)

    def to_tensors(self, value: Any) -> list[Any]:
        """Return the iterator's handle, in a list."""
        return [value.handle()]

    def cast(self, value: Any, casting_context: Any) -> Any:
        """Make an iterator fit to be given for this spec."""
        return _Described(self.from_value(value), value) if isinstance(value, DatasetIterator) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IteratorSpec) and DatasetSpec(self._element_spec) == DatasetSpec(
            other._element_spec
        )

    def __hash__(self) -> int:
        return hash(DatasetSpec(self._element_spec))

    def __repr__(self) -> str:
        return f"IteratorSpec({self._element_spec!r},)"


EXPORTS = {"IteratorSpec": "data.IteratorSpec"}
