"""DeepXDE beyond a first problem: Hessians in time, an inverse problem, DeepONet, callbacks and saving."""

import os

os.environ["DDE_BACKEND"] = "tensorflow"
import deepxde as dde
import numpy as np
import tensorflow as tf

RTOL = 2e-3


def with_known_weights(net, example):
    """Random numbers are not TensorFlow's, so each weight gets values from NumPy."""
    net(example)
    rng = np.random.default_rng(0)
    for weight in net.trainable_variables:
        weight.assign(rng.normal(0, 0.4, weight.shape).astype("f"))
    return net


def heat(source=1.0):
    dde.config.set_random_seed(0)
    region = dde.geometry.GeometryXTime(dde.geometry.Rectangle([0, 0], [1, 1]), dde.geometry.TimeDomain(0, 1))

    def residual(x, u):
        spread = dde.grad.hessian(u, x, i=0, j=0) + dde.grad.hessian(u, x, i=1, j=1)
        return dde.grad.jacobian(u, x, j=2) - source * spread

    conditions = [
        dde.icbc.NeumannBC(region, lambda x: 0, lambda x, edge: edge),
        dde.icbc.PeriodicBC(region, 0, lambda x, edge: edge),
        dde.icbc.IC(region, lambda x: np.sin(x[:, :1]), lambda x, start: start),
        dde.icbc.PointSetBC(np.float32([[0.5, 0.5, 0.5]]), np.float32([[0.3]])),
    ]
    data = dde.data.TimePDE(region, residual, conditions, 24, 8, 8)
    net = dde.nn.FNN([3, 8, 8, 1], "tanh", "Glorot normal", regularization=["l2", 1e-3])
    return dde.Model(data, with_known_weights(net, tf.ones([1, 3]))), residual


def case_inverse_problem_with_resampling_and_saving():
    rate = dde.Variable(2.0)
    model, residual = heat(rate)
    model.compile("adam", 1e-2, decay=("inverse time", 5, 0.5), external_trainable_variables=rate, verbose=0)
    history, _ = model.train(iterations=10, callbacks=[dde.callbacks.PDEPointResampler(5)], verbose=0)
    points = np.float32([[0.2, 0.3, 0.4]])
    path = model.save("model", verbose=0)
    model.restore(path)
    return np.float32(history.loss_train[-1]), rate.numpy(), model.predict(points, operator=residual)


def case_forward_mode():
    dde.config.set_default_autodiff("forward")
    try:
        line = dde.geometry.Interval(0, 1)
        data = dde.data.PDE(line, lambda x, u: dde.grad.hessian(u, x)[0] - u[0], [], 8)
        net = with_known_weights(dde.nn.FNN([1, 8, 1], "sin", "Glorot normal"), tf.ones([1, 1]))
        model = dde.Model(data, net)
        model.compile("sgd", 1e-2, verbose=0)
        return np.float32(model.train(iterations=5, verbose=0)[0].loss_train[-1])
    finally:
        dde.config.set_default_autodiff("reverse")


def case_deeponet():
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(6, 5)).astype("f"), np.linspace(0, 1, 4, dtype="f")[:, None]
    targets = inputs[0][:, :4] * inputs[1].T
    net = dde.nn.DeepONetCartesianProd([5, 8, 4], [1, 8, 4], "relu", "Glorot normal")
    data = dde.data.TripleCartesianProd(inputs, targets, inputs, targets)
    model = dde.Model(data, with_known_weights(net, inputs))
    model.compile("adam", 1e-2, metrics=["mean l2 relative error"], verbose=0)
    model.train(iterations=10, verbose=0)
    return model.predict(inputs)


def case_operator_learning_on_the_zero_coordinate_shift():
    dde.config.set_random_seed(0)
    line = dde.geometry.Interval(0, 1)

    def residual(x, u, v):
        return dde.zcs.LazyGrad(x, u).compute((2,)) - v

    sensors = np.linspace(0, 1, 4)[:, None]
    pde = dde.data.PDE(line, residual, [dde.icbc.DirichletBC(line, lambda x: 0, lambda x, edge: edge)], 6, 2)
    data = dde.zcs.PDEOperatorCartesianProd(pde, dde.data.PowerSeries(3), sensors, 5)
    net = dde.nn.DeepONetCartesianProd([4, 8, 4], [1, 8, 4], "tanh", "Glorot normal")
    model = dde.zcs.Model(data, with_known_weights(net, (tf.ones([1, 4]), tf.ones([1, 1]))))
    model.compile("adam", 1e-2, verbose=0)
    return np.float32(model.train(iterations=3, verbose=0)[0].loss_train[-1])


def case_system_with_hard_constraints_and_lbfgs():
    times = dde.geometry.TimeDomain(0, 1)

    def residual(t, y):
        return [dde.grad.jacobian(y, t, i=0) - y[:, 1:], dde.grad.jacobian(y, t, i=1) + y[:, :1]]

    net = dde.nn.PFNN([1, [8, 8], 2], "swish", "Glorot normal")
    net.apply_output_transform(lambda t, y: t * y + tf.constant([0.0, 1.0]))
    model = dde.Model(dde.data.PDE(times, residual, [], 16), with_known_weights(net, tf.ones([1, 1])))
    dde.optimizers.set_LBFGS_options(maxiter=60)
    model.compile("L-BFGS", verbose=0)
    model.train(verbose=0)
    return bool(np.allclose(model.predict(np.float32([[1]])), [np.sin(1), np.cos(1)], atol=0.02))
