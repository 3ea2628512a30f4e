"""Switches for the passes, under the names of `tf.config.optimizer.set_experimental_options`."""

from __future__ import annotations

OPTIONS: dict[str, bool] = {}


def enabled(name: str) -> bool:
    """Whether a pass runs. All do, until they are switched off."""
    return OPTIONS.get(name, True) and not OPTIONS.get("disable_meta_optimizer", False)
