"""`tf.io.parse_example` and its kin: from descriptions of features to one node that reads them all."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tailrace._src.api.array.joining import repeat
from tailrace._src.api.examples import partitions
from tailrace._src.api.examples.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from tailrace._src.api.sparse.shaping import reorder
from tailrace._src.core import dtypes, types
from tailrace._src.core.dispatch import apply_all, rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import require
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import dims
from tailrace._src.primitives.strings.examples import (
    DENSE,
    PADDED,
    PARSE_EXAMPLE,
    RAGGED,
    SPARSE,
    Field,
    result_count,
)
from tailrace._src.values.sparse import SparseTensor


def parsed(
    serialized: Tensor, fields: Sequence[Field], defaults: Sequence[Tensor], in_lists: bool
) -> list[list[Tensor]]:
    """Return the results of each field."""

    @op
    def parse_example(serialized: Tensor, defaults: list[Tensor]) -> list[Tensor]:
        if rank_of(serialized) > 1:
            problem = f"`serialized` must be a scalar or a vector, but has shape {serialized.shape}"
            raise rejection(ShapeError(problem), "parse_example")
        return apply_all(PARSE_EXAMPLE, serialized, *defaults, fields=tuple(fields), in_lists=in_lists)

    results = iter(parse_example(serialized, list(defaults)) if fields else [])
    return [list(itertools.islice(results, result_count(field, in_lists))) for field in fields]


def _fixed_shape(key: str, shape: Any) -> tuple[int, ...]:
    if shape is None or not (known := TensorShape(shape)).is_fully_defined():
        raise ValueError(f"All dimensions of shape for feature {key} need to be known but received {shape}.")
    return tuple(map(int, known.as_list()))


def _with_operand(key: str, feature: Any, in_lists: bool) -> tuple[Field, Tensor]:
    """Return the field of a feature that has a shape, and its default or what to pad it with."""
    dtype, shape = dtypes.as_dtype(feature.dtype), _fixed_shape(key, feature.shape)
    if isinstance(feature, FixedLenFeature):
        field, wanted = Field(key.encode(), dtype, DENSE, shape, feature.default_value is None), shape
    elif in_lists and feature.default_value is not None:
        raise ValueError(f"The feature list {key} cannot have a `default_value`.")
    elif not in_lists and not feature.allow_missing:
        raise ValueError("Unsupported: FixedLenSequenceFeature requires allow_missing to be True.")
    else:
        field, wanted = Field(key.encode(), dtype, PADDED, shape, not feature.allow_missing), ()
    if feature.default_value is None:
        return field, ix.zero(dtype)
    default = convert(feature.default_value, dtype)
    if default.shape.num_elements() not in (None, math.prod(wanted)):
        raise ValueError(
            f"The default of {key} has shape {default.shape}, and cannot be given shape {wanted}."
        )
    return field, ix.reshape(default, wanted)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _sparse(feature: SparseFeature, parts: Sequence[Sequence[Tensor]]) -> SparseTensor:
    """Return a feature's value, given the values and counts of its `value_key` and each `index_key`."""
    (values, counts), *others = parts
    if len(sizes := _listed(feature.size)) != len(others):
        raise ValueError(f"A SparseFeature needs one size for each `index_key`, but is {feature}.")
    places, problem = [], "Each value of a SparseFeature must have one index for each axis."
    for indices, own in others:
        places.append(require(indices, reduce(own == counts, range(rank_of(counts)), "minimum"), problem))
    if outer := dims(counts):
        places.insert(0, repeat(ix.iota(outer[0]), counts))
    shape = ix.stack([convert(size, dtypes.int64) for size in (*outer, *sizes)])
    result = SparseTensor(ix.stack(places, 1), values, shape)
    return result if feature.already_sorted else reorder(result)


def _parse(
    serialized: Tensor, features: Mapping[str, Any], kinds: tuple[type, ...], in_lists: bool
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return each feature's value, and the lengths of the padded lists."""
    wanted: dict[str, list[Field]] = {}
    defaults = []
    for key in sorted(features):
        if not isinstance(feature := features[key], kinds):
            names = ", ".join(kind.__name__ for kind in kinds)
            raise ValueError(
                f"Unsupported {type(feature).__name__} {feature!r:.200} for {key}. Use one of: {names}."
            )
        if feature.dtype is None:  # type: ignore[attr-defined]
            raise ValueError(f"Missing type for feature {key}.")
        if isinstance(feature, RaggedFeature):
            wanted[key] = [Field((feature.value_key or key).encode(), feature.dtype, RAGGED)]
            wanted[key] += (Field(x.encode(), dtypes.int64, RAGGED) for x in partitions.keys_of(feature))
        elif isinstance(feature, SparseFeature):
            wanted[key] = [Field(feature.value_key.encode(), dtypes.as_dtype(feature.dtype), RAGGED)]
            wanted[key] += (Field(x.encode(), dtypes.int64, RAGGED) for x in _listed(feature.index_key))
        elif isinstance(feature, VarLenFeature):
            wanted[key] = [Field(key.encode(), dtypes.as_dtype(feature.dtype), SPARSE)]
        else:
            field, default = _with_operand(key, feature, in_lists)
            wanted[key] = [field]
            defaults.append(default)
    # Ragged features may share their partitions.
    fields = list(dict.fromkeys(field for own in wanted.values() for field in own))
    results = dict(zip(fields, parsed(serialized, fields, defaults, in_lists)))
    values: dict[str, Any] = {}
    lengths = {}
    for key, own in wanted.items():
        first = results[own[0]]
        if own[0].form == RAGGED:
            if serialized.shape.rank is None:
                raise ValueError("serialized must have statically-known rank to parse ragged features.")
            feature, parts = features[key], [results[field] for field in own]
            is_sparse = isinstance(feature, SparseFeature)
            values[key] = _sparse(feature, parts) if is_sparse else partitions.ragged(key, feature, parts)
        elif own[0].form == SPARSE:
            values[key] = SparseTensor(*first)
        else:
            values[key] = first[0]
            if in_lists:
                lengths[key] = first[1]
    return values, lengths


def _one(serialized: Any) -> Tensor:
    if not types.compatible((text := convert(serialized, dtypes.string))._type.shape, ()):
        raise ValueError(f"Input serialized must be a scalar, but has shape {text.shape}.")
    return ix.refine(text, ())


def parse_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Parse a vector of serialised `Example`s, or one, into a dictionary with the keys of `features`."""
    if not features:
        raise ValueError(f"Argument `features` cannot be None or empty. Got {features}")
    kinds = (FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, SparseFeature, RaggedFeature)
    return _parse(convert(serialized, dtypes.string), features, kinds, in_lists=False)[0]


def parse_single_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """Parse one serialised `Example`. Mapped over a dataset of records, it parses many at once."""
    return parse_example(_one(serialized), features)


def parse_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """Parse serialised `SequenceExample`s into their context, their lists, and the padded lists' lengths."""
    if not (context_features or sequence_features):
        raise ValueError(
            "Both `context_features` and `sequence_features` are None, but one must have values."
        )
    text, kinds = convert(serialized, dtypes.string), (VarLenFeature, RaggedFeature)
    context, _ = _parse(text, context_features or {}, (FixedLenFeature, *kinds), in_lists=False)
    return context, *_parse(text, sequence_features or {}, (FixedLenSequenceFeature, *kinds), in_lists=True)


def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parse one serialised `SequenceExample` into its context and its lists."""
    return parse_sequence_example(_one(serialized), context_features, sequence_features)[:2]


EXPORTS = {
    "parse_example": "io.parse_example",
    "parse_sequence_example": "io.parse_sequence_example",
    "parse_single_example": "io.parse_single_example",
    "parse_single_sequence_example": "io.parse_single_sequence_example",
}
