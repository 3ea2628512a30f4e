"""Imports the compiled packages that only some operations need. Not every Python has wheels of them."""

from __future__ import annotations

import importlib
from typing import Any

# By module: its package, and what needs it.
_PACKAGES = {
    "farmhash": ("cityhash", "Hashing with FarmHash"),
    "google_crc32c": ("google-crc32c", "Reading or writing a checkpoint, a SavedModel or a file of records"),
    "re2": ("google-re2", "A regular expression"),
    "siphash24": ("siphash24", "A keyed hash"),
}


def imported(module: str) -> Any:
    """Return a module, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        package, use = _PACKAGES[module]
        raise ModuleNotFoundError(
            f"{use} needs the package {package}. Run `pip install {package}`. If it has no wheel for this"
            " Python, pip builds it from source, which may take a C++ compiler.",
            name=module,
        ) from None
