"""The random generators of Python and NumPy: finding them, and saving and restoring their states."""

from __future__ import annotations

import importlib
import pickle
import sys
from types import ModuleType
from typing import Any

# These draw from NumPy's global generator, or seed it, without being its methods.
_NUMPY_FUNCTIONS = ("seed", "sample", "ranf")


def _classes() -> tuple[type, ...]:
    """Both modules are slow to import, and neither has a generator until it has been."""
    python, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    return (*([python.Random] if python else []), *([numpy.RandomState, numpy.Generator] if numpy else []))


def numpy_global() -> Any:
    """Return the generator behind the functions of `np.random`."""
    return sys.modules["numpy.random"].mtrand._rand


def global_generators() -> list[Any]:
    """Return the generators behind the functions of `random` and `np.random`."""
    return [importlib.import_module(name).random.__self__ for name in ("random", "numpy.random")]


def is_generator(value: Any) -> bool:
    """Whether a value is one of the generators."""
    return isinstance(value, _classes())


def generator_of(value: Any) -> Any:
    """Return the generator that a value is, or is a method of. For anything else, None."""
    if is_generator(value):
        return value
    if not callable(value):
        return None
    if is_generator(owner := getattr(value, "__self__", None)):
        return owner
    is_numpy = str(getattr(value, "__module__", "")).startswith("numpy.random")
    return numpy_global() if is_numpy and getattr(value, "__name__", "") in _NUMPY_FUNCTIONS else None


def generators_in_module(module: ModuleType, name: str) -> list[Any]:
    """Return a library's attribute if it leads to a generator."""
    if module.__name__ == "numpy" and name == "random":
        return [module.random]
    found = vars(module).get(name)
    return [found] if module.__name__ in ("random", "numpy.random") and generator_of(found) else []


def state_of(generator: Any) -> bytes:
    """Return a generator's state, in a form that can be compared."""
    if hasattr(generator, "bit_generator"):
        return pickle.dumps(generator.bit_generator.state)
    if hasattr(generator, "get_state"):
        return pickle.dumps(generator.get_state(legacy=False))
    return b"" if type(generator).__name__ == "SystemRandom" else pickle.dumps(generator.getstate())


def set_state(generator: Any, state: bytes) -> None:
    """Give a generator a state that `state_of` returned."""
    if hasattr(generator, "bit_generator"):
        generator.bit_generator.state = pickle.loads(state)
    elif hasattr(generator, "get_state"):
        generator.set_state(pickle.loads(state))
    elif state:
        generator.setstate(pickle.loads(state))
