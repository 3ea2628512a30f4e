"""Operations on tensors of unknown rank wait in the graph until the ranks are known.

So a library function marked `@op` may assume that it knows every rank, and the value of every axis.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from tailrace._src.core import nest, types
from tailrace._src.core.builder import GraphBuilder, trace
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply_all, static_value
from tailrace._src.core.errors import NotStaticError, OpError
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.convert import convert, is_tensor_like

P = ParamSpec("P")
R = TypeVar("R")
_RANKS = range(8)
# NumPy's limit.
_MOST_RANK = 64
# Enough for four operands. A call that is simply wrong tries them all.
_MOST_MIXES = 256
# A type, or a stand-in value, for each operand.
_Guess: TypeAlias = list[Type | Tensor]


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


def op(function: Callable[P, R]) -> Callable[P, R]:
    """Let a library function that returns tensors take operands whose ranks are not known yet.

    It is put off if an argument has unknown rank, or if it raises NotStaticError. It must not use
    variables other than by reading its arguments, and must have no Python side effects.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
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
        return _defer(function, wrapper, (args, kwargs))  # type: ignore[no-any-return]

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


def suggest_ranks(tensors: Sequence[Tensor | None], examples: Sequence[Tensor]) -> None:
    """Have an operation on these tensors first guess that they have the ranks of the examples."""
    for x, example in zip(tensors, examples, strict=True):
        type_ = example._type
        while isinstance(type_, ListType):
            type_ = type_.element
        if type(x) is SymbolicTensor and type_.shape is not None:
            x._facts["likely rank"] = len(type_.shape)


def _rank_choices(tensors: Sequence[Tensor]) -> Iterator[tuple[list[Type], int]]:
    """Yield types with every rank known, each with a length for vectors that may list axes or sizes."""
    likely = [x._facts.get("likely rank", 0) if type(x) is SymbolicTensor else 0 for x in tensors]
    yield [_with_rank(x._type, rank) for x, rank in zip(tensors, likely)], max(likely, default=0)
    for rank in _RANKS:
        yield [_with_rank(x._type, rank) for x in tensors], rank
    # The operands need not have one rank: an index is a scalar, and a mask covers only some axes.
    unranked = [x for x in tensors if _is_unranked(x._type)]
    for odd, usual, rank in itertools.product(unranked[:4] if unranked[1:] else (), range(4), _RANKS):
        yield [_with_rank(x._type, rank if x is odd else usual) for x in tensors], max(rank, usual)


def _may_be_axes(type_: Type) -> bool:
    return isinstance(type_, TensorType) and type_.dtype.kind in "iub" and len(type_.shape or ()) < 2


def _same(type_: Type, length: int, variant: int) -> Type:
    return type_


def _with_length(type_: Type, length: int, variant: int) -> Type:
    return TensorType(type_.dtype, (length,)) if _may_be_axes(type_) and type_.shape == (None,) else type_


def _with_value(type_: Type, length: int, variant: int) -> Type | Tensor:
    if not _may_be_axes(type_):
        return type_
    shape = _with_length(type_, length, variant).shape
    axes = np.arange(shape[0] or 0)[:: 1 - 2 * variant] if shape else np.array(variant)
    return EagerTensor(axes.astype(type_.dtype.numpy), type_.dtype)


def _with_width(type_: Type, length: int, variant: int) -> Type:
    if isinstance(type_, TensorType) and type_.dtype.is_integer and type_.shape and type_.shape[-1] is None:
        return TensorType(type_.dtype, (*type_.shape[:-1], 1 + variant))
    return type_


def _with_sizes(type_: Type, length: int, variant: int) -> Type:
    if not isinstance(type_, TensorType):
        return type_
    return TensorType(type_.dtype, tuple(1 + variant if n is None else n for n in type_.shape or ()))


# Ever bolder ways to guess what is unknown about an operand, once its rank is chosen.
_ROUNDS = (_same, _with_length, _with_value, _with_width, _with_sizes)


def _guesses(tensors: Sequence[Tensor], guess: Callable[[Type, int, int], Type | Tensor]) -> Iterator[_Guess]:
    """Yield each distinct guess of one round. Operands whose values are known stay as they are."""
    seen = set()
    for (ranked, length), variant in itertools.product(_rank_choices(tensors), (0, 1)):
        pairs = zip(tensors, ranked)
        found = [guess(type_, length, variant) if static_value(x) is None else x for x, type_ in pairs]
        key = tuple((g._type, g._value.tobytes()) if type(g) is EagerTensor else _type_of(g) for g in found)
        if key not in seen:
            seen.add(key)
            yield found


def _last_guesses(tensors: Sequence[Tensor]) -> Iterator[_Guess]:
    """Yield the ranks that few operations need: high ones, and every mix of low ones."""
    unranked = list(dict.fromkeys(id(x) for x in tensors if _is_unranked(x._type)))
    high = ([rank] * len(unranked) for rank in range(len(_RANKS), _MOST_RANK + 1))
    mixed = itertools.islice(itertools.product(range(4), repeat=len(unranked)), _MOST_MIXES)
    for ranks in itertools.chain(high, mixed) if unranked else ():
        chosen = dict(zip(unranked, ranks))
        for guess in _same, _with_sizes:
            ranked = [guess(_with_rank(x._type, chosen.get(id(x), 0)), 0, 0) for x in tensors]
            yield [type_ if static_value(x) is None else x for x, type_ in zip(tensors, ranked)]


def _type_of(guess: Type | Tensor) -> Type:
    return guess._type if isinstance(guess, Tensor) else guess


def _probe(call: Callable[[Sequence[Tensor]], Any], guess: _Guess) -> tuple[Any, Closure]:
    with GraphBuilder(context.builder) as builder, _inside_op():
        parameters = [builder.parameter(_type_of(g)) for g in guess]
        for parameter, g in zip(parameters, guess):
            parameter._facts["value"] = static_value(g) if isinstance(g, Tensor) else None
        result = call(parameters)
        return result, builder.finish(_tensors_in(result))


def _forget(type_: Type, keep_rank: bool) -> Type:
    if isinstance(type_, ListType):
        return ListType(_forget(type_.element, keep_rank), type_.blank)
    if not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    return TensorType(type_.dtype, (None,) * len(type_.shape) if keep_rank else None)


def _explore(
    call: Callable[[Sequence[Tensor]], Any], tensors: Sequence[Tensor], name: str
) -> tuple[Any, Closure, list[Type]]:
    """Trace `call` on guesses. Return one result and its trace, and types that cover every result."""
    failures: list[Exception] = []
    # Every likely rank of one operand is tried, but not every combination of several.
    several = len({id(x) for x in tensors if _is_unranked(x._type)}) > 1
    for round_ in _ROUNDS:
        traced: list[tuple[Any, Closure]] = []
        joined: list[Type] = []
        earlier = len(failures)
        for guess in _guesses(tensors, round_):
            try:
                traced.append(_probe(call, guess))
            except (ValueError, IndexError, TypeError, OpError) as error:
                failures.append(error)
                continue
            found = [x._type for x in traced[-1][1].graph.results]
            if joined and len(joined) != len(found):
                raise NotStaticError(f"`{name}` needs to know the rank of its operand.")
            joined = list(map(types.join, joined or found, found))
            if traced[1:] and (several or all(type_.shape is None for type_ in joined)):
                break
        if not traced:
            continue
        # The guesses that could not be traced may run, and so may values and ranks that were not tried.
        untraced = any(isinstance(error, NotStaticError) for error in failures[earlier:])
        highest = any(x.ndim == _RANKS[-1] for x in traced[0][1].graph.parameters)
        lone = len(traced) == 1 and (highest or round_ not in (_same, _with_length))
        if several or untraced or lone:
            joined = [_forget(type_, keep_rank=False) for type_ in joined]
        elif round_ is not _same:
            joined = [_forget(type_, keep_rank=True) for type_ in joined]
        return *traced[-1], joined
    for guess in _last_guesses(tensors):
        with contextlib.suppress(ValueError, IndexError, TypeError, OpError):
            result, closure = _probe(call, guess)
            return result, closure, [_forget(x._type, keep_rank=False) for x in closure.graph.results]
    # A wrong dtype is wrong for every guess, so it explains more than a wrong shape does.
    raise next((error for error in failures if isinstance(error, TypeError)), failures[0])


def _defer(function: Callable[..., Any], wrapper: Callable[..., Any], arguments: Any) -> Any:
    leaves = [_snapshot(leaf) for leaf in nest.flatten(arguments)]
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    tensors = [leaves[i] for i in places]
    for i in places:
        leaves[i] = None
    skeleton = nest.pack_sequence_as(arguments, leaves)

    def call_with(target: Callable[..., Any], operands: Sequence[Tensor]) -> Any:
        filled = list(leaves)
        for i, operand in zip(places, operands):
            filled[i] = operand
        args, kwargs = nest.pack_sequence_as(skeleton, filled)
        return target(*args, **kwargs)

    result, closure, joined = _explore(functools.partial(call_with, function), tensors, function.__name__)
    outputs = iter(
        apply_all(
            DEFERRED,
            *tensors,
            *closure.captured,
            name=function.__name__,
            call=lambda *operands: _tensors_in(call_with(wrapper, operands)),
            count=len(tensors),
            probe=closure.graph,
            types=tuple(joined),
        )
    )
    return nest.map_structure(lambda x: next(outputs) if isinstance(x, Tensor) else x, result)


def _snapshot(argument: Any) -> Any:
    """Return an argument as it is now: a variable or an array may change before the call is made."""
    if isinstance(argument, np.ndarray):
        return argument.copy()
    return convert(argument) if is_tensor_like(argument) else argument


def _tensors_in(result: Any) -> list[Tensor]:
    return [x for x in nest.flatten(result) if isinstance(x, Tensor)]
