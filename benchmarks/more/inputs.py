"""Inputs that every contestant shares."""

import numpy as np


def normal(*shape, seed=0, scale=1.0, dtype=np.float32):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def weights(*shapes, dtype=np.float32):
    scales = [np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.01 for shape in shapes]
    return [
        normal(*shape, seed=i + 1, scale=s, dtype=dtype) for i, (shape, s) in enumerate(zip(shapes, scales))
    ]


def layers(*sizes, dtype=np.float32):
    return weights(*(s for a, b in zip(sizes, sizes[1:]) for s in ((a, b), (b,))), dtype=dtype)


def labels(rows, classes, seed=9):
    return np.random.default_rng(seed).integers(0, classes, rows).astype(np.int32)


def classifier(rows, *sizes, dtype=np.float32):
    return layers(*sizes, dtype=dtype), normal(rows, sizes[0], dtype=dtype), labels(rows, sizes[-1])


def strided_cnn():
    shapes = (5, 5, 3, 12), (3, 3, 12, 24), (3, 3, 24, 40), (40, 10)
    return weights(*shapes), normal(16, 33, 33, 3), labels(16, 10)


def clusters():
    centres = normal(12, 16, seed=1, scale=4.0)
    points = centres[labels(5000, 12)] + normal(5000, 16)
    return points, centres + normal(12, 16, seed=2, scale=0.5)


def tracking():
    """A point moving in a plane: how it moves, what is seen of it, and 500 noisy sightings."""
    moves = np.eye(4) + 0.1 * np.eye(4, k=2)
    return moves, np.eye(2, 4), normal(500, 2, dtype=np.float64).cumsum(0)


def decoder():
    return weights((500, 64), (64, 384), (128, 384), (128, 500))


def regression():
    return normal(200, 10), (normal(200, seed=1) > 0).astype(np.float32), normal(10, seed=2)


def word_pairs():
    return (
        weights((20000, 64), (20000, 64)),
        labels(256, 20000),
        labels(256 * 6, 20000, seed=3).reshape(256, 6),
    )
