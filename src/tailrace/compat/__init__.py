"""`tf.compat`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.compat import as_bytes as as_bytes
    from tailrace._src.api.compat import as_text as _as_str; as_str = _as_str
    from tailrace._src.api.compat import as_str_any as as_str_any
    from tailrace._src.api.compat import as_text as as_text
    from tailrace._src.api.compat import bytes_or_text_types as bytes_or_text_types
    from tailrace._src.api.compat import complex_types as complex_types
    from tailrace._src.api.compat import integral_types as integral_types
    from tailrace._src.api.compat import path_to_str as path_to_str
    from tailrace._src.api.compat import real_types as real_types
    from tailrace.compat import v1 as v1
    from tailrace._src.standin.importer import ROOT as _v2; v2 = _v2

_public.install(globals(), {
    "as_bytes": "api.compat:as_bytes",
    "as_str": "api.compat:as_text",
    "as_str_any": "api.compat:as_str_any",
    "as_text": "api.compat:as_text",
    "bytes_or_text_types": "api.compat:bytes_or_text_types",
    "complex_types": "api.compat:complex_types",
    "integral_types": "api.compat:integral_types",
    "path_to_str": "api.compat:path_to_str",
    "real_types": "api.compat:real_types",
    "v1": "",
    "v2": "standin.importer:ROOT",
})
