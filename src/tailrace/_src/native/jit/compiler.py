"""Turns LLVM text into object code, on several threads."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from tailrace._src.native.jit.builder import COLD_SPEEDUP, is_cold
from tailrace._src.native.jit.limits import available_cores
from tailrace._src.native.jit.system import system
from tailrace._src.native.jit.target import Target, processor

_MOST_THREADS = 8
# The text is already vectorised and hoisted, and processors reorder instructions themselves. Leaving out
# these passes halves the time. Each option has the value that turns its pass off, and then its default.
_SHORTCUTS = {
    "disable-lsr": ("true", "false"),
    "disable-post-ra": ("true", "false"),
    "enable-misched": ("false", "true"),
    "disable-machine-sink": ("true", "false"),
    "disable-early-taildup": ("true", "false"),
    "disable-constant-hoisting": ("true", "false"),
}
# LLVM ends the process on an option that it does not know, so they are set only where they were tried.
_TRIED_VERSIONS = (22,)
_idle_machines: dict[tuple[Target, int], list[Any]] = {}


def new_machine(target: Target, level: int, triple: str = "") -> Any:
    """Return a machine whose code can be linked into a running process, by default into this one."""
    import llvmlite.binding as llvm

    loader = system(target)
    return llvm.Target.from_triple(triple or llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, level, loader.relocation, loader.code_model, jit=True
    )


def linking_machine() -> Any:
    """Return a machine for an engine to own. It need not know the processor, and so is quick to make."""
    return new_machine(processor()._replace(cpu="", features=""), 0)


@contextlib.contextmanager
def _machine_for(target: Target, text: str) -> Iterator[Any]:
    """Lend a machine. At level 0 its register allocator takes linear time, however many values are live."""
    # On other processors that level also changes the instruction selector, to one that was not tried.
    level = 0 if target.is_x86 and is_cold(text) else 2
    idle = _idle_machines.setdefault((target, level), [])
    try:
        machine = idle.pop()
    except IndexError:
        machine = new_machine(target, level)
    yield machine
    idle.append(machine)


def thread_count() -> int:
    return min(available_cores(), _MOST_THREADS)


@contextlib.contextmanager
def _fewer_passes() -> Iterator[None]:
    """The options belong to the whole process, where Numba may use LLVM too. So they are put back."""
    import llvmlite.binding as llvm

    options = _SHORTCUTS if llvm.llvm_version_info[0] in _TRIED_VERSIONS else {}
    try:
        for name, (value, _) in options.items():
            llvm.set_option("tailrace", f"-{name}={value}")
        yield
    finally:
        for name, (_, default) in options.items():
            llvm.set_option("tailrace", f"-{name}={default}")


def _emit(machine: Any, module: Any) -> bytes:
    """llvmlite makes all calls take turns. That is needless for one with its own context and machine."""
    from llvmlite.binding import ffi

    unlocked = getattr(getattr(ffi.lib, "LLVMPY_TargetMachineEmitToMemory", None), "_cfn", None)
    if unlocked is None:
        return machine.emit_object(module)  # type: ignore[no-any-return]
    with ffi.OutputString() as message:
        if not (memory := unlocked(machine, module, 1, message)):
            raise RuntimeError(str(message))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(memory), ffi.lib.LLVMPY_GetBufferSize(memory))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(memory)


def compile_text(text: str, machine: Any) -> bytes:
    import llvmlite.binding as llvm

    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        with (
            llvm.create_new_module_pass_manager() as passes,
            llvm.create_pass_builder(machine, tuning) as builder,
        ):
            passes.add_sroa_pass()
            passes.add_sccp_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        return _emit(machine, module)


def _steer(threads: Sequence[threading.Thread], away: bool) -> None:
    """Keep threads off the core that this one is on, or let them have it again.

    Unless another core is quite idle, Linux starts a thread on its parent's, and moves it only after 30 ms or
    more. Most compiles are over by then.
    """
    if sys.platform == "linux" and threads:
        cores = os.sched_getaffinity(0) - ({ctypes.pythonapi.sched_getcpu()} if away else set())
        for thread in threads:
            with contextlib.suppress(OSError):
                if thread.native_id and thread.is_alive():
                    os.sched_setaffinity(thread.native_id, cores)


def _effort(text: str) -> int:
    return len(text) // (2 * COLD_SPEEDUP if is_cold(text) else 1)


def compile_all(texts: Sequence[str]) -> dict[str, bytes]:
    """Return the object code of each text."""
    waiting, target = iter(sorted(texts, key=_effort, reverse=True)), processor()
    done, failures = dict[str, bytes](), list[BaseException]()

    def work() -> None:
        try:
            for text in waiting:
                if not failures:
                    with _machine_for(target, text) as machine:
                        done[text] = compile_text(text, machine)
        except BaseException as error:
            failures.append(error)

    with _fewer_passes():
        helpers = []
        for _ in range(min(thread_count(), len(texts)) - 1):
            # Without another thread, this one does it all.
            with contextlib.suppress(RuntimeError):
                (thread := threading.Thread(target=work, name="tailrace compiler")).start()
                helpers.append(thread)
        _steer(helpers, away=True)
        work()
        _steer(helpers, away=False)
        for thread in helpers:
            thread.join()
    if failures:
        raise failures[0]
    return done
