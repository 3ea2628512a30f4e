"""`tf.math.special`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.math.special import bessel_i0 as bessel_i0
    from tailrace._src.api.math.special import bessel_i0e as bessel_i0e
    from tailrace._src.api.math.special import bessel_i1 as bessel_i1
    from tailrace._src.api.math.special import bessel_i1e as bessel_i1e
    from tailrace._src.api.math.special import bessel_j0 as bessel_j0
    from tailrace._src.api.math.special import bessel_j1 as bessel_j1
    from tailrace._src.api.math.special import bessel_k0 as bessel_k0
    from tailrace._src.api.math.special import bessel_k0e as bessel_k0e
    from tailrace._src.api.math.special import bessel_k1 as bessel_k1
    from tailrace._src.api.math.special import bessel_k1e as bessel_k1e
    from tailrace._src.api.math.special import bessel_y0 as bessel_y0
    from tailrace._src.api.math.special import bessel_y1 as bessel_y1
    from tailrace._src.api.math.special import dawsn as dawsn

_public.install(globals(), {
    "bessel_i0": "api.math.special:bessel_i0",
    "bessel_i0e": "api.math.special:bessel_i0e",
    "bessel_i1": "api.math.special:bessel_i1",
    "bessel_i1e": "api.math.special:bessel_i1e",
    "bessel_j0": "api.math.special:bessel_j0",
    "bessel_j1": "api.math.special:bessel_j1",
    "bessel_k0": "api.math.special:bessel_k0",
    "bessel_k0e": "api.math.special:bessel_k0e",
    "bessel_k1": "api.math.special:bessel_k1",
    "bessel_k1e": "api.math.special:bessel_k1e",
    "bessel_y0": "api.math.special:bessel_y0",
    "bessel_y1": "api.math.special:bessel_y1",
    "dawsn": "api.math.special:dawsn",
})
