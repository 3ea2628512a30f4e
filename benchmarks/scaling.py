"""Show that loops grow linearly, and that repeated calls and dropped functions leave memory flat.

    python benchmarks/scaling.py [NAME ...]

Each loop runs at one length and at ten times that, each in a process of its own. Linear growth gives ratios
near 10, and quadratic growth gives 100. Times are processor time on one thread, of the first call at a length
and of the quickest later one. A later call reuses memory, which fits the caches better at the shorter length,
so its ratio is shown but not judged. Memory is how far the calls raise the peak. Linux only.
"""

import argparse
import gc
import subprocess
import sys
import time
from pathlib import Path

import tailrace as tf

LENGTH, WIDTH = 10_000, 64
# A ratio above this fails the run.
WORST_RATIO = 30


def list_append(x):
    state, rows = x[0], []
    for row in x:
        state = tf.tanh(state + row)
        rows.append(state)
    return tf.stack(rows)


def list_read_back(x):
    rows = [x[0]]
    for i in tf.range(1, tf.shape(x)[0]):
        rows.append(tf.tanh(rows[i - 1] + rows[i // 2] * x[i]))
    return tf.concat(rows, 0)


def list_append_in_a_branch(x):
    rows = [x[0]]
    for row in x:
        if row[0] > 0:
            rows.append(row * rows[-1])
    return tf.stack(rows)


def tensor_array(x):
    n = tf.shape(x)[0]
    inputs, outputs, state = tf.TensorArray(x.dtype, n).unstack(x), tf.TensorArray(x.dtype, n), x[0]
    for i in tf.range(n):
        state = tf.tanh(state + inputs.read(i))
        outputs = outputs.write(i, state)
    return outputs.stack()


def tensor_array_that_grows(x):
    rows = tf.TensorArray(x.dtype, 0, dynamic_size=True, clear_after_read=False).write(0, x[0])
    for i in tf.range(1, tf.shape(x)[0]):
        rows = rows.write(i, tf.tanh(rows.read(i - 1) + x[i]))
    return rows.stack()


def scan(x):
    return tf.scan(lambda state, row: tf.tanh(state + row), x)


def gather(x):
    total = x[0]
    for i in tf.range(tf.shape(x)[0]):
        total = tf.tanh(total + tf.reduce_sum(tf.gather(x, [i, i // 2]), 0))
    return total


def scatter_update(x):
    y = tf.zeros_like(x)
    for i in tf.range(1, tf.shape(x)[0]):
        y = tf.tensor_scatter_nd_update(y, [[i]], [tf.tanh(y[i - 1] + x[i])])
    return y


def scatter_add(x):
    y = x
    for i in tf.range(tf.shape(x)[0]):
        y = tf.tensor_scatter_nd_add(y, [[i // 2], [i]], tf.gather(x, [i, i // 3]) * y[i])
    return y


def scatter_in_a_branch(x):
    for i in tf.range(1, tf.shape(x)[0]):
        if x[i, 0] > 0:
            x = tf.tensor_scatter_nd_update(x, [[i]], [tf.tanh(x[i - 1])])
    return x


def scatter_swap(x):
    for i in tf.range(tf.shape(x)[0]):
        old = x
        x = tf.tensor_scatter_nd_update(x, [[i]], [old[i // 2]])
        x = tf.tensor_scatter_nd_update(x, [[i // 2]], [old[i]])
    return x


def scatter_then_read_the_old(x):
    state = x[0]
    for i in tf.range(tf.shape(x)[0]):
        new = tf.tensor_scatter_nd_update(x, [[i]], [state])
        tf.debugging.assert_less(state, 2.0)
        x, state = new, tf.tanh(x[i] + state)
    return x


def scatter_nested(x):
    for i in tf.range(0, tf.shape(x)[0], 4):
        first = x[i]
        for j in tf.range(i, i + 4):
            x = tf.tensor_scatter_nd_add(x, [[j, 0]], [tf.tanh(x[j, 1] * first[2])])
    return x


def gradient_of(loop):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x)
        return tf.convert_to_tensor(tape.gradient(y, x))

    return gradient


LOOPS = [list_append, list_read_back, list_append_in_a_branch, tensor_array, tensor_array_that_grows, scan]
LOOPS += [gather, scatter_update, scatter_add, scatter_in_a_branch, scatter_swap, scatter_nested]
LOOPS += [scatter_then_read_the_old]
CASES = {loop.__name__: loop for loop in LOOPS}
CASES |= {f"{loop.__name__}.gradient": gradient_of(loop) for loop in LOOPS}


def memory(field):
    """Return a line of the process's status, in bytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def measure(name, length):
    """Print the seconds of the first call and of a later one, and the bytes that they take."""
    tf.config.threading.set_intra_op_parallelism_threads(1)
    f = tf.function(CASES[name], input_signature=[tf.TensorSpec([None, WIDTH])])
    x = tf.random.stateless_uniform([length, WIDTH], [1, 2], -0.5, 0.5)
    for _ in range(3):
        f(x[:4])
    before, times = memory("VmRSS"), []
    Path("/proc/self/clear_refs").write_text("5")
    for _ in range(4):
        start = time.thread_time()
        f(x)
        times.append(time.thread_time() - start)
    print(times[0], min(times[1:]), memory("VmHWM") - before)


def compare(name, length):
    """Print a row, and return whether the growth is linear."""
    commands = [[sys.executable, __file__, name, "--child", f"--length={n}"] for n in (length, 10 * length)]
    short, long = (list(map(float, subprocess.check_output(command).split())) for command in commands)
    # Less than the input's size is lost among the pages that the process already has.
    first, later, peak = long[0] / short[0], long[1] / short[1], long[2] / max(short[2], length * WIDTH * 4)
    times = f"{long[0] * 1e3:9.1f} ms{first:6.1f}x{long[1] * 1e3:9.1f} ms{later:6.1f}x"
    print(f"{name:36}{times}{long[2] / 2**20:9.1f} MB{peak:6.1f}x", flush=True)
    return max(first, peak) < WORST_RATIO


def stays_flat(label, step, count):
    """Print how much memory grows over `count` steps, after a tenth as many. Return whether it is flat."""
    sizes = []
    for steps in (range(count // 10), range(count // 10, count // 10 + count)):
        for i in steps:
            step(i)
        gc.collect()
        sizes.append(memory("VmRSS"))
    print(f"{count:,} {label}: {sizes[0] / 2**20:.1f} MB before, {sizes[1] / 2**20:.1f} MB after", flush=True)
    return sizes[1] < 1.03 * sizes[0]


def calls():
    f, x = tf.function(CASES["list_append.gradient"]), tf.ones([10, WIDTH])
    return stays_flat("calls", lambda _: f(x), 1_000_000)


def functions():
    x = tf.ones([WIDTH])

    def make_and_drop(i):
        v = tf.Variable(x)
        # One in ten has new code. For each of those, llvmlite never frees about 2 KB of its pass builder.
        f = tf.function(lambda x: v.assign_add(x * float(i // 10)))
        f(x), f(x)

    return stays_flat("functions (500 of them new code)", make_and_drop, 5000)


def main():
    flat = {"calls": calls, "functions": functions}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join([*CASES, *flat])}")
    parser.add_argument("--length", type=int, default=LENGTH, help="the shorter length")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.names or [*CASES, *flat]
    if unknown := [name for name in names if name not in CASES | flat]:
        parser.error(f"unknown name {unknown[0]}")
    if options.child:
        return measure(names[0], options.length)
    if CASES.keys() & names:
        columns = "".join(f"{label:>12}  ratio" for label in ("first call", "later", "memory"))
        print(f"At {10 * options.length:,} steps".ljust(36) + columns)
    passed = [flat[name]() if name in flat else compare(name, options.length) for name in names]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
