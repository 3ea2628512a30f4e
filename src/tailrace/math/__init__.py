"""`tf.math`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.math_arithmetic import abs_ as abs
    from tailrace._src.api.math_arithmetic import accumulate_n as accumulate_n
    from tailrace._src.api.math_elementary import acos as acos
    from tailrace._src.api.math_elementary import acosh as acosh
    from tailrace._src.api.math_arithmetic import add as add
    from tailrace._src.api.math_arithmetic import add_n as add_n
    from tailrace._src.api.math_casts import angle as angle
    from tailrace._src.api.math_reductions import argmax as argmax
    from tailrace._src.api.math_reductions import argmin as argmin
    from tailrace._src.api.math_elementary import asin as asin
    from tailrace._src.api.math_elementary import asinh as asinh
    from tailrace._src.api.math_elementary import atan as atan
    from tailrace._src.api.math_elementary import atan2 as atan2
    from tailrace._src.api.math_elementary import atanh as atanh
    from tailrace._src.api.math_special import bessel_i0 as bessel_i0
    from tailrace._src.api.math_special import bessel_i0e as bessel_i0e
    from tailrace._src.api.math_special import bessel_i1 as bessel_i1
    from tailrace._src.api.math_special import bessel_i1e as bessel_i1e
    from tailrace._src.api.math_special import betainc as betainc
    from tailrace._src.api.math_segments import bincount as bincount
    from tailrace._src.api.math_elementary import ceil as ceil
    from tailrace._src.api.math_segments import confusion_matrix as confusion_matrix
    from tailrace._src.api.math_casts import conj as conj
    from tailrace._src.api.math_elementary import cos as cos
    from tailrace._src.api.math_elementary import cosh as cosh
    from tailrace._src.api.math_reductions import count_nonzero as count_nonzero
    from tailrace._src.api.math_reductions import cumprod as cumprod
    from tailrace._src.api.math_reductions import cumsum as cumsum
    from tailrace._src.api.math_reductions import cumulative_logsumexp as cumulative_logsumexp
    from tailrace._src.api.math_special import digamma as digamma
    from tailrace._src.api.math_arithmetic import divide as divide
    from tailrace._src.api.math_arithmetic import divide_no_nan as divide_no_nan
    from tailrace._src.api.math_logic import equal as equal
    from tailrace._src.api.math_special import erf as erf
    from tailrace._src.api.math_special import erfc as erfc
    from tailrace._src.api.math_special import erfcinv as erfcinv
    from tailrace._src.api.math_special import erfinv as erfinv
    from tailrace._src.api.math_elementary import exp as exp
    from tailrace._src.api.math_elementary import expm1 as expm1
    from tailrace._src.api.math_elementary import floor as floor
    from tailrace._src.api.math_arithmetic import floordiv as floordiv
    from tailrace._src.api.math_arithmetic import floormod as floormod
    from tailrace._src.api.math_logic import greater as greater
    from tailrace._src.api.math_logic import greater_equal as greater_equal
    from tailrace._src.api.math_special import igamma as igamma
    from tailrace._src.api.math_special import igammac as igammac
    from tailrace._src.api.math_casts import imag as imag
    from tailrace._src.api.math_ranking import in_top_k as in_top_k
    from tailrace._src.api.math_ranking import invert_permutation as invert_permutation
    from tailrace._src.api.math_logic import is_finite as is_finite
    from tailrace._src.api.math_logic import is_inf as is_inf
    from tailrace._src.api.math_logic import is_nan as is_nan
    from tailrace._src.api.math_reductions import is_non_decreasing as is_non_decreasing
    from tailrace._src.api.math_reductions import is_strictly_increasing as is_strictly_increasing
    from tailrace._src.api.math_clipping import l2_normalize as l2_normalize
    from tailrace._src.api.math_special import lbeta as lbeta
    from tailrace._src.api.math_logic import less as less
    from tailrace._src.api.math_logic import less_equal as less_equal
    from tailrace._src.api.math_special import lgamma as lgamma
    from tailrace._src.api.math_elementary import log as log
    from tailrace._src.api.math_elementary import log1p as log1p
    from tailrace._src.api.math_elementary import log_sigmoid as log_sigmoid
    from tailrace._src.api.nn_activations import log_softmax as log_softmax
    from tailrace._src.api.math_logic import logical_and as logical_and
    from tailrace._src.api.math_logic import logical_not as logical_not
    from tailrace._src.api.math_logic import logical_or as logical_or
    from tailrace._src.api.math_logic import logical_xor as logical_xor
    from tailrace._src.api.math_arithmetic import maximum as maximum
    from tailrace._src.api.math_arithmetic import minimum as minimum
    from tailrace._src.api.math_arithmetic import floormod as mod
    from tailrace._src.api.math_arithmetic import multiply as multiply
    from tailrace._src.api.math_arithmetic import multiply_no_nan as multiply_no_nan
    from tailrace._src.api.math_special import ndtri as ndtri
    from tailrace._src.api.math_arithmetic import negative as negative
    from tailrace._src.api.math_arithmetic import nextafter as nextafter
    from tailrace._src.api.math_logic import not_equal as not_equal
    from tailrace._src.api.math_special import polygamma as polygamma
    from tailrace._src.api.math_arithmetic import polyval as polyval
    from tailrace._src.api.math_arithmetic import pow_ as pow
    from tailrace._src.api.math_casts import real as real
    from tailrace._src.api.math_arithmetic import reciprocal as reciprocal
    from tailrace._src.api.math_arithmetic import reciprocal_no_nan as reciprocal_no_nan
    from tailrace._src.api.math_reductions import reduce_all as reduce_all
    from tailrace._src.api.math_reductions import reduce_any as reduce_any
    from tailrace._src.api.math_reductions import reduce_euclidean_norm as reduce_euclidean_norm
    from tailrace._src.api.math_reductions import reduce_logsumexp as reduce_logsumexp
    from tailrace._src.api.math_reductions import reduce_max as reduce_max
    from tailrace._src.api.math_reductions import reduce_mean as reduce_mean
    from tailrace._src.api.math_reductions import reduce_min as reduce_min
    from tailrace._src.api.math_reductions import reduce_prod as reduce_prod
    from tailrace._src.api.math_reductions import reduce_std as reduce_std
    from tailrace._src.api.math_reductions import reduce_sum as reduce_sum
    from tailrace._src.api.math_reductions import reduce_variance as reduce_variance
    from tailrace._src.api.math_elementary import rint as rint
    from tailrace._src.api.math_elementary import round_ as round
    from tailrace._src.api.math_elementary import rsqrt as rsqrt
    from tailrace._src.api.math_arithmetic import scalar_mul as scalar_mul
    from tailrace._src.api.math_segments import segment_max as segment_max
    from tailrace._src.api.math_segments import segment_mean as segment_mean
    from tailrace._src.api.math_segments import segment_min as segment_min
    from tailrace._src.api.math_segments import segment_prod as segment_prod
    from tailrace._src.api.math_segments import segment_sum as segment_sum
    from tailrace._src.api.math_elementary import sigmoid as sigmoid
    from tailrace._src.api.math_arithmetic import sign as sign
    from tailrace._src.api.math_elementary import sin as sin
    from tailrace._src.api.math_elementary import sinh as sinh
    from tailrace._src.api.nn_activations import softmax as softmax
    from tailrace._src.api.math_elementary import softplus as softplus
    from tailrace._src.api.nn_activations import softsign as softsign
    from tailrace.math import special as special
    from tailrace._src.api.math_elementary import sqrt as sqrt
    from tailrace._src.api.math_arithmetic import square as square
    from tailrace._src.api.math_arithmetic import squared_difference as squared_difference
    from tailrace._src.api.math_arithmetic import subtract as subtract
    from tailrace._src.api.math_elementary import tan as tan
    from tailrace._src.api.math_elementary import tanh as tanh
    from tailrace._src.api.math_ranking import top_k as top_k
    from tailrace._src.api.math_arithmetic import truediv as truediv
    from tailrace._src.api.math_segments import unsorted_segment_max as unsorted_segment_max
    from tailrace._src.api.math_segments import unsorted_segment_mean as unsorted_segment_mean
    from tailrace._src.api.math_segments import unsorted_segment_min as unsorted_segment_min
    from tailrace._src.api.math_segments import unsorted_segment_prod as unsorted_segment_prod
    from tailrace._src.api.math_segments import unsorted_segment_sqrt_n as unsorted_segment_sqrt_n
    from tailrace._src.api.math_segments import unsorted_segment_sum as unsorted_segment_sum
    from tailrace._src.api.math_elementary import xdivy as xdivy
    from tailrace._src.api.math_elementary import xlog1py as xlog1py
    from tailrace._src.api.math_elementary import xlogy as xlogy
    from tailrace._src.api.math_reductions import zero_fraction as zero_fraction
    from tailrace._src.api.math_special import zeta as zeta

__all__ = [
    "abs",
    "accumulate_n",
    "acos",
    "acosh",
    "add",
    "add_n",
    "angle",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bessel_i0",
    "bessel_i0e",
    "bessel_i1",
    "bessel_i1e",
    "betainc",
    "bincount",
    "ceil",
    "confusion_matrix",
    "conj",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_logsumexp",
    "digamma",
    "divide",
    "divide_no_nan",
    "equal",
    "erf",
    "erfc",
    "erfcinv",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "floordiv",
    "floormod",
    "greater",
    "greater_equal",
    "igamma",
    "igammac",
    "imag",
    "in_top_k",
    "invert_permutation",
    "is_finite",
    "is_inf",
    "is_nan",
    "is_non_decreasing",
    "is_strictly_increasing",
    "l2_normalize",
    "lbeta",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log1p",
    "log_sigmoid",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "multiply_no_nan",
    "ndtri",
    "negative",
    "nextafter",
    "not_equal",
    "polygamma",
    "polyval",
    "pow",
    "real",
    "reciprocal",
    "reciprocal_no_nan",
    "reduce_all",
    "reduce_any",
    "reduce_euclidean_norm",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_std",
    "reduce_sum",
    "reduce_variance",
    "rint",
    "round",
    "rsqrt",
    "scalar_mul",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "softsign",
    "special",
    "sqrt",
    "square",
    "squared_difference",
    "subtract",
    "tan",
    "tanh",
    "top_k",
    "truediv",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
    "xdivy",
    "xlog1py",
    "xlogy",
    "zero_fraction",
    "zeta",
]

_public.install(globals(), {
    "abs": "api.math_arithmetic:abs_",
    "accumulate_n": "api.math_arithmetic:accumulate_n",
    "acos": "api.math_elementary:acos",
    "acosh": "api.math_elementary:acosh",
    "add": "api.math_arithmetic:add",
    "add_n": "api.math_arithmetic:add_n",
    "angle": "api.math_casts:angle",
    "argmax": "api.math_reductions:argmax",
    "argmin": "api.math_reductions:argmin",
    "asin": "api.math_elementary:asin",
    "asinh": "api.math_elementary:asinh",
    "atan": "api.math_elementary:atan",
    "atan2": "api.math_elementary:atan2",
    "atanh": "api.math_elementary:atanh",
    "bessel_i0": "api.math_special:bessel_i0",
    "bessel_i0e": "api.math_special:bessel_i0e",
    "bessel_i1": "api.math_special:bessel_i1",
    "bessel_i1e": "api.math_special:bessel_i1e",
    "betainc": "api.math_special:betainc",
    "bincount": "api.math_segments:bincount",
    "ceil": "api.math_elementary:ceil",
    "confusion_matrix": "api.math_segments:confusion_matrix",
    "conj": "api.math_casts:conj",
    "cos": "api.math_elementary:cos",
    "cosh": "api.math_elementary:cosh",
    "count_nonzero": "api.math_reductions:count_nonzero",
    "cumprod": "api.math_reductions:cumprod",
    "cumsum": "api.math_reductions:cumsum",
    "cumulative_logsumexp": "api.math_reductions:cumulative_logsumexp",
    "digamma": "api.math_special:digamma",
    "divide": "api.math_arithmetic:divide",
    "divide_no_nan": "api.math_arithmetic:divide_no_nan",
    "equal": "api.math_logic:equal",
    "erf": "api.math_special:erf",
    "erfc": "api.math_special:erfc",
    "erfcinv": "api.math_special:erfcinv",
    "erfinv": "api.math_special:erfinv",
    "exp": "api.math_elementary:exp",
    "expm1": "api.math_elementary:expm1",
    "floor": "api.math_elementary:floor",
    "floordiv": "api.math_arithmetic:floordiv",
    "floormod": "api.math_arithmetic:floormod",
    "greater": "api.math_logic:greater",
    "greater_equal": "api.math_logic:greater_equal",
    "igamma": "api.math_special:igamma",
    "igammac": "api.math_special:igammac",
    "imag": "api.math_casts:imag",
    "in_top_k": "api.math_ranking:in_top_k",
    "invert_permutation": "api.math_ranking:invert_permutation",
    "is_finite": "api.math_logic:is_finite",
    "is_inf": "api.math_logic:is_inf",
    "is_nan": "api.math_logic:is_nan",
    "is_non_decreasing": "api.math_reductions:is_non_decreasing",
    "is_strictly_increasing": "api.math_reductions:is_strictly_increasing",
    "l2_normalize": "api.math_clipping:l2_normalize",
    "lbeta": "api.math_special:lbeta",
    "less": "api.math_logic:less",
    "less_equal": "api.math_logic:less_equal",
    "lgamma": "api.math_special:lgamma",
    "log": "api.math_elementary:log",
    "log1p": "api.math_elementary:log1p",
    "log_sigmoid": "api.math_elementary:log_sigmoid",
    "log_softmax": "api.nn_activations:log_softmax",
    "logical_and": "api.math_logic:logical_and",
    "logical_not": "api.math_logic:logical_not",
    "logical_or": "api.math_logic:logical_or",
    "logical_xor": "api.math_logic:logical_xor",
    "maximum": "api.math_arithmetic:maximum",
    "minimum": "api.math_arithmetic:minimum",
    "mod": "api.math_arithmetic:floormod",
    "multiply": "api.math_arithmetic:multiply",
    "multiply_no_nan": "api.math_arithmetic:multiply_no_nan",
    "ndtri": "api.math_special:ndtri",
    "negative": "api.math_arithmetic:negative",
    "nextafter": "api.math_arithmetic:nextafter",
    "not_equal": "api.math_logic:not_equal",
    "polygamma": "api.math_special:polygamma",
    "polyval": "api.math_arithmetic:polyval",
    "pow": "api.math_arithmetic:pow_",
    "real": "api.math_casts:real",
    "reciprocal": "api.math_arithmetic:reciprocal",
    "reciprocal_no_nan": "api.math_arithmetic:reciprocal_no_nan",
    "reduce_all": "api.math_reductions:reduce_all",
    "reduce_any": "api.math_reductions:reduce_any",
    "reduce_euclidean_norm": "api.math_reductions:reduce_euclidean_norm",
    "reduce_logsumexp": "api.math_reductions:reduce_logsumexp",
    "reduce_max": "api.math_reductions:reduce_max",
    "reduce_mean": "api.math_reductions:reduce_mean",
    "reduce_min": "api.math_reductions:reduce_min",
    "reduce_prod": "api.math_reductions:reduce_prod",
    "reduce_std": "api.math_reductions:reduce_std",
    "reduce_sum": "api.math_reductions:reduce_sum",
    "reduce_variance": "api.math_reductions:reduce_variance",
    "rint": "api.math_elementary:rint",
    "round": "api.math_elementary:round_",
    "rsqrt": "api.math_elementary:rsqrt",
    "scalar_mul": "api.math_arithmetic:scalar_mul",
    "segment_max": "api.math_segments:segment_max",
    "segment_mean": "api.math_segments:segment_mean",
    "segment_min": "api.math_segments:segment_min",
    "segment_prod": "api.math_segments:segment_prod",
    "segment_sum": "api.math_segments:segment_sum",
    "sigmoid": "api.math_elementary:sigmoid",
    "sign": "api.math_arithmetic:sign",
    "sin": "api.math_elementary:sin",
    "sinh": "api.math_elementary:sinh",
    "softmax": "api.nn_activations:softmax",
    "softplus": "api.math_elementary:softplus",
    "softsign": "api.nn_activations:softsign",
    "special": "",
    "sqrt": "api.math_elementary:sqrt",
    "square": "api.math_arithmetic:square",
    "squared_difference": "api.math_arithmetic:squared_difference",
    "subtract": "api.math_arithmetic:subtract",
    "tan": "api.math_elementary:tan",
    "tanh": "api.math_elementary:tanh",
    "top_k": "api.math_ranking:top_k",
    "truediv": "api.math_arithmetic:truediv",
    "unsorted_segment_max": "api.math_segments:unsorted_segment_max",
    "unsorted_segment_mean": "api.math_segments:unsorted_segment_mean",
    "unsorted_segment_min": "api.math_segments:unsorted_segment_min",
    "unsorted_segment_prod": "api.math_segments:unsorted_segment_prod",
    "unsorted_segment_sqrt_n": "api.math_segments:unsorted_segment_sqrt_n",
    "unsorted_segment_sum": "api.math_segments:unsorted_segment_sum",
    "xdivy": "api.math_elementary:xdivy",
    "xlog1py": "api.math_elementary:xlog1py",
    "xlogy": "api.math_elementary:xlogy",
    "zero_fraction": "api.math_reductions:zero_fraction",
    "zeta": "api.math_special:zeta",
})
