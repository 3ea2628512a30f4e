"""The fields of extension types: which annotations they may have, and converting values to those."""

from __future__ import annotations

import collections.abc
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tailrace._src.core import dtypes, nest
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import CompositeTensor, TypeSpec

_PLAIN = (int, float, str, bytes, bool, type(None))
_UNIONS = (typing.Union, types.UnionType)


class ImmutableDict(Mapping[Any, Any]):
    """What a field of type `Mapping` holds."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._entries = dict(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._entries[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"ImmutableDict({self._entries})"


def mapped(change: Callable[[Any], Any], value: Any, mapping: type = ImmutableDict) -> Any:
    """Apply a function to the leaves of a field, in the order of `tf.nest`."""
    if isinstance(value, (tuple, list)):
        return tuple(mapped(change, item, mapping) for item in value)
    if isinstance(value, Mapping):
        changed = {key: mapped(change, value[key], mapping) for key in nest.sorted_keys(value)}
        return mapping({key: changed[key] for key in value})
    return change(value)


def check_annotation(annotation: Any, name: str) -> None:
    """Raise unless a field may have this type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (*_UNIONS, tuple, collections.abc.Mapping) and arguments:
        for argument in arguments:
            if argument is not ...:
                check_annotation(argument, name)
        return
    is_composite = isinstance(annotation, type) and issubclass(annotation, CompositeTensor)
    is_forward = isinstance(annotation, (str, typing.ForwardRef))
    if not (is_composite or is_forward or annotation in (*_PLAIN, None, Tensor, TensorShape, DType)):
        raise TypeError(f"In field {name!r}: Unsupported type annotation {annotation!r}")


def _mismatch(path: str, wanted: Any, value: Any) -> TypeError:
    return TypeError(
        f"{path}: expected {getattr(wanted, '__name__', wanted)!r}, got {type(value).__name__!r}"
    )


def _converted_leaf(value: Any, annotation: Any, path: str, for_spec: bool) -> Any:
    if annotation is Tensor or issubclass(annotation, CompositeTensor):
        if for_spec:
            if not isinstance(value, TypeSpec) or not issubclass(value.value_type, annotation):
                raise _mismatch(
                    path, TensorSpec if annotation is Tensor else f"a spec of {annotation.__name__}", value
                )
            return value
        if annotation is not Tensor and not isinstance(value, annotation):
            raise _mismatch(path, annotation, value)
    makers: dict[Any, Callable[[Any], Any]] = {
        Tensor: convert,
        TensorShape: TensorShape,
        DType: dtypes.as_dtype,
    }
    if annotation in makers:
        try:
            return makers[annotation](value)
        except (TypeError, ValueError) as error:
            raise _mismatch(path, annotation, value) from error
    if not isinstance(value, annotation):
        raise _mismatch(path, annotation, value)
    return value


def converted(value: Any, annotation: Any, path: str, for_spec: bool) -> Any:
    """Return a value as a field of this type holds it. A spec holds specs in place of tensors."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _UNIONS:
        for option in arguments:
            try:
                return converted(value, option, path, for_spec)
            except TypeError:
                continue
        raise _mismatch(path, str(annotation), value)
    if origin is tuple:
        if not isinstance(value, collections.abc.Sequence):
            raise _mismatch(path, tuple, value)
        wanted = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(wanted) != len(value):
            raise TypeError(f"{path}: expected a tuple of {len(wanted)} items, got {len(value)}")
        return tuple(converted(*pair, f"{path}[{i}]", for_spec) for i, pair in enumerate(zip(value, wanted)))
    if origin is collections.abc.Mapping:
        if not isinstance(value, Mapping):
            raise _mismatch(path, "mapping", value)
        return ImmutableDict(
            (
                converted(key, arguments[0], f"{path}[<key>]", for_spec),
                converted(item, arguments[1], f"{path}[{key!r}]", for_spec),
            )
            for key, item in value.items()
        )
    return _converted_leaf(value, annotation, path, for_spec)
