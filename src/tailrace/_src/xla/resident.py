"""Arrays that stay on a device until the host looks at them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tailrace._src.core.tensor import Array
from tailrace._src.xla.devices import device_failure


def to_numpy(buffer: Any) -> Array:
    """Wait for a buffer, and return it. NumPy alone would abort the process if its run had failed."""
    return np.asarray(buffer.block_until_ready())


class Resident(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for the NumPy array of a tensor or a cell. Any use but of its shape copies it, once."""

    __slots__ = ("_copy", "buffer", "elsewhere", "placement", "shape")

    def __init__(self, buffer: Any, placement: str, copy: Array | None = None) -> None:
        self.buffer, self.placement, self._copy = buffer, placement, copy
        self.shape = buffer.shape
        # Its buffers on other devices, by their names.
        self.elsewhere: dict[str, Any] | None = None

    @property
    def dtype(self) -> Any:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def is_only_on(self, placement: str) -> bool:
        """Whether there is no copy of it, which might share its memory."""
        return self.placement == placement and self._copy is None and self.elsewhere is None

    def _on_host(self) -> Array:
        if self._copy is None:
            try:
                self._copy = to_numpy(self.buffer)
            except RuntimeError as error:
                # Calls do not wait for the device, so this may be the first that is heard of it.
                raise device_failure("The call that computes this value", self.placement, error) from None
        return self._copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._on_host(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (x._on_host() if type(x) is Resident else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._on_host(), name)

    def __getitem__(self, key: Any) -> Any:
        return self._on_host()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._on_host())

    def __len__(self) -> int:
        return len(self._on_host())

    def __bool__(self) -> bool:
        return bool(self._on_host())

    def __int__(self) -> int:
        return int(self._on_host())

    def __float__(self) -> float:
        return float(self._on_host())

    def __index__(self) -> int:
        return self._on_host().__index__()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self._on_host(),)

    def __str__(self) -> str:
        return str(self._on_host())

    def __repr__(self) -> str:
        return repr(self._on_host())


class ResidentList:
    """Stands in for the items of a list, between the parts of one graph."""

    def __init__(self, parts: Any, placement: str) -> None:
        self.parts, self.placement = parts, placement

    @property
    def length(self) -> int:
        """The number of entries."""
        return int(self.parts.length)
