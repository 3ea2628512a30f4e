"""`tf.experimental.numpy`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.numpy.elementwise import absolute as _abs; abs = _abs
    from tailrace._src.api.numpy.elementwise import absolute as absolute
    from tailrace._src.api.numpy.elementwise import add as add
    from tailrace._src.api.numpy.reductions import all_ as _all; all = _all
    from tailrace._src.api.numpy.reductions import allclose as allclose
    from tailrace._src.api.numpy.reductions import amax as amax
    from tailrace._src.api.numpy.reductions import amin as amin
    from tailrace._src.api.numpy.elementwise import angle as angle
    from tailrace._src.api.numpy.reductions import any_ as _any; any = _any
    from tailrace._src.api.numpy.joining import append as append
    from tailrace._src.api.numpy.creation import arange as arange
    from tailrace._src.api.numpy.elementwise import arccos as arccos
    from tailrace._src.api.numpy.elementwise import arccosh as arccosh
    from tailrace._src.api.numpy.elementwise import arcsin as arcsin
    from tailrace._src.api.numpy.elementwise import arcsinh as arcsinh
    from tailrace._src.api.numpy.elementwise import arctan as arctan
    from tailrace._src.api.numpy.elementwise import arctan2 as arctan2
    from tailrace._src.api.numpy.elementwise import arctanh as arctanh
    from tailrace._src.api.numpy.reductions import argmax as argmax
    from tailrace._src.api.numpy.reductions import argmin as argmin
    from tailrace._src.api.numpy.indexing import argsort as argsort
    from tailrace._src.api.numpy.elementwise import around as around
    from tailrace._src.api.numpy.creation import array as array
    from tailrace._src.api.numpy.reductions import array_equal as array_equal
    from tailrace._src.api.numpy.promotion import asarray as _asanyarray; asanyarray = _asanyarray
    from tailrace._src.api.numpy.promotion import asarray as asarray
    from tailrace._src.api.numpy.creation import ascontiguousarray as ascontiguousarray
    from tailrace._src.api.numpy.shaping import atleast_1d as atleast_1d
    from tailrace._src.api.numpy.shaping import atleast_2d as atleast_2d
    from tailrace._src.api.numpy.shaping import atleast_3d as atleast_3d
    from tailrace._src.api.numpy.reductions import average as average
    from tailrace._src.api.numpy.elementwise import bitwise_and as bitwise_and
    from tailrace._src.api.numpy.elementwise import bitwise_not as bitwise_not
    from tailrace._src.api.numpy.elementwise import bitwise_or as bitwise_or
    from tailrace._src.api.numpy.elementwise import bitwise_xor as bitwise_xor
    from tailrace._src.api.numpy.scalar_types import bool_ as bool_
    from tailrace._src.api.numpy.shaping import broadcast_arrays as broadcast_arrays
    from tailrace._src.api.numpy.shaping import broadcast_to as broadcast_to
    from tailrace._src.api.numpy.elementwise import cbrt as cbrt
    from tailrace._src.api.numpy.elementwise import ceil as ceil
    from tailrace._src.api.numpy.elementwise import clip as clip
    from tailrace._src.api.numpy.scalar_types import complex128 as complex128
    from tailrace._src.api.numpy.scalar_types import complex64 as complex64
    from tailrace._src.api.numpy.scalar_types import complex128 as _complex_; complex_ = _complex_
    from tailrace._src.api.numpy.indexing import compress as compress
    from tailrace._src.api.numpy.joining import concatenate as concatenate
    from tailrace._src.api.numpy.elementwise import conjugate as _conj; conj = _conj
    from tailrace._src.api.numpy.elementwise import conjugate as conjugate
    from tailrace._src.api.numpy.creation import copy as copy
    from tailrace._src.api.numpy.elementwise import cos as cos
    from tailrace._src.api.numpy.elementwise import cosh as cosh
    from tailrace._src.api.numpy.reductions import count_nonzero as count_nonzero
    from tailrace._src.api.numpy.products import cross as cross
    from tailrace._src.api.numpy.reductions import cumprod as cumprod
    from tailrace._src.api.numpy.reductions import cumsum as cumsum
    from tailrace._src.api.numpy.elementwise import deg2rad as deg2rad
    from tailrace._src.api.numpy.shaping import diag as diag
    from tailrace._src.api.numpy.creation import diag_indices as diag_indices
    from tailrace._src.api.numpy.shaping import diagflat as diagflat
    from tailrace._src.api.numpy.shaping import diagonal as diagonal
    from tailrace._src.api.numpy.reductions import diff as diff
    from tailrace._src.api.numpy.elementwise import divide as divide
    from tailrace._src.api.numpy.elementwise import divmod_ as _divmod; divmod = _divmod
    from tailrace._src.api.numpy.products import dot as dot
    from tailrace._src.api.numpy.joining import dsplit as dsplit
    from tailrace._src.api.numpy.joining import dstack as dstack
    from tailrace._src.api.numpy.scalar_types import e as e
    from tailrace._src.api.numpy.products import einsum as einsum
    from tailrace._src.api.numpy.creation import zeros as _empty; empty = _empty
    from tailrace._src.api.numpy.creation import zeros_like as _empty_like; empty_like = _empty_like
    from tailrace._src.api.numpy.elementwise import equal as equal
    from tailrace._src.api.numpy.elementwise import exp as exp
    from tailrace._src.api.numpy.elementwise import exp2 as exp2
    from tailrace._src.api.numpy.shaping import expand_dims as expand_dims
    from tailrace._src.api.numpy.behavior import experimental_enable_numpy_behavior as experimental_enable_numpy_behavior
    from tailrace._src.api.numpy.elementwise import expm1 as expm1
    from tailrace._src.api.numpy.creation import eye as eye
    from tailrace._src.api.numpy.elementwise import fabs as fabs
    from tailrace._src.api.numpy.scalar_types import finfo as finfo
    from tailrace._src.api.numpy.elementwise import fix as fix
    from tailrace._src.api.numpy.shaping import flatten as flatten
    from tailrace._src.api.numpy.shaping import flip as flip
    from tailrace._src.api.numpy.shaping import fliplr as fliplr
    from tailrace._src.api.numpy.shaping import flipud as flipud
    from tailrace._src.api.numpy.scalar_types import float16 as float16
    from tailrace._src.api.numpy.scalar_types import float32 as float32
    from tailrace._src.api.numpy.scalar_types import float64 as float64
    from tailrace._src.api.numpy.scalar_types import float64 as _float_; float_ = _float_
    from tailrace._src.api.numpy.elementwise import power as _float_power; float_power = _float_power
    from tailrace._src.api.numpy.elementwise import floor as floor
    from tailrace._src.api.numpy.elementwise import floor_divide as floor_divide
    from tailrace._src.api.numpy.creation import full as full
    from tailrace._src.api.numpy.creation import full_like as full_like
    from tailrace._src.api.numpy.elementwise import gcd as gcd
    from tailrace._src.api.numpy.creation import geomspace as geomspace
    from tailrace._src.api.numpy.elementwise import greater as greater
    from tailrace._src.api.numpy.elementwise import greater_equal as greater_equal
    from tailrace._src.api.numpy.elementwise import heaviside as heaviside
    from tailrace._src.api.numpy.joining import hsplit as hsplit
    from tailrace._src.api.numpy.joining import hstack as hstack
    from tailrace._src.api.numpy.elementwise import hypot as hypot
    from tailrace._src.api.numpy.creation import identity as identity
    from tailrace._src.api.numpy.scalar_types import iinfo as iinfo
    from tailrace._src.api.numpy.elementwise import imag as imag
    from tailrace._src.api.numpy.scalar_types import inexact as inexact
    from tailrace._src.api.numpy.scalar_types import inf as inf
    from tailrace._src.api.numpy.products import inner as inner
    from tailrace._src.api.numpy.scalar_types import int16 as int16
    from tailrace._src.api.numpy.scalar_types import int32 as int32
    from tailrace._src.api.numpy.scalar_types import int64 as int64
    from tailrace._src.api.numpy.scalar_types import int8 as int8
    from tailrace._src.api.numpy.scalar_types import int64 as _int_; int_ = _int_
    from tailrace._src.api.numpy.elementwise import isclose as isclose
    from tailrace._src.api.numpy.elementwise import iscomplex as iscomplex
    from tailrace._src.api.numpy.scalar_types import iscomplexobj as iscomplexobj
    from tailrace._src.api.numpy.elementwise import isfinite as isfinite
    from tailrace._src.api.numpy.elementwise import isinf as isinf
    from tailrace._src.api.numpy.elementwise import isnan as isnan
    from tailrace._src.api.numpy.elementwise import isneginf as isneginf
    from tailrace._src.api.numpy.elementwise import isposinf as isposinf
    from tailrace._src.api.numpy.elementwise import isreal as isreal
    from tailrace._src.api.numpy.scalar_types import isrealobj as isrealobj
    from tailrace._src.api.numpy.scalar_types import isscalar as isscalar
    from tailrace._src.api.numpy.scalar_types import issubdtype as issubdtype
    from tailrace._src.api.numpy.indexing import ix_ as ix_
    from tailrace._src.api.numpy.products import kron as kron
    from tailrace._src.api.numpy.elementwise import lcm as lcm
    from tailrace._src.api.numpy.elementwise import less as less
    from tailrace._src.api.numpy.elementwise import less_equal as less_equal
    from tailrace._src.api.numpy.creation import linspace as linspace
    from tailrace._src.api.numpy.elementwise import log as log
    from tailrace._src.api.numpy.elementwise import log10 as log10
    from tailrace._src.api.numpy.elementwise import log1p as log1p
    from tailrace._src.api.numpy.elementwise import log2 as log2
    from tailrace._src.api.numpy.elementwise import logaddexp as logaddexp
    from tailrace._src.api.numpy.elementwise import logaddexp2 as logaddexp2
    from tailrace._src.api.numpy.elementwise import logical_and as logical_and
    from tailrace._src.api.numpy.elementwise import logical_not as logical_not
    from tailrace._src.api.numpy.elementwise import logical_or as logical_or
    from tailrace._src.api.numpy.elementwise import logical_xor as logical_xor
    from tailrace._src.api.numpy.creation import logspace as logspace
    from tailrace._src.api.numpy.products import matmul as matmul
    from tailrace._src.api.numpy.reductions import max_ as _max; max = _max
    from tailrace._src.api.numpy.elementwise import maximum as maximum
    from tailrace._src.api.numpy.reductions import mean as mean
    from tailrace._src.api.numpy.creation import meshgrid as meshgrid
    from tailrace._src.api.numpy.reductions import min_ as _min; min = _min
    from tailrace._src.api.numpy.elementwise import minimum as minimum
    from tailrace._src.api.numpy.elementwise import mod as mod
    from tailrace._src.api.numpy.shaping import moveaxis as moveaxis
    from tailrace._src.api.numpy.elementwise import multiply as multiply
    from tailrace._src.api.numpy.reductions import nanmean as nanmean
    from tailrace._src.api.numpy.reductions import nanprod as nanprod
    from tailrace._src.api.numpy.reductions import nansum as nansum
    from tailrace._src.api.numpy.scalar_types import ndarray as ndarray
    from tailrace._src.api.numpy.shaping import ndim as ndim
    from tailrace._src.api.numpy.elementwise import negative as negative
    from tailrace._src.api.numpy.scalar_types import newaxis as newaxis
    from tailrace._src.api.numpy.elementwise import nextafter as nextafter
    from tailrace._src.api.numpy.indexing import nonzero as nonzero
    from tailrace._src.api.numpy.elementwise import not_equal as not_equal
    from tailrace._src.api.numpy.scalar_types import object_ as object_
    from tailrace._src.api.numpy.creation import ones as ones
    from tailrace._src.api.numpy.creation import ones_like as ones_like
    from tailrace._src.api.numpy.products import outer as outer
    from tailrace._src.api.numpy.shaping import pad as pad
    from tailrace._src.api.numpy.scalar_types import pi as pi
    from tailrace._src.api.numpy.elementwise import polyval as polyval
    from tailrace._src.api.numpy.elementwise import positive as positive
    from tailrace._src.api.numpy.elementwise import power as power
    from tailrace._src.api.numpy.reductions import prod as prod
    from tailrace._src.api.numpy.scalar_types import promote_types as promote_types
    from tailrace._src.api.numpy.reductions import ptp as ptp
    from tailrace._src.api.numpy.elementwise import rad2deg as rad2deg
    from tailrace.experimental.numpy import random as random
    from tailrace._src.api.numpy.shaping import ravel as ravel
    from tailrace._src.api.numpy.elementwise import real as real
    from tailrace._src.api.numpy.elementwise import reciprocal as reciprocal
    from tailrace._src.api.numpy.elementwise import mod as _remainder; remainder = _remainder
    from tailrace._src.api.numpy.shaping import repeat as repeat
    from tailrace._src.api.numpy.shaping import reshape as reshape
    from tailrace._src.api.numpy.promotion import result_type as result_type
    from tailrace._src.api.numpy.shaping import roll as roll
    from tailrace._src.api.numpy.shaping import rot90 as rot90
    from tailrace._src.api.numpy.elementwise import around as _round; round = _round
    from tailrace._src.api.numpy.indexing import select as select
    from tailrace._src.api.numpy.shaping import shape as shape
    from tailrace._src.api.numpy.elementwise import sign as sign
    from tailrace._src.api.numpy.elementwise import signbit as signbit
    from tailrace._src.api.numpy.elementwise import sin as sin
    from tailrace._src.api.numpy.elementwise import sinc as sinc
    from tailrace._src.api.numpy.elementwise import sinh as sinh
    from tailrace._src.api.numpy.shaping import size as size
    from tailrace._src.api.numpy.indexing import sort as sort
    from tailrace._src.api.numpy.joining import split as split
    from tailrace._src.api.numpy.elementwise import sqrt as sqrt
    from tailrace._src.api.numpy.elementwise import square as square
    from tailrace._src.api.numpy.shaping import squeeze as squeeze
    from tailrace._src.api.numpy.joining import stack as stack
    from tailrace._src.api.numpy.reductions import std as std
    from tailrace._src.api.numpy.scalar_types import string_ as string_
    from tailrace._src.api.numpy.elementwise import subtract as subtract
    from tailrace._src.api.numpy.reductions import sum_ as _sum; sum = _sum
    from tailrace._src.api.numpy.shaping import swapaxes as swapaxes
    from tailrace._src.api.numpy.indexing import take as take
    from tailrace._src.api.numpy.indexing import take_along_axis as take_along_axis
    from tailrace._src.api.numpy.elementwise import tan as tan
    from tailrace._src.api.numpy.elementwise import tanh as tanh
    from tailrace._src.api.numpy.products import tensordot as tensordot
    from tailrace._src.api.numpy.shaping import tile as tile
    from tailrace._src.api.numpy.products import trace as trace
    from tailrace._src.api.numpy.shaping import transpose as transpose
    from tailrace._src.api.numpy.creation import tri as tri
    from tailrace._src.api.numpy.creation import tril as tril
    from tailrace._src.api.numpy.creation import triu as triu
    from tailrace._src.api.numpy.elementwise import divide as _true_divide; true_divide = _true_divide
    from tailrace._src.api.numpy.scalar_types import uint16 as uint16
    from tailrace._src.api.numpy.scalar_types import uint32 as uint32
    from tailrace._src.api.numpy.scalar_types import uint64 as uint64
    from tailrace._src.api.numpy.scalar_types import uint8 as uint8
    from tailrace._src.api.numpy.scalar_types import unicode_ as unicode_
    from tailrace._src.api.numpy.creation import vander as vander
    from tailrace._src.api.numpy.reductions import var as var
    from tailrace._src.api.numpy.products import vdot as vdot
    from tailrace._src.api.numpy.joining import vsplit as vsplit
    from tailrace._src.api.numpy.joining import vstack as vstack
    from tailrace._src.api.numpy.indexing import where as where
    from tailrace._src.api.numpy.creation import zeros as zeros
    from tailrace._src.api.numpy.creation import zeros_like as zeros_like

_public.install(globals(), {
    "abs": "api.numpy.elementwise:absolute",
    "absolute": "api.numpy.elementwise:absolute",
    "add": "api.numpy.elementwise:add",
    "all": "api.numpy.reductions:all_",
    "allclose": "api.numpy.reductions:allclose",
    "amax": "api.numpy.reductions:amax",
    "amin": "api.numpy.reductions:amin",
    "angle": "api.numpy.elementwise:angle",
    "any": "api.numpy.reductions:any_",
    "append": "api.numpy.joining:append",
    "arange": "api.numpy.creation:arange",
    "arccos": "api.numpy.elementwise:arccos",
    "arccosh": "api.numpy.elementwise:arccosh",
    "arcsin": "api.numpy.elementwise:arcsin",
    "arcsinh": "api.numpy.elementwise:arcsinh",
    "arctan": "api.numpy.elementwise:arctan",
    "arctan2": "api.numpy.elementwise:arctan2",
    "arctanh": "api.numpy.elementwise:arctanh",
    "argmax": "api.numpy.reductions:argmax",
    "argmin": "api.numpy.reductions:argmin",
    "argsort": "api.numpy.indexing:argsort",
    "around": "api.numpy.elementwise:around",
    "array": "api.numpy.creation:array",
    "array_equal": "api.numpy.reductions:array_equal",
    "asanyarray": "api.numpy.promotion:asarray",
    "asarray": "api.numpy.promotion:asarray",
    "ascontiguousarray": "api.numpy.creation:ascontiguousarray",
    "atleast_1d": "api.numpy.shaping:atleast_1d",
    "atleast_2d": "api.numpy.shaping:atleast_2d",
    "atleast_3d": "api.numpy.shaping:atleast_3d",
    "average": "api.numpy.reductions:average",
    "bitwise_and": "api.numpy.elementwise:bitwise_and",
    "bitwise_not": "api.numpy.elementwise:bitwise_not",
    "bitwise_or": "api.numpy.elementwise:bitwise_or",
    "bitwise_xor": "api.numpy.elementwise:bitwise_xor",
    "bool_": "api.numpy.scalar_types:bool_",
    "broadcast_arrays": "api.numpy.shaping:broadcast_arrays",
    "broadcast_to": "api.numpy.shaping:broadcast_to",
    "cbrt": "api.numpy.elementwise:cbrt",
    "ceil": "api.numpy.elementwise:ceil",
    "clip": "api.numpy.elementwise:clip",
    "complex128": "api.numpy.scalar_types:complex128",
    "complex64": "api.numpy.scalar_types:complex64",
    "complex_": "api.numpy.scalar_types:complex128",
    "compress": "api.numpy.indexing:compress",
    "concatenate": "api.numpy.joining:concatenate",
    "conj": "api.numpy.elementwise:conjugate",
    "conjugate": "api.numpy.elementwise:conjugate",
    "copy": "api.numpy.creation:copy",
    "cos": "api.numpy.elementwise:cos",
    "cosh": "api.numpy.elementwise:cosh",
    "count_nonzero": "api.numpy.reductions:count_nonzero",
    "cross": "api.numpy.products:cross",
    "cumprod": "api.numpy.reductions:cumprod",
    "cumsum": "api.numpy.reductions:cumsum",
    "deg2rad": "api.numpy.elementwise:deg2rad",
    "diag": "api.numpy.shaping:diag",
    "diag_indices": "api.numpy.creation:diag_indices",
    "diagflat": "api.numpy.shaping:diagflat",
    "diagonal": "api.numpy.shaping:diagonal",
    "diff": "api.numpy.reductions:diff",
    "divide": "api.numpy.elementwise:divide",
    "divmod": "api.numpy.elementwise:divmod_",
    "dot": "api.numpy.products:dot",
    "dsplit": "api.numpy.joining:dsplit",
    "dstack": "api.numpy.joining:dstack",
    "e": "api.numpy.scalar_types:e",
    "einsum": "api.numpy.products:einsum",
    "empty": "api.numpy.creation:zeros",
    "empty_like": "api.numpy.creation:zeros_like",
    "equal": "api.numpy.elementwise:equal",
    "exp": "api.numpy.elementwise:exp",
    "exp2": "api.numpy.elementwise:exp2",
    "expand_dims": "api.numpy.shaping:expand_dims",
    "experimental_enable_numpy_behavior": "api.numpy.behavior:experimental_enable_numpy_behavior",
    "expm1": "api.numpy.elementwise:expm1",
    "eye": "api.numpy.creation:eye",
    "fabs": "api.numpy.elementwise:fabs",
    "finfo": "api.numpy.scalar_types:finfo",
    "fix": "api.numpy.elementwise:fix",
    "flatten": "api.numpy.shaping:flatten",
    "flip": "api.numpy.shaping:flip",
    "fliplr": "api.numpy.shaping:fliplr",
    "flipud": "api.numpy.shaping:flipud",
    "float16": "api.numpy.scalar_types:float16",
    "float32": "api.numpy.scalar_types:float32",
    "float64": "api.numpy.scalar_types:float64",
    "float_": "api.numpy.scalar_types:float64",
    "float_power": "api.numpy.elementwise:power",
    "floor": "api.numpy.elementwise:floor",
    "floor_divide": "api.numpy.elementwise:floor_divide",
    "full": "api.numpy.creation:full",
    "full_like": "api.numpy.creation:full_like",
    "gcd": "api.numpy.elementwise:gcd",
    "geomspace": "api.numpy.creation:geomspace",
    "greater": "api.numpy.elementwise:greater",
    "greater_equal": "api.numpy.elementwise:greater_equal",
    "heaviside": "api.numpy.elementwise:heaviside",
    "hsplit": "api.numpy.joining:hsplit",
    "hstack": "api.numpy.joining:hstack",
    "hypot": "api.numpy.elementwise:hypot",
    "identity": "api.numpy.creation:identity",
    "iinfo": "api.numpy.scalar_types:iinfo",
    "imag": "api.numpy.elementwise:imag",
    "inexact": "api.numpy.scalar_types:inexact",
    "inf": "api.numpy.scalar_types:inf",
    "inner": "api.numpy.products:inner",
    "int16": "api.numpy.scalar_types:int16",
    "int32": "api.numpy.scalar_types:int32",
    "int64": "api.numpy.scalar_types:int64",
    "int8": "api.numpy.scalar_types:int8",
    "int_": "api.numpy.scalar_types:int64",
    "isclose": "api.numpy.elementwise:isclose",
    "iscomplex": "api.numpy.elementwise:iscomplex",
    "iscomplexobj": "api.numpy.scalar_types:iscomplexobj",
    "isfinite": "api.numpy.elementwise:isfinite",
    "isinf": "api.numpy.elementwise:isinf",
    "isnan": "api.numpy.elementwise:isnan",
    "isneginf": "api.numpy.elementwise:isneginf",
    "isposinf": "api.numpy.elementwise:isposinf",
    "isreal": "api.numpy.elementwise:isreal",
    "isrealobj": "api.numpy.scalar_types:isrealobj",
    "isscalar": "api.numpy.scalar_types:isscalar",
    "issubdtype": "api.numpy.scalar_types:issubdtype",
    "ix_": "api.numpy.indexing:ix_",
    "kron": "api.numpy.products:kron",
    "lcm": "api.numpy.elementwise:lcm",
    "less": "api.numpy.elementwise:less",
    "less_equal": "api.numpy.elementwise:less_equal",
    "linspace": "api.numpy.creation:linspace",
    "log": "api.numpy.elementwise:log",
    "log10": "api.numpy.elementwise:log10",
    "log1p": "api.numpy.elementwise:log1p",
    "log2": "api.numpy.elementwise:log2",
    "logaddexp": "api.numpy.elementwise:logaddexp",
    "logaddexp2": "api.numpy.elementwise:logaddexp2",
    "logical_and": "api.numpy.elementwise:logical_and",
    "logical_not": "api.numpy.elementwise:logical_not",
    "logical_or": "api.numpy.elementwise:logical_or",
    "logical_xor": "api.numpy.elementwise:logical_xor",
    "logspace": "api.numpy.creation:logspace",
    "matmul": "api.numpy.products:matmul",
    "max": "api.numpy.reductions:max_",
    "maximum": "api.numpy.elementwise:maximum",
    "mean": "api.numpy.reductions:mean",
    "meshgrid": "api.numpy.creation:meshgrid",
    "min": "api.numpy.reductions:min_",
    "minimum": "api.numpy.elementwise:minimum",
    "mod": "api.numpy.elementwise:mod",
    "moveaxis": "api.numpy.shaping:moveaxis",
    "multiply": "api.numpy.elementwise:multiply",
    "nanmean": "api.numpy.reductions:nanmean",
    "nanprod": "api.numpy.reductions:nanprod",
    "nansum": "api.numpy.reductions:nansum",
    "ndarray": "api.numpy.scalar_types:ndarray",
    "ndim": "api.numpy.shaping:ndim",
    "negative": "api.numpy.elementwise:negative",
    "newaxis": "api.numpy.scalar_types:newaxis",
    "nextafter": "api.numpy.elementwise:nextafter",
    "nonzero": "api.numpy.indexing:nonzero",
    "not_equal": "api.numpy.elementwise:not_equal",
    "object_": "api.numpy.scalar_types:object_",
    "ones": "api.numpy.creation:ones",
    "ones_like": "api.numpy.creation:ones_like",
    "outer": "api.numpy.products:outer",
    "pad": "api.numpy.shaping:pad",
    "pi": "api.numpy.scalar_types:pi",
    "polyval": "api.numpy.elementwise:polyval",
    "positive": "api.numpy.elementwise:positive",
    "power": "api.numpy.elementwise:power",
    "prod": "api.numpy.reductions:prod",
    "promote_types": "api.numpy.scalar_types:promote_types",
    "ptp": "api.numpy.reductions:ptp",
    "rad2deg": "api.numpy.elementwise:rad2deg",
    "random": "",
    "ravel": "api.numpy.shaping:ravel",
    "real": "api.numpy.elementwise:real",
    "reciprocal": "api.numpy.elementwise:reciprocal",
    "remainder": "api.numpy.elementwise:mod",
    "repeat": "api.numpy.shaping:repeat",
    "reshape": "api.numpy.shaping:reshape",
    "result_type": "api.numpy.promotion:result_type",
    "roll": "api.numpy.shaping:roll",
    "rot90": "api.numpy.shaping:rot90",
    "round": "api.numpy.elementwise:around",
    "select": "api.numpy.indexing:select",
    "shape": "api.numpy.shaping:shape",
    "sign": "api.numpy.elementwise:sign",
    "signbit": "api.numpy.elementwise:signbit",
    "sin": "api.numpy.elementwise:sin",
    "sinc": "api.numpy.elementwise:sinc",
    "sinh": "api.numpy.elementwise:sinh",
    "size": "api.numpy.shaping:size",
    "sort": "api.numpy.indexing:sort",
    "split": "api.numpy.joining:split",
    "sqrt": "api.numpy.elementwise:sqrt",
    "square": "api.numpy.elementwise:square",
    "squeeze": "api.numpy.shaping:squeeze",
    "stack": "api.numpy.joining:stack",
    "std": "api.numpy.reductions:std",
    "string_": "api.numpy.scalar_types:string_",
    "subtract": "api.numpy.elementwise:subtract",
    "sum": "api.numpy.reductions:sum_",
    "swapaxes": "api.numpy.shaping:swapaxes",
    "take": "api.numpy.indexing:take",
    "take_along_axis": "api.numpy.indexing:take_along_axis",
    "tan": "api.numpy.elementwise:tan",
    "tanh": "api.numpy.elementwise:tanh",
    "tensordot": "api.numpy.products:tensordot",
    "tile": "api.numpy.shaping:tile",
    "trace": "api.numpy.products:trace",
    "transpose": "api.numpy.shaping:transpose",
    "tri": "api.numpy.creation:tri",
    "tril": "api.numpy.creation:tril",
    "triu": "api.numpy.creation:triu",
    "true_divide": "api.numpy.elementwise:divide",
    "uint16": "api.numpy.scalar_types:uint16",
    "uint32": "api.numpy.scalar_types:uint32",
    "uint64": "api.numpy.scalar_types:uint64",
    "uint8": "api.numpy.scalar_types:uint8",
    "unicode_": "api.numpy.scalar_types:unicode_",
    "vander": "api.numpy.creation:vander",
    "var": "api.numpy.reductions:var",
    "vdot": "api.numpy.products:vdot",
    "vsplit": "api.numpy.joining:vsplit",
    "vstack": "api.numpy.joining:vstack",
    "where": "api.numpy.indexing:where",
    "zeros": "api.numpy.creation:zeros",
    "zeros_like": "api.numpy.creation:zeros_like",
})
