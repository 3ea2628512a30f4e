"""Calls to C functions of the C library and of SciPy, one lane at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tailrace._src.native.codegen.math import floats
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import F64, I32, IRFunction, V
from tailrace._src.native.python import cpython_abi


def outlined(body: Callable[..., V], *args: V) -> V:
    """Call a private function that returns `body(*args)`, which has the type of the first operand."""
    k = args[0].k
    inner = IRFunction(k.module, args[0].t, [x.t for x in args])
    inner.ret(body(*inner.parameters))
    return k.call(k.address(k.module.merge(inner)), args[0].t, *args)  # type: ignore[no-any-return]


def each_lane(scalar: Callable[..., V], *args: V) -> V:
    """Apply `scalar` to each lane, in a loop, so that the code does not grow with the vectors."""
    t = args[0].t
    if t.lanes == 1:
        return scalar(*args)

    def body(*vectors: V) -> V:
        k = vectors[0].k
        arrays = [k.alloca(t) for _ in vectors]
        for array, vector in zip(arrays, vectors):
            array.store(vector)
        with k.loop(0, t.lanes) as i:
            arrays[0].at(i, t).store(scalar(*(array.at(i, t).load(t.scalar) for array in arrays)))
        return arrays[0].load(t)

    return outlined(body, *args)


def libm(name: str, *args: V) -> V:
    """Apply the C library's function of this name, or its float version."""
    name += "f" if args[0].t.bits == 32 else ""
    return each_lane(lambda *xs: xs[0].k.call(name, xs[0].t, *xs), *args)


def patched(value: V, mask: V, name: str, *args: V) -> V:
    """Return `value`, but the C library's `name(*args)` in the lanes that `mask` picks, which are rare."""
    return floats.where(mask, lambda: libm(name, *args), value, rare=True)


def special(name: str, *args: V) -> V:
    """Apply a function of `scipy.special`. As in eager mode, it is computed in float64."""
    symbol = special_symbol(name)
    if symbol is None:
        raise linker.UnsupportedError(f"this SciPy has no C function `{name}`")

    def scalar(*xs: V) -> V:
        k = xs[0].k
        result: V = k.call(symbol, F64, *(x.to(F64) for x in xs), k.value(0, I32))
        return result.to(xs[0].t.scalar)

    return each_lane(scalar, *args)


@functools.cache
def special_symbol(name: str) -> str | None:
    """Return the name under which code can call a function of SciPy's for float64, if there is one."""
    from scipy.special import cython_special

    # Cython numbers the versions of a function, in an order that SciPy does not promise.
    for exported in (name, *(f"__pyx_fuse_{i}{name}" for i in range(4))):
        if capsule := cython_special.__pyx_capi__.get(exported):
            signature, address = cpython_abi.opened(capsule)
            if signature.decode().replace("double, ", "") == "double (int __pyx_skip_dispatch)":
                linker.provide(f"scipy_{name}_double", address)
                return f"scipy_{name}_double"
    return None
