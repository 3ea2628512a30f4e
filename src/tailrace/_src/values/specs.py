"""Descriptions of tensors: `TensorSpec`, and the protocols that it follows."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, nest, types
from tailrace._src.core.context import using
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import CellType, TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.variable import Variable, has_storage


class TraceType(abc.ABC):
    """Decides which arguments share a trace. An object gives its own with `__tf_tracing_type__`."""

    @abc.abstractmethod
    def is_subtype_of(self, other: Any) -> bool:
        """Whether a trace for the other type also serves this one."""

    @abc.abstractmethod
    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return the narrowest type that covers this one and the others, or None."""

    @abc.abstractmethod
    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return what the function is given while it is traced."""

    def to_tensors(self, value: Any) -> list[Any]:
        """Return the tensors in a value, in the order in which `placeholder_value` makes placeholders."""
        return []

    def cast(self, value: Any, cast_context: Any) -> Any:
        """Convert a value to this type."""
        return value

    @abc.abstractmethod
    def __hash__(self) -> int: ...

    @abc.abstractmethod
    def __eq__(self, other: object) -> bool: ...


class TypeSpec(TraceType):
    """Describes a set of values. Unless a subclass says otherwise, it covers only equal specs."""

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value that fits this spec also fits the other."""
        return bool(self == other)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return the narrowest spec that covers this one and the others, or None."""
        return self if all(self == other for other in others) else None

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the given spec or value fits this spec."""
        is_spec = isinstance(spec_or_value, TypeSpec)
        return self.is_subtype_of(spec_or_value if is_spec else type_spec_from_value(spec_or_value))


class TensorSpec(TypeSpec):
    """Describes tensors by a dtype and a shape, parts of which may be unknown."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape, self._dtype, self._name = TensorShape(shape), dtypes.as_dtype(dtype), name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        """Describe a tensor."""
        if not is_tensor_like(tensor):
            raise ValueError(f"`tensor` should be a tf.Tensor, but got a {type(tensor).__name__}.")
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        """Copy a spec, perhaps under another name."""
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def shape(self) -> TensorShape:
        """The shape, as far as it is fixed."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype."""
        return self._dtype

    @property
    def name(self) -> str | None:
        """The name, if it has one."""
        return self._name

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return Tensor

    @property
    def _type(self) -> TensorType:
        return TensorType(self._dtype, self._shape._dims)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether some tensor fits both this spec and the given spec or tensor."""
        if not isinstance(spec_or_tensor, TensorSpec) and not is_tensor_like(spec_or_tensor):
            return False
        return self._dtype == spec_or_tensor.dtype and self._shape.is_compatible_with(spec_or_tensor.shape)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every tensor that fits this spec also fits the other."""
        return (
            isinstance(other, TensorSpec)
            and self._dtype is other._dtype
            and (not self._name or not other._name or self._name == other._name)
            and self._shape.is_subtype_of(other._shape)
        )

    def most_specific_common_supertype(self, others: Sequence[Any]) -> TensorSpec | None:
        """Return the narrowest spec that covers this one and the others, or None."""
        shape = self._shape._dims
        for other in others:
            if not isinstance(other, TensorSpec) or other._dtype is not self._dtype:
                return None
            shape = types.join_shapes(shape, other._shape._dims)
        name = self._name if all(other._name == self._name for other in others) else None
        return TensorSpec(shape, self._dtype, name)

    def most_specific_compatible_type(self, other: Any) -> TensorSpec:
        """Return the narrowest spec that covers both."""
        if (joined := self.most_specific_common_supertype([other])) is None:
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}")
        return joined

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return a new parameter of the function that is being traced."""
        return placeholder_context.parameter(self._type, self._name)

    def to_tensors(self, value: Any) -> list[Any]:
        """Return the tensor, in a list."""
        return [value]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and (self._type, self._name) == (other._type, other._name)

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self._shape}, dtype={self._dtype!r}, name={self._name!r})"


class VariableSpec(TypeSpec):
    """Describes variables. Arguments with the same `alias_id` are one variable."""

    value_type = Variable

    def __init__(self, type_: CellType, alias_id: int | None = None) -> None:
        self._type, self.alias_id = type_, alias_id
        self.shape, self.dtype, self.trainable = TensorShape(type_.shape), type_.dtype, type_.trainable

    def placeholder_value(self, placeholder_context: Any) -> Variable:
        """Return a new variable that fits."""
        with using(None):
            sizes = [n or 0 for n in self._type.shape or ()]
            return Variable(ix.zeros(sizes, self.dtype), self.trainable, shape=self.shape)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, VariableSpec) and self._type == other._type and self.alias_id == other.alias_id
        )

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype!r}, trainable={self.trainable}"
        return f"VariableSpec({facts}, alias_id={self.alias_id})"


class CompositeSpec(TypeSpec):
    """Describes objects made of tensors, such as `IndexedSlices`, that are like a given one."""

    def __init__(self, example: Any) -> None:
        self.value_type, self._example = type(example), example
        parts = nest.flatten(example, expand_composites=True)
        self._parts = tuple(TensorSpec.from_tensor(x) if isinstance(x, Tensor) else x for x in parts)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return the object that this spec was made from."""
        return self._example

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CompositeSpec) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.value_type)

    def __repr__(self) -> str:
        return f"{self.value_type.__name__}Spec({', '.join(map(repr, self._parts))})"


def type_spec_from_value(value: Any) -> Any:
    """Return the spec that describes a tensor, variable or composite, or anything that converts to one."""
    if has_storage(value):
        return VariableSpec(value._cell._type)
    if isinstance(value, Composite):
        return CompositeSpec(value)
    try:
        return TensorSpec.from_tensor(convert(value))
    except ValueError:
        raise TypeError(f"Could not build a TypeSpec for {value!r:.100} of type {type(value)}.") from None


EXPORTS = {
    "TensorSpec": "TensorSpec",
    "TraceType": "types.experimental.TraceType",
    "TypeSpec": "TypeSpec",
    "type_spec_from_value": "type_spec_from_value",
}
