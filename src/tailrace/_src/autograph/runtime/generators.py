"""Generator expressions. A `for` statement can take their items even if a tensor counts or filters them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tailrace._src.autograph.runtime import iteration
from tailrace._src.autograph.state.journal import check_iterator
from tailrace._src.autograph.state.tracing import new, refusal
from tailrace._src.autograph.values import choices
from tailrace._src.core.context import context
from tailrace._src.core.tree import Marker

# What a generator's function gives for an item that its `if` leaves out.
SKIPPED = Marker("<skipped>")


class Generated:
    """The values of `function` for the items of `source`."""

    def __init__(self, function: Callable[[Any], Any], source: Any) -> None:
        self._function, self._source = function, source

    def take(self, body: Callable[[Any], None], **scope: Any) -> tuple[Any, Callable[[Any], None]]:
        """Return the items and the body of a loop that runs `body` for each of the remaining values."""
        check_iterator(self)
        source = self._source
        if not hasattr(source, "__next__"):
            self._source = ()

        def unless_skipped(value: Any) -> None:
            if value is not SKIPPED:
                body(value)

        def step(item: Any) -> None:
            value = self._function(item)
            if _may_skip(value):
                choices.each(value, unless_skipped, **scope)
            else:
                unless_skipped(value)

        return source, step

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not hasattr(self._source, "__next__"):
            self._source = iteration.python_items(self._source)
        while (value := self._function(next(self._source))) is SKIPPED:
            pass
        if _may_skip(value):
            raise refusal(
                "A tensor decides which items this generator expression has, so only a `for` statement, a"
                " comprehension or a built-in such as `sum` can take them. Use a list comprehension instead."
            )
        return value


def _may_skip(value: Any) -> bool:
    return type(value) is choices.Choice and any(option is SKIPPED for option in value._options)


def generator(function: Callable[[Any], Any], items: Any, is_filtered: bool) -> Any:
    """Return the value of a generator expression."""
    is_building = context.builder is not None
    if is_building and iteration.steps_of(items := iteration.unrolled(items)) is not None:
        return new(Generated(function, items))
    items = iteration.iterator_of(items)
    if is_building and (is_filtered or type(items) is Generated):
        return new(Generated(function, items))
    return new(value for value in map(function, items) if value is not SKIPPED)
