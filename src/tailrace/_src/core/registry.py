"""Every primitive, by name. Each adds itself when it is defined."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tailrace._src.core.primitive import Primitive

_PRIMITIVES: dict[str, Primitive] = {}


def register(primitive: Primitive) -> None:
    """Add a primitive. Files and cached code refer to it by its name, so no other may have that."""
    if _PRIMITIVES.setdefault(primitive.name, primitive) is not primitive:
        raise ValueError(f"There is already a primitive named {primitive.name!r}.")


@functools.cache
def _import_all() -> None:
    package = importlib.import_module("tailrace._src.primitives")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def primitives() -> Mapping[str, Primitive]:
    """Return all of the package `primitives`, and the others whose modules have been imported."""
    _import_all()
    return _PRIMITIVES
