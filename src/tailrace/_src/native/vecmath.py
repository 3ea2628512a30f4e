"""Transcendental functions as inline vector code."""

from __future__ import annotations

from collections.abc import Callable

from tailrace._src.native.ir import V

FUNCTIONS: dict[str, Callable[..., V]] = {}
