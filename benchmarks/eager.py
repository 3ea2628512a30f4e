"""Time small eager operations in tailrace and in TensorFlow, each in its own process.

    python benchmarks/eager.py --peer .venv-interop/bin/python

`make interop` creates that environment. Times are the least CPU time of several rounds.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
import timeit

SETUP = """
x, y = tf.ones([8, 8]), tf.fill([8, 8], 0.5)
row, index, count = tf.ones([8]), tf.constant([3, 1]), tf.constant(3)
v = tf.Variable(y)

def recorded():
    with tf.GradientTape():
        return tf.reduce_sum(tf.tanh(x @ v + row) * 2.0)

def differentiated():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ v + row) - y))
    return tape.gradient(loss, v)
"""
STATEMENTS = [
    "x + y",
    "x * 2.0",
    "1.0 - x",
    "x / y",
    "x ** 2",
    "-x",
    "x > 0.0",
    "x == y",
    "count + 1",
    "tf.add(x, row)",
    "tf.maximum(x, y)",
    "tf.exp(x)",
    "tf.nn.relu(x)",
    "tf.where(x > y, x, y)",
    "tf.cast(x, tf.int32)",
    "x @ y",
    "tf.matmul(x, y, transpose_b=True)",
    "tf.reduce_sum(x)",
    "tf.reduce_max(x, axis=1)",
    "tf.reduce_mean(x, axis=0)",
    "tf.argmax(x, axis=1)",
    "x[2]",
    "x[:, 1:3]",
    "tf.gather(x, index)",
    "tf.reshape(x, [-1])",
    "tf.concat([x, y], 0)",
    "tf.constant([1.0, 2.0])",
    "v.read_value()",
    "v * x",
    "v.assign_add(x)",
    "recorded()",
    "differentiated()",
]


def measure(library: str, rounds: int) -> dict[str, float]:
    """Return the microseconds that each statement takes."""
    namespace = {"tf": importlib.import_module(library)}
    exec(SETUP, namespace)
    timers = {text: timeit.Timer(text, timer=time.process_time, globals=namespace) for text in STATEMENTS}
    best = dict.fromkeys(STATEMENTS, float("inf"))
    # Each round visits every statement, so that a busy moment cannot spoil all of one statement's rounds.
    for _ in range(rounds):
        for text, timer in timers.items():
            best[text] = min(best[text], timer.timeit(200) / 200 * 1e6)
    return best


def measure_in(python: str, library: str, rounds: int) -> dict[str, float]:
    """Run `measure` in a new process."""
    command = [python, __file__, "--measure", library, "--rounds", str(rounds)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"Timing {library} with {python} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", default=sys.executable, help="a Python that has TensorFlow")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--measure", metavar="LIBRARY", help="time one library here, and print JSON")
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.rounds)))
        return
    theirs = measure_in(options.peer, "tensorflow", options.rounds)
    ours = measure_in(sys.executable, "tailrace", options.rounds)
    ratios = {text: theirs[text] / ours[text] for text in STATEMENTS}
    print(f"{'':36}{'TensorFlow µs':>14}{'tailrace µs':>14}{'ratio':>8}")
    for text, ratio in ratios.items():
        print(f"{text:36}{theirs[text]:14.1f}{ours[text]:14.2f}{ratio:8.1f}")
    print(f"{'geometric mean':64}{statistics.geometric_mean(ratios.values()):8.1f}")


if __name__ == "__main__":
    main()
