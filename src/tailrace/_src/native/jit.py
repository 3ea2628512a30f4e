"""Turns LLVM text into machine code in this process, and links it."""

from __future__ import annotations

import ctypes
import ctypes.util
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from typing import Any

from tailrace._src.core.source import Source
from tailrace._src.native import cache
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
_LIBRARIES: list[Code] = []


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
        if recipe := _RECIPES.get(name):
            module = Module()
            recipe(module)
            _LIBRARIES.append(code := Code(module))
            for defined in module.definitions:
                if defined in _RECIPES:
                    provide(defined, code.address(defined))
        else:
            provide(name, _from_process(name))
    return _ADDRESSES[name]


def _from_process(name: str) -> int:
    function = getattr(ctypes.pythonapi, name, None)
    if function is None:
        function = getattr(ctypes.CDLL(ctypes.util.find_library("m") or "ucrtbase"), name, None)
    if function is None:
        # MCJIT would accept the missing symbol, and crash on the call.
        raise UnsupportedError(f"this system's C library has no `{name}`")
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _machine() -> Any:
    import llvmlite.binding as llvm

    target = host()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


_compiler = functools.cache(_machine)


def _compile(text: str) -> bytes:
    import llvmlite.binding as llvm

    machine = _compiler()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The text is already vectorised and hoisted. More passes cost time and gain nothing.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)) as builder:
        passes.run(module, builder)
    return machine.emit_object(module)  # type: ignore[no-any-return]


class Code:
    """A module's machine code. It is freed with this object."""

    def __init__(self, module: Module) -> None:
        import llvmlite
        import llvmlite.binding as llvm

        # Calls out of the module go through a table that the linker puts among the writable data. Unless
        # there is some, llvmlite reserves no page for it, and aborts.
        text, target = f"@writable = global i64 0\n{module}", host()
        key = hashlib.sha256(
            f"{llvmlite.__version__} {llvm.get_process_triple()} {target} {text}".encode()
        ).hexdigest()
        code = cache.load(key)
        if code is None:
            code = _compile(text)
            cache.store(key, code)
        for name in module.externals:
            if not name.startswith("llvm."):
                address_of(name)
        # llvmlite's memory manager keeps code and constants close, as the small code model needs.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(), use_lmm=True)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)  # type: ignore[no-any-return]
