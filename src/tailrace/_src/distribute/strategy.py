"""Strategies, which run one function on several replicas, and what a replica knows of the others."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace._src.api.config import get_soft_device_placement, get_visible_devices, list_logical_devices
from tailrace._src.api.devices import device as on_named_device
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.autograph.runtime.absent_gradients import as_gradient, entries_of, from_entries
from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import as_replica, at_user_line, context, setting
from tailrace._src.core.dispatch import apply
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.distribute import datasets, ranks, variables
from tailrace._src.distribute.eager_replicas import MEET, OUTSIDE, ReplicaThreads
from tailrace._src.distribute.interleave import trace_replicas
from tailrace._src.distribute.options import InputReplicationMode
from tailrace._src.distribute.values import (
    PerReplica,
    ReduceOp,
    ValueContext,
    add_all,
    as_operand,
    as_reduce_op,
    divided,
    joined,
    regroup,
    select,
    summed,
    summed_together,
)
from tailrace._src.function import replica_calls
from tailrace._src.function.polymorphic import Function, function
from tailrace._src.function.traces import refuse_tapes
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import as_axes, as_axis, dim, product, total
from tailrace._src.values import structures
from tailrace._src.values.gradients import is_optional, only_where, presence_of
from tailrace._src.values.variable import Variable


class ReplicaContext:
    """One replica, as the function that `strategy.run` calls sees it."""

    def __init__(self, strategy: Strategy, replica_id_in_sync_group: int, index: int = 0) -> None:
        # Its number in the whole job, and in this process.
        self.strategy, self._id, self._index = strategy, replica_id_in_sync_group, index
        self._threads: ReplicaThreads | None = None
        # Set while all replicas are known to write the same values, as in an optimizer's update.
        self._is_in_unison = False

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas there are, on all ranks together."""
        return self.strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        """This replica's number, from 0."""
        return convert(self._id, dtypes.int32)

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """Give every replica the sum or the mean of a structure of tensors. It is differentiable."""
        if entries := entries_of(value):
            given = [only_where(as_gradient(x), flag) for flag, x in entries]
            reduced = self.all_reduce(reduce_op, given, options)
            return from_entries([(flag, x) for (flag, _), x in zip(entries, reduced)])
        is_mean, count = as_reduce_op(reduce_op) is ReduceOp.MEAN, self.num_replicas_in_sync
        leaves = list(map(as_gradient, structures.flatten(value)))
        if count == 1:
            return structures.pack_sequence_as(value, [x if x is None else convert(x) for x in leaves])
        # A sum of gradients is absent if every replica's is. So their flags are summed too.
        optional = [i for i, x in enumerate(leaves) if is_optional(x)]
        flags = [ew.cast(convert(presence_of(leaves[i])), dtypes.float32) for i in optional]
        if self.strategy._ranks is None:
            # Within one process an exchange costs little, and packing would copy.
            totals = [x if x is None else summed(as_operand(x), self._sum) for x in (*leaves, *flags)]
        else:
            totals = summed_together([*leaves, *flags], self._sum)
        results = [divided(x, count) if is_mean and x is not None else x for x in totals[: len(leaves)]]
        for i, present in zip(optional, totals[len(leaves) :]):
            results[i] = only_where(results[i], convert(present) > 0)
        return structures.pack_sequence_as(value, results)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """Give every replica the tensors of all, joined along an axis. It is differentiable."""

        def gathered(leaf: Any) -> Tensor:
            x, count = as_operand(leaf), self.num_replicas_in_sync
            along = as_axis(axis, rank_of(x))
            return x if count == 1 else joined(x, along, self._id, count, self._sum)

        return structures.map_structure(gathered, value)

    def merge_call(
        self, merge_fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        """Return `merge_fn(strategy, *args, **kwargs)`, called as if outside `run`."""
        if context.replica is not self and self.strategy is not _DEFAULT:
            raise RuntimeError(at_user_line("`merge_call` must be called inside `strategy.run`."))
        if len(self.strategy._replicas) > 1:
            message = (
                "`merge_call` is not supported under a `MirroredStrategy` of several replicas. Use"
                " `all_reduce` or `all_gather`, or return the values from `run`."
            )
            raise NotImplementedError(at_user_line(message))
        with setting(replica=None):
            return maybe_converted(merge_fn)(self.strategy, *args, **(kwargs or {}))

    def _sum(self, x: Tensor, packed: Sequence[Tensor] = ()) -> Tensor:
        if context.replica is not self:
            raise RuntimeError(at_user_line(OUTSIDE))
        job: ranks.Ranks | None = self.strategy._ranks
        return apply(MEET, x) if job is None else job.sum(x, packed)


@dataclasses.dataclass(frozen=True)
class StrategyExtended:
    """Where a strategy's replicas and variables are."""

    _strategy: Strategy

    @property
    def worker_devices(self) -> tuple[str, ...]:
        """The device of each replica of this process."""
        return tuple(f"/job:localhost/replica:0/task:0/device:{name}" for name in self._strategy._devices)

    parameter_devices = worker_devices


class Strategy:
    """Some replicas, each of which runs the same function on its own part of a batch."""

    # Only a strategy of ranks has one.
    cluster_resolver: Any = None

    def __init__(self, local: int = 1, job: ranks.Ranks | None = None) -> None:
        self._ranks, self._devices = job, ["CPU:0"] * local
        self._replicas = [ReplicaContext(self, job.rank if job else i, i) for i in range(local)]
        # For each `tf.function` that was given to `run`, the one that runs it on every replica.
        self._compiled: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()
        self._calling: list[Function] = []

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas there are, on all ranks together."""
        return self._ranks.size if self._ranks else len(self._replicas)

    @property
    def extended(self) -> StrategyExtended:
        """The strategy's devices."""
        return StrategyExtended(self)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make this the current strategy. Variables that are made meanwhile have a copy on each replica."""
        if context.strategy not in (None, self):
            raise RuntimeError("Mixing different tf.distribute.Strategy objects: a scope is already open.")
        with setting(strategy=None if self is _DEFAULT else self):
            yield self

    def _variable_made(self, variable: Variable) -> None:
        if self.num_replicas_in_sync > 1:
            variables.adopt(variable, self)

    def _outside_run(self, name: str) -> None:
        if context.replica is not None:
            message = f"`strategy.{name}` requires a cross-replica context. Call it outside `strategy.run`."
            raise RuntimeError(at_user_line(message))

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        """Call `fn` for each replica of this process, with that replica's part of distributed arguments."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"positional args must be a list or tuple, got {type(args)}")
        self._outside_run("run")
        kwargs = dict(kwargs or {})
        if self is _DEFAULT:
            return maybe_converted(fn)(*args, **kwargs)
        if len(self._replicas) == 1:
            return self._as_replica(0, maybe_converted(fn), args, kwargs)
        refuse_tapes("A tape cannot record `MirroredStrategy.run`. Open it inside the replica's function.")
        if isinstance(fn, Function) and context.builder is None:
            # Replicas meet in one graph, so the function goes around them all.
            return self._run_compiled(fn, args, kwargs)
        return self._on_each_replica(fn, args, kwargs)

    def _run_compiled(self, fn: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if fn._state not in self._compiled:
            # It holds `fn` only during a call, so that the object of a method can still be collected.
            def run(*args: Any, **kwargs: Any) -> Any:
                return self._on_each_replica(self._calling[-1], args, kwargs)

            run.__name__ = fn.name
            self._compiled[fn._state] = function(run, autograph=fn._options.autograph)
        self._calling.append(fn)
        try:
            return self._compiled[fn._state](*args, **kwargs)
        finally:
            self._calling.pop()

    def _on_each_replica(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(fn, Function):
            replica_calls.note(fn, (tuple(select(args, 0)), select(kwargs, 0)))
            fn = fn.python_function
        each = functools.partial(self._as_replica, fn=maybe_converted(fn), args=args, kwargs=kwargs)
        if context.builder is not None:
            return regroup(trace_replicas(context.builder, len(self._replicas), each))
        threads = ReplicaThreads(len(self._replicas))
        for replica in self._replicas:
            replica._threads = threads
        try:
            return regroup(threads.run(each))
        finally:
            for replica in self._replicas:
                replica._threads = None

    def _as_replica(self, index: int, fn: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        with self.scope(), as_replica(self._replicas[index]):
            return fn(*select(args, index), **select(kwargs, index))

    def experimental_distribute_values_from_function(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        """Call `value_fn` for each replica of this process, and return the results as arguments for `run`."""
        count, call = self.num_replicas_in_sync, maybe_converted(value_fn)
        return regroup([call(ValueContext(replica._id, count)) for replica in self._replicas])

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """Return what each replica of this process has of a value."""
        if isinstance(value, variables.DistributedVariable):
            return value.values
        if not any(isinstance(x, PerReplica) for x in structures.flatten(value)):
            return (value,)
        return tuple(select(value, i) for i in range(len(self._replicas)))

    def _parts(self, value: Any) -> list[Tensor]:
        if isinstance(value, (PerReplica, variables.DistributedVariable)):
            return [as_operand(x) for x in value.values]
        return [as_operand(value)] * len(self._replicas)

    def reduce(self, reduce_op: Any, value: Any, axis: Any) -> Any:
        """Combine the replicas' values, and also an `axis` of them, whose length may differ between them."""
        self._outside_run("reduce")
        is_mean = as_reduce_op(reduce_op) is ReduceOp.MEAN
        sums, counts = list[Any](), list[Any]()
        for leaf in structures.flatten(value):
            parts = self._parts(leaf)
            if axis is not None:
                axes = as_axes(axis, rank_of(parts[0]))
                if is_mean:
                    count = total([product([dim(x, i) for i in axes]) for x in parts])
                    counts.append(convert(count, dtypes.int64))
                parts = [reduce(x, axes) for x in parts]
            sums.append(add_all(parts))
        if self._ranks is not None:
            together = summed_together([*sums, *counts], self._ranks.sum)
            sums, counts = together[: len(sums)], together[len(sums) :]
        if is_mean and (counts or self.num_replicas_in_sync > 1):
            sums = list(map(divided, sums, counts or [self.num_replicas_in_sync] * len(sums)))
        return structures.pack_sequence_as(value, sums)

    def gather(self, value: Any, axis: int) -> Any:
        """Join the replicas' values along an axis, whose length may differ between them."""
        self._outside_run("gather")

        def gathered(leaf: Any) -> Tensor:
            if (job := self._ranks) is None:
                is_variable = isinstance(leaf, variables.DistributedVariable)
                own = leaf.values if is_variable else [select(leaf, i) for i in range(len(self._replicas))]
                parts = list(map(convert, own))
                return ix.concat(parts, as_axis(axis, rank_of(parts[0])))
            (x,) = self._parts(leaf)
            return joined(x, as_axis(axis, rank_of(x)), job.rank, job.size, job.sum)

        return structures.map_structure(gathered, value)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Split each batch of a dataset between the replicas. Every rank must pass the same dataset."""
        _not_while_tracing("experimental_distribute_dataset")
        if _is_per_replica(options):
            raise NotImplementedError("`PER_REPLICA` is only for `distribute_datasets_from_function`.")
        return datasets.split(dataset, self)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[datasets.InputContext], Any], options: Any = None
    ) -> Any:
        """Deal out the batches of a dataset that each rank makes for itself, one to each replica."""
        _not_while_tracing("distribute_datasets_from_function")
        if _is_per_replica(options) and len(self._replicas) > 1:
            raise NotImplementedError(
                "`InputReplicationMode.PER_REPLICA` is not supported. The replicas of a process take turns at"
                " one dataset."
            )
        return datasets.dealt(dataset_fn, self)

    def __deepcopy__(self, memo: Any) -> Strategy:
        return self


def _not_while_tracing(name: str) -> None:
    if context.builder is not None:
        message = f"Call `{name}` outside the `tf.function`, and pass the result in."
        raise NotImplementedError(at_user_line(message))


def _is_per_replica(options: Any) -> bool:
    return getattr(options, "experimental_replication_mode", None) is InputReplicationMode.PER_REPLICA


def _device_number(name: Any) -> int:
    name = getattr(name, "name", name)
    found = re.fullmatch(r"(?:.*[/:])?(?<!_)CPU(?::(\d+))?", str(name), re.IGNORECASE)
    count = len(list_logical_devices("CPU"))
    if not found or int(found[1] or 0) >= count:
        raise errors.invalid(
            f"A strategy runs on logical CPU devices, and {name!r} is not among the {count} that there are."
            " `tf.config.set_logical_device_configuration` makes more."
        )
    return int(found[1] or 0)


def _replica_device(name: Any) -> str:
    """As in `tf.device`, the processor stands in for a GPU that is not there, if placement is soft."""
    found = re.fullmatch(r"(?:.*[/:])?GPU(?::(\d+))?", str(getattr(name, "name", name)), re.IGNORECASE)
    if found and get_soft_device_placement() and int(found[1] or 0) >= len(get_visible_devices("GPU")):
        return f"GPU:{int(found[1] or 0)}"
    return f"CPU:{_device_number(name)}"


class MirroredStrategy(Strategy):
    """A replica on each of some logical CPU devices, all in this process. The default is all of them."""

    def __init__(self, devices: Sequence[Any] | None = None, cross_device_ops: Any = None) -> None:
        names = list(map(_replica_device, devices or list_logical_devices("CPU")))
        if len(set(names)) < len(names):
            raise ValueError(f"`devices` must not name a device twice. Got {devices}.")
        super().__init__(len(names))
        self._devices = names


class OneDeviceStrategy(Strategy):
    """One replica, on a logical CPU or on any other device that `tf.device` takes."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        name = str(getattr(device, "name", device))
        if found := re.search(r"(GPU|XLA_CPU)(?::(\d+))?$", name.upper()):
            # A device that is not there is refused now, unless soft placement is on.
            on_named_device(name)
            self._devices, self._placement = [f"{found[1]}:{found[2] or 0}"], name
        else:
            self._devices, self._placement = [f"CPU:{_device_number(device)}"], ""

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make this the current strategy, and its device the one that functions run on."""
        with super().scope(), on_named_device(self._placement):
            yield self


class _Task(NamedTuple):
    """What programs read from a cluster resolver."""

    task_type: str
    task_id: int


class MultiWorkerMirroredStrategy(Strategy):
    """A replica on each rank of an MPI job. Without a launcher there is one."""

    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        job = ranks.join()
        if cluster_resolver is not None or (job is None and _configured_workers() > 1):
            raise NotImplementedError(
                "Workers find each other through MPI, not through TF_CONFIG or a cluster resolver. Start the"
                " program with `tailrace run -n`, `mpiexec` or `srun`."
            )
        super().__init__(1, job)
        self.cluster_resolver = _Task("worker", job.rank if job else 0)


def _configured_workers() -> int:
    return sum(map(len, json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {}).values()))


_DEFAULT = Strategy()


def get_strategy() -> Strategy:
    """Return the strategy whose scope is open, or else one with a single replica."""
    return context.strategy or _DEFAULT


def has_strategy() -> bool:
    """Whether a strategy's scope is open."""
    return context.strategy is not None


def get_replica_context() -> ReplicaContext | None:
    """Return the replica that is running. That is None in a scope, outside `run`."""
    return _DEFAULT._replicas[0] if context.strategy is None else context.replica


def in_cross_replica_context() -> bool:
    """Whether this is in a scope, and outside `run`."""
    return get_replica_context() is None


EXPORTS = {
    "MirroredStrategy": "distribute.MirroredStrategy",
    "MultiWorkerMirroredStrategy": "distribute.MultiWorkerMirroredStrategy",
    "OneDeviceStrategy": "distribute.OneDeviceStrategy",
    "ReplicaContext": "distribute.ReplicaContext",
    "Strategy": "distribute.Strategy",
    "get_replica_context": "distribute.get_replica_context",
    "get_strategy": "distribute.get_strategy",
    "has_strategy": "distribute.has_strategy",
    "in_cross_replica_context": "distribute.in_cross_replica_context",
}
