"""Random changes to images, for augmenting data. The stateless ones take a pair of integers as their seed."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.image import color
from tailrace._src.api.image.geometry import HEIGHT, WIDTH, as_images, flip
from tailrace._src.api.random import samplers
from tailrace._src.api.random.seeds import stateful_key, stateless_key
from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.rank_rules import per_axis_of, sizes_of
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import random
from tailrace._src.primitives.sizes import as_sizes, dims, expect, larger, same_size


@op
def _flip(key: Tensor, image: Any, axis: int) -> Tensor:
    x = as_images(image)
    chosen = random.uniform(key, [*dims(x)[:HEIGHT], 1, 1, 1], dtypes.float32) < 0.5
    return ew.select(chosen, flip(x, axis), x)


@op(size=per_axis_of("value"), result=sizes_of("size"))
def _crop(key: Tensor, value: Any, size: Any) -> Tensor:
    x, sizes = convert(value), as_sizes(size)
    if len(sizes) != rank_of(x):
        raise rejection(ShapeError(f"`size` has {len(sizes)} elements for shape {x.shape}"), "random_crop")
    draws, start = random.bits(key, [len(sizes)], dtypes.int64), []
    for axis, (whole, part) in enumerate(zip(dims(x), sizes)):
        problem = "Need value.shape >= size, but a dimension is {} and its size is {}"
        x = expect(x, whole >= part, "random_crop", problem, whole, part)
        start.append(0 if same_size(whole, part) else ix.take(draws, axis) % (larger(whole - part, 0) + 1))
    return ix.slice_(x, start, sizes)


def _delta(key: Tensor, max_delta: float, limit: float = float("inf")) -> Tensor:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"`max_delta` must be in [0, {limit}], not {max_delta}.")
    return samplers.uniform(key, [], -max_delta, max_delta, dtypes.float32)


def _factor(key: Tensor, lower: float, upper: float) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"`lower` must be non-negative and below `upper`, but they are {lower} and {upper}.")
    return samplers.uniform(key, [], lower, upper, dtypes.float32)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Mirror each image from left to right, or not, with equal chances."""
    return _flip(stateful_key(seed), image, WIDTH)


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Mirror each image from top to bottom, or not, with equal chances."""
    return _flip(stateful_key(seed), image, HEIGHT)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """Cut out a part of shape `size` from a random place."""
    return _crop(stateful_key(seed), value, size)


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """Apply `adjust_brightness` with one draw from [-max_delta, max_delta)."""
    return color.adjust_brightness(image, _delta(stateful_key(seed), max_delta))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """Apply `adjust_hue` with one draw from [-max_delta, max_delta). `max_delta` is at most 0.5."""
    return color.adjust_hue(image, _delta(stateful_key(seed), max_delta, 0.5))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """Apply `adjust_contrast` with one draw from [lower, upper)."""
    return color.adjust_contrast(image, _factor(stateful_key(seed), lower, upper))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """Apply `adjust_saturation` with one draw from [lower, upper)."""
    return color.adjust_saturation(image, _factor(stateful_key(seed), lower, upper))


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """Like `random_flip_left_right`, but a function of `seed`."""
    return _flip(stateless_key(seed), image, WIDTH)


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """Like `random_flip_up_down`, but a function of `seed`."""
    return _flip(stateless_key(seed), image, HEIGHT)


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """Like `random_crop`, but a function of `seed`."""
    return _crop(stateless_key(seed), value, size)


def stateless_random_brightness(image: Any, max_delta: float, seed: Any) -> Tensor:
    """Like `random_brightness`, but a function of `seed`."""
    return color.adjust_brightness(image, _delta(stateless_key(seed), max_delta))


def stateless_random_hue(image: Any, max_delta: float, seed: Any) -> Tensor:
    """Like `random_hue`, but a function of `seed`."""
    return color.adjust_hue(image, _delta(stateless_key(seed), max_delta, 0.5))


def stateless_random_contrast(image: Any, lower: float, upper: float, seed: Any) -> Tensor:
    """Like `random_contrast`, but a function of `seed`."""
    return color.adjust_contrast(image, _factor(stateless_key(seed), lower, upper))


def stateless_random_saturation(image: Any, lower: float, upper: float, seed: Any = None) -> Tensor:
    """Like `random_saturation`, but a function of `seed`."""
    return color.adjust_saturation(image, _factor(stateless_key(seed), lower, upper))


EXPORTS = {
    "random_flip_left_right": "image.random_flip_left_right",
    "random_flip_up_down": "image.random_flip_up_down",
    "random_crop": "image.random_crop",
    "random_brightness": "image.random_brightness",
    "random_hue": "image.random_hue",
    "random_contrast": "image.random_contrast",
    "random_saturation": "image.random_saturation",
    "stateless_random_flip_left_right": "image.stateless_random_flip_left_right",
    "stateless_random_flip_up_down": "image.stateless_random_flip_up_down",
    "stateless_random_crop": "image.stateless_random_crop",
    "stateless_random_brightness": "image.stateless_random_brightness",
    "stateless_random_hue": "image.stateless_random_hue",
    "stateless_random_contrast": "image.stateless_random_contrast",
    "stateless_random_saturation": "image.stateless_random_saturation",
}
