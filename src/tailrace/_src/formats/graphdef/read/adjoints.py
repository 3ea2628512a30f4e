"""TensorFlow's gradient ops, derived from the gradients of our own operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tailrace._src.autodiff.backprop import pull_back, recording
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_sizes

Tensors = Sequence[Tensor]


@op(result=lambda call: [x._type.shape for x in call.inputs])
def gradients(
    function: Callable[..., Tensor], inputs: Tensors, g: Tensor, before: Tensors = (), after: Tensors = ()
) -> list[Tensor]:
    """Return the gradients for `inputs`, given the one for `function(*before, *inputs, *after)`.

    The function must use no other tensor, because it may be called later, once ranks are known.
    """
    # Fresh tensors, in case an input is passed twice.
    sources = [ew.identity(x) for x in inputs]
    with recording(sources) as tape:
        y = function(*before, *sources, *after)
    sums = pull_back(tape.records, [y], [g], sources)
    return [ix.full_like(x) if (found := sums.get(x)) is None else found for x in sources]


def gradient(
    function: Callable[..., Tensor], x: Tensor, g: Tensor, before: Tensors = (), after: Tensors = ()
) -> Tensor:
    """Like `gradients`, for one input."""
    return gradients(function, [x], g, before, after)[0]


@op(result=sizes_of("shape"))
def transposed(
    function: Callable[..., Tensor], shape: Tensor, g: Tensor, before: Tensors = (), after: Tensors = ()
) -> Tensor:
    """Like `gradient`, for a function that is linear in its input, so that only the shape matters."""
    return gradient(function, ix.zeros(as_sizes(shape), g.dtype), g, before, after)
