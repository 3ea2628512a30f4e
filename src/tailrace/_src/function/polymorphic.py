"""`tf.function`. A call binds its arguments, makes their key, finds or makes a trace, and runs it."""

from __future__ import annotations

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from tailrace._src.autodiff.custom import MAX_NESTING, levels_for_caller
from tailrace._src.core.context import context
from tailrace._src.core.hooks import detours
from tailrace._src.core.tracebacks import hide_library_frames
from tailrace._src.function import arguments, keys
from tailrace._src.function.arguments import Mismatch, Signature, conform, with_examples
from tailrace._src.function.cache import TraceCache
from tailrace._src.function.concrete import ConcreteFunction, FunctionType, Parameter, concrete_function
from tailrace._src.function.keys import Call, CallKey
from tailrace._src.function.shortcuts import Callee
from tailrace._src.function.spec_names import has_names, named_trace
from tailrace._src.function.traces import Trace
from tailrace._src.function.tracing import Options, Request
from tailrace._src.values.module import Module

if TYPE_CHECKING:
    from tailrace._src.function.diagnostics.explain.report import Explanation

_EAGERLY = "run_functions_eagerly"


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make every `tf.function` call its Python function directly, for debugging, or stop doing so."""
    detours.set_shared(_EAGERLY, bool(run_eagerly))


def functions_run_eagerly() -> bool:
    """Whether `run_functions_eagerly` is on."""
    return _EAGERLY in detours.shared


class _State:
    """What a function learns from its calls. A method has one for each instance."""

    __slots__ = ("__weakref__", "cache", "fixed", "of_replicas", "signature")

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        # A decorator may change the arguments, so its own signature counts unless the user gave one.
        self.signature = Signature(function, options.name, options.input_signature is not None)
        self.cache = TraceCache()
        # The key and the arguments that `input_signature` stands for.
        self.fixed: tuple[CallKey, Sequence[Any]] | None = None
        self.of_replicas: weakref.WeakKeyDictionary[Any, _State] | None = None


class _Keeper(list[_State]):
    """Keeps a module's traces for as long as the module lives. A copy of the module starts without any."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _Keeper, ()


class Function(Callee):
    """A Python function that is traced into a graph once for each kind of arguments, and runs compiled."""

    # A method that is bound to an instance has its own slots, and shares the rest.
    __slots__ = ("__dict__", "__weakref__", "_python", "_state")

    def __init__(self, python_function: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.__name__ = options.name
        self.__isabstractmethod__ = getattr(python_function, "__isabstractmethod__", False)
        self._python, self._options = python_function, options
        self._state = _State(python_function, options)
        self._shortcuts = self._state.cache.shortcuts
        # By the id of an instance: its state, and the weak reference that removes the entry.
        self._methods: dict[int, tuple[Callable[[], _State | None], weakref.ref[Any]]] = {}
        # The classes in whose bodies it is a method.
        self._owners: tuple[type, ...] = ()

    def __set_name__(self, owner: type, name: str) -> None:
        if isinstance(self._python, types.FunctionType):
            self._owners += (owner,)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph for these arguments, tracing the function first if there is none."""
        try:
            if (
                self._shortcuts.opens
                and (y := self._shortcuts.serve_opened(args, kwargs)) is not NotImplemented
            ):
                return y
            if detours and functions_run_eagerly() and context.builder is None:
                return self._python(*args, **kwargs)
            if self._owners:
                self, args = self._with_instance(args)
            if detours and context.replica is not None and context.replica.num_replicas_in_sync > 1:
                self = self._for_replica(context.replica)
            call, cache = Call(), self._state.cache
            cache.calls += 1
            trace, inputs = self._find_trace(call, args, kwargs)
            operands = call.operands()
            # Only a call that comes again earns a shortcut.
            if (
                inputs is not None
                and not detours.hold_here()
                and trace.captures.is_steady(inputs)
                and cache.is_certain(trace)
                and self._state.signature.has_literal_defaults
            ):
                cache.shortcuts.add(trace, args, kwargs, operands, inputs, call.objects)
            return trace.run(operands, inputs)
        except Exception as error:
            hide_library_frames(error)
            raise

    def _for_replica(self, replica: Any) -> Function:
        """A replica has its own number and its own copies of variables, and so its own graphs."""
        if self._state.of_replicas is None:
            self._state.of_replicas = weakref.WeakKeyDictionary()
        states = self._state.of_replicas
        if replica not in states:
            states[replica] = _State(self._python, self._options)
        own = object.__new__(Function)
        own.__dict__, own._python, own._state = self.__dict__, self._python, states[replica]
        own._shortcuts = own._state.cache.shortcuts
        return own

    def _with_instance(self, args: tuple[Any, ...]) -> tuple[Function, tuple[Any, ...]]:
        """Turn `Base.method(instance, ...)` into a call of the method that is bound to that instance."""
        if type(self._python) is types.FunctionType and args and isinstance(args[0], self._owners):
            bound = self.__get__(args[0])
            if isinstance(bound, Function):
                return bound, args[1:]
        return self, args

    def _describe(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[CallKey, Sequence[Any]]:
        """Return the key of a call and the arguments to trace it with. `call` collects its operands."""
        parameters, values = self._state.signature.bind(args, kwargs)
        if self._options.input_signature is None:
            return tuple.__new__(CallKey, (parameters, call.keys(values))), values
        key, specs = self._fixed()
        try:
            if parameters is not key.parameters:
                raise Mismatch(
                    f"it takes ({', '.join(key.parameters.names)}), not ({', '.join(parameters.names)})"
                )
            for name, value, part in zip(parameters.names, values, key.parts):
                conform(call, value, part, name)
        except Mismatch as error:
            raise TypeError(f"Binding inputs to tf.function `{self.name}` failed: {error}.") from None
        if call.cells:
            specs = list(map(arguments.with_variables, specs, values, key.parts))
        if not call.abstract and any(map(vars, call.tensors)):
            call.tensors.clear()
            pairs = [
                arguments.conform_with_notes(call, *x)
                for x in zip(values, specs, key.parts, parameters.names)
            ]
            return CallKey(parameters, tuple(part for part, _ in pairs)), [spec for _, spec in pairs]
        return key, specs

    def _find_trace(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Trace, Sequence[Any] | None]:
        """Return the trace for a call, and the values of its inputs."""
        key, values = self._describe(call, args, kwargs)
        cache = self._state.cache
        if call.abstract or (detours and (context.tapes or context.builder)):
            cache.levels = max(cache.levels, MAX_NESTING if call.abstract else levels_for_caller())
        if not (trace := cache.find(key, call)) or (inputs := cache.inputs_of(trace)) is None:
            request = Request(self._python, self._options, key, values, call, cache.levels)
            trace, inputs = cache.obtain(request)
        if trace.levels < MAX_NESTING and context.untraced:
            context.untraced.is_used = True
        return trace, inputs

    def _trace_for(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Trace:
        """Return a trace for a call, with today's captured values in its graph."""
        return self._find_trace(call, args, kwargs)[0].snapshot()

    def _current_traces(self) -> list[Trace]:
        """Return the traces with today's captured values. A stale one is made again, if it can be."""
        found = []
        for trace in list(self._state.cache.traces.values()):
            is_repeatable = keys.is_repeatable(trace.key)
            if trace.captures.current() is not None and (trace.levels == MAX_NESTING or not is_repeatable):
                found.append(trace.snapshot())
            elif is_repeatable:
                args, kwargs = trace.key.parameters.unflatten(trace.specs)
                found.append(self.get_concrete_function(*args, **kwargs)._trace)
        return found

    def _fixed(self) -> tuple[CallKey, Sequence[Any]]:
        state = self._state
        if state.fixed is None:
            try:
                parameters, specs = state.signature.bind(with_examples(self.input_signature), {})
            except TypeError as error:
                raise TypeError(f"input_signature does not fit the parameters. {error}") from None
            state.fixed = CallKey(parameters, Call(abstract=True).keys(specs)), specs
        return state.fixed

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not hasattr(type(self._python), "__get__"):
            return self
        python = self._python.__get__(instance, owner)
        found = self._methods.get(id(instance))
        state = found[0]() if found else self._state_for(instance, python)
        if state is None:
            return types.MethodType(self, instance)
        bound = object.__new__(Function)
        bound.__dict__, bound._python, bound._state = self.__dict__, python, state
        bound._shortcuts = state.cache.shortcuts
        return bound

    def _state_for(self, instance: Any, method: Callable[..., Any]) -> _State | None:
        """Begin the traces of a method for one instance, unless that cannot be held weakly."""
        methods, address = self._methods, id(instance)
        try:
            watch = weakref.ref(instance, lambda _: methods.pop(address, None))
        except TypeError:
            return None
        state = _State(method, self._options)
        if not isinstance(instance, Module):
            return methods.setdefault(address, (lambda: state, watch))[0]()
        # A graph's callbacks may refer to the module. If the module owns the graph, both can be collected.
        vars(instance).setdefault("_traced_methods", _Keeper()).append(state)
        return methods.setdefault(address, (weakref.ref(state), watch))[0]()

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Return the graph for these arguments, in which a `TensorSpec` may stand for a tensor."""
        try:
            self, args = self._with_instance(args)
            if context.replica is not None and context.replica.num_replicas_in_sync > 1:
                self = self._for_replica(context.replica)
            if self.input_signature is not None and not args and not kwargs:
                args = self.input_signature
            call = Call(abstract=True)
            args, kwargs = with_examples((args, kwargs))
            trace = self._trace_for(call, args, kwargs)
            if self.input_signature is None and not has_names(trace, call):
                key, values = self._describe(call := Call(abstract=True), args, kwargs)
                trace = named_trace(trace, Request(self._python, self._options, key, values, call))
            cells = [cell for _, cell in call.cells.values()]
            return concrete_function(trace, cells if trace.pinned else None)
        except Exception as error:
            hide_library_frames(error)
            raise

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Report what the compiler makes of this call, and which lines take its time.

        The graph is run, but variables and random state stay as they are, and nothing is printed or logged.
        """
        from tailrace._src.function.diagnostics.explain.gather import explain

        try:
            self, args = self._with_instance(args)
            return explain(lambda call: self._trace_for(call, args, kwargs))
        except Exception as error:
            hide_library_frames(error)
            raise

    @property
    def name(self) -> str:
        """The name of the Python function."""
        return self._options.name

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function that was decorated."""
        return self._python

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        """The specs that every call must fit, if there are any."""
        return self._options.input_signature

    @property
    def function_type(self) -> FunctionType:
        """The parameters, with the types that `input_signature` gives them."""
        specs = iter(self.input_signature or ())
        return FunctionType(
            [
                Parameter(p.name, p.kind, default=p.default, annotation=next(specs, p.empty))
                for p in self._state.signature.python.parameters.values()
            ]
        )

    @property
    def __signature__(self) -> inspect.Signature:
        return self._state.signature.python

    def experimental_get_tracing_count(self) -> int:
        """Return how many graphs have been made of this function."""
        return self._state.cache.trace_count

    def retrace_reasons(self) -> list[str]:
        """Say for each trace, oldest first, how its call differed from those before."""
        return list(self._state.cache.reasons)

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """Show the type of each graph that is kept."""
        graphs = [ConcreteFunction(trace, None) for trace in list(self._state.cache.traces.values())]
        return "\n\n".join(graph.pretty_printed_signature(verbose) for graph in graphs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self._state is other._state

    def __hash__(self) -> int:
        return id(self._state)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if isinstance(self._python, types.MethodType) and self._python is not vars(self)["__wrapped__"]:
            return getattr, (self._python.__self__, self.name)
        module = inspect.getmodule(self._python)
        if getattr(module, self.name, None) is self:
            return str(self.name)
        return Function, (self._python, self._options)

    def __repr__(self) -> str:
        return f"<tf.function {self.name} at 0x{id(self._state):X}>"


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


@overload
def function(func: Callable[..., Any], *args: Any, **options: Any) -> Function: ...
@overload
def function(func: None = None, *args: Any, **options: Any) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    func: Callable[..., Any] | None = None,
    input_signature: Any = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
    *,
    on_stale: str = "retrace",
) -> Any:
    """Compile a function: trace it into a graph for each kind of arguments, and run that as native code.

    `input_signature` fixes one kind, as specs. `reduce_retracing` lets shapes that have varied be unknown.
    `autograph=False` leaves Python's control flow unconverted. `jit_compile=True` raises if a graph cannot
    be compiled. The function follows the Python values that it reads from outside. With `on_stale` as
    "warn" or "ignore" it keeps those that it was traced with, as TensorFlow does.
    """
    if on_stale not in ("warn", "retrace", "ignore"):
        raise ValueError(f'`on_stale` must be "warn", "retrace" or "ignore", got {on_stale!r}.')
    specs = arguments.checked_signature(input_signature)
    must_compile = bool(experimental_compile if jit_compile is None else jit_compile)
    relaxed = bool(reduce_retracing or experimental_relax_shapes)

    def decorate(target: Callable[..., Any]) -> Function:
        if not callable(target):
            raise TypeError(f"{target!r} is not a callable object")
        return Function(target, Options(_name_of(target), specs, autograph, must_compile, relaxed, on_stale))

    return decorate if func is None else decorate(func)


EXPORTS = {
    "Function": "types.experimental.PolymorphicFunction types.experimental.GenericFunction",
    "function": "function",
    "functions_run_eagerly": "config.functions_run_eagerly config.experimental_functions_run_eagerly",
    "run_functions_eagerly": "config.run_functions_eagerly config.experimental_run_functions_eagerly",
}
