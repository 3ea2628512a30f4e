"""`tf.compat.v1`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace.compat.v1 import logging as logging

_public.install(globals(), {
    "logging": "",
})
