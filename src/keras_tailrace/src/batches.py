"""Batches as flat lists of tensors, which is the form that a compiled step takes without Python's help."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

import tailrace as tf
from keras_tailrace.src.composites import is_composite
from keras_tailrace.src.tensors import convert_to_numpy, tensor
from tailrace._src.core.tensor import EagerTensor

# A form is this, None, or a container's class, its keys and the forms of its parts. For a sparse or
# ragged tensor, it is `tf.TypeSpec`, the spec of any such batch, and a leaf for each component.
_LEAF = object()


class FlatBatch(NamedTuple):
    """Some tensors, and the nesting that they came in."""

    form: Any
    tensors: list[Any]

    def nested(self) -> Any:
        """Return the tensors in their nesting."""
        return _rebuild(self.form, iter(self.tensors))


def _take_apart(data: Any, leaves: list[Any]) -> Any:
    if data is None:
        return None
    if type(data) is not np.ndarray and type(data) is not EagerTensor:
        if isinstance(data, (tuple, list)):
            kind = type(data) if hasattr(data, "_fields") else tuple if isinstance(data, tuple) else list
            return kind, None, tuple([_take_apart(part, leaves) for part in data])
        if isinstance(data, Mapping):
            return dict, tuple(data), tuple([_take_apart(part, leaves) for part in data.values()])
        if is_composite(data):
            parts, spec = tf.nest.flatten(data, expand_composites=True), tf.type_spec_from_value(data)
            leaves += parts
            return tf.TypeSpec, _with_any_batch_size(spec), (_LEAF,) * len(parts)
    leaves.append(data)
    return _LEAF


def _with_any_batch_size(spec: Any) -> Any:
    shape = [None, *spec.shape[1:]]
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return tf.SparseTensorSpec(shape, spec.dtype)


def _rebuild(form: Any, leaves: Iterator[Any]) -> Any:
    if form is _LEAF:
        return next(leaves)
    if form is None:
        return None
    kind, keys, forms = form
    parts = [_rebuild(part, leaves) for part in forms]
    if kind is tf.TypeSpec:
        return tf.nest.pack_sequence_as(keys, parts, expand_composites=True)
    if kind is dict:
        return dict(zip(keys, parts))
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)


def as_batch(data: Any) -> FlatBatch:
    """Take arrays in any nesting apart."""
    leaves: list[Any] = []
    form = _take_apart(data, leaves)
    return FlatBatch(form, [x if type(x) is EagerTensor else tensor(x) for x in leaves])


class DatasetAdapter(DataAdapter):
    """Keras's own adapter takes only TensorFlow's datasets."""

    batch_size = has_partial_batch = partial_batch_size = None

    def __init__(self, dataset: Any, class_weight: Any) -> None:
        self.dataset, self.class_weight = dataset, class_weight

    @property
    def num_batches(self) -> int | None:
        count = int(self.dataset.cardinality())
        return count if count >= 0 else None

    def get_numpy_iterator(self) -> Iterator[Any]:
        yield from map(self.weighted, self.dataset)

    def weighted(self, data: Any) -> Any:
        return with_class_weight(data, self.class_weight) if self.class_weight else data


def with_class_weight(data: Any, class_weight: Any) -> tuple[Any, Any, Any]:
    """Give each label of a batch the weight of its class."""
    x, y, sample_weight = data_adapter_utils.unpack_x_y_sample_weight(data)
    if sample_weight is not None:
        raise ValueError("Arguments `sample_weight` and `class_weight` cannot be specified at the same time.")
    if isinstance(y, (list, tuple, dict)):
        raise ValueError("`class_weight` is only supported for models with a single output.")
    labels = convert_to_numpy(y)
    # Keras's function takes one label for each row, but a sequence or an image has one for each place.
    places = labels.shape[:-1] if labels.ndim > 1 else labels.shape
    rows = labels.reshape(-1, labels.shape[-1] if labels.ndim > 1 else 1)
    classes = rows.argmax(-1) if rows.shape[-1] > 1 else rows[:, 0]
    distinct, positions = np.unique(classes, return_inverse=True)
    weights = data_adapter_utils.class_weight_to_sample_weights(distinct, class_weight)
    return x, y, weights[positions].reshape(places)


class Epochs(EpochIterator):
    """Gives the batches of one epoch each time that it is iterated."""

    def __init__(self, x: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> None:
        if isinstance(x, tf.data.Dataset):
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "When `x` is a tf.data.Dataset, `y` and `sample_weight` should not be passed. Make them"
                    " part of the dataset's elements instead."
                )
            x = DatasetAdapter(x, options.get("class_weight"))
        super().__init__(x, y, sample_weight, **options)
        self._arrays = _whole_arrays(self.data_adapter)

    def _get_iterator(self) -> Iterator[FlatBatch]:
        if self._arrays is None:
            return map(as_batch, self.data_adapter.get_numpy_iterator())
        return self._slices(*self._arrays)

    def _slices(self, form: Any, arrays: list[tuple[Any, tf.DType]]) -> Iterator[FlatBatch]:
        adapter = self.data_adapter
        count, size = adapter._num_samples, adapter.batch_size
        # Keras's own order, so that a run does not depend on what holds the data.
        order = np.arange(count)
        if adapter._shuffle:
            order = np.random.default_rng(adapter._epoch).permutation(count)
        for start in range(0, count, size):
            rows = order[start : start + size]
            yield FlatBatch(form, [EagerTensor(array.take(rows, 0), dtype) for array, dtype in arrays])


def _whole_arrays(adapter: Any) -> tuple[Any, list[tuple[Any, tf.DType]]] | None:
    """Return the data as NumPy arrays, if it is that. Keras slices them ten times slower."""
    if type(adapter) is not ArrayDataAdapter or adapter._shuffle == "batch":
        return None
    leaves: list[Any] = []
    form = _take_apart(adapter._inputs, leaves)
    if any(map(is_composite, tree.flatten(adapter._inputs))):
        return None
    arrays = [x._value if type(x) is EagerTensor else x for x in leaves]
    if not all(type(x) is np.ndarray and x.dtype.kind in "biufOSU" and x.dtype.isnative for x in arrays):
        return None
    arrays = [tensor(x)._value if x.dtype.kind in "OSU" else x for x in arrays]
    floatx = tf.as_dtype(config.floatx()).numpy
    arrays = [np.ascontiguousarray(x, floatx if x.dtype.kind == "f" else None) for x in arrays]
    return form, [(x, tf.as_dtype(x.dtype)) for x in arrays]
