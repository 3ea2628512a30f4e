"""What converted code reports about the values that it reads, so that its function can follow them."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CellType, FunctionType
from typing import Any

import numpy as np

from tailrace._src.autograph.captures import reads
from tailrace._src.autograph.captures.draws import SEEDING
from tailrace._src.autograph.captures.holdings import is_holder, overriding_methods, users_code_in
from tailrace._src.autograph.captures.inputs import Inputs
from tailrace._src.autograph.captures.reads import Access, OuterRead, Reads, is_data
from tailrace._src.autograph.captures.scanning import CodeScan, note_variables
from tailrace._src.autograph.libraries import builds_graphs, is_library_class, is_library_module, is_own_class
from tailrace._src.autograph.state.tracing import Tracing, active, new, refusal
from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.tree import attributes_of

# The modules whose functions read any attribute of what they are given.
_INSPECTING = "copy operator _operator pickle _pickle attr._funcs attr._make attr._next_gen".split()


class Watch:
    """What one function's trace has read. Without `inputs`, every value is baked into the graph."""

    def __init__(self, tracing: Tracing, inputs: Inputs | None, function: Any) -> None:
        self.reads, self.inputs = Reads(tracing), inputs
        self.scan = CodeScan(self.reads)
        self.function = getattr(function, "__func__", function)
        # The functions that the graph calls when it runs.
        self.callbacks: list[Any] = []
        # By the id of a closure variable's cell: a function that has it, and at which position.
        self.holders: dict[int, tuple[FunctionType, int]] = {}
        # The cells of the traced function itself live as long as its traces do, and so need no holder.
        self.own_cells = set(map(id, function.__closure__ or ())) if type(function) is FunctionType else set()

    def take(self, step: Access, owner: Any, key: Any) -> Any:
        """Take a step, and return what converted code gets for it."""
        return self.taken(step, owner, key, reads.FETCH[step](owner, key))

    def taken(self, step: Access, owner: Any, key: Any, value: Any, name: str = "") -> Any:
        """Return what converted code gets for a step that has given this value."""
        operand(value)
        if (read := self.reads.note(step, owner, key, value, name)) is None:
            return value
        if self.inputs is None:
            read.is_baked = True
            return value
        return self.inputs.value_for(read, value)

    def opened(self, value: Any, inner: Callable[[Any], Any] = lambda part: part) -> Any:
        """Note each part of a container. Return a copy of it if any has a stand-in."""
        if type(value) not in (list, tuple, dict):
            self.reads.parts(value, self.reads.bake)
            return value
        parts = self.reads.parts(value, lambda step, owner, key: inner(self.take(step, owner, key)))
        if parts is None or all(part is value[key] for key, part in parts.items()):
            return value
        return new(parts if type(value) is dict else type(value)(parts.values()))

    def passed(
        self, value: Any, arrays: list[OuterRead], has_stand_ins: bool, path: tuple[int, ...] = ()
    ) -> Any:
        """Note all of an argument but the contents of its arrays, which are collected."""
        if not is_data(value) or id(value) in path:
            return value

        def inner(part: Any) -> Any:
            return self.passed(part, arrays, has_stand_ins, (*path, id(value)))

        if (read := self.reads.reached.get(id(value))) is None:
            parts: Any = reads.own_parts(value)
        elif isinstance(value, np.ndarray):
            arrays.append(read)
            return value
        elif has_stand_ins and type(value) in (list, tuple, dict):
            return self.opened(value, inner)
        else:
            self.reads.pin_record(value)
            parts = (self.reads.parts(value, self.reads.bake) or {}).values()
        for part in parts:
            # A part that is not replaced must be baked.
            self.passed(part, arrays, False, (*path, id(value)))
        return value

    def merged(self, value: Any) -> None:
        """Hear that a branch, loop or result may take a value apart. A large array can only be converted."""
        is_large = isinstance(value, np.ndarray) and value.size > STATIC_LIMIT
        if id(value) in self.reads.reached and not is_large:
            self.reads.parts(value, self.reads.bake)

    def memory_of(self, array: Array) -> Tensor | None:
        """Return the dense memory of a captured array as a tensor that follows it, if there can be one."""
        if (read := self.reads.reached.get(id(array))) is None:
            return None
        tensor = self.inputs.memory_for(read) if self.inputs else None
        if tensor is None:
            self.reads.bake_whole(array)
        read.is_used = True
        return tensor


def current() -> Watch | None:
    """Return the watch of the trace, unless its function ignores changes to what it captures."""
    watch: Watch | None = active.tracing.watch
    return watch


def _watch_of(value: Any) -> Watch | None:
    """Return the watch of the trace, if this is data from outside it."""
    watch = current()
    return watch if watch is not None and id(value) in watch.reads.reached else None


def global_variable(namespace: dict[str, Any], name: str, value: Any) -> Any:
    """Return what converted code gets for a global."""
    watch = current()
    if watch is None or name not in namespace:
        return value
    return watch.taken(Access.ITEM, namespace, name, value, f"global {name}")


def closure_variable(cell: CellType, name: str, value: Any) -> Any:
    """Return what converted code gets for a variable of an enclosing function."""
    if (watch := current()) is None or not watch.reads.is_outside(cell):
        return value
    if holder := watch.holders.pop(id(cell), None):
        # Reached through its function, the cell need not be kept alive.
        watch.reads.bake(Access.ITEM, watch.reads.bake(Access.ATTRIBUTE, holder[0], "__closure__"), holder[1])
    return watch.taken(Access.ATTRIBUTE, cell, "cell_contents", value, f"closure {name}")


def attribute(owner: Any, name: str, value: Any, spelled: str) -> Any:
    """Return what converted code gets for an attribute that can be read again without any of its code."""
    if (watch := current()) is None:
        return value
    return watch.taken(Access.ATTRIBUTE, owner, name, value, f"attribute {spelled}")


def depends_on(owner: Any, *names: str) -> None:
    """Hear that library code reads these attributes while a function is traced."""
    if (watch := current()) is not None:
        for name in names:
            watch.reads.bake(Access.ATTRIBUTE, owner, name, f"attribute {type(owner).__name__}.{name}")


def method(owner: Any, name: str, holder: type) -> None:
    """Hear that converted code uses a method or property that one of the user's classes defines."""
    if (watch := current()) is None:
        return
    used(owner)
    watch.reads.bake(
        Access.ITEM, watch.reads.namespace_of(holder), name, f"attribute {holder.__name__}.{name}"
    )
    if not isinstance(owner, type):
        not_own(owner, name)


def not_own(owner: Any, name: str) -> None:
    """Hear that the trace depends on whether an object has an attribute of its own by this name."""
    if (watch := current()) is not None and watch.reads.is_outside(owner) and hasattr(owner, "__dict__"):
        own = watch.reads.bake(Access.ATTRIBUTE, owner, "__dict__", f"attribute vars({type(owner).__name__})")
        watch.reads.bake(Access.MEMBERSHIP, own, name)


def variables_of(module: Any) -> None:
    """Hear that the code asks a `tf.Module` for its variables or submodules."""
    if (watch := current()) is not None:
        note_variables(watch.reads, module)


def item(owner: Any, key: Any, value: Any) -> Any:
    """Return what converted code gets for `owner[key]`, which is `MISSING` if there is no such item."""
    if (watch := _watch_of(owner)) is None:
        return _setting_in(owner, key, value)
    watch.reads.bake_whole(key)
    if isinstance(owner, np.ndarray):
        return _part_of_array(watch, owner, key, value)
    if isinstance(owner, reads.MAPPINGS):
        return watch.taken(Access.ITEM, owner, key, value) if value is reads.item_of(owner, key) else value
    if (
        reads.is_table(owner)
        and type(key) is str
        and (column := watch.reads.note(Access.ITEM, owner, key, value))
    ):
        # The other columns need not be compared.
        watch.reads.bake_whole(column.value)
        return value
    if type(key) is int and isinstance(owner, Sequence) and owner[key] is value:
        return watch.taken(Access.ITEM, owner, key, value)
    watch.reads.parts(owner, watch.reads.bake)
    return value


def _setting_in(owner: Any, key: Any, value: Any) -> Any:
    """Note a number or string that is an item of a library's mapping, such as a section of a file."""
    is_setting = type(key) is str and type(value) in (str, int, float, bool)
    if (watch := current()) and is_setting and isinstance(owner, Mapping) and not is_data(owner):
        return watch.taken(Access.ITEM, owner, key, value, f"item {key!r} of a {type(owner).__name__}")
    return value


def view(array: Array, name: str, args: Sequence[Any]) -> Array | None:
    """Return what a method of a captured array gives, if that is a view which can be followed too."""
    if (watch := _watch_of(array)) is None or not reads.is_plain_data(tuple(args)):
        return None
    value = getattr(array, name)(*args)
    if not np.may_share_memory(value, array):
        return None
    whole(args)
    read = watch.reads.note(Access.VIEW, array, (name, *copy.deepcopy(args)), value)
    return None if read is None else read.value


def _part_of_array(watch: Watch, array: Array, key: Any, value: Any) -> Any:
    if isinstance(value, np.void):
        # A row of a structured array shares its memory, so it cannot be compared with its later self.
        watch.reads.bake_whole(array)
        return value
    parts = key if type(key) is tuple else (key,)
    if not all(isinstance(x, (int, np.integer, slice, type(None), type(...))) for x in parts):
        # The same positions are looked at again on each call, so they must not change meanwhile.
        key = tuple(np.array(x) if isinstance(x, (list, np.ndarray, Tensor)) else x for x in parts)
    if (read := watch.reads.note(Access.ITEM, array, key, value)) is None:
        return value
    # Each subscript makes a new view, but only the first is known as data.
    is_same_view = isinstance(value, np.ndarray) and np.may_share_memory(value, array)
    if is_same_view or watch.inputs is None:
        read.is_baked = True
        return read.value if is_same_view else value
    if isinstance(value, np.ndarray):
        watch.reads.bake_whole(read.value)
    return watch.inputs.value_for(read, read.value) if read.stand_in or value is read.value else value


def array_attribute(array: Array, name: str, value: Any) -> Any:
    """Return what converted code gets for an attribute of an array."""
    if (watch := _watch_of(array)) is None:
        return value
    if name == "T":
        read = watch.reads.note(Access.ATTRIBUTE, array, name, value)
        return read.value if read else value
    # A method is seen when it is called, and the shape and dtype are checked in any case.
    if name not in ("shape", "dtype", "ndim", "size") and not callable(value):
        watch.reads.bake_whole(array)
    used(array)
    return value


def membership(container: Any, key: Any) -> None:
    """Hear that converted code asks if something is in a container."""
    if (watch := _watch_of(container)) is not None and isinstance(container, (*reads.MAPPINGS, set)):
        watch.reads.bake(Access.MEMBERSHIP, container, key)
        whole(key)
    else:
        whole(container, key)


def truth(value: Any) -> None:
    """Hear that converted code tests a value."""
    if (watch := _watch_of(value)) and type(value) in (list, tuple, dict, set, collections.deque):
        watch.reads.bake(Access.TRUTH, value)
    else:
        length(value)


def added_to(value: Any) -> None:
    """Hear that converted code adds to a number. If that is all it does with a place, that is a count."""
    if (watch := current()) and (read := watch.reads.latest) and read.value is value:
        read.uses -= 1
        watch.reads.latest = None


def imported(module: str, *names: str) -> None:
    """Hear that converted code has imported names from a module."""
    if (found := sys.modules.get(module)) is not None and not is_library_module(found):
        depends_on(found, *names)


def length(value: Any) -> None:
    """Hear that converted code asks for the length of a value."""
    if watch := _watch_of(value):
        if hasattr(type(value), "__len__") and not (isinstance(value, np.ndarray) and value.ndim == 0):
            watch.reads.bake(Access.LENGTH, value)
        if isinstance(value, np.ndarray) and value.size == 1:
            watch.reads.bake_whole(value)
        used(value)


def keys(mapping: Any) -> None:
    """Hear that converted code asks for the keys of a dict."""
    if watch := _watch_of(mapping):
        watch.reads.bake(Access.KEYS, mapping)


def opened(value: Any) -> Any:
    """Return what converted code iterates over, or copies, in place of a value."""
    watch = _watch_of(value)
    return watch.opened(value) if watch else value


def whole(*values: Any) -> None:
    """Hear that the trace may depend on anything in these values."""
    if (watch := current()) is not None:
        watch.reads.bake_whole(values)


def used(value: Any) -> None:
    """Hear of a use that depends on nothing in a value, such as adding to a log."""
    if watch := _watch_of(value):
        watch.reads.reached[id(value)].is_used = True


def compared(a: Any, b: Any) -> None:
    """Hear that converted code asks whether two values are one object."""
    if (watch := current()) is not None:
        if isinstance(a, Tensor) and isinstance(b, Tensor) and watch.inputs:
            stand_ins = [read.stand_in for read in watch.inputs.promoted]
            if any(x is a or x is b for x in stand_ins):
                # The trace is then made again with the tensor itself.
                raise refusal("A stand-in cannot say which tensor it stands for.")
        for value in a, b:
            used(value)
            if is_data(a) and is_data(b):
                watch.reads.pin(value)


def returned(value: Any) -> None:
    """Hear that code which is not converted has returned a value. It may be an old container."""
    if (watch := current()) is not None:
        watch.reads.adopt(value, f"a {type(value).__name__}")


@contextlib.contextmanager
def passing(args: Sequence[Any], kwargs: Mapping[str, Any], has_stand_ins: bool = False) -> Iterator[Any]:
    """Yield the arguments for a call of code that is not converted. It may look at all that they hold."""
    watch = current()
    if watch is None or not any(map(is_data, (*args, *kwargs.values()))):
        yield args, kwargs
        return
    arrays: list[OuterRead] = []
    args = [watch.passed(x, arrays, has_stand_ins) for x in args]
    kwargs = {name: watch.passed(x, arrays, has_stand_ins) for name, x in kwargs.items()}
    before = [read.conversions for read in arrays]
    try:
        yield args, kwargs
    finally:
        for read, count in zip(arrays, before):
            if read.conversions == count:
                watch.reads.bake_whole(read.value)


def calling(function: FunctionType) -> None:
    """Hear that converted code is about to call a function that was defined outside the trace."""
    if (watch := current()) is None:
        return
    if function is not watch.function:
        # A notebook's autoreload gives the same function new code.
        watch.reads.bake(Access.ATTRIBUTE, function, "__code__", f"attribute {function.__name__}.__code__")
    for position, cell in enumerate(function.__closure__ or ()):
        if id(cell) not in watch.own_cells:
            watch.holders.setdefault(id(cell), (function, position))
    for name in ("__defaults__", "__kwdefaults__"):
        if any(map(is_data, reads.own_parts(getattr(function, name)))):
            watch.reads.parts(watch.reads.bake(Access.ATTRIBUTE, function, name), watch.reads.bake)


def calling_partial(function: functools.partial[Any]) -> None:
    """Hear that converted code is about to call a partial function."""
    if (watch := current()) is not None and watch.reads.is_outside(function):
        for name in ("args", "keywords"):
            watch.reads.parts(watch.reads.bake(Access.ATTRIBUTE, function, name), watch.reads.bake)


def unconverted(function: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> None:
    """Hear that the user's own code is about to run without being converted."""
    if (watch := current()) is not None:
        watch.scan.add(function, *args, *(kwargs or {}).values())
        # What the code seeds, or draws under `init_scope`, is meant to be the same on each call.
        names = watch.scan.attributes | watch.scan.globals
        if active.tracing.draws and names.isdisjoint((*SEEDING, "init_scope")):
            active.tracing.draws.watch(watch.scan.generators.values())


def given_to_library(function: Any, value: Any) -> None:
    """Hear that a library's function gets one of the user's objects, and may call its special methods."""
    if (watch := current()) is None or not watch.reads.is_outside(value):
        return
    unconverted(value)
    if getattr(function, "__module__", None) in _INSPECTING:
        for name in attributes_of(value):
            label = f"attribute {type(value).__name__}.{name}"
            watch.reads.bake_whole(watch.reads.bake(Access.ATTRIBUTE, value, name, label))


def held_by_library(function: Any, arguments: Sequence[Any]) -> None:
    """Hear of a call that may run the user's code which its object or its arguments hold."""
    if (watch := current()) is None:
        return
    values = [getattr(function, "__self__", function), *arguments]
    if not builds_graphs(getattr(function, "__module__", None)):
        values = list(filter(is_holder, values))
    if found := list(users_code_in(values, watch.scan.holders)):
        unconverted(found[0], found[1:])


def operand(value: Any) -> None:
    """Hear of a value that converted code may apply an operator to, which no call would report."""
    if hasattr(type(value), "__neg__") and is_holder(value):
        held_by_library(value, ())


def methods_run(value: Any, *functions: Any) -> None:
    """Hear that this library calls an object's methods, and these functions of it, unconverted."""
    if (watch := current()) is None or is_own_class(type(value)):
        return
    if is_holder(value):
        held_by_library(value, ())
    elif id(value) not in watch.scan.holders and not is_library_class(type(value)):
        watch.scan.holders[id(value)] = value
        unconverted(value, [*functions, *overriding_methods(type(value))])


def called_back(function: Any) -> None:
    """Hear that the graph will call a function when it runs."""
    if (watch := current()) is not None:
        watch.callbacks.append(function)
