"""DeepXDE with DDE_BACKEND=tensorflow: a Poisson problem, u'' = -pi^2 sin(pi x)."""

import os

os.environ["DDE_BACKEND"] = "tensorflow"
import deepxde as dde
import numpy as np
import tensorflow as tf


def poisson():
    dde.config.set_random_seed(1)
    line = dde.geometry.Interval(-1, 1)
    ends = dde.icbc.DirichletBC(line, lambda x: 0, lambda x, edge: edge)
    residual = lambda x, u: dde.grad.hessian(u, x) + np.pi**2 * tf.sin(np.pi * x)
    return dde.Model(
        dde.data.PDE(line, residual, ends, 32, 2), dde.nn.FNN([1, 20, 20, 1], "tanh", "Glorot uniform")
    )


def solved(model):
    x = np.linspace(-1, 1, 21, dtype="f")[:, None]
    return bool(np.abs(model.predict(x) - np.sin(np.pi * x)).max() < 0.05)


def case_adam():
    model = poisson()
    model.compile("adam", lr=3e-3, verbose=0)
    model.train(iterations=2000, verbose=0)
    return solved(model)


def case_lbfgs():
    model = poisson()
    dde.optimizers.set_LBFGS_options(maxiter=200)
    model.compile("L-BFGS", verbose=0)
    model.train(verbose=0)
    return solved(model)
