"""The primitives for which a target has neither a rule nor a decomposition, and why.

Native code then calls Python, batching loops over the examples, XLA leaves the node to native code, and a
SavedModel keeps only TensorFlow's operations. An export fails, with the reason.
"""

from __future__ import annotations

import enum

from tailrace._src.core.primitive import Primitive


class Destination(enum.Flag):
    """What a graph can be turned into."""

    NATIVE = enum.auto()
    BATCHING = enum.auto()
    XLA = enum.auto()
    GRAPHDEF = enum.auto()
    EXACT_GRAPHS = enum.auto()
    ONNX = enum.auto()
    C = enum.auto()


_BACK_ENDS = Destination.NATIVE | Destination.C | Destination.XLA | Destination.ONNX
_OF_STRINGS = """as_string to_number string_length string_case string_strip substr string_join reduce_join
    decode_csv regex_full_match regex_replace hash_bucket fingerprint"""
_OF_WHOLE_STRINGS = """string_split string_order split_rows character_rows character_offsets encode_rows
    string_format string_ranks segment_join characters decode_raw"""
_OF_RECORDS = "encode_base64 decode_base64 inflate parse_example"
_OF_TENSOR_PROTOS = "serialize_tensor parse_tensor"
_CODECS = "decode_image jpeg_shape encode_png encode_jpeg decode_wav encode_wav"
_OF_TABLES = "table_size table_export table_insert table_remove table_import"
_ROOTS = "sylvester sqrtm logm"
_SOLVERS = "triangular_solve solve inv"
_FACTORS = f"cholesky slogdet lu qr svd singular_values eigh eig {_SOLVERS} {_ROOTS}"
_BESSEL = "j0 j1 k0 k1 k0e k1e y0 y1"
_SERIES = "polygamma zeta gammainc gammaincc gammainc_by_shape betainc"
_SPECIAL = f"gammaln psi erfinv ndtri i0 i1 i0e i1e dawsn {_BESSEL}"

# Each reason completes a sentence that starts with the primitive's name.
REFUSALS: list[tuple[Destination, str, str]] = [
    (~Destination.GRAPHDEF, "callback", "calls back into Python"),
    (_BACK_ENDS | Destination.BATCHING, "print", "calls back into Python"),
    (~Destination.GRAPHDEF, "deferred", "needs a rank or axes that depend on the values of tensors"),
    (~Destination.NATIVE, "all_reduce", "needs MPI"),
    (~Destination(0), "opaque call fused same meet replica", "is only there for a tape or a strategy"),
    (Destination.EXACT_GRAPHS, "summed", "is only there for a strategy"),
    (~Destination(0), "update", "is only there to be handed to Python, as one step"),
    (~Destination.BATCHING, "even_split", "is only there for the batches of a dataset"),
    (~Destination.GRAPHDEF, "tf_op", "is only there to be written to a GraphDef"),
    (~Destination.ONNX, "operator", "is only there to be written to ONNX"),
    (_BACK_ENDS | Destination.BATCHING, "rank", "becomes a constant once its graph is loaded"),
    (_BACK_ENDS, f"{_OF_STRINGS} {_OF_WHOLE_STRINGS}", "works on strings"),
    (_BACK_ENDS, _OF_RECORDS, "works on strings"),
    (_BACK_ENDS | Destination.BATCHING, _OF_TENSOR_PROTOS, "works on the string of one whole tensor"),
    (_BACK_ENDS | Destination.BATCHING, _CODECS, "calls a codec for one file"),
    (_BACK_ENDS, f"table_find fixed_table_find {_OF_TABLES}", "uses a lookup table that Python holds"),
    (Destination.BATCHING, _OF_TABLES, "works on a whole table"),
    (Destination.XLA, f"{_ROOTS} {_BESSEL}", "has no counterpart in XLA"),
    (Destination.ONNX, f"{_FACTORS} {_SPECIAL} {_SERIES}", "has no ONNX operator"),
    (Destination.XLA | Destination.BATCHING, "nonzero", "has a shape that depends on the values of tensors"),
    (Destination.BATCHING, _OF_WHOLE_STRINGS, "looks at a whole example to shape or order its result"),
    (Destination.BATCHING, "assign check", "has an effect for each example"),
    (Destination.BATCHING, "constant iota invalid list_new read", "takes no tensor that could be batched"),
]


def stated_reason(target: Destination, primitive: Primitive) -> str | None:
    """Return why a target has no rule for a primitive, if it refuses it."""
    found = (why for targets, names, why in REFUSALS if target in targets and primitive.name in names.split())
    return next(found, None)
