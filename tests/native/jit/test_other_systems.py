"""Compiles for macOS and Windows, and reads the objects for what their loaders would trip over."""

import os
import struct

import llvmlite.binding as llvm
import pytest
from support.plans import optimized

import tailrace as tf
from tailrace._src.native import pipeline
from tailrace._src.native.jit import compiler, linker
from tailrace._src.native.jit.builder import I8, IRModule
from tailrace._src.native.jit.system import system
from tailrace._src.native.jit.target import NAMED, compiling_for
from tailrace._src.native.python import entry  # noqa: F401 (It is among the libraries.)

MAC_FUNCTIONS = """calloc clock_gettime free posix_memalign pthread_attr_destroy pthread_attr_init
    pthread_attr_setstacksize pthread_cond_init pthread_cond_signal pthread_cond_wait pthread_create
    pthread_join pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock pthread_self sched_yield usleep
    memcpy memmove memset bzero __bzero __chkstk_darwin floor floorf ceil ceilf rint rintf fmod fmodf"""


def program(x, steps):
    """Has two loops that run side by side, and the roundings for which LLVM may call the C library."""

    def repeat(function):
        return tf.while_loop(lambda i, _: i < steps, lambda i, y: (i + 1, function(y)), (0, x))[1]

    return repeat(lambda y: tf.maximum(tf.floor(y), tf.round(x)) % 3), repeat(lambda y: tf.math.ceil(y * x))


def compiled(triple, target):
    """Return the object of a program with its libraries, and the names that its text declares."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    graph = optimized(program, tf.TensorSpec([None]), tf.TensorSpec([], tf.int32))
    with compiling_for(target):
        module = pipeline.generate(graph).module
        assert "tr_fork_loops" in module.externals
        add_large_frame(module)
        linker.add_libraries(module)
    return compiler.compile_text(str(module), compiler.new_machine(target, 2, triple)), set(module.externals)


def add_large_frame(module):
    with module.function("large_frame", None) as k:
        system().free(k, k.alloca(I8, 1 << 17))


def mach_o(code):
    """Return the processor, the undefined names, and the types of the relocations that refer to them."""
    magic, processor, _, _, count = struct.unpack_from("<5I", code)
    assert magic == 0xFEEDFACF
    at, relocations, undefined = 32, [], {}
    for _ in range(count):
        command, size = struct.unpack_from("<2I", code, at)
        if command == 0x19:  # A segment, and then its sections.
            for section in range(at + 72, at + size, 80):
                start, length = struct.unpack_from("<2I", code, section + 56)
                relocations += [x for _, x in struct.iter_unpack("<2I", code[start : start + 8 * length])]
        elif command == 2:  # The symbols.
            start, length, names, _ = struct.unpack_from("<4I", code, at + 8)
            for i, (name, kind, *_) in enumerate(struct.iter_unpack("<IBBHQ", code[start:][: 16 * length])):
                if not kind & 0xE:
                    undefined[i] = code[names + name :].partition(b"\0")[0].decode()
        at += size
    types = {x >> 28 for x in relocations if x >> 27 & 1 and x & 0xFFFFFF in undefined}
    return processor, set(undefined.values()), types


def undefined_in_elf(code):
    sections = {each.name(): each.data() for each in llvm.ObjectFileRef.from_data(code).sections()}
    symbols = struct.iter_unpack("<IBBHQQ", sections[b".symtab"])
    names = (sections[b".strtab"][name:] for name, _, _, section, *_ in symbols if name and not section)
    return {name.partition(b"\0")[0].decode() for name in names}


@pytest.mark.skipif(os.name == "nt", reason="There llvmlite asks for ELF, whatever the triple.")
@pytest.mark.parametrize(
    ("triple", "model", "processor", "far_reaching"),
    [
        # A whole address, or one that is loaded from the loader's table. A plain call would not reach.
        ("arm64-apple-darwin23", "aarch64", 0x0100000C, {0, 5, 6}),
        ("x86_64-apple-darwin23", "haswell", 0x01000007, {0, 3, 4}),
    ],
)
def test_macos(triple, model, processor, far_reaching):
    code, _ = compiled(triple, NAMED[model]._replace(system="darwin"))
    found, undefined, relocations = mach_o(code)
    assert found == processor and relocations <= far_reaching
    # The loader takes off one underscore.
    assert all(name.startswith("_") for name in undefined)
    assert {x[1:] for x in undefined if not x.startswith(("_tr_", "_Py", "__Py"))} <= set(
        MAC_FUNCTIONS.split()
    )
    assert "_pthread_attr_setstacksize" in undefined


def test_windows():
    target = NAMED["x86-64"]._replace(system="win32")
    code, declared = compiled("x86_64-pc-windows-msvc-elf", target)
    undefined = undefined_in_elf(code)
    # The linker checks what is declared. A call of anything else that it has not provided would crash.
    assert {"__chkstk", "floorf"} <= undefined - declared <= set(system(target).implied_symbols)
    assert {"_aligned_malloc", "_beginthreadex", "QueryPerformanceCounter"} <= undefined
    assert not undefined & {"free", "usleep", "sched_yield", "clock_gettime", "madvise", "pthread_self"}


def test_windows_s_own_object_format():
    with compiling_for(target := NAMED["haswell"]._replace(system="win32")):
        add_large_frame(module := IRModule())
    code = compiler.compile_text(str(module), compiler.new_machine(target, 2, "x86_64-pc-windows-msvc"))
    assert b"__chkstk" in code and b"inline-asm" not in code
    # On Windows itself, llvmlite asks for ELF.
    assert code.startswith((b"\x64\x86", b"\x7fELF"))


def test_a_process_that_may_not_run_new_code_is_told(monkeypatch):
    def refuse():
        raise PermissionError(13, "cannot allocate executable memory")

    monkeypatch.setattr(llvm, "check_jit_execution", refuse)
    linker._check_executable_memory.cache_clear()
    with pytest.warns(tf.FallbackWarning, match="may not run code that it writes"):
        assert tf.function(lambda x: x * x + 1)(tf.constant(3)) == 10
