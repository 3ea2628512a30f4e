"""TensorFlow's `tf.function`, compiled to native code. Use it as `import tailrace as tf`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.debugging.assertions import Assert as Assert
    from tailrace._src.core.dtypes import DType as DType
    from tailrace._src.api.devices import DeviceSpec as DeviceSpec
    from tailrace._src.core.errors import FallbackWarning as FallbackWarning
    from tailrace._src.api.gradients.tape import GradientTape as GradientTape
    from tailrace._src.function.inspection import Graph as Graph
    from tailrace._src.values.indexed_slices import IndexedSlices as IndexedSlices
    from tailrace._src.values.specs import IndexedSlicesSpec as IndexedSlicesSpec
    from tailrace._src.values.module import Module as Module
    from tailrace._src.function.inspection import Operation as Operation
    from tailrace._src.data.optional import OptionalSpec as OptionalSpec
    from tailrace._src.api.ragged.tensor import RaggedTensor as RaggedTensor
    from tailrace._src.api.ragged.spec import RaggedTensorSpec as RaggedTensorSpec
    from tailrace._src.function.program import RetracingWarning as RetracingWarning
    from tailrace._src.values.sparse import SparseTensor as SparseTensor
    from tailrace._src.values.sparse import SparseTensorSpec as SparseTensorSpec
    from tailrace._src.function.captures.operands import StaleCaptureWarning as StaleCaptureWarning
    from tailrace._src.core.tensor import Tensor as Tensor
    from tailrace._src.values.tensor_array import TensorArray as TensorArray
    from tailrace._src.values.specs import TensorArraySpec as TensorArraySpec
    from tailrace._src.core.shapes import TensorShape as TensorShape
    from tailrace._src.values.specs import TensorSpec as TensorSpec
    from tailrace._src.values.type_spec import TypeSpec as TypeSpec
    from tailrace._src.autodiff.sources import UnconnectedGradients as UnconnectedGradients
    from tailrace._src.values.variable import Variable as Variable
    from tailrace._src.values.variable import VariableAggregation as VariableAggregation
    from tailrace._src.values.variable import VariableSynchronization as VariableSynchronization
    from tailrace._src.public import VERSION as ___version__; __version__ = ___version__
    from tailrace._src.api.math.arithmetic import abs_ as _abs; abs = _abs
    from tailrace._src.api.math.elementary import acos as acos
    from tailrace._src.api.math.elementary import acosh as acosh
    from tailrace._src.api.math.arithmetic import add as add
    from tailrace._src.api.math.arithmetic import add_n as add_n
    from tailrace._src.api.math.reductions import argmax as argmax
    from tailrace._src.api.math.reductions import argmin as argmin
    from tailrace._src.api.array.sorting import argsort as argsort
    from tailrace._src.core.dtypes import as_dtype as as_dtype
    from tailrace._src.api.strings.text import as_string as as_string
    from tailrace._src.api.math.elementary import asin as asin
    from tailrace._src.api.math.elementary import asinh as asinh
    from tailrace._src.api.debugging.assertions import assert_equal as assert_equal
    from tailrace._src.api.debugging.assertions import assert_greater as assert_greater
    from tailrace._src.api.debugging.assertions import assert_less as assert_less
    from tailrace._src.api.debugging.shapes import assert_rank as assert_rank
    from tailrace._src.api.math.elementary import atan as atan
    from tailrace._src.api.math.elementary import atan2 as atan2
    from tailrace._src.api.math.elementary import atanh as atanh
    from tailrace import audio as audio
    from tailrace import autodiff as autodiff
    from tailrace import autograph as autograph
    from tailrace._src.api.array.blocks import batch_to_space as batch_to_space
    from tailrace._src.core.dtypes import bfloat16 as bfloat16
    from tailrace._src.api.math.casts import bitcast as bitcast
    from tailrace import bitwise as bitwise
    from tailrace._src.core.dtypes import bool_ as _bool; bool = _bool
    from tailrace._src.api.array.gathering import boolean_mask as boolean_mask
    from tailrace._src.api.array.shaping import broadcast_dynamic_shape as broadcast_dynamic_shape
    from tailrace._src.api.array.shaping import broadcast_static_shape as broadcast_static_shape
    from tailrace._src.api.array.shaping import broadcast_to as broadcast_to
    from tailrace._src.api.control.control_flow import case as case
    from tailrace._src.api.math.casts import cast as cast
    from tailrace._src.api.math.clipping import clip_by_global_norm as clip_by_global_norm
    from tailrace._src.api.math.clipping import clip_by_norm as clip_by_norm
    from tailrace._src.api.math.clipping import clip_by_value as clip_by_value
    from tailrace import compat as compat
    from tailrace._src.api.math.casts import complex_ as _complex; complex = _complex
    from tailrace._src.core.dtypes import complex128 as complex128
    from tailrace._src.core.dtypes import complex64 as complex64
    from tailrace._src.api.array.joining import concat as concat
    from tailrace._src.api.control.control_flow import cond as cond
    from tailrace import config as config
    from tailrace._src.api.array.creation import constant as constant
    from tailrace._src.api.random.initializers import Constant as _constant_initializer; constant_initializer = _constant_initializer
    from tailrace._src.api.control.scopes import control_dependencies as control_dependencies
    from tailrace._src.api.array.creation import convert_to_tensor as convert_to_tensor
    from tailrace._src.api.math.elementary import cos as cos
    from tailrace._src.api.math.elementary import cosh as cosh
    from tailrace._src.api.math.reductions import cumsum as cumsum
    from tailrace._src.api.gradients.custom import custom_gradient as custom_gradient
    from tailrace import data as data
    from tailrace import debugging as debugging
    from tailrace._src.api.devices import device as device
    from tailrace import distribute as distribute
    from tailrace._src.api.math.arithmetic import divide as divide
    from tailrace._src.core.dtypes import float64 as _double; double = _double
    from tailrace import dtypes as dtypes
    from tailrace._src.api.array.gathering import dynamic_partition as dynamic_partition
    from tailrace._src.api.array.gathering import dynamic_stitch as dynamic_stitch
    from tailrace._src.api.sparse.sequences import edit_distance as edit_distance
    from tailrace._src.api.linalg.factorizations import eig as eig
    from tailrace._src.api.linalg.factorizations import eigvals as eigvals
    from tailrace._src.api.linalg.einsum import einsum as einsum
    from tailrace._src.api.compat import enable_v2_behavior as enable_v2_behavior
    from tailrace._src.api.array.shaping import ensure_shape as ensure_shape
    from tailrace._src.api.math.logic import equal as equal
    from tailrace import errors as errors
    from tailrace._src.api.control.scopes import executing_eagerly as executing_eagerly
    from tailrace._src.api.math.elementary import exp as exp
    from tailrace._src.api.array.shaping import expand_dims as expand_dims
    from tailrace import experimental as experimental
    from tailrace import export as export
    from tailrace._src.api.array.creation import eye as eye
    from tailrace._src.api.array.creation import fill as fill
    from tailrace._src.api.strings.hashing import fingerprint as fingerprint
    from tailrace._src.core.dtypes import float16 as float16
    from tailrace._src.core.dtypes import float32 as float32
    from tailrace._src.core.dtypes import float64 as float64
    from tailrace._src.api.math.elementary import floor as floor
    from tailrace._src.api.control.rows import foldl as foldl
    from tailrace._src.api.control.rows import foldr as foldr
    from tailrace._src.function.polymorphic import function as function
    from tailrace._src.api.array.gathering import gather as gather
    from tailrace._src.api.array.gathering import gather_nd as gather_nd
    from tailrace._src.values.names import get_current_name_scope as get_current_name_scope
    from tailrace._src.api.config import get_logger as get_logger
    from tailrace._src.api.array.creation import get_static_value as get_static_value
    from tailrace._src.api.gradients.custom import grad_pass_through as grad_pass_through
    from tailrace._src.api.gradients.tape import gradients as gradients
    from tailrace._src.api.math.logic import greater as greater
    from tailrace._src.api.math.logic import greater_equal as greater_equal
    from tailrace._src.api.control.control_flow import group as group
    from tailrace._src.api.array.creation import guarantee_const as guarantee_const
    from tailrace._src.core.dtypes import float16 as _half; half = _half
    from tailrace._src.api.gradients.tape import hessians as hessians
    from tailrace._src.api.math.segments import histogram_fixed_width as histogram_fixed_width
    from tailrace._src.api.math.segments import histogram_fixed_width_bins as histogram_fixed_width_bins
    from tailrace._src.api.array.creation import identity as identity
    from tailrace._src.api.array.creation import identity_n as identity_n
    from tailrace import image as image
    from tailrace._src.api.control.scopes import init_scope as init_scope
    from tailrace._src.standin.keras_loader import initializers as initializers
    from tailrace._src.api.control.scopes import inside_function as inside_function
    from tailrace._src.core.dtypes import int16 as int16
    from tailrace._src.core.dtypes import int32 as int32
    from tailrace._src.core.dtypes import int64 as int64
    from tailrace._src.core.dtypes import int8 as int8
    from tailrace import io as io
    from tailrace._src.api.array.creation import is_symbolic_tensor as is_symbolic_tensor
    from tailrace._src.api.array.creation import is_tensor as is_tensor
    from tailrace._src.standin.keras_loader import keras as keras
    from tailrace._src.api.math.logic import less as less
    from tailrace._src.api.math.logic import less_equal as less_equal
    from tailrace import linalg as linalg
    from tailrace._src.api.array.creation import linspace as linspace
    from tailrace._src.standin.notebooks import load_ipython_extension as load_ipython_extension
    from tailrace._src.api.math.logic import logical_and as logical_and
    from tailrace._src.api.math.logic import logical_not as logical_not
    from tailrace._src.api.math.logic import logical_or as logical_or
    from tailrace import lookup as lookup
    from tailrace._src.standin.keras_loader import losses as losses
    from tailrace._src.formats.serialized_tensors import make_ndarray as make_ndarray
    from tailrace._src.formats.serialized_tensors import make_tensor_proto as make_tensor_proto
    from tailrace._src.api.control.rows import map_fn as map_fn
    from tailrace import math as math
    from tailrace._src.api.linalg.products import matmul as matmul
    from tailrace._src.api.linalg.factorizations import sqrtm as _matrix_square_root; matrix_square_root = _matrix_square_root
    from tailrace._src.api.math.arithmetic import maximum as maximum
    from tailrace._src.api.array.creation import meshgrid as meshgrid
    from tailrace._src.standin.keras_loader import metrics as metrics
    from tailrace._src.api.math.arithmetic import minimum as minimum
    from tailrace._src.api.math.arithmetic import multiply as multiply
    from tailrace._src.values.names import name_scope as name_scope
    from tailrace._src.api.math.arithmetic import negative as negative
    from tailrace import nest as nest
    from tailrace._src.api.array.joining import newaxis as newaxis
    from tailrace import nn as nn
    from tailrace._src.api.control.control_flow import no_op as no_op
    from tailrace._src.api.linalg.norms import norm as norm
    from tailrace._src.api.math.logic import not_equal as not_equal
    from tailrace._src.api.control.callbacks import numpy_function as numpy_function
    from tailrace._src.api.array.creation import one_hot as one_hot
    from tailrace._src.api.array.creation import ones as ones
    from tailrace._src.api.random.initializers import Ones as _ones_initializer; ones_initializer = _ones_initializer
    from tailrace._src.api.array.creation import ones_like as ones_like
    from tailrace._src.standin.keras_loader import optimizers as optimizers
    from tailrace._src.api.array.joining import pad as pad
    from tailrace._src.api.array.joining import parallel_stack as parallel_stack
    from tailrace._src.api.math.arithmetic import pow_ as _pow; pow = _pow
    from tailrace._src.api.debugging.printing import print_ as _print; print = _print
    from tailrace._src.api.control.callbacks import py_function as py_function
    from tailrace import ragged as ragged
    from tailrace import random as random
    from tailrace._src.api.random.initializers import RandomNormal as _random_normal_initializer; random_normal_initializer = _random_normal_initializer
    from tailrace._src.api.random.initializers import RandomUniform as _random_uniform_initializer; random_uniform_initializer = _random_uniform_initializer
    from tailrace._src.api.array.creation import range_ as _range; range = _range
    from tailrace._src.api.array.shaping import rank as rank
    from tailrace._src.api.math.arithmetic import realdiv as realdiv
    from tailrace._src.api.gradients.custom import recompute_grad as recompute_grad
    from tailrace._src.api.math.reductions import reduce_all as reduce_all
    from tailrace._src.api.math.reductions import reduce_any as reduce_any
    from tailrace._src.api.math.reductions import reduce_logsumexp as reduce_logsumexp
    from tailrace._src.api.math.reductions import reduce_max as reduce_max
    from tailrace._src.api.math.reductions import reduce_mean as reduce_mean
    from tailrace._src.api.math.reductions import reduce_min as reduce_min
    from tailrace._src.api.math.reductions import reduce_prod as reduce_prod
    from tailrace._src.api.math.reductions import reduce_sum as reduce_sum
    from tailrace._src.core.conversions import register_tensor_conversion_function as register_tensor_conversion_function
    from tailrace._src.api.array.joining import repeat as repeat
    from tailrace._src.api.array.blocks import required_space_to_batch_paddings as required_space_to_batch_paddings
    from tailrace._src.api.array.shaping import reshape as reshape
    from tailrace._src.core.dtypes import resource as resource
    from tailrace._src.api.array.joining import reverse as reverse
    from tailrace._src.api.array.joining import reverse_sequence as reverse_sequence
    from tailrace._src.api.array.joining import roll as roll
    from tailrace._src.api.math.elementary import round_ as _round; round = _round
    from tailrace._src.api.math.casts import saturate_cast as saturate_cast
    from tailrace import saved_model as saved_model
    from tailrace._src.api.math.arithmetic import scalar_mul as scalar_mul
    from tailrace._src.api.control.rows import scan as scan
    from tailrace._src.api.array.gathering import scatter_nd as scatter_nd
    from tailrace._src.api.array.sorting import searchsorted as searchsorted
    from tailrace._src.api.array.creation import sequence_mask as sequence_mask
    from tailrace import sets as sets
    from tailrace._src.api.array.shaping import shape as shape
    from tailrace._src.api.array.shaping import shape_n as shape_n
    from tailrace._src.api.math.elementary import sigmoid as sigmoid
    from tailrace._src.api.math.arithmetic import sign as sign
    from tailrace import signal as signal
    from tailrace._src.api.math.elementary import sin as sin
    from tailrace._src.api.math.elementary import sinh as sinh
    from tailrace._src.api.array.shaping import size as size
    from tailrace._src.api.array.joining import slice_ as _slice; slice = _slice
    from tailrace._src.api.array.sorting import sort as sort
    from tailrace._src.api.array.blocks import space_to_batch as space_to_batch
    from tailrace._src.api.array.blocks import space_to_batch_nd as space_to_batch_nd
    from tailrace import sparse as sparse
    from tailrace._src.api.array.joining import split as split
    from tailrace._src.api.math.elementary import sqrt as sqrt
    from tailrace._src.api.math.arithmetic import square as square
    from tailrace._src.api.array.shaping import squeeze as squeeze
    from tailrace._src.api.array.joining import stack as stack
    from tailrace._src.standin.importer import stand_in_for_tensorflow as stand_in_for_tensorflow
    from tailrace._src.api.gradients.tape import stop_gradient as stop_gradient
    from tailrace._src.api.array.joining import strided_slice as strided_slice
    from tailrace._src.core.dtypes import string as string
    from tailrace import strings as strings
    from tailrace._src.api.math.arithmetic import subtract as subtract
    from tailrace import summary as summary
    from tailrace._src.api.control.control_flow import switch_case as switch_case
    from tailrace import sysconfig as sysconfig
    from tailrace._src.api.math.elementary import tan as tan
    from tailrace._src.api.math.elementary import tanh as tanh
    from tailrace._src.api.array.gathering import tensor_scatter_nd_add as tensor_scatter_nd_add
    from tailrace._src.api.array.gathering import tensor_scatter_nd_max as tensor_scatter_nd_max
    from tailrace._src.api.array.gathering import tensor_scatter_nd_min as tensor_scatter_nd_min
    from tailrace._src.api.array.gathering import tensor_scatter_nd_sub as tensor_scatter_nd_sub
    from tailrace._src.api.array.gathering import tensor_scatter_nd_update as tensor_scatter_nd_update
    from tailrace._src.api.linalg.products import tensordot as tensordot
    from tailrace import test as test
    from tailrace._src.api.array.joining import tile as tile
    from tailrace._src.api.control.callbacks import timestamp as timestamp
    from tailrace import train as train
    from tailrace._src.api.array.shaping import transpose as transpose
    from tailrace._src.api.math.arithmetic import truediv as truediv
    from tailrace._src.api.math.arithmetic import truncatediv as truncatediv
    from tailrace._src.api.math.arithmetic import truncatemod as truncatemod
    from tailrace._src.api.control.control_flow import tuple_ as _tuple; tuple = _tuple
    from tailrace._src.values.specs import type_spec_from_value as type_spec_from_value
    from tailrace import types as types
    from tailrace._src.core.dtypes import uint16 as uint16
    from tailrace._src.core.dtypes import uint32 as uint32
    from tailrace._src.core.dtypes import uint64 as uint64
    from tailrace._src.core.dtypes import uint8 as uint8
    from tailrace._src.api.array.sorting import unique as unique
    from tailrace._src.api.array.sorting import unique_with_counts as unique_with_counts
    from tailrace._src.api.array.gathering import unravel_index as unravel_index
    from tailrace._src.api.array.joining import unstack as unstack
    from tailrace._src.values.variable_creators import variable_creator_scope as variable_creator_scope
    from tailrace._src.core.dtypes import variant as variant
    from tailrace._src.api.control.vectorized_map import vectorized_map as vectorized_map
    from tailrace import version as version
    from tailrace._src.api.array.gathering import where as where
    from tailrace._src.api.control.control_flow import while_loop as while_loop
    from tailrace._src.api.array.creation import zeros as zeros
    from tailrace._src.api.random.initializers import Zeros as _zeros_initializer; zeros_initializer = _zeros_initializer
    from tailrace._src.api.array.creation import zeros_like as zeros_like

_public.install(globals(), {
    "Assert": "api.debugging.assertions:Assert",
    "DType": "core.dtypes:DType",
    "DeviceSpec": "api.devices:DeviceSpec",
    "FallbackWarning": "core.errors:FallbackWarning",
    "GradientTape": "api.gradients.tape:GradientTape",
    "Graph": "function.inspection:Graph",
    "IndexedSlices": "values.indexed_slices:IndexedSlices",
    "IndexedSlicesSpec": "values.specs:IndexedSlicesSpec",
    "Module": "values.module:Module",
    "Operation": "function.inspection:Operation",
    "OptionalSpec": "data.optional:OptionalSpec",
    "RaggedTensor": "api.ragged.tensor:RaggedTensor",
    "RaggedTensorSpec": "api.ragged.spec:RaggedTensorSpec",
    "RetracingWarning": "function.program:RetracingWarning",
    "SparseTensor": "values.sparse:SparseTensor",
    "SparseTensorSpec": "values.sparse:SparseTensorSpec",
    "StaleCaptureWarning": "function.captures.operands:StaleCaptureWarning",
    "Tensor": "core.tensor:Tensor",
    "TensorArray": "values.tensor_array:TensorArray",
    "TensorArraySpec": "values.specs:TensorArraySpec",
    "TensorShape": "core.shapes:TensorShape",
    "TensorSpec": "values.specs:TensorSpec",
    "TypeSpec": "values.type_spec:TypeSpec",
    "UnconnectedGradients": "autodiff.sources:UnconnectedGradients",
    "Variable": "values.variable:Variable",
    "VariableAggregation": "values.variable:VariableAggregation",
    "VariableSynchronization": "values.variable:VariableSynchronization",
    "__version__": "public:VERSION",
    "abs": "api.math.arithmetic:abs_",
    "acos": "api.math.elementary:acos",
    "acosh": "api.math.elementary:acosh",
    "add": "api.math.arithmetic:add",
    "add_n": "api.math.arithmetic:add_n",
    "argmax": "api.math.reductions:argmax",
    "argmin": "api.math.reductions:argmin",
    "argsort": "api.array.sorting:argsort",
    "as_dtype": "core.dtypes:as_dtype",
    "as_string": "api.strings.text:as_string",
    "asin": "api.math.elementary:asin",
    "asinh": "api.math.elementary:asinh",
    "assert_equal": "api.debugging.assertions:assert_equal",
    "assert_greater": "api.debugging.assertions:assert_greater",
    "assert_less": "api.debugging.assertions:assert_less",
    "assert_rank": "api.debugging.shapes:assert_rank",
    "atan": "api.math.elementary:atan",
    "atan2": "api.math.elementary:atan2",
    "atanh": "api.math.elementary:atanh",
    "audio": "",
    "autodiff": "",
    "autograph": "",
    "batch_to_space": "api.array.blocks:batch_to_space",
    "bfloat16": "core.dtypes:bfloat16",
    "bitcast": "api.math.casts:bitcast",
    "bitwise": "",
    "bool": "core.dtypes:bool_",
    "boolean_mask": "api.array.gathering:boolean_mask",
    "broadcast_dynamic_shape": "api.array.shaping:broadcast_dynamic_shape",
    "broadcast_static_shape": "api.array.shaping:broadcast_static_shape",
    "broadcast_to": "api.array.shaping:broadcast_to",
    "case": "api.control.control_flow:case",
    "cast": "api.math.casts:cast",
    "clip_by_global_norm": "api.math.clipping:clip_by_global_norm",
    "clip_by_norm": "api.math.clipping:clip_by_norm",
    "clip_by_value": "api.math.clipping:clip_by_value",
    "compat": "",
    "complex": "api.math.casts:complex_",
    "complex128": "core.dtypes:complex128",
    "complex64": "core.dtypes:complex64",
    "concat": "api.array.joining:concat",
    "cond": "api.control.control_flow:cond",
    "config": "",
    "constant": "api.array.creation:constant",
    "constant_initializer": "api.random.initializers:Constant",
    "control_dependencies": "api.control.scopes:control_dependencies",
    "convert_to_tensor": "api.array.creation:convert_to_tensor",
    "cos": "api.math.elementary:cos",
    "cosh": "api.math.elementary:cosh",
    "cumsum": "api.math.reductions:cumsum",
    "custom_gradient": "api.gradients.custom:custom_gradient",
    "data": "",
    "debugging": "",
    "device": "api.devices:device",
    "distribute": "",
    "divide": "api.math.arithmetic:divide",
    "double": "core.dtypes:float64",
    "dtypes": "",
    "dynamic_partition": "api.array.gathering:dynamic_partition",
    "dynamic_stitch": "api.array.gathering:dynamic_stitch",
    "edit_distance": "api.sparse.sequences:edit_distance",
    "eig": "api.linalg.factorizations:eig",
    "eigvals": "api.linalg.factorizations:eigvals",
    "einsum": "api.linalg.einsum:einsum",
    "enable_v2_behavior": "api.compat:enable_v2_behavior",
    "ensure_shape": "api.array.shaping:ensure_shape",
    "equal": "api.math.logic:equal",
    "errors": "",
    "executing_eagerly": "api.control.scopes:executing_eagerly",
    "exp": "api.math.elementary:exp",
    "expand_dims": "api.array.shaping:expand_dims",
    "experimental": "",
    "export": "",
    "eye": "api.array.creation:eye",
    "fill": "api.array.creation:fill",
    "fingerprint": "api.strings.hashing:fingerprint",
    "float16": "core.dtypes:float16",
    "float32": "core.dtypes:float32",
    "float64": "core.dtypes:float64",
    "floor": "api.math.elementary:floor",
    "foldl": "api.control.rows:foldl",
    "foldr": "api.control.rows:foldr",
    "function": "function.polymorphic:function",
    "gather": "api.array.gathering:gather",
    "gather_nd": "api.array.gathering:gather_nd",
    "get_current_name_scope": "values.names:get_current_name_scope",
    "get_logger": "api.config:get_logger",
    "get_static_value": "api.array.creation:get_static_value",
    "grad_pass_through": "api.gradients.custom:grad_pass_through",
    "gradients": "api.gradients.tape:gradients",
    "greater": "api.math.logic:greater",
    "greater_equal": "api.math.logic:greater_equal",
    "group": "api.control.control_flow:group",
    "guarantee_const": "api.array.creation:guarantee_const",
    "half": "core.dtypes:float16",
    "hessians": "api.gradients.tape:hessians",
    "histogram_fixed_width": "api.math.segments:histogram_fixed_width",
    "histogram_fixed_width_bins": "api.math.segments:histogram_fixed_width_bins",
    "identity": "api.array.creation:identity",
    "identity_n": "api.array.creation:identity_n",
    "image": "",
    "init_scope": "api.control.scopes:init_scope",
    "initializers": "standin.keras_loader:initializers",
    "inside_function": "api.control.scopes:inside_function",
    "int16": "core.dtypes:int16",
    "int32": "core.dtypes:int32",
    "int64": "core.dtypes:int64",
    "int8": "core.dtypes:int8",
    "io": "",
    "is_symbolic_tensor": "api.array.creation:is_symbolic_tensor",
    "is_tensor": "api.array.creation:is_tensor",
    "keras": "standin.keras_loader:keras",
    "less": "api.math.logic:less",
    "less_equal": "api.math.logic:less_equal",
    "linalg": "",
    "linspace": "api.array.creation:linspace",
    "load_ipython_extension": "standin.notebooks:load_ipython_extension",
    "logical_and": "api.math.logic:logical_and",
    "logical_not": "api.math.logic:logical_not",
    "logical_or": "api.math.logic:logical_or",
    "lookup": "",
    "losses": "standin.keras_loader:losses",
    "make_ndarray": "formats.serialized_tensors:make_ndarray",
    "make_tensor_proto": "formats.serialized_tensors:make_tensor_proto",
    "map_fn": "api.control.rows:map_fn",
    "math": "",
    "matmul": "api.linalg.products:matmul",
    "matrix_square_root": "api.linalg.factorizations:sqrtm",
    "maximum": "api.math.arithmetic:maximum",
    "meshgrid": "api.array.creation:meshgrid",
    "metrics": "standin.keras_loader:metrics",
    "minimum": "api.math.arithmetic:minimum",
    "multiply": "api.math.arithmetic:multiply",
    "name_scope": "values.names:name_scope",
    "negative": "api.math.arithmetic:negative",
    "nest": "",
    "newaxis": "api.array.joining:newaxis",
    "nn": "",
    "no_op": "api.control.control_flow:no_op",
    "norm": "api.linalg.norms:norm",
    "not_equal": "api.math.logic:not_equal",
    "numpy_function": "api.control.callbacks:numpy_function",
    "one_hot": "api.array.creation:one_hot",
    "ones": "api.array.creation:ones",
    "ones_initializer": "api.random.initializers:Ones",
    "ones_like": "api.array.creation:ones_like",
    "optimizers": "standin.keras_loader:optimizers",
    "pad": "api.array.joining:pad",
    "parallel_stack": "api.array.joining:parallel_stack",
    "pow": "api.math.arithmetic:pow_",
    "print": "api.debugging.printing:print_",
    "py_function": "api.control.callbacks:py_function",
    "ragged": "",
    "random": "",
    "random_normal_initializer": "api.random.initializers:RandomNormal",
    "random_uniform_initializer": "api.random.initializers:RandomUniform",
    "range": "api.array.creation:range_",
    "rank": "api.array.shaping:rank",
    "realdiv": "api.math.arithmetic:realdiv",
    "recompute_grad": "api.gradients.custom:recompute_grad",
    "reduce_all": "api.math.reductions:reduce_all",
    "reduce_any": "api.math.reductions:reduce_any",
    "reduce_logsumexp": "api.math.reductions:reduce_logsumexp",
    "reduce_max": "api.math.reductions:reduce_max",
    "reduce_mean": "api.math.reductions:reduce_mean",
    "reduce_min": "api.math.reductions:reduce_min",
    "reduce_prod": "api.math.reductions:reduce_prod",
    "reduce_sum": "api.math.reductions:reduce_sum",
    "register_tensor_conversion_function": "core.conversions:register_tensor_conversion_function",
    "repeat": "api.array.joining:repeat",
    "required_space_to_batch_paddings": "api.array.blocks:required_space_to_batch_paddings",
    "reshape": "api.array.shaping:reshape",
    "resource": "core.dtypes:resource",
    "reverse": "api.array.joining:reverse",
    "reverse_sequence": "api.array.joining:reverse_sequence",
    "roll": "api.array.joining:roll",
    "round": "api.math.elementary:round_",
    "saturate_cast": "api.math.casts:saturate_cast",
    "saved_model": "",
    "scalar_mul": "api.math.arithmetic:scalar_mul",
    "scan": "api.control.rows:scan",
    "scatter_nd": "api.array.gathering:scatter_nd",
    "searchsorted": "api.array.sorting:searchsorted",
    "sequence_mask": "api.array.creation:sequence_mask",
    "sets": "",
    "shape": "api.array.shaping:shape",
    "shape_n": "api.array.shaping:shape_n",
    "sigmoid": "api.math.elementary:sigmoid",
    "sign": "api.math.arithmetic:sign",
    "signal": "",
    "sin": "api.math.elementary:sin",
    "sinh": "api.math.elementary:sinh",
    "size": "api.array.shaping:size",
    "slice": "api.array.joining:slice_",
    "sort": "api.array.sorting:sort",
    "space_to_batch": "api.array.blocks:space_to_batch",
    "space_to_batch_nd": "api.array.blocks:space_to_batch_nd",
    "sparse": "",
    "split": "api.array.joining:split",
    "sqrt": "api.math.elementary:sqrt",
    "square": "api.math.arithmetic:square",
    "squeeze": "api.array.shaping:squeeze",
    "stack": "api.array.joining:stack",
    "stand_in_for_tensorflow": "standin.importer:stand_in_for_tensorflow",
    "stop_gradient": "api.gradients.tape:stop_gradient",
    "strided_slice": "api.array.joining:strided_slice",
    "string": "core.dtypes:string",
    "strings": "",
    "subtract": "api.math.arithmetic:subtract",
    "summary": "",
    "switch_case": "api.control.control_flow:switch_case",
    "sysconfig": "",
    "tan": "api.math.elementary:tan",
    "tanh": "api.math.elementary:tanh",
    "tensor_scatter_nd_add": "api.array.gathering:tensor_scatter_nd_add",
    "tensor_scatter_nd_max": "api.array.gathering:tensor_scatter_nd_max",
    "tensor_scatter_nd_min": "api.array.gathering:tensor_scatter_nd_min",
    "tensor_scatter_nd_sub": "api.array.gathering:tensor_scatter_nd_sub",
    "tensor_scatter_nd_update": "api.array.gathering:tensor_scatter_nd_update",
    "tensordot": "api.linalg.products:tensordot",
    "test": "",
    "tile": "api.array.joining:tile",
    "timestamp": "api.control.callbacks:timestamp",
    "train": "",
    "transpose": "api.array.shaping:transpose",
    "truediv": "api.math.arithmetic:truediv",
    "truncatediv": "api.math.arithmetic:truncatediv",
    "truncatemod": "api.math.arithmetic:truncatemod",
    "tuple": "api.control.control_flow:tuple_",
    "type_spec_from_value": "values.specs:type_spec_from_value",
    "types": "",
    "uint16": "core.dtypes:uint16",
    "uint32": "core.dtypes:uint32",
    "uint64": "core.dtypes:uint64",
    "uint8": "core.dtypes:uint8",
    "unique": "api.array.sorting:unique",
    "unique_with_counts": "api.array.sorting:unique_with_counts",
    "unravel_index": "api.array.gathering:unravel_index",
    "unstack": "api.array.joining:unstack",
    "variable_creator_scope": "values.variable_creators:variable_creator_scope",
    "variant": "core.dtypes:variant",
    "vectorized_map": "api.control.vectorized_map:vectorized_map",
    "version": "",
    "where": "api.array.gathering:where",
    "while_loop": "api.control.control_flow:while_loop",
    "zeros": "api.array.creation:zeros",
    "zeros_initializer": "api.random.initializers:Zeros",
    "zeros_like": "api.array.creation:zeros_like",
})
