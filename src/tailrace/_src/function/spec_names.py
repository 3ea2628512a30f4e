"""The names of specs. Calls do not depend on them, so they are no part of a trace's key.

They do name the inputs of a concrete function, and so the keys that a saved model is served under. Asking for
other names than a trace has therefore gives a trace of its own, which lives as long as that one.
"""

from __future__ import annotations

from tailrace._src.function.keys import Call
from tailrace._src.function.traces import Trace
from tailrace._src.function.tracing import Request, make_trace
from tailrace._src.values.specs import TensorSpec


def _names(call: Call) -> tuple[str | None, ...]:
    return tuple(x.name if isinstance(x, TensorSpec) else None for x in call.tensors)


def has_names(trace: Trace, call: Call) -> bool:
    """Whether the inputs of a trace have the names that a call's specs ask for. One without asks for none."""
    return all(name in (None, known) for name, known in zip(_names(call), trace.spec_names))


def named_trace(trace: Trace, request: Request) -> Trace:
    """Return the trace of a call that `trace` would serve but for the names of its specs."""
    key = request.key, _names(request.call)
    named = trace.renamed.get(key)
    if named is None or named.captures.current() is None:
        named = trace.renamed[key] = make_trace(request, may_make_variables=False)
        # What only the first call does must happen once, whichever of them is called first.
        named.first = trace.first
    return named.snapshot()
