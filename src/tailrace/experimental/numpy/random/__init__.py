"""`tf.experimental.numpy.random`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.numpy.random import poisson as poisson
    from tailrace._src.api.numpy.random import rand as rand
    from tailrace._src.api.numpy.random import randint as randint
    from tailrace._src.api.numpy.random import randn as randn
    from tailrace._src.api.numpy.random import random as random
    from tailrace._src.api.numpy.random import seed as seed
    from tailrace._src.api.numpy.random import standard_normal as standard_normal
    from tailrace._src.api.numpy.random import uniform as uniform

_public.install(globals(), {
    "poisson": "api.numpy.random:poisson",
    "rand": "api.numpy.random:rand",
    "randint": "api.numpy.random:randint",
    "randn": "api.numpy.random:randn",
    "random": "api.numpy.random:random",
    "seed": "api.numpy.random:seed",
    "standard_normal": "api.numpy.random:standard_normal",
    "uniform": "api.numpy.random:uniform",
})
