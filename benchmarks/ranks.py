"""Times two MPI ranks against two independent processes, on one thread each.

Both train the same perceptron on batches of the same size. The ranks also sum their gradients, which is all
that differs. The two take turns in one job, so that a change in the machine's speed affects both.

    python benchmarks/ranks.py [--ranks 2] [--width 512] [--batch 1024]
"""

import argparse
import statistics
import subprocess
import sys
import time

import tailrace as tf

LAYERS, STEPS, ROUNDS = 4, 10, 15


def measure(options):
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    strategy, width = tf.distribute.MultiWorkerMirroredStrategy(), options.width
    ranks = strategy.num_replicas_in_sync
    x, y = tf.random.normal([options.batch, width]), tf.random.normal([options.batch, width])

    def model():
        return [tf.Variable(tf.random.normal([width, width], stddev=width**-0.5)) for _ in range(LAYERS)]

    def train(weights, x, y):
        with tf.GradientTape() as tape:
            h = x
            for w in weights:
                h = tf.tanh(h @ w)
            loss = tf.nn.compute_average_loss(tf.reduce_mean((h - y) ** 2, 1))
        gradients = tf.distribute.get_replica_context().all_reduce("SUM", tape.gradient(loss, weights))
        for w, gradient in zip(weights, gradients):
            w.assign_sub(0.01 * gradient)

    def exchange(weights):
        for w, mean in zip(weights, tf.distribute.get_replica_context().all_reduce("MEAN", weights)):
            w.assign(mean)

    own = model()
    with strategy.scope():
        shared = model()
    steps = {
        "apart": tf.function(lambda x, y: train(own, x, y)),
        "together": tf.function(lambda x, y: strategy.run(train, (shared, x, y))),
        "exchange": tf.function(lambda x, y: strategy.run(exchange, (shared,))),
    }
    rates = {name: [] for name in steps}
    for _ in range(1 + ROUNDS):
        for name, step in steps.items():
            # This lines the ranks up.
            strategy.reduce("SUM", 0, axis=None)
            start = time.perf_counter()
            for _ in range(STEPS):
                step(x, y)
            rates[name].append(float(strategy.reduce("MEAN", STEPS / (time.perf_counter() - start), None)))
    if strategy.cluster_resolver.task_id:
        return
    apart, together, exchanging = (1 / statistics.median(found[1:]) for found in rates.values())
    megabytes = LAYERS * width * width * 4 / 1e6
    print(f"{LAYERS} layers of {width}, {options.batch} rows a rank, {megabytes:.1f} MB of gradients")
    for name, seconds in (("independent processes", apart), ("ranks", together)):
        print(
            f"{ranks} {name:22} {seconds * 1e3:6.1f} ms a step {ranks * options.batch / seconds:9,.0f} rows/s"
        )
    print(f"The ranks reach {apart / together:.0%} of the independent processes.")
    print(f"Packing and summing take {exchanging * 1e3:.1f} ms, or {exchanging / together:.1%} of a step.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--batch", type=int, default=1024, help="rows for each rank")
    parser.add_argument("--as-rank", action="store_true", help="run under a launcher of your own")
    options = parser.parse_args()
    if options.as_rank:
        return measure(options)
    command = [sys.executable, "-m", "tailrace", "run", "-n", str(options.ranks)]
    sys.exit(subprocess.run([*command, __file__, "--as-rank", *sys.argv[1:]], check=False).returncode)


if __name__ == "__main__":
    main()
