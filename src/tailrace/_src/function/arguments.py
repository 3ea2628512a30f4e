"""Matching the arguments of a call to a function's parameters, and to a fixed signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tailrace._src.core import nest, types
from tailrace._src.core.signatures import signature_of
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.tree import NOTE_DEFAULTS, is_cached, notes_of, split, split_tensor
from tailrace._src.core.types import TensorType
from tailrace._src.function import keys
from tailrace._src.function.diagnostics.printing import show
from tailrace._src.function.keys import Call, Kept, Key, Parameters, StructureKey
from tailrace._src.primitives.convert import convert
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.type_spec import Disassembled, TypeSpec, spec_in

Kind = inspect.Parameter
_ANYTHING = inspect.Signature([Kind("args", Kind.VAR_POSITIONAL), Kind("kwargs", Kind.VAR_KEYWORD)])


class _Binder(NamedTuple):
    """How to bind every call that has the same number of positional arguments and the same keywords."""

    parameters: Parameters
    defaults: tuple[Any, ...]
    # Positions among the positional arguments, the keyword arguments and the defaults. None if in order.
    order: tuple[int, ...] | None


class Signature:
    """A function's parameters. `inspect` is slow, so it is asked once for each way of calling."""

    def __init__(self, function: Callable[..., Any], name: str, look_through: bool) -> None:
        try:
            self.python = signature_of(function, follow_wrapped=look_through)
        except ValueError:
            self.python = _ANYTHING
        self._name = name
        defaults = (p.default for p in self.python.parameters.values())
        self.has_literal_defaults = all(type(x) in keys.LITERALS or x is Kind.empty for x in defaults)
        self._plans: dict[Any, _Binder] = {}
        self._known: dict[Any, Parameters] = {}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Parameters, Sequence[Any]]:
        """Return the parameters, and a value for each."""
        way = (len(args), *kwargs) if kwargs else len(args)
        plan = self._plans.get(way) or self._plans.setdefault(way, self._plan(len(args), list(kwargs)))
        parameters, defaults, order = plan
        values = (*args, *kwargs.values(), *defaults) if kwargs or defaults else args
        return parameters, values if order is None else [values[i] for i in order]

    def _plan(self, count: int, keywords: list[str]) -> _Binder:
        try:
            given = self.python.bind(*range(count), **{k: count + i for i, k in enumerate(keywords)})
        except TypeError as error:
            message = f"Binding inputs to tf.function `{self._name}{self.python}` failed: {error}."
            raise TypeError(message) from None
        filled: list[tuple[str, Any, int]] = []
        defaults: list[Any] = []
        for name, parameter in self.python.parameters.items():
            if parameter.kind is Kind.VAR_POSITIONAL:
                if rest := given.arguments.get(name):
                    filled += [(f"{name}_{n}", Kind.POSITIONAL_ONLY, i) for n, i in enumerate(rest)]
                    filled = [(label, Kind.POSITIONAL_ONLY, i) for label, _, i in filled]
            elif parameter.kind is Kind.VAR_KEYWORD:
                filled += [(key, Kind.KEYWORD_ONLY, i) for key, i in given.arguments.get(name, {}).items()]
            elif name in given.arguments:
                filled.append((name, parameter.kind, given.arguments[name]))
            else:
                filled.append((name, parameter.kind, count + len(keywords) + len(defaults)))
                defaults.append(parameter.default)
        names, kinds, order = zip(*filled) if filled else ((), (), ())
        parameters = self._known.setdefault((names, kinds), Parameters(names, kinds))
        return _Binder(parameters, tuple(defaults), None if list(order) == sorted(order) else order)


def checked_signature(input_signature: Any) -> tuple[Any, ...] | None:
    """Return `input_signature` as a tuple, which must hold nothing but specs."""
    if input_signature is None:
        return None
    if not isinstance(input_signature, (list, tuple)):
        raise TypeError(f"input_signature must be either a tuple or a list, got {type(input_signature)}.")
    values = [x for x in structures.flatten(input_signature) if not isinstance(x, TypeSpec)]
    if others := [x for x in structures.flatten(values, True) if not isinstance(x, TypeSpec)]:
        raise TypeError(f"input_signature must be a possibly nested sequence of TensorSpecs, got {others}.")
    return tuple(input_signature)


def with_examples(value: Any, path: tuple[int, ...] = ()) -> Any:
    """Replace the specs of variables and composites by values that they describe."""
    if isinstance(value, TypeSpec) and not isinstance(value, TensorSpec):
        if (opened := value._as_composite()) is not None:
            return Disassembled(value, with_examples(opened.components))
        return value.placeholder_value(None)
    if id(value) not in path and (found := split(value)):
        parts = [with_examples(part, (*path, id(value))) for part in found.parts]
        if any(new is not old for new, old in zip(parts, found.parts)):
            return found.join(parts)
    return value


class Mismatch(TypeError):
    """An argument does not fit a fixed signature."""

    def __init__(self, message: str, wrong_dtype: bool = False) -> None:
        super().__init__(message)
        self.wrong_dtype = wrong_dtype


def refuse_notes(value: Any, name: str) -> None:
    """Raise if a tensor has attributes, such as a Keras mask, that a finished graph would go without."""
    if not isinstance(value, Tensor) or not vars(value):
        return
    # A note that is known to need no default only saves work.
    if lost := [note for note in notes_of(value) if NOTE_DEFAULTS.get(note, True) is not None]:
        raise Mismatch(
            f"{name} has the attribute `{lost[0]}`, which the graph was traced without and would ignore."
            " Pass its value as an argument of its own, or drop it with `tf.identity`"
        )


def conform(call: Call, value: Any, key: Key, name: str, is_final: bool = False) -> None:
    """Add a value's operands to `call`, converted so that they have the given key.

    If the key `is_final`, no other trace can be made for a tensor's notes.
    """
    if type(key) is TensorType:
        if is_final:
            refuse_notes(value, f"argument `{name}`")
        call.tensors.append(_as_tensor(call, value, key, name))
        return
    if type(key) is StructureKey and (parts := _parts_for(value, key)) is not None:
        if not isinstance(value, Tensor):
            call.structures.append(value)
        for part, inner in zip(parts, key.parts):
            conform(call, part, inner, name, is_final and part is not value)
        return
    if type(key) is types.ListType and isinstance(value, Tensor) and isinstance(value._type, types.ListType):
        # The spec of its TensorArray has been found to fit.
        call.tensors.append(value)
        return
    if type(key) is keys.CustomKey:
        value = key.trace_type.cast(value, None)
    is_kept = type(key) is keys.ObjectKey or (
        type(key) is keys.LiteralKey and isinstance(key.value, keys.NumpyValue)
    )
    if not keys.is_subtype(actual := call.key(value, Kept.EVERYTHING if is_kept else Kept.NOTHING), key):
        raise Mismatch(f"argument `{name}` must be {show(key)}, but is {show(actual)}")


def conform_with_notes(call: Call, value: Any, example: Any, key: Key, name: str) -> tuple[Key, Any]:
    """Like `conform`, but a tensor brings its notes along. Return the key and the example that have them."""
    if type(key) is TensorType and isinstance(value, Tensor) and vars(value):
        noted = call.key(_as_tensor(call, value, key, name))
        assert isinstance(noted, StructureKey)
        return StructureKey(noted.form, (key, *map(_any_size, noted.parts[1:]))), value
    found = None if isinstance(example, Disassembled) else split(example)
    if type(key) is StructureKey and found and (parts := _parts_for(value, key)):
        pairs = [conform_with_notes(call, *part, name) for part in zip(parts, found.parts, key.parts)]
        return StructureKey(key.form, tuple(inner for inner, _ in pairs)), found.join([x for _, x in pairs])
    conform(call, value, key, name)
    return key, example


def with_variables(example: Any, value: Any, key: Key) -> Any:
    """Return a signature's example with the variables of a value that fits it, in place of its own."""
    if type(key) is keys.VariableKey:
        return value
    if type(key) is not StructureKey or keys.VariableKey not in map(type, keys.leaves(key)):
        return example
    found = split(example)
    assert found is not None
    parts = list(map(with_variables, found.parts, _parts_for(value, key) or (), key.parts))
    if isinstance(example, Disassembled):
        return Disassembled(example.spec, nest.pack_sequence_as(example.components, parts))
    return found.join(parts)


def _any_size(key: Key) -> Key:
    """A signature is there to avoid a trace for each size, also of a mask."""
    if type(key) is TensorType:
        return TensorType(key.dtype, key.shape and (None,) * len(key.shape))
    return StructureKey(key.form, tuple(map(_any_size, key.parts))) if type(key) is StructureKey else key


def _parts_for(value: Any, key: StructureKey) -> list[Any] | None:
    """Return the parts of a structure in the order of a key, if it fits. A list may stand for a tuple."""
    wanted = key.form
    if (spec := spec_in(wanted)) is not None:
        if isinstance(value, Disassembled):
            return value._components() if spec.is_compatible_with(value.spec) else None
        value = spec.cast(value, None)
        fits = isinstance(value, spec.value_type) and spec.is_compatible_with(value)
        return nest.flatten(spec._to_components(value)) if fits else None
    found = split_tensor(value) if isinstance(value, Tensor) and wanted.kind is Tensor else split(value)
    if found is None:
        return None
    form, items, attributes = found.form, list(found.items), found.attributes
    if wanted.names is not None:
        if set(wanted.names) != set(form.names or ()):
            return None
        by_name = dict(zip(form.names or (), items))
        items = [by_name[name] for name in wanted.names]
    elif isinstance(value, Mapping):
        return None
    is_like = form.kind is wanted.kind
    if form.detail != wanted.detail and (is_like or wanted.names is None):
        return None
    extra = [name for name in attributes if name not in wanted.attributes and not is_cached(form.kind, name)]
    if (is_like and extra) or any(name not in attributes for name in wanted.attributes):
        return None
    parts = items + [attributes[name] for name in wanted.attributes]
    return parts if len(parts) == len(key.parts) else None


def _as_tensor(call: Call, value: Any, key: TensorType, name: str) -> Tensor | TensorSpec:
    tensor: Tensor | TensorSpec
    if type(value) is EagerTensor:
        tensor = value
    elif call.abstract and isinstance(value, TensorSpec):
        tensor = TensorSpec.from_spec(value)
    else:
        try:
            tensor = convert(value, None, key.dtype)
        except (TypeError, ValueError) as error:
            raise Mismatch(f"argument `{name}` must be {show(key)}: {error}") from None
    if tensor.dtype is not key.dtype or not types.compatible(tensor._type.shape, key.shape):
        message = f"argument `{name}` must be {show(key)}, but is {show(tensor._type)}"
        raise Mismatch(message, wrong_dtype=tensor.dtype is not key.dtype)
    return tensor
