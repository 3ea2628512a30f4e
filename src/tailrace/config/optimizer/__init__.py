"""`tf.config.optimizer`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.config import get_experimental_options as get_experimental_options
    from tailrace._src.api.config import get_jit as get_jit
    from tailrace._src.api.config import set_experimental_options as set_experimental_options
    from tailrace._src.api.config import set_jit as set_jit

_public.install(globals(), {
    "get_experimental_options": "api.config:get_experimental_options",
    "get_jit": "api.config:get_jit",
    "set_experimental_options": "api.config:set_experimental_options",
    "set_jit": "api.config:set_jit",
})
