"""The base class that Keras gives every layer."""

from __future__ import annotations

from typing import Any

from keras_tailrace.src.settings import note_settings
from keras_tailrace.src.tracking import trackable_children
from keras_tailrace.src.user_code import converting_attributes, is_users
from tailrace._src.core.context import context


class BackendLayer:
    """Lets a layer's `call` branch and loop on tensors, and puts layers in checkpoints."""

    _trackable_children = trackable_children

    def _dispatch_call(self: Any, *args: Any, **kwargs: Any) -> Any:
        dispatch = super()._dispatch_call  # type: ignore[misc]
        if context.builder is None:
            return dispatch(*args, **kwargs)
        note_settings(self)
        if is_users(self.call):
            with converting_attributes(self, "call"):
                return dispatch(*args, **kwargs)
        with converting_attributes(self, "function", "activation"):
            return dispatch(*args, **kwargs)
