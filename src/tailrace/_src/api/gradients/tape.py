"""`GradientTape` and the other ways to ask for a derivative."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator, Sequence
from typing import Any, Self

from tailrace._src.api.control.vectorized_map import jacobians
from tailrace._src.api.gradients.twins import Twins
from tailrace._src.autodiff.backprop import Recorder, pull_back, recording
from tailrace._src.autodiff.composites import differentiable_parts, with_parts
from tailrace._src.autodiff.control import read_ahead
from tailrace._src.autodiff.origins import list_refusal, whole_gradients, with_aliases
from tailrace._src.autodiff.sources import (
    UnconnectedGradients,
    as_source,
    as_sources,
    seed,
    to_user,
    variables_among,
    wants_zeros,
)
from tailrace._src.autodiff.unheard import completed, other_names
from tailrace._src.autograph.values import choices, runtime_lists
from tailrace._src.core import nest
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import at_user_line, context, using
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.records import Listener, Record, record_of
from tailrace._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.core.types import CellType
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.structures import SOURCES
from tailrace._src.values.variable import Variable

NONE = UnconnectedGradients.NONE


def _open_graphs(below: GraphBuilder | None) -> list[GraphBuilder]:
    """Return the graphs that are being traced inside `below`, outermost first."""
    builders, builder = [], context.builder
    while builder is not None and builder is not below:
        builders.append(builder)
        builder = builder.parent
    return builders[::-1]


def _records_in(builders: Sequence[GraphBuilder]) -> list[Record]:
    nodes = [node for builder in builders for node in builder.nodes]
    return [record_of(node) for node in nodes if node.outputs and node.primitive.gradient != ()]


def _refusal(message: str) -> OperatorNotAllowedInGraphError:
    return OperatorNotAllowedInGraphError(at_user_line(message))


_BEGAN_OUTSIDE = (
    "This derivative is taken inside a loop or function, but its tape began outside, so it cannot see how the"
    " loop variables or arguments were computed. Open the tape inside, or take the derivative outside."
)
_BEGAN_INSIDE = (
    "This tape recorded inside a tensor branch, a tensor loop or a `tf.function` that has ended. Take the"
    " derivative in there too, or open the tape outside."
)
_LEFT_INSIDE = (
    "This derivative needs a tensor that belongs to a `tf.function`, branch or loop which has ended. Return"
    " the tensor from there."
)
_WATCHED_INSIDE = (
    "`watch` was called inside a `tf.function` that this tape is outside of, where it has no effect on later"
    " calls. Watch the function's arguments instead, or open the tape inside."
)


def _check_in_scope(tensors: Sequence[Tensor]) -> None:
    if any(type(x) is SymbolicTensor and not x._owner.open for x in tensors):
        raise _refusal(_LEFT_INSIDE)


def _options(leaf: Any) -> list[Any]:
    """Return what a source may be, depending on a tensor condition."""
    if type(leaf) is choices.Choice:
        return [x for x in leaf._options if is_tensor_like(x)]
    return [leaf] if isinstance(leaf, (Tensor, Variable)) else differentiable_parts(leaf)


def _source_leaves(structure: Any) -> list[Any]:
    if context.builder is not None and runtime_lists.is_within(structure):
        raise list_refusal()
    return SOURCES.flatten(structure)


def _plain_sources(structure: Any) -> list[Tensor]:
    """Like `as_sources`, where each source must be one tensor or variable on every path."""
    leaves = _source_leaves(structure)
    if any(type(x) is choices.Choice and not all(isinstance(y, Tensor) for y in _options(x)) for x in leaves):
        raise _refusal("A tensor decides which variable this source is. Differentiate by each of them.")
    return as_sources(leaves)


class _Tape:
    """What tapes and accumulators share: they record inside a `with` block."""

    def __init__(self, watch_variables: bool) -> None:
        self._recorder = Recorder(watch_variables)
        self._recording = False
        self._builder: GraphBuilder | None = None
        # The tensors of graphs that it was told to watch, under all their names.
        self._watched: list[Tensor] = []
        # The traces of called functions in which it was told to watch a tensor.
        self._watched_in: list[GraphBuilder] = []

    def __enter__(self) -> Self:
        if self._recording:
            raise ValueError("This tape is still recording, so it cannot be entered again.")
        self._recording, self._builder = True, context.builder
        self._recorder.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._recording:
            self._recording = False
            self._recorder.stop()

    def _history(
        self, targets: Sequence[Tensor], sources: Sequence[Tensor]
    ) -> tuple[list[Record], Container[int]]:
        """Return the records so far, and the ids of the tensors that this tape follows."""
        if self._builder is not None and not self._builder.open:
            raise _refusal(_BEGAN_INSIDE)
        _check_in_scope([*targets, *sources])
        heard = self._heard(targets, sources)
        if builders := _open_graphs(self._builder):
            given = {id(x) for builder in builders for x in builder.parameters if x.dtype.kind in "fc"}
            if any(
                id(x) in given and id(x) not in heard.followed for x in with_aliases([*targets, *sources])
            ):
                raise _refusal(_BEGAN_OUTSIDE)
        if not all(builder.open for builder in self._watched_in) and any(
            id(x) not in heard.followed and not isinstance(x._type, CellType) for x in sources
        ):
            raise _refusal(_WATCHED_INSIDE)
        if context.builder is None:
            return list(heard.records), heard.followed
        records, added = completed(list(heard.records), [*targets, *sources, *self._watched], heard.followed)
        return records, {*heard.followed, *map(id, added)}

    def _heard(self, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> Recorder:
        """A tape hears of a branch or loop only at its end, so add what those still open have done."""
        builders = _open_graphs(self._builder) if self._recording else []
        if not builders:
            return self._recorder
        inner = _records_in(builders)
        needed, known = set(map(id, targets)), set(map(id, sources))
        for record in reversed(inner):
            if any(id(y) in needed and id(y) not in known and y.dtype.kind in "fco" for y in record.outputs):
                needed.update(map(id, record.operands))
        for x in (x for builder in builders for x in builder.parameters):
            if id(x) in needed - known and x.dtype.kind in "fco" and not isinstance(x._type, CellType):
                raise _refusal(_BEGAN_OUTSIDE)
        heard = Recorder(self._recorder.watch_variables)
        heard.followed, heard.records = dict(self._recorder.followed), list(self._recorder.records)
        for record in inner:
            if heard.follows(record.operands):
                heard.add(record)
        return heard

    def _as_targets(self, structure: Any) -> list[Tensor]:
        """Convert the leaves. This tape must see a variable being read, even if it has stopped."""
        leaves = nest.flatten(structure)
        if all(isinstance(leaf, Tensor) for leaf in leaves):
            return leaves
        if any(leaf is None for leaf in leaves):
            raise TypeError("Argument `target` should be a tensor, or a structure of them, but has None.")
        others = tuple(tape for tape in context.tapes if tape is not self._recorder)
        with using(context.builder, (*others, self._recorder)):
            return [convert(x) for leaf in leaves for x in differentiable_parts(leaf)]


class GradientTape(_Tape):
    """Records operations on watched tensors and trainable variables, so that they can be differentiated.

    Unless it is `persistent`, a tape gives one gradient or Jacobian and then frees what it recorded.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        super().__init__(watch_accessed_variables)
        self._persistent, self._watch_accessed_variables = persistent, watch_accessed_variables
        self._recorder.is_used_once = not persistent
        self._spent = False
        self._spent_cells: list[Tensor] = []
        self._twins: Twins | None = None

    def __enter__(self) -> Self:
        if self._spent:
            self._start_afresh()
        return super().__enter__()

    def _start_afresh(self) -> None:
        self._recorder.release()
        self._watched, self._watched_in, self._twins = [], [], None
        self._recorder.watch_variables, self._spent = self._watch_accessed_variables, False

    def watch(self, tensor: Any) -> None:
        """Record operations on a tensor or variable, or on each one in a structure."""
        leaves = SOURCES.flatten(tensor, expand_composites=True)
        tensors = [as_source(x) for leaf in leaves for x in _options(leaf)]
        if context.builder is not None:
            # What a branch passed on unchanged is one tensor in eager mode, and is watched under both names.
            self._watch_inside([x._owner for x in tensors if type(x) is SymbolicTensor])
            tensors = other_names(tensors, _open_graphs(None))
            self._watched += tensors
            if self._builder is context.builder or not self._recording:
                self._twins = self._twins or Twins(context.builder)
                self._twins.link(tensors, self._recorder)
        self._recorder.follow(tensors)

    def _watch_inside(self, owners: Sequence[GraphBuilder]) -> None:
        """See to it that this tape will hear of the branches and loops that watched tensors belong to."""
        builders = _open_graphs(self._builder) if self._recording else []
        if not any(owner in builders for owner in owners):
            return
        if functions := [builder for builder in builders if builder.role == "function"]:
            self._watched_in += functions
        elif self._builder is not None:
            # Each of them captures this tensor, and so has an operand that the tape follows.
            with self._builder:
                anchor = ew.identity(0.0)
            self._recorder.follow([anchor])
            ew.identity(anchor)

    def watched_variables(self) -> tuple[Variable, ...]:
        """Return the variables that this tape watches, in the order of their first use."""
        return tuple(variables_among(self._spent_cells if self._spent else self._cells()))

    def _cells(self) -> list[Tensor]:
        followed = self._recorder.followed.values()
        return [x for x in followed if type(x) is not EagerTensor and isinstance(x._type, CellType)]

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leave the operations in a `with` block off this tape."""
        if self._spent:
            raise RuntimeError("Trying to stop recording a tape which is not recording.")
        self._check_can_interrupt("stop_recording")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forget all that was recorded and watched, and go on recording."""
        self._check_can_interrupt("reset")
        self._start_afresh()

    def _check_can_interrupt(self, method: str) -> None:
        if not self._recording:
            raise ValueError("Tape is not recording.")
        if context.builder is not self._builder:
            message = (
                f"`{method}` cannot be used in a branch, loop or function that is traced inside the tape's"
                " `with` block. Use `tf.stop_gradient`, or open the tape inside."
            )
            raise NotImplementedError(at_user_line(message))

    def _resolved(self, targets: Sequence[Tensor], sources: list[Tensor]) -> list[Tensor]:
        return sources if self._twins is None else self._twins.resolved(targets, sources)

    def _use(
        self, targets: Sequence[Tensor], sources: Sequence[Tensor]
    ) -> tuple[list[Record], Container[int]]:
        """Return the history for one derivative, which is the last unless this tape is persistent."""
        if self._spent:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients (or"
                " jacobians). Create it with `persistent=True` to ask for more."
            )
        history = self._history(targets, sources)
        # A branch may be traced more than once, and so may the other branch use the tape.
        if not self._persistent and not _open_graphs(self._builder):
            self.__exit__()
            self._spent, self._spent_cells = True, self._cells()
            self._recorder.release()
        return history

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: Any = NONE
    ) -> Any:
        """Return the gradient of the sum of `target` for each source, in the structure of `sources`.

        `output_gradients` weights the elements of the target. A source that is only gathered from gets
        `IndexedSlices`.
        """
        zeros = wants_zeros(unconnected_gradients)
        targets, leaves = self._as_targets(target), _source_leaves(sources)
        flat = self._resolved(targets, [as_source(x) for leaf in leaves for x in _options(leaf)])
        records, followed = self._use(targets, flat)
        # A target that is itself a source has a gradient even if it is not watched.
        sums = whole_gradients(records, targets, _seeds(targets, output_gradients), flat, followed)
        found = iter([to_user(sums, x, zeros) for x in flat])
        return SOURCES.pack_sequence_as(sources, [_gradient_of(leaf, found) for leaf in leaves])

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Return, for each source, the derivative of every element of `target` by every one of its own.

        The shape is the target's followed by the source's. With `experimental_use_pfor=False` the rows are
        computed one at a time, which takes less memory.
        """
        zeros = wants_zeros(unconnected_gradients)
        y, flat = self._as_target(target), _plain_sources(sources)
        flat = self._resolved([y], flat)
        records, followed = self._use([y], flat)
        found = jacobians(records, y, flat, followed, zeros=zeros, in_order=not experimental_use_pfor)
        return SOURCES.pack_sequence_as(sources, found)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Return the Jacobian of `target[i]` by `source[i]` for each `i`. The examples must be independent.

        An unconnected source gives zeros.
        """
        wants_zeros(unconnected_gradients)
        y, (x,) = self._as_target(target), _plain_sources(source)
        for shape in (y.shape, x.shape):
            if shape.rank is not None and shape.rank < 2:
                raise ValueError(f"Shape {shape} must have rank at least 2")
        if not y.shape[:1].is_compatible_with(x.shape[:1]):
            raise ValueError(
                f"Need first dimension of target shape ({y.shape}) and source shape ({x.shape}) to match."
            )
        (x,) = self._resolved([y], [x])
        records, followed = self._use([y], [x])
        in_order = not experimental_use_pfor
        return jacobians(records, y, [x], followed, zeros=True, per_example=True, in_order=in_order)[0]

    def _as_target(self, target: Any) -> Tensor:
        if nest.is_nested(target):
            raise TypeError("The target of a Jacobian must be one tensor. Join several with `tf.stack`.")
        return self._as_targets(target)[0]


def _gradient_of(leaf: Any, found: Iterator[Any]) -> Any:
    """Take the gradients for a source's `_options`, and return the one for the option that it is."""
    if type(leaf) is not choices.Choice:
        return next(found) if isinstance(leaf, (Tensor, Variable)) else with_parts(leaf, found)
    gradients = {id(option): next(found) for option in _options(leaf)}
    return choices.each(choices.without_none(leaf), lambda option: gradients[id(option)])


def _flat_parts(structure: Any) -> list[Any]:
    return [x for leaf in nest.flatten(structure) for x in differentiable_parts(leaf)]


def _seeds(targets: Sequence[Tensor], given: Any) -> list[Tensor | None]:
    weights = [None] * len(targets) if given is None else _flat_parts(given)
    if len(weights) != len(targets):
        raise ValueError(f"Got {len(weights)} output gradients for {len(targets)} targets.")
    return [seed(y, weight) for y, weight in zip(targets, weights)]


def _check_distinct(primals: Sequence[Tensor]) -> None:
    if len(set(map(id, primals))) < len(primals):
        raise ValueError("A tensor was specified as a primal multiple times. Sum its tangents instead.")


class ForwardAccumulator(_Tape):
    """Computes how results change when `primals` move in the direction of `tangents`."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        super().__init__(watch_variables=False)
        self._primals, given = (
            as_sources(_flat_parts(SOURCES.flatten(primals))),
            _flat_parts(SOURCES.flatten(tangents)),
        )
        _check_distinct(self._primals)
        if len(given) != len(self._primals):
            raise ValueError(f"Got {len(given)} tangents for {len(self._primals)} primals.")
        self._tangents = [seed(x, tangent) for x, tangent in zip(self._primals, given)]
        self._recorder.follow(self._primals)
        self._twins = None if context.builder is None else Twins(context.builder)
        if self._twins is not None:
            self._twins.link(self._primals, self._recorder)
        self._outer: tuple[Listener, ...] = ()

    def __enter__(self) -> Self:
        self._outer = context.tapes
        return super().__enter__()

    def jvp(self, primals: Any, unconnected_gradients: Any = NONE) -> Any:
        """Return the Jacobian-vector product for a tensor computed in the block, or for a structure."""
        zeros = wants_zeros(unconnected_gradients)
        targets = self._as_targets(primals)
        if self._twins is not None:
            _check_distinct(self._twins.resolved(targets, self._primals))
        records, _ = self._history(targets, self._primals)
        outer = self._outer if context.builder is self._builder else context.tapes
        # The backward pass is linear in its seeds, so its own gradient for them is the forward product.
        with using(context.builder, outer):
            seeds = [seed(y) for y in targets]
            present = [u for u in seeds if u is not None]
            with recording(present) as tape:
                sums = pull_back(records, targets, seeds, self._primals)
                pairs = [
                    (g, t) for x, t in zip(self._primals, self._tangents) if (g := sums.get(x)) is not None
                ]
            sums = pull_back(tape.records, [g for g, _ in pairs], [t for _, t in pairs], present)
            found = [None if u is None else sums.get(u) for u in seeds]
        products = [lists.zeros_like(y) if g is None and zeros else g for y, g in zip(targets, found)]
        remaining = iter(products)
        return nest.map_structure(lambda leaf: with_parts(leaf, remaining), primals)


def stop_gradient(input: Any, name: str | None = None) -> Any:
    """Return the same value, but as a constant to every derivative."""
    if isinstance(input, Composite) and not getattr(input, "is_tensor_like", False):
        return nest.map_structure(stop_gradient, input, expand_composites=True)
    return ew.stop_gradient(convert(input))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _graph_records(name: str, stops: Sequence[Tensor] = ()) -> list[Record]:
    if context.builder is None:
        raise RuntimeError(
            f"tf.{name} is not supported when eager execution is enabled. Use tf.GradientTape instead."
        )
    stopped = set(map(id, stops))
    for record in _records_in(_open_graphs(None)):
        read_ahead(record)
    return [r for r in _records_in(_open_graphs(None)) if not all(id(y) in stopped for y in r.outputs)]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = NONE,
) -> list[Any]:
    """Inside a `tf.function`, return the gradient of the sum of `ys` for each of `xs`. It needs no tape."""
    zeros = wants_zeros(unconnected_gradients)
    targets, sources = [convert(y) for y in _as_list(ys)], _plain_sources(xs)
    _check_in_scope([*targets, *sources])
    records = _graph_records("gradients", [] if stop_gradients is None else as_sources(stop_gradients))
    sums = whole_gradients(records, targets, _seeds(targets, grad_ys), sources)
    return [to_user(sums, x, zeros) for x in sources]


def hessians(
    ys: Any, xs: Any, gate_gradients: bool = False, aggregation_method: Any = None, name: str = "hessians"
) -> list[Tensor]:
    """Inside a `tf.function`, return the second derivatives of the sum of `ys` by each of `xs`."""
    found = []
    for x, slope in zip(_as_list(xs), gradients(ys, xs, unconnected_gradients="zero")):
        y, sources = convert(slope), [as_source(x)]
        found += jacobians(_graph_records("hessians"), y, sources, zeros=True)
    return found  # type: ignore[return-value]


EXPORTS = {
    "GradientTape": "GradientTape autodiff.GradientTape",
    "ForwardAccumulator": "autodiff.ForwardAccumulator",
    "stop_gradient": "stop_gradient",
    "gradients": "gradients",
    "hessians": "hessians",
}
