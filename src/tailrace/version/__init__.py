"""`tf.version`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.build import GIT_VERSION as GIT_VERSION
    from tailrace._src.public import VERSION as VERSION

_public.install(globals(), {
    "GIT_VERSION": "api.build:GIT_VERSION",
    "VERSION": "public:VERSION",
})
