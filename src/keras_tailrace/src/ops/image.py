"""Ops on images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tailrace as tf
from keras_tailrace.src import random
from keras_tailrace.src.ops.nn.windows import channels_last, depthwise_conv
from keras_tailrace.src.ops.numpy import creation, shaping
from keras_tailrace.src.ops.numpy.elementwise import sinc
from keras_tailrace.src.tensors import as_shape, cast, floating, missing_ops, moved, rank, shape, tensor
from tailrace import Tensor
from tailrace._src.api.numpy.shaping import folded
from tailrace._src.primitives.array.gather import gather

__getattr__ = missing_ops(__name__)
# SciPy's names for the ways past an edge, and `np.pad`'s.
_FILL_MODES = {
    "constant": "edge",
    "nearest": "edge",
    "wrap": "wrap",
    "mirror": "reflect",
    "reflect": "symmetric",
}
_ORDERS = {"nearest": 0, "bilinear": 1}


# The shares of red, green and blue in gray, as Keras has them.
_LUMA = [0.2989, 0.587, 0.114]


def _check(name: str, value: Any, known: Any) -> None:
    if value not in known:
        raise ValueError(
            f"Invalid value for argument `{name}`. Expected one of {list(known)}. Received: {name}={value}"
        )


def _on_batch(function: Callable[[Tensor], Tensor], images: Any, data_format: Any) -> Tensor:
    """Apply a function of a batch with its channels last to any images."""
    x = tensor(images)
    if rank(x) not in (3, 4):
        raise ValueError(
            "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). Received input"
            f" with shape: images.shape={x.shape}"
        )
    if rank(x) == 3:
        return _on_batch(function, x[None], data_format)[0]
    return channels_last(function, x, data_format)


def _restored(y: Tensor, like: Tensor) -> Tensor:
    if like.dtype.is_integer and y.dtype.is_floating:
        return tf.saturate_cast(tf.round(y), like.dtype)
    return cast(y, like.dtype)


def rgb_to_grayscale(images: Any, data_format: Any = None) -> Tensor:
    def gray(x: Tensor) -> Tensor:
        if x.shape[-1] == 1:
            return x
        wide = floating(x)
        return cast(tf.reduce_sum(wide * cast(_LUMA, wide.dtype), -1, keepdims=True), x.dtype)

    return _on_batch(gray, images, data_format)


def _recolor(name: str) -> Callable[..., Tensor]:
    def run(images: Any, data_format: Any = None) -> Tensor:
        x = tensor(images)
        if not x.dtype.is_floating:
            raise ValueError(
                f"Invalid images dtype: expected float dtype. Received: images.dtype={x.dtype.name}"
            )
        return _on_batch(getattr(tf.image, name), x, data_format)

    return run


rgb_to_hsv, hsv_to_rgb = _recolor("rgb_to_hsv"), _recolor("hsv_to_rgb")


def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: Any = None,
) -> Tensor:
    _check("interpolation", interpolation, ("bilinear", "nearest", "lanczos3", "lanczos5", "bicubic", "area"))
    _check("fill_mode", fill_mode, ["constant"])
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`.")
    height, width = as_shape(size)

    def run(x: Tensor) -> Tensor:
        _, rows, columns, _ = shape(x)
        # The height that suits this width, and the width that suits this height.
        suited = (columns * height // width, rows * width // height)
        if crop_to_aspect_ratio:
            kept = [tf.maximum(tf.minimum(n, m), 1) for n, m in zip((rows, columns), suited)]
            top, left = (rows - kept[0]) // 2, (columns - kept[1]) // 2
            x = x[:, top : top + kept[0], left : left + kept[1]]
        elif pad_to_aspect_ratio:
            margins = [(tf.maximum(m - n, 0) // 2,) * 2 for n, m in zip((rows, columns), suited)]
            x = shaping.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill_value)
        return tf.image.resize(x, [height, width], interpolation, antialias=antialias)

    return _on_batch(run, images, data_format)


def _sample(
    x: Tensor, fixed: Sequence[Tensor], places: Sequence[Tensor], order: int, fill_mode: str, fill_value: Any
) -> Tensor:
    """Read `x` at whole indices for its first axes and, for the next ones, at places between cells."""
    _check("fill_mode", fill_mode, _FILL_MODES)
    wide = floating(x) if order else x
    own = (..., *[None] * (rank(x) - len(fixed) - len(places)))
    neighbours: list[list[tuple[Tensor, Any]]] = []
    for place in map(floating, places):
        low = tf.floor(place) if order else tf.sign(place) * tf.floor(tf.abs(place) + 0.5)
        index, share = cast(low, tf.int32), cast(place - low, wide.dtype)[own]
        neighbours.append([(index, 1 - share), (index + 1, share)] if order else [(index, 1)])
    total: Any = 0
    for corner in itertools.product(*neighbours):
        raw = [index for index, _ in corner]
        inside = [folded(i, n, _FILL_MODES[fill_mode]) for i, n in zip(raw, shape(x)[len(fixed) :])]
        values = gather(wide, [tf.broadcast_to(i, shape(inside[0])) for i in (*fixed, *inside)])
        if fill_mode == "constant":
            for i, j in zip(raw, inside):
                values = tf.where(tf.equal(i, j)[own], values, cast(fill_value, wide.dtype))
        total = total + values * math.prod(weight for _, weight in corner)
    return _restored(total, x)


def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: Any = 0.0
) -> Tensor:
    x, places = tensor(inputs), tensor(coordinates)
    if rank(places) < 2 or places.shape[0] != rank(x):
        raise ValueError(
            "`coordinates` must have rank 2 or more, and a first dimension that is the rank of `inputs`."
            f" Received: inputs.shape={x.shape}, coordinates.shape={places.shape}"
        )
    _check("order", order, (0, 1))
    return _sample(x, [], tf.unstack(places), order, fill_mode, fill_value)


def _warp(
    x: Tensor, rows: Tensor, columns: Tensor, interpolation: str, fill_mode: str, fill_value: Any
) -> Tensor:
    _check("interpolation", interpolation, _ORDERS)
    places = [tf.broadcast_to(place, shape(x)[:3]) for place in (rows, columns)]
    numbers = tf.range(shape(x)[0])[:, None, None]
    return _sample(x, [numbers], places, _ORDERS[interpolation], fill_mode, fill_value)


def _grid(x: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = (creation.arange(n, dtype=tf.float32) for n in shape(x)[1:3])
    return rows[:, None], columns


def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
    data_format: Any = None,
) -> Tensor:
    numbers = cast(transform, tf.float32)
    if rank(numbers) not in (1, 2):
        raise ValueError(f"Invalid transform rank: expected rank 1 or 2. Received shape {numbers.shape}.")
    a0, a1, a2, b0, b1, b2, c0, c1 = tf.unstack(tf.reshape(numbers, [-1, 8, 1, 1]), axis=1)

    def run(images: Tensor) -> Tensor:
        y, x = _grid(images)
        depth = c0 * x + c1 * y + 1
        rows, columns = (b0 * x + b1 * y + b2) / depth, (a0 * x + a1 * y + a2) / depth
        return _warp(images, rows, columns, interpolation, fill_mode, fill_value)

    return _on_batch(run, images, data_format)


def compute_homography_matrix(start_points: Any, end_points: Any) -> Tensor:
    """Return the eight numbers of the projection that takes each end point to its start point."""
    start, end = (tf.reshape(cast(points, tf.float64), [-1, 4, 2]) for points in (start_points, end_points))
    (u, v), (x, y) = tf.unstack(start, axis=2), tf.unstack(end, axis=2)
    one, zero = tf.ones_like(x), tf.zeros_like(x)
    for_u = tf.stack([x, y, one, zero, zero, zero, -u * x, -u * y], 2)
    for_v = tf.stack([zero, zero, zero, x, y, one, -v * x, -v * y], 2)
    solution = tf.linalg.solve(tf.concat([for_u, for_v], 1), tf.concat([u, v], 1)[..., None])
    return cast(solution[..., 0], tf.float32)


def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: Any = 0,
    data_format: Any = None,
) -> Tensor:
    for points in map(tensor, (start_points, end_points)):
        if rank(points) not in (2, 3) or points.shape[-2:] != (4, 2):
            raise ValueError(
                f"Invalid points: expected shape (4, 2) or (N, 4, 2). Received shape {points.shape}."
            )
    transform = compute_homography_matrix(start_points, end_points)
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: Any = None
) -> Tensor:
    def run(x: Tensor) -> Tensor:
        wide = floating(x)

        def bell(i: int) -> Tensor:
            middle = (cast(kernel_size[i], wide.dtype) - 1) / 2
            offsets = creation.arange(kernel_size[i], dtype=wide.dtype) - middle
            return tf.nn.softmax(-tf.square(offsets / cast(sigma[i], wide.dtype)) / 2)

        kernel = tf.tile((bell(0)[:, None] * bell(1))[..., None, None], [1, 1, shape(x)[3], 1])
        return _restored(depthwise_conv(wide, kernel, 1, "same", "channels_last"), x)

    return _on_batch(run, images, data_format)


def _smoothing(count: Any, sigma: Tensor) -> Tensor:
    """Return a Gaussian blur as a matrix, whose size does not depend on `sigma` as a kernel's would."""
    reach, places = tf.floor(3 * sigma), creation.arange(count, dtype=tf.float32)
    offsets = places[:, None] - places
    total = tf.reduce_sum(tf.exp(-tf.square(tf.range(-reach, reach + 1) / sigma) / 2))
    return tf.where(tf.abs(offsets) <= reach, tf.exp(-tf.square(offsets / sigma) / 2) / total, 0)


def elastic_transform(
    images: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
    data_format: Any = None,
) -> Tensor:
    def run(x: Tensor) -> Tensor:
        noise = random.normal([*shape(x)[:3], 2], stddev=sigma, dtype=tf.float32, seed=seed)
        down, across = (_smoothing(n, cast(sigma, tf.float32)) for n in shape(x)[1:3])
        shifts = tf.einsum("ij,bjkc,kl->bilc", down, noise, across) * cast(alpha, tf.float32)
        rows, columns = _grid(x)
        return _warp(x, rows + shifts[..., 0], columns + shifts[..., 1], interpolation, fill_mode, fill_value)

    return _on_batch(run, images, data_format)


def sobel_edges(images: Any, data_format: Any = None) -> Tensor:
    return _on_batch(lambda x: tf.image.sobel_edges(floating(x)), images, data_format)


def _cubic(x: Tensor) -> Tensor:
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return tf.where(x < 1, near, tf.where(x < 2, far, 0))


def _lanczos(radius: int) -> Callable[[Tensor], Tensor]:
    return lambda x: tf.where(x < radius, sinc(x) * sinc(x / radius), 0)


_KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["linear", "bilinear", "trilinear", "triangle"], lambda x: tf.nn.relu(1 - x)),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], _cubic),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}


def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Any,
    method: str,
    antialias: bool = True,
) -> Tensor:
    _check("method", method, _KERNELS)
    x = tensor(images)
    y = floating(x)
    for i, axis in enumerate(spatial_dims):
        factor, shift, count = cast(scale[i], y.dtype), cast(translation[i], y.dtype), shape(y)[axis]
        centres = (creation.arange(output_shape[axis], dtype=y.dtype) + 0.5 - shift) / factor
        distances = tf.abs(creation.arange(count, dtype=y.dtype)[:, None] + 0.5 - centres)
        weights = _KERNELS[method](distances * tf.minimum(factor, 1) if antialias else distances)
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 0))
        weights = tf.where((centres >= 0) & (centres <= cast(count, y.dtype)), weights, 0)
        y = moved(tf.tensordot(y, weights, [[axis], [0]]), [-1], [axis])
    return _restored(y, x)
