"""The sparse product, by SciPy's compressed rows."""

import numpy as np
import scipy.sparse


def _random_product(size=20_000, per_row=20, width=64):
    """Return a square matrix with about so many entries in each row, and a dense one of this width."""
    rng = np.random.default_rng(0)
    values, places = rng.random(size * per_row, np.float32), rng.integers(0, size, [2, size * per_row])
    matrix = scipy.sparse.csr_array((values, places.astype(np.int32)), (size, size))
    return matrix, rng.standard_normal([size, width], np.float32)


def sparse_product():
    matrix, dense = _random_product()
    return lambda: matrix @ dense
