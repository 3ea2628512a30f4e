"""TensorLy's other decompositions and its regression, and gradients through them in a graph."""

import numpy as np
import tensorflow as tf
import tensorly as tl
from tensorly import decomposition, regression

tl.set_backend("tensorflow")
RTOL = 2e-3
RNG = np.random.RandomState(0)
DATA = tl.tensor(RNG.rand(4, 5, 3), dtype=tf.float64)
SAMPLES = tl.tensor(RNG.rand(20, 4, 3), dtype=tf.float64)


def error(approximation):
    return float(tl.norm(approximation - DATA))


def case_decompositions():
    few = {"n_iter_max": 4, "random_state": 0}
    return [
        error(decomposition.tucker(DATA, [2, 2, 2], **few).to_tensor()),
        error(decomposition.non_negative_tucker(DATA, [2, 2, 2], init="random", **few).to_tensor()),
        error(decomposition.non_negative_parafac(DATA, 2, init="random", **few).to_tensor()),
        error(decomposition.non_negative_parafac_hals(DATA, 2, init="random", **few).to_tensor()),
        error(decomposition.tensor_train(DATA, [1, 2, 2, 1]).to_tensor()),
        error(decomposition.tensor_ring(DATA, [2, 2, 2, 2]).to_tensor()),
        error(decomposition.robust_pca(DATA, n_iter_max=4, verbose=0)[0]),
    ]


def case_missing_values_and_constraints():
    mask, few = tl.tensor(DATA.numpy() > 0.2, dtype=tf.float64), {"n_iter_max": 3, "random_state": 0}
    return [
        error(decomposition.parafac(DATA, 2, mask=mask, init="random", **few).to_tensor()),
        error(decomposition.constrained_parafac(DATA, 2, l1_reg=0.01, init="random", **few).to_tensor()),
        error(decomposition.parafac2(DATA, 2, **few).to_tensor()),
    ]


def case_regression():
    targets = tl.sum(SAMPLES[:, 0] * SAMPLES[:, 1], axis=1)
    models = [
        regression.CPRegressor(2, n_iter_max=4, random_state=0, verbose=0),
        regression.TuckerRegressor([2, 2], n_iter_max=4, random_state=0, verbose=0),
        regression.CP_PLSR(2),
    ]
    for model in models:
        model.fit(SAMPLES, targets)
    return [tf.convert_to_tensor(model.predict(SAMPLES))[:3] for model in models]


def case_descent_in_a_graph():
    rng = np.random.RandomState(1)
    core, factors = tf.Variable(rng.rand(2, 2, 2)), [tf.Variable(rng.rand(n, 2)) for n in DATA.shape]

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tl.norm(tl.tucker_to_tensor((core, factors)) - DATA, 2)
            loss += 0.01 * tl.sum(tl.tenalg.khatri_rao(factors) ** 2)
        for x, gradient in zip([core, *factors], tape.gradient(loss, [core, *factors])):
            x.assign_sub(0.05 * gradient)
        return loss

    return [step() for _ in range(3)]
