"""Names that exist so that an import succeeds, and raise when they are used."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn


class Refused(NamedTuple):
    """Why some names cannot be used."""

    reason: str


class _Refusing(type):
    """A class that can be derived from and tested for, but that makes no instances."""

    _refusal: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        is_derived = "_refusal" not in vars(cls)
        start = f"{cls.__name__} is built on something that tailrace lacks. " if is_derived else ""
        raise NotImplementedError(start + cls._refusal)


def refusing(name: str, refused: Refused) -> type:
    """Return what stands for the function or class with this dotted name."""
    message = f"{name} cannot be used: {refused.reason}"
    return _Refusing(name.rpartition(".")[2], (), {"_refusal": message, "__doc__": message})
