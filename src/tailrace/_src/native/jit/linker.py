"""Turns LLVM text into machine code in this process, and links it."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tailrace._src.core import forking
from tailrace._src.core.source import Source
from tailrace._src.core.system import host
from tailrace._src.native.jit import cache, compiler
from tailrace._src.native.jit.builder import IRModule
from tailrace._src.native.jit.system import system
from tailrace._src.native.jit.target import processor

T = TypeVar("T")

# One graph is compiled at a time.
LOCK = threading.RLock()
forking.AWAITED.insert(0, LOCK)

_ADDRESSES: dict[str, int] = {}
_RECIPES: dict[str, Callable[[IRModule], None]] = {}
_COLD: set[Callable[[IRModule], None]] = set()
_FINDERS: dict[str, Callable[[], int]] = {}
# For each library function that is linked: its module. The engines hold the code.
_LIBRARIES: dict[str, Piece] = {}
_ENGINES: list[Any] = []
# Part of the key of cached code. It changes with the way in which text becomes machine code.
_FORMAT = 2
_CALLS_IN_A_PAGE = 400


class UnsupportedError(Exception):
    """A graph cannot be compiled. The message says why."""

    source: Source | None = None


def immortal(value: T) -> T:
    """Never free an object, as machine code uses its address even after Python has cleared its modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def provide(name: str, address: int) -> None:
    """Let generated code use an address under this name."""
    import llvmlite.binding as llvm

    _ADDRESSES[name] = address
    llvm.add_symbol(name, address)


def provide_later(name: str, address: Callable[[], int]) -> None:
    """Say how to find an address, for when some code first needs it."""
    _FINDERS[name] = address


def library(recipe: Callable[[IRModule], None], *names: str, is_cold: bool = False) -> None:
    """Say that `recipe` defines these functions. It is compiled once, when some code first needs one.

    Cold ones run so few instructions, beside the work that they start, that they are not optimised.
    """
    if is_cold:
        _COLD.add(recipe)
    for name in names:
        _RECIPES.setdefault(name, recipe)


def add_libraries(module: IRModule) -> None:
    """Define in a module itself the library functions that it needs and has not defined."""
    while names := [name for name in module.externals if name in _RECIPES]:
        _RECIPES[names[0]](module)


def address_of(name: str) -> int:
    """Return the address of a function of ours, of Python's C API or of the C library."""
    if name not in _ADDRESSES:
        for unit in _with_libraries([], [name]):
            _link_libraries([unit.piece], unit.objects)
    return _ADDRESSES[name]


def _from_process(name: str) -> int:
    if name in _FINDERS:
        return _FINDERS[name]()
    if (address := host.symbol(name)) is None:
        # MCJIT would accept the missing symbol, and crash on the call.
        raise UnsupportedError(f"this system's C library has no `{name}`")
    return address


class Piece(NamedTuple):
    """A module in the disk cache: its key, the library functions that it defines, and what it calls."""

    key: str
    exports: list[str]
    externals: list[str]


class _Unit:
    """A module on its way to machine code. A large one is compiled in parts, on several threads."""

    def __init__(self, module: IRModule) -> None:
        self.piece = Piece(
            hashlib.sha256(f"{toolchain()} {module}".encode()).hexdigest(),
            [name for name in module.definitions if name in _RECIPES],
            [name for name in module.externals if not name.startswith("llvm.")],
        )
        self.objects = cache.load(self.piece.key)
        parts = [] if self.objects else module.parts(compiler.thread_count())
        self.texts = [_room_for_calls(i, part) + part for i, part in enumerate(parts)]


def _room_for_calls(number: int, text: str) -> str:
    """Return data that makes llvmlite reserve enough memory for a part. With too little, it aborts.

    Each function outside the part takes a word among the writable data, which the reserve leaves out. But the
    reserve rounds every section up to the largest alignment, so a section of one word spares nearly a page.
    """
    lines = [f"@writable{number} = global i64 0, align 4096\n"]
    sections = text.count("declare ") // _CALLS_IN_A_PAGE if processor().system == "linux" else 0
    for i in range(sections):
        lines.append(f'@writable{number}.{i} = global i64 0, section ".data.spare{i}"\n')
    return "".join(lines)


def toolchain() -> str:
    """Describe all that decides the machine code of some text."""
    import llvmlite
    import llvmlite.binding as llvm

    return f"{_FORMAT} {llvmlite.__version__} {llvm.get_process_triple()} {processor()}"


@functools.cache
def _check_executable_memory() -> None:
    """SELinux and macOS's hardened runtime can forbid it. MCJIT would not notice, and calls would crash."""
    import llvmlite.binding as llvm

    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise UnsupportedError(f"this process may not run code that it writes ({error.strerror})") from None


def _link(externals: Sequence[str], objects: Sequence[bytes]) -> Any:
    import llvmlite.binding as llvm

    _check_executable_memory()
    for name in (*externals, *system().implied_symbols):
        if name not in _ADDRESSES:
            provide(name, _from_process(name))
    empty, machine = llvm.parse_assembly(""), compiler.linking_machine()
    engine = llvm.create_mcjit_compiler(empty, machine, use_lmm=True)
    # An engine must start with a module, and to compile that would take longer than all the rest.
    engine.remove_module(empty)
    for code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _link_libraries(pieces: Sequence[Piece], objects: Sequence[bytes]) -> None:
    exports = {name: piece for piece in pieces for name in piece.exports}
    engine = _link([name for piece in pieces for name in piece.externals if name not in exports], objects)
    _ENGINES.append(engine)
    for name, piece in exports.items():
        if name not in _ADDRESSES:
            _LIBRARIES[name] = piece
            provide(name, engine.get_function_address(name))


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
            recipe(module := IRModule(is_cold=recipe in _COLD))
            for other in module.externals:
                need(other)
            found[recipe] = _Unit(module)

    for name in names:
        need(name)
    missing = [unit for unit in (*own, *found.values()) if unit.texts]
    compiled = compiler.compile_all([text for unit in missing for text in unit.texts]) if missing else {}
    for unit in missing:
        unit.objects = [compiled[text] for text in unit.texts]
        cache.store(unit.piece.key, unit.objects)
    return list(found.values())


def _needed(names: Sequence[str], found: dict[str, Piece]) -> dict[str, Piece]:
    for name in names:
        if name in _LIBRARIES and (piece := _LIBRARIES[name]).key not in found:
            _needed(piece.externals, found)[piece.key] = piece
    return found


class Code:
    """A module's machine code. It is freed with this object. `also` names library functions to get ready."""

    def __init__(self, module: IRModule, also: Sequence[str] = ()) -> None:
        unit, names = _Unit(module), [*module.externals, *also]
        for library in _with_libraries([unit], names):
            _link_libraries([library.piece], library.objects)
        self._engine = _link(unit.piece.externals, unit.objects)
        # All that another process must load, callees first.
        self.pieces = [*_needed(names, {}).values(), unit.piece]

    @classmethod
    def restore(cls, pieces: Sequence[Piece]) -> Code | None:
        """Link code from the disk cache, unless some part is missing."""
        code = object.__new__(cls)
        code.pieces = list(pieces)
        *libraries, own = pieces
        libraries = [piece for piece in libraries if any(name not in _ADDRESSES for name in piece.exports)]
        *shared, objects = [cache.load(piece.key) for piece in (*libraries, own)]
        if not objects or not all(shared):
            return None
        try:
            if libraries:
                # In one engine, as making one takes longer than loading a library.
                _link_libraries(libraries, [each for some in shared for each in some])
            code._engine = _link(own.externals, objects)
        except UnsupportedError:
            return None
        return code

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)  # type: ignore[no-any-return]
