"""PennyLane's templates, batches, other ways to differentiate, noise and training in a graph."""

import numpy as np
import pennylane as qml
import tensorflow as tf

# TensorFlow cannot trace all of this.
REFERENCE = "eager"
RTOL = 2e-3
WEIGHTS = np.linspace(0.1, 1.2, 6).reshape(1, 2, 3)
INPUTS = tf.constant([[0.1, 0.2], [0.7, -0.4]], tf.float64)


def classifier(x, weights):
    qml.AngleEmbedding(x, [0, 1])
    qml.StronglyEntanglingLayers(weights, [0, 1])
    return qml.expval(qml.Hamiltonian([0.5, 1.0], [qml.X(0) @ qml.Z(1), qml.Z(0)]))


def value_and_gradient(circuit, x):
    weights = tf.Variable(WEIGHTS)

    def run():
        with tf.GradientTape() as tape:
            value = circuit(x, weights)
        return value, tape.gradient(value, weights)

    return run


def case_training_on_batches():
    circuit = qml.QNode(classifier, qml.device("default.qubit", wires=2))
    weights, optimizer = tf.Variable(WEIGHTS), tf.keras.optimizers.SGD(0.3)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((circuit(INPUTS, weights) - 1) ** 2)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    return [step() for _ in range(3)]


def case_parameter_shift_and_adjoint():
    device = qml.device("default.qubit", wires=2)
    circuits = [qml.QNode(classifier, device, diff_method=name) for name in ("parameter-shift", "adjoint")]
    return [value_and_gradient(circuit, INPUTS[0])() for circuit in circuits]


def case_parameter_shift_in_a_graph():
    device = qml.device("default.qubit", wires=2)
    circuit = qml.QNode(classifier, device, interface="tf-autograph", diff_method="parameter-shift")
    return tf.function(value_and_gradient(circuit, INPUTS[0]))()


def case_noise():
    @qml.qnode(qml.device("default.mixed", wires=2))
    def circuit(x, weights):
        qml.Rot(weights[0, 0, 0], weights[0, 0, 1], weights[0, 0, 2], 0)
        qml.CRX(x[0], [0, 1])
        qml.AmplitudeDamping(weights[0, 1, 0] / 2, 0)
        return qml.expval(qml.Z(0) @ qml.Z(1))

    return tf.function(value_and_gradient(circuit, INPUTS[1]))()


def case_jacobian_of_probabilities_and_entropy():
    @qml.qnode(qml.device("default.qubit", wires=2))
    def circuit(x):
        qml.RY(x[0], 0)
        qml.IsingXX(x[1], [0, 1])
        return qml.probs([0, 1]), qml.vn_entropy([0])

    @tf.function
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            probabilities, entropy = circuit(x)
        return entropy, tape.jacobian(probabilities, x)

    return run(INPUTS[1])
