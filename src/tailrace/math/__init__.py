"""`tf.math`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.math.arithmetic import abs_ as _abs; abs = _abs
    from tailrace._src.api.math.arithmetic import accumulate_n as accumulate_n
    from tailrace._src.api.math.elementary import acos as acos
    from tailrace._src.api.math.elementary import acosh as acosh
    from tailrace._src.api.math.arithmetic import add as add
    from tailrace._src.api.math.arithmetic import add_n as add_n
    from tailrace._src.api.math.casts import angle as angle
    from tailrace._src.api.math.reductions import argmax as argmax
    from tailrace._src.api.math.reductions import argmin as argmin
    from tailrace._src.api.math.elementary import asin as asin
    from tailrace._src.api.math.elementary import asinh as asinh
    from tailrace._src.api.math.elementary import atan as atan
    from tailrace._src.api.math.elementary import atan2 as atan2
    from tailrace._src.api.math.elementary import atanh as atanh
    from tailrace._src.api.math.special import bessel_i0 as bessel_i0
    from tailrace._src.api.math.special import bessel_i0e as bessel_i0e
    from tailrace._src.api.math.special import bessel_i1 as bessel_i1
    from tailrace._src.api.math.special import bessel_i1e as bessel_i1e
    from tailrace._src.api.math.special import betainc as betainc
    from tailrace._src.api.math.segments import bincount as bincount
    from tailrace._src.api.math.elementary import ceil as ceil
    from tailrace._src.api.math.segments import confusion_matrix as confusion_matrix
    from tailrace._src.api.math.casts import conj as conj
    from tailrace._src.api.math.elementary import cos as cos
    from tailrace._src.api.math.elementary import cosh as cosh
    from tailrace._src.api.math.reductions import count_nonzero as count_nonzero
    from tailrace._src.api.math.reductions import cumprod as cumprod
    from tailrace._src.api.math.reductions import cumsum as cumsum
    from tailrace._src.api.math.reductions import cumulative_logsumexp as cumulative_logsumexp
    from tailrace._src.api.math.special import digamma as digamma
    from tailrace._src.api.math.arithmetic import divide as divide
    from tailrace._src.api.math.arithmetic import divide_no_nan as divide_no_nan
    from tailrace._src.api.math.logic import equal as equal
    from tailrace._src.api.math.special import erf as erf
    from tailrace._src.api.math.special import erfc as erfc
    from tailrace._src.api.math.special import erfcinv as erfcinv
    from tailrace._src.api.math.special import erfinv as erfinv
    from tailrace._src.api.math.elementary import exp as exp
    from tailrace._src.api.math.elementary import expm1 as expm1
    from tailrace._src.api.math.elementary import floor as floor
    from tailrace._src.api.math.arithmetic import floordiv as floordiv
    from tailrace._src.api.math.arithmetic import floormod as floormod
    from tailrace._src.api.math.logic import greater as greater
    from tailrace._src.api.math.logic import greater_equal as greater_equal
    from tailrace._src.api.math.special import igamma as igamma
    from tailrace._src.api.math.special import igammac as igammac
    from tailrace._src.api.math.casts import imag as imag
    from tailrace._src.api.math.ranking import in_top_k as in_top_k
    from tailrace._src.api.math.ranking import invert_permutation as invert_permutation
    from tailrace._src.api.math.logic import is_finite as is_finite
    from tailrace._src.api.math.logic import is_inf as is_inf
    from tailrace._src.api.math.logic import is_nan as is_nan
    from tailrace._src.api.math.reductions import is_non_decreasing as is_non_decreasing
    from tailrace._src.api.math.reductions import is_strictly_increasing as is_strictly_increasing
    from tailrace._src.api.math.clipping import l2_normalize as l2_normalize
    from tailrace._src.api.math.special import lbeta as lbeta
    from tailrace._src.api.math.logic import less as less
    from tailrace._src.api.math.logic import less_equal as less_equal
    from tailrace._src.api.math.special import lgamma as lgamma
    from tailrace._src.api.math.elementary import log as log
    from tailrace._src.api.math.elementary import log1p as log1p
    from tailrace._src.api.math.elementary import log_sigmoid as log_sigmoid
    from tailrace._src.api.nn.activations import log_softmax as log_softmax
    from tailrace._src.api.math.logic import logical_and as logical_and
    from tailrace._src.api.math.logic import logical_not as logical_not
    from tailrace._src.api.math.logic import logical_or as logical_or
    from tailrace._src.api.math.logic import logical_xor as logical_xor
    from tailrace._src.api.math.arithmetic import maximum as maximum
    from tailrace._src.api.math.arithmetic import minimum as minimum
    from tailrace._src.api.math.arithmetic import floormod as _mod; mod = _mod
    from tailrace._src.api.math.arithmetic import multiply as multiply
    from tailrace._src.api.math.arithmetic import multiply_no_nan as multiply_no_nan
    from tailrace._src.api.math.special import ndtri as ndtri
    from tailrace._src.api.math.arithmetic import negative as negative
    from tailrace._src.api.math.arithmetic import nextafter as nextafter
    from tailrace._src.api.math.logic import not_equal as not_equal
    from tailrace._src.api.math.special import polygamma as polygamma
    from tailrace._src.api.math.arithmetic import polyval as polyval
    from tailrace._src.api.math.arithmetic import pow_ as _pow; pow = _pow
    from tailrace._src.api.math.casts import real as real
    from tailrace._src.api.math.arithmetic import reciprocal as reciprocal
    from tailrace._src.api.math.arithmetic import reciprocal_no_nan as reciprocal_no_nan
    from tailrace._src.api.math.reductions import reduce_all as reduce_all
    from tailrace._src.api.math.reductions import reduce_any as reduce_any
    from tailrace._src.api.math.reductions import reduce_euclidean_norm as reduce_euclidean_norm
    from tailrace._src.api.math.reductions import reduce_logsumexp as reduce_logsumexp
    from tailrace._src.api.math.reductions import reduce_max as reduce_max
    from tailrace._src.api.math.reductions import reduce_mean as reduce_mean
    from tailrace._src.api.math.reductions import reduce_min as reduce_min
    from tailrace._src.api.math.reductions import reduce_prod as reduce_prod
    from tailrace._src.api.math.reductions import reduce_std as reduce_std
    from tailrace._src.api.math.reductions import reduce_sum as reduce_sum
    from tailrace._src.api.math.reductions import reduce_variance as reduce_variance
    from tailrace._src.api.math.elementary import rint as rint
    from tailrace._src.api.math.elementary import round_ as _round; round = _round
    from tailrace._src.api.math.elementary import rsqrt as rsqrt
    from tailrace._src.api.math.arithmetic import scalar_mul as scalar_mul
    from tailrace._src.api.math.segments import segment_max as segment_max
    from tailrace._src.api.math.segments import segment_mean as segment_mean
    from tailrace._src.api.math.segments import segment_min as segment_min
    from tailrace._src.api.math.segments import segment_prod as segment_prod
    from tailrace._src.api.math.segments import segment_sum as segment_sum
    from tailrace._src.api.math.elementary import sigmoid as sigmoid
    from tailrace._src.api.math.arithmetic import sign as sign
    from tailrace._src.api.math.elementary import sin as sin
    from tailrace._src.api.math.elementary import sinh as sinh
    from tailrace._src.api.math.sobol import sobol_sample as sobol_sample
    from tailrace._src.api.nn.activations import softmax as softmax
    from tailrace._src.api.math.elementary import softplus as softplus
    from tailrace._src.api.nn.activations import softsign as softsign
    from tailrace.math import special as special
    from tailrace._src.api.math.elementary import sqrt as sqrt
    from tailrace._src.api.math.arithmetic import square as square
    from tailrace._src.api.math.arithmetic import squared_difference as squared_difference
    from tailrace._src.api.math.arithmetic import subtract as subtract
    from tailrace._src.api.math.elementary import tan as tan
    from tailrace._src.api.math.elementary import tanh as tanh
    from tailrace._src.api.math.ranking import top_k as top_k
    from tailrace._src.api.math.arithmetic import truediv as truediv
    from tailrace._src.api.math.segments import unsorted_segment_max as unsorted_segment_max
    from tailrace._src.api.math.segments import unsorted_segment_mean as unsorted_segment_mean
    from tailrace._src.api.math.segments import unsorted_segment_min as unsorted_segment_min
    from tailrace._src.api.math.segments import unsorted_segment_prod as unsorted_segment_prod
    from tailrace._src.api.math.segments import unsorted_segment_sqrt_n as unsorted_segment_sqrt_n
    from tailrace._src.api.math.segments import unsorted_segment_sum as unsorted_segment_sum
    from tailrace._src.api.math.elementary import xdivy as xdivy
    from tailrace._src.api.math.elementary import xlog1py as xlog1py
    from tailrace._src.api.math.elementary import xlogy as xlogy
    from tailrace._src.api.math.reductions import zero_fraction as zero_fraction
    from tailrace._src.api.math.special import zeta as zeta

_public.install(globals(), {
    "abs": "api.math.arithmetic:abs_",
    "accumulate_n": "api.math.arithmetic:accumulate_n",
    "acos": "api.math.elementary:acos",
    "acosh": "api.math.elementary:acosh",
    "add": "api.math.arithmetic:add",
    "add_n": "api.math.arithmetic:add_n",
    "angle": "api.math.casts:angle",
    "argmax": "api.math.reductions:argmax",
    "argmin": "api.math.reductions:argmin",
    "asin": "api.math.elementary:asin",
    "asinh": "api.math.elementary:asinh",
    "atan": "api.math.elementary:atan",
    "atan2": "api.math.elementary:atan2",
    "atanh": "api.math.elementary:atanh",
    "bessel_i0": "api.math.special:bessel_i0",
    "bessel_i0e": "api.math.special:bessel_i0e",
    "bessel_i1": "api.math.special:bessel_i1",
    "bessel_i1e": "api.math.special:bessel_i1e",
    "betainc": "api.math.special:betainc",
    "bincount": "api.math.segments:bincount",
    "ceil": "api.math.elementary:ceil",
    "confusion_matrix": "api.math.segments:confusion_matrix",
    "conj": "api.math.casts:conj",
    "cos": "api.math.elementary:cos",
    "cosh": "api.math.elementary:cosh",
    "count_nonzero": "api.math.reductions:count_nonzero",
    "cumprod": "api.math.reductions:cumprod",
    "cumsum": "api.math.reductions:cumsum",
    "cumulative_logsumexp": "api.math.reductions:cumulative_logsumexp",
    "digamma": "api.math.special:digamma",
    "divide": "api.math.arithmetic:divide",
    "divide_no_nan": "api.math.arithmetic:divide_no_nan",
    "equal": "api.math.logic:equal",
    "erf": "api.math.special:erf",
    "erfc": "api.math.special:erfc",
    "erfcinv": "api.math.special:erfcinv",
    "erfinv": "api.math.special:erfinv",
    "exp": "api.math.elementary:exp",
    "expm1": "api.math.elementary:expm1",
    "floor": "api.math.elementary:floor",
    "floordiv": "api.math.arithmetic:floordiv",
    "floormod": "api.math.arithmetic:floormod",
    "greater": "api.math.logic:greater",
    "greater_equal": "api.math.logic:greater_equal",
    "igamma": "api.math.special:igamma",
    "igammac": "api.math.special:igammac",
    "imag": "api.math.casts:imag",
    "in_top_k": "api.math.ranking:in_top_k",
    "invert_permutation": "api.math.ranking:invert_permutation",
    "is_finite": "api.math.logic:is_finite",
    "is_inf": "api.math.logic:is_inf",
    "is_nan": "api.math.logic:is_nan",
    "is_non_decreasing": "api.math.reductions:is_non_decreasing",
    "is_strictly_increasing": "api.math.reductions:is_strictly_increasing",
    "l2_normalize": "api.math.clipping:l2_normalize",
    "lbeta": "api.math.special:lbeta",
    "less": "api.math.logic:less",
    "less_equal": "api.math.logic:less_equal",
    "lgamma": "api.math.special:lgamma",
    "log": "api.math.elementary:log",
    "log1p": "api.math.elementary:log1p",
    "log_sigmoid": "api.math.elementary:log_sigmoid",
    "log_softmax": "api.nn.activations:log_softmax",
    "logical_and": "api.math.logic:logical_and",
    "logical_not": "api.math.logic:logical_not",
    "logical_or": "api.math.logic:logical_or",
    "logical_xor": "api.math.logic:logical_xor",
    "maximum": "api.math.arithmetic:maximum",
    "minimum": "api.math.arithmetic:minimum",
    "mod": "api.math.arithmetic:floormod",
    "multiply": "api.math.arithmetic:multiply",
    "multiply_no_nan": "api.math.arithmetic:multiply_no_nan",
    "ndtri": "api.math.special:ndtri",
    "negative": "api.math.arithmetic:negative",
    "nextafter": "api.math.arithmetic:nextafter",
    "not_equal": "api.math.logic:not_equal",
    "polygamma": "api.math.special:polygamma",
    "polyval": "api.math.arithmetic:polyval",
    "pow": "api.math.arithmetic:pow_",
    "real": "api.math.casts:real",
    "reciprocal": "api.math.arithmetic:reciprocal",
    "reciprocal_no_nan": "api.math.arithmetic:reciprocal_no_nan",
    "reduce_all": "api.math.reductions:reduce_all",
    "reduce_any": "api.math.reductions:reduce_any",
    "reduce_euclidean_norm": "api.math.reductions:reduce_euclidean_norm",
    "reduce_logsumexp": "api.math.reductions:reduce_logsumexp",
    "reduce_max": "api.math.reductions:reduce_max",
    "reduce_mean": "api.math.reductions:reduce_mean",
    "reduce_min": "api.math.reductions:reduce_min",
    "reduce_prod": "api.math.reductions:reduce_prod",
    "reduce_std": "api.math.reductions:reduce_std",
    "reduce_sum": "api.math.reductions:reduce_sum",
    "reduce_variance": "api.math.reductions:reduce_variance",
    "rint": "api.math.elementary:rint",
    "round": "api.math.elementary:round_",
    "rsqrt": "api.math.elementary:rsqrt",
    "scalar_mul": "api.math.arithmetic:scalar_mul",
    "segment_max": "api.math.segments:segment_max",
    "segment_mean": "api.math.segments:segment_mean",
    "segment_min": "api.math.segments:segment_min",
    "segment_prod": "api.math.segments:segment_prod",
    "segment_sum": "api.math.segments:segment_sum",
    "sigmoid": "api.math.elementary:sigmoid",
    "sign": "api.math.arithmetic:sign",
    "sin": "api.math.elementary:sin",
    "sinh": "api.math.elementary:sinh",
    "sobol_sample": "api.math.sobol:sobol_sample",
    "softmax": "api.nn.activations:softmax",
    "softplus": "api.math.elementary:softplus",
    "softsign": "api.nn.activations:softsign",
    "special": "",
    "sqrt": "api.math.elementary:sqrt",
    "square": "api.math.arithmetic:square",
    "squared_difference": "api.math.arithmetic:squared_difference",
    "subtract": "api.math.arithmetic:subtract",
    "tan": "api.math.elementary:tan",
    "tanh": "api.math.elementary:tanh",
    "top_k": "api.math.ranking:top_k",
    "truediv": "api.math.arithmetic:truediv",
    "unsorted_segment_max": "api.math.segments:unsorted_segment_max",
    "unsorted_segment_mean": "api.math.segments:unsorted_segment_mean",
    "unsorted_segment_min": "api.math.segments:unsorted_segment_min",
    "unsorted_segment_prod": "api.math.segments:unsorted_segment_prod",
    "unsorted_segment_sqrt_n": "api.math.segments:unsorted_segment_sqrt_n",
    "unsorted_segment_sum": "api.math.segments:unsorted_segment_sum",
    "xdivy": "api.math.elementary:xdivy",
    "xlog1py": "api.math.elementary:xlog1py",
    "xlogy": "api.math.elementary:xlogy",
    "zero_fraction": "api.math.reductions:zero_fraction",
    "zeta": "api.math.special:zeta",
})
