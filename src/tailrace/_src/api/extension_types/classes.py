"""`ExtensionType`: an immutable record of tensors and settings, with a spec that is made for it."""

from __future__ import annotations

import abc
import functools
import inspect
import operator
import typing
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from tailrace._src.api.extension_types.fields import check_annotation, converted, mapped
from tailrace._src.core import nest
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.signatures import annotations_of
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dims
from tailrace._src.values.specs import type_spec_from_value
from tailrace._src.values.type_spec import BatchableTypeSpec, CompositeTensor, TypeSpec, register

_REQUIRED = inspect.Parameter.empty
# An instance has this attribute while its constructor runs.
_OPEN = "_is_being_constructed"
_RESERVED = {"self", "Spec", "_type_spec", "_to_components", "_from_components", "_component_specs"}


class _Record:
    """What values and their specs share: fields, which only the constructor can set."""

    # The default of each field, in their order.
    _defaults: ClassVar[dict[str, Any]] = {}

    def __validate__(self) -> None:
        """Check the fields, after the constructor has converted them."""

    def _fields(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._defaults}

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        """Make an instance without its constructor, from fields that have been converted and checked."""
        made = object.__new__(cls)
        vars(made).update(fields)
        return made

    def _check_open(self, name: str) -> None:
        if _OPEN not in vars(self) or name not in self._defaults:
            kind = "ExtensionTypeSpec" if isinstance(self, TypeSpec) else "ExtensionType"
            raise AttributeError(
                f"Cannot mutate attribute `{name}` outside the custom constructor of {kind}."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        self._check_open(name)
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        self._check_open(name)
        del vars(self)[name]

    def __repr__(self) -> str:
        return (
            f"{type(self).__qualname__}({', '.join(f'{name}={x!r}' for name, x in self._fields().items())})"
        )


@functools.cache
def _annotations(kind: Any) -> dict[str, Any]:
    """Return the type of each field. Names in quotes are looked up now, when their classes exist."""
    hints = typing.get_type_hints(kind, localns={kind.__qualname__.rpartition(".")[2]: kind})
    for name in kind._defaults:
        check_annotation(hints[name], name)
    return {name: hints[name] for name in kind._defaults}


def _finishing(initialize: Callable[..., None]) -> Callable[..., None]:
    """Let a constructor set fields, and then convert and check them."""

    @functools.wraps(initialize)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        state = vars(self)
        if _OPEN in state:
            # A subclass calls its base's constructor.
            return initialize(self, *args, **kwargs)
        state[_OPEN] = True
        initialize(self, *args, **kwargs)
        del state[_OPEN]
        if missing := [name for name in self._defaults if name not in state]:
            raise ValueError(f"Missing required fields: {missing}")
        is_spec = isinstance(self, TypeSpec)
        kind: Any = self.value_type if is_spec else type(self)
        for name, annotation in _annotations(kind).items():
            state[name] = converted(state[name], annotation, name, is_spec)
        self.__validate__()

    return construct


def _usual_constructor(defaults: Mapping[str, Any]) -> Callable[..., None]:
    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name, default in {"self": _REQUIRED, **defaults}.items():
        # A field without a default after one that has one can only be named.
        if default is _REQUIRED and any(p.default is not _REQUIRED for p in parameters):
            kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default))
    signature = inspect.Signature(parameters)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        vars(self).update({name: bound.arguments[name] for name in defaults})

    vars(__init__)["__signature__"] = signature
    return __init__


def _spec_class(kind: Any, custom: type | None) -> Any:
    """Make the class of an extension type's specs, with the members of any `class Spec` inside it."""
    base = next(base.Spec for base in kind.__mro__[1:] if "Spec" in vars(base))
    members = {
        name: x
        for name, x in vars(custom or object).items()
        if custom and name not in ("__dict__", "__weakref__")
    }
    if shadowed := members.keys() & kind._defaults:
        raise ValueError(f"{kind.__qualname__}.Spec defines {sorted(shadowed)}, which shadow fields.")
    initialize = members.get("__init__") or _usual_constructor(dict.fromkeys(kind._defaults, _REQUIRED))
    members |= {"__init__": _finishing(initialize), "value_type": kind, "_defaults": kind._defaults}
    members |= {"__module__": kind.__module__, "__qualname__": f"{kind.__qualname__}.Spec"}
    return type(base)("Spec", (base,), members)


class ExtensionTypeMetaclass(abc.ABCMeta):
    """Gives a subclass its fields, its constructor and its `Spec`."""

    def __init__(cls: Any, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        if cls.__module__ == __name__:
            return
        cls._defaults = {
            key: x for base in reversed(bases) for key, x in getattr(base, "_defaults", {}).items()
        }
        for field, annotation in annotations_of(cls).items():
            if field in _RESERVED:
                raise ValueError(
                    f"The field annotations for {name} are invalid. Field {field!r} is reserved."
                )
            check_annotation(annotation, field)
            cls._defaults[field] = _REQUIRED
        cls._defaults |= {field: namespace[field] for field in cls._defaults if field in namespace}
        cls.__init__ = _finishing(namespace.get("__init__") or _usual_constructor(cls._defaults))
        cls.Spec = _spec_class(cls, namespace.get("Spec"))
        if "__name__" in namespace:
            register(f"{namespace['__name__']}.Spec")(cls.Spec)


def _is_component(x: Any) -> bool:
    return isinstance(x, (Tensor, CompositeTensor))


class ExtensionTypeSpec(_Record, TypeSpec):
    """Describes the values of an extension type. It has their fields, with specs in place of tensors."""

    @classmethod
    def from_value(cls, value: Any) -> Self:
        """Describe a value."""
        return cls._of(mapped(lambda x: type_spec_from_value(x) if _is_component(x) else x, value._fields()))

    def _serialize(self) -> Any:
        return tuple(mapped(lambda x: x, self._fields(), dict).items())

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        return cls._of(mapped(lambda x: x, dict(serialization)))

    @property
    def _component_specs(self) -> Any:
        return tuple(x for x in nest.flatten(tuple(self._fields().values())) if isinstance(x, TypeSpec))

    def _to_components(self, value: Any) -> Any:
        return tuple(filter(_is_component, nest.flatten(tuple(value._fields().values()))))

    def _from_components(self, components: Any) -> Any:
        parts = iter(components)
        fields = self._fields()
        filled = mapped(lambda x: next(parts) if isinstance(x, TypeSpec) else x, tuple(fields.values()))
        kind: Any = self.value_type
        return kind._of(dict(zip(fields, filled)))


class BatchableExtensionTypeSpec(ExtensionTypeSpec, BatchableTypeSpec):
    """The spec of a `BatchableExtensionType`. A field that is a shape gains and loses the batch axis too."""

    def _batch(self, batch_size: int | None) -> Any:
        def batched(x: Any) -> Any:
            if isinstance(x, TensorShape):
                return TensorShape([batch_size]).concatenate(x)
            return x._batch(batch_size) if isinstance(x, BatchableTypeSpec) else x

        return self._of(mapped(batched, self._fields()))

    def _unbatch(self) -> Any:
        def row(x: Any) -> Any:
            if isinstance(x, TensorShape):
                return x[1:]
            return x._unbatch() if isinstance(x, BatchableTypeSpec) else x

        return self._of(mapped(row, self._fields()))


def _are_equal(x: Tensor, y: Tensor) -> Tensor:
    """Whether two tensors of compatible shapes have the same shape and elements. Nothing broadcasts."""

    def same_elements() -> list[Tensor]:
        return [reduce(x == ix.reshape(y, dims(x)), range(len(dims(x))), "minimum")]

    same_shape = functools.reduce(operator.and_, map(operator.eq, dims(x), dims(y)), True)
    if isinstance(same_shape, Tensor):
        return cond(same_shape, same_elements, lambda: [convert(False)])[0]
    return same_elements()[0] if same_shape else convert(False)


class ExtensionType(_Record, CompositeTensor, metaclass=ExtensionTypeMetaclass):
    """The base of immutable records that pass through functions, control flow and SavedModels.

    Annotations in the class are its fields. To be saved, the class needs `__name__ = "project.Name"`.
    """

    Spec: ClassVar[Any] = ExtensionTypeSpec

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if type(self).__module__ == __name__:
            raise AssertionError(
                "Cannot create an instance of ExtensionType because it is an abstract base class."
            )

    @property
    def _type_spec(self) -> Any:
        return self.Spec.from_value(self)

    def __eq__(self, other: object) -> Any:
        if type(self) is not type(other) or not self._type_spec.is_compatible_with(other):
            return False
        mine, theirs = (nest.flatten(x, expand_composites=True) for x in (self, other))
        return functools.reduce(operator.and_, map(_are_equal, mine, theirs), convert(True))

    def __ne__(self, other: object) -> Any:
        is_equal = self == other
        return ~is_equal if isinstance(is_equal, Tensor) else not is_equal


class BatchableExtensionType(ExtensionType):
    """An extension type whose tensors share their first axis, so datasets and `tf.map_fn` can take rows."""

    Spec: ClassVar[Any] = BatchableExtensionTypeSpec


class AnonymousExtensionTypeSpec(ExtensionTypeSpec):
    """Describes a saved extension type whose class this program has not defined."""

    def _fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        if any(not isinstance(name, str) or hasattr(cls, name) for name, _ in serialization):
            raise ValueError("a field has a name that is not allowed")
        return super()._deserialize(serialization)

    @property
    def value_type(self) -> type:
        return AnonymousExtensionType


class AnonymousExtensionType(ExtensionType):
    """A value of such a type. It has the fields, and none of the methods."""

    Spec: ClassVar[Any] = AnonymousExtensionTypeSpec

    def _fields(self) -> dict[str, Any]:
        return dict(vars(self))


def as_dict(value: ExtensionType) -> dict[str, Any]:
    """Return the fields of an extension type by name."""
    return value._fields()


EXPORTS = {
    "BatchableExtensionType": "experimental.BatchableExtensionType",
    "ExtensionType": "experimental.ExtensionType",
    "ExtensionTypeSpec": "experimental.ExtensionTypeSpec",
    "as_dict": "experimental.extension_type.as_dict",
}
