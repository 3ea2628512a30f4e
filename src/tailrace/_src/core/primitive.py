"""The record that describes one primitive."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

from tailrace._src.core import registry

Rule = Callable[..., Any]


class Effect(enum.Flag):
    """What a node does besides computing its outputs."""

    NONE = 0
    READ = enum.auto()  # Reads its first operand, a cell. Dropped if unused.
    WRITE = enum.auto()  # Writes its first operand, a cell.
    REPORT = enum.auto()  # Prints or raises.
    CALLBACK = enum.auto()  # Runs the user's Python, which may read and write any variable.


class Kind(enum.Enum):
    """The families of primitives that passes and back ends treat alike."""

    CONSTANT = enum.auto()  # Its result is one of its attributes.
    ELEMENTWISE = enum.auto()  # Works on each element alone, with NumPy's broadcasting.
    VIEW = enum.auto()  # Only moves elements.
    LIST = enum.auto()  # Makes a list, or takes one as its first operand.
    BRANCH = enum.auto()
    LOOP = enum.auto()
    MATRIX = enum.auto()  # Factors or solves. Its gradient may fail, and only small ones decompose.
    LIBRARY = enum.auto()  # NumPy or SciPy computes it, so native code calls `evaluate`.
    OTHER = enum.auto()


@dataclasses.dataclass(eq=False, slots=True)
class Primitive:
    """An operation that graphs are made of. Every rule also gets the attributes, as keywords."""

    name: str
    # Types of operands -> type of the result. Raises ShapeError or DTypeError.
    infer: Rule
    # Arrays -> array. It must not write to its operands, and may return a view of one.
    evaluate: Rule | None = None
    # Eager tensors -> tensor, or None. It spares the most used primitives `infer`. See `shortcuts.py`.
    shortcut: Rule | None = dataclasses.field(default=None, kw_only=True)
    # One rule for each operand, `rule(g, result, *operands)`, or None where no gradient flows.
    # Operands beyond the rules have no gradient. None instead of rules means that nobody wrote them,
    # and differentiating raises, or goes through the decomposition of a composite.
    gradient: Sequence[Rule | None] | None = None
    # Instead of `gradient`: `backward(record, gs, wanted, sums)` returns the gradient of every operand.
    backward: Rule | None = None
    # `aliases(position, *operands)` gives the positions of the operands that, in eager mode, an output may
    # be the very same tensor as. See `autodiff/origins.py`.
    aliases: Callable[..., frozenset[int]] | None = dataclasses.field(default=None, kw_only=True)
    # Whether these rules deal with a gradient that is absent on some paths. Otherwise `backprop` does.
    takes_absent: bool = False
    # See `primitives/batching.py`. An elementwise primitive needs none, and nor does a composite.
    batch: Rule | None = None
    # Makes this a composite: tensors -> tensors, by way of other primitives, after differentiation.
    # It may return None, before applying anything, to stay as it is.
    expand: Rule | None = None
    # For a primitive that holds graphs or functions: `restage(run, *operands)` applies it anew to
    # operands that may be eager or better known, using `run(graph, operands)` for its graphs.
    restage: Rule | None = None
    # Attributes that are tuples of sizes. An entry may be a scalar tensor: then `infer` sees None,
    # `evaluate` sees the integer, and the other rules see the tensor.
    sizes: tuple[str, ...] = ()
    effect: Effect = Effect.NONE
    # The result is a sequence.
    multiple: bool = False
    kind: Kind = Kind.OTHER
    # Whether it can fail on some values, even with static shapes.
    checks_values: bool = False
    # It cannot fail, even on shapes that are only known when it runs.
    never_fails: bool = False
    # The result is the first operand with a part changed, so a back end may change that in place.
    updates_first_operand: bool = False
    # Each result is storage of its own, which later nodes fill. Sharing one would force them to copy it.
    allocates: bool = False
    # On large eager operands, each rule in `gradient` runs as one kernel. It must return a whole tensor.
    fuses_gradient: bool = False
    # A library works long on it without Python's lock, so a dataset gives its elements to several threads.
    is_lengthy: bool = False
    # It holds a Python object, or is only ever seen by one transform, so no file may name it.
    is_private: bool = False

    def __post_init__(self) -> None:
        registry.register(self)

    @property
    def is_movable(self) -> bool:
        """Whether a node may be merged with an equal one, or taken out of a loop."""
        return not (self.effect or self.restage or self.allocates)

    def __repr__(self) -> str:
        return self.name
