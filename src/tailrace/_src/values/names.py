"""Name scopes, which prefix the names of variables."""

from __future__ import annotations

from tailrace._src.core.context import context


def scoped(name: str) -> str:
    """Return `name` after the names of the open scopes."""
    return context.name_prefixes[-1] + name


class name_scope:
    """Prefixes the names of the variables made in a block. A name that ends in "/" is the whole prefix."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError("name for name_scope must be a string.")
        self.name = name

    def __enter__(self) -> str:
        whole = not self.name or self.name.endswith("/")
        context.name_prefixes += (self.name if whole else scoped(self.name) + "/",)
        return context.name_prefixes[-1]

    def __exit__(self, *exception: object) -> None:
        context.name_prefixes = context.name_prefixes[:-1]


def get_current_name_scope() -> str:
    """Return the names of the open scopes, joined by "/"."""
    return context.name_prefixes[-1].rstrip("/")


EXPORTS = {"name_scope": "name_scope", "get_current_name_scope": "get_current_name_scope"}
