"""Rules for parsing records, and other strings that hold data."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tailrace._src.api.examples.partitions import lengths_of
from tailrace._src.core import dtypes
from tailrace._src.core.compression import WINDOW_BITS
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.formats.graphdef.write.rules import RULES, rule, tf_op, tf_ops, vector
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import constant
from tailrace._src.primitives.sizes import dim, dims, product
from tailrace._src.primitives.strings.examples import (
    DENSE,
    PADDED,
    RAGGED,
    SPARSE,
    Field,
    fields_of,
    result_count,
)

RULES["serialize_tensor"] = lambda x: tf_op("SerializeTensor", x)
RULES["parse_tensor"] = lambda x, dtype: tf_op("ParseTensor", x, out_type=dtype)
RULES["encode_base64"] = lambda x, pad: tf_op("EncodeBase64", x, pad=pad)
RULES["decode_base64"] = lambda x: tf_op("DecodeBase64", x)
RULES["inflate"] = lambda x, window_bits: tf_op(
    "DecodeCompressed", x, compression_type="GZIP" if window_bits == WINDOW_BITS["GZIP"] else "ZLIB"
)


def _keys(fields: list[Field]) -> Tensor:
    return constant(np.array([field.key for field in fields], object), dtypes.string)


def _operation(
    messages: Tensor, groups: list[list[Field]], defaults: tuple[Tensor, ...], in_lists: bool
) -> list[Tensor]:
    sparse, dense, ragged = groups
    nothing, keys = _keys([]), list(map(_keys, groups))
    attrs: dict[str, Any] = {
        "sparse_types": [field.dtype for field in sparse],
        "dense_shapes": [
            TensorShape([None] * (x.form == PADDED and not in_lists) + [*x.shape]) for x in dense
        ],
        "ragged_value_types": [field.dtype for field in ragged],
        "ragged_split_types": [dtypes.int64] * len(ragged),
    }
    if not in_lists:
        given = [ix.zeros([0], x.dtype) if field.is_required else x for field, x in zip(dense, defaults)]
        return tf_ops("ParseExampleV2", messages, nothing, *keys, *given, num_sparse=len(sparse), **attrs)
    attrs = {f"context_{name}": [] for name in attrs} | {f"feature_list_{k}": v for k, v in attrs.items()}
    return tf_ops(
        "ParseSequenceExampleV2",
        messages,
        *[nothing] * 4,
        *keys,
        constant(np.array([not field.is_required for field in dense], bool), dtypes.bool_),
        Ncontext_sparse=0,
        Nfeature_list_sparse=len(sparse),
        Nfeature_list_dense=len(dense),
        feature_list_dense_types=[field.dtype for field in dense],
        **attrs,
    )


@rule("parse_example")
def _parse_example(serialized: Tensor, *defaults: Tensor, fields: Any, in_lists: bool) -> list[Tensor]:
    wanted, outer = fields_of(fields), dims(serialized)
    groups = [[x for x in wanted if x.form in forms] for forms in ([SPARSE], [DENSE, PADDED], [RAGGED])]
    messages = serialized if rank_of(serialized) < 2 else ix.reshape(serialized, [product(outer)])
    outputs = iter(_operation(messages, groups, defaults, in_lists))
    results: dict[Field, list[Tensor]] = {}
    for group in filter(None, groups):
        places = [
            list(itertools.islice(outputs, len(group))) for _ in range(result_count(group[0], in_lists))
        ]
        results.update(zip(group, map(list, zip(*places))))
    for field, own in results.items():
        if field.form == RAGGED and not outer and not in_lists:
            # For one message, TensorFlow leaves the splits empty.
            own[1] = ix.size_tensor(dim(ix.refine(own[0], (None,)), 0), dtypes.int64)
        elif field.form == RAGGED:
            own[1:] = [lengths_of(ix.refine(splits, (None,))) for splits in own[1:]]
            own[1] = ix.reshape(own[1], outer)
        elif messages is not serialized:
            own[0] = tf_op("Reshape", own[0], vector([*outer, *field.shape]))
    return [y for field in wanted for y in results[field]]
