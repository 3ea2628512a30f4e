"""`tf.autograph`: looking at converted code, and steering the conversion."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from tailrace._src.autograph import conversion
from tailrace._src.autograph.captures import following
from tailrace._src.autograph.rewrite import functions, pipeline
from tailrace._src.autograph.rewrite.sources import NoSource, definition_of
from tailrace._src.autograph.runtime import identity


class Feature(enum.Enum):
    """Conversions that are optional in TensorFlow. Here they are always on."""

    ALL = "ALL"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


def _plain_function(entity: Any) -> FunctionType:
    function = getattr(entity, "python_function", entity)
    function = function.__func__ if isinstance(function, MethodType) else function
    if not isinstance(function, FunctionType):
        raise ValueError(f"AutoGraph converts functions and methods, but got {entity!r:.80}.")
    return function


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """Return the converted form of a function as Python source. It leaves out the checks on each access."""
    function = _plain_function(entity)
    try:
        definition = definition_of(function)
    except NoSource as reason:
        raise ValueError(f"AutoGraph cannot convert `{function.__name__}`: {reason}.") from None
    tree, _ = pipeline.rewritten(definition, function.__code__, function.__globals__, accesses=False)
    # The variables of enclosing functions need a function around them to be valid Python.
    if function.__code__.co_freevars and any(isinstance(x, ast.Nonlocal) for x in tree.body):
        tree = pipeline.wrapped(tree, function.__code__)
    return ast.unparse(tree) + "\n"


def to_graph(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> Any:
    """Return a function whose control flow on tensors becomes part of any graph that it is called in."""
    function = _plain_function(entity)
    inner = functions.convert(function)
    if inner is None:
        reason = functions.reason_for(function.__code__)
        raise ValueError(f"AutoGraph cannot convert `{function.__name__}`: {reason}.")

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with conversion.converting_callees(recursive):
            return conversion.converted(inner)(*args, **kwargs)

    vars(run)["_is_unconverted"] = True
    return run


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorate a function so that neither it nor what it calls is converted."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def run(*args: Any, **kwargs: Any) -> Any:
        following.unconverted(func, args, kwargs)
        args, kwargs = identity.arguments_for(func, args, kwargs)
        with conversion.converting_callees(False):
            return func(*args, **kwargs)

    vars(run)["_is_unconverted"] = True
    return run


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """As the first statement of a tensor loop, bound its iterations. The other options are not needed."""


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Do nothing: a conversion that fails says why in its error, and `to_code` shows one that works."""


def trace(*args: Any) -> None:
    """Print values while a function is traced."""
    print(*args)


EXPORTS = {
    "to_code": "autograph.to_code",
    "to_graph": "autograph.to_graph",
    "set_verbosity": "autograph.set_verbosity",
    "trace": "autograph.trace",
    "Feature": "autograph.experimental.Feature",
    "do_not_convert": "autograph.experimental.do_not_convert",
    "set_loop_options": "autograph.experimental.set_loop_options",
}
