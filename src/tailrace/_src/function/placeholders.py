"""The arguments that a function is traced with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tailrace._src.autograph.state.originals import Originals
from tailrace._src.autograph.values.choices import Choice, Returned
from tailrace._src.core import tree
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite, Split, split
from tailrace._src.core.types import Type
from tailrace._src.function.keys import Call, CustomKey, Key, LiteralKey, StructureKey, VariableKey
from tailrace._src.values import variable_arguments
from tailrace._src.values.specs import TensorSpec, VariableSpec, type_spec_from_value
from tailrace._src.values.type_spec import Disassembled, spec_in
from tailrace._src.values.variable import StandIn, Variable, has_storage, itself


def fill(
    value: Any,
    key: Key,
    leaf: Callable[[Any, Key], Any],
    made: Callable[[Any, Any], object] = lambda *_: None,
) -> Any:
    """Return `value` with `leaf(part, key)` for each leaf. `made(new, old)` hears of each structure."""
    if type(key) is not StructureKey:
        return leaf(value, key)
    value = Returned(value._which, value._options) if type(value) is Choice else value
    found = tree.split_tensor(value) if isinstance(value, Tensor) else split(value)
    assert found is not None
    # An earlier trace of this call may have added attributes, as set-up on first use does. They stay.
    count = len(key.parts) - len(key.form.attributes)
    by_name = dict(zip(key.form.attributes, key.parts[count:]))
    parts = [fill(part, inner, leaf, made) for part, inner in zip(found.items, key.parts)]
    for name, x in found.attributes.items():
        parts.append(fill(x, by_name[name], leaf, made) if name in by_name else x)
    is_unchanged = all(new is old for new, old in zip(parts, found.parts))
    if is_unchanged and type(value) not in (list, dict, Returned, Disassembled):
        joined = value
    elif (spec := spec_in(key.form)) is not None and spec != found.form.detail:
        # The graph also serves values of other shapes than this one's.
        joined = Disassembled(spec, spec._component_specs)._with_components(parts)
    else:
        joined = found.join(parts)
    made(joined, value)
    return joined


class Placeholders:
    """Gives a graph its parameters. This is the context that `TraceType.placeholder_value` gets."""

    def __init__(
        self, builder: GraphBuilder, call: Call, binding: variable_arguments.CellBinding, originals: Originals
    ) -> None:
        self._builder, self._call, self._binding, self._originals = builder, call, binding, originals
        self._stand_ins: dict[int, Variable] = {}
        self._containers: list[tuple[str, Any, Split]] = []
        self._name, self._count = "", 0
        # The name that each tensor's spec had, if any.
        self.spec_names: list[str | None] = []

    def arguments(self, names: Sequence[str], values: Sequence[Any], parts: Sequence[Key]) -> list[Any]:
        """Return what the function is given for each value."""
        found = []
        for name, value, key in zip(names, values, parts):
            self._name, self._count = name, 0
            found.append(fill(value, key, self._leaf, self._remember))
        if len(self._builder.parameters) != len(self._call.tensors):
            raise TypeError("A `TraceType` must make one placeholder for each of its `to_tensors`.")
        return found

    def parameter(self, type_: Type, name: str | None = None) -> Tensor:
        """Add the parameter for the call's next tensor."""
        given = self._call.tensors[len(self._builder.parameters) :][:1]
        parameter = self._builder.parameter(type_)
        parameter._facts["name"] = name or (f"{self._name}_{self._count}" if self._count else self._name)
        self._count += 1
        self.spec_names.append(name)
        if given:
            self._originals.add(parameter, given[0])
            if self._builder.arguments is not None and isinstance(given[0], Tensor):
                self._builder.arguments[id(parameter)] = given[0]
        return parameter

    def _leaf(self, value: Any, key: Key) -> Any:
        if isinstance(key, Type):
            return self.parameter(key, value.name if isinstance(value, TensorSpec) else None)
        if type(key) is CustomKey:
            return key.trace_type.placeholder_value(self)
        if type(key) is not VariableKey:
            return value
        if self._binding.pinned or type(value) not in (Variable, StandIn):
            # A subclass may do anything, so it has no stand-in.
            self._binding.pinned = True
            return itself(value)
        return self._stand_ins.setdefault(key.alias, StandIn(value, self._binding))

    def _remember(self, container: Any, original: Any) -> None:
        if not isinstance(container, Tensor):
            self._originals.add(container, original)
        if container is not original and not isinstance(container, Composite) and (found := split(container)):
            self._containers.append((self._name, container, found._replace(parts=list(found.parts))))

    @property
    def copies(self) -> list[Any]:
        """The containers that the function gets in place of the caller's."""
        return [container for _, container, _ in self._containers]

    def modified(self) -> list[str]:
        """Return the names of the arguments in which the traced code changed a container."""
        names = []
        for name, container, before in self._containers:
            now = split(container)
            assert now is not None
            if _differs(before, now):
                names.append(name)
        return list(dict.fromkeys(names))


def _differs(before: Split, now: Split) -> bool:
    """Whether a container was changed. An attribute that it has gained, such as a cache, does not count."""

    def identities(parts: Iterable[Any]) -> list[int]:
        return [id(x._cell if has_storage(x) else x) for x in parts]

    kept = [now.attributes.get(name, tree.UNBOUND) for name in before.form.attributes]
    old, new = ((x.form.kind, x.form.names, x.form.detail) for x in (before, now))
    return new != old or identities([*now.items, *kept]) != identities(before.parts)


class UnknownArgument:
    """Stands in a signature for an object, which a trace must not keep alive."""

    def __repr__(self) -> str:
        return "UnknownArgument()"


def as_specs(argument: Any, key: Key) -> Any:
    """Describe an argument that a function is traced with."""
    if isinstance(key, Type):
        return TensorSpec(key.shape, key.dtype, argument._facts["name"])
    if type(key) is VariableKey:
        return VariableSpec.of(key.type, key.alias)
    if type(key) is LiteralKey:
        return argument
    if type(key) is not StructureKey:
        return UnknownArgument()
    if isinstance(argument, Tensor):
        return as_specs(argument, key.parts[0])
    if isinstance(argument, Composite):
        return spec_in(key.form) or type_spec_from_value(argument)
    if isinstance(argument, (list, tuple, dict)) and (found := split(argument)):
        specs = list(map(as_specs, found.parts, key.parts))
        return found.join(specs + [UnknownArgument()] * (len(found.parts) - len(specs)))
    return UnknownArgument()
