"""The specs with which operators pass into and out of functions, loops and SavedModels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from tailrace._src.core import nest
from tailrace._src.core.tensor import Tensor
from tailrace._src.values.module import Module
from tailrace._src.values.specs import type_spec_from_value
from tailrace._src.values.type_spec import BatchableTypeSpec, CompositeTensor, register
from tailrace._src.values.variable import Variable

Kind = TypeVar("Kind", bound=type)


def _holds_tensors(value: Any) -> bool:
    leaves = nest.flatten(value)
    return bool(leaves) and all(isinstance(x, (Tensor, Variable, CompositeTensor)) for x in leaves)


class OperatorSpec(BatchableTypeSpec):
    """Describes operators of one class by the arguments of its constructor."""

    _KIND: ClassVar[type]

    def __init__(
        self,
        param_specs: Mapping[str, Any],
        non_tensor_params: Mapping[str, Any],
        prefer_static_fields: Sequence[str],
    ) -> None:
        self._param_specs = dict(param_specs)
        self._non_tensor_params = dict(non_tensor_params)
        self._prefer_static_fields = tuple(prefer_static_fields)

    @classmethod
    def from_operator(cls, operator: Any) -> OperatorSpec:
        """Return the spec that says all that is known of an operator."""
        fields = {name: operator._field(name) for name in operator._composite_tensor_fields}
        # A name would keep operators that are otherwise alike from sharing a trace.
        arguments = {name: x for name, x in operator.parameters.items() if name != "name"}
        arguments |= {name: hint for name, hint in operator._hints().items() if name in arguments} | fields
        specs = {
            name: nest.map_structure(type_spec_from_value, x)
            for name, x in fields.items()
            if _holds_tensors(x)
        }
        others = {name: x for name, x in arguments.items() if name not in specs}
        if any(isinstance(x, Module) for x in nest.flatten(others)):
            raise TypeError(f"A {type(operator).__name__} that holds a module is not a composite tensor.")
        return cls(specs, others, operator._composite_tensor_prefer_static_fields)

    @property
    def value_type(self) -> type:
        """The class of the operators."""
        return self._KIND

    def _serialize(self) -> Any:
        return self._param_specs, self._non_tensor_params, self._prefer_static_fields

    @property
    def _component_specs(self) -> Any:
        return self._param_specs

    def _to_components(self, value: Any) -> Any:
        return {name: value._field(name) for name in self._param_specs}

    def _from_components(self, components: Any) -> Any:
        return self._KIND(**self._non_tensor_params, **components)

    def _mapped(self, change: Callable[[Any], Any]) -> OperatorSpec:
        specs = nest.map_structure(change, self._param_specs)
        return type(self)(specs, self._non_tensor_params, self._prefer_static_fields)

    def _batch(self, batch_size: int | None) -> OperatorSpec:
        return self._mapped(lambda spec: spec._batch(batch_size))

    def _unbatch(self) -> OperatorSpec:
        return self._mapped(lambda spec: spec._unbatch())


_SPECS: dict[type, type[OperatorSpec]] = {}


def _new_spec_class(kind: type) -> type[OperatorSpec]:
    return _SPECS.setdefault(kind, type(f"{kind.__name__}Spec", (OperatorSpec,), {"_KIND": kind}))


def make_composite_tensor(cls: Kind, module_name: str = "tf.linalg") -> Kind:
    """Decorate a class of operators that can be made again from its `parameters`."""
    register(f"{module_name}.{cls.__name__}Spec")(_new_spec_class(cls))
    return cls


def spec_of(operator: Any) -> OperatorSpec:
    """Return the spec of an operator whose constructor is that of a decorated class."""
    kind = type(operator)
    if kind not in _SPECS:
        if next(base for base in kind.__mro__ if "__init__" in vars(base)) not in _SPECS:
            raise NotImplementedError(f"{kind.__name__} has its own constructor, and no `_type_spec`.")
        _new_spec_class(kind)
    return _SPECS[kind].from_operator(operator)
