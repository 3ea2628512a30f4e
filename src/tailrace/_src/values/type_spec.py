"""`TypeSpec` and `CompositeTensor`: how a class outside the core says that it is made of tensors.

A composite tensor has a `_type_spec`, which takes it apart and puts it together. `Disassembled` adapts the
pair to the structure protocol, so that the class needs no names but TensorFlow's.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tailrace._src.core import nest, tree
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Reference

SpecClass = TypeVar("SpecClass", bound=type)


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


def _comparable(state: Any) -> Hashable:
    """Return a hashable value that is equal for equal serializations."""
    if isinstance(state, Mapping):
        return dict, frozenset((key, _comparable(x)) for key, x in state.items())
    if nest.is_nested(state):
        return isinstance(state, list), tuple(map(_comparable, nest.children(state)))
    if isinstance(state, TensorShape):
        return TensorShape, state._dims
    if isinstance(state, np.ndarray):
        return np.ndarray, state.shape, _comparable(state.tolist())
    if isinstance(state, float) and state != state:
        return float, "nan"
    try:
        hash(state)
    except TypeError:
        return Reference(state)
    return state  # type: ignore[no-any-return]


def _paired(a: Any, b: Any) -> list[tuple[Any, Any]] | None:
    """Return the leaves of two serializations side by side, if they nest alike."""
    try:
        nest.assert_same_structure(a, b, check_types=False)
    except ValueError:
        return None
    return list(zip(nest.flatten(a), nest.flatten(b)))


def _relates(a: Any, b: Any, relation: str) -> bool:
    """Whether the specs and shapes in two serializations have a relation, and all else is equal."""

    def holds(x: Any, y: Any) -> bool:
        if any(isinstance(x, kind) and isinstance(y, kind) for kind in (TypeSpec, TensorShape)):
            return bool(getattr(x, relation)(y))
        return _comparable(x) == _comparable(y)

    pairs = _paired(a, b)
    return pairs is not None and all(holds(*pair) for pair in pairs)


class TypeSpec(TraceType, tree.Expandable):
    """Describes a set of values.

    A subclass defines `value_type` and `_serialize`, which give equality, compatibility and supertypes.
    That of a composite tensor also has `_component_specs`, `_to_components` and `_from_components`.
    """

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        raise NotImplementedError(f"{type(self).__name__} must define `value_type`.")

    def _serialize(self) -> Any:
        """Return the arguments of the constructor: nested specs, shapes, dtypes and plain values."""
        raise NotImplementedError(f"{type(self).__name__} must define `_serialize`.")

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        return cls(*serialization)

    @property
    def _component_specs(self) -> Any:
        """The specs of what `_to_components` returns, in the same structure."""
        raise NotImplementedError(f"{type(self).__name__} must define `_component_specs`.")

    def _to_components(self, value: Any) -> Any:
        """Return a structure of the tensors, variables and composites that a value is made of."""
        raise NotImplementedError(f"{type(self).__name__} must define `_to_components`.")

    def _from_components(self, components: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `_from_components`.")

    def _as_composite(self) -> Disassembled | None:
        if type(self)._from_components is TypeSpec._from_components:
            return None
        return Disassembled(self, self._component_specs)

    @property
    def _flat_tensor_specs(self) -> list[Any]:
        return [x for x in nest.flatten(self, expand_composites=True) if x is not None]

    def _to_tensor_list(self, value: Any) -> list[Any]:
        return [x for x in nest.flatten(self._to_components(value), expand_composites=True) if x is not None]

    def _from_tensor_list(self, tensor_list: Sequence[Any]) -> Any:
        return self._from_compatible_tensor_list(tensor_list)

    def _from_compatible_tensor_list(self, tensor_list: Sequence[Any]) -> Any:
        remaining = iter(tensor_list)
        return nest.map_structure(
            lambda x: None if x is None else next(remaining), self, expand_composites=True
        )

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value that fits this spec also fits the other."""
        return type(self) is type(other) and _relates(self._serialize(), other._serialize(), "is_subtype_of")

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value fits both this spec and the given spec or value."""
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        return type(self) is type(other) and self.__is_compatible(self._serialize(), other._serialize())

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return the narrowest spec that covers this one and the others, or None."""
        state = self._serialize()
        for other in others:
            if type(other) is not type(self) or (pairs := _paired(state, other._serialize())) is None:
                return None
            leaves = []
            for x, y in pairs:
                if any(isinstance(x, kind) and isinstance(y, kind) for kind in (TypeSpec, TensorShape)):
                    if (x := x.most_specific_common_supertype([y])) is None:
                        return None
                elif _comparable(x) != _comparable(y):
                    return None
                leaves.append(x)
            state = nest.pack_sequence_as(state, leaves)
        return self._deserialize(state)

    def most_specific_compatible_type(self, other: Any) -> Any:
        """Return the narrowest spec that covers both."""
        if (joined := self.most_specific_common_supertype([other])) is None:
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}")
        return joined

    def _with_tensor_ranks_only(self) -> Any:
        def relaxed(x: Any) -> Any:
            if isinstance(x, TensorShape) and x.rank is not None:
                return TensorShape([None] * x.rank)
            return x._with_tensor_ranks_only() if isinstance(x, TypeSpec) else x

        return self._deserialize(nest.map_structure(relaxed, self._serialize()))

    def _without_tensor_names(self) -> Any:
        def unnamed(x: Any) -> Any:
            return x._without_tensor_names() if isinstance(x, TypeSpec) else x

        return self._deserialize(nest.map_structure(unnamed, self._serialize()))

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return a value made of new parameters of the function that is being traced."""
        parts = nest.map_structure(
            lambda spec: spec and spec.placeholder_value(placeholder_context), self._component_specs
        )
        return self._from_components(parts)

    def to_tensors(self, value: Any) -> list[Any]:
        """Return the tensors in a value."""
        pairs = zip(nest.flatten(self._component_specs), nest.flatten(self._to_components(value)))
        return [x for spec, part in pairs if spec is not None for x in spec.to_tensors(part)]

    def cast(self, value: Any, casting_context: Any) -> Any:
        """Convert a value to this spec. Unless a subclass says otherwise, it stays as it is."""
        return value

    # Subclasses in libraries call these two by their mangled names.
    @staticmethod
    def __is_compatible(a: Any, b: Any) -> bool:
        return _relates(a, b, "is_compatible_with")

    __make_cmp_key = staticmethod(_comparable)

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and _comparable(self._serialize()) == _comparable(other._serialize())

    def __hash__(self) -> int:
        return hash((type(self), _comparable(self._serialize())))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._serialize()!r}"


class BatchableTypeSpec(TypeSpec):
    """Describes values that can be stacked along a new first axis, and taken apart along it.

    Unless a subclass says otherwise, that is done to each component.
    """

    def _batch(self, batch_size: int | None) -> Any:
        """Return the spec of `batch_size` such values, stacked."""
        raise NotImplementedError(f"{type(self).__name__} must define `_batch`.")

    def _unbatch(self) -> Any:
        """Return the spec of one row."""
        raise NotImplementedError(f"{type(self).__name__} must define `_unbatch`.")

    def _batchable_components(self) -> list[Any]:
        specs = [spec for spec in nest.flatten(self._component_specs) if spec is not None]
        if not specs or not all(isinstance(spec, BatchableTypeSpec) for spec in specs):
            raise TypeError(f"A {self.value_type.__name__} made of {specs} cannot be batched.")
        return specs

    def _with_specs(self, value: Any) -> list[tuple[Any, Any]]:
        parts = [part for part in nest.flatten(self._to_components(value)) if part is not None]
        return list(zip(self._batchable_components(), parts))

    def _made_of(self, parts: Iterator[Any]) -> Any:
        return self._from_components(
            nest.map_structure(lambda x: None if x is None else next(parts), self._component_specs)
        )

    @property
    def _is_stackable(self) -> bool:
        """Whether each tensor of a batch is the stack of those of its rows."""
        return all(spec._is_stackable for spec in self._batchable_components())

    def _row_count(self, value: Any) -> Any:
        spec, part = self._with_specs(value)[0]
        return spec._row_count(part)

    def _row(self, value: Any, index: Any) -> Any:
        return self._unbatch()._made_of(spec._row(part, index) for spec, part in self._with_specs(value))

    def _to_pieces(self, value: Any) -> list[Any]:
        """Return tensors for one row. Joined along axis 0 with the other rows', they make a batch."""
        return [piece for spec, part in self._with_specs(value) for piece in spec._to_pieces(part)]

    def _from_pieces(self, pieces: Iterator[Any], count: int | None) -> Any:
        """Return the batch of `count` rows, taking as many joined pieces as `_to_pieces` gives."""
        parts = (spec._from_pieces(pieces, count) for spec in self._batchable_components())
        return self._batch(count)._made_of(parts)


class CompositeTensor(tree.Composite, metaclass=abc.ABCMeta):
    """A value that is made of tensors. Functions, branches and loops take it apart with its `_type_spec`."""

    __slots__ = ()

    @property
    @abc.abstractmethod
    def _type_spec(self) -> Any:
        """The `TypeSpec` that describes this value."""

    def _shape_invariant_to_type_spec(self, shape: Any) -> Any:
        """Return the spec that a shape stands for in `shape_invariants`."""
        raise TypeError(f"The shape invariant of a {type(self).__name__} must be a TypeSpec, not a shape.")

    def _convert_variables_to_tensors(self) -> Any:
        """Return this value with its variables read."""
        opened = self._as_composite()
        parts = opened._components()
        read = [variables_as_tensors(x) for x in parts]
        return self if all(x is y for x, y in zip(parts, read)) else opened._with_components(read)

    def _as_composite(self) -> Disassembled:
        spec = self._type_spec
        if not isinstance(spec, TypeSpec):
            raise TypeError(f"The `_type_spec` of a {type(self).__name__} must be a TypeSpec, not {spec!r}.")
        return Disassembled(spec, spec._to_components(self))


def variables_as_tensors(structure: Any) -> Any:
    """Read the variables in a structure, and in the composite tensors in it."""

    def read(x: Any) -> Any:
        if isinstance(x, CompositeTensor):
            return x._convert_variables_to_tensors()
        return x.read_value() if hasattr(type(x), "read_value") else x

    return nest.map_structure(read, structure)


class Disassembled(tree.Composite):
    """A composite tensor's spec, and a structure of its components, or of their specs."""

    def __init__(self, spec: TypeSpec, components: Any) -> None:
        self.spec, self.components = spec, components

    def _components(self) -> list[Any]:
        return nest.flatten(self.components)

    def _with_components(self, components: Sequence[Any]) -> Any:
        if any(isinstance(x, TypeSpec) for x in components):
            return self.spec
        return self.spec._from_components(nest.pack_sequence_as(self.components, components))

    def _static_key(self) -> Hashable:
        return self.spec

    def _joined(self, other: Any) -> Disassembled | None:
        if not isinstance(other, Disassembled):
            return None
        if other.spec.is_subtype_of(self.spec):
            return self
        spec = self.spec.most_specific_common_supertype([other.spec])
        return None if spec is None else spec._as_composite()

    def __repr__(self) -> str:
        return repr(self.spec)


def spec_in(form: tree.Form) -> TypeSpec | None:
    """Return the spec of the composite tensor that has this form, if it is one's."""
    return (
        form.detail if issubclass(form.kind, tree.Composite) and isinstance(form.detail, TypeSpec) else None
    )


def _split(value: CompositeTensor | Disassembled) -> tree.Split | None:
    try:
        opened = value._as_composite()
    except (NotImplementedError, TypeError, ValueError):
        # Libraries derive whole families from CompositeTensor, and refuse the members that have no spec.
        # Those are objects like any other.
        return None
    assert isinstance(opened, Disassembled)
    spec = opened.spec
    if tree.is_opaque(type(value)) and type(value) is not spec.value_type:
        # It has inherited its spec, which would make a module of another class of it.
        return None
    kind = spec.value_type if issubclass(spec.value_type, tree.Composite) else CompositeTensor
    # The form outlives the value, so it keeps the structure of the components and not their tensors.
    hollow = Disassembled(spec, nest.map_structure(lambda _: None, opened.components))
    return tree.Split(tree.Form(kind, None, spec), opened._components(), hollow._with_components)


tree.register(
    lambda kind: issubclass(kind, (CompositeTensor, Disassembled)), tree.Rule(tree.Family.COMPOSITE, _split)
)

# The names under which SavedModels hold the classes of specs.
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def register(name: str) -> Callable[[SpecClass], SpecClass]:
    """Return a decorator that gives a class of specs its name in SavedModels, such as "my_project.MySpec"."""
    if not isinstance(name, str):
        raise TypeError(f"Expected `name` to be a string; got {name!r}")
    if "." not in name:
        raise ValueError(f"A registered name has the form 'my_project.MyTypeSpec', unlike {name!r}.")

    def decorate(kind: SpecClass) -> SpecClass:
        if not isinstance(kind, type) or not issubclass(kind, TypeSpec):
            raise TypeError(f"Expected `cls` to be a TypeSpec; got {kind!r}")
        if kind in _NAMES:
            raise ValueError(f"Class {kind.__name__} has already been registered with name {_NAMES[kind]}.")
        if name in _CLASSES:
            raise ValueError(f"Name {name} has already been registered for class {_CLASSES[name].__name__}.")
        _CLASSES[name], _NAMES[kind] = kind, name
        return kind

    return decorate


def get_name(kind: type) -> str:
    """Return the name that a class of specs was registered with."""
    if kind not in _NAMES:
        raise ValueError(f"TypeSpec {kind.__module__}.{kind.__name__} has not been registered.")
    return _NAMES[kind]


def lookup(name: str) -> type:
    """Return the class of specs that was registered with a name."""
    if name not in _CLASSES:
        raise ValueError(f"No TypeSpec has been registered with name {name!r}")
    return _CLASSES[name]


EXPORTS = {"TraceType": "types.experimental.TraceType", "TypeSpec": "TypeSpec"}
