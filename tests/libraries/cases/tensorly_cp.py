"""TensorLy with its TensorFlow back end."""

import numpy as np
import tensorflow as tf
import tensorly as tl
from tensorly.decomposition import parafac, tucker

tl.set_backend("tensorflow")
RTOL = 1e-3
DATA = np.einsum("ir,jr,kr->ijk", *np.random.RandomState(0).rand(3, 5, 2))


def case_parafac():
    t = tl.tensor(DATA, dtype=tf.float64)
    return float(tl.norm(tl.cp_to_tensor(parafac(t, 2, n_iter_max=60, init="svd")) - t)) < 0.05


def case_tucker():
    t = tl.tensor(DATA, dtype=tf.float64)
    return tl.norm(tucker(t, [1, 1, 1])[0])
