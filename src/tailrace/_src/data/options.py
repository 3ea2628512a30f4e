"""`tf.data.Options`. Pipelines here are always in order and tune nothing, so these are only kept."""

from __future__ import annotations

import copy
import enum
import types
from typing import Any


class AutoShardPolicy(enum.IntEnum):
    """How a dataset is divided among workers."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class Options:
    """Settings for a pipeline."""

    def __init__(self) -> None:
        self.deterministic = self.experimental_deterministic = self.experimental_slack = None
        self.autotune = types.SimpleNamespace(enabled=None)
        self.experimental_optimization = types.SimpleNamespace()
        self.experimental_distribute = types.SimpleNamespace(auto_shard_policy=AutoShardPolicy.AUTO)
        self.threading = types.SimpleNamespace(private_threadpool_size=None, max_intra_op_parallelism=None)

    def merge(self, options: Options) -> Options:
        """Return these settings, overridden by those that the other has changed."""

        def update(into: Any, new: Any, usual: Any) -> None:
            for name, value in vars(new).items():
                if isinstance(value, types.SimpleNamespace) and hasattr(usual, name):
                    update(getattr(into, name), value, getattr(usual, name))
                elif value != getattr(usual, name, None):
                    setattr(into, name, value)

        merged = copy.deepcopy(self)
        update(merged, options, Options())
        return merged


EXPORTS = {"Options": "data.Options", "AutoShardPolicy": "data.experimental.AutoShardPolicy"}
