"""Batches of composites whose rows differ in the sizes of their components, as ragged tensors' do."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tailrace._src.api.control.rows import batchable_spec
from tailrace._src.api.sparse.entries import every_element
from tailrace._src.core import dtypes, errors
from tailrace._src.core.tensor import Tensor
from tailrace._src.data import elements
from tailrace._src.data.chunks import Element, Stream, concatenated, first, pulling
from tailrace._src.data.functions import Map
from tailrace._src.data.indexed import batch_count
from tailrace._src.data.stages import Stage
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.sizes import Size
from tailrace._src.values.sparse import SparseTensor


@dataclasses.dataclass(eq=False)
class JoinedBatch(Stage):
    """Batches whose elements are joined along their first axis."""

    source: Stage
    size: Size
    drops_remainder: bool
    sizes = ("size",)

    def measure(self) -> Size | None:
        return batch_count(self.source.count(), self.size, self.drops_remainder)

    def elements(self) -> Stream:
        source = self.source.stream()

        def pull() -> Element | None:
            group = first(source, int(self.size))
            return None if len(group) < (self.size if self.drops_remainder else 1) else concatenated(group)

        return pulling(pull)


def are_stackable(spec: Any, method: str) -> bool:
    """Whether a batch of such elements is made by stacking their tensors. Raise if there are no batches."""
    elements.flat_specs(spec, method)
    return all(batchable_spec(leaf)._is_stackable for leaf in elements.leaves(spec))


def of_whole(function: Callable[[Any], Any], spec: Any) -> Callable[..., Any]:
    """Adapt a function of one element to `map`, which passes the parts of a tuple one by one."""
    return (lambda *parts: function(parts)) if type(spec) is tuple else function


def batched(source: Stage, spec: Any, size: Size, drops: bool, rows: int | None) -> Stage:
    """Return the stage of batches, which have so many `rows` if that is known."""

    def to_pieces(element: Any) -> Any:
        pairs = zip(elements.leaves(spec), elements.leaves(element))
        return tuple(piece for leaf, value in pairs for piece in leaf._to_pieces(value))

    def from_pieces(*pieces: Any) -> Any:
        remaining = iter(pieces)
        return elements.map_specs(lambda leaf: leaf._from_pieces(remaining, rows), spec)

    cut, piece_specs = elements.traced(of_whole(to_pieces, spec), "batch", spec)
    joined_specs = tuple(piece._unbatch()._batch(None) for piece in piece_specs)
    join, _ = elements.traced(from_pieces, "batch", joined_specs)
    return Map(JoinedBatch(Map(source, cut), size, drops), join)


def as_sparse_row(row_shape: Any) -> Callable[[Tensor], SparseTensor]:
    """Return a function that makes an entry of each of a tensor's elements, in a shape that holds them."""
    wanted = [-1 if n is None else int(n) for n in row_shape]

    def too_large(shape: Any) -> Exception:
        problem = f"Input element had shape ({shape.tolist()}) that is larger than the row shape ({wanted})."
        return errors.DataLossError(None, None, problem)

    def convert_row(x: Tensor) -> SparseTensor:
        entries = every_element(ix.refine(x, (None,) * len(wanted)))
        for found, most in zip(entries.sizes, wanted):
            if most >= 0 and (fits := found <= most) is not True:
                check(fits, too_large, ix.size_tensor(tuple(entries.sizes), dtypes.int64))
        return entries._replace(
            sizes=[n if most < 0 else most for n, most in zip(entries.sizes, wanted)]
        ).sparse()

    return convert_row
