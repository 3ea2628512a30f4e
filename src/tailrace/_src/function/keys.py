"""Trace keys: what must be the same for two calls to share a trace.

A tensor's key is its type. Most others are named tuples, because every call that Python serves builds and
hashes its key. Such a call makes them with `_new`, which is twice as quick as the class.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import inspect
import types as python_types
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.autograph.libraries import is_library_class
from tailrace._src.autograph.values.choices import Choice, Returned
from tailrace._src.core import nest, tree, types
from tailrace._src.core.builder import out_of_scope
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import Dimension, TensorShape
from tailrace._src.core.tensor import Cell, EagerTensor, Reference, SymbolicTensor, Tensor
from tailrace._src.core.types import CellType, TensorType, Type
from tailrace._src.function.gradient_arguments import OptionalGradient
from tailrace._src.primitives.control.presence import presence
from tailrace._src.primitives.convert import convert
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.structures import fingerprint
from tailrace._src.values.type_spec import TypeSpec, spec_in
from tailrace._src.values.variable import Variable, has_storage

_new = tuple.__new__
# The arguments that native code can match by value.
LITERALS = frozenset({int, float, bool, str, bytes, type(None)})
_EXACT = frozenset({int, bool, str, bytes, type(None), range, DType, TensorShape, Dimension, type(Ellipsis)})
_LONGEST_KEYED_LIST = 16
_VALUES = (int, str, bytes, enum.Enum, np.dtype, TypeSpec)
_PLAIN = frozenset({tuple, list, dict})


@dataclasses.dataclass(eq=False, frozen=True)
class Parameters:
    """The parameters that a call fills, with one for each item of `*args` and `**kwargs`.

    A `Signature` makes only one of each, so they compare by identity.
    """

    names: tuple[str, ...]
    kinds: tuple[Any, ...]

    def unflatten(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the positional and the keyword arguments, given a value for each parameter."""
        count = sum(kind is not inspect.Parameter.KEYWORD_ONLY for kind in self.kinds)
        return tuple(values[:count]), dict(zip(self.names[count:], values[count:]))


class LiteralKey(NamedTuple):
    """A number, string, None, dtype or shape. A float's `value` is its text."""

    kind: type
    value: Any


class VariableKey(NamedTuple):
    """A variable. `alias` numbers the distinct variables of the call."""

    type: CellType
    alias: int


class ObjectKey(NamedTuple):
    """Any other object, compared by equality and held weakly if it can be."""

    kind: type
    held: Any


@dataclasses.dataclass(frozen=True)
class CustomKey:
    """An object with its own `TraceType`. This is no tuple, so that type is compared only with others."""

    trace_type: Any


class StructureKey(NamedTuple):
    """A container, record or composite. A tensor with notes is one too, and its own first part."""

    form: tree.Form
    parts: tuple[Key, ...]


class CallKey(NamedTuple):
    """A whole call, with one part for each parameter."""

    parameters: Parameters
    parts: tuple[Key, ...]


Key: TypeAlias = Type | LiteralKey | VariableKey | ObjectKey | CustomKey | StructureKey
AnyKey: TypeAlias = Key | CallKey


class TracingContext:
    """What `__tf_tracing_type__` is given."""


class _Identity(weakref.ref):  # type: ignore[type-arg]
    """A weak reference to an unhashable object."""

    def __init__(self, target: Any) -> None:
        self.address = id(target)

    def __hash__(self) -> int:
        return self.address

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is _Identity and self() is other() is not None)


@dataclasses.dataclass(frozen=True)
class NumpyValue:
    """A NumPy scalar or array that the function gets as it is, and that is therefore compared by value."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    digest: bytes
    # None for an array, which its owner may change.
    scalar: Any = dataclasses.field(compare=False)

    @classmethod
    def of(cls, value: Any) -> NumpyValue:
        """Describe a value."""
        digest = hashlib.blake2b(value.tobytes(), digest_size=16).digest()
        return cls(value.dtype, value.shape, digest, value if isinstance(value, np.generic) else None)

    def __repr__(self) -> str:
        if self.scalar is not None:
            return str(self.scalar)
        return f"<{self.dtype} array of shape {self.shape}, digest {self.digest[:4].hex()}>"


class Kept(enum.IntEnum):
    """Which NumPy values stay as they are. A tensor made of one would not take the dtype of what it meets."""

    NOTHING = 0
    # In the fields of a dataclass, where an array is data but a scalar is a setting.
    SCALARS = 1
    # In attributes that are not fields or items.
    EVERYTHING = 2


class Call:
    """What is found among the arguments of one call while their keys are made."""

    __slots__ = ("abstract", "cells", "objects", "path", "structures", "tensors")

    def __init__(self, abstract: bool = False) -> None:
        self.abstract = abstract  # A spec stands for the values that it describes.
        self.tensors: list[Any] = []
        self.cells: dict[int, tuple[int, Cell]] = {}
        self.objects: list[Any] = []  # A trace is of no use once any of these is gone.
        self.structures: list[Any] = []
        self.path: tuple[int, ...] = ()  # The ids of the structures around the value in hand.

    def operands(self) -> list[Tensor]:
        """Return the tensors, and then the distinct cells."""
        return self.tensors + [cell for _, cell in self.cells.values()] if self.cells else self.tensors

    def keys(self, values: Iterable[Any], kept: Kept = Kept.NOTHING) -> tuple[Key, ...]:
        """Return the key of each value."""
        found: list[Key] = []
        for value in values:
            if type(value) is EagerTensor and not value.__dict__:
                self.tensors.append(value)
                found.append(_new(TensorType, (value.dtype, value._value.shape)))
            elif type(value) in _EXACT:
                found.append(_new(LiteralKey, (type(value), value)))
            else:
                found.append(self.key(value, kept))
        return tuple(found)

    def key(self, value: Any, kept: Kept = Kept.NOTHING) -> Key:
        """Return the key of a value."""
        kind = type(value)
        if kind in _EXACT:
            return LiteralKey(kind, value)
        if kind is float or kind is complex:
            # As text, 0.0 differs from -0.0, and NaN equals itself.
            return _new(LiteralKey, (kind, repr(value)))
        if kind in _PLAIN and (plain := tree.split(value)):
            self.structures.append(value)
            return _new(StructureKey, (plain.form, self.keys(plain.parts, kept)))
        if kind is Cell or (has_storage(value) and not hasattr(kind, "__tf_tracing_type__")):
            cell = value if kind is Cell else value._handle
            alias, _ = self.cells.setdefault(id(cell), (len(self.cells), cell))
            return _new(VariableKey, (cell._type, alias))
        if isinstance(value, Tensor):
            if type(value) is SymbolicTensor and (context.builder is None or not value._owner.open):
                raise out_of_scope(value)
            if type(value) is SymbolicTensor and presence(value) is not True:
                optional = OptionalGradient(value._type)
                self.tensors += optional.to_tensors(value)
                return CustomKey(optional)
            self.tensors.append(value)
            if not value.__dict__ or id(value) in self.path:
                return value._type
            found = tree.split_tensor(value)
            notes = self._inside(value, found.parts[1:], Kept.EVERYTHING)
            return StructureKey(found.form, (value._type, *notes))
        if hasattr(kind, "__tf_tracing_type__"):
            custom = value.__tf_tracing_type__(TracingContext())
            self.tensors += map(convert, custom.to_tensors(value))
            return CustomKey(custom)
        if isinstance(value, DType):
            return LiteralKey(DType, value)
        if isinstance(value, _VALUES):
            if self.abstract and isinstance(value, TensorSpec):
                # A spec that is given twice stands for two tensors.
                self.tensors.append(TensorSpec.from_spec(value))
                return value._type
            is_subclassed = isinstance(value, (int, str, bytes)) and not isinstance(value, enum.Enum)
            if is_subclassed and tree.attributes_of(value):
                return _with_attributes(value, value)
            return LiteralKey(kind, value)
        if kind is Choice and kept is Kept.EVERYTHING:
            # An attribute that differs between the paths of the caller's graph need not be a tensor.
            return self.key(Returned(value._which, value._options))
        if id(value) in self.path or isinstance(value, Variable):
            # A part that refers back to what holds it gets the caller's own object, and so does a variable
            # without storage.
            return ObjectKey(kind, self._hold(value))
        if structure := tree.split(value):
            self.structures.append(value)
            return _new(StructureKey, (structure.form, self._parts(value, structure, kept)))
        if isinstance(value, tree.Composite):
            # It has no spec. Converting it, as it may allow, would cut it off from its variables.
            return ObjectKey(kind, self._hold(value))
        stays = kept is Kept.EVERYTHING or (kept is Kept.SCALARS and isinstance(value, np.generic))
        if stays and isinstance(value, (np.generic, np.ndarray)):
            return LiteralKey(kind, NumpyValue.of(value))
        if (hasattr(kind, "__array__") and not stays) or getattr(kind, "_is_weak", False):
            return self.key(convert(value))
        if kind is set or kind is frozenset:
            return LiteralKey(kind, frozenset((type(item), item) for item in value))
        if isinstance(value, (set, frozenset)):
            return _with_attributes(value, frozenset((type(item), item) for item in value))
        if isinstance(value, float):
            return _with_attributes(value, float.__repr__(value))
        if kind is python_types.MethodType:
            # The method itself is made anew each time that it is named.
            return ObjectKey(kind, (self._hold(value.__self__), self._hold(value.__func__)))
        if _has_own_equality(kind):
            # Objects that call themselves equal may still differ in what the function reads.
            return _with_attributes(value, self._hold(value))
        return _new(ObjectKey, (kind, self._hold(value)))

    def _parts(self, value: Any, found: tree.Split, kept: Kept) -> tuple[Key, ...]:
        if isinstance(value, tree.Composite):
            return _as_declared(self.keys(found.parts), spec_in(found.form))
        if tree.family_of(value) is tree.Family.DATACLASS:
            kept = max(kept, Kept.SCALARS)
        items = self._inside(value, found.items, kept)
        attributes = [
            # Comparing it on each call would be slow. The trace follows what it reads of it instead.
            ObjectKey(type(x), self._hold(x)) if _is_bulk(x) else self._inside(value, [x], Kept.EVERYTHING)[0]
            for x in found.attributes.values()
        ]
        return (*items, *attributes)

    def _inside(self, owner: Any, parts: Iterable[Any], kept: Kept) -> tuple[Key, ...]:
        outer, self.path = self.path, (*self.path, id(owner))
        found = self.keys(parts, kept)
        self.path = outer
        return found

    def _hold(self, value: Any) -> Any:
        try:
            hash(value)
            hashable = True
        except TypeError:
            hashable = False
        try:
            held = weakref.ref(value) if hashable else _Identity(value)
        except TypeError:
            return value if hashable else Reference(value)
        self.objects.append(value)
        return held


def _as_declared(keys: tuple[Key, ...], spec: Any) -> tuple[Key, ...]:
    """Leave open the sizes that a composite tensor's spec does, such as the number of ragged values."""
    if spec is None or len(declared := nest.flatten(spec._component_specs)) != len(keys):
        return keys
    return tuple(
        TensorType(key.dtype, types.join_shapes(key.shape, part.shape._dims))
        if type(key) is TensorType and isinstance(part, TensorSpec)
        else key
        for key, part in zip(keys, declared)
    )


def _has_own_equality(kind: Any) -> bool:
    return kind.__hash__ is not None and kind.__eq__ is not object.__eq__ and not is_library_class(kind)


def _is_bulk(value: Any) -> bool:
    """Whether an attribute is a large array, or a long list of numbers or strings such as a log."""
    if type(value) is list:
        return len(value) > _LONGEST_KEYED_LIST and type(value[0]) in (int, float, str)
    return type(value) is np.ndarray and value.size > STATIC_LIMIT


def _with_attributes(value: Any, contents: Hashable) -> Key:
    """Return the key of a number, string or set of a subclass. Its own equality ignores attributes."""
    return ObjectKey(type(value), (contents, fingerprint(tree.attributes_of(value))))


def leaves(key: AnyKey) -> Iterator[Key]:
    """Yield the keys inside a key that are not structures."""
    if isinstance(key, (StructureKey, CallKey)):
        for part in key.parts:
            yield from leaves(part)
    else:
        yield key


def is_general(key: CallKey) -> bool:
    """Whether a trace for this key may serve calls with other keys."""
    shapes = [x.shape for x in leaves(key) if isinstance(x, Type)]
    return CustomKey in map(type, leaves(key)) or not all(map(types.is_static, shapes))


def has_open_tensor(key: AnyKey) -> bool:
    """Like `is_general`, but leaves out composite tensors, whose specs a shortcut matches exactly."""
    if isinstance(key, StructureKey) and spec_in(key.form) is not None:
        return False
    if isinstance(key, (StructureKey, CallKey)):
        return any(map(has_open_tensor, key.parts))
    return isinstance(key, CustomKey) or (isinstance(key, Type) and not types.is_static(key.shape))


def is_repeatable(key: CallKey) -> bool:
    """Whether the key alone is enough to trace a call again."""
    return all(isinstance(x, Type | LiteralKey) for x in leaves(key))


def paired_parts(key: AnyKey, other: AnyKey) -> list[tuple[Key, Key]] | None:
    """Return the parts of two structures or calls side by side, if they differ in nothing else."""
    if isinstance(key, StructureKey) and isinstance(other, StructureKey):
        is_alike = key.form == other.form and len(key.parts) == len(other.parts)
    elif isinstance(key, CallKey) and isinstance(other, CallKey):
        is_alike = key.parameters is other.parameters
    else:
        return None
    return list(zip(key.parts, other.parts)) if is_alike else None


def _paired_specs(key: AnyKey, other: AnyKey) -> tuple[TypeSpec, TypeSpec] | None:
    """Return the specs of two composite tensors, if they differ."""
    if not isinstance(key, StructureKey) or not isinstance(other, StructureKey):
        return None
    first, second = spec_in(key.form), spec_in(other.form)
    return (first, second) if first is not None and second is not None and first != second else None


def _with_spec(key: Any, spec: TypeSpec) -> StructureKey:
    return StructureKey(key.form._replace(detail=spec), key.parts)


def is_subtype(key: AnyKey, other: AnyKey) -> bool:
    """Whether a trace for the other key serves this one."""
    if isinstance(key, CustomKey) and isinstance(other, CustomKey):
        return bool(key.trace_type.is_subtype_of(other.trace_type))
    if specs := _paired_specs(key, other):
        return bool(specs[0].is_subtype_of(specs[1])) and is_subtype(_with_spec(key, specs[1]), other)
    if isinstance(key, (StructureKey, CallKey)):
        pairs = paired_parts(key, other)
        return pairs is not None and all(is_subtype(*pair) for pair in pairs)
    return bool(supertype(key, other) == other)


def supertype(key: AnyKey, other: AnyKey) -> Any:
    """Return the narrowest key that covers both, if there is one."""
    if isinstance(key, TensorType) and isinstance(other, TensorType) and key.dtype is other.dtype:
        return types.join(key, other)
    if isinstance(key, CustomKey) and isinstance(other, CustomKey):
        joined = key.trace_type.most_specific_common_supertype([other.trace_type])
        return None if joined is None else CustomKey(joined)
    if specs := _paired_specs(key, other):
        spec = specs[0].most_specific_common_supertype([specs[1]])
        return None if spec is None else supertype(_with_spec(key, spec), _with_spec(other, spec))
    if not isinstance(key, (StructureKey, CallKey)):
        return key if type(key) is type(other) and key == other else None
    if (pairs := paired_parts(key, other)) is None:
        return None
    parts = tuple(part for pair in pairs if (part := supertype(*pair)))
    return key._replace(parts=parts) if len(parts) == len(pairs) else None
