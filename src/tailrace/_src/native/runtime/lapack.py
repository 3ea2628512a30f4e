"""The addresses of SciPy's LAPACK and BLAS, and what keeps their threads out of the pool's way.

Generated code knows them only by name, so cached code holds no address. While any routine calls them, they
are set to one thread: theirs would spin against ours, and change results with their number.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import Any

from tailrace._src.core import hooks
from tailrace._src.core.system import host
from tailrace._src.native.jit import linker
from tailrace._src.native.jit.builder import I32, I64, PTR, IRFunction, IRModule
from tailrace._src.native.jit.structs import Struct, fields
from tailrace._src.native.runtime import threads

_ROUTINES = {
    "cython_lapack": """cpotrf zpotrf cgetrf zgetrf cgetrs zgetrs cgeqrf zgeqrf cungqr zungqr cheevd zheevd
        cgesdd zgesdd dgeev zgeev sgees dgees cgees zgees ctrsyl ztrsyl""",
    "cython_blas": "ctrsm ztrsm cgemm zgemm",
}
# The functions that get and set the number of threads, in each build that SciPy is shipped with.
_CONTROLS = [
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("bli_thread_get_num_threads", "bli_thread_set_num_threads"),
]


class _Threads(Struct):
    # `callers` are the routines that are running, and `found` is the setting from before the first.
    lock, callers, found = fields(3)
    get, set = fields(2, PTR)


_state = (ctypes.c_int64 * _Threads.WORDS)()


@functools.cache
def _extension(name: str) -> Any:
    """Load an extension of `scipy.linalg` alone, which takes 3 ms where that package takes over 100."""
    import scipy

    full_name = f"scipy.linalg.{name}"
    spec = importlib.machinery.PathFinder.find_spec(full_name, [os.path.join(scipy.__path__[0], "linalg")])
    if "scipy.linalg" not in sys.modules and spec and spec.loader:
        with contextlib.suppress(ImportError):
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            # It has listed itself, and a later import would then not make it an attribute of its package.
            if "scipy.linalg" not in sys.modules:
                sys.modules.pop(full_name, None)
            return module
    return importlib.import_module(full_name)


def _address(extension: str, name: str) -> int:
    capsule = _extension(extension).__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, get_name(capsule))  # type: ignore[no-any-return]


def _check_integers() -> None:
    """SciPy can be built with 64-bit integers, and would then write past the ends of ours."""
    version = (ctypes.c_int32 * 6)(*[-1] * 6)
    get_version = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(_address("cython_lapack", "ilaver"))
    get_version(*(ctypes.addressof(version) + 8 * i for i in range(3)))
    if version[1] != -1:
        raise linker.UnsupportedError("this SciPy's LAPACK has 64-bit integers")


def _state_address() -> int:
    _check_integers()
    library = _extension("cython_lapack").__file__
    for names in _CONTROLS:
        getter, setter = (host.symbol_used_by(library, name) for name in names)
        if getter and setter:
            _state[_Threads.get.index], _state[_Threads.set.index] = getter, setter
            break
    return ctypes.addressof(_state)


@hooks.after_fork.add
def _after_fork() -> None:
    # The threads that were calling are not in the child.
    if _state[_Threads.callers.index]:
        ctypes.CFUNCTYPE(None, ctypes.c_int)(_state[_Threads.set.index])(_state[_Threads.found.index])
    _state[_Threads.lock.index] = _state[_Threads.callers.index] = 0


def symbol(name: str) -> str:
    """Return what generated code calls a routine of LAPACK or BLAS."""
    return f"tr_lapack_{name}"


@contextlib.contextmanager
def one_thread(k: IRFunction) -> Iterator[None]:
    """Have LAPACK stay on the thread that calls it, and afterwards leave it as it was."""
    k.call("tr_count_lapack_callers", None, 1)
    yield
    k.call("tr_count_lapack_callers", None, -1)


def _define(module: IRModule) -> None:
    with module.function("tr_count_lapack_callers", None, I64) as k:
        (change,), state, waited = k.parameters, _Threads(k.external("tr_lapack_threads")), k.slot(0)
        k.return_if(state.set.eq(0))
        with k.forever() as locked:
            k.jump_if(k.atomic("xchg", _Threads.lock.address(state), 1).eq(0), locked)
            waited.set(waited.get() + 1)
            threads.pause(k, waited.get())
        is_first = state.callers.eq(0)
        with k.when(is_first):
            state.found = k.call(state.get, I32).to(I64)
        state.callers += change
        with k.when((is_first | state.callers.eq(0)) & state.found.ne(1)):
            k.call(state.set, None, k.select(is_first, 1, state.found))
        k.publish(_Threads.lock.address(state), 0)


for _module, _names in _ROUTINES.items():
    for _name in _names.split():
        linker.provide_later(symbol(_name), functools.partial(_address, _module, _name))
linker.provide_later("tr_lapack_threads", _state_address)
linker.library(_define, "tr_count_lapack_callers")
