"""`tf.ragged`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.ragged.indexing import boolean_mask as boolean_mask
    from tailrace._src.api.ragged.creation import constant as constant
    from tailrace._src.api.ragged.crosses import cross as cross
    from tailrace._src.api.ragged.crosses import cross_hashed as cross_hashed
    from tailrace._src.api.ragged.elementwise import map_flat_values as map_flat_values
    from tailrace._src.api.ragged.creation import range_ as _range; range = _range
    from tailrace._src.api.ragged.creation import row_splits_to_segment_ids as row_splits_to_segment_ids
    from tailrace._src.api.ragged.creation import segment_ids_to_row_splits as segment_ids_to_row_splits
    from tailrace._src.api.ragged.joining import stack as stack
    from tailrace._src.api.ragged.joining import stack_dynamic_partitions as stack_dynamic_partitions

_public.install(globals(), {
    "boolean_mask": "api.ragged.indexing:boolean_mask",
    "constant": "api.ragged.creation:constant",
    "cross": "api.ragged.crosses:cross",
    "cross_hashed": "api.ragged.crosses:cross_hashed",
    "map_flat_values": "api.ragged.elementwise:map_flat_values",
    "range": "api.ragged.creation:range_",
    "row_splits_to_segment_ids": "api.ragged.creation:row_splits_to_segment_ids",
    "segment_ids_to_row_splits": "api.ragged.creation:segment_ids_to_row_splits",
    "stack": "api.ragged.joining:stack",
    "stack_dynamic_partitions": "api.ragged.joining:stack_dynamic_partitions",
})
