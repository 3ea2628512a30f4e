"""Passes over a group's elements, in place. Each is compiled once, and shared by all graphs.

The transform decimates in frequency. A pass of radix `r` cuts every block into `r` spans, takes a transform
of length `r` across them, and multiplies element `j` of span `q` by a twiddle. The spans are the next blocks.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from tailrace._src.native.codegen.fft.elements import Complex, complex_bytes, element_bytes, routine
from tailrace._src.native.jit.builder import I64, PTR, Int, IRFunction, IRModule, T, V

# A prime up to the first has code of its own. One up to the second takes a loop, whose time for each element
# grows with the prime. Beyond that, Bluestein's three longer transforms are faster.
LARGEST_UNROLLED, LARGEST_RADIX = 13, 97
# The elements and their bytes, the elements in a span, the twiddles, and the radix.
_PARAMETERS = PTR, I64, I64, PTR, I64


def pass_function(t: T, radix: int, is_last: bool) -> str:
    """The twiddles of the last pass are all 1."""
    if radix > LARGEST_UNROLLED:
        return routine(_define_prime_pass, "prime", t)
    return routine(_define_pass, f"{'last' if is_last else 'pass'}{radix}", t, radix, is_last)


def _transform4(x: Sequence[Complex]) -> list[Complex]:
    a, b, c, d = x[0] + x[2], x[0] - x[2], x[1] + x[3], x[1] - x[3]
    return [a + c, b.minus_i(d), a - c, b.plus_i(d)]


def _transform8(x: Callable[[int], Complex]) -> Iterator[tuple[int, Complex]]:
    even, odd, root = (
        _transform4([x(i) for i in (0, 2, 4, 6)]),
        _transform4([x(i) for i in (1, 3, 5, 7)]),
        0.5**0.5,
    )
    yield from ((0, even[0] + odd[0]), (4, even[0] - odd[0]))
    yield from ((2, even[2].minus_i(odd[2])), (6, even[2].plus_i(odd[2])))
    for q, turned, factor in ((1, odd[1].minus_i(odd[1]), root), (3, odd[3].plus_i(odd[3]), -root)):
        yield q, even[q].plus_scaled(turned, factor)
        yield q + 4, even[q].plus_scaled(turned, -factor)


def _odd_transform(x: Callable[[int], Complex], radix: int) -> Iterator[tuple[int, Complex]]:
    """Elements `i` and `radix - i` meet the same cosines, and opposite sines."""
    first, half = x(0), range(1, radix // 2 + 1)
    sums, differences = {}, {}
    for i in half:
        a, b = x(i), x(radix - i)
        sums[i], differences[i] = a + b, a - b
    yield 0, sum(sums.values(), first)
    for q in half:
        even, odd = first, None
        for i in half:
            # The smaller of two equivalent angles is rounded less.
            angle = 2 * math.pi * ((q * i + radix // 2) % radix - radix // 2) / radix
            even = even.plus_scaled(sums[i], math.cos(angle))
            sine = math.sin(angle)
            odd = differences[i].scaled(sine) if odd is None else odd.plus_scaled(differences[i], sine)
        assert odd is not None
        yield from ((q, even.minus_i(odd)), (radix - q, even.plus_i(odd)))


def _butterfly(x: Callable[[int], Complex], radix: int) -> Iterator[tuple[int, Complex]]:
    """Load all the elements, and then yield the results as they are ready, which spares registers."""
    if radix == 2:
        a, b = x(0), x(1)
        return enumerate([a + b, a - b])
    if radix == 4:
        return enumerate(_transform4([x(i) for i in range(4)]))
    return _transform8(x) if radix == 8 else _odd_transform(x, radix)


@contextlib.contextmanager
def _each_butterfly(k: IRFunction, t: T, radix: Int, span: Int) -> Iterator[tuple[V, V]]:
    """Yield the address of a butterfly's first element, and the offset of its twiddles in their rows."""
    elements, size = k.parameters[:2]
    with k.loop(0, size, span * radix * element_bytes()) as block, k.loop(0, span) as j:
        yield elements.at(block + j * element_bytes()), j * complex_bytes(t)


def _define_pass(name: str, t: T, radix: int, is_last: bool, module: IRModule) -> None:
    """The twiddles have a row for each span but the first."""
    with module.function(name, None, *_PARAMETERS) as k:
        span, twiddles = 1 if is_last else k.parameters[2], k.parameters[3]
        offsets = [span * (q * element_bytes()) if q else 0 for q in range(radix)]
        rows = {q: twiddles.at(span * ((q - 1) * complex_bytes(t))) for q in range(1, radix) if not is_last}
        with _each_butterfly(k, t, radix, span) as (first, column):
            places = [first.at(offset) for offset in offsets]
            for q, y in _butterfly(lambda i: Complex.load(places[i], t), radix):
                (y * Complex.broadcast(rows[q].at(column), t) if q in rows else y).store(places[q])


def _define_prime_pass(name: str, t: T, module: IRModule) -> None:
    """This is `_odd_transform` as loops. The radix's own roots of unity follow the twiddles."""
    with module.function(name, None, *_PARAMETERS) as k:
        _, _, span, twiddles, radix = k.parameters
        size, number = element_bytes(), complex_bytes(t)
        stride, row, half = span * size, span * number, radix >> 1
        roots, pairs = twiddles.at(row * (radix - 1)), k.alloca(t, 2 * LARGEST_RADIX, size)
        even, odd = k.alloca(t, 2, size), k.alloca(t, 2, size)
        with _each_butterfly(k, t, radix, span) as (place, column):
            (first := Complex.load(place, t)).store(even)
            with k.loop(0, half) as i:
                a, b = (Complex.load(place.at(q * stride), t) for q in (i + 1, radix - 1 - i))
                (total := a + b).store(pairs.at(i * (2 * size)))
                (a - b).store(pairs.at(i * (2 * size) + size))
                (Complex.load(even, t) + total).store(even)
            Complex.load(even, t).store(place)
            with k.loop(1, half + 1) as q:
                first.store(even)
                Complex(k.value(0, t), k.value(0, t)).store(odd)
                turn = k.slot(q)
                with k.loop(0, half * (2 * size), 2 * size) as offset:
                    root, pair = Complex.broadcast(roots.at(turn.get() * number), t), pairs.at(offset)
                    Complex.load(even, t).plus_scaled(Complex.load(pair, t), root.real).store(even)
                    Complex.load(odd, t).plus_scaled(Complex.load(pair.at(size), t), root.imag).store(odd)
                    following = turn.get() + q
                    turn.set(k.select(following >= radix, following - radix, following))
                a, b = Complex.load(even, t), Complex.load(odd, t)
                for at, y in ((q, a.plus_i(b)), (radix - q, a.minus_i(b))):
                    twiddle = Complex.broadcast(twiddles.at((at - 1) * row + column), t)
                    (y * twiddle).store(place.at(at * stride))


def untangle_function(t: T, is_forward: bool) -> str:
    """The function goes between the transform of `2 * n` reals and that of the `n` complex pairs of them.

    Forwards it follows the passes, and finds the frequencies in their order. Backwards it comes first, and
    both takes and gives conjugates, so that the formula is the same.
    """
    return routine(_define_untangle, "untangle" if is_forward else "tangle", t, is_forward)


def _define_untangle(name: str, t: T, is_forward: bool, module: IRModule) -> None:
    with module.function(name, None, PTR, I64, PTR, PTR) as k:
        elements, n, order, roots = k.parameters
        first, last = Complex.load(elements, t), elements.at(n * element_bytes())
        if is_forward:
            Complex(first.real + first.imag, k.value(0, t)).store(elements)
            Complex(first.real - first.imag, k.value(0, t)).store(last)
        else:
            highest = last.load(t)
            Complex(first.real + highest, highest - first.real).store(elements)
        with k.loop(1, (n >> 1) + 1) as i:
            low, high = (elements.at(order[j] if is_forward else j * element_bytes()) for j in (i, n - i))
            a, b = Complex.load(low, t), Complex.load(high, t)
            if is_forward:
                a, b = a.scaled(0.5), b.scaled(0.5)
            even, odd = Complex(a.real + b.real, a.imag - b.imag), Complex(a.real - b.real, a.imag + b.imag)
            odd *= Complex.broadcast(roots.at(i * complex_bytes(t)), t)
            Complex(even.real - odd.imag, -(even.imag + odd.real)).store(high)
            even.minus_i(odd).store(low)


def turn_function(t: T) -> str:
    """The function multiplies frequency `k` by `coarse[k]`, and its lanes by row `k` of `fine`."""
    return routine(_define_turn, "turn", t)


def _define_turn(name: str, t: T, module: IRModule) -> None:
    with module.function(name, None, PTR, I64, PTR, PTR, PTR) as k:
        elements, n, order, coarse, fine = k.parameters
        with k.loop(1, n) as i:
            place, row = elements.at(order[i]), Complex.load(fine.at(i * element_bytes()), t)
            turn = Complex.from_pairs(row.real, row.imag) * Complex.broadcast(
                coarse.at(i * complex_bytes(t)), t
            )
            (Complex.load(place, t) * turn).store(place)


def modulate_function(t: T) -> str:
    """The function sets element `i` of a target to `source[order[i]] * factors[i]`, for some count."""
    return routine(_define_modulate, "modulate", t)


def _define_modulate(name: str, t: T, module: IRModule) -> None:
    with module.function(name, None, PTR, PTR, PTR, PTR, I64) as k:
        target, source, order, factors, count = k.parameters
        with k.loop(0, count) as i:
            factor = Complex.broadcast(factors.at(i * complex_bytes(t)), t)
            (Complex.load(source.at(order[i]), t) * factor).store(target.at(i * element_bytes()))
