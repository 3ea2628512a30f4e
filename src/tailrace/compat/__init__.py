"""`tf.compat`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.compat import as_bytes as as_bytes
    from tailrace._src.api.compat import as_text as _as_str; as_str = _as_str
    from tailrace._src.api.compat import as_str_any as as_str_any
    from tailrace._src.api.compat import as_text as as_text
    from tailrace._src.api.compat import path_to_str as path_to_str
    from tailrace.compat import v1 as v1
    from tailrace._src.standin.importer import ROOT as _v2; v2 = _v2

_public.install(globals(), {
    "as_bytes": "api.compat:as_bytes",
    "as_str": "api.compat:as_text",
    "as_str_any": "api.compat:as_str_any",
    "as_text": "api.compat:as_text",
    "path_to_str": "api.compat:path_to_str",
    "v1": "",
    "v2": "standin.importer:ROOT",
})
