"""How a TypeSpecProto names the class of a spec."""

from __future__ import annotations

import importlib
from typing import Any

from tailrace._src.api.extension_types.classes import AnonymousExtensionTypeSpec, ExtensionTypeSpec
from tailrace._src.values import type_spec
from tailrace._src.values.specs import VariableSpec

# The values of `type_spec_class` for the classes that need no registered name.
_BUILT_IN = {1: "SparseTensorSpec", 2: "IndexedSlicesSpec", 3: "RaggedTensorSpec"}
_VARIABLE, _REGISTERED, _EXTENSION_TYPE = 9, 12, 13
_LINEAR_OPERATORS = "tf.linalg."
# Its names are imported on first use.
_PUBLIC = importlib.import_module("tailrace")


def label(kind: type) -> tuple[int, str]:
    """Return the number and the name for a class. Raise ValueError if it has not been registered."""
    if kind is VariableSpec:
        return _VARIABLE, kind.__name__
    for number, name in _BUILT_IN.items():
        if kind.__name__ == name and kind is getattr(_PUBLIC, name):
            return number, name
    return _EXTENSION_TYPE if issubclass(kind, ExtensionTypeSpec) else _REGISTERED, type_spec.get_name(kind)


def labelled(number: int, name: str) -> Any:
    """Return the class with this number and name, or None if this process has not defined it."""
    if number not in (_REGISTERED, _EXTENSION_TYPE):
        return VariableSpec if number == _VARIABLE else getattr(_PUBLIC, _BUILT_IN.get(number, ""), None)
    if name.startswith(_LINEAR_OPERATORS):
        # An operator registers its spec when its name is first used.
        getattr(_PUBLIC.linalg, name.removeprefix(_LINEAR_OPERATORS).removesuffix("Spec"), None)
    try:
        return type_spec.lookup(name)
    except ValueError:
        return AnonymousExtensionTypeSpec if number == _EXTENSION_TYPE else None
