"""Time every numerical row of the op table beside TensorFlow and JAX, and list those that lose.

    python benchmarks/sweep.py [PART_OF_A_ROW_ID ...] [--all]

A row runs small, in a loop whose inputs change, and large, in one call. Each is timed compiled, against
the best of tf.function, tf.function with XLA and jax.jit, and eagerly. JAX runs a row's NumPy reference on
its own modules, so it has no figure for a row without one. The tests compare the results; this does not.
"""

import argparse
import contextlib
import functools
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import types
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from api.ops.rows import all_rows
from api.ops.samples import Sizes, generator

LIBRARIES = ("tailrace", "tensorflow", "jax")
COLUMNS = ("small compiled", "large compiled", "small eager", "large eager")
SMALL = 4
# The most elements of a large input and result, and the most that all its named sizes may multiply to.
MOST_INPUT, MOST_RESULT, MOST_WORK = 1 << 19, 1 << 22, 1 << 28
# A loop takes its inputs from this many draws, so that no compiler can hoist the row out of it.
DRAWS = 8
# The references of these rows state a known result, and do not do the work.
KNOWN_RESULTS = ("linalg.lu_reconstruct", "linalg.eigvals", "math.is_non_decreasing")
# A shorter time counts as this one. It is that of the loop itself, which a compiler may have removed.
LEAST_SECONDS = 1e-8
BATCH_SECONDS, BATCHES, SLOW_SECONDS = 0.002, 4, 0.1


class EqualSizes(Sizes):
    """Every named size is the same, and `...` is one of them."""

    def __init__(self, row, size):
        super().__init__(row, generator(row, "sweep"))
        self.leading, self.dropped, self.stretched = ["leading"], 0, set()
        self.named = dict.fromkeys(self.names(), size)

    def largest(self):
        return max(math.prod(self.shape(x)) for x in self.row.inputs)


def is_setting(array):
    """Whether an input is a size, an axis or the like, which programs write as a constant."""
    return array.dtype.kind == "i" and array.size <= 4 and array.shape != (SMALL,)


def bound(call, arrays):
    """Return a function of the inputs that are data, and their positions. The settings are constants."""
    places = [i for i, array in enumerate(arrays) if not is_setting(array)] or list(range(len(arrays)))
    settings = {i: array for i, array in enumerate(arrays) if i not in places}

    def function(*data):
        given = settings | dict(zip(places, data))
        return call(*(given[i] for i in sorted(given)))

    return function, places


def draw(row, size, count=1):
    rng, sizes = generator(row, "sweep"), EqualSizes(row, size)
    return [sizes.arrays(row.dtypes[0], rng) for _ in range(count)]


def large_size(row):
    """Return the size that a large row gives its names, or None if it has none."""
    import tailrace as tf

    if not (count := len(EqualSizes(row, 1).named)):
        return None

    def fits(size):
        sizes = EqualSizes(row, size)
        if sizes.largest() > MOST_INPUT:
            return False
        specs = [tf.TensorSpec(sizes.shape(x), x.dtype or row.dtypes[0]) for x in row.inputs]
        function = tf.function(lambda *xs: row.call(tf, *xs), autograph=False)
        try:
            results = function.get_concrete_function(*specs).outputs
        except ValueError:  # The row pads to a fixed size.
            return size <= SMALL
        return all((y.shape.num_elements() or 0) <= MOST_RESULT for y in results)

    size = min(MOST_INPUT, round(MOST_WORK ** (1 / count)))
    while not fits(size):
        size = size * 3 // 4
    return size


def seconds_each(run):
    """Time `run(count)`, which does some work that many times."""

    def timed(count):
        start = time.perf_counter()
        run(count)
        return (time.perf_counter() - start) / count

    run(1)
    count = 1
    while (best := timed(count)) < SLOW_SECONDS:
        best = min(best, timed(count))
        if count * best >= BATCH_SECONDS:
            return min(best, *(timed(count) for _ in range(BATCHES - 2)))
        count = math.ceil(count * min(100, 1.5 * BATCH_SECONDS / (count * best)))
    return best


def repeated(function, *arguments):
    def run(count):
        for _ in range(count):
            function(*arguments)

    return run


class TensorFlowLike:
    """tailrace or TensorFlow."""

    def __init__(self, name):
        self.tf = tf = importlib.import_module(name)
        choices = [False, True] if name == "tensorflow" else [False]
        self.compilers = [functools.partial(tf.function, autograph=False, jit_compile=c) for c in choices]
        self.tensor = tf.constant

    def call_of(self, row):
        tf = self.tf
        return lambda *inputs: row.call(tf, *map(tf.convert_to_tensor, inputs))

    def finished(self, function):
        return function

    def in_loop(self, function):
        tf = self.tf

        def step(i, total, stacks):
            for y in tf.nest.flatten(function(*(stack[i % DRAWS] for stack in stacks))):
                for part in [tf.math.real(y), tf.math.imag(y)] if y.dtype.is_complex else [y]:
                    total += tf.reduce_sum(tf.cast(part, tf.float32))
            return i + 1, total

        def loop(count, *stacks):
            return tf.while_loop(lambda i, _: i < count, lambda i, total: step(i, total, stacks), (0, 0.0))

        return loop


class Jax:
    def __init__(self):
        self.jax = jax = importlib.import_module("jax")
        scipy = importlib.import_module("jax.scipy")
        self.compilers, self.tensor = [jax.jit], jax.numpy.asarray
        self.modules = {"np": jax.numpy, "scipy": scipy, "sp": scipy.special}
        self.homes = [jax.numpy, jax.numpy.linalg, jax.numpy.fft, scipy.special, scipy.linalg, scipy.fft]

    def call_of(self, row):
        like = None if row.names[0] in KNOWN_RESULTS else row.like
        if getattr(like, "__module__", "").startswith("api.ops"):
            namespace = like.__globals__ | self.modules
            return types.FunctionType(like.__code__, namespace, None, like.__defaults__, like.__closure__)
        return next(getattr(home, like.__name__) for home in self.homes if hasattr(home, like.__name__))

    def finished(self, function):
        return lambda *inputs: self.jax.block_until_ready(function(*inputs))

    def in_loop(self, function):
        jax = self.jax

        def step(i, total, stacks):
            for y in jax.tree.leaves(function(*(stack[i % DRAWS] for stack in stacks))):
                for part in [y.real, y.imag] if y.dtype.kind == "c" else [y]:
                    total += part.astype("float32").sum()
            return total

        def loop(count, *stacks):
            return jax.lax.fori_loop(0, count, lambda i, total: step(i, total, stacks), 0.0)

        return loop


def measure(library, row, large):
    """Return a row's best time for each column that the library can run."""
    times = {}

    def note(column, run):
        # A peer refuses many rows. A refusal of ours shows as a missing figure, and fails the run.
        with contextlib.suppress(Exception):
            times[column] = min(max(seconds_each(run), LEAST_SECONDS), times.get(column, math.inf))

    def run_loop(loop, stacks, count):
        loop(library.tensor(np.int32(count)), *stacks)

    try:
        call = library.call_of(row)
    except (AttributeError, StopIteration):
        return times
    for kind, size in {"small": SMALL, "large": large}.items():
        if size is None:
            continue
        draws = draw(row, size, DRAWS if kind == "small" else 1)
        function, places = bound(call, draws[0])
        inputs = [library.tensor(draws[0][i]) for i in places]
        stacks = [library.tensor(np.stack([each[i] for each in draws])) for i in places]
        for compiler in library.compilers:
            if kind == "small":
                loop = library.finished(compiler(library.in_loop(function)))
                note("small compiled", functools.partial(run_loop, loop, stacks))
            else:
                note("large compiled", repeated(library.finished(compiler(function)), *inputs))
        note(f"{kind} eager", repeated(library.finished(function), *inputs))
    return times


def child(name, sizes, out):
    library = Jax() if name == "jax" else TensorFlowLike(name)
    if name == "tailrace":
        warnings.simplefilter("error", library.tf.FallbackWarning)
    with open(out, "a", buffering=1) as file:
        for row in all_rows():
            if row.id in sizes:
                print(json.dumps({row.id: {}}), file=file)
                print(json.dumps({row.id: measure(library, row, sizes[row.id])}), file=file)


def contest(name, sizes):
    """Time some rows in a process of the library's own. A row that ends it has no figures."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        out, environment = Path(folder, "times"), os.environ | {"TAILRACE_CACHE_DIR": folder}
        while left := {row: size for row, size in sizes.items() if row not in figures}:
            out.write_text("")
            command = [sys.executable, __file__, "--child", name, str(out)]
            done = subprocess.run(
                command, input=json.dumps(left), env=environment, text=True, capture_output=True, check=False
            )
            if not (lines := out.read_text().splitlines()):
                sys.exit(f"{name} did not start: {done.stderr[-400:]}")
            for line in lines:
                figures |= json.loads(line)
    return figures


def report(figures, shows_all):
    """Print the speed-ups over the best peer. Return whether we ran every row that a peer ran."""
    ours, *peers = (figures[name] for name in LIBRARIES)
    ratios = {column: {} for column in COLUMNS}
    for row, times in ours.items():
        for column in COLUMNS:
            if theirs := [peer[row][column] for peer in peers if column in peer[row]]:
                ratios[column][row] = min(theirs) / times.get(column, math.inf)
    print("| Row |", " | ".join(COLUMNS), "|\n" + "|---" + "|--:" * len(COLUMNS) + "|")
    for row in ours:
        found = [ratios[column].get(row) for column in COLUMNS]
        if shows_all or any(ratio is not None and ratio < 0.5 for ratio in found):
            print(f"| {row} |", " | ".join("-" if ratio is None else f"{ratio:.2f}" for ratio in found), "|")
    for column, by_row in ratios.items():
        if ran := [ratio for ratio in by_row.values() if ratio]:
            mean, behind = statistics.geometric_mean(ran), sum(ratio < 0.5 for ratio in by_row.values())
            print(f"{column}: {len(by_row)} rows, geomean {mean:.2f}, {behind} more than twice as slow")
    return all(all(by_row.values()) for by_row in ratios.values())


def numerical_rows(parts):
    rows = [row for row in all_rows() if row.inputs and not row.id.startswith("strings:")]
    return [row for row in rows if not parts or any(part in row.id for part in parts)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="run the rows whose ids hold one of these")
    parser.add_argument("--all", action="store_true", help="list every row, not only those twice as slow")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(options.child[0], json.load(sys.stdin), options.child[1])
    sizes = {row.id: large_size(row) for row in numerical_rows(options.parts)}
    return 0 if report({name: contest(name, sizes) for name in LIBRARIES}, options.all) else 1


if __name__ == "__main__":
    sys.exit(main())
