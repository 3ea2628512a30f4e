"""Guards: what must still be true of the Python values that a trace read, for the trace to be used."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import keyword
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tailrace._src.autograph.captures.inputs import can_be_promoted
from tailrace._src.autograph.captures.reads import (
    FETCH,
    MISSING,
    PLAIN,
    SUMMARIES,
    Access,
    OuterRead,
    is_data,
)
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.values.variable import Variable

# Stands for the value of a guard whose parent has failed, or whose object is gone.
UNREACHED = object()
# Guards that have passed this many times are compiled to Python, which checks them ten times as fast.
_COMPILE_AFTER = 2


class Test(enum.Enum):
    """What a guard demands of a value."""

    # A number, string or the like: the same type and value.
    SAME = enum.auto()
    # A summary of a container or array.
    EQUAL = enum.auto()
    IDENTITY = enum.auto()
    # The value of an earlier guard.
    ALIAS = enum.auto()
    # Data, or an input of the graph: see `kind_of`.
    KIND = enum.auto()


def is_same(a: Any, b: Any) -> bool:
    """Whether two plain values cannot be told apart, as 0.0 can from -0.0, and 1 from 1.0."""
    if type(a) is not type(b):
        return False
    return repr(a) == repr(b) if isinstance(a, (float, complex, np.inexact)) else bool(a == b)


def kind_of(value: Any) -> object:
    """Return what data and inputs must keep, whatever they hold."""
    kind = type(value)
    if kind is EagerTensor:
        return kind, value.dtype, value._value.shape, bool(value.__dict__)
    if isinstance(value, np.ndarray):
        return kind, value.dtype, value.shape
    return int if kind is int and can_be_promoted(value) else (kind,)


def _holding(value: Any) -> Callable[[], Any]:
    """Return a function that gives a value, and keeps it alive only if it cannot be held weakly."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def _brief(value: Any) -> str:
    if not isinstance(value, (*PLAIN, EagerTensor)):
        return f"a {type(value).__name__}"
    text = " ".join(str(value).split()) if isinstance(value, EagerTensor) else repr(value)
    return text if len(text) <= 100 else text[:97] + "..."


@dataclasses.dataclass(eq=False, slots=True)
class CaptureGuard:
    """One step from an object, or from the value of an earlier guard, and a test of what it gives."""

    step: Access
    key: Any
    parent: int | None
    root: Callable[[], Any] | None
    test: Test
    expected: Any
    path: Hashable
    name: str
    source: Source | None
    is_input: bool

    def passes(self, value: Any, values: Sequence[Any]) -> bool:
        """Apply the test. `values` are those of the guards before this one."""
        if self.test is Test.SAME:
            return value is self.expected or is_same(value, self.expected)
        if self.test is Test.EQUAL:
            return bool(value == self.expected)
        if self.test is Test.IDENTITY:
            return value is self.expected() and value is not None
        if self.test is Test.ALIAS:
            return value is values[self.expected]
        return bool(kind_of(value) == self.expected)

    @property
    def place(self) -> str:
        """The place as the code names it."""
        noun, _, spelled = self.name.partition(" ")
        if noun not in ("global", "closure", "attribute"):
            return self.name
        if self.step is Access.LENGTH:
            spelled = f"len({spelled})"
        elif self.step is Access.TRUTH:
            spelled = f"bool({spelled})"
        elif self.step is Access.MEMBERSHIP:
            spelled = f"{self.key!r:.40} in {spelled}"
        return f"{'closure variable' if noun == 'closure' else noun} `{spelled}`"

    def change(self, value: Any) -> str:
        """Say how a value differs from the one that was expected."""
        if self.test is Test.SAME or self.step in (Access.TRUTH, Access.LENGTH, Access.MEMBERSHIP):
            return f"{self.place}: {_brief(value)}, was {_brief(self.expected)}"
        if self.test is Test.EQUAL:
            return f"{self.place}: its {'keys' if self.step is Access.KEYS else 'contents'} changed"
        return f"{self.place}: replaced by {_brief(value)}"


def _guard(read: OuterRead, positions: dict[OuterRead, int], is_input: bool) -> CaptureGuard:
    value = expected = read.value
    if read.step in SUMMARIES:
        test = Test.EQUAL
    elif read.same_as in positions:
        test, expected = Test.ALIAS, positions[read.same_as]
    elif (is_data(value) and not read.is_pinned) or (is_input and not read.is_baked):
        test, expected = Test.KIND, kind_of(value)
    elif isinstance(value, PLAIN):
        test = Test.SAME
    else:
        test, expected = Test.IDENTITY, _holding(value)
    parent = None if read.parent is None else positions[read.parent]
    root = _holding(read.owner) if parent is None else None
    return CaptureGuard(
        read.step, read.key, parent, root, test, expected, read.path, read.name, read.source, is_input
    )


class Guards:
    """The guards of one trace, each after its parent. Some of their values are inputs of the graph."""

    def __init__(self, reads: Iterable[OuterRead] = (), inputs: Sequence[OuterRead] = ()) -> None:
        positions: dict[OuterRead, int] = {}
        self.all: list[CaptureGuard] = []
        for read in reads:
            self.all.append(_guard(read, positions, read in inputs))
            positions[read] = len(positions)
        self.inputs = [positions[read] for read in inputs]
        self._passed = 0
        self._compiled: Callable[[], Sequence[Any] | None] | None = None

    def __bool__(self) -> bool:
        return bool(self.all)

    def examine(self) -> tuple[list[Any], list[tuple[CaptureGuard, Any]]]:
        """Return the value of each guard, and those that fail, each with its value."""
        values: list[Any] = []
        failed = []
        for guard in self.all:
            owner = values[guard.parent] if guard.parent is not None else guard.root and guard.root()
            value = UNREACHED
            # An object that is gone cannot change, so only an input misses it.
            if owner is not None and owner is not UNREACHED:
                try:
                    value = FETCH[guard.step](owner, guard.key)
                except Exception:
                    value = MISSING
                if not guard.passes(value, values):
                    failed.append((guard, value))
                    value = UNREACHED
            values.append(value)
        lost = [self.all[i] for i in self.inputs if values[i] is UNREACHED]
        return values, failed or [(guard, MISSING) for guard in lost]

    def check(self) -> Sequence[Any] | None:
        """Return the values of the inputs, or None if a guard fails."""
        if self._compiled and (found := self._compiled()) is not None:
            return found
        values, failed = self.examine()
        if failed:
            return None
        self._passed += 1
        if self._passed >= _COMPILE_AFTER:
            names = "".join(f"v{i}, " for i in self.inputs)
            self._compiled = self._compile(values, self.inputs, f"({names})", {})
        return [values[i] for i in self.inputs]

    def unchanged(self) -> Callable[[], Any] | None:
        """Return a function that gives True while the guards pass and the inputs are today's very objects."""
        values, failed = self.examine()
        if failed:
            return None
        # A view is made anew each time, but it is the same memory as long as its array is the same.
        anchors = [self._anchor(i, values) for i in self.inputs]
        same = " and ".join([f"v{i} is i{i}" for i in anchors] or ["True"])
        return self._compile(values, anchors, same, {f"i{i}": values[i] for i in anchors})

    def _anchor(self, position: int, values: Sequence[Any]) -> int:
        parent = self.all[position].parent
        if parent is None or not all(isinstance(values[i], np.ndarray) for i in (position, parent)):
            return position
        is_view = np.may_share_memory(values[position], values[parent])
        return self._anchor(parent, values) if is_view else position

    def _compile(
        self, values: Sequence[Any], wanted: Sequence[int], result: str, constants: dict[str, Any]
    ) -> Callable[[], Any]:
        """Return a function that gives `result` if the guards pass. It may also give None when they do.

        `result` may name the values at the `wanted` positions. A model has thousands of guards, which run
        from cold caches, so the others share one variable, as do their roots.
        """
        named = {*wanted, *(guard.parent for guard in self.all)}
        named.update(guard.expected for guard in self.all if guard.test is Test.ALIAS)
        lines, root = [], None
        for i, guard in enumerate(self.all):
            if values[i] is UNREACHED:
                continue
            if guard.parent is not None:
                on, owner = f"v{guard.parent}", values[guard.parent]
            elif isinstance(guard.root, weakref.ref):
                on, owner = "root", None
                if guard.root is not root:
                    root = constants[f"r{i}"] = guard.root
                    lines.append(f"root = r{i}()")
            else:
                on = f"r{i}"
                owner = constants[on] = guard.root and guard.root()
            name = f"v{i}" if i in named else "v"
            lines.append(f"{name} = {_fetch(i, guard, on, owner, values[i], constants)}")
            lines.append(f"if {_failure(i, guard, name, values[i], constants)}: return None")
        body = "".join(f"  {line}\n" for line in [*lines, f"return {result}"])
        namespace = {"MISSING": MISSING, "is_same": is_same, "kind_of": kind_of, **constants}
        code = _code(f"def check():\n try:\n{body} except Exception:\n  return None\n")
        # Among its own globals, it would be a cycle that keeps the variables until a collection.
        return FunctionType(code, namespace)


@functools.lru_cache(maxsize=64)
def _code(text: str) -> CodeType:
    """Return the code of the function that a text defines."""
    (code,) = (x for x in compile(text, "<tailrace guards>", "exec").co_consts if isinstance(x, CodeType))
    # Without a GIL, only a collection frees a function that is not nested.
    return code.replace(co_flags=code.co_flags | inspect.CO_NESTED)


def _is_leaf(value: Any) -> bool:
    """Whether holding a value keeps little alive that the graph does not. That is quicker to check."""
    if type(value) is FunctionType:
        return value.__closure__ is None and value.__defaults__ is None
    if type(value) is Variable:
        return not vars(value).get("constraint")
    return type(value) is EagerTensor and not vars(value)


def _fetch(i: int, guard: CaptureGuard, on: str, owner: Any, value: Any, constants: dict[str, Any]) -> str:
    """Spell a guard's step in Python. The user's keys and values go in `constants`, and never in the text."""
    if guard.step is Access.ATTRIBUTE:
        is_name = guard.key.isascii() and guard.key.isidentifier() and not keyword.iskeyword(guard.key)
        if is_name and value is not MISSING:
            return f"{on}.{guard.key}"
    constants |= {f"k{i}": guard.key, f"f{i}": FETCH[guard.step]}
    if guard.step is Access.ITEM and value is not MISSING and not hasattr(type(owner), "__missing__"):
        is_overridden = isinstance(owner, dict) and type(owner).__getitem__ is not dict.__getitem__
        return f"f{i}({on}, k{i})" if is_overridden else f"{on}[k{i}]"
    inline = {
        Access.ATTRIBUTE: f"getattr({on}, k{i}, MISSING)",
        Access.LENGTH: f"len({on})",
        Access.MEMBERSHIP: f"k{i} in {on}",
        Access.KEYS: f"tuple({on})",
    }
    return inline.get(guard.step, f"f{i}({on}, k{i})")


def _failure(i: int, guard: CaptureGuard, name: str, value: Any, constants: dict[str, Any]) -> str:
    """Spell the condition on which a guard's value, in the variable of this name, fails its test."""
    expected = guard.expected
    if guard.test is Test.SAME and (expected is None or type(expected) is bool):
        return f"{name} is not {expected}"
    if guard.test is Test.ALIAS:
        return f"{name} is not v{expected}"
    if guard.test is Test.KIND and expected == (type(value),) and type(value) is not int:
        constants[f"e{i}"] = type(value)
        return f"type({name}) is not e{i}"
    if guard.test is Test.IDENTITY and (_is_leaf(value) or not isinstance(expected, weakref.ref)):
        constants[f"e{i}"] = value
        return f"{name} is not e{i}"
    constants[f"e{i}"] = expected
    return {
        Test.SAME: f"{name} is not e{i} and not is_same({name}, e{i})",
        Test.EQUAL: f"{name} != e{i}",
        Test.IDENTITY: f"{name} is not e{i}() or {name} is None",
        Test.KIND: f"kind_of({name}) != e{i}",
    }[guard.test]
