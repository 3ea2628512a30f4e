"""Measure costs other than the time of a repeated call, each as a ratio within this run.

    python benchmarks/costs.py [NAME...]

Every measurement runs in a process of its own. `memory` needs TensorFlow and JAX.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

HERE = Path(__file__).parent
TRAINING = ("small_mlp_train", "mlp_train", "lstm_train", "cnn_train")


def start(function, *arguments, cache):
    command = [sys.executable, __file__, "--child", function.__name__, json.dumps(arguments)]
    environment = os.environ | {"TAILRACE_CACHE_DIR": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def result(process):
    return json.loads(process.communicate()[0].splitlines()[-1])


def apart(function, *arguments, cache=None):
    """Call a function in a new process, by default with an empty cache."""
    with tempfile.TemporaryDirectory() as empty:
        return result(start(function, *arguments, cache=cache or empty))


def seconds(function, repeat=5):
    function()
    number = max(1, int(0.03 / timeit.timeit(function, number=1)))
    return min(timeit.repeat(function, number=number, repeat=repeat)) / number


def workload(who, name):
    import run

    return run.load(who, HERE / "suite")[name]()


def first_call(name):
    return timeit.timeit(workload("tailrace", name), number=1)


def warm_cache():
    """The first call of a process: empty cache / warm cache"""
    for name in TRAINING:
        with tempfile.TemporaryDirectory() as cache:
            apart(first_call, name, cache=cache)
            pairs = [(apart(first_call, name), apart(first_call, name, cache=cache)) for _ in range(5)]
        cold, warm = map(min, zip(*pairs))
        yield f"{name}: {cold * 1e3:.0f} ms / {warm * 1e3:.0f} ms", cold / warm


def import_time(name):
    return timeit.timeit(lambda: __import__(name), number=1)


def importing():
    """import tailrace / import numpy"""
    ours, numpy = (min(apart(import_time, name) for _ in range(7)) for name in ("tailrace", "numpy"))
    yield f"{ours * 1e3:.0f} ms / {numpy * 1e3:.0f} ms", ours / numpy


def with_any_batch(name):
    """Time a training step as it is, and traced again with the batch axis of every argument unknown."""
    fixed = workload("tailrace", name)
    import tailrace as tf

    cells = dict(zip(fixed.__code__.co_freevars, (cell.cell_contents for cell in fixed.__closure__)))
    tensors = cells["tensors"]
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in tensors]
    general = tf.function(cells["compiled"].python_function, input_signature=specs)
    pairs = [(seconds(lambda: general(*tensors)), seconds(fixed)) for _ in range(6)]
    smaller = [x[:-1] for x in tensors]
    other = timeit.timeit(lambda: general(*smaller), number=1) if name != "cnn_train" else None
    return *map(min, zip(*pairs)), other


def unknown_batch():
    """A step with the first axis unknown / with it fixed"""
    for name in (*TRAINING, "norm_softmax", "gelu"):
        general, fixed, other = apart(with_any_batch, name)
        note = f" (first call at another size: {other * 1e6:.0f} us)" if other else ""
        yield f"{name}: {general * 1e6:.1f} us / {fixed * 1e6:.1f} us{note}", general / fixed


def peak_memory(who, name):
    step = workload(who, name)
    for _ in range(20):
        step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory():
    """Peak resident memory of the process: tailrace / the smaller of tf.function and JAX"""
    for name in TRAINING:
        ours, *peers = (apart(peak_memory, who, name) for who in ("tailrace", "tf.function", "jax.jit"))
        yield f"{name}: {ours:.0f} MB / {peers[0]:.0f} MB, {peers[1]:.0f} MB", ours / min(peers)


def unrolled(steps, size):
    import tailrace as tf

    def run(x, count):
        for i in range(count):
            x = x + 0.01 * tf.tanh(x * 0.5 + i * 1e-4)
        return x

    x = tf.ones([size])
    tf.function(run)(x, 2)
    return timeit.timeit(lambda: tf.function(run)(x, steps), number=1)


def long_graphs():
    """Tracing and compiling: 10,000 unrolled steps / 1,000"""
    for size in (1, 256):
        long, short = (apart(unrolled, steps, size) for steps in (10_000, 1_000))
        yield f"{size} elements: {long:.2f} s / {short:.2f} s", long / short


def two_loops():
    import tailrace as tf

    def orbit(x, steps):
        for _ in tf.range(steps):
            x = 3.9 * x * (1 - x)
        return x

    one, both = tf.function(orbit), tf.function(lambda x, y, steps: (orbit(x, steps), orbit(y, steps)))
    x, y, steps = tf.constant(0.3), tf.constant(0.6), tf.constant(10_000_000)
    return seconds(lambda: both(x, y, steps)), seconds(lambda: (one(x, steps), one(y, steps)))


def independent_loops():
    """Two long loops in one function / one after the other"""
    together, apart_ = apart(two_loops)
    yield f"{together * 1e3:.1f} ms / {apart_ * 1e3:.1f} ms", together / apart_


def steps_done(name, begin):
    step, count = workload("tailrace", name), 0
    step()
    time.sleep(max(0, begin - time.time()))
    while time.time() < begin + 1:
        step()
        count += 1
    return count


def busy_neighbours():
    """Steps done by two processes at once / by one alone"""
    for name in ("mlp_train", "heat_stencil"):
        with tempfile.TemporaryDirectory() as cache:
            alone, begin = apart(steps_done, name, time.time() + 2, cache=cache), time.time() + 2
            together = sum(map(result, [start(steps_done, name, begin, cache=cache) for _ in range(2)]))
        yield f"{name}: {together} / {alone}", together / alone


MEASURES = (warm_cache, importing, unknown_batch, memory, long_graphs, independent_loops, busy_neighbours)

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))
    else:
        for measure in MEASURES:
            if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
                print(f"\n{measure.__doc__}")
                for text, ratio in measure():
                    print(f"  {ratio:5.2f}  {text}", flush=True)
