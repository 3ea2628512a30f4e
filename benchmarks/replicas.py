"""Times `MirroredStrategy` beside one replica that has the whole batch and the whole thread pool.

The three ways take turns, so that a change in the machine's speed affects all. A time is that of the
fastest round.

    python benchmarks/replicas.py [--replicas 2]
"""

import argparse
import time

import tailrace as tf

ROUNDS, SECONDS = 30, 0.1


def perceptron(width, rows):
    def forward(weights, x):
        for w in weights:
            x = tf.tanh(x @ w)
        return x

    return forward, [(width, width)] * 4, (rows, width)


def recurrent(width, rows, steps):
    def forward(weights, x):
        h = x
        for _ in tf.range(steps):
            h = tf.tanh(x @ weights[0] + h @ weights[1])
        return h

    return forward, [(width, width)] * 2, (rows, width)


MODELS = {
    "4 layers of 32, 64 rows": perceptron(32, 64),
    "4 layers of 64, 256 rows": perceptron(64, 256),
    "4 layers of 512, 1,024 rows": perceptron(512, 1024),
    "RNN of 32, 100 steps, 32 rows": recurrent(32, 32, 100),
}


def training(strategy, forward, shapes, batch_shape):
    """Return a function that takes one step."""
    with strategy.scope():
        weights = [tf.Variable(tf.random.normal(shape, stddev=shape[0] ** -0.5)) for shape in shapes]
    data = tf.data.Dataset.from_tensors((tf.random.normal(batch_shape), tf.random.normal(batch_shape)))
    (batch,) = strategy.experimental_distribute_dataset(data)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(tf.reduce_mean((forward(weights, x) - y) ** 2, 1))
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
        for w, gradient in zip(weights, gradients):
            w.assign_sub(0.01 * gradient)
        return loss

    return tf.function(lambda: strategy.reduce("SUM", strategy.run(step, batch), axis=None))


def seconds_each(step):
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        step()
        count += 1
    return elapsed / count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicas", type=int, default=2)
    count, cpu = parser.parse_args().replicas, tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    mirrored = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
    print(f"| Microseconds a step | One replica | {count} in turn | {count} side by side | Against one |")
    print("|---|---|---|---|---|")
    for name, model in MODELS.items():
        one, several = training(tf.distribute.get_strategy(), *model), training(mirrored, *model)
        ways = [(one, 0, []), (several, 1, []), (several, 0, [])]
        for _ in range(1 + ROUNDS):
            for step, at_once, found in ways:
                tf.config.threading.set_inter_op_parallelism_threads(at_once)
                found.append(seconds_each(step))
        times = [min(found[1:]) * 1e6 for _, _, found in ways]
        print(f"| {name} | {' | '.join(f'{t:,.0f}' for t in times)} | {times[0] / times[2]:.2f} |")


if __name__ == "__main__":
    main()
