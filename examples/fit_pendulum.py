"""Recover a pendulum's length and friction from a noisy record of its swing.

    tailrace run examples/fit_pendulum.py

The gradient flows through the whole simulation, which is a `tf.scan` of Runge-Kutta steps.
"""

import argparse

import tensorflow as tf

GRAVITY = 9.81
TIME_STEP = 0.02
TRUTH = [1.3, 0.25]  # The length in metres, and the friction per second.


def simulate(parameters, steps=150):
    """Return the angle after each step, for a pendulum that is let go at one radian."""
    length, friction = tf.unstack(parameters)

    def slope(state):
        return tf.stack([state[1], -GRAVITY / length * tf.sin(state[0]) - friction * state[1]])

    def advance(state, dt):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    return tf.scan(advance, tf.fill([steps], TIME_STEP), tf.constant([1.0, 0.0]))[:, 0]


@tf.function
def fit(observed, parameters, most_steps):
    """Descend the squared error until the gradient is flat."""
    velocity, steepness, error, step = tf.zeros_like(parameters), 1.0, 0.0, 0
    while steepness > 1e-4 and step < most_steps:
        with tf.GradientTape() as tape:
            tape.watch(parameters)
            error = tf.reduce_mean(tf.square(simulate(parameters) - observed))
        gradient = tape.gradient(error, parameters)
        velocity = 0.7 * velocity - 0.15 * gradient
        parameters += velocity
        steepness, step = tf.norm(gradient), step + 1
    return parameters, error, step


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500, help="the most steps of gradient descent")
    args = parser.parse_args()

    tf.random.set_seed(0)
    swing = simulate(tf.constant(TRUTH))
    observed = swing + tf.random.normal(swing.shape, stddev=0.02)
    parameters, error, steps = fit(observed, tf.constant([1.0, 0.5]), tf.constant(args.steps))
    print(f"{int(steps)} steps, root mean square error {float(error) ** 0.5:.4f}")
    for name, found, true in zip(("length", "friction"), parameters.numpy(), TRUTH):
        print(f"{name} {found:.3f} (true value {true})")


if __name__ == "__main__":
    main()
