"""TensorCircuit-NG's batches, noise, sparse Hamiltonians, matrix product states and second derivatives."""

import numpy as np
import tensorcircuit as tc
import tensorflow as tf

K = tc.set_backend("tensorflow")
REFERENCE = "eager"
RTOL = 2e-3
ANGLES = tf.constant([0.1, 0.5, 0.9])


def prepared(angles, kind=tc.Circuit):
    c = kind(3)
    for i in range(3):
        c.rx(i, theta=angles[i])
    c.cnot(0, 1)
    c.rzz(1, 2, theta=angles[0])
    c.h(2)
    return c


def energy(angles):
    return K.real(prepared(angles).expectation_ps(z=[1], y=[2]))


def case_vectorized_value_and_grad():
    run = K.vvag(lambda x, w: energy(x * w), argnums=1, vectorized_argnums=0)
    return K.jit(run)(tf.stack([ANGLES, ANGLES + 1]), ANGLES)


def case_second_derivatives():
    return K.jit(K.hessian(energy))(ANGLES), K.jit(K.jacfwd(lambda x: K.real(prepared(x).state())))(ANGLES)


def case_sparse_hamiltonian():
    hamiltonian = tc.quantum.PauliStringSum2COO([[1, 1, 0], [3, 0, 3], [0, 2, 2]], [0.5, -1.0, 2.0])
    run = K.value_and_grad(lambda x: tc.templates.measurements.operator_expectation(prepared(x), hamiltonian))
    return K.jit(run)(ANGLES), K.to_dense(hamiltonian)[0]


def case_noise_and_entropy():
    def run(angles):
        c = prepared(angles, tc.DMCircuit)
        c.depolarizing(0, px=0.1, py=0.05, pz=0.02)
        c.amplitudedamping(1, gamma=0.2, p=1.0)
        return K.real(tc.quantum.entropy(tc.quantum.reduced_density_matrix(c.state(), [0])))

    return K.jit(K.value_and_grad(run))(ANGLES)


def case_trajectories_and_samples():
    def run(status):
        c = prepared(ANGLES)
        c.depolarizing(0, px=0.2, py=0.2, pz=0.2, status=status[0])
        return K.real(c.expectation_ps(z=[0])), c.measure(0, 2, status=status)[0]

    draws = tf.constant([[0.1, 0.9], [0.5, 0.2], [0.95, 0.6]])
    shots = prepared(ANGLES).sample(3, allow_state=True, status=draws[:, 0], format="sample_int")
    return K.jit(K.vmap(run))(draws), shots


def case_matrix_product_state():
    def run(angles):
        c = prepared(angles, lambda n: tc.MPSCircuit(n, split={"max_singular_values": 2}))
        return K.real(c.expectation_ps(z=[1], y=[2]))

    return K.jit(run)(ANGLES)


def case_layers_in_a_scan_and_an_optimizer():
    def loss(weights):
        def layer(state, angles):
            return prepared(angles, lambda n: tc.Circuit(n, inputs=state)).state()

        return K.real(K.scan(layer, weights, tc.Circuit(3).state())[0])

    step, optimizer = K.jit(K.value_and_grad(loss)), K.optimizer(tf.keras.optimizers.Adam(0.1))
    weights = tf.Variable(np.float32([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]))
    for _ in range(2):
        value, gradient = step(weights)
        weights = optimizer.update(gradient, weights)
    return value, tf.convert_to_tensor(weights)


def case_keras_layer():
    layer = tc.KerasLayer(lambda x, w: energy(x + w), [3], initializer="ones")
    return tf.function(layer)(tf.stack([ANGLES, -ANGLES]))
