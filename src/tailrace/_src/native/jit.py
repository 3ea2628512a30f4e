"""Turns LLVM text into machine code in this process, and links it."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core.source import Source
from tailrace._src.native import cache, codegen
from tailrace._src.native.ir import Module
from tailrace._src.native.target import host

# One graph is compiled at a time.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK._at_fork_reinit
    )  # type: ignore[attr-defined]

_ADDRESSES: dict[str, int] = {}
_RECIPES: dict[str, Callable[[Module], None]] = {}
_LIBRARIES: list[Any] = []
# Part of the key of cached code. It changes with the way in which text becomes machine code.
_FORMAT = 1


class UnsupportedError(Exception):
    """A graph cannot be compiled. The message says why."""

    source: Source | None = None


def provide(name: str, address: int) -> None:
    """Let generated code use an address under this name."""
    import llvmlite.binding as llvm

    _ADDRESSES[name] = address
    llvm.add_symbol(name, address)


def library(recipe: Callable[[Module], None], *names: str) -> None:
    """Say that `recipe` defines these functions. It is compiled once, when some code first needs one."""
    for name in names:
        _RECIPES.setdefault(name, recipe)


def address_of(name: str) -> int:
    """Return the address of a function of ours, of Python's C API or of the C library."""
    if name not in _ADDRESSES:
        _link_libraries(_with_libraries([], [name]))
    return _ADDRESSES[name]


def _from_process(name: str) -> int:
    function = getattr(ctypes.pythonapi, name, None)
    if function is None and sys.platform == "linux":
        with contextlib.suppress(OSError):
            function = getattr(ctypes.CDLL("libm.so.6"), name, None)
    if function is None:
        # MCJIT would accept the missing symbol, and crash on the call.
        raise UnsupportedError(f"this system's C library has no `{name}`")
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Unit:
    """A module on its way to machine code. A large one is compiled in parts, on several threads."""

    def __init__(self, module: Module) -> None:
        import llvmlite
        import llvmlite.binding as llvm

        self.module = module
        about = f"{_FORMAT} {llvmlite.__version__} {llvm.get_process_triple()} {host()}"
        self.key = hashlib.sha256(f"{about} {module}".encode()).hexdigest()
        self.objects = cache.load(self.key)
        # Calls out of a module go through a table that the linker puts among the writable data. Unless
        # there is some, llvmlite reserves no page for it, and aborts.
        parts = [] if self.objects else module.parts(codegen.thread_count())
        self.texts = [f"@writable{i} = global i64 0\n{part}" for i, part in enumerate(parts)]

    def link(self) -> Any:
        import llvmlite.binding as llvm

        # llvmlite's memory manager keeps code and constants close, as the small code model needs.
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), codegen.new_machine(), use_lmm=True)
        for code in self.objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine


def _with_libraries(own: list[_Unit], names: Sequence[str]) -> list[_Unit]:
    """Compile some units together with the libraries that these names need. Return those, callees first."""
    found: dict[Any, _Unit] = {}
    begun = set()

    def need(name: str) -> None:
        if name in _ADDRESSES or name.startswith("llvm."):
            return
        if (recipe := _RECIPES.get(name)) is None:
            provide(name, _from_process(name))
        elif recipe not in begun:
            begun.add(recipe)
            recipe(module := Module())
            for other in module.externals:
                need(other)
            found[recipe] = _Unit(module)

    for name in names:
        need(name)
    missing = [unit for unit in (*own, *found.values()) if unit.texts]
    compiled = codegen.compile_all([text for unit in missing for text in unit.texts]) if missing else {}
    for unit in missing:
        unit.objects = [compiled[text] for text in unit.texts]
        cache.store(unit.key, unit.objects)
    return list(found.values())


def _link_libraries(units: Sequence[_Unit]) -> None:
    for unit in units:
        _LIBRARIES.append(engine := unit.link())
        for name in unit.module.definitions:
            if name in _RECIPES and name not in _ADDRESSES:
                provide(name, engine.get_function_address(name))


class Code:
    """A module's machine code. It is freed with this object. `also` names library functions to get ready."""

    def __init__(self, module: Module, also: Sequence[str] = ()) -> None:
        unit = _Unit(module)
        _link_libraries(_with_libraries([unit], [*module.externals, *also]))
        self._engine = unit.link()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)  # type: ignore[no-any-return]
