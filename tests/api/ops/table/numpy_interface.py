"""`tf.experimental.numpy`. Compiling is the cost, so a row has many functions."""

import numpy as np
from api.ops.rows import BOOL, INDICES, WIDE_FLOATS, Index, Row, T

MIXED = (*WIDE_FLOATS, *INDICES)
X, Y, MATRIX, CUBE = T("A B"), T("B"), T("A B"), T("A B C")


def group(names, call, *inputs, dtypes=WIDE_FLOATS, gradients=1, **options):
    """Make a row of `call(np, *inputs)`, which NumPy itself must agree with."""
    options.setdefault("like", lambda *xs: call(np, *xs))
    public = " ".join(f"experimental.numpy.{name}" for name in names.split())

    def run(tf, *xs):
        return call(tf.experimental.numpy, *xs)

    return Row(public, run, *inputs, dtypes=dtypes, gradients=gradients, **options)


def each(names, *inputs, dtypes=WIDE_FLOATS, gradients=1, tolerance=1, **keywords):
    """Make a row that calls each function with the same arguments."""

    def call(np, *xs):
        return [getattr(np, name)(*xs, **keywords) for name in names.split()]

    return group(names, call, *inputs, dtypes=dtypes, gradients=gradients, tolerance=tolerance)


ROWS = [
    each(
        "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh exp exp2 expm1 log1p sinc deg2rad",
        T("a", -0.9, 0.9),
        tolerance=4,
    ),
    each("log log2 log10 sqrt arccosh cbrt reciprocal rad2deg", T("a", 1.2, 4)),
    each(
        "abs fabs negative positive square sign signbit ceil floor fix around conj real imag angle isreal"
        " iscomplex isfinite isinf isnan isposinf isneginf logical_not copy zeros_like ones_like",
        T("a"),
        dtypes=MIXED,
        gradients=0,
    ),
    each(
        "add subtract multiply divide maximum minimum hypot logaddexp logaddexp2 heaviside arctan2",
        X,
        T("B", 1, 4, "int32"),
    ),
    each(
        "floor_divide mod divmod power equal not_equal less less_equal greater greater_equal logical_and"
        " logical_or logical_xor bitwise_and bitwise_or bitwise_xor gcd lcm",
        T("A B", -20, 20),
        T("B", 1, 7, "uint8"),
        dtypes=INDICES,
    ),
    group(
        "clip where select isclose allclose array_equal nextafter polyval bitwise_not",
        lambda np, x, y: [
            np.clip(x, -1, np.abs(y)),
            np.where(x > 0, x, 2),
            np.select([x > 1, x > y], [x, -x], 5),
            np.bitwise_not(np.isclose(x, y, atol=1)),
            np.allclose(x, x),
            [np.array_equal(x, x), np.array_equal(x, x[1:])],
            np.nextafter(x, y),
            np.polyval([2, 0, 1], x),
        ],
        X,
        Y,
        gradients=0,
    ),
    each("sum prod mean var std max min amax amin ptp nansum nanprod nanmean", CUBE, axis=1, keepdims=True),
    each(
        "sum mean all any count_nonzero argmax argmin cumsum cumprod",
        X,
        dtypes=(*INDICES, *BOOL),
        gradients=0,
    ),
    group(
        "var average diff trace sort argsort",
        lambda np, x, w: [
            np.var(x, 0, ddof=1),
            np.average(x, 1, w, returned=True),
            np.diff(x, 1, 0),
            np.trace(x, 1),
            np.sort(x, None),
            np.argsort(x, 0),
        ],
        T("A+1 B+1"),
        T("B+1", 0.5),
    ),
    group(
        "matmul dot inner vdot outer tensordot einsum kron cross",
        lambda np, x, y, z: [
            [np.matmul(x, y), np.dot(y, y), np.inner(x, x), np.vdot(x, x), np.outer(x, y)],
            [np.tensordot(x, y, 1), np.einsum("ij,j->j", x, y), np.kron(x, y), np.cross(z, z[::-1])],
        ],
        X,
        Y,
        T("3"),
        any_rank=False,
        tolerance=4,
    ),
    group(
        "reshape ravel expand_dims squeeze transpose moveaxis swapaxes flip fliplr flipud rot90 roll"
        " atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to",
        lambda np, x, y: [
            [np.reshape(x, (-1, 1), order="F"), np.ravel(x), np.squeeze(np.expand_dims(x, 1), 1)],
            [np.transpose(x), np.moveaxis(x, 0, -1), np.swapaxes(x, 0, 1), np.flip(x), np.fliplr(x)],
            [
                np.flipud(x),
                np.rot90(x, 3),
                np.roll(x, 2),
                np.atleast_1d(y),
                np.atleast_2d(y),
                np.atleast_3d(y),
            ],
            [list(np.broadcast_arrays(x, y)), np.broadcast_to(y, np.shape(x))],
        ],
        X,
        Y,
        any_rank=False,
    ),
    group(
        "concatenate append stack hstack vstack dstack split hsplit vsplit dsplit tile repeat pad",
        lambda np, x: [
            [np.concatenate([x, x], 1), np.append(x, [1, 2]), np.stack([x, x], -1), np.hstack([x, x])],
            [np.vstack([x, x]), np.dsplit(np.dstack([x, x]), 2), np.split(x, [1]), np.hsplit(x, 2)],
            [np.vsplit(x, 1), np.tile(x, 2), np.repeat(x, 2, 0), np.pad(x, [(1, 0), (1, 1)], "reflect")],
        ],
        T("A+1 4"),
    ),
    group(
        "take take_along_axis nonzero compress ix_ diag diagflat diagonal tril triu",
        lambda np, x, i: [
            [np.take(x, i * 3 - 1, mode="clip"), np.take_along_axis(x, i, 1), list(np.nonzero(x > 0))],
            [np.compress([True], x, 0), list(np.ix_([0, 1], [1])), np.diag(x), np.diagflat(x, 1)],
            [np.diagonal(x, -1), np.tril(x), np.triu(x, 1)],
        ],
        T("A+1 B"),
        Index("A+1 2", "B"),
        any_rank=False,
    ),
    group(
        "array asarray ascontiguousarray zeros ones full full_like arange linspace logspace geomspace eye"
        " identity tri meshgrid vander diag_indices",
        lambda np, x, n: [
            [np.array(x, ndmin=2), np.asarray([x, x], np.int32), np.ascontiguousarray(x), np.zeros((n, 2))],
            [np.ones(n, int), np.full((2,), 1.5), np.full_like(x, 2), np.arange(1, n), np.arange(0, 1, 0.3)],
            [
                np.linspace(x, 4, 3),
                np.logspace(0, 2, 3),
                np.geomspace(1, 8, 4),
                np.eye(2, 3, 1),
                np.identity(2),
            ],
            [np.tri(2), list(np.meshgrid(x, x[1:])), np.vander(x, 3), list(np.diag_indices(2))],
        ],
        T("A", 1, 3),
        Index("", 4),
        gradients=0,
        any_rank=False,
    ),
]
