"""Lets native code serve the next call like this one, if its arguments are simple enough to match there."""

from __future__ import annotations

import ctypes
import inspect
import struct
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.function.keys import LITERALS
from tailrace._src.function.traces import Trace

_MOST_SHORTCUTS = 8
# Starts the tuple that stands for a ragged or sparse argument, which no caller's own tuple can match.
_OPENED = object()


class Shortcuts(list[Any]):
    """What the native `__call__` tries in turn. It counts the calls that it serves."""

    def __init__(self) -> None:
        self.served = ctypes.c_int64()
        # Whether one has been added for a ragged or sparse argument.
        self.opens = False

    def serve_opened(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run a call whose ragged and sparse arguments native code cannot open, or return NotImplemented."""
        return _OnlyShortcuts(self)(*_opened(args), **{name: _opened(x) for name, x in kwargs.items()})

    def add(
        self,
        trace: Trace,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        operands: Sequence[Tensor],
        inputs: Sequence[Any] | None = None,
        objects: Sequence[Any] = (),
    ) -> None:
        """Note a call that is about to run a trace. `objects` are the arguments that its key holds weakly.

        With `inputs`, the shortcut serves only for as long as the captured values stay as they are.
        """
        program = trace.program if inputs is None else trace.captures.program
        if program.direct is None or trace.first:
            return
        from tailrace._src.native.python import cpython_abi, fast_call

        if cpython_abi.is_portable():
            return
        names = trace.key.parameters.names
        leaves: list[Any] = []
        try:
            pattern = _pattern(_opened((*args, *kwargs.values())), objects, leaves)
            places = [names.index(name) for name in kwargs]
        except (LookupError, ValueError):
            return
        # Native code takes the tensors in the order in which they are written.
        if places != sorted(places) or len(leaves) != len(operands):
            return
        if not all(x is y or _is_usable(x, y) for x, y in zip(leaves, operands)):
            return
        executable, captured = program.direct
        if not executable.takes_arrays and any(type(x) is np.ndarray for x in leaves):
            return
        if inputs or len(self) >= _MOST_SHORTCUTS:
            # One for old values would be tried in vain on each call.
            self[:] = [entry for entry in self if all(check() for check in entry.checks)]
        if len(self) >= _MOST_SHORTCUTS:
            return
        if (checks := [] if inputs is None else trace.captures.checks(inputs)) is None:
            return
        if inputs is not None:
            captured = [*trace.captures.operands(inputs), *captured]
        pack = None if trace.results.is_one_tensor else trace.results.pack
        call = pattern, tuple(kwargs), tuple(captured), tuple(checks), pack
        counter, owners = struct.pack("q", ctypes.addressof(self.served)), (executable, self.served)
        self.append(fast_call.Shortcut(executable.table, executable.handler, *call, counter, owners))
        fast_call.install(Callee, "_shortcuts", "_call")
        self.opens |= _has_opened(pattern)


def _opened(value: Any) -> Any:
    """Put, in the place of each ragged or sparse tensor, a tuple of its shared spec and its tensors."""
    if type(value) is tuple:
        return tuple(map(_opened, value))
    if type(value) is EagerTensor or "_has_shared_spec" not in vars(type(value)):
        return value
    spec = value._type_spec
    return (_OPENED, spec, *spec._to_components(value))


def _has_opened(pattern: Any) -> bool:
    return pattern is _OPENED or (type(pattern) is tuple and any(map(_has_opened, pattern)))


def _pattern(value: Any, objects: Sequence[Any], leaves: list[Any]) -> Any:
    """Describe an argument for native code, or raise LookupError. Its tensors are added to `leaves`."""
    from tailrace._src.native.python import fast_call

    if (type(value) is EagerTensor and not vars(value)) or type(value) is np.ndarray:
        leaves.append(value)
        return fast_call.TENSOR
    if type(value) is tuple:
        head = value[:2] if value and value[0] is _OPENED else ()
        return (*head, *(_pattern(item, objects, leaves) for item in value[len(head) :]))
    if type(value) in LITERALS:
        return value
    is_held = any(value is other for other in objects)
    if is_held and inspect.getattr_static(type(value), "__eq__") is object.__eq__:
        return weakref.ref(value)
    raise LookupError


def _is_usable(array: Any, tensor: Tensor) -> bool:
    """Whether native code could read a NumPy argument in place of the tensor that was made of it."""
    return type(array) is np.ndarray and array.dtype is tensor.dtype.numpy and array.flags.c_contiguous


class Callee:
    """Runs a graph when it is called. The first shortcut replaces this `__call__` by a native one."""

    __slots__ = ("_shortcuts",)
    _shortcuts: Shortcuts

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph for these arguments."""
        try:
            return self._call(*args, **kwargs)
        except Exception as error:
            hide_library_frames(error)
            raise

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class _OnlyShortcuts(Callee):
    """Tries the shortcuts of another callee, and leaves the rest to it."""

    __slots__ = ()

    def __init__(self, shortcuts: Shortcuts) -> None:
        self._shortcuts = shortcuts

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented
