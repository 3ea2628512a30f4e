"""Showing trace keys: as TensorFlow prints them, and as the reason for a new trace."""

from __future__ import annotations

import reprlib
import weakref
from collections.abc import Iterator
from typing import Any

from tailrace._src.core.shapes import shape_of
from tailrace._src.core.tensor import Tensor
from tailrace._src.function.keys import CUSTOM, LITERAL, OBJECT, STRUCTURE, VARIABLE, Key, is_tensor
from tailrace._src.values.specs import TensorSpec, VariableSpec

_FIX_SHAPE = "Pass `input_signature` with None for the dimensions that vary, or `reduce_retracing=True`."
_FIX_NUMBER = "Pass a tensor, such as `tf.constant(value)`, instead of a Python value."
_FIX_OBJECT = "Pass the same object each time, or give its class `__eq__` and `__hash__`."
_FIX_OTHER = "Give each call arguments with the same structure and dtypes."


def _literal(kind: type, value: Any) -> str:
    if kind is set or kind is frozenset:
        return repr(kind(item for _, item in value))
    return str(value) if kind is float or kind is complex else repr(value)


def _object(kind: type, held: Any) -> str:
    held = held[0] if type(held) is tuple else held
    target = held() if isinstance(held, weakref.ref) else held
    return f"{kind.__name__} object" + (" that is gone" if target is None else f" at {id(target):#x}")


def show(key: Key, names: Iterator[str | None] | None = None) -> str:
    """Show a key in TensorFlow's notation. `names` has a name for each of its tensors."""
    if is_tensor(key):
        return repr(TensorSpec(key.shape, key.dtype, next(names, None) if names else None))
    tag, label, parts = key
    if tag == LITERAL:
        return f"Literal[{_literal(*label)}]"
    if tag == VARIABLE:
        return repr(VariableSpec(*label))
    if tag == OBJECT:
        return f"Weakref[{_object(*label)}]"
    if tag == CUSTOM:
        return repr(label)
    shown = [show(part, names) for part in parts]
    if label.names is not None or label.attributes:
        shown = [f"[{name!r}, {text}]" for name, text in zip(label.labels(len(parts)), shown)]
    kind = label.kind.__name__
    return f"{kind.title() if label.kind in (list, tuple, dict) else kind}[{', '.join(shown)}]"


def _in_words(key: Key) -> tuple[str, str]:
    """Return the sort of value that has this key, and which one of that sort it is."""
    if is_tensor(key):
        return f"{key.dtype.name} tensor of shape", str(shape_of(key.shape))
    tag, label, parts = key
    if tag == LITERAL:
        text = _literal(*label)
        return "" if label[1] is None else f"Python {label[0].__name__}", f"{text:.80}"
    if tag == VARIABLE:
        (dtype, shape, trainable), alias = label
        sort = f"{'' if trainable else 'untrainable '}{dtype.name} variable of shape {shape_of(shape)},"
        return sort, f"number {alias + 1} of the call's distinct variables"
    if tag == STRUCTURE:
        rest = f" and attributes {reprlib.repr(list(label.attributes))}" if label.attributes else ""
        if label.kind is Tensor:
            sort, which = _in_words(parts[0])
            return sort, which + rest
        if label.names is not None:
            return f"{label.kind.__name__} with keys", reprlib.repr(list(label.names)) + rest
        return f"{label.kind.__name__} of length", f"{len(parts) - len(label.attributes)}{rest}"
    return "", _object(*label) if tag == OBJECT else repr(label)


def _fix(new: Key, old: Key) -> str:
    if is_tensor(new):
        return _FIX_SHAPE if is_tensor(old) and new.dtype is old.dtype else _FIX_OTHER
    if new[0] == STRUCTURE and new[2] and all(not is_tensor(p) and p[0] == LITERAL for p in new[2]):
        return _FIX_NUMBER
    return {LITERAL: _FIX_NUMBER, OBJECT: _FIX_OBJECT}.get(new[0], _FIX_OTHER)


def _differences(new: Key, old: Key, path: str) -> Iterator[tuple[str, str]]:
    if new == old:
        return
    if not is_tensor(new) and not is_tensor(old) and new[:2] == old[:2] and len(new[2]) == len(old[2]):
        form, count = new[1], len(new[2])
        has_fields = form.names is not None and not hasattr(form.kind, "keys")
        for i, (name, part, old_part) in enumerate(zip(form.labels(count), new[2], old[2])):
            if has_fields or i >= count - len(form.attributes):
                step = f".{name}"
            else:
                step = "" if form.kind is Tensor else f"[{name!r}]"
            yield from _differences(part, old_part, path + step)
        return
    (sort, which), (old_sort, old_which) = _in_words(new), _in_words(old)
    before = old_which if sort == old_sort else f"{old_sort} {old_which}".strip()
    yield f"argument `{path}`: {f'{sort} {which}'.strip()}, was {before}", _fix(new, old)


def differences(new: Key, old: Key) -> list[tuple[str, str]]:
    """Compare the keys of two calls. Return each difference in words, with a way to avoid it."""
    names, old_names = new[1].names, old[1].names
    if new[1] is not old[1]:
        return [(f"arguments ({', '.join(names)}), were ({', '.join(old_names)})", _FIX_OTHER)]
    return [found for name, a, b in zip(names, new[2], old[2]) for found in _differences(a, b, name)]
