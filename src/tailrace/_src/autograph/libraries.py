"""Tells the user's code from that of libraries, which is never converted."""

from __future__ import annotations

import functools
import os
import sys
from types import FunctionType, ModuleType

from tailrace._src.core.source import KERAS_BACKEND, LIBRARY

_STANDARD = os.path.dirname(os.__file__) + os.sep
# Its programs are written as a user's are.
_DEMO = os.path.join(LIBRARY, "_src", "cli", "demo.py")
# Packages that never branch on a tensor, or that use `tf.cond` when they do.
_PACKAGES = frozenset(
    """
    IPython PIL _pytest absl attr attrs debugpy google h5py ipykernel jax keras llvmlite matplotlib
    ml_dtypes numpy optree pandas pluggy pytest rich scipy sklearn tensorflow tensorflow_probability torch
    tqdm wrapt
    """.split()
)


@functools.lru_cache(maxsize=4096)
def is_library_file(path: str) -> bool:
    """Whether a file belongs to this library, the standard one, or a package such as NumPy."""
    if path.startswith((LIBRARY, KERAS_BACKEND, "<frozen ")):
        return path != _DEMO
    _, installed, inside = path.rpartition("-packages" + os.sep)
    return inside.partition(os.sep)[0] in _PACKAGES if installed else path.startswith(_STANDARD)


def is_for_tensorflow(path: str) -> bool:
    """Whether a file is of an installed package that takes this library for TensorFlow.

    Such a package expects a graph to keep the Python values that it was traced with, and traces again itself.
    """
    return "-packages" + os.sep in path and sys.modules.get("tensorflow") is sys.modules["tailrace"]


def is_library_module(module: ModuleType | None) -> bool:
    """Whether a module is a library's."""
    if module is None:
        return False
    path = vars(module).get("__file__")
    if isinstance(path, str):
        return is_library_file(path)
    return module.__name__.partition(".")[0] in sys.stdlib_module_names


@functools.lru_cache(maxsize=4096)
def builds_graphs(module_name: str | None) -> bool:
    """Whether a module is left unconverted, and has imported this library."""
    module = sys.modules.get(module_name or "")
    names = vars(module) if module is not None and is_library_module(module) else {}
    is_own = str(names.get("__file__")).startswith((LIBRARY, KERAS_BACKEND))
    return not is_own and any(value is sys.modules["tailrace"] for value in names.values())


def _module_of(kind: type) -> str:
    """The stand-in gives a few classes TensorFlow's module, and notes their own."""
    return str(vars(kind).get("_own_module", kind.__module__))


def is_library_class(kind: type) -> bool:
    """Whether a class is a library's."""
    name = _module_of(kind)
    return name == "builtins" or is_library_module(sys.modules.get(name))


def is_own_class(kind: type) -> bool:
    """Whether a class is one of this library's."""
    return _module_of(kind).startswith("tailrace.")


def is_user_function(value: object) -> bool:
    """Whether `value` is a Python function from outside the libraries."""
    return type(value) is FunctionType and not is_library_file(value.__code__.co_filename)
