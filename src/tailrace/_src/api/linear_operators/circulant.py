"""Operators that are constant along their diagonals, whose products are Fourier transforms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from tailrace._src.api.array.creation import ones, range_, zeros_like
from tailrace._src.api.array.gathering import gather
from tailrace._src.api.array.joining import concat, reverse
from tailrace._src.api.linalg import structure
from tailrace._src.api.linear_operators import matrices as mx
from tailrace._src.api.linear_operators.base import Hint, LinearOperator
from tailrace._src.api.linear_operators.specs import make_composite_tensor
from tailrace._src.api.linear_operators.structured import (
    Structured,
    commuting_hints,
)
from tailrace._src.api.math.casts import cast, conj, imag, real
from tailrace._src.api.math.reductions import reduce_mean, reduce_prod, reduce_sum
from tailrace._src.api.signal import fourier
from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.linalg.matrices import epsilon
from tailrace._src.primitives.math import elementwise as ew

_TRANSFORMS = {
    1: (fourier.fft, fourier.ifft),
    2: (fourier.fft2d, fourier.ifft2d),
    3: (fourier.fft3d, fourier.ifft3d),
}


def _as_complex(x: Any, dtype: DType) -> Tensor:
    """Cast to the complex dtype that is as precise as `dtype`."""
    return convert(
        cast(convert(x), dtypes.complex128 if dtype.real_dtype is dtypes.float64 else dtypes.complex64)
    )


def _from_complex(x: Tensor, dtype: DType) -> Tensor:
    return convert(cast(x if dtype.is_complex else real(x), dtype))


class Circulant(Structured):
    """Circular convolution over `block_depth` axes, given the Fourier transform of its kernel."""

    _DEPTH: ClassVar[int]

    def _begin(self, arguments: dict[str, Any]) -> None:
        self._spectrum = mx.kept(arguments["spectrum"], "spectrum", self._DEPTH)
        dtype = mx.inexact(dtypes.as_dtype(arguments["input_output_dtype"]), "input_output_dtype")
        self._start(
            dtype, arguments, is_square=True, is_self_adjoint=not self._spectrum.dtype.is_complex or None
        )

    @property
    def spectrum(self) -> Any:
        """The Fourier transform of the kernel, which holds the eigenvalues."""
        return self._spectrum

    @property
    def block_depth(self) -> int:
        """The number of axes of the convolution."""
        return self._DEPTH

    @property
    def block_shape(self) -> TensorShape:
        """What is known while tracing of the shape of the kernel."""
        return TensorShape(self._grid(mx.static_length))

    def block_shape_tensor(self) -> Tensor:
        """Return the shape of the kernel as an int32 vector."""
        return mx.sizes_tensor(self._grid(mx.length))

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        """Return the kernel: the inverse transform of the spectrum."""
        return _from_complex(self._kernel(), self.dtype)

    def assert_hermitian_spectrum(self, name: str = "assert_hermitian_spectrum") -> None:
        """Raise InvalidArgumentError unless the kernel is real, to within rounding."""
        stray = abs(imag(self._kernel()))
        mx.insist(
            stray < epsilon(stray.dtype) * cast(mx.length(self, -1), stray.dtype),
            "Spectrum was not Hermitian.",
        )

    def _grid(self, measure: mx.Measure) -> list[Any]:
        return [measure(self._spectrum, axis) for axis in range(-self._DEPTH, 0)]

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [mx.product(self._grid(measure))] * 2

    def _kernel(self) -> Tensor:
        return _TRANSFORMS[self._DEPTH][1](_as_complex(self._spectrum, self.dtype))

    def _eigvals(self) -> Tensor:
        return mx.regrouped(_as_complex(self._spectrum, self.dtype), self._DEPTH, [mx.length(self, -1)])

    def _filtered(self, x: Tensor, gains: Tensor) -> Tensor:
        """Multiply the transform of each column by `gains`, which are flat, and transform it back."""
        forward, backward = _TRANSFORMS[self._DEPTH]
        grid = self._grid(mx.length)
        signals = mx.regrouped(structure.matrix_transpose(_as_complex(x, self.dtype)), 1, grid)
        signals = backward(forward(signals) * mx.regrouped(gains, 1, [1, *grid]))
        flat = mx.regrouped(signals, self._DEPTH, [mx.length(self, -1)])
        return _from_complex(structure.matrix_transpose(flat), self.dtype)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._filtered(mx.oriented(x, adjoint_arg), mx.conjugated(self._eigvals(), adjoint))

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._filtered(mx.oriented(rhs, adjoint_arg), 1 / mx.conjugated(self._eigvals(), adjoint))

    def _determinant(self) -> Tensor:
        return _from_complex(reduce_prod(self._eigvals(), -1), self.dtype)

    def _log_abs_determinant(self) -> Tensor:
        return _from_complex(reduce_sum(mx.log_abs(self._eigvals()), -1), self.dtype)

    def _diag_part(self) -> Tensor:
        mean = _from_complex(reduce_mean(self._eigvals(), -1, keepdims=True), self.dtype)
        return mean * ones([mx.length(self, -1)], self.dtype)

    def _singular_values(self) -> Tensor:
        return abs(self._eigvals())

    def _assert_non_singular(self) -> None:
        mx.insist(abs(self._eigvals()) > 0, "Singular operator: the spectrum contained zero values.")

    def _assert_positive_definite(self) -> None:
        mx.insist(
            real(self._eigvals()) > 0, "Not positive definite: the spectrum had non-positive real parts."
        )

    def _assert_self_adjoint(self) -> None:
        mx.insist(ew.equal(imag(self._eigvals()), 0), "Not self-adjoint: the spectrum had imaginary parts.")

    def _with_spectrum(self, spectrum: Tensor, hints: Mapping[str, Any]) -> LinearOperator:
        kinds = LinearOperatorCirculant, LinearOperatorCirculant2D, LinearOperatorCirculant3D
        return kinds[self._DEPTH - 1](spectrum, self.dtype, **hints)

    def _linop_adjoint(self) -> LinearOperator:
        return self._with_spectrum(conj(convert(self._spectrum)), self._hints())

    def _linop_inverse(self) -> LinearOperator:
        return self._with_spectrum(1 / convert(self._spectrum), self._hints())

    def _linop_matmul(self, left_operator: LinearOperator, right_operator: LinearOperator) -> LinearOperator:
        a, b = left_operator, right_operator
        if not (isinstance(a, Circulant) and isinstance(b, Circulant)):
            return super()._linop_matmul(a, b)
        if a.block_shape != b.block_shape or not (a.block_depth == 1 or a.block_shape.is_fully_defined()):
            return super()._linop_matmul(a, b)
        spectrum = _as_complex(a.spectrum, self.dtype) * _as_complex(b.spectrum, self.dtype)
        return self._with_spectrum(spectrum, commuting_hints(a, b))


@make_composite_tensor
class LinearOperatorCirculant(Circulant):
    """A batch of circulant matrices, given the Fourier transforms of their first columns."""

    _DEPTH = 1
    _RANKS: ClassVar = {"spectrum": 1}

    def __init__(
        self,
        spectrum: Any,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant",
    ) -> None:
        self._begin(locals())


@make_composite_tensor
class LinearOperatorCirculant2D(Circulant):
    """Circular convolution of flattened images, given the 2-D Fourier transform of the kernel."""

    _DEPTH = 2
    _RANKS: ClassVar = {"spectrum": 2}

    def __init__(
        self,
        spectrum: Any,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant2D",
    ) -> None:
        self._begin(locals())


@make_composite_tensor
class LinearOperatorCirculant3D(Circulant):
    """Circular convolution of flattened volumes, given the 3-D Fourier transform of the kernel."""

    _DEPTH = 3
    _RANKS: ClassVar = {"spectrum": 3}

    def __init__(
        self,
        spectrum: Any,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str = "LinearOperatorCirculant3D",
    ) -> None:
        self._begin(locals())


@make_composite_tensor
class LinearOperatorToeplitz(Structured):
    """Square matrices with constant diagonals, given the first column and row. `row[..., 0]` is not read."""

    _RANKS: ClassVar = {"col": 1, "row": 1}

    def __init__(
        self,
        col: Any,
        row: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorToeplitz",
    ) -> None:
        self._col = mx.kept(col, "col", 1)
        self._row = mx.kept(row, "row", 1, self._col.dtype)
        mx.check_lengths(
            [mx.static_length(x, -1) for x in (self._col, self._row)], "the sizes of `col` and `row`"
        )
        self._start(self._col.dtype, locals(), is_square=True)

    @property
    def col(self) -> Any:
        """The first column."""
        return self._col

    @property
    def row(self) -> Any:
        """The first row."""
        return self._row

    def _matrix_shape(self, measure: mx.Measure) -> list[Any]:
        return [mx.agreed([measure(self._col, -1), measure(self._row, -1)])] * 2

    def _cycle(self) -> Tensor:
        """Return the first column of a circulant matrix of twice the size, with this in its top left."""
        col, row = convert(self._col), convert(self._row)
        return mx.joined([col, zeros_like(col[..., :1]), reverse(row[..., 1:], [-1])], -1, 1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = _as_complex(mx.oriented(x, adjoint_arg), self.dtype)
        whole = LinearOperatorCirculant(fourier.fft(_as_complex(self._cycle(), self.dtype)), x.dtype)
        padded = whole.matmul(concat([x, zeros_like(x)], -2), adjoint=adjoint)
        return _from_complex(padded[..., : mx.length(self, -1), :], self.dtype)

    def _to_dense(self) -> Tensor:
        size = mx.length(self, -1)
        places = range_(size)
        return gather(self._cycle(), (places[:, None] - places) % (2 * size), axis=-1)

    def _diag_part(self) -> Tensor:
        return self._spread(convert(self._col)[..., :1] * ones([mx.length(self, -1)], self.dtype), 1)


EXPORTS = {
    "LinearOperatorCirculant": "linalg.LinearOperatorCirculant",
    "LinearOperatorCirculant2D": "linalg.LinearOperatorCirculant2D",
    "LinearOperatorCirculant3D": "linalg.LinearOperatorCirculant3D",
    "LinearOperatorToeplitz": "linalg.LinearOperatorToeplitz",
}
