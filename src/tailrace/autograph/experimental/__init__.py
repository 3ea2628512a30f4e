"""`tf.autograph.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.autograph import Feature as Feature
    from tailrace._src.api.autograph import do_not_convert as do_not_convert
    from tailrace._src.api.autograph import set_loop_options as set_loop_options

_public.install(globals(), {
    "Feature": "api.autograph:Feature",
    "do_not_convert": "api.autograph:do_not_convert",
    "set_loop_options": "api.autograph:set_loop_options",
})
