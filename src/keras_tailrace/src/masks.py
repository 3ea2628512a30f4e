"""Keras notes masks and logits in attributes of tensors. Here they learn to cross branches and loops."""

from __future__ import annotations

from typing import Any

import tailrace as tf
from tailrace._src.autograph.state import journal
from tailrace._src.autograph.values import choices
from tailrace._src.core import tree
from tailrace._src.core.tensor import SymbolicTensor, rank_of


def _nothing_masked(x: tf.Tensor, rank: int, dtype: tf.DType) -> tf.Tensor:
    """Return the mask that means the same as having none."""
    return tf.ones(tf.shape(x)[:rank], dtype)


def _on_every_path(x: tf.Tensor, note: choices.Choice, default: tree.NoteDefault | None) -> Any:
    """Return what stands for a note that a branch or loop put on a tensor from outside it."""
    example = next((option for option in note._options if isinstance(option, tf.Tensor)), None)
    if default is None or example is None:
        return None

    def filled(option: Any) -> Any:
        return default(x, rank_of(example), example.dtype) if option is tree.UNBOUND else option

    return choices.each(note, filled)


def _note(name: str, default: tree.NoteDefault | None) -> property:
    def read(x: tf.Tensor) -> Any:
        if name not in vars(x):
            raise AttributeError(f"This tensor has no `{name}`.")
        return vars(x)[name]

    def write(x: tf.Tensor, value: Any) -> None:
        if type(x) is SymbolicTensor:
            # Keras is not converted, so nothing else tells a branch of this write.
            journal.may_write(journal.ATTRIBUTE, x)
        if type(value) is choices.Choice:
            value = _on_every_path(x, value, default)
        if value is None:
            # Keras clears a note this way. The tensor must then share traces with those that never had one.
            vars(x).pop(name, None)
        else:
            vars(x)[name] = value

    return property(read, write, lambda x: write(x, None))


def let_tensors_carry_notes() -> None:
    """Say what the notes are on a path that lacks them. Without logits, a loss uses the probabilities."""
    for name, default in ("_keras_mask", _nothing_masked), ("_keras_logits", None):
        setattr(tf.Tensor, name, _note(name, default))
        tree.NOTE_DEFAULTS[name] = default
