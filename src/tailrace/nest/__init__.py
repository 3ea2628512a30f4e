"""`tf.nest`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.core.nest import assert_same_structure as assert_same_structure
    from tailrace._src.core.nest import flatten as flatten
    from tailrace._src.core.nest import is_nested as is_nested
    from tailrace._src.core.nest import map_structure as map_structure
    from tailrace._src.core.nest import pack_sequence_as as pack_sequence_as

_public.install(globals(), {
    "assert_same_structure": "core.nest:assert_same_structure",
    "flatten": "core.nest:flatten",
    "is_nested": "core.nest:is_nested",
    "map_structure": "core.nest:map_structure",
    "pack_sequence_as": "core.nest:pack_sequence_as",
})
