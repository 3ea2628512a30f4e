"""Inputs that every contestant shares."""

import numpy as np


def normal(*shape, seed=0, scale=1.0, dtype=np.float32):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def uniform(*shape, low=0.0, high=1.0, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def integers(high, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(np.int32)


def weights(*shapes):
    scales = [np.prod(shape[:-1]) ** -0.5 for shape in shapes]
    return [normal(*shape, seed=i + 1, scale=s) for i, (shape, s) in enumerate(zip(shapes, scales))]


def vorticity(n=128):
    """A smooth field, the wavenumbers times i, and the inverse Laplacian."""
    kx, ky = np.meshgrid(np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n), indexing="ij")
    square = kx**2 + ky**2
    field = np.fft.irfft2(np.fft.rfft2(normal(n, n)) * np.exp(-square / 50))
    inverse = np.where(square > 0, 1 / np.maximum(square, 1), 0)
    factors = 1j * kx, 1j * ky, inverse, np.exp(-1e-4 * square)
    return (field / field.std()).astype(np.float32), *(f.astype(np.complex64) for f in factors)


def audio():
    """Clips, a periodic Hann window and triangular filters."""
    centres = np.linspace(0, 256, 66)[1:-1]
    filters = np.maximum(0, 1 - abs(np.arange(257)[:, None] - centres) / 4)
    return normal(16, 32000), np.hanning(513)[:-1].astype(np.float32), filters.astype(np.float32)


def regression():
    x = normal(400, 4, dtype=np.float64)
    return np.zeros(6), x, np.sin(x.sum(1, keepdims=True))


def surface(points=2048):
    xy = uniform(points, 2, low=-1, dtype=np.float64)
    return np.column_stack([xy, 0.3 * np.sin(3 * xy[:, 0]) * np.cos(2 * xy[:, 1])])


def gene_counts():
    counts = np.random.default_rng(0).negative_binomial(2, 0.3, (256, 1000)).astype(np.float32)
    return weights((16, 1000), (1, 1000)), normal(256, 16, scale=0.5), counts


def unet():
    shapes = (
        (3, 3, 3, 8),
        (3, 3, 8, 8),
        (3, 3, 8, 16),
        (3, 3, 16, 16),
        (2, 2, 8, 16),
        (3, 3, 16, 8),
        (3, 3, 8, 3),
    )
    return weights(*shapes), normal(4, 96, 96, 3), uniform(4, 96, 96, 3, seed=1)


def resnet(widths=(16, 16, 32, 32, 64, 64)):
    shapes = [(3, 3, 3, 16)]
    for before, width in zip((16, *widths), widths):
        shapes += [(3, 3, before, width), (3, 3, width, width)]
    return weights(*shapes, (64, 10)), normal(8, 32, 32, 3), integers(10, 8)


def mobilenet():
    shapes = [(3, 3, 3, 16)]
    for before, after in (16, 24), (24, 24), (24, 32), (32, 32), (32, 64), (64, 64):
        shapes += [(1, 1, before, 6 * before), (3, 3, 6 * before, 1), (1, 1, 6 * before, after)]
    return normal(1, 224, 224, 3), *(2 * w if w.shape[-1] > 1 else 10 * w for w in weights(*shapes))


def decoder():
    """Prompts, cached keys and values, a tied embedding and the layer's weights."""
    caches = normal(4, 8, 128, 64, seed=7), normal(4, 8, 128, 64, seed=8)
    embedding = normal(16000, 512, seed=9, scale=0.07)
    return integers(16000, 4), *caches, embedding, *weights((512, 1536), (512, 1024), (1024, 512))


def graph(nodes=5000, edges=40000):
    ends = integers(nodes, edges, seed=1), integers(nodes, edges, seed=2)
    return weights((32, 64), (64, 64), (64, 8)), normal(nodes, 32), *ends, integers(8, nodes)


def gaussian_window(size=11, sigma=1.5):
    line = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return np.tile((np.outer(line, line) / line.sum() ** 2)[:, :, None, None], (1, 1, 3, 1)).astype(
        np.float32
    )


def image_pair():
    clean = uniform(2, 96, 96, 3)
    return clean + normal(2, 96, 96, 3, seed=1, scale=0.1), clean


def plane(n=192):
    line = np.linspace(-1.5, 1.5, n)
    return (line[:, None] + 1j * line + (0.003 + 0.002j)).ravel()


def pixels():
    grid = np.meshgrid(np.linspace(-1.6, 0.5, 160), np.linspace(-1, 1, 128))
    return np.stack(grid, -1).reshape(-1, 2).astype(np.float32)


def records(count=2000):
    rows = zip(normal(count, 6), integers(4, count))
    colours = "Red", "Green", "Blue", "Black"
    return np.array([",".join([*(f"{x:.3f}" for x in row), colours[i]]) for row, i in rows], object)
