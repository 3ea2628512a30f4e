"""The steps of Fourier transforms. `lower/fourier.py` builds every transform from them."""

from __future__ import annotations

import enum
from typing import NamedTuple

from tailrace._src.native.ir.expr import Expr, Index
from tailrace._src.native.ir.plan import Buffer, Step


class Strides(NamedTuple):
    """Where element `k` of line `(o, i)` lies, counted in complex numbers: a pair of reals is one."""

    outer: Index
    inner: Index
    element: Index


class Tables(NamedTuple):
    """What the passes need for one length."""

    # Where each frequency ends up among the elements, in bytes, and then the place after them.
    order: Buffer
    twiddles: Buffer
    # The passes to take, if the length is known only at run time.
    stages: Buffer | None


class Chirp(NamedTuple):
    """What Bluestein's algorithm needs to do its convolution within a group."""

    # The length of the convolution.
    size: int
    # The chirp, and the transform of its conjugate over the size.
    factors: Buffer
    response: Buffer
    # Places, as in `Tables.order`: of the elements as they are, and of the negative frequencies.
    natural: Buffer
    backwards: Buffer


class Real(enum.StrEnum):
    """The side of a transform that is `2 * length` reals. The other is then `length + 1` frequencies."""

    SOURCE = enum.auto()
    TARGET = enum.auto()


class Fourier(Step, reads="source tables chirp roots", writes="target scratch", barrier=False):
    """Takes the forward transform of `outer * inner` lines."""

    source: Buffer
    source_strides: Strides
    target: Buffer
    target_strides: Strides
    outer: Index
    inner: Index
    length: Index
    tables: Tables
    # A length with a large prime factor has one, and the tables are then for its size.
    chirp: Chirp | None
    # It is empty if a group of lines fits on the stack.
    scratch: Buffer
    # The results are divided by this.
    divisor: Index
    # Both together give the inverse transform.
    conjugates_source: bool
    conjugates_target: bool
    real: Real | None
    # For a real side, the roots of unity that untangle it. Otherwise none, or two tables whose product turns
    # frequency `k` of line `i` by `k * i / (length * inner)` of a circle, as the first half of a long
    # transform. The target then has room for whole groups of lines.
    roots: list[Buffer]


class Prepare(Step, reads="arguments", writes="tables result"):
    """Calls a library function with tables to fill and sizes, and keeps the size that it returns."""

    function: str
    tables: list[Buffer]
    arguments: list[Expr]
    result: Expr
