"""Train a small convolutional network on handwritten digits, and draw its learning curve.

    tailrace run examples/digits_classifier.py --output curve.png

The data ships with scikit-learn: 1,797 images of 8 x 8 pixels from "Optical Recognition of Handwritten
Digits" by E. Alpaydin and C. Kaynak, UCI Machine Learning Repository.
"""

import argparse
import time

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

HELD_OUT = 360


def weights(*shape):
    fan_in = np.prod(shape[:-1])
    return tf.Variable(tf.random.normal(shape, stddev=float(np.sqrt(2 / fan_in))))


class Network(tf.Module):
    def __init__(self):
        super().__init__()
        self.filters, self.filter_bias = weights(3, 3, 1, 16), tf.Variable(tf.zeros([16]))
        self.dense, self.dense_bias = weights(4 * 4 * 16, 10), tf.Variable(tf.zeros([10]))

    def __call__(self, images):
        features = tf.nn.relu(tf.nn.conv2d(images, self.filters, 1, "SAME") + self.filter_bias)
        pooled = tf.nn.max_pool2d(features, 2, 2, "VALID")
        return tf.reshape(pooled, [-1, 4 * 4 * 16]) @ self.dense + self.dense_bias


def cross_entropy(labels, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


class Trainer:
    """Gradient descent with momentum."""

    def __init__(self, network, rate=0.02):
        self.network, self.rate = network, rate
        self.velocities = [tf.Variable(tf.zeros_like(v)) for v in network.trainable_variables]

    @tf.function
    def epoch(self, images, labels):
        """Shuffle, batch and train: one call runs the whole pass over the data."""
        order = tf.random.shuffle(tf.range(tf.shape(labels)[0]))
        shuffled = tf.gather(images, order), tf.gather(labels, order)
        variables = self.network.trainable_variables
        for inputs, targets in tf.data.Dataset.from_tensor_slices(shuffled).batch(32):
            with tf.GradientTape() as tape:
                loss = cross_entropy(targets, self.network(inputs))
            for variable, velocity, gradient in zip(
                variables, self.velocities, tape.gradient(loss, variables)
            ):
                velocity.assign(0.9 * velocity + gradient)
                variable.assign_sub(self.rate * velocity)

    @tf.function
    def evaluate(self, images, labels):
        logits = self.network(images)
        right = tf.argmax(logits, axis=1) == labels
        return cross_entropy(labels, logits), tf.reduce_mean(tf.cast(right, tf.float32))


def load():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = tf.constant(digits.images[order, :, :, None] / 16, tf.float32)
    labels = tf.constant(digits.target[order], tf.int64)
    return {
        "training": (images[HELD_OUT:], labels[HELD_OUT:]),
        "held out": (images[:HELD_OUT], labels[:HELD_OUT]),
    }


def draw(history, path):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle("A convolutional network learns handwritten digits")
    left, right = figure.subplots(1, 2)
    for name, scores in history.items():
        losses, accuracies = np.transpose(scores)
        epochs = np.arange(1, len(scores) + 1)
        left.semilogy(epochs, losses, marker=".", label=name)
        right.plot(epochs, 100 * accuracies, marker=".", label=name)
    for axes, label in ((left, "cross-entropy"), (right, "accuracy (%)")):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--output", default="learning_curve.png")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    tf.random.set_seed(0)
    data, trainer = load(), Trainer(Network())
    history = {name: [] for name in data}
    for epoch in range(1, args.epochs + 1):
        start = time.perf_counter()
        trainer.epoch(*data["training"])
        elapsed = time.perf_counter() - start
        for name, examples in data.items():
            history[name].append([float(score) for score in trainer.evaluate(*examples)])
        loss, accuracy = history["held out"][-1]
        print(f"epoch {epoch:2}  {elapsed * 1e3:7.1f} ms  held-out loss {loss:.3f}  accuracy {accuracy:.3f}")
    draw(history, args.output)
    print(f"wrote {args.output}")


if __name__ == "__main__":
    main()
