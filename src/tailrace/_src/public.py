"""Fills the public modules on first use, which keeps `import tailrace` quick."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

# These attach the operators and the gradients of control flow, which any tensor may need.
import tailrace._src.autodiff.control
import tailrace._src.values.operators  # noqa: F401
from tailrace._src.core.overloads import pin_signature

VERSION = "0.2.0"
# The release whose names and formats these are.
TENSORFLOW_VERSION = "2.22.0"


def lacking(dotted: str) -> AttributeError:
    """Return the error for a name, such as "tf.Session", that is not here."""
    module, _, name = dotted.rpartition(".")
    package = "tailrace" + module.removeprefix("tf") if module.partition(".")[0] == "tf" else module
    return AttributeError(
        f"module {package!r} has no attribute {name!r}. tailrace does not have"
        f" {dotted}; docs/compatibility.md lists what it has."
    )


def _find_nothing(module: str, name: str) -> Any:
    raise lacking(f"{module}.{name}")


# Answers for what a module such as "tf.compat" does not list. The stand-in puts its private names here.
find_unlisted: Callable[[str, str], Any] = _find_nothing


def install(namespace: dict[str, Any], table: dict[str, str]) -> None:
    """Give a module the names in `table`. Each is at "module:name" under `_src`, or is a submodule."""
    package = namespace["__name__"]

    def find(name: str) -> Any:
        if name not in table:
            namespace[name] = find_unlisted(f"tf{package.removeprefix('tailrace')}", name)
            return namespace[name]
        module, _, own = table[name].partition(":")
        found = importlib.import_module(f"tailrace._src.{module}" if module else f"{package}.{name}")
        namespace[name] = getattr(found, own) if module else found
        pin_signature(namespace[name])
        return namespace[name]

    namespace["__all__"] = sorted(table)
    namespace["__getattr__"] = find
    namespace["__dir__"] = lambda: sorted(table)


EXPORTS = {"VERSION": "__version__ version.VERSION"}
