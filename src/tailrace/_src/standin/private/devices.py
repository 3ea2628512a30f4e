"""`device_lib`, with which scripts list their devices."""

from __future__ import annotations

from typing import Any, NamedTuple

import tailrace as tf


class DeviceAttributes(NamedTuple):
    """A device."""

    name: str
    device_type: str
    physical_device_desc: str


def list_local_devices(session_config: Any = None) -> list[DeviceAttributes]:
    """Return the logical devices. There are no sessions to configure."""
    if session_config is not None:
        raise ValueError("`session_config` must be None. Use the functions of `tf.config`.")
    found = [DeviceAttributes(*cpu, "") for cpu in tf.config.list_logical_devices("CPU")]
    for gpu, physical in zip(tf.config.list_logical_devices("GPU"), tf.config.get_visible_devices("GPU")):
        model = tf.config.experimental.get_device_details(physical)["device_name"]
        found.append(DeviceAttributes(*gpu, f"name: {model}"))
    return found
