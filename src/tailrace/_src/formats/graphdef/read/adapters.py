"""Turning our functions into converters. `converters.py` says what one is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Converter: TypeAlias = Callable[..., Any]


def unary(function: Converter) -> Converter:
    """Keep a further input from reaching a parameter, such as `name`, that is not for one."""
    return lambda x: function(x)


def binary(function: Converter) -> Converter:
    """Like `unary`, for two inputs."""
    return lambda x, y: function(x, y)


def ternary(function: Converter) -> Converter:
    """Like `unary`, for three inputs."""
    return lambda x, y, z: function(x, y, z)
