"""`tf.io`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.examples.features import FixedLenFeature as FixedLenFeature
    from tailrace._src.api.examples.features import FixedLenSequenceFeature as FixedLenSequenceFeature
    from tailrace._src.api.examples.features import RaggedFeature as RaggedFeature
    from tailrace._src.api.examples.features import SparseFeature as SparseFeature
    from tailrace._src.formats.record_files import TFRecordOptions as TFRecordOptions
    from tailrace._src.formats.record_files import TFRecordWriter as TFRecordWriter
    from tailrace._src.api.examples.features import VarLenFeature as VarLenFeature
    from tailrace._src.api.image.files import decode_and_crop_jpeg as decode_and_crop_jpeg
    from tailrace._src.api.strings.codings import decode_base64 as decode_base64
    from tailrace._src.api.image.files import decode_bmp as decode_bmp
    from tailrace._src.api.strings.codings import decode_compressed as decode_compressed
    from tailrace._src.api.strings.csv import decode_csv as decode_csv
    from tailrace._src.api.image.files import decode_gif as decode_gif
    from tailrace._src.api.image.files import decode_image as decode_image
    from tailrace._src.api.image.files import decode_jpeg as decode_jpeg
    from tailrace._src.api.image.files import decode_png as decode_png
    from tailrace._src.api.strings.encodings import decode_raw as decode_raw
    from tailrace._src.api.image.files import decode_webp as decode_webp
    from tailrace._src.api.strings.codings import encode_base64 as encode_base64
    from tailrace._src.api.image.files import encode_jpeg as encode_jpeg
    from tailrace._src.api.image.files import encode_png as encode_png
    from tailrace._src.api.image.files import extract_jpeg_shape as extract_jpeg_shape
    from tailrace.io import gfile as gfile
    from tailrace._src.api.image.files import is_jpeg as is_jpeg
    from tailrace._src.formats.file_ops import matching_files as matching_files
    from tailrace._src.api.examples.parsing import parse_example as parse_example
    from tailrace._src.api.examples.parsing import parse_sequence_example as parse_sequence_example
    from tailrace._src.api.examples.parsing import parse_single_example as parse_single_example
    from tailrace._src.api.examples.parsing import parse_single_sequence_example as parse_single_sequence_example
    from tailrace._src.formats.serialized_tensors import parse_tensor as parse_tensor
    from tailrace._src.formats.file_ops import read_file as read_file
    from tailrace._src.formats.serialized_tensors import serialize_sparse as serialize_sparse
    from tailrace._src.formats.serialized_tensors import serialize_tensor as serialize_tensor
    from tailrace._src.formats.file_ops import write_file as write_file

_public.install(globals(), {
    "FixedLenFeature": "api.examples.features:FixedLenFeature",
    "FixedLenSequenceFeature": "api.examples.features:FixedLenSequenceFeature",
    "RaggedFeature": "api.examples.features:RaggedFeature",
    "SparseFeature": "api.examples.features:SparseFeature",
    "TFRecordOptions": "formats.record_files:TFRecordOptions",
    "TFRecordWriter": "formats.record_files:TFRecordWriter",
    "VarLenFeature": "api.examples.features:VarLenFeature",
    "decode_and_crop_jpeg": "api.image.files:decode_and_crop_jpeg",
    "decode_base64": "api.strings.codings:decode_base64",
    "decode_bmp": "api.image.files:decode_bmp",
    "decode_compressed": "api.strings.codings:decode_compressed",
    "decode_csv": "api.strings.csv:decode_csv",
    "decode_gif": "api.image.files:decode_gif",
    "decode_image": "api.image.files:decode_image",
    "decode_jpeg": "api.image.files:decode_jpeg",
    "decode_png": "api.image.files:decode_png",
    "decode_raw": "api.strings.encodings:decode_raw",
    "decode_webp": "api.image.files:decode_webp",
    "encode_base64": "api.strings.codings:encode_base64",
    "encode_jpeg": "api.image.files:encode_jpeg",
    "encode_png": "api.image.files:encode_png",
    "extract_jpeg_shape": "api.image.files:extract_jpeg_shape",
    "gfile": "",
    "is_jpeg": "api.image.files:is_jpeg",
    "matching_files": "formats.file_ops:matching_files",
    "parse_example": "api.examples.parsing:parse_example",
    "parse_sequence_example": "api.examples.parsing:parse_sequence_example",
    "parse_single_example": "api.examples.parsing:parse_single_example",
    "parse_single_sequence_example": "api.examples.parsing:parse_single_sequence_example",
    "parse_tensor": "formats.serialized_tensors:parse_tensor",
    "read_file": "formats.file_ops:read_file",
    "serialize_sparse": "formats.serialized_tensors:serialize_sparse",
    "serialize_tensor": "formats.serialized_tensors:serialize_tensor",
    "write_file": "formats.file_ops:write_file",
})
