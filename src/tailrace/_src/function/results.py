"""What a traced function returns: flat tensors, and the structure to put them back in."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tailrace._src.core.tensor import Cell, Tensor
from tailrace._src.function.keys import LITERAL, STRUCTURE, Key
from tailrace._src.function.structures import split
from tailrace._src.primitives.convert import convert

Packer: TypeAlias = Callable[[Sequence[Any]], Any]


class Results:
    """Converts the leaves of a result to tensors, in the graph that is being built."""

    def __init__(self, value: Any, function: str) -> None:
        self._function = function
        self.tensors: list[Tensor] = []
        # `pack(flat)` returns the structure with other leaves.
        self.pack, self.key = self._take(value, inside_composite=False)

    def _take(self, value: Any, inside_composite: bool) -> tuple[Packer, Key]:
        if (
            not isinstance(value, Tensor)
            and not getattr(value, "_is_weak", False)
            and (found := split(value))
        ):
            inside_composite = inside_composite or hasattr(type(value), "_components")
            taken = [self._take(part, inside_composite) for part in found.parts]
            packers, join = [pack for pack, _ in taken], found.join
            key = STRUCTURE, found.form, tuple(key for _, key in taken)
            return lambda flat: join([pack(flat) for pack in packers]), key
        if value is None or type(value) is Cell or (inside_composite and not isinstance(value, Tensor)):
            return lambda flat: value, (LITERAL, (type(value), value), ())
        try:
            self.tensors.append(convert(value))
        except ValueError as error:
            if hasattr(type(value), "__tf_tensor__"):
                raise
            raise TypeError(
                f"`{self._function}` returned a value of type {type(value).__name__}. A `tf.function` can"
                " return only tensors, what converts to them, None, and structures of these."
            ) from error
        return operator.itemgetter(len(self.tensors) - 1), self.tensors[-1]._type
