"""Trains a network to tell three spirals apart, and exports it for classify.c.

python export_spiral.py build
cc classify.c build/spiral.o -Ibuild -lm -pthread -o build/classify
build/classify -0.21 0.45  -0.29 -0.41  0.5 -0.05
"""

import argparse
from itertools import pairwise

import numpy as np

import tailrace as tf


class Network(tf.Module):
    def __init__(self, sizes):
        self.weights = [tf.Variable(tf.random.normal([m, n]) * (2 / m) ** 0.5) for m, n in pairwise(sizes)]
        self.biases = [tf.Variable(tf.zeros([n])) for n in sizes[1:]]

    def __call__(self, x):
        for w, b in zip(self.weights[:-1], self.biases):
            x = tf.nn.relu(x @ w + b)
        return x @ self.weights[-1] + self.biases[-1]


@tf.function
def train(network, points, labels):
    for _ in tf.range(2000):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, network(points)))
        for variable, gradient in zip(network.variables, tape.gradient(loss, network.variables)):
            variable.assign_sub(0.2 * gradient)
    return tf.reduce_mean(tf.cast(tf.argmax(network(points), 1) == labels, tf.float32))


def main():
    parser = argparse.ArgumentParser(description="Train a small network, and export it for C.")
    parser.add_argument("folder")
    parser.add_argument("--target", default="portable")
    options = parser.parse_args()

    tf.random.set_seed(0)
    labels, radius = np.repeat(np.arange(3), 100), np.tile(np.linspace(0.1, 1, 100), 3)
    angle = labels * 2 * np.pi / 3 + 4 * radius
    points = tf.constant(np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1), tf.float32)
    network = Network([2, 32, 32, 3])
    print(f"accuracy {train(network, points, tf.constant(labels)):.3f}")

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def spiral(points):
        tf.debugging.assert_less_equal(tf.norm(points, axis=1), 1.0, "A point is outside the unit circle.")
        probabilities = tf.nn.softmax(network(points))
        return {"arm": tf.argmax(probabilities, 1), "probabilities": probabilities}

    print(*tf.export.to_c(spiral, options.folder, target=options.target), sep="\n")


if __name__ == "__main__":
    main()
