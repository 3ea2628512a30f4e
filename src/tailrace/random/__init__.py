"""`tf.random`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.random.seeds import Algorithm as Algorithm
    from tailrace._src.api.random.generator import Generator as Generator
    from tailrace._src.api.random.draws import categorical as categorical
    from tailrace._src.api.random.generator import create_rng_state as create_rng_state
    from tailrace.random import experimental as experimental
    from tailrace._src.api.random.seeds import fold_in as fold_in
    from tailrace._src.api.random.draws import gamma as gamma
    from tailrace._src.api.random.generator import get_global_generator as get_global_generator
    from tailrace._src.api.nn.sampling import log_uniform_candidate_sampler as log_uniform_candidate_sampler
    from tailrace._src.api.random.draws import normal as normal
    from tailrace._src.api.random.draws import poisson as poisson
    from tailrace._src.api.random.generator import set_global_generator as set_global_generator
    from tailrace._src.api.random.seeds import set_seed as set_seed
    from tailrace._src.api.random.draws import shuffle as shuffle
    from tailrace._src.api.random.seeds import split as split
    from tailrace._src.api.random.draws import stateless_binomial as stateless_binomial
    from tailrace._src.api.random.draws import stateless_categorical as stateless_categorical
    from tailrace._src.api.random.draws import stateless_gamma as stateless_gamma
    from tailrace._src.api.random.draws import stateless_normal as stateless_normal
    from tailrace._src.api.random.draws import stateless_parameterized_truncated_normal as stateless_parameterized_truncated_normal
    from tailrace._src.api.random.draws import stateless_poisson as stateless_poisson
    from tailrace._src.api.random.draws import stateless_truncated_normal as stateless_truncated_normal
    from tailrace._src.api.random.draws import stateless_uniform as stateless_uniform
    from tailrace._src.api.random.draws import truncated_normal as truncated_normal
    from tailrace._src.api.random.draws import uniform as uniform
    from tailrace._src.api.nn.sampling import uniform_candidate_sampler as uniform_candidate_sampler

_public.install(globals(), {
    "Algorithm": "api.random.seeds:Algorithm",
    "Generator": "api.random.generator:Generator",
    "categorical": "api.random.draws:categorical",
    "create_rng_state": "api.random.generator:create_rng_state",
    "experimental": "",
    "fold_in": "api.random.seeds:fold_in",
    "gamma": "api.random.draws:gamma",
    "get_global_generator": "api.random.generator:get_global_generator",
    "log_uniform_candidate_sampler": "api.nn.sampling:log_uniform_candidate_sampler",
    "normal": "api.random.draws:normal",
    "poisson": "api.random.draws:poisson",
    "set_global_generator": "api.random.generator:set_global_generator",
    "set_seed": "api.random.seeds:set_seed",
    "shuffle": "api.random.draws:shuffle",
    "split": "api.random.seeds:split",
    "stateless_binomial": "api.random.draws:stateless_binomial",
    "stateless_categorical": "api.random.draws:stateless_categorical",
    "stateless_gamma": "api.random.draws:stateless_gamma",
    "stateless_normal": "api.random.draws:stateless_normal",
    "stateless_parameterized_truncated_normal": "api.random.draws:stateless_parameterized_truncated_normal",
    "stateless_poisson": "api.random.draws:stateless_poisson",
    "stateless_truncated_normal": "api.random.draws:stateless_truncated_normal",
    "stateless_uniform": "api.random.draws:stateless_uniform",
    "truncated_normal": "api.random.draws:truncated_normal",
    "uniform": "api.random.draws:uniform",
    "uniform_candidate_sampler": "api.nn.sampling:uniform_candidate_sampler",
})
