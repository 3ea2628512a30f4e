"""`tf.compat`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.standin.importer import ROOT as _v2; v2 = _v2

_public.install(globals(), {
    "v2": "standin.importer:ROOT",
})
