"""`tf.keras`: the real Keras, on the backend in `keras_tailrace`. It is imported on first use."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from types import ModuleType
from typing import Any

_INSTALL = 'tf.keras needs Keras 3.16. Install it with `pip install "tailrace[keras]"`.'


def select_backend() -> None:
    """Make the coming import of Keras choose tailrace."""
    os.environ.update(KERAS_BACKEND="tailrace", KERAS_ALLOW_UNOFFICIAL_BACKEND="1")


def prefer_backend() -> None:
    """Choose tailrace, unless the program chose a backend other than TensorFlow."""
    if os.environ.get("KERAS_BACKEND", "") in ("", "tensorflow", "tailrace"):
        select_backend()


def check_installed() -> None:
    """Raise unless the Keras that the backend is written for is installed."""
    from importlib import metadata

    try:
        version = metadata.version("keras")
    except metadata.PackageNotFoundError:
        raise ModuleNotFoundError(_INSTALL, name="keras") from None
    if version.split(".")[:2] != ["3", "16"]:
        raise ImportError(f"Keras {version} is installed, but {_INSTALL}", name="keras")


@functools.cache
def _load() -> ModuleType:
    if "keras" not in sys.modules:
        check_installed()
        select_backend()
    backend = importlib.import_module("keras").config.backend()
    if backend != "tailrace":
        raise ImportError(
            f"tf.keras needs the tailrace backend, but Keras is already imported with its {backend}"
            " backend. Use tf.keras before `import keras`, or set KERAS_BACKEND=tailrace and"
            " KERAS_ALLOW_UNOFFICIAL_BACKEND=1."
        )
    # Keras's own face for TensorFlow, which has the older names too.
    return importlib.import_module("keras._tf_keras.keras")


class Lazy(ModuleType):
    """A module of Keras. Listing tailrace's names must neither import Keras nor need it."""

    def __init__(self, part: str = "") -> None:
        super().__init__(f"tailrace.keras.{part}".rstrip("."), "Keras 3, running on tailrace.")
        self._part = part

    def _module(self) -> Any:
        return getattr(_load(), self._part) if self._part else _load()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__path__", "__version__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        found = vars(self)[name] = getattr(self._module(), name)
        return found

    def __dir__(self) -> list[str]:
        return dir(self._module())


def _version() -> str:
    """Return Keras's version. Libraries ask when they are imported, whether or not they will use it."""
    from importlib import metadata

    return metadata.version("keras")


_KERAS = Lazy()
vars(_KERAS)["version"] = _version
initializers, losses, metrics, optimizers = map(Lazy, ("initializers", "losses", "metrics", "optimizers"))


def __getattr__(name: str) -> Lazy:
    """Taking `tailrace.keras` makes a later `from keras import layers` choose this backend too."""
    if name != "keras":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    prefer_backend()
    return _KERAS


EXPORTS = {
    "keras": "keras",
    "initializers": "initializers",
    "losses": "losses",
    "metrics": "metrics",
    "optimizers": "optimizers",
}
