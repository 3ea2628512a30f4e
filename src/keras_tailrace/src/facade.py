"""What Keras's own code finds under the name `tf`: tailrace, and a few names that it does not make public."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import tailrace as tf
from keras_tailrace.src import decoding, tables, tokens
from tailrace._src.core.tensor import EagerTensor


class _Extended:
    """One of tailrace's modules, with more names."""

    def __init__(self, module: Any, **names: Any) -> None:
        vars(self).update(names, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Absent:
    """Stands for a class that Keras only tests values against."""


def _summary_metadata() -> Any:
    from tailrace._src.formats import protos

    return protos.SummaryMetadata()


def _paddings(sizes: Any, blocks: Any) -> tuple[Any, None]:
    after = tf.where(sizes == 0, blocks, -sizes % tf.maximum(blocks, 1))
    return tf.stack([tf.zeros_like(sizes), after], 1), None


def _as_text(text: Any, encoding: str = "utf-8") -> str:
    return text.decode(encoding) if isinstance(text, bytes) else text


def _no_hashing(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(
        "tailrace has no hash functions for strings. They are used by `Hashing`, `HashedCrossing`, and"
        " `StringLookup` with `num_oov_indices` above 1."
    )


tensorflow = _Extended(
    tf,
    RaggedTensor=tokens.RaggedRows,
    RaggedTensorSpec=_Absent,
    SparseTensor=_Absent,
    SparseTensorSpec=_Absent,
    __internal__=SimpleNamespace(
        CompositeTensor=_Absent, EagerTensor=EagerTensor, tf2=SimpleNamespace(enabled=lambda: True)
    ),
    # Keras's older helpers reach functions that TensorFlow 2 still has by way of `compat.v1`.
    compat=SimpleNamespace(
        as_text=_as_text, v1=_Extended(tf, Dimension=_Absent, SummaryMetadata=_summary_metadata)
    ),
    image=_Extended(tf.image, decode_image=decoding.decode_image),
    lookup=tables.lookup,
    map_fn=tokens.map_fn,
    ragged=SimpleNamespace(map_flat_values=tokens.map_flat_values),
    required_space_to_batch_paddings=_paddings,
    sparse=SimpleNamespace(cross_hashed=_no_hashing),
    strings=_Extended(
        tf.strings,
        ngrams=tokens.ngrams,
        split=tokens.split,
        to_hash_bucket_fast=_no_hashing,
        to_hash_bucket_strong=_no_hashing,
        unicode_split=tokens.unicode_split,
    ),
)
