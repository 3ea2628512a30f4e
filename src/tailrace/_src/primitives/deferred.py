"""Operations on tensors of unknown rank wait in the graph until the ranks are known.

So a library function marked `@op` may assume that it knows every rank, and the value of every axis.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

from tailrace._src.core import nest, types
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import apply, static_value
from tailrace._src.core.errors import NotStaticError, OpError
from tailrace._src.core.graph import Closure
from tailrace._src.core.primitive import Primitive
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.primitives.convert import convert, is_tensor_like

P = ParamSpec("P")
R = TypeVar("R")
_RANKS = range(6)

# `call` maps the first `count` operands to the results. `probe` is a trace of it for one guess at the
# ranks, and shows which effects it has. `autodiff.deferred` adds the gradient.
DEFERRED = Primitive(
    "deferred",
    infer=lambda *operands, types, **_: types,
    restage=lambda run, *operands, call, count, **_: call(*operands[:count]),
    multiple=True,
    checks_values=True,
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
                return function(*args, **kwargs)
            except NotStaticError:
                if isinstance(context.builder, _Probe):
                    raise
        return _defer(function, wrapper, (args, kwargs))  # type: ignore[no-any-return]

    return wrapper


class _Probe(GraphBuilder):
    """Traces a function for one guess at what is unknown."""


def _with_rank(type_: Type, rank: int) -> Type:
    if isinstance(type_, ListType):
        return ListType(_with_rank(type_.element, rank))
    return TensorType(type_.dtype, (None,) * rank) if type_.shape is None else type_


def _guesses(tensors: Sequence[Tensor]) -> Iterator[list[list[Type | Tensor]]]:
    """Yield rounds of ever bolder guesses. A guess has a type, or a stand-in value, for each tensor."""

    def guess(tensor: Tensor, rank: int, lengths: bool, values: int | None) -> Type | Tensor:
        if static_value(tensor) is not None:
            return tensor
        type_ = _with_rank(tensor._type, rank)
        if type_.dtype.kind in "ib" and type_.shape is not None and len(type_.shape) < 3:
            if lengths and type_.shape[:1] == (None,) and tensor._type.shape is not None:
                type_ = TensorType(type_.dtype, (rank, *type_.shape[1:]))
            if values is not None and types.is_static(type_.shape) and len(type_.shape or ()) < 2:
                count = type_.shape[0] if type_.shape else None
                return convert(values if count is None else list(range(count)), type_.dtype)
        return type_

    for lengths, values in ((False, [None]), (True, [None]), (False, [0, 1]), (True, [0, 1])):
        yield [[guess(x, rank, lengths, value) for x in tensors] for rank in _RANKS for value in values]
    ranks = itertools.islice(itertools.product(_RANKS, repeat=len(tensors)), 216)
    yield [[guess(x, rank, True, None) for x, rank in zip(tensors, each)] for each in ranks]


def _defer(function: Callable[..., Any], wrapper: Callable[..., Any], arguments: Any) -> Any:
    leaves = [convert(x) if is_tensor_like(x) else x for x in nest.flatten(arguments)]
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

    def probe(guess: list[Type | Tensor]) -> tuple[Any, Closure]:
        with _Probe(context.builder) as builder:
            parameters = [builder.parameter(g._type if isinstance(g, Tensor) else g) for g in guess]
            for parameter, g in zip(parameters, guess):
                parameter._facts["value"] = static_value(g) if isinstance(g, Tensor) else None
            result = call_with(function, parameters)
            return result, builder.finish(_tensors_in(result))

    failure: Exception | None = None
    for attempt, guesses in enumerate(_guesses(tensors)):
        found = []
        for guess in guesses:
            try:
                found.append(probe(guess))
            except (ValueError, IndexError, TypeError, OpError) as error:
                failure = error if failure is None or isinstance(error, TypeError) else failure
        if found:
            result, closure = found[-1]
            if len({len(c.graph.results) for _, c in found}) > 1:
                raise NotStaticError(f"`{function.__name__}` needs to know the rank of its operand.")
            each = zip(*([x._type for x in c.graph.results] for _, c in found))
            joined = [functools.reduce(types.join, column) for column in each]
            if attempt >= 2:
                # A few guessed values cannot show that a shape is the same for all values.
                joined = [TensorType(t.dtype, None) if isinstance(t, TensorType) else t for t in joined]
            outputs = iter(
                apply(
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
    assert failure is not None
    raise failure


def _tensors_in(result: Any) -> list[Tensor]:
    return [x for x in nest.flatten(result) if isinstance(x, Tensor)]
