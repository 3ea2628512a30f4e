"""What a graph loop can iterate over: a number of steps, and the item at each."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.state import key_order
from tailrace._src.autograph.state.journal import check_iterator
from tailrace._src.autograph.state.tracing import active, is_mutable_class, new, real_text, refusal
from tailrace._src.autograph.values import choices, filtered_lists, numbers, runtime_lists
from tailrace._src.autograph.values.numbers import INT, Number, insist, is_large, number
from tailrace._src.autograph.values.staged_arrays import StagedArray
from tailrace._src.core import dtypes, types
from tailrace._src.core.context import context
from tailrace._src.core.dispatch import static_value
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives import sizes
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.presence import Flag, is_same
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, as_size, is_known, smaller
from tailrace._src.values.streams import Repeated
from tailrace._src.values.variable import Variable

# Python unrolls up to this many steps of a comprehension, `zip` or `enumerate`. Longer ones are graph loops.
UNROLLED = 32
_ENDLESS = 2**62
# A Python iterator with more items than this is taken to be endless.
_MOST_ZIPPED = 100_000
# Stacking copies every item, so it pays only for those with at most this many elements.
_MOST_STACKED = 16


class Steps:
    """`item(i)` for each size `i` below `count`.

    A loop may rather use `counter`: the first and the end of a counter of any dtype, and the item for it.
    """

    def __init__(
        self,
        count: Size,
        item: Callable[[Size], Any],
        counter: tuple[Tensor, Any, Callable[[Tensor], Any]] | None = None,
        recount: Callable[[], Size] | None = None,
        memos: Sequence[Any] = (),
    ) -> None:
        self.count, self.item, self.counter = count, item, counter
        # The count after an iteration, which may have appended to the list that the loop is over.
        self.recount: Callable[[], Size] = recount or (lambda: count)
        # Each has a tensor as its `value`, which saves `item` work if the loop carries it from step to step.
        self.memos = memos
        # The steps that stand for Python iterators, which a pass over these leaves empty.
        self.iterators: list[Steps] = []
        # For a filtered list, each item that it may have: a flag, and a function that gives the item.
        self.candidates: list[tuple[Flag, Callable[[], Any]]] | None = None

    def once(self, *sources: Steps) -> Steps:
        """Say that Python would have an iterator here, which takes its items from these."""
        self.iterators = [new(self), *(x for source in sources for x in source.iterators)]
        return self

    def use_up(self) -> None:
        """Hear that items were taken. An iterator's position is not followed, so it cannot be used again."""
        for iterator in self.iterators:
            check_iterator(iterator, "loop")
            reason = (
                "has given its items to a graph loop, so it cannot give them again. Make it a list first."
            )
            active.tracing.aliases.spoil(iterator, reason, "iterator")

    def rest(self) -> Steps:
        """Return the steps after the first."""
        rest = Steps(self.count - 1, lambda i: self.item(i + 1))
        rest.iterators = self.iterators
        return rest

    @property
    def is_short(self) -> bool:
        """Whether to unroll it."""
        return is_known(self.count) and self.count <= UNROLLED

    def __iter__(self) -> Iterator[Any]:
        if not is_known(self.count) or self.count >= _ENDLESS:
            raise refusal(
                "The number of these items is known only when the graph runs, so Python cannot iterate over"
                " them. Use a `for` statement or a list comprehension, and no `yield` in its body."
            )
        return self._unrolled(self.count)

    def _unrolled(self, count: int) -> Iterator[Any]:
        # What is done with each item draws as it would in a graph loop, which only more items would be.
        repeated = Repeated()
        for i in range(count):
            with repeated.copy():
                yield self.item(i)


@op(result=())
def _row_count(x: Tensor) -> Tensor:
    if x._type.shape == ():
        raise TypeError("Cannot iterate over a scalar tensor.")
    return convert(sizes.dim(x, 0), INT)


def length_of(x: Tensor) -> Size:
    """Return the first dimension of a tensor of any rank but 0."""
    return sizes.dim(x, 0) if x._type.shape else as_size(_row_count(x))


def _count(start: Size, stop: Size, step: Size) -> Size:
    count = sizes.step_count(start, stop, step)
    if sizes.span_fits(start, stop) or (is_known(start, 0) and is_known(step, 1)):
        return sizes.larger(count, 0)
    # No loop gets to the end of a count that overflows, but `break` may leave it.
    count = min(count, _ENDLESS) if is_known(count) else sizes.choose(count < 0, _ENDLESS, count)
    return sizes.choose(sizes.leads(start, stop, step), count, 0)


def _tensor_steps(x: Tensor) -> Steps:
    bounds = x._facts.get("range") if type(x) is SymbolicTensor else None
    if bounds is None or not x.dtype.is_integer or x.dtype is dtypes.uint64:
        return Steps(length_of(x), lambda i: ix.take_row(x, i))
    start, stop, step = map(as_size, bounds)
    counter = (bounds[0], bounds[1], lambda i: i) if is_known(step, 1) else None
    count = _count(start, stop, step)
    return Steps(count, lambda i: ew.cast(convert(start + i * step, INT), x.dtype), counter)


def steps_of(items: Any) -> Steps | None:
    """Return the steps of what a `for` statement makes a graph loop over, or None for Python's own."""
    items = runtime_lists.seen(items)
    if type(items) is Steps:
        return items
    if type(items) is runtime_lists.RunList:
        steps = Steps(items.store.count, items.at, recount=lambda: items.store.count)
        if isinstance(items.store, filtered_lists.FilteredStore):
            entries = items.store.candidates()
            steps.candidates = [(flag, functools.partial(runtime_lists.seen, item)) for flag, item in entries]
        return steps
    if isinstance(items, (Tensor, Variable)):
        return _tensor_steps(convert(items))
    if type(items) is choices.Choice and isinstance(items._options[-1], Tensor):
        return _tensor_steps(convert(items))
    return items._loop_source() if hasattr(type(items), "_loop_source") else None


def _progression(start: Any, step: Any, count: Size, large: bool) -> Steps:
    def item(i: Size) -> Any:
        offset = i if is_known(step, 1) else i * step
        return number(offset if is_known(start, 0) else start + offset, large)

    return Steps(count, item)


def _python_steps(items: Any) -> Steps | None:
    if type(items) is range:
        large = is_large(items.start) or is_large(items.stop)
        return _progression(items.start, items.step, len(items), large)
    if type(items) is itertools.count and type(start := next(items)) is int:
        step = next(items) - start
        return _progression(start, step, _ENDLESS, is_large(start) or abs(step) > 1)
    return None


def remainder(items: Any, done: int) -> Steps | None:
    """Return the rest of a long `range` or a `count`, to be run as a graph loop."""
    if type(items) is range:
        return _python_steps(items[done:]) if len(items) - done > UNROLLED else None
    # Only its text tells, without advancing it, whether a `count` is of integers.
    if type(items) is itertools.count and re.fullmatch(r"count\([-\d, ]+\)", repr(items)):
        return _python_steps(items)
    return None


def _any_steps(items: Any) -> Steps:
    """Return steps for what is zipped with a tensor."""
    if steps := steps_of(items) or _python_steps(items):
        return steps
    if type(items) is itertools.repeat:
        value = next(items)
        return Steps(items.__length_hint__() + 1 if "," in repr(items)[-12:] else _ENDLESS, lambda _: value)
    listed = list(itertools.islice(iterator_of(items), _MOST_ZIPPED + 1))
    if len(listed) > _MOST_ZIPPED:
        raise refusal("An endless Python iterator cannot go along with a tensor. Use `enumerate` instead.")
    return Steps(len(listed), lambda i: element(listed, number(i)))


def _lazy(steps: Steps) -> Any:
    return new(iter(steps)) if steps.is_short else steps


def _is_staged(*values: Any) -> bool:
    kinds = (Tensor, Variable, Steps, runtime_lists.RunList, choices.Choice)
    found = (isinstance(x, kinds) or hasattr(type(x), "_loop_source") for x in values)
    return context.builder is not None and any(found)


def _may_be_large(value: Any) -> bool:
    """Whether an integer of any kind may be beyond int32."""
    if isinstance(value, (Tensor, Variable, choices.Choice, StagedArray)):
        return bool(convert(value).dtype.max > dtypes.int32.max)
    return numbers.may_pass_int32(value)


def range_(*bounds: Any) -> Any:
    """Return `range(*bounds)`."""
    if context.builder is None or not any(_is_staged(x) or type(x) in (Number, StagedArray) for x in bounds):
        return range(*bounds)
    given = [as_size(runtime_lists.as_integer(x)) for x in bounds]
    start, stop, step = [0, *given, 1] if len(given) == 1 else [*given, 1][:3]
    insist(step != 0, ValueError, "range() arg 3 must not be zero")
    return _progression(start, step, _count(start, stop, step), any(map(_may_be_large, bounds)))


def _numbered(position: Any, item: Callable[[], Any]) -> tuple[Any, Any]:
    return position, item()


def enumerate_(iterable: Any, start: Any = 0) -> Any:
    """Return `enumerate(iterable, start)`."""
    if not _is_staged(iterable, start) and type(start) is not Number:
        return new(enumerate(iterator_of(iterable), start))
    steps, first = _any_steps(iterable), runtime_lists.as_integer(start)
    counts = _progression(first, 1, steps.count, is_large(start) or _may_be_large(start))
    counted = Steps(steps.count, lambda i: (counts.item(i), steps.item(i))).once(steps)
    counted.recount, counted.memos = steps.recount, steps.memos
    if steps.candidates:
        counted.candidates, before = [], convert(0, INT)
        for flag, item in steps.candidates:
            counted.candidates.append((flag, functools.partial(_numbered, counts.item(before), item)))
            before += ew.cast(convert(flag), INT)
    return counted if hasattr(type(iterable), "_loop_source") else _lazy(counted)


def _zipped_candidates(columns: Sequence[Sequence[tuple[Flag, Callable[[], Any]]]]) -> Any:
    """Zip filtered lists, if they have left out the same items."""
    rows = list(zip(*columns))
    if any(len(column) != len(rows) for column in columns):
        return None
    if not all(is_same(flag, row[0][0]) for row in rows for flag, _ in row):
        return None
    return [(row[0][0], lambda row=row: tuple(item() for _, item in row)) for row in rows] or None


def zip_(*iterables: Any, strict: bool = False) -> Any:
    """Return `zip(*iterables)`."""
    return _zipped("zip", iterables, strict)


def _python_rows(name: str, sources: Iterable[Any], strict: bool) -> Any:
    """Zip iterators, so that an error has the name of the function that the user called."""
    if name == "map" and strict:
        return new(map(_row, *sources, strict=True))  # type: ignore[call-overload]
    return new(zip(*sources, strict=strict))


def _row(*items: Any) -> tuple[Any, ...]:
    return items


def _zipped(name: str, iterables: Sequence[Any], strict: bool) -> Any:
    if not _is_staged(*iterables):
        return _python_rows(name, map(iterator_of, iterables), strict)
    tensors = [steps_of(items) for items in iterables]
    if all(steps is None or steps.is_short for steps in tensors):
        sources = [iterator_of(x) if steps is None else iter(steps) for x, steps in zip(iterables, tensors)]
        return _python_rows(name, sources, strict)
    # Asking a dataset for its steps begins a pass over it, so that is done only once.
    columns = [steps or _any_steps(items) for items, steps in zip(iterables, tensors)]
    count = columns[0].count
    for column in columns[1:]:
        if strict:
            insist(column.count == count, ValueError, f"{name}() arguments have different lengths")
        count = smaller(count, column.count)
    rows = Steps(count, lambda i: tuple(column.item(i) for column in columns)).once(*columns)
    rows.memos = [memo for column in columns for memo in column.memos]
    rows.candidates = _zipped_candidates([column.candidates or [] for column in columns])
    rows.recount = lambda: functools.reduce(smaller, [x.recount() for x in columns])
    return _lazy(rows)


def reversed_(sequence: Any) -> Any:
    """Return `reversed(sequence)`."""
    steps = steps_of(sequence) if _is_staged(sequence) else None
    if steps is None:
        return new(reversed(following.opened(key_order.needed(choices.whole(sequence)))))
    return _lazy(Steps(steps.count, lambda i: steps.item(steps.count - 1 - i)).once())


def map_(function: Any, *iterables: Any, **options: Any) -> Any:
    """Return `map(function, *iterables)`. From Python 3.14, it takes `strict`."""
    # Python says whether it knows these options.
    map(function, *[()] * len(iterables), **options)
    rows = _zipped("map", iterables, options.get("strict", False))
    if type(rows) is Steps:

        def applied(row: Callable[..., Any], *position: Size) -> Any:
            return upcalls.converted(function)(*row(*position))

        steps = Steps(rows.count, functools.partial(applied, rows.item), None, rows.recount, rows.memos)
        if rows.candidates:
            steps.candidates = [(flag, functools.partial(applied, row)) for flag, row in rows.candidates]
        return steps.once(rows)
    return new(itertools.starmap(upcalls.converted(function), rows))


def unrolled(items: Any) -> Any:
    """Return what a comprehension iterates over. A short tensor gives an ordinary list, as in Python."""
    if _is_staged(items) and not hasattr(type(items), "_loop_source") and (steps := steps_of(items)):
        if is_known(steps.count) or (known := static_value(steps.count)) is None:
            return _lazy(steps) if is_known(steps.count) else items
        return _lazy(Steps(int(known), steps.item))
    return items


def python_items(items: Any) -> Any:
    """Return the items for a loop that had to stay Python's own."""
    if _is_staged(items) and (steps := steps_of(items)):
        steps.use_up()
        return iter(steps)
    return iterator_of(items)


def unpacked(value: Any, count: int | None) -> Any:
    """Return what Python can unpack into `count` names, or into any number."""
    if type(value) is tuple or context.builder is None:
        return following.opened(value)
    value = choices.narrowed(value)
    if type(value) is choices.Choice:
        return choices.each(value, lambda option: tuple(unpacked(option, count)))
    if (steps := steps_of(value)) is None:
        return iterator_of(value)
    if count is None or is_known(steps.count):
        return iter(steps)
    insist(steps.count == count, ValueError, f"wrong number of values to unpack (expected {count})")
    return [steps.item(i) for i in range(count)]


def exhausted() -> NoReturn:
    """Do what `next` does at the end of a generator expression."""
    raise StopIteration


def iterator_of(items: Any) -> Iterator[Any]:
    """Return `iter(items)`, for Python to advance now."""
    method = upcalls.user_method(key_order.needed(items), "__iter__")
    iterator: Iterator[Any] = method() if method else iter(following.opened(choices.whole(real_text(items))))
    if iterator is items:
        check_iterator(iterator)
    return new(runtime_lists.watched(items, iterator))


def element(items: Any, index: Any) -> Any:
    """Return the item of a Python sequence at a valid position, which may be a Number."""
    if type(index) is not Number:
        return items[index]
    position = index.tensor
    widths: set[Any] = {numbers.width_of(x) for x in items}
    if None not in widths:
        width = numbers.wider(*widths)
        if any(type(x) is Number for x in items):
            table = ix.stack([numbers.exact(x, width) for x in items])
        else:
            table = numbers.exact(items, width)
        narrowest = min(map(numbers.narrowest_of, items), key=numbers.WIDTHS.index)
        return Number(ix.take(table, position), any(map(is_large, items)), narrowest)
    if items[1:] and any(is_mutable_class(type(x)) and not isinstance(x, np.ndarray) for x in items):
        return choices.Choice(ew.cast(position, dtypes.int32), items)
    kinds = {x._type if isinstance(x, Tensor) else None for x in items}
    kind = kinds.pop()
    is_static = not kinds and type(kind) is TensorType and types.is_static(kind.shape)
    if is_static and np.prod(items[0].shape) <= _MOST_STACKED:
        if items[0].dtype.kind not in "fc":
            return ix.take(ix.stack(items), position)
        # A stack would give the other items gradients of zero, where they should have none.
        if len(items) > UNROLLED:
            if all(static_value(x) is not None for x in items):
                return ix.take(ix.stack(items), position)
            return runtime_lists.staged(new(list(items))).at(position)
    return choices.pick(position, len(items), items.__getitem__)
