"""The structure of elements: between what users see and the flat tensors that stages pass on."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tailrace._src.api.control.callbacks import Callback
from tailrace._src.autograph.conversion import converted
from tailrace._src.core import dtypes, nest, tree, types
from tailrace._src.core.context import context
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data import options
from tailrace._src.data.chunks import Element
from tailrace._src.data.functions import Applied
from tailrace._src.data.parts import HANDLE, unboxed
from tailrace._src.data.stages import Listed, Opaque, Stage
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.convert import convert
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec, type_spec_from_value
from tailrace._src.values.type_spec import CompositeTensor, TypeSpec


class Elements:
    """A stage, and the structure of its elements. `Dataset` adds the methods."""

    _stage: Stage
    _spec: Any


@functools.cache
def _dataset_class() -> type:
    # The one import cycle of this package: a dataset has elements, and an element may hold datasets.
    from tailrace._src.data.dataset import Dataset

    return Dataset


class _Described:
    """A dataset as the argument for a `DatasetSpec`. Only its handle goes into the graph."""

    def __init__(self, spec: DatasetSpec, stage: Stage) -> None:
        self.spec, self.stage = spec, stage

    def __tf_tracing_type__(self, context: Any) -> DatasetSpec:
        return self.spec


class DatasetSpec(TypeSpec):
    """Describes datasets by the structure of their elements."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec = element_spec

    @property
    def value_type(self) -> type:
        """The class of the values that are described."""
        return _dataset_class()

    @staticmethod
    def from_value(value: Any) -> DatasetSpec:
        """Describe a dataset."""
        return DatasetSpec(value._spec)

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every dataset that fits this spec also fits the other."""
        return isinstance(other, DatasetSpec) and common_spec(self, other) == other

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """Return the narrowest spec that covers this one and the others, or None."""
        return functools.reduce(common_spec, others, self)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the given spec or dataset fits this spec."""
        other = self.from_value(spec_or_value) if isinstance(spec_or_value, Elements) else spec_or_value
        return isinstance(other, DatasetSpec) and other.is_subtype_of(self)

    def placeholder_value(self, placeholder_context: Any) -> Any:
        """Return a dataset that is a new parameter of the function that is being traced."""
        if placeholder_context is None:
            return _Described(self, Listed(()))
        return _dataset_class()(Opaque(placeholder_context.parameter(HANDLE)), self.element_spec)

    def to_tensors(self, value: Any) -> list[Any]:
        """Return the dataset's handle, in a list."""
        return [value.stage.handle()]

    def cast(self, value: Any, casting_context: Any) -> Any:
        """Make a dataset fit to be given for this spec."""
        return _Described(self.from_value(value), value._stage) if isinstance(value, Elements) else value

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, DatasetSpec)
            and common_spec(self.element_spec, other.element_spec) is not None
            and leaves(self.element_spec) == leaves(other.element_spec)
        )

    def __hash__(self) -> int:
        return hash(tuple(structures.flatten(self.element_spec)))

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, TensorShape([]))"


def is_structure(value: Any) -> bool:
    """Whether an element has parts. Unlike elsewhere, a list is one tensor."""
    is_list = tree.family_of(value) is tree.Family.SEQUENCE and not isinstance(value, tuple)
    return structures.is_nested(value) and not is_list


def as_element(value: Any) -> Any:
    """Convert the leaves of an element to tensors. Composite tensors, datasets and None stay."""
    if is_structure(value):
        return structures.rebuild(value, [as_element(part) for part in structures.children(value)])
    if isinstance(value, CompositeTensor):
        return value._convert_variables_to_tensors()
    return value if value is None or isinstance(value, Elements) else convert(value)


def spec_of(element: Any) -> Any:
    """Describe a converted element."""
    return map_specs(
        lambda x: DatasetSpec(x._spec) if isinstance(x, Elements) else type_spec_from_value(x), element
    )


def map_specs(change: Callable[[Any], Any], spec: Any) -> Any:
    """Apply a function to the leaves that are not None."""
    return structures.map_structure(lambda leaf: None if leaf is None else change(leaf), spec)


def leaves(structure: Any) -> list[Any]:
    """Return the leaves that are not None."""
    return [leaf for leaf in structures.flatten(structure) if leaf is not None]


def _expanded(leaf: Any) -> list[Any]:
    return [x for x in nest.flatten(leaf, expand_composites=True) if x is not None]


def flat(element: Any) -> Element:
    """Return the tensors of a converted element, with a handle for each dataset."""
    return [
        y for x in leaves(element) for y in ([x._stage.handle()] if isinstance(x, Elements) else _expanded(x))
    ]


def types_of(spec: Any) -> list[TensorType]:
    """Return the types of a flat element."""
    return [HANDLE if isinstance(leaf, DatasetSpec) else leaf._type for leaf in _expanded(leaves(spec))]


def tensor_specs(spec: Any, method: str) -> list[TensorSpec]:
    """Return the leaves of a spec, for a method that cannot take datasets or composites in elements."""
    if not all(isinstance(leaf, TensorSpec) for leaf in leaves(spec)):
        advice = " Use `flat_map` first." if any(isinstance(x, DatasetSpec) for x in leaves(spec)) else ""
        raise TypeError(f"`{method}` needs elements made of tensors, not {spec}.{advice}")
    return leaves(spec)


def flat_specs(spec: Any, method: str) -> list[TensorSpec]:
    """Return the specs of a flat element, for a method that cannot take datasets in elements."""
    return tensor_specs(_expanded(leaves(spec)), method)


def packer(spec: Any) -> Callable[[Sequence[Tensor]], Any]:
    """Return the function that gives a flat element its structure."""
    if type(spec) is TensorSpec:
        return operator.itemgetter(0)
    if type(spec) is tuple and all(type(leaf) is TensorSpec for leaf in spec):
        return tuple
    if type(spec) is dict and all(type(leaf) is TensorSpec for leaf in spec.values()):
        # The result has the order of the spec's keys, and the flat element has the sorted one.
        places = itertools.count()
        order = list(map_specs(lambda _: next(places), spec).items())
        return lambda tensors: {key: tensors[i] for key, i in order}

    def pack(tensors: Sequence[Tensor]) -> Any:
        fill = iter(tensors)
        return map_specs(lambda leaf: _unpacked(fill, leaf), spec)

    return pack


def _unpacked(tensors: Iterator[Tensor], spec: Any) -> Any:
    if type(spec) is TensorSpec:
        return next(tensors)
    if not isinstance(spec, DatasetSpec):
        return spec._from_compatible_tensor_list([next(tensors) for _ in spec._flat_tensor_specs])
    x = next(tensors)
    return _dataset_class()(unboxed(x) if type(x) is EagerTensor else Opaque(x), spec.element_spec)


def common_spec(a: Any, b: Any) -> Any:
    """Return the narrowest structure of specs that covers two, or None."""

    def join(x: Any, y: Any) -> Any:
        if x is None and y is None:
            return None
        if isinstance(x, DatasetSpec) and isinstance(y, DatasetSpec):
            return DatasetSpec(structures.map_structure(join, x.element_spec, y.element_spec))
        if not isinstance(x, TypeSpec):
            raise TypeError
        return x.most_specific_compatible_type(y)

    try:
        return structures.map_structure(join, a, b)
    except (TypeError, ValueError):
        return None


def along(spec: Any, value: Any) -> list[Any]:
    """Return the part of `value` for each leaf of a spec. A list may stand for a tuple."""
    if not structures.is_nested(spec):
        return [] if spec is None else [value]
    keys = [set(x) if isinstance(x, Mapping) else None for x in (spec, value)]
    wanted = structures.items(spec)
    given = structures.items(value) if structures.is_nested(value) else None
    if given is None or keys[0] != keys[1] or len(wanted) != len(given):
        raise TypeError(f"{value!r:.200} does not have the structure of {spec}.")
    parts = [leaf for pair in zip(wanted, given) for leaf in along(*pair)]
    if type(spec) in (tuple, list, dict):
        return parts
    # An attribute with a spec may be given as anything that converts to a tensor. Any other must be equal.
    described, attributes = tree.attributes_of(spec), tree.attributes_of(value)
    names = list(structures.attribute_data(spec))
    if missing := [name for name in names if name not in attributes]:
        raise TypeError(f"{value!r:.200} lacks the attribute `{missing[0]}` that its signature has.")
    if type(value) is type(spec) and (reason := structures.difference(spec, value, names)):
        raise TypeError(f"{value!r:.200} does not fit its signature: {reason}.")
    return parts + [leaf for name in names for leaf in along(described[name], attributes[name])]


def _yielded(spec: Any, value: Any) -> list[Any]:
    if isinstance(spec, TensorSpec):
        return [value]
    if not spec.is_compatible_with(value := spec.cast(value, None)):
        raise TypeError(f"`generator` yielded {value!r:.200} where an element of {spec} was expected.")
    return spec._to_tensor_list(value)  # type: ignore[no-any-return]


def conformer(spec: Any) -> Callable[[Any], Element]:
    """Return the function that converts what a generator yields."""
    expected = [leaf._type for leaf in flat_specs(spec, "from_generator")]
    specs = leaves(spec)
    is_plain = all(isinstance(leaf, TensorSpec) for leaf in specs)

    def conform(value: Any) -> Element:
        element, parts = [], along(spec, value)
        if not is_plain:
            parts = [x for leaf, part in zip(specs, parts) for x in _yielded(leaf, part)]
        for part, (dtype, shape) in zip(parts, expected):
            x = convert(part, dtype)
            if not types.compatible(x._value.shape, shape):
                raise TypeError(
                    f"`generator` yielded an element of shape {x.shape} where an element of shape"
                    f" {TensorShape(shape)} was expected."
                )
            element.append(x)
        return element

    return conform


def traced(
    function: Any, argument: str, spec: Any, finish: Callable[[Any], Any] | None = None
) -> tuple[Applied, Any]:
    """Trace a user's function of an element, and return it with the spec of its result.

    A tuple's parts are its arguments. `finish` checks or converts the result.
    """
    if not callable(function):
        raise TypeError(f"`{argument}` must be callable, but is {function!r:.80}.")
    specs: list[Any] = []

    def flat_function(*tensors: Tensor) -> Element:
        element = packer(spec)(tensors)
        arguments = element if type(element) is tuple else (element,)
        result = converted(function)(*arguments)
        result = tuple(result) if isinstance(result, list) else result
        result = as_element(finish(result) if finish else result)
        specs[:] = [spec_of(result)]
        return flat(result)

    name = getattr(function, "__name__", argument)
    applied, result_spec = Applied.of(flat_function, types_of(spec), name), specs[0]
    if options.is_debugging and context.builder is None:
        eagerly = Callback(flat_function, results := types_of(result_spec), on_tensors=True)
        applied = Applied.of(lambda *tensors: callback(eagerly, tensors, results), types_of(spec), name)
    return applied, result_spec


def scalar_result(dtype: dtypes.DType, argument: str) -> Callable[[Any], Tensor]:
    """Return a `finish` for a function that must give one number or truth value."""

    def finish(result: Any) -> Tensor:
        x = None if result is None or isinstance(result, Elements) else convert(result, None, dtype)
        if x is None or x.dtype is not dtype or not types.compatible(x._type.shape, ()):
            raise ValueError(
                f"`{argument}` must return a scalar {dtype.name} tensor, but returned {result!r:.100}."
            )
        return ix.refine(x, ())

    return finish


def dataset_result(result: Any) -> Any:
    """The `finish` for a `map_func` that must give a dataset."""
    if not isinstance(result, Elements):
        raise TypeError(f"`map_func` must return a `Dataset`, but returned {result!r:.100}.")
    return result


EXPORTS = {"DatasetSpec": "data.DatasetSpec"}
