"""Iterators over datasets, and the loops of graphs over both."""

from __future__ import annotations

import time
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.autograph.runtime.iteration import Steps
from tailrace._src.core import dtypes, errors, forking
from tailrace._src.core.context import at_user_line, context, current_line, undistributed, using
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.shapes import TensorShape
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import TensorType
from tailrace._src.data import elements, refilling
from tailrace._src.data.caching import Filling
from tailrace._src.data.chunks import Element
from tailrace._src.data.cursors import Cursor
from tailrace._src.data.optional import Optional, blank
from tailrace._src.data.parts import made, unboxed
from tailrace._src.data.seeds import Seed, counter, in_step, with_seeds
from tailrace._src.data.shuffling import has_known_sizes, with_stores
from tailrace._src.data.stages import ENDLESS, At, Stage
from tailrace._src.data.threads import Ahead, Prefetch
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.control_flow import cond
from tailrace._src.primitives.control.effects import assign, callback, check, read
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.sizes import Size, choose
from tailrace._src.values import structures
from tailrace._src.values.variable import Variable

_FLAG = TensorType(dtypes.bool_, ())
# Handing an element from one thread to another takes about a third of this many seconds.
_WORTH_A_THREAD = 150e-6
# A thread starts after so many slow elements in a row. One alone may have been compiling.
_SLOW_IN_A_ROW = 2
# `list(dataset)` cannot be told from many calls of `next`, except that it never ends.
_MOST_TRACED_STEPS = 1000


def _end_of_sequence() -> errors.OutOfRangeError:
    return errors.OutOfRangeError(None, None, "End of sequence")


def _refuse_python_loop() -> NoReturn:
    message = (
        "Python cannot iterate over a dataset while a function is traced. Use a `for` statement that"
        " AutoGraph converts, or `Dataset.reduce`."
    )
    raise OperatorNotAllowedInGraphError(at_user_line(message))


def _has_next(cursor: Any) -> list[Array]:
    return [np.array(cursor[()].has_next())]


def _take(cursor: Any) -> list[Array]:
    if (element := cursor[()].take()) is None:
        raise _end_of_sequence()
    return [x._value for x in element]


def _element_at(stage: Stage, index: Size) -> Element:
    """No gradient flows through a dataset."""
    with using(context.builder):
        element = stage.get(At(index))
        return element if context.builder is None else [ew.stop_gradient(x) for x in element]


def _with_keys(stage: Stage, keys: Sequence[Size]) -> Stage:
    """Return an opened stage with other keys for its seeds."""
    fill = iter(keys)

    return with_seeds(stage, lambda seed: Seed(next(fill), seed.renews, None))


def steps_of(stage: Stage, spec: Any) -> Steps:
    """Begin a graph's loop over a dataset."""
    if not (stage := in_step(stage.settled())).is_indexed:
        return DatasetIterator._over(stage, spec)._loop_source()
    opened, pack = stage.opened(), elements.packer(spec)
    return Steps(opened.known_count(), lambda i: pack(_element_at(opened, i)), memos=opened.memos)


class DatasetIterator(Composite):
    """A position in a dataset. It is kept like a variable, so `next` also works inside a function."""

    def __init__(self, stage: Stage | None, state: Any, spec: Any) -> None:
        # An opened indexed stage and a variable with the position, or else None and a cursor's handle.
        self._opened, self._state, self._spec = stage, state, spec
        # The keys of the stage's seeds as a checkpoint has them, and as the stage has.
        self._saved_keys: Variable | None = None
        self._keys: list[int] = []
        self._is_eager = context.builder is None
        self._pack = elements.packer(spec)
        self._traced_steps = 0 if context.builder is not None else None
        prefetches = [x for x in (stage, *stage.below) if isinstance(x, Prefetch)] if stage else []
        self._depth = prefetches[0].depth if stage and prefetches and not stage.has_effects else 0
        # The thread that works ahead, the position that it gives next, and how many elements were slow.
        self._ahead: Ahead | None = None
        self._ahead_at = self._slow = 0
        self._lock = forking.lock()
        # If the dataset is random and has caches: its stage, and how they were filled when the pass began.
        self._cached: Stage | None = None
        self._fillings: list[Filling | None] = []
        self._place: refilling.PlaceVariable | None = None
        self._is_captured = False

    @staticmethod
    def _over(stage: Stage, spec: Any) -> DatasetIterator:
        """Begin a pass over a dataset."""
        if (settled := in_step(stage.settled())).is_indexed and has_known_sizes(settled):
            iterator = DatasetIterator(with_stores(settled.opened()), counter(), spec)
        else:
            iterator = DatasetIterator(None, made(Cursor, settled.handle()), spec)
        if stage.has_cache and stage.is_random and context.builder is None:
            iterator._cached, iterator._fillings = stage, refilling.fillings(stage)
        return iterator

    @property
    def _stage(self) -> Stage | None:
        if context.builder is not None:
            self._is_captured = True
        if self._opened is None or not self._opened.is_random:
            return self._opened
        if context.builder is not None and self._is_eager:
            # A checkpoint may be restored after this trace, so the graph reads the keys when it runs.
            keys = read(self._keys_variable()._handle)
            return _with_keys(self._opened, [ix.take(keys, i) for i in range(len(self._keys))])
        if self._saved_keys is not None and (saved := self._saved_keys._handle.get().tolist()) != self._keys:
            self._opened, self._keys, self._ahead = _with_keys(self._opened, saved), saved, None
        return self._opened

    def _keys_variable(self) -> Variable:
        if self._saved_keys is None:
            assert self._opened is not None
            self._keys = [int(x.key) for x in self._opened.below if isinstance(x, Seed)]
            with using(None), undistributed():
                self._saved_keys = Variable(np.array(self._keys, np.int64), trainable=False)
        return self._saved_keys

    def _trackable_children(self, save_type: str) -> dict[str, Variable]:
        """Return what a checkpoint needs to go on from this position."""
        if save_type != "checkpoint":
            return {}
        entries = self._entries()
        if self._cached is None:
            return entries
        position = entries["position"]._handle.get().ravel().tolist()
        keys = entries["seeds"]._handle.get().tolist() if "seeds" in entries else []
        place = np.array(refilling.encoded(self._fillings, position, keys), np.int64)
        if self._place is None:
            with using(None), undistributed():
                self._place = refilling.PlaceVariable(place, trainable=False, shape=TensorShape(None))
            self._place.iterator = weakref.ref(self)
        self._place._cell.set(place)
        return entries | {"position": self._place}

    def _move_to(self, place: Array) -> None:
        """Go to a checkpoint's place, over caches that hold what they held then."""
        assert self._cached is not None
        if (found := refilling.decoded(place)) is None:
            self._entries()["position"]._cell.set(place)
            return
        fillings, position, keys = found
        if fillings != self._fillings and self._is_captured:
            message = (
                "Restoring this iterator must fill its dataset's `cache()` anew, but a `tf.function` has"
                " captured it with other elements. Restore it before that function's first call."
            )
            raise errors.at(errors.FailedPreconditionError(None, None, message), current_line())
        with using(None):
            refilling.refill(self._cached, fillings)
            if fillings != self._fillings:
                self._become(self._over(self._cached, self._spec))
            entries = self._entries()
            entries["position"]._cell.set(np.array(position if len(position) > 1 else position[0], np.int64))
            if keys:
                entries["seeds"].assign(keys)

    def _become(self, other: DatasetIterator) -> None:
        """Take over another pass, but keep the variables that a restore has matched."""
        kept: dict[str, Any] = {"_place": self._place}
        if self._saved_keys is not None and other._opened is not None:
            is_alike = other._keys_variable().shape == self._saved_keys.shape
            kept["_saved_keys"] = self._saved_keys if is_alike else other._saved_keys
        vars(self).update(vars(other), **kept)

    def _entries(self) -> dict[str, Variable]:
        if self._opened is None:
            return {"position": unboxed(self._state).mark()}
        return {"position": self._state, "seeds": self._keys_variable()}

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a `TensorSpec` for each tensor."""
        return self._spec

    def get_next(self) -> Any:
        """Return the next element, or raise OutOfRangeError."""
        return self._pack(self._take())

    def get_next_as_optional(self) -> Optional:
        """Return the next element as an optional, which is empty at the end."""
        is_there = self._has_next()
        return Optional(is_there, cond(is_there, self._take, lambda: blank(self._spec)), self._spec)

    def _has_next(self) -> Tensor:
        if (stage := self._stage) is None:
            return callback(_has_next, [self._state], [_FLAG])[0]  # type: ignore[no-any-return]
        return read(self._state._handle) < stage.count()

    def _take(self) -> Element:
        if context.builder is None:
            if (element := self._take_eagerly()) is None:
                raise _end_of_sequence()
            return element
        if (stage := self._stage) is None:
            with using(context.builder):
                return list(callback(_take, [self._state], elements.types_of(self._spec)))
        index = read(self._state._handle)
        check(index < stage.count(), _end_of_sequence)
        assign(self._state._handle, index + 1)
        return _element_at(stage, index)

    def _take_eagerly(self) -> Element | None:
        stage = self._stage
        if stage is None:
            cursor: Cursor = unboxed(self._state)
            return cursor.take()
        with self._lock:
            cell, count = self._state._cell, stage.count() or 0
            if (index := int(cell.get())) >= count:
                self._ahead = None
                return None
            cell.set(np.array(index + 1, np.int64))
            if context.tapes:
                return _element_at(stage, index)
            if not self._depth:
                return stage.get(At(index))
            if self._slow < _SLOW_IN_A_ROW:
                began, element = time.perf_counter(), stage.get(At(index))
                self._slow = self._slow + 1 if time.perf_counter() - began > _WORTH_A_THREAD else 0
                return element
            # A graph may have moved the position meanwhile.
            if self._ahead is None or self._ahead_at != index or self._ahead.is_orphaned:
                self._ahead = Ahead(map(stage.get, map(At, range(index, count))), int(self._depth))
            self._ahead_at = index + 1
            return next(self._ahead)

    def __next__(self) -> Any:
        if context.builder is not None:
            if self._traced_steps is not None:
                self._traced_steps += 1
                if self._traced_steps > _MOST_TRACED_STEPS:
                    _refuse_python_loop()
            return self.get_next()
        try:
            element = self._take_eagerly()
        except errors.OpError as error:
            hide_library_frames(errors.at(error, current_line()))
            raise
        if element is None:
            raise StopIteration
        return self._pack(element)

    next = __next__

    def __iter__(self) -> DatasetIterator:
        if context.builder is not None:
            _refuse_python_loop()
        return self

    def _loop_source(self) -> Steps:
        """Begin a graph's loop over the elements that are left."""

        def count() -> Size:
            return choose(self._has_next(), ENDLESS, 0)

        # The loop's body may take elements too, so it asks again after each step.
        return Steps(count(), lambda _: self.get_next(), recount=count)

    def _components(self) -> list[Any]:
        stage = self._stage
        return [self._state, *(stage.leaves() if stage else ())]

    def _with_components(self, components: Sequence[Any]) -> DatasetIterator:
        stage = self._opened and self._opened.with_leaves(iter(components[1:]))
        copy = DatasetIterator(stage, components[0], self._spec)
        copy._traced_steps = None
        return copy

    def _static_key(self) -> Hashable:
        return self._opened and self._opened.form, structures.fingerprint(self._spec)


class NumpyIterator:
    """An iterator whose elements have NumPy arrays in place of tensors."""

    def __init__(self, dataset: Any) -> None:
        elements.flat_specs(dataset.element_spec, "as_numpy_iterator")
        if context.builder is not None:
            raise RuntimeError("`as_numpy_iterator` cannot be used while a function is traced.")
        self._elements = iter(dataset)

    def __iter__(self) -> NumpyIterator:
        return self

    def __next__(self) -> Any:
        element = next(self._elements)
        if type(element) is EagerTensor:
            return element.numpy()
        return structures.map_structure(lambda x: x.numpy() if hasattr(x, "numpy") else x, element)

    next = __next__


EXPORTS = {"DatasetIterator": "data.Iterator", "NumpyIterator": "data.NumpyIterator"}
