"""Operations on tensors of unknown rank wait in the graph until the ranks are known.

So a library function marked `@op` may assume that it knows every rank, and the value of every axis.

The node that waits needs types. One trace of the function, the probe, shows the dtypes and the effects. The
shapes come from the function's rules (see `rank_rules`), and are unknown where those say nothing. If the
rules leave a rank open, the probe is made with the first guess that works, and its shapes are not believed.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar, overload

import numpy as np

from tailrace._src.core import nest, types
from tailrace._src.core.builder import GraphBuilder, trace
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply_all, static_value
from tailrace._src.core.errors import NotStaticError, OpError
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, Shape, TensorType, Type
from tailrace._src.primitives.control.rank_rules import ShapeRule, leaf_shapes, result_shapes
from tailrace._src.primitives.convert import convert, is_tensor_like

P = ParamSpec("P")
R = TypeVar("R")
# The ranks to guess, with those that most operations take first. The last one is for high axes.
_RANKS = (2, 4, 0, 1, 3, 5, 6, 7, 32)
# If operands need different ranks, the first few take every mix of these.
_MIXED_RANKS, _MOST_MIXED = (2, 1, 0, 3), 3
# Marks the place of a tensor among the arguments of a call that waits.
_HOLE = object()
_Call: TypeAlias = Callable[[Sequence[Tensor]], Any]
_REFUSALS = (ValueError, IndexError, TypeError, OpError)


def _restage(run: Any, *operands: Tensor, call: Callable[..., Sequence[Tensor]], count: int, **_: Any) -> Any:
    arguments = operands[:count]
    if context.builder is not None and not _lacks_rank(arguments):
        # The builder may merge and rewrite nodes, which would mislead a tape inside the call.
        graph, captured = trace(lambda: call(*arguments))
        if all(node.primitive is not DEFERRED for node in graph.walk()):
            return run(graph, captured)
    return call(*arguments)


# `call` maps the first `count` operands to the results. `probe` is a trace of it for one guess at the
# ranks, and shows which effects it has. `autodiff.control` adds the gradient.
DEFERRED = Primitive(
    "deferred",
    infer=lambda *operands, types, **_: types,
    restage=_restage,
    multiple=True,
    checks_values=True,
    is_private=True,
)


def _lacks_rank(value: Any) -> bool:
    if type(value) is SymbolicTensor:
        return value._type.shape is None
    return type(value) in (list, tuple) and any(map(_lacks_rank, value))


@overload
def op(function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def op(**rules: ShapeRule) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def op(function: Any = None, /, **rules: ShapeRule) -> Any:
    """Let a library function that returns tensors take operands whose ranks are not known yet.

    It is put off if an argument has unknown rank, or if it raises NotStaticError. It must not use
    variables other than by reading its arguments, and must have no Python side effects.
    """
    if function is None:
        return functools.partial(op, **rules)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if context.builder is None:
            return function(*args, **kwargs)
        if not any(map(_lacks_rank, args)) and not any(map(_lacks_rank, kwargs.values())):
            try:
                with _inside_op():
                    return function(*args, **kwargs)
            except NotStaticError:
                # The outermost function is the one to wait, since it needs this result.
                if _nesting.depth:
                    raise
        return _defer(function, wrapper, rules, inspect.signature(function).bind(*args, **kwargs))

    return wrapper


class _Nesting(threading.local):
    # How many functions marked `@op` this thread is tracing.
    depth = 0


_nesting = _Nesting()


@contextlib.contextmanager
def _inside_op() -> Iterator[None]:
    _nesting.depth += 1
    try:
        yield
    finally:
        _nesting.depth -= 1


def _is_unranked(type_: Type) -> bool:
    return _is_unranked(type_.element) if isinstance(type_, ListType) else type_.shape is None


def _with_rank(type_: Type, rank: int) -> Type:
    if isinstance(type_, ListType):
        return ListType(_with_rank(type_.element, rank))
    return TensorType(type_.dtype, (None,) * rank) if type_.shape is None else type_


def _with_shape(type_: Type, shape: Shape) -> Type:
    if isinstance(type_, TensorType) and types.compatible(type_.shape, shape):
        return TensorType(type_.dtype, types.merge_shapes(type_.shape, shape))
    return type_


def _forget(type_: Type, keep_rank: bool) -> Type:
    if isinstance(type_, ListType):
        return ListType(_forget(type_.element, keep_rank), type_.blank)
    if not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    return TensorType(type_.dtype, (None,) * len(type_.shape) if keep_rank else None)


def suggest_ranks(tensors: Sequence[Tensor | None], examples: Sequence[Tensor]) -> None:
    """Have an operation on these tensors first guess that they have the ranks of the examples."""
    for x, example in zip(tensors, examples, strict=True):
        type_ = example._type
        while isinstance(type_, ListType):
            type_ = type_.element
        if type(x) is SymbolicTensor and type_.shape is not None:
            x._facts["likely rank"] = len(type_.shape)


def _rank_choices(tensors: Sequence[Tensor], ruled: Sequence[Type]) -> Iterator[tuple[list[Type], int]]:
    """Yield types with every rank known, each with a length for vectors that may list axes or sizes."""
    likely = [x._facts.get("likely rank") if type(x) is SymbolicTensor else None for x in tensors]
    if any(rank is not None for rank in likely):
        ranks = [rank or 0 for rank in likely]
        yield list(map(_with_rank, ruled, ranks)), max(ranks)
    highest = max((len(type_.shape or ()) for type_ in ruled), default=0)
    for rank in (*_RANKS, highest, highest + 1, max(highest - 1, 0)):
        yield [_with_rank(type_, rank) for type_ in ruled], rank
    # The operands need not have one rank: an index is a scalar, and a mask covers only some axes.
    unranked = [i for i, type_ in enumerate(ruled) if _is_unranked(type_)][:_MOST_MIXED]
    if len(unranked) < 2:
        return
    for mix in itertools.product(_MIXED_RANKS, repeat=len(unranked)):
        chosen = dict(zip(unranked, mix))
        yield [_with_rank(type_, chosen.get(i, mix[-1])) for i, type_ in enumerate(ruled)], max(mix)


def _may_be_axes(type_: Type) -> bool:
    return isinstance(type_, TensorType) and type_.dtype.kind in "iub" and len(type_.shape or ()) < 2


def _with_length(type_: Type, length: int) -> Type:
    return _with_shape(type_, (length,)) if _may_be_axes(type_) else type_


def _with_value(type_: Type, length: int, first: int = 0) -> Type | Tensor:
    if not _may_be_axes(type_):
        return type_
    shape = _with_length(type_, length).shape
    axes = np.roll(np.arange(shape[0] or 0), -first) if shape else np.array(first)
    return EagerTensor(axes.astype(type_.dtype.numpy), type_.dtype)


def _with_width(type_: Type, length: int, width: int) -> Type:
    if type_.dtype.is_integer and type_.shape:
        return _with_shape(type_, (*type_.shape[:-1], width))
    return type_


def _with_sizes(type_: Type, length: int, size: int = 1) -> Type:
    return _with_shape(type_, tuple(size if n is None else n for n in type_.shape or ()))


# Ever bolder ways to guess what else an operation needs to know about an operand, once its rank is chosen.
_DETAILS: Sequence[Callable[[Type, int], Type | Tensor]] = (
    lambda type_, length: type_,
    _with_length,
    _with_value,
    functools.partial(_with_value, first=1),
    *(functools.partial(_with_width, width=width) for width in (1, 2, 3, 4)),
    _with_sizes,
    functools.partial(_with_sizes, size=2),
)


class _OpProbe(NamedTuple):
    """A trace of an operation on stand-ins for its operands."""

    result: Any
    closure: Closure

    def types(self) -> list[Type]:
        return [y._type for y in self.closure.graph.results]


def _probe(call: _Call, tensors: Sequence[Tensor], guess: Sequence[Type | Tensor]) -> _OpProbe:
    """Trace `call` on a guess. Operands whose values are known stay as they are."""
    with GraphBuilder(context.builder) as builder, _inside_op():
        parameters = []
        for x, guessed in zip(tensors, guess):
            stand_in = guessed if static_value(x) is None else x
            if isinstance(stand_in, Tensor):
                parameters.append(builder.parameter(stand_in._type))
                parameters[-1]._facts["value"] = static_value(stand_in)
            else:
                parameters.append(builder.parameter(stand_in))
        result = call(parameters)
        return _OpProbe(result, builder.finish(_tensors_in(result)))


def _first_probe(call: _Call, tensors: Sequence[Tensor], ruled: Sequence[Type]) -> _OpProbe:
    """Return a trace for the first guess that works, or raise the most telling failure."""
    tried: dict[Any, Exception] = {}
    # A rule names the usual rank of an operand, and a function may accept others.
    given = [x._type for x in tensors]
    for ranked, length in itertools.chain(_rank_choices(tensors, ruled), _rank_choices(tensors, given)):
        for detail in _DETAILS:
            guess = [detail(type_, length) for type_ in ranked]
            key = tuple((g._type, g._value.tobytes()) if type(g) is EagerTensor else g for g in guess)
            if key not in tried:
                try:
                    return _probe(call, tensors, guess)
                except _REFUSALS as error:
                    tried[key] = error
            if detail is _DETAILS[0] and not isinstance(tried[key], NotStaticError):
                break
    # A wrong dtype is wrong for every guess, so it explains more than a wrong shape does.
    failures = list(tried.values())
    raise next((error for error in failures if isinstance(error, TypeError)), failures[0])


def _infer(
    call: _Call, tensors: Sequence[Tensor], ruled: Sequence[Type], names: Sequence[str]
) -> tuple[_OpProbe, list[Type]]:
    """Return a probe, and types that hold for every call. `names` has the argument that each tensor is in."""
    if not any(map(_is_unranked, ruled)):
        if any(x._type != type_ for x, type_ in zip(tensors, ruled)):
            with contextlib.suppress(*_REFUSALS):
                probe = _probe(call, tensors, ruled)
                return probe, probe.types()
        # The choice of one axis decides sizes, and never a rank.
        guess = [
            _with_value(t, 0) if name == "axis" and t.shape == () else t for t, name in zip(ruled, names)
        ]
        if any(isinstance(guessed, Tensor) for guessed in guess):
            with contextlib.suppress(*_REFUSALS):
                probe = _probe(call, tensors, guess)
                return probe, [_forget(type_, keep_rank=True) for type_ in probe.types()]
    probe = _first_probe(call, tensors, ruled)
    return probe, [_forget(type_, keep_rank=False) for type_ in probe.types()]


def _defer(
    function: Callable[..., Any],
    wrapper: Callable[..., Any],
    rules: dict[str, ShapeRule],
    bound: inspect.BoundArguments,
) -> Any:
    bound.apply_defaults()
    arguments = {name: nest.map_structure(_snapshot, value) for name, value in bound.arguments.items()}
    call = SimpleNamespace(**arguments)
    tensors, ruled, names = [], [], []
    for name, argument in arguments.items():
        for leaf, shape in zip(nest.flatten(argument), leaf_shapes(rules.get(name), call, argument)):
            if isinstance(leaf, Tensor):
                tensors.append(leaf)
                ruled.append(_with_shape(leaf._type, shape))
                names.append(name)
    # The graph keeps this, and so it must not keep the tensors.
    skeleton = [_replacing(argument, itertools.repeat(_HOLE)) for argument in arguments.values()]
    signature = bound.signature

    def call_with(target: Callable[..., Any], operands: Sequence[Tensor]) -> Any:
        filled = dict(zip(signature.parameters, _replacing(skeleton, iter(operands))))
        bound = inspect.BoundArguments(signature, filled)
        return target(*bound.args, **bound.kwargs)

    probe, inferred = _infer(functools.partial(call_with, function), tensors, ruled, names)
    outputs = apply_all(
        DEFERRED,
        *tensors,
        *probe.closure.captured,
        name=function.__name__,
        call=lambda *operands: _tensors_in(call_with(wrapper, operands)),
        count=len(tensors),
        probe=probe.closure.graph,
        types=tuple(map(_with_shape, inferred, result_shapes(rules.get("result"), call, len(inferred)))),
    )
    return _replacing(probe.result, iter(outputs))


def _replacing(structure: Any, replacements: Iterator[Any]) -> Any:
    """Return a structure with the next replacement in place of each tensor or hole."""
    return nest.map_structure(
        lambda leaf: next(replacements) if leaf is _HOLE or isinstance(leaf, Tensor) else leaf, structure
    )


def _snapshot(argument: Any) -> Any:
    """Return an argument as it is now: a variable or an array may change before the call is made."""
    if isinstance(argument, np.ndarray):
        return argument.copy()
    return convert(argument) if is_tensor_like(argument) else argument


def _tensors_in(result: Any) -> list[Tensor]:
    return [x for x in nest.flatten(result) if isinstance(x, Tensor)]
