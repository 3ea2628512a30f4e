"""Turns a graph into a pure function for JAX, and finds the fewest values that its code must depend on."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tailrace._src.core.context import using
from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.tensor import Array, SymbolicTensor
from tailrace._src.core.types import CellType
from tailrace._src.xla.devices import settings
from tailrace._src.xla.evaluate import FITS, OK, Evaluator
from tailrace._src.xla.rules import lists
from tailrace._src.xla.shapes.loop_bounds import Hints
from tailrace._src.xla.values import NotInXlaError, Value, both, is_known

_PRODUCTS_ONLY = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"


@dataclasses.dataclass(eq=False)
class Staged:
    """A graph as a pure function. It returns the results, the new values of the cells, and two flags."""

    graph: Graph
    # By position, the operands that are not passed.
    frozen: dict[int, Any]
    # By id, values of the graph that are known.
    pinned: dict[int, Any] = dataclasses.field(default_factory=dict)
    hints: Hints = dataclasses.field(default_factory=Hints)
    slack: int = 1
    # The cells whose new value is the old one if a flag is false.
    restored: Sequence[int] = ()
    # Whether to count every loop for the hints.
    counts: bool = False
    growing: Node | None = None

    def __call__(self, *unknown: Value) -> tuple[list[Value], list[Value], list[Value]]:
        """A flag that is certain to hold is None."""
        rest, parameters = iter(unknown), self.graph.parameters
        values = [self.frozen[i] if i in self.frozen else next(rest) for i in range(len(parameters))]
        cells = {i: values[i] for i, x in enumerate(parameters) if type(x._type) is CellType}
        evaluator = Evaluator(cells, self.pinned, self.hints, self.slack, self.counts)
        # The rules rely on these, whatever the user's own JAX code asks for.
        with using(None), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            results = evaluator.run(self.graph, [i if i in cells else x for i, x in enumerate(values)])
            state, self.growing = evaluator.state, evaluator.growing
            for i in self.restored:
                state[i] = evaluator.updates.undone_unless(both(state[OK], state[FITS]), state[i], cells[i])
        flags = [None if is_known(state[key]) and state[key] else state[key] for key in (OK, FITS)]
        return list(map(lists.keeping_sizes, results)), [state[i] for i in sorted(self.graph.written)], flags


class Draft(NamedTuple):
    """A trace. Its function returns the new values of the cells, the results and the flags."""

    traced: Any
    growing: Node | None

    def compile(self) -> Any:
        """Return the code."""
        # XLA would otherwise skip the rounding of a cast to half precision and back.
        options: dict[str, Any] = {"xla_allow_excess_precision": False}
        if jax.__version_info__ < (0, 12, 2):
            # The CPU client's library for reductions loses a NaN in a large maximum, minimum or pool.
            options["xla_cpu_experimental_ynn_fusion_type"] = _PRODUCTS_ONLY
        if settings.is_deterministic:
            options["xla_gpu_deterministic_ops"] = True
        try:
            lowered = self.traced.lower()
        except NotImplementedError as error:
            raise NotInXlaError(f"needs what JAX lacks for this device ({error})") from None
        try:
            return lowered.compile(options)
        except jax.errors.JaxRuntimeError as error:
            if not str(error).startswith("UNIMPLEMENTED"):
                raise
            raise NotInXlaError(f"needs what XLA lacks for this device ({error})") from None


class Stager:
    """Traces one graph for one device. The cells in `donated` get their new values in their old memory."""

    def __init__(self, graph: Graph, device: Any, donated: Sequence[int]) -> None:
        self._graph, self._donated, self.hints = graph, tuple(donated), Hints()
        self._sharding = jax.sharding.make_single_device_sharding(device)

    def trace(self, arguments: Sequence[Value], known: dict[int, Array], slack: int) -> Draft:
        """Trace with these values known, by id."""
        staged = Staged(self._graph, {}, known, self.hints, slack, self._donated)

        def main(*operands: Value) -> Any:
            # JAX gives a donated buffer to the first output of its shape.
            results, contents, flags = staged(*operands)
            return contents, results, flags

        where = self._sharding
        function = jax.jit(main, in_shardings=where, out_shardings=where, donate_argnums=self._donated)
        return Draft(function.trace(*arguments), staged.growing)

    def learn(self, arguments: Sequence[Value], known: dict[int, Array]) -> bool:
        """Count the loops of this call. Return whether the hints have changed."""
        before = dict(self.hints.trips), dict(self.hints.cases)
        written = [(i, arguments[i]) for i in self._graph.written]
        counters = {i: np.array(x) for i, x in written if x.shape == () and x.dtype.kind == "i"}
        staged = Staged(self._graph, counters, known, self.hints, counts=True)
        jax.eval_shape(staged, *(x for i, x in enumerate(arguments) if i not in counters))
        return before != (self.hints.trips, self.hints.cases)

    def trace_with_fewest(
        self, arguments: Sequence[Value], known: dict[int, Array], sizes: list[SymbolicTensor], slack: int
    ) -> tuple[Draft, list[SymbolicTensor]]:
        """Trace with as few of `sizes` known as will do. A later one is kept rather than its source."""

        def without(some: Sequence[SymbolicTensor]) -> tuple[Draft, list[SymbolicTensor]]:
            freed = set(map(id, some))
            fewer = [x for x in sizes if id(x) not in freed]
            return self.trace(arguments, {id(x): known[id(x)] for x in fewer}, slack), fewer

        draft, waiting = None, [sizes]
        while waiting:
            some = waiting.pop()
            try:
                draft, sizes = without(some)
            except NotInXlaError:
                if draft is None:
                    draft, _ = without(())
                if half := len(some) // 2:
                    waiting += [some[half:], some[:half]]
        assert draft is not None
        return draft, sizes
