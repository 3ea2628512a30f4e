"""Name scopes, which prefix the names of variables."""

from __future__ import annotations

import threading


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.prefixes = [""]


_scopes = _Scopes()


def scoped(name: str) -> str:
    """Return `name` after the names of the open scopes."""
    return _scopes.prefixes[-1] + name


class name_scope:
    """Prefixes the names of the variables made in a block. A name that ends in "/" is the whole prefix."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError("name for name_scope must be a string.")
        self.name = name

    def __enter__(self) -> str:
        whole = not self.name or self.name.endswith("/")
        _scopes.prefixes.append(self.name if whole else scoped(self.name) + "/")
        return _scopes.prefixes[-1]

    def __exit__(self, *exception: object) -> None:
        _scopes.prefixes.pop()


def get_current_name_scope() -> str:
    """Return the names of the open scopes, joined by "/"."""
    return _scopes.prefixes[-1].rstrip("/")


EXPORTS = {"name_scope": "name_scope", "get_current_name_scope": "get_current_name_scope"}
