"""A small builder of LLVM text, so that code which generates a loop reads like that loop.

Values overload Python's operators, and Python numbers beside them become constants.
"""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.native.jit.target import processor


class T(NamedTuple):
    """An LLVM type. `kind` is "f", "bfloat", "i" (signed), "u", "b" (one bit) or "p" (pointer)."""

    kind: str
    bits: int
    lanes: int = 1

    @property
    def scalar(self) -> T:
        return T(self.kind, self.bits)

    @property
    def mangled(self) -> str:
        name = "p0" if self.kind == "p" else f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def times(self, lanes: int) -> T:
        return T(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        name = "ptr" if self.kind == "p" else _FLOATS[self.bits] if self.kind == "f" else f"i{self.bits}"
        name = self.kind if self.kind == "bfloat" else name
        return name if self.lanes == 1 else f"<{self.lanes} x {name}>"


_FLOATS = {16: "half", 32: "float", 64: "double"}
BOOL, I8, I32, I64, U64 = T("b", 1), T("i", 8), T("i", 32), T("i", 64), T("u", 64)
BF16, F32, F64, PTR = T("bfloat", 16), T("f", 32), T("f", 64), T("p", 64)
_ATTRIBUTES = 'noinline nounwind "min-legal-vector-width"="512"'
# A large frame touches each of its pages, so that it cannot leap over the stack's guard. On Windows LLVM
# always sees to that, with `__chkstk`, and would take this for the name of another function.
_PROBES = ' "probe-stack"="inline-asm"'
# In lines: the fewest that are worth a module of their own, and what any function costs to compile.
_LEAST_PART, _FUNCTION_OVERHEAD = 120, 20
# How many times faster a function compiles if it is not optimised. Among others like it, that doubles.
COLD_SPEEDUP = 3
_COLD = " optnone "
Int: TypeAlias = Any  # int | V


def _binary(floating: str, signed: str, unsigned: str = "", reflected: bool = False) -> Callable[[V, Any], V]:
    def method(self: V, other: Any) -> V:
        kind = self.t.kind
        if type(other) is int and kind != "f" and (signed, other) in (("add", 0), ("mul", 1)):
            return self
        a, b = self.k.pair(other, self) if reflected else self.k.pair(self, other)
        name = floating if kind == "f" else signed if kind == "i" else unsigned or signed
        return self.k.emit(a.t, f"{name} {a}, {b.text}")

    return method


def _comparison(floating: str, signed: str, unsigned: str) -> Callable[[V, Any], V]:
    def method(self: V, other: Any) -> V:
        a, b = self.k.pair(self, other)
        name = f"fcmp {floating}" if a.t.kind == "f" else f"icmp {signed if a.t.kind == 'i' else unsigned}"
        return self.k.emit(BOOL.times(a.t.lanes), f"{name} {a}, {b.text}")

    return method


class V:
    """A value in a function. `//` and `%` truncate, as in C."""

    __slots__ = ("constant", "k", "t", "text")

    def __init__(self, k: IRFunction, t: T, text: str, constant: Any = None) -> None:
        self.k, self.t, self.text, self.constant = k, t, text, constant

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("", "sdiv", "udiv"), _binary("", "sdiv", "udiv", True)
    __mod__ = _binary("frem", "srem", "urem")
    __and__ = __rand__ = _binary("", "and")
    __or__ = __ror__ = _binary("", "or")
    __xor__ = _binary("", "xor")
    __lshift__, __rlshift__ = _binary("", "shl"), _binary("", "shl", reflected=True)
    __rshift__ = _binary("", "ashr", "lshr")
    __lt__, __le__ = _comparison("olt", "slt", "ult"), _comparison("ole", "sle", "ule")
    __gt__, __ge__ = _comparison("ogt", "sgt", "ugt"), _comparison("oge", "sge", "uge")
    eq, ne = _comparison("oeq", "eq", "eq"), _comparison("une", "ne", "ne")

    def __neg__(self) -> V:
        return self.k.emit(self.t, f"fneg {self}") if self.t.kind == "f" else 0 - self

    def __invert__(self) -> V:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("A generated value is not known while generating.")

    def __str__(self) -> str:
        return f"{self.t} {self.text}"

    def to(self, t: T) -> V:
        """Convert each lane's number to the scalar type `t`, as C does."""
        old, new = self.t, t.times(self.t.lanes)
        if old.bits == new.bits and (old.kind == new.kind or old.kind + new.kind in ("iu", "ui")):
            return V(self.k, new, self.text)
        if "p" in (old.kind, new.kind):
            name = "ptrtoint" if old.kind == "p" else "inttoptr"
        elif old.kind == "f" == new.kind:
            name = "fpext" if new.bits > old.bits else "fptrunc"
        elif old.kind == "f":
            # Out of range, the result is arbitrary but must not be poison.
            number = self.k.emit(new, f"fpto{'s' if new.kind == 'i' else 'u'}i {self} to {new}")
            return self.k.emit(new, f"freeze {number}")
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = "trunc" if new.bits < old.bits else "sext" if old.kind == "i" else "zext"
        return self.k.emit(new, f"{name} {self} to {new}")

    def bits_as(self, t: T) -> V:
        """Read the same bits as lanes of the scalar type `t`."""
        new = t.times(self.t.bits * self.t.lanes // t.bits)
        if self.t.kind == "b" and 1 < self.t.lanes == t.bits <= 32 and processor().free_masks:
            return self._through_mask_register().to(new)
        return self.k.emit(new, f"bitcast {self} to {new}")

    def _through_mask_register(self) -> V:
        """Return a mask of AVX-512 as an integer, without showing LLVM where it came from.

        LLVM 22 would take a mask of sign bits straight from their vector, with an instruction that can name
        only the first 16 registers, and so read the wrong one if the vector is in any other.
        """
        lanes = max(self.t.lanes, 8)
        wide = self if lanes == self.t.lanes else self.shuffle([min(i, self.t.lanes) for i in range(lanes)])
        held = self.k.emit(wide.t, f'call {wide.t} asm "", "=k,0"({wide}) nounwind memory(none)')
        return self.k.emit(T("u", lanes), f"bitcast {held} to i{lanes}")

    def at(self, offset: Int, t: T = I8) -> V:
        """Return this pointer advanced by `offset` elements of type `t`."""
        if type(offset) is int and offset == 0:
            return self
        offset = self.k.value(offset)
        return self.k.emit(PTR.times(offset.t.lanes), f"getelementptr {t.scalar}, {self}, {offset}")

    def load(self, t: T) -> V:
        return self.k.emit(t, f"load {t}, {self}, align {min(8, max(1, t.bits // 8))}")

    def store(self, value: Any) -> None:
        value = self.k.value(value)
        self.k.line(f"store {value}, {self}, align {min(8, max(1, value.t.bits // 8))}")

    # A pointer can be indexed as an array of 64-bit words.
    def __getitem__(self, index: Int) -> V:
        return self.at(index, I64).load(I64)

    def __setitem__(self, index: Int, value: Any) -> None:
        self.at(index, I64).store(value)

    def store_words(self, words: Iterable[Any], first: int = 0) -> None:
        for i, word in enumerate(words, first):
            self[i] = word

    def pointer(self, index: Int = 0) -> V:
        """Load the word at `index` as a pointer."""
        return self.at(index, I64).load(PTR)

    def lane(self, index: Int) -> V:
        if self.t.lanes == 1:
            return self
        return self.k.emit(self.t.scalar, f"extractelement {self}, {self.k.value(index)}")

    def shuffle(self, order: Sequence[int], other: V | None = None) -> V:
        """Pick lanes of this vector followed by `other`, by default zeros."""
        if len(order) == 1 and other is None:
            return self.lane(order[0])
        second = f"{self.t} zeroinitializer" if other is None else other
        picks = self.k.vector(order, I32)
        return self.k.emit(self.t.times(len(order)), f"shufflevector {self}, {second}, {picks}")


class Slot:
    """A mutable local. LLVM turns it into registers."""

    def __init__(self, k: IRFunction, t: T) -> None:
        self.address, self.t = k.alloca(t), t

    def get(self) -> V:
        return self.address.load(self.t)

    def set(self, value: Any) -> None:
        self.address.store(self.address.k.value(value, self.t))


def is_cold(text: str) -> bool:
    """Whether no function of a module is to be optimised."""
    return text.count(_COLD) == text.count("define ")


class IRModule:
    """Functions, and the names of all that they call outside the module."""

    def __init__(self, is_cold: bool = False) -> None:
        self.is_cold = is_cold
        self.definitions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self._by_body: dict[str, str] = {}

    @contextlib.contextmanager
    def function(self, name: str, result: T | None, *parameters: Any) -> Iterator[IRFunction]:
        """Define a function that other modules can call. Each parameter is a type, or a class of structs."""
        k = IRFunction(self, result, parameters)
        yield k
        self.definitions[name] = k.render(name)

    def merge(self, k: IRFunction) -> str:
        """Add a function unless an identical one is there, and return its name."""
        text = k.render("$")
        if text not in self._by_body:
            name = self._by_body[text] = f"kernel{len(self._by_body)}"
            self.definitions[name] = text.replace("@$", f"@{name}", 1)
        return self._by_body[text]

    @property
    def externals(self) -> list[str]:
        return [name for name in self.declarations if name not in self.definitions]

    def parts(self, most: int) -> list[str]:
        """Return the text as modules that link with each other: some of about equal size, and a cold one."""
        weights, cold = {}, []
        for name, text in self.definitions.items():
            lines = text.count("\n")
            if _COLD in text and lines >= _LEAST_PART:
                cold.append(name)
            else:
                weights[name] = lines // (COLD_SPEEDUP if _COLD in text else 1) + _FUNCTION_OVERHEAD
        count = max(1, min(most, len(weights), sum(weights.values()) // _LEAST_PART))
        groups, loads = [list[str]() for _ in range(count)], [0] * count
        for name in sorted(weights, key=weights.__getitem__, reverse=True):
            lightest = loads.index(min(loads))
            groups[lightest].append(name)
            loads[lightest] += weights[name]
        return [self._part(names) for names in (*groups, cold) if names]

    def _part(self, names: Sequence[str]) -> str:
        text, lines = "\n".join(self.definitions[name] for name in names), []
        for used in dict.fromkeys(re.findall(r"@([\w.]+)", text)):
            if used not in self.definitions:
                lines.append(self.declarations[used])
            elif used not in names:
                lines.append("declare" + self.definitions[used][len("define") :].partition(")")[0] + ")")
        return "\n".join([*lines, text])

    def __str__(self) -> str:
        return "\n".join([*(self.declarations[name] for name in self.externals), *self.definitions.values()])


class IRFunction:
    """The body of one function, written top to bottom."""

    def __init__(self, module: IRModule, result: T | None, parameters: Sequence[Any]) -> None:
        self.module, self.result = module, result
        self.parameters: list[Any] = [
            V(self, t, f"%a{i}") if isinstance(t, T) else t(V(self, PTR, f"%a{i}"))
            for i, t in enumerate(parameters)
        ]
        self._entry: list[str] = []
        self._lines: list[str] = ["start:"]
        self._count = 0
        self.callees: list[str] = []
        self.block = "start"
        # Whether its own speed matters so little that it is compiled in the quickest way.
        self.is_cold = module.is_cold

    def render(self, name: str) -> str:
        end = "unreachable" if self.result else "ret void"
        head = f"define {self.result or 'void'} @{name}({', '.join(map(str, self.parameters))})"
        attributes = _ATTRIBUTES if processor().system == "win32" else _ATTRIBUTES + _PROBES
        attributes += " optnone" if self.is_cold else ""
        return "\n".join([f"{head} {attributes} {{", *self._entry, "br label %start", *self._lines, end, "}"])

    @property
    def length(self) -> int:
        return len(self._lines)

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, t: T, text: str) -> V:
        self._count += 1
        self._lines.append(f"%v{self._count} = {text}")
        return V(self, t, f"%v{self._count}")

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        """Write straight-line code that runs before all the rest."""
        lines, self._lines = self._lines, self._entry
        yield
        self._lines = lines

    # Values.

    def value(self, x: Any, t: T = I64) -> V:
        """Return `x` itself, or a Python number as a constant of type `t`."""
        if isinstance(x, V):
            return x
        if t.kind == "f":
            with np.errstate(over="ignore"):
                text = "0x" + struct.pack(">d", np.float32(x) if t.bits == 32 else x).hex()
        elif t.kind == "p":
            text = "null"
        else:
            text = str(int(x) & ((1 << t.bits) - 1))
        return V(self, t, text if t.lanes == 1 else f"splat ({t.scalar} {text})", x)

    def vector(self, items: Sequence[Any], t: T) -> V:
        if len(items) == 1:
            return self.value(items[0], t)
        return V(self, t.times(len(items)), f"<{', '.join(str(self.value(x, t)) for x in items)}>")

    def splat(self, x: V, lanes: int) -> V:
        if x.t.lanes == lanes:
            return x
        t = x.t.times(lanes)
        if x.constant is not None:
            return self.value(x.constant, t)
        first = self.emit(t, f"insertelement {t} poison, {x}, i32 0")
        return self.emit(t, f"shufflevector {first}, {t} poison, {I32.times(lanes)} zeroinitializer")

    def alike(self, *values: Any) -> list[V]:
        """Give values, some of which may be scalars or Python numbers, one type."""
        t = max((x.t for x in values if isinstance(x, V)), key=lambda t: t.lanes, default=I64)
        return [self.splat(x, t.lanes) if isinstance(x, V) else self.value(x, t) for x in values]

    def pair(self, a: Any, b: Any) -> Sequence[V]:
        return (
            (a, b) if isinstance(a, V) and isinstance(b, V) and a.t.lanes == b.t.lanes else self.alike(a, b)
        )

    def select(self, condition: Any, a: Any, b: Any) -> V:
        x, y = self.pair(a, b)
        if not isinstance(condition, V):
            return x if condition else y
        lanes = max(condition.t.lanes, x.t.lanes)
        x, y = self.splat(x, lanes), self.splat(y, lanes)
        return self.emit(x.t, f"select {condition}, {x}, {y}")

    def min(self, a: Int, b: Int) -> Int:
        return min(a, b) if type(a) is type(b) is int else self.select(a < b, a, b)

    def max(self, a: Int, b: Int) -> Int:
        return max(a, b) if type(a) is type(b) is int else self.select(a > b, a, b)

    def any(self, mask: V) -> V:
        return mask if mask.t.lanes == 1 else mask.bits_as(T("u", mask.t.lanes)).ne(0)

    def first_lanes(self, count: Int, lanes: int) -> V:
        """Return a mask of the first `count` lanes. `count` must fit in 32 bits."""
        if type(count) is int:
            return self.vector([i < count for i in range(lanes)], BOOL)
        return self.vector(range(lanes), I32) < self.value(count).to(I32)

    # Calls.

    def call(self, target: str | V, result: T | None, *arguments: Any) -> Any:
        values = [self.value(x) for x in arguments]
        if isinstance(target, str):
            self.callees.append(target)
            if target not in self.module.declarations:
                signature = ", ".join(str(x.t) for x in values)
                self.module.declarations[target] = f"declare {result or 'void'} @{target}({signature})"
            target = V(self, PTR, f"@{target}")
        text = f"call {result or 'void'} {target.text}({', '.join(map(str, values))})"
        return self.emit(result, text) if result else self.line(text)

    def address(self, name: str) -> V:
        """Return the address of a function, which is not called here."""
        self.module.declarations.setdefault(name, f"declare void @{name}()")
        return V(self, PTR, f"@{name}")

    def external(self, name: str) -> V:
        """Return an address that the linker supplies."""
        self.module.declarations.setdefault(name, f"@{name} = external global i8")
        return V(self, PTR, f"@{name}")

    def opaque(self, x: Int) -> V:
        """Return a word about which LLVM knows nothing."""
        return self.emit(I64, f'call i64 asm "", "=r,0"({self.value(x)})')

    def intrinsic(self, name: str, *arguments: Any) -> V:
        values = self.alike(*arguments)
        return self.call(f"llvm.{name}.{values[0].t.mangled}", values[0].t, *values)  # type: ignore[no-any-return]

    def fma(self, a: Any, b: Any, c: Any) -> V:
        """Return a * b + c, rounded once if the processor can."""
        return self.intrinsic("fmuladd", a, b, c)

    # Memory.

    def alloca(self, t: T, count: int = 1, align: int = 8) -> V:
        with self.at_entry():
            return self.emit(PTR, f"alloca [{count} x {t}], align {align}")

    def slot(self, initial: Any, t: T = I64) -> Slot:
        slot = Slot(self, initial.t if isinstance(initial, V) else t)
        slot.set(initial)
        return slot

    def load(self, address: V, t: T, mask: V | None) -> V:
        """Load the lanes that `mask` picks, or all, from one address or from one each. Others are zero."""
        if mask is None and address.t.lanes == 1:
            return address.load(t)
        if t.lanes == 1:
            assert mask is not None
            with self.at_entry():
                nothing = self.alloca(t)
                nothing.store(self.value(0, t))
            return self.select(mask, address, nothing).load(t)
        name = f"llvm.masked.{'load' if address.t.lanes == 1 else 'gather'}.{t.mangled}.{address.t.mangled}"
        return self.call(name, t, address, self._lanes_of(mask, t), self.value(0, t))  # type: ignore[no-any-return]

    def store(self, address: V, value: V, mask: V | None) -> None:
        if mask is None and address.t.lanes == 1:
            return address.store(value)
        kind = "store" if address.t.lanes == 1 else "scatter"
        name = f"llvm.masked.{kind}.{value.t.mangled}.{address.t.mangled}"
        mask = self._lanes_of(mask, value.t)
        if kind == "store" and value.t.kind in "iu" and value.t.bits < 64 and processor().free_masks:
            # For AVX-512, LLVM 22 stores a truncated integer at its old width if it can tell that the mask
            # has one lane. So it must not be able to.
            mask &= self.emit(I64, 'call i64 asm "", "=r,0"(i64 1) nounwind memory(none)').ne(0)
        self.call(name, None, value, address, mask)

    def _lanes_of(self, mask: V | None, t: T) -> V:
        return self.splat(self.value(True, BOOL) if mask is None else mask, t.lanes)

    def copy(self, target: V, source: V, size: Int) -> None:
        self.call("llvm.memmove.p0.p0.i64", None, target, source, size, self.value(0, BOOL))

    def clear(self, target: V, size: Int) -> None:
        self.call("llvm.memset.p0.i64", None, target, self.value(0, I8), size, self.value(0, BOOL))

    def prefetch(self, address: V, level: int = 3) -> None:
        """Start to fetch a line: for `level` 3 into the nearest cache, and for 2 into the next."""
        self.call("llvm.prefetch.p0", None, address, *(self.value(x, I32) for x in (0, level, 1)))

    def atomic(self, operation: str, address: V, value: Int) -> V:
        """Apply "add", "sub", "min", "max" or "xchg" to a word, and return what it held."""
        return self.emit(I64, f"atomicrmw {operation} {address}, {self.value(value)} seq_cst")

    def atomic_load(self, address: V) -> V:
        return self.emit(I64, f"load atomic i64, {address} seq_cst, align 8")

    def publish(self, address: V, value: Int) -> None:
        """Store a word after all earlier stores."""
        self.line(f"store atomic {self.value(value)}, {address} release, align 8")

    # Control flow.

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str, then: str | None = None) -> None:
        """Jump, and go on writing at the label `then`, or in a block that nothing reaches."""
        self.line(f"br label %{label}")
        self.begin(then or self.label())

    def jump_if(self, condition: V, label: str, rare: bool = False) -> None:
        following = self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 9999}' if rare else ""
        self.line(f"br {condition}, label %{label}, label %{following}{weights}")
        self.begin(following)

    def ret(self, value: Any = None) -> None:
        self.line(f"ret {self.value(value, self.result)}" if self.result else "ret void")
        self.begin(self.label())

    def return_if(self, condition: V, value: Any = None, rare: bool = False) -> None:
        with self.when(condition, rare):
            self.ret(value)

    @contextlib.contextmanager
    def when(self, condition: V, rare: bool = False) -> Iterator[Callable[[], None]]:
        """An `if`. Calling the value that it yields starts the `else`."""
        body, other, end = self.label(), self.label(), self.label()
        self.jump_if(condition, body, rare)
        self.jump(other, body)
        started: list[bool] = []

        def otherwise() -> None:
            started.append(True)
            self.jump(end, other)

        yield otherwise
        if not started:
            otherwise()
        self.jump(end, end)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """An endless loop. It yields the label after it."""
        top, end = self.label(), self.label()
        self.jump(top, top)
        yield end
        self.jump(top, end)

    @contextlib.contextmanager
    def loop(self, begin: Int, end: Int, step: Int = 1) -> Iterator[Int]:
        """Count up from `begin` while below `end`. A loop that is known to run once has no branches."""
        if type(begin) is type(end) is type(step) is int and begin < end <= begin + step:
            yield begin
            return
        top, done = self.label(), self.label()
        if not (type(begin) is type(end) is int and begin < end):
            self.jump_if(self.value(begin) >= end, done)
        before = self.block
        self.jump(top, top)
        index = self.emit(I64, "")
        place = len(self._lines) - 1
        yield index
        following = self.emit(I64, f"add nsw {index}, {self.value(step).text}")
        first = self.value(begin).text
        self._lines[place] += f"phi i64 [{first}, %{before}], [{following.text}, %{self.block}]"
        self.jump_if(following < end, top)
        self.jump(done, done)
