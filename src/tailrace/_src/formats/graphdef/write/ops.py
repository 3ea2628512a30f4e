"""The TensorFlow operations that tailrace writes."""

from __future__ import annotations

import re
from typing import NamedTuple

# Inputs, then outputs, as `name:type`. The type is a dtype or the attribute that holds one.
# `*` marks any number of one type, and `[]` any number of any types. After the `*` of an output comes the
# attribute that counts it.
_SIGNATURES = {
    """Abs Acos Acosh Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1
    BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e
    BesselY0 BesselY1 Ceil Cos Cosh Dawsn Digamma Erf Erfc Erfinv Exp
    Expm1 Floor Invert Lgamma Log Log1p Ndtri Neg Reciprocal Rint Rsqrt
    Sigmoid Sign Sin Sinh Sqrt Tan Tanh""": "x:T > y:T",
    """Add AddV2 BitwiseAnd BitwiseOr BitwiseXor FloorDiv FloorMod LeftShift
    Maximum Minimum Mul MulNoNan Pow RealDiv RightShift Sub""": "x:T y:T > z:T",
    "All Any": "input:bool reduction_indices:Tidx > output:bool",
    "ArgMax ArgMin": "input:T dimension:Tidx > output:output_type",
    "AsString": "input:T > output:string",
    "Assert": "condition:bool data:T[] >",
    "AssignVariableOp": "resource:resource value:dtype >",
    "Atan2": "y:T x:T > z:T",
    "AvgPool": "value:T > output:T",
    "AvgPool3DGrad AvgPoolGrad": "orig_input_shape:int32 grad:T > output:T",
    "BatchMatMulV2": "x:T y:T > output:T",
    "Betainc": "a:T b:T x:T > z:T",
    "Bitcast": "input:T > output:type",
    "BroadcastTo": "input:T shape:Tidx > output:T",
    "Cast": "x:SrcT > y:DstT",
    """AvgPool3D Cholesky Conj EnsureShape Identity MatrixDeterminant MatrixInverse
    MatrixLogarithm MatrixSquareRoot MaxPool MaxPool3D PreventGradient
    Squeeze StopGradient""": "input:T > output:T",
    "Complex": "real:T imag:T > out:Tout",
    "ComplexAbs": "x:T > y:Tout",
    "ConcatV2": "values:T* axis:Tidx > output:T",
    "Const Placeholder": "> output:dtype",
    "Conv2D Conv3D DepthwiseConv2dNative": "input:T filter:T > output:T",
    "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter": (
        "input:T filter_sizes:int32 out_backprop:T > output:T"
    ),
    "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput": (
        "input_sizes:int32 filter:T out_backprop:T > output:T"
    ),
    "Conv3DBackpropInputV2": "input_sizes:Tshape filter:T out_backprop:T > output:T",
    "Cumprod Cumsum": "x:T axis:Tidx > out:T",
    "DecodeBmp DecodeGif DecodeJpeg": "contents:string > image:uint8",
    "DecodeCSV": "records:string record_defaults:OUT_TYPE[] > output:OUT_TYPE[]",
    "DecodeImage DecodePng DecodeWebP": "contents:string > image:dtype",
    "DecodeBase64 EncodeBase64": "input:string > output:string",
    "DecodeCompressed": "bytes:string > output:string",
    "DecodeRaw": "bytes:string > output:out_type",
    "DecodeWav": "contents:string > audio:float32 sample_rate:int32",
    "DenseToDenseSetOperation": "set1:T set2:T > result_indices:int64 result_values:T result_shape:int64",
    "EncodeJpeg": "image:uint8 > contents:string",
    "EncodeJpegVariableQuality": "images:uint8 quality:int32 > contents:string",
    "EncodePng": "image:T > contents:string",
    "EncodeWav": "audio:float32 sample_rate:int32 > contents:string",
    "ExtractJpegShape": "contents:string > image_shape:output_type",
    "EagerPyFunc": "input:Tin[] > output:Tout[]",
    "Eig": "input:T > e:Tout v:Tout",
    "Equal Greater GreaterEqual Less LessEqual NotEqual": "x:T y:T > z:bool",
    "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D": "input:Tcomplex > output:Tcomplex",
    "Fill": "dims:index_type value:T > output:T",
    "Fingerprint": "data:T method:string > fingerprint:uint8",
    "GatherV2": "params:Tparams indices:Tindices axis:Taxis > output:Tparams",
    "IRFFT IRFFT2D IRFFT3D": "input:Tcomplex fft_length:int32 > output:Treal",
    "IdentityN StatelessWhile While": "input:T[] > output:T[]",
    "If StatelessIf": "cond:Tcond input:Tin[] > output:Tout[]",
    "Igamma IgammaGradA Igammac Polygamma": "a:T x:T > z:T",
    "Imag Real": "input:T > output:Tout",
    "LogMatrixDeterminant": "input:T > sign:T log_abs_determinant:T",
    "LogSoftmax": "logits:T > logsoftmax:T",
    "LogicalAnd LogicalOr": "x:bool y:bool > z:bool",
    "LogicalNot": "x:bool > y:bool",
    "HashTableV2 MutableHashTableOfTensorsV2 MutableHashTableV2": "> table_handle:resource",
    "InitializeTableFromTextFileV2": "table_handle:resource filename:string >",
    "LookupTableExportV2": "table_handle:resource > keys:Tkeys values:Tvalues",
    "LookupTableFindV2": "table_handle:resource keys:Tin default_value:Tout > values:Tout",
    "LookupTableImportV2 LookupTableInsertV2": "table_handle:resource keys:Tin values:Tout >",
    "LookupTableRemoveV2": "table_handle:resource keys:Tin >",
    "LookupTableSizeV2": "table_handle:resource > size:int64",
    "LowerBound UpperBound": "sorted_inputs:T values:T > output:out_type",
    "Lu": "input:T > lu:T p:output_idx_type",
    "MatMul": "a:T b:T > product:T",
    "MatrixSolve MatrixTriangularSolve": "matrix:T rhs:T > output:T",
    "Max Min Prod Sum": "input:T reduction_indices:Tidx > output:T",
    "MaxPoolGrad": "orig_input:T orig_output:T grad:T > output:T",
    "NoOp": ">",
    "ParseExampleV2": """serialized:string names:string sparse_keys:string dense_keys:string
    ragged_keys:string dense_defaults:Tdense[] > sparse_indices:int64*num_sparse sparse_values:sparse_types[]
    sparse_shapes:int64*num_sparse dense_values:Tdense[] ragged_values:ragged_value_types[]
    ragged_row_splits:ragged_split_types[]""",
    "ParseSequenceExampleV2": """serialized:string debug_name:string context_sparse_keys:string
    context_dense_keys:string context_ragged_keys:string feature_list_sparse_keys:string
    feature_list_dense_keys:string feature_list_ragged_keys:string
    feature_list_dense_missing_assumed_empty:bool context_dense_defaults:Tcontext_dense[] >
    context_sparse_indices:int64*Ncontext_sparse context_sparse_values:context_sparse_types[]
    context_sparse_shapes:int64*Ncontext_sparse context_dense_values:Tcontext_dense[]
    context_ragged_values:context_ragged_value_types[] context_ragged_row_splits:context_ragged_split_types[]
    feature_list_sparse_indices:int64*Nfeature_list_sparse
    feature_list_sparse_values:feature_list_sparse_types[]
    feature_list_sparse_shapes:int64*Nfeature_list_sparse feature_list_dense_values:feature_list_dense_types[]
    feature_list_dense_lengths:int64*Nfeature_list_dense
    feature_list_ragged_values:feature_list_ragged_value_types[]
    feature_list_ragged_outer_splits:feature_list_ragged_split_types[]
    feature_list_ragged_inner_splits:feature_list_ragged_split_types[]""",
    "ParseTensor": "serialized:string > output:out_type",
    "SerializeTensor": "tensor:T > serialized:string",
    "Pack": "values:T* > output:T",
    "PadV2": "input:T paddings:Tpaddings constant_values:T > output:T",
    "PrintV2": "input:string >",
    "Qr": "input:T > q:T r:T",
    "RFFT RFFT2D RFFT3D": "input:Treal fft_length:int32 > output:Tcomplex",
    "RandomGammaGrad": "alpha:T sample:T > output:T",
    "RandomUniformInt": "shape:T minval:Tout maxval:Tout > output:Tout",
    "Range": "start:Tidx limit:Tidx delta:Tidx > output:Tidx",
    "Rank": "input:T > output:int32",
    "ReadVariableOp": "resource:resource > value:dtype",
    "ReduceJoin": "inputs:string reduction_indices:int32 > output:string",
    "RegexFullMatch": "input:string pattern:string > output:bool",
    "RegexReplace": "input:string pattern:string rewrite:string > output:string",
    "Relu Softplus": "features:T > activations:T",
    "Reshape": "tensor:T shape:Tshape > output:T",
    "RestoreV2": "prefix:string tensor_names:string shape_and_slices:string > tensors:dtypes[]",
    "SaveV2": "prefix:string tensor_names:string shape_and_slices:string tensors:dtypes[] >",
    "SelectV2": "condition:bool t:T e:T > output:T",
    "SelfAdjointEigV2": "input:T > e:T v:T",
    "Shape": "input:T > output:out_type",
    "Slice": "input:T begin:Index size:Index > output:T",
    "Softmax": "logits:T > softmax:T",
    "SoftmaxCrossEntropyWithLogits": "features:T labels:T > loss:T backprop:T",
    "SparseSoftmaxCrossEntropyWithLogits": "features:T labels:Tlabels > loss:T backprop:T",
    "SparseTensorDenseMatMul": "a_indices:Tindices a_values:T a_shape:int64 b:T > product:T",
    "SplitV": "value:T size_splits:Tlen split_dim:int32 > output:T*num_split",
    "StatefulPartitionedCall": "args:Tin[] > output:Tout[]",
    "StridedSlice": "input:T begin:Index end:Index strides:Index > output:T",
    "StringFormat": "inputs:T[] > output:string",
    "StringJoin": "inputs:string* > output:string",
    "StringLength": "input:string > output:int32",
    "StringLower StringStrip StringUpper": "input:string > output:string",
    "StringSplit": "input:string delimiter:string > indices:int64 values:string shape:int64",
    "StringSplitV2": "input:string sep:string > indices:int64 values:string shape:int64",
    "StringToHashBucket": "string_tensor:string > output:int64",
    "StringToHashBucketFast StringToHashBucketStrong": "input:string > output:int64",
    "StringToNumber": "string_tensor:string > output:out_type",
    "Substr": "input:string pos:T len:T > output:string",
    "Svd": "input:T > s:T u:T v:T",
    "TensorListGetItem": "input_handle:variant index:int32 element_shape:Tshape > item:element_dtype",
    "TensorListReserve": "element_shape:shape_type num_elements:int32 > handle:variant",
    "TensorListResize": "input_handle:variant size:int32 > output_handle:variant",
    "TensorListSetItem": "input_handle:variant index:int32 item:element_dtype > output_handle:variant",
    "TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterUpdate": (
        "tensor:T indices:Tindices updates:T > output:T"
    ),
    "TensorStridedSliceUpdate": "input:T begin:Index end:Index strides:Index value:T > output:T",
    "TopKV2": "input:T k:Tk > values:T indices:index_type",
    "Transpose": "x:T perm:Tperm > y:T",
    "TridiagonalSolve": "diagonals:T rhs:T > output:T",
    "UnicodeDecodeWithOffsets": (
        "input:string > row_splits:Tsplits char_values:int32 char_to_byte_starts:int64"
    ),
    "UnicodeEncode": "input_values:int32 input_splits:Tsplits > output:string",
    "Unique": "x:T > y:T idx:out_idx",
    "UnsortedSegmentJoin": "inputs:string segment_ids:Tindices num_segments:Tnumsegments > output:string",
    "UnsortedSegmentProd": "data:T segment_ids:Tindices num_segments:Tnumsegments > output:T",
    "VarHandleOp": "> resource:resource",
    "Where": "input:T > index:int64",
    "Zeta": "x:T q:T > z:T",
    "PlaceholderWithDefault": "input:dtype > output:dtype",
}


class Argument(NamedTuple):
    """An input or output of an operation."""

    name: str
    type: str
    # "", "[]", or "*" and perhaps the attribute that counts them.
    many: str


class Signature(NamedTuple):
    """The arguments of an operation."""

    inputs: list[Argument]
    outputs: list[Argument]


def _arguments(text: str) -> list[Argument]:
    return [Argument(*parts) for parts in re.findall(r"(\w+):(\w+)(\S*)", text)]


OPS = {
    name: Signature(*map(_arguments, signature.split(">")))
    for names, signature in _SIGNATURES.items()
    for name in names.split()
}

# These run in program order, whether or not a result is used. Reads may pass each other.
WRITES = frozenset(
    """Assert AssignVariableOp EagerPyFunc PrintV2 RandomUniformInt If While InitializeTableFromTextFileV2
    LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2""".split()
)
READS = frozenset(
    """ReadVariableOp LookupTableExportV2 LookupTableFindV2 LookupTableSizeV2 HashTableV2 MutableHashTableV2
    MutableHashTableOfTensorsV2""".split()
)

# What TensorFlow's Python functions call a node, where that is not its operation.
NODE_NAMES = {
    "Add": "add",
    "AddV2": "add",
    "ConcatV2": "concat",
    "FloorDiv": "floordiv",
    "FloorMod": "mod",
    "Mul": "mul",
    "Pack": "stack",
    "Pow": "pow",
    "Range": "range",
    "RealDiv": "truediv",
    "SplitV": "split",
    "StridedSlice": "strided_slice",
    "Sub": "sub",
    "Transpose": "transpose",
}

_UNSIGNED = "uint8 uint16 uint32 uint64"
_MISSING = {
    "Neg Pow Sign": _UNSIGNED,
    "BatchMatMulV2 MatMul": f"int8 int16 {_UNSIGNED}",
    "Substr": "int8 int16",
    """BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e
    BesselY0 BesselY1 Betainc Cholesky Dawsn Digamma Eig Erfinv Igamma IgammaGradA Igammac Lgamma
    LogMatrixDeterminant Lu MatrixDeterminant MatrixInverse MatrixSolve MatrixSquareRoot
    MatrixTriangularSolve Ndtri Polygamma Qr RandomGammaGrad Rint SelfAdjointEigV2 Svd TridiagonalSolve
    Zeta MaxPool MaxPool3D MaxPoolGrad""": "float16 bfloat16",
    # These exist, but would round after every step.
    """AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad Cumprod Cumsum DepthwiseConv2dNative
    DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput Prod Sum""": "float16 bfloat16",
}
# The dtypes that an operation has no kernel for. They are computed in a wider one.
WIDENED = {name: frozenset(missing.split()) for names, missing in _MISSING.items() for name in names.split()}
