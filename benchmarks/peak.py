"""Measure what this machine can do at best: multiply-adds in registers, and a pass over 4 MB."""

import ctypes
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import tailrace as tf
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import F32, I64, PTR, IRModule
from tailrace._src.native.jit.limits import available_cores
from tailrace._src.native.jit.target import processor

CHAINS, STEPS = 12, 5_000_000


def gigaflops():
    module, vector = IRModule(), F32.times(processor().vector_bytes // 4)
    with module.function("spin", None, I64, PTR) as k:
        steps, memory = k.parameters
        x, sums = memory.load(vector), [k.slot(memory.at(4 * i).load(vector)) for i in range(CHAINS)]
        with k.loop(0, steps):
            for total in sums:
                total.set(k.fma(x, x, total.get()))
        for i, total in enumerate(sums):
            memory.at(64 * i).store(total.get())
    code, cores = linker.Code(module), available_cores()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(code.address("spin"))
    with ThreadPoolExecutor(cores) as pool:
        start = time.perf_counter()
        list(pool.map(lambda _: spin(STEPS, ctypes.create_string_buffer(4096)), range(cores)))
        return cores * STEPS * CHAINS * vector.lanes * 2 / (time.perf_counter() - start) / 1e9


def gigabytes():
    x, negated = tf.random.normal([1024, 1024]), tf.function(lambda x: -x)
    return 2 * 4 * 1024 * 1024 / min(timeit.repeat(lambda: negated(x), number=100, repeat=20)) * 100 / 1e9


if __name__ == "__main__":
    best = max(gigaflops() for _ in range(200))
    print(f"{best:.0f} GFLOPS in float32, {gigabytes():.0f} GB/s read and written")
