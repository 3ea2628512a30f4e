"""Showing trace keys: as TensorFlow prints them, and as the reason for a new trace."""

from __future__ import annotations

import reprlib
import weakref
from collections.abc import Iterator

from tailrace._src.core.shapes import shape_of
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import Type
from tailrace._src.function import keys
from tailrace._src.function.keys import CallKey, Key, LiteralKey, ObjectKey, StructureKey
from tailrace._src.values.specs import TensorSpec, VariableSpec
from tailrace._src.values.type_spec import spec_in

_FIX_SHAPE = "Pass `input_signature` with None for the dimensions that vary, or `reduce_retracing=True`."
_FIX_NUMBER = "Pass a tensor, such as `tf.constant(value)`, instead of a Python value."
_FIX_OBJECT = "Pass the same object each time, or give its class `__eq__` and `__hash__`."
_FIX_OTHER = "Give each call arguments with the same structure and dtypes."


def _literal(key: LiteralKey) -> str:
    if key.kind is set or key.kind is frozenset:
        return repr(key.kind(item for _, item in key.value))
    return str(key.value) if key.kind is float or key.kind is complex else repr(key.value)


def _object(key: ObjectKey) -> str:
    # That of a method is a pair, with its instance first.
    held = key.held[0] if type(key.held) is tuple else key.held
    target = held() if isinstance(held, weakref.ref) else held
    return f"{key.kind.__name__} object" + (" that is gone" if target is None else f" at {id(target):#x}")


def show(key: Key, names: Iterator[str | None] | None = None) -> str:
    """Show a key in TensorFlow's notation. `names` has a name for each of its tensors."""
    if isinstance(key, Type):
        return repr(TensorSpec(key.shape, key.dtype, next(names, None) if names else None))
    if isinstance(key, LiteralKey):
        return f"Literal[{_literal(key)}]"
    if isinstance(key, keys.VariableKey):
        return repr(VariableSpec.of(key.type, key.alias))
    if isinstance(key, ObjectKey):
        return f"Weakref[{_object(key)}]"
    if isinstance(key, keys.CustomKey):
        return repr(key.trace_type)
    form, shown = key.form, [show(part, names) for part in key.parts]
    if (spec := spec_in(form)) is not None:
        return repr(spec)
    if form.names is not None or form.attributes:
        shown = [f"[{name!r}, {text}]" for name, text in zip(form.labels(len(shown)), shown)]
    kind = form.kind.__name__
    return f"{kind.title() if form.kind in (list, tuple, dict) else kind}[{', '.join(shown)}]"


def _in_words(key: Key) -> tuple[str, str]:
    """Return the sort of value that has this key, and which one of that sort it is."""
    if isinstance(key, Type):
        return f"{key.dtype.name} tensor of shape", str(shape_of(key.shape))
    if isinstance(key, LiteralKey):
        return "" if key.value is None else f"Python {key.kind.__name__}", f"{_literal(key):.80}"
    if isinstance(key, keys.VariableKey):
        dtype, shape, trainable = key.type
        sort = f"{'' if trainable else 'untrainable '}{dtype.name} variable of shape {shape_of(shape)},"
        return sort, f"number {key.alias + 1} of the call's distinct variables"
    if not isinstance(key, StructureKey):
        return "", _object(key) if isinstance(key, ObjectKey) else show(key)
    form, parts = key
    if spec_in(form) is not None:
        return "", show(key)
    rest = f" and attributes {reprlib.repr(list(form.attributes))}" if form.attributes else ""
    if form.kind is Tensor:
        sort, which = _in_words(parts[0])
        return sort, which + rest
    if form.names is not None:
        return f"{form.kind.__name__} with keys", reprlib.repr(list(form.names)) + rest
    return f"{form.kind.__name__} of length", f"{len(parts) - len(form.attributes)}{rest}"


def _fix(new: Key, old: Key) -> str:
    if isinstance(new, Type):
        return _FIX_SHAPE if isinstance(old, Type) and new.dtype is old.dtype else _FIX_OTHER
    if isinstance(new, StructureKey) and spec_in(new.form) is not None and keys.supertype(new, old):
        return _FIX_SHAPE
    parts = new.parts if isinstance(new, StructureKey) else [new]
    if parts and all(isinstance(part, LiteralKey) for part in parts):
        return _FIX_NUMBER
    return _FIX_OBJECT if isinstance(new, ObjectKey) else _FIX_OTHER


def _differences(new: Key, old: Key, path: str) -> Iterator[tuple[str, str]]:
    if new == old:
        return
    if isinstance(new, StructureKey) and (pairs := keys.paired_parts(new, old)):
        form, count = new.form, len(pairs)
        has_fields = form.names is not None and not hasattr(form.kind, "keys")
        for i, (name, (part, old_part)) in enumerate(zip(form.labels(count), pairs)):
            if has_fields or i >= count - len(form.attributes):
                step = f".{name}"
            else:
                step = "" if form.kind is Tensor else f"[{name!r}]"
            yield from _differences(part, old_part, path + step)
        return
    (sort, which), (old_sort, old_which) = _in_words(new), _in_words(old)
    before = old_which if sort == old_sort else f"{old_sort} {old_which}".strip()
    yield f"argument `{path}`: {f'{sort} {which}'.strip()}, was {before}", _fix(new, old)


def differences(new: CallKey, old: CallKey) -> list[tuple[str, str]]:
    """Compare the keys of two calls. Return each difference in words, with a way to avoid it."""
    names, old_names = new.parameters.names, old.parameters.names
    if new.parameters is not old.parameters:
        return [(f"arguments ({', '.join(names)}), were ({', '.join(old_names)})", _FIX_OTHER)]
    return [found for name, a, b in zip(names, new.parts, old.parts) for found in _differences(a, b, name)]
