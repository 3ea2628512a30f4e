"""The structure protocol: how any value is taken apart and put together again.

`split` takes one level apart. The parts of a structure are its items or fields, and then its other
attributes, so that what is put together is the same value. No constructor, validator or `__setitem__` of the
user's runs on the way: they have run already, and would now meet placeholders or specs.

A class takes part by deriving from `Composite`, or through a `Rule` in the registry.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import dataclasses
import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, MappingView, Sequence
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MemberDescriptorType
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from tailrace._src.core.dtypes import DType
from tailrace._src.core.hooks import Hook
from tailrace._src.core.tensor import SymbolicTensor, Tensor

T = TypeVar("T")
_forget: Hook[[]] = Hook()
# Python has `frozendict` from 3.15.
FROZEN_DICTS: tuple[Any, ...] = (vars(builtins)["frozendict"],) if "frozendict" in vars(builtins) else ()
READ_ONLY_MAPPINGS = (MappingProxyType, *FROZEN_DICTS)


class Marker:
    """Stands where there is no value."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __deepcopy__(self, memo: Any) -> Marker:
        return self

    def __repr__(self) -> str:
        return self.name


# A variable, attribute or entry that does not exist.
UNBOUND = Marker("<unbound>")


class Expandable:
    """What `expand_composites` may open: a composite, or the spec of one."""

    __slots__ = ()

    def _as_composite(self) -> Composite | None:
        """Return the object whose methods take this one apart, or None if it is a leaf after all."""
        raise NotImplementedError


class Composite(Expandable):
    """A value that is made of tensors, and that `tf.nest` opens only when asked to.

    Call the other methods on the result of `_as_composite`. A library's class may use their names itself.
    """

    __slots__ = ()

    def _as_composite(self) -> Composite:
        return self

    def _components(self) -> Sequence[Any]:
        """Return the tensors, variables and structures that it is made of."""
        raise NotImplementedError

    def _with_components(self, components: Sequence[Any]) -> Any:
        """Return a value like this one, made of these."""
        raise NotImplementedError

    def _static_key(self) -> Hashable:
        """Return what else must be equal for one graph to serve two values."""
        return None

    def _joined(self, other: Self) -> Self | None:
        """Return a value that can stand for both where two paths of a graph meet, if there is one."""
        return self if self._static_key() == other._static_key() else None


class Family(enum.Enum):
    """The sort of structure that a class is. Users of the protocol differ in which sorts they open."""

    SEQUENCE = enum.auto()
    MAPPING = enum.auto()
    ATTRS = enum.auto()
    DATACLASS = enum.auto()
    SLICE = enum.auto()
    # It has `__tf_flatten__` and `__tf_unflatten__`.
    CUSTOM = enum.auto()
    COMPOSITE = enum.auto()


class Form(NamedTuple):
    """All of a structure that is not in its parts."""

    kind: type
    # The keys or fields, if the items have any.
    names: tuple[Any, ...] | None = None
    detail: Hashable = None
    # The names of the last parts, which are attributes and not items.
    attributes: tuple[str, ...] = ()
    # The keys 1, 1.0 and True are equal, but they are not the same.
    key_types: tuple[type, ...] = ()

    def labels(self, count: int) -> tuple[Any, ...]:
        """Return the key, name or position of each of `count` parts."""
        items = range(count - len(self.attributes)) if self.names is None else self.names
        return (*items, *self.attributes)


class Split(NamedTuple):
    """A structure, taken apart. `join` takes new parts, and leaves out an attribute that is UNBOUND."""

    form: Form
    parts: Sequence[Any]
    join: Callable[[list[Any]], Any]

    @property
    def items(self) -> Sequence[Any]:
        """The parts that are items or fields."""
        return self.parts[: len(self.parts) - len(self.form.attributes)]

    @property
    def attributes(self) -> dict[str, Any]:
        """The other parts, by name."""
        return dict(zip(self.form.attributes, self.parts[len(self.parts) - len(self.form.attributes) :]))


class Rule(NamedTuple):
    """How the instances of a class are taken apart."""

    family: Family
    split: Callable[[Any], Split | None]


def _by_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember the answers for the classes that were last seen, until the registry changes."""
    cached = functools.lru_cache(maxsize=1024)(function)
    _forget.add(cached.cache_clear)
    return cached


@_by_class
def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    declared = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return {name: x for own in declared for name, x in own.items() if type(x) is MemberDescriptorType}


def attributes_of(owner: Any) -> dict[str, Any]:
    """Return an object's own attributes, with those in slots. A tensor's slots are the library's."""
    found = dict(getattr(owner, "__dict__", ()))
    if not isinstance(owner, Tensor):
        for name, slot in _slots(type(owner)).items():
            with contextlib.suppress(AttributeError):
                found[name] = slot.__get__(owner)
    return found


def is_cached(kind: type, name: str) -> bool:
    """Whether an attribute is where a `cached_property` keeps its value."""
    return isinstance(getattr(kind, name, None), functools.cached_property)


def _state(owner: Any) -> dict[str, Any]:
    """Return the attributes that travel with a value. What a finished trace has cached is of no use."""
    return {
        name: x
        for name, x in attributes_of(owner).items()
        if type(x) is not SymbolicTensor or x._owner.open or not is_cached(type(owner), name)
    }


def _with_state(made: Any, state: Iterable[tuple[str, Any]]) -> Any:
    slots = _slots(type(made))
    for name, value in state:
        if value is UNBOUND:
            continue
        if name in slots:
            slots[name].__set__(made, value)
        else:
            vars(made)[name] = value
    return made


def _split_with(form: Form, items: Sequence[Any], make: Callable[[Any], Any], state: dict[str, Any]) -> Split:
    """Return the split of a value that `make(items)` and its attributes give again."""
    if not state:
        return Split(form, items, make)
    count, names = len(items), tuple(state)

    def join(parts: list[Any]) -> Any:
        return _with_state(make(parts[:count]), zip(names, parts[count:]))

    return Split(form._replace(attributes=names), [*items, *state.values()], join)


def _allocator(kind: type) -> Any:
    """Return the built-in class that makes the instances of a class."""
    return next(base for base in kind.__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)


def split_object(value: Any, fields: tuple[str, ...] | None = None) -> Split:
    """Take apart an object that is no more than its attributes. Without `fields`, all of them are fields."""
    kind, state = type(value), _state(value)
    names = tuple(state) if fields is None else fields
    items = [state.pop(name) if name in state else getattr(value, name, None) for name in names]

    def make(parts: list[Any]) -> Any:
        return _with_state(_allocator(kind).__new__(kind), zip(names, parts))

    return _split_with(Form(kind, names), items, make, state)


def _split_dataclass(value: Any) -> Split:
    return split_object(value, tuple(field.name for field in dataclasses.fields(value)))


def _split_attrs(value: Any) -> Split:
    found = split_object(value, tuple(field.name for field in value.__attrs_attrs__))
    # A cached hash holds for the old fields only.
    if "_attrs_cached_hash" not in found.form.attributes:
        return found
    position = len(found.items) + found.form.attributes.index("_attrs_cached_hash")
    return found._replace(parts=[None if i == position else x for i, x in enumerate(found.parts)])


def _split_tuple(value: Any) -> Split:
    kind = type(value)
    make = functools.partial(tuple.__new__, kind) if _allocator(kind) is tuple else kind
    form = Form(kind, getattr(kind, "_fields", None))
    return _split_with(form, tuple(tuple.__iter__(value)), make, _state(value))


def _split_list(value: Any) -> Split:
    kind = type(value)

    def make(items: list[Any]) -> Any:
        made: Any = list.__new__(kind)
        list.extend(made, items)
        return made

    return _split_with(Form(kind), list.copy(value), make, _state(value))


def _split_deque(value: Any) -> Split:
    kind, limit = type(value), value.maxlen

    def make(items: list[Any]) -> Any:
        made: Any = collections.deque.__new__(kind)
        collections.deque.__init__(made, items, limit)
        return made

    return _split_with(Form(kind, None, limit), list(collections.deque.__iter__(value)), make, _state(value))


def _mapping_form(kind: type, keys: tuple[Any, ...], detail: Hashable = None) -> Form:
    return Form(kind, keys, detail, (), tuple(map(type, keys)))


def _factory_key(factory: Any) -> Hashable:
    """A lambda is a new object each time, but one that captures nothing always does the same."""
    if type(factory) is FunctionType and not (factory.__closure__ or factory.__defaults__):
        return factory.__code__
    return factory if isinstance(factory, Hashable) else id(factory)


def _split_dict(value: Any) -> Split:
    kind = type(value)
    base: Any = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
    entries = dict(base.items(value))
    keys = tuple(entries)
    factory = value.default_factory if isinstance(value, collections.defaultdict) else None
    # `self.__dict__ = self` makes the entries readable as attributes.
    is_namespace = kind.__dictoffset__ != 0 and vars(value) is value

    def make(items: list[Any]) -> Any:
        made = base.__new__(kind)
        for key, item in zip(keys, items):
            base.__setitem__(made, key, item)
        if factory is not None:
            object.__setattr__(made, "default_factory", factory)
        if is_namespace:
            object.__setattr__(made, "__dict__", made)
        return made

    form = _mapping_form(kind, keys, _factory_key(factory))
    return _split_with(form, list(entries.values()), make, {} if is_namespace else _state(value))


def _split_plain_dict(value: dict[Any, Any]) -> Split:
    keys = tuple(value)
    return Split(_mapping_form(dict, keys), list(value.values()), lambda parts: dict(zip(keys, parts)))


def _holds_items(storage: Any, value: Any) -> bool:
    """Whether an attribute of a container is where it keeps its items."""
    if isinstance(value, Mapping):
        if not isinstance(storage, dict) or len(storage) != len(value):
            return False
        return list(storage) == list(value) and all(value[key] is x for key, x in storage.items())
    if not isinstance(storage, (list, tuple, collections.deque)) or len(storage) != len(value):
        return False
    return all(x is y for x, y in zip(storage, value))


def _split_wrapper(value: Any) -> Split:
    """Take apart a mapping or sequence that is not derived from a built-in one, such as a `UserDict`."""
    kind: Any = type(value)
    if _allocator(kind) is not object or isinstance(value, MappingView):
        # Its state is hidden, so only its constructor can make another.
        if not isinstance(value, Mapping):
            return Split(Form(kind), list(value), list if isinstance(value, MappingView) else kind)
        entries = _split_plain_dict(dict(value))
        return Split(entries.form._replace(kind=kind), entries.parts, lambda xs: kind(entries.join(xs)))
    state = _state(value)
    name = next((name for name, x in state.items() if _holds_items(x, value)), None)
    if name is None or (storage := split(state[name])) is None or storage.form.attributes:
        return split_object(value, ())
    del state[name]
    join = storage.join

    def make(items: list[Any]) -> Any:
        return _with_state(object.__new__(kind), [(name, join(items))])

    return _split_with(storage.form._replace(kind=kind), storage.parts, make, state)


def _hashable(metadata: Any) -> Any:
    """Return what must be equal in the static parts of two objects that flatten themselves."""
    if found := split(metadata):
        return found.form, tuple(map(_hashable, found.parts))
    return type(metadata), metadata


def _split_custom(value: Any) -> Split:
    kind = type(value)
    metadata, parts = value.__tf_flatten__()
    form = Form(kind, None, _hashable(metadata))
    return Split(form, parts, lambda parts: kind.__tf_unflatten__(metadata, tuple(parts)))


def _split_composite(value: Composite) -> Split:
    return Split(Form(type(value), None, value._static_key()), value._components(), value._with_components)


def _split_slice(value: slice) -> Split:
    return Split(Form(slice), (value.start, value.stop, value.step), lambda parts: slice(*parts))


# Each entry is a test of classes and the rule for those that pass it. None makes them leaves. The last wins.
_RULES: list[tuple[Callable[[type], bool], Rule | None]] = []
# The classes whose instances a graph takes as they are, whatever else they derive from.
_OPAQUE: list[type] = []
_SELF_MADE = (Family.COMPOSITE, Family.CUSTOM)
_LIST, _TUPLE = Form(list), Form(tuple)


@_by_class
def rule_of(kind: type) -> Rule | None:
    """Return the rule for a class, or None for that of a leaf."""
    return next((rule for applies, rule in reversed(_RULES) if applies(kind)), None)


@_by_class
def _splitter(kind: Any) -> Callable[[Any], Split | None] | None:
    rule = rule_of(kind)
    if rule is None or (is_opaque(kind) and rule.family not in _SELF_MADE):
        return None
    # A dataclass that compares by identity is an object like any other.
    return None if rule.family is Family.DATACLASS and kind.__eq__ is object.__eq__ else rule.split


def register(applies: Callable[[type], bool], rule: Rule | None) -> None:
    """Give a rule to the classes that pass a test. It overrides those that were registered before."""
    _RULES.append((applies, rule))
    _forget()


def register_opaque(kind: type) -> None:
    """Say that it matters which instance of a class one has, so `split` opens one only if it says how."""
    _OPAQUE.append(kind)
    _forget()


def is_opaque(kind: type) -> bool:
    """Whether it matters which instance of a class one has."""
    return issubclass(kind, tuple(_OPAQUE))


def family_of(value: Any) -> Family | None:
    """Return the sort of structure that a value is, or None for a leaf."""
    rule = rule_of(type(value))
    return rule.family if rule else None


def expanded(value: Any) -> Composite | None:
    """Return what `expand_composites` opens in place of a value, or None for a leaf."""
    return value._as_composite() if isinstance(value, Expandable) else None


def split(value: Any) -> Split | None:
    """Take one level of a structure apart. Return None for a leaf."""
    kind = type(value)
    if kind is list:
        return Split(_LIST, value, list)
    if kind is tuple:
        return Split(_TUPLE, value, tuple)
    splitter = _splitter(kind)
    return splitter(value) if splitter else None


# Given a tensor, and the rank and dtype of a note that another path has, makes one that means "no note".
NoteDefault: TypeAlias = Callable[[Tensor, int, DType], Tensor]
# By name, the notes that are made up on a path that lacks them, or for None, that are then dropped.
NOTE_DEFAULTS: dict[str, NoteDefault | None] = {}


def notes_of(x: Tensor) -> dict[str, Any]:
    """Return the attributes that were put on a tensor, such as Keras's mask. They travel with it."""
    return dict(sorted(vars(x).items()))


def with_notes(x: Tensor, notes: Iterable[tuple[str, Any]]) -> Tensor:
    """Put attributes on a tensor, and return it."""
    _with_state(x, notes)
    return x


def split_tensor(x: Tensor) -> Split:
    """Take apart a tensor that has notes. It is its own first part, so `split` leaves this to its callers."""
    return _split_with(Form(Tensor), [x], lambda items: items[0], notes_of(x))


def _derives(*bases: type) -> Callable[[type], bool]:
    return lambda kind: issubclass(kind, bases)


register(dataclasses.is_dataclass, Rule(Family.DATACLASS, _split_dataclass))
register(lambda kind: hasattr(kind, "__attrs_attrs__"), Rule(Family.ATTRS, _split_attrs))
register(_derives(slice), Rule(Family.SLICE, _split_slice))
register(_derives(Sequence, MappingView), Rule(Family.SEQUENCE, _split_wrapper))
register(_derives(Mapping), Rule(Family.MAPPING, _split_wrapper))
register(_derives(tuple), Rule(Family.SEQUENCE, _split_tuple))
register(_derives(list), Rule(Family.SEQUENCE, _split_list))
register(_derives(collections.deque), Rule(Family.SEQUENCE, _split_deque))
register(_derives(dict), Rule(Family.MAPPING, _split_dict))
register(lambda kind: kind is dict, Rule(Family.MAPPING, _split_plain_dict))
register(_derives(str, bytes, bytearray, range, memoryview, collections.UserString, enum.Enum), None)
register(lambda kind: hasattr(kind, "__tf_flatten__"), Rule(Family.CUSTOM, _split_custom))
register(_derives(Composite), Rule(Family.COMPOSITE, _split_composite))
