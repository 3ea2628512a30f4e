"""A function's parameters, arguments and results as StructuredValue messages."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.core.tree import Form
from tailrace._src.core.types import CellType, TensorType, Type
from tailrace._src.data import Dataset, DatasetIterator
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import shape_proto, tensor_proto
from tailrace._src.formats.saved_model import spec_classes
from tailrace._src.function import keys
from tailrace._src.function.keys import CustomKey, Key, LiteralKey, StructureKey, VariableKey
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.specs import IndexedSlicesSpec, TensorSpec, VariableSpec
from tailrace._src.values.type_spec import TypeSpec, spec_in

# Stands for a default that no file can hold, such as a function.
DEFAULT = "<default>"
_SCALAR_FIELDS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


class Unwritable(Exception):
    """A value has no StructuredValue. The message names it."""


class Refused(Exception):
    """A function has a kind of argument or result that cannot be saved. The message names it."""


class TensorSlot(NamedTuple):
    """A tensor or variable among the arguments or results, and its position in the traced graph."""

    position: int
    type: TensorType | CellType
    name: str = ""
    alias: int = 0


class NamedFields(NamedTuple):
    """A named tuple, without its class."""

    name: str
    fields: dict[str, Any]


class CompositeOutline(NamedTuple):
    """A composite tensor, and the outlines of its components."""

    spec: TypeSpec
    parts: list[Any]


@dataclasses.dataclass
class Outliner:
    """Turns the keys of a trace into plain structures, with a `TensorSlot` for each tensor and variable."""

    # Of the graph's tensor parameters, which its variables follow, or of its results.
    names: Sequence[str]
    # What cannot be written is left out, because the function is one graph and its caller has no choice.
    lenient: bool
    # The keys are those of the result, from which a part may be left out.
    is_result: bool = False
    count: int = 0

    def outline(self, key: Key) -> Any:
        """Return the structure for a key."""
        if isinstance(key, Type):
            if type(key) is not TensorType:
                raise Refused("a TensorArray. Use its `stack()`")
            self.count += 1
            return TensorSlot(self.count - 1, key, self.names[self.count - 1])
        if isinstance(key, VariableKey):
            return TensorSlot(len(self.names) + key.alias, key.type, alias=key.alias)
        if isinstance(key, CustomKey):
            kind = type(key.trace_type)
        else:
            kind = key.form.kind if isinstance(key, StructureKey) else key.kind
        if issubclass(kind, (Dataset, DatasetIterator)):
            raise Refused("a Dataset. Pass its elements instead")
        if isinstance(key, StructureKey) and (spec := spec_in(key.form)) is not None:
            return self._composite(spec, key.parts)
        if isinstance(key, StructureKey):
            return self._with_attributes(key.form, key.parts)
        if isinstance(key, LiteralKey):
            value = float(key.value) if kind is float else key.value
            if isinstance(value, keys.NumpyValue) and value.scalar is not None:
                value = value.scalar.item()
            if kind is not complex and isinstance(value, (type(None), int, float, str, DType, TensorShape)):
                return value
        if isinstance(key, CustomKey):
            raise Refused(f"an object with its own trace type, {kind.__name__}. Pass its tensors instead")
        return self._unwritable(kind, None)

    def _composite(self, spec: TypeSpec, parts: Sequence[Key]) -> CompositeOutline:
        outline = CompositeOutline(spec, list(map(self.outline, parts)))
        described = f"a {spec.value_type.__name__}"
        try:
            encode(spec)
        except (Unwritable, ValueError) as error:
            raise Refused(f"{described}, whose TypeSpec no file can hold ({error})") from None
        if len({slot.position for slot in slots(outline)}) != len(spec._flat_tensor_specs):
            raise Refused(f"{described} with a variable twice, or with a part that is no tensor")
        return outline

    def _unwritable(self, kind: type, instead: Any) -> Any:
        if not self.lenient:
            raise Unwritable(f"a {kind.__name__}")
        return instead

    def _with_attributes(self, form: Form, parts: Sequence[Key]) -> Any:
        """A record gets a field for each attribute that has tensors. No other container can hold any."""
        count = len(parts) - len(form.attributes)
        plain = self._structure(form.kind, form.names, list(map(self.outline, parts[:count])))
        for name, key in zip(form.attributes, parts[count:]):
            described = f"a {form.kind.__name__} with the attribute `{name}`"
            if any(isinstance(x, Type | VariableKey | CustomKey) for x in keys.leaves(key)):
                part = self.outline(key)
                # The fields of a named tuple cannot be private.
                if isinstance(plain, NamedFields) and not name.startswith("_"):
                    plain.fields[name] = part
                elif self.lenient and not self.is_result:
                    raise Refused(f"{described}. Pass that as an argument of its own")
                elif not self.is_result:
                    raise Unwritable(described)
            elif type(key) is LiteralKey and not self.lenient and issubclass(form.kind, (Sequence, Mapping)):
                # The loaded function would take a container with any other value there.
                raise Unwritable(described)
        return plain

    def _structure(self, kind: type, names: Any, parts: list[Any]) -> Any:
        if issubclass(kind, IndexedSlices) and all(isinstance(part, TensorSlot) for part in parts):
            return CompositeOutline(IndexedSlicesSpec.of(*(part.type for part in parts)), parts)
        if names is None:
            plain = (list if issubclass(kind, list) else tuple)(parts)
            return plain if issubclass(kind, Sequence) else self._unwritable(kind, plain)
        if not all(isinstance(name, str) for name in names):
            raise Refused("a dictionary whose keys are not all strings")
        fields = dict(zip(names, parts))
        return fields if issubclass(kind, Mapping) else NamedFields(kind.__name__, fields)


def slots(value: Any) -> list[TensorSlot]:
    """Return the slots of a structure, in TensorFlow's order: dictionaries go by their sorted keys."""
    if isinstance(value, TensorSlot):
        return [value]
    if isinstance(value, NamedFields):
        return slots(list(value.fields.values()))
    if isinstance(value, dict):
        return slots([value[key] for key in sorted(value)])
    return [slot for part in value for slot in slots(part)] if isinstance(value, (list, tuple)) else []


def _type_spec(spec: TypeSpec) -> Any:
    number, name = spec_classes.label(type(spec))
    proto = protos.TypeSpecProto(
        type_spec_class=number,
        type_spec_class_name=name,
        type_state=encode(spec._serialize()),
        num_flat_components=len(spec._flat_tensor_specs),
    )
    return protos.StructuredValue(type_spec_value=proto)


def encode(value: Any) -> Any:
    """Return the StructuredValue of a structure."""
    new = protos.StructuredValue
    if isinstance(value, TensorSpec):
        value = TensorSlot(0, value._type, value.name or "")
    if isinstance(value, TensorSlot):
        dtype, shape = value.type.dtype, value.type.shape
        if isinstance(value.type, CellType):
            return _type_spec(VariableSpec.of(value.type, value.alias))
        spec = protos.TensorSpecProto(name=value.name, shape=shape_proto(shape), dtype=dtype.as_datatype_enum)
        return new(tensor_spec_value=spec)
    if isinstance(value, (TypeSpec, CompositeOutline)):
        return _type_spec(value if isinstance(value, TypeSpec) else value.spec)
    if isinstance(value, tuple) and hasattr(value, "_asdict") and not isinstance(value, NamedFields):
        value = NamedFields(type(value).__name__, value._asdict())
    if isinstance(value, NamedFields):
        pairs = [protos.PairValue(key=key, value=encode(part)) for key, part in value.fields.items()]
        return new(named_tuple_value=protos.NamedTupleValue(name=value.name, values=pairs))
    if isinstance(value, list):
        return new(list_value=protos.ListValue(values=map(encode, value)))
    if isinstance(value, tuple):
        return new(tuple_value=protos.TupleValue(values=map(encode, value)))
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return new(dict_value=protos.DictValue(fields={key: encode(part) for key, part in value.items()}))
    return new(**_leaf(value))


def _leaf(value: Any) -> dict[str, Any]:
    if value is None:
        return {"none_value": protos.NoneValue()}
    if isinstance(value, DType):
        return {"tensor_dtype_value": value.as_datatype_enum}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": shape_proto(value._dims)}
    if isinstance(value, EagerTensor):
        return {"tensor_value": tensor_proto(value._value, value.dtype)}
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        return {"numpy_value": tensor_proto(np.asarray(value), dtypes.as_dtype(value.dtype))}
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Unwritable(f"a {type(value).__name__}")
    for kind, field in _SCALAR_FIELDS.items():
        if isinstance(value, kind):
            return {field: value}
    raise Unwritable(f"a {type(value).__name__}")


def is_writable(value: Any) -> bool:
    """Whether a value has a StructuredValue."""
    try:
        encode(value)
    except (Unwritable, ValueError):
        return False
    return True


def function_spec(parameters: Sequence[Parameter], input_signature: Any = None) -> Any:
    """Return the FunctionSpec of a function with these parameters."""

    def of_kind(*kinds: Any) -> list[str]:
        return [p.name for p in parameters if p.kind in kinds]

    defaults = {
        p.name: p.default if is_writable(p.default) else DEFAULT
        for p in parameters
        if p.default is not p.empty
    }
    positional = of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    keywords = of_kind(Parameter.KEYWORD_ONLY)
    # Loaders drop a first parameter of this name.
    is_method = positional[:1] == ["self"]
    fields = {
        "args": ["self", *positional] if is_method else positional,
        "varargs": next(iter(of_kind(Parameter.VAR_POSITIONAL)), None),
        "varkw": next(iter(of_kind(Parameter.VAR_KEYWORD)), None),
        "defaults": [defaults[name] for name in positional if name in defaults] or None,
        "kwonlyargs": keywords,
        "kwonlydefaults": {name: defaults[name] for name in keywords if name in defaults} or None,
        "annotations": {},
    }
    return protos.FunctionSpec(
        fullargspec=encode(NamedFields("FullArgSpec", fields)),
        is_method=is_method,
        input_signature=encode(input_signature if is_writable(input_signature) else None),
    )
