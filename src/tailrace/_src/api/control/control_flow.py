"""Branches and loops that are written with functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

from tailrace._src.autograph.conversion import maybe_converted
from tailrace._src.autograph.values.notes import Notes
from tailrace._src.core import dtypes, errors, tree, types
from tailrace._src.core.builder import inner_builder, trace
from tailrace._src.core.context import at_user_line, context
from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import ShapeError
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control import control_flow
from tailrace._src.primitives.control.effects import check
from tailrace._src.primitives.control.presence import Join
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.replay import replay
from tailrace._src.values import structures
from tailrace._src.values.specs import TensorSpec
from tailrace._src.values.tensor_array import TensorArray
from tailrace._src.values.type_spec import CompositeTensor, Disassembled, TypeSpec

Branch = Callable[[], Any]


def user_function(function: Any, argument: str) -> Callable[..., Any]:
    """Return a callback of the user's, ready to be called in the current mode."""
    if not callable(function):
        raise TypeError(f"`{argument}` must be callable, but is {function!r:.80}.")
    return function if context.builder is None else maybe_converted(function)


def _has_dtype(value: Any) -> bool:
    return is_tensor_like(value) and not getattr(value, "_is_weak", False)


def with_tensors(structure: Any) -> Any:
    """Convert every leaf of a structure, and of the composites in it, except None."""

    def converted(x: Any) -> Any:
        if isinstance(x, CompositeTensor):
            if getattr(x, "is_tensor_like", False):
                return convert(x)
            # Putting it together again would run its constructor for nothing.
            return x._convert_variables_to_tensors()
        return structures.map_structure(lambda y: y if y is None else convert(y), x, expand_composites=True)

    return structures.map_structure(converted, structure)


def tensors_of(structure: Any) -> list[Tensor]:
    """Return the tensors in what `with_tensors` gave."""
    return [x for x in structures.flatten(structure, True) if x is not None]


def replacing(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """Return a structure with other tensors in place of its `tensors_of`."""
    fill = iter(tensors)
    return structures.map_structure(
        lambda x: x if x is None else next(fill), structure, expand_composites=True
    )


def next_state(state: Any, result: Any, what: str, widens: bool = False) -> list[Tensor]:
    """Flatten what a loop body returned. It must have the structure and dtypes of the state.

    Unless the loop `widens` them, so must the specs of its composite tensors.
    """
    structures.assert_same_structure(state, result, check_types=False)
    tensors = []
    for before, after in zip(structures.flatten(state), structures.flatten(result)):
        if isinstance(before, Tensor) and after is not None and not isinstance(after, TensorArray):
            after = convert(after, None, before.dtype)
        after = with_tensors(after)
        old, new = tensors_of(before), tensors_of(after)
        if type(before) is not type(after) and not (isinstance(before, Tensor) and isinstance(after, Tensor)):
            change = f"a {type(before).__name__} but is a {type(after).__name__}"
        elif getattr(before, "dtype", None) != getattr(after, "dtype", None):
            change = f"{before.dtype.name} but is {after.dtype.name}"
        elif [x.dtype for x in old] != [x.dtype for x in new]:
            change = f"{before!r} but is {after!r}"
        elif isinstance(before, CompositeTensor) and not (
            widens or before._type_spec.is_compatible_with(after)
        ):
            change = f"{before._type_spec} but is {after._type_spec}"
        else:
            tensors += new
            continue
        message = f"{what} enters the loop as {change} after one iteration. Its type must stay the same."
        raise TypeError(at_user_line(message))
    return tensors


def without_gradients(structure: Any) -> Any:
    """Apply `stop_gradient` to the tensors of a structure, for `back_prop=False`."""

    def stopped(x: Any) -> Any:
        if isinstance(x, CompositeTensor):
            return replacing(x, list(map(ew.stop_gradient, tensors_of(x))))
        return ew.stop_gradient(x) if isinstance(x, Tensor) else x

    return structures.map_structure(stopped, structure)


def _scalar(value: Any, name: str) -> Tensor:
    tensor = convert(value)
    shape = tensor._type.shape
    if any(n not in (1, None) for n in shape or ()):
        raise rejection(ShapeError(f"expected a single value, but got shape {tensor.shape}"), name)
    return ix.only_element(tensor)


def _condition(value: Any, name: str) -> Tensor:
    tensor = _scalar(value, name)
    return tensor if tensor.dtype is dtypes.bool_ else tensor != ix.zero(tensor.dtype)


def _mismatch(results: Sequence[Any], detail: str) -> str:
    return at_user_line(
        f"The branches must return the same structure and dtypes, but {detail}.\n"
        f"One returns: {results[0]!r:.300}\nThe other returns: {results[1]!r:.300}"
    )


def _joined(a: Composite, b: Any) -> Composite | None:
    first, second = a._as_composite(), tree.expanded(b)
    return first._joined(second) if second is not None and type(first) is type(second) else None


def _branch(condition: Tensor, on_true: Branch, on_false: Branch) -> Any:
    """Trace two functions that return structures, and add a branch between them."""
    builders, results = [inner_builder("branch"), inner_builder("branch")], []
    for builder, function in zip(builders, (on_true, on_false)):
        with builder:
            results.append(function())
    try:
        structures.assert_same_structure(results[0], results[1], check_types=False)
    except ValueError as error:
        reason = str(error).partition(": ")[2].partition(".\n")[0]
        raise TypeError(_mismatch(results, f"their structures differ: {reason}")) from None
    leaves, outputs = [], [list[Tensor](), list[Tensor]()]
    for pair in zip(*map(structures.flatten, results)):
        whole = type(pair[0]) is type(pair[1]) and (pair[0] is None or isinstance(pair[0], Composite))
        if not whole and any(x is None or (isinstance(x, Composite) and not is_tensor_like(x)) for x in pair):
            raise TypeError(_mismatch(results, f"{pair[0]!r:.80} stands against {pair[1]!r:.80}"))
        # A Python number takes the dtype of the tensor in the other branch.
        hint = next((getattr(x, "dtype", None) for x in pair if _has_dtype(x)), None)
        converted: list[Any] = []
        for builder, leaf, flat in zip(builders, pair, outputs):
            with builder:
                converted.append(with_tensors(leaf) if whole else convert(leaf, None, hint))
            flat += tensors_of(converted[-1])
        first, second = converted
        kinds = [[getattr(x, "dtype", None), *(y.dtype for y in tensors_of(x))] for x in converted]
        if kinds[0] != kinds[1]:
            raise TypeError(_mismatch(results, f"{first!r:.80} stands against {second!r:.80}"))
        if isinstance(first, Composite) and (first := _joined(first, second)) is None:
            raise TypeError(_mismatch(results, f"{converted[0]!r:.80} is not built like {second!r:.80}"))
        leaves.append(first)
    notes = Notes(outputs[0])
    notes.cover(outputs[1])
    for builder, flat in zip(builders, outputs):
        with builder:
            flat += notes.take(flat)
    # A gradient that is absent in the branch that runs is absent after it.
    found, _ = Join(builders, outputs, outputs[0].__getitem__).bind(condition)
    joined = [x for x in found if x is not None]
    return structures.pack_sequence_as(results[0], replacing(leaves, notes.put(joined)))


def _choose(pred: Any, on_true: Branch, on_false: Branch, name: str) -> Any:
    if context.builder is None:
        return on_true() if pred else on_false()
    return _branch(_condition(pred, name), on_true, on_false)


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """Return `true_fn()` if `pred` holds, or else `false_fn()`. Only that one has effects."""
    return _choose(pred, user_function(true_fn, "true_fn"), user_function(false_fn, "false_fn"), "cond")


def _nth(index: Tensor, branches: Sequence[Branch], start: int = 0) -> Any:
    """Run the branch at a valid index, found by halving."""
    if len(branches) == 1:
        return branches[0]() if context.builder is None else with_tensors(branches[0]())
    half = len(branches) // 2
    low, high = branches[:half], branches[half:]
    return _choose(
        index < start + half,
        low[0] if len(low) == 1 else lambda: _nth(index, low, start),
        high[0] if len(high) == 1 else lambda: _nth(index, high, start + half),
        "switch_case",
    )


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case") -> Any:
    """Call the function with this index. Any other index calls `default`, or else the last function."""
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    if not pairs:
        raise ValueError("`branch_fns` must have at least one function.")
    if all(map(callable, pairs)):
        pairs = list(enumerate(pairs))
    if not all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], int) for pair in pairs):
        raise TypeError("`branch_fns` must hold functions, or pairs of an integer and a function.")
    keys = sorted(key for key, _ in pairs)
    if keys != list(range(len(pairs))):
        raise ValueError(f"The keys of `branch_fns` must be 0 to {len(pairs) - 1}, but are {keys}.")
    branches = [user_function(dict(pairs)[key], "branch_fns") for key in keys]
    if default is not None:
        branches.append(user_function(default, "default"))
    index = _scalar(branch_index, "switch_case")
    if not index.dtype.is_integer:
        raise TypeError(f"`branch_index` must be an integer, but has dtype {index.dtype.name}.")
    index = ew.cast(index, dtypes.int64)
    # An index past the end finds the last branch by itself.
    return _nth(ew.select(index < 0, len(branches), index), branches)


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """Call the function paired with the first predicate that holds, or else `default`."""
    if not isinstance(pred_fn_pairs, (list, tuple)) or not all(
        isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in pred_fn_pairs
    ):
        raise TypeError("`pred_fn_pairs` must be a list of (predicate, function) pairs.")
    if not pred_fn_pairs and default is None:
        raise ValueError("`case` needs at least one pair, or a `default`.")
    branches = [user_function(function, "pred_fn_pairs") for _, function in pred_fn_pairs]
    index, held = convert(len(branches)), convert(0)
    for position, (pred, _) in reversed(list(enumerate(pred_fn_pairs))):
        holds = _scalar(pred, "case")
        if holds.dtype is not dtypes.bool_:
            raise TypeError(f"A predicate must be bool, but has dtype {holds.dtype.name}.")
        index, held = ew.select(holds, position, index), held + ew.cast(holds, dtypes.int32)
    if exclusive:
        message = "Input error: exclusive=True: more than 1 conditions evaluated as True."
        check(held <= 1, lambda: errors.invalid(message))
    if default is None:
        check(held > 0, lambda: errors.invalid("Input error: None of conditions evaluated as True."))
    else:
        branches.append(user_function(default, "default"))
    result = _nth(index, branches)
    return result[0] if not strict and type(result) in (list, tuple) and len(result) == 1 else result


def _leaf_invariants(state: Any, invariants: Any) -> list[Any]:
    """Return the spec that `shape_invariants` gives each leaf of the state, or None if it gives none."""
    if structures.is_nested(state):
        parts = structures.children(state)
        if invariants is None:
            given = [None] * len(parts)
        else:
            given = structures.items(invariants) if structures.is_nested(invariants) else [invariants]
            # The tensors in other attributes may take any shape.
            given += [None] * (len(parts) - len(structures.items(state)))
        if len(given) != len(parts):
            raise ValueError("`shape_invariants` must have the structure of `loop_vars`.")
        return [spec for pair in zip(parts, given) for spec in _leaf_invariants(*pair)]
    if invariants is None or not isinstance(state, (Tensor, CompositeTensor)):
        return [None]
    if isinstance(state, Tensor):
        spec = TensorSpec(getattr(invariants, "shape", invariants), state.dtype)
        # TensorFlow never holds a first value to its invariant, and programs give some of the wrong rank.
        return [None if len({spec.shape.rank, state.shape.rank} - {None}) > 1 else spec]
    if not isinstance(invariants, TypeSpec):
        invariants = state._shape_invariant_to_type_spec(TensorShape(invariants))
    _check_invariant(invariants, state)
    return [invariants]


def _check_invariant(spec: TypeSpec, value: CompositeTensor) -> None:
    if not spec.is_compatible_with(value._type_spec):
        message = f"A loop variable is a {value._type_spec}, but its shape invariant is {spec}."
        raise ValueError(at_user_line(message))


def _invariant_types(leaf: Any, spec: TypeSpec | None) -> list[Type | None]:
    """Return the type that an invariant gives each tensor of a leaf."""
    return [None] * len(tensors_of(leaf)) if spec is None else [x._type for x in tensors_of([spec])]


class _Templates:
    """What puts the leaves of a loop's state together. A composite tensor's spec covers all iterations."""

    def __init__(self, leaves: list[Any], invariants: list[Any]) -> None:
        self._invariants = invariants
        self.leaves = [
            (spec or x)._as_composite() if isinstance(x, CompositeTensor) else x
            for x, spec in zip(leaves, invariants)
        ]
        self.has_widened = False

    def cover(self, following: list[Any]) -> None:
        """Widen the specs to cover the leaves that an iteration has returned."""
        for i, (template, spec, x) in enumerate(zip(self.leaves, self._invariants, following)):
            if not isinstance(template, Disassembled):
                continue
            if spec is not None:
                _check_invariant(spec, x)
            elif (joined := _joined(template, x)) is None:
                change = f"enters the loop as {template} but is {x._type_spec} after one iteration"
                raise TypeError(at_user_line(f"A loop variable {change}. Its type must stay the same."))
            elif joined is not template:
                self.leaves[i], self.has_widened = joined, True


def _kept_to(invariants: Sequence[Type | None], tensors: Sequence[Tensor]) -> list[Tensor]:
    for invariant, x in zip(invariants, tensors):
        if invariant is not None and not types.compatible(invariant.shape, x._type.shape):
            message = f"A loop variable has shape {x.shape}, but its shape invariant is {invariant.shape}."
            raise ValueError(at_user_line(message))
    return [x if t is None else ix.refine(x, t.shape) for t, x in zip(invariants, tensors)]


def _reading_variables(state: Any) -> Any:
    return structures.map_structure(lambda x: with_tensors(x) if isinstance(x, CompositeTensor) else x, state)


def _traced_loop(test: Any, step: Any, state: Any, shape_invariants: Any, limit: Tensor | None) -> Any:
    leaves, specs = structures.flatten(state), _leaf_invariants(state, shape_invariants)
    invariants = [type_ for pair in zip(leaves, specs) for type_ in _invariant_types(*pair)]
    notes, templates = Notes(tensors_of(state)), _Templates(leaves, specs)

    def rebuilt(carries: Sequence[Tensor]) -> Any:
        return structures.pack_sequence_as(state, replacing(templates.leaves, notes.put(carries)))

    def flat_step(*carries: Tensor) -> list[Tensor]:
        result = _reading_variables(step(rebuilt(carries)))
        following = next_state(state, result, "A loop variable", widens=True)
        templates.cover(structures.flatten(result))
        return _kept_to(invariants, following) + notes.following(following)

    own = _kept_to(invariants, tensors_of(state))
    own_types = [t or x._type for t, x in zip(invariants, own)]
    while True:
        templates.has_widened = False
        body, carried = notes.settled(lambda: control_flow.settle(flat_step, own_types + notes.types))
        if not templates.has_widened:
            break
    initial = own + notes.take(tensors_of(state))
    control_flow.check_apart(initial, body)
    condition = trace(lambda *xs: [_condition(test(*rebuilt(xs)), "while_loop")], carried, "loop")

    def decide(count: Tensor, carries: Sequence[Tensor]) -> list[Tensor]:
        (go_on,) = replay(condition.graph, [*carries, *condition.captured])
        return [go_on if limit is None else go_on & (count < limit), count, *carries]

    def iteration(_: Tensor, count: Tensor, *carries: Tensor) -> list[Tensor]:
        return decide(count + 1, replay(body.graph, [*carries, *body.captured]))

    start = decide(convert(0, dtypes.int64), initial)
    closure = trace(iteration, [start[0]._type, start[1]._type, *carried], "loop")
    return rebuilt(control_flow.bind_while(start, closure)[2:])


def _is_iterable_record(value: Any) -> bool:
    return hasattr(value, "__attrs_attrs__") and isinstance(value, Iterable) and isinstance(value, Sized)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds. Their shapes may change."""
    test, function = user_function(cond, "cond"), user_function(body, "body")
    if not isinstance(loop_vars, Sequence) and not _is_iterable_record(loop_vars):
        raise TypeError(f"`loop_vars` must be a list or tuple, not a {type(loop_vars).__name__}.")
    if not loop_vars:
        raise ValueError("`loop_vars` must not be empty.")
    limit = None
    if maximum_iterations is not None:
        limit = ew.cast(_scalar(maximum_iterations, "maximum_iterations"), dtypes.int64)

    def step(state: Any) -> Any:
        result = function(*state)
        # A body may return its only variable bare.
        is_listed = isinstance(result, (list, tuple, type(loop_vars)))
        bare = len(state) == 1 and not (is_listed and len(result) == 1)
        result = [result] if bare else result
        structures.assert_same_structure(loop_vars, result, check_types=False)
        return structures.rebuild(loop_vars, list(result))

    if context.builder is not None:
        final = _traced_loop(test, step, with_tensors(loop_vars), shape_invariants, limit)
    else:
        most = float("inf") if limit is None else limit.numpy()
        final, iterations = loop_vars, 0
        while test(*final) and iterations < most:
            final, iterations = step(final), iterations + 1
        final = with_tensors(final)
    return final if back_prop else without_gradients(final)


def no_op(name: str | None = None) -> None:
    """Do nothing."""


def group(*inputs: Any, name: str | None = None) -> None:
    """Do nothing: effects always happen, in program order."""


def tuple_(tensors: Any, control_inputs: Any = None, name: str | None = None) -> list[Any]:
    """Return the tensors in a list. Effects always happen in program order, so nothing has to wait."""
    return [with_tensors(x) if x is None or isinstance(x, Composite) else convert(x) for x in tensors]


EXPORTS = {
    "cond": "cond",
    "case": "case",
    "switch_case": "switch_case",
    "while_loop": "while_loop",
    "no_op": "no_op",
    "group": "group",
    "tuple_": "tuple",
}
