"""Handing tensors to other libraries, and taking theirs, as DLPack capsules."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core import errors
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.primitives.convert import convert

_ON_CPU = 1, 0


class _Offer:
    """NumPy takes an object that makes a capsule, and not the capsule itself."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _ON_CPU


def to_dlpack(tf_tensor: Any) -> Any:
    """Return a capsule with a copy of an eager tensor. It can be used once."""
    if type(tf_tensor) is not EagerTensor:
        raise errors.invalid("The argument to `to_dlpack` must be an eager tensor.")
    try:
        return tf_tensor.__dlpack__()
    except BufferError:
        raise errors.invalid(f"to_dlpack: {tf_tensor.dtype.name} is not supported.") from None


def from_dlpack(dlcapsule: Any) -> Tensor:
    """Return a copy of the array in a capsule, which must be in the host's memory and not yet used."""
    try:
        array = np.from_dlpack(_Offer(dlcapsule))
    except (BufferError, RuntimeError, ValueError) as error:
        raise errors.invalid(
            f"from_dlpack: needs an unused capsule of a dtype of NumPy's ({error})."
        ) from None
    return convert(array)


EXPORTS = {"to_dlpack": "experimental.dlpack.to_dlpack", "from_dlpack": "experimental.dlpack.from_dlpack"}
