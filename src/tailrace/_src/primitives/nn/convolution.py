"""Plain and depthwise convolution. Each comes with two adjoints, and the gradients of one are the other two.

Channels come last and nothing is padded here: callers transpose and pad first. The input `x` is
[batch, space..., in] and the filters `w` are [window..., in, out]. The result `y` is [batch, places..., out],
but a depthwise convolution does not sum over `in`, and so gives [batch, places..., in, out].
"""

from __future__ import annotations

from collections.abc import Sequence

from tailrace._src.core.dispatch import apply
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.primitive import Primitive, Rule
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import Dims, TensorType, Type, compatible
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.linalg.matmul import conjugate, contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.nn.windows import (
    Ints,
    infer_windows,
    more_images,
    overlap_add,
    window_axes,
    windows,
)
from tailrace._src.primitives.sizes import Size, dims, is_known


class Convolution:
    """The three primitives `name`, `name_input` and `name_filter`, given their decompositions."""

    def __init__(self, name: str, forward: Rule, for_input: Rule, for_filter: Rule, depthwise: bool) -> None:
        self._is_depthwise = depthwise
        self.forward = Primitive(
            name,
            self._infer,
            gradient=[
                lambda g, y, x, w, **how: self.input(g, conjugate(w), dims(x)[1:-1], **how),
                lambda g, y, x, w, **how: self.filter(conjugate(x), g, dims(w)[:-2], **how),
            ],
            expand=forward,
            batch=more_images,
        )
        self._for_input = Primitive(
            f"{name}_input",
            self._infer_input,
            gradient=[
                lambda g, x, y, w, space, **how: self(g, conjugate(w), **how),
                lambda g, x, y, w, space, **how: self.filter(g, conjugate(y), dims(w)[:-2], **how),
            ],
            expand=for_input,
            batch=more_images,
            sizes=("space",),
        )
        self._for_filter = Primitive(
            f"{name}_filter",
            self._infer_filter,
            gradient=[
                lambda g, w, x, y, window, **how: self.input(conjugate(y), g, dims(x)[1:-1], **how),
                lambda g, w, x, y, window, **how: self(conjugate(x), g, **how),
            ],
            expand=for_filter,
            sizes=("window",),
        )
        self.primitives = self.forward, self._for_input, self._for_filter

    def __call__(self, x: Tensor, w: Tensor, strides: Ints, dilations: Ints) -> Tensor:
        """Correlate an input with filters."""
        return apply(self.forward, x, w, strides=strides, dilations=dilations)

    def input(self, y: Tensor, w: Tensor, space: Sequence[Size], strides: Ints, dilations: Ints) -> Tensor:
        """The adjoint in the input: a transposed convolution."""
        return apply(self._for_input, y, w, space=tuple(space), strides=strides, dilations=dilations)

    def filter(self, x: Tensor, y: Tensor, window: Sequence[Size], strides: Ints, dilations: Ints) -> Tensor:
        """The adjoint in the filters."""
        return apply(self._for_filter, x, y, window=tuple(window), strides=strides, dilations=dilations)

    def _infer(self, x: Type, w: Type, **how: Ints) -> TensorType:
        image, kernel, rank = ix.known_dims(x), ix.known_dims(w), len(how["strides"])
        if not len(image) == len(kernel) == rank + 2 or not compatible(image[-1:], kernel[-2:-1]):
            raise ShapeError(f"input of shape {image} does not fit filters of shape {kernel}")
        outer = ix.known_dims(infer_windows(x, kernel[:-2], 1, **how))[: rank + 1]
        depth = kernel[-2] if image[-1] is None else image[-1]
        channels = (depth, kernel[-1]) if self._is_depthwise else (kernel[-1],)
        return TensorType(ew.common_dtype([x, w], ew.NUMBERS), outer + channels)

    def _expect(self, x: Type, w: Type, y: Type, **how: Ints) -> None:
        if not compatible(self._infer(x, w, **how).shape, y.shape):
            raise ShapeError(f"convolving {x.shape} with filters of shape {w.shape} does not give {y.shape}")

    def _infer_input(self, y: Type, w: Type, space: Dims, **how: Ints) -> TensorType:
        x = TensorType(y.dtype, (*ix.known_dims(y)[:1], *ix.check_sizes(space), *ix.known_dims(w)[-2:-1]))
        self._expect(x, w, y, **how)
        return x

    def _infer_filter(self, x: Type, y: Type, window: Dims, **how: Ints) -> TensorType:
        w = TensorType(y.dtype, (*window, *ix.known_dims(x)[-1:], *ix.known_dims(y)[-1:]))
        self._expect(x, w, y, **how)
        return w


def _conv(x: Tensor, w: Tensor, **how: Ints) -> Tensor:
    return contract(windows(x, dims(w)[:-2], 1, **how), w, 0, rank_of(w) - 1)


def _conv_input(y: Tensor, w: Tensor, space: Sequence[Size], **how: Ints) -> Tensor:
    """Work out what each window gets, and add the windows up."""
    return overlap_add(contract(y, ix.move_axis(w, -1, 0)), space, 1, **how)


def _conv_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Ints) -> Tensor:
    cut = len(window) + 1
    seen = ix.transpose(windows(x, window, 1, **how), [*range(cut, 2 * cut), *range(cut)])
    return contract(seen, y, 0, cut)


conv = Convolution("conv", _conv, _conv_input, _conv_filter, depthwise=False)


# Each of these sums some axes of a product of shape [batch, places..., window..., in, out].


def _taps(x: Tensor, window: Sequence[Size], **how: Ints) -> Tensor:
    return ix.insert_axes(windows(ew.widened(x), window, 1, **how), [2 * len(window) + 2])


def _depthwise(x: Tensor, w: Tensor, **how: Ints) -> Tensor:
    window = dims(w)[:-2]
    return ew.cast(reduce(_taps(x, window, **how) * ew.widened(w), window_axes(len(window))), x.dtype)


def _depthwise_input(y: Tensor, w: Tensor, space: Sequence[Size], **how: Ints) -> Tensor:
    terms = ix.insert_axes(ew.widened(y), window_axes(len(space))) * ew.widened(w)
    is_single = is_known(dims(w)[-1], 1)
    seen = ix.reshape(terms, dims(terms)[:-1]) if is_single else reduce(terms, [rank_of(terms) - 1])
    return ew.cast(overlap_add(seen, space, 1, **how), y.dtype)


def _depthwise_filter(x: Tensor, y: Tensor, window: Sequence[Size], **how: Ints) -> Tensor:
    terms = ix.insert_axes(ew.widened(y), window_axes(len(window))) * _taps(x, window, **how)
    return ew.cast(reduce(terms, range(len(window) + 1)), y.dtype)


depthwise_conv = Convolution(
    "depthwise_conv", _depthwise, _depthwise_input, _depthwise_filter, depthwise=True
)
