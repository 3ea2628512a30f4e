"""Saved functions, revived as `tf.function`s whose Python only picks the saved graph that fits a call."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors, nest, tree, types
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.graphdef.read.handles import Value, is_array, settled
from tailrace._src.formats.graphdef.read.library import MalformedError
from tailrace._src.formats.saved_model.objects import UNSUPPORTED
from tailrace._src.formats.saved_model.read.structures import decode, is_composite, leaves, rebuilt
from tailrace._src.function.arguments import refuse_notes
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.polymorphic import Function, function
from tailrace._src.primitives.array.indexing import refine
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.specs import TensorSpec, VariableSpec
from tailrace._src.values.variable import Variable

Parameter = inspect.Parameter
_ANY_ARGUMENTS = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)
# A graph that takes a larger variable is traced by its first call, as tracing needs a variable to stand in.
_LARGEST_STAND_IN = 1 << 24
# An unknown rank is vaguer than this many unknown sizes, and so than any shape.
_UNKNOWN_RANK = 100
# What is saved as a named tuple.
_RECORDS = (tree.Family.DATACLASS, tree.Family.ATTRS)


@dataclasses.dataclass(eq=False)
class SavedGraph:
    """One concrete function of the file."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any
    # Takes the flat arguments, adds what the graph captured, and returns the flat results.
    run: Callable[[Sequence[Value]], Sequence[Value]]

    @classmethod
    def of(cls, proto: Any, run: Callable[[Sequence[Value]], Sequence[Value]]) -> SavedGraph:
        """Read a SavedConcreteFunction."""
        match decode(proto.canonicalized_input_signature):
            case [tuple() | list() as args, dict(kwargs)]:
                return cls(tuple(args), kwargs, decode(proto.output_signature), run)
        raise MalformedError("a function's arguments are not described")

    def __call__(self, operands: Sequence[Value]) -> Any:
        results = list(map(settled, self.run(operands)))
        if len(results) != sum(isinstance(leaf, TensorSpec) for leaf in leaves(self.outputs)):
            raise MalformedError("a function does not return what its signature says")
        remaining = iter(results)

        def result(leaf: Any) -> Any:
            if not isinstance(leaf, TensorSpec):
                return leaf
            y = next(remaining)
            fits = is_array(y) and types.compatible(y._type.shape, leaf._type.shape)
            return refine(y, leaf._type.shape) if fits else y

        return rebuilt(self.outputs, result)


class _Binding:
    """Matches a call's arguments against those that a graph was traced for."""

    def __init__(self, exact: bool) -> None:
        # If not exact, Python values may become tensors, and unknown sizes may turn out to fit.
        self._exact = exact
        self._operands: list[tuple[Any, TensorSpec | None]] = []
        self._aliases: dict[int, Any] = {}

    def operands(self) -> list[Tensor]:
        """Return the graph's flat arguments."""
        return [x if spec is None else refine(x, spec._type.shape) for x, spec in self._operands]

    def matches(self, value: Any, saved: Any) -> bool:
        """Whether an argument fits."""
        if isinstance(saved, TensorSpec):
            return self._tensor(value, saved)
        if isinstance(saved, VariableSpec):
            return isinstance(value, Variable) and self._variable(value, saved)
        if is_composite(saved):
            value = value if self._exact else saved.cast(value, None)
            if not isinstance(value, saved.value_type) or not saved.is_compatible_with(value):
                return False
            return self._all(saved._to_tensor_list(value), saved._flat_tensor_specs)
        if isinstance(saved, dict):
            same_keys = isinstance(value, Mapping) and value.keys() == saved.keys()
            return same_keys and self._all([value[key] for key in saved], list(saved.values()))
        if hasattr(saved, "_fields") and (found := tree.split(value)) and tree.family_of(value) in _RECORDS:
            fields = dict(zip(found.form.labels(len(found.parts)), found.parts))
            same_fields = fields.keys() == set(saved._fields)
            return same_fields and self._all([fields[x] for x in saved._fields], saved)
        if isinstance(saved, (list, tuple)):
            return isinstance(value, (list, tuple)) and self._all(value, saved)
        if is_tensor_like(value) or isinstance(saved, (Tensor, np.ndarray)):
            return False
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) is type(saved) is float:
            return repr(value) == repr(saved) or (not self._exact and value == saved)
        return (type(value) is type(saved) or not self._exact) and (value == saved) is True

    def _all(self, values: Sequence[Any], saved: Sequence[Any]) -> bool:
        return len(values) == len(saved) and all(map(self.matches, values, saved))

    def _fits(self, shape: types.Shape, saved: types.Shape) -> bool:
        return types.join_shapes(shape, saved) == saved if self._exact else types.compatible(shape, saved)

    def _tensor(self, value: Any, spec: TensorSpec) -> bool:
        if value is None or (self._exact and not isinstance(value, Tensor)):
            return False
        refuse_notes(value, "An argument of a loaded function")
        try:
            x = convert(value, None, spec.dtype)
        except (TypeError, ValueError):
            return False
        self._operands.append((x, spec))
        return x.dtype is spec.dtype and self._fits(x._type.shape, spec._type.shape)

    def _variable(self, variable: Variable, spec: VariableSpec) -> bool:
        cell = variable._handle
        if spec.alias_id in self._aliases:
            return self._aliases[spec.alias_id] is cell
        if spec.alias_id is not None:
            self._aliases[spec.alias_id] = cell
        self._operands.append((cell, None))
        return variable.dtype is spec.dtype and self._fits(cell._type.shape, spec._type.shape)


def read_signature(spec: Any) -> inspect.Signature:
    """Return the parameters that a FunctionSpec describes."""
    fields = {pair.key: pair.value for pair in spec.fullargspec.named_tuple_value.values}
    if not fields:
        return _ANY_ARGUMENTS

    def field(name: str) -> Any:
        return decode(fields[name]) if name in fields else None

    try:
        names, defaults = list(field("args") or ()), list(field("defaults") or ())
        defaults = [Parameter.empty] * (len(names) - len(defaults)) + defaults
        parameters = [
            Parameter(n, Parameter.POSITIONAL_OR_KEYWORD, default=d) for n, d in zip(names, defaults)
        ]
        if spec.is_method or names[:1] == ["self"]:
            del parameters[:1]
        if rest := field("varargs"):
            parameters.append(Parameter(rest, Parameter.VAR_POSITIONAL))
        named = dict(field("kwonlydefaults") or {})
        for name in field("kwonlyargs") or ():
            if not str.isidentifier(name):
                return _ANY_ARGUMENTS
            default = named.get(name, Parameter.empty)
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        if rest := field("varkw"):
            parameters.append(Parameter(rest, Parameter.VAR_KEYWORD))
        return inspect.Signature(parameters)
    except (TypeError, ValueError, IndexError) as error:
        raise MalformedError(f"a function's parameters are not valid: {error}") from error


def _by_parameter(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Put arguments in the order of a graph's inputs, whichever way they were passed."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, dict(sorted(bound.kwargs.items()))


def _shown(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    parts = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
    return f"({', '.join(parts):.1000})"


def _chooser(
    name: str, signature: inspect.Signature, graphs: Sequence[SavedGraph], problems: Sequence[str] = ()
) -> Callable[..., Any]:
    try:
        options = [_by_parameter(signature, graph.args, graph.kwargs) for graph in graphs]
    except TypeError as error:
        raise MalformedError(f"a graph of {name!r:.200} does not fit its parameters: {error}") from error

    # The most specific graph that fits serves a call.
    ranked = sorted(zip(graphs, options), key=lambda pair: _vagueness(pair[1]))

    def choose(*args: Any, **kwargs: Any) -> Any:
        given = _by_parameter(signature, args, kwargs)
        for exact in (True, False):
            for graph, option in ranked:
                if (binding := _Binding(exact)).matches(given, option):
                    return graph(binding.operands())
        saved = "".join(f"\n  {_shown(*option)}" for option in options) or " none. It was never traced."
        if problems:
            message = f"`{name}` got {_shown(*given)}, and its supported graphs take:{saved}\n{problems[0]}"
            raise errors.UnimplementedError(None, None, message)
        raise ValueError(
            f"Could not find matching concrete function to call loaded from the SavedModel. `{name}` got"
            f"\n  {_shown(*given)}\nand the arguments that it was saved for are:{saved}"
        )

    choose.__name__ = choose.__qualname__ = name
    vars(choose)["__signature__"] = signature
    return choose


def _vagueness(arguments: Any) -> float:
    shapes = [x._type.shape for x in leaves(arguments) if isinstance(x, TensorSpec)]
    return sum(_UNKNOWN_RANK if shape is None else shape.count(None) for shape in shapes)


def _trace(revived: Function, graph: SavedGraph) -> ConcreteFunction | None:
    """Trace the call that a graph was saved for. It then serves every shape that fits, and can be saved."""
    specs = [x for x in leaves((graph.args, graph.kwargs)) if isinstance(x, VariableSpec)]
    if sum(math.prod(n or 0 for n in x._type.shape or ()) for x in specs) > _LARGEST_STAND_IN:
        return None
    variables: dict[Any, Variable] = {}

    def example(leaf: Any) -> Any:
        if not isinstance(leaf, VariableSpec):
            return leaf
        alias = object() if leaf.alias_id is None else leaf.alias_id
        return variables.setdefault(alias, leaf.placeholder_value(None))

    try:
        args, kwargs = rebuilt((graph.args, graph.kwargs), example)
        return revived.get_concrete_function(*args, **kwargs)
    except (MalformedError, errors.UnimplementedError):
        raise
    except Exception as error:
        # The file chose every operation and operand, so whatever they raise is about the file.
        problem = str(error).partition("\n")[0]
        raise MalformedError(f"a graph of {revived.name!r:.200} is not valid: {problem:.500}") from error


def revive_function(name: str, spec: Any, graphs: Sequence[SavedGraph], problems: Sequence[str]) -> Function:
    """Return the `tf.function` that has these graphs. `problems` say why it lacks any others."""
    fixed = decode(spec.input_signature) if spec.input_signature.WhichOneof("kind") else None
    if not isinstance(fixed, (list, tuple)) or not all(
        isinstance(leaf, TensorSpec) for leaf in leaves(fixed)
    ):
        fixed = None
    chooser = _chooser(name, read_signature(spec), graphs, problems)
    revived = function(chooser, fixed, autograph=False, on_stale="ignore")
    unsupported = list(problems)
    for graph in graphs:
        try:
            _trace(revived, graph)
        except errors.UnimplementedError as error:
            # A call that picks this graph raises the same. The others work.
            unsupported.append(error.message)
    if unsupported:
        vars(revived)[UNSUPPORTED] = unsupported[0]
    return revived


def revive_concrete(name: str, proto: Any, graph: SavedGraph) -> ConcreteFunction | Function:
    """Return the function of a SavedBareConcreteFunction, whose tensors can also be passed by keyword."""
    keywords = iter(proto.argument_keywords)

    def named(leaf: Any) -> Any:
        return TensorSpec.from_spec(leaf, next(keywords, None)) if isinstance(leaf, TensorSpec) else leaf

    if not any(map(is_composite, nest.flatten((graph.args, graph.kwargs)))):
        args, kwargs = rebuilt((graph.args, graph.kwargs), named)
        graph = dataclasses.replace(graph, args=args, kwargs=kwargs)
    chooser = _chooser(name, read_signature(proto.function_spec), [graph])
    revived = function(chooser, autograph=False, on_stale="ignore")
    return _trace(revived, graph) or revived
