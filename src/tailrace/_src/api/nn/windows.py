"""The arguments that convolution and pooling share: data formats, strides, dilations and padding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailrace._src.autodiff.fused import fused
from tailrace._src.core import errors
from tailrace._src.core.context import current_line
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import constant
from tailrace._src.primitives.math.reductions import identity_of
from tailrace._src.primitives.nn.windows import Ints, same_margins
from tailrace._src.primitives.sizes import Size, dims, expect, is_known, static_ints


def unimplemented(message: str) -> Exception:
    """Make the error for arguments that make sense, but that TensorFlow refuses too."""
    return errors.at(errors.UnimplementedError(None, None, message), current_line())


def _ignored(combine: str, x: Tensor) -> Tensor | None:
    return None if combine == "add" else constant(identity_of(combine, x.dtype), x.dtype)


@fused
def _slide_padded(
    slide: Callable[..., Tensor], x: Tensor, *filters: Tensor, low: Any, high: Any, combine: str, **how: Ints
) -> Tensor:
    return slide(ix.pad(x, [0, *low, 0], [0, *high, 0], _ignored(combine, x)), *filters, **how)


class AxisLayout(NamedTuple):
    """Where an operation, `name`, finds its spatial axes and its channels."""

    name: str
    rank: int  # The number of spatial axes.
    channels_first: bool

    @classmethod
    def of(cls, name: str, rank: int, data_format: str | None) -> AxisLayout:
        """Read a `data_format` such as "NHWC"."""
        if not 1 <= rank <= 3:
            raise ValueError(f"{name}: there must be 1, 2 or 3 spatial dimensions, not {rank}.")
        space = "DHW"[-rank:]
        known = [f"N{space}C", f"NC{space}"] + (["NHWC", "NCHW"] if rank == 1 else [])
        if data_format is not None and data_format not in known:
            raise rejection(ShapeError(f"`data_format` must be one of {known}, not {data_format!r}"), name)
        return cls(name, rank, data_format is not None and data_format.startswith("NC"))

    def reorder(self, entries: Sequence[Any]) -> tuple[Any, ...]:
        """Put one entry for each axis of an input in the order batch, space, channels."""
        return (entries[0], *entries[2:], entries[1]) if self.channels_first else tuple(entries)

    def channels_last(self, x: Tensor) -> Tensor:
        """Move the channels of an input to the end."""
        return ix.move_axis(x, -self.rank - 1, -1) if self.channels_first else x

    def restore(self, x: Tensor) -> Tensor:
        """Undo `channels_last`."""
        return ix.move_axis(x, -1, -self.rank - 1) if self.channels_first else x

    def per_axis(self, value: Any, what: str) -> Ints:
        """Convert strides or the like to one each for the batch, the spatial axes and the channels."""
        given = (1,) if value is None else static_ints(value, what)
        if len(given) not in (1, self.rank, self.rank + 2):
            raise ValueError(
                f"`{what}` should be of length 1, {self.rank} or {self.rank + 2}, not {len(given)}."
            )
        if min(given) < 1:
            raise rejection(ShapeError(f"`{what}` must be positive, not {list(given)}"), self.name)
        if len(given) == self.rank + 2:
            return self.reorder(given)
        return (1, *given * (self.rank // len(given)), 1)

    def spatial(self, value: Any, what: str) -> Ints:
        """Like `per_axis`, for an operation that slides only through space."""
        batch, *space, channels = self.per_axis(value, what)
        if batch != 1 or channels != 1:
            raise unimplemented(f"{self.name}: `{what}` must be 1 in the batch and channel dimensions.")
        return tuple(space)

    def margins(
        self, padding: Any, space: Sequence[Size], window: Sequence[Size], strides: Ints, dilations: Ints
    ) -> tuple[Sequence[Size], Sequence[Size]]:
        """Return the cells that `padding` adds before and after each spatial axis."""
        if isinstance(padding, (list, tuple)):
            return self._explicit(padding)
        if padding == "VALID":
            return [0] * len(space), [0] * len(space)
        if padding != "SAME":
            problem = f'`padding` must be "SAME", "VALID" or a list of pairs, not {padding!r}'
            raise rejection(ShapeError(problem), self.name)
        return same_margins(space, window, strides, dilations)

    def _explicit(self, padding: Sequence[Any]) -> tuple[Ints, Ints]:
        if any(not isinstance(pair, (list, tuple)) or len(pair) != 2 for pair in padding):
            raise ValueError(f"When `padding` is a list, each element must be a pair. Received: {padding}")
        if len(padding) == self.rank + 2:
            batch, *space, channels = self.reorder([static_ints(pair, "padding") for pair in padding])
            if batch == channels == (0, 0) and min(map(min, space)) >= 0:
                low, high = zip(*space)
                return low, high
        problem = (
            f"`padding` needs {self.rank + 2} non-negative pairs, zero for batch and channels: {padding}"
        )
        raise rejection(ShapeError(problem), self.name)

    def padded(
        self,
        x: Tensor,
        padding: Any,
        window: Sequence[Size],
        strides: Ints,
        dilations: Ints,
        value: Tensor | None = None,
    ) -> Tensor:
        """Pad [batch, space..., channels] so that every place of the window lies inside it."""
        low, high = self.margins(padding, dims(x)[1:-1], window, strides, dilations)
        x = ix.pad(x, [0, *low, 0], [0, *high, 0], value)
        if padding != "SAME":
            for n, k, d in zip(dims(x)[1:], window, dilations):
                reach = (k - 1) * d + 1
                problem = "Negative dimension size: a window of {} does not fit in {}"
                x = expect(x, reach <= n, self.name, problem, reach, n)
        return x

    def slide(
        self,
        slide: Callable[..., Tensor],
        x: Tensor,
        *filters: Tensor,
        padding: Any,
        combine: str = "add",
        **how: Ints,
    ) -> Tensor:
        """Pad with what `combine` ignores, and convolve or pool. A kernel for both needs no padded copy."""
        window = dims(filters[0])[: self.rank] if filters else how["window"]
        if padding == "SAME":
            low, high = same_margins(dims(x)[1:-1], window, how["strides"], how["dilations"])
            if not all(is_known(n, 0) for n in (*low, *high)):
                return _slide_padded(slide, x, *filters, low=(*low,), high=(*high,), combine=combine, **how)
        padded = self.padded(x, padding, window, how["strides"], how["dilations"], _ignored(combine, x))
        return slide(padded, *filters, **how)
