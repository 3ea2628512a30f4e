"""Decorators that change how a function is differentiated."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.autodiff.backprop import Gradient, Recorder, or_zeros, pull_back, recording
from tailrace._src.autodiff.composites import differentiable_parts, with_parts
from tailrace._src.autodiff.custom import with_gradient
from tailrace._src.autodiff.sources import as_source, from_user, variables_among
from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.core import nest, tree
from tailrace._src.core.context import context, using
from tailrace._src.core.records import Record
from tailrace._src.core.reruns import StateLog
from tailrace._src.core.signatures import signature_of
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import CellType
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values import structures
from tailrace._src.values.type_spec import CompositeTensor
from tailrace._src.values.variable import Variable, has_storage


class _CellWatcher(Recorder):
    """Notes the variables that are used inside a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: dict[int, Tensor] = {}

    def __enter__(self) -> _CellWatcher:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def follows(self, operands: Sequence[Tensor]) -> bool:
        cells = {id(x): x for x in operands if type(x) is not EagerTensor and isinstance(x._type, CellType)}
        self.cells |= cells
        return bool(cells)

    def add(self, record: Record) -> None:
        pass


def _replace_tensors(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """Put these tensors in the places of a structure's leaves that are not None."""
    remaining = iter(tensors)
    return structures.map_structure(
        lambda leaf: None if leaf is None else with_parts(leaf, remaining), structure
    )


def _tensors_of(structure: Any) -> list[Tensor]:
    return [
        convert(x)
        for leaf in structures.flatten(structure)
        if leaf is not None
        for x in differentiable_parts(leaf)
    ]


def _is_computed(value: Any) -> bool:
    """Whether a value stands for a tensor that is computed from variables on each use."""
    return is_tensor_like(value) and isinstance(value, (Variable, CompositeTensor)) and not has_storage(value)


def _parts(leaf: Any) -> list[Any]:
    return differentiable_parts(leaf) if isinstance(leaf, CompositeTensor) and tree.split(leaf) else [leaf]


def _takes_variables(function: Callable[..., Any]) -> bool:
    parameters = signature_of(function).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


class _CustomGradient:
    """A function that returns its result together with the function for its gradient."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __get__(self, instance: Any, owner: type | None = None) -> _CustomGradient:
        # Binding first keeps `self` out of the arguments that need a gradient.
        return self if instance is None else _CustomGradient(self._function.__get__(instance, owner))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(map(_is_computed, nest.flatten((args, kwargs)))):
            args, kwargs = nest.map_structure(lambda x: convert(x) if _is_computed(x) else x, (args, kwargs))
        with _CellWatcher() as watcher:
            returned = maybe_converted(self._function)(*args, **kwargs)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2 or not callable(returned[1]):
            raise TypeError("A `custom_gradient` function must return its result and a gradient function.")
        result, grad_fn = returned
        leaves = [x for leaf in nest.flatten(args) for x in _parts(leaf)]
        places = [i for i, leaf in enumerate(leaves) if is_tensor_like(leaf)]
        inputs = [as_source(leaves[i]) for i in places]
        passed = {id(as_source(x)) for x in nest.flatten(kwargs) if is_tensor_like(x)} | set(map(id, inputs))
        used = variables_among([cell for key, cell in watcher.cells.items() if key not in passed])
        variables = [variable for variable in used if variable.trainable]
        if variables and not _takes_variables(grad_fn):
            raise TypeError(
                "@tf.custom_gradient grad_fn must accept keyword argument 'variables', since function uses"
                f" variables: {variables}"
            )
        inputs += [as_source(variable) for variable in variables]
        results = _tensors_of(result)

        def backward(gs: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Gradient | None]:
            seeds = list(map(or_zeros, gs, results))
            given = [x for x in structures.flatten(_replace_tensors(result, seeds)) if x is not None]
            returned, for_variables = _call_gradient(grad_fn, given, len(nest.flatten(args)), variables)
            for_args = [
                x
                for leaf, g in zip(nest.flatten(args), returned)
                for x in ([None] * len(_parts(leaf)) if g is None else _parts(g))
            ]
            found = [*(for_args[i] for i in places), *for_variables]
            return [from_user(g, x) if want else None for g, x, want in zip(found, inputs, wanted)]

        return _replace_tensors(result, with_gradient(results, inputs, backward))


def _call_gradient(
    grad_fn: Callable[..., Any], seeds: Sequence[Tensor], count: int, variables: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """Return the user's gradients for the `count` leaves of the arguments, and for the variables."""
    if variables:
        for_args, for_variables = maybe_converted(grad_fn)(*seeds, variables=list(variables))
        if len(for_variables) != len(variables):
            raise ValueError("Must return gradient for each variable from @custom_gradient grad_fn.")
    else:
        for_args, for_variables = maybe_converted(grad_fn)(*seeds), []
    for_args = nest.flatten(for_args) if count else []
    if len(for_args) != count:
        raise ValueError(
            f"custom_gradient function expected to return {count} gradients, but returned {len(for_args)}"
            " instead."
        )
    return for_args, list(for_variables)


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorate a function that returns `result, grad_fn`, so that `grad_fn` gives its gradient.

    `grad_fn` takes the gradient for each result, and returns one for each positional argument. If the
    function reads trainable variables it also gets `variables=`, and returns a pair: the gradients for the
    arguments, and a list of those for the variables.
    """
    return custom_gradient if f is None else _CustomGradient(f)


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that computes `f` but is differentiated as the identity."""

    @custom_gradient
    @functools.wraps(f)
    def passing(*args: Any, **kwargs: Any) -> Any:
        def gradient(*gs: Tensor, variables: Sequence[Any] = ()) -> Any:
            return (gs, [None] * len(variables)) if variables else gs

        return maybe_converted(f)(*args, **kwargs), gradient

    return passing  # type: ignore[no-any-return]


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a version of `f` that an eager tape keeps nothing of: it is run again for the gradient.

    The second run sees the variables and random state that the first saw, and changes neither. In a graph
    this is just `f`.
    """

    @functools.wraps(f)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        if context.builder is not None or not context.tapes:
            return maybe_converted(f)(*args, **kwargs)
        log = StateLog()
        with using(None), _CellWatcher() as watcher, log.kept(is_rerun=False):
            result = f(*args, **kwargs)
            results = _tensors_of(result)
        tensors = {id(x): x for x in structures.flatten((args, kwargs)) if isinstance(x, Tensor)}
        cells = list(watcher.cells.values())

        def backward(gs: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Gradient | None]:
            if context.builder is not None:
                raise NotImplementedError("An eager call of `recompute_grad` is differentiated eagerly.")
            # Fresh tensors, in case `f` also reaches an argument by another name.
            own = {key: ew.identity(x) for key, x in tensors.items()}
            positional, named = structures.map_structure(lambda x: own.get(id(x), x), (args, kwargs))
            sources = [*own.values(), *cells]
            chosen = [x for x, want in zip(sources, wanted) if want]
            # The watcher has compiled calls take snapshots, even if no gradient is wanted of them.
            with _CellWatcher(), log.kept(is_rerun=True), recording(chosen) as tape:
                again = _tensors_of(f(*positional, **named))
            sums = pull_back(tape.records, again, gs, chosen)
            return [sums.get(x) for x in sources]

        return _replace_tensors(result, with_gradient(results, [*tensors.values(), *cells], backward))

    return recomputed


EXPORTS = {
    "custom_gradient": "custom_gradient",
    "grad_pass_through": "grad_pass_through",
    "recompute_grad": "recompute_grad",
}
