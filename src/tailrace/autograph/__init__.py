"""`tf.autograph`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace.autograph import experimental as experimental
    from tailrace._src.api.autograph import set_verbosity as set_verbosity
    from tailrace._src.api.autograph import to_code as to_code
    from tailrace._src.api.autograph import to_graph as to_graph
    from tailrace._src.api.autograph import trace as trace

_public.install(globals(), {
    "experimental": "",
    "set_verbosity": "api.autograph:set_verbosity",
    "to_code": "api.autograph:to_code",
    "to_graph": "api.autograph:to_graph",
    "trace": "api.autograph:trace",
})
