"""`tf.data` for data that is in memory. A loop over a dataset compiles like any other."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.api import data_stages as stages
from tailrace._src.api.control_flow import next_state, replacing, tensors_of, user_function
from tailrace._src.api.control_flow_rows import shared_length
from tailrace._src.autograph.conversion import converted
from tailrace._src.core import dtypes, errors, nest
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Cell, Tensor, static_dims
from tailrace._src.core.types import CellType
from tailrace._src.function.program import Program
from tailrace._src.primitives import elementwise as ew
from tailrace._src.primitives import indexing as ix
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.effects import assign, check, read
from tailrace._src.primitives.sizes import Size, as_size, choose, dim, is_known
from tailrace._src.primitives.sweep import sweep
from tailrace._src.values.specs import TensorSpec

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2


def _as_element(value: Any) -> Any:
    """Convert the leaves of tuples and mappings. Here a list is a leaf."""
    if isinstance(value, (tuple, Mapping)) or hasattr(type(value), "__attrs_attrs__"):
        return nest.rebuild(value, [_as_element(part) for part in nest.children(value)])
    return convert(value)


def _specs(element: Any) -> Any:
    return nest.map_structure(TensorSpec.from_tensor, element)


def _insist(holds: Any, message: str) -> None:
    if holds is not True:
        check(holds, lambda: errors.invalid(message))


def _missing(name: str) -> NoReturn:
    raise AttributeError(
        f"tailrace does not have tf.data.Dataset.{name}; docs/compatibility.md lists what it has."
    )


def _refuse_python_loop() -> None:
    if context.builder is not None:
        message = (
            "Python cannot iterate over a dataset while a function is traced. Use a `for` statement that"
            " AutoGraph converts, or `Dataset.reduce`, or make an iterator outside and call `next` on it."
        )
        raise OperatorNotAllowedInGraphError(located(message, current_line()))


class _DatasetClass(type):
    def __getattr__(cls, name: str) -> NoReturn:
        _missing(name)


class Dataset(metaclass=_DatasetClass):
    """A sequence of elements that have one structure. Start from one of the static methods."""

    def __init__(self, stage: stages.Stage, element_spec: Any) -> None:
        self._stage, self._spec = stage, element_spec

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a `TensorSpec` for each tensor."""
        return self._spec

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """Make a dataset of the rows of a tensor, or of a tuple or dict of tensors."""
        structure = _as_element(tensors)
        flat = nest.flatten(structure)
        if not is_known(count := shared_length(flat)) or None in (x.shape[0] for x in flat):
            for x in flat:
                _insist(dim(x, 0) == count, "All tensors of a dataset must have as many rows.")
        spec = nest.map_structure(lambda x: TensorSpec(static_dims(x)[1:], x.dtype), structure)
        return Dataset(stages.Slices(flat), spec)

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """Make a dataset of one element."""
        return Dataset.from_tensor_slices(
            nest.map_structure(lambda x: ix.insert_axes(x, [0]), _as_element(tensors))
        )

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Make a dataset of the integers that Python's `range` gives for these arguments."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`Dataset.range` takes 1 to 3 integers, but got {len(args)}.")
        bounds = [as_size(n) for n in args]
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        _insist(step != 0, "step must be a non-zero integer.")
        dtype = dtypes.as_dtype(output_type)
        return Dataset(stages.Range(start, stop, step, dtype), TensorSpec((), dtype))

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Combine a structure of datasets into one whose elements have that structure."""
        if bool(args) == (datasets is not None):
            raise TypeError("Give `Dataset.zip` its datasets either by position or as `datasets`.")
        structure = datasets if not args else args[0] if len(args) == 1 else args
        parts = nest.flatten(structure)
        if isinstance(structure, list) or not parts or not all(isinstance(x, Dataset) for x in parts):
            raise TypeError(f"`Dataset.zip` takes datasets in tuples or dicts, but got {structure!r:.200}.")
        return Dataset(
            stages.Zip([x._stage for x in parts]), nest.map_structure(lambda x: x._spec, structure)
        )

    def batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stack consecutive elements. The last batch may be short, unless it is dropped."""
        size = as_size(batch_size)
        _insist(size > 0, "Batch size must be greater than zero.")
        outer = [size if drop_remainder and is_known(size) else None]
        spec = nest.map_structure(lambda s: TensorSpec(outer + s.shape, s.dtype), self._spec)
        return Dataset(stages.Batch(self._stage, size, bool(drop_remainder)), spec)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """Return this dataset: its elements are at hand already."""
        return self

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """Keep the first `count` elements, or all for -1."""
        return Dataset(stages.Take(self._stage, as_size(count)), self._spec)

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """Leave out the first `count` elements, or all for -1."""
        return Dataset(stages.Skip(self._stage, as_size(count)), self._spec)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """Go through the elements `count` times, or without end for None or -1."""
        return Dataset(stages.Repeat(self._stage, -1 if count is None else as_size(count)), self._spec)

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Put an int64 count before each element."""
        start = as_size(start)
        return Dataset.zip(Dataset.range(start, start + stages.ENDLESS), self)

    def map(
        self,
        map_func: Any,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Apply a function, which is traced now, to each element. A tuple's parts are its arguments."""
        if not callable(map_func):
            raise TypeError(f"`map_func` must be callable, but is {map_func!r:.80}.")
        specs = []

        def flat_function(*tensors: Tensor) -> list[Tensor]:
            element = nest.pack_sequence_as(self._spec, tensors)
            result = converted(map_func)(*(element if type(element) is tuple else [element]))
            result = _as_element(tuple(result) if isinstance(result, list) else result)
            specs.append(_specs(result))
            return nest.flatten(result)

        closure = trace(flat_function, [spec._type for spec in nest.flatten(self._spec)])
        return Dataset(
            stages.Map(self._stage, Program(closure, getattr(map_func, "__name__", "map"))), specs[0]
        )

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """Return `transformation_func(self)`, which must be a dataset."""
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset, not a {type(result).__name__}.")
        return result

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        """Update `state = reduce_func(state, element)` for each element, and return the last state."""
        function, state = user_function(reduce_func, "reduce_func"), _as_element(initial_state)
        count, item = self._loop_source()

        def step(i: Size, carries: Sequence[Tensor]) -> tuple[list[Tensor], tuple[()]]:
            return next_state(state, function(replacing(state, carries), item(i)), "The state"), ()

        return replacing(state, sweep(count, step, tensors_of(state))[0])

    def cardinality(self) -> Tensor:
        """Return the number of elements, or `INFINITE_CARDINALITY`."""
        count = self._stage.count()
        return convert(choose(count == stages.ENDLESS, INFINITE_CARDINALITY, count), dtypes.int64)

    def as_numpy_iterator(self) -> Iterator[Any]:
        """Return an iterator over the elements, with NumPy arrays in place of tensors."""
        return _NumpyIterator(iter(self))

    def __iter__(self) -> DatasetIterator:
        _refuse_python_loop()
        return DatasetIterator(self)

    def __len__(self) -> int:
        count: int = self._stage.count()
        if not is_known(count):
            raise TypeError("The length of this dataset is not known while tracing. Use `cardinality()`.")
        if count == stages.ENDLESS:
            raise TypeError("The dataset is infinite.")
        return count

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> NoReturn:
        _missing(name)

    def __repr__(self) -> str:
        return f"<_{type(self._stage).__name__}Dataset element_spec={self._spec}>"

    def _item(self, index: Size) -> Any:
        # No gradient flows through a dataset.
        with using(context.builder):
            tensors = self._stage.item(index)
            if context.builder is not None:
                tensors = [ew.stop_gradient(x) for x in tensors]
        return nest.pack_sequence_as(self._spec, tensors)

    def _loop_source(self) -> tuple[Size, Callable[[Size], Any]]:
        """Return the number of elements and a function from an index to one, for a traced `for`."""
        return self._stage.count(), self._item

    def _components(self) -> list[Tensor]:
        return nest.flatten(self._stage, expand_composites=True)

    def _with_components(self, components: Sequence[Tensor]) -> Dataset:
        return Dataset(nest.pack_sequence_as(self._stage, components, expand_composites=True), self._spec)

    def _static_key(self) -> Hashable:
        return self._stage._static_key(), repr(self._spec)


class DatasetIterator:
    """A position in a dataset. It is kept like a variable, so `next` also works inside a function."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._count = dataset, dataset._stage.count()
        self._position = Cell(np.zeros((), np.int64), CellType(dtypes.int64, (), False))

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a `TensorSpec` for each tensor."""
        return self._dataset.element_spec

    def get_next(self) -> Any:
        """Return the next element, or raise OutOfRangeError."""
        index = as_size(read(self._position))
        check(index < self._count, lambda: errors.OutOfRangeError(None, None, "End of sequence"))
        assign(self._position, convert(index + 1, dtypes.int64))
        return self._dataset._item(index)

    def __next__(self) -> Any:
        if context.builder is not None:
            return self.get_next()
        if (index := int(self._position.get())) >= self._count:
            raise StopIteration
        self._position.set(np.array(index + 1, np.int64))
        return self._dataset._item(index)

    next = __next__

    def __iter__(self) -> DatasetIterator:
        _refuse_python_loop()
        return self

    def _loop_source(self) -> tuple[Size, Callable[[Size], Any]]:
        """Return the number of elements that are left and a function that takes one, for a traced `for`."""
        return self._count - as_size(read(self._position)), lambda _: self.get_next()


class _NumpyIterator:
    def __init__(self, elements: Iterator[Any]) -> None:
        self._elements = elements

    def __iter__(self) -> _NumpyIterator:
        return self

    def __next__(self) -> Any:
        return nest.map_structure(lambda x: x.numpy(), next(self._elements))

    next = __next__


def cardinality(dataset: Dataset) -> Tensor:
    """Return the number of elements of a dataset, or `INFINITE_CARDINALITY`."""
    return dataset.cardinality()


EXPORTS = {
    "Dataset": "data.Dataset",
    "DatasetIterator": "data.Iterator",
    "AUTOTUNE": "data.AUTOTUNE data.experimental.AUTOTUNE",
    "INFINITE_CARDINALITY": "data.INFINITE_CARDINALITY data.experimental.INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY": "data.UNKNOWN_CARDINALITY data.experimental.UNKNOWN_CARDINALITY",
    "cardinality": "data.experimental.cardinality",
}
