"""`tf.data.Options`. Pipelines here are always in order and tune nothing, so these are only kept."""

from __future__ import annotations

import copy
import enum
import types
from typing import Any

# Whether `enable_debug_mode` has been called.
is_debugging = False


def enable_debug_mode() -> None:
    """Have the datasets that are made from now on run their functions eagerly, and on the reader's thread."""
    global is_debugging
    is_debugging = True


class AutoShardPolicy(enum.IntEnum):
    """How a dataset is divided among workers."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class ExternalStatePolicy(enum.Enum):
    """What to do about state that an iterator's checkpoint cannot hold."""

    WARN = 0
    IGNORE = 1
    FAIL = 2


def _unset(names: str) -> dict[str, None]:
    return dict.fromkeys(names.split())


class ThreadingOptions(types.SimpleNamespace):
    """The value of `Options.threading`."""

    def __init__(self) -> None:
        super().__init__(max_intra_op_parallelism=None, private_threadpool_size=None)


class OptimizationOptions(types.SimpleNamespace):
    """The value of `Options.experimental_optimization`."""

    def __init__(self) -> None:
        names = """apply_default_optimizations filter_fusion filter_parallelization inject_prefetch
            map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
            parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion"""
        super().__init__(**_unset(names))


class Options:
    """Settings for a pipeline."""

    def __init__(self) -> None:
        self.deterministic = self.experimental_deterministic = self.experimental_slack = None
        self.experimental_external_state_policy = self.experimental_symbolic_checkpoint = None
        self.dataset_name = self.experimental_warm_start = None
        tuning = "autotune_algorithm cpu_budget enabled initial_parallelism min_parallelism ram_budget"
        self.autotune = types.SimpleNamespace(**_unset(tuning))
        self.experimental_optimization = OptimizationOptions()
        self.experimental_distribute = types.SimpleNamespace(
            auto_shard_policy=AutoShardPolicy.AUTO, num_devices=None
        )
        self.threading = ThreadingOptions()

    @property
    def experimental_threading(self) -> ThreadingOptions:
        """An older name of `threading`."""
        return self.threading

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


EXPORTS = {
    "AutoShardPolicy": "data.experimental.AutoShardPolicy",
    "ExternalStatePolicy": "data.experimental.ExternalStatePolicy",
    "OptimizationOptions": "data.experimental.OptimizationOptions",
    "Options": "data.Options",
    "enable_debug_mode": "data.experimental.enable_debug_mode",
    "ThreadingOptions": "data.ThreadingOptions data.experimental.ThreadingOptions",
}
