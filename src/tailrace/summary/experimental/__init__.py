"""`tf.summary.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.summary.scopes import get_step as get_step
    from tailrace._src.formats.summary.scopes import set_step as set_step
    from tailrace._src.formats.summary.records import summary_scope as summary_scope

_public.install(globals(), {
    "get_step": "formats.summary.scopes:get_step",
    "set_step": "formats.summary.scopes:set_step",
    "summary_scope": "formats.summary.records:summary_scope",
})
