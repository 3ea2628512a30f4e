"""What `tf.train.Checkpoint` and `tf.saved_model.save` see in a Keras object."""

from __future__ import annotations

import contextlib
from typing import Any

import keras

import tailrace as tf
from keras_tailrace.src.specs import tensor_specs

# Keras's own bookkeeping, which holds nothing that the other attributes do not.
_SKIPPED = frozenset(
    """
    _build_shapes_dict _compiled_trainable_state _inbound_nodes _nodes_by_depth _operations_by_depth
    _outbound_nodes _trainable_variables_indices
    """.split()
)


def trackable_children(self: Any, save_type: str) -> dict[str, Any]:
    """Return the attributes, under the names that they have in TensorFlow's checkpoints."""
    from tailrace._src.formats import trackable

    found = {name: x for name, x in trackable.attributes(self, save_type).items() if name not in _SKIPPED}
    if save_type == trackable.SAVED_MODEL and isinstance(self, keras.Model):
        # A model that is unbuilt, or needs more than its inputs, has no obvious signature.
        with contextlib.suppress(ValueError, TypeError):
            found["_default_save_signature"] = _inference(self)
    return found


def _inference(model: Any) -> Any:
    from keras.src.export.export_utils import get_input_signature

    def serving_default(inputs: Any) -> Any:
        return model(inputs)

    specs = tensor_specs(get_input_signature(model))
    function = tf.function(serving_default, input_signature=specs)
    function.get_concrete_function()
    return function
