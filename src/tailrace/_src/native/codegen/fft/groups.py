"""The kernel of a `Fourier` step. Its unit is a group of lines, one in each lane of a vector.

A group is moved into scratch memory with its real and imaginary parts apart (`moves.py`), transformed in
place (`passes.py`), and moved out in the order of its frequencies. So no pass shuffles anything, whatever its
radix. The kernel itself only finds addresses and calls those routines.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tailrace._src.core.dtypes import DType
from tailrace._src.native.codegen.fft import moves, passes, tables
from tailrace._src.native.codegen.fft.elements import complex_bytes, element_bytes, routine, vector_type
from tailrace._src.native.codegen.fft.moves import Layout
from tailrace._src.native.codegen.kernels import KernelEmitter, Launch, divided
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.expr import Index
from tailrace._src.native.ir.fourier import Chirp, Fourier, Real, Strides
from tailrace._src.native.ir.plan import Buffer
from tailrace._src.native.jit.builder import F64, I64, PTR, Int, IRModule, T, V

# A group of up to this many bytes is on the stack: 512 of the widest elements, and one frequency more.
_MOST_STACK_BYTES = 513 * 128
# A block of up to this many bytes stays in the nearest cache. A larger one is finished span by span.
_NEAR_BYTES = 1 << 14
# With this many groups for each outer index, an overlap wastes less than moving lines one by one would.
_LEAST_OVERLAPPED = 2
# Rough cycles for each element: to move it in and out, and for all the passes of a length that is not known.
_MOVE_CYCLES, _TYPICAL_PASS_CYCLES = 8, 12


def _group_bytes(length: Index, chirp: Chirp | None) -> Index:
    # A real side has one frequency more. A convolution goes from one set of elements to another.
    return (2 * chirp.size if chirp else length + 1) * element_bytes()


def _groups(outer: Index, inner: Index, lanes: int) -> Index:
    return outer * ex.ceil_divide(inner, lanes)


def scratch_bytes(outer: Index, inner: Index, length: Index, chirp: Chirp | None, dtype: DType) -> Index:
    """Every group has a place, but a thread uses the first for all that it takes at a time."""
    size = _group_bytes(length, chirp)
    groups = _groups(outer, inner, vector_type(dtype).lanes)
    return ex.choose(ex.nonnegative(_MOST_STACK_BYTES - size), 0, groups * size)


def cycles_per_element(length: Index) -> int:
    if not isinstance(length, int):
        return _MOVE_CYCLES + _TYPICAL_PASS_CYCLES
    radices = tables.radices(length) or ()
    return _MOVE_CYCLES + sum(radix if radix % 2 else radix.bit_length() - 1 for radix in radices)


def compile_fourier(module: IRModule, step: Fourier) -> Launch:
    writer = _GroupWriter(KernelEmitter(module), step)
    length, count = (step.chirp.size, 2) if step.chirp else (step.length, 1)
    return writer.e.finish(writer.groups, writer.groups * length * count * cycles_per_element(length))


class _GroupWriter:
    def __init__(self, e: KernelEmitter, step: Fourier) -> None:
        self.e, self.k, self.step, self.t = e, e.k, step, vector_type(step.source.dtype)
        lanes = self.t.lanes
        self.is_turned = step.real is None and bool(step.roots)
        self.is_ragged = not ex.is_multiple(step.inner, lanes)
        least = lanes * (1 if step.outer == 1 else _LEAST_OVERLAPPED)
        # The last group then ends on the last line, and stores some of its neighbour's values again.
        overlaps = self.is_ragged and not self.is_turned and ex.is_nonnegative(step.inner - least)
        self.is_ragged &= not overlaps
        # A group may go on into the next outer index, unless its turns depend on its place in this one.
        self.straddles = self.is_ragged and step.outer != 1 and not self.is_turned
        self.elements, self.offsets = self._scratch(), self.k.alloca(I64, lanes)
        self.inner, self.length = e.index(step.inner), e.index(step.length)
        if self.straddles:
            self.groups = ex.ceil_divide(step.outer * step.inner, lanes)
            with e.each_unit([self.groups]) as (group,):
                self.outer_index, self.inner_index = divided(self.k, group * lanes, self.inner)
                self._transform(group)
        else:
            self.groups = _groups(step.outer, step.inner, lanes)
            outer = [] if step.outer == 1 else [step.outer]
            with e.each_unit([*outer, ex.ceil_divide(step.inner, lanes)]) as (*indices, group):
                self.outer_index, self.inner_index = indices[0] if outer else 0, group * lanes
                if overlaps:
                    self.inner_index = self.k.min(self.inner_index, self.inner - lanes)
                self._transform(group)

    def _start(self, buffer: Buffer) -> V:
        return self.e.address(buffer, 0)

    def _scratch(self) -> V:
        k, size = self.k, self.e.index(_group_bytes(self.step.length, self.step.chirp))
        if self.step.scratch.bytes == 0:
            return k.alloca(self.t, 2 * size // element_bytes(), 64)
        in_buffer = self._start(self.step.scratch).at(self.e.begin * size)
        if isinstance(size, int):
            return in_buffer
        fits = size <= _MOST_STACK_BYTES
        return k.select(fits, k.emit(PTR, f"alloca i8, {k.select(fits, size, 0)}, align 64"), in_buffer)

    def _transform(self, group: Int) -> None:
        k, t, step, n = self.k, self.t, self.step, self.length
        order, roots = self._start(step.tables.order), list(map(self._start, step.roots))
        sign = k.value(-1 if step.conjugates_source else 1, t.scalar)
        count = n + 1 if step.real is Real.TARGET else n
        self._move(moves.load_function, step.source, step.source_strides, count, sign)
        if step.real is Real.TARGET:
            k.call(passes.untangle_function(t, is_forward=False), None, self.elements, n, order, *roots)
        if step.chirp:
            self._convolve(step.chirp, order)
            order = self._start(step.chirp.natural)
        elif step.tables.stages is None:
            self._passes(self.elements, tables.stages(n))
        else:
            k.call(
                routine(_define_passes, "passes", t), None, self.elements, n, self._start(step.tables.stages)
            )
        if step.real is Real.SOURCE:
            k.call(passes.untangle_function(t, is_forward=True), None, self.elements, n, order, *roots)
        if self.is_turned:
            coarse = roots[0].at(group * n * complex_bytes(t))
            k.call(passes.turn_function(t), None, self.elements, n, order, coarse, roots[1])
        scale = (1 / k.value(self.e.index(step.divisor)).to(F64)).to(t.scalar)
        factors = scale, -scale if step.conjugates_target else scale
        count = n + 1 if step.real is Real.SOURCE else n
        self._move(moves.store_function, step.target, step.target_strides, count, order, *factors)

    def _convolve(self, chirp: Chirp, order: V) -> None:
        """A second forward transform undoes the first, but for the order of the elements."""
        k, first, n, size = self.k, self.elements, self.length, chirp.size
        second, modulate = first.at(size * element_bytes()), passes.modulate_function(self.t)
        factors, response, natural, backwards = map(self._start, chirp[1:])
        k.call(modulate, None, first, first, natural, factors, n)
        k.clear(first.at(n * element_bytes()), (size - n) * element_bytes())
        self._passes(first, tables.stages(size))
        k.call(modulate, None, second, first, order, response, size)
        self._passes(second, tables.stages(size))
        k.call(modulate, None, first, second, backwards, factors, n)

    def _passes(self, elements: V, stages: Sequence[tables.Stage]) -> None:
        """Write the calls that transform one block, for a known length."""
        k, twiddles = self.k, self._start(self.step.tables.twiddles)
        size = stages[0].radix * stages[0].span * element_bytes() if stages else 0
        for i, (radix, span, offset) in enumerate(stages):
            function = passes.pass_function(self.t, radix, is_last=span == 1)
            k.call(function, None, elements, size, span, twiddles.at(offset * complex_bytes(self.t)), radix)
            if size > _NEAR_BYTES:
                with k.loop(0, size, size // radix) as start:
                    self._passes(elements.at(start), stages[i + 1 :])
                return

    def _move(
        self, function: Callable[[T, Layout], str], buffer: Buffer, strides: Strides, count: Int, *more: V
    ) -> None:
        k, t, step = self.k, self.t, self.step
        outer, inner, element = (self.e.index(stride * complex_bytes(t)) for stride in strides)
        first = self.outer_index * outer + self.inner_index * inner

        def call(layout: Layout, start: Int) -> None:
            tensor = self._start(buffer).at(start)
            k.call(function(t, layout), None, self.elements, count, tensor, element, self.offsets, *more)

        def line_by_line() -> None:
            # The lanes past the last line repeat it, and store the same values again.
            with k.loop(0, t.lanes) as lane, self.e.scope():
                if self.straddles:
                    line = self.outer_index * self.inner + self.inner_index + lane
                    o, i = divided(k, k.min(line, self.e.index(step.outer * step.inner - 1)), self.inner)
                else:
                    o, i = self.outer_index, k.min(self.inner_index + lane, self.inner - 1)
                self.offsets[lane] = o * outer + i * inner
            call(Layout.ROWS if strides.element == 1 and t.bits == 32 else Layout.LINES, 0)

        has_room = not self.is_ragged or (self.is_turned and buffer is step.target)
        if strides.inner == 1 and has_room:
            call(Layout.COLUMNS, first)
        elif strides.inner != 1 or (isinstance(self.inner, int) and self.inner < t.lanes):
            line_by_line()
        else:
            with k.when(self.inner_index + t.lanes <= self.inner) as otherwise:
                call(Layout.COLUMNS, first)
                otherwise()
                line_by_line()


def _define_passes(name: str, t: T, module: IRModule) -> None:
    """This is `_GroupWriter._passes`, for a length that is known only at run time."""
    with module.function(name, None, PTR, I64, tables.StageRecord) as k:
        elements, length, first = k.parameters
        size, record = length * element_bytes(), k.slot(first)
        k.return_if(length.eq(1))
        with k.forever():
            stage = tables.StageRecord(record.get())
            span, following = stage.span, tables.StageRecord.nth(stage, 1)
            k.call(stage.function, None, elements, size, span, stage.twiddles, stage.radix)
            k.return_if(span.eq(1))
            with k.when(size > _NEAR_BYTES):
                with k.loop(0, size, span * element_bytes()) as start:
                    k.call(name, None, elements.at(start), span, following)
                k.ret()
            record.set(following)
