"""Compiles a model into one ELF object, in which only the header's functions are visible."""

from __future__ import annotations

import hashlib
import re

import llvmlite.binding as llvm
import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.formats.c import failures
from tailrace._src.formats.c.interface import (
    FUNCTIONS,
    Data,
    Layout,
    Shared,
    define_host,
    define_interface,
)
from tailrace._src.formats.c.targets import Machine
from tailrace._src.formats.export.model import Model, refusal
from tailrace._src.native.jit import compiler, linker
from tailrace._src.native.jit.builder import IRModule
from tailrace._src.native.jit.target import Target, compiling_for
from tailrace._src.native.pipeline import compiling, generate
from tailrace._src.native.python.callbacks import stays_in_python
from tailrace._src.native.runtime import threads

# Code reaches data by offsets of 32 bits.
_MOST_BYTES = 2**31 - 2**27
# The data begins with these bytes, by which it is found in the object.
_MARKER = hashlib.sha256(b"the data of a tailrace export").digest()
_SYMBOL = re.compile(r"@([\w.]+)")


def compile_object(model: Model, name: str, machine: Machine) -> bytes:
    """Return the contents of the object file."""
    _check_types(model)
    data, module = Data(), IRModule()
    lines = []
    with compiling():
        for i, target in enumerate(machine.versions):
            with compiling_for(target):
                lines += _version(model, i, target, data, module)
        with compiling_for(machine.base):
            define_interface(module, name, model, len(machine.versions), data)
            linker.add_libraries(module)
        state = Layout.of(model).state_bytes
        if data.size + state > _MOST_BYTES:
            raise refusal(
                model, "C", [("its variables and constants do not fit in an object of 2 GiB", None)]
            )
        rest = f"[{data.size - len(_MARKER)} x i8]"
        marker = "".join(f"\\{byte:02x}" for byte in _MARKER)
        blank = f'<{{[32 x i8], {rest}}}> <{{[32 x i8] c"{marker}", {rest} zeroinitializer}}>'
        module.declarations["tr_data"] = f"@tr_data = internal constant {blank}, align 64"
        zeroed = {
            "tr_state": state,
            "tr_shared": 8 * Shared.WORDS,
            "tr_pool": 8 * threads.Pool.WORDS,
            "tr_memory": 8,
        }
        for symbol, size in zeroed.items():
            module.declarations[symbol] = (
                f"@{symbol} = internal global [{size} x i8] zeroinitializer, align 64"
            )
        visible = {f"{name}_{function}" for function in FUNCTIONS}
        lines += [module.declarations[symbol] for symbol in module.externals]
        lines += [text if symbol in visible else _hidden(text) for symbol, text in module.definitions.items()]
        code = bytearray(compiler.compile_text("\n".join(lines), _target_machine(machine)))
    start = code.index(_MARKER)
    for offset, array in data.arrays:
        code[start + offset : start + offset + array.nbytes] = array.tobytes()
    return bytes(code)


def _check_types(model: Model) -> None:
    found = []
    for name, x in model.tensors.items():
        source = x._node.source if x._node else None
        if x.dtype is dtypes.string:
            found.append((f"`{name}` holds strings", source))
        elif stays_in_python(x._type):
            what = "shape of the variable" if name in model.variables else "rank of"
            found.append((f"the {what} `{name}` is not fixed", source))
    if found:
        raise refusal(model, "C", found)


def _hidden(definition: str) -> str:
    return definition.replace("define ", "define internal ", 1)


def _version(model: Model, number: int, target: Target, data: Data, whole: IRModule) -> list[str]:
    """Return the text of the driver and all that it calls, with `.number` after every name."""
    try:
        generated = generate(model.graph)
    except linker.UnsupportedError as error:
        raise refusal(model, "C", [(str(error), error.source)]) from None
    if found := list(failures.problems(generated, list(model.graph.walk()))):
        raise refusal(model, "C", found)
    plan, module, constants, _ = generated
    define_host(module, list(map(failures.report_of, plan.sites)), data)
    linker.add_libraries(module)
    whole.declarations.update((symbol, module.declarations[symbol]) for symbol in module.externals)
    pointers = [f"ptr getelementptr (i8, ptr @tr_data, i64 {data.add(np.asarray(x))})" for x in constants]
    lines = [f"@tr_constants.{number} = internal constant [{len(pointers)} x ptr] [{', '.join(pointers)}]"]
    processor = f' nounwind "target-cpu"="{target.cpu}" "target-features"="{target.features}"'
    for text in module.definitions.values():
        text = _SYMBOL.sub(
            lambda found: f"{found[0]}.{number}" if found[1] in module.definitions else found[0], text
        )
        lines.append(_hidden(text).replace(" nounwind", processor, 1))
    return lines


def _target_machine(machine: Machine) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    if machine.faster:
        # For `cpuid`.
        llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(f"{machine.architecture}-unknown-linux-gnu").create_target_machine(
        machine.base.cpu, machine.base.features, opt=2, reloc="pic", codemodel="small"
    )
