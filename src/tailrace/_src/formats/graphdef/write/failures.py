"""What a file can keep of the Python function that makes a failed check's exception."""

from __future__ import annotations

import builtins
import os
import warnings

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.graph import Node
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import Type

# The exceptions that a file may name.
KINDS: dict[str, type[Exception]] = {
    name: kind
    for name, kind in (vars(builtins) | vars(errors)).items()
    if isinstance(kind, type)
    and issubclass(kind, Exception)
    and not name.startswith(("Unicode", "ExceptionGroup"))
}


def place(source: Source | None) -> Source | None:
    """Return a line as a file keeps it: without its folder, and in brackets, which are never opened."""
    return source and source._replace(file=f"<{os.path.basename(source.file.strip('<>'))}>")


def describe(node: Node) -> tuple[str, str]:
    """Return the name of a check's exception, and the part of its message that does not depend on values."""
    messages, kind = [], "InvalidArgumentError"
    for fill in (0, 1, 2):
        try:
            with warnings.catch_warnings(action="ignore"):
                error = node.attrs["error"](*(_example(x._type, fill) for x in node.operands[1:]))
        except Exception:
            # It was written for values that fail the check, and need not work on others.
            continue
        kind = next((k.__name__ for k in type(error).__mro__ if KINDS.get(k.__name__) is k), kind)
        messages.append(error.message if isinstance(error, errors.OpError) else str(error))
    common = os.path.commonprefix(messages)  # noqa: RUF071
    if len(set(messages)) > 1:
        common = common[: max(common.rfind(" "), common.rfind("\n"), 0)]
    return kind, common or "assertion failed"


def _example(type_: Type, fill: int) -> Array:
    dtype, shape = type_.dtype, tuple(1 if n is None else n for n in type_.shape or ())
    # The last example is not finite, because some messages name what they find.
    value = b"abc"[fill:] if dtype is dtypes.string else np.nan if fill == 2 and dtype.is_floating else fill
    return np.broadcast_to(np.array(value, dtype.numpy), shape)
