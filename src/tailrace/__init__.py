"""TensorFlow's `tf.function`, compiled to native code. Use it as `import tailrace as tf`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.debugging import Assert as Assert
    from tailrace._src.core.dtypes import DType as DType
    from tailrace._src.core.errors import FallbackWarning as FallbackWarning
    from tailrace._src.api.gradients import GradientTape as GradientTape
    from tailrace._src.function.inspection import Graph as Graph
    from tailrace._src.values.indexed_slices import IndexedSlices as IndexedSlices
    from tailrace._src.values.module import Module as Module
    from tailrace._src.function.inspection import Operation as Operation
    from tailrace._src.function.cache import RetracingWarning as RetracingWarning
    from tailrace._src.function.captures import StaleCaptureWarning as StaleCaptureWarning
    from tailrace._src.core.tensor import Tensor as Tensor
    from tailrace._src.values.tensor_array import TensorArray as TensorArray
    from tailrace._src.core.shapes import TensorShape as TensorShape
    from tailrace._src.values.specs import TensorSpec as TensorSpec
    from tailrace._src.values.specs import TypeSpec as TypeSpec
    from tailrace._src.autodiff.sources import UnconnectedGradients as UnconnectedGradients
    from tailrace._src.values.variable import Variable as Variable
    from tailrace._src.values.variable import VariableAggregation as VariableAggregation
    from tailrace._src.values.variable import VariableSynchronization as VariableSynchronization
    from tailrace._src.public import VERSION as __version__
    from tailrace._src.api.math_arithmetic import abs_ as abs
    from tailrace._src.api.math_elementary import acos as acos
    from tailrace._src.api.math_elementary import acosh as acosh
    from tailrace._src.api.math_arithmetic import add as add
    from tailrace._src.api.math_arithmetic import add_n as add_n
    from tailrace._src.api.math_reductions import argmax as argmax
    from tailrace._src.api.math_reductions import argmin as argmin
    from tailrace._src.api.sorting import argsort as argsort
    from tailrace._src.core.dtypes import as_dtype as as_dtype
    from tailrace._src.api.strings import as_string as as_string
    from tailrace._src.api.math_elementary import asin as asin
    from tailrace._src.api.math_elementary import asinh as asinh
    from tailrace._src.api.debugging import assert_equal as assert_equal
    from tailrace._src.api.debugging import assert_greater as assert_greater
    from tailrace._src.api.debugging import assert_less as assert_less
    from tailrace._src.api.debugging_shapes import assert_rank as assert_rank
    from tailrace._src.api.math_elementary import atan as atan
    from tailrace._src.api.math_elementary import atan2 as atan2
    from tailrace._src.api.math_elementary import atanh as atanh
    from tailrace import autodiff as autodiff
    from tailrace import autograph as autograph
    from tailrace._src.api.blocks import batch_to_space as batch_to_space
    from tailrace._src.core.dtypes import bfloat16 as bfloat16
    from tailrace._src.api.math_casts import bitcast as bitcast
    from tailrace import bitwise as bitwise
    from tailrace._src.core.dtypes import bool_ as bool
    from tailrace._src.api.gathering import boolean_mask as boolean_mask
    from tailrace._src.api.shaping import broadcast_dynamic_shape as broadcast_dynamic_shape
    from tailrace._src.api.shaping import broadcast_static_shape as broadcast_static_shape
    from tailrace._src.api.shaping import broadcast_to as broadcast_to
    from tailrace._src.api.control_flow import case as case
    from tailrace._src.api.math_casts import cast as cast
    from tailrace._src.api.math_clipping import clip_by_global_norm as clip_by_global_norm
    from tailrace._src.api.math_clipping import clip_by_norm as clip_by_norm
    from tailrace._src.api.math_clipping import clip_by_value as clip_by_value
    from tailrace import compat as compat
    from tailrace._src.api.math_casts import complex_ as complex
    from tailrace._src.core.dtypes import complex128 as complex128
    from tailrace._src.core.dtypes import complex64 as complex64
    from tailrace._src.api.arrays import concat as concat
    from tailrace._src.api.control_flow import cond as cond
    from tailrace import config as config
    from tailrace._src.api.creation import constant as constant
    from tailrace._src.api.initializers import Constant as constant_initializer
    from tailrace._src.api.graphs import control_dependencies as control_dependencies
    from tailrace._src.api.creation import convert_to_tensor as convert_to_tensor
    from tailrace._src.api.math_elementary import cos as cos
    from tailrace._src.api.math_elementary import cosh as cosh
    from tailrace._src.api.math_reductions import cumsum as cumsum
    from tailrace._src.api.custom_gradients import custom_gradient as custom_gradient
    from tailrace import data as data
    from tailrace import debugging as debugging
    from tailrace._src.api.devices import device as device
    from tailrace import distribute as distribute
    from tailrace._src.api.math_arithmetic import divide as divide
    from tailrace._src.core.dtypes import float64 as double
    from tailrace import dtypes as dtypes
    from tailrace._src.api.gathering import dynamic_partition as dynamic_partition
    from tailrace._src.api.gathering import dynamic_stitch as dynamic_stitch
    from tailrace._src.api.linalg_decompositions import eig as eig
    from tailrace._src.api.linalg_decompositions import eigvals as eigvals
    from tailrace._src.api.einsum import einsum as einsum
    from tailrace._src.api.shaping import ensure_shape as ensure_shape
    from tailrace._src.api.math_logic import equal as equal
    from tailrace import errors as errors
    from tailrace._src.api.graphs import executing_eagerly as executing_eagerly
    from tailrace._src.api.math_elementary import exp as exp
    from tailrace._src.api.shaping import expand_dims as expand_dims
    from tailrace import export as export
    from tailrace._src.api.creation import eye as eye
    from tailrace._src.api.creation import fill as fill
    from tailrace._src.core.dtypes import float16 as float16
    from tailrace._src.core.dtypes import float32 as float32
    from tailrace._src.core.dtypes import float64 as float64
    from tailrace._src.api.math_elementary import floor as floor
    from tailrace._src.api.control_flow_rows import foldl as foldl
    from tailrace._src.api.control_flow_rows import foldr as foldr
    from tailrace._src.function.polymorphic import function as function
    from tailrace._src.api.gathering import gather as gather
    from tailrace._src.api.gathering import gather_nd as gather_nd
    from tailrace._src.values.names import get_current_name_scope as get_current_name_scope
    from tailrace._src.api.config import get_logger as get_logger
    from tailrace._src.api.creation import get_static_value as get_static_value
    from tailrace._src.api.custom_gradients import grad_pass_through as grad_pass_through
    from tailrace._src.api.gradients import gradients as gradients
    from tailrace._src.api.math_logic import greater as greater
    from tailrace._src.api.math_logic import greater_equal as greater_equal
    from tailrace._src.api.control_flow import group as group
    from tailrace._src.core.dtypes import float16 as half
    from tailrace._src.api.gradients import hessians as hessians
    from tailrace._src.api.math_segments import histogram_fixed_width as histogram_fixed_width
    from tailrace._src.api.math_segments import histogram_fixed_width_bins as histogram_fixed_width_bins
    from tailrace._src.api.creation import identity as identity
    from tailrace._src.api.creation import identity_n as identity_n
    from tailrace import image as image
    from tailrace._src.api.graphs import init_scope as init_scope
    from tailrace._src.keras_loader import initializers as initializers
    from tailrace._src.api.graphs import inside_function as inside_function
    from tailrace._src.core.dtypes import int16 as int16
    from tailrace._src.core.dtypes import int32 as int32
    from tailrace._src.core.dtypes import int64 as int64
    from tailrace._src.core.dtypes import int8 as int8
    from tailrace import io as io
    from tailrace._src.api.creation import is_symbolic_tensor as is_symbolic_tensor
    from tailrace._src.api.creation import is_tensor as is_tensor
    from tailrace._src.keras_loader import keras as keras
    from tailrace._src.api.math_logic import less as less
    from tailrace._src.api.math_logic import less_equal as less_equal
    from tailrace import linalg as linalg
    from tailrace._src.api.creation import linspace as linspace
    from tailrace._src.api.math_logic import logical_and as logical_and
    from tailrace._src.api.math_logic import logical_not as logical_not
    from tailrace._src.api.math_logic import logical_or as logical_or
    from tailrace._src.keras_loader import losses as losses
    from tailrace._src.api.control_flow_rows import map_fn as map_fn
    from tailrace import math as math
    from tailrace._src.api.linalg_products import matmul as matmul
    from tailrace._src.api.linalg_decompositions import sqrtm as matrix_square_root
    from tailrace._src.api.math_arithmetic import maximum as maximum
    from tailrace._src.api.creation import meshgrid as meshgrid
    from tailrace._src.keras_loader import metrics as metrics
    from tailrace._src.api.math_arithmetic import minimum as minimum
    from tailrace._src.api.math_arithmetic import multiply as multiply
    from tailrace._src.values.names import name_scope as name_scope
    from tailrace._src.api.math_arithmetic import negative as negative
    from tailrace import nest as nest
    from tailrace._src.api.arrays import newaxis as newaxis
    from tailrace import nn as nn
    from tailrace._src.api.control_flow import no_op as no_op
    from tailrace._src.api.linalg_norms import norm as norm
    from tailrace._src.api.math_logic import not_equal as not_equal
    from tailrace._src.api.callbacks import numpy_function as numpy_function
    from tailrace._src.api.creation import one_hot as one_hot
    from tailrace._src.api.creation import ones as ones
    from tailrace._src.api.initializers import Ones as ones_initializer
    from tailrace._src.api.creation import ones_like as ones_like
    from tailrace._src.keras_loader import optimizers as optimizers
    from tailrace._src.api.arrays import pad as pad
    from tailrace._src.api.arrays import parallel_stack as parallel_stack
    from tailrace._src.api.math_arithmetic import pow_ as pow
    from tailrace._src.api.printing import print_ as print
    from tailrace._src.api.callbacks import py_function as py_function
    from tailrace import random as random
    from tailrace._src.api.initializers import RandomNormal as random_normal_initializer
    from tailrace._src.api.initializers import RandomUniform as random_uniform_initializer
    from tailrace._src.api.creation import range_ as range
    from tailrace._src.api.shaping import rank as rank
    from tailrace._src.api.math_arithmetic import realdiv as realdiv
    from tailrace._src.api.custom_gradients import recompute_grad as recompute_grad
    from tailrace._src.api.math_reductions import reduce_all as reduce_all
    from tailrace._src.api.math_reductions import reduce_any as reduce_any
    from tailrace._src.api.math_reductions import reduce_logsumexp as reduce_logsumexp
    from tailrace._src.api.math_reductions import reduce_max as reduce_max
    from tailrace._src.api.math_reductions import reduce_mean as reduce_mean
    from tailrace._src.api.math_reductions import reduce_min as reduce_min
    from tailrace._src.api.math_reductions import reduce_prod as reduce_prod
    from tailrace._src.api.math_reductions import reduce_sum as reduce_sum
    from tailrace._src.api.arrays import repeat as repeat
    from tailrace._src.api.shaping import reshape as reshape
    from tailrace._src.core.dtypes import resource as resource
    from tailrace._src.api.arrays import reverse as reverse
    from tailrace._src.api.arrays import reverse_sequence as reverse_sequence
    from tailrace._src.api.arrays import roll as roll
    from tailrace._src.api.math_elementary import round_ as round
    from tailrace._src.api.math_casts import saturate_cast as saturate_cast
    from tailrace import saved_model as saved_model
    from tailrace._src.api.math_arithmetic import scalar_mul as scalar_mul
    from tailrace._src.api.control_flow_rows import scan as scan
    from tailrace._src.api.gathering import scatter_nd as scatter_nd
    from tailrace._src.api.sorting import searchsorted as searchsorted
    from tailrace._src.api.creation import sequence_mask as sequence_mask
    from tailrace._src.api.shaping import shape as shape
    from tailrace._src.api.shaping import shape_n as shape_n
    from tailrace._src.api.math_elementary import sigmoid as sigmoid
    from tailrace._src.api.math_arithmetic import sign as sign
    from tailrace import signal as signal
    from tailrace._src.api.math_elementary import sin as sin
    from tailrace._src.api.math_elementary import sinh as sinh
    from tailrace._src.api.shaping import size as size
    from tailrace._src.api.arrays import slice_ as slice
    from tailrace._src.api.sorting import sort as sort
    from tailrace._src.api.blocks import space_to_batch as space_to_batch
    from tailrace._src.api.blocks import space_to_batch_nd as space_to_batch_nd
    from tailrace._src.api.arrays import split as split
    from tailrace._src.api.math_elementary import sqrt as sqrt
    from tailrace._src.api.math_arithmetic import square as square
    from tailrace._src.api.shaping import squeeze as squeeze
    from tailrace._src.api.arrays import stack as stack
    from tailrace._src.standin import stand_in_for_tensorflow as stand_in_for_tensorflow
    from tailrace._src.api.gradients import stop_gradient as stop_gradient
    from tailrace._src.api.arrays import strided_slice as strided_slice
    from tailrace._src.core.dtypes import string as string
    from tailrace import strings as strings
    from tailrace._src.api.math_arithmetic import subtract as subtract
    from tailrace import summary as summary
    from tailrace._src.api.control_flow import switch_case as switch_case
    from tailrace._src.api.math_elementary import tan as tan
    from tailrace._src.api.math_elementary import tanh as tanh
    from tailrace._src.api.gathering import tensor_scatter_nd_add as tensor_scatter_nd_add
    from tailrace._src.api.gathering import tensor_scatter_nd_max as tensor_scatter_nd_max
    from tailrace._src.api.gathering import tensor_scatter_nd_min as tensor_scatter_nd_min
    from tailrace._src.api.gathering import tensor_scatter_nd_sub as tensor_scatter_nd_sub
    from tailrace._src.api.gathering import tensor_scatter_nd_update as tensor_scatter_nd_update
    from tailrace._src.api.linalg_products import tensordot as tensordot
    from tailrace import test as test
    from tailrace._src.api.arrays import tile as tile
    from tailrace._src.api.callbacks import timestamp as timestamp
    from tailrace import train as train
    from tailrace._src.api.shaping import transpose as transpose
    from tailrace._src.api.math_arithmetic import truediv as truediv
    from tailrace._src.api.math_arithmetic import truncatediv as truncatediv
    from tailrace._src.api.math_arithmetic import truncatemod as truncatemod
    from tailrace._src.api.control_flow import tuple_ as tuple
    from tailrace._src.values.specs import type_spec_from_value as type_spec_from_value
    from tailrace import types as types
    from tailrace._src.core.dtypes import uint16 as uint16
    from tailrace._src.core.dtypes import uint32 as uint32
    from tailrace._src.core.dtypes import uint64 as uint64
    from tailrace._src.core.dtypes import uint8 as uint8
    from tailrace._src.api.sorting import unique as unique
    from tailrace._src.api.sorting import unique_with_counts as unique_with_counts
    from tailrace._src.api.gathering import unravel_index as unravel_index
    from tailrace._src.api.arrays import unstack as unstack
    from tailrace._src.core.dtypes import variant as variant
    from tailrace._src.api.vectorize import vectorized_map as vectorized_map
    from tailrace import version as version
    from tailrace._src.api.gathering import where as where
    from tailrace._src.api.control_flow import while_loop as while_loop
    from tailrace._src.api.creation import zeros as zeros
    from tailrace._src.api.initializers import Zeros as zeros_initializer
    from tailrace._src.api.creation import zeros_like as zeros_like

__all__ = [
    "Assert",
    "DType",
    "FallbackWarning",
    "GradientTape",
    "Graph",
    "IndexedSlices",
    "Module",
    "Operation",
    "RetracingWarning",
    "StaleCaptureWarning",
    "Tensor",
    "TensorArray",
    "TensorShape",
    "TensorSpec",
    "TypeSpec",
    "UnconnectedGradients",
    "Variable",
    "VariableAggregation",
    "VariableSynchronization",
    "__version__",
    "abs",
    "acos",
    "acosh",
    "add",
    "add_n",
    "argmax",
    "argmin",
    "argsort",
    "as_dtype",
    "as_string",
    "asin",
    "asinh",
    "assert_equal",
    "assert_greater",
    "assert_less",
    "assert_rank",
    "atan",
    "atan2",
    "atanh",
    "autodiff",
    "autograph",
    "batch_to_space",
    "bfloat16",
    "bitcast",
    "bitwise",
    "bool",
    "boolean_mask",
    "broadcast_dynamic_shape",
    "broadcast_static_shape",
    "broadcast_to",
    "case",
    "cast",
    "clip_by_global_norm",
    "clip_by_norm",
    "clip_by_value",
    "compat",
    "complex",
    "complex128",
    "complex64",
    "concat",
    "cond",
    "config",
    "constant",
    "constant_initializer",
    "control_dependencies",
    "convert_to_tensor",
    "cos",
    "cosh",
    "cumsum",
    "custom_gradient",
    "data",
    "debugging",
    "device",
    "distribute",
    "divide",
    "double",
    "dtypes",
    "dynamic_partition",
    "dynamic_stitch",
    "eig",
    "eigvals",
    "einsum",
    "ensure_shape",
    "equal",
    "errors",
    "executing_eagerly",
    "exp",
    "expand_dims",
    "export",
    "eye",
    "fill",
    "float16",
    "float32",
    "float64",
    "floor",
    "foldl",
    "foldr",
    "function",
    "gather",
    "gather_nd",
    "get_current_name_scope",
    "get_logger",
    "get_static_value",
    "grad_pass_through",
    "gradients",
    "greater",
    "greater_equal",
    "group",
    "half",
    "hessians",
    "histogram_fixed_width",
    "histogram_fixed_width_bins",
    "identity",
    "identity_n",
    "image",
    "init_scope",
    "initializers",
    "inside_function",
    "int16",
    "int32",
    "int64",
    "int8",
    "io",
    "is_symbolic_tensor",
    "is_tensor",
    "keras",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "logical_and",
    "logical_not",
    "logical_or",
    "losses",
    "map_fn",
    "math",
    "matmul",
    "matrix_square_root",
    "maximum",
    "meshgrid",
    "metrics",
    "minimum",
    "multiply",
    "name_scope",
    "negative",
    "nest",
    "newaxis",
    "nn",
    "no_op",
    "norm",
    "not_equal",
    "numpy_function",
    "one_hot",
    "ones",
    "ones_initializer",
    "ones_like",
    "optimizers",
    "pad",
    "parallel_stack",
    "pow",
    "print",
    "py_function",
    "random",
    "random_normal_initializer",
    "random_uniform_initializer",
    "range",
    "rank",
    "realdiv",
    "recompute_grad",
    "reduce_all",
    "reduce_any",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "repeat",
    "reshape",
    "resource",
    "reverse",
    "reverse_sequence",
    "roll",
    "round",
    "saturate_cast",
    "saved_model",
    "scalar_mul",
    "scan",
    "scatter_nd",
    "searchsorted",
    "sequence_mask",
    "shape",
    "shape_n",
    "sigmoid",
    "sign",
    "signal",
    "sin",
    "sinh",
    "size",
    "slice",
    "sort",
    "space_to_batch",
    "space_to_batch_nd",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "stand_in_for_tensorflow",
    "stop_gradient",
    "strided_slice",
    "string",
    "strings",
    "subtract",
    "summary",
    "switch_case",
    "tan",
    "tanh",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
    "tensor_scatter_nd_update",
    "tensordot",
    "test",
    "tile",
    "timestamp",
    "train",
    "transpose",
    "truediv",
    "truncatediv",
    "truncatemod",
    "tuple",
    "type_spec_from_value",
    "types",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "unique",
    "unique_with_counts",
    "unravel_index",
    "unstack",
    "variant",
    "vectorized_map",
    "version",
    "where",
    "while_loop",
    "zeros",
    "zeros_initializer",
    "zeros_like",
]

_public.install(globals(), {
    "Assert": "api.debugging:Assert",
    "DType": "core.dtypes:DType",
    "FallbackWarning": "core.errors:FallbackWarning",
    "GradientTape": "api.gradients:GradientTape",
    "Graph": "function.inspection:Graph",
    "IndexedSlices": "values.indexed_slices:IndexedSlices",
    "Module": "values.module:Module",
    "Operation": "function.inspection:Operation",
    "RetracingWarning": "function.cache:RetracingWarning",
    "StaleCaptureWarning": "function.captures:StaleCaptureWarning",
    "Tensor": "core.tensor:Tensor",
    "TensorArray": "values.tensor_array:TensorArray",
    "TensorShape": "core.shapes:TensorShape",
    "TensorSpec": "values.specs:TensorSpec",
    "TypeSpec": "values.specs:TypeSpec",
    "UnconnectedGradients": "autodiff.sources:UnconnectedGradients",
    "Variable": "values.variable:Variable",
    "VariableAggregation": "values.variable:VariableAggregation",
    "VariableSynchronization": "values.variable:VariableSynchronization",
    "__version__": "public:VERSION",
    "abs": "api.math_arithmetic:abs_",
    "acos": "api.math_elementary:acos",
    "acosh": "api.math_elementary:acosh",
    "add": "api.math_arithmetic:add",
    "add_n": "api.math_arithmetic:add_n",
    "argmax": "api.math_reductions:argmax",
    "argmin": "api.math_reductions:argmin",
    "argsort": "api.sorting:argsort",
    "as_dtype": "core.dtypes:as_dtype",
    "as_string": "api.strings:as_string",
    "asin": "api.math_elementary:asin",
    "asinh": "api.math_elementary:asinh",
    "assert_equal": "api.debugging:assert_equal",
    "assert_greater": "api.debugging:assert_greater",
    "assert_less": "api.debugging:assert_less",
    "assert_rank": "api.debugging_shapes:assert_rank",
    "atan": "api.math_elementary:atan",
    "atan2": "api.math_elementary:atan2",
    "atanh": "api.math_elementary:atanh",
    "autodiff": "",
    "autograph": "",
    "batch_to_space": "api.blocks:batch_to_space",
    "bfloat16": "core.dtypes:bfloat16",
    "bitcast": "api.math_casts:bitcast",
    "bitwise": "",
    "bool": "core.dtypes:bool_",
    "boolean_mask": "api.gathering:boolean_mask",
    "broadcast_dynamic_shape": "api.shaping:broadcast_dynamic_shape",
    "broadcast_static_shape": "api.shaping:broadcast_static_shape",
    "broadcast_to": "api.shaping:broadcast_to",
    "case": "api.control_flow:case",
    "cast": "api.math_casts:cast",
    "clip_by_global_norm": "api.math_clipping:clip_by_global_norm",
    "clip_by_norm": "api.math_clipping:clip_by_norm",
    "clip_by_value": "api.math_clipping:clip_by_value",
    "compat": "",
    "complex": "api.math_casts:complex_",
    "complex128": "core.dtypes:complex128",
    "complex64": "core.dtypes:complex64",
    "concat": "api.arrays:concat",
    "cond": "api.control_flow:cond",
    "config": "",
    "constant": "api.creation:constant",
    "constant_initializer": "api.initializers:Constant",
    "control_dependencies": "api.graphs:control_dependencies",
    "convert_to_tensor": "api.creation:convert_to_tensor",
    "cos": "api.math_elementary:cos",
    "cosh": "api.math_elementary:cosh",
    "cumsum": "api.math_reductions:cumsum",
    "custom_gradient": "api.custom_gradients:custom_gradient",
    "data": "",
    "debugging": "",
    "device": "api.devices:device",
    "distribute": "",
    "divide": "api.math_arithmetic:divide",
    "double": "core.dtypes:float64",
    "dtypes": "",
    "dynamic_partition": "api.gathering:dynamic_partition",
    "dynamic_stitch": "api.gathering:dynamic_stitch",
    "eig": "api.linalg_decompositions:eig",
    "eigvals": "api.linalg_decompositions:eigvals",
    "einsum": "api.einsum:einsum",
    "ensure_shape": "api.shaping:ensure_shape",
    "equal": "api.math_logic:equal",
    "errors": "",
    "executing_eagerly": "api.graphs:executing_eagerly",
    "exp": "api.math_elementary:exp",
    "expand_dims": "api.shaping:expand_dims",
    "export": "",
    "eye": "api.creation:eye",
    "fill": "api.creation:fill",
    "float16": "core.dtypes:float16",
    "float32": "core.dtypes:float32",
    "float64": "core.dtypes:float64",
    "floor": "api.math_elementary:floor",
    "foldl": "api.control_flow_rows:foldl",
    "foldr": "api.control_flow_rows:foldr",
    "function": "function.polymorphic:function",
    "gather": "api.gathering:gather",
    "gather_nd": "api.gathering:gather_nd",
    "get_current_name_scope": "values.names:get_current_name_scope",
    "get_logger": "api.config:get_logger",
    "get_static_value": "api.creation:get_static_value",
    "grad_pass_through": "api.custom_gradients:grad_pass_through",
    "gradients": "api.gradients:gradients",
    "greater": "api.math_logic:greater",
    "greater_equal": "api.math_logic:greater_equal",
    "group": "api.control_flow:group",
    "half": "core.dtypes:float16",
    "hessians": "api.gradients:hessians",
    "histogram_fixed_width": "api.math_segments:histogram_fixed_width",
    "histogram_fixed_width_bins": "api.math_segments:histogram_fixed_width_bins",
    "identity": "api.creation:identity",
    "identity_n": "api.creation:identity_n",
    "image": "",
    "init_scope": "api.graphs:init_scope",
    "initializers": "keras_loader:initializers",
    "inside_function": "api.graphs:inside_function",
    "int16": "core.dtypes:int16",
    "int32": "core.dtypes:int32",
    "int64": "core.dtypes:int64",
    "int8": "core.dtypes:int8",
    "io": "",
    "is_symbolic_tensor": "api.creation:is_symbolic_tensor",
    "is_tensor": "api.creation:is_tensor",
    "keras": "keras_loader:keras",
    "less": "api.math_logic:less",
    "less_equal": "api.math_logic:less_equal",
    "linalg": "",
    "linspace": "api.creation:linspace",
    "logical_and": "api.math_logic:logical_and",
    "logical_not": "api.math_logic:logical_not",
    "logical_or": "api.math_logic:logical_or",
    "losses": "keras_loader:losses",
    "map_fn": "api.control_flow_rows:map_fn",
    "math": "",
    "matmul": "api.linalg_products:matmul",
    "matrix_square_root": "api.linalg_decompositions:sqrtm",
    "maximum": "api.math_arithmetic:maximum",
    "meshgrid": "api.creation:meshgrid",
    "metrics": "keras_loader:metrics",
    "minimum": "api.math_arithmetic:minimum",
    "multiply": "api.math_arithmetic:multiply",
    "name_scope": "values.names:name_scope",
    "negative": "api.math_arithmetic:negative",
    "nest": "",
    "newaxis": "api.arrays:newaxis",
    "nn": "",
    "no_op": "api.control_flow:no_op",
    "norm": "api.linalg_norms:norm",
    "not_equal": "api.math_logic:not_equal",
    "numpy_function": "api.callbacks:numpy_function",
    "one_hot": "api.creation:one_hot",
    "ones": "api.creation:ones",
    "ones_initializer": "api.initializers:Ones",
    "ones_like": "api.creation:ones_like",
    "optimizers": "keras_loader:optimizers",
    "pad": "api.arrays:pad",
    "parallel_stack": "api.arrays:parallel_stack",
    "pow": "api.math_arithmetic:pow_",
    "print": "api.printing:print_",
    "py_function": "api.callbacks:py_function",
    "random": "",
    "random_normal_initializer": "api.initializers:RandomNormal",
    "random_uniform_initializer": "api.initializers:RandomUniform",
    "range": "api.creation:range_",
    "rank": "api.shaping:rank",
    "realdiv": "api.math_arithmetic:realdiv",
    "recompute_grad": "api.custom_gradients:recompute_grad",
    "reduce_all": "api.math_reductions:reduce_all",
    "reduce_any": "api.math_reductions:reduce_any",
    "reduce_logsumexp": "api.math_reductions:reduce_logsumexp",
    "reduce_max": "api.math_reductions:reduce_max",
    "reduce_mean": "api.math_reductions:reduce_mean",
    "reduce_min": "api.math_reductions:reduce_min",
    "reduce_prod": "api.math_reductions:reduce_prod",
    "reduce_sum": "api.math_reductions:reduce_sum",
    "repeat": "api.arrays:repeat",
    "reshape": "api.shaping:reshape",
    "resource": "core.dtypes:resource",
    "reverse": "api.arrays:reverse",
    "reverse_sequence": "api.arrays:reverse_sequence",
    "roll": "api.arrays:roll",
    "round": "api.math_elementary:round_",
    "saturate_cast": "api.math_casts:saturate_cast",
    "saved_model": "",
    "scalar_mul": "api.math_arithmetic:scalar_mul",
    "scan": "api.control_flow_rows:scan",
    "scatter_nd": "api.gathering:scatter_nd",
    "searchsorted": "api.sorting:searchsorted",
    "sequence_mask": "api.creation:sequence_mask",
    "shape": "api.shaping:shape",
    "shape_n": "api.shaping:shape_n",
    "sigmoid": "api.math_elementary:sigmoid",
    "sign": "api.math_arithmetic:sign",
    "signal": "",
    "sin": "api.math_elementary:sin",
    "sinh": "api.math_elementary:sinh",
    "size": "api.shaping:size",
    "slice": "api.arrays:slice_",
    "sort": "api.sorting:sort",
    "space_to_batch": "api.blocks:space_to_batch",
    "space_to_batch_nd": "api.blocks:space_to_batch_nd",
    "split": "api.arrays:split",
    "sqrt": "api.math_elementary:sqrt",
    "square": "api.math_arithmetic:square",
    "squeeze": "api.shaping:squeeze",
    "stack": "api.arrays:stack",
    "stand_in_for_tensorflow": "standin:stand_in_for_tensorflow",
    "stop_gradient": "api.gradients:stop_gradient",
    "strided_slice": "api.arrays:strided_slice",
    "string": "core.dtypes:string",
    "strings": "",
    "subtract": "api.math_arithmetic:subtract",
    "summary": "",
    "switch_case": "api.control_flow:switch_case",
    "tan": "api.math_elementary:tan",
    "tanh": "api.math_elementary:tanh",
    "tensor_scatter_nd_add": "api.gathering:tensor_scatter_nd_add",
    "tensor_scatter_nd_max": "api.gathering:tensor_scatter_nd_max",
    "tensor_scatter_nd_min": "api.gathering:tensor_scatter_nd_min",
    "tensor_scatter_nd_sub": "api.gathering:tensor_scatter_nd_sub",
    "tensor_scatter_nd_update": "api.gathering:tensor_scatter_nd_update",
    "tensordot": "api.linalg_products:tensordot",
    "test": "",
    "tile": "api.arrays:tile",
    "timestamp": "api.callbacks:timestamp",
    "train": "",
    "transpose": "api.shaping:transpose",
    "truediv": "api.math_arithmetic:truediv",
    "truncatediv": "api.math_arithmetic:truncatediv",
    "truncatemod": "api.math_arithmetic:truncatemod",
    "tuple": "api.control_flow:tuple_",
    "type_spec_from_value": "values.specs:type_spec_from_value",
    "types": "",
    "uint16": "core.dtypes:uint16",
    "uint32": "core.dtypes:uint32",
    "uint64": "core.dtypes:uint64",
    "uint8": "core.dtypes:uint8",
    "unique": "api.sorting:unique",
    "unique_with_counts": "api.sorting:unique_with_counts",
    "unravel_index": "api.gathering:unravel_index",
    "unstack": "api.arrays:unstack",
    "variant": "core.dtypes:variant",
    "vectorized_map": "api.vectorize:vectorized_map",
    "version": "",
    "where": "api.gathering:where",
    "while_loop": "api.control_flow:while_loop",
    "zeros": "api.creation:zeros",
    "zeros_initializer": "api.initializers:Zeros",
    "zeros_like": "api.creation:zeros_like",
})
