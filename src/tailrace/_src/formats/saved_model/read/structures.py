"""StructuredValue messages: the arguments that a function was traced for, and the form of its result."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from tailrace._src.core import errors
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.formats.graphdef.read.library import MalformedError
from tailrace._src.formats.protos.tensors import read_shape, read_tensor
from tailrace._src.formats.saved_model import spec_classes
from tailrace._src.formats.saved_model.read.stored import read_dtype
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import TypeSpec


class _Record(tuple[Any, ...]):
    """A named tuple. `collections.namedtuple` would pass the file's names to `eval`."""

    _fields: tuple[str, ...] = ()

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if len(values) > len(cls._fields) or set(named) != set(cls._fields[len(values) :]):
            raise TypeError(f"{cls.__name__} takes the fields {cls._fields}.")
        return super().__new__(cls, (*values, *(named[name] for name in cls._fields[len(values) :])))

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Self:
        return cls(*values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._asdict().items())})"


@functools.lru_cache(maxsize=256)
def _record_class(name: str, fields: tuple[str, ...]) -> type[_Record]:
    if not name.isidentifier() or not all(f.isidentifier() and not f.startswith("__") for f in fields):
        raise MalformedError(f"the named tuple {name!r:.100} has a name that is not valid")
    getters = {field: property(operator.itemgetter(i)) for i, field in enumerate(fields)}
    return type(name, (_Record,), getters | {"_fields": fields})


def _type_spec(proto: Any) -> Any:
    name = proto.type_spec_class_name
    if (kind := spec_classes.labelled(proto.type_spec_class, name)) is None:
        message = (
            f"A function of the model takes or returns a {name!r:.100}, which tailrace does not support. If a"
            " library defines it, import that before loading the model."
        )
        raise errors.UnimplementedError(None, None, message)
    state = decode(proto.type_state)
    try:
        spec = kind._deserialize(state)
        # What the file gave must serve for all that a spec is asked later.
        hash((spec, *spec._flat_tensor_specs))
    except Exception as error:
        raise MalformedError(f"the description of a {name!r:.100} is not valid: {error}") from error
    return spec


def _named_tuple(proto: Any) -> Any:
    kind = _record_class(proto.name, tuple(pair.key for pair in proto.values))
    return kind._make(decode(pair.value) for pair in proto.values)


def _tensor_spec(proto: Any) -> TensorSpec:
    return TensorSpec(read_shape(proto.shape), read_dtype(proto.dtype), proto.name or None)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "none_value": lambda proto: None,
    "float64_value": float,
    "int64_value": int,
    "string_value": str,
    "bool_value": bool,
    "tensor_shape_value": lambda proto: TensorShape(read_shape(proto)),
    "tensor_dtype_value": read_dtype,
    "tensor_spec_value": _tensor_spec,
    "bounded_tensor_spec_value": _tensor_spec,
    "type_spec_value": _type_spec,
    "list_value": lambda proto: list(map(decode, proto.values)),
    "tuple_value": lambda proto: tuple(map(decode, proto.values)),
    "dict_value": lambda proto: {key: decode(proto.fields[key]) for key in sorted(proto.fields)},
    "named_tuple_value": _named_tuple,
    "tensor_value": lambda proto: EagerTensor(*read_tensor(proto)),
    "numpy_value": lambda proto: read_tensor(proto)[0],
}


def decode(proto: Any) -> Any:
    """Return the value of a StructuredValue. Protobuf's parser has limited how deeply they nest."""
    if (kind := proto.WhichOneof("kind")) is None:
        raise MalformedError("a function's signature has an empty part")
    try:
        return _DECODERS[kind](getattr(proto, kind))
    except (TypeError, ValueError) as error:
        raise MalformedError(f"a function's signature is not valid: {error}") from error


def leaves(structure: Any) -> Iterator[Any]:
    """Yield the leaves of a decoded value, in the order of a function's inputs or outputs."""
    if isinstance(structure, dict):
        yield from leaves(list(structure.values()))
    elif isinstance(structure, (list, tuple)):
        for item in structure:
            yield from leaves(item)
    else:
        yield from structure._flat_tensor_specs if is_composite(structure) else [structure]


def rebuilt(structure: Any, leaf: Callable[[Any], Any]) -> Any:
    """Return a decoded value with `leaf(x)` for each of its `leaves`."""
    if isinstance(structure, dict):
        return {key: rebuilt(item, leaf) for key, item in structure.items()}
    if isinstance(structure, (list, tuple)):
        items = [rebuilt(item, leaf) for item in structure]
        return structure._make(items) if isinstance(structure, _Record) else type(structure)(items)
    if is_composite(structure):
        return structure._from_compatible_tensor_list(list(map(leaf, structure._flat_tensor_specs)))
    return leaf(structure)


def is_composite(value: Any) -> bool:
    """Whether a decoded value is the spec of a composite."""
    return isinstance(value, TypeSpec) and value._as_composite() is not None
