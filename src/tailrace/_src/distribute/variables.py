"""Variables that were made in a strategy's scope, and have a copy for each replica."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tailrace._src.core.context import at_user_line, context, setting, using
from tailrace._src.core.tensor import Array, Cell, EagerTensor, Tensor
from tailrace._src.distribute.values import add_all, as_operand, divided, summed
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import read
from tailrace._src.primitives.convert import convert
from tailrace._src.values.variable import Variable, VariableAggregation, VariableSynchronization

if TYPE_CHECKING:
    from tailrace._src.distribute.strategy import Strategy

_NONE, _SUM, _MEAN, _FIRST = VariableAggregation


def adopt(variable: Variable, strategy: Strategy) -> None:
    """Give a new variable rank 0's value, and a copy for each replica of this process."""
    if variable.aggregation is _MEAN and not variable.dtype.is_floating:
        raise ValueError("A distributed variable with `aggregation=MEAN` must have a floating dtype.")
    array = variable._cell.get()
    if strategy._ranks is not None:
        array = strategy._ranks.first_value(array, variable.dtype)
    cells = [variable._cell, *(Cell(array, variable._cell._type) for _ in strategy._replicas[1:])]
    for cell in cells:
        cell.set(array)
        cell.variable = variable._cell.variable
    vars(variable).update(_strategy=strategy, _cells=cells)
    variable.__class__ = _distributed(variable.__class__)


@functools.cache
def _distributed(kind: type) -> type:
    return DistributedVariable if kind is Variable else type(kind.__name__, (DistributedVariable, kind), {})


def _update(method_name: str) -> Callable[..., Any]:
    """Make a method that writes a whole value, which replicas may have to agree on."""

    def method(
        self: DistributedVariable,
        value: Any = None,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
        delta: Any = None,
    ) -> Any:
        x = convert(value if delta is None else delta, self.dtype)
        write = getattr(super(DistributedVariable, self), method_name)
        if self._replica is not None:
            write(self._agreed(x))
        else:
            for replica in self._each_replica():
                write(self._share(x, replica))
        return self if read_value else None

    return functools.wraps(getattr(Variable, method_name))(method)


def _partial_update(name: str) -> Callable[..., Any]:
    """Make a method that writes some elements."""

    def method(self: DistributedVariable, *args: Any) -> DistributedVariable:
        write, is_local = getattr(super(DistributedVariable, self), name), self._replica is not None
        if self.aggregation is not _NONE and self._is_read_together != is_local:
            where = "inside" if is_local else "outside"
            message = (
                f"Part of a variable with `aggregation={self.aggregation.name}` cannot be updated {where}"
                " `strategy.run`. Assign the whole value."
            )
            raise NotImplementedError(at_user_line(message))
        if is_local:
            write(*args)
        else:
            for _ in self._each_replica():
                write(*args)
        return self

    return method


class DistributedVariable(Variable):
    """Inside `strategy.run` it is that replica's copy. Outside, a write goes to every copy.

    With `synchronization=ON_READ` the copies drift apart, and a read outside `run` combines them. Otherwise
    `aggregation` combines what the replicas write, so that the copies stay the same.
    """

    _strategy: Strategy
    _cells: list[Cell]

    @property
    def _replica(self) -> Any:
        replica = context.replica
        return replica if replica is not None and replica.strategy is self._strategy else None

    @property
    def _is_read_together(self) -> bool:
        return self.synchronization is VariableSynchronization.ON_READ

    @property
    def _handle(self) -> Cell:
        first, replica = super()._handle, self._replica
        cell = first if replica is None else self._cells[replica._index]
        cell._type = first._type
        return cell

    @property
    def distribute_strategy(self) -> Strategy:
        """The strategy in whose scope it was made."""
        return self._strategy

    @property
    def values(self) -> tuple[Tensor, ...]:
        """What the copies in this process hold."""
        self._handle  # noqa: B018 (a checkpoint may have a value waiting)
        return tuple(map(read, self._cells))

    def _each_replica(self) -> Iterator[Any]:
        for replica in self._strategy._replicas:
            with setting(replica=replica):
                yield replica

    def _share(self, x: Tensor, replica: Any) -> Tensor:
        """A sum over the replicas must come to the value that is written, so only one of them gets it."""
        is_spare = self._is_read_together and self.aggregation is _SUM and replica._id
        return ix.full_like(x, 0) if is_spare else x

    def _agreed(self, x: Tensor) -> Tensor:
        """Combine what the replicas write."""
        replica = self._replica
        if self._is_read_together or self.aggregation is _NONE or replica._is_in_unison:
            return x
        if self.aggregation is _FIRST and replica._id:
            x = ix.full_like(x, 0)
        return replica.all_reduce("MEAN" if self.aggregation is _MEAN else "SUM", x)  # type: ignore[no-any-return]

    def read_value(self) -> Tensor:
        """Return this replica's value or, outside `run`, the one that stands for all."""
        own, strategy = read(self._handle), self._strategy
        if not self._is_read_together or self._replica is not None:
            return own
        if self.aggregation is _NONE:
            message = (
                "A variable with `synchronization=ON_READ` needs an `aggregation` to be read outside `run`."
            )
            raise ValueError(at_user_line(message))
        if self.aggregation is _FIRST:
            total = ix.full_like(own, 0) if strategy._replicas[0]._id else own
        else:
            total = add_all(self.values)
        if strategy._ranks is not None:
            if strategy._ranks.is_alone and self.aggregation is _MEAN:
                return own
            total = summed(as_operand(total), strategy._ranks.sum)
        return divided(total, strategy.num_replicas_in_sync) if self.aggregation is _MEAN else total

    def _stored(self) -> Array:
        with using(None):
            return self.read_value()._value  # type: ignore[no-any-return]

    def _restore(self, array: Array) -> None:
        with using(None):
            x = EagerTensor(array, self.dtype)
            for cell, replica in zip(self._cells, self._strategy._replicas):
                cell.set(self._share(x, replica)._value.copy())

    def _alias(self) -> Variable:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A copy is an ordinary variable: it may be loaded where there is no strategy.
        state = {name: x for name, x in vars(self).items() if name not in ("_strategy", "_cells")}
        return Variable.__new__, (Variable,), state | {"_cell": (self._stored(), self._cell._type)}

    assign, assign_add, assign_sub = map(_update, ("assign", "assign_add", "assign_sub"))
    _scatter, _scatter_nd, _assign_region = map(
        _partial_update, ("_scatter", "_scatter_nd", "_assign_region")
    )
