"""Batches of pictures that differ in size."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.control.rows import map_fn
from tailrace._src.api.image.resize import ResizeMethod, resize
from tailrace._src.api.ragged.tensor import RaggedTensor
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import static_size
from tailrace._src.core.overloads import overload
from tailrace._src.primitives.sizes import as_sizes
from tailrace._src.values.specs import TensorSpec


@overload(resize, RaggedTensor)
def _resize(
    images: RaggedTensor,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Any:
    if images.shape.rank != 4 or preserve_aspect_ratio:
        raise ValueError("Ragged `images` must have rank 4, and cannot keep their aspect ratios.")

    def resized(image: Any) -> Any:
        return resize(
            image.to_tensor() if isinstance(image, RaggedTensor) else image, size, method, antialias=antialias
        )

    dtype = images.dtype if method == ResizeMethod.NEAREST_NEIGHBOR else dtypes.float32
    spec = TensorSpec([*map(static_size, as_sizes(size)), images.shape[-1]], dtype)
    return map_fn(resized, images, fn_output_signature=spec)
