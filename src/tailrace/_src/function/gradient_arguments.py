"""The trace type of an argument that is a gradient which may be absent, so that the callee can tell too."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tailrace._src.core import dtypes, types
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.control.presence import flagged, presence
from tailrace._src.primitives.convert import convert


@dataclasses.dataclass(frozen=True)
class OptionalGradient:
    """A tensor of this type, which its flag follows among the parameters."""

    type: Type

    def to_tensors(self, value: Tensor) -> list[Tensor]:
        """Return the operands for an argument."""
        return [value, convert(presence(value))]

    def placeholder_value(self, placeholders: Any) -> Tensor:
        """Return what the function is traced with."""
        value = placeholders.parameter(self.type)
        return flagged(value, placeholders.parameter(TensorType(dtypes.bool_, ())))

    def is_subtype_of(self, other: object) -> bool:
        """Whether a trace for the other type serves this one."""
        return self.most_specific_common_supertype([other]) == other

    def most_specific_common_supertype(self, others: Sequence[object]) -> OptionalGradient | None:
        """Return the narrowest type that covers this one and the others, if there is one."""
        joined = self.type
        for other in others:
            if not isinstance(other, OptionalGradient) or other.type.dtype is not joined.dtype:
                return None
            joined = types.join(joined, other.type)
        return OptionalGradient(joined)
