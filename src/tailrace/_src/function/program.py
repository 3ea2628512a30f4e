"""A traced graph, with all that is needed to run it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tailrace._src.core import errors
from tailrace._src.core.context import at_user_line, attributed_to, using
from tailrace._src.core.garbage import collecting_seldom
from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.hooks import detours
from tailrace._src.core.placement import HOST, thread
from tailrace._src.core.source import located
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tracebacks import warn
from tailrace._src.core.types import ListType, TensorType, Type
from tailrace._src.function import flat_lists, speculation
from tailrace._src.function.speculation import Runner
from tailrace._src.interpreter import interpret
from tailrace._src.passes.optimize import optimize
from tailrace._src.primitives.control.unknown_rank import DEFERRED

if TYPE_CHECKING:
    from tailrace._src.native.executable import Executable

# The most versions of one graph that are kept, for different ranks or shapes.
_MOST_VERSIONS = 64
# Compiling this many for a device earns a warning.
_MANY_VERSIONS = 32


class RetracingWarning(UserWarning):
    """A function is traced for most of its calls, which is slow."""


def has_deferred(graph: Graph) -> bool:
    """Whether a graph has an operation that waits to learn a rank or a size."""
    return any(node.primitive is DEFERRED for node in graph.walk())


def _ranked(declared: Type, x: Tensor) -> Type:
    """Return the type that a parameter is compiled for, given its operand."""
    if type(declared) is not TensorType:
        return x._type
    return TensorType(declared.dtype, (None,) * x._value.ndim) if declared.shape is None else declared


class Program:
    """Runs a closure on eager operands: one EagerTensor or Cell for each of its own parameters.

    It is compiled on the first call. Unknown sizes are arguments of the code, and unknown ranks are not: so
    there is a version for each combination of ranks. It runs on the host, whatever `tf.device` says.
    """

    def __init__(self, closure: Closure, name: str, must_compile: bool = False) -> None:
        self.closure, self.name, self.must_compile = closure, name, must_compile
        graph, captured = closure
        self._types = [x._type for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        self._is_ranked = all(type(t) is not ListType and t.shape is not None for t in self._types)
        # Some operations need to know sizes too, such as the length of a vector of axes.
        self._needs_shapes = False
        self._versions: dict[Any, Runner] = {}
        # The code and its last operands, if one version serves every call with no help from Python.
        self.direct: tuple[Executable, Sequence[Tensor]] | None = None
        self._interprets = False
        # None turns speculation off.
        self.ranks: speculation.SeenRanks | None = speculation.SeenRanks()

    @property
    def is_native(self) -> bool:
        """Whether it has run, and only as native code on the host."""
        return bool(self._versions) and not self._interprets

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Run the graph. No tape sees it."""
        if self.direct:
            return self.direct[0]([*operands, *self.direct[1]])
        types = self._types_for(operands)
        if (runner := self._versions.get(types)) is None:
            with using(None), attributed_to(None), collecting_seldom():
                optimized = optimize(self.closure, types)
                if not self._needs_shapes and has_deferred(optimized.graph):
                    exact = optimize(self.closure, shaped := tuple(x._type for x in operands))
                    if not has_deferred(exact.graph):
                        self._needs_shapes, types, optimized = True, shaped, exact
                runner = self._compile(optimized)
            if len(self._versions) >= _MOST_VERSIONS:
                self._versions.clear()
            self._versions[types] = runner
        return runner(operands)

    def _types_for(self, operands: Sequence[Tensor]) -> tuple[Type, ...]:
        if self._needs_shapes:
            return tuple(x._type for x in operands)
        return tuple([_ranked(t, x) for t, x in zip(self._types, operands, strict=True)])

    def _executable(self, graph: Graph) -> Executable:
        from tailrace._src.native.executable import Executable

        return Executable(graph)

    def _compile(self, closure: Closure) -> Runner:
        graph, captured = closure
        if self.ranks is None or not speculation.can_gain(graph):
            return self._general(closure)
        types = [x._type for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        return speculation.Speculation(closure, types, self.ranks, self._native, self._general)

    def _native(self, closure: Closure) -> Runner:
        graph, captured = closure
        given, returned = ([x._type for x in xs] for xs in (graph.parameters, graph.results))
        if any(map(flat_lists.is_flattened, given + returned)):
            flat = self._executable(optimize(*flat_lists.with_flat_lists(graph)).graph)
            return lambda xs: flat_lists.unflatten(
                flat(flat_lists.flatten([*xs, *captured], given)), returned
            )
        executable = self._executable(graph)
        # What is compiled after the first version may be only the rest of one run.
        if self._is_ranked and not self._needs_shapes and not self._versions and executable.is_direct:
            self.direct = executable, captured
        return lambda operands: executable([*operands, *captured])

    def _general(self, closure: Closure) -> Runner:
        from tailrace._src.native.jit.linker import UnsupportedError

        try:
            return self._native(closure)
        except UnsupportedError as error:
            message = located(f"`{self.name}` cannot be compiled, because {error}.", error.source)
            if self.must_compile:
                raise errors.invalid(message) from None
            self._interprets = True
            warn(errors.FallbackWarning(f"{message}\nIt runs on the interpreter, which is far slower."))
            return lambda operands: interpret(closure.graph, [*operands, *closure.captured])


class PlacedProgram(Program):
    """A program that obeys `tf.device`, around the call and inside the graph.

    XLA needs every size, so off the host there is a version for each combination of shapes.
    """

    def __init__(self, closure: Closure, name: str, must_compile: bool = False) -> None:
        super().__init__(closure, name, must_compile)
        self.leaves_host = any(node.placement.device not in (None, HOST) for node in closure.graph.walk())
        self._splits: dict[Any, tuple[Runner, list[Tensor]]] = {}
        self._has_warned = False

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """Run the graph. No tape sees it."""
        if not self.leaves_host and (not detours or thread.device == HOST):
            return Program.__call__(self, operands)
        types = tuple([x._type for x in operands])
        if (found := self._splits.get((thread.device, types))) is None:
            found = self._splits[thread.device, types] = self._split(types)
            if len(self._splits) > _MOST_VERSIONS:
                self._splits.pop(next(iter(self._splits)), None)
            self._has_compiled(len(self._splits))
        runner, captured = found
        return runner([*operands, *captured])

    def _split(self, types: Sequence[Type]) -> tuple[Runner, list[Tensor]]:
        from tailrace._src.xla.split import Splitter, specialise
        from tailrace._src.xla.values import Caller

        def on_host(part: Graph) -> Runner:
            return Program(Closure(part, []), self.name, self.must_compile)

        with using(None), attributed_to(None):
            graph, captured = specialise(self.closure, types)
            caller = Caller(self.name, on_host, self._has_compiled)
            return Splitter(caller, thread.device).runner(graph), captured

    def _has_compiled(self, count: int) -> None:
        if count >= _MANY_VERSIONS and not self._has_warned:
            self._has_warned = True
            message = (
                f"`{self.name}` has been compiled {count} times, because XLA needs new code for each"
                " combination of sizes. Pad the data to a few sizes, or run it on the CPU."
            )
            warn(RetracingWarning(at_user_line(message)))


EXPORTS = {"RetracingWarning": "RetracingWarning"}
