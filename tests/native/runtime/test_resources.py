"""Impossible sizes, and memory that must stay flat. benchmarks/scaling.py does the same at full size."""

import ctypes
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from support.plans import assert_same_bits, output_of, start_script

import tailrace as tf
from tailrace._src.native.jit import compiler, linker
from tailrace._src.native.jit.builder import I64, IRModule
from tailrace._src.native.python import handles

_TOO_LARGE = {
    "fill": lambda n: tf.fill([n, 1000], 1.0),
    "a product that wraps to zero": lambda n: tf.zeros([n, n, n, n]),
    "a sum that is never stored": lambda n: tf.reduce_sum(tf.ones([n, n])),
    "range": lambda n: tf.range(n * 1000),
    "tile": lambda n: tf.tile(tf.ones([4, 4]), [n, n]),
    "broadcast": lambda n: tf.broadcast_to(1.0, [n, 1]) + tf.broadcast_to(1.0, [1, n]),
    "pad": lambda n: tf.pad(tf.ones([2, 2]), [[n, n], [n, n]]),
    "matmul of empty operands": lambda n: tf.ones([n, 0]) @ tf.ones([0, n]),
    "scatter": lambda n: tf.scatter_nd(tf.zeros([1, 2], tf.int64), [1.0], [n, n]),
    "gather": lambda n: tf.gather(tf.ones([2, n]), tf.zeros([n], tf.int32)),
    "random": lambda n: tf.random.stateless_uniform([n, n], [1, 2]),
}


@pytest.mark.parametrize("name", _TOO_LARGE)
def test_impossible_sizes_raise_and_the_function_still_works(name):
    f = tf.function(_TOO_LARGE[name])
    for n in (2**32, 2**36, 2**52):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            f(tf.constant(n, tf.int64))
        two = tf.constant(2, tf.int64)
        np.testing.assert_array_equal(f(two), _TOO_LARGE[name](two))


@pytest.mark.parametrize(
    "function",
    [
        lambda n: tf.pad(tf.ones([2]), [[n, n]]),
        lambda n: tf.pad(tf.ones([2]), [[n, n]])[:1],
        lambda n: tf.tile(tf.ones([4]), [n]),
        lambda n: tf.concat([tf.zeros([n, 0])] * 4, 0),
        lambda n: tf.zeros([0, n, n]),
        lambda n: tf.reshape(tf.ones([0]), [n, 4]),
    ],
)
@pytest.mark.parametrize("n", [2**62, 2**63 - 1])
def test_sizes_that_overflow_raise(function, n):
    with pytest.raises((tf.errors.ResourceExhaustedError, tf.errors.InvalidArgumentError)):
        tf.function(function)(tf.constant(n, tf.int64))


def test_a_static_impossible_size_fails_only_if_it_is_reached():
    @tf.function
    def f(x, is_reached):
        if is_reached:
            x = tf.cumsum(tf.fill([2**30, 2**30], x))[-1, -1]
        return x

    assert f(tf.constant(1.0), tf.constant(False)) == 1
    with pytest.raises(tf.errors.ResourceExhaustedError):
        f(tf.constant(1.0), tf.constant(True))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat(tmp_path):
    source = """
        import contextlib, ctypes, gc, resource

        # The stack of each thread counts against the limit below.
        tf.config.threading.set_intra_op_parallelism_threads(2)
        tf.config.threading.set_inter_op_parallelism_threads(2)

        def used(field=1):
            gc.collect()
            # glibc keeps freed pages that lie below a live block, however small.
            getattr(ctypes.CDLL(None), "malloc_trim", bool)(0)
            with open("/proc/self/statm") as file:
                return int(file.read().split()[field]) * resource.getpagesize()

        def report(step, count):
            for _ in range(count // 4):
                step()
            before = used()
            for _ in range(count):
                step()
            print(step.__name__, used() - before)

        v, x, n = tf.Variable(tf.zeros(1000)), tf.ones(1000), tf.constant(5)

        @tf.function
        def looped(x, n, at):
            items = []
            for _ in tf.range(n):
                x = tf.concat([x, v.assign_add(x[:1000])], 0)
                items.append(x[-1000:])
            return tf.gather(tf.stack(items), at), x[0]

        def raises(x):
            raise KeyError

        calling = tf.function(lambda x, f: tf.numpy_function(f, [tf.tile(x, [n])], tf.float32) + v[0])
        strings = tf.function(lambda x: tf.strings.join([tf.as_string(x[:3]), "a"]))

        def calls(at=tf.constant(0)):
            looped(x, n, at)

        def failures(at=tf.constant(5)):
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                looped(x, n, at)
                raise SystemExit("no failure")

        def callbacks():
            calling(x, np.negative), strings(x)
            with contextlib.suppress(KeyError, tf.errors.OpError):
                calling(x, raises)

        def functions():
            w = tf.Variable(tf.ones(100_000))
            f = tf.function(lambda x: w.assign_add(w) * np.arange(100_000.0))
            f(x), f(x), f(x)

        # A hot function with a callback is compiled a second time, which must not count as growth.
        from tailrace._src.function import speculation

        speculation._HOT_RUNS = 10
        for step, count in [(calls, 30_000), (failures, 2000), (callbacks, 1000), (functions, 100)]:
            report(step, count)

        # Running out of memory in the middle of a call gives all of it back.
        @tf.function
        def hoard(n):
            items = []
            for i in tf.range(n):
                items.append(tf.fill([1_000_000], i))
            return items[n - 1][0]

        hoard(n)
        resource.setrlimit(resource.RLIMIT_AS, (used(0) + 200 * 2**20, resource.RLIM_INFINITY))
        for _ in range(2):
            with contextlib.suppress(tf.errors.ResourceExhaustedError):
                hoard(tf.constant(1000))
                raise SystemExit("no failure")
            np.empty(190 * 2**20, np.uint8)
            assert hoard(tf.constant(20)) == 19
    """
    # The limit is on addresses. Left to itself, glibc keeps those of freed blocks that lie below a live one,
    # and reserves 64 MiB for another arena when an allocation fails.
    allocator = {"MALLOC_MMAP_THRESHOLD_": str(2**20), "MALLOC_ARENA_MAX": "1"}
    script = start_script(tmp_path, source, **allocator)
    growth = dict(map(str.split, output_of(script).splitlines()))
    assert len(growth) == 4
    assert max(map(int, growth.values())) < 2**20, growth


def test_calls_keep_no_reference_to_their_operands():
    v = tf.Variable(tf.zeros(1000))
    f = tf.function(lambda x, at: tf.gather(v.assign_add(x), at))
    x, good, bad = tf.ones(1000), tf.constant([0]), tf.constant([-1])

    def counts_after(calls):
        for _ in range(calls):
            f(x, good)
            with pytest.raises(tf.errors.InvalidArgumentError):
                f(x, bad)
        gc.collect()
        return list(map(sys.getrefcount, [x, x._value, bad, v._cell, v._cell.array, x.dtype, x._value.dtype]))

    assert counts_after(3) == counts_after(20)
    assert v[0] == 46


def test_a_result_outlives_its_function_and_later_calls():
    v = tf.Variable(tf.ones(5000))
    f = tf.function(lambda: (v.assign_add(v), tf.constant(np.arange(5000))))
    results, cell = [f() for _ in range(4)], weakref.ref(v._cell)
    f = v = None
    gc.collect()
    assert cell() is None
    tf.function(lambda x: x * 0)(tf.ones(5000))
    assert [(set(a.numpy()), int(b[-1])) for a, b in results] == [({n}, 4999) for n in (2, 4, 8, 16)]


@pytest.mark.parametrize("calls", [1, 5])
def test_a_dropped_function_frees_its_variables_and_arguments_without_a_collection(calls):
    def use():
        v, x = tf.Variable(tf.ones(10)), tf.ones(10)
        f = tf.function(lambda x: v.assign_add(x))
        for _ in range(calls):
            f(x)
        return [weakref.ref(held) for held in (v, v._cell, x._value)]

    gc.disable()
    try:
        assert [reference() for reference in use()] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("count", [450, 1100, 5000])
def test_a_module_may_call_very_many_functions_in_its_other_parts(count, monkeypatch):
    monkeypatch.setattr(compiler, "thread_count", lambda: 3)
    module = IRModule()
    with module.function("run", I64) as k:
        k.ret(sum(k.call(f"part{i}", I64) for i in range(count)))
    for i in range(count):
        with module.function(f"part{i}", I64) as k:
            k.ret(i)
    with linker.LOCK:
        code = linker.Code(module)
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(code.address("run"))() == sum(range(count))


@pytest.mark.parametrize("kind", ["string", "unranked"])
@pytest.mark.parametrize("inner", [1, 60])
def test_a_loop_frees_what_python_gave_its_past_iterations(kind, inner):
    size, peaks = 100_000, []

    def make(i):
        peaks.append(tracemalloc.get_traced_memory()[0])
        return bytes([i % 100]) * size if kind == "string" else np.full(size, i % 100, np.uint8)

    @tf.function
    def run(n):
        dtype = tf.string if kind == "string" else tf.uint8
        first = previous = last = tf.numpy_function(make, [7], dtype)
        for i in tf.range(n // inner):
            for j in tf.range(inner):
                previous, last = last, tf.numpy_function(make, [i * inner + j], dtype)
        return first, previous, last

    run(tf.constant(inner))
    tracemalloc.start()
    try:
        results = run(tf.constant(240))
    finally:
        tracemalloc.stop()
    assert [y.numpy()[-1] for y in results] == [7, 38, 39]
    assert max(peaks) < 40 * size


@pytest.mark.parametrize("width", [1, 40])
def test_freeing_strings_spares_those_in_carries_and_lists(monkeypatch, width):
    monkeypatch.setattr(handles, "LEAST_GARBAGE", 0)

    def run(prefix, n):
        rows, grown = tf.TensorArray(tf.string, 0, dynamic_size=True), tf.constant(["first"])
        kept, lists = tf.fill([width], prefix), []
        for i in tf.range(n):
            row = prefix + tf.as_string(i * 100 + tf.range(width))
            parts = []
            for j in tf.range(i % 3 + 1):
                parts.append(row[0] + tf.as_string(j))
            lists.append(parts)
            rows = rows.write(i, row + "!")
            grown = tf.concat([grown, row[:1]], 0)
            if i == 2:
                kept = row
        return rows.stack(), grown, kept, lists[4][1]

    arguments = tf.constant("p"), tf.constant(60)
    assert_same_bits(tf.function(run)(*arguments), run(*arguments))
