"""`Dataset.reduce` and `Dataset.scan`: a state that is carried through the elements."""

from __future__ import annotations

from typing import Any

from tailrace._src.api.control.control_flow import next_state, replacing, tensors_of
from tailrace._src.autograph.conversion import converted
from tailrace._src.core import dtypes
from tailrace._src.core.builder import trace
from tailrace._src.core.context import context
from tailrace._src.core.tensor import Tensor
from tailrace._src.data import elements, iterators
from tailrace._src.data.stages import Stage, restore
from tailrace._src.data.streams import Scan
from tailrace._src.function.program import Program
from tailrace._src.primitives.control.control_flow import loop
from tailrace._src.primitives.convert import convert
from tailrace._src.values import structures
from tailrace._src.values.tensor_array import TensorArray


def _as_state(value: Any) -> Any:
    if elements.is_structure(value):
        return structures.rebuild(value, [_as_state(part) for part in structures.children(value)])
    return value if isinstance(value, TensorArray) else elements.as_element(value)


def reduced(dataset: elements.Elements, initial: Any, function: Any) -> Any:
    """Return the last state. In eager mode too the loop is compiled, unless a tape has to see it."""
    if not callable(function):
        raise TypeError(f"`reduce_func` must be callable, but is {function!r:.80}.")
    state = _as_state(initial)

    def update(carries: Any, element: Any) -> list[Tensor]:
        call = function if context.builder is None else converted(function)
        return next_state(state, call(replacing(state, carries), element), "The state")

    def run() -> list[Tensor]:
        steps = iterators.steps_of(dataset._stage, dataset._spec)
        memos = steps.memos

        def step(_: Tensor, i: Tensor, *carries: Tensor) -> list[Tensor]:
            following = update(restore(memos, carries), steps.item(i))
            go_on = i + 1 < steps.recount()
            return [go_on, i + 1, *(memo.value for memo in memos), *following]

        start = convert(0, dtypes.int64)
        initial = [start < steps.count, start, *(memo.value for memo in memos), *tensors_of(state)]
        return loop(step, initial)[2 + len(memos) :]

    if context.builder is not None:
        return replacing(state, run())
    if not context.tapes:
        return replacing(state, Program(trace(run), getattr(function, "__name__", "reduce_func"))([]))
    carries = tensors_of(state)
    for element in iterators.DatasetIterator._over(dataset._stage, dataset._spec):
        carries = update(carries, element)
    return replacing(state, carries)


def scanned(dataset: elements.Elements, initial: Any, function: Any) -> tuple[Stage, Any]:
    """Return the stage and its spec. The function is traced until the shapes of the state settle."""
    state = elements.as_element(initial)
    carried = elements.spec_of(state)

    def finish(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(
                f"`scan_func` must return a new state and a result, but returned {result!r:.100}."
            )
        return replacing(state, next_state(state, result[0], "The state")), result[1]

    while True:
        step, (following, spec) = elements.traced(function, "scan_func", (carried, dataset._spec), finish)
        wider = elements.common_spec(carried, following)
        if elements.leaves(wider) == elements.leaves(carried):
            return Scan(dataset._stage, step, elements.flat(state)), spec
        carried = wider
