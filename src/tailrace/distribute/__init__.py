"""`tf.distribute`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.distribute.datasets import DistributedDataset as DistributedDataset
    from tailrace._src.distribute.datasets import DistributedIterator as DistributedIterator
    from tailrace._src.distribute.values import PerReplica as _DistributedValues; DistributedValues = _DistributedValues
    from tailrace._src.distribute.options import HierarchicalCopyAllReduce as HierarchicalCopyAllReduce
    from tailrace._src.distribute.datasets import InputContext as InputContext
    from tailrace._src.distribute.options import InputOptions as InputOptions
    from tailrace._src.distribute.options import InputReplicationMode as InputReplicationMode
    from tailrace._src.distribute.strategy import MirroredStrategy as MirroredStrategy
    from tailrace._src.distribute.strategy import MultiWorkerMirroredStrategy as MultiWorkerMirroredStrategy
    from tailrace._src.distribute.options import NcclAllReduce as NcclAllReduce
    from tailrace._src.distribute.strategy import OneDeviceStrategy as OneDeviceStrategy
    from tailrace._src.distribute.values import ReduceOp as ReduceOp
    from tailrace._src.distribute.options import ReductionToOneDevice as ReductionToOneDevice
    from tailrace._src.distribute.strategy import ReplicaContext as ReplicaContext
    from tailrace._src.distribute.options import RunOptions as RunOptions
    from tailrace._src.distribute.strategy import Strategy as Strategy
    from tailrace.distribute import cluster_resolver as cluster_resolver
    from tailrace.distribute import experimental as experimental
    from tailrace._src.distribute.strategy import get_replica_context as get_replica_context
    from tailrace._src.distribute.strategy import get_strategy as get_strategy
    from tailrace._src.distribute.strategy import has_strategy as has_strategy
    from tailrace._src.distribute.strategy import in_cross_replica_context as in_cross_replica_context

_public.install(globals(), {
    "DistributedDataset": "distribute.datasets:DistributedDataset",
    "DistributedIterator": "distribute.datasets:DistributedIterator",
    "DistributedValues": "distribute.values:PerReplica",
    "HierarchicalCopyAllReduce": "distribute.options:HierarchicalCopyAllReduce",
    "InputContext": "distribute.datasets:InputContext",
    "InputOptions": "distribute.options:InputOptions",
    "InputReplicationMode": "distribute.options:InputReplicationMode",
    "MirroredStrategy": "distribute.strategy:MirroredStrategy",
    "MultiWorkerMirroredStrategy": "distribute.strategy:MultiWorkerMirroredStrategy",
    "NcclAllReduce": "distribute.options:NcclAllReduce",
    "OneDeviceStrategy": "distribute.strategy:OneDeviceStrategy",
    "ReduceOp": "distribute.values:ReduceOp",
    "ReductionToOneDevice": "distribute.options:ReductionToOneDevice",
    "ReplicaContext": "distribute.strategy:ReplicaContext",
    "RunOptions": "distribute.options:RunOptions",
    "Strategy": "distribute.strategy:Strategy",
    "cluster_resolver": "",
    "experimental": "",
    "get_replica_context": "distribute.strategy:get_replica_context",
    "get_strategy": "distribute.strategy:get_strategy",
    "has_strategy": "distribute.strategy:has_strategy",
    "in_cross_replica_context": "distribute.strategy:in_cross_replica_context",
})
