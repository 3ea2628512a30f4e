"""TensorCircuit-NG: the energy of a small circuit and its gradient."""

import tensorcircuit as tc
import tensorflow as tf

K = tc.set_backend("tensorflow")
RTOL = 1e-3


def energy(angles):
    c = tc.Circuit(4)
    for i in range(4):
        c.ry(i, theta=angles[i])
    for i in range(3):
        c.cnot(i, i + 1)
    return K.real(sum(c.expectation_ps(z=[i, i + 1]) for i in range(3)) + c.expectation_ps(x=[0]))


def case_jit_value_and_grad():
    return K.jit(K.value_and_grad(energy))(tf.constant([0.1, 0.5, 0.9, 1.3]))


def case_vmap():
    return K.jit(K.vmap(energy))(tf.reshape(tf.range(8.0) / 5, [2, 4]))
