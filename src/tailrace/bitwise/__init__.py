"""`tf.bitwise`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.math.logic import bitwise_and as bitwise_and
    from tailrace._src.api.math.logic import bitwise_or as bitwise_or
    from tailrace._src.api.math.logic import bitwise_xor as bitwise_xor
    from tailrace._src.api.math.logic import invert as invert
    from tailrace._src.api.math.logic import left_shift as left_shift
    from tailrace._src.api.math.logic import right_shift as right_shift

_public.install(globals(), {
    "bitwise_and": "api.math.logic:bitwise_and",
    "bitwise_or": "api.math.logic:bitwise_or",
    "bitwise_xor": "api.math.logic:bitwise_xor",
    "invert": "api.math.logic:invert",
    "left_shift": "api.math.logic:left_shift",
    "right_shift": "api.math.logic:right_shift",
})
