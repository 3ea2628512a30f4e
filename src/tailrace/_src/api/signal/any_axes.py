"""Fourier transforms over any axes, with NumPy's arguments."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.signal import fourier
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import as_axis, as_float, as_sizes, dims, product, static_ints

# For each of the names, the transforms over the last one, two and three axes.
_OF_LAST_AXES: dict[str, Any] = {
    "fftnd": (fourier.fft, fourier.fft2d, fourier.fft3d),
    "ifftnd": (fourier.ifft, fourier.ifft2d, fourier.ifft3d),
    "rfftnd": (fourier.rfft, fourier.rfft2d, fourier.rfft3d),
    "irfftnd": (fourier.irfft, fourier.irfft2d, fourier.irfft3d),
}


@op
def _transformed(name: str, value: Any, fft_length: Any, axes: Any, norm: str | None) -> Tensor:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{name}: `norm` must be None, 'backward', 'ortho' or 'forward', got {norm!r}.")
    x, is_inverse = convert(value), name.startswith("i")
    rank, lengths = rank_of(x), None if fft_length is None else as_sizes(fft_length)
    default = range(-(rank if lengths is None else len(lengths)), 0)
    chosen = [as_axis(axis, rank, name) for axis in (default if axes is None else static_ints(axes, "axes"))]
    if not chosen or len(set(chosen)) < len(chosen) or (lengths is not None and len(lengths) != len(chosen)):
        raise ValueError(f"{name}: needs distinct axes, and a length for each, not {chosen} and {lengths}.")
    order = [*(axis for axis in range(rank) if axis not in chosen), *chosen]
    x, first = ix.transpose(x, order), rank - len(chosen)
    if lengths is None:
        lengths = (*dims(x)[first:-1], 2 * (dims(x)[-1] - 1) if name == "irfftnd" else dims(x)[-1])
    x = fourier.resized(x, [*lengths[:-1], lengths[-1] // 2 + 1 if name == "irfftnd" else lengths[-1]])

    def along_the_others(x: Tensor) -> Tensor:
        for axis in range(first, rank - 3):
            x = ix.move_axis(
                (fourier.ifft if is_inverse else fourier.fft)(ix.move_axis(x, axis, -1)), -1, axis
            )
        return x

    transform = _OF_LAST_AXES[name][min(len(chosen), 3) - 1]
    x = transform(along_the_others(x), lengths[-3:]) if name == "irfftnd" else along_the_others(transform(x))
    if norm in ("ortho", "forward"):
        power = (0.5 if norm == "ortho" else 1.0) * (1 if is_inverse else -1)
        x = x * ew.cast(as_float(product(lengths)) ** power, x.dtype)
    return ix.transpose(x, ix.inverse_permutation(order))


def fftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the discrete Fourier transform over some axes, by default all, cut or padded to `fft_length`."""
    return _transformed("fftnd", input_tensor, fft_length, axes, norm)


def ifftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Undo `fftnd`."""
    return _transformed("ifftnd", input_tensor, fft_length, axes, norm)


def rfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Like `fftnd`, for reals. The last of the axes has half a spectrum."""
    return _transformed("rfftnd", input_tensor, fft_length, axes, norm)


def irfftnd(
    input_tensor: Any,
    fft_length: Any = None,
    axes: Any = None,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Undo `rfftnd`. Without `fft_length` the last of the axes gets an even length."""
    return _transformed("irfftnd", input_tensor, fft_length, axes, norm)


EXPORTS = {
    "fftnd": "signal.fftnd",
    "ifftnd": "signal.ifftnd",
    "rfftnd": "signal.rfftnd",
    "irfftnd": "signal.irfftnd",
}
