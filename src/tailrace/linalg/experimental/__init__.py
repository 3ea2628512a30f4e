"""`tf.linalg.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.linear_operators.iterative import conjugate_gradient as conjugate_gradient

_public.install(globals(), {
    "conjugate_gradient": "api.linear_operators.iterative:conjugate_gradient",
})
