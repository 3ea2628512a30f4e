"""TensorFlow's settings for how replicas exchange tensors and fetch data.

They choose between algorithms that give the same results. Here there is one of each, so they are only kept.
"""

from __future__ import annotations

import dataclasses
import enum
from typing import Any, NamedTuple


class CommunicationImplementation(enum.Enum):
    """Which library carries an all-reduce. Here that is MPI."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


def _not_negative(name: str, number: int) -> None:
    if number < 0:
        raise ValueError(f"Argument `{name}` must be >= 0, got {number}.")


@dataclasses.dataclass
class CommunicationOptions:
    """Hints for all-reduces. A timeout would change what a job does, and so is refused."""

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO

    def __post_init__(self) -> None:
        _not_negative("bytes_per_pack", self.bytes_per_pack)
        name = self.implementation
        self.implementation = CommunicationImplementation(name.upper() if isinstance(name, str) else name)
        if self.timeout_seconds:
            raise NotImplementedError(
                "Exchanges have no timeout. The job ends by itself when a rank fails, leaves or strays."
            )


@dataclasses.dataclass(eq=False)
class ReductionToOneDevice:
    """Adds the replicas' tensors in one place, which is what `MirroredStrategy` always does."""

    reduce_to_device: Any = None
    accumulation_fn: Any = None

    def __post_init__(self) -> None:
        if self.accumulation_fn is not None:
            raise NotImplementedError("`accumulation_fn` is not supported: the replicas' tensors are added.")


@dataclasses.dataclass(eq=False)
class _AllReduce:
    num_packs: int = 1

    def __post_init__(self) -> None:
        _not_negative("num_packs", self.num_packs)


class HierarchicalCopyAllReduce(_AllReduce):
    """An all-reduce for GPUs. On CPUs the replicas' tensors are added in one place, as in TensorFlow."""


class NcclAllReduce(_AllReduce):
    """An all-reduce for GPUs. On CPUs the replicas' tensors are added in one place."""


class RunOptions(NamedTuple):
    """Options of `strategy.run` that only TPUs read."""

    experimental_enable_dynamic_batch_size: bool = True
    experimental_bucketizing_dynamic_shape: bool = False
    experimental_xla_options: Any = None


class InputReplicationMode(enum.Enum):
    """Whether `distribute_datasets_from_function` makes a dataset for each process or for each replica."""

    PER_WORKER = "PER_WORKER"
    PER_REPLICA = "PER_REPLICA"


class InputOptions(NamedTuple):
    """How a dataset is distributed. Only the replication mode matters, as replicas share their memory."""

    experimental_fetch_to_device: bool | None = None
    experimental_replication_mode: InputReplicationMode = InputReplicationMode.PER_WORKER
    experimental_place_dataset_on_device: bool = False
    experimental_per_replica_buffer_size: int = 1


EXPORTS = {
    "CommunicationImplementation": (
        "distribute.experimental.CommunicationImplementation distribute.experimental.CollectiveCommunication"
    ),
    "CommunicationOptions": "distribute.experimental.CommunicationOptions",
    "HierarchicalCopyAllReduce": "distribute.HierarchicalCopyAllReduce",
    "InputOptions": "distribute.InputOptions",
    "InputReplicationMode": "distribute.InputReplicationMode",
    "NcclAllReduce": "distribute.NcclAllReduce",
    "ReductionToOneDevice": "distribute.ReductionToOneDevice",
    "RunOptions": "distribute.RunOptions",
}
