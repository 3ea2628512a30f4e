"""What `tf.train.Checkpoint` and `tf.saved_model.save` see in a Keras object."""

from __future__ import annotations

from typing import Any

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

    return {name: x for name, x in trackable.attributes(self, save_type).items() if name not in _SKIPPED}
