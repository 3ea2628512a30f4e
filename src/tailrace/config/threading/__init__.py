"""`tf.config.threading`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.config import get_inter_op_parallelism_threads as get_inter_op_parallelism_threads
    from tailrace._src.api.config import get_intra_op_parallelism_threads as get_intra_op_parallelism_threads
    from tailrace._src.api.config import set_inter_op_parallelism_threads as set_inter_op_parallelism_threads
    from tailrace._src.api.config import set_intra_op_parallelism_threads as set_intra_op_parallelism_threads

_public.install(globals(), {
    "get_inter_op_parallelism_threads": "api.config:get_inter_op_parallelism_threads",
    "get_intra_op_parallelism_threads": "api.config:get_intra_op_parallelism_threads",
    "set_inter_op_parallelism_threads": "api.config:set_inter_op_parallelism_threads",
    "set_intra_op_parallelism_threads": "api.config:set_intra_op_parallelism_threads",
})
