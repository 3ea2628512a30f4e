"""Transposes, diagonals and bands of matrices.

Diagonal `k` is `k` places above the main one. A band of diagonals is packed as rows, highest first, and
`align` says at which end the shorter ones above and below the main diagonal start.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tailrace._src.core import dtypes
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import NotStaticError, ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.core.types import is_static
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.rank_rules import ShapeRule, known_shape, rank_like
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg import matrices as mx
from tailrace._src.primitives.linalg.matmul import adjoint as conjugate_transpose
from tailrace._src.primitives.linalg.matmul import transposed
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import (
    Size,
    as_size,
    as_sizes,
    choose,
    dim,
    dims,
    expect,
    expect_same,
    is_known,
    larger,
    minus,
    product,
    same_size,
    smaller,
    total,
)
from tailrace._src.values.gradients import new_source

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


class _Band(NamedTuple):
    """The diagonals from `low` to `high`."""

    low: Size
    high: Size
    align: str

    @classmethod
    def of(cls, k: Any, align: str, name: str) -> _Band:
        ends = as_sizes(k)
        if len(ends) == 2 and not all(map(is_known, ends)):
            raise NotStaticError(f"{name}: a pair of diagonals must be known while tracing.")
        if len(ends) not in (1, 2) or (len(ends) == 2 and ends[0] > ends[1]):
            raise rejection(ShapeError(f"`k` must be one diagonal, or a lower and a higher: {ends}"), name)
        if align not in _ALIGNMENTS:
            raise rejection(ShapeError(f"`align` must be one of {_ALIGNMENTS}, got {align!r}"), name)
        return cls(ends[0], ends[-1], align)

    @property
    def packed_rank(self) -> int:
        """How many axes hold the diagonals of one matrix."""
        return 1 if same_size(self.low, self.high) else 2

    @property
    def corner(self) -> tuple[Size, Size]:
        """The row and column at which the longest diagonal starts."""
        return larger(-self.high, 0), larger(self.low, 0)

    def longest(self, m: Size, n: Size) -> Size:
        row, column = self.corner
        return larger(smaller(minus(m, row), minus(n, column)), 0)

    def inside(self, x: Tensor, m: Size, n: Size, name: str) -> Tensor:
        """Return `x`, if an `m` by `n` matrix has these diagonals."""
        for k in (self.low, self.high)[: self.packed_rank]:
            ok = is_known(k, 0) or ((-m < k) & (k < n)) | (k == 0)
            x = expect(x, ok, name, "diagonal {} is out of bounds for {} rows and {} columns", k, m, n)
        return x

    def indents(self, k: Tensor, m: Size, n: Size) -> Tensor:
        """Return how much padding comes before each of the diagonals `k` when it is packed."""
        spare = self.longest(m, n) - ew.minimum(m + ew.minimum(k, 0), n - ew.maximum(k, 0))
        right = ((k > 0) & self.align.startswith("RIGHT")) | ((k < 0) & self.align.endswith("RIGHT"))
        return ew.select(right, spare, 0)

    def placed(self, packed: Tensor, background: Tensor, m: Size, n: Size) -> Tensor:
        """Return `m` by `n` matrices that have the packed diagonals, and `background` elsewhere."""
        k, outer = mx.offsets(m, n), [0] * (rank_of(packed) - 1)
        if self.packed_rank == 1:
            # Each column holds at most one element, so padding lines them up and nothing is gathered.
            before = self.corner[1]
            row = ix.pad(packed, [*outer, before], [*outer, minus(minus(n, before), dim(packed, -1))])
            return ew.select(k == self.low, mx.as_row(row), background)
        inside = (k >= self.low) & (k <= self.high)
        place = ew.minimum(ix.positions(k, 0), ix.positions(k, 1)) + self.indents(k, m, n)
        index = [ew.select(inside, self.high - k, 0), ew.select(inside, place, 0)]
        return ew.select(inside, gather(packed, index, rank_of(packed) - 2), background)

    def packed(self, value: Any, hint: Any, name: str) -> Tensor:
        """Convert packed diagonals."""
        x = convert(value, hint=hint)
        if rank_of(x) < self.packed_rank:
            raise rejection(ShapeError(f"the diagonals must have rank {self.packed_rank} or more"), name)
        if self.packed_rank == 1:
            return x
        count, found = self.high - self.low + 1, dim(x, -2)
        return expect(x, found == count, name, "`k` names {} diagonals, but {} are given", count, found)


def _padding(value: Any, dtype: dtypes.DType) -> Tensor:
    # The default also serves strings.
    return ix.zero(dtype) if is_known(value, 0) else convert(value, dtype)


@op
def diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Return matrices that have these diagonals, and `padding_value` elsewhere."""
    band = _Band.of(k, align, "diag")
    packed = band.packed(diagonal, None, "diag")
    rows, columns = as_size(num_rows), as_size(num_cols)
    fewest_rows, fewest_columns = (total([dim(packed, -1), start]) for start in band.corner)
    if is_known(rows, -1) and is_known(columns, -1):
        m = n = dim(packed, -1) if is_known(k, 0) else larger(fewest_rows, fewest_columns)
    else:
        m, n = choose(rows == -1, fewest_rows, rows), choose(columns == -1, fewest_columns, columns)
        ok = (m >= fewest_rows) & (n >= fewest_columns) & ((m == fewest_rows) | (n == fewest_columns))
        message = "a matrix of {} rows and {} columns does not have diagonals of length {}"
        packed = expect(packed, ok, "diag", message, m, n, dim(packed, -1))
    return band.placed(packed, _padding(padding_value, packed.dtype), m, n)


@op
def diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Return one diagonal of each matrix, or a band of them."""
    (x,) = mx.as_matrices("diag_part", input, kinds=ew.ANY)
    band, (m, n) = _Band.of(k, align, "diag_part"), dims(x)[-2:]
    x, place = band.inside(x, m, n, "diag_part"), ix.iota(band.longest(m, n))
    if band.packed_rank == 1:
        return gather(x, [place + start for start in band.corner], rank_of(x) - 2)
    each = mx.as_column(band.high - ix.iota(band.high - band.low + 1))
    place = place - band.indents(each, m, n)
    row, column = place + ew.maximum(-each, 0), place + ew.maximum(each, 0)
    inside = (place >= 0) & (row < m) & (column < n)
    found = gather(x, [ew.select(inside, row, 0), ew.select(inside, column, 0)], rank_of(x) - 2)
    return ew.select(inside, found, _padding(padding_value, x.dtype))


def _rank_around_diagonal(call: Any) -> ShapeRule:
    """A band has an axis for its diagonals, and one diagonal has none."""
    ends = as_sizes(call.k) if is_static(known_shape(call.k)) else ()
    if not ends or not all(map(is_known, ends)):
        return None
    return rank_like("diagonal", 1 if ends[0] == ends[-1] else 0)


@op(input=_rank_around_diagonal, result="input")
def set_diag(
    input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Return the matrices with one diagonal, or a band of them, replaced."""
    (x,) = mx.as_matrices("set_diag", input, kinds=ew.ANY)
    band, (*outer, m, n) = _Band.of(k, align, "set_diag"), dims(x)
    packed = band.packed(diagonal, x.dtype, "set_diag")
    if rank_of(packed) != len(outer) + band.packed_rank:
        raise rejection(ShapeError(f"diagonals of shape {packed.shape} do not fit {x.shape}"), "set_diag")
    shape = (*outer, *dims(packed)[len(outer) : -1], band.longest(m, n))
    packed = band.inside(packed, m, n, "set_diag")
    packed = expect_same(packed, dims(packed), shape, "set_diag", "the given and the replaced diagonals")
    return band.placed(packed, x, m, n)


@op(num_lower=0, num_upper=0, result="input")
def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keep this many diagonals below and above the main one, or all if the number is negative."""
    (x,) = mx.as_matrices("band_part", input, kinds=ew.ANY)
    k, (m, n) = mx.offsets_in(x), dims(x)[-2:]
    for count, limit, distance in ((as_size(num_lower), m, -k), (as_size(num_upper), n, k)):
        if (count < 0) is not True:
            ok = is_known(count, 0) or count <= limit
            x = expect(x, ok, "band_part", "cannot keep {} diagonals of a side of length {}", count, limit)
            keep = distance <= count
            x = ew.select(keep if is_known(count) else keep | (count < 0), x, ix.zero(x.dtype))
    return new_source(x, input)


@op
def trace(x: Any, name: str | None = None) -> Tensor:
    """Return the sum of each matrix's main diagonal."""
    (x,) = mx.as_matrices("trace", x, kinds=ew.NUMBERS)
    return reduce(mx.diagonal_of(x), [rank_of(x) - 2])


@op
def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """Return the tensor of twice the rank whose element `[i..., i...]` is `diagonal[i...]`."""
    x = convert(diagonal)
    if rank_of(x) == 0:
        raise rejection(ShapeError("the diagonal must have rank 1 or more"), "tensor_diag")
    return ix.reshape(mx.diagonal_matrix(ix.reshape(x, [product(dims(x))])), dims(x) * 2)


@op
def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """Return the elements `[i..., i...]` of a tensor whose shape is some shape twice."""
    x = convert(input)
    half, odd = divmod(rank_of(x), 2)
    if odd or not half:
        raise rejection(ShapeError(f"the rank must be even and positive: {x.shape}"), "tensor_diag_part")
    shape = dims(x)[half:]
    x = expect_same(x, dims(x)[:half], shape, "tensor_diag_part", "the halves of the shape")
    square = ix.reshape(x, [product(shape)] * 2)
    return ix.reshape(mx.diagonal_of(square), shape)


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swap the last two axes."""
    x = convert(a)
    if x.ndim in (0, 1):
        raise ValueError(f"matrix_transpose: expected matrices, of rank 2 or more, got shape {x.shape}.")
    return conjugate_transpose(x) if conjugate else transposed(x)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """Swap the last two axes and conjugate."""
    return matrix_transpose(matrix, conjugate=True)


EXPORTS = {
    "diag": "linalg.diag",
    "diag_part": "linalg.diag_part",
    "set_diag": "linalg.set_diag",
    "band_part": "linalg.band_part",
    "trace": "linalg.trace",
    "tensor_diag": "linalg.tensor_diag",
    "tensor_diag_part": "linalg.tensor_diag_part",
    "matrix_transpose": "linalg.matrix_transpose",
    "adjoint": "linalg.adjoint",
}
