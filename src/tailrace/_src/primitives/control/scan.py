"""A loop that carries a state and stacks what each step gives: the core of mapping, scanning and folding."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tailrace._src.core import types
from tailrace._src.core.context import context
from tailrace._src.core.tensor import Tensor
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.control.control_flow import repeat, settle
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import replay
from tailrace._src.primitives.sizes import SIZE, Size, is_known

Step = Callable[[Size, Sequence[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


def scan_loop(
    count: Size, step: Step, state: Sequence[Tensor] = (), reverse: bool = False, joins: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """Apply `step(i, state) -> (state, outputs)` for each size `i` below `count`.

    Returns the last state, and each output stacked in the order of `i`, or if it `joins`, concatenated.
    An eager loop of no steps cannot know its outputs, and returns none.
    """
    if context.builder is None:
        found = []
        for turn in range(count):
            state, outputs = step(count - 1 - turn if reverse else turn, state)
            found.append(outputs)
        columns = zip(*(found[::-1] if reverse else found))
        return list(state), [ix.concat(column, 0) if joins else ix.stack(column) for column in columns]

    width = len(state)

    def flat_step(*arguments: Tensor) -> list[Tensor]:
        following, outputs = step(arguments[-1], arguments[:-1])
        return [*following, *outputs]

    (graph, captured), _ = settle(flat_step, [x._type for x in state], [SIZE])
    # An output of one fixed shape goes straight to its place. The others wait in lists.
    made = [y._type for y in graph.results[width:]]
    fixed = [types.is_static(t.shape) and not joins for t in made]
    stores = [
        lists.canvas([count, *filter(is_known, t.shape or ())], t.dtype) if direct else lists.new(t, count)
        for t, direct in zip(made, fixed)
    ]

    def body(turn: Size, *carries: Tensor) -> list[Tensor]:
        i = count - 1 - turn if reverse else turn
        results = replay(graph, [*carries[:width], convert(i, SIZE.dtype), *captured])
        return results[:width] + [
            lists.paint_row(store, i, y) if direct else lists.put(store, i, y, fresh=True)
            for store, y, direct in zip(carries[width:], results[width:], fixed)
        ]

    final = repeat(count, body, [*state, *stores])
    if joins:
        return final[:width], [lists.concat(x, 0, count) for x in final[width:]]
    return final[:width], [x if direct else lists.stack(x, count) for x, direct in zip(final[width:], fixed)]
