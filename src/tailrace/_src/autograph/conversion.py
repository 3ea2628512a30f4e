"""Deciding which functions to convert."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def maybe_converted(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


@contextlib.contextmanager
def conversion_enabled(enabled: bool) -> Iterator[None]:
    yield


def why_unconverted() -> str:
    return "Use `tf.cond` or `tf.while_loop`."
