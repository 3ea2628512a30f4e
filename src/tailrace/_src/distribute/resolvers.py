"""What scripts try first, before they fall back to the devices that they have."""

from __future__ import annotations

from typing import Any


class TPUClusterResolver:
    """Raises ValueError, as TensorFlow's does where there is no TPU. It contacts nothing."""

    def __init__(
        self,
        tpu: Any = None,
        zone: str | None = None,
        project: str | None = None,
        job_name: str = "worker",
        coordinator_name: str | None = None,
        coordinator_address: str | None = None,
        credentials: Any = "default",
        service: Any = None,
        discovery_url: str | None = None,
    ) -> None:
        raise ValueError("tailrace does not run on TPUs. Use `tf.distribute.get_strategy()`.")

    @staticmethod
    def connect(tpu: Any = None, zone: str | None = None, project: str | None = None) -> TPUClusterResolver:
        """Raise ValueError too."""
        return TPUClusterResolver(tpu, zone, project)


EXPORTS = {"TPUClusterResolver": "distribute.cluster_resolver.TPUClusterResolver"}
