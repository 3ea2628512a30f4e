"""Parsing records, and other strings that hold data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.api.examples.parsing import parsed
from tailrace._src.api.examples.partitions import splits_of
from tailrace._src.api.strings import codings
from tailrace._src.core import errors
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.adapters import Converter, unary
from tailrace._src.formats.serialized_tensors import parse_tensor, serialize_tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.math.elementwise import cast
from tailrace._src.primitives.strings.examples import DENSE, PADDED, RAGGED, SPARSE, Field

_Types = Sequence[DType]


def _listed(x: Tensor) -> list[Any]:
    if (value := static_value(x)) is None:
        raise errors.NotStaticError("its keys are not constants")
    return list(value.reshape(-1).tolist())


def _fields(keys: Tensor, types: _Types, form: str) -> list[Field]:
    return [Field(key, dtype, form) for key, dtype in zip(_listed(keys), types, strict=True)]


def _outputs(
    serialized: Tensor,
    fields: list[Field],
    defaults: Sequence[Tensor],
    split_types: _Types,
    in_lists: bool,
) -> list[Tensor]:
    """Order the results as TensorFlow does: by form, then by their place in a field's, then by field."""
    forms: dict[str, list[list[Tensor]]] = {SPARSE: [], DENSE: [], RAGGED: []}
    for field, results in zip(fields, parsed(serialized, fields, defaults, in_lists)):
        forms[DENSE if field.form == PADDED else field.form].append(results)
    for results, dtype in zip(forms[RAGGED], split_types, strict=True):
        results[1:] = [cast(splits_of(lengths), dtype) for lengths in results[1:]]
    return [y for group in forms.values() for place in zip(*group) for y in place]


def _parse_example(
    serialized: Tensor,
    names: Tensor,
    sparse_keys: Tensor,
    dense_keys: Tensor,
    ragged_keys: Tensor,
    *defaults: Tensor,
    num_sparse: int = 0,
    sparse_types: _Types = (),
    dense_shapes: Sequence[Any] = (),
    ragged_value_types: _Types = (),
    ragged_split_types: _Types = (),
) -> list[Tensor]:
    fields = _fields(sparse_keys, sparse_types, SPARSE) + _fields(ragged_keys, ragged_value_types, RAGGED)
    operands = []
    for key, shape, default in zip(_listed(dense_keys), dense_shapes, defaults, strict=True):
        is_padded = bool(shape) and shape[0] is None
        if None in shape[is_padded:]:
            raise ValueError("a dense feature has no definite shape")
        is_required = default.shape.num_elements() == 0
        fields.append(
            Field(key, default.dtype, PADDED if is_padded else DENSE, shape[is_padded:], is_required)
        )
        operands.append(
            ix.zero(default.dtype) if is_required else ix.reshape(default, () if is_padded else shape)
        )
    return _outputs(serialized, fields, operands, ragged_split_types, in_lists=False)


def _parse_sequence_example(
    serialized: Tensor,
    names: Tensor,
    *inputs: Tensor,
    Ncontext_sparse: int = 0,
    context_sparse_types: _Types = (),
    context_dense_shapes: Sequence[Any] = (),
    context_ragged_value_types: _Types = (),
    context_ragged_split_types: _Types = (),
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    feature_list_sparse_types: _Types = (),
    feature_list_dense_types: _Types = (),
    feature_list_dense_shapes: Sequence[Any] = (),
    feature_list_ragged_value_types: _Types = (),
    feature_list_ragged_split_types: _Types = (),
) -> list[Tensor]:
    context_keys, (sparse_keys, dense_keys, ragged_keys, may_lack, *defaults) = inputs[:3], inputs[3:]
    context = _parse_example(
        serialized,
        names,
        *context_keys,
        *defaults,
        sparse_types=context_sparse_types,
        dense_shapes=context_dense_shapes,
        ragged_value_types=context_ragged_value_types,
        ragged_split_types=context_ragged_split_types,
    )
    fields = _fields(sparse_keys, feature_list_sparse_types, SPARSE)
    fields += _fields(ragged_keys, feature_list_ragged_value_types, RAGGED)
    dense = _fields(dense_keys, feature_list_dense_types, PADDED)
    for field, shape, is_optional in zip(dense, feature_list_dense_shapes, _listed(may_lack), strict=True):
        if None in shape:
            raise ValueError("a dense feature list has no definite shape")
        fields.append(field._replace(shape=shape, is_required=not is_optional))
    fills = [ix.zero(field.dtype) for field in dense]
    return context + _outputs(serialized, fields, fills, feature_list_ragged_split_types, in_lists=True)


OPS: dict[str, Converter] = {
    "ParseExampleV2": _parse_example,
    "ParseSequenceExampleV2": _parse_sequence_example,
    "ParseTensor": lambda x, *, out_type: parse_tensor(x, out_type),
    "SerializeTensor": unary(serialize_tensor),
    "EncodeBase64": lambda x, *, pad=False: codings.encode_base64(x, pad),
    "DecodeBase64": unary(codings.decode_base64),
    "DecodeCompressed": lambda x, *, compression_type="": codings.decode_compressed(x, compression_type),
}
