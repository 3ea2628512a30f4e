"""Finds what code that is not converted may read, from the names in its bytecode.

Such code reports nothing as it runs. So every global and closure variable that it names counts as read, as
does every attribute with a name that it uses, on any object that it can reach, and all that is in containers.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import itertools
import types
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from tailrace._src.autograph import libraries
from tailrace._src.autograph.captures.generator_states import generator_of, generators_in_module
from tailrace._src.autograph.captures.holdings import is_holder, users_code_in
from tailrace._src.autograph.captures.reads import MISSING, PLAIN, Access, Reads, is_record, own_parts
from tailrace._src.autograph.libraries import is_library_class, is_library_module
from tailrace._src.autograph.rewrite.syntax import codes_in
from tailrace._src.core import nest
from tailrace._src.values.module import Module
from tailrace._src.values.variable import Variable

# Python or Keras calls these, although no code names them.
_IMPLICIT = ("call", "build")
_NOT_IMPLICIT = ("__init__", "__new__", "__repr__", "__str__", "__del__", "__getstate__", "__setstate__")
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
MODULE_LISTS = ("variables", "trainable_variables", "non_trainable_variables", "submodules")


class _LoadedNames(NamedTuple):
    """The names that a code object and those inside it load."""

    globals: frozenset[str]
    attributes: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _own_names(code: CodeType) -> _LoadedNames:
    instructions = list(dis.get_instructions(code))
    attributes = {x.argval for x in instructions if x.opname in _LOADS_ATTRIBUTE}
    if not {"getattr", "hasattr", "vars", "__dict__", "attrgetter"}.isdisjoint(code.co_names):
        attributes |= {x for x in code.co_consts if isinstance(x, str)}
    loaded = {x.argval for x in instructions if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return _LoadedNames(frozenset(loaded), frozenset(attributes))


def _global(namespace: dict[str, Any], name: str) -> Any:
    """Return a global variable, after its `lazy import`. Python would replace it when the code first ran."""
    if type(namespace[name]) is getattr(types, "LazyImportType", None):
        # The code may never get to a use of it.
        with contextlib.suppress(ImportError):
            namespace[name] = namespace[name].resolve()
    return namespace[name]


def callables_in(function: Any) -> Iterator[Any]:
    """Yield a callable, and the ones that it wraps."""
    yield function
    if isinstance(function, (MethodType, staticmethod, classmethod)):
        yield from callables_in(function.__func__)
    elif isinstance(function, (functools.partial, functools.cached_property)):
        yield from callables_in(function.func)
    elif isinstance(function, property):
        yield from callables_in(function.fget)
    # A `tf.function` watches its own reads.
    elif callable(function) and not libraries.is_own_class(type(function)):
        wrapped = getattr(function, "__dict__", {}).get("__wrapped__")
        if wrapped is not None and wrapped is not function:
            yield from callables_in(wrapped)


def _holds_state(value: Any) -> bool:
    if isinstance(value, (Variable, Module)):
        return True
    return nest.is_nested(value) and any(map(_holds_state, nest.children(value)))


def _makes_attributes(owner: Any) -> bool:
    """Whether asking for a missing attribute would run code, such as a module's lazy import."""
    is_lazy_module = isinstance(owner, ModuleType) and "__getattr__" in vars(owner)
    return is_lazy_module or hasattr(type(owner), "__getattr__")


def note_variables(reads: Reads, module: Module, seen: set[int] | None = None) -> None:
    """Note the attributes that decide which variables a module has. Its other state may change freely."""
    seen = set() if seen is None else seen
    if id(module) in seen:
        return
    seen.add(id(module))
    label = f"attribute {type(module).__name__}"
    own = reads.bake(Access.ATTRIBUTE, module, "__dict__", f"attribute vars({type(module).__name__})")
    reads.bake(Access.LENGTH, own)
    for name, value in list(own.items()):
        is_vacant = value is None or (isinstance(value, (list, dict)) and not value)
        if name not in module._TF_MODULE_IGNORED_PROPERTIES and (is_vacant or _holds_state(value)):
            reads.bake_whole(reads.bake(Access.ATTRIBUTE, module, name, f"{label}.{name}"))
    for inner in module._flatten(recursive=False, predicate=lambda x: isinstance(x, (Module, Variable))):
        if isinstance(inner, Module):
            note_variables(reads, inner, seen)
        elif type(inner) is Variable:
            reads.bake(Access.ATTRIBUTE, inner, "_was_trainable", f"trainability of {inner._name}")


class CodeScan:
    """Notes all that some functions may read. The code in `skipped` does not run while tracing."""

    def __init__(self, reads: Reads, skipped: Collection[CodeType] = ()) -> None:
        self._reads, self._skipped = reads, skipped
        self.roots: list[Any] = []
        self.attributes: set[str] = set(_IMPLICIT)
        self.globals: set[str] = set()
        # Python's and NumPy's random generators that the code can reach.
        self.generators: dict[int, Any] = {}
        # By id, the libraries' objects that have been searched for the user's code.
        self.holders: dict[int, Any] = {}
        self._seen: dict[int, Any] = {}
        # Objects with attributes, each with the names that it has been searched for.
        self._owners: list[tuple[Any, set[str]]] = []
        self._waiting: list[Any] = []

    def add(self, *values: Any) -> None:
        """Scan a function and its arguments."""
        self.roots += values
        self._waiting += values
        self._reads.is_scanning = True
        try:
            while self._waiting:
                while self._waiting:
                    self._visit(self._waiting.pop())
                for owner, searched in self._owners:
                    for name in sorted(self.attributes - searched):
                        searched.add(name)
                        self._attribute(owner, name)
        finally:
            self._reads.is_scanning = False

    def _take(self, step: Access, owner: Any, key: Any, name: str = "") -> Any:
        self._waiting.append(value := self._reads.bake(step, owner, key, name))
        return value

    def _visit(self, value: Any) -> None:
        if isinstance(value, PLAIN) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if (generator := generator_of(value)) is not None:
            self.generators[id(generator)] = generator
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType):
            self._waiting.append(value.__self__)
        elif isinstance(value, functools.partial):
            for name in ("args", "keywords"):
                self._take(Access.ATTRIBUTE, value, name)
        elif id(value) in self._reads.reached and not is_record(value):
            self._reads.parts(value, self._take)
        elif not is_record(value):
            self._waiting.extend(own_parts(value))
        self._waiting += callables_in(value)
        if is_holder(value):
            self._waiting += users_code_in([value], self.holders)
        if isinstance(value, type):
            if not is_library_class(value):
                self._owners.append((value, set()))
                self._waiting += (getattr(value, name, None) for name in ("__init__", "__post_init__"))
                self._special_methods(value)
        elif isinstance(value, ModuleType):
            self._owners.append((value, set()))
        elif isinstance(value, Module) or not libraries.is_own_class(type(value)):
            self._owners.append((value, set()))
            self._special_methods(type(value))

    def _special_methods(self, kind: type) -> None:
        for base in itertools.filterfalse(is_library_class, kind.__mro__):
            for name, found in vars(base).items():
                if name.startswith("__") and name not in _NOT_IMPLICIT and libraries.is_user_function(found):
                    self._waiting.append(found)

    def _function(self, function: FunctionType) -> None:
        if not libraries.is_user_function(function) or function.__code__ in self._skipped:
            return
        if libraries.is_for_tensorflow(function.__code__.co_filename):
            # Its names reach the whole package, whose counters and caches would make each call a new trace.
            return
        for code in codes_in(function.__code__, self._skipped):
            if code.co_name == "__annotate__":
                continue
            names = _own_names(code)
            self.attributes |= names.attributes
            self.globals |= names.globals
            for name in sorted(names.globals & function.__globals__.keys()):
                value = _global(function.__globals__, name)
                if isinstance(value, ModuleType) and is_library_module(value):
                    self._waiting.append(value)
                else:
                    self._take(Access.ITEM, function.__globals__, name, f"global {name}")
        if function.__closure__:
            cells = self._reads.bake(Access.ATTRIBUTE, function, "__closure__")
            for position, name in enumerate(function.__code__.co_freevars):
                with contextlib.suppress(ValueError):
                    cell = self._reads.bake(Access.ITEM, cells, position)
                    self._take(Access.ATTRIBUTE, cell, "cell_contents", f"closure {name}")
        for name in ("__defaults__", "__kwdefaults__"):
            if not all(isinstance(x, PLAIN) for x in own_parts(getattr(function, name))):
                self._take(Access.ATTRIBUTE, function, name)

    def _attribute(self, owner: Any, name: str) -> None:
        if isinstance(owner, ModuleType) and is_library_module(owner):
            self._waiting += generators_in_module(owner, name)
            return
        found = inspect.getattr_static(owner, name, MISSING)
        if name in MODULE_LISTS and isinstance(owner, Module):
            note_variables(self._reads, owner)
        is_stored = not hasattr(type(found), "__get__") or name in getattr(owner, "__dict__", ())
        if found is MISSING:
            # Only code that asks can tell that an attribute is missing.
            if {"getattr", "hasattr"}.isdisjoint(self.globals) or _makes_attributes(owner):
                return
        elif isinstance(owner, type) or not (is_stored or type(found) is MemberDescriptorType):
            self._waiting.append(found)
            if hasattr(type(found), "__get__"):
                return
        if not name.startswith("__"):
            self._take(Access.ATTRIBUTE, owner, name, f"attribute {type(owner).__name__}.{name}")
