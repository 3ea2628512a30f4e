"""`tf.sparse`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.values.sparse import SparseTensor as SparseTensor
    from tailrace._src.api.sparse.arithmetic import add as add
    from tailrace._src.api.sparse.counting import bincount as bincount
    from tailrace._src.api.sparse.shaping import concat as concat
    from tailrace._src.api.strings.crosses import cross as cross
    from tailrace._src.api.strings.crosses import cross_hashed as cross_hashed
    from tailrace._src.api.sparse.shaping import expand_dims as expand_dims
    from tailrace._src.api.sparse.conversion import eye as eye
    from tailrace._src.api.sparse.shaping import fill_empty_rows as fill_empty_rows
    from tailrace._src.api.sparse.conversion import from_dense as from_dense
    from tailrace._src.api.sparse.conversion import map_values as map_values
    from tailrace._src.api.sparse.shaping import mask as mask
    from tailrace._src.api.sparse.arithmetic import maximum as maximum
    from tailrace._src.api.sparse.arithmetic import minimum as minimum
    from tailrace._src.api.sparse.arithmetic import reduce_max as reduce_max
    from tailrace._src.api.sparse.arithmetic import reduce_sum as reduce_sum
    from tailrace._src.api.sparse.shaping import reorder as reorder
    from tailrace._src.api.sparse.shaping import reset_shape as reset_shape
    from tailrace._src.api.sparse.shaping import reshape as reshape
    from tailrace._src.api.sparse.shaping import retain as retain
    from tailrace._src.api.sparse.arithmetic import sampled_addmm as sampled_addmm
    from tailrace._src.api.sparse.segments import segment_mean as segment_mean
    from tailrace._src.api.sparse.segments import segment_sqrt_n as segment_sqrt_n
    from tailrace._src.api.sparse.segments import segment_sum as segment_sum
    from tailrace._src.api.sparse.shaping import slice_ as _slice; slice = _slice
    from tailrace._src.api.sparse.arithmetic import softmax as softmax
    from tailrace._src.api.sparse.arithmetic import sparse_dense_matmul as sparse_dense_matmul
    from tailrace._src.api.sparse.shaping import split as split
    from tailrace._src.api.sparse.conversion import to_dense as to_dense
    from tailrace._src.api.sparse.conversion import to_indicator as to_indicator
    from tailrace._src.api.sparse.shaping import transpose as transpose

_public.install(globals(), {
    "SparseTensor": "values.sparse:SparseTensor",
    "add": "api.sparse.arithmetic:add",
    "bincount": "api.sparse.counting:bincount",
    "concat": "api.sparse.shaping:concat",
    "cross": "api.strings.crosses:cross",
    "cross_hashed": "api.strings.crosses:cross_hashed",
    "expand_dims": "api.sparse.shaping:expand_dims",
    "eye": "api.sparse.conversion:eye",
    "fill_empty_rows": "api.sparse.shaping:fill_empty_rows",
    "from_dense": "api.sparse.conversion:from_dense",
    "map_values": "api.sparse.conversion:map_values",
    "mask": "api.sparse.shaping:mask",
    "maximum": "api.sparse.arithmetic:maximum",
    "minimum": "api.sparse.arithmetic:minimum",
    "reduce_max": "api.sparse.arithmetic:reduce_max",
    "reduce_sum": "api.sparse.arithmetic:reduce_sum",
    "reorder": "api.sparse.shaping:reorder",
    "reset_shape": "api.sparse.shaping:reset_shape",
    "reshape": "api.sparse.shaping:reshape",
    "retain": "api.sparse.shaping:retain",
    "sampled_addmm": "api.sparse.arithmetic:sampled_addmm",
    "segment_mean": "api.sparse.segments:segment_mean",
    "segment_sqrt_n": "api.sparse.segments:segment_sqrt_n",
    "segment_sum": "api.sparse.segments:segment_sum",
    "slice": "api.sparse.shaping:slice_",
    "softmax": "api.sparse.arithmetic:softmax",
    "sparse_dense_matmul": "api.sparse.arithmetic:sparse_dense_matmul",
    "split": "api.sparse.shaping:split",
    "to_dense": "api.sparse.conversion:to_dense",
    "to_indicator": "api.sparse.conversion:to_indicator",
    "transpose": "api.sparse.shaping:transpose",
})
