"""`tf.summary`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.summary.writers import SummaryWriter as SummaryWriter
    from tailrace._src.formats.summary.kinds import audio as audio
    from tailrace._src.formats.summary.writers import create_file_writer as create_file_writer
    from tailrace._src.formats.summary.writers import create_noop_writer as create_noop_writer
    from tailrace.summary import experimental as experimental
    from tailrace._src.formats.summary.writers import flush as flush
    from tailrace._src.formats.summary.graphs import graph as graph
    from tailrace._src.formats.summary.kinds import histogram as histogram
    from tailrace._src.formats.summary.kinds import image as image
    from tailrace._src.formats.summary.scopes import record_if as record_if
    from tailrace._src.formats.summary.kinds import scalar as scalar
    from tailrace._src.formats.summary.records import should_record_summaries as should_record_summaries
    from tailrace._src.formats.summary.kinds import text as text
    from tailrace._src.formats.summary.graphs import trace_export as trace_export
    from tailrace._src.formats.summary.graphs import trace_off as trace_off
    from tailrace._src.formats.summary.graphs import trace_on as trace_on
    from tailrace._src.formats.summary.records import write as write

_public.install(globals(), {
    "SummaryWriter": "formats.summary.writers:SummaryWriter",
    "audio": "formats.summary.kinds:audio",
    "create_file_writer": "formats.summary.writers:create_file_writer",
    "create_noop_writer": "formats.summary.writers:create_noop_writer",
    "experimental": "",
    "flush": "formats.summary.writers:flush",
    "graph": "formats.summary.graphs:graph",
    "histogram": "formats.summary.kinds:histogram",
    "image": "formats.summary.kinds:image",
    "record_if": "formats.summary.scopes:record_if",
    "scalar": "formats.summary.kinds:scalar",
    "should_record_summaries": "formats.summary.records:should_record_summaries",
    "text": "formats.summary.kinds:text",
    "trace_export": "formats.summary.graphs:trace_export",
    "trace_off": "formats.summary.graphs:trace_off",
    "trace_on": "formats.summary.graphs:trace_on",
    "write": "formats.summary.records:write",
})
