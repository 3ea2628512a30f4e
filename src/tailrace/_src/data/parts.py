"""The trees that datasets are made of, and how they pass into and out of graphs."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tailrace._src.core import dtypes
from tailrace._src.core.context import context
from tailrace._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor, static_dims
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.sizes import as_size
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.variable import Variable

# A Python object passes through a graph as strings do: native code holds only its number.
HANDLE = TensorType(dtypes.string, ())


def boxed(value: Any) -> Array:
    """Return a scalar array that holds an object."""
    array = np.empty((), object)
    array[()] = value
    return array


def unboxed(handle: Tensor) -> Any:
    """Return the object in an eager handle."""
    return handle._value[()]


def made(make: Callable[..., Any], *operands: Tensor) -> Tensor:
    """Return a handle for `make(*arrays)`. A graph makes a new object each time that it gets here."""
    if context.builder is None:
        return EagerTensor(boxed(make(*(x._value for x in operands))), dtypes.string)
    handle: Tensor = callback(lambda *arrays: [boxed(make(*arrays))], operands, [HANDLE])[0]
    return handle


class _AnyRows(Composite):
    """A tensor as an argument, whose number of rows is no reason to trace again."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __tf_tracing_type__(self, context: Any) -> TensorSpec:
        return TensorSpec([None, *static_dims(self.tensor)[1:]], self.tensor.dtype)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.tensor

    def _components(self) -> list[Tensor]:
        return [self.tensor]

    def _with_components(self, components: Sequence[Tensor]) -> _AnyRows:
        return _AnyRows(components[0])


class Part:
    """A dataclass whose fields are tensors, variables, other parts, lists of these, and fixed values."""

    # The fields that hold a size, and those that hold tensors with any number of rows. Neither is fixed in a
    # trace that takes the dataset as an argument.
    sizes: ClassVar[tuple[str, ...]] = ()
    tables: ClassVar[tuple[str, ...]] = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def _fields(self) -> Iterator[tuple[str, Any]]:
        for name in self.__match_args__:  # type: ignore[attr-defined]
            value = getattr(self, name)
            if type(value) is list:
                yield from zip(itertools.repeat(name), value)
            else:
                yield name, value

    def changed(self, change: Callable[[str, Any], Any]) -> Self:
        """Return a copy with `change(name, value)` for each field, or for each item of a list."""
        values = {}
        for name in self.__match_args__:  # type: ignore[attr-defined]
            old = getattr(self, name)
            values[name] = [change(name, x) for x in old] if type(old) is list else change(name, old)
        return dataclasses.replace(self, **values)

    @functools.cached_property
    def below(self) -> tuple[Part, ...]:
        """Every part under this one."""
        parts = [x for _, x in self._fields() if isinstance(x, Part)]
        return tuple(inner for part in parts for inner in (part, *part.below))

    def contains(self, kind: Any) -> bool:
        """Whether this part or one under it is of a class."""
        return any(isinstance(part, kind) for part in (self, *self.below))

    def opened(self) -> Self:
        """Begin one pass over the data: return this with its random choices made."""
        if not self.is_random:
            return self
        return self.changed(lambda _, x: x.opened() if isinstance(x, Part) else x)

    @functools.cached_property
    def is_random(self) -> bool:
        """Whether it draws random numbers."""
        return any(x.is_random for _, x in self._fields() if isinstance(x, Part))

    @functools.cached_property
    def has_effects(self) -> bool:
        """Whether it matters which elements are computed, and in what order."""
        return any(x.has_effects for _, x in self._fields() if isinstance(x, Part))

    @property
    def may_run_early(self) -> bool:
        """Whether nobody can tell if elements are computed before they are wanted: each is pure and quick."""
        return all(x.may_run_early for _, x in self._fields() if isinstance(x, Part))

    @property
    def stacks_exactly(self) -> bool:
        """Whether elements have the same bits in a batch as alone."""
        return all(x.stacks_exactly for _, x in self._fields() if isinstance(x, Part))

    @functools.cached_property
    def symbols(self) -> tuple[Tensor, ...]:
        """The symbolic tensors in the tree."""
        found = (x for part in (self, *self.below) for _, x in part._fields())
        return tuple({id(x): x for x in found if type(x) is SymbolicTensor}.values())

    def _bound(self, values: dict[int, Tensor]) -> Self:
        def change(name: str, x: Any) -> Any:
            if isinstance(x, Part):
                return x._bound(values)
            if id(x) not in values:
                return x
            return as_size(values[id(x)]) if name in self.sizes else values[id(x)]

        return self.changed(change) if self.symbols else self

    def handle(self) -> Tensor:
        """Return a handle for this tree, with the values that its tensors have when the graph runs."""
        if not self.symbols:
            return EagerTensor(boxed(self), dtypes.string)
        handle: Tensor = callback(Binding(self), self.symbols, [HANDLE])[0]
        return handle

    def _is_leaf(self, name: str, value: Any) -> bool:
        return name in self.sizes or isinstance(value, (Tensor, Variable))

    def leaves(self) -> list[Any]:
        """Return what a graph takes as arguments for this tree."""
        found: list[Any] = []
        for name, x in self._fields():
            if isinstance(x, Part):
                found += x.leaves()
            elif name in self.tables:
                found.append(_AnyRows(x))
            elif self._is_leaf(name, x):
                found.append(EagerTensor(np.array(x, np.int64), dtypes.int64) if type(x) is int else x)
        return found

    def with_leaves(self, leaves: Iterator[Any]) -> Self:
        """Return a tree like this one with other `leaves`."""

        def change(name: str, x: Any) -> Any:
            if isinstance(x, Part):
                return x.with_leaves(leaves)
            if not self._is_leaf(name, x):
                return x
            new = next(leaves)
            if name in self.sizes:
                return as_size(new)
            return convert(new) if name in self.tables else new

        return self.changed(change)

    @functools.cached_property
    def form(self) -> tuple[Any, ...]:
        """All of the tree that is not in its leaves."""
        return type(self), *(
            x.form if isinstance(x, Part) else name if self._is_leaf(name, x) else x
            for name, x in self._fields()
        )


class Binding:
    """Makes the handle of a tree when a graph runs, from the values of its symbolic tensors."""

    def __init__(self, tree: Part) -> None:
        self.tree = tree

    def __call__(self, *arrays: Array) -> list[Array]:
        pairs = zip(self.tree.symbols, arrays)
        return [boxed(self.tree._bound({id(x): EagerTensor(array, x.dtype) for x, array in pairs}))]
