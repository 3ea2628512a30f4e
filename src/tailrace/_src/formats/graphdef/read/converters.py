"""What is known about each of TensorFlow's ops.

A converter is a function. Its positional parameters are the op's inputs, and its keyword-only parameters are
the attributes that it reads. Their defaults must be TensorFlow's, because files leave those out.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from tailrace._src.formats.graphdef.read import (
    ops_arrays,
    ops_control,
    ops_features,
    ops_images,
    ops_linalg,
    ops_lists,
    ops_math,
    ops_media,
    ops_nn,
    ops_ragged,
    ops_random,
    ops_records,
    ops_sparse,
    ops_state,
    ops_strings,
    ops_tables,
)
from tailrace._src.formats.graphdef.read.adapters import Converter

# The ops that may be given variables, lists and tables.
_ON_HANDLES = {**ops_control.OPS, **ops_lists.OPS, **ops_state.OPS, **ops_tables.OPS}
_CONVERTERS: dict[str, Converter] = {
    **ops_arrays.OPS,
    **ops_features.OPS,
    **ops_images.OPS,
    **ops_linalg.OPS,
    **ops_math.OPS,
    **ops_media.OPS,
    **ops_nn.OPS,
    **ops_ragged.OPS,
    **ops_random.OPS,
    **ops_records.OPS,
    **ops_sparse.OPS,
    **ops_strings.OPS,
    **_ON_HANDLES,
}

_BATCH_NORM = "y batch_mean batch_variance reserve_space_1 reserve_space_2"
_CANDIDATES = "sampled_candidates true_expected_count sampled_expected_count"
_BATCH_NORM_GRAD = "x_backprop scale_backprop offset_backprop"

# Nodes refer to outputs by name. That matters only for the ops that have several. A list of outputs
# is followed by `*` and the attribute that counts them, or has an item for each.
_OUTPUTS = {
    **ops_sparse.OUTPUTS,
    "BroadcastGradientArgs": "r0 r1",
    "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
    "ComputeAccidentalHits": "indices ids weights",
    "DecodeWav": "audio sample_rate",
    "Eig": "e v",
    "FusedBatchNorm": _BATCH_NORM,
    "FusedBatchNormV2": _BATCH_NORM,
    "FusedBatchNormV3": f"{_BATCH_NORM} reserve_space_3",
    "FusedBatchNormGradV3": f"{_BATCH_NORM_GRAD} reserve_space_4 reserve_space_5",
    "ListDiff": "out idx",
    "LogMatrixDeterminant": "sign log_abs_determinant",
    "LogUniformCandidateSampler": _CANDIDATES,
    "LookupTableExportV2": "keys values",
    "Lu": "lu p",
    "MaxPoolWithArgmax": "output argmax",
    "NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
    "ParseExampleV2": """sparse_indices*sparse_types sparse_values*sparse_types sparse_shapes*sparse_types
        dense_values*dense_shapes ragged_values*ragged_value_types ragged_row_splits*ragged_value_types""",
    "ParseSequenceExampleV2": """context_sparse_indices*context_sparse_types
        context_sparse_values*context_sparse_types context_sparse_shapes*context_sparse_types
        context_dense_values*context_dense_shapes context_ragged_values*context_ragged_value_types
        context_ragged_row_splits*context_ragged_value_types
        feature_list_sparse_indices*feature_list_sparse_types
        feature_list_sparse_values*feature_list_sparse_types
        feature_list_sparse_shapes*feature_list_sparse_types
        feature_list_dense_values*feature_list_dense_types feature_list_dense_lengths*feature_list_dense_types
        feature_list_ragged_values*feature_list_ragged_value_types
        feature_list_ragged_outer_splits*feature_list_ragged_value_types
        feature_list_ragged_inner_splits*feature_list_ragged_value_types""",
    "Qr": "q r",
    "RaggedCross": "output_values output_row_splits",
    "RaggedGather": "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values",
    "RaggedRange": "rt_nested_splits rt_dense_values",
    "RaggedTensorToSparse": "sparse_indices sparse_values sparse_dense_shape",
    "SelfAdjointEigV2": "e v",
    "SoftmaxCrossEntropyWithLogits": "loss backprop",
    "SparseCross": "output_indices output_values output_shape",
    "SparseSoftmaxCrossEntropyWithLogits": "loss backprop",
    "StatelessRandomGetKeyCounter": "key counter",
    "StringSplit": "indices values shape",
    "StringNGrams": "ngrams ngrams_splits",
    "StringSplitV2": "indices values shape",
    "Svd": "s u v",
    "TensorListConcatV2": "tensor lengths",
    "TensorListPopBack": "output_handle tensor",
    "TopKV2": "values indices",
    "UnicodeDecode": "row_splits char_values",
    "UnicodeDecodeWithOffsets": "row_splits char_values char_to_byte_starts",
    "UniformCandidateSampler": _CANDIDATES,
    "Unique": "y idx",
    "UniqueWithCounts": "y idx count",
}


class Limit(NamedTuple):
    """An attribute of which only some values are supported."""

    default: Any
    supported: tuple[Any, ...]


_OFF = Limit(False, (False,))
_CENTRED = {"align_corners": _OFF, "half_pixel_centers": Limit(False, (True,))}
_STREAMS = ("stderr", "stdout", "log(info)", "log(warning)", "log(error)")
_LIMITS: dict[str, dict[str, Limit]] = {
    "CTCBeamSearchDecoder": {"merge_repeated": Limit(True, (False,))},
    "Cast": {"Truncate": _OFF},
    "NonMaxSuppressionV5": {"pad_to_max_output_size": _OFF},
    # Any other stream is a path, and a model must not choose where to write.
    "PrintV2": {"output_stream": Limit("stderr", _STREAMS)},
    "ResizeArea": {"align_corners": _OFF},
    "ResizeBicubic": _CENTRED,
    "ResizeBicubicGrad": _CENTRED,
    "UnicodeEncode": {"output_encoding": Limit(None, ("UTF-8", "UTF-16-BE", "UTF-32-BE", "LATIN-1"))},
}

# Hints, and counts that the inputs show. Types need not be read either, where the inputs have them.
HARMLESS = frozenset(
    "N config config_proto executor_type grad_a grad_b grad_x grad_y parallel_iterations partial_pivoting"
    " use_cudnn_on_gpu use_locking validate_indices validate_shape sparse_gradient"
    " num_row_partition_tensors".split()
)


class Op(NamedTuple):
    """A supported op."""

    convert: Converter
    attributes: frozenset[str]
    # Empty if it has one output, or one list of them.
    outputs: tuple[str, ...]
    limits: Mapping[str, Limit]
    takes_handles: bool


def names() -> list[str]:
    """Return the name of every supported op."""
    return sorted(_CONVERTERS)


def find(name: str) -> Op | None:
    """Return the op of this name, if it is supported."""
    return _describe(name) if name in _CONVERTERS else None


@functools.cache
def _describe(name: str) -> Op:
    convert = _CONVERTERS[name]
    parameters = inspect.signature(convert).parameters.values()
    attributes = frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
    outputs = tuple(_OUTPUTS.get(name, "").split())
    return Op(convert, attributes, outputs, _LIMITS.get(name, {}), name in _ON_HANDLES)
