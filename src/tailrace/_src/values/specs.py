"""The specs of tensors, variables and the library's own composites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.core import dtypes, nest, types
from tailrace._src.core.context import setting, using
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import CellType, ListType, TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.sizes import Size, dim
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.tensor_array import TensorArray
from tailrace._src.values.type_spec import BatchableTypeSpec, TypeSpec
from tailrace._src.values.variable import Variable, has_storage


class DenseSpec(TypeSpec):
    """Describes values that have a dtype and a shape, parts of which may be unknown."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape, self._dtype, self._name = TensorShape(shape), dtypes.as_dtype(dtype), name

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

    def _serialize(self) -> Any:
        return self._shape, self._dtype, self._name

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the given spec or value has this dtype, and can have this shape."""
        if not isinstance(spec_or_value, DenseSpec) and not is_tensor_like(spec_or_value):
            return False
        return self._dtype == spec_or_value.dtype and self._shape.is_compatible_with(spec_or_value.shape)


class TensorSpec(DenseSpec, BatchableTypeSpec):
    """Describes tensors by a dtype and a shape, parts of which may be unknown."""

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the given spec or tensor has this dtype, and can have this shape."""
        return super().is_compatible_with(spec_or_tensor)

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
    def value_type(self) -> type:
        """The class of the values that are described."""
        return Tensor

    @property
    def _type(self) -> TensorType:
        return TensorType(self._dtype, self._shape._dims)

    @property
    def _component_specs(self) -> TensorSpec:
        return self

    def _to_components(self, value: Any) -> Tensor:
        return convert(value, self._dtype)

    def _from_components(self, components: Any) -> Any:
        return components

    def _as_composite(self) -> None:
        return None

    def _batch(self, batch_size: int | None) -> TensorSpec:
        return TensorSpec(TensorShape([batch_size]).concatenate(self._shape), self._dtype)

    def _unbatch(self) -> TensorSpec:
        if self._shape.rank == 0:
            raise ValueError("Unbatching a tensor is only supported for rank >= 1")
        return TensorSpec(self._shape[1:], self._dtype)

    _is_stackable = True

    def _row_count(self, value: Tensor) -> Size:
        return ix.row_count(value) if value._type.shape is None else dim(value, 0)

    def _row(self, value: Tensor, index: Size) -> Tensor:
        return ix.take_row(value, index)

    def _to_pieces(self, value: Tensor) -> list[Tensor]:
        return [ix.insert_axes(value, [0])]

    def _from_pieces(self, pieces: Iterator[Tensor], count: int | None) -> Tensor:
        return ix.refine(next(pieces), self._batch(count)._shape._dims)

    def _without_tensor_names(self) -> TensorSpec:
        return TensorSpec(self._shape, self._dtype)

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


class VariableSpec(DenseSpec):
    """Describes variables. Arguments with the same `alias_id` are one variable."""

    value_type = Variable

    def __init__(
        self, shape: Any, dtype: Any = dtypes.float32, trainable: bool = True, alias_id: int | None = None
    ) -> None:
        super().__init__(shape, dtype)
        self.trainable, self.alias_id = trainable, alias_id

    @classmethod
    def of(cls, type_: CellType, alias_id: int | None = None) -> VariableSpec:
        """Describe the variables whose cells have this type."""
        return cls(type_.shape, type_.dtype, type_.trainable, alias_id)

    @classmethod
    def from_value(cls, value: Any) -> VariableSpec:
        """Describe a variable."""
        return cls(value.shape, value.dtype, value.trainable)

    @property
    def _type(self) -> CellType:
        return CellType(self._dtype, self._shape._dims, self.trainable)

    def _serialize(self) -> Any:
        return self._shape, self._dtype, self.trainable, self.alias_id

    def _as_composite(self) -> None:
        return None

    def to_tensors(self, value: Any) -> list[Any]:
        """Return nothing: a graph is given a variable's storage, and not its value."""
        return []

    def placeholder_value(self, placeholder_context: Any) -> Variable:
        """Return a new variable that fits."""
        with using(None), setting(variable_creators=()):
            sizes = [n or 0 for n in self._type.shape or ()]
            return Variable(ix.zeros(sizes, self.dtype), self.trainable, shape=self.shape)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype!r}, trainable={self.trainable}"
        return f"VariableSpec({facts}, alias_id={self.alias_id})"


class IndexedSlicesSpec(TypeSpec):
    """Describes `IndexedSlices`. Without a `dense_shape_dtype` they have no `dense_shape`."""

    value_type = IndexedSlices

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        self._shape, self._indices_shape = TensorShape(shape), TensorShape(indices_shape).with_rank(1)
        self._dtype, self._indices_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(indices_dtype)
        self._dense_shape_dtype = None if dense_shape_dtype is None else dtypes.as_dtype(dense_shape_dtype)

    @classmethod
    def of(cls, values: Any, indices: Any, dense_shape: Any = None) -> IndexedSlicesSpec:
        """Describe the slices whose parts have these types."""
        rows = TensorShape(values.shape)[:1].merge_with(indices.shape)
        shape = TensorShape([None]).concatenate(TensorShape(values.shape)[1:])
        return cls(shape, values.dtype, indices.dtype, dense_shape and dense_shape.dtype, rows)

    @classmethod
    def from_value(cls, value: IndexedSlices) -> IndexedSlicesSpec:
        """Describe some slices."""
        spec = cls.of(*(convert(x)._type for x in value._components()))
        spec._shape = spec._shape.merge_with(value.shape)
        return spec

    def _serialize(self) -> Any:
        return self._shape, self._dtype, self._indices_dtype, self._dense_shape_dtype, self._indices_shape

    @property
    def _component_specs(self) -> list[TensorSpec]:
        values = TensorSpec(self._indices_shape.concatenate(self._shape[1:]), self._dtype)
        specs = [values, TensorSpec(self._indices_shape, self._indices_dtype)]
        if self._dense_shape_dtype is not None:
            specs.append(TensorSpec([self._shape.rank], self._dense_shape_dtype))
        return specs

    def _to_components(self, value: IndexedSlices) -> list[Any]:
        return value._components()

    def _from_components(self, components: Any) -> IndexedSlices:
        return IndexedSlices(*components)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some slices fit both this spec and the given spec or value."""
        is_value = isinstance(spec_or_value, IndexedSlices)
        return super().is_compatible_with(self.from_value(spec_or_value) if is_value else spec_or_value)


class _FlowSpec(TensorSpec):
    """Describes the one tensor that holds the entries of a TensorArray."""

    def __init__(self, element: TensorSpec) -> None:
        super().__init__((), dtypes.variant)
        self._element = element

    @property
    def _type(self) -> Any:
        return ListType(self._element._type)

    def _serialize(self) -> Any:
        return (self._element,)


class TensorArraySpec(TypeSpec):
    """Describes `TensorArray`s of any size."""

    value_type = TensorArray

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self._element = TensorSpec(element_shape, dtype)
        self._dynamic_size, self._infer_shape = bool(dynamic_size), bool(infer_shape)

    @staticmethod
    def from_value(value: Any) -> TensorArraySpec:
        """Describe an array."""
        if not isinstance(value, TensorArray):
            raise TypeError(f"Expected value to be a TensorArray, but got: `{type(value)}`")
        return TensorArraySpec(value.element_shape, value.dtype, value.dynamic_size, value._infer_shape)

    def _serialize(self) -> Any:
        return self._element.shape, self._element.dtype, self._dynamic_size, self._infer_shape

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [_FlowSpec(self._element)]

    def _to_components(self, value: TensorArray) -> list[Tensor]:
        return [value.flow]

    def _from_components(self, components: Any) -> TensorArray:
        shape, dtype, dynamic_size, infer_shape = self._serialize()
        return TensorArray(
            dtype, dynamic_size=dynamic_size, flow=components[0], infer_shape=infer_shape, element_shape=shape
        )

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some array fits both this spec and the given spec or array."""
        other = self.from_value(other) if isinstance(other, TensorArray) else other
        return (
            isinstance(other, TensorArraySpec)
            and self._dynamic_size == other._dynamic_size
            and self._element.is_compatible_with(other._element)
        )


class CompositeSpec(TypeSpec):
    """Describes objects made of tensors, such as iterators, that are like a given one."""

    def __init__(self, example: Any) -> None:
        self._example = example
        parts = nest.flatten(example, expand_composites=True)
        self._parts = tuple(TensorSpec.from_tensor(x) if isinstance(x, Tensor) else x for x in parts)

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return type(self._example)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether the specs are equal."""
        return bool(self == other)

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return this spec if the others are equal to it, or else None."""
        return self if all(self == other for other in others) else None

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the given spec or value fits this spec."""
        is_spec = isinstance(spec_or_value, TypeSpec)
        return self.is_subtype_of(spec_or_value if is_spec else type_spec_from_value(spec_or_value))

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
        return VariableSpec.of(value._cell._type)
    if isinstance(value, Composite):
        if isinstance(value, IndexedSlices):
            return IndexedSlicesSpec.from_value(value)
        if isinstance(value, TensorArray):
            return TensorArraySpec.from_value(value)
        return getattr(value, "_type_spec", None) or CompositeSpec(value)
    try:
        return TensorSpec.from_tensor(convert(value))
    except ValueError:
        raise TypeError(f"Could not build a TypeSpec for {value!r:.100} of type {type(value)}.") from None


EXPORTS = {
    "IndexedSlicesSpec": "IndexedSlicesSpec",
    "TensorArraySpec": "TensorArraySpec",
    "TensorSpec": "TensorSpec",
    "type_spec_from_value": "type_spec_from_value",
}
