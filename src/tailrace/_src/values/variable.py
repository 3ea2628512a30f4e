"""`Variable`: a tensor's worth of mutable state."""

from __future__ import annotations

import enum
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self, TypeGuard

from tailrace._src.core import dtypes, errors, types
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.dtypes import DType
from tailrace._src.core.hooks import before_variable_use, methods_run
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import (
    Array,
    Cell,
    EagerTensor,
    Operators,
    Reference,
    Tensor,
    device_name,
    format_value,
    rank_of,
)
from tailrace._src.core.types import CellType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import as_indices, gather
from tailrace._src.primitives.control.effects import assign, check, read
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import dims
from tailrace._src.values import updates, variable_arguments
from tailrace._src.values.indexed_slices import IndexedSlices
from tailrace._src.values.lifting import lift
from tailrace._src.values.names import scoped
from tailrace._src.values.slicing import getitem
from tailrace._src.values.variable_creators import VariableMetaclass


class VariableSynchronization(enum.Enum):
    """When the copies of a distributed variable are brought together."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the updates to the copies of a distributed variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def _initial(value: Any, dtype: Any) -> Tensor:
    if value is None:
        raise ValueError("`tf.Variable` needs an `initial_value`.")
    if context.builder is not None:
        context.builder.variable_made()
    value = value() if callable(value) else value
    return lift(convert(value, None if dtype is None else dtypes.as_dtype(dtype)))


class Variable(Operators, metaclass=VariableMetaclass):
    """A tensor whose value can be replaced. Its dtype is fixed, as is its shape unless `shape` is open.

    A subclass that does not call `__init__` has no storage. It defines `read_value` or `value`, `dtype`,
    `shape`, `name`, `trainable` and whichever ways of writing it has.
    """

    _cell: Cell
    _name: str
    dtype: DType
    constraint: Callable[[Any], Any] | None
    synchronization: VariableSynchronization
    aggregation: VariableAggregation
    # What `_trainable` was last set to, as a plain attribute that native guards can read.
    _was_trainable = True

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: Any = None,
        constraint: Callable[[Any], Any] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if initial_value is None and type(self) is not Variable:
            # As for TensorFlow's abstract class. A subclass without storage may call this and catch it.
            raise NotImplementedError(f"A {type(self).__name__} needs an `initial_value` to have storage.")
        if variable_def is not None or not experimental_enable_variable_lifting:
            raise NotImplementedError("`variable_def` and turning off variable lifting are not supported.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"`constraint` must be None or a callable, got {constraint!r}.")
        synchronization = VariableSynchronization(synchronization or 0)
        aggregation = VariableAggregation(aggregation or 0)
        # A subclass may have properties by these names, and a `_name` of its own.
        vars(self).update(constraint=constraint, synchronization=synchronization, aggregation=aggregation)
        vars(self).setdefault("_name", scoped(name or "Variable") + ":0")
        if trainable is None:
            trainable = synchronization is not VariableSynchronization.ON_READ
        value = _initial(initial_value, dtype)
        declared = value._type.shape if shape is None else TensorShape(shape)._dims
        if not types.compatible(declared, value._type.shape):
            raise ValueError(
                f"The initial value's shape {value.shape} is not compatible with `shape` {shape}."
            )
        self._hold(value._value, CellType(value.dtype, declared, bool(trainable)))
        if context.strategy is not None:
            context.strategy._variable_made(self)

    def _hold(self, array: Array, type_: CellType) -> None:
        vars(self).update(_cell=Cell(array, type_), dtype=type_.dtype, _was_trainable=type_.trainable)
        self._cell.variable = weakref.ref(self)

    @property
    def handle(self) -> Variable:
        """What `tf.raw_ops` takes for this variable, which is the variable itself."""
        return self

    @property
    def _handle(self) -> Cell:
        """The cell, for an operation to use."""
        if variable_arguments.OPEN:
            variable_arguments.pin(self._cell)
        if before_variable_use:
            before_variable_use(self._cell)
        return self._cell

    def _stored(self) -> Array:
        """Return the array that `numpy` and checkpoints see."""
        array: Array = self._handle.get() if has_storage(self) else convert(self)._value
        return array

    def _restore(self, array: Array) -> None:
        """Take a checkpoint's value."""
        self._cell.set(array)

    @property
    def name(self) -> str:
        """The name, after those of the scopes that it was made in."""
        variable_arguments.pin(self._cell)
        return self._name

    @property
    def shape(self) -> TensorShape:
        """The shape, as far as it is fixed."""
        return self._cell.shape

    @property
    def trainable(self) -> bool:
        """Whether tapes watch this variable without being asked."""
        return self._trainable

    @property
    def _trainable(self) -> bool:
        # Libraries write this to freeze a variable.
        return self._cell._type.trainable if has_storage(self) else vars(self).get("_trainable", False)

    @_trainable.setter
    def _trainable(self, trainable: bool) -> None:
        if has_storage(self):
            self._cell._type = self._cell._type._replace(trainable=bool(trainable))
            self._was_trainable = bool(trainable)
        else:
            vars(self)["_trainable"] = trainable

    @property
    def device(self) -> str:
        """The name of the device that holds the value."""
        return device_name(self._cell.array)

    @property
    def initializer(self) -> None:
        """None: a variable has its value from the start."""

    def get_shape(self) -> TensorShape:
        """Return `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Fix more of the shape. The current value must fit it."""
        merged = self.shape.merge_with(shape)
        merged.assert_is_compatible_with(self._handle.get().shape)
        self._cell._type = self._cell._type._replace(shape=merged._dims)

    def ref(self) -> Reference:
        """Return a hashable reference to this variable."""
        if has_storage(self):
            variable_arguments.pin(self._cell)
        return Reference(self)

    experimental_ref = ref

    def is_initialized(self, name: str | None = None) -> Tensor:
        """Return true: a variable has its value from the start."""
        return convert(True)

    def read_value(self) -> Tensor:
        """Return the current value. Later changes to the variable leave it alone."""
        try:
            return read(self._handle)
        except AttributeError:
            if has_storage(self):
                raise
        if type(self).value is Variable.value:
            raise NotImplementedError(f"A {type(self).__name__} has no storage, so it needs `read_value`.")
        return self.value()

    def value(self) -> Tensor:
        """Return `read_value()`."""
        return self.read_value()

    read_value_no_copy = initialized_value = value

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if type(self) is Variable:
            return self.read_value()
        if context.builder is not None:
            methods_run(self)
        return self.value()

    def numpy(self) -> Any:
        """Return a copy of the current value."""
        if context.builder is not None:
            message = "numpy() is only available when eager execution is enabled. Return the value instead."
            raise NotImplementedError(at_user_line(message))
        return EagerTensor(self._stored(), self.dtype).numpy()

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Return some rows."""
        return gather(self.read_value(), [as_indices(indices)])

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """Return the parts that the last axis of `indices` picks."""
        return gather(self.read_value(), updates.index_columns(as_indices(indices)))

    def assign(
        self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Replace the value. Returns the variable, or None without `read_value`."""
        value, shape = convert(value, self.dtype), self._cell._type.shape
        if value._type.shape != shape:
            if not types.compatible(value._type.shape, shape):
                message = (
                    f"Cannot assign value to variable {self._name!r}: Shape mismatch. The variable has shape"
                    f" {self.shape} and the value has shape {value.shape}."
                )
                raise ValueError(at_user_line(message))
            value = ix.refine(value, shape)
        assign(self._handle, value)
        return self if read_value else None

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Add a tensor of the same shape. Returns the variable, or None without `read_value`."""
        updates.accumulate(self._handle, convert(delta, self.dtype), ew.add)
        return self if read_value else None

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtract a tensor of the same shape. Returns the variable, or None without `read_value`."""
        updates.accumulate(self._handle, convert(delta, self.dtype), ew.subtract)
        return self if read_value else None

    def count_up_to(self, limit: Any) -> Tensor:
        """Add one and return the value before, or raise OutOfRangeError if that has reached `limit`."""
        before = self.read_value()
        check(before < limit, lambda: errors.OutOfRangeError(None, None, f"Reached limit of {limit}"))
        self.assign_add(1)
        return before

    def _rows(self, delta: Any) -> tuple[Tensor, Tensor]:
        if not isinstance(delta, IndexedSlices):
            raise TypeError(f"Argument `sparse_delta` must be a `tf.IndexedSlices`, got {delta!r:.100}.")
        return convert(delta.values, self.dtype), as_indices(delta.indices)

    def _scatter(self, delta: Any, combine: str) -> Self:
        updates.scatter_cell(self._handle, *self._rows(delta), True, combine)
        return self

    def _scatter_nd(self, indices: Any, values: Any, combine: str) -> Self:
        updates.scatter_cell(self._handle, convert(values, self.dtype), as_indices(indices), False, combine)
        return self

    def scatter_update(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Replace some rows."""
        return self._scatter(sparse_delta, "set")

    def scatter_add(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Add to some rows. Repeated indices add up."""
        return self._scatter(sparse_delta, "add")

    def scatter_sub(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Subtract from some rows. Repeated indices add up."""
        values, indices = self._rows(sparse_delta)
        return self._scatter(IndexedSlices(-values, indices), "add")

    def scatter_mul(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Multiply some rows."""
        return self._scatter(sparse_delta, "multiply")

    def scatter_div(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Divide some rows. Integers round towards zero."""
        values, indices = self._rows(sparse_delta)
        return self._scatter(updates.quotients(self._handle, values, indices), "set")

    def scatter_min(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Lower some rows to at most the given values."""
        return self._scatter(sparse_delta, "minimum")

    def scatter_max(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Self:
        """Raise some rows to at least the given values."""
        return self._scatter(sparse_delta, "maximum")

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Self:
        """Replace parts along the last axis of the indices. Their other axes match the variable's first."""
        values, indices = self._rows(sparse_delta)
        batch = [ew.cast(ix.positions(indices, i), indices.dtype) for i in range(rank_of(indices) - 1)]
        columns = [ix.broadcast(x, dims(indices)) for x in (*batch, indices)]
        return self._scatter_nd(ix.stack(columns, rank_of(indices)), values, "set")

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Replace the parts that the last axis of `indices` picks."""
        return self._scatter_nd(indices, updates, "set")

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Add to the parts that the last axis of `indices` picks."""
        return self._scatter_nd(indices, updates, "add")

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Subtract from the parts that the last axis of `indices` picks."""
        return self._scatter_nd(indices, -convert(updates, self.dtype), "add")

    def scatter_nd_min(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Lower the parts that the last axis of `indices` picks to at most the given values."""
        return self._scatter_nd(indices, updates, "minimum")

    def scatter_nd_max(self, indices: Any, updates: Any, name: str | None = None) -> Self:
        """Raise the parts that the last axis of `indices` picks to at least the given values."""
        return self._scatter_nd(indices, updates, "maximum")

    def __getitem__(self, key: Any) -> Tensor:
        part = getitem(self.__tf_tensor__(), key)
        if type(part) is EagerTensor and part._value.base is not None:
            # A view would make the next update copy the whole variable.
            part._value = part._value.copy()
        if has_storage(self) and getattr(key, "dtype", None) != dtypes.bool_.numpy:
            # A graph must not keep the variable alive through its tensors.
            owner = self if context.builder is None else self._alias()
            part.assign = functools.partial(owner._assign_region, key)
        return part

    def _assign_region(self, key: Any, value: Any, name: str | None = None) -> Self:
        updates.assign_region(self._handle, key, convert(value, self.dtype))
        return self

    def _alias(self) -> Variable:
        """Return another variable with the same cell."""
        alias = object.__new__(Variable)
        vars(alias).update(_cell=self._cell, _name=self._name, dtype=self.dtype)
        return alias

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.read_value())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.read_value().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __index__(self) -> int:
        return self.read_value().__index__()

    def __int__(self) -> int:
        return int(self.read_value())

    def __float__(self) -> float:
        return float(self.read_value())

    def __complex__(self) -> complex:
        return complex(self.read_value())

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise RuntimeError(
            "`variable += value` and its like are not supported. Use `variable.assign_add(value)` or"
            " `variable.assign(...)` to change the variable, or `out = variable + value` for a new tensor."
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse_in_place

    def __copy__(self) -> Self:
        # As in TensorFlow, a shallow copy is another name for the same storage.
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __reduce_ex__(self, protocol: Any) -> Any:
        if type(self) is not Variable:
            return super().__reduce_ex__(protocol)
        # The class may go by TensorFlow's module, which whoever loads the pickle need not have.
        return _new_variable, (), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_cell": (self._handle.get(), self._cell._type)} if has_storage(self) else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_cell" in state:
            self._hold(*state["_cell"])

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        # Showing the name must not count as asking which variable this is.
        name = self._name if has_storage(self) else self.name
        text = f"<tf.Variable {name!r} shape={self.shape} dtype={self.dtype.name}"
        return f"{text}>" if context.builder else f"{text}, numpy={format_value(self.numpy())}>"


def _new_variable() -> Variable:
    return object.__new__(Variable)


def has_storage(value: Any) -> TypeGuard[Variable]:
    """Whether a value is a variable with a cell. Graphs and files take any other for a plain object."""
    return isinstance(value, Variable) and hasattr(value, "_cell")


class StandIn(Variable):
    """What traced code gets for a variable argument. See `variable_arguments`."""

    _real: Variable
    _binding: variable_arguments.CellBinding
    # Conversion asks every operand, which must not count as asking which variable this is.
    _is_weak = False

    def __init__(self, variable: Variable, binding: variable_arguments.CellBinding) -> None:
        real = variable._real if isinstance(variable, StandIn) else variable
        vars(self).update(_cell=real._cell, _name=real._name, dtype=real.dtype, _real=real, _binding=binding)

    @property
    def _handle(self) -> Cell:
        # Under `init_scope` the value itself may end up in the graph.
        variable_arguments.pin(self._cell, self._binding if context.builder else None)
        return self._cell

    def ref(self) -> Reference:
        """Return a hashable reference to the real variable."""
        return self._real.ref()

    experimental_ref = ref

    def _alias(self) -> Variable:
        return StandIn(super()._alias(), self._binding)

    def __getattr__(self, name: str) -> Any:
        # That this variable lacks an attribute says nothing about the next one either.
        if not name.startswith("__"):
            variable_arguments.pin(self._cell)
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        variable_arguments.pin(self._cell)
        setattr(self._real, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _new_variable, (), self._real.__getstate__()


def itself(value: Any) -> Any:
    """Return the variable that a stand-in stands for, to code that may tell them apart, or else `value`."""
    return value.ref().deref() if type(value) is StandIn else value


EXPORTS = {
    "Variable": "Variable",
    "VariableAggregation": "VariableAggregation",
    "VariableSynchronization": "VariableSynchronization",
}
