"""Lets native code serve the next call like this one, if its arguments are plain tensors and literals."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.function import keys
from tailrace._src.function.cache import TraceCache
from tailrace._src.function.tracing import Trace

_MOST_SHORTCUTS = 8
_PLAIN = frozenset({EagerTensor, int, float, bool, str, bytes, type(None)})


def add_shortcut(
    cache: TraceCache, trace: Trace, args: Sequence[Any], defaults: Sequence[Any], operands: Sequence[Tensor]
) -> bool:
    """Note a call with positional arguments that is about to run this trace. Return whether it qualified."""
    direct = trace.program.direct
    if (
        direct is None
        or len(cache.shortcuts) >= _MOST_SHORTCUTS
        or not _PLAIN.issuperset(map(type, (*args, *defaults)))
    ):
        return False
    tensors = [x for x in args if type(x) is EagerTensor]
    if len(tensors) != len(operands) or not all(map(operator.is_, tensors, operands)):
        return False
    # A general trace would also take the calls that a more specific one is meant for.
    if (
        trace.first
        or cache.traces.get(trace.key) is not trace
        or (keys.is_general(trace.key) and len(cache.traces) > 1)
    ):
        return False
    from tailrace._src.native import front

    pattern = [front.TENSOR if type(x) is EagerTensor else x for x in args]
    guards = [(guard.getter(), guard.value) for guard in trace.guards]
    pack = None if keys.is_tensor(trace.results.key) else trace.results.pack
    cache.shortcuts.append(front.shortcut(direct[0], pattern, direct[1], guards, pack, cache.native_calls))
    return True
