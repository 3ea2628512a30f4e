"""PennyLane's (deprecated) TensorFlow interface. It finds the back end from the module of a tensor's class."""

import pennylane as qml
import tensorflow as tf

RTOL = 1e-3


@qml.qnode(qml.device("default.qubit", wires=2))
def circuit(angles):
    qml.RX(angles[0], 0), qml.RY(angles[1], 1), qml.CNOT([0, 1])
    return qml.expval(qml.Z(1))


def value_and_slope(angles):
    with tf.GradientTape() as tape:
        tape.watch(angles)
        value = circuit(angles)
    return value, tape.gradient(value, angles)


def case_interface_name():
    return qml.math.get_interface(tf.constant(1.0))


def case_eager_gradient():
    return value_and_slope(tf.constant([0.3, 0.8], tf.float64))


def case_graph_gradient():
    return tf.function(value_and_slope)(tf.constant([0.3, 0.8], tf.float64))
