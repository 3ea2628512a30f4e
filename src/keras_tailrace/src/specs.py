"""Finds the shapes and dtypes that a function gives, by tracing it into a graph that is thrown away."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

import tailrace as tf
from keras_tailrace.src.composites import is_ragged, is_sparse
from keras_tailrace.src.tensors import as_dtype, convert_to_tensor, is_tensor
from tailrace._src.autograph import conversion
from tailrace._src.autograph.state.tracing import new_tracing
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import using
from tailrace._src.core.types import TensorType


def tensor_specs(signature: Any) -> Any:
    """Return an input signature as `tf.TensorSpec`s in plain containers. No file can hold Keras's own."""
    from keras.src.export.export_utils import make_tf_tensor_spec

    if isinstance(signature, dict):
        return {key: tensor_specs(part) for key, part in signature.items()}
    if isinstance(signature, list):
        return list(map(tensor_specs, signature))
    if isinstance(signature, tuple):
        parts = map(tensor_specs, signature)
        return type(signature)(*parts) if hasattr(signature, "_fields") else tuple(parts)
    if isinstance(signature, (tf.SparseTensorSpec, tf.RaggedTensorSpec)):
        return signature
    return make_tf_tensor_spec(signature)


def _composite_spec(x: KerasTensor) -> Any:
    if x.sparse:
        return tf.SparseTensorSpec(x.shape, as_dtype(x.dtype))
    return tf.RaggedTensorSpec(x.shape, as_dtype(x.dtype), x.ragged_rank, as_dtype(x.row_splits_dtype))


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `fn` on stand-ins for the Keras tensors among its arguments, and describe its results."""
    builder, found = GraphBuilder(), []

    def stand_in(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return x
        if x.sparse or x.ragged:
            spec = _composite_spec(x)
            parts = [builder.parameter(part._type) for part in tf.nest.flatten(spec, expand_composites=True)]
            return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)
        return builder.parameter(TensorType(as_dtype(x.dtype), tuple(x.shape)))

    def describe(y: Any) -> Any:
        if not is_tensor(y):
            return y
        y = convert_to_tensor(y)
        if is_ragged(y):
            splits = y.row_splits.dtype.name
            return KerasTensor(
                y.shape, y.dtype.name, ragged=True, ragged_rank=y.ragged_rank, row_splits_dtype=splits
            )
        return KerasTensor(y.shape, y.dtype.name, sparse=is_sparse(y))

    def run() -> None:
        given, named = tree.map_structure(stand_in, (args, kwargs))
        found.append(tree.map_structure(describe, conversion.converted(fn)(*given, **named)))

    # Leaving the stateless scope gives new variables their values, which must happen outside any graph.
    with using(None), StatelessScope(), SymbolicScope(), new_tracing(True), builder:
        conversion.converted(run)()
        builder.finish([])
    if not found:
        raise ValueError(f"{fn!r} raises on every path, so it has no output to describe.")
    return found[0]
