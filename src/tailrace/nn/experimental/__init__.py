"""`tf.nn.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.nn.layers import stateless_dropout as stateless_dropout

_public.install(globals(), {
    "stateless_dropout": "api.nn.layers:stateless_dropout",
})
