"""Gradients that touch only part of their tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tailrace._src.core.tensor import Tensor


class Patch(NamedTuple):
    """Adding a patch to a running total costs the part touched, which keeps loop gradients linear."""

    add_to: Callable[[Tensor], Tensor]
    # The whole gradient, with zeros in the rest.
    dense: Callable[[], Tensor]
    # The indices and values, if it is a set of rows.
    rows: tuple[Tensor, Tensor] | None = None
    # A flag, if the gradient is absent on some paths. There the patch is zeros.
    present: Tensor | bool = True
