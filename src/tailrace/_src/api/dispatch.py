"""`tf.experimental.dispatch_for_api` and its kin, by which users' types overload public functions."""

from __future__ import annotations

import functools
import importlib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tailrace._src.core import overloads
from tailrace._src.core.overloads import Overload
from tailrace._src.core.signatures import signature_of

F = TypeVar("F", bound=Callable[..., Any])
_Test = Callable[[Any], bool]

# The functions that work on each element of their first argument, by module.
_UNARY = {
    "": "cast clip_by_value ones_like zeros_like",
    "bitwise": "invert",
    "debugging": "check_numerics",
    "dtypes": "saturate_cast",
    "image": """
        adjust_brightness adjust_gamma convert_image_dtype random_brightness stateless_random_brightness
    """,
    "io": "decode_base64 decode_compressed encode_base64",
    "math": """
        abs acos acosh angle asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e ceil conj cos
        cosh digamma erf erfc erfcinv erfinv exp expm1 floor imag is_finite is_inf is_nan lgamma log log1p
        log_sigmoid logical_not ndtri negative real reciprocal reciprocal_no_nan rint round rsqrt sigmoid
        sign sin sinh softplus sqrt square tan tanh
    """,
    "math.special": """
        bessel_j0 bessel_j1 bessel_k0 bessel_k0e bessel_k1 bessel_k1e bessel_y0 bessel_y1 dawsn
    """,
    "nn": "elu gelu leaky_relu relu relu6 selu silu softsign",
    "strings": """
        as_string length lower regex_full_match regex_replace strip substr to_hash_bucket to_hash_bucket_fast
        to_hash_bucket_strong to_number unicode_script upper
    """,
}
# The same for their first two arguments, which broadcast.
_BINARY = {
    "": "complex realdiv truncatediv truncatemod",
    "bitwise": "bitwise_and bitwise_or bitwise_xor left_shift right_shift",
    "math": """
        add atan2 divide divide_no_nan equal floordiv floormod greater greater_equal less less_equal
        logical_and logical_or logical_xor maximum minimum multiply multiply_no_nan nextafter not_equal pow
        scalar_mul squared_difference subtract truediv xdivy xlog1py xlogy zeta
    """,
    "nn": "sigmoid_cross_entropy_with_logits",
}
_BINARY_ASSERTIONS = {
    "debugging": """
        assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_near
        assert_none_equal
    """
}


def _functions(table: Mapping[str, str]) -> list[Callable[..., Any]]:
    found = []
    for module, names in table.items():
        holder = importlib.import_module(f"tailrace.{module}".rstrip("."))
        found += [getattr(holder, name) for name in names.split()]
    return list(dict.fromkeys(found))


def _test_for(annotation: Any) -> _Test:
    """Return a test of values for a class, a union, or a list of those."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        options = [_test_for(option) for option in arguments]
        return lambda value: any(test(value) for test in options)
    if origin is list and len(arguments) == 1:
        item = _test_for(arguments[0])
        return lambda value: isinstance(value, (list, tuple)) and bool(value) and all(map(item, value))
    if annotation is None:
        return lambda value: value is None
    if origin is None and isinstance(annotation, type):
        return lambda value: isinstance(value, annotation)
    raise ValueError(
        f"Type annotation {annotation} is not supported by dispatch. Use a class, a Union or a List."
    )


def _accepting(api: Callable[..., Any], signatures: Sequence[Mapping[Any, Any]]) -> Callable[..., bool]:
    """Return a test for calls whose arguments have the types in one of the signatures."""
    parameters = list(signature_of(api).parameters.values())
    names = [p.name for p in parameters]
    alternatives = []
    for signature in signatures:
        if not isinstance(signature, Mapping):
            raise TypeError("signatures must be dictionaries mapping parameter names to type annotations.")
        checks = []
        for key, annotation in signature.items():
            if key not in names and key not in range(len(names)):
                raise ValueError(f"signature includes annotation for unknown parameter {key!r}.")
            position = key if isinstance(key, int) else names.index(key)
            checks.append((position, parameters[position], _test_for(annotation)))
        alternatives.append(checks)

    def accepts(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return any(
            all(test(args[i] if i < len(args) else kwargs.get(p.name, p.default)) for i, p, test in checks)
            for checks in alternatives
        )

    return accepts


def _adapted(api: Callable[..., Any], target: Callable[..., Any]) -> Callable[..., Any]:
    """Check that `target` has the arguments of `api`. It may leave out `name`."""
    wanted, found = (list(signature_of(f).parameters.values()) for f in (api, target))
    if any(p.kind is p.VAR_POSITIONAL for p in found) and any(p.kind is p.VAR_KEYWORD for p in found):
        return target
    names, own = [p.name for p in wanted], [p.name for p in found]
    if own == names:
        return target
    if own != [name for name in names if name != "name"]:
        raise ValueError(
            f"Dispatch function's signature {signature_of(target)} does not match API's signature"
            f" {signature_of(api)}."
        )
    position = names.index("name")

    def without_name(*args: Any, name: Any = None, **kwargs: Any) -> Any:
        return target(*args[:position], *args[position + 1 :], **kwargs)

    return without_name


def dispatch_for_api(api: Callable[..., Any], *signatures: Mapping[Any, Any]) -> Callable[[F], F]:
    """Return a decorator for a function that takes the calls of `api` whose arguments have certain types.

    Each signature maps arguments to types. With none, the function's annotations are the signature.
    """
    accepts = _accepting(api, signatures)

    def register(target: F) -> F:
        if not callable(target):
            raise TypeError(f"Expected dispatch_target to be callable; got {target!r}")
        run, test = _adapted(api, target), accepts
        if not signatures:
            hints = {name: hint for name, hint in typing.get_type_hints(target).items() if name != "return"}
            if not hints:
                raise ValueError(
                    "The dispatch_for_api decorator must be called with at least one signature, or applied to"
                    " a function that has type annotations on its parameters."
                )
            test = _accepting(api, [hints])
        overloads.add(api, Overload(test, run, target))
        return target

    return register


def _on_operands(api: Callable[..., Any], count: int, handler: Callable[..., Any]) -> Callable[..., Any]:
    """Return an overload that gives `handler` the first operands, and `api` as a function of them alone."""
    names = list(signature_of(api).parameters)[:count]

    def run(*args: Any, **kwargs: Any) -> Any:
        operands = [*args[:count], *(kwargs.pop(name) for name in names[len(args) :])]
        if not args[count:] and not kwargs:
            return handler(api, *operands)
        return handler(functools.wraps(api)(lambda *xs: api(*xs, *args[count:], **kwargs)), *operands)

    return run


def _for_each(table: Mapping[str, str], *annotations: Any) -> Callable[[F], F]:
    def register(handler: F) -> F:
        for api in _functions(table):
            accepts = _accepting(api, [dict(enumerate(annotations))])
            overloads.add(api, Overload(accepts, _on_operands(api, len(annotations), handler), handler))
        return handler

    return register


def dispatch_for_unary_elementwise_apis(x_type: Any) -> Callable[[F], F]:
    """Return a decorator for `handler(api_func, x)`, which then serves every unary elementwise function."""
    return _for_each(_UNARY, x_type)


def dispatch_for_binary_elementwise_apis(x_type: Any, y_type: Any) -> Callable[[F], F]:
    """Return a decorator for `handler(api_func, x, y)`, which then serves every binary elementwise one."""
    return _for_each(_BINARY, x_type, y_type)


def dispatch_for_binary_elementwise_assert_apis(x_type: Any, y_type: Any) -> Callable[[F], F]:
    """Return a decorator for `handler(assert_func, x, y)`, which then serves `assert_equal` and its kin."""
    return _for_each(_BINARY_ASSERTIONS, x_type, y_type)


def unregister_dispatch_for(dispatch_target: Any) -> None:
    """Undo the decorators of this module for a function."""
    if not overloads.remove(dispatch_target):
        raise ValueError(
            f"Function {dispatch_target} was not registered using a `@dispatch_for_*` decorator."
        )


EXPORTS = {
    "dispatch_for_api": "experimental.dispatch_for_api",
    "dispatch_for_unary_elementwise_apis": "experimental.dispatch_for_unary_elementwise_apis",
    "dispatch_for_binary_elementwise_apis": "experimental.dispatch_for_binary_elementwise_apis",
    "dispatch_for_binary_elementwise_assert_apis": "experimental.dispatch_for_binary_elementwise_assert_apis",
    "unregister_dispatch_for": "experimental.unregister_dispatch_for",
}
