"""Calls to the C library, one lane at a time."""

from __future__ import annotations

from collections.abc import Callable

from tailrace._src.native.codegen.math import floats
from tailrace._src.native.jit.builder import IRFunction, V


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
