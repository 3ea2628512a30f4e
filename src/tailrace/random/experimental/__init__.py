"""`tf.random.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.random.seeds import Algorithm as Algorithm
    from tailrace._src.api.random.generator import Generator as Generator
    from tailrace._src.api.random.generator import create_rng_state as create_rng_state
    from tailrace._src.api.random.generator import get_global_generator as get_global_generator
    from tailrace._src.api.random.generator import set_global_generator as set_global_generator
    from tailrace._src.api.random.seeds import fold_in as _stateless_fold_in; stateless_fold_in = _stateless_fold_in
    from tailrace._src.api.random.draws import stateless_shuffle as stateless_shuffle
    from tailrace._src.api.random.seeds import split as _stateless_split; stateless_split = _stateless_split

_public.install(globals(), {
    "Algorithm": "api.random.seeds:Algorithm",
    "Generator": "api.random.generator:Generator",
    "create_rng_state": "api.random.generator:create_rng_state",
    "get_global_generator": "api.random.generator:get_global_generator",
    "set_global_generator": "api.random.generator:set_global_generator",
    "stateless_fold_in": "api.random.seeds:fold_in",
    "stateless_shuffle": "api.random.draws:stateless_shuffle",
    "stateless_split": "api.random.seeds:split",
})
