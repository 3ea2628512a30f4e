"""`tf.sysconfig`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.build import get_build_info as get_build_info

_public.install(globals(), {
    "get_build_info": "api.build:get_build_info",
})
