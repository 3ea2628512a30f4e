"""Makes `import tensorflow` give this library."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tailrace._src import public
from tailrace._src.public import TENSORFLOW_VERSION, VERSION
from tailrace._src.standin import keras_loader
from tailrace._src.standin.private import modules

ROOT: ModuleType = importlib.import_module("tailrace")
_SHIM = os.path.join(os.path.dirname(__file__), "shim")


def _lacking(path: Sequence[str]) -> ModuleNotFoundError:
    name = ".".join(["tensorflow", *path])
    return ModuleNotFoundError(
        f"No module named {name!r}. tailrace stands in for TensorFlow here and does not have"
        f" tf.{'.'.join(path)}; docs/compatibility.md lists what it has.",
        name=name,
    )


def _find_keras() -> ModuleSpec | None:
    """Find the real Keras. It runs on tailrace unless the program chose a backend other than TensorFlow."""
    keras_loader.prefer_backend()
    spec = PathFinder.find_spec("keras", [folder for folder in sys.path if folder != _SHIM])
    if spec is None and _SHIM in sys.path:
        keras_loader.check_installed()
    return spec


class _Importer:
    """Finds and loads the modules under `tensorflow`."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname == "keras":
            return _find_keras()
        top, *rest = fullname.split(".")
        if top == "tailrace" and rest and isinstance(vars(ROOT).get(rest[0]), keras_loader.Lazy):
            top = "tensorflow"
        if top == "tailrace" and rest and PathFinder.find_spec(fullname, path) is None:
            # `from tensorflow import name` asks for a missing name under the module's real name.
            raise _lacking(rest)
        if top not in ("tensorflow", "tf_keras"):
            return None
        found: object = ROOT if top == "tensorflow" else modules.module_named(top)
        for name in rest:
            found = getattr(found, name, None)
        if not isinstance(found, ModuleType):
            raise _lacking(rest)
        return ModuleSpec(fullname, self, loader_state=found)  # type: ignore[arg-type]

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Answer `importlib.metadata`, which libraries ask which TensorFlow is installed."""
        from importlib import metadata

        if getattr(context, "name", None) == "tensorflow":
            yield metadata.Distribution.at(os.path.join(_SHIM, f"tensorflow-{TENSORFLOW_VERSION}.dist-info"))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Swapping it in now, instead of in `create_module`, leaves the real module's `__spec__` alone.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


_IMPORTER = _Importer()


def _rename_classes() -> None:
    """Libraries that serve several frameworks tell a tensor's by the module of its class."""
    from tailrace._src.core.tensor import EagerTensor, SymbolicTensor
    from tailrace._src.values.variable import StandIn, Variable

    kinds: list[Any] = [EagerTensor, SymbolicTensor, Variable, StandIn]
    for kind in kinds:
        if kind.__module__ != "tensorflow":
            kind._own_module, kind.__module__ = kind.__module__, "tensorflow"


def stand_in_for_tensorflow() -> None:
    """Make every later `import tensorflow`, of any submodule too, give tailrace's modules."""
    # Scripts check for TensorFlow 2, so the version names the API, and ours becomes its local part.
    vars(ROOT)["__version__"] = vars(ROOT.version)["VERSION"] = f"{TENSORFLOW_VERSION}+tailrace.{VERSION}"
    public.find_unlisted = modules.find
    _rename_classes()
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    if sys.modules.get("tensorflow") is not ROOT:
        for name in [name for name in sys.modules if name.startswith(("tensorflow.", "tf_keras."))]:
            del sys.modules[name]
        sys.modules["tensorflow"] = ROOT


EXPORTS = {"stand_in_for_tensorflow": "stand_in_for_tensorflow", "ROOT": "compat.v2"}
