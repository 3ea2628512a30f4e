"""Runs single operations of the native back end over arrays."""

import contextlib
import ctypes
import platform
from typing import NamedTuple

import numpy as np
import pytest

from tailrace._src.core.dtypes import as_dtype
from tailrace._src.native.codegen import scalars
from tailrace._src.native.jit import linker, target
from tailrace._src.native.jit.builder import F64, I64, PTR, IRModule


class Job(NamedTuple):
    """An operand that is not an array is a constant of the last array's dtype."""

    op: str
    result: object
    operands: tuple
    lanes: int


@contextlib.contextmanager
def processor(model):
    """Compile for an older x86 processor, or for this one if `model` is None."""
    if model and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("needs x86")
    if model == "haswell" and not target.has("fma"):
        pytest.skip("needs AVX2")
    try:
        with pytest.MonkeyPatch.context() as patch:
            if model:
                patch.setenv("TAILRACE_CPU", model)
            target._detected.cache_clear()
            yield
    finally:
        target._detected.cache_clear()


def _define(module, name, job):
    arrays = [x for x in job.operands if isinstance(x, np.ndarray)]
    dtypes = [as_dtype((x if isinstance(x, np.ndarray) else arrays[-1]).dtype) for x in job.operands]
    result = as_dtype(job.result)
    with module.function(name, None, I64, *[PTR] * (len(arrays) + 1)) as k:
        count, out, *inputs = k.parameters
        with k.loop(0, count, job.lanes) as i:
            args = []
            for x, dtype in zip(job.operands, dtypes):
                t = scalars.storage_type(dtype).times(job.lanes)
                if isinstance(x, np.ndarray):
                    args.append(scalars.from_storage(inputs.pop(0).at(i, t).load(t), dtype))
                else:
                    args.append(k.value(x, t))
            value = scalars.compute(k, job.op, result, dtypes, args)
            # A vector of complex128 has two lanes for each number.
            is_wide = result.size == 16 and value.t == F64.times(2 * job.lanes)
            assert is_wide or value.t == scalars.value_type(result).times(job.lanes), job.op
            out.at(i, scalars.storage_type(result)).store(scalars.to_storage(value, result))


def run(jobs):
    """Compile the jobs together, and return their results."""
    module = IRModule()
    for i, job in enumerate(jobs):
        _define(module, f"job{i}", job)
    code, results = linker.Code(module), []
    for i, job in enumerate(jobs):
        arrays = [x for x in job.operands if isinstance(x, np.ndarray)]
        size = len(arrays[0])
        padded = [np.concatenate([x, np.zeros(-size % job.lanes, x.dtype)]) for x in arrays]
        out = np.empty(len(padded[0]), job.result)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(arrays) + 1))
        signature(code.address(f"job{i}"))(size, out.ctypes.data, *(x.ctypes.data for x in padded))
        results.append(out[:size])
    return results


def assert_same(found, expected, note):
    """Require the same bits, except that all NaNs are alike."""
    assert found.dtype == expected.dtype, note
    found_bytes, expected_bytes = (x.view(np.uint8).reshape(-1, x.itemsize) for x in (found, expected))
    with np.errstate(invalid="ignore"):
        same = (found_bytes == expected_bytes).all(1) | ((found != found) & (expected != expected))
    wrong = np.flatnonzero(~same)[:5]
    assert not wrong.size, f"{note}: at {wrong}, {found[wrong]} should be {expected[wrong]}"
