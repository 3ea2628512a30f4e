"""The error for giving NumPy a symbolic tensor, which names the `tf` function to use instead.

Tensors do not define `__array_function__`, since that would change what NumPy does with eager ones. So the
NumPy function is found from the instruction that the user's frame is running.
"""

from __future__ import annotations

import ast
import itertools
import linecache
import os
import sys
from types import FrameType

import numpy as np

from tailrace._src.core.context import context
from tailrace._src.core.source import LIBRARY, located, user_line

_NUMPY = os.path.dirname(np.__file__) + os.sep
# These catch the error and answer False, so the graph has to raise it when it is finished.
_SWALLOWING = ("array_equal", "array_equiv")

# NumPy's names, where TensorFlow's differ.
_RENAMED = {
    **{name: f"reduce_{name}" for name in ("sum", "mean", "prod", "max", "min", "all", "any")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("array", "asarray", "asanyarray"), "convert_to_tensor"),
    **dict.fromkeys(("concatenate", "hstack", "vstack", "append"), "concat"),
    **dict.fromkeys(("float16", "float32", "float64", "int32", "int64"), "cast"),
    **dict.fromkeys(_SWALLOWING, "reduce_all(a == b)"),
    "absolute": "abs",
    "amax": "reduce_max",
    "amin": "reduce_min",
    "arange": "range",
    "average": "reduce_mean",
    "clip": "clip_by_value",
    "dot": "tensordot",
    "fft": "signal.fft",
    "flip": "reverse",
    "full": "fill",
    "isfinite": "math.is_finite",
    "isinf": "math.is_inf",
    "isnan": "math.is_nan",
    "log2": "math.log",
    "log10": "math.log",
    "ndim": "rank",
    "nonzero": "where",
    "outer": "tensordot",
    "power": "pow",
    "ravel": "reshape",
    "std": "math.reduce_std",
    "take": "gather",
    "var": "math.reduce_variance",
}


def _called_name(frame: FrameType) -> str | None:
    """Return the last part of the name that a frame is calling: "sin" for `np.sin(x)`."""
    first, last, start, end = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    if first is None or last is None:
        return None
    lines = [linecache.getline(frame.f_code.co_filename, n).encode() for n in range(first, last + 1)]
    lines[-1] = lines[-1][:end]
    try:
        call = ast.parse(b"(" + b"".join(lines)[start:] + b")", mode="eval").body
    except (SyntaxError, ValueError):
        return None
    function = call.func if isinstance(call, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _numpy_function() -> str | None:
    """Return the name of the NumPy function that the user called, if it can be found."""
    frame: FrameType | None = sys._getframe(1)
    name = None
    while frame is not None and frame.f_code.co_filename.startswith((LIBRARY, _NUMPY)):
        if frame.f_code.co_filename.startswith(_NUMPY):
            name = frame.f_code.co_name
        frame = frame.f_back
    return name or (_called_name(frame) if frame else None)


def _equivalent(name: str) -> str | None:
    if name in _RENAMED:
        return _RENAMED[name]
    public = sys.modules[__name__.partition(".")[0]]
    for prefix in ("", "math", "linalg", "signal"):
        if name in dir(getattr(public, prefix, None) if prefix else public):
            return f"{prefix}.{name}".lstrip(".")
    return None


def numpy_refusal(tensor_name: str) -> NotImplementedError:
    """Make the error for converting a symbolic tensor to an array."""
    name = _numpy_function()
    equivalent = _equivalent(name) if name else None
    advice = f"Use `tf.{equivalent}` instead of NumPy's `{name}`" if equivalent else "Use a `tf` function"
    message = (
        f"Cannot convert a symbolic tf.Tensor ({tensor_name}) to a numpy array: it has no value while the"
        f" function is traced. {advice}, or run NumPy on each call with `tf.numpy_function`."
    )
    error = NotImplementedError(located(message, user_line((LIBRARY, _NUMPY))))
    if name in _SWALLOWING and context.builder is not None:
        context.builder.swallowed = error
    return error
