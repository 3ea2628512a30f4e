"""Parsing `Example` and `SequenceExample` messages into dense, ragged and sparse tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.dispatch import apply_all
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.core.types import Dims, TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.batching import Batching, Unbatchable
from tailrace._src.primitives.strings import wire
from tailrace._src.primitives.strings.wire import ABSENT, Column

# The forms of a field, and their results:
# The values. Only a feature, and not a list of them, has this form.
DENSE = "dense"
# The values with one more axis, which is as long as in the longest message. A list adds the lengths.
PADDED = "padded"
# The values in a vector, and how many each message has. For a list: how many steps, and how many in each.
RAGGED = "ragged"
# Indices, values and a shape.
SPARSE = "sparse"


class Field(NamedTuple):
    """What to make of one key. A dense or padded one has an operand: its default, or what to pad with."""

    key: bytes
    dtype: DType
    form: str
    shape: tuple[int, ...] = ()
    is_required: bool = False

    @property
    def has_operand(self) -> bool:
        return self.form in (DENSE, PADDED)

    @property
    def name(self) -> str:
        return self.key.decode(errors="replace")


class Rows(NamedTuple):
    """A tensor for each message, joined along the first axis, and the length of each."""

    joined: Array
    lengths: Array


# A result for each message: stacked, or as rows if their lengths may differ.
Each: TypeAlias = "Array | Rows"


def fields_of(attribute: Sequence[Sequence[Any]]) -> list[Field]:
    """A saved graph has plain tuples."""
    return [Field(*field) for field in attribute]


def _result_types(field: Field, outer: Dims, in_lists: bool) -> list[TensorType]:
    values, numbers = TensorType(field.dtype, (None,)), TensorType(dtypes.int64, outer)
    if field.form == DENSE:
        return [TensorType(field.dtype, (*outer, *field.shape))]
    if field.form == PADDED:
        return [TensorType(field.dtype, (*outer, None, *field.shape)), *[numbers] * in_lists]
    if field.form == RAGGED:
        return [values, numbers, *[TensorType(dtypes.int64, (None,))] * in_lists]
    rank = len(outer) + 1 + in_lists
    return [TensorType(dtypes.int64, (None, rank)), values, TensorType(dtypes.int64, (rank,))]


def result_count(field: Field, in_lists: bool) -> int:
    """Return how many results a field has."""
    return len(_result_types(field, (), in_lists))


def _infer(serialized: Type, *defaults: Type, fields: Any, in_lists: bool) -> list[TensorType]:
    outer, wanted = ix.known_dims(serialized), fields_of(fields)
    kinds: dict[bytes, DType] = {}
    if serialized.dtype is not dtypes.string:
        raise DTypeError(f"`serialized` must be a string tensor, not {serialized.dtype.name}")
    if len(outer) > 1 and any(field.form != DENSE for field in wanted):
        raise ShapeError(f"`serialized` must be a scalar or a vector, but has shape {outer}")
    for field in wanted:
        if field.dtype.name not in wire.KINDS:
            raise DTypeError(
                f"the feature {field.name!r} is {field.dtype.name}, not float32, int64 or string"
            )
        if kinds.setdefault(field.key, field.dtype) is not field.dtype:
            raise DTypeError(f"the feature {field.name!r} is asked for with two dtypes")
    for field, default in zip([x for x in wanted if x.has_operand], defaults, strict=True):
        if default.dtype is not field.dtype or default.shape not in ((), field.shape):
            raise ShapeError(f"the default of {field.name!r} does not have its dtype and shape")
    return [type_ for field in wanted for type_ in _result_types(field, outer, in_lists)]


@functools.lru_cache(64)
def _plan(fields: Any, in_lists: bool) -> tuple[wire.Parser, list[tuple[Field, int]]]:
    """Return the parser of the distinct keys, and each field with the position of its column."""
    wanted = fields_of(fields)
    kinds = {field.key: wire.KINDS[field.dtype.name] for field in wanted}
    positions = {key: i for i, key in enumerate(kinds)}
    parser = wire.Parser(list(kinds), list(kinds.values()), wire.FEATURE_LISTS if in_lists else wire.FEATURES)
    return parser, [(field, positions[field.key]) for field in wanted]


def _miscounted(field: Field, counts: Array, are_wrong: Array) -> errors.OpError:
    index = int(are_wrong.argmax())
    return errors.invalid(
        f"Key: {field.name}, Index: {index}. Can't parse serialized Example. Number of {field.dtype.name}"
        f" values != expected. Values size: {max(counts[index], 0)} but output shape: {list(field.shape)}"
    )


def _dense(field: Field, column: Column, default: Array) -> Array:
    values, counts, _ = column
    are_whole = counts == math.prod(field.shape)
    if are_whole.all():
        return values.reshape(len(counts), *field.shape)
    if (are_wrong := ~are_whole & (counts != ABSENT)).any():
        raise _miscounted(field, counts, are_wrong)
    if field.is_required:
        raise errors.invalid(
            f"Feature: {field.name} (data type: {field.dtype.name}) is required but could not be found."
        )
    result = np.full((len(counts), *field.shape), default, values.dtype)
    result[are_whole] = values.reshape(are_whole.sum(), *field.shape)
    return result


def _starts(lengths: Array) -> Array:
    starts: Array = lengths.cumsum() - lengths
    return starts


def _positions(lengths: Array) -> Array:
    """Count from 0 in each row."""
    positions: Array = np.arange(lengths.sum(), dtype=np.int64) - _starts(lengths).repeat(lengths)
    return positions


def _of_feature(field: Field, column: Column) -> list[Each]:
    values, counts = column.values, np.maximum(column.counts, 0)
    if field.form == RAGGED:
        return [Rows(values, counts), counts]
    if field.form == SPARSE:
        return [Rows(_positions(counts)[:, None], counts), Rows(values, counts), counts[:, None]]
    lengths = counts // max(size := math.prod(field.shape), 1)
    if (are_wrong := lengths * size != counts).any():
        raise _miscounted(field, counts, are_wrong)
    return [Rows(values.reshape(lengths.sum(), *field.shape), lengths)]


def _of_list(field: Field, column: Column) -> list[Each]:
    assert column.steps is not None
    if field.is_required and (column.steps == ABSENT).any():
        raise errors.invalid(
            f"Feature list '{field.name}' is required but could not be found. Did you mean `allow_missing`?"
        )
    values, counts, steps = column.values, np.maximum(column.counts, 0), np.maximum(column.steps, 0)
    if field.form == PADDED:
        if (are_wrong := counts != math.prod(field.shape)).any():
            raise _miscounted(field, counts, are_wrong)
        return [Rows(values.reshape(len(counts), *field.shape), steps), steps]
    before, starts = np.append(0, counts.cumsum()), _starts(steps)
    totals = before[starts + steps] - before[starts]
    if field.form == RAGGED:
        return [Rows(values, totals), steps, Rows(counts, steps)]
    indices = np.stack([_positions(steps).repeat(counts), _positions(counts)], 1)
    longest = np.zeros_like(steps)
    longest[steps > 0] = np.maximum.reduceat(counts, starts[steps > 0])
    return [Rows(indices, totals), Rows(values, totals), np.stack([steps, longest], 1)]


def _by_field(
    messages: Array, defaults: Sequence[Array], fields: Any, in_lists: bool
) -> Iterator[tuple[Field, Any, list[Any]]]:
    parser, wanted = _plan(fields, in_lists)
    columns, given = parser(messages), iter(defaults)
    for field, position in wanted:
        default, column = next(given) if field.has_operand else None, columns[position]
        if field.form == DENSE and default is not None:
            yield field, default, [_dense(field, column, default)]
        else:
            yield field, default, (_of_list if in_lists else _of_feature)(field, column)


def parse_each(messages: Array, *defaults: Array, fields: Any, in_lists: bool) -> list[Each]:
    """Return what `PARSE_EXAMPLE` gives for each message of a vector alone."""
    return [x for _, _, results in _by_field(messages, defaults, fields, in_lists) for x in results]


def _padded(rows: Rows, fill: Array) -> Array:
    joined, lengths = rows
    result = np.full((len(lengths), longest := lengths.max(initial=0), *joined.shape[1:]), fill, joined.dtype)
    result[np.arange(longest) < lengths[:, None]] = joined
    return result


def _of_batch(field: Field, default: Array, results: Sequence[Any]) -> list[Array]:
    """Put together a field's results for each message."""
    first, *rest = results
    if field.form == PADDED:
        return [_padded(first, default), *rest]
    if field.form != SPARSE:
        return [x.joined if isinstance(x, Rows) else x for x in results]
    values, shapes = rest
    owners = np.arange(len(shapes), dtype=np.int64).repeat(first.lengths)
    shape = np.array([len(shapes), *shapes.max(0, initial=0)], np.int64)
    return [np.column_stack([owners, first.joined]), values.joined, shape]


def _in_batches(each: Each, size: int) -> Sequence[Any]:
    if not isinstance(each, Rows):
        return list(each.reshape(len(each) // size, size, *each.shape[1:]))
    lengths = each.lengths.reshape(-1, size)
    ends = lengths.sum(1).cumsum().tolist()
    return [Rows(each.joined[start:end], own) for start, end, own in zip([0, *ends], ends, lengths)]


def parse_batches(messages: Array, *defaults: Array, size: int, fields: Any, in_lists: bool) -> list[Any]:
    """Return each result of `PARSE_EXAMPLE` for every run of so many messages."""
    outputs: list[Any] = []
    for field, default, results in _by_field(messages, defaults, fields, in_lists):
        cut = [_in_batches(x, size) for x in results]
        outputs += cut if field.form == DENSE else zip(*(_of_batch(field, default, own) for own in zip(*cut)))
    return outputs


def _parse(serialized: Array, *defaults: Array, fields: Any, in_lists: bool) -> list[Array]:
    messages = serialized.reshape(-1)
    if not serialized.ndim:
        each = parse_each(messages, *defaults, fields=fields, in_lists=in_lists)
        return [x.joined if isinstance(x, Rows) else x[0, ...] for x in each]
    outputs = [y for parts in _by_field(messages, defaults, fields, in_lists) for y in _of_batch(*parts)]
    return outputs if serialized.ndim == 1 else [y.reshape(serialized.shape + y.shape[1:]) for y in outputs]


def _batch(batch: Batching, *operands: Tensor, fields: Any, in_lists: bool) -> list[Tensor]:
    if any(batch.flags[1:]) or any(field.form != DENSE for field in fields_of(fields)):
        raise Unbatchable
    return apply_all(batch.primitive, *operands, fields=fields, in_lists=in_lists)


# Reads `fields` from the features of each message, or with `in_lists` from its feature lists. The context of
# a `SequenceExample` is written as an `Example`'s features are.
PARSE_EXAMPLE = Primitive(
    "parse_example",
    _infer,
    _parse,
    gradient=(),
    batch=_batch,
    multiple=True,
    kind=Kind.LIBRARY,
    checks_values=True,
)
