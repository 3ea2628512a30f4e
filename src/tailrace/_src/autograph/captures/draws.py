"""Draws from the random generators of Python and NumPy, which a graph must make anew on each call.

A draw may be set-up on first use, such as a variable's initial value. So a function's first trace really
makes those that are outside its branches and loops, and it is then traced again. The draws that come again
are *staged*: the graph calls the generator when it runs. One that the function has seeded gives the same
numbers on each call, so its draws are constants.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence, Sized
from typing import Any

from tailrace._src.autograph.captures import generator_states as states
from tailrace._src.autograph.captures.reads import is_symbolic
from tailrace._src.autograph.state.tracing import refusal
from tailrace._src.autograph.values.numbers import INT, Number
from tailrace._src.autograph.values.staged_arrays import leaves_of, staged_call
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, current_line, using
from tailrace._src.core.errors import OperatorNotAllowedInGraphError
from tailrace._src.core.source import Source, located
from tailrace._src.core.tracebacks import warn
from tailrace._src.primitives.control.effects import callback

SEEDING = ("seed", "setstate", "set_state")
_NOT_DRAWS = ("getstate", "get_state", "spawn")
_MAKERS = frozenset(
    "default_rng RandomState Random Generator SeedSequence PCG64 PCG64DXSM MT19937 Philox SFC64".split()
)
# The packages whose functions may draw from the global generators, or from one that an object holds.
_DRAWING = ("scipy", "pandas", "sklearn", "skimage", "statistics")
_ADVICE = {
    "tf.random.normal": "normal randn standard_normal gauss normalvariate multivariate_normal lognormal",
    "tf.random.shuffle": "shuffle permutation permuted sample",
    "tf.random.categorical": "choice choices multinomial",
    "tf.random.gamma": "gamma standard_gamma gammavariate beta betavariate dirichlet exponential",
    "tf.random.poisson": "poisson",
    "tf.random.stateless_binomial": "binomial",
}


class Policy(enum.Enum):
    """Which draws are staged."""

    NONE = enum.auto()
    IN_CONTROL_FLOW = enum.auto()
    ALL = enum.auto()


def _advice(name: str) -> str:
    return next((call for call, names in _ADVICE.items() if name in names.split()), "tf.random.uniform")


class Draws:
    """The draws of one trace. `builder` is the function's own graph."""

    def __init__(self, policy: Policy, builder: GraphBuilder | None = None, promoted: Sized = ()) -> None:
        self.policy, self._builder = policy, builder
        # The captured values that have stand-ins so far. None of them must become the size of a draw.
        self.promoted = promoted
        # The name and line of each draw outside control flow that was really made, and of each staged one.
        self.made: list[tuple[str, Source | None]] = []
        self.staged: list[tuple[str, Source | None]] = []
        self.staged_outside_control_flow = 0
        self.staged_generators: dict[int, Any] = {}
        # The generators that were drawn from, or may have been, with their states before that.
        self._before: dict[int, tuple[Any, bytes]] = {}
        self._unconverted: dict[int, tuple[Any, bytes]] = {}
        # What `get_state` gave for generators that were not seeded. Putting it back is no seeding.
        self._unseeded_states: list[Any] = []
        # The generators that the trace has seeded, with the graph that it did so in.
        self._seeded: dict[int, tuple[Any, GraphBuilder | None]] = {}

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a library's function, which may seed a generator or draw from one."""
        name = getattr(function, "__name__", "")
        generator = states.generator_of(function)
        if generator is None and name not in _MAKERS:
            return self._call_indirect(function, name, args, kwargs)
        if generator is None or name in _NOT_DRAWS:
            result = function(*args, **kwargs)
            if generator is None and self._are_seeds([*args, *kwargs.values()]):
                self._seeded[id(result)] = result, context.builder
            elif generator is not None and id(generator) not in self._seeded:
                self._unseeded_states.append(result)
            return result
        if name in SEEDING:
            result = function(*args, **kwargs)
            self._seeded.pop(id(generator), None)
            if self._are_seeds([*args, *kwargs.values()]):
                self._seeded[id(generator)] = generator, context.builder
            return result
        if self.is_real(generator) and not any(map(is_symbolic, leaves_of((tuple(args), kwargs)))):
            self._note_real(generator, name)
            return function(*args, **kwargs)
        return self._staged(generator, function, name, args, kwargs)

    def _note_real(self, generator: Any, name: str, state: bytes | None = None) -> None:
        if id(generator) not in self._seeded:
            self._before.setdefault(id(generator), (generator, state or states.state_of(generator)))
            self.made.append((name, current_line()))

    def _call_indirect(self, function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a function that is no generator's method. It has drawn if the state of one has moved on."""
        before = [(x, states.state_of(x)) for x in _reachable(function, [*args, *kwargs.values()])]
        result = function(*args, **kwargs)
        for generator, state in before:
            if states.state_of(generator) != state:
                if not self.is_real(generator):
                    states.set_state(generator, state)
                    return self._staged(generator, function, name, args, kwargs)
                self._note_real(generator, name, state)
        return result

    def has_numbers(self) -> bool:
        """Whether a Number may be one that the user's code takes for an ordinary one, and gives to NumPy."""
        return bool(self.staged or self.promoted)

    def _are_seeds(self, values: list[Any]) -> bool:
        def is_seed(value: Any) -> bool:
            has_state = type(value).__name__ in _MAKERS
            is_put_back = any(value is state for state in self._unseeded_states)
            return id(value) in self._seeded if has_state else value is not None and not is_put_back

        return bool(values) and is_seed(values[0])

    def is_real(self, generator: Any) -> bool:
        """Whether a draw from a generator is made now."""
        if self.policy is Policy.NONE:
            return True
        if seeded := self._seeded.get(id(generator)):
            return seeded[1] is context.builder
        return self.policy is Policy.IN_CONTROL_FLOW and context.builder is self._builder

    def will_stage(self, generator: Any) -> None:
        """Hear that the graph draws from a generator. If the trace has seeded it, so must the graph."""
        self.staged_generators[id(generator)] = generator
        if seeded := self._seeded.pop(id(generator), None):
            state, builder = states.state_of(generator), seeded[1]

            def seed() -> list[Any]:
                states.set_state(generator, state)
                return []

            with using(builder if builder and builder.open else context.builder):
                callback(seed, [], [])

    def _staged(self, generator: Any, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        self.staged.append((name, current_line()))
        self.staged_outside_control_flow += context.builder is self._builder
        self.will_stage(generator)
        has_size = any(type(x) is Number and x.width is INT for x in leaves_of((tuple(args), kwargs)))
        state = states.state_of(generator)
        try:
            if name == "shuffle" or "out" in kwargs or (has_size and self.promoted):
                raise refusal("A graph cannot change a Python object when it runs.")
            return staged_call(function, args, kwargs)
        except OperatorNotAllowedInGraphError as error:
            raise self.refusal() from error
        finally:
            states.set_state(generator, state)

    def refusal(self) -> OperatorNotAllowedInGraphError:
        """Make the error for a trace that cannot do without the value of a staged draw."""
        name, source = self.staged[-1]
        message = (
            f"A graph draws from `{name}` anew on each call, so the numbers are not known while the function"
            f" is traced, and it cannot use them in this way. Use `{_advice(name)}` and TensorFlow's"
            " operations, or draw outside the function and pass the result as an argument."
        )
        return refusal(message, source)

    def unseen_refusal(self, function: str) -> OperatorNotAllowedInGraphError:
        """Make the error for a draw in code that is not converted."""
        return refusal(
            f"`{function}` draws from `random` or `np.random` in code that AutoGraph does not convert, so its"
            " graph would repeat the same numbers on each call. Use `tf.random.uniform`, `tf.random.normal`"
            " or another function of `tf.random`, or pass the numbers as an argument."
        )

    def warn_of_frozen(self, category: type[Warning]) -> None:
        """Warn if the graph keeps numbers that were drawn for it."""
        for name, source in self.made[:1]:
            message = f"The graph keeps the numbers that `{name}` gave while tracing. Use `{_advice(name)}`."
            warn(category(located(message, source)))

    def watch(self, generators: Iterable[Any]) -> None:
        """Hear that code which is not converted can reach these generators."""
        for generator in generators:
            if id(generator) not in self._unconverted and id(generator) not in self._seeded:
                self._unconverted[id(generator)] = generator, states.state_of(generator)

    def were_unseen(self) -> bool:
        """Whether code that is not converted has drawn."""
        return any(states.state_of(generator) != state for generator, state in self._unconverted.values())

    def undo(self) -> None:
        """Put the generators back as they were before the draws that were made."""
        for generator, state in self._before.values():
            states.set_state(generator, state)


def _reachable(function: Any, arguments: Sequence[Any]) -> list[Any]:
    """Return the generators that a library's function may draw from."""
    found = list(map(states.generator_of, arguments))
    if str(getattr(function, "__module__", "")).partition(".")[0] in _DRAWING:
        owner = getattr(function, "__self__", None)
        found += [
            *states.global_generators(),
            getattr(owner, "random_state", None),
            getattr(owner, "rng", None),
        ]
    return list({id(x): x for x in found if states.is_generator(x)}.values())
