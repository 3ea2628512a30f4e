"""Ragged tensors as text, for `tf.print` and `tf.strings.format`."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.debugging import printing
from tailrace._src.api.ragged.partition import pick
from tailrace._src.api.ragged.shaping import fully_ragged
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.api.strings import text
from tailrace._src.api.strings.segments import unsorted_segment_join
from tailrace._src.core import dtypes
from tailrace._src.core.overloads import overload
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import nonzero
from tailrace._src.primitives.math import elementwise as ew


def _as_text(x: RaggedTensor, summarize: int | None, shortest: bool) -> Tensor:
    """Write nested lists, with so many entries at each end of a long one."""
    whole = fully_ragged(x[None])
    items = whole.flat_values
    if x.dtype is dtypes.string:
        items = text.join(["'", text.regex_replace(items, r"(['\\])", r"\\\1"), "'"])
    else:
        items = text.as_string(items, shortest=shortest and x.dtype.is_floating)
    for rows in reversed(whole._partitions):
        ids = rows.ids
        if summarize not in (None, -1):
            places = rows.positions
            is_hidden = (places >= summarize) & (places < rows.spread(rows.lengths) - summarize)
            kept = nonzero(~is_hidden | (places == summarize))
            items, ids = pick(ew.select(is_hidden, "...", items), kept), pick(ids, kept)
        items = text.join(["[", unsorted_segment_join(items, ids, rows.nrows, ", "), "]"])
    return ix.reshape(items, ())


@overload(text.format_, RaggedTensor)
def _format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    inputs = [inputs] if isinstance(inputs, RaggedTensor) else inputs
    first, *rest = template.split(placeholder)
    if len(rest) != len(inputs):
        raise ValueError(f"format: the template has {len(rest)} placeholders for {len(inputs)} tensors.")
    parts: list[Any] = [first]
    for x, after in zip(inputs, rest):
        is_ragged = isinstance(x, RaggedTensor)
        parts += [
            _as_text(x, summarize, False) if is_ragged else text.format_("{}", [x], summarize=summarize),
            after,
        ]
    return text.join(parts)


@overload(printing.print_, RaggedTensor)
def _print(*inputs: Any, sep: str = " ", end: str = "\n", **options: Any) -> Any:
    if not any(isinstance(x, RaggedTensor) and not x._is_eager() for x in inputs):
        return NotImplemented
    # Only a string tensor that is printed alone is shown without quotes.
    for position, x in enumerate(inputs, 1):
        if isinstance(x, RaggedTensor):
            x = text.join(["<tf.RaggedTensor ", _as_text(x, options.get("summarize", 3), True), ">"])
        printing.print_(x, end=end if position == len(inputs) else sep, **options)
    return None
