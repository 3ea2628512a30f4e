"""The names from TensorFlow 1 and from TensorFlow's insides that Keras's older helpers use."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import tailrace as tf
from tailrace._src.core.shapes import Dimension
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.values.type_spec import CompositeTensor


class _Version1:
    """`compat.v1`, through which Keras reaches functions that TensorFlow 2 still has."""

    Dimension = Dimension

    @property
    def SummaryMetadata(self) -> Any:
        from tailrace._src.formats import protos

        return protos.SummaryMetadata

    def __getattr__(self, name: str) -> Any:
        return getattr(tf, name)


NAMES = {
    "__internal__": SimpleNamespace(
        CompositeTensor=CompositeTensor, EagerTensor=EagerTensor, tf2=SimpleNamespace(enabled=lambda: True)
    ),
    "compat": SimpleNamespace(as_text=tf.compat.as_text, v1=_Version1()),
}
