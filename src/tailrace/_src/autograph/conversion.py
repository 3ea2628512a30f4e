"""Where the rest of the library enters converted code."""

from __future__ import annotations

import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tailrace._src.autograph import upcalls
from tailrace._src.autograph.libraries import is_library_file
from tailrace._src.autograph.rewrite import functions, pipeline
from tailrace._src.autograph.runtime import builtins, calls, failures, folds, merging, namespace
from tailrace._src.autograph.state.tracing import UNBOUND, Unreachable, active, new_tracing, real_text
from tailrace._src.autograph.values import choices, layouts, packing, runtime_lists, trees
from tailrace._src.core.builder import GraphBuilder
from tailrace._src.core.context import context, using
from tailrace._src.core.primitive import Effect
from tailrace._src.core.source import LIBRARY
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.tree import Composite
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.replay import replay

_USE_FUNCTIONS = "use `tf.cond` or `tf.while_loop`."

upcalls.namespace = namespace
upcalls.converted = calls.converted
upcalls.branch = merging.branch
upcalls.list_methods = {
    "extend": folds.extend,
    "count": builtins.count,
    "index": builtins.index,
    "__eq__": builtins.are_equal,
    "__mul__": folds.repeated,
}


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that runs the converted form of any callable, while a graph is built."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with contextlib.nullcontext() if active.tracing.recording else new_tracing(True):
            tracing, builder = active.tracing, context.builder
            is_callback, tracing.is_running = tracing.is_running, True
            try:
                result = calls.converted(function)(*args, **kwargs)
                return result if is_callback else _exported(result)
            except Unreachable:
                # The graph raises before it would return anything, and so does a graph that calls it.
                if not is_callback and builder and builder.parent and _run_so_far(builder):
                    raise
                return None
            except RecursionError as error:
                raise error if is_callback else failures.explained(error) from None
            except Exception as error:
                if not is_callback and builder and failures.is_deliberate(error):
                    _run_so_far(builder)
                raise
            finally:
                tracing.is_running = is_callback

    return run


def _run_so_far(builder: GraphBuilder) -> bool:
    """Let the call being traced have the effects that came before its error, if there is such a call."""
    arguments, outer = builder.arguments, builder.parent
    if arguments is None or any(id(x) not in arguments for x in builder.parameters):
        return False
    if any(node.effect & ~Effect.READ for node in builder.nodes):
        operands = [arguments[id(x)] for x in builder.parameters]
        graph, captured = builder.finish([])
        with using(outer):
            replay(graph, [*operands, *captured])
    return True


def maybe_converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a callback of the user's, converted if the function being traced is."""
    if context.builder is None or not active.tracing.enabled:
        return function
    return functools.update_wrapper(converted(function), function, updated=())


@contextlib.contextmanager
def converting_callees(enabled: bool) -> Iterator[None]:
    """Say whether what a block calls is converted."""
    tracing = active.tracing
    outer, tracing.enabled = tracing.enabled, enabled
    try:
        yield
    finally:
        tracing.enabled = outer


def why_unconverted() -> str:
    """Say why the innermost code of the user's is not converted, and what to do."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    code = next((x for x in codes if not x.co_filename.startswith(LIBRARY)), None)
    if not active.tracing.enabled or code is None:
        off = "AutoGraph is off here (`autograph=False` or `do_not_convert`)."
        return f"{off} Turn it on, or {_USE_FUNCTIONS}"
    name = f"`{code.co_name}`"
    if reason := functions.reason_for(code):
        return f"AutoGraph could not convert {name}: {reason}, or {_USE_FUNCTIONS}"
    if is_library_file(code.co_filename):
        return f"{name} belongs to a library, which AutoGraph does not convert. Give it Python values."
    if pipeline.is_converted(code):
        return "Code that is not Python asked for its truth. Test it with `if`, or use `tf.where`."
    return (
        f"AutoGraph did not convert {name}, because unconverted code called it. Call it directly, decorate it"
        f" with `tf.function`, or {_USE_FUNCTIONS}"
    )


class _ReturnedList(Composite):
    """A run-time list on its way out of a function."""

    def __init__(self, element: layouts.Layout, parts: Sequence[Tensor]) -> None:
        self._element, self._parts = element, list(parts)

    def _components(self) -> list[Tensor]:
        return self._parts

    def _with_components(self, components: Sequence[Any]) -> Any:
        return runtime_lists.rebuilt(self._element, components)


def _exported(value: Any) -> Any:
    """Return a result in a form that the tracer can take apart."""
    if (isinstance(value, Tensor) and not vars(value)) or value is None:
        return value
    described = trees.describe(value)
    for part in layouts.objects_in(described):
        runtime_lists.seen(part)
    return _export(described, False)


def _export(layout: layouts.Layout, is_inside: bool, is_entry: bool = False) -> Any:
    """The tracer converts leaves to tensors, but not those `is_inside` one of our own composites."""
    if isinstance(layout, layouts.ListOf):
        assert layout.value is not None
        return _ReturnedList(layout.element, [layout.value.count, *layout.value.columns])
    if isinstance(layout, layouts.Either):
        return _export_choice(choices.narrowed(layouts.value_of(layout)), is_inside, is_entry)
    for name, note in layouts.notes_of(layout).items():
        vars(layouts.value_of(layout))[name] = _export_note(note)
    if not isinstance(layout, layouts.StructOf):
        value = real_text(layouts.value_of(layout))
        return convert(value) if is_inside and value is not None and value is not UNBOUND else value
    if layout.is_composite:
        return layout.template
    is_partial = id(layout.template) in active.tracing.partial
    count = len(layout.parts) - len(layout.form.attributes)
    parts = [_export(part, is_inside or is_partial, is_partial) for part in layout.parts[:count]]
    parts += map(_export_note, layout.parts[count:])
    if is_partial:
        return choices.ReturnedDict(dict(zip(layout.form.names or (), parts)))
    return packing.rebuilt(layout, parts) if is_inside or layouts.has_choice(layout) else layout.template


def _export_note(layout: layouts.Layout) -> Any:
    """Export an attribute that is not a field, in which Python values stay as they are."""
    if not isinstance(layout, layouts.Either):
        return _export(layout, False)
    assert layout.which is not None
    return choices.Returned(layout.which, [_export(option, False) for option in layout.options])


def _export_choice(value: Any, is_inside: bool, is_entry: bool) -> Any:
    if not is_entry:
        value = choices.bound(value, AttributeError, "The result lacks an attribute here.")
    if type(value) is choices.Choice and not is_entry:
        options = [trees.describe(real_text(x)) for x in value._options]
        if not any(isinstance(x, (layouts.StructOf, layouts.ListOf)) for x in options):
            value = choices.as_tensors(value)
    if type(value) is not choices.Choice:
        return _export(trees.describe(value), is_inside)
    return choices.Returned(value._which, [_export(trees.describe(x), True) for x in value._options])
