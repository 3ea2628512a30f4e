"""Special functions, clipping, segments, counting and ranking."""

import numpy as np
import scipy.special as sp
from api.ops.rows import COMPLEX, FLOATS, INDICES, INEXACT, NUMBERS, REALS, WIDE_FLOATS, Index, Row, T

X, POSITIVE, SHAPE, SHARE = T(), T(low=0.2), T("*", 0.5, 5), T(low=0.05, high=0.95)
FIXED = T("*", 0.5, 5, gradient=False)
ORDER = T("*", 0, 3, then=np.round, gradient=False)
ROWS_OF, SORTED_IDS = T("n m"), Index("n", 5, then=np.sort)
ANY_IDS = T("n", -1, 4, "int64")


def by_segment(combine, empty, count=None):
    def reference(data, ids):
        groups = [data[ids == i] for i in range(count or ids.max() + 1)]
        return np.array([combine(g, axis=0) if len(g) else np.full(data.shape[1:], empty) for g in groups])

    return reference


def clipped_together(x, y):
    norm = np.sqrt((x * x).sum() + (y * y).sum())
    return [x * min(1, 2 / norm), y * min(1, 2 / norm), norm]


ROWS = [
    Row("math.lgamma", POSITIVE, like=sp.gammaln),
    Row("math.lgamma", T(low=-2.8, high=-2.2), dtypes=WIDE_FLOATS, like=sp.gammaln),
    Row("math.digamma", POSITIVE, like=sp.psi),
    Row("math.polygamma", ORDER, POSITIVE, dtypes=WIDE_FLOATS, like=sp.polygamma),
    Row("math.zeta", T("*", 1.5, 4, gradient=False), POSITIVE, dtypes=WIDE_FLOATS, like=sp.zeta),
    Row("math.igamma", SHAPE, POSITIVE, dtypes=WIDE_FLOATS, gradients=1, like=sp.gammainc),
    Row("math.igammac", SHAPE, POSITIVE, dtypes=WIDE_FLOATS, gradients=1, like=sp.gammaincc),
    Row("math.igamma", FIXED, POSITIVE, dtypes=WIDE_FLOATS),
    Row("math.betainc", *[T(low=0.5, gradient=False)] * 2, SHARE, dtypes=WIDE_FLOATS, like=sp.betainc),
    Row("math.lbeta", T("n 2", 0.2), dtypes=WIDE_FLOATS, like=lambda x: sp.betaln(*x.T)),
    Row("math.erf", X, like=sp.erf),
    Row("math.erfc", X, like=sp.erfc),
    *(
        Row(f"math.{f}", SHARE, dtypes=WIDE_FLOATS, like=getattr(sp, f))
        for f in ("erfinv", "erfcinv", "ndtri")
    ),
    *(
        Row(f"math.special.bessel_{f}", X, like=getattr(sp, f))
        for f in ("i0", "i1", "i0e", "i1e", "j0", "j1")
    ),
    *(
        Row(f"math.special.bessel_{f}", POSITIVE, like=getattr(sp, f))
        for f in ("k0", "k1", "k0e", "k1e", "y0", "y1")
    ),
    Row("math.special.dawsn", X, dtypes=WIDE_FLOATS, like=sp.dawsn),
    Row(
        "math.nextafter",
        lambda tf, x, y: (tf.math.nextafter(x, y) - x) / tf.abs(x) * 1e6,
        X,
        T("*"),
        dtypes=WIDE_FLOATS,
        gradients=0,
    ),
    Row(
        "math.cumulative_logsumexp", T("a b", -200, 200), axis=1, like=lambda x: np.logaddexp.accumulate(x, 1)
    ),
    Row("math.cumulative_logsumexp", T("a b"), exclusive=True, reverse=True, dtypes=WIDE_FLOATS),
    Row("clip_by_value", X, T("*", -2, 0), T("", 1, 2), dtypes=REALS, like=np.clip),
    Row("clip_by_norm", T("a b"), T("", 1, 9), like=lambda x, c: x * min(1, c / np.linalg.norm(x))),
    Row("clip_by_norm", T("a b"), clip_norm=3.0, axes=[1]),
    Row(
        "clip_by_global_norm",
        lambda tf, x, y: tf.clip_by_global_norm([x, y], 2.0),
        T("a B"),
        T("C"),
        dtypes=WIDE_FLOATS,
        like=clipped_together,
    ),
    Row("linalg.global_norm", lambda tf, x, y: tf.linalg.global_norm([x, None, y]), X, T("C")),
    Row(
        "math.l2_normalize",
        T("a b"),
        axis=1,
        dtypes=INEXACT,
        like=lambda x: x / np.linalg.norm(x, axis=1)[:, None],
    ),
    Row("math.l2_normalize", X, epsilon=4.0, dtypes=FLOATS + COMPLEX),
    Row("math.segment_sum", ROWS_OF, SORTED_IDS, dtypes=NUMBERS, like=by_segment(np.sum, 0)),
    Row(
        "math.segment_prod",
        T("n m", -1.5, 1.5),
        SORTED_IDS,
        dtypes=WIDE_FLOATS + INDICES,
        like=by_segment(np.prod, 1),
    ),
    Row("math.segment_max", ROWS_OF, SORTED_IDS, dtypes=REALS, like=by_segment(np.max, 0)),
    Row("math.segment_min", T("n"), SORTED_IDS, dtypes=REALS, like=by_segment(np.min, 0)),
    Row("math.segment_mean", ROWS_OF, SORTED_IDS, dtypes=INEXACT + INDICES, like=by_segment(np.mean, 0)),
    Row(
        "math.unsorted_segment_sum",
        ROWS_OF,
        ANY_IDS,
        num_segments=5,
        dtypes=NUMBERS,
        like=by_segment(np.sum, 0, 5),
    ),
    Row("math.unsorted_segment_sum", T("a b c"), Index("a b", 3), T("", 3, 6, "int32"), tolerance=3),
    Row(
        "math.unsorted_segment_prod",
        T("n m", -1.5, 1.5),
        ANY_IDS,
        num_segments=4,
        dtypes=WIDE_FLOATS,
        like=by_segment(np.prod, 1, 4),
    ),
    Row("math.unsorted_segment_max", ROWS_OF, ANY_IDS, num_segments=4, dtypes=REALS),
    Row("math.unsorted_segment_min", T("n"), ANY_IDS, num_segments=4, dtypes=REALS),
    Row(
        "math.unsorted_segment_mean",
        ROWS_OF,
        ANY_IDS,
        num_segments=4,
        dtypes=FLOATS + INDICES,
        like=by_segment(np.mean, 0, 4),
    ),
    Row("math.unsorted_segment_sqrt_n", ROWS_OF, ANY_IDS, num_segments=4),
    Row("math.bincount", T(low=0, high=9), dtypes=INDICES, like=lambda x: np.bincount(x.ravel())),
    Row(
        "math.bincount",
        Index("n", 9),
        T("n"),
        minlength=3,
        maxlength=6,
        dtypes=WIDE_FLOATS + INDICES,
        gradients=0,
    ),
    Row("math.bincount", T("a b", 0, 5), axis=-1, binary_output=True, dtype="float32", dtypes=INDICES),
    Row("math.confusion_matrix", T("n", 0, 4), T("n", 0, 3), dtypes=INDICES),
    Row(
        "math.confusion_matrix",
        lambda tf, a, b, w: tf.math.confusion_matrix(a, b, 5, w, w.dtype),
        Index("n", 4),
        Index("n", 4),
        T("n"),
        dtypes=WIDE_FLOATS,
    ),
    Row(
        "histogram_fixed_width",
        X,
        value_range=[-2, 2],
        nbins=8,
        dtypes=WIDE_FLOATS + INDICES,
        like=lambda x: np.histogram(x.clip(-2, 2), 8, (-2, 2))[0],
    ),
    Row("histogram_fixed_width_bins", X, value_range=[-2.0, 2.0], nbins=8, dtypes=["float32"]),
    Row(
        "math.top_k",
        T("... n+2"),
        k=2,
        dtypes=REALS,
        like=lambda x: [np.sort(x)[..., :-3:-1], np.argsort(-x.astype(float), kind="stable")[..., :2]],
    ),
    Row("math.top_k", T("a N"), T("", 0, "N+1", "int32"), index_type="int64"),
    Row("math.in_top_k", T("n", -1, "M+1", "int32"), T("n M"), k=2, dtypes=["float32"]),
    Row("math.invert_permutation", T("n", 0, 99, then=np.argsort), dtypes=INDICES, like=np.argsort),
]
