"""Greyscale dilation and erosion."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.nn.windows import AxisLayout
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import constant, convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import identity_of, reduce
from tailrace._src.primitives.nn.windows import windows
from tailrace._src.primitives.sizes import dims, expect_same


@op(input=4, filters=3)
def _morphed(
    name: str, input: Any, filters: Any, strides: Any, padding: str, data_format: str, dilations: Any
) -> Tensor:
    if data_format != "NHWC":
        raise ValueError(f"`data_format` values other than 'NHWC' are not supported, got {data_format!r}.")
    x, w = ew.operands(name, ew.REALS, input, filters)
    x, w, layout = ix.refine(x, (None,) * 4), ix.refine(w, (None,) * 3), AxisLayout.of(name, 2, data_format)
    x = expect_same(x, dims(x)[3:], dims(w)[2:], name, "the depths of the input and of the filters")
    window, steps, gaps = (
        dims(w)[:2],
        layout.spatial(strides, "strides"),
        layout.spatial(dilations, "dilations"),
    )

    def seen(images: Tensor) -> Tensor:
        return windows(layout.padded(images, padding, window, steps, gaps), window, 1, steps, gaps)

    combine, terms = (
        ("maximum", seen(x) + w) if name == "dilation2d" else ("minimum", seen(x) - ix.flip(w, [0, 1]))
    )
    if padding != "VALID":
        is_inside = seen(ix.broadcast(convert(True), [1, *dims(x)[1:3], 1]))
        terms = ew.select(is_inside, terms, constant(identity_of(combine, x.dtype), x.dtype))
    return reduce(terms, [3, 4], combine)


def dilation2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """Take the maximum of each window plus the filters, channel by channel. Ties share the gradient."""
    return _morphed("dilation2d", input, filters, strides, padding, data_format, dilations)


def erosion2d(
    value: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """Take the minimum of each window minus the mirrored filters, channel by channel."""
    return _morphed("erosion2d", value, filters, strides, padding, data_format, dilations)


EXPORTS = {"dilation2d": "nn.dilation2d", "erosion2d": "nn.erosion2d"}
