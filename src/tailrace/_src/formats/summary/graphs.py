"""Graphs for TensorBoard's graph page."""

from __future__ import annotations

from typing import Any

from tailrace._src.core.context import context
from tailrace._src.core.hooks import before_trace_run, detours
from tailrace._src.core.tracebacks import warn
from tailrace._src.formats import protos
from tailrace._src.formats.summary import records, scopes
from tailrace._src.function.concrete import ConcreteFunction
from tailrace._src.function.inspection import Graph
from tailrace._src.function.traces import Trace

# The traces that have run since `trace_on`, in order. None if graphs were not asked for.
_seen: dict[Trace, None] | None = None


def _note(trace: Trace) -> None:
    if _seen is not None:
        _seen[trace] = None


def graph(graph_data: Any) -> bool:
    """Write a `tf.Graph` or a GraphDef, and return whether it was written. TensorBoard shows a run's last."""
    if context.builder is not None:
        raise ValueError("graph() cannot be invoked inside a graph context.")
    if not isinstance(graph_data, Graph) and type(graph_data).__name__ != "GraphDef":
        raise ValueError(f"`graph_data` must be a tf.Graph or a GraphDef, not {graph_data!r:.80}.")
    if not records.should_record_summaries():
        return False
    proto = graph_data.as_graph_def(add_shapes=True) if isinstance(graph_data, Graph) else graph_data
    return bool(scopes.settings()["writer"]._write(graph_def=proto.SerializeToString()))


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: str | None = None) -> None:
    """Start to collect the graphs of the functions that are called, for `trace_export`."""
    global _seen
    if context.builder is not None:
        warn(UserWarning("Cannot enable trace inside a tf.function."))
    elif not before_trace_run:
        if profiler:
            warn(UserWarning("There is no profiler for TensorBoard. `fn.explain(*args)` times each line."))
        _seen = {} if graph else None
        # Calls that native code serves alone would not be seen.
        detours.set_shared("trace_on", True)
        before_trace_run.add(_note)


def trace_off() -> None:
    """Stop collecting graphs, and forget them."""
    global _seen
    before_trace_run.clear()
    detours.set_shared("trace_on", False)
    _seen = None


def trace_export(name: str, step: Any = None, profiler_outdir: str | None = None) -> None:
    """Write the graphs that have run since `trace_on` under a name, and stop collecting."""
    if context.builder is not None:
        return warn(UserWarning("Cannot export trace inside a tf.function."))
    if not before_trace_run:
        raise ValueError("Must enable trace before export through tf.summary.trace_on.")
    if _seen is not None:
        run = protos.RunMetadata()
        for trace in list(_seen):
            proto = ConcreteFunction(trace, None).graph.as_graph_def(add_shapes=True)
            run.function_graphs.add(pre_optimization_graph=proto)
        metadata = records.plugin_metadata("graph_run_metadata_graph", content=b"1")
        with records.summary_scope(name) as (tag, _):
            records.write(tag, run.SerializeToString(), step, metadata)
    return trace_off()


EXPORTS = {
    "graph": "summary.graph",
    "trace_export": "summary.trace_export",
    "trace_off": "summary.trace_off",
    "trace_on": "summary.trace_on",
}
