"""`Optional`: an element, or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, errors
from tailrace._src.core.tensor import Tensor
from tailrace._src.data import elements
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.convert import convert
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import CompositeTensor, TypeSpec


def blank(spec: Any) -> list[Tensor]:
    """Return tensors that stand in for an element that is not there."""
    return [ix.zeros([n or 0 for n in t.shape or ()], t.dtype) for t in elements.types_of(spec)]


class Optional(CompositeTensor):
    """A value that may be absent, such as the next element of an iterator."""

    def __init__(self, is_there: Tensor, tensors: Sequence[Tensor], spec: Any) -> None:
        self._is_there, self._tensors, self._spec = is_there, tensors, spec

    @staticmethod
    def from_value(value: Any) -> Optional:
        """Return an optional that holds a tensor, or a structure of them."""
        element = elements.as_element(value)
        return Optional(convert(True), elements.flat(element), elements.spec_of(element))

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        """Return an optional that could hold such a value, and does not."""
        return Optional(convert(False), blank(element_spec), element_spec)

    @property
    def element_spec(self) -> Any:
        """The specs of the value, in its structure."""
        return self._spec

    def has_value(self, name: str | None = None) -> Tensor:
        """Return whether there is a value."""
        return self._is_there

    def get_value(self, name: str | None = None) -> Any:
        """Return the value, or raise InvalidArgumentError."""
        check(self._is_there, lambda: errors.invalid("The given optional does not have a value."))
        return elements.packer(self._spec)(self._tensors)

    @property
    def _type_spec(self) -> OptionalSpec:
        return OptionalSpec(self._spec)


class OptionalSpec(TypeSpec):
    """Describes optionals by the specs of their value."""

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        """Describe an optional."""
        return OptionalSpec(value.element_spec)

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return Optional

    def _serialize(self) -> Any:
        return (self._element_spec,)

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [
            TensorSpec((), dtypes.bool_),
            *(TensorSpec(t.shape, t.dtype) for t in elements.types_of(self._element_spec)),
        ]

    def _to_components(self, value: Optional) -> list[Tensor]:
        return [value._is_there, *value._tensors]

    def _from_components(self, components: Any) -> Optional:
        return Optional(components[0], components[1:], self._element_spec)


EXPORTS = {"Optional": "experimental.Optional data.experimental.Optional", "OptionalSpec": "OptionalSpec"}
